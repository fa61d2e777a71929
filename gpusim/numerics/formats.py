"""Floating-point formats, and access to their bits."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

UNSIGNED: dict[int, DType] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
SIGNED: dict[int, DType] = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


@dataclass(frozen=True)
class Format:
    """A binary floating-point format. From the top, a number's bits are its sign, its exponent and its fraction.

    tf32 has no NumPy type: it is a float32 that uses only the top 10 bits of the fraction.
    """

    name: str
    dtype: DType
    precision: int
    """Significant bits, the hidden one included."""
    min_exponent: int
    """The exponent of the smallest normal number. The numbers below that one are subnormal."""
    largest: float

    @property
    def width(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def sign_bit(self) -> int:
        return 1 << (self.width - 1)

    @property
    def infinity_bits(self) -> int:
        """An exponent of all ones, and a fraction of 0. So this is also the mask of the exponent field."""
        return self.sign_bit - (1 << (self.precision - 1))

    @property
    def nan(self) -> Array:
        """The one NaN that arithmetic gives, in every format but f64: all ones after the sign."""
        return np.array(self.sign_bit - 1, UNSIGNED[self.dtype.itemsize]).view(self.dtype)


F16 = Format("f16", np.dtype(np.float16), 11, -14, 65504.0)
BF16 = Format("bf16", np.dtype(ml_dtypes.bfloat16), 8, -126, (2 - 2.0**-7) * 2.0**127)
F32 = Format("f32", np.dtype(np.float32), 24, -126, (2 - 2.0**-23) * 2.0**127)
F64 = Format("f64", np.dtype(np.float64), 53, -1022, (2 - 2.0**-52) * 2.0**1023)
TF32 = Format("tf32", np.dtype(np.float32), 11, -126, (2 - 2.0**-10) * 2.0**127)
E4M3 = Format("e4m3", np.dtype(ml_dtypes.float8_e4m3fn), 4, -6, 448.0)
E5M2 = Format("e5m2", np.dtype(ml_dtypes.float8_e5m2), 3, -14, 57344.0)

FORMATS = {fmt.name: fmt for fmt in (F16, BF16, F32, F64, TF32, E4M3, E5M2)}
FORMAT_OF = {fmt.dtype: fmt for fmt in (F16, BF16, F32, F64)}

F64_DEFAULT_NAN = 0xFFF8 << 48
"""The bits that an invalid f64 operation, such as inf - inf, gives when no operand is a NaN."""
_F64_QUIET_BIT = 1 << 51


def bits(x: Array) -> Array:
    """The same bytes, as unsigned integers."""
    return x.view(UNSIGNED[x.itemsize])


def magnitude_bits(x: Array) -> Array:
    """The bits after the sign. They order as the magnitudes do, with NaNs above infinity."""
    return bits(x) & ((1 << (8 * x.itemsize - 1)) - 1)


def is_nan(x: Array) -> Array:
    return magnitude_bits(x) > FORMAT_OF[x.dtype].infinity_bits


def flush(x: Array) -> Array:
    """Subnormals become zeros of the same sign: PTX's `.ftz`."""
    fmt = FORMAT_OF[x.dtype]
    word = bits(x)
    exponent_field = word & fmt.infinity_bits  # 0 only in zeros and subnormals
    return np.where(exponent_field, word, word & fmt.sign_bit).view(x.dtype)


def settle_nans(result: Array, *operands: Array) -> Array:
    """Give NaN results the GPU's bits.

    f64 passes on the payload of the first of `operands` that is a NaN. The other formats have just one NaN.
    """
    fmt = FORMAT_OF[result.dtype]
    if magnitude_bits(result).max(initial=0) <= fmt.infinity_bits:  # the usual case: there is no NaN
        return result
    nan = fmt.nan
    if fmt is F64:
        payload = np.array(F64_DEFAULT_NAN, np.uint64)
        for operand in reversed(operands):  # backwards, so that the first NaN is written last
            payload = np.where(is_nan(operand), bits(operand) | _F64_QUIET_BIT, payload)
        nan = payload.view(np.float64)
    return np.where(is_nan(result), nan, result)
