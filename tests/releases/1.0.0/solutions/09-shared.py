"""Lesson 9: out = a.T, through a tile in shared memory. A block is 32 x 32 threads; sizes are multiples of 32.

Budget: no bank conflicts, and no more sectors than the ideal.
"""

import numpy as np

from gpusim import cuda


@cuda.jit
def transpose(a, out):
    tile = cuda.shared.array((32, 33), np.float32)  # Each row starts one bank further on.
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    top, left = cuda.blockIdx.y * 32, cuda.blockIdx.x * 32
    tile[ty, tx] = a[top + ty, left + tx]
    cuda.syncthreads()
    out[left + ty, top + tx] = tile[tx, ty]
