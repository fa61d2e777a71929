"""Records `hopper_cases.py` on an H100: `python -m tests.gpu.hopper_record [FOLDER]`. It needs cuda-python.

With a folder, the bytes themselves go there too, to compare with when a digest differs.
"""

import ctypes
import hashlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from tests.gpu.hopper_cases import CASES, THREADS, TILE, encodings

RECORDED = Path(__file__).with_name("hopper.json")
_PROCESSES = 8


def digest(*parts):
    return hashlib.sha256(b"".join(map(bytes, parts))).hexdigest()[:12]


class Failed(Exception):
    pass


def _checked(result):
    status, *values = result
    if status:
        raise Failed(status.name)
    return values[0] if values else None


def _start():
    from cuda.bindings import driver

    _checked(driver.cuInit(0))
    _checked(driver.cuCtxSetCurrent(_checked(driver.cuDevicePrimaryCtxRetain(0))))
    return driver


def _encode(map, address):
    """Through ctypes, which also passes what is out of range. Gives the 128 bytes, or None if it is refused."""
    memory = np.zeros(256, np.uint8)
    result = memory[-memory.ctypes.data % 64 :][:128]
    wide, narrow = (lambda items, type=type: (type * 8)(*items) for type in (ctypes.c_uint64, ctypes.c_uint32))
    status = ctypes.CDLL("libcuda.so.1").cuTensorMapEncodeTiled(
        *(ctypes.c_void_p(result.ctypes.data), map.type, len(map.dims), ctypes.c_void_p(address + map.offset)),
        *(wide(map.dims), wide(map.strides), narrow(map.box), narrow(map.steps)),
        *(map.interleave, map.swizzle, map.promotion, map.fill),
    )
    return None if status else result


def _run(driver, case):
    function = _checked(driver.cuModuleGetFunction(_checked(driver.cuModuleLoadData(case.ptx.encode() + b"\0")), b"k"))
    arrays = case.arrays()
    pointers = [int(_checked(driver.cuMemAlloc(array.nbytes))) for array in arrays]
    for pointer, array in zip(pointers, arrays):
        _checked(driver.cuMemcpyHtoD(pointer, array, array.nbytes))
    if (map := _encode(case.map, pointers[0])) is None:
        raise Failed("refused")
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = case.grid
    config.blockDimX, config.blockDimY, config.blockDimZ, config.sharedMemBytes = THREADS, 1, 1, TILE
    if case.cluster:
        attribute = driver.CUlaunchAttribute()
        attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        size = attribute.value.clusterDim
        size.x, size.y, size.z = case.cluster
        config.attrs, config.numAttrs = [attribute], 1
    values = [map, *(np.array([pointer], np.uint64) for pointer in pointers)]
    addresses = np.array([value.ctypes.data for value in values], np.uint64)
    _checked(driver.cuLaunchKernelEx(config, function, addresses.ctypes.data, 0))
    _checked(driver.cuCtxSynchronize())
    for pointer, array in zip(pointers, arrays):
        _checked(driver.cuMemcpyDtoH(array, pointer, array.nbytes))
    return arrays


def _run_until_fault(names):
    """A fault spoils its process, so the cases after it need another."""
    driver, results = _start(), {}
    for name in names:
        try:
            results[name] = _run(driver, CASES[name])
        except Failed as error:
            results[name] = str(error)
            if str(error) != "refused":
                break
    return results


def _run_all(names):
    results = {}
    while left := [name for name in names if name not in results]:
        with get_context("spawn").Pool(1) as pool:
            results |= pool.apply(_run_until_fault, (left,))
    return results


def main(folder=None, *prefixes):
    names = [name for name in CASES if name.startswith(prefixes or "")]
    with ThreadPoolExecutor(_PROCESSES) as threads:
        parts = threads.map(_run_all, [names[first::_PROCESSES] for first in range(_PROCESSES)])
    results = {name: result for part in parts for name, result in part.items()}
    _start()
    maps = [_encode(map, 0) for map in encodings()]
    cases = {name: results[name] if isinstance(results[name], str) else digest(*results[name]) for name in names}
    encoded = " ".join("-" if map is None else digest(map)[:4] for map in maps)
    RECORDED.write_text(json.dumps({"cases": cases, "encodings": encoded}, indent=0) + "\n", encoding="utf-8")
    if folder:  # Most bytes are as they were, so their changes compress well.
        finished = [name for name in names if not isinstance(results[name], str)]
        changes = {name: np.concatenate(results[name]) ^ np.concatenate(CASES[name].arrays()) for name in finished}
        maps = [np.full(128, 255, np.uint8) if map is None else map for map in maps]
        np.savez_compressed(Path(folder) / "changes.npz", encodings=np.array(maps), **changes)


if __name__ == "__main__":
    main(*sys.argv[1:])
