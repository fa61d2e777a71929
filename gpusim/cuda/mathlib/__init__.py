"""`math.*` and NumPy's scalar functions, made of PTX instructions so that the simulator and a GPU agree bit for bit.

Most are written once, for float64, and narrower floats are widened on the way in. They are plain Python that computes
on run-time values, so each operator emits an instruction. They cannot use `if` on such a value: they compute the usual
case, and then patch in the special ones (zero, infinity, NaN) with `select`.

This module enters them in `LIBRARY`; the algorithms are in the modules beside it.
"""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce, wraps
from typing import Any

import numpy as np

from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.operators import binary, min_or_max, result_type, select, unary
from gpusim.cuda.compiler.registry import LIBRARY, implements
from gpusim.cuda.compiler.types import F32, F64, WEAK_FLOAT, Problem, Type, common_type
from gpusim.cuda.compiler.values import Value, convert, halves, pair, truth, type_of
from gpusim.cuda.jit import DeviceFunction
from gpusim.cuda.mathlib import complexes, exponentials, floats, special, trigonometry

MathFunction = Callable[..., Any]


def _float_type(args: tuple[Any, ...]) -> Type:
    return reduce(common_type, map(type_of, args), WEAK_FLOAT)


def _narrowed(result: Any, type: Type) -> Any:
    """`result`, with every float in it converted back to `type`."""
    if isinstance(result, tuple):
        return tuple(_narrowed(part, type) for part in result)
    return convert(result, type) if type_of(result).is_float else result


def _on_floats(double: MathFunction, single: MathFunction | None = None, single_works_in: Type = F32) -> MathFunction:
    """Make a function of floats take any numbers, and give its result their common float type.

    `double` works on float64. If there is a cheaper version for float32 and the 16-bit floats, it is `single`, and
    its arguments are converted to `single_works_in`.
    """

    @wraps(double)
    def apply(*args: Any) -> Any:
        type = _float_type(args)
        if type.is_pair:
            low, high = map(apply, *(halves(convert(x, type)) for x in args))
            if not isinstance(low, Value) or low.type != type.half:
                raise Problem(f"this function does not take a {type}", "call it on each half, `.x` and `.y`")
            return pair(low, high, type)
        if single and type.size < 8:
            function, working_type = single, single_works_in
        else:
            function, working_type = double, F64
        widened = []
        for x in args:
            # A float literal is first rounded to the common type, as it would be for an operator.
            rounded = convert(x, type) if type_of(x).is_float else x
            widened.append(convert(rounded, working_type))
        with current_builder().library_code():
            return _narrowed(function(*widened), type)

    return apply


def _native(function: MathFunction) -> MathFunction:
    """For a function that works on float32 as well as on float64, so that a float32 need not be widened."""
    return _on_floats(function, function)


def _rounding(mode: str) -> MathFunction:
    """`floor` and its relatives, by PTX's rounding `mode`. As in Numba, a float stays a float."""
    round_float = _native(lambda x: floats.round_to_integer(mode, x))
    return lambda x: round_float(x) if type_of(x).is_float else x


# The functions that have only a float64 version, under the name that they have in `math`.
_FLOAT64_ONLY = {
    exponentials: "expm1 log log2 log10 log1p cbrt sinh cosh tanh asinh acosh atanh",
    trigonometry: "sin cos tan asin acos atan atan2",
    special: "erf erfc gamma lgamma",
    floats: "hypot fmod remainder frexp modf",
}
_MATH: dict[str, MathFunction] = {
    **{name: _on_floats(getattr(module, name)) for module, names in _FLOAT64_ONLY.items() for name in names.split()},
    # The lambda hides the further parameters of `exp` from kernels.
    "exp": _on_floats(lambda x: exponentials.exp(x), exponentials.exp_f32),
    "exp2": _on_floats(exponentials.exp2, exponentials.exp2_f32),
    "pow": _on_floats(exponentials.power, exponentials.pow_f32, F64),
    "sqrt": _native(floats.sqrt),
    "fabs": _native(lambda x: abs(x)),
    "copysign": _native(floats.copysign),
    "degrees": _on_floats(lambda x: x * (180 / math.pi)),
    "radians": _on_floats(lambda x: x * (math.pi / 180)),
    "isnan": _native(lambda x: floats.has_property("notanumber", x)),
    "isinf": _native(lambda x: floats.has_property("infinite", x)),
    "isfinite": _native(lambda x: floats.has_property("finite", x)),
    "floor": _rounding("rmi"),
    "ceil": _rounding("rpi"),
    "trunc": _rounding("rzi"),
}
_NOT_IN_NUMPY = ("erf", "erfc", "gamma", "lgamma", "remainder", "fmod", "pow")  # or not with the same meaning
for _name, _function in _MATH.items():
    LIBRARY[getattr(math, _name)] = _function
    if _name not in _NOT_IN_NUMPY:
        LIBRARY[getattr(np, _name)] = _function
