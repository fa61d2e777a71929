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
from gpusim.numerics.formats import BF16, F32, Array, bits, flush, is_nan, settle_nans

_FRACTION = 0x7FFFFF
_TINY = 2.0**-126
_OFFSET_BITS = 17
_TURNS_PER_RADIAN = float(np.float32(1 / (2 * np.pi)))
# tanh has 2**k segments in each binade from 2**-8 to 8.
_TANH_K = np.array([0, 0, 0, 1, 1, 2, 2, 2, 3, 4, 3])
_TANH_FIRST = np.cumsum(1 << _TANH_K) - (1 << _TANH_K)


@cache
def _coefficients() -> dict[str, dict[str, Array]]:
    tables = json.loads(Path(__file__).with_name("sfu_coefficients.json").read_text(encoding="utf-8"))
    return {name: {key: np.array(value, np.int64) for key, value in table.items()} for name, table in tables.items()}


@cache
def _squares() -> Array:
    """The squarer drops each partial product's bits below 2**18 before it adds them up."""
    t = np.arange(1 << _OFFSET_BITS, dtype=np.int32)
    return np.asarray(sum((t >> i & 1) * (t >> (18 - i)) for i in range(_OFFSET_BITS)), np.int64) >> 1


def _interpolate(name: str, position: Array, width: int = _OFFSET_BITS) -> Array:
    table, segment, t = _coefficients()[name], position >> width, position & ((1 << width) - 1)
    c0, c1, c2 = table["c0"][segment], table["c1"][segment], table["c2"][segment]
    square = _squares()[t << (_OFFSET_BITS - width)] << table["c2_shift"]
    total: Array = (c0 << table["c0_shift"]) + c1 * t + c2 * square + table["bias"]
    return total


def _fields(x: Array) -> tuple[Array, Array]:
    """The unbiased exponent, and the fraction."""
    word = bits(x).astype(np.int64)
    return (word >> 23 & 255).astype(np.int32) - 127, word & _FRACTION


def _chop(value: Array) -> Array:
    """Cut a float64 toward zero, to 24 significant bits."""
    return (value.view(np.int64) & -(1 << 29)).view(np.float64)


def _result(value: Array) -> Array:
    return settle_nans(np.where(np.abs(value) < _TINY, np.copysign(0.0, value), value).astype(np.float32))


def _times(x: Array, factor: Array) -> Array:
    return multiply(x, factor.astype(np.float32))


def _if_subnormal(x: Array, then: float, otherwise: float = 1.0) -> Array:
    return np.where(np.abs(x) < _TINY, then, otherwise)


def _reciprocal_scale(x: Array) -> Array:
    """A power of two that keeps both x and 1/x normal."""
    return np.where(np.abs(x) > 2.0**126, 0.25, _if_subnormal(x, 2.0**24))


def ex2(x: Array, ftz: bool) -> Array:
    if not ftz:
        low = x < -126
        y = ex2(_times(x, np.where(low, 0.5, 1.0)), True)
        return _times(y, np.where(low, y, 1.0))
    fixed = (np.fmin(np.abs(x), 256).astype(np.float64) * 2**23).astype(np.int64)
    fixed = np.where(x < 0, np.where(fixed & _FRACTION, ~fixed, -fixed), fixed)  # ones' complement, but for integers
    y = np.ldexp(_interpolate("ex2", fixed & _FRACTION) >> 15, (fixed >> 23).astype(np.int32) - 23)
    return _result(np.where(np.isnan(x), x, y))


def rcp(x: Array, ftz: bool) -> Array:
    if not ftz:
        scale = _reciprocal_scale(x)
        return _times(rcp(_times(x, scale), True), scale)
    x = flush(x)
    exponent, fraction = _fields(x)
    y = np.ldexp(_interpolate("rcp", fraction, 16) >> 15, -exponent - 24)
    return _result(np.where(np.isfinite(x) & (x != 0), np.copysign(y, x), 1 / x))


def rsqrt(x: Array, ftz: bool) -> Array:
    if not ftz:
        scale = _if_subnormal(x, 2.0**12)
        return _times(rsqrt(_times(x, scale**2), True), scale)
    x = flush(x)
    exponent, fraction = _fields(x)
    position = (exponent & 1) << 23 | fraction
    y = np.ldexp(np.where(position == 0, 1 << 24, _interpolate("rsqrt", position) >> 16), -(exponent >> 1) - 24)
    return _result(np.where(np.isfinite(x) & (x > 0), y, 1 / np.sqrt(x)))


def sqrt(x: Array, ftz: bool) -> Array:
    if not ftz:
        scale = _if_subnormal(x, 2.0**12)
        return _times(sqrt(_times(x, scale**2), True), 1 / scale)
    x = flush(x)
    exponent, fraction = _fields(x)
    y = np.ldexp(_interpolate("sqrt", (exponent & 1) << 23 | fraction) >> 17, (exponent >> 1) - 23)
    return _result(np.where(np.isfinite(x) & (x > 0), y, np.sqrt(x)))


