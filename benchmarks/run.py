"""gpusim beside its alternatives, as ratios within one run: python benchmarks/run.py [SECTION ...]

It needs gcc. Numba and Oclgrind are timed where they are installed. A time is the best of several, in CPU seconds.
"""

import gc
import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import contention
import course
import numpy as np
import peers
import workloads
from peers import best, process
from workloads import normal

import gpusim
import kernels_py
from gpusim import cuda
from gpusim.programs import toolchain
from gpusim.runtime import context
from gpusim.runtime.inspection import record
from gpusim.runtime.launch import first_launch, job_of
from gpusim.views.cursor import Cursor
from gpusim.views.keys import Stepper


def row(work, seconds, result):
    print(
        f"| {work} | {'' if seconds is None else f'{1000 * seconds:,.{1 if seconds > 0.001 else 2}f} ms'} | {result} |",
        flush=True,
    )


def timed(run, check, repeats=5):
    with gpusim.options(check=check):
        run()
        return best(run, repeats)


def peak_bytes(run, check):
    with gpusim.options(check=check):
        run()
        tracemalloc.start()
        run()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak


def against_c(folder):
    c = peers.c_loops(folder)
    if toolchain.is_available():
        course.kernels(row, c)
        course.programs(row, c)
        course.tiles(row, c)
        course.scaling(row)
    else:
        row("Course-sized kernels", None, "need the extra `cuda`")
    a, x = normal(1024, 128, dtype=np.float16), normal(128, dtype=np.float16)
    loop = c("hgemv", a, x, np.zeros(1024, np.float16), 1024, 128)
    with gpusim.options(native=False):
        ours = timed(lambda: kernels_py.hgemv_k32_f16(a, x), True)
    row("`hgemv_k32_f16` 1024 x 128, with NumPy alone", ours, f"{ours / loop:.1f} x the C loop")


def against_simulators(folder):
    for name, title in (("gemv", "GEMV 1024 x 128"), ("add", "Add 65,536"), ("block_sums", "Block sums of 65,536")):
        ours = timed(getattr(workloads, name)(), True, 300)
        others = {"Numba's simulator": peers.numba_simulator(name), "Oclgrind": peers.oclgrind(name, folder)}
        result = "; ".join(
            f"{peer} {'absent' if seconds is None else f'{seconds / ours:,.0f} x'}" for peer, seconds in others.items()
        )
        row(title, ours, result)


def cost_of_checks(folder):
    a, h = normal(256, 256), normal(256, 256, dtype=np.float16)
    works = {
        "add": workloads.add(2**20),
        "block sums": workloads.block_sums(2**20),
        "tiled SGEMM": lambda: kernels_py.sgemm_tiled(a, a),
        "`tile_gemm`": lambda: kernels_py.tile_gemm(h, h),
        "attention": lambda: kernels_py.flash_attention(a[:, :32], a[:, :32], a[:, :32]),
    }
    for name, run in works.items():
        with gpusim.options(native=False):
            time, memory = (measure(run, True) / measure(run, False) for measure in (timed, peak_bytes))
        row(f"With NumPy alone, checks on {name}", None, f"{time:.1f} x the time, {memory:.1f} x the memory")


def contended_checks(folder):
    with gpusim.options(native=False):
        contention.section(row)


def latency(folder):
    a, x = normal(4, 128, dtype=np.float16), normal(128, dtype=np.float16)
    for name in ("hgemv_k32_f16", "hgemv_f16x8_cute", "hgemv_tensor_core_cute"):
        kernel = next(k for k in vars(sys.modules[f"kernels_py.{name}"]).values() if isinstance(k, gpusim.Kernel))
        seconds = best(lambda function=kernel.py_func: gpusim.cuda.jit(function)[1, 32].bind(a, x, x))
        row(f"Compiling `{name}`", seconds, "")
    launcher, y = sys.modules["kernels_py.hgemv_k32_f16"].hgemv_k32[1, 32], x.copy()
    with gpusim.options(native=False):
        with_numpy = timed(lambda: launcher(a, x, y), True, 50)
    ours = timed(lambda: launcher(a, x, y), True, 1000)
    row(
        "A one-warp GEMV launch from Python, made again and again",
        ours,
        f"{with_numpy / ours:.1f} x as quick as NumPy alone",
    )
    whole, numpy = (
        process(sys.executable, "-m", "gpusim", "run", "hgemv_k32_f16"),
        process(sys.executable, "-c", "import numpy"),
    )
    row("`gpusim run hgemv_k32_f16`, whole process", whole, f"{whole / numpy:.1f} x importing NumPy")


