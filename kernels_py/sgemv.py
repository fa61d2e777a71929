"""The three hand-indexed GEMVs again, in f32."""

import numpy as np

from gpusim import InputError, cuda
from kernels_py._arguments import ALL_LANES, Array, gemv


@cuda.jit(device=True)
def store_sum(y: cuda.Array, row: int, s: float, width: int) -> None:
    """Add up `s` over each group of `width` lanes with a butterfly. The group's first lane stores the sum."""
    for mask in (16, 8, 4, 2, 1):
        if mask < width:  # a larger mask would reach into another group
            s += cuda.shfl_xor_sync(ALL_LANES, s, mask)
    if cuda.threadIdx.x % width == 0:
        y[row] = s


@cuda.jit
def sgemv_k16(a: cuda.Array, x: cuda.Array, y: cuda.Array) -> None:
    warp = cuda.blockIdx.x * 4 + cuda.threadIdx.y
    row = warp * 2 + cuda.threadIdx.x // 16  # half a warp for each row
    if row < a.shape[0]:
        k = cuda.threadIdx.x % 16
        store_sum(y, row, a[row, k] * x[k], width=16)


@cuda.jit
def sgemv_k32(a: cuda.Array, x: cuda.Array, y: cuda.Array) -> None:
    row = cuda.blockIdx.x * 4 + cuda.threadIdx.y
    if row < a.shape[0]:
        s = np.float32(0)
        for k in range(cuda.threadIdx.x, a.shape[1], 32):
            s += a[row, k] * x[k]  # fused: one rounding
        store_sum(y, row, s, width=32)


@cuda.jit
def sgemv_k128(a: cuda.Array, x: cuda.Array, y: cuda.Array) -> None:
    row = cuda.blockIdx.x * 4 + cuda.threadIdx.y
    if row < a.shape[0]:
        s = np.float32(0)
        for k in range(4 * cuda.threadIdx.x, a.shape[1], 128):
            a4 = cuda.vector_load(a, (row, k), 4)  # four neighbours in one 16-byte load
            x4 = cuda.vector_load(x, k, 4)
            # The fmas are spelled out, because in f32 a C++ compiler chooses for itself which products to fuse.
            dot = a4[1] * x4[1]
            dot = cuda.fma(a4[0], x4[0], dot)
            dot = cuda.fma(a4[2], x4[2], dot)
            dot = cuda.fma(a4[3], x4[3], dot)
            s += dot
        store_sum(y, row, s, width=32)


def sgemv(a: Array, x: Array) -> Array:
    """y = A x in f32, with `float4` loads where K allows. K is 16 or a multiple of 32."""
    k = np.shape(a)[1] if np.ndim(a) == 2 else 0
    if k % 32 and k != 16:
        raise InputError(f"K must be 16 or a multiple of 32, not {k}; pad with zeros")
    if k == 16:
        return gemv(sgemv_k16, a, x, dtype=np.float32, rows=8)
    kernel = sgemv_k128 if k % 128 == 0 else sgemv_k32
    return gemv(kernel, a, x, dtype=np.float32)
