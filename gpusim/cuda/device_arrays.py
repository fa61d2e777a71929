"""Arrays that stay on the GPU between launches. Each is a view of one of the device's allocations."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpusim.cuda.compiler.types import named_type
from gpusim.cuda.compiler.values import describe
from gpusim.cuda.pinned_arrays import PinnedArray, note_copy, note_device_copy, registered
from gpusim.diagnostics import ArgumentError
from gpusim.machine.allocations import Allocation, MemoryKind, byte_flags
from gpusim.numerics.formats import Array, DType
from gpusim.runtime.arrays import DeviceMemory, allocation_behind, as_array, device_memory, part_of
from gpusim.runtime.callers import user_place
from gpusim.runtime.device import DEVICE


class DeviceArray(DeviceMemory):
    """Slices and reshapes share its memory. Every copy is done at once, whatever its `stream`."""

    def __init__(self, array: Array, _parent: Allocation | None = None) -> None:
        self._array, self._allocation = array, _allocation_of(array, _parent)

    def __reduce__(self) -> tuple[type[DeviceArray], tuple[Array]]:
        """A copy, or an unpickled array, finds an allocation of its own."""
        return type(self), (self._array,)

    @property
    def device_ctypes_pointer(self) -> ctypes.c_void_p:
        """Its address on the simulated GPU, for a struct or a table of pointers. It holds while the array lives."""
        with DEVICE.lock:
            self._allocation = _allocation_of(self._array, self._allocation)  # `mapped` may have ended the old one.
            return ctypes.c_void_p(DEVICE.heap.address_of(self._array, self._allocation))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        strides = None if self.is_c_contiguous() else self.strides
        data = self.device_ctypes_pointer.value, False
        return {"shape": self.shape, "strides": strides, "typestr": self.dtype.str, "data": data, "version": 3}

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def strides(self) -> tuple[int, ...]:
        return self._array.strides

    @property
    def dtype(self) -> DType:
        return self._array.dtype

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def nbytes(self) -> int:
        return self._array.nbytes

    @property
    def flags(self) -> dict[str, bool]:
        return {"C_CONTIGUOUS": self.is_c_contiguous(), "F_CONTIGUOUS": self.is_f_contiguous()}

    @property
    def T(self) -> DeviceArray:
        return self.transpose()

    def is_c_contiguous(self) -> bool:
        return self._array.flags.c_contiguous

    def is_f_contiguous(self) -> bool:
        return self._array.flags.f_contiguous

    def transpose(self, axes: Any = None) -> DeviceArray:
        """As in Numba, and unlike in NumPy, this is a copy in row-major order."""
        if axes is not None and tuple(axes) == tuple(range(self.ndim)):
            return self
        view = DeviceArray(self._array.transpose(axes), self._allocation)
        return to_device(view, to=device_array(view.shape, view.dtype))

    def reshape(self, *shape: Any, order: Any = "C") -> DeviceArray:
        reshaped = self._array.reshape(*shape, order=order)
        if self.size and not np.may_share_memory(reshaped, self._array):
            raise ArgumentError("this device array cannot take that shape without a copy; use `cuda.to_device` on it")
        return DeviceArray(reshaped, self._allocation)

    def ravel(self, order: str = "C", stream: Any = 0) -> DeviceArray:
        return self.reshape(-1, order=order)

    def squeeze(self, axis: Any = None, stream: Any = 0) -> DeviceArray:
        return DeviceArray(self._array.squeeze(axis), self._allocation)

    def view(self, dtype: Any) -> DeviceArray:
        return DeviceArray(self._array.view(_dtype(dtype)), self._allocation)

    def copy_to_host(self, ary: Any = None, stream: Any = 0) -> Any:
        """Into `ary`, or into a new NumPy array."""
        if ary is None:
            note_copy(None, self.nbytes, stream, writes_host=True)
            with DEVICE.lock:
                return self._array.copy(order="K")
        _copy(_memory(ary), self._array)
        if isinstance(ary, DeviceArray):
            ary._take_defined(self)
            note_device_copy(self.nbytes, stream)
        else:
            note_copy(ary, self.nbytes, stream, writes_host=True)
        return ary

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        _copy(self._array, _values(ary))
        self._take_defined(ary)
        if isinstance(ary, DeviceArray):
            note_device_copy(self.nbytes, stream)
        else:
            note_copy(ary, self.nbytes, stream, writes_host=False)

    def _defined(self) -> Array | None:
        """For each element, as one item, the flags that say whether its bytes were written. None if all were."""
        if self._allocation.defined is None or not self.size:
            return None
        view = DEVICE.heap.view_of(self._array, self._allocation)
        return np.ndarray(self.shape, f"V{self.dtype.itemsize}", self._allocation.defined, view.offset, self.strides)

    def _take_defined(self, source: object, index: Any = ...) -> None:
        """After a copy, an element counts as written unless it came from one that was not."""
        with DEVICE.lock:
            allocation = self._allocation
            theirs = source._defined() if isinstance(source, DeviceArray) else None
            if theirs is None and index is ... and self.nbytes == allocation.nbytes:
                allocation.defined = None
            elif (ours := self._defined()) is not None:
                is_alike = theirs is not None and (theirs.dtype, theirs.shape) == (ours.dtype, np.shape(ours[index]))
                ours[index] = theirs if is_alike else np.void(b"\1" * self.dtype.itemsize)

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: Any) -> Any:
        with DEVICE.lock:
            part = part_of(self._array, index)
        if not isinstance(part, np.ndarray):
            note_copy(None, self.dtype.itemsize, 0, writes_host=True)
        return DeviceArray(part, self._allocation) if isinstance(part, np.ndarray) else part

    def __setitem__(self, index: Any, value: Any) -> None:
        with DEVICE.lock:
            self._array[index] = value
            fields = [name for name in (index if isinstance(index, list) else [index]) if isinstance(name, str)]
            for name in fields:
                self[name]._take_defined(value)
            if not fields:
                self._take_defined(value, index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        with DEVICE.lock:
            return np.array(self._array, dtype)

    def __repr__(self) -> str:
        return f"<DeviceArray of {self.dtype}, shape {self.shape}>"


def _allocation_of(array: Array, parent: Allocation | None) -> Allocation:
    with DEVICE.lock:
        return DEVICE.heap.find(array, parent) or DEVICE.heap.adopt(array, MemoryKind.BORROWED)


def _on_device(array: Array, kind: MemoryKind) -> Array:
    """Make sure that an array lies in an allocation."""
    with DEVICE.lock:
        DEVICE.heap.adopt(array, kind)
    return array


def _zeros(shape: Any, dtype: Any, strides: Any, order: Any) -> Array:
    array = np.zeros(shape, _dtype(dtype), order)
    return array if strides is None else np.ndarray(array.shape, array.dtype, array.ravel("K"), 0, strides)


def _dtype(token: Any) -> DType:
    return known.dtype if (known := named_type(token)) else np.dtype(token)


def _memory(ary: Any) -> Array:
    if (array := as_array(ary, "ary")) is None:
        raise ArgumentError(f"expected an array, not {describe(ary)}; make one with `np.array`")
    return array


def _values(ary: Any) -> Array:
    """Where only the contents matter, a list or a number will do."""
    return _memory(np.array(ary) if isinstance(ary, list | tuple | range | int | float | np.generic) else ary)


def _copy(target: Array, source: Array) -> None:
    if target.dtype != source.dtype or target.squeeze().shape != source.squeeze().shape:
        raise ArgumentError(
            f"cannot copy {source.dtype} of shape {source.shape} into {target.dtype} of shape {target.shape}; "
            "give both the same dtype and shape"
        )
    if not target.flags.writeable:
        raise ArgumentError("cannot copy into a read-only array; pass a writable one")
    with DEVICE.lock:
        target.squeeze()[...] = source.squeeze()


def to_device(obj: Any, stream: Any = 0, copy: bool = True, to: DeviceArray | None = None) -> DeviceArray:
    """A copy of an array, a CPU tensor or a list."""
    target = device_array_like(obj) if to is None else to
    if copy:
        target.copy_to_device(obj, stream)
    return target


def as_cuda_array(obj: Any, sync: bool = True) -> DeviceArray:
    """A device array that shares the memory of a NumPy array or a CPU tensor."""
    return DeviceArray(_memory(obj), allocation_behind(obj))


def is_cuda_array(obj: Any) -> bool:
    return device_memory(obj) is not None


def pinned_array(shape: Any, dtype: Any = np.float64, strides: Any = None, order: Any = "C", **hints: Any) -> Array:
    """Pinned, mapped and managed arrays are NumPy arrays that are also allocations of the device."""
    return _on_device(_zeros(shape, dtype, strides, order), MemoryKind.PINNED).view(PinnedArray)


def managed_array(shape: Any, dtype: Any = np.float64, strides: Any = None, order: Any = "C", **hints: Any) -> Array:
    return _on_device(_zeros(shape, dtype, strides, order), MemoryKind.MANAGED)


def pinned_array_like(ary: Any, **hints: Any) -> Array:
    return _on_device(np.zeros_like(_values(ary)), MemoryKind.PINNED).view(PinnedArray)


def device_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: str = "C", stream: Any = 0
) -> DeviceArray:
    """On a GPU it holds whatever was there before. Here it holds zeros, and a kernel that uses them is reported."""
    return _unwritten(_zeros(shape, dtype, strides, order))


def device_array_like(ary: Any, stream: Any = 0) -> DeviceArray:
    return _unwritten(np.zeros_like(_values(ary)))


def _unwritten(zeros: Array) -> DeviceArray:
    array = DeviceArray(_on_device(zeros, MemoryKind.DEVICE))
    array._allocation.defined = byte_flags(array._allocation.nbytes)
    return array


@contextmanager
def pinned(*arrays: Any) -> Iterator[None]:
    held = [array for array in arrays if isinstance(array, np.ndarray)]
    registered.extend(held)
    try:
        yield
    finally:
        registered[:] = [array for array in registered if not any(array is mine for mine in held)]


@contextmanager
def mapped(*arrays: Any, stream: Any = 0) -> Iterator[Any]:
    """Device arrays over host arrays. The allocations that it makes for them end with the block."""
    with DEVICE.lock:
        existing = {DEVICE.heap.find(_memory(array), allocation_behind(array)) for array in arrays}
        shared = [as_cuda_array(array) for array in arrays]
    made = {array._allocation for array in shared} - existing
    try:
        yield shared[0] if len(shared) == 1 else shared
    finally:
        with DEVICE.lock:
            for allocation in made:
                DEVICE.heap.free(allocation, user_place())


mapped_array = pinned_array
mapped_array_like = pinned_array_like
