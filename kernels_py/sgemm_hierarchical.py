"""CUTLASS's levels: a 128 x 128 block tile, 8 warp tiles of 32 x 64, and for each thread four 4 x 4 pieces."""

import numpy as np

from gpusim import cuda
from kernels_py._arguments import Array, ceil_div, matrices

BLOCK, DEPTH, THREADS = 128, 8, 256
EIGHT = tuple(range(8))  # A loop over a tuple is unrolled, which lets `sums` live in registers.


@cuda.jit
def sgemm_levels(a: cuda.Array, b: cuda.Array, c: cuda.Array) -> None:
    a_tile = cuda.shared.array((DEPTH, BLOCK + 4), np.float32)  # transposed, and padded against bank conflicts
    b_tile = cuda.shared.array((DEPTH, BLOCK), np.float32)
    (m, k), n, thread = a.shape, b.shape[1], cuda.threadIdx.x
    top, left = cuda.blockIdx.y * BLOCK, cuda.blockIdx.x * BLOCK
    warp, lane = thread // 32, thread % 32
    row = warp // 2 * 32 + lane // 8 * 4  # of the first piece; the others are 16 rows down and 32 columns across
    column = warp % 2 * 64 + lane % 8 * 4

    sums = cuda.local.array((8, 8), np.float32)
    sums[:] = 0
    for first in range(0, k, DEPTH):
        for index in range(thread, BLOCK * DEPTH, THREADS):
            i, j = index // DEPTH, index % DEPTH
            a_tile[j, i] = a[top + i, first + j] if top + i < m and first + j < k else 0
            i, j = index // BLOCK, index % BLOCK
            b_tile[i, j] = b[first + i, left + j] if first + i < k and left + j < n else 0
        cuda.syncthreads()
        for depth in range(DEPTH):  # 16 values from shared memory feed 64 multiply-adds
            down = cuda.vector_load(a_tile, (depth, row), 4) + cuda.vector_load(a_tile, (depth, row + 16), 4)
            across = cuda.vector_load(b_tile, (depth, column), 4) + cuda.vector_load(b_tile, (depth, column + 32), 4)
            for i in EIGHT:
                for j in EIGHT:
                    sums[i, j] += down[i] * across[j]
        cuda.syncthreads()

    for i in EIGHT:
        for j in EIGHT:
            y, x = top + row + (i // 4 * 16 + i % 4), left + column + (j // 4 * 32 + j % 4)
            if y < m and x < n:
                c[y, x] = sums[i, j]


def sgemm_hierarchical(a: Array, b: Array) -> Array:
    """C = A B in f32, with block, warp and thread tiles."""
    a, b = matrices(a, b, np.float32)
    c = np.zeros((len(a), b.shape[1]), np.float32)
    if c.size:
        sgemm_levels[(ceil_div(c.shape[1], BLOCK), ceil_div(len(c), BLOCK)), THREADS](a, b, c)
    return c
