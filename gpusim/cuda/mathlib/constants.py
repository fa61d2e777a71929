"""Constants, worked out from their series in exact arithmetic, so that they are the same on every host."""

from fractions import Fraction
from functools import cache
from math import comb, factorial, isqrt

BITS = 1280
"""Enough of pi to reduce the largest float64 to a quarter turn."""
_ONE = 1 << BITS


def _odd_series(n: int, sign: int) -> Fraction:
    """atan(1/n) with sign -1, and atanh(1/n) with sign 1."""
    total, power, k = 0, _ONE // n, 0
    while power:
        total += sign**k * (power // (2 * k + 1))
        power, k = power // (n * n), k + 1
    return Fraction(total, _ONE)


EXACT_PI = 16 * _odd_series(5, -1) - 4 * _odd_series(239, -1)  # Machin's formula
EXACT_LN2 = 2 * _odd_series(3, 1)
EXACT_LN10 = 3 * EXACT_LN2 + 2 * _odd_series(9, 1)  # 10 = 8 * 5/4
EXACT_ATAN_HALF = _odd_series(2, -1)
EXACT_SQRT_PI = Fraction(isqrt(int(EXACT_PI * _ONE**2)), _ONE)
PI, LN2, LOG2_E = float(EXACT_PI), float(EXACT_LN2), float(1 / EXACT_LN2)


def pieces(number: Fraction, *bits: int) -> tuple[float, ...]:
    """Floats that add up to `number`: one of each given length, and then the rest. Short ones multiply exactly."""
    found = []
    for length in bits:
        unit = Fraction(2) ** (abs(number.numerator).bit_length() - number.denominator.bit_length() + 1 - length)
        found.append(float(round(number / unit) * unit))
        number -= Fraction(found[-1])
    return (*found, float(number))


def exact_exp(x: Fraction) -> Fraction:
    """For |x| up to 1."""
    return sum((x**k / factorial(k) for k in range(30)), Fraction(0))


def exact_log(x: Fraction) -> Fraction:
    """For x from 1/2 to 2."""
    s = Fraction(round((x - 1) / (x + 1) * 2**128), 2**128)
    return 2 * sum((s**k / k for k in range(1, 80, 2)), Fraction(0))


@cache
def bernoulli(n: int) -> Fraction:
    return -sum((comb(n + 1, k) * bernoulli(k) for k in range(n)), Fraction(0)) / (n + 1) if n else Fraction(1)


def zeta(s: int) -> Fraction:
    """The sum of 1 / k**s, with Euler and Maclaurin's estimate of its tail. For s = 1, Euler's constant."""
    n = 16
    integral = Fraction(1, (s - 1) * n ** (s - 1)) if s > 1 else -4 * EXACT_LN2
    corrections = (
        bernoulli(k) * Fraction(factorial(s + k - 2), factorial(s - 1) * factorial(k) * n ** (s + k - 1))
        for k in range(2, 20, 2)
    )
    return sum(Fraction(1, k**s) for k in range(1, n)) + Fraction(1, 2 * n**s) + integral + sum(corrections)
