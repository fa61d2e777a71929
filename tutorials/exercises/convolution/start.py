"""Lesson 14: out = the image, convolved with 3 x 3 weights. Pixels outside the image count as 0.

A block is 16 x 16 threads, and the image's sides need not be multiples of that.
Budget: each block loads at most 18 x 18 pixels from global memory.
"""

import numpy as np

from gpusim import cuda

WEIGHTS = np.float32([[-2, -1, 1], [-3, 1, 3], [-1, 2, 2]])


@cuda.jit(device=True)
def pixel_or_zero(image, row, column):
    is_inside = 0 <= row < image.shape[0] and 0 <= column < image.shape[1]
    return image[row, column] if is_inside else np.float32(0)


@cuda.jit
def convolve(image, out):
    weights = cuda.const.array_like(WEIGHTS)
    column, row = cuda.grid(2)
    if row >= out.shape[0] or column >= out.shape[1]:
        return
    total = np.float32(0)
    for i in range(3):
        for j in range(3):
            total += weights[i, j] * pixel_or_zero(image, row + i - 1, column + j - 1)
    out[row, column] = total


if __name__ == "__main__":
    image, out = np.ones((20, 20), np.float32), np.zeros((20, 20), np.float32)
    convolve[(2, 2), (16, 16)](image, out)
    print(out[0, 0], out[16, 16], "should be 8 and 2")
