"""Lesson 6: D = A B with one MMA. A is 16 x 16, B is 16 x 8 and D is 16 x 8; the block is one warp.

`gpusim mma --lane 5` shows what lane 5 holds. Budget: one MMA, all of it useful.
"""

import numpy as np

from gpusim import cuda


@cuda.jit
def one_mma(a, b, d):
    group, pair = cuda.laneid // 4, cuda.laneid % 4 * 2
    my_a = [a[group + down, pair + across + i] for across in (0, 8) for down in (0, 8) for i in (0, 1)]
    my_b = [b[0, 0], b[0, 0], b[0, 0], b[0, 0]]  # Which four elements of B are this lane's?
    my_d = cuda.mma(my_a, my_b, (np.float32(0),) * 4)
    d[group, pair] = my_d[0]  # And where do its other three results go?


if __name__ == "__main__":
    b, d = np.arange(128, dtype=np.float16).reshape(16, 8), np.zeros((16, 8), np.float32)
    one_mma[1, 32](np.eye(16, dtype=np.float16), b, d)
    print(d, "should count from 0 to 127")