LIBRARY |= {np.rad2deg: _MATH["degrees"], np.deg2rad: _MATH["radians"], np.rint: _rounding("rni")}
LIBRARY |= {np.round: LIBRARY[np.rint], np.signbit: _native(floats.signbit)}


@implements(math.ldexp, np.ldexp)
def _ldexp(x: Any, exponent: Any) -> Any:
    if type_of(exponent).is_float:
        raise Problem("the exponent of `ldexp` must be an integer", "convert it with `int(...)`")
    return _on_floats(lambda x: floats.ldexp(x, exponent))(x)


@implements(math.nextafter, np.nextafter)
def _nextafter(x: Any, towards: Any) -> Any:
    type = _float_type((x, towards))
    return convert(floats.nextafter(convert(x, type), convert(towards, type)), type)


@implements(np.fmod)
def _fmod(a: Any, b: Any) -> Any:
    if result_type(a, b).is_float:
        return _MATH["fmod"](a, b)
    rest = binary("mod", unary("abs", a), unary("abs", b))
    return select(binary("lt", a, 0), -rest, rest)


@implements(divmod, np.divmod)
def _divmod(a: Any, b: Any) -> Any:
    if result_type(a, b).is_float:
        return _on_floats(floats.floor_divmod)(a, b)
    return binary("floordiv", a, b), binary("mod", a, b)


@DeviceFunction
def _integer_power(base: Any, exponent: Any, result: Any) -> Any:
    """Exponentiation by squaring. `result` starts as 1, in the type of `base`.

    A type cannot depend on a run-time sign, so the result is an integer even for a negative exponent.
    """
    if exponent < 0:  # the power is a fraction, which truncates to 0, unless the base is 1 or -1
        return (base if exponent & 1 else result) if abs(base) == 1 else 0
    while exponent:
        if exponent & 1:
            result *= base
        base *= base
        exponent >>= 1
    return result


@implements(pow, np.power, operator.pow)
def _pow(base: Any, exponent: Any) -> Any:
    type = result_type(base, exponent)
    if type.is_float or not isinstance(exponent, Value):
        return binary("pow", base, exponent)
    return current_builder().call(_integer_power, convert(base, type), exponent, convert(1, type))


def _min_or_max_with_nan(opcode: str, a: Any, b: Any) -> Any:
    """NumPy's `minimum` or `maximum`, which give NaN if either operand is NaN. A plain `min` gives the other one."""
    type = result_type(a, b)
    if not type.is_float:
        return min_or_max(opcode, convert(a, type), b)
    if type.name != "f64":
        return min_or_max(f"{opcode}.NaN", convert(a, type), b)
    # The instruction has no `.NaN` for float64.
    either_is_nan = binary("or_", binary("ne", a, a), binary("ne", b, b))
    return select(either_is_nan, math.nan, min_or_max(opcode, a, b))


@implements(np.clip)
def _clip(x: Any, lowest: Any, highest: Any) -> Any:
    return _min_or_max_with_nan("min", _min_or_max_with_nan("max", x, lowest), highest)


@implements(np.sign)
def _sign(x: Any) -> Any:
    is_positive = binary("gt", x, 0)
    is_negative = binary("lt", x, 0)
    zero_or_nan = unary("abs", x)
    return select(is_positive, 1, select(is_negative, -1, zero_or_nan))


_BINARY_UFUNCS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.mod,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and_": np.bitwise_and,
    "or_": np.bitwise_or,
    "xor": np.bitwise_xor,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_UNARY_UFUNCS: dict[str, Any] = {
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.abs,
    "invert": np.invert,
    "not_": np.logical_not,
}
for _name, _ufunc in _BINARY_UFUNCS.items():
    implements(getattr(operator, _name), _ufunc)(partial(binary, _name))
for _name, _ufunc in _UNARY_UFUNCS.items():
    implements(getattr(operator, _name), _ufunc)(partial(unary, _name))
LIBRARY |= {
    np.minimum: partial(_min_or_max_with_nan, "min"),
    np.maximum: partial(_min_or_max_with_nan, "max"),
    np.fmin: partial(min_or_max, "min"),
    np.fmax: partial(min_or_max, "max"),
    np.square: lambda x: binary("mul", x, x),
    np.reciprocal: lambda x: binary("truediv", 1, x),
    np.logical_and: lambda a, b: binary("and_", truth(a), truth(b)),
    np.logical_or: lambda a, b: binary("or_", truth(a), truth(b)),
    np.logical_xor: lambda a, b: binary("xor", truth(a), truth(b)),
    np.where: select,
}
complexes.extend_ufuncs()
