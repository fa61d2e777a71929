"""CUTLASS's levels: a 128 x 128 block tile, 8 warp tiles of 32 x 64, and for each thread four 4 x 4 pieces."""

import numpy as np

from gpusim import cuda
from kernels_py._arguments import Array, ceil_div, matrices

BLOCK = 128  # rows and columns of a block's tile of C
DEPTH = 8  # how much of K is in shared memory at a time
THREADS = 256
EIGHT = tuple(range(8))  # A loop over a tuple is unrolled, which lets `sums` live in registers.


@cuda.jit
def sgemm_levels(a: cuda.Array, b: cuda.Array, c: cuda.Array) -> None:
    # A's tile is transposed, so that a thread's rows are neighbours, and padded against bank conflicts.
    a_tile = cuda.shared.array((DEPTH, BLOCK + 4), np.float32)  # (depth, row)
    b_tile = cuda.shared.array((DEPTH, BLOCK), np.float32)  # (depth, column)
    m, k = a.shape
    n = b.shape[1]
    thread = cuda.threadIdx.x
    top = cuda.blockIdx.y * BLOCK  # where this block's tile of C starts
    left = cuda.blockIdx.x * BLOCK

    # The warps form a 4 x 2 grid of 32 x 64 tiles. In each, the lanes form a 4 x 8 grid of 4 x 4 pieces.
    # That covers a quarter of the warp's tile, so a thread has three more pieces, 16 rows down and 32 columns across.
    warp, lane = thread // 32, thread % 32
    piece_top = warp // 2 * 32 + lane // 8 * 4
    piece_left = warp % 2 * 64 + lane % 8 * 4

    sums = cuda.local.array((8, 8), np.float32)  # (row, column): the four pieces, pushed together
    sums[:] = 0
    for first_k in range(0, k, DEPTH):
        # Neighbouring threads read along a row of A, and of B. Past an edge they store 0, which adds nothing.
        for index in range(thread, BLOCK * DEPTH, THREADS):
            row, depth = index // DEPTH, index % DEPTH
            a_tile[depth, row] = a[top + row, first_k + depth] if top + row < m and first_k + depth < k else 0
            depth, column = index // BLOCK, index % BLOCK
            b_tile[depth, column] = (
                b[first_k + depth, left + column] if first_k + depth < k and left + column < n else 0
            )
        cuda.syncthreads()  # the tiles are whole
        for depth in range(DEPTH):  # an outer product: 16 values from shared memory feed 64 multiply-adds
            a_values = (  # A vector load brings four neighbours in one 16-byte access.
                *cuda.vector_load(a_tile, (depth, piece_top), 4),
                *cuda.vector_load(a_tile, (depth, piece_top + 16), 4),
            )
            b_values = (
                *cuda.vector_load(b_tile, (depth, piece_left), 4),
                *cuda.vector_load(b_tile, (depth, piece_left + 32), 4),
            )
            for i in EIGHT:
                for j in EIGHT:
                    sums[i, j] += a_values[i] * b_values[j]
        cuda.syncthreads()  # everyone has finished with them

    for i in EIGHT:
        for j in EIGHT:
            row = top + piece_top + (i // 4 * 16 + i % 4)  # i // 4 picks the piece, and i % 4 the row in it
            column = left + piece_left + (j // 4 * 32 + j % 4)
            if row < m and column < n:
                c[row, column] = sums[i, j]


def sgemm_hierarchical(a: Array, b: Array) -> Array:
    """C = A B in f32, with block, warp and thread tiles."""
    a, b = matrices(a, b, np.float32)
    c = np.zeros((len(a), b.shape[1]), np.float32)
    if c.size:
        sgemm_levels[(ceil_div(c.shape[1], BLOCK), ceil_div(len(c), BLOCK)), THREADS](a, b, c)
    return c
