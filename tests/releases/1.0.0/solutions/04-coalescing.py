"""Lesson 4: y = A x in float32, a warp for each row. K is a multiple of 128.

Budget: no more sectors than the ideal, and one request for every 128 elements that a warp reads.
cuda.vector_load(a, (row, k), 4) and cuda.vector_load(x, k, 4) each give four neighbours, as a tuple.
"""

import numpy as np

from gpusim import cuda


@cuda.jit
def gemv(a, x, y):
    row, lane = cuda.blockIdx.x, cuda.threadIdx.x
    s = np.float32(0)
    for k in range(4 * lane, len(x), 128):
        for a_value, x_value in zip(cuda.vector_load(a, (row, k), 4), cuda.vector_load(x, k, 4)):
            s += a_value * x_value
    for mask in (16, 8, 4, 2, 1):
        s += cuda.shfl_xor_sync(0xFFFFFFFF, s, mask)
    if lane == 0:
        y[row] = s
