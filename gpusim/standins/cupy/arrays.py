"""`cupy.ndarray`. An operation unwraps the NumPy arrays, calls NumPy, and wraps its results as device arrays."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, NoReturn

import numpy as np

from gpusim.cuda.pinned_arrays import note_copy
from gpusim.diagnostics import Error
from gpusim.machine.allocations import Allocation, MemoryKind, byte_flags
from gpusim.numerics.formats import Array
from gpusim.runtime import context
from gpusim.runtime.arrays import DeviceMemory, owner_of, part_of
from gpusim.runtime.device import DEVICE
from gpusim.runtime.tasks import library_kernel
from gpusim.standins.cupy import devices
from gpusim.standins.progress import say

said: set[str] = set()
"""Empty until the user has been told that operations run in NumPy."""


_WRITE_FIRST_ARGUMENT = {
    "fill",
    "put",
    "place",
    "putmask",
    "copyto",
    "fill_diagonal",
    "put_along_axis",
    "at",
    "shuffle",
}
_WRITING_METHODS = {"sort", "partition", "setitem"}
_TAKE_HOST_ARRAYS = {"setitem", "zeros_like", "ones_like", "full_like", "allclose", "isclose"}
_CALL_THE_METHOD = {"sum", "prod", "mean", "std", "var", "max", "min", "argmax", "argmin"}
"""CuPy's function only calls its argument's method, so it works on a NumPy array too."""
_EXACT = {"zeros", "ones", "full", "arange", "eye", "identity", "zeros_like", "ones_like", "full_like", "copy", "fill"}
_EXACT |= {"getitem", "setitem", "flatten", "ravel", "reshape", "astype", "concatenate", "stack", "ascontiguousarray"}
"""These compute nothing that a GPU might round differently."""


class Refusal(Error, AttributeError):
    """A part of CuPy that has no stand-in. It is an AttributeError, so that `hasattr` works."""


def refusal(name: str) -> Refusal:
    return Refusal(
        f"`{name}` is not among the parts of CuPy that gpusim stands in for: "
        "RawKernel, RawModule, streams, events, and arrays as NumPy has them"
    )


class MemoryPointer:
    """`array.data`. A kernel takes it in place of its array."""

    def __init__(self, array: ndarray) -> None:
        self.array = array

    @property
    def ptr(self) -> int:
        with DEVICE.lock:
            return DEVICE.heap.address_of(self.array._array, self.array._allocation)

    def __int__(self) -> int:
        return self.ptr


class ndarray(DeviceMemory):
    """The methods that are not written here are NumPy's."""

    __module__ = "cupy"
    __array_priority__ = 100
    __hash__ = None  # type: ignore[assignment]

    def __init__(
        self, shape: Any, dtype: Any = float, memptr: MemoryPointer | None = None, strides: Any = None, order: Any = "C"
    ) -> None:
        """New memory holds whatever was there before. Here that is zeros, and a kernel that uses them is reported."""
        if memptr:
            start = memptr.array._array
            self._place(
                np.ndarray(shape, dtype, start.reshape(-1).view(np.uint8), 0, strides, order), memptr.array._allocation
            )
            return
        self._place(np.zeros(shape, dtype, order), None)
        self._allocation.defined = byte_flags(self._allocation.nbytes)

    @classmethod
    def over(cls, array: Array, parent: Allocation | None = None) -> ndarray:
        """Wrap a NumPy array without copying it. `parent` is the allocation that it may be a view of."""
        result = cls.__new__(cls)
        result._place(array, parent)
        return result

    def _place(self, array: Array, parent: Allocation | None) -> None:
        if array.dtype.kind in "OSU":
            raise ValueError(f"Unsupported dtype {array.dtype}")
        with DEVICE.lock:
            found = DEVICE.heap.find(array, parent) or DEVICE.heap.adopt(owner_of(array), MemoryKind.DEVICE)
        self._array, self._allocation = array, found

    @property
    def data(self) -> MemoryPointer:
        return MemoryPointer(self)

    @property
    def base(self) -> ndarray | None:
        owner = owner_of(self._array)
        return None if owner is self._array else ndarray.over(owner, self._allocation)

    @property
    def device(self) -> devices.Device:
        return devices.Device()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {**self._array.__array_interface__, "data": (self.data.ptr, False)}

    def get(self, stream: Any = None, order: Any = "C", out: Array | None = None, blocking: bool = True) -> Array:
        note_copy(None, self._array.nbytes, stream or devices.get_current_stream(), writes_host=True)
        if out is None:
            return self._array.copy(order)
        _require_alike(self._array, out)
        out[...] = self._array
        return out

    def set(self, arr: Array, stream: Any = None) -> None:
        _require_alike(self._array, arr)
        note_copy(None, arr.nbytes, stream or devices.get_current_stream(), writes_host=False)
        self._array[...], self._allocation.defined = arr, None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise refusal(f"cupy.ndarray.{name}")
        if name in ("item", "tolist", "tobytes", "tofile"):
            return getattr(self.get(), name)
        if callable(value := getattr(self._array, name)):
            return lambda *args, **keywords: compute(getattr(np.ndarray, name), (self, *args), keywords, True)
        return ndarray.over(value, self._allocation) if isinstance(value, np.ndarray) else value

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("shape", "real", "imag"):
            setattr(self._array, name, _unwrapped(value, []))
        if name in ("real", "imag"):
            self._allocation.defined = None
        elif name != "shape":
            super().__setattr__(name, value)

    def __getitem__(self, index: Any) -> ndarray:
        plain = _unwrapped(index, [], allows_host=True)
        part = part_of(self._array, plain)
        if not isinstance(part, np.ndarray):  # In CuPy, one element is a view with no axes.
            part = self._array[(*plain, ...) if isinstance(plain, tuple) else (plain, ...)]
        return ndarray.over(part, self._allocation)

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(value, np.ndarray) and value.ndim:
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        compute(operator.setitem, (self, index, value), {}, True)

    def __iter__(self) -> Iterator[ndarray]:
        return (self[index] for index in range(len(self)))

    def __len__(self) -> int:
        return len(self._array)

    def __array__(self, *args: Any, **keywords: Any) -> NoReturn:
        raise TypeError(
            "Implicit conversion to a NumPy array is not allowed. "
            "Please use `.get()` to construct a NumPy array explicitly."
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return compute(ufunc if method == "__call__" else getattr(ufunc, method), inputs, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return compute(function, args, keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return ndarray.over, (self.get(),)


def _require_alike(ours: Array, theirs: object) -> None:
    if not isinstance(theirs, np.ndarray) or theirs.dtype != ours.dtype:
        raise TypeError(f"expected a numpy.ndarray of {ours.dtype}")
    if theirs.shape != ours.shape:
        raise ValueError(f"Shape mismatch. Old shape: {ours.shape}, new shape: {theirs.shape}")


def _unwrapped(value: Any, given: list[ndarray], allows_host: bool = False) -> Any:
    """`value` with NumPy's arrays in place of CuPy's, which are added to `given`."""
    if isinstance(value, ndarray):
        given.append(value)
        return value._array
    if type(value) in (list, tuple):
        return type(value)(_unwrapped(item, given, allows_host) for item in value)
    if isinstance(value, np.ndarray) and value.ndim and not allows_host:
        raise TypeError(f"Unsupported type {type(value)}")  # as CuPy says: `cupy.asarray` must copy it first
    return value


def _wrapped(value: Any, given: list[ndarray]) -> Any:
    """`value` with CuPy's arrays in place of NumPy's. A NumPy scalar becomes an array with no axes."""
    if isinstance(value, list | tuple):
        items = [_wrapped(item, given) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    array = np.asarray(value)
    source = next((each for each in given if owner_of(each._array) is owner_of(array)), None)
    same = next((each for each in given if each._array is array), None)
    return same if same is not None else ndarray.over(array, None if source is None else source._allocation)


def compute(function: Callable[..., Any], args: Any, keywords: dict[str, Any], is_method: bool = False) -> Any:
    """Call a NumPy function on CuPy's arrays, and note what it wrote and how long a GPU would take."""
    name, given = function.__name__, list[ndarray]()
    plain = _unwrapped(tuple(args), given, allows_host=name in _TAKE_HOST_ARRAYS)
    plain_keywords = {key: _unwrapped(value, given) for key, value in keywords.items()}
    with DEVICE.lock, np.errstate(all="ignore"):
        result = function(*plain, **plain_keywords)
        if name in ("allclose", "array_equal", "count_nonzero"):
            result = np.asarray(result)
        result = _wrapped(result, given)
        results = [each for each in (result if isinstance(result, list | tuple) else [result]) if type(each) is ndarray]
        written = [each for each in results if any(each is old for old in given) and name not in _EXACT]
        written += given[:1] if name in _WRITE_FIRST_ARGUMENT or (is_method and name in _WRITING_METHODS) else []
        written += results if keywords.get("out") is not None else []
        for each in written:  # Nothing tells which bytes, so all count as defined.
            each._allocation.defined = None
        made = [each for each in results if not any(each._allocation is old._allocation for old in given)]
        if written or made:
            _note_work(name, [*given, *made])
    return result


def _note_work(name: str, arrays: list[ndarray]) -> None:
    if name not in _EXACT and not said:
        said.add(name)
        say("CuPy's own operations ran in NumPy, so their last bits and random numbers are not a GPU's")
    if (schedule := DEVICE.streams.schedule).is_timing:
        schedule.remark("CuPy's own operations are timed only by the bytes that they read and write")
        nbytes = sum(each._array.nbytes for each in arrays)
        DEVICE.streams.issue(devices.current_queue(), library_kernel(context.current_gpu(), nbytes))


def on_device(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def wrapper(*args: Any, **keywords: Any) -> Any:
        if function.__name__ in _CALL_THE_METHOD and args and isinstance(args[0], np.ndarray):
            return function(*args, **keywords)
        return compute(function, args, keywords)

    return wrapper


def on_host(function: Callable[..., Any]) -> Callable[..., Any]:
    """For the assertions of `cupy.testing`, which take both kinds of array."""
    return wraps(function)(lambda *args, **keywords: function(*_unwrapped(args, [], allows_host=True), **keywords))


def _operands(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """An elementwise operation takes only CuPy's arrays, and numbers."""
    for value in values:
        if isinstance(value, np.ndarray | list | tuple):
            raise TypeError(f"Unsupported type {type(value)}")
    return values


class Ufunc:
    """Such as `cupy.add`, with `cupy.add.reduce` and `cupy.add.at`."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return compute(self._ufunc, _operands(args), keywords)

    def __getattr__(self, name: str) -> Any:
        return on_device(value) if callable(value := getattr(self._ufunc, name)) else value


def _add_operators() -> None:
    def forward(function: Callable[..., Any]) -> Any:
        return lambda *operands: compute(function, _operands(operands), {})

    def reflected(function: Callable[..., Any]) -> Any:
        return lambda right, left: compute(function, _operands((left, right)), {})

    def of_host_copy(function: Callable[..., Any]) -> Any:
        return lambda array, *rest: function(array.get(), *rest)

    arithmetic = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
    for name in (*arithmetic, "and", "or", "xor", "lshift", "rshift"):
        setattr(ndarray, f"__{name}__", forward(getattr(operator, f"__{name}__")))
        setattr(ndarray, f"__i{name}__", forward(getattr(operator, f"__i{name}__")))
        setattr(ndarray, f"__r{name}__", reflected(getattr(operator, f"__{name}__")))
    for name in ("lt", "le", "eq", "ne", "ge", "gt", "neg", "pos", "abs", "invert"):
        setattr(ndarray, f"__{name}__", forward(getattr(operator, name)))
    ndarray.__divmod__ = forward(divmod)  # type: ignore[operator]
    for function in (bool, int, float, complex, str, repr, format, operator.index):
        setattr(ndarray, f"__{function.__name__}__", of_host_copy(function))


_add_operators()
