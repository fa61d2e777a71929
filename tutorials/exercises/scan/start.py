"""Lesson 16: out[i] = x[0] + ... + x[i]. There is one block of 128 threads, and the length is a multiple of 128.

Budget: each element is loaded once, and on each trip a warp stores to shared memory at most twice.
"""

import numpy as np

from gpusim import cuda


@cuda.jit(device=True)
def warp_scan(total):
    for distance in (1, 2, 4, 8, 16):
        below = cuda.shfl_up_sync(0xFFFFFFFF, total, distance)
        if cuda.laneid >= distance:
            total += below
    return total


@cuda.jit
def scan(x, out):
    for i in range(cuda.threadIdx.x, len(x), 128):
        total = warp_scan(x[i])
        out[i] = total  # This is right only in the first warp, on its first trip.


if __name__ == "__main__":
    out = np.zeros(256, np.int32)
    scan[1, 128](np.ones(256, np.int32), out)
    print(out[31], out[32], out[255], "should be 32 33 256")