def lg2(x: Array, ftz: bool) -> Array:
    if not ftz:
        shift = _if_subnormal(x, 24.0, 0.0)
        return add(lg2(_times(x, 2**shift), True), -shift.astype(np.float32))
    x = flush(x)
    exponent, fraction = _fields(x)
    fixed = (exponent.astype(np.int64) << 36) + (_interpolate("lg2", fraction) >> 2)
    y = _chop((fixed + (fixed < 0)) / 2**36)  # ones' complement
    return _result(np.where(np.isfinite(x) & (x > 0) & (x != 1), y, np.log2(x)))


def _wave(x: Array, quarter_turns: int) -> Array:
    """sin(|x| + quarter_turns * pi / 2), in float64."""
    turns = _chop(np.where(np.isfinite(x), np.abs(x), 0).astype(np.float64) * _TURNS_PER_RADIAN)
    phase = (turns % 1 * 2**25).astype(np.int64) + (quarter_turns << 23)
    y = _chop(_interpolate("sin", np.where(phase >> 23 & 1, ~phase, phase) & _FRACTION) / 2**37)
    return np.where(np.isfinite(x), np.where(phase >> 24 & 1, -y, y), np.nan)


def sin(x: Array, ftz: bool) -> Array:
    y = _wave(x, 0)
    return _result(np.where(np.signbit(x), -y, y))


def cos(x: Array, ftz: bool) -> Array:
    return _result(_wave(x, 1))


def tanh(x: Array, ftz: bool) -> Array:
    """Segments get finer with the exponent. Tiny inputs pass through, subnormals included."""
    exponent, fraction = _fields(x)
    binade = np.clip(exponent, -8, 2) + 8
    position = (_TANH_FIRST[binade] << _OFFSET_BITS) + (fraction >> (6 - _TANH_K[binade]))
    y = _chop(np.ldexp(_interpolate("tanh", position), np.minimum(exponent + 1, 0) - 39))
    y = np.copysign(np.where(exponent > 2, 1.0, y), x).astype(np.float32)
    return settle_nans(np.where((exponent < -8) | np.isnan(x), x, y))


def divide(a: Array, b: Array, ftz: bool, full_range: bool) -> Array:
    """A product with the reciprocal. `div.full` also rescales divisors whose reciprocal would be subnormal."""
    scale = _reciprocal_scale(b) if full_range else _if_subnormal(b, 2.0**24)
    if ftz:
        scale = np.minimum(scale, 1.0)
        a, reciprocal = flush(_times(flush(a), scale)), rcp(_times(flush(b), scale), True)
        return flush_product(multiply(a, reciprocal), lambda: multiply(a + a, reciprocal))
    return multiply(rcp(_times(b, scale), True), _times(a, scale))


FUNCTIONS: dict[str, Callable[[Array, bool], Array]] = {
    function.__name__: function for function in (ex2, rcp, rsqrt, sqrt, lg2, sin, cos, tanh)
}


@cache
def _f16_results(name: str) -> Array:
    with np.load(Path(__file__).with_name("sfu_f16.npz")) as differences:
        return np.cumsum(differences[name], dtype=np.uint16).view(np.float16)


def half_precision(name: str, x: Array) -> Array:
    """`ex2` or `tanh` of f16 or bf16.

    bf16 is the f32 result cut short. f16 follows no rule that we know, so its 65,536 results are an H100's, tabled.
    """
    if x.dtype == BF16.dtype:
        return (bits(FUNCTIONS[name](x.astype(np.float32), True)) >> 16).astype(np.uint16).view(BF16.dtype)
    return _f16_results(name).take(bits(x))


def double_precision(name: str, x: Array) -> Array:
    """`rcp` or `rsqrt` of f64: the f32 unit, from the operand's upper word to the result's."""
    upper_word = np.uint64(0xFFFFFFFF << 32)
    x = flush((bits(x) & upper_word).view(np.float64))
    part, exponent = np.frexp(x)
    if name == "rsqrt":
        part, exponent = np.ldexp(part, exponent & 1), exponent >> 1
    y = flush(np.ldexp(FUNCTIONS[name](part.astype(F32.dtype), True).astype(np.float64), -exponent))
    return (np.where(is_nan(y), np.uint64(2**63 - 1), bits(y)) & upper_word).view(np.float64)


def refined_rsqrt(x: Array) -> Array:
    """`rsqrt` of f64 without `.ftz`: the assembler improves the unit's estimate by one step of third order."""
    scale = np.where(np.abs(x) < 2.0**-1022, 2.0**27, 1.0)
    scaled = x * scale**2
    y = double_precision("rsqrt", scaled)
    error = fma(scaled, -(y * y), np.ones_like(x))
    refined = fma(fma(error, np.full_like(x, 0.375), np.full_like(x, 0.5)), y * error, y) * scale
    invalid = np.uint64(0xFFF8 << 48).view(np.float64)
    return np.select([is_nan(x), x < 0, (x == 0) | np.isinf(x)], [add(x, x), invalid, y], refined)
