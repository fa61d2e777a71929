"""Sine, cosine, tangent, and their inverses.

Range reduction writes |x| as a whole number of quarter turns (pi / 2 each) plus a small rest. Short series give the
sine and cosine of the rest, and the number of quarter turns says which of them is the answer, and with what sign.
"""

import math
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from gpusim.cuda.compiler.joins import conditional
from gpusim.cuda.compiler.operators import min_or_max, select
from gpusim.cuda.compiler.types import F64, S32, S64, U64
from gpusim.cuda.compiler.values import compute, convert
from gpusim.cuda.mathlib.constants import EXACT_ATAN_HALF, EXACT_PI, PI, pieces
from gpusim.cuda.mathlib.extended import Extended, exact_sum
from gpusim.cuda.mathlib.floats import (
    Real,
    copysign,
    has_property,
    integer_significand,
    polynomial,
    round_to_integer,
    signbit,
    sqrt,
)
from gpusim.cuda.memory import const
from gpusim.numerics.formats import Array

_SIN_SERIES = [(-1) ** (n // 2) / math.factorial(n) for n in range(3, 19, 2)]
_COS_SERIES = [(-1) ** (n // 2) / math.factorial(n) for n in range(4, 20, 2)]
_ATAN_SERIES = [(-1) ** (n // 2) / n for n in range(3, 29, 2)]
_LARGE = 2.0**20
"""Below this, a count of quarter turns times a 33-bit piece of pi / 2 is exact."""
_TABLE_WORDS = 20


@cache
def _two_over_pi() -> Array:
    """The bits of 2 / pi, 64 to a word, after one word for the integer part."""
    bits = int(2 / EXACT_PI * 2 ** (64 * (_TABLE_WORDS - 1)))
    return np.frombuffer(bits.to_bytes(8 * _TABLE_WORDS, "big"), ">u8").astype(np.uint64)


def _reduce_small(x: Real) -> tuple[Any, Real, Real]:
    """Cody-Waite reduction: subtract pi / 2 a piece at a time. Returns the quarter turns, and the rest in two parts."""
    turns = round_to_integer("rni", x * (2 / PI))
    first, second, third, last = (turns * -piece for piece in pieces(EXACT_PI / 2, 33, 33, 33))
    rest = exact_sum(x + first, second) + Extended(third, last)
    return convert(turns, S32), rest.high, rest.low


def _reduce_large(x: Real) -> tuple[Any, Real, Real]:
    """Payne-Hanek reduction: multiply by 2 / pi in integer arithmetic. Returns the same as `_reduce_small`.

    Only a window of 192 bits of 2 / pi matters. Higher bits add whole turns, and lower ones are too small to show.
    """
    significand, exponent = integer_significand(x)
    table = const.array_like(_two_over_pi())
    first_word = (exponent + 62) >> 6
    shift = (exponent + 62) & 63
    words = [table[first_word + n] for n in range(4)]
    high, middle, low = (word << shift | following >> (64 - shift) for word, following in pairwise(words))

    # `top` and `bottom` are the product, in quarter turns: 2 bits before the point, and 126 after.
    middle_carry = compute("mul.hi.u64", U64, significand.register, middle.register)
    low_carry = compute("mul.hi.u64", U64, significand.register, low.register)
    bottom = significand * middle + low_carry
    top = significand * high + middle_carry + (bottom < low_carry)

    # The fraction is cut into pieces of 51, 53 and 22 bits, each exact as a float64. The first is signed, which makes
    # the fraction relative to the nearest quarter turn.
    upper = convert(top << 2, S64) >> 13
    lower = (top & 0x7FF) << 42 | bottom >> 22
    fraction = exact_sum(convert(upper, F64) * 2.0**-51, convert(lower, F64) * 2.0**-104)
    fraction = fraction + Extended(convert(bottom & 0x3FFFFF, F64) * 2.0**-126)
    rest = fraction * Extended.of(EXACT_PI / 2)
    nearest_turns = convert((top + (1 << 61)) >> 62, S32)
    return nearest_turns, rest.high, rest.low


def _quadrant(x: Real) -> tuple[Any, Real, Real]:
    """How many quarter turns are nearest to |x|, and the sine and cosine of what is left."""
    size = abs(x)
    is_large = (size >= _LARGE) & has_property("finite", x)
    turns, r, low = conditional(is_large, lambda: _reduce_large(size), lambda: _reduce_small(size))
    z = r * r
    sine = r + (low * (1 - 0.5 * z) + r * z * polynomial(z, _SIN_SERIES))
    cosine = 1 - (0.5 * z - (z * z * polynomial(z, _COS_SERIES) - r * low))
    return turns, sine, cosine


def _sine_after_turns(turns: Any, sine: Real, cosine: Real) -> Real:
    """The sine of an angle plus `turns` quarter turns, given the angle's own sine and cosine."""
    size = select(turns & 1, cosine, sine)
    return select(turns & 2, -size, size)


def sin(x: Real) -> Real:
    turns, sine, cosine = _quadrant(x)
    return _sine_after_turns(turns + 2 * signbit(x), sine, cosine)


def cos(x: Real) -> Real:
    turns, sine, cosine = _quadrant(x)
    return _sine_after_turns(turns + 1, sine, cosine)


def tan(x: Real) -> Real:
    turns, sine, cosine = _quadrant(x)
    return _sine_after_turns(turns + 2 * signbit(x), sine, cosine) / _sine_after_turns(turns + 1, sine, cosine)


def _atan_to_one(t: Real) -> Real:
    """atan(t) = atan(c) + atan((t - c) / (1 + tc)), where c is 0, 1/2 or 1, whichever is nearest."""
    c = 0.5 * round_to_integer("rni", 2 * t)
    r = (t - c) / (1 + t * c)
    half, one = Extended.of(EXACT_ATAN_HALF), Extended.of(EXACT_PI / 4)
    # atan(c), in two parts.
    high = select(c == 0.5, half.high, c * one.high)
    low = select(c == 0.5, half.low, c * one.low)
    z = r * r
    return high + (r + (low + r * z * polynomial(z, _ATAN_SERIES)))


def atan2(y: Real, x: Real) -> Real:
    """Find the angle to the nearest axis, which is at most pi / 4, and then add it to or take it from that axis's."""
    short = min_or_max("min", abs(x), abs(y))
    long = min_or_max("max", abs(x), abs(y))
    ratio = select(short == long, convert(long != 0, F64), short / long)  # avoids 0 / 0 and inf / inf
    angle = _atan_to_one(ratio)
    is_steep = abs(y) > abs(x)
    is_backwards = signbit(x)
    right_angle = Extended.of(EXACT_PI / 2)
    axis = select(is_steep, 1.0, select(is_backwards, 2.0, 0.0))  # in right angles
    angle = axis * right_angle.high + (axis * right_angle.low + select(is_steep != is_backwards, -angle, angle))
    return select((x != x) | (y != y), math.nan, copysign(angle, y))


def atan(x: Real) -> Real:
    return atan2(x, convert(1.0, F64))


def asin(x: Real) -> Real:
    return atan2(x, sqrt((1 - x) * (1 + x)))


def acos(x: Real) -> Real:
    return atan2(sqrt((1 - x) * (1 + x)), x)
