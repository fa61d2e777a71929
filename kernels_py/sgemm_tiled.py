"""A block stages 16 x 16 tiles in shared memory, so each value that it loads is used 16 times."""

import numpy as np

from gpusim import cuda
from kernels_py._arguments import Array, ceil_div, matrices

TILE = 16


@cuda.jit
def sgemm_tiles(a: cuda.Array, b: cuda.Array, c: cuda.Array) -> None:
    a_tile = cuda.shared.array((TILE, TILE), np.float32)
    b_tile = cuda.shared.array((TILE, TILE), np.float32)
    m, k = a.shape
    n = b.shape[1]
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.grid(2)  # of this thread's output; x runs along a row, so that loads and stores are coalesced
    s = np.float32(0)
    for first_k in range(0, k, TILE):
        # Each thread loads one element of each tile. Past an edge it stores 0, which adds nothing.
        a_tile[ty, tx] = a[row, first_k + tx] if row < m and first_k + tx < k else 0
        b_tile[ty, tx] = b[first_k + ty, column] if first_k + ty < k and column < n else 0
        cuda.syncthreads()  # the tiles are whole
        for i in range(TILE):
            s += a_tile[ty, i] * b_tile[i, tx]  # mostly values that other threads loaded
        cuda.syncthreads()  # everyone has finished with them
    if row < m and column < n:  # no earlier return: threads outside C still load tiles for the others
        c[row, column] = s


def sgemm_tiled(a: Array, b: Array) -> Array:
    """C = A B in f32, through 16 x 16 tiles in shared memory."""
    a, b = matrices(a, b, np.float32)
    c = np.zeros((len(a), b.shape[1]), np.float32)
    if c.size:
        sgemm_tiles[(ceil_div(c.shape[1], TILE), ceil_div(len(c), TILE)), (TILE, TILE)](a, b, c)
    return c
