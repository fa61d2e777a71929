"""The H100's special-function unit, which computes PTX's `.approx` forms.

Each function is a piecewise quadratic in integers: the argument's top bits choose a segment, and the rest are the
offset into it. The structure is Oberman and Siu's ("A High-Performance Area-Efficient Multifunction Interpolator",
2005), with the squarer and complements that envytools describes; the coefficients were fitted to H100 measurements.

The unit flushes subnormals. Without `.ftz` the assembler rescales around it, and so do these functions.
Arguments and results are float32 unless a docstring says otherwise.
"""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from gpusim.numerics.arithmetic import add, flush_product, fma, multiply
from gpusim.numerics.formats import BF16, F32, F64_DEFAULT_NAN, Array, bits, flush, is_nan, settle_nans

FRACTION = 0x7FFFFF  # the 23 fraction bits of a float32
TINY = 2.0**-126  # the smallest normal float32
OFFSET_BITS = 17  # of a position within a segment
TURNS_PER_RADIAN = float(np.float32(1 / (2 * np.pi)))
# A binade runs from one power of two to the next. tanh has 2**k segments in each binade from 2**-8 to 8.
_TANH_K = np.array([0, 0, 0, 1, 1, 2, 2, 2, 3, 4, 3])
_TANH_FIRST = np.cumsum(1 << _TANH_K) - (1 << _TANH_K)  # the number of each binade's first segment


@cache
def coefficients() -> dict[str, dict[str, Array]]:
    tables = json.loads(Path(__file__).with_name("sfu_coefficients.json").read_text(encoding="utf-8"))
    return {name: {key: np.array(value, np.int64) for key, value in table.items()} for name, table in tables.items()}


@cache
def squares() -> Array:
    """t**2 / 2**19 for every offset t, as the unit's truncated squarer gives it.

    Long multiplication adds t << i for each bit i of t. The squarer first drops each such term's bits below 2**18.
    """
    t = np.arange(1 << OFFSET_BITS, dtype=np.int32)
    partial_products = (((t >> i) & 1) * (t >> (18 - i)) for i in range(OFFSET_BITS))
    return np.asarray(sum(partial_products), np.int64) >> 1


def _interpolate(name: str, position: Array, width: int = OFFSET_BITS) -> Array:
    """c0 + c1 t + c2 t**2 in fixed point. The low `width` bits of `position` are t, and the others pick the segment."""
    table = coefficients()[name]
    segment = position >> width
    t = position & ((1 << width) - 1)
    c0, c1, c2 = table["c0"][segment], table["c1"][segment], table["c2"][segment]
    square = squares()[t << (OFFSET_BITS - width)] << table["c2_shift"]
    total: Array = (c0 << table["c0_shift"]) + c1 * t + c2 * square + table["bias"]
    return total


def _fields(x: Array) -> tuple[Array, Array]:
    """The unbiased exponent, and the fraction."""
    word = bits(x).astype(np.int64)
    return ((word >> 23) & 0xFF).astype(np.int32) - 127, word & FRACTION


def _chop(value: Array) -> Array:
    """Truncate a float64 to the 24 significant bits of a float32, by clearing the other 29."""
    return (value.view(np.int64) & -(1 << 29)).view(np.float64)


def _result(value: Array) -> Array:
    """What leaves the unit: a float32, with subnormals flushed and with the GPU's NaN."""
    return settle_nans(np.where(np.abs(value) < TINY, np.copysign(0.0, value), value).astype(np.float32))


def _times(x: Array, factor: Array) -> Array:
    """An ordinary `mul.f32`, such as the assembler puts before and after the unit."""
    return multiply(x, factor.astype(np.float32))


def _if_subnormal(x: Array, then: float, otherwise: float = 1.0) -> Array:
    return np.where(np.abs(x) < TINY, then, otherwise)


def _reciprocal_scale(x: Array) -> Array:
    """A power of two that keeps both x and 1/x normal."""
    return np.where(np.abs(x) > 2.0**126, 0.25, _if_subnormal(x, 2.0**24))


def _root_position(exponent: Array, fraction: Array) -> Array:
    """Where a square root's argument lies in [1, 4). Halving an odd exponent leaves a factor of 2, the top bit here."""
    position: Array = ((exponent & 1) << 23) | fraction
    return position


