"""The language's types. They are C's, except that literals and Python scalar arguments are weak."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpusim.diagnostics import InputError
from gpusim.numerics.formats import DType
from gpusim.ptx.types import DTYPES


class Problem(InputError):
    """Why something cannot be compiled. Whoever knows the place turns it into a CompileError."""

    def __init__(self, message: str, help: str) -> None:
        super().__init__(f"{message}; {help}")
        self.message, self.help = message, help


@dataclass(frozen=True)
class Type:
    name: str
    """PTX's."""
    weak: bool = False
    """A weak number takes the type of whatever it meets."""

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
    def is_pair(self) -> bool:
        return self.name.endswith("x2")

    @property
    def half(self) -> "Type":
        return Type(self.name.removesuffix("x2"))

    @cached_property
    def register(self) -> str:
        """Small integers are kept extended, in 32-bit registers."""
        return "pred" if self.name == "pred" else f"b{8 * max(self.size, 2 if self.is_float else 4)}"

    @cached_property
    def moved_as(self) -> str:
        """The type that `mov` and `selp` take for it."""
        if self.is_integer:
            return self.name if self.size >= 4 else "s32"
        return self.name if self.name in ("f32", "f64") else self.register

    @property
    def stored_as(self) -> str:
        return "u8" if self.name == "pred" else self.name if self.is_integer else self.moved_as

    def __str__(self) -> str:
        return {"f16x2": "half2", "bf16x2": "bfloat162"}.get(self.name, str(self.dtype))


BOOL, S32, U32, S64, U64 = map(Type, ("pred", "s32", "u32", "s64", "u64"))
F16, BF16, F32, F64 = map(Type, ("f16", "bf16", "f32", "f64"))
WEAK_INT, WEAK_LONG, WEAK_FLOAT = Type("s32", True), Type("s64", True), Type("f64", True)

SCALARS = (BOOL, *(Type(f"{kind}{bits}") for kind in "su" for bits in (8, 16, 32, 64)), F16, BF16, F32, F64)
_BY_DTYPE = {type.dtype: type for type in SCALARS}


def named_type(token: Any) -> Type | None:
    """The type that a NumPy dtype or scalar class, or a Numba type object, stands for."""
    if isinstance(found := getattr(token, "kernel_type", token), Type):
        return found
    if type(token).__module__.startswith("numba") and isinstance(name := getattr(token, "name", None), str):
        token = np.dtype(name) if name in np.sctypeDict else None
    if isinstance(token, type):
        return _BY_DTYPE.get(np.dtype(token)) if token in np.sctypeDict.values() else None
    return _BY_DTYPE.get(token) if isinstance(token, np.dtype) else None


def element_type(token: Any) -> Type:
    """For a `dtype=` argument, which may also be a string or a Python type."""
    if isinstance(token, str) or any(token is known for known in (int, float, bool)):
        with suppress(TypeError, ValueError, SyntaxError):  # the message below says more than NumPy's
            token = np.dtype(token)
    if (found := named_type(token)) is None:
        raise Problem(f"{token!r} is not a type that kernels have", "use a real NumPy type, such as np.float32")
    return found


def constant_type(value: Any) -> Type | None:
    if isinstance(value, np.generic):
        return _BY_DTYPE.get(value.dtype)
    if isinstance(value, bool):
        return BOOL
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise Problem("this integer does not fit 64 bits", "use a smaller one, or a float")
        return WEAK_INT if -(2**31) <= value < 2**31 else WEAK_LONG if value < 2**63 else U64
    return WEAK_FLOAT if isinstance(value, float) else None


def promoted(type: Type) -> Type:
    """As in C, arithmetic on anything smaller than an int is done in int32."""
    return S32 if not type.is_float and type.size < 4 else type


def common_type(a: Type, b: Type) -> Type:
    if a is b or a == b:
        return a
    if a.is_pair and b.is_pair:
        raise Problem(f"cannot mix {a} and {b}", "convert the halves one at a time")
    if a.is_float or b.is_float:
        floats = [type for type in (a, b) if type.is_float and not type.weak]
        if {a, b} == {F16, BF16}:
            return F32
        return max(floats, key=lambda type: (type.is_pair, type.size), default=WEAK_FLOAT)
    a, b = promoted(a), promoted(b)
    wider = max(a, b, key=lambda type: (type.size, not type.weak, type.name[0] == "u"))
    return Type(wider.name, a.weak and b.weak)
