"""From the Python arguments of a Triton kernel to the values of its PTX parameters."""

from __future__ import annotations

import hashlib
import inspect
import struct
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from triton.backends.nvidia import driver as nvidia
from triton.runtime.jit import TensorWrapper

from gpusim.diagnostics import ArgumentError
from gpusim.machine.tensor_map import TiledMap
from gpusim.runtime.arrays import Named

_POINTER_BYTES = 8


class Argument(NamedTuple):
    """What one PTX parameter is given."""

    name: str
    type: str
    """As Triton spells it: "*fp16", "i32"."""
    value: Any


class _Mapped(NamedTuple):
    tensor: Any
    map: TiledMap


def flattened(arguments: list[Argument], descriptor_layouts: list[Any] | None) -> list[Argument]:
    """One argument for each PTX parameter. A constant has none, and a tuple or a tensor descriptor has several."""
    layouts = iter(descriptor_layouts or ())

    def parts(name: str, type: Any, value: Any) -> Iterator[Argument]:
        if isinstance(type, tuple):
            for index, (item_type, item) in enumerate(zip(type, value)):
                suffix = f".{value._fields[index]}" if hasattr(value, "_fields") else f"[{index}]"
                yield from parts(name + suffix, item_type, item)
        elif type.startswith("tensordesc"):
            yield from _descriptor_parts(name, value, next(layouts, None))
        elif type != "constexpr":
            yield Argument(name, type, value)

    return [part for argument in arguments for part in parts(*argument)]


def _descriptor_parts(name: str, descriptor: Any, layout: Any) -> Iterator[Argument]:
    """A tensor map or, on a GPU without them, a pointer; and then the shape and the strides."""
    unused = [None] * (len(inspect.signature(nvidia.make_tensordesc_arg).parameters) - 2)
    first, *numbers = nvidia.make_tensordesc_arg(descriptor, layout, *unused)
    yield Argument(name, "*", _Mapped(descriptor.base, first) if isinstance(first, TiledMap) else first)
    for index, number in enumerate(numbers):
        yield Argument(f"{name}.{index}", "i", number)


def packed(argument: Argument, nbytes: int) -> bytes | Named:
    """A parameter's bytes, or the array that it points to."""
    name, type, value = argument
    if isinstance(value, _Mapped):
        pointer, whole = _pointer(name, value.tensor), value.map.to_bytes()
        return pointer._replace(suffix=whole[_POINTER_BYTES:]) if isinstance(pointer, Named) else whole
    if type.startswith("*"):
        return _pointer(name, value)
    if type[0] in "iu":
        return (int(value) % (1 << 8 * nbytes)).to_bytes(nbytes, "little")
    with np.errstate(over="ignore"):
        if type == "bf16":  # Triton's own launcher cuts off the low half of a float32.
            return np.float32(value).tobytes()[2:]
        return np.array(value, f"f{nbytes}").tobytes()


def fingerprint(argument: Argument) -> str:
    """What of an argument is likely to decide a launch's time.

    Integer arrays may be indices, so their contents count.
    """
    name, type, value = argument
    if not (type.startswith("*") and isinstance(pointer := _pointer(name, _tensor_of(value)), Named)):
        return repr(value)
    array = pointer.array
    contents = hashlib.sha256(array.tobytes()).hexdigest() if array.dtype.kind in "iub" else ""
    return f"{array.dtype} {array.shape} {array.strides} {contents}"


def _tensor_of(value: Any) -> Any:
    return value.tensor if isinstance(value, _Mapped) else value


def _pointer(name: str, value: Any) -> bytes | Named:
    while isinstance(value, TensorWrapper):  # as from `triton.reinterpret`
        value = value.base
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        from gpusim.standins.torch.storage import kernel_argument

        return kernel_argument(name, value)
    if value is None or isinstance(value, int):
        return struct.pack("<Q", value or 0)
    if not hasattr(value, "data_ptr"):
        raise ArgumentError(f"`{name}` is a pointer, but got a {type(value).__name__}; pass a tensor")
    return struct.pack("<Q", value.data_ptr())
