"""Lesson 6: D = A B with one MMA. A is 16 x 16, B is 16 x 8 and D is 16 x 8; the block is one warp.

`gpusim mma --lane 5` shows what lane 5 holds. Budget: one MMA, all of it useful.
"""

import numpy as np

from gpusim import cuda


@cuda.jit
def one_mma(a, b, d):
    group, pair = cuda.laneid // 4, cuda.laneid % 4 * 2
    my_a = [a[group + down, pair + across + i] for across in (0, 8) for down in (0, 8) for i in (0, 1)]
    my_b = [b[pair, group], b[pair + 1, group], b[pair + 8, group], b[pair + 9, group]]
    my_d = cuda.mma(my_a, my_b, (np.float32(0),) * 4)
    d[group, pair], d[group, pair + 1] = my_d[0], my_d[1]
    d[group + 8, pair], d[group + 8, pair + 1] = my_d[2], my_d[3]
