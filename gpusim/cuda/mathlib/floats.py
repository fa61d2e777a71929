"""Building blocks: single float instructions, the parts of a float64, and what follows from those parts exactly."""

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
    """PTX's `testp`. `quality` is `finite`, `infinite`, `number` or `notanumber`."""
    return compute(f"testp.{quality}.{x.type.name}", BOOL, x.register)


def round_to_integer(rounding: str, x: Real) -> Real:
    """A whole number, still as a float. `rounding` is `rni` (nearest), `rzi` (to zero), `rmi` (down) or `rpi` (up)."""
    return float_instruction(f"cvt.{rounding}.{x.type.name}", x)


def sqrt(x: Real) -> Real:
    return float_instruction("sqrt.rn", x)


def copysign(magnitude: Real, sign: Real) -> Real:
    return float_instruction("copysign", sign, magnitude)


def signbit(x: Real) -> Any:
    return bit_cast(x, Type(f"s{8 * x.type.size}")) < 0


def clamped(x: Any, lowest: float, highest: float) -> Any:
    """`x`, limited to the range from `lowest` to `highest`. A NaN becomes `lowest`."""
    return min_or_max("min", min_or_max("max", x, lowest), highest)


def is_ordinary(x: Real) -> Any:
    """Whether `x` is finite and not zero."""
    return has_property("finite", x) & (x != 0)


def polynomial(x: Real, coefficients: Sequence[float]) -> Real:
    """By Horner's rule. The constant term is first."""
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def power_of_two(exponent: Any) -> Real:
    """2**exponent, made by writing the exponent field of a float64."""
    return bit_cast(convert(exponent + BIAS, S64) << (PRECISION - 1), F64)


def scaled(x: Real, exponent: Any) -> Real:
    """x * 2**exponent. In two steps, since the factor alone may be beyond a float64."""
    half = exponent >> 1
    return x * power_of_two(half) * power_of_two(exponent - half)


def split_exponent(x: Real) -> tuple[Real, Any]:
    """`frexp`, for an x that is finite and not zero: (f, e) with x = f * 2**e, and |f| from 1/2 to 1."""
    # A subnormal number has no exponent to read, so it is scaled up first.
    is_subnormal = abs(x) < SMALLEST_NORMAL
    bits = bit_cast(select(is_subnormal, x * 2.0**64, x), S64)
    exponent_field = convert(bits >> 52, S32) & 0x7FF
    exponent = exponent_field - select(is_subnormal, BIAS - 1 + 64, BIAS - 1)
    sign_and_significand = bits & ~(0x7FF << 52)
    return bit_cast(sign_and_significand | (BIAS - 1) << 52, F64), exponent


def integer_significand(x: Real) -> tuple[Any, Any]:
    """(m, e) with |x| = m * 2**e, and m a uint64 of 53 bits."""
    fraction, exponent = split_exponent(abs(x))
    return convert(fraction * 2.0**PRECISION, U64), exponent - PRECISION


def frexp(x: Real) -> tuple[Real, Any]:
    fraction, exponent = split_exponent(x)
    ordinary = is_ordinary(x)
    return select(ordinary, fraction, x), select(ordinary, exponent, 0)


def ldexp(x: Real, exponent: Any) -> Real:
    fraction, own_exponent = frexp(x)
    # Neither clamp changes the result, which is 0 or infinite by then. They keep the integers from overflowing.
    added = convert(clamped(convert(exponent, S64), -4096, 4096), S32)
    return scaled(fraction, clamped(own_exponent + added, -1100, 1100))


def modf(x: Real) -> tuple[Real, Real]:
    integer = round_to_integer("rzi", x)
    return copysign(select(has_property("infinite", x), 0.0, x - integer), x), integer


def nextafter(x: Real, towards: Real) -> Real:
    """For floats of any size. Read as integers, the bits of neighbouring floats differ by 1."""
    word = Type(f"s{8 * x.type.size}")
    away_from_zero = (x < towards) == (x > 0)
    step = select(away_from_zero, 1, -1)
    # From zero, the next float is the smallest subnormal, with the sign of `towards`.
    sign_bit = -(2 ** (8 * word.size - 1))
    smallest = bit_cast(convert(select(towards < 0, sign_bit + 1, 1), word), x.type)
    is_zero = x == 0
    neighbour = bit_cast(convert(bit_cast(x, word) + step, word), x.type)
    result = select(is_zero, smallest, neighbour)
    either_is_nan = (x != x) | (towards != towards)
    return select(either_is_nan, math.nan, select(x == towards, towards, result))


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
    """(dividend << shift) % divisor by long division, in steps of the 11 bits that a uint64 has to spare."""
    dividend %= divisor
    while shift > 0:
        dividend = (dividend << min(shift, 11)) % divisor
        shift -= 11
    return dividend


def fmod(x: Real, y: Real) -> Real:
    """C's `fmod`, computed exactly on the integer significands."""
    dividend, x_exponent = integer_significand(x)
    divisor, y_exponent = integer_significand(y)
    is_defined = has_property("finite", x) & (abs(y) > 0)
    shift = select(is_defined & (x != 0), x_exponent - y_exponent, 0)
    rest = current_builder().call(_shifted_remainder, dividend, shift, divisor)
    is_reduced_already = abs(x) < abs(y)
    result = copysign(scaled(convert(rest, F64), y_exponent), x)
    return select(is_defined, select(is_reduced_already, x, result), math.nan)


def remainder(x: Real, y: Real) -> Real:
    """IEEE's remainder: x minus the nearest multiple of y, or on a tie the even multiple."""
    size = abs(y)
    rest = fmod(abs(x), 2 * size)
    odd = rest >= size  # whether y goes into x an odd number of times
    rest = select(odd, rest - size, rest)
    rest = select((2 * rest > size) | ((2 * rest == size) & odd), rest - size, rest)
    return select(signbit(x), -rest, rest)


def floor_divmod(x: Real, y: Real) -> tuple[Real, Real]:
    """Python's `divmod`. Dividing by zero gives NumPy's answers."""
    rest = fmod(x, y)
    # `fmod` has the sign of x, but Python's remainder has the sign of y.
    wrong_sign = (rest != 0) & ((rest < 0) != (y < 0))
    quotient = round_to_integer("rni", (x - rest) / y) - wrong_sign
    quotient = select(y == 0, x / y, select(quotient == 0, copysign(0.0, x / y), quotient))
    return quotient, select(wrong_sign, rest + y, copysign(rest, y))
