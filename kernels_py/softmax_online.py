"""Softmax that finds the maximum and the sum in one pass: whenever the maximum rises, the sum so far is scaled down."""

import numpy as np

from gpusim import cuda
from kernels_py._arguments import ALL_LANES, LOG2_E, LOWEST_F32, Array, ceil_div, checked


@cuda.jit(device=True)
def exp(x: cuda.Array) -> cuda.Array:
    """C++'s `__expf`."""
    return cuda.exp2_approx(x * LOG2_E)


@cuda.jit
def softmax_rows(x: cuda.Array, y: cuda.Array) -> None:
    lane, row = cuda.threadIdx.x, cuda.blockIdx.x * 4 + cuda.threadIdx.y
    if row >= x.shape[0]:
        return
    peak, total = np.float32(LOWEST_F32), np.float32(0)
    for i in range(lane, x.shape[1], 32):
        value = x[row, i]
        new_peak = max(peak, value)
        total = cuda.fma(total, exp(peak - new_peak), exp(value - new_peak))
        peak = new_peak
    row_peak = peak
    for mask in (16, 8, 4, 2, 1):
        row_peak = max(row_peak, cuda.shfl_xor_sync(ALL_LANES, row_peak, mask))
    total *= exp(peak - row_peak)
    for mask in (16, 8, 4, 2, 1):
        total += cuda.shfl_xor_sync(ALL_LANES, total, mask)
    for i in range(lane, x.shape[1], 32):
        y[row, i] = exp(x[row, i] - row_peak) / total


def softmax_online(x: Array) -> Array:
    """The softmax of each row in f32, with a running maximum and sum."""
    x = checked("x", x, (1, 2), np.float32, np.float16)
    rows = np.atleast_2d(x)
    y = np.zeros(rows.shape, np.float32)
    if y.size:
        softmax_rows[ceil_div(len(rows), 4), (32, 4)](rows, y)
    return y.reshape(x.shape)