def whole_program(folder):
    work = "`gpusim run examples/vector_add.cu` once built, whole process"
    if not toolchain.is_available():
        row(work, None, "needs the extra `cuda`")
        return
    whole = process(sys.executable, "-m", "gpusim", "run", peers.HERE.parent / "examples" / "vector_add.cu")
    row(work, whole, f"{whole / process(sys.executable, '-c', 'import numpy'):.1f} x importing NumPy")


def store_into_large_array(folder):
    @cuda.jit
    def store_row(x):
        x[7, cuda.threadIdx.x] = 1

    def seconds(nbytes):
        x = cuda.device_array((nbytes // 128, 32), np.float32)
        return timed(lambda: store_row[1, 32](x), True, 1000)

    small, large = seconds(4096), seconds(256 * 2**20)
    row("One warp's store into a 256 MB device array", large, f"{large / small:.2f} x that into 4 KB")


def stepper(folder):
    command = "-m gpusim step hgemv_k32_f16 --m 4096 --k 4096 --block 1000 --step 1"
    row(
        "Opening block 1000 of a 4096 x 4096 GEMV, whole process",
        process(sys.executable, *command.split(), repeats=3),
        "",
    )
    launch = first_launch(
        lambda: kernels_py.hgemv_k32_f16(normal(4096, 4096, dtype=np.float16), normal(4096, dtype=np.float16))
    )
    app = Stepper(Cursor("", record(job_of(launch), 1000)))
    app.lines(160, 48)
    gc.freeze()  # as the stepper does when it opens
    keys = ["right"] * 20 + ["n"] * 5 + ["p", "down", "f", "x", "w", "end", "home"]
    slowest = max(best(lambda: (app.press(key), app.lines(160, 48)), 1) for key in keys)  # noqa: B023
    row("The slowest key there, drawn at 160 x 48", slowest, "")


def scaling(folder):
    child = subprocess.Popen(
        [sys.executable, "-m", "gpusim", "run", "hgemv_k32_f16", "--m=4096", "--k=4096"], stdout=subprocess.DEVNULL
    )
    row("`gpusim run` at 4096 x 4096", None, f"{os.wait4(child.pid, 0)[2].ru_maxrss / 1024:.0f} MB at most")

    def gemv(m):
        a, x = normal(m, 1024, dtype=np.float16), normal(1024, dtype=np.float16)
        return lambda: kernels_py.hgemv_k32_f16(a, x)

    small, large = gemv(2048), gemv(20480)
    timed(large, True)  # so that both run optimised code
    time, memory = (measure(large, True) / measure(small, True) for measure in (timed, peak_bytes))
    row("Ten times the GEMV", None, f"{time:.1f} x the time, {memory:.2f} x the memory")


SECTIONS = {
    f.__name__: f
    for f in (
        scaling,  # A child's peak of memory starts from this process's, so this comes first.
        against_c,
        against_simulators,
        cost_of_checks,
        contended_checks,
        latency,
        whole_program,
        store_into_large_array,
        stepper,
    )
}

if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| Work | gpusim | Result |\n|---|--:|---|")
    with tempfile.TemporaryDirectory() as temporary, context.changed(reuses=False):
        for section in sys.argv[1:] or SECTIONS:
            SECTIONS[section](Path(temporary))
