"""The calling convention: how a launch's arguments become a kernel's PTX parameters.

A number is one parameter, and a tuple is its items in order. An array is a pointer, then its extents, then its strides
in bytes; a contiguous array omits its last stride, which is the element's size. `pack_argument` is the host's side of
this, and `declare_parameter` the kernel's.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from gpusim.cuda.compiler.arrays import KernelArray
from gpusim.cuda.compiler.builder import current_builder, identifier
from gpusim.cuda.compiler.complex_numbers import Complex
from gpusim.cuda.compiler.structs import Record, as_record_array
from gpusim.cuda.compiler.types import BOOL, S32, S64, U32, U64, Problem, Type, constant_type, named_type
from gpusim.cuda.compiler.values import Value, compute, convert, known_non_negative
from gpusim.diagnostics import ArgumentError
from gpusim.machine.tensor_map import MAP_BYTES, USED_BYTES, decode
from gpusim.ptx.ir import Address, SourceName, Symbol, Variable
from gpusim.runtime.arrays import DeviceMemory, Named, as_array, mapped_tensor, named


@dataclass(frozen=True)
class ArrayArgument:
    """An array argument. Its shape and strides are not part of its type: they are passed at each launch."""

    type: Type
    ndim: int
    contiguous: bool


@dataclass(frozen=True)
class ConstantArgument:
    """An argument that is compiled in: None, a string, a type, a function or a layout."""

    value: Hashable


@dataclass(frozen=True)
class TupleArgument:
    """A tuple argument: the type of each item."""

    items: tuple[ArgumentType, ...]
    cls: type
    """`tuple`, a named tuple's class, or `Complex`."""


@dataclass(frozen=True)
class TensorMapArgument:
    """A tensor map. Its box is compiled in, and its array's shape is not."""

    type: Type
    box: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class KernelTensorMap:
    """What a kernel's variable holds for one."""

    described_as = "tensor map"

    type: Type
    box: tuple[int, ...]
    address: Value


ArgumentType = Type | ArrayArgument | TensorMapArgument | ConstantArgument | TupleArgument
"""All that the compiler knows of an argument. A kernel is compiled once for each combination of these."""


def pack_argument(name: str, value: Any, out: list[bytes | Named], any_strides: bool = False) -> ArgumentType:
    """Append an argument's PTX parameters to `out`, and return its type.

    With `any_strides`, a contiguous array is passed like any other.
    """
    if isinstance(value, tuple):
        items = tuple(pack_argument(f"{name}[{index}]", item, out) for index, item in enumerate(value))
        return TupleArgument(items, value.__class__)
    if (tensor := mapped_tensor(name, value)) and (map := decode(value.tobytes())):
        out.append(tensor)
        return TensorMapArgument(_element_type(tensor), map.box[::-1])
    value = as_record_array(value)
    if (array := as_array(value, name)) is not None:
        return _pack_array(named(name, value, array), out, any_strides)
    if isinstance(value, complex | np.complex64):
        parts = (pack_argument(name, part, out) for part in (value.real, value.imag))
        return TupleArgument(tuple(parts), Complex)
    try:
        type = constant_type(value)
    except Problem as problem:
        raise ArgumentError(f"`{name}`: {problem.message}; {problem.help}") from None
    if type:
        out.append(np.array(value, type.dtype).tobytes())
        return type
    if _can_be_compiled_in(value):
        return ConstantArgument(value)
    raise ArgumentError(f"`{name}` is a {value.__class__.__name__}; kernels take arrays, numbers and tuples of those")


def _element_type(argument: Named) -> Type:
    if (type := named_type(dtype := argument.array.dtype)) is None:
        raise ArgumentError(f"`{argument.name}` has dtype {dtype}; kernels take numbers and records")
    return type


def _pack_array(argument: Named, out: list[bytes | Named], any_strides: bool) -> ArrayArgument:
    name, array, type = argument.name, argument.array, _element_type(argument)
    if max((*array.shape, *map(abs, array.strides)), default=0) >= 2**31:
        raise ArgumentError(f"`{name}` has an extent or a stride beyond int32; give it more axes, or split it")
    contiguous = array.flags.c_contiguous and not any_strides
    strides = array.strides[:-1] if contiguous else array.strides
    out.append(argument)
    out.extend(number.to_bytes(4, "little", signed=True) for number in array.shape + strides)
    return ArrayArgument(type, array.ndim, contiguous)


