"""Lesson 1: set out[i] = 2 * x[i] + y[i] for every i, a thread for each element.

The blocks have 128 threads, and the length need not be a multiple of that.
"""

from gpusim import cuda


@cuda.jit
def double_and_add(x, y, out):
    i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    if i < len(out):
        out[i] = 2 * x[i] + y[i]
