"""Course-sized kernels and programs, beside the same work in C. The results are compared too."""

import sys

import numpy as np
import peers
from peers import best, process
from workloads import normal

import gpusim
import kernels_py
from cuda_backend.twins import port_and_twin

SOURCE = peers.HERE / "course.cu"


def _row_of(n):
    return -(-n // 256), 256


def _square(n):
    return (n // 16, n // 16), (16, 16)


def _zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


# For each kernel: its title, its size, and from a size to the launch's shape and arguments.
KERNELS = {
    "add_all": ("One thread adds 2²⁰ floats", 2**20, lambda n: ((1, 1), (n, normal(n), _zeros(n)))),
    "collatz": ("Collatz, 2²¹ threads", 2**21, lambda n: (_row_of(n), (n, _zeros(n, dtype=np.int32)))),
    "mandelbrot": ("Mandelbrot 1024² in f64", 1024, lambda n: (_square(n), (n, _zeros(n, n, dtype=np.int32)))),
    "sgemm": ("Naive SGEMM 1024³", 1024, lambda n: (_square(n), (normal(n, n), normal(n, n), _zeros(n, n), n))),
    "nbody": ("n-body, 8,192 bodies", 8192, lambda n: (_row_of(n), (n, normal(n, 3), _zeros(n, 3)))),
    "tree_sum": ("Tree sum of 2²⁴ floats", 2**24, lambda n: (_row_of(n), (n, normal(n), _zeros(n // 256)))),
}


def _beside_c(row, title, run, loop, repeats=4):
    seconds = best(run, repeats)
    row(title, seconds, f"{seconds / loop:.1f} x the C loop")


def _launch(name, size):
    shape, arguments = KERNELS[name][2](size)
    launcher = gpusim.load(SOURCE)[name][shape]
    return lambda: launcher(*arguments), arguments


def kernels(row, c, names=KERNELS):
    for name in names:
        title, size, prepare = KERNELS[name]
        (run, ours), (_, theirs) = _launch(name, size), prepare(size)
        run()
        c(name, *theirs, repeats=1)
        # C does not fuse products, and so a point on the edge of the Mandelbrot set may escape a trip later.
        for our, their in zip(ours, theirs):
            assert np.mean(np.isclose(our, their, rtol=1e-2, atol=1e-2)) > 0.999, name
        repeats = 2 if name == "sgemm" else 6
        _beside_c(row, title, run, c(name, *theirs, repeats=repeats), repeats)


def tiles(row, c):
    a, half = normal(256, 256), normal(256, 256, dtype=np.float16)
    loop = c("sgemm", a, a, _zeros(256, 256), 256)
    python, cpp = port_and_twin("sgemm_tiled", a, a)
    works = {"Tiled SGEMM 256³ from Python": python.run, "Tiled SGEMM 256³ from C++": cpp.run}
    for title, run in (works | {"`tile_gemm` 256³": lambda: kernels_py.tile_gemm(half, half)}).items():
        _beside_c(row, title, run, loop, 20)
        with gpusim.options(native=False):
            _beside_c(row, "The same with NumPy alone", run, loop)


def scaling(row):
    for name, title, size in (("add_all", "one thread's additions", 2**20), ("tree_sum", "the tree sum", 2**21)):
        runs = [_launch(name, n)[0] for n in (size, 10 * size)]
        best(runs[1], 3)  # so that both run optimised code
        small, large = map(best, runs)
        row(f"Ten times {title}", large, f"{large / small:.1f} x the time")


def _program(*arguments):
    """`gpusim run`, with its hints, less the time of the same program without a launch."""
    command = [sys.executable, "-m", "gpusim", "run", SOURCE, "--", *map(str, arguments)]
    return process(*command, repeats=1) - process(*command[:-1], "0", repeats=2)


def programs(row, c):
    seconds, loop = _program("sgemm", 1024, 20), c("sgemm", *KERNELS["sgemm"][2](1024)[1], repeats=2)
    row("A program launches the naive SGEMM 20 times", seconds, f"{seconds / loop:.1f} x the C loop's one product")
    seconds, loop = (
        _program("stencil", 1024, 20_000),
        c("stencil", 1024, 2 + normal(1024) ** 2, 2 + normal(1024) ** 2, 20_000),
    )
    result = f"{seconds / loop:.0f} x the C loop; {seconds / 20:.2f} ms each"
    row("A program launches a 1,024-point stencil 20,000 times", seconds, result)
