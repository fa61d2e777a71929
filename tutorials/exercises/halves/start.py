"""Lesson 2: y = A x, where all three hold halves, with only one rounding to a half for each row.

Thread i computes row i. The order of the sum is fine; its precision is not.
"""

import numpy as np

from gpusim import cuda


@cuda.jit
def careful_dot(a, x, y):
    row = cuda.threadIdx.x
    s = np.float16(0)
    for k in range(len(x)):
        s += a[row, k] * x[k]
    y[row] = s


if __name__ == "__main__":
    a, y = np.full((32, 100), 0.1, np.float16), np.zeros(32, np.float16)
    careful_dot[1, 32](a, np.ones(100, np.float16), y)
    print(y[0], "should be 10.0")
