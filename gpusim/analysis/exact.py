"""What one floating-point instruction would have given with no rounding."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from gpusim.numerics.formats import FORMAT_OF, Format
from gpusim.ptx.effects import Effects, Operation

_RATIONAL: dict[Operation, Callable[..., Fraction]] = {
    Operation.ADD: lambda a, b: a + b,
    Operation.SUB: lambda a, b: a - b,
    Operation.MUL: lambda a, b: a * b,
    Operation.FMA: lambda a, b, c: a * b + c,
    Operation.DIV: lambda a, b: a / b,
    Operation.RCP: lambda a: 1 / a,
    Operation.CVT: lambda a: a,
    Operation.MMA: lambda c, *factors: c + sum(a * b for a, b in zip(factors[::2], factors[1::2])),
}
_IRRATIONAL: dict[Operation, Callable[[float], float]] = {
    Operation.SQRT: math.sqrt,
    Operation.RSQRT: lambda x: 1 / math.sqrt(x),
    Operation.EX2: math.exp2,
    Operation.LG2: math.log2,
    Operation.SIN: math.sin,
    Operation.COS: math.cos,
    Operation.TANH: math.tanh,
}
_POLE_AT_ZERO = (Operation.DIV, Operation.RCP, Operation.RSQRT, Operation.LG2)
_FORMULAS = {
    Operation.ADD: "{} + {}",
    Operation.SUB: "{} − {}",
    Operation.MUL: "{} × {}",
    Operation.FMA: "{} × {} + {}",
    Operation.DIV: "{} / {}",
    Operation.CVT: "{}",
}


def rounded_format(effects: Effects) -> Format | None:
    """The format that one lane's arithmetic rounds to, if its exact result can be worked out here."""
    fmt = effects.rounds_to
    is_known = effects.is_pure and (effects.operation in _RATIONAL or effects.operation in _IRRATIONAL)
    return fmt if is_known and fmt and FORMAT_OF.get(fmt.dtype) is fmt else None


@dataclass(frozen=True)
class Rounding:
    """One operation in one lane. Operands and result are NumPy scalars."""

    operation: Operation
    operands: tuple[Any, ...]
    result: Any

    @property
    def format(self) -> Format:
        return FORMAT_OF[self.result.dtype]

    @property
    def fused(self) -> bool:
        return self.operation in (Operation.FMA, Operation.MMA)

    @property
    def is_at_pole(self) -> bool:
        """Whether the exact result is infinite too, as that of 1 / 0 is. No wider type would hold it."""
        return self.operation in _POLE_AT_ZERO and bool(self.operands[-1] == 0)

    def formula(self, show: Callable[[Any], str]) -> str:
        texts = list(map(show, self.operands))
        template = _FORMULAS.get(self.operation)
        if self.operation == Operation.MMA:
            return f"{texts[0]} + {len(texts) // 2} products"
        return template.format(*texts) if template else f"{self.operation}({', '.join(texts)})"

    @property
    def exact(self) -> Fraction | None:
        """None if there is no finite answer. Irrational functions are worked out in float64."""
        try:
            numbers = [Fraction(int(x) if isinstance(x, np.integer) else float(x)) for x in self.operands]
            if self.operation in _IRRATIONAL:
                return Fraction(_IRRATIONAL[self.operation](float(numbers[0])))
            return _RATIONAL[self.operation](*numbers)
        except (ArithmeticError, ValueError):
            return None

    @property
    def is_rational(self) -> bool:
        return self.operation in _RATIONAL

    @property
    def error(self) -> Fraction | None:
        exact = self.exact
        return None if exact is None or not math.isfinite(self.result) else Fraction(float(self.result)) - exact

    @property
    def ulps(self) -> float | None:
        """The error, in units of the last place at the exact result."""
        exact, error = self.exact, self.error
        if not error or exact is None:
            return None if error is None else 0.0
        size = abs(exact)
        exponent = size.numerator.bit_length() - size.denominator.bit_length()
        if not size:
            exponent = self.format.min_exponent
        elif size < Fraction(2) ** exponent:
            exponent -= 1
        ratio = error / Fraction(2) ** (max(exponent, self.format.min_exponent) - self.format.precision + 1)
        return float(max(min(ratio, Fraction(10**300)), Fraction(-(10**300))))

    @property
    def lost_addend(self) -> Fraction | None:
        """What was added to no effect at all, as in 2048 + 1 in f16."""
        if not (error := self.error):
            return None
        numbers = [float(x) for x in self.operands]
        match self.operation:
            case Operation.ADD:
                terms = numbers
            case Operation.SUB:
                terms = [numbers[0], -numbers[1]]
            case Operation.FMA:
                terms = [numbers[0] * numbers[1], numbers[2]]
            case Operation.MMA:
                terms = numbers[:1]
            case _:
                return None
        # If the result is one of the terms, then all that the others would have added is the error.
        return -error if float(self.result) and float(self.result) in terms else None

    @property
    def first_not_finite(self) -> bool:
        """Whether an infinity or a NaN arises here, as opposed to being passed on."""
        operands = [float(x) for x in self.operands]
        if math.isnan(self.result):
            return not any(map(math.isnan, operands))
        return math.isinf(self.result) and all(map(math.isfinite, operands))
