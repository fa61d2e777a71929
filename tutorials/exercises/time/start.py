"""Lesson 17: out[i, j] = the squared distance between row i of `a` and row j of `b`.

All three are n x n, where n is a multiple of 32. A block is 32 x 32 threads.
Budget: a predicted time of 800 microseconds, for n = 1024.
"""

import numpy as np

from gpusim import cuda


@cuda.jit
def distances(a, b, out):
    j, i = cuda.grid(2)
    total = np.float32(0)
    for k in range(a.shape[1]):
        difference = a[i, k] - b[j, k]
        total += difference * difference
    out[i, j] = total


if __name__ == "__main__":
    a, out = np.ones((32, 32), np.float32), np.zeros((32, 32), np.float32)
    distances[1, (32, 32)](a, 3 * a, out)
    print(out[0, 0], "should be 128")
