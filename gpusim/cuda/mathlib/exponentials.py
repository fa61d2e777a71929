"""Exponentials, logarithms, powers and hyperbolic functions.

Each uses range reduction: it takes a power of two out of the problem, and a short series handles what is left.
"""

import math
from fractions import Fraction
from typing import Any

from gpusim.cuda.compiler.operators import min_or_max, select
from gpusim.cuda.compiler.types import F64, S32
from gpusim.cuda.compiler.values import convert
from gpusim.cuda.mathlib.constants import EXACT_LN2, EXACT_LN10, LN2, LOG2_E, pieces
from gpusim.cuda.mathlib.extended import Extended, exact_sum
from gpusim.cuda.mathlib.floats import (
    Real,
    clamped,
    copysign,
    float_instruction,
    has_property,
    is_ordinary,
    polynomial,
    power_of_two,
    round_to_integer,
    scaled,
    signbit,
    split_exponent,
    sqrt,
)

_LN2_HIGH, _LN2_LOW = pieces(EXACT_LN2, 40)
_LN2_HIGH_F32, _LN2_LOW_F32 = pieces(EXACT_LN2, 24)
_EXP_SERIES = [1 / math.factorial(n) for n in range(2, 15)]
_ATANH_SERIES = [2 / n for n in range(3, 27, 2)]
_SATURATED = 1100.0
"""Beyond this, e**x and 2**x are 0 or infinite."""
_HUGE = 2.0**28
"""Beyond this, x * x + 1 is x * x."""


def exp_f32(x: Real) -> Real:
    """e**x is 2**t with t = x log2(e), which the special-function unit computes.

    Rounding t loses a little of x. That part is put back as a factor, since e**lost is very nearly 1 + lost.
    """
    t = x * LOG2_E
    power = float_instruction("ex2.approx", t)
    lost = float_instruction("fma.rn", t, -_LN2_HIGH_F32, x)  # x - t ln 2, with ln 2 in two pieces
    lost = float_instruction("fma.rn", t, -_LN2_LOW_F32, lost)
    corrected = float_instruction("fma.rn", power, lost, power)
    return select(has_property("number", corrected), corrected, power)  # infinities make `corrected` a NaN


def exp2_f32(x: Real) -> Real:
    return float_instruction("ex2.approx", x)


def _reduce_by_ln2(x: Real, low: Real = None) -> tuple[Any, Real, Real]:
    """(k, r, s) with x + low = k ln 2 + r + s, |r| below 0.35 and s tiny."""
    k = round_to_integer("rni", x * LOG2_E)
    exact_part = x - k * _LN2_HIGH
    correction = k * _LN2_LOW
    if low is not None:
        correction = correction - low
    r = exact_part - correction
    return convert(k, S32), r, (exact_part - r) - correction


def _exp_near_zero(r: Real, s: Real) -> Real:
    """e**(r + s). The small terms are gathered first, so that the result is rounded only once."""
    high = 1 + r
    rounding_error = r - (high - 1)
    small_terms = s * high + r * r * polynomial(r, _EXP_SERIES)
    return high + (rounding_error + small_terms)


def exp(x: Real, low: Real = None, halvings: int = 0) -> Real:
    """e**(x + low) / 2**halvings."""
    if low is not None:
        low = select(abs(x) < _SATURATED, low, 0.0)
    k, r, s = _reduce_by_ln2(clamped(x, -_SATURATED, _SATURATED), low)
    return select(x != x, x, scaled(_exp_near_zero(r, s), k - halvings))


def exp2(x: Real) -> Real:
    inside = clamped(x, -_SATURATED, _SATURATED)
    k = round_to_integer("rni", inside)
    return select(x != x, x, scaled(_exp_near_zero((inside - k) * LN2, 0.0), convert(k, S32)))


def expm1(x: Real) -> Real:
    k, r, s = _reduce_by_ln2(clamped(x, -40.0, 710.0))
    rest = s + r * r * polynomial(r, _EXP_SERIES)  # so the result is 2**k * (1 + r + rest) - 1
    half = power_of_two(k - 1)  # 2**k itself may overflow
    result = select(k == 0, r + rest, 2 * ((half - 0.5 + half * r) + half * rest))
    return select(x != x, x, copysign(result, x))


def _near_one(x: Real) -> tuple[Real, Real]:
    """(f, e) with x = (1 + f) * 2**e, and 1 + f within a factor of sqrt(2) of 1."""
    fraction, exponent = split_exponent(x)
    is_small = fraction < math.sqrt(0.5)
    f = select(is_small, 2 * fraction, fraction) - 1
    return f, convert(exponent - is_small, F64)