def _can_be_compiled_in(value: Any) -> bool:
    if not isinstance(value, Hashable):  # it is part of the key that the compiled kernel is cached under
        return False
    is_layout = value.__class__.__module__.startswith("gpusim.layout")
    return value is None or callable(value) or isinstance(value, str | np.dtype | Enum) or is_layout


def _add_parameter(name: str, type: Type, shape: tuple[int, ...] = (), alignment: int = 0) -> Symbol:
    builder = current_builder()
    function = builder.function
    symbol = f"{identifier(name)}_param{len(function.params)}"
    function.params.append(Variable(symbol, "param", type.stored_as, shape, builder.place, alignment))
    function.source_names[symbol] = SourceName(name, type.name, shape)
    return Symbol(symbol)


def _load_parameter(name: str, type: Type) -> Value:
    """Add one parameter to the kernel, and load it into a register."""
    loaded_as = U32 if type == BOOL else type
    return convert(compute(f"ld.param.{type.stored_as}", loaded_as, Address(_add_parameter(name, type))), type)


def declare_parameter(name: str, argument: ArgumentType) -> Any:
    """Declare and load the parameters that `pack_argument` made. Returns what the kernel's variable `name` holds."""
    if isinstance(argument, TupleArgument):
        items = [declare_parameter(f"{name}[{index}]", item) for index, item in enumerate(argument.items)]
        return Complex(*items) if argument.cls is Complex else tuple_like(argument.cls, items)
    if isinstance(argument, ConstantArgument):
        return argument.value
    if isinstance(argument, Type):
        return _load_parameter(name, argument)
    if isinstance(argument, TensorMapArgument):  # The copy engine reads it where it is, among the parameters.
        offset = compute("mov.u64", S64, _add_parameter(name, Type("u8"), (MAP_BYTES,), USED_BYTES))
        return KernelTensorMap(argument.type, argument.box, compute("cvta.param.u64", S64, offset.register))
    base = compute("cvta.to.global.u64", S64, _load_parameter(name, U64).register)
    shape = tuple(known_non_negative(_load_parameter(f"{name}_extent", S32)) for _ in range(argument.ndim))
    strides: list[Value | int] = []
    for axis in range(argument.ndim):
        is_implied = argument.contiguous and axis == argument.ndim - 1
        strides.append(argument.type.size if is_implied else _load_parameter(f"{name}_stride", S32))
    array = KernelArray(name, "global", argument.type, base, shape, tuple(strides), contiguous=argument.contiguous)
    return Record(array) if array.type.dtype.names and not array.ndim else array


def tuple_like(like: Any, items: list[Any]) -> Any:
    """`items` as a tuple: a named tuple of the same class if `like` is one, or is the class of one."""
    return getattr(like, "_make", tuple)(items)


def is_host_array(thing: Any) -> bool:
    return isinstance(thing, np.ndarray | DeviceMemory)


def capture_array(name: str, array: Any) -> Any:
    """Make an array from the kernel's surroundings a hidden parameter, and return the kernel's view of it.

    A NumPy array is copied, so the kernel keeps seeing it as it is now. A device array is shared with the host.
    """
    builder = current_builder()
    if not builder.function.is_entry:
        raise Problem(f"a recursive function cannot capture the array `{name}`", "pass it as an argument")
    if id(array) not in builder.memo:
        passed = array
        if isinstance(array, np.ndarray):
            passed = array.copy()
            passed.flags.writeable = False
        # The parameter is loaded in the prologue, since the first use may be on a path that is not always taken.
        with builder.emitting_into(builder.prologue, builder.function.place):
            parameter = declare_parameter(name, pack_argument(name, passed, []))
        builder.memo[id(array)] = parameter, array  # holding the array keeps its id from being reused
        builder.captured.append((name, passed))
    parameter, _ = builder.memo[id(array)]
    return parameter
