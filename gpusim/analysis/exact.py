"""What one floating-point instruction would have given with no rounding."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from gpusim.machine.syntax import Form
from gpusim.numerics.formats import FORMAT_OF, FORMATS, Format

_RATIONAL: dict[str, Callable[..., Fraction]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "fma": lambda a, b, c: a * b + c,
    "mad": lambda a, b, c: a * b + c,
    "div": lambda a, b: a / b,
    "rcp": lambda a: 1 / a,
    "cvt": lambda a: a,
    "mma": lambda c, *factors: c + sum(a * b for a, b in zip(factors[::2], factors[1::2])),
}
_IRRATIONAL: dict[str, Callable[[float], float]] = {
    "sqrt": math.sqrt,
    "rsqrt": lambda x: 1 / math.sqrt(x),
    "ex2": math.exp2,
    "lg2": math.log2,
    "sin": math.sin,
    "cos": math.cos,
    "tanh": math.tanh,
}
_FORMULAS = {"add": "{} + {}", "sub": "{} − {}", "mul": "{} × {}", "fma": "{} × {} + {}", "div": "{} / {}", "cvt": "{}"}


def rounded_format(form: Form) -> Format | None:
    """The format that an instruction rounds to, if it is floating-point arithmetic."""
    known = form.opcode in _RATIONAL or form.opcode in _IRRATIONAL
    fmt = FORMATS.get(form.get("T", "").removesuffix("x2"))
    is_plain_conversion = form.opcode != "cvt" or ("RND" in form and not form["A"].endswith("x2"))
    return fmt if known and fmt and fmt.dtype in FORMAT_OF and fmt.name != "tf32" and is_plain_conversion else None


@dataclass(frozen=True)
class Rounding:
    """One operation in one lane. Operands and result are NumPy scalars."""

    opcode: str
    operands: tuple[Any, ...]
    result: Any

    @property
    def format(self) -> Format:
        return FORMAT_OF[self.result.dtype]

    @property
    def fused(self) -> bool:
        return self.opcode in ("fma", "mad", "mma")

    def formula(self, show: Callable[[Any], str]) -> str:
        texts = list(map(show, self.operands))
        template = _FORMULAS.get("fma" if self.opcode == "mad" else self.opcode)
        if self.opcode == "mma":
            return f"{texts[0]} + {len(texts) // 2} products"
        return template.format(*texts) if template else f"{self.opcode}({', '.join(texts)})"

    @property
    def exact(self) -> Fraction | None:
        """None if there is no finite answer. Irrational functions are worked out in float64."""
        try:
            numbers = [Fraction(int(x) if isinstance(x, np.integer) else float(x)) for x in self.operands]
            if self.opcode in _IRRATIONAL:
                return Fraction(_IRRATIONAL[self.opcode](float(numbers[0])))
            return _RATIONAL[self.opcode](*numbers)
        except (ArithmeticError, ValueError):
            return None

    @property
    def is_rational(self) -> bool:
        return self.opcode in _RATIONAL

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
        exponent = exponent - (size < Fraction(2) ** exponent) if size else self.format.min_exponent
        ratio = error / Fraction(2) ** (max(exponent, self.format.min_exponent) - self.format.precision + 1)
        return float(max(min(ratio, Fraction(10**300)), Fraction(-(10**300))))

    @property
    def lost_addend(self) -> Fraction | None:
        """What was added to no effect at all, as in 2048 + 1 in f16."""
        if self.opcode not in ("add", "sub", "fma", "mad", "mma") or not (error := self.error):
            return None
        terms = [float(x) for x in self.operands]
        if self.opcode in ("fma", "mad"):
            terms = [terms[0] * terms[1], terms[2]]
        terms = terms[:1] if self.opcode == "mma" else [terms[0], -terms[1]] if self.opcode == "sub" else terms
        return -error if float(self.result) in terms and float(self.result) else None

    @property
    def first_not_finite(self) -> bool:
        """Whether an infinity or a NaN arises here, as opposed to being passed on."""
        operands = [float(x) for x in self.operands]
        if math.isnan(self.result):
            return not any(map(math.isnan, operands))
        return math.isinf(self.result) and all(map(math.isfinite, operands))
