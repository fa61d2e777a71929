"""The special-function unit. `numerics/sfu.py` explains each step, and has the tables."""

from collections.abc import Callable
from functools import cache

import numpy as np

from gpusim.machine.instructions import floating
from gpusim.machine.syntax import Form
from gpusim.native.code import DOUBLE, FLOAT, I64, U32, Value, minimum, where
from gpusim.native.forms.floating import flush_product
from gpusim.native.forms.numbers import flush, is_finite, is_nan, is_negative, power_of_two, settle_nans
from gpusim.native.forms.table import native
from gpusim.numerics import sfu
from gpusim.numerics.formats import F32, Array

_NAN, _INFINITY = float("nan"), float("inf")
_SMALLEST_NORMAL_BITS = sfu.FRACTION + 1


@cache
def _squares() -> Array:
    """In 16 bits, so that the table stays in the processor's cache."""
    return sfu.squares().astype(np.uint16)


def _item(table: Array, index: Value) -> Value:
    """The tables live as long as the process does."""
    return (index * table.itemsize + table.ctypes.data).load(table.dtype, is_constant=True).astype(I64)


def _interpolate(name: str, position: Value, width: int = sfu.OFFSET_BITS) -> Value:
    table, segment, t = sfu.coefficients()[name], position >> width, position & (1 << width) - 1
    c0, c1, c2 = (_item(table[key], segment) for key in ("c0", "c1", "c2"))
    square = _item(_squares(), t << (sfu.OFFSET_BITS - width)) << int(table["c2_shift"])
    return (c0 << int(table["c0_shift"])) + c1 * t + c2 * square + int(table["bias"])


def _fields(x: Value) -> tuple[Value, Value]:
    word = x.bits.astype(I64)
    return (word >> 23 & 0xFF) - 127, word & sfu.FRACTION


def _chop(value: Value) -> Value:
    return (value.bits & -(1 << 29)).view(DOUBLE)


def _scaled(significand: Value, exponent: Value) -> Value:
    return significand.astype(DOUBLE) * power_of_two(exponent)


def _result(value: Value) -> Value:
    return where(abs(value) < sfu.TINY, value * 0, value).astype(FLOAT)


def _if_subnormal(x: Value, then: float, otherwise: float = 1.0) -> Value:
    return where(abs(x) < sfu.TINY, x.like(then), otherwise)


def _reciprocal_scale(x: Value) -> Value:
    return where(abs(x) > 2.0**126, 0.25, _if_subnormal(x, 2.0**24))


def _unless_normal(x: Value, result: Value, special: Callable[[Value], Value], positive: bool = True) -> Value:
    """`result` holds for a normal number, or just a positive one. `special` gives it for the others, once flushed."""
    chosen, magnitude = x.code.variable(FLOAT, result), (x if positive else abs(x)).bits
    with x.code.when(magnitude - _SMALLEST_NORMAL_BITS >= F32.infinity_bits - _SMALLEST_NORMAL_BITS, rarely=True):
        chosen.set(special(flush(x)))
    return chosen.get()


def _ex2(x: Value, ftz: bool) -> Value:
    if not ftz:
        subnormal_result = x < -126
        y = _ex2(where(subnormal_result, x * 0.5, x), True)
        return where(subnormal_result, y * y, y)
    fixed = (minimum(abs(x), 256).astype(DOUBLE) * 2**23).astype(I64)
    fixed = where(x < 0, where(fixed & sfu.FRACTION != 0, ~fixed, -fixed), fixed)
    y = _scaled(_interpolate("ex2", fixed & sfu.FRACTION) >> 15, (fixed >> 23) - 23)
    return where(is_nan(x), x, _result(y))


def _rcp(x: Value, ftz: bool) -> Value:
    if not ftz:
        scale = _reciprocal_scale(x)
        return _rcp(x * scale, True) * scale
    exponent, fraction = _fields(x)
    y = _result(_scaled(_interpolate("rcp", fraction, width=16) >> 15, -exponent - 24))
    return _unless_normal(x, y.intrinsic("copysign", x), lambda x: x.like(1) / x, positive=False)


def _rsqrt(x: Value, ftz: bool) -> Value:
    def of_normal(x: Value) -> Value:
        exponent, fraction = _fields(x)
        position = (exponent & 1) << 23 | fraction
        significand = where(position == 0, 1 << 24, _interpolate("rsqrt", position) >> 16)
        # The significand's leading bit adds 1 to the exponent field.
        return ((125 - (exponent >> 1) << 23) + significand).astype(U32).view(FLOAT)

    def of_others(flushed: Value) -> Value:
        plain = flushed.like(1) / flushed.intrinsic("sqrt")
        return plain if ftz else where(x < 0, _NAN, where((x > 0) & (x < 1), of_normal(x * 2.0**24) * 2.0**12, plain))

    return _unless_normal(x, of_normal(x), of_others)


