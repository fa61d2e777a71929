"""Lesson 13: given n and a factor, print factor * i for each i below n, and nothing else. The GPU multiplies.

The kernel is right, and main has three mistakes. n may be several thousand.
cuda.device_array(n, dtype) allocates on the device, and cuda.to_device(x) also copies x there.
d_x.copy_to_host(x) copies back. To run it yourself: python ex13_program.py 10 3
"""

import sys

import numpy as np

from gpusim import cuda


@cuda.jit
def multiply(x, out, factor):
    i = cuda.grid(1)
    if i < len(out):
        out[i] = factor * x[i]


def main(n=10, factor=3):
    x, out = np.arange(n, dtype=np.int32), np.zeros(n, np.int32)
    d_x = cuda.device_array(len(x), np.int32)
    d_out = cuda.device_array(n, np.int32)
    multiply[1, n](d_x, d_out, factor)
    d_x.copy_to_host(out)
    print(*out, sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
