"""Complex numbers in variables, as a pair of floats."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gpusim.cuda.compiler.operators import binary, unary
from gpusim.cuda.compiler.types import WEAK_FLOAT, Problem
from gpusim.cuda.compiler.values import Value, convert, type_of


@dataclass(frozen=True, eq=False)
class Complex:
    real: Any
    imag: Any

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __bool__(self) -> bool:
        raise Problem("a complex number cannot be a condition", "compare it with `!= 0`")


def make_complex(real: Any, imag: Any = 0.0) -> Complex:
    def part(x: Any) -> Any:
        return x if type_of(x).is_float else convert(x, WEAK_FLOAT) if isinstance(x, Value) else float(x)

    return real if isinstance(real, Complex) else Complex(part(real), part(imag))


def complex_binary(name: str, left: Any, right: Any) -> Any:
    """`name` is the operator's in Python's `operator` module."""
    a, b = make_complex(left), make_complex(right)
    if name in ("add", "sub"):
        return Complex(binary(name, a.real, b.real), binary(name, a.imag, b.imag))
    if name in ("mul", "truediv") and not isinstance(right, Complex):
        return Complex(binary(name, a.real, right), binary(name, a.imag, right))
    if name == "mul":
        return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)
    if name == "truediv":
        return complex_binary(name, complex_binary("mul", a, b.conjugate()), b.real * b.real + b.imag * b.imag)
    if name in ("eq", "ne"):
        same = binary("and_", binary("eq", a.real, b.real), binary("eq", a.imag, b.imag))
        return same if name == "eq" else unary("not_", same)
    if name == "pow" and isinstance(right, int) and right > 0:
        return a if right == 1 else complex_binary("mul", complex_binary(name, a, right - 1), a)
    raise Problem("complex numbers have only + - * / == != and small whole powers", "use `.real` and `.imag`")
