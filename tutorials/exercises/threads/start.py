"""Lesson 1: set out[i] = 2 * x[i] + y[i] for every i, a thread for each element.

The blocks have 128 threads, and the length need not be a multiple of that.
"""

import numpy as np

from gpusim import cuda


@cuda.jit
def double_and_add(x, y, out):
    i = cuda.threadIdx.x  # This is right only in block 0.
    out[i] = 2 * x[i] + y[i]


if __name__ == "__main__":
    x, out = np.arange(200, dtype=np.float32), np.zeros(200, np.float32)
    double_and_add[2, 128](x, x, out)
    print(out)
