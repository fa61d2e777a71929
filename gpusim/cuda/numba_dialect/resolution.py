"""The type that Numba gives a number, the type of a variable where paths join, and the choice of a signature."""

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any, TypeAlias

import numpy as np

from gpusim.cuda.compiler.complex_numbers import Complex, to_complex
from gpusim.cuda.compiler.overloads import Conversion, best_overloads, conversion
from gpusim.cuda.compiler.types import (
    BF16,
    BOOL,
    COMPLEX64,
    COMPLEX128,
    F16,
    F32,
    F64,
    S64,
    UNKNOWN,
    Problem,
    Type,
    element_type,
    is_complex,
)
from gpusim.cuda.compiler.values import Value, convert, type_of, typed_constant

Parameters: TypeAlias = tuple[Type, ...]
"""The types that one signature takes."""

SIGNED, UNSIGNED = ([Type(f"{kind}{bits}") for bits in (8, 16, 32, 64)] for kind in "su")
HALVES, REALS, COMPLEXES = [F16, BF16], [F32, F64], [COMPLEX64, COMPLEX128]


def numba_type(number: Any) -> Type:
    if isinstance(number, Complex):
        return number.type
    type = type_of(number)
    if type == UNKNOWN or not type.weak:
        return type
    return F64 if type.is_float else S64


def unified(types: Sequence[Type]) -> Type:
    """NumPy's promotion of arrays, from the smallest type up. So an int32 and a float32 give a float64."""
    known = sorted((type for type in types if type != UNKNOWN), key=lambda type: type.size)
    return reduce(_unified_pair, known) if known else UNKNOWN


def _unified_pair(a: Type, b: Type) -> Type:
    if a == b:
        return a
    if a.is_pair or b.is_pair:
        raise Problem(f"cannot mix {a} and {b}", "convert the halves one at a time")
    a, b = (F32 if type == BF16 else type for type in (a, b))
    return element_type(np.promote_types(a.dtype, b.dtype))


def alike(count: int, types: Sequence[Type]) -> list[Parameters]:
    """For each type, the signature that takes `count` numbers of it."""
    return [(type,) * count for type in types]


def resolve(what: str, signatures: Sequence[Parameters], args: Sequence[Any], unsafe: bool = True) -> Parameters:
    """The signature that `args` convert to best; of equals, the first. Some allow no `unsafe` conversion."""
    given = tuple(BOOL if type == UNKNOWN else type for type in map(numba_type, args))
    return _resolved(what, tuple(signatures), given, unsafe)


@cache
def _resolved(what: str, signatures: tuple[Parameters, ...], given: Parameters, unsafe: bool) -> Parameters:
    rated = [(wanted, list(map(conversion, given, wanted))) for wanted in signatures if len(wanted) == len(given)]
    best = best_overloads([(wanted, needed) for wanted, needed in rated if unsafe or Conversion.UNSAFE not in needed])
    if not best:
        offered = ", ".join(f"({', '.join(map(str, wanted))})" for wanted in signatures[:4])
        message = f"{what} does not take ({', '.join(map(str, given))})"
        raise Problem(message, f"convert the operands: it takes the likes of {offered}")
    return best[0]


def cast(number: Any, type: Type) -> Any:
    """A constant stays one. An int64 or a float64 is then Python's own number, as a literal is."""
    if is_complex(type):
        return to_complex(number, type)
    if isinstance(number, Value):
        return convert(number, type)
    type_of(number)  # raises unless it is a number
    constant = typed_constant(number, type)
    return constant.item() if type in (BOOL, S64, F64) else constant


def is_unknown(*things: Any) -> bool:
    return any(isinstance(thing, Value) and thing.type == UNKNOWN for thing in things)
