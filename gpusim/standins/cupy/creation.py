"""The functions that move arrays between the host and the device, or make arrays that are not written yet."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from gpusim.cuda.pinned_arrays import note_copy, note_device_copy
from gpusim.numerics.formats import Array
from gpusim.runtime.arrays import device_memory
from gpusim.standins.cupy.arrays import ndarray
from gpusim.standins.cupy.devices import get_current_stream


def _values(given: Any) -> Any:
    if (memory := device_memory(given)) is not None:
        return memory._array
    is_nested = isinstance(given, list | tuple) and given and not np.isscalar(given[0])
    return [_values(item) for item in given] if is_nested else given


def array(obj: Any, dtype: Any = None, copy: bool | None = True, order: Any = "K", **options: Any) -> ndarray:
    """Without `copy`, an array that is on the device already shares its memory, even if it is another library's."""
    memory = device_memory(obj)
    must_copy = True if copy or memory is None else None
    result = np.array(_values(obj), dtype, copy=must_copy, order=order, ndmin=options.get("ndmin", 0))
    if memory is None:
        note_copy(None, result.nbytes, get_current_stream(), writes_host=False)
        return ndarray.over(result)
    if result is not memory._array:
        note_device_copy(result.nbytes, get_current_stream())
    return obj if isinstance(obj, ndarray) and result is obj._array else ndarray.over(result, memory._allocation)


def asarray(a: Any, dtype: Any = None, order: Any = None, **options: Any) -> ndarray:
    return array(a, dtype, options.get("copy"), order or "K")


def asnumpy(a: Any, stream: Any = None, order: Any = "C", out: Array | None = None, blocking: bool = True) -> Array:
    return np.asarray(a, order=order) if device_memory(a) is None else asarray(a).get(stream, order, out)


def empty(shape: Any, dtype: Any = float, order: Any = "C") -> ndarray:
    return ndarray(shape, dtype, order=order)


def empty_like(prototype: Any, dtype: Any = None, order: Any = "K", subok: Any = None, shape: Any = None) -> ndarray:
    is_column_major = order == "F" or (order in "KA" and np.isfortran(_values(prototype)))
    shape, dtype = prototype.shape if shape is None else shape, prototype.dtype if dtype is None else dtype
    return ndarray(shape, dtype, order="F" if is_column_major else "C")


def get_array_module(*arrays: Any) -> ModuleType:
    return sys.modules["cupy"] if any(isinstance(each, ndarray) for each in arrays) else np


FUNCTIONS: dict[str, Any] = {
    function.__name__: function for function in (array, asarray, asnumpy, empty, empty_like, get_array_module)
}
FUNCTIONS |= {"asanyarray": asarray}
