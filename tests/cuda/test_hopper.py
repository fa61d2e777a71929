"""Tensor copies, mbarriers and `wgmma` in Python. The products are of small integers, so NumPy's are exact."""

import ml_dtypes
import numpy as np
import pytest

import gpusim
from gpusim import cuda


def panels(matrix, row_bytes):
    """The shape of a matrix in shared memory, and its map."""
    rows, columns = matrix.shape
    width = row_bytes // matrix.itemsize
    return (columns // width, rows, width), cuda.tensor_map(matrix, (rows, width), swizzle=row_bytes * (row_bytes > 16))


def product_launch(dtype, n, a_row_bytes, b_row_bytes, transpose_a, transpose_b, mistake=""):
    """One MMA, with A in registers if it has no rows in shared memory. Returns the launch, and the right result."""
    random, k = np.random.RandomState(n), 32 // np.dtype(dtype).itemsize
    a, b = random.randint(-4, 5, (64, k)), random.randint(-4, 5, (k, n))
    stored = [np.ascontiguousarray(x.T if turned else x, dtype) for x, turned in ((a, transpose_a), (b, transpose_b))]
    (a_shape, a_map), (b_shape, b_map) = panels(stored[0], a_row_bytes or 32), panels(stored[1], b_row_bytes)
    nbytes, sum_type = stored[0].nbytes + stored[1].nbytes, np.int32 if dtype == np.int8 else np.float32

    @cuda.jit
    def product(a_map, b_map, a, c):
        a_tile = cuda.shared.array(a_shape, dtype, alignment=1024)
        b_tile = cuda.shared.array(b_shape, dtype, alignment=1024)
        ready = cuda.shared.array(1, np.uint64)
        if cuda.threadIdx.x == 0:
            cuda.mbarrier.init(ready, 0, 1)
            cuda.tma.fence()
            cuda.mbarrier.arrive(ready, 0, expect_bytes=nbytes + 16 * (mistake == "bytes"))
            for tile, source in ((a_tile, a_map), (b_tile, b_map)):
                for panel in range(len(tile)):
                    cuda.tma.load(tile[panel], source, (0, panel * tile.shape[2]), ready, 0)
        cuda.syncthreads()
        if mistake != "no barrier":
            cuda.mbarrier.wait(ready, 0, 0)
        row, column = 16 * (cuda.threadIdx.x // 32) + cuda.laneid // 4, 2 * (cuda.laneid % 4)
        left = a_tile if a_row_bytes else [a[row + (i & 2) * 4, column + (i & 4) * 2 + i % 2] for i in range(8)]
        sums = cuda.local.array(n // 2, sum_type)
        cuda.wgmma.fence()
        cuda.wgmma.mma(left, b_tile, sums, transpose_a, transpose_b, accumulate=False)
        cuda.wgmma.commit()
        if mistake != "no wait":
            cuda.wgmma.wait()
        for i in tuple(range(n // 2)):
            c[row + (i & 2) * 4, column + i // 4 * 8 + i % 2] = sums[i]

    return product[1, 128].bind(a_map, b_map, stored[0].copy(), np.zeros((64, n), sum_type)), a @ b


PRODUCTS = [
    (np.float16, 8, 32, 16, False, False),
    (np.float16, 32, 16, 32, False, False),
    (np.float16, 64, 128, 64, True, False),
    (np.float16, 24, 16, 16, True, True),
    (np.float16, 128, 0, 128, False, False),
    (ml_dtypes.bfloat16, 24, 64, 16, True, False),
    (np.float32, 16, 32, 32, False, True),
    (ml_dtypes.float8_e4m3fn, 16, 32, 16, False, True),
    (ml_dtypes.float8_e5m2, 8, 16, 32, False, True),
    (np.int8, 48, 16, 32, False, True),
]


@pytest.mark.parametrize("case", PRODUCTS, ids=str)
def test_each_type_order_and_swizzle(case):
    launch, expected = product_launch(*case)
    assert gpusim.check(launch) == []
    assert np.array_equal(launch.run()["c"], expected)


@pytest.mark.parametrize(
    ("mistake", "kind"), [("bytes", "deadlock"), ("no barrier", "race"), ("no wait", "missing-wait")]
)
def test_mistakes(mistake, kind):
    assert kind in [finding.kind for finding in gpusim.check(product_launch(*PRODUCTS[0], mistake)[0])]


@cuda.jit
def store_box(target, fences):
    tile = cuda.shared.array((4, 8), np.int32, alignment=128)
    tile[cuda.threadIdx.y, cuda.threadIdx.x] = 10 * cuda.threadIdx.y + cuda.threadIdx.x
    if fences:
        cuda.tma.fence()
    cuda.syncthreads()
    if cuda.grid(2) == (0, 0):
        cuda.tma.store(target, (1, 2, 4), tile)
        cuda.tma.commit()
        cuda.tma.wait()


def test_a_store_leaves_out_what_lies_outside():
    x, expected = np.zeros((2, 2, 5, 8), np.int32)
    expected[1, 2:, 4:] = 10 * np.arange(3)[:, None] + np.arange(4)
    store_box[1, (8, 4)](cuda.tensor_map(x, (1, 4, 8)), True)
    assert np.array_equal(x, expected)
    assert gpusim.check(store_box[1, (8, 4)].bind(cuda.tensor_map(x, (1, 4, 8)), False))


def too_deep(a, tile, sums, barriers):
    cuda.wgmma.mma(tile, tile, sums, False, True)


def too_few_sums(a, tile, sums, barriers):
    cuda.wgmma.mma(tile[:, :16], tile[:, :16], sums, False, True)


def sums_in_memory(a, tile, sums, barriers):
    sums[cuda.laneid % 4] = 0
    cuda.wgmma.mma(tile[:, :16], tile[:8, :16], sums, False, True)


def with_gaps(a, tile, sums, barriers):
    cuda.wgmma.mma(tile[:, ::2], tile[:8, :16], sums, False, True)


def other_box(a, tile, sums, barriers):
    cuda.tma.load(tile, a, (0, 0), barriers, 0)


def short_corner(a, tile, sums, barriers):
    cuda.tma.load(tile[:8], a, 0, barriers, 0)


def no_barrier(a, tile, sums, barriers):
    cuda.mbarrier.wait(tile, (0, 0), 0)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (too_deep, "no `wgmma` multiplies 64 x 32 by 32 x 64"),
        (too_few_sums, "holds 32 sums"),
        (sums_in_memory, "must be in registers"),
        (with_gaps, "cannot read this part"),
        (other_box, r"the map's box is \(8, 32\)"),
        (short_corner, "2-dimensional"),
        (no_barrier, "an mbarrier is a `uint64`"),
    ],
)
def test_wrong_operands_are_compile_errors(body, words):
    @cuda.jit
    def kernel(a):
        tile = cuda.shared.array((64, 32), np.float16)
        body(a, tile, cuda.local.array(4, np.float32), cuda.shared.array(1, np.uint64))

    with pytest.raises(gpusim.CompileError, match=words):
        kernel[1, 128](cuda.tensor_map(np.zeros((8, 32), np.float16), (8, 32)))


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_fp8_is_read_as_float32_and_saturates_when_written(dtype):
    @cuda.jit
    def tripled(x, wide, narrow):
        tile = cuda.shared.array(256, dtype)
        i = cuda.threadIdx.x
        wide[i] = x[i]
        tile[i] = 3 * x[i]
        narrow[i] = tile[i]

    x, wide, narrow = np.arange(256, dtype=np.uint8).view(dtype), np.zeros(256, np.float32), np.zeros(256, dtype)
    tripled[1, 256](x, wide, narrow)
    largest = float(ml_dtypes.finfo(dtype).max)
    with np.errstate(invalid="ignore"):
        expected = np.clip(3 * x.astype(np.float32), -largest, largest).astype(dtype).astype(np.float32)
    assert np.array_equal(wide, x.astype(np.float32), equal_nan=True)
    assert np.array_equal(narrow.astype(np.float32), expected, equal_nan=True)
