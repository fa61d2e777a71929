"""`cmath`, and powers of complex numbers, by the textbook's formulas.

They work in float64. Unlike Python's, they take no special care of infinite parts.
"""

import cmath
import math
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np

from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.complex_numbers import Complex, complex_binary, make_complex, to_complex
from gpusim.cuda.compiler.registry import LIBRARY, implements
from gpusim.cuda.compiler.types import COMPLEX128
from gpusim.cuda.compiler.values import convert, type_of
from gpusim.cuda.jit import DeviceFunction


@implements(cmath.rect)
@DeviceFunction
def _rect(radius: Any, angle: Any) -> Any:
    return complex(radius * math.cos(angle), radius * math.sin(angle))


@DeviceFunction
def _phase(z: Any) -> Any:
    return math.atan2(z.imag, z.real)


@DeviceFunction
def _exp(z: Any) -> Any:
    return _rect(math.exp(z.real), z.imag)


@DeviceFunction
def _log(z: Any) -> Any:
    return complex(math.log(abs(z)), cmath.phase(z))


@DeviceFunction
def _sqrt(z: Any) -> Any:
    """The larger part comes first, and the other from it, so that nothing cancels."""
    larger = math.sqrt((abs(z.real) + abs(z)) / 2)
    smaller = abs(z.imag) / (2 * larger) if larger else larger
    if z.real >= 0:
        return complex(larger, math.copysign(smaller, z.imag))
    return complex(smaller, math.copysign(larger, z.imag))


@DeviceFunction
def _sinh(z: Any) -> Any:
    return complex(math.sinh(z.real) * math.cos(z.imag), math.cosh(z.real) * math.sin(z.imag))


@DeviceFunction
def _cosh(z: Any) -> Any:
    return complex(math.cosh(z.real) * math.cos(z.imag), math.sinh(z.real) * math.sin(z.imag))


@DeviceFunction
def _tanh(z: Any) -> Any:
    """Written with `tanh` and `tan`, it does not overflow as sinh / cosh would."""
    real, imag = math.tanh(z.real), math.tan(z.imag)
    return complex(real, imag) / complex(1, real * imag)


# The inverses are Kahan's, from "Branch Cuts for Complex Elementary Functions". A zero's sign picks the side of a cut.


@DeviceFunction
def _acos(z: Any) -> Any:
    below, above = _sqrt(complex(1 - z.real, -z.imag)), _sqrt(complex(1 + z.real, z.imag))
    real = 2 * math.atan2(below.real, above.real)
    return complex(real, math.asinh(above.real * below.imag - above.imag * below.real))


@DeviceFunction
def _acosh(z: Any) -> Any:
    below, above = _sqrt(complex(z.real - 1, z.imag)), _sqrt(complex(z.real + 1, z.imag))
    real = math.asinh(below.real * above.real + below.imag * above.imag)
    return complex(real, 2 * math.atan2(below.imag, above.real))


@DeviceFunction
def _asin(z: Any) -> Any:
    below, above = _sqrt(complex(1 - z.real, -z.imag)), _sqrt(complex(1 + z.real, z.imag))
    real = math.atan2(z.real, below.real * above.real - below.imag * above.imag)
    return complex(real, math.asinh(below.real * above.imag - below.imag * above.real))


@DeviceFunction
def _atanh(z: Any) -> Any:
    """It is odd, and in the right half of the plane nothing cancels."""
    x, y = abs(z.real), z.imag
    real = math.log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4
    return complex(math.copysign(real, z.real), math.atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2)


@DeviceFunction
def _power(base: Any, exponent: Any) -> Any:
    if exponent == 0 or base == 0:
        return complex(exponent == 0)
    return cmath.exp(exponent * cmath.log(base))


def _turned(z: Complex) -> Complex:
    """i z"""
    return Complex(-z.imag, z.real)


def _turned_back(z: Complex) -> Complex:
    return Complex(z.imag, -z.real)


