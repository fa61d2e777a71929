"""`cuda.fp16` and `cuda.libdevice`: Numba's names for arithmetic in one fixed type."""

import math
import operator
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpusim.cuda import numbers
from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.types import F16, F32, F64, S32, S64, U32, Type
from gpusim.cuda.compiler.values import bit_cast, compute, convert
from gpusim.cuda.mathlib.constants import LN2, LOG2_E
from gpusim.cuda.mathlib.floats import float_instruction


def _with_type(type: Type, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with all its arguments converted to `type` first."""

    def converting(*args: Any) -> Any:
        return current_builder().call(function, *(convert(arg, type) for arg in args))

    return converting


def _rsqrt(x: Any) -> Any:
    wide = convert(x, F64 if x.type == F64 else F32)
    return convert(1 / current_builder().call(math.sqrt, wide), x.type)


def _exp10(x: Any) -> Any:
    return 10**x


def cbrt(x: Any) -> Any:
    return current_builder().call(math.cbrt, x)


def _sincos(x: Any) -> Any:
    return current_builder().call(math.sin, x), current_builder().call(math.cos, x)


def _approximate(opcode: str, x: Any) -> Any:
    return float_instruction(f"{opcode}.approx", x)


# The functions that both namespaces have, then those of `fp16` alone, then those of `libdevice` alone.
_COMMON: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("sin", "cos", "tanh", "log", "log2", "log10", "exp", "exp2", "sqrt")},
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "rint": np.rint,
    "exp10": _exp10,
    "rsqrt": _rsqrt,
    "fma": numbers.fma,
}
_FP16_ONLY: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "neg", "abs", "eq", "ne", "lt", "le", "gt", "ge")
    },
    "div": operator.truediv,
    "max": max,
    "min": min,
    "rcp": np.reciprocal,
}
_LIBDEVICE_ONLY: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh")},
    **{name: getattr(math, name) for name in ("acosh", "atanh", "expm1", "log1p", "pow", "cbrt", "hypot", "erf")},
    **{name: getattr(math, name) for name in ("erfc", "lgamma", "fabs", "fmod", "remainder", "copysign", "nextafter")},
    "tgamma": math.gamma,
    "fmin": min,
    "fmax": max,
    "frexp": math.frexp,
    "sincos": _sincos,
}

fp16 = SimpleNamespace(**{f"h{name}": _with_type(F16, function) for name, function in (_COMMON | _FP16_ONLY).items()})

# As in C, `sin` takes a float64 and `sinf` a float32; `popc` takes an int32 and `popcll` an int64.
libdevice = SimpleNamespace(
    **{name: _with_type(F64, function) for name, function in (_COMMON | _LIBDEVICE_ONLY).items()},
    **{f"{name}f": _with_type(F32, function) for name, function in (_COMMON | _LIBDEVICE_ONLY).items()},
    **{name: _with_type(S32, getattr(numbers, name)) for name in ("popc", "clz", "ffs", "brev")},
    **{f"{name}ll": _with_type(S64, getattr(numbers, name)) for name in ("popc", "clz", "ffs", "brev")},
    fast_sinf=_with_type(F32, partial(_approximate, "sin")),
    fast_cosf=_with_type(F32, partial(_approximate, "cos")),
    fast_log2f=_with_type(F32, partial(_approximate, "lg2")),
    fast_fdividef=_with_type(F32, lambda a, b: float_instruction("div.approx", a, b)),
    fast_expf=_with_type(F32, lambda x: _approximate("ex2", x * LOG2_E)),
    fast_logf=_with_type(F32, lambda x: _approximate("lg2", x) * LN2),
    saturatef=_with_type(F32, lambda x: compute("cvt.sat.f32.f32", F32, x.register)),
    mulhi=_with_type(S32, lambda a, b: compute("mul.hi.s32", S32, a.register, b.register)),
    umulhi=_with_type(U32, lambda a, b: compute("mul.hi.u32", U32, a.register, b.register)),
    float_as_int=_with_type(F32, lambda x: bit_cast(x, S32)),
    int_as_float=_with_type(S32, lambda x: bit_cast(x, F32)),
    double_as_longlong=_with_type(F64, lambda x: bit_cast(x, S64)),
    longlong_as_double=_with_type(S64, lambda x: bit_cast(x, F64)),
)
