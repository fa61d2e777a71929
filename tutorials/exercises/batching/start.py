"""Lesson 7: multiply A, 16 x K, by the 8 vectors in the columns of xs, K x 8. The block is one warp.

Budget: every MMA is wholly useful, and there is one for each 16 of K.
"""

import numpy as np

from gpusim import cuda


@cuda.jit
def eight_gemvs(a, xs, ys):
    group, pair = cuda.laneid // 4, cuda.laneid % 4 * 2
    for vector in range(8):
        sums = (np.float32(0),) * 4
        for k in range(pair, len(xs), 16):
            my_a = [a[group + down, k + across + i] for across in (0, 8) for down in (0, 8) for i in (0, 1)]
            my_b = [xs[k + i, vector] for i in (0, 1, 8, 9)]  # All 8 columns of B get the same vector.
            sums = cuda.mma(my_a, my_b, sums)
        if pair == 0:
            ys[group, vector], ys[group + 8, vector] = sums[0], sums[2]


if __name__ == "__main__":
    xs, ys = np.arange(128, dtype=np.float16).reshape(16, 8), np.zeros((16, 8), np.float32)
    eight_gemvs[1, 32](np.eye(16, dtype=np.float16), xs, ys)
    print(ys, "should count from 0 to 127")
