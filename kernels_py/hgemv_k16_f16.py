"""Short rows: a warp splits into two groups of 16, because masks below 16 never cross between its halves."""

import numpy as np

from gpusim import InputError, cuda
from kernels_py._arguments import ALL_LANES, Array, gemv


@cuda.jit
def hgemv_k16(a: cuda.Array, x: cuda.Array, y: cuda.Array) -> None:
    lane = cuda.threadIdx.x
    row = (cuda.blockIdx.x * 4 + cuda.threadIdx.y) * 2 + lane // 16  # two rows for each warp
    if row >= a.shape[0]:
        return  # With odd M half a warp leaves here. That is legal: a shuffle does not wait for exited lanes.
    k = lane % 16
    s = a[row, k] * x[k]
    for mask in (8, 4, 2, 1):
        s += cuda.shfl_xor_sync(ALL_LANES, s, mask)
    if k == 0:  # lanes 0 and 16
        y[row] = s


def hgemv_k16_f16(a: Array, x: Array) -> Array:
    """y = A x in f16, half a warp for each row. K is 16."""
    if np.ndim(a) == 2 and np.shape(a)[1] != 16:
        raise InputError(f"K must be 16, not {np.shape(a)[1]}; hgemv_f16_cute takes any K")
    return gemv(hgemv_k16, a, x, rows=8)
