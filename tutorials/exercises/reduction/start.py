"""Lesson 3: set out[row] to the largest of the 8 values in a[row].

A block is one warp, and takes four rows. Budget: one load for each warp, and no shared memory or atomics.
"""

import numpy as np

from gpusim import cuda

ALL_LANES = 0xFFFFFFFF


@cuda.jit
def row_max(a, out):
    lane = cuda.threadIdx.x
    row, column = cuda.blockIdx.x * 4 + lane // 8, lane % 8
    value = a[row, column]
    # Exchange values here, with cuda.shfl_xor_sync(ALL_LANES, value, mask) and max().
    if column == 0:
        out[row] = value


if __name__ == "__main__":
    a, out = np.arange(32, dtype=np.float32).reshape(4, 8), np.zeros(4, np.float32)
    row_max[1, 32](a, out)
    print(out, "should be", a.max(axis=1))
