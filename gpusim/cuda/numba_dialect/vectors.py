"""Numba's vector types, such as `cuda.float32x4` or `cuda.float4`, and its loads and stores with cache hints.

A vector is a named tuple of numbers, with the fields `x`, `y`, `z` and `w`.
"""

from collections import namedtuple
from collections.abc import Callable
from itertools import product
from typing import Any

from gpusim.cuda.compiler.types import Problem, Type, element_type
from gpusim.cuda.memory import element_at
from gpusim.cuda.numba_dialect.resolution import cast

_C_NAMES = {
    "int8": ["char"],
    "int16": ["short"],
    "int32": ["int"],
    "int64": ["long", "longlong"],
    "uint8": ["uchar"],
    "uint16": ["ushort"],
    "uint32": ["uint"],
    "uint64": ["ulong", "ulonglong"],
    "float32": ["float"],
    "float64": ["double"],
}
_VECTORS = {count: namedtuple(f"vector{count}", list("xyzw"[:count])) for count in (1, 2, 3, 4)}


def _constructor(type: Type, count: int) -> Callable[..., Any]:
    def make(*parts: Any) -> Any:
        """Each part is a number or a shorter vector."""
        numbers = [number for part in parts for number in (part if isinstance(part, tuple) else (part,))]
        if len(numbers) != count:
            raise Problem(f"a {type}x{count} has {count} numbers, not {len(numbers)}", "give one for each")
        return _VECTORS[count](*(cast(number, type) for number in numbers))

    return make


def _load(array: Any, i: Any) -> Any:
    return element_at(array, i)[()]


def _store(array: Any, i: Any, value: Any) -> None:
    element_at(array, i)[()] = value


# A cache hint changes no result.
MEMBERS: dict[str, Any] = {f"ld{hint}": _load for hint in ("ca", "cg", "cs", "lu", "cv")}
MEMBERS |= {f"st{hint}": _store for hint in ("cg", "cs", "wb", "wt")}
for (_name, _aliases), _count in product(_C_NAMES.items(), _VECTORS):
    _spellings = [f"{_name}x{_count}", *(f"{alias}{_count}" for alias in _aliases)]
    MEMBERS |= dict.fromkeys(_spellings, _constructor(element_type(_name), _count))
