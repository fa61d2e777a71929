"""Times of the alternatives. Each function returns seconds, or None if the peer is not installed."""

import ctypes
import importlib.util
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

HERE = Path(__file__).parent
NUMBA_SHARE = 8
"""Numba's simulator runs an eighth of the blocks, which it takes one after another, and its time is multiplied."""

# For each workload: its size, threads in a block, threads for each unit of size, and its arrays' lengths.
SIZES = {
    "add": (65536, 256, 1, lambda n: (n, n, n)),
    "gemv": (1024, 32, 32, lambda n: (128 * n, 128, n)),
    "block_sums": (65536, 256, 1, lambda n: (n, n // 256)),
}


def best(run, repeats=5, clock=time.process_time):
    times = []
    for _ in range(repeats):
        start = clock()
        run()
        times.append(clock() - start)
    return min(times)


def children_time():
    """The CPU time of all the processes that have been waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def process(*command, repeats=5):
    """Python may cache its bytecode, as it has for any installed package."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        run = partial(subprocess.run, command, env=environment, check=True, capture_output=True)
        return best(run, 1 + repeats, children_time)


def c_loops(folder):
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", HERE / "loops.c", "-o", folder / "loops.so", "-lm"], check=True)
    library = ctypes.CDLL(str(folder / "loops.so"))

    def seconds(name, *args, repeats=5):
        values = [x if isinstance(x, int) else ctypes.c_void_p(x.ctypes.data) for x in args]
        return best(lambda: getattr(library, name)(*values), repeats)

    return seconds


def numba_simulator(name):
    if importlib.util.find_spec("numba") is None:
        return None
    code = f"import peers, workloads; print(peers.best(workloads.{name}({SIZES[name][0] // NUMBA_SHARE}), 1))"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=HERE, env=os.environ | {"PEER": "numba"}, check=True, capture_output=True
    )
    return NUMBA_SHARE * float(done.stdout)


def oclgrind(name, folder):
    """With its race checks, less its time to start and compile, which is that of a one-block run."""
    if not shutil.which("oclgrind-kernel"):
        return None
    size, block, threads, lengths = SIZES[name]

    def seconds(n):
        arrays = [f"<size={4 * length} float fill=1>" for length in lengths(n)]
        lines = [str(HERE / "workloads.cl"), name, f"{n * threads} 1 1", f"{block} 1 1", *arrays]
        (folder / "run.sim").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return process("oclgrind-kernel", "--data-races", "--num-threads", "1", folder / "run.sim", repeats=3)

    return seconds(size) - seconds(block // threads)
