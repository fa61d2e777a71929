"""Rounding against exact rational arithmetic."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

from gpusim.numerics import arithmetic
from gpusim.numerics.formats import BF16, F16, F32, F64

OPERATIONS = {
    "add": lambda a, b, c: a + b,
    "subtract": lambda a, b, c: a - b,
    "multiply": lambda a, b, c: a * b,
    "divide": lambda a, b, c: a / b,
    "fma": lambda a, b, c: a * b + c,
}


def rounded(exact, fmt, mode):
    size = abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    unit = Fraction(2) ** (max(exponent - (size < Fraction(2) ** exponent), fmt.min_exponent) - fmt.precision + 1)
    result = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[mode](exact / unit) * unit
    if abs(result) > fmt.largest:
        stays_finite = mode == "rz" or mode == ("rm" if exact > 0 else "rp")
        return (fmt.largest if stays_finite else math.inf) * (1 if exact > 0 else -1)
    return float(result)


def operands(fmt, count):
    """Products near every edge of the range, and addends that cancel them, tie with them or are far away."""
    r, low, high = random.Random(fmt.name), fmt.min_exponent - fmt.precision + 1, -fmt.min_exponent

    def number(exponent):
        digits = r.randint(1, fmt.precision)
        exponent = max(low + digits, min(exponent, high))
        return r.choice([-1, 1]) * math.ldexp(r.getrandbits(digits) | 1 | 1 << digits - 1, exponent - digits)

    rows = []
    for _ in range(count):
        product = r.choice([0, 0, low, fmt.min_exponent, high, r.randint(low, high)]) + r.randint(-2, 2)
        part = product // 2 + r.randint(-5, 5)
        rows.append(
            [
                number(part),
                number(product - part),
                number(product + r.choice([0, 1, fmt.precision, -fmt.precision, -300])),
            ]
        )
    return np.array(rows).astype(fmt.dtype).T


@pytest.mark.parametrize("mode", ["rn", "rz", "rm", "rp"])
@pytest.mark.parametrize("fmt", [F16, BF16, F32, F64], ids=lambda fmt: fmt.name)
@pytest.mark.parametrize("name", OPERATIONS)
def test_one_correct_rounding(name, fmt, mode):
    columns = operands(fmt, 300)
    with np.errstate(all="ignore"):
        got = getattr(arithmetic, name)(*np.ascontiguousarray(columns[: 3 if name == "fma" else 2]), mode)
    exact = [OPERATIONS[name](*(Fraction(float(x)) for x in row)) for row in columns.T]
    assert got.astype(np.float64).tolist() == [rounded(value, fmt, mode) if value else 0.0 for value in exact]


def test_f32_fma_does_not_round_twice():
    a, b, c = (np.array([x], np.float32) for x in (1 + 2**-23, 2**-24 - 2**-47, 1 + 2**-23))
    assert np.float32(np.float64(a[0]) * b[0] + c[0]) != c[0]  # float64 lands on a tie, which then goes up
    assert arithmetic.fma(a, b, c)[0] == c[0]
