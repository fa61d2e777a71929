"""Arrays as arguments, and inside kernels."""

from collections import namedtuple

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.layout import Layout, local_partition, local_tile, make_tensor


@cuda.jit
def double(x):
    i, j = cuda.grid(2)
    if i < x.shape[0] and j < x.shape[1]:
        x[i, j] *= 2


@pytest.mark.parametrize(
    "view",
    [lambda a: a, lambda a: a.T, lambda a: a[::2, 1::3], lambda a: a[::-1, ::-2], lambda a: a[:0], lambda a: a[:, 2:3]],
)
def test_views_change_in_place(view):
    got, expected = np.arange(42).reshape(6, 7), np.arange(42).reshape(6, 7)
    double[1, (8, 8)](view(got))
    view(expected)[...] *= 2
    np.testing.assert_array_equal(got, expected)


def test_overlapping_arguments_share_memory():
    @cuda.jit
    def ripple(source, target):
        for i in range(len(source)):
            target[i] = source[i] + 1

    x = np.zeros(5, np.int16)
    ripple[1, 1](x[:-1], x[1:])
    assert x.tolist() == [0, 1, 2, 3, 4]


def slices(a, n):
    a[0, n:] = a[1, : len(a[1]) - n]
    a[2:, ::2] = 7
    a[1][::-1][n] = a[-1, -1]
    a.T[0, 1] += a.reshape(-1, 2)[n, 1] + a.ravel()[n] + a.size + len(a[n:-1]) + len(a[99:])
    a[3:] = a[0]
    a[2, :3] = (n, max(a[1]), sum(a[0]))
    np.add(a[0], n, a[4])


def swapped_buffers(a, n):
    source, target = a[0], a[1]
    for _ in range(n):
        for i in range(len(source)):
            target[i] = source[i] + source[(i + 1) % len(source)]
        source, target = target, source
    row = a[2] if source[0] > 5 else a[:, 3]
    row[1] = -1


@pytest.mark.parametrize("function", [slices, swapped_buffers])
@pytest.mark.parametrize("n", [0, 1, 3])
def test_array_code_agrees_with_numpy(function, n):
    got, expected = np.arange(30).reshape(5, 6), np.arange(30).reshape(5, 6)
    cuda.jit(function)[1, 1](got, n)
    function(expected, n)
    np.testing.assert_array_equal(got, expected)


def test_one_variable_may_point_into_different_spaces():
    @cuda.jit
    def kernel(x):
        lane, tile, own = cuda.threadIdx.x, cuda.shared.array(3, np.int64), cuda.local.array(3, np.int64)
        tile[lane], own[:] = 10, 20
        chosen = x if lane == 0 else tile if lane == 1 else own
        x[lane] = chosen[lane] + 1

    kernel[1, 3](x := np.zeros(3, np.int64))
    assert x.tolist() == [1, 11, 21]


@pytest.mark.parametrize(("indices", "in_memory"), [((0, 1, 2), False), (range(3), True)])
def test_a_local_array_is_registers_unless_it_needs_an_address(apply, indices, in_memory):
    def function(n):
        squares = cuda.local.array((2, 3), np.int32)
        for i in indices:
            squares[1, i] = (n + i) ** 2
        return sum(squares[1])

    with gpusim.capture() as launches:
        assert apply(function, [0, 1]).tolist() == [5, 14]
    assert ("st.local" in launches[0].ptx) == in_memory


def test_shared_arrays_of_a_comprehension_are_distinct():
    @cuda.jit
    def kernel(out):
        first, second = [cuda.shared.array(1, np.int32) for _ in range(2)]
        dynamic = cuda.shared.array(0, np.float32)
        first[0], second[0] = 1, 2
        out[:] = first[0], second[0], len(dynamic)

    kernel[1, 1, 0, 40](out := np.zeros(3))
    assert out.tolist() == [1, 2, 10]


def test_captured_arrays(apply):
    table, live = np.array([3, 1, 4]), cuda.to_device([0, 0, 0])

    def function(i):
        live[i] += 1
        return table[i] + cuda.const.array_like(table)[2 - i] + live[i]

    assert [apply(function, [0, 1, 2]).tolist() for _ in range(2)] == [[8, 3, 8], [9, 4, 9]]


