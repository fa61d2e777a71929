"""The parts of a float64, and what can be computed from them exactly."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.operators import min_or_max, select
from gpusim.cuda.compiler.types import BOOL, F64, S32, S64, U64, Type
from gpusim.cuda.compiler.values import bit_cast, compute, convert, operand
from gpusim.cuda.jit import DeviceFunction

Real: TypeAlias = Any
"""A run-time float64, or a constant."""

PRECISION, BIAS = 53, 1023
SMALLEST_NORMAL = 2.0**-1022


def float_instruction(name: str, *operands: Real) -> Real:
    """A floating-point instruction, in the type of its first operand."""
    type = operands[0].type
    return compute(f"{name}.{type.name}", type, *(operand(x, type) for x in operands))


def has_property(quality: str, x: Real) -> Any:
    return compute(f"testp.{quality}.{x.type.name}", BOOL, x.register)


def round_to_integer(rounding: str, x: Real) -> Real:
    return float_instruction(f"cvt.{rounding}.{x.type.name}", x)


def sqrt(x: Real) -> Real:
    return float_instruction("sqrt.rn", x)


def copysign(magnitude: Real, sign: Real) -> Real:
    return float_instruction("copysign", sign, magnitude)


def signbit(x: Real) -> Any:
    return bit_cast(x, Type(f"s{8 * x.type.size}")) < 0


def clamped(x: Any, lowest: float, highest: float) -> Any:
    """A NaN becomes `lowest`."""
    return min_or_max("min", min_or_max("max", x, lowest), highest)


def is_ordinary(x: Real) -> Any:
    return has_property("finite", x) & (x != 0)


def polynomial(x: Real, coefficients: Sequence[float]) -> Real:
    """By Horner's rule. The constant term is first."""
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def power_of_two(exponent: Any) -> Real:
    return bit_cast(convert(exponent + BIAS, S64) << (PRECISION - 1), F64)


def scaled(x: Real, exponent: Any) -> Real:
    """x * 2**exponent. In two steps, since the factor alone may be beyond a float64."""
    half = exponent >> 1
    return x * power_of_two(half) * power_of_two(exponent - half)


def split_exponent(x: Real) -> tuple[Real, Any]:
    """`frexp`, for an x that is finite and not zero."""
    tiny = abs(x) < SMALLEST_NORMAL
    bits = bit_cast(select(tiny, x * 2.0**64, x), S64)
    exponent = (convert(bits >> 52, S32) & 0x7FF) - select(tiny, BIAS - 1 + 64, BIAS - 1)
    return bit_cast(bits & ~(0x7FF << 52) | (BIAS - 1) << 52, F64), exponent


def integer_significand(x: Real) -> tuple[Any, Any]:
    """(m, e) with |x| = m * 2**e, and m a uint64 of 53 bits."""
    fraction, exponent = split_exponent(abs(x))
    return convert(fraction * 2.0**PRECISION, U64), exponent - PRECISION


def frexp(x: Real) -> tuple[Real, Any]:
    (fraction, exponent), ordinary = split_exponent(x), is_ordinary(x)
    return select(ordinary, fraction, x), select(ordinary, exponent, 0)


def ldexp(x: Real, exponent: Any) -> Real:
    fraction, own = frexp(x)
    return scaled(fraction, clamped(own + convert(clamped(convert(exponent, S64), -4096, 4096), S32), -1100, 1100))


def modf(x: Real) -> tuple[Real, Real]:
    integer = round_to_integer("rzi", x)
    return copysign(select(has_property("infinite", x), 0.0, x - integer), x), integer


def nextafter(x: Real, towards: Real) -> Real:
    """For floats of any size: neighbours have neighbouring bits."""
    word = Type(f"s{8 * x.type.size}")
    step = select((x < towards) == (x > 0), 1, -1)
    from_zero = bit_cast(convert(select(towards < 0, 1 - 2 ** (8 * word.size - 1), 1), word), x.type)
    moved = select(x == 0, from_zero, bit_cast(convert(bit_cast(x, word) + step, word), x.type))
    return select((x != x) | (towards != towards), math.nan, select(x == towards, towards, moved))


def hypot(*sides: Real) -> Real:
    """Scaled first, so that no square overflows or vanishes."""
    longest: Real = 0.0
    for side in sides:
        longest = min_or_max("max", abs(side), longest)
    _, exponent = frexp(longest)
    first, *others = (part * part for part in (scaled(side, -exponent) for side in sides))
    return select(has_property("infinite", longest), math.inf, scaled(sqrt(sum(others, first)), exponent))


@DeviceFunction
def _shifted_remainder(dividend: Any, shift: Any, divisor: Any) -> Any:
    """(dividend << shift) % divisor by long division. A uint64 has 11 bits to spare."""
    dividend %= divisor
    while shift > 0:
        dividend = (dividend << min(shift, 11)) % divisor
        shift -= 11
    return dividend


def fmod(x: Real, y: Real) -> Real:
    (dividend, high), (divisor, low) = integer_significand(x), integer_significand(y)
    defined = has_property("finite", x) & (abs(y) > 0)
    rest = current_builder().call(_shifted_remainder, dividend, select(defined & (x != 0), high - low, 0), divisor)
    return select(defined, select(abs(x) < abs(y), x, copysign(scaled(convert(rest, F64), low), x)), math.nan)


def remainder(x: Real, y: Real) -> Real:
    """From the nearest multiple of y; on a tie, the even one."""
    size = abs(y)
    rest = fmod(abs(x), 2 * size)
    odd = rest >= size
    rest = select(odd, rest - size, rest)
    rest = select((2 * rest > size) | ((2 * rest == size) & odd), rest - size, rest)
    return select(signbit(x), -rest, rest)


def floor_divmod(x: Real, y: Real) -> tuple[Real, Real]:
    """Python's `divmod`. Dividing by zero gives NumPy's answers."""
    rest = fmod(x, y)
    wrong_side = (rest != 0) & ((rest < 0) != (y < 0))
    quotient = round_to_integer("rni", (x - rest) / y) - wrong_side
    quotient = select(y == 0, x / y, select(quotient == 0, copysign(0.0, x / y), quotient))
    return quotient, select(wrong_side, rest + y, copysign(rest, y))
