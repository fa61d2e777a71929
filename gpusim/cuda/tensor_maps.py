"""Tensor maps for arrays, as `cuTensorMapEncodeTiled` makes them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpusim.cuda.device_arrays import DeviceArray, as_cuda_array
from gpusim.diagnostics import ArgumentError, InputError
from gpusim.machine.tensor_map import MAP_BYTES, SWIZZLES, TiledMap
from gpusim.numerics.formats import Array
from gpusim.runtime.arrays import MapBytes

_TYPES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64", "int32": "s32", "int64": "s64"}


def tensor_map(array: Any, box: Sequence[int], *, swizzle: int = 0, fill: float = 0) -> Array:
    """The 128 bytes to pass as a `CUtensorMap`, for copies of a `box` of an array. It is not copied.

    `box` has the array's order of axes, so the contiguous one is last; a copy's coordinates have it first. `swizzle` is
    0, 32, 64 or 128 bytes. A load gets `fill`, which is 0 or NaN, where its box lies outside the array.
    """
    tensor = array if isinstance(array, DeviceArray) else as_cuda_array(array)
    size = tensor.dtype.itemsize
    try:
        extents = tuple(map(operator.index, box))
    except TypeError:
        raise ArgumentError(f"`box` takes a whole number for each axis, not {box!r}") from None
    if len(extents) != tensor.ndim or not extents:
        raise ArgumentError(f"the array has shape {tensor.shape}, but `box` is {extents}; give an extent for each axis")
    if size not in (1, 2, 4, 8) or (tensor.strides[-1] != size and tensor.shape[-1] > 1):
        raise ArgumentError("a tensor's last axis is contiguous, with 1 to 8 bytes an element; pass such a copy of it")
    if swizzle not in SWIZZLES or (fill != 0 and fill == fill):
        raise ArgumentError(f"`swizzle` is 0, 32, 64 or 128, and `fill` is 0 or NaN; not {swizzle!r} and {fill!r}")
    type, address = _TYPES.get(tensor.dtype.name, f"u{8 * size}"), tensor.device_ctypes_pointer.value or 0
    shape = tensor.shape[::-1], tensor.strides[-2::-1], extents[::-1], (1,) * tensor.ndim
    try:
        data = TiledMap(address, type, *shape, swizzle=swizzle, fills_with_nan=fill != 0).to_bytes()
    except InputError as error:
        raise ArgumentError(str(error)) from None
    result = np.frombuffer(data, f"V{MAP_BYTES}").reshape(()).view(MapBytes)
    result.tensor = tensor
    return result
