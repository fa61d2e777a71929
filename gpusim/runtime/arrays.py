"""The bytes behind NumPy arrays and tensors."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gpusim.diagnostics import ArgumentError
from gpusim.machine.allocations import Allocation, ArrayView
from gpusim.numerics.formats import BF16, Array

_WIDEST_ELEMENT = 8


class DeviceMemory:
    """An object that stands for an array on the GPU."""

    _array: Array
    _allocation: Allocation


class MapBytes(np.ndarray[Any, Any]):
    """A tensor map. It holds only its tensor's address, so this keeps the tensor alive."""

    tensor: DeviceMemory | None = None


class Named(NamedTuple):
    """An array argument, with the name of its parameter."""

    name: str
    array: Array
    allocation: Allocation | None = None
    """For a device array, the one that it points into."""
    temporary: str = ""
    """If the array was made for this launch alone, what it is: see `Allocation.temporary`."""
    suffix: bytes = b""
    """What its parameter holds after the pointer, as a tensor map does."""


def named(name: str, value: Any, array: Array) -> Named:
    """`array` is the memory behind the argument `value`."""
    is_tensor = not isinstance(value, np.ndarray) and device_memory(value) is None
    return Named(name, array, allocation_behind(value), "NumPy view of a tensor" if is_tensor else "")


def mapped_tensor(name: str, value: Any) -> Named | None:
    """If `value` is a tensor map, its tensor counts as the argument. The map starts with that one's address."""
    if not isinstance(value, MapBytes) or value.tensor is None:
        return None
    return named(name, value.tensor, value.tensor._array)._replace(suffix=value.tobytes()[8:])


def allocation_behind(value: Any) -> Allocation | None:
    return memory._allocation if (memory := device_memory(value)) is not None else None


def device_memory(value: Any) -> DeviceMemory | None:
    """A device array is its own. PyTorch's stand-in gives that of a "cuda" or pinned tensor."""
    if isinstance(value, DeviceMemory):
        return value
    memory: DeviceMemory | None = value._gpusim_memory() if hasattr(type(value), "_gpusim_memory") else None
    return memory


def as_array(value: Any, name: str) -> Array | None:
    """The memory behind an array argument, not a copy; or None if `value` is no kind of array."""
    torch = sys.modules.get("torch")
    if (memory := device_memory(value)) is not None:
        return memory._array
    if torch and isinstance(value, torch.Tensor):
        value = _from_torch(value, name, torch)
    if hasattr(value, "__cuda_array_interface__"):
        raise ArgumentError(f"`{name}` is a CUDA tensor or array, and those are not supported; copy it to the host")
    if isinstance(value, list):
        raise ArgumentError(f"`{name}` is a list, which a kernel cannot change in place; pass `np.array({name})`")
    if not isinstance(value, np.ndarray):
        return None
    if value.dtype.hasobject or not value.dtype.isnative:
        raise ArgumentError(f"`{name}` has dtype {value.dtype}, which a GPU cannot read; convert it with `astype`")
    return np.asarray(value)


def _from_torch(tensor: Any, name: str, torch: Any) -> Any:
    if tensor.device.type != "cpu":
        where = tensor.device.type.upper()
        raise ArgumentError(f"`{name}` is a {where} tensor, and those are not supported; pass `{name}.cpu()`")
    tensor = tensor.detach()
    try:
        return tensor.view(torch.int16).numpy().view(BF16.dtype) if tensor.dtype is torch.bfloat16 else tensor.numpy()
    except (TypeError, RuntimeError) as error:
        raise ArgumentError(f"`{name}` is not a plain dense tensor ({error}); convert it first") from None


def owner_of(array: Array) -> Array:
    """The array that this one is a view of, or else itself. The memory lives as long as that does."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def span_of(array: Array) -> range:
    """The host addresses from an array's lowest byte to its highest."""
    return range(*byte_bounds(array)) if array.size else range(0)


def covers(outer: range, inner: range) -> bool:
    return outer.start <= inner.start and inner.stop <= outer.stop


def bytes_at(span: range, owners: object) -> Array:
    """Host memory as an array of bytes, which keeps its `owners` alive."""
    if not span:
        return np.zeros(0, np.uint8)
    interface = {"data": (span.start, False), "shape": (len(span),), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owners=owners))


def view_within(span: range, name: str, array: Array) -> ArrayView:
    """Describe an array by where it lies in a span of host memory."""
    offset = _start_of(array) - span.start
    if not array.size:
        offset = offset if 0 <= offset <= len(span) else 0
        return ArrayView(name, array.dtype, array.shape, (), offset, array.flags.writeable)
    return ArrayView(name, array.dtype, array.shape, array.strides, offset, array.flags.writeable)


def _start_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def part_of(array: Array, index: Any) -> Any:
    """`array[index]`, except that an empty slice such as `array[n:]` starts where it was cut. NumPy puts it at 0."""
    part, owner = array[index], owner_of(array)
    if not (
        isinstance(index, slice) and array.size and not part.size and array.flags.c_contiguous and owner.flags.forc
    ):
        return part
    row = max(index.indices(len(array))[0], 0)
    offset = _start_of(array) - _start_of(owner) + row * (array.nbytes // len(array))
    return np.ndarray(part.shape, part.dtype, owner, offset)


def overlapping_groups(arrays: list[Array]) -> list[tuple[range, list[int]]]:
    """Arrays that overlap must share memory on the GPU too. Returns each group's span, and its members' indices."""
    spans = list(map(span_of, arrays))
    groups: list[tuple[range, list[int]]] = []
    for index in sorted(range(len(arrays)), key=lambda index: (spans[index].start, spans[index].stop)):
        if groups and spans[index].start < groups[-1][0].stop:
            span, members = groups.pop()
            groups.append((range(span.start, max(span.stop, spans[index].stop)), sorted([*members, index])))
        else:
            groups.append((spans[index], [index]))
    return sorted(groups, key=lambda group: group[1])


def aligned_for(span: range, members: list[Array]) -> range:
    """A span that starts at a narrow element is extended downwards, within its page, to keep wider ones aligned."""
    has_mixed_sizes = len({array.itemsize for array in members}) > 1
    return range(span.start - span.start % _WIDEST_ELEMENT, span.stop) if has_mixed_sizes else span


def copy_bits(target: Array, source: Array) -> None:
    """Assignment that leaves a NaN's payload, and a record's padding, alone."""
    raw = np.dtype(f"V{target.itemsize}")
    target.view(raw)[...] = source.view(raw)


def copy_of(array: Array) -> Array:
    copy = np.empty(array.shape, array.dtype)
    copy_bits(copy, array)
    return copy
