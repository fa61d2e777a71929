"""Arrays that are given by their address: `types.CPointer` in a signature, and the CUDA array interface."""

from typing import Any

import numpy as np

from gpusim.cuda.device_arrays import DeviceArray
from gpusim.cuda.signatures import ArrayType
from gpusim.diagnostics import ArgumentError
from gpusim.runtime.arrays import device_memory
from gpusim.runtime.device import DEVICE


class CPointer(ArrayType):
    """The kernel sees an array that runs from the address to the end of its allocation."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype, 1, "C")


def array_at(address: int, dtype: Any, shape: Any = None, strides: Any = None) -> DeviceArray:
    with DEVICE.lock:
        allocation = DEVICE.heap.addresses.table.holding(address)
        if allocation is None or allocation not in DEVICE.heap.addresses.live:
            raise ArgumentError(f"{address:#x} is not the address of device memory; keep its device array alive")
        data, offset = DEVICE.heap.bytes_of(allocation), address - allocation.address
    shape = (len(data) - offset) // np.dtype(dtype).itemsize if shape is None else shape
    return DeviceArray(np.ndarray(shape, dtype, data, offset, strides), allocation)


def from_cuda_array_interface(desc: dict[str, Any], owner: Any = None, sync: bool = True) -> DeviceArray:
    return array_at(desc["data"][0], desc["typestr"], desc["shape"], desc.get("strides"))


def unwrapped(value: Any) -> Any:
    """Another library's object as a device array, if it has the CUDA array interface. Anything else stays as it is."""
    is_foreign = not isinstance(value, np.ndarray) and device_memory(value) is None
    interface = getattr(value, "__cuda_array_interface__", None) if is_foreign else None
    return value if interface is None else from_cuda_array_interface(interface)
