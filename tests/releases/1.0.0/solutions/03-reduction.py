"""Lesson 3: set out[row] to the largest of the 8 values in a[row].

A block is one warp, and takes four rows. Budget: one load for each warp, and no shared memory or atomics.
"""

from gpusim import cuda

ALL_LANES = 0xFFFFFFFF


@cuda.jit
def row_max(a, out):
    lane = cuda.threadIdx.x
    row, column = cuda.blockIdx.x * 4 + lane // 8, lane % 8
    value = a[row, column]
    for mask in (4, 2, 1):
        value = max(value, cuda.shfl_xor_sync(ALL_LANES, value, mask))
    if column == 0:
        out[row] = value