def _sqrt(x: Value, ftz: bool) -> Value:
    if not ftz:
        return _sqrt(x * _if_subnormal(x, 2.0**24), True) * _if_subnormal(x, 2.0**-12)
    exponent, fraction = _fields(x)
    y = _scaled(_interpolate("sqrt", (exponent & 1) << 23 | fraction) >> 17, (exponent >> 1) - 23)
    return _unless_normal(x, y.astype(FLOAT), lambda x: x.intrinsic("sqrt"))


def _lg2(x: Value, ftz: bool) -> Value:
    if not ftz:
        return _lg2(x * _if_subnormal(x, 2.0**24), True) - _if_subnormal(x, 24.0, 0.0)
    exponent, fraction = _fields(x)
    fixed = (exponent << 36) + (_interpolate("lg2", fraction) >> 2)
    y = where(x == 1, 0, _chop((fixed + (fixed < 0)).astype(DOUBLE) * 2.0**-36).astype(FLOAT))
    return _unless_normal(x, y, lambda x: where(x == 0, -_INFINITY, where(x > 0, x, _NAN)))


def _wave(x: Value, quarter_turns: int) -> Value:
    turns = _chop(where(is_finite(x), abs(x), 0).astype(DOUBLE) * sfu.TURNS_PER_RADIAN)
    phase = ((turns - turns.intrinsic("floor")) * 2**25).astype(I64) + (quarter_turns << 23)
    position = where(phase >> 23 & 1 == 1, ~phase, phase) & sfu.FRACTION
    y = _result(_chop(_interpolate("sin", position).astype(DOUBLE) * 2.0**-37))
    return where(is_finite(x), where(phase >> 24 & 1 == 1, -y, y), _NAN)


def _sin(x: Value, ftz: bool) -> Value:
    y = _wave(x, quarter_turns=0)
    return where(is_negative(x), -y, y)


def _cos(x: Value, ftz: bool) -> Value:
    return _wave(x, quarter_turns=1)


_FUNCTIONS = {"ex2": _ex2, "rcp": _rcp, "rsqrt": _rsqrt, "sqrt": _sqrt, "lg2": _lg2, "sin": _sin, "cos": _cos}


@native(floating.approximate, only=lambda form: form.opcode in _FUNCTIONS)
def approximate(form: Form, a: Value) -> Value:
    return settle_nans(_FUNCTIONS[form.opcode](a, "ftz" in form))


@native(floating.approximate_div)
def approximate_div(form: Form, a: Value, b: Value) -> Value:
    scale = _reciprocal_scale(b) if "full" in form else _if_subnormal(b, 2.0**24)
    if "ftz" not in form:
        return settle_nans(_rcp(b * scale, True) * (a * scale))
    scale = minimum(scale, 1)
    a, reciprocal = flush(flush(a) * scale), _rcp(flush(b) * scale, True)
    return settle_nans(flush_product(a * reciprocal, lambda: (a + a) * reciprocal))


def _upper_word(x: Value) -> Value:
    return (x.bits >> 32 << 32).view(DOUBLE)


@native(floating.approximate_double)
def approximate_double(form: Form, a: Value) -> Value:
    """The f32 unit does it, with the exponent set aside."""
    x = flush(_upper_word(a))
    exponent = (x.bits >> 52 & 0x7FF).view(I64) - 1022
    exponent = where((x != 0) & is_finite(x), exponent & -2 if form.opcode == "rsqrt" else exponent, 0)
    # Each scaling takes two steps, since its whole factor may be out of range.
    significand = x * power_of_two(-(exponent >> 1)) * power_of_two((exponent >> 1) - exponent)
    estimate = _FUNCTIONS[form.opcode](significand.astype(FLOAT), True).astype(DOUBLE)
    exponent = exponent >> 1 if form.opcode == "rsqrt" else exponent
    y = flush(estimate * power_of_two(-(exponent >> 1)) * power_of_two((exponent >> 1) - exponent))
    return _upper_word(where(is_nan(y), 2**63 - 1, y.bits))


@native(floating.refined_rsqrt)
def refined_rsqrt(form: Form, a: Value) -> Value:
    scale = where(abs(a) < 2.0**-1022, a.like(2.0**27), 1)
    scaled = a * (scale * scale)
    y = approximate_double(form, scaled)
    error = scaled.intrinsic("fma", -(y * y), a.like(1))
    series = error.intrinsic("fma", a.like(0.375), a.like(0.5))
    refined = series.intrinsic("fma", y * error, y) * scale
    return settle_nans(where((a >= 0) & ((a == 0) | ~is_finite(a)), y, where(a > 0, refined, _NAN)), a)