def _in_float64(function: Callable[..., Any]) -> Callable[..., Any]:
    """An intrinsic that widens its arguments, and narrows the result to the type of the first."""
    inlined = function if isinstance(function, DeviceFunction) else DeviceFunction(function)

    def narrowed(result: Any, like: Complex) -> Any:
        if isinstance(result, tuple):
            return tuple(narrowed(part, like) for part in result)
        if isinstance(result, Complex):
            return to_complex(result, like.type)
        return convert(result, like.type.half) if result.type.is_float else result

    @wraps(inlined.py_func)
    def call(*args: Any) -> Any:
        numbers = [make_complex(x) for x in args]
        wide = (Complex(convert(z.real, COMPLEX128.half), convert(z.imag, COMPLEX128.half)) for z in numbers)
        return narrowed(current_builder().call(inlined, *wide), numbers[0])

    return call


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    cmath.phase: _phase,
    cmath.polar: lambda z: (abs(z), cmath.phase(z)),
    cmath.exp: _exp,
    cmath.log: lambda z, base=None: _log(z) if base is None else _log(z) / _log(base),
    cmath.log10: lambda z: _log(z) / math.log(10),
    cmath.sqrt: _sqrt,
    cmath.sinh: _sinh,
    cmath.cosh: _cosh,
    cmath.tanh: _tanh,
    cmath.sin: lambda z: _turned_back(_sinh(_turned(z))),
    cmath.cos: lambda z: _cosh(_turned(z)),
    cmath.tan: lambda z: _turned_back(_tanh(_turned(z))),
    cmath.acos: _acos,
    cmath.acosh: _acosh,
    cmath.asin: _asin,
    cmath.asinh: lambda z: _turned_back(_asin(_turned(z))),
    cmath.atan: lambda z: _turned_back(_atanh(_turned(z))),
    cmath.atanh: _atanh,
    cmath.isnan: lambda z: math.isnan(z.real) or math.isnan(z.imag),
    cmath.isinf: lambda z: math.isinf(z.real) or math.isinf(z.imag),
    cmath.isfinite: lambda z: math.isfinite(z.real) and math.isfinite(z.imag),
    complex.__pow__: _power,
}
LIBRARY |= {function: _in_float64(formula) for function, formula in _FUNCTIONS.items()}


def _or_if_complex(function: Any, of_complex: Callable[..., Any]) -> Callable[..., Any]:
    of_reals, count = LIBRARY[function], getattr(function, "nin", 2)

    @wraps(of_reals, assigned=())  # Only its parameters are wanted, for errors.
    def call(*args: Any) -> Any:
        is_complex = len(args) == count and any(isinstance(x, Complex) for x in args)
        return (of_complex if is_complex else of_reals)(*args)

    return call


def _number(thing: Any) -> Any:
    if not isinstance(thing, Complex):
        type_of(thing)  # raises unless it is a number
    return thing


def extend_ufuncs() -> None:
    """Let NumPy's functions, which are in `LIBRARY` by now, take complex numbers too."""
    names = ("exp", "log", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "isnan", "isinf", "isfinite")
    versions = {getattr(np, name): LIBRARY[getattr(cmath, name)] for name in names}
    inverses = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    versions |= {getattr(np, f"arc{name}"): LIBRARY[getattr(cmath, f"a{name}")] for name in inverses}
    operators: dict[Any, str] = {
        np.add: "add",
        np.subtract: "sub",
        np.multiply: "mul",
        np.divide: "truediv",
        np.power: "pow",
    }
    operators |= {np.equal: "eq", np.not_equal: "ne", pow: "pow"}
    versions |= {ufunc: partial(complex_binary, name) for ufunc, name in operators.items()}
    versions |= {np.abs: lambda z: current_builder().call(math.hypot, z.real, z.imag), np.negative: Complex.__neg__}
    LIBRARY.update({ufunc: _or_if_complex(ufunc, version) for ufunc, version in versions.items()})
    LIBRARY.update({np.real: lambda z: _number(z).real, np.imag: lambda z: _number(z).imag})
    LIBRARY[np.conjugate] = lambda z: _number(z).conjugate()
    LIBRARY[np.angle] = LIBRARY[cmath.phase]
