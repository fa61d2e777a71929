"""NVIDIA's assembler must accept the PTX that Python kernels print."""

import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import gpusim
from gpusim import cuda
from kernels_py.pack import EXAMPLES

WHEELS = [str(Path(folder, "nvidia", "cu13", "bin")) for folder in sys.path]
PTXAS = next(filter(None, (shutil.which("ptxas", path=path) for path in (None, *WHEELS))), None)
pytestmark = pytest.mark.skipif(PTXAS is None, reason="needs NVIDIA's assembler, ptxas")

DTYPES = [*(np.dtype(code).type for code in "?bBhHiIqQefd"), bfloat16]
ALL = 0xFFFFFFFF


@pytest.fixture
def assemble(tmp_path):
    def run(launch):
        (tmp_path / "kernel.ptx").write_text(launch.ptx, "utf-8")
        target = launch.ptx.split()[3]
        command = [PTXAS, "-O0", f"-arch={target}", "kernel.ptx", "-o", "kernel.cubin"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr

    return run


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_every_port(assemble, example):
    with gpusim.capture() as launches, gpusim.options(check=False):
        example.function(**example.inputs(**example.step_sizes), **example.scalars)
    for launch in launches:
        assemble(launch)


@cuda.jit
def everything(x, scalar, outputs):
    tile, own = cuda.shared.array(32, x.dtype), cuda.local.array(4, x.dtype)
    a, b = x[cuda.grid(1)], scalar
    tile[cuda.laneid] = own[cuda.laneid % 4] = a
    cuda.syncthreads()
    results = (a + b, a - b, a * b, a / b, a // b, a % b, a**b, -a, abs(a), min(a, b), a < b, not a, a if b else b)
    for index, result in enumerate((*results, cuda.fma(a, b, a), round(a), tile[0], own[1], math.exp(a))):
        x[index] = result
    for output in outputs:
        output[0] = a
    x[20] = cuda.shfl_xor_sync(ALL, a, 1) + cuda.ballot_sync(ALL, a) + cuda.match_all_sync(ALL, a)[0]
    cuda.vector_store(x, 0, (cuda.vector_load(x, 2, 2)[1], 1))
    print("a is", a, f"{b:8.3f}")
    if a > b:
        print("larger")
        raise ValueError
    assert a != b, "equal"


@pytest.mark.parametrize("dtype", DTYPES)
def test_operators_conversions_and_calls(assemble, dtype):
    assemble(everything[1, 32].bind(np.zeros(32, dtype), dtype(1), tuple(np.zeros(1, other) for other in DTYPES)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_math(assemble, dtype):
    @cuda.jit
    def kernel(x):
        for function in (math.tan, math.acos, math.erfc, math.lgamma, math.cbrt, math.tanh, math.floor, math.isinf):
            x[0] = function(x[0])
        for function in (math.remainder, math.hypot, math.nextafter):
            x[0] = function(x[0], x[1])

    assemble(kernel[1, 1].bind(np.zeros(2, dtype)))


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8", "f2", "f4", "f8", bfloat16])
def test_atomics(assemble, dtype):
    names = ["add", "sub"] + ["min", "max", "exch"] * (np.dtype(dtype).itemsize > 2)
    names += {"i": ["and_", "or_", "xor"], "u": ["inc", "dec"]}.get(np.dtype(dtype).kind, [])

    @cuda.jit
    def kernel(x):
        tile = cuda.shared.array(1, x.dtype)
        for array in (x, tile, x if cuda.laneid else tile):
            for name in names:
                x[1] = getattr(cuda.atomic, name)(array, 0, x[1])

    assemble(kernel[1, 1].bind(np.zeros(2, dtype)))
