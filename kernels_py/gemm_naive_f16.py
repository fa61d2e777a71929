"""The first GEMM that anyone writes, BLAS style: column-major matrices, each with a leading dimension."""

import numpy as np

from gpusim import InputError, cuda
from kernels_py._arguments import Array, ceil_div, checked, matrices


@cuda.jit
def gemm_naive(
    m: int,
    n: int,
    k: int,
    a: cuda.Array,
    lda: int,
    b: cuda.Array,
    ldb: int,
    c: cuda.Array,
    ldc: int,
    alpha: float,
    beta: float,
) -> None:
    row, column = cuda.grid(2)  # x runs down a column, where the elements are neighbours
    if row < m and column < n:
        s = np.float16(0)
        for i in range(k):  # A leading dimension is the distance from one column to the next.
            s += a[row + i * lda] * b[i + column * ldb]  # A[row, i] * B[i, column], fused
        c[row + column * ldc] = alpha * s + beta * c[row + column * ldc]


def _operands(a: Array, b: Array, c: Array) -> tuple[Array, Array, Array]:
    a, b = matrices(a, b, np.float16)
    c = checked("c", c, (2,), np.float16)
    if c.shape != (len(a), b.shape[1]):
        raise InputError(f"`c` must be {len(a)} x {b.shape[1]}, like the product, not {c.shape[0]} x {c.shape[1]}")
    return a, b, c


def gemm_naive_f16(a: Array, b: Array, c: Array, alpha: float, beta: float) -> Array:
    """alpha A B + beta C in f16, a thread for each output. Returns the new C."""
    a, b, c = _operands(a, b, c)
    m, k = a.shape
    n = b.shape[1]
    result = c.flatten("F")  # a column-major copy, which the kernel overwrites
    if result.size:
        launch = gemm_naive[(ceil_div(m, 32), ceil_div(n, 32)), (32, 32)]
        launch(m, n, k, a.ravel("F"), m, b.ravel("F"), k, result, m, np.float16(alpha), np.float16(beta))
    return result.reshape((m, n), order="F")


def gemm_host_f16(a: Array, b: Array, c: Array, alpha: float, beta: float) -> Array:
    """The same loop as CUDA's `half` runs it on a CPU, where nothing fuses. It launches no kernel.

    Each operation widens to f32 and rounds back, which is also what NumPy's float16 does. So every product is
    rounded before it is added, and the result differs from a correct GPU's.
    """
    a, b, c = _operands(a, b, c)
    s = np.zeros(c.shape, np.float16)
    with np.errstate(all="ignore"):
        for i in range(len(b)):
            s = s + a[:, i, None] * b[i]  # column i of A times row i of B: one step of every output's sum
        return np.asarray(np.float16(alpha) * s + np.float16(beta) * c)