def ex2(x: Array, ftz: bool) -> Array:
    """2**x. The integer part of x becomes the exponent, and the table raises 2 to the fractional part."""
    if not ftz:
        subnormal_result = x < -126  # computed as the square of 2**(x/2), which is normal
        y = ex2(_times(x, np.where(subnormal_result, 0.5, 1.0)), True)
        return _times(y, np.where(subnormal_result, y, 1.0))
    fixed = (np.fmin(np.abs(x), 256).astype(np.float64) * 2**23).astype(np.int64)  # |x|, with 23 bits after the point
    # The unit negates by inverting the bits, which gives 1 less than it should. Only integers are negated exactly.
    negated = np.where(fixed & FRACTION, ~fixed, -fixed)
    fixed = np.where(x < 0, negated, fixed)
    significand = _interpolate("ex2", fixed & FRACTION) >> 15
    y = np.ldexp(significand, (fixed >> 23).astype(np.int32) - 23)
    return _result(np.where(np.isnan(x), x, y))


def rcp(x: Array, ftz: bool) -> Array:
    """1 / x. The table inverts the significand, and the exponent is negated."""
    if not ftz:
        scale = _reciprocal_scale(x)
        return _times(rcp(_times(x, scale), True), scale)
    x = flush(x)
    exponent, fraction = _fields(x)
    significand = _interpolate("rcp", fraction, width=16) >> 15
    y = np.ldexp(significand, -exponent - 24)
    return _result(np.where(np.isfinite(x) & (x != 0), np.copysign(y, x), 1 / x))


def rsqrt(x: Array, ftz: bool) -> Array:
    """1 / sqrt(x). The exponent is halved and negated, and the table covers [1, 4)."""
    if not ftz:
        scale = _if_subnormal(x, 2.0**12)
        return _times(rsqrt(_times(x, scale**2), True), scale)
    x = flush(x)
    exponent, fraction = _fields(x)
    position = _root_position(exponent, fraction)
    significand = np.where(position == 0, 1 << 24, _interpolate("rsqrt", position) >> 16)  # a power of 4 is exact
    y = np.ldexp(significand, -(exponent >> 1) - 24)
    return _result(np.where(np.isfinite(x) & (x > 0), y, 1 / np.sqrt(x)))


def sqrt(x: Array, ftz: bool) -> Array:
    """The exponent is halved, and the table covers [1, 4)."""
    if not ftz:
        scale = _if_subnormal(x, 2.0**12)
        return _times(sqrt(_times(x, scale**2), True), 1 / scale)
    x = flush(x)
    exponent, fraction = _fields(x)
    significand = _interpolate("sqrt", _root_position(exponent, fraction)) >> 17
    y = np.ldexp(significand, (exponent >> 1) - 23)
    return _result(np.where(np.isfinite(x) & (x > 0), y, np.sqrt(x)))


def lg2(x: Array, ftz: bool) -> Array:
    """log2(x) is the exponent plus the logarithm of the significand, which the table gives."""
    if not ftz:
        shift = _if_subnormal(x, 24.0, 0.0)
        return add(lg2(_times(x, 2**shift), True), -shift.astype(np.float32))
    x = flush(x)
    exponent, fraction = _fields(x)
    fixed = (exponent.astype(np.int64) << 36) + (_interpolate("lg2", fraction) >> 2)  # 36 bits after the point
    # The unit takes the magnitude of a negative sum by inverting its bits, which gives 1 less than negating would.
    y = _chop((fixed + (fixed < 0)) / 2**36)
    return _result(np.where(np.isfinite(x) & (x > 0) & (x != 1), y, np.log2(x)))


def _wave(x: Array, quarter_turns: int) -> Array:
    """sin(|x| + quarter_turns * pi / 2), in float64."""
    turns = _chop(np.where(np.isfinite(x), np.abs(x), 0).astype(np.float64) * TURNS_PER_RADIAN)
    # The phase is a fraction of a turn in 25 bits: two for the quadrant, and 23 for the position in it.
    phase = (turns % 1 * 2**25).astype(np.int64) + (quarter_turns << 23)
    # The table has only the first quadrant. The second and fourth run through it backwards,
    backwards = (phase >> 23) & 1
    position = np.where(backwards, ~phase, phase) & FRACTION
    y = _chop(_interpolate("sin", position) / 2**37)
    # and the third and fourth are negative.
    negative = (phase >> 24) & 1
    return np.where(np.isfinite(x), np.where(negative, -y, y), np.nan)


