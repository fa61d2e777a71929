"""Which tensors are on the GPU, and the allocations that kernels know them by.

A "cuda" tensor is a CPU tensor whose storage has a `Residence`. So its views are on the GPU too, as they should be.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import torch

from gpusim.diagnostics import ArgumentError, Place
from gpusim.machine.allocations import Allocation, MemoryKind, byte_flags
from gpusim.numerics.formats import Array, DType
from gpusim.runtime.arrays import DeviceMemory, Named, bytes_at, owner_of, span_of
from gpusim.runtime.callers import user_place
from gpusim.runtime.device import DEVICE
from gpusim.runtime.execution import refuse_host_tensor
from gpusim.standins.patches import Patches

Tensor: TypeAlias = Any

_MARK = "_gpusim_residence"
_BLOCK_BYTES = 512
"""PyTorch's allocator rounds each request up to a multiple of this."""

as_plain_tensors = torch._C.DisableTorchFunction
"""Inside this block the stand-in is off, and every tensor is on the CPU."""


class Usage:
    """The bytes that the living "cuda" tensors take."""

    def __init__(self) -> None:
        self.now = self.peak = 0

    def add(self, nbytes: int) -> None:
        self.now += nbytes
        self.peak = max(self.peak, self.now)


USAGE = Usage()


class Residence:
    """The mark on a storage that kernels can reach. It dies with the storage, which frees the allocation."""

    def __init__(self, nbytes: int, kind: MemoryKind, is_blank: bool) -> None:
        self.kind, self.is_blank, self.made_at = kind, is_blank, user_place()
        self._usage = USAGE
        self._counted = -(-nbytes // _BLOCK_BYTES) * _BLOCK_BYTES if kind is MemoryKind.DEVICE else 0
        self._usage.add(self._counted)
        self._placed: tuple[range, Array, Allocation] | None = None

    def __del__(self) -> None:
        self._usage.add(-self._counted)

    def placed(self, storage: Any) -> tuple[Array, Allocation]:
        """The storage's bytes, and their allocation. It is made at the first use, and again if `resize_` moves them."""
        span = span_of_storage(storage)
        if self._placed is None or self._placed[0] != span:
            data = bytes_at(span, None)  # It must not keep the storage alive, since the storage keeps it alive.
            with DEVICE.lock:
                allocation = DEVICE.heap.adopt(data, self.kind, "tensor")
            allocation.made_at = self.made_at
            allocation.defined = byte_flags(len(span)) if self.is_blank and self._placed is None else None
            self._placed = span, data, allocation
        return self._placed[1:]

    def share(self, storage: Any, array: Array, allocation: Allocation) -> None:
        span, owner = span_of_storage(storage), owner_of(array).reshape(-1, order="A").view(np.uint8)
        self._placed = span, owner[span.start - span_of(owner).start :][: len(span)], allocation

    def note_written(self) -> None:
        """One of PyTorch's operators has written to it. Nothing tells which bytes, so all count as defined."""
        self.is_blank = False
        if self._placed:
            self._placed[2].defined = None


def span_of_storage(storage: Any) -> range:
    return range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())


def holder_of(tensor: Tensor) -> Any:
    """What carries the tensor's mark: its storage or, if it has none, as a sparse tensor, the tensor itself."""
    with as_plain_tensors():
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)
        return tensor.untyped_storage() if torch._C._has_storage(tensor) else tensor


def residence_in(holder: Any) -> Residence | None:
    return getattr(holder, _MARK, None)


def residence_of(tensor: Tensor) -> Residence | None:
    return residence_in(holder_of(tensor))


def holds_device_memory(holder: Any) -> bool:
    return (residence := residence_in(holder)) is not None and residence.kind is MemoryKind.DEVICE


def is_on_device(tensor: Tensor) -> bool:
    return holds_device_memory(holder_of(tensor))


def is_pinned(tensor: Tensor) -> bool:
    return (residence := residence_of(tensor)) is not None and residence.kind is MemoryKind.PINNED


