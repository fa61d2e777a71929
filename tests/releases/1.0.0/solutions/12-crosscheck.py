"""Lesson 12: out[0] = the sum of x's 128 values, with the same bits on every run. There is one block of 128 threads.

Use this order: a butterfly in each warp (masks 16, 8, 4, 2, 1), and then ((w0 + w1) + w2) + w3 over the four warps.
Budget: no atomics, and one load from global memory for each warp.
"""

import numpy as np

from gpusim import cuda


@cuda.jit
def steady_sum(x, out):
    thread = cuda.threadIdx.x
    warp_sums = cuda.shared.array(4, np.float32)
    s = x[thread]
    for mask in (16, 8, 4, 2, 1):
        s += cuda.shfl_xor_sync(0xFFFFFFFF, s, mask)
    if cuda.laneid == 0:
        warp_sums[thread // 32] = s
    cuda.syncthreads()
    if thread == 0:
        out[0] = warp_sums[0] + warp_sums[1] + warp_sums[2] + warp_sums[3]
