"""Lesson 2: y = A x, where all three hold halves, with only one rounding to a half for each row.

Thread i computes row i. The order of the sum is fine; its precision is not.
"""

import numpy as np

from gpusim import cuda


@cuda.jit
def careful_dot(a, x, y):
    row = cuda.threadIdx.x
    s = np.float32(0)
    for k in range(len(x)):
        s += np.float32(a[row, k]) * np.float32(x[k])
    y[row] = s