def sin(x: Array, ftz: bool) -> Array:
    y = _wave(x, quarter_turns=0)
    return _result(np.where(np.signbit(x), -y, y))


def cos(x: Array, ftz: bool) -> Array:
    return _result(_wave(x, quarter_turns=1))


def tanh(x: Array, ftz: bool) -> Array:
    """Larger binades have more segments. Below 2**-8 the result is x itself, even a subnormal; from 8 on it is +-1."""
    exponent, fraction = _fields(x)
    binade = np.clip(exponent, -8, 2) + 8
    position = (_TANH_FIRST[binade] << OFFSET_BITS) + (fraction >> (6 - _TANH_K[binade]))
    y = _chop(np.ldexp(_interpolate("tanh", position), np.minimum(exponent + 1, 0) - 39))
    y = np.copysign(np.where(exponent > 2, 1.0, y), x).astype(np.float32)
    return settle_nans(np.where((exponent < -8) | np.isnan(x), x, y))


def divide(a: Array, b: Array, ftz: bool, full_range: bool) -> Array:
    """A product with the reciprocal. `div.full` also rescales divisors whose reciprocal would be subnormal."""
    scale = _reciprocal_scale(b) if full_range else _if_subnormal(b, 2.0**24)
    if ftz:
        scale = np.minimum(scale, 1.0)  # a subnormal divisor is flushed, not scaled up
        a = flush(_times(flush(a), scale))
        reciprocal = rcp(_times(flush(b), scale), True)
        return flush_product(multiply(a, reciprocal), lambda: multiply(a + a, reciprocal))
    return multiply(rcp(_times(b, scale), True), _times(a, scale))


FUNCTIONS: dict[str, Callable[[Array, bool], Array]] = {
    function.__name__: function for function in (ex2, rcp, rsqrt, sqrt, lg2, sin, cos, tanh)
}


@cache
def _f16_results(name: str) -> Array:
    """The result for every f16 bit pattern. The file holds differences between neighbours, which compress well."""
    with np.load(Path(__file__).with_name("sfu_f16.npz")) as differences:
        return np.cumsum(differences[name], dtype=np.uint16).view(np.float16)


def half_precision(name: str, x: Array) -> Array:
    """`ex2` or `tanh` of f16 or bf16.

    bf16 is the f32 result, truncated. f16 follows no rule that we know, so it is looked up in an H100's 65,536 results.
    """
    if x.dtype == BF16.dtype:
        return (bits(FUNCTIONS[name](x.astype(np.float32), True)) >> 16).astype(np.uint16).view(BF16.dtype)
    return _f16_results(name).take(bits(x))


def double_precision(name: str, x: Array) -> Array:
    """`rcp` or `rsqrt` of f64. The f32 unit does it, and reads and writes only the upper 32 bits of each number."""
    upper_word = np.uint64(0xFFFFFFFF << 32)
    x = flush((bits(x) & upper_word).view(np.float64))
    significand, exponent = np.frexp(x)  # the exponent is set aside, because f32 may lack the range for it
    if name == "rsqrt":
        significand = np.ldexp(significand, exponent & 1)  # leaves an even exponent, which the root halves
        exponent = exponent >> 1
    estimate = FUNCTIONS[name](significand.astype(F32.dtype), True)
    y = flush(np.ldexp(estimate.astype(np.float64), -exponent))
    return (np.where(is_nan(y), np.uint64(2**63 - 1), bits(y)) & upper_word).view(np.float64)


def refined_rsqrt(x: Array) -> Array:
    """`rsqrt` of f64 without `.ftz`: the assembler improves the unit's estimate by one step of third order."""
    scale = np.where(np.abs(x) < 2.0**-1022, 2.0**27, 1.0)  # makes a subnormal normal
    scaled = x * scale**2
    y = double_precision("rsqrt", scaled)
    # With e = 1 - x y**2, the true result is y / sqrt(1 - e) = y (1 + e/2 + 3 e**2/8 + ...).
    error = fma(scaled, -(y * y), np.ones_like(x))
    series = fma(error, np.full_like(x, 0.375), np.full_like(x, 0.5))
    refined = fma(series, y * error, y) * scale
    invalid = np.uint64(F64_DEFAULT_NAN).view(np.float64)
    return np.select([is_nan(x), x < 0, (x == 0) | np.isinf(x)], [add(x, x), invalid, y], refined)