def test_a_variable_may_hold_either_of_two_captured_arrays(apply):
    ones, tens = np.arange(4), 10 * np.arange(4)

    def function(i):
        table = ones if i < 2 else tens
        for _ in range(i - 2):
            table = ones
        return table[i]

    assert apply(function, range(4)).tolist() == [0, 1, 20, 3]


def test_tuples_and_defaults_as_arguments():
    @cuda.jit
    def kernel(out, box, *rest, scale=2):
        out[()] = (box.width + box.sides[1] + sum(rest)) * scale

    kernel[1, 1](out := np.zeros(()), namedtuple("Box", "width sides")(1, np.array([0, 10])), 100, 0.5)
    assert out == 223


@pytest.mark.parametrize(("dtype", "count"), [("f2", 8), ("f2", 2), ("f4", 4), ("f8", 2), ("i1", 4), ("?", 2)])
def test_vector_accesses(dtype, count):
    @cuda.jit
    def reverse(x):
        at = cuda.threadIdx.x * count
        cuda.vector_store(x, at, cuda.vector_load(x, at, count)[::-1])

    x = (np.arange(32) % 5 - 1).astype(dtype)
    reverse[1, 32 // count](got := x.copy())
    assert got.tolist() == x.reshape(-1, count)[:, ::-1].ravel().tolist()


def test_asynchronous_copies_fill_with_zeros():
    @cuda.jit
    def kernel(x, out):
        tile, at = cuda.shared.array(16, np.float32), 4 * cuda.threadIdx.x
        cuda.cp_async(tile, at, x, at, 4, when=at < len(x))
        cuda.cp_async_commit()
        cuda.cp_async_wait()
        out[at : at + 4] = tile[at : at + 4]

    kernel[1, 4](np.ones(8, np.float32), out := np.full(16, 9.0))
    assert out.tolist() == [1] * 8 + [0] * 8


def test_tensors_with_run_time_shapes():
    @cuda.jit
    def owners(x):
        tile = local_tile(make_tensor(x), (4, 4), (cuda.blockIdx.x, cuda.blockIdx.y))
        mine = local_partition(tile, Layout((2, 2)), cuda.threadIdx.x)
        for i in range(mine.size):
            mine[i] += cuda.threadIdx.x + 10 * cuda.blockIdx.y

    owners[(1, 2), 4](x := np.zeros((4, 8), int))
    rows, columns = np.indices(x.shape)
    np.testing.assert_array_equal(x, rows % 2 + 2 * (columns % 2) + 10 * (columns // 4))


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ([[1.0]], "is a list"),
        ({}, "is a dict"),
        (np.zeros((1, 1), "U2"), "dtype <U2"),
        (np.zeros((1, 1), ">f4"), "dtype >f4"),
        (np.zeros((1, 1), object), "dtype object"),
        (2**70, "64 bits"),
        (type("OnGpu", (), {"__cuda_array_interface__": {}})(), "CUDA tensor"),
    ],
)
def test_arguments_that_cannot_be_passed(argument, message):
    with pytest.raises(gpusim.ArgumentError, match=message):
        double[1, 1](argument)


def test_argument_counts_and_read_only_arrays():
    with pytest.raises(gpusim.ArgumentError, match=r"takes 1 argument \(x\), but got 2"):
        double[1, 1](1, 2)
    with pytest.raises(gpusim.KernelError, match="read-only"):
        double[1, 1](np.broadcast_to(1.0, (2, 2)))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "int64"])
def test_torch_tensors(dtype):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    x = torch.arange(6).reshape(2, 3).to(getattr(torch, dtype))
    double[1, (4, 4)](x.T)
    double[1, (4, 4)](cuda.as_cuda_array(x))
    assert x.flatten().tolist() == [0, 4, 8, 12, 16, 20]
    with pytest.raises(gpusim.ArgumentError, match="dense"):
        double[1, 1](x.to_sparse())
