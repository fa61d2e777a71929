"""Constants, worked out from their series in exact arithmetic, so that they are the same on every host."""

from fractions import Fraction
from functools import cache
from math import comb, factorial, isqrt

BITS = 1280
"""The precision of the constants. Reducing the largest float64 modulo pi / 2 takes this many bits of pi."""
_ONE = 1 << BITS


def _odd_series(n: int, sign: int) -> Fraction:
    """atan(1/n) with sign -1, and atanh(1/n) with sign 1, by their Taylor series in fixed point."""
    total = 0
    power = _ONE // n  # (1/n) ** (2k + 1)
    k = 0
    while power:
        total += sign**k * (power // (2 * k + 1))
        power //= n * n
        k += 1
    return Fraction(total, _ONE)


EXACT_PI = 16 * _odd_series(5, -1) - 4 * _odd_series(239, -1)  # Machin's formula
EXACT_LN2 = 2 * _odd_series(3, 1)
EXACT_LN10 = 3 * EXACT_LN2 + 2 * _odd_series(9, 1)  # 10 = 8 * 5/4
EXACT_ATAN_HALF = _odd_series(2, -1)
EXACT_SQRT_PI = Fraction(isqrt(int(EXACT_PI * _ONE**2)), _ONE)
PI, LN2, LOG2_E = float(EXACT_PI), float(EXACT_LN2), float(1 / EXACT_LN2)


def pieces(number: Fraction, *bits: int) -> tuple[float, ...]:
    """Split `number` into floats that add up to it: one with each given number of significant bits, then the rest.

    A piece with few bits can be multiplied by a small integer without rounding, which range reduction relies on.
    """
    found = []
    for length in bits:
        exponent = abs(number.numerator).bit_length() - number.denominator.bit_length() + 1
        last_place = Fraction(2) ** (exponent - length)
        piece = float(round(number / last_place) * last_place)
        found.append(piece)
        number -= Fraction(piece)
    return (*found, float(number))


def exact_exp(x: Fraction) -> Fraction:
    """e**x by its Taylor series, for |x| up to 1."""
    return sum((x**k / factorial(k) for k in range(30)), Fraction(0))


def exact_log(x: Fraction) -> Fraction:
    """log(x) as 2 atanh((x - 1) / (x + 1)), for x from 1/2 to 2."""
    s = Fraction(round((x - 1) / (x + 1) * 2**128), 2**128)
    return 2 * sum((s**k / k for k in range(1, 80, 2)), Fraction(0))


@cache
def bernoulli(n: int) -> Fraction:
    """The Bernoulli number B(n), by its recurrence."""
    if n == 0:
        return Fraction(1)
    return -sum((comb(n + 1, k) * bernoulli(k) for k in range(n)), Fraction(0)) / (n + 1)


def zeta(s: int) -> Fraction:
    """The sum of 1 / k**s, with Euler and Maclaurin's estimate of its tail. For s = 1, Euler's constant."""
    n = 16
    integral = Fraction(1, (s - 1) * n ** (s - 1)) if s > 1 else -4 * EXACT_LN2
    corrections = (
        bernoulli(k) * Fraction(factorial(s + k - 2), factorial(s - 1) * factorial(k) * n ** (s + k - 1))
        for k in range(2, 20, 2)
    )
    return sum(Fraction(1, k**s) for k in range(1, n)) + Fraction(1, 2 * n**s) + integral + sum(corrections)
