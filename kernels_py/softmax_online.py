"""Softmax that finds the maximum and the sum in one pass: whenever the maximum rises, the sum so far is scaled down."""

import numpy as np

from gpusim import cuda
from kernels_py._arguments import ALL_LANES, LOG2_E, LOWEST_F32, Array, ceil_div, checked


@cuda.jit(device=True)
def exp(x: cuda.Array) -> cuda.Array:
    """e**x as 2**(x log2(e)), because the hardware has only a power of two. C++ calls this `__expf`."""
    return cuda.exp2_approx(x * LOG2_E)


@cuda.jit(device=True)
def warp_max(value: cuda.Array) -> cuda.Array:
    """A butterfly: every lane gets the largest of the warp's values."""
    for mask in (16, 8, 4, 2, 1):
        value = max(value, cuda.shfl_xor_sync(ALL_LANES, value, mask))
    return value


@cuda.jit(device=True)
def warp_sum(value: cuda.Array) -> cuda.Array:
    """A butterfly: every lane gets the sum of the warp's values."""
    for mask in (16, 8, 4, 2, 1):
        value += cuda.shfl_xor_sync(ALL_LANES, value, mask)
    return value


@cuda.jit
def softmax_rows(x: cuda.Array, y: cuda.Array) -> None:
    lane = cuda.threadIdx.x
    row = cuda.blockIdx.x * 4 + cuda.threadIdx.y  # a warp for each row
    if row >= x.shape[0]:
        return

    # Each lane takes every 32nd value, and keeps `total`, the sum of exp(value - lane_max).
    lane_max = np.float32(LOWEST_F32)  # not -inf, because -inf - -inf would be NaN
    total = np.float32(0)
    for i in range(lane, x.shape[1], 32):
        value = x[row, i]
        new_max = max(lane_max, value)
        rescale = exp(lane_max - new_max)  # moves the total from the old maximum to the new one
        weight = exp(value - new_max)
        total = cuda.fma(total, rescale, weight)
        lane_max = new_max

    # Totals can be added only if they share one maximum.
    row_max = warp_max(lane_max)
    total *= exp(lane_max - row_max)
    total = warp_sum(total)

    for i in range(lane, x.shape[1], 32):
        y[row, i] = exp(x[row, i] - row_max) / total


def softmax_online(x: Array) -> Array:
    """The softmax of each row in f32, with a running maximum and sum."""
    x = checked("x", x, (1, 2), np.float32, np.float16)
    rows = np.atleast_2d(x)
    y = np.zeros(rows.shape, np.float32)
    if y.size:
        softmax_rows[ceil_div(len(rows), 4), (32, 4)](rows, y)
    return y.reshape(x.shape)
