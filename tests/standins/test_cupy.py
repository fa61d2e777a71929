"""The stand-in for CuPy. `test_recorded_scripts.py` compares it with the real one."""

import operator
import sys

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.nvrtc import compiler

SOURCE = """extern "C" __global__ void scale(const float* x, float* y, float a, int n) {
    if (threadIdx.x < n) y[threadIdx.x] = a * x[threadIdx.x];
}"""


@pytest.fixture
def cp():
    with gpusim.standins():
        import cupy

        yield cupy


@pytest.fixture
def scale(cp):
    if not compiler.available():
        pytest.skip("needs NVRTC, from the extra `cuda`")
    return lambda *args: cp.RawKernel(SOURCE, "scale")((1,), (8,), args)


def test_an_overrun_names_the_array_and_both_lines(cp, scale):
    with pytest.raises(gpusim.KernelError, match=r"(?s)`x\[4\]`.*2 \| +if \(thread.*allocated at .*test_cupy.py"):
        scale(cp.ones(4, "f"), cp.ones(8, "f"), cp.float32(2), 5)


@pytest.mark.parametrize(
    ("dtype", "a", "n", "message"),
    [
        ("f", 2.0, 4, "`a` is `float`, but is given a Python float, .* reads 0.0(?s:.*)cupy.float32"),
        ("f", np.float32(2), 4.0, "`n` is `int`, but is given a Python float"),
        ("f", np.float32(2), 2**32, "`n` is `int`, .* reads 0"),
        ("f", np.float32(2), np.int8(4), "`n` is `int`, but is given int8"),
        ("d", np.float32(2), 4, "`x` is .*, but is given an array of float64"),
        ("i", np.float32(2), 4, "`x` is .*, but is given an array of int32"),
        ("e", np.float32(2), 4, "`x` is .*, but is given an array of float16"),
    ],
)
def test_an_argument_that_the_kernel_misreads_is_a_hazard(cp, scale, dtype, a, n, message):
    with pytest.warns(gpusim.KernelWarning, match=message):
        scale(cp.ones(8, dtype), cp.ones(4, "f"), a, n)


def test_an_argument_too_few_is_an_error_and_one_too_many_a_hazard(cp, scale):
    x = cp.ones(4, "f")
    with pytest.raises(gpusim.ArgumentError, match=r"takes 4 arguments \(x, y, a, n\), but got 3"):
        scale(x, x, cp.float32(2))
    with pytest.warns(gpusim.KernelWarning, match="takes 4 arguments, but is given 5"):
        scale(x, x, cp.float32(2), 4, 4)
    assert x.tolist() == [2] * 4


def test_host_arrays_mix_in_only_where_the_real_cupy_let_them(cp):
    x, host = cp.arange(6, dtype="f"), np.ones(6, "f")
    for refused in (lambda: host + x, lambda: x + np.array(1.0), lambda: x + [1] * 6, lambda: cp.array_equal(x, host)):
        with pytest.raises(TypeError):
            refused()
    with pytest.raises(ValueError):
        operator.setitem(x, slice(None), host)
    assert (cp.sum(host), bool(cp.allclose(x, host)), x[np.array([1, 2])].tolist()) == (6, False, [1, 2])


def test_arguments_that_keep_their_meaning_are_no_hazard(cp, scale):
    y = cp.empty(4, "f")
    for x, n in ((cp.ones(4, "f").view("u1"), 4), (cp.full(2, 1 + 1j, "F"), np.uint32(4))):
        scale(x, y, np.float32(3), n)
        assert y.tolist() == [3] * 4


@pytest.mark.parametrize(
    "write",
    [lambda cp, x: x.fill(1), lambda cp, x: cp.add(0, cp.ones(4, "f"), out=x), lambda cp, x: x.set(np.ones(4, "f"))],
)
def test_an_empty_array_is_undefined_until_it_is_written(cp, scale, write):
    x, y = cp.empty(4, "f"), cp.zeros(4, "f")
    with pytest.warns(gpusim.KernelWarning, match="undefined-value"):
        scale(x.reshape(2, 2).ravel(), y, cp.float32(2), 4)
    write(cp, x)
    scale(x, y, cp.float32(2), 4)
    assert y.tolist() == [2] * 4


def test_random_operations_give_numpys_results_and_views(cp):
    random = np.random.RandomState(0)
    indices = [np.s_[1:], np.s_[::-1, 2], np.s_[..., None, 1:3], np.s_[[0, 2]], np.s_[1, 1:], np.s_[:0]]
    operations = [operator.add, operator.isub, operator.imul, operator.xor, operator.lt, lambda a, b: b // (a | 1)]
    ours = cp.asarray(theirs := random.randint(0, 9, (3, 4)))
    for _ in range(200):
        index, operation = indices[random.randint(len(indices))], operations[random.randint(len(operations))]
        number = int(random.randint(1, 4))
        got, wanted = operation(ours[index], number), operation(theirs[index], number)
        assert type(got) is cp.ndarray and got.dtype == wanted.dtype
        assert got.tolist() == wanted.tolist() and ours.tolist() == theirs.tolist()


def test_a_python_kernel_shares_an_array_in_both_directions(cp):
    @cuda.jit
    def number(x):
        x[cuda.threadIdx.x] = cuda.threadIdx.x

    table, other = cp.zeros((3, 2), "i"), cuda.to_device(np.zeros(2))
    number[1, 3](table[:, 1])
    cp.asarray(other)[1] = 5
    assert (table.tolist(), other[1]) == ([[0, 0], [0, 1], [0, 2]], 5)


def test_the_rest_is_refused_by_name(cp):
    for name in ("cp.ElementwiseKernel", "cp.fuse", "cp.cuda.nccl", "cp.ones(1).toDlpack"):
        with pytest.raises(AttributeError, match=f"{name.rpartition('.')[2]}` is not among the parts of CuPy"):
            eval(name)
    with pytest.raises(ImportError, match="`cupyx` is not among"):
        import cupyx.profiler  # noqa: F401
    with pytest.raises(gpusim.InputError, match="option `--maxrregcount=8`"):
        cp.RawKernel(SOURCE, "scale", ("--maxrregcount=8",)).compile()


def test_afterwards_a_real_cupy_is_back_and_numpys_random_state_is_untouched(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", real := object())
    state = np.random.get_state()[1].copy()
    with gpusim.standins():
        import cupy

        cupy.random.seed(1)
        first = cupy.random.rand(2).tolist()
    assert first == np.random.RandomState(1).rand(2).tolist() and (np.random.get_state()[1] == state).all()
    assert {name: module for name, module in sys.modules.items() if name.startswith("cupy")} == {"cupy": real}
