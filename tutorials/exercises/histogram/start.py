"""Lesson 15: count how often each value from 0 to 999 occurs in x. `bins` starts as zeros.

A block has 256 threads, and there may be any number of blocks.
Budget: a predicted time of 50 microseconds, for four million values in 528 blocks.
"""

import numpy as np

from gpusim import cuda

BINS = 1000


@cuda.jit
def histogram(x, bins):
    for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        cuda.atomic.add(bins, x[i], 1)


if __name__ == "__main__":
    x, bins = np.arange(3000, dtype=np.int32) % BINS, np.zeros(BINS, np.int32)
    histogram[2, 256](x, bins)
    print(bins[0], bins[-1], "should both be 3")
