"""Numba's signatures, such as "void(float32[:, ::1], int32)", given as text or built from type objects.

Types are inferred at launch, so a signature is never needed. If there is one, arrays are checked against it and
numbers are converted to it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gpusim.cuda.compiler.types import SCALARS, Type, constant_type, named_type
from gpusim.cuda.compiler.values import typed_constant
from gpusim.diagnostics import ArgumentError
from gpusim.numerics.formats import DType
from gpusim.runtime.arrays import as_array


@dataclass(frozen=True)
class Signature:
    """The declared types of a function's result and parameters: ours, or Numba's own objects."""

    return_type: Any
    args: tuple[Any, ...]


@dataclass(frozen=True)
class ArrayType:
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
class ScalarType:
    """As in Numba, `float32(x)` converts, `float32[:]` is an array's type, and `float32(int32)` is a signature."""

    kernel_type: Type

    @property
    def dtype(self) -> DType:
        return self.kernel_type.dtype

    def __getitem__(self, axes: Any) -> ArrayType:
        steps = [axis.step for axis in (axes if isinstance(axes, tuple) else (axes,))]
        if steps[-1] == 1:
            return ArrayType(self, len(steps), "C")
        return ArrayType(self, len(steps), "F" if steps[0] == 1 else "A")

    def __call__(self, *args: Any) -> Any:
        if all(isinstance(arg, ScalarType | ArrayType) for arg in args):
            return Signature(self, args)
        return self.dtype.type(*args)

    def __repr__(self) -> str:
        return str(self.kernel_type)


def void(*args: Any) -> Signature:
    return Signature(None, args)


# What the names in a signature mean: `float32`, its short form `f4`, and Numba's aliases.
TYPE_NAMES: dict[str, Any] = {str(type): ScalarType(type) for type in SCALARS}
TYPE_NAMES |= {f"{type.dtype.kind}{type.size}": ScalarType(type) for type in SCALARS if type.name != "bf16"}
_ALIASES = {
    "bool": ("boolean", "bool_"),
    "uint8": ("byte",),
    "int32": ("intc",),
    "uint32": ("uintc",),
    "int64": ("intp", "int_"),
    "uint64": ("uintp", "uint"),
    "float64": ("double",),
}
TYPE_NAMES |= {alias: TYPE_NAMES[name] for name, aliases in _ALIASES.items() for alias in aliases}
TYPE_NAMES |= {"void": void, "none": void}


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
        if not named_type(declared.dtype if hasattr(declared, "layout") else declared):
            raise ArgumentError(f"a signature takes real numbers and arrays of them, not {declared}; {help}")
    return signature


def conform_arguments(name: str, signatures: list[Signature], arguments: dict[str, Any]) -> dict[str, Any]:
    """Find the first signature that the arguments match, and return them with the numbers converted to its types."""
    complaints: list[str] = []
    for signature in signatures:
        if len(signature.args) != len(arguments):
            raise ArgumentError(
                f"`{name}` has {len(arguments)} parameters, but its signature has {len(signature.args)}"
            )
        declared = dict(zip(arguments, signature.args))
        mismatches = [_mismatch(key, value, declared[key]) for key, value in arguments.items()]
        if not any(mismatches):
            return {key: _converted(value, declared[key]) for key, value in arguments.items()}
        complaints += [mismatch for mismatch in mismatches if mismatch]
    raise ArgumentError(f"{complaints[0]}; convert it, or drop the signature of `{name}`")


def _converted(value: Any, declared: Any) -> Any:
    scalar = named_type(declared)
    return typed_constant(value, scalar) if scalar else value


def _mismatch(name: str, value: Any, declared: Any) -> str:
    """Why `value` does not match its declared type, or "" if it does."""
    array = as_array(value, name)
    if not hasattr(declared, "layout"):
        return "" if constant_type(value) else f"`{name}` is not a number, but is declared {declared}"
    if array is None:
        return f"`{name}` is not an array, but is declared {declared}"
    if named_type(array.dtype) != named_type(declared.dtype) or array.ndim != declared.ndim:
        return f"`{name}` is a {array.ndim}-dimensional array of {array.dtype}, but is declared {declared}"
    if not {"C": array.flags.c_contiguous, "F": array.flags.f_contiguous}.get(declared.layout, True):
        return f"`{name}` is not {declared.layout}-contiguous, but is declared {declared}"
    return ""
