"""IEEE add, multiply, fused multiply-add, divide and square root, each rounded once.

Operands share one dtype: f16, bf16, f32 or f64. To nearest, NumPy's own operations are already right, except that
NumPy has no fused multiply-add. The other modes go through the exact result.
"""

from collections.abc import Callable

import numpy as np

from gpusim.numerics.formats import F16, F32, F64, FORMAT_OF, Array, flush, magnitude_bits, settle_nans
from gpusim.numerics.rounding import round_to, two_product, two_sum

_LOWEST_INT64 = -(2**63)
_SMALLEST_NORMAL_F32_BITS = 0x00800000
_FAR = 200
"""An addend this many binades below the other can only tip a rounding, however much smaller it really is."""


def add(a: Array, b: Array, mode: str = "rn") -> Array:
    return settle_nans(a + b if mode == "rn" else _exact_fma(a, np.ones_like(a), b, mode), b, a)


def subtract(a: Array, b: Array, mode: str = "rn") -> Array:
    return settle_nans(a - b if mode == "rn" else _exact_fma(a, np.ones_like(a), -b, mode), b, a)


def multiply(a: Array, b: Array, mode: str = "rn") -> Array:
    if mode == "rn":
        return settle_nans(a * b, b, a)
    neutral_zero = np.full_like(a, 0.0 if mode == "rm" else -0.0)
    return settle_nans(_exact_fma(a, b, neutral_zero, mode), b, a)


def fma(a: Array, b: Array, c: Array, mode: str = "rn") -> Array:
    """a * b + c with a single rounding."""
    if mode == "rn" and a.dtype == F32.dtype:
        return _nearest_fma_f32(a, b, c)
    if mode == "rn" and a.dtype == F16.dtype:
        # Whenever float64 cannot hold this sum, one term is too small to bring the other near an f16 tie.
        return settle_nans((np.multiply(a, b, dtype=np.float32) + c.astype(np.float64)).astype(np.float16))
    if mode == "rn" and a.dtype == F64.dtype and all(map(_is_moderate, (a, b, c))):
        return _sum_of_product(a, b, c)[0]
    return settle_nans(_exact_fma(a, b, c, mode), b, c, a)


def _is_moderate(x: Array) -> bool:
    """Whether no product of such numbers, nor its rounding error, can overflow or underflow."""
    size = np.abs(x)
    return bool(size.max() < 2.0**400 and size.min(where=size > 0, initial=1) > 2.0**-400)


def _nearest_fma_f32(a: Array, b: Array, c: Array) -> Array:
    """Float64 holds the product but rounds the sum. Rounding again is wrong only if that landed on an f32 tie."""
    wide = np.multiply(a, b, dtype=np.float64) + c
    result: Array = wide.astype(np.float32)
    dropped = wide.view(np.int64) << 35  # the 29 bits that f32 lacks, moved to the top: a tie is 100...0
    size = magnitude_bits(result)
    has_nan = size.max() > F32.infinity_bits
    size -= 1  # zero wraps round, so that only subnormals (whose ties lie elsewhere) stay small
    if dropped.min() == _LOWEST_INT64 or size.min() < _SMALLEST_NORMAL_F32_BITS:
        doubtful = (dropped == _LOWEST_INT64) | (size < _SMALLEST_NORMAL_F32_BITS)
        a, b, c = (np.broadcast_to(x, result.shape)[doubtful] for x in (a, b, c))
        result[doubtful] = _exact_fma(a, b, c, "rn")
    return settle_nans(result) if has_nan else result


def _exact_fma(a: Array, b: Array, c: Array, mode: str) -> Array:
    fmt = FORMAT_OF[a.dtype]
    if mode == "rm":  # Mirrored, because only here does an exact cancellation give -0.
        return -_exact_fma(-a, b, -c, "rp")
    if fmt is F64:
        value, excess, scale = _exact_fma_f64(a, b, c)
        return round_to(fmt, value, mode, excess, scale)
    value, excess = two_sum(a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64))
    return round_to(fmt, value, mode, excess)


def _exact_fma_f64(a: Array, b: Array, c: Array) -> tuple[Array, Array, Array]:
    """On significands, so that nothing overflows. Returns `round_to`'s arguments."""
    (a_part, a_exponent), (b_part, b_exponent), (c_part, c_exponent) = np.frexp(a), np.frexp(b), np.frexp(c)
    exponent = np.where(a_part * b_part == 0, c_exponent, a_exponent + b_exponent)
    scale = np.where(c == 0, exponent, np.maximum(exponent, c_exponent))
    a_part = np.ldexp(a_part, np.maximum(exponent - scale, -_FAR))
    c_part = np.ldexp(c_part, np.maximum(c_exponent - scale, -_FAR))

    return *_sum_of_product(a_part, b_part, c_part), scale


def _sum_of_product(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    """Boldo and Melquiond's emulation: the float64 nearest to a * b + c, and something with the sign of the rest."""
    product, product_rest = two_product(a, b)
    head, head_rest = two_sum(c, product)
    tail, lost = two_sum(head_rest, product_rest)
    # Round the tail to odd: its last bit then remembers that something was lost.
    word, inexact = tail.view(np.int64), lost != 0
    tail = (word - (inexact & (word ^ lost.view(np.int64) < 0)) | inexact).view(np.float64)
    value, excess = two_sum(head, tail)
    return np.where(np.isfinite(head) & (tail != 0), value, head), excess


def divide(a: Array, b: Array, mode: str = "rn") -> Array:
    if mode == "rn":
        return settle_nans(a / b, a, b)
    (a_part, a_exponent), (b_part, b_exponent) = np.frexp(a.astype(np.float64)), np.frexp(b.astype(np.float64))
    quotient = a_part / b_part
    product, rest = two_product(quotient, b_part)
    excess = ((a_part - product) - rest) / b_part
    return settle_nans(round_to(FORMAT_OF[a.dtype], quotient, mode, excess, a_exponent - b_exponent), a, b)


def square_root(a: Array, mode: str = "rn") -> Array:
    if mode == "rn":
        return settle_nans(np.sqrt(a), a)
    part, exponent = np.frexp(a.astype(np.float64))
    part = np.ldexp(part, exponent & 1)
    root = np.sqrt(part)
    square, rest = two_product(root, root)
    return settle_nans(round_to(FORMAT_OF[a.dtype], root, mode, (part - square) - rest, exponent >> 1), a)


def flush_product(result: Array, doubled: Callable[[], Array]) -> Array:
    """`.ftz` for a product or quotient. It is also flushed if only a subnormal's coarser rounding made it normal.

    `doubled` computes twice the same exact value, which is rounded at full precision.
    """
    smallest = 1 << (FORMAT_OF[result.dtype].precision - 1)
    if (edge := magnitude_bits(result) == smallest).any():
        result = np.where(edge & (magnitude_bits(doubled()) < 2 * smallest), result * result.dtype.type(0), result)
    return flush(result)
