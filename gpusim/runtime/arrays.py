"""From the caller's arrays to buffers of global memory, and back."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gpusim.diagnostics import ArgumentError
from gpusim.machine.job import Buffer, Pointer
from gpusim.machine.memory import ArrayView
from gpusim.numerics.formats import BF16, Array

_ALIGNMENT = 8


class DeviceMemory:
    """An object that stands for an array on the GPU."""

    _array: Array


class Named(NamedTuple):
    name: str
    array: Array


def as_array(value: Any, name: str) -> Array | None:
    """The memory behind an array argument, not a copy; or None if `value` is no kind of array."""
    torch = sys.modules.get("torch")
    if isinstance(value, DeviceMemory):
        return value._array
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


def _raw_bytes(low: int, high: int, owners: list[Array]) -> Array:
    interface = {"data": (low, True), "shape": (high - low,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owners=owners))


def place(arrays: list[Named]) -> tuple[list[Buffer], list[tuple[Pointer, ArrayView]]]:
    """Give each array a place in a buffer. Arrays that overlap share one, so that a store to one shows in the other."""
    spans = [byte_bounds(array) if array.size else (0, 0) for _, array in arrays]
    groups: list[list[int]] = []
    for index in sorted(range(len(arrays)), key=spans.__getitem__):
        if groups and spans[index][0] < max(spans[other][1] for other in groups[-1]):
            groups[-1].append(index)
        else:
            groups.append([index])

    buffers: list[Buffer] = []
    places: dict[int, tuple[Pointer, ArrayView]] = {}
    for group in sorted(map(sorted, groups)):
        members = [arrays[index].array for index in group]
        low, high = min(spans[index][0] for index in group), max(spans[index][1] for index in group)
        if len({array.itemsize for array in members}) > 1:
            low -= low % _ALIGNMENT  # keeps the wider ones aligned, and stays within the same page
        for index, array in zip(group, members):
            offset = array.__array_interface__["data"][0] - low if array.size else 0
            view = ArrayView(arrays[index].name, array.dtype, array.shape, array.strides if array.size else (), offset)
            places[index] = Pointer(len(buffers), offset), view
        data = _raw_bytes(low, high, members) if high else np.zeros(0, np.uint8)
        buffers.append(
            Buffer(data, tuple(places[index][1] for index in group), any(a.flags.writeable for a in members))
        )
    return buffers, [places[index] for index in range(len(arrays))]


def copy_bits(target: Array, source: Array) -> None:
    """Assignment that leaves a NaN's payload, and a record's padding, alone."""
    raw = np.dtype(f"V{target.itemsize}")
    target.view(raw)[...] = source.view(raw)


def copy_of(array: Array) -> Array:
    copy = np.empty(array.shape, array.dtype)
    copy_bits(copy, array)
    return copy
