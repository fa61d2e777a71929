"""The cure for the idle columns: give the very same MMAs a different vector in each."""

import numpy as np

from gpusim import cuda
from gpusim.layout import Layout
from kernels_py._arguments import Array, ceil_div, matrices
from kernels_py.hgemv_tensor_core_cute import MMA, TILE_M, TILE_N, multiply


@cuda.jit
def hgemv_batched(a: cuda.Array, xs: cuda.Array, ys: cuda.Array) -> None:
    k, n = xs.shape
    xs_transposed = Layout((n, k), (1, n))  # `xs` is K x N, but B must be N x K: swap the strides, and move nothing
    for value, (row, column) in multiply(a, xs, xs_transposed):
        if column < n and row < len(ys):  # every column that has a vector is kept
            ys[row, column] = value


def hgemv_batched_mma(a: Array, xs: Array) -> Array:
    """A times N vectors at once on the tensor cores. `xs` is K x N."""
    a, xs = matrices(a, xs, np.float16, "a xs")
    ys = np.zeros((len(a), xs.shape[1]), np.float16)
    if ys.size:
        hgemv_batched[(ceil_div(len(a), TILE_M), ceil_div(xs.shape[1], TILE_N)), MMA.threads](a, xs, ys)
    return ys
