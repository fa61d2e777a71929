"""Sine, cosine, tangent, and their inverses."""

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
    """Its bits, 64 to a word, after one word for the integer part."""
    bits = int(2 / EXACT_PI * 2 ** (64 * (_TABLE_WORDS - 1)))
    return np.frombuffer(bits.to_bytes(8 * _TABLE_WORDS, "big"), ">u8").astype(np.uint64)


def _reduce_small(x: Real) -> tuple[Any, Real, Real]:
    """Cody and Waite's way: take the quarter turns off a piece at a time."""
    turns = round_to_integer("rni", x * (2 / PI))
    first, second, third, last = (turns * -piece for piece in pieces(EXACT_PI / 2, 33, 33, 33))
    rest = exact_sum(x + first, second) + Extended(third, last)
    return convert(turns, S32), rest.high, rest.low


def _reduce_large(x: Real) -> tuple[Any, Real, Real]:
    """Payne and Hanek's way. Only 192 bits of 2 / pi matter: higher ones give whole turns, and lower ones nothing."""
    (significand, exponent), table = integer_significand(x), const.array_like(_two_over_pi())
    start, shift = (exponent + 62) >> 6, (exponent + 62) & 63
    words = [table[start + n] for n in range(4)]
    high, middle, low = (word << shift | following >> (64 - shift) for word, following in pairwise(words))
    carries = [compute("mul.hi.u64", U64, significand.register, word.register) for word in (middle, low)]
    bottom = significand * middle + carries[1]
    top = significand * high + carries[0] + (bottom < carries[1])

    # `top` and `bottom` are the count of quarter turns: 2 bits before the point, and 126 after.
    upper = convert(top << 2, S64) >> 13
    lower = (top & 0x7FF) << 42 | bottom >> 22
    fraction = exact_sum(convert(upper, F64) * 2.0**-51, convert(lower, F64) * 2.0**-104)
    rest = (fraction + Extended(convert(bottom & 0x3FFFFF, F64) * 2.0**-126)) * Extended.of(EXACT_PI / 2)
    return convert((top + (1 << 61)) >> 62, S32), rest.high, rest.low


def _quadrant(x: Real) -> tuple[Any, Real, Real]:
    """How many quarter turns are nearest to |x|, and the sine and cosine of what is left."""
    size = abs(x)
    turns, r, low = conditional(
        (size >= _LARGE) & has_property("finite", x), lambda: _reduce_large(size), lambda: _reduce_small(size)
    )
    z = r * r
    sine = r + (low * (1 - 0.5 * z) + r * z * polynomial(z, _SIN_SERIES))
    cosine = 1 - (0.5 * z - (z * z * polynomial(z, _COS_SERIES) - r * low))
    return turns, sine, cosine


def _turned(turns: Any, sine: Real, cosine: Real) -> Real:
    size = select(turns & 1, cosine, sine)
    return select(turns & 2, -size, size)


def sin(x: Real) -> Real:
    turns, sine, cosine = _quadrant(x)
    return _turned(turns + 2 * signbit(x), sine, cosine)


def cos(x: Real) -> Real:
    turns, sine, cosine = _quadrant(x)
    return _turned(turns + 1, sine, cosine)


def tan(x: Real) -> Real:
    turns, sine, cosine = _quadrant(x)
    return _turned(turns + 2 * signbit(x), sine, cosine) / _turned(turns + 1, sine, cosine)


def _atan_to_one(t: Real) -> Real:
    """atan(t) = atan(c) + atan((t - c) / (1 + tc)), where c is 0, 1/2 or 1, whichever is nearest."""
    c = 0.5 * round_to_integer("rni", 2 * t)
    r = (t - c) / (1 + t * c)
    half, one = Extended.of(EXACT_ATAN_HALF), Extended.of(EXACT_PI / 4)
    high, low = select(c == 0.5, half.high, c * one.high), select(c == 0.5, half.low, c * one.low)
    z = r * r
    return high + (r + (low + r * z * polynomial(z, _ATAN_SERIES)))


def atan2(y: Real, x: Real) -> Real:
    short, long = min_or_max("min", abs(x), abs(y)), min_or_max("max", abs(x), abs(y))
    angle = _atan_to_one(select(short == long, convert(long != 0, F64), short / long))
    steep, backwards, right = abs(y) > abs(x), signbit(x), Extended.of(EXACT_PI / 2)
    quarters = select(steep, 1.0, select(backwards, 2.0, 0.0))
    angle = quarters * right.high + (quarters * right.low + select(steep != backwards, -angle, angle))
    return select((x != x) | (y != y), math.nan, copysign(angle, y))


def atan(x: Real) -> Real:
    return atan2(x, convert(1.0, F64))


def asin(x: Real) -> Real:
    return atan2(x, sqrt((1 - x) * (1 + x)))


def acos(x: Real) -> Real:
    return atan2(sqrt((1 - x) * (1 + x)), x)
