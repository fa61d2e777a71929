"""Wider loads: each lane takes four neighbours, as two `half2`s. Only the loads are paired, not the arithmetic."""

import numpy as np

from gpusim import cuda
from kernels_py._arguments import ALL_LANES, Array, gemv


@cuda.jit
def hgemv_k128(a: cuda.Array, x: cuda.Array, y: cuda.Array) -> None:
    lane = cuda.threadIdx.x
    row = cuda.blockIdx.x * 4 + cuda.threadIdx.y
    if row >= a.shape[0]:
        return
    a_pairs, x_pairs = a.view(cuda.half2), x.view(cuda.half2)  # the same memory, two halves an element
    s = np.float16(0)
    for i in range(2 * lane, len(x_pairs), 64):  # two pairs a lane, so 64 a warp
        a0, a1 = a_pairs[row, i], a_pairs[row, i + 1]
        x0, x1 = x_pairs[i], x_pairs[i + 1]
        # An add can fuse with only one product. The first add takes its left one, so `a0.y * x0.y` alone is rounded.
        s += a0.x * x0.x + a0.y * x0.y + a1.x * x1.x + a1.y * x1.y
    for mask in (16, 8, 4, 2, 1):
        s += cuda.shfl_xor_sync(ALL_LANES, s, mask)
    if lane == 0:
        y[row] = s


def hgemv_k128_f16x4(a: Array, x: Array) -> Array:
    """y = A x in f16, with `half2` loads. K is a multiple of 128."""
    return gemv(hgemv_k128, a, x, k_multiple=128)