def _log_near_one(f: Real) -> Real:
    """log(1 + f) = 2 atanh(s) with s = f / (2 + f). The first term, 2s, is f - sf."""
    s = f / (2 + f)
    z = s * s
    return f - s * (f - z * polynomial(z, _ATANH_SERIES[:-2]))


def _log_special_cases(x: Real, result: Real) -> Real:
    """`result`, unless x is zero, negative, infinite or NaN."""
    edge = select(x == 0, -math.inf, select(x > 0, x, math.nan))
    return select((x > 0) & (x < math.inf), result, edge)


def log(x: Real, base: Real = None) -> Real:
    f, e = _near_one(x)
    result = _log_special_cases(x, e * _LN2_HIGH + (_log_near_one(f) + e * _LN2_LOW))
    return result if base is None else result / log(base)


def log2(x: Real) -> Real:
    f, e = _near_one(x)
    return _log_special_cases(x, e + _log_near_one(f) * LOG2_E)


def extended_log(x: Real) -> Extended:
    """To about 65 bits, for a positive and finite x."""
    f, e = _near_one(x)
    s = Extended(f) / exact_sum(f, 2.0)
    z = s * s
    series = Extended.of(Fraction(2, 3)) + Extended(z.high * polynomial(z.high, _ATANH_SERIES[1:]))
    return Extended(e * _LN2_HIGH, e * _LN2_LOW) + s * (Extended(2.0) + z * series)


def log10(x: Real) -> Real:
    """With extra precision, so that powers of ten give whole numbers."""
    return _log_special_cases(x, (extended_log(x) * Extended.of(1 / EXACT_LN10)).high)


def log1p(x: Real) -> Real:
    """log(1 + x), with a first-order correction for what rounding 1 + x loses."""
    rounded = 1 + x
    logarithm = log(rounded)
    correction = select(is_ordinary(rounded), (x - (rounded - 1)) / rounded, 0.0)
    return copysign(logarithm + correction, x)


def _power_special_cases(x: Real, y: Real, size: Real) -> Real:
    """C's rules for x**y, given |x|**y."""
    is_whole = round_to_integer("rzi", y) == y
    is_odd = is_whole & (round_to_integer("rzi", 0.5 * y) != 0.5 * y)
    result = select(signbit(x) & is_odd, -size, size)
    result = select((x < 0) & has_property("finite", x) & ~is_whole, math.nan, result)
    return select((y == 0) | (x == 1) | ((x == -1) & has_property("infinite", y)), 1.0, result)


def pow_f32(x: Real, y: Real) -> Real:
    """For float32s that were widened to float64, whose logarithm is precise enough without `Extended`."""
    return _power_special_cases(x, y, exp(y * log(abs(x))))


def power(x: Real, y: Real) -> Real:
    """e**(y log |x|). The exponential magnifies any error in its argument, so that is computed as an `Extended`."""
    exponent = extended_log(abs(x)) * Extended(clamped(y, -1e30, 1e30))
    special_exponent = y * select(x == 0, -math.inf, abs(x))  # for an x that is zero, infinite or NaN
    high = select(is_ordinary(x) & (y == y), exponent.high, special_exponent)
    return _power_special_cases(x, y, exp(high, exponent.low))


def cbrt(x: Real) -> Real:
    """A close guess, and one step of Newton's method."""
    guess = copysign(exp2(log2(abs(x)) / 3), x)
    return select(is_ordinary(x), guess - (guess - x / (guess * guess)) / 3, x)


def sinh(x: Real) -> Real:
    t = expm1(abs(x))
    return copysign(select(abs(x) > 40, exp(abs(x), halvings=1), 0.5 * (t + t / (t + 1))), x)


def cosh(x: Real) -> Real:
    half = exp(abs(x), halvings=1)
    return half + 0.25 / half


def tanh(x: Real) -> Real:
    t = expm1(2 * min_or_max("min", abs(x), 20.0))
    return select(x != x, x, copysign(t / (t + 2), x))


def _log1p_or_log_twice(size: Real, argument: Real) -> Real:
    """log(1 + argument), for `asinh` and `acosh`. For a huge `size`, `argument` may overflow: use log(2 * size)."""
    return log1p(select(size > _HUGE, size - 1, argument)) + select(size > _HUGE, LN2, 0.0)


def asinh(x: Real) -> Real:
    return copysign(_log1p_or_log_twice(abs(x), abs(x) + x * x / (1 + sqrt(1 + x * x))), x)


def acosh(x: Real) -> Real:
    t = x - 1
    return select(x < 1, math.nan, _log1p_or_log_twice(x, t + sqrt(t * t + 2 * t)))


def atanh(x: Real) -> Real:
    return copysign(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x)
