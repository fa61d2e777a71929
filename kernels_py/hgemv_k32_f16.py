"""The plainest fast GEMV: neighbouring lanes read neighbouring halves, and shuffles add up the warp."""

import numpy as np

from gpusim import cuda
from kernels_py._arguments import ALL_LANES, Array, gemv


@cuda.jit
def hgemv_k32(a: cuda.Array, x: cuda.Array, y: cuda.Array) -> None:
    lane = cuda.threadIdx.x
    row = cuda.blockIdx.x * 4 + cuda.threadIdx.y
    if row >= a.shape[0]:
        return
    s = np.float16(0)
    for k in range(lane, a.shape[1], 32):
        s += a[row, k] * x[k]  # fused: one rounding
    for mask in (16, 8, 4, 2, 1):
        s += cuda.shfl_xor_sync(ALL_LANES, s, mask)
    if lane == 0:
        y[row] = s


def hgemv_k32_f16(a: Array, x: Array) -> Array:
    """y = A x in f16, a warp for each row. K is a multiple of 32."""
    return gemv(hgemv_k32, a, x, k_multiple=32)
