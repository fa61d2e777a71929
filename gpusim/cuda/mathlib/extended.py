"""Double-double arithmetic: twice the precision of a float64, for steps whose errors a later step magnifies."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

from gpusim.cuda.compiler.operators import select
from gpusim.cuda.mathlib.floats import Real
from gpusim.numerics.rounding import two_product, two_sum


@dataclass(frozen=True)
class Extended:
    """The number `high + low`, where `low` holds the bits that do not fit in `high`."""

    high: Real
    low: Real = 0.0

    @classmethod
    def of(cls, number: Fraction) -> Extended:
        return cls(float(number), float(number - Fraction(float(number))))

    def __neg__(self) -> Extended:
        return Extended(-self.high, -self.low)

    def __add__(self, other: Extended) -> Extended:
        high, low = two_sum(self.high, other.high)
        return _normalised(high, low + (self.low + other.low))

    def __sub__(self, other: Extended) -> Extended:
        return self + -other

    def __mul__(self, other: Extended) -> Extended:
        high, low = two_product(self.high, other.high)
        return _normalised(high, low + (self.high * other.low + self.low * other.high))

    def __truediv__(self, other: Extended) -> Extended:
        quotient = self.high / other.high
        remainder = self - other * Extended(quotient)
        return _normalised(quotient, remainder.high / other.high)

    def negated_if(self, condition: Real) -> Extended:
        return Extended(select(condition, -self.high, self.high), select(condition, -self.low, self.low))


def exact_sum(a: Real, b: Real) -> Extended:
    return Extended(*two_sum(a, b))


def exact_product(a: Real, b: Real) -> Extended:
    return Extended(*two_product(a, b))


def _normalised(large: Real, small: Real) -> Extended:
    """Dekker's fast two-sum: the rounded sum, and what rounding it lost."""
    high = large + small
    return Extended(high, small - (high - large))
