"""Time a list of launches on a real GPU, in the steady state that a user's timing loop sees."""

import argparse
import ctypes
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from launches import arguments_of, launch_of, read, title_of, variables_of, write

from cuda_backend.driver import api, call, load_module, session
from cuda_backend.graphs import allocate, graph_microseconds

LAUNCHES, REPLAYS = 40, 7
SLOW_MICROSECONDS, SLOW_LAUNCHES = 1000, 2
ROWS_AT_ONCE = 16


def ptx_of(row, folder, saved):
    """The code that the simulator runs for this row's file. It is compiled unless it is in the folder `saved`."""
    if saved is None:
        return launch_of(row, folder).ptx
    path = saved / Path(row["file"]).with_suffix(".ptx").name
    if not path.exists():
        saved.mkdir(parents=True, exist_ok=True)
        path.write_text(launch_of(row, folder).ptx, encoding="utf-8")
    return path.read_text(encoding="utf-8")


def parameter(stack, value):
    if isinstance(value, np.ndarray):
        address = allocate(stack, value.nbytes)
        call("cuMemcpyHtoD", address, value.ctypes.data, value.nbytes)
        return ctypes.c_uint64(address)
    return ctypes.c_float(value) if isinstance(value, float) else ctypes.c_int32(value)


def three(extent):
    return (*np.atleast_1d(extent).tolist(), 1, 1)[:3]


def measured(row, module, arguments):
    attribute = api().CUfunction_attribute
    with session() as stack:
        function = call("cuModuleGetFunction", module, row["kernel"].encode())
        call(
            "cuFuncSetAttribute",
            function,
            attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            row["shared_bytes"],
        )
        for name, values in variables_of(row).items():
            call("cuMemcpyHtoD", call("cuModuleGetGlobal", module, name.encode()), values.ctypes.data, values.nbytes)
        parameters = [parameter(stack, value) for value in arguments]
        table = (ctypes.c_void_p * len(parameters))(*map(ctypes.addressof, parameters))
        shape = (*three(row["grid"]), *three(row["block"]), row["shared_bytes"])

        def start(stream):
            call("cuLaunchKernel", function, *shape, stream, ctypes.addressof(table), 0)

        [first] = graph_microseconds(start, 1, 1)
        times = graph_microseconds(start, SLOW_LAUNCHES if first > SLOW_MICROSECONDS else LAUNCHES, REPLAYS)
        median = statistics.median(times)
        return row | {
            "registers": call("cuFuncGetAttribute", attribute.CU_FUNC_ATTRIBUTE_NUM_REGS, function),
            "local_bytes": call("cuFuncGetAttribute", attribute.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function),
            "microseconds": round(median, 2),
            "spread": round((max(times) - min(times)) / median, 3),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list", type=Path, help="the launches")
    parser.add_argument("out", type=Path, nargs="?", help="where the timed rows go; without it, only compile")
    parser.add_argument(
        "--ptx", type=Path, help="a folder that keeps the compiled code, for a machine with no compiler"
    )
    options = parser.parse_args()
    rows, timed = read(options.list), []
    first_rows = {row["file"]: row for row in reversed(rows)}
    code = {file: ptx_of(row, options.list.parent, options.ptx) for file, row in first_rows.items()}
    if options.out is None:
        return
    with session() as stack, ThreadPoolExecutor() as pool:
        modules = {file: load_module(stack, ptx) for file, ptx in code.items()}
        for start in range(0, len(rows), ROWS_AT_ONCE):
            some = rows[start : start + ROWS_AT_ONCE]
            for row, arguments in zip(some, list(pool.map(arguments_of, some))):
                timed.append(measured(row, modules[row["file"]], arguments))
                print(f"{title_of(row)} {timed[-1]['microseconds']:10.2f} us", flush=True)
                write(options.out, timed)


if __name__ == "__main__":
    main()
