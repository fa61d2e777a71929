"""What the host functions share: checking their arguments, and sizing a grid."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpusim import ArgumentError, InputError, Kernel

Array: TypeAlias = NDArray[Any]

ALL_LANES = 0xFFFFFFFF
LOG2_E = 1.4426950408889634
LOWEST_F32 = float(np.finfo(np.float32).min)


def ceil_div(count: int, size: int) -> int:
    return (count + size - 1) // size


def checked(name: str, value: Any, ranks: tuple[int, ...], *dtypes: Any) -> Array:
    """`value` as a row-major array of the first of `dtypes`. The others are accepted because they convert exactly."""
    array, wanted = np.asarray(value), np.dtype(dtypes[0]).name
    if array.dtype not in dtypes:
        raise ArgumentError(f"`{name}` must be {wanted}, not {array.dtype}; convert it with `.astype(np.{wanted})`")
    if array.ndim not in ranks:
        raise InputError(f"`{name}` must have {' or '.join(map(str, ranks))} dimensions, but has shape {array.shape}")
    return np.ascontiguousarray(array, dtypes[0])


def matrices(a: Any, b: Any, dtype: Any, names: str = "a b") -> tuple[Array, Array]:
    """An M x K and a K x N matrix."""
    first, second = names.split()
    a, b = checked(first, a, (2,), dtype), checked(second, b, (2,), dtype)
    if a.shape[1] != len(b):
        raise InputError(
            f"`{first}` is {a.shape[0]} x {a.shape[1]}, so `{second}` must have K = {a.shape[1]} rows, not {len(b)}"
        )
    return a, b


def padded_rows(matrix: Array) -> Array:
    """Lengthen the rows with zeros to a multiple of 8 halves. Asynchronous copies move aligned runs of 16 bytes."""
    missing = -matrix.shape[1] % 8
    return np.pad(matrix, ((0, 0), (0, missing)))


def gemv(
    kernel: Kernel, a: Any, x: Any, *, dtype: Any = np.float16, k_multiple: int = 1, rows: int = 4, block: Any = (32, 4)
) -> Array:
    """Launch `kernel(a, x, y)` with a block for every `rows` rows. `x` is (K,) or (K, 1), and `y` follows it."""
    a, x = checked("a", a, (2,), dtype), checked("x", x, (1, 2), dtype)
    m, k = a.shape
    if x.shape not in ((k,), (k, 1)):
        raise InputError(f"`a` is {m} x {k}, so `x` must have shape ({k},) or ({k}, 1), not {x.shape}")
    if k % k_multiple:
        raise InputError(
            f"K must be a multiple of {k_multiple}, not {k}; pad with zeros, or use hgemv_f16_cute, which takes any K"
        )
    y = np.zeros(m, dtype)
    if m:
        kernel[ceil_div(m, rows), block](a, x.reshape(k).copy(), y)
    return y.reshape(m, *x.shape[1:])
