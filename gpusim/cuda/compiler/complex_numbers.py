"""Complex numbers in variables, as a pair of floats."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gpusim.cuda.compiler.operators import binary, unary
from gpusim.cuda.compiler.types import WEAK_FLOAT, Problem
from gpusim.cuda.compiler.values import Value, convert, type_of


@dataclass(frozen=True, eq=False)
class Complex:
    """A complex number in a variable. Each part is a constant or a Value."""

    real: Any
    imag: Any

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __bool__(self) -> bool:
        raise Problem("a complex number cannot be a condition", "compare it with `!= 0`")


def make_complex(real: Any, imag: Any = 0.0) -> Complex:
    """Python's `complex(real, imag)`."""
    if isinstance(real, Complex):
        return real
    return Complex(_as_float(real), _as_float(imag))


def _as_float(number: Any) -> Any:
    if type_of(number).is_float:
        return number
    return convert(number, WEAK_FLOAT) if isinstance(number, Value) else float(number)


def complex_binary(name: str, left: Any, right: Any) -> Any:
    """Like `binary`, when either operand is complex."""
    a, b = make_complex(left), make_complex(right)
    if name in ("add", "sub"):
        return Complex(binary(name, a.real, b.real), binary(name, a.imag, b.imag))
    if name in ("mul", "truediv") and not isinstance(right, Complex):
        return Complex(binary(name, a.real, right), binary(name, a.imag, right))
    if name == "mul":
        return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)
    if name == "truediv":
        numerator = complex_binary("mul", a, b.conjugate())
        return complex_binary("truediv", numerator, b.real * b.real + b.imag * b.imag)
    if name in ("eq", "ne"):
        same = binary("and_", binary("eq", a.real, b.real), binary("eq", a.imag, b.imag))
        return same if name == "eq" else unary("not_", same)
    if name == "pow" and isinstance(right, int) and right > 0:
        return a if right == 1 else complex_binary("mul", complex_binary(name, a, right - 1), a)
    raise Problem("complex numbers have only + - * / == != and small whole powers", "use `.real` and `.imag`")
