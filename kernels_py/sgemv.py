"""The three hand-indexed GEMVs again, in f32."""

import numpy as np

from gpusim import InputError, cuda
from kernels_py._arguments import ALL_LANES, Array, gemv


@cuda.jit(device=True)
def store_sum(y: cuda.Array, row: int, s: float, width: int) -> None:
    for mask in (16, 8, 4, 2, 1):
        if mask < width:
            s += cuda.shfl_xor_sync(ALL_LANES, s, mask)
    if cuda.threadIdx.x % width == 0:
        y[row] = s


@cuda.jit
def sgemv_k16(a: cuda.Array, x: cuda.Array, y: cuda.Array) -> None:
    row = (cuda.blockIdx.x * 4 + cuda.threadIdx.y) * 2 + cuda.threadIdx.x // 16
    if row < a.shape[0]:
        k = cuda.threadIdx.x % 16
        store_sum(y, row, a[row, k] * x[k], 16)


@cuda.jit
def sgemv_k32(a: cuda.Array, x: cuda.Array, y: cuda.Array) -> None:
    row = cuda.blockIdx.x * 4 + cuda.threadIdx.y
    if row < a.shape[0]:
        s = np.float32(0)
        for k in range(cuda.threadIdx.x, a.shape[1], 32):
            s += a[row, k] * x[k]
        store_sum(y, row, s, 32)


@cuda.jit
def sgemv_k128(a: cuda.Array, x: cuda.Array, y: cuda.Array) -> None:
    row = cuda.blockIdx.x * 4 + cuda.threadIdx.y
    if row < a.shape[0]:
        s = np.float32(0)
        for k in range(4 * cuda.threadIdx.x, a.shape[1], 128):
            u, v = cuda.vector_load(a, (row, k), 4), cuda.vector_load(x, k, 4)
            # Spelled out, because in f32 a C++ compiler chooses for itself which products to fuse.
            s += cuda.fma(u[3], v[3], cuda.fma(u[2], v[2], cuda.fma(u[0], v[0], u[1] * v[1])))
        store_sum(y, row, s, 32)


def sgemv(a: Array, x: Array) -> Array:
    """y = A x in f32, with `float4` loads where K allows. K is 16 or a multiple of 32."""
    k = np.shape(a)[1] if np.ndim(a) == 2 else 0
    if k % 32 and k != 16:
        raise InputError(f"K must be 16 or a multiple of 32, not {k}; pad with zeros")
    kernel = sgemv_k16 if k == 16 else sgemv_k32 if k % 128 else sgemv_k128
    return gemv(kernel, a, x, dtype=np.float32, rows=8 if k == 16 else 4)
