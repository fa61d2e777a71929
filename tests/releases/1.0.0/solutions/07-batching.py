"""Lesson 7: multiply A, 16 x K, by the 8 vectors in the columns of xs, K x 8. The block is one warp.

Budget: every MMA is wholly useful, and there is one for each 16 of K.
"""

import numpy as np

from gpusim import cuda


@cuda.jit
def eight_gemvs(a, xs, ys):
    group, pair = cuda.laneid // 4, cuda.laneid % 4 * 2
    sums = (np.float32(0),) * 4
    for k in range(pair, len(xs), 16):
        my_a = [a[group + down, k + across + i] for across in (0, 8) for down in (0, 8) for i in (0, 1)]
        my_b = [xs[k + i, group] for i in (0, 1, 8, 9)]
        sums = cuda.mma(my_a, my_b, sums)
    ys[group, pair], ys[group, pair + 1] = sums[0], sums[1]
    ys[group + 8, pair], ys[group + 8, pair + 1] = sums[2], sums[3]
