"""How arguments reach a kernel. An array is a pointer, then its extents, then its strides in bytes."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusim.cuda.compiler.arrays import Array
from gpusim.cuda.compiler.builder import building, identifier
from gpusim.cuda.compiler.types import BOOL, S32, S64, U32, U64, Problem, Type, constant_type, named_type
from gpusim.cuda.compiler.values import Value, compute, convert
from gpusim.diagnostics import ArgumentError
from gpusim.ptx.ir import Address, SourceName, Symbol, Variable
from gpusim.runtime.arrays import DeviceMemory, Named, as_array


@dataclass(frozen=True)
class ArrayKind:
    type: Type
    ndim: int
    contiguous: bool


@dataclass(frozen=True)
class Constant:
    """An argument that is compiled in: None, a string, a complex number, a type, a function or a layout."""

    value: Hashable


@dataclass(frozen=True)
class TupleKind:
    items: tuple[Kind, ...]
    cls: type
    """`tuple`, or a named tuple's class."""


Kind = Type | ArrayKind | Constant | TupleKind
"""What a kernel is compiled for."""


def lower(name: str, value: Any, out: list[bytes | Named]) -> Kind:
    """Append an argument's PTX parameters to `out`."""
    if isinstance(value, tuple):
        items = tuple(lower(f"{name}[{index}]", item, out) for index, item in enumerate(value))
        return TupleKind(items, value.__class__)
    if (array := as_array(value, name)) is not None:
        if (type := named_type(array.dtype)) is None:
            raise ArgumentError(f"`{name}` has dtype {array.dtype}; kernels take bool, integers and real floats")
        if max((*array.shape, *map(abs, array.strides)), default=0) >= 2**31:
            raise ArgumentError(f"`{name}` has an extent or a stride beyond int32; give it more axes, or split it")
        kind = ArrayKind(type, array.ndim, array.flags.c_contiguous)
        numbers = array.shape + (array.strides[:-1] if kind.contiguous else array.strides)
        out += [Named(name, array), *(number.to_bytes(4, "little", signed=True) for number in numbers)]
        return kind
    try:
        type = constant_type(value)
    except Problem as problem:
        raise ArgumentError(f"`{name}`: {problem.message}; {problem.help}") from None
    if type:
        out.append(np.array(value, type.dtype).tobytes())
        return type
    is_layout = value.__class__.__module__.startswith("gpusim.layout")
    if isinstance(value, Hashable) and (
        value is None or callable(value) or isinstance(value, str | np.dtype | complex) or is_layout
    ):
        return Constant(value)
    raise ArgumentError(f"`{name}` is a {value.__class__.__name__}; kernels take arrays, numbers and tuples of those")


def _parameter(name: str, type: Type) -> Value:
    builder = building()
    params = builder.function.params
    params.append(Variable(f"{identifier(name)}_param{len(params)}", "param", type.stored_as, (), builder.place))
    builder.function.source_names[params[-1].name] = SourceName(name, type.name)
    held = U32 if type == BOOL else type
    return convert(compute(f"ld.param.{type.stored_as}", held, Address(Symbol(params[-1].name))), type)


def declare(name: str, kind: Kind) -> Any:
    """The kernel's side of `lower`."""
    if isinstance(kind, TupleKind):
        return tuple_like(kind.cls, [declare(f"{name}[{index}]", item) for index, item in enumerate(kind.items)])
    if isinstance(kind, Constant):
        return kind.value
    if isinstance(kind, Type):
        return _parameter(name, kind)
    base = compute("cvta.to.global.u64", S64, _parameter(name, U64).register)
    shape = tuple(_parameter(f"{name}_extent", S32) for _ in range(kind.ndim))
    given = kind.ndim - (kind.contiguous and kind.ndim > 0)
    strides = (*(_parameter(f"{name}_stride", S32) for _ in range(given)), kind.type.size)[: kind.ndim]
    return Array(name, "global", kind.type, base, shape, strides, contiguous=kind.contiguous)


def tuple_like(like: Any, items: list[Any]) -> Any:
    """A named tuple if `like` is one, or the class of one."""
    return getattr(like, "_make", tuple)(items)


def is_host_array(thing: Any) -> bool:
    return isinstance(thing, np.ndarray | DeviceMemory)


def captured(name: str, array: Any) -> Any:
    """An array from the kernel's surroundings. A NumPy array is frozen now; a device array stays live."""
    builder = building()
    if id(array) not in builder.once:
        kept = array
        if isinstance(array, np.ndarray):
            kept = array.copy()
            kept.flags.writeable = False
        with builder.filling(builder.prologue, builder.function.place):
            builder.once[id(array)] = declare(name, lower(name, kept, [])), array
        builder.captured.append((name, kept))
    return builder.once[id(array)][0]
