"""Numba's signatures, such as "void(float32[:, ::1], int32)", given as text or built from type objects.

Types are inferred at launch, so a signature is never needed. If there are some, a launch takes the one that fits
best: its arrays must match, and its numbers are converted.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusim.cuda.compiler.overloads import Conversion, best_overloads, conversion
from gpusim.cuda.compiler.parameters import tuple_like
from gpusim.cuda.compiler.types import COMPLEX64, COMPLEX128, SCALARS, Type, is_complex, named_type
from gpusim.cuda.compiler.values import typed_constant
from gpusim.diagnostics import ArgumentError
from gpusim.numerics.formats import DType
from gpusim.runtime.arrays import as_array


@dataclass(frozen=True)
class Signature:
    """The declared types of a function's result and parameters: ours, or Numba's own objects."""

    return_type: Any
    args: tuple[Any, ...]


class NumbaType:
    """Any type in a signature."""


@dataclass(frozen=True)
class ArrayType(NumbaType):
    """The type of an array in a signature, such as `float32[:, ::1]`. The `::1` marks the contiguous axis."""

    dtype: Any
    ndim: int
    layout: str
    """C or F if it must be contiguous, and otherwise A."""

    def __repr__(self) -> str:
        contiguous_axis = {"C": self.ndim - 1, "F": 0}.get(self.layout)
        axes = ["::1" if axis == contiguous_axis else ":" for axis in range(self.ndim)]
        return f"{self.dtype}[{', '.join(axes)}]"


@dataclass(frozen=True)
class TupleType(NumbaType):
    """The type of a tuple in a signature."""

    types: tuple[Any, ...]

    def __call__(self, *args: Any) -> Signature:
        return Signature(self, args)

    def __repr__(self) -> str:
        return f"Tuple({', '.join(map(str, self.types))})"


@dataclass(frozen=True)
class ScalarType(NumbaType):
    """As in Numba, `float32(x)` converts, `float32[:]` is an array's type, and `float32(int32)` is a signature."""

    kernel_type: Type

    @property
    def dtype(self) -> DType:
        return self.kernel_type.dtype

    @property
    def name(self) -> str:
        return str(self.kernel_type)

    @property
    def bitwidth(self) -> int:
        return 8 * self.kernel_type.size

    @property
    def underlying_float(self) -> ScalarType:
        return ScalarType(self.kernel_type.half)

    def __getitem__(self, axes: Any) -> ArrayType:
        steps = [axis.step for axis in (axes if isinstance(axes, tuple) else (axes,))]
        if steps[-1] == 1:
            return ArrayType(self, len(steps), "C")
        return ArrayType(self, len(steps), "F" if steps[0] == 1 else "A")

    def __call__(self, *args: Any) -> Any:
        if all(isinstance(arg, NumbaType) for arg in args):
            return Signature(self, args)
        return self.dtype.type(*args)

    def __repr__(self) -> str:
        return self.name


def void(*args: Any) -> Signature:
    return Signature(None, args)


# What the names in a signature mean: `float32`, its short form `f4`, and Numba's aliases.
_NUMBERS = (*SCALARS, COMPLEX64, COMPLEX128)
TYPE_NAMES: dict[str, Any] = {str(type): ScalarType(type) for type in _NUMBERS}
TYPE_NAMES |= {f"{type.dtype.kind}{type.size}": ScalarType(type) for type in _NUMBERS if type.name != "bf16"}
_ALIASES = {
    "bool": ("boolean", "bool_"),
    "uint8": ("byte",),
    "int16": ("short",),
    "uint16": ("ushort",),
    "int32": ("intc",),
    "uint32": ("uintc",),
    "int64": ("intp", "int_", "long_", "longlong"),
    "uint64": ("uintp", "uint", "ulong", "ulonglong"),
    "float64": ("double",),
}
TYPE_NAMES |= {alias: TYPE_NAMES[name] for name, aliases in _ALIASES.items() for alias in aliases}
TYPE_NAMES |= {"void": void, "none": void}
TYPE_NAMES |= {
    "Tuple": lambda types: TupleType(tuple(types)),
    "UniTuple": lambda type, count: TupleType((type,) * count),
}


def parse_signatures(given: Any) -> list[Signature]:
    """From one signature, a list of them, or None."""
    if given is None:
        return []
    if isinstance(given, list):
        return [_parse(one) for one in given]
    return [_parse(given)]


