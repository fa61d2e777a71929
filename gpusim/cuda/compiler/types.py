"""The types of numbers in kernels, and the rules for mixing them.

The rules are C's, with one exception: literals and Python scalar arguments are weakly typed, as in NumPy 2. They take
the type of the other operand, so `x * 0.5` stays float16 if `x` is.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gpusim.diagnostics import InputError
from gpusim.numerics.formats import FORMATS, DType
from gpusim.ptx.types import DTYPES


class Problem(InputError):
    """A compile error that has no source position yet.

    `ExpressionCompiler.at` catches it, adds the position of the node being compiled, and raises a `CompileError`.
    """

    def __init__(self, message: str, help: str) -> None:
        super().__init__(f"{message}; {help}")
        self.message, self.help = message, help


@dataclass(frozen=True)
class Type:
    """The type of one number, or of a pair of 16-bit floats packed into one register."""

    name: str
    """As PTX spells it: `s32`, `f16`, `f16x2`, `pred`."""
    weak: bool = False
    """Whether it gives way to the type of the other operand, as a literal does."""

    @cached_property
    def dtype(self) -> DType:
        return DTYPES[self.name]

    @cached_property
    def size(self) -> int:
        return self.dtype.itemsize

    @cached_property
    def is_float(self) -> bool:
        return "f" in self.name

    @cached_property
    def is_integer(self) -> bool:
        return self.name[0] in "su"

    @cached_property
    def is_signed(self) -> bool:
        """Whether it is a signed integer."""
        return self.name[0] == "s"

    @cached_property
    def is_unsigned(self) -> bool:
        return self.name[0] == "u"

    @cached_property
    def is_pair(self) -> bool:
        return self.name.endswith("x2")

    @property
    def half(self) -> "Type":
        """The type of one half of a pair. Any other type is its own half."""
        return Type(self.name.removesuffix("x2"))

    @cached_property
    def register(self) -> str:
        """The type of the register that holds it. Small integers are kept extended to 32 bits."""
        if self.name == "pred":
            return "pred"
        smallest_bytes = 2 if self.is_float else 4
        return f"b{8 * max(self.size, smallest_bytes)}"

    @cached_property
    def moved_as(self) -> str:
        """The type that `mov` and `selp` take for it."""
        if self.is_integer:
            return self.name if self.size >= 4 else "s32"
        return self.name if self.name in ("f32", "f64") else self.register

    @property
    def stored_as(self) -> str:
        """The type that `ld` and `st` take for it. A predicate cannot be stored, so a bool is a byte in memory."""
        if self.name == "pred":
            return "u8"
        return self.name if self.is_integer else self.moved_as

    def __str__(self) -> str:
        return {"f16x2": "half2", "bf16x2": "bfloat162"}.get(self.name, str(self.dtype))


@dataclass(frozen=True)
class StructType(Type):
    """The type of an array's elements if they are complex numbers, records or fp8. No value has such a type."""

    name: str = "aggregate"
    layout: DType = field(kw_only=True)

    @cached_property
    def dtype(self) -> DType:
        return self.layout

    @property
    def half(self) -> Type:
        """For a complex number, the type of each part."""
        return Type(f"f{4 * self.size}") if is_complex(self) else self


class _UnknownType(Type):
    """The class of `UNKNOWN`, by which it differs from a literal's type."""


def is_complex(type: Type) -> bool:
    return type.dtype.kind == "c"


BOOL, S32, U32, S64, U64 = map(Type, ("pred", "s32", "u32", "s64", "u64"))
F16, BF16, F32, F64 = map(Type, ("f16", "bf16", "f32", "f64"))
WEAK_INT, WEAK_LONG, WEAK_FLOAT = Type("s32", True), Type("s64", True), Type("f64", True)
UNKNOWN = _UnknownType("s32", True)
"""Of a value whose definition has not been compiled yet. It gives way to any type, until a later attempt."""

SCALARS = (BOOL, *(Type(f"{kind}{bits}") for kind in "su" for bits in (8, 16, 32, 64)), F16, BF16, F32, F64)
COMPLEX64, COMPLEX128 = (StructType(layout=np.dtype(name)) for name in ("complex64", "complex128"))
_BY_DTYPE = {type.dtype: type for type in SCALARS}
FP8 = {name: StructType(name, layout=FORMATS[name].dtype) for name in ("e4m3", "e5m2")}
"""A GPU has no arithmetic for these but its MMAs. An element is read as a float32, and rounded when it is written."""


def named_type(token: Any) -> Type | None:
    """The type that a NumPy dtype or scalar class, or a Numba type object, stands for. None for anything else."""
    own = getattr(token, "kernel_type", token)
    if isinstance(own, Type):
        return own
    if type(token).__module__.startswith("numba"):
        name = getattr(token, "name", None)
        if isinstance(name, str):
            token = np.dtype(name) if name in np.sctypeDict else None
    if isinstance(token, type) and token in np.sctypeDict.values():
        token = np.dtype(token)
    if not isinstance(token, np.dtype):
        return None
    if fp8 := next((type for type in FP8.values() if type.dtype == token), None):
        return fp8
    is_struct = (token.names and not token.hasobject) or token in (COMPLEX64.dtype, COMPLEX128.dtype)
    return StructType(layout=token) if is_struct else _BY_DTYPE.get(token)


def element_type(token: Any) -> Type:
    """The type that a `dtype=` argument names. It may also be a string, or Python's `int`, `float` or `bool`."""
    if isinstance(token, str) or any(token is known for known in (int, float, bool, complex)):
        with suppress(TypeError, ValueError, SyntaxError):  # the message below says more than NumPy's
            token = np.dtype(token)
    if (found := named_type(token)) is None:
        raise Problem(f"{token!r} is not a type that kernels have", "use a NumPy type of number, such as np.float32")
    return found


def constant_type(value: Any) -> Type | None:
    """The type of a compile-time number, or None if `value` is not a number."""
    if isinstance(value, np.generic):
        return _BY_DTYPE.get(value.dtype)
    if isinstance(value, bool):
        return BOOL
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise Problem("this integer does not fit 64 bits", "use a smaller one, or a float")
        if -(2**31) <= value < 2**31:
            return WEAK_INT
        return WEAK_LONG if value < 2**63 else U64
    return WEAK_FLOAT if isinstance(value, float) else None


def promoted(type: Type) -> Type:
    """C's integer promotion: arithmetic on anything smaller than an int is done in int32."""
    return S32 if not type.is_float and type.size < 4 else type


def common_type(a: Type, b: Type) -> Type:
    """C's usual arithmetic conversions: the type that two operands are both converted to."""
    if a is b or a == b:
        return a
    if a.is_pair and b.is_pair:
        raise Problem(f"cannot mix {a} and {b}", "convert the halves one at a time")
    if a.is_float or b.is_float:
        if {a, b} == {F16, BF16}:  # neither can hold all the values of the other
            return F32
        strong_floats = [type for type in (a, b) if type.is_float and not type.weak]
        return max(strong_floats, key=lambda type: (type.is_pair, type.size), default=WEAK_FLOAT)
    a, b = promoted(a), promoted(b)
    # The larger integer wins. At equal size a strong type beats a weak one, and then unsigned beats signed.
    wider = max(a, b, key=lambda type: (type.size, not type.weak, type.is_unsigned))
    return Type(wider.name, a.weak and b.weak)
