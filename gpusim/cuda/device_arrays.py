"""Arrays that stay on the GPU between launches. Here each is a NumPy array that the host reaches only by copying."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpusim.cuda.compiler.types import named_type
from gpusim.cuda.compiler.values import describe
from gpusim.diagnostics import ArgumentError
from gpusim.numerics.formats import Array, DType
from gpusim.runtime.arrays import DeviceMemory, as_array


class DeviceArray(DeviceMemory):
    """Slices, reshapes and transposes share its memory. A `stream` changes nothing: every copy is done at once."""

    def __init__(self, array: Array) -> None:
        self._array = array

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
        return DeviceArray(self._array.transpose(axes))

    def reshape(self, *shape: Any, order: Any = "C") -> DeviceArray:
        reshaped = self._array.reshape(*shape, order=order)
        if self.size and not np.may_share_memory(reshaped, self._array):
            raise ArgumentError("this device array cannot take that shape without a copy; use `cuda.to_device` on it")
        return DeviceArray(reshaped)

    def ravel(self, order: str = "C", stream: Any = 0) -> DeviceArray:
        return self.reshape(-1, order=order)

    def squeeze(self, axis: Any = None, stream: Any = 0) -> DeviceArray:
        return DeviceArray(self._array.squeeze(axis))

    def view(self, dtype: Any) -> DeviceArray:
        return DeviceArray(self._array.view(_dtype(dtype)))

    def copy_to_host(self, ary: Any = None, stream: Any = 0) -> Any:
        """Into `ary`, or into a new NumPy array."""
        if ary is None:
            return self._array.copy(order="K")
        _copy(_memory(ary), self._array)
        return ary

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        _copy(self._array, _values(ary))

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: Any) -> Any:
        part = self._array[index]
        return DeviceArray(part) if isinstance(part, np.ndarray) else part

    def __setitem__(self, index: Any, value: Any) -> None:
        self._array[index] = value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype)

    def __repr__(self) -> str:
        return f"<DeviceArray of {self.dtype}, shape {self.shape}>"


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
    target.squeeze()[...] = source.squeeze()


def to_device(obj: Any, stream: Any = 0, copy: bool = True, to: DeviceArray | None = None) -> DeviceArray:
    """A copy of an array, a CPU tensor or a list."""
    target = device_array_like(obj) if to is None else to
    if copy:
        target.copy_to_device(obj)
    return target


def as_cuda_array(obj: Any, sync: bool = True) -> DeviceArray:
    """A device array that shares the memory of a NumPy array or a CPU tensor."""
    return DeviceArray(_memory(obj))


def is_cuda_array(obj: Any) -> bool:
    return isinstance(obj, DeviceArray)


def pinned_array(shape: Any, dtype: Any = np.float64, strides: Any = None, order: Any = "C", **hints: Any) -> Array:
    """All host memory is within a simulated GPU's reach, so pinned, mapped and managed arrays are NumPy's own."""
    array = np.zeros(shape, _dtype(dtype), order)
    return array if strides is None else np.ndarray(array.shape, array.dtype, array.ravel("K"), 0, strides)


def pinned_array_like(ary: Any, **hints: Any) -> Array:
    return np.zeros_like(_values(ary))


def device_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: str = "C", stream: Any = 0
) -> DeviceArray:
    """It starts as zeros here; on a GPU it holds whatever was there before."""
    return DeviceArray(pinned_array(shape, dtype, strides, order))


def device_array_like(ary: Any, stream: Any = 0) -> DeviceArray:
    return DeviceArray(pinned_array_like(ary))


@contextmanager
def pinned(*arrays: Any) -> Iterator[None]:
    yield


@contextmanager
def mapped(*arrays: Any, stream: Any = 0) -> Iterator[Any]:
    shared = [as_cuda_array(array) for array in arrays]
    yield shared[0] if len(shared) == 1 else shared


mapped_array = managed_array = pinned_array
mapped_array_like = pinned_array_like