def mark_holder(holder: Any, kind: MemoryKind = MemoryKind.DEVICE, is_blank: bool = False) -> None:
    if residence_in(holder) is None:
        nbytes = holder.nbytes() if isinstance(holder, torch.UntypedStorage) else 0
        setattr(holder, _MARK, Residence(nbytes, kind, is_blank))


def mark(tensor: Tensor, kind: MemoryKind = MemoryKind.DEVICE) -> Tensor:
    mark_holder(holder_of(tensor), kind)
    return tensor


def unmark(tensor: Tensor) -> None:
    vars(holder_of(tensor)).pop(_MARK, None)


def tensors_in(value: Any) -> Iterator[Tensor]:
    """Those among an operator's arguments or results."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            if isinstance(item, torch.Tensor | list | tuple):
                yield from tensors_in(item)


@cache
def numpy_dtype(dtype: Any) -> DType | None:
    name = str(dtype).removeprefix("torch.")
    known = getattr(np, name, None) or getattr(ml_dtypes, name, None)
    return np.dtype(known) if known and np.dtype(known).itemsize == dtype.itemsize else None


class _StorageBytes(np.ndarray[Any, Any]):
    """A storage's bytes. Any view of them keeps the storage alive."""

    storage: Any = None

    @classmethod
    def of(cls, storage: Any, data: Array) -> Array:
        # NumPy leaves a link out of a view's chain of bases if the next one is a plain array, so there must be two.
        kept = data.view(cls)
        kept.storage = storage
        return kept.view()


class TensorMemory(DeviceMemory):
    """A tensor as a kernel's argument."""

    def __init__(self, tensor: Tensor, residence: Residence) -> None:
        with as_plain_tensors():
            if tensor.layout != torch.strided or tensor.is_conj() or tensor.is_neg():
                raise ArgumentError("a kernel takes only plain dense tensors; use `to_dense()` or `resolve_conj()`")
            size = tensor.element_size()
            dtype = numpy_dtype(tensor.dtype) or np.dtype(f"u{size}")
            storage, strides = tensor.untyped_storage(), [stride * size for stride in tensor.stride()]
            data, self._allocation = residence.placed(storage)
            offset = min(tensor.storage_offset() * size, data.nbytes)
            buffer = _StorageBytes.of(storage, data)
            self._array = np.ndarray(tuple(tensor.shape), dtype, buffer, offset, strides if tensor.numel() else None)


def memory_of(tensor: Tensor) -> TensorMemory | None:
    """None for a tensor that no kernel can reach."""
    residence = residence_of(tensor)
    return TensorMemory(tensor, residence) if residence else None


def tensor_over(memory: DeviceMemory) -> Tensor:
    """A "cuda" tensor that shares the memory of one of gpusim's device arrays."""
    with as_plain_tensors():
        tensor = torch.from_numpy(memory._array)
    place_over(holder_of(tensor), memory._array, memory._allocation)
    return tensor


def place_over(storage: Any, array: Array, allocation: Allocation) -> None:
    """Put a storage on the GPU. Its bytes are some of the array's, which lies in an allocation that exists already."""
    mark_holder(storage)
    allocation.defined = None  # PyTorch's operators may write to it.
    getattr(storage, _MARK).share(storage, array, allocation)


def kernel_argument(name: str, tensor: Tensor, place: Place | None = None) -> Named:
    """Raises KernelError for a CPU tensor."""
    if (memory := memory_of(tensor)) is None:
        refuse_host_tensor(name, place)
    return Named(name, memory._array, memory._allocation)


def device_address(storage: Any) -> int:
    """The device address of a marked storage's first byte. From now on, any memory may hold a pointer to it."""
    residence = residence_in(storage)
    assert residence
    if not storage.nbytes():
        return 0
    with DEVICE.lock:
        return DEVICE.heap.address_of(*residence.placed(storage))


def apply(patches: Patches) -> None:
    patches.set(torch.Tensor, "_gpusim_memory", memory_of)
