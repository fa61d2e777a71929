"""Numba's host interface, and the stand-in for Numba itself."""

import subprocess
import sys
from types import ModuleType

import numpy as np
import pytest

import gpusim
from gpusim import cuda


def add(x, amount):
    i = cuda.grid(1)
    if i < x.size:
        x[i] += amount


def test_device_arrays_are_copies_whose_slices_share_memory():
    host, stream = np.arange(6.0), cuda.stream()
    with stream.auto_synchronize():
        device = cuda.to_device(host, stream=stream)
        cuda.jit(add)[1, 32, stream](device[1::2], 10)
    device[0] = -1
    assert (len(device), device[1], host[1]) == (6, 11, 1)
    assert device.reshape(2, 3).T.copy_to_host().tolist() == [[-1, 13], [11, 4], [2, 15]]
    assert device.copy_to_host(host) is host
    assert host[1] == 11


def test_allocation_and_copies():
    device = cuda.device_array((2, 3), np.int16, order="F")
    assert (device.strides, cuda.device_array_like(device).strides) == ((2, 4), (2, 4))
    device.copy_to_device(np.ones((2, 3), np.int16))
    assert np.asarray(device).sum() == 6
    with pytest.raises(gpusim.ArgumentError, match="same dtype and shape"):
        device.copy_to_device(np.ones((2, 3)))
    with cuda.mapped(host := cuda.pinned_array(300)) as mapped:
        cuda.jit(add).forall(300)(mapped, 1)
        cuda.jit(add).forall(0)(mapped, 1)
    assert host.sum() == 300


def test_events_and_the_device():
    start, end = cuda.event(), cuda.event()
    with pytest.raises(gpusim.InputError, match="record"):
        start.elapsed_time(end)
    start.record()
    end.record()
    assert cuda.event_elapsed_time(start, end) >= 0
    with gpusim.options(gpu="a100"), cuda.gpus[0]:
        assert cuda.get_current_device().compute_capability == (8, 0)


@pytest.mark.parametrize("size", [0, 1, 255, 256, 70_000])
def test_reduce(size):
    assert cuda.reduce(lambda a, b: a + b)(np.arange(size), init=5) == 5 + size * (size - 1) // 2


def test_a_signature_converts_scalars_and_checks_arrays():
    kernel = cuda.jit(["void(float32[::1], int8)", "(f8[:], f4)"])(add)
    kernel[1, 1](narrow := np.zeros(2, np.float32), 2.9)
    kernel[1, 1](wide := np.zeros(2), 0.1)
    assert (narrow[0], wide[0]) == (2, float(np.float32(0.1)))
    with pytest.raises(gpusim.ArgumentError, match=r"not C-contiguous, but is declared float32\[::1\]"):
        kernel[1, 1](np.zeros(4, np.float32)[::2], 1)
    with pytest.raises(gpusim.ArgumentError, match="array of int64"):
        kernel[1, 1](np.zeros(2, np.int64), 1)


def test_a_device_functions_signature_converts(apply):
    halved = cuda.jit("int32(int32)", device=True)(lambda n: n / 2)
    assert apply(halved, [7.9]).tolist() == [3]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: cuda.jit("void(flaot32[:])"), "cannot read the signature"),
        (lambda: cuda.jit(devise=True), "did you mean `device`"),
        (lambda: cuda.jit(add, device=True)(1), "call it from a kernel"),
        (lambda: cuda.jit(add)(1), "launch shape"),
        (lambda: cuda.grid(1), "only inside a kernel"),
        (lambda: cuda.random.create_xoroshiro128p_states(1, 0, -1), "`subsequence_start` cannot be -1"),
        (lambda: cuda.random.init_xoroshiro128p_states(np.zeros(2), 0), "must be a device array"),
        (lambda: cuda.jit(add, launch_bounds=(0, 1)), "1 to 3 positive integers"),
    ],
)
def test_mistakes_on_the_host(mistake, words):
    with pytest.raises(gpusim.InputError, match=words):
        mistake()


NUMBA_SCRIPT = """
import warnings
import numba
import numba.cuda
from numba import cuda, float32, void
from numba.core.errors import NumbaPerformanceWarning

@numba.njit(fastmath=True)
def square(x):
    return x * x

def factory(cuda):
    def kernel(out, x) -> None:
        tile = cuda.shared.array(4, numba.float32)
        tile[cuda.threadIdx.x] = square(float32(x))
        numba.cuda.syncthreads()
        out[cuda.threadIdx.x] = tile[3 - cuda.threadIdx.x]
    return kernel
"""


def test_a_numba_script_runs_unchanged_and_modules_are_restored(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", installed := ModuleType("numba"))
    before = {name for name in sys.modules if name.startswith("numba")}
    with gpusim.standins():
        script = load(NUMBA_SCRIPT)
        numba, out = script.numba, np.zeros(4, np.float32)
        numba.cuda.jit(script.void(script.float32[:], numba.int32))(script.factory(numba.cuda))[1, 4](out, 3.5)
        assert out.tolist() == [script.square(3)] * 4
        assert numba.NumbaPerformanceWarning is script.NumbaPerformanceWarning
    assert sys.modules["numba"] is installed
    assert {name for name in sys.modules if name.startswith("numba")} == before


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_vectorize(target):
    with gpusim.standins():
        from numba import vectorize

    times = vectorize(["int32(int32, int32)", "float64(float64, float64)"], target=target)(lambda a, b: a * b)
    assert times(np.int32([[1], [2]]), np.int32([3, 4])).tolist() == [[3, 4], [6, 8]]
    assert times(cuda.to_device(np.int32([1, 2])), 0.5).copy_to_host().tolist() == [0.5, 1]


def test_numbas_own_type_objects_and_helpers(load):
    numba = pytest.importorskip("numba", reason="needs Numba")
    script, out = load(NUMBA_SCRIPT.replace("from numba import cuda, ", "from numba import ")), np.zeros(4, np.float32)
    cuda.jit(numba.void(numba.float32[::1], numba.int32))(script.factory(cuda))[1, 4](out, 3.5)
    assert out.tolist() == [9] * 4


def test_importing_the_language_imports_neither_numba_nor_torch():
    code = "import sys, gpusim.standins.numba; sys.exit('numba' in sys.modules or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)


@pytest.mark.parametrize(
    ("types", "value", "expected"),
    [
        (("int32", "float32"), np.float32(0.5), 0.5),
        (("int32", "float32"), 0.5, 0.5),
        (("float32", "float64"), 0.1, 0.1),
        (("float64", "int64"), np.int32(3), 3),
        (("float32", "int8"), 300, 44),
    ],
)
def test_the_signature_that_loses_least_wins(types, value, expected):
    def fill(out, value):
        out[0] = value

    cuda.jit([f"void(float64[:], {type})" for type in types])(fill)[1, 1](out := np.zeros(1), value)
    assert out[0] == expected


def test_a_transpose_is_a_copy():
    matrix = cuda.to_device(np.arange(4).reshape(2, 2))
    transposed = matrix.T
    matrix[0, 1] = 99
    assert transposed.copy_to_host().tolist() == [[0, 2], [1, 3]] and transposed.is_c_contiguous()


def test_launch_bounds_limit_the_block():
    kernel = cuda.jit(launch_bounds=128)(lambda: None)
    assert ".maxntid 128" in kernel[1, 128].bind().ptx
    with pytest.raises(gpusim.InputError, match="launch bounds allow 128"):
        kernel[1, 129]()
