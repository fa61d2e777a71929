"""IEEE add, multiply, fused multiply-add, divide and square root, each rounded once.

Operands share one dtype: f16, bf16, f32 or f64. To nearest, NumPy's own operations are already right, except that
NumPy has no fused multiply-add. The other modes go through the exact result; `round_to` lists them.

The operands given to `settle_nans` are in the order in which the GPU prefers their payloads.
"""

from collections.abc import Callable

import numpy as np

from gpusim.numerics.formats import F16, F32, F64, FORMAT_OF, Array, flush, magnitude_bits, settle_nans
from gpusim.numerics.rounding import round_to, two_product, two_sum

_TIE = -(2**63)
"""The bits 100...0, which is exactly half an ulp. It is also the lowest int64, so `min` finds it."""
_SMALLEST_NORMAL_F32_BITS = 0x00800000
_FAR = 200
"""An addend 2**200 times smaller than the other matters only by its sign, so a still smaller one is raised to that."""


def add(a: Array, b: Array, mode: str = "rn") -> Array:
    return settle_nans(a + b if mode == "rn" else _exact_fma(a, np.ones_like(a), b, mode), b, a)


def subtract(a: Array, b: Array, mode: str = "rn") -> Array:
    return settle_nans(a - b if mode == "rn" else _exact_fma(a, np.ones_like(a), -b, mode), b, a)


def multiply(a: Array, b: Array, mode: str = "rn") -> Array:
    if mode == "rn":
        return settle_nans(a * b, b, a)
    # A product is an fma that adds zero. This is the zero that leaves the sign of a zero product alone.
    neutral_zero = np.full_like(a, 0.0 if mode == "rm" else -0.0)
    return settle_nans(_exact_fma(a, b, neutral_zero, mode), b, a)


def fma(a: Array, b: Array, c: Array, mode: str = "rn") -> Array:
    """a * b + c with a single rounding."""
    if mode == "rn" and a.dtype == F32.dtype:
        return _nearest_fma_f32(a, b, c)
    if mode == "rn" and a.dtype == F16.dtype:
        # The product is exact in float32. Rounding the sum twice, to float64 and then to f16, does no harm: float64
        # rounds only when one term is too small to bring the other near an f16 tie.
        return settle_nans((np.multiply(a, b, dtype=np.float32) + c.astype(np.float64)).astype(np.float16))
    if mode == "rn" and a.dtype == F64.dtype and all(map(_is_moderate, (a, b, c))):
        return _sum_of_product(a, b, c)[0]
    return settle_nans(_exact_fma(a, b, c, mode), b, c, a)


def _is_moderate(x: Array) -> bool:
    """Whether no product of such numbers, nor its rounding error, can overflow or underflow."""
    magnitude = np.abs(x)
    return bool(magnitude.max() < 2.0**400 and magnitude.min(where=magnitude > 0, initial=1) > 2.0**-400)


def _nearest_fma_f32(a: Array, b: Array, c: Array) -> Array:
    """The fast path for f32: compute in float64, and repair the rare results that double rounding spoils.

    Float64 holds the product exactly, but rounds the sum. Rounding that again to f32 can be wrong only if the first
    rounding landed exactly halfway between two f32 numbers.
    """
    wide = np.multiply(a, b, dtype=np.float64) + c
    result: Array = wide.astype(np.float32)
    dropped = wide.view(np.int64) << 35  # the 29 bits that f32 lacks, moved to the top
    magnitude = magnitude_bits(result)
    has_nan = magnitude.max() > F32.infinity_bits
    # Subnormal results drop more bits, so that test misses their ties, and all of them are redone. Zeros need not be:
    # subtracting 1 wraps them round to the largest unsigned value.
    magnitude -= 1
    if dropped.min() == _TIE or magnitude.min() < _SMALLEST_NORMAL_F32_BITS:
        doubtful = (dropped == _TIE) | (magnitude < _SMALLEST_NORMAL_F32_BITS)
        a, b, c = (np.broadcast_to(x, result.shape)[doubtful] for x in (a, b, c))
        result[doubtful] = _exact_fma(a, b, c, "rn")
    return settle_nans(result) if has_nan else result


