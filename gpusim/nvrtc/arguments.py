"""Checking a launch's arguments against the kernel's C types."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusim.diagnostics import ArgumentError, plural
from gpusim.numerics.formats import BF16, Array, DType
from gpusim.nvrtc.c_types import CType


@dataclass(frozen=True)
class Parameter:
    """One parameter of a kernel, which checks and converts the values that are passed for it."""

    name: str
    spelling: str
    """Its type as the source writes it."""
    type: CType

    def checked(self, value: Any) -> Any:
        """An array or None for a pointer, and otherwise a NumPy scalar that holds the parameter's bytes."""
        if self.type.is_pointer:
            return None if value is None else self._pointer(value)
        if self.type.kind == "record":
            return self._record(value)
        if self.type.lanes > 1:
            return self._vector(value)
        return self._number(value)

    def _error(self, value: Any, remedy: str) -> ArgumentError:
        if isinstance(value, np.ndarray):
            got = f"an array of {value.dtype}"
        else:
            got = repr(value) if isinstance(value, float | bool) else f"a value of type {type(value).__name__}"
        return ArgumentError(f"`{self.name}` is `{self.spelling}`, but got {got}; {remedy}")

    def _pointer(self, value: Any) -> Array:
        type, size = self.type, self.type.element_bytes
        if not isinstance(value, np.ndarray):
            wanted = "" if type.kind in ("void", "record") else f" of {type.dtype}"
            raise self._error(value, f"pass an array{wanted} with at least one axis, or None for a null pointer")
        dtype = value.dtype
        takes_any_array = type.kind in ("void", "char") or size == 0  # The size of an incomplete type is 0.
        holds_matching_records = dtype.names and dtype.itemsize == size
        if takes_any_array or holds_matching_records:
            return value
        if type.kind == "record":
            # Raw bytes will do, and so will plain elements or rows that have the struct's size.
            if dtype == np.uint8 or (not dtype.names and size in (dtype.itemsize, dtype.itemsize * value.shape[-1])):
                return value
            remedy = f"pass records of {plural(size, 'byte')} (see `align=True` in `np.dtype`), or their uint8 view"
            raise self._error(value, remedy)
        is_complex = dtype.kind == "c" and type.lanes == 2 and dtype.itemsize == size and type.kind == "f"
        same_bits = dtype.kind in "iub" and type.dtype.kind in "iub" and dtype.itemsize == type.dtype.itemsize
        # `float4*` and `int4*` are the usual way to load 16 bytes of narrower numbers at once.
        carries_narrower = type.lanes > 1 and dtype.itemsize < type.dtype.itemsize and dtype.kind != "b"
        if dtype == type.dtype or is_complex or same_bits or carries_narrower:
            return value
        remedy = f"pass `{self.name}.astype({_python_name(type.dtype)})`"
        if dtype.itemsize < type.dtype.itemsize:  # Kernels often load narrow numbers through a pointer to a wide type.
            view = (
                f"pass `{self.name}.view({_python_name(type.dtype)})` if the kernel unpacks the {dtype} values itself"
            )
            remedy += f" to convert each value, or {view}"
        raise self._error(value, remedy)

    def _record(self, value: Any) -> np.generic:
        size = self.type.element_bytes
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.reshape(())[()]
        data = value.tobytes() if isinstance(value, np.generic) else value
        if not isinstance(data, bytes):
            raise self._error(value, f"pass a NumPy record of {plural(size, 'byte')}, such as `np.zeros((), dtype)`")
        if len(data) != size:
            raise ArgumentError(
                f"`{self.name}` is `{self.spelling}`, of {plural(size, 'byte')}, but got {len(data)}; "
                "give the dtype the struct's fields, with `align=True`"
            )
        return np.void(data)

    def _vector(self, value: Any) -> np.generic:
        if isinstance(value, np.void | np.complexfloating):
            return self._record(value)
        if not (isinstance(value, tuple) or np.ndim(value) == 1) or len(value) != self.type.lanes:
            raise self._error(value, f"pass a tuple of {self.type.lanes} numbers")
        return np.void(b"".join(self._number(lane).tobytes() for lane in value))

    def _number(self, value: Any) -> np.generic:
        dtype = self.type.dtype
        value = value.value if isinstance(value, enum.Enum) else value
        if isinstance(value, np.generic) and value.dtype == dtype:
            return value
        is_whole = isinstance(value, int | np.integer | np.bool_)
        if self.type.kind in ("f", "bf"):
            if not is_whole and not isinstance(value, float | np.floating | BF16.dtype.type):
                raise self._error(value, "pass a number")
            return self._rounded(value)
        if not is_whole:
            raise self._error(value, "pass True or False" if dtype.kind == "b" else "pass an integer")
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= int(value) <= high:
            raise ArgumentError(f"`{self.name}` is `{self.spelling}`, which holds {low} to {high}, but got {value}")
        scalar: np.generic = dtype.type(int(value))
        return scalar

    def _rounded(self, value: Any) -> np.generic:
        too_large = ArgumentError(f"`{self.name}` is `{self.spelling}`, which cannot hold so large a number")
        try:
            exact = np.float64(value)
        except OverflowError:
            raise too_large from None
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            rounded: np.generic = exact.astype(self.type.dtype)
        if np.isfinite(exact) and not np.isfinite(rounded):
            raise too_large
        return rounded


def _python_name(dtype: DType) -> str:
    return "ml_dtypes.bfloat16" if dtype == BF16.dtype else f"np.{dtype}"
