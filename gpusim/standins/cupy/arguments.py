"""A raw kernel's arguments. CuPy knows nothing of the parameters' types, and passes each value's own bytes.

The same is done here, so the results are a GPU's. But a value that the kernel will misread is a finding.
"""

from typing import Any

import numpy as np

from gpusim.diagnostics import Finding, Label, plural
from gpusim.numerics.formats import Array
from gpusim.nvrtc.arguments import Parameter
from gpusim.runtime.arrays import Named
from gpusim.runtime.callers import user_place
from gpusim.runtime.execution import report
from gpusim.standins.cupy.arrays import MemoryPointer, ndarray

_POINTER_BYTES = 8


def packed(parameter: Parameter, nbytes: int, value: Any) -> bytes | Named:
    """One parameter's bytes, or the array that it points to."""
    value = value.array if isinstance(value, MemoryPointer) else value
    if isinstance(value, ndarray):
        if not parameter.type.is_pointer and nbytes != _POINTER_BYTES:
            _misread(parameter, "the address of an array", "pass a NumPy scalar, as in `array.get()[()]`")
            return value.data.ptr.to_bytes(_POINTER_BYTES, "little")[:nbytes].ljust(nbytes, b"\0")
        _check_array(parameter, value._array)
        return Named(parameter.name, value._array, value._allocation)
    given = _by_value(value)
    data = given.tobytes()[:nbytes].ljust(nbytes, b"\0")
    _check_value(parameter, value, given, data)
    return data


def _by_value(value: Any) -> Array:
    """A value as CuPy passes it: a Python int is a `long long`, and a float is a `double`."""
    if isinstance(value, np.ndarray) and value.size != 1:
        raise TypeError(
            f"You are trying to pass a numpy.ndarray of shape {value.shape} as a kernel parameter. "
            "Only numpy.ndarrays of size one can be passed by value. If you meant to pass a pointer to __global__ "
            "memory, you need to pass a cupy.ndarray instead."
        )
    if not isinstance(value, np.ndarray | np.generic | int | float | complex | None):
        raise TypeError(f"Unsupported type {type(value)}")
    return np.asarray(value or 0, np.int64) if value is None or type(value) is int else np.asarray(value).reshape(())


def _check_value(parameter: Parameter, value: Any, given: Array, data: bytes) -> None:
    """Report a value whose bytes, `data`, will not mean the same to the kernel."""
    type = parameter.type
    what = f"a Python {value.__class__.__name__}, which CuPy passes as " * (not hasattr(value, "dtype"))
    what += str(given.dtype)
    if type.is_pointer:
        if given.dtype.kind not in "iu" or given.nbytes != _POINTER_BYTES:
            _misread(parameter, what, "pass a CuPy array")
    elif type.kind == "record" or type.lanes > 1 or given.dtype.kind in "Vc":
        if given.nbytes != len(data):
            _misread(parameter, f"{what}, of {given.nbytes} bytes", f"pass a NumPy record of {len(data)} bytes")
    else:
        seen = np.frombuffer(data, type.dtype)[0]
        are_integers = given.dtype.kind in "iub" and type.dtype.kind in "iub"
        # An int may stand for the same bits, signed or unsigned.
        fits = are_integers and -(2 ** (8 * len(data) - 1)) <= int(given) < 2 ** (8 * len(data))
        if given.nbytes < len(data) or not (fits or given.dtype == type.dtype or seen.item() == given.item()):
            reading = f", and the kernel reads {seen}" if given.nbytes >= len(data) else ""
            _misread(parameter, what + reading, f"pass `cupy.{type.dtype}(...)`")


def _check_array(parameter: Parameter, array: Array) -> None:
    """Report an array whose layout or element type is not the one that the kernel reads."""
    type, name = parameter.type, parameter.name
    if not array.flags.c_contiguous:
        message = f"`{name}` is not contiguous in rows, and the kernel gets only the address of its first element"
        help = f"unless the kernel is given the strides, pass `cupy.ascontiguousarray({name})`"
        report(Finding("transposed-argument", message, (Label(user_place()),), help=help, is_hint=True))
    if not type.is_pointer or type.kind in ("void", "char", "record") or array.dtype.kind in "Vc":
        return
    # Some mismatches are deliberate: a kernel may read any array as bytes, unpack narrow numbers from wide words,
    # or look at a float's bits.
    wanted = type.dtype
    is_packed = array.itemsize < wanted.itemsize and (type.lanes > 1 or array.itemsize < 4)
    is_bits = wanted.kind in "ub" and (wanted.itemsize in (1, array.itemsize))
    are_integers = array.dtype.kind in "iub" and wanted.kind in "iub" and array.itemsize == wanted.itemsize
    holds_bfloat16 = type.kind == "bf" and array.dtype.kind in "iu" and array.itemsize == 2
    if array.dtype == np.float16 and wanted.kind == "f" and type.lanes == 1:
        is_packed = False
    if not (array.dtype == wanted or is_packed or is_bits or are_integers or holds_bfloat16):
        _misread(parameter, f"an array of {array.dtype}", f"make it with `dtype=cupy.{wanted}`, or use `astype`")


def too_many(kernel: str, taken: int, given: int) -> None:
    message = f"`{kernel}` takes {plural(taken, 'argument')}, but is given {given}; CuPy drops the rest"
    report(Finding("argument-type", message, (Label(user_place()),), help="pass one for each parameter"))


def _misread(parameter: Parameter, what: str, help: str) -> None:
    message = f"`{parameter.name}` is `{parameter.spelling}`, but is given {what}"
    notes = ("CuPy converts no argument of a raw kernel",)
    report(Finding("argument-type", message, (Label(user_place(), f"it passes `{parameter.name}`"),), notes, help))