def _parse(given: Any) -> Signature:
    help = 'write it like "void(float32[:], int32)", or leave it out'
    try:
        found = eval(given, {"__builtins__": {}}, TYPE_NAMES) if isinstance(given, str) else given
    except (NameError, SyntaxError, TypeError, AttributeError) as error:
        raise ArgumentError(f"cannot read the signature {given!r} ({error}); {help}") from None
    found = found() if found is void else found
    args: Any = getattr(found, "args", found)  # a bare tuple of types is a signature too
    if not isinstance(args, tuple):
        raise ArgumentError(f"{given!r} is neither a function nor a signature; {help}")
    signature = Signature(getattr(found, "return_type", None), args)
    for declared in signature.args:
        if not _is_supported(declared):
            raise ArgumentError(
                f"a signature takes numbers, records, and arrays and tuples of them, not {declared}; {help}"
            )
    return signature


def _is_supported(declared: Any) -> bool:
    if isinstance(declared, TupleType):
        return all(map(_is_supported, declared.types))
    return bool(named_type(declared.dtype if hasattr(declared, "layout") else declared))


def typeof(value: Any) -> Any:
    """As in Numba, a Python int is an int64. None for something that no signature can name."""
    if isinstance(value, tuple):
        return TupleType(tuple(map(typeof, value)))
    if (array := as_array(value, "the argument")) is not None:
        layout = "C" if array.flags.c_contiguous else "F" if array.flags.f_contiguous else "A"
        return ArrayType(from_dtype(array.dtype), array.ndim, layout)
    if isinstance(value, int | float | complex | np.generic) and (type := named_type(np.asarray(value).dtype)):
        return ScalarType(type)
    return None


def from_dtype(dtype: Any) -> ScalarType:
    if (type := named_type(np.dtype(dtype))) is None:
        raise ArgumentError(f"kernels have no type for the dtype {dtype}; use numbers or records")
    return ScalarType(type)


def best_signatures(name: str, signatures: list[Signature], arguments: dict[str, Any]) -> list[Signature]:
    """Those that the arguments convert to best. Among equals, one that cuts no float to an integer comes first."""
    for signature in signatures:
        if len(signature.args) != len(arguments):
            raise ArgumentError(
                f"`{name}` has {len(arguments)} parameters, but its signature has {len(signature.args)}"
            )
    given = [typeof(value) for value in arguments.values()]
    rated = [(each, list(map(_conversion, arguments.values(), given, each.args))) for each in signatures]
    if best := best_overloads(rated):
        return sorted(best, key=lambda signature: sum(map(_changes_kind, given, signature.args)))
    first, needed = rated[0]
    position = needed.index(None)
    mismatch = _mismatch(given[position], first.args[position])
    raise ArgumentError(
        f"`{list(arguments)[position]}` is {mismatch}, but is declared {first.args[position]}; "
        f"convert it, or drop the signature of `{name}`"
    )


def _changes_kind(given: Any, declared: Any) -> bool:
    source, target = named_type(given), named_type(declared)
    return bool(source and target and source.is_integer != target.is_integer)


def _conversion(value: Any, given: Any, declared: Any) -> Conversion | None:
    if isinstance(declared, TupleType):
        if not isinstance(given, TupleType) or len(given.types) != len(declared.types):
            return None
        needed = list(map(_conversion, value, given.types, declared.types))
        return None if None in needed else max(filter(None, needed), default=Conversion.EXACT)
    if not hasattr(declared, "layout"):
        source, target = named_type(given), named_type(declared)
        if source is None or target is None or source.dtype.names or target.dtype.names:
            return Conversion.EXACT if source == target else None
        return conversion(source, target)
    array = as_array(value, "the argument")
    if array is None or (named_type(array.dtype), array.ndim) != (named_type(declared.dtype), declared.ndim):
        return None
    if given.layout == declared.layout:
        return Conversion.EXACT
    fits = {"C": array.flags.c_contiguous, "F": array.flags.f_contiguous}.get(declared.layout, True)
    return Conversion.SAFE if fits else None


def _mismatch(given: Any, declared: Any) -> str:
    """What an argument is, in the respect in which it differs from its declared type."""
    if not hasattr(declared, "layout"):
        return "not a number" if named_type(declared) and not named_type(given) else f"of type {given}"
    if not isinstance(given, ArrayType):
        return "not an array"
    if (named_type(given.dtype), given.ndim) != (named_type(declared.dtype), declared.ndim):
        return f"a {given.ndim}-dimensional array of {given.dtype}"
    return f"not {declared.layout}-contiguous"


def conformed(arguments: dict[str, Any], signature: Signature) -> dict[str, Any]:
    """The arguments, with the numbers converted to the types of a signature that they match."""
    return dict(zip(arguments, map(converted, arguments.values(), signature.args)))


def converted(value: Any, declared: Any) -> Any:
    if isinstance(declared, TupleType):
        return tuple_like(value, list(map(converted, value, declared.types)))
    scalar = named_type(declared)
    if scalar is None or scalar.dtype.names:
        return value
    return scalar.dtype.type(value) if is_complex(scalar) else typed_constant(value, scalar)
