"""`hgemv_k32_f16` with an f32 sum, which is rounded to f16 just once. The difference is what f16 sums lose."""

import numpy as np

from gpusim import cuda
from kernels_py._arguments import ALL_LANES, Array, gemv


@cuda.jit
def hgemv_f32(a: cuda.Array, x: cuda.Array, y: cuda.Array) -> None:
    lane = cuda.threadIdx.x
    row = cuda.blockIdx.x * 4 + cuda.threadIdx.y
    if row >= a.shape[0]:
        return
    s = np.float32(0)
    for k in range(lane, a.shape[1], 32):
        s += np.float32(a[row, k]) * np.float32(x[k])  # f32 holds the product of two halves exactly
    for mask in (16, 8, 4, 2, 1):
        s += cuda.shfl_xor_sync(ALL_LANES, s, mask)
    if lane == 0:
        y[row] = s  # the only rounding to f16


def hgemv_f32_accumulate(a: Array, x: Array) -> Array:
    """y = A x, f16 in and out but summed in f32. K is a multiple of 32."""
    return gemv(hgemv_f32, a, x, k_multiple=32)
