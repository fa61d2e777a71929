"""Array elements that are not one register: complex numbers, NumPy's records, and fp8.

Each `view` is a `KernelArray`. A field is a view of the same memory, with another type and a further displacement.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusim.cuda.compiler.complex_numbers import Complex, make_complex
from gpusim.cuda.compiler.indexing import row_major_strides
from gpusim.cuda.compiler.types import F16, F32, FP8, U32, Problem, StructType, Type, is_complex, named_type, promoted
from gpusim.cuda.compiler.values import Value, bit_cast, compute, convert, describe, halves, operand
from gpusim.diagnostics import did_you_mean

if TYPE_CHECKING:
    from gpusim.cuda.compiler.arrays import KernelArray

_BYTE = Type("u8")


@dataclass(frozen=True, eq=False)
class Record:
    """As in NumPy, it refers to its place in an array: assigning to a field changes the array."""

    view: KernelArray

    def __getitem__(self, field: Any) -> Any:
        return self.view[self._name_of(field)]

    def __setitem__(self, field: Any, value: Any) -> None:
        self.view[self._name_of(field)] = value

    def _name_of(self, field: Any) -> str:
        names = field_names(self.view)
        if isinstance(field, int) and -len(names) <= field < len(names):
            return names[field]
        if not isinstance(field, str):
            raise Problem(f"a record cannot be indexed with {describe(field)}", "give a field's name, as a constant")
        return field


def _fields(type: Type) -> dict[str, tuple[Any, ...]]:
    """The dtype and the offset of each field."""
    if is_complex(type):
        return {"real": (type.half.dtype, 0), "imag": (type.half.dtype, type.half.size)}
    fields: Any = type.dtype.fields or {}
    return {name: fields[name] for name in type.dtype.names or ()}


def field_names(view: KernelArray) -> list[str]:
    return list(_fields(view.type))


def field_of(view: KernelArray, name: str) -> KernelArray:
    """One field of every element. If the field is itself an array, its axes come last."""
    fields = _fields(view.type)
    if name not in fields:
        help = did_you_mean(name, fields) or (f"it has {', '.join(fields)}" if fields else "index it with integers")
        raise Problem(f"`{view.name}` has no field `{name}`", help)
    dtype, offset, *_ = fields[name]
    if (type := named_type(dtype.base)) is None:
        raise Problem(f"the field `{name}` has dtype {dtype}", "kernels use only fields of numbers and records")
    alignment = type.half.size if is_complex(type) else min(type.size & -type.size, 8)
    return replace(
        view,
        type=type,
        displacement=view.displacement + offset,
        shape=(*view.shape, *dtype.shape),
        strides=(*view.strides, *row_major_strides(dtype.shape, type)),
        contiguous=not view.ndim,
        aligned=view.aligned and offset % alignment == 0 and view.itemsize % alignment == 0,
    )


def load_element(view: KernelArray) -> Any:
    """What a view with no axes holds."""
    if is_complex(view.type):
        return Complex(view["real"], view["imag"])
    if view.type.name in FP8:
        return _load_fp8(view)
    if isinstance(view.type, StructType):
        return Record(view)
    if view.aligned or view.itemsize == 1:
        return view.read(1)[0]
    # A GPU cannot load a misaligned number, so a field of a packed record is put together from its bytes.
    word = Type(f"u{8 * view.itemsize}")
    bits: Any = 0
    for position in range(view.itemsize):
        bits |= convert(_byte(view, position).read(1)[0], promoted(word)) << 8 * position
    return bit_cast(convert(bits, word), view.type)


def store_element(view: KernelArray, value: Any) -> None:
    if is_complex(view.type):
        number = make_complex(value)
        view["real"], view["imag"] = number.real, number.imag
    elif view.type.name in FP8:
        _store_fp8(view, value)
    elif isinstance(view.type, StructType):
        _store_record(view, value)
    elif view.aligned or view.itemsize == 1:
        view.write([value])
    else:
        bits = bit_cast(convert(value, view.type), Type(f"u{8 * view.itemsize}"))
        for position in range(view.itemsize):
            _byte(view, position).write([bits >> 8 * position])


def _byte(view: KernelArray, position: int) -> KernelArray:
    return replace(view, type=_BYTE, displacement=view.displacement + position)


def _load_fp8(view: KernelArray) -> Value:
    """The conversions take a pair of fp8 numbers in a 16-bit register. Here the upper one is 0."""
    bits = compute("cvt.u16.u32", F16, _byte(view, 0).read(1)[0].register)
    return convert(halves(compute(f"cvt.rn.f16x2.{view.type.name}x2", Type("f16x2"), bits.register))[0], F32)


def _store_fp8(view: KernelArray, value: Any) -> None:
    """As in C++, what is too large becomes the largest finite number."""
    bits = compute(f"cvt.rn.satfinite.{view.type.name}x2.f32", F16, operand(0, F32), operand(value, F32))
    _byte(view, 0).write([compute("cvt.u32.u16", U32, bits.register)])


def _store_record(view: KernelArray, value: Any) -> None:
    names = field_names(view)
    if not isinstance(value, Record) or field_names(value.view) != names:
        raise Problem(f"cannot store {describe(value)} in a record of `{view.name}`", "assign to each of its fields")
    for name in names:
        view[name] = value[name]


def as_record_array(value: Any) -> Any:
    """A NumPy record as an array with no axes, in the same memory. Anything else is returned as it is."""
    return np.asarray(value) if isinstance(value, np.void) and value.dtype.names else value