def _exact_fma(a: Array, b: Array, c: Array, mode: str) -> Array:
    """The general case: a * b + c as a float64 and the sign of its error, from which `round_to` rounds just once."""
    fmt = FORMAT_OF[a.dtype]
    if mode == "rm":
        # x - x is -0 when rounding down, and +0 in every other mode. Rounding the negated sum up gets that right.
        return -_exact_fma(-a, b, -c, "rp")
    if fmt is F64:
        value, excess, scale = _exact_fma_f64(a, b, c)
        return round_to(fmt, value, mode, excess, scale)
    # Float64 holds the product of two narrower numbers exactly.
    value, excess = two_sum(a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64))
    return round_to(fmt, value, mode, excess)


def _exact_fma_f64(a: Array, b: Array, c: Array) -> tuple[Array, Array, Array]:
    """a * b + c as `round_to`'s (value, excess, scale). The exponents are set aside, so that nothing overflows."""
    a_significand, a_exponent = np.frexp(a)
    b_significand, b_exponent = np.frexp(b)
    c_significand, c_exponent = np.frexp(c)
    # The larger term sets the scale. A term that is zero must not, so it takes the other's exponent.
    product_exponent = np.where(a_significand * b_significand == 0, c_exponent, a_exponent + b_exponent)
    scale = np.where(c == 0, product_exponent, np.maximum(product_exponent, c_exponent))
    a_scaled = np.ldexp(a_significand, np.maximum(product_exponent - scale, -_FAR))
    c_scaled = np.ldexp(c_significand, np.maximum(c_exponent - scale, -_FAR))
    value, excess = _sum_of_product(a_scaled, b_significand, c_scaled)
    return value, excess, scale


def _sum_of_product(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    """Boldo and Melquiond's emulation: the float64 nearest to a * b + c, and a number with the sign of its error."""
    product, product_error = two_product(a, b)
    head, head_error = two_sum(c, product)
    tail, tail_error = two_sum(head_error, product_error)  # now a * b + c is exactly head + tail + tail_error
    # Round the tail to odd: truncate it, and set its last bit if it is inexact. That bit acts as a sticky bit, which
    # keeps the last addition from seeing a tie where there is none.
    word, inexact = tail.view(np.int64), tail_error != 0
    rounded_away_from_zero = inexact & ((word ^ tail_error.view(np.int64)) < 0)  # the two signs differ
    tail = ((word - rounded_away_from_zero) | inexact).view(np.float64)
    value, excess = two_sum(head, tail)
    # Adding the tail would turn an infinite head into NaN, and could change the sign of a zero.
    return np.where(np.isfinite(head) & (tail != 0), value, head), excess


def divide(a: Array, b: Array, mode: str = "rn") -> Array:
    if mode == "rn":
        return settle_nans(a / b, a, b)
    a_significand, a_exponent = np.frexp(a.astype(np.float64))
    b_significand, b_exponent = np.frexp(b.astype(np.float64))
    quotient = a_significand / b_significand
    # Multiplying back gives the exact remainder, which tells on which side of `quotient` the true one lies.
    product, product_error = two_product(quotient, b_significand)
    remainder = (a_significand - product) - product_error
    result = round_to(FORMAT_OF[a.dtype], quotient, mode, remainder / b_significand, a_exponent - b_exponent)
    return settle_nans(result, a, b)


def square_root(a: Array, mode: str = "rn") -> Array:
    if mode == "rn":
        return settle_nans(np.sqrt(a), a)
    significand, exponent = np.frexp(a.astype(np.float64))
    significand = np.ldexp(significand, exponent & 1)  # leaves an even exponent, which the root halves
    root = np.sqrt(significand)
    # Squaring again tells on which side of `root` the true one lies.
    square, square_error = two_product(root, root)
    remainder = (significand - square) - square_error
    return settle_nans(round_to(FORMAT_OF[a.dtype], root, mode, remainder, exponent >> 1), a)


def flush_product(result: Array, doubled: Callable[[], Array]) -> Array:
    """`.ftz` for a product or quotient.

    The GPU decides what is subnormal after rounding at full precision. IEEE rounds such small numbers more coarsely,
    which may lift one to the smallest normal number; that result must be flushed too. To tell, `doubled` computes twice
    the same exact value, which is large enough to be rounded at full precision.
    """
    smallest_normal = 1 << (FORMAT_OF[result.dtype].precision - 1)  # its bits; doubling them doubles the number
    on_the_edge = magnitude_bits(result) == smallest_normal
    if on_the_edge.any():
        was_lifted = on_the_edge & (magnitude_bits(doubled()) < 2 * smallest_normal)
        result = np.where(was_lifted, result * result.dtype.type(0), result)  # a zero of the same sign
    return flush(result)
