"""Complex numbers, as a pair of floats."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gpusim.cuda.compiler.operators import binary, select, unary
from gpusim.cuda.compiler.registry import LIBRARY
from gpusim.cuda.compiler.types import COMPLEX64, COMPLEX128, WEAK_FLOAT, Problem, Type
from gpusim.cuda.compiler.values import Value, convert, type_of, typed_constant

_MAX_MULTIPLIED_POWER = 100
"""As in Python, larger powers go through the logarithm."""


@dataclass(frozen=True, eq=False)
class Complex:
    """A complex number in a variable. Each part is a constant or a Value."""

    real: Any
    imag: Any

    @property
    def type(self) -> Type:
        return COMPLEX64 if max(type_of(self.real).size, type_of(self.imag).size) < 8 else COMPLEX128

    def __pos__(self) -> Complex:
        return self

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def is_true(self) -> Any:
        return complex_binary("ne", self, 0)


def make_complex(real: Any, imag: Any = None) -> Complex:
    """Python's `complex(real, imag)`."""
    if isinstance(real, Complex) and imag is None:
        return real
    real = _as_float(real)
    if imag is None:
        imag = 0.0 if type_of(real).weak else typed_constant(0, type_of(real))
    return Complex(real, _as_float(imag))


def to_complex(number: Any, type: Type) -> Complex:
    """A number converted to a complex type. Constants stay constants."""
    parts = (number.real, number.imag) if isinstance(number, Complex) else (number, 0)
    return Complex(*(convert(x, type.half) if isinstance(x, Value) else typed_constant(x, type.half) for x in parts))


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
        return _divide(a, b)
    if name in ("eq", "ne"):
        same = binary("and_", binary("eq", a.real, b.real), binary("eq", a.imag, b.imag))
        return same if name == "eq" else unary("not_", same)
    if name == "pow" and isinstance(right, int) and 0 < right <= _MAX_MULTIPLIED_POWER:
        return a if right == 1 else complex_binary("mul", complex_binary(name, a, right - 1), a)
    if name == "pow":
        return LIBRARY[complex.__pow__](a, b)
    raise Problem("complex numbers have only + - * / ** == and !=", "use `.real` and `.imag`")


def _divide(a: Complex, b: Complex) -> Complex:
    """Smith's method, as in Python: dividing through by the larger part of `b` keeps the squares from overflowing."""
    real_is_larger = binary("ge", unary("abs", b.real), unary("abs", b.imag))
    larger, smaller = select(real_is_larger, b.real, b.imag), select(real_is_larger, b.imag, b.real)
    ratio = binary("truediv", smaller, larger)
    denominator = larger + smaller * ratio
    real = select(real_is_larger, a.real + a.imag * ratio, a.real * ratio + a.imag)
    imag = select(real_is_larger, a.imag - a.real * ratio, a.imag * ratio - a.real)
    return Complex(binary("truediv", real, denominator), binary("truediv", imag, denominator))
