"""What `gpusim.numerics` does for arrays, for one lane: NaNs, subnormals and rounding."""

from gpusim.native.code import DOUBLE, FLOAT, HALF, I64, U16, U32, Value, where
from gpusim.numerics.formats import BF16, F64_DEFAULT_NAN, FORMAT_OF, DType

_F64_QUIET_BIT = 1 << 51


def exactly_float(x: Value) -> Value:
    """A 16-bit number as an f32. The wider formats stay as they are."""
    if x.dtype == BF16.dtype:
        return (x.bits.astype(U32) << 16).view(FLOAT)
    return x.astype(FLOAT) if x.dtype == HALF else x


def is_nan(x: Value) -> Value:
    return exactly_float(x).is_nan


def is_finite(x: Value) -> Value:
    return abs(exactly_float(x)) < float("inf")


def is_negative(x: Value) -> Value:
    """Whether the sign bit is set, as it is in -0."""
    return x.bits & FORMAT_OF[x.dtype].sign_bit != 0


def flush(x: Value) -> Value:
    fmt = FORMAT_OF[x.dtype]
    return where(x.bits & fmt.infinity_bits != 0, x.bits, x.bits & fmt.sign_bit).view(x.dtype)


def settle_nans(result: Value, *operands: Value) -> Value:
    """Give a NaN the GPU's bits. A branch does that, so that the next instruction need not wait for the test."""
    code = result.code
    if not code.settles_nans:
        return result
    settled = code.variable(result.dtype, result)
    with code.when(is_nan(result), rarely=True):
        nan = result.bits.like(F64_DEFAULT_NAN if result.dtype == DOUBLE else FORMAT_OF[result.dtype].sign_bit - 1)
        for operand in reversed(operands) if result.dtype == DOUBLE else ():
            nan = where(is_nan(operand), operand.bits | _F64_QUIET_BIT, nan)
        settled.set(nan.view(result.dtype))
    return settled.get()


def two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _toward_zero(value: Value, excess: Value | None) -> tuple[Value, Value]:
    """The f64 `value`, plus a far smaller `excess`, as the bits of a truncated f32; and whether that is inexact."""
    nearest = value.astype(FLOAT)
    error = value - nearest  # It is a NaN, and so neither above nor below 0, if `value` is not finite.
    if excess is not None:
        error = where(error == 0, excess, error)
    went_outward = where(is_negative(value), error > 0, error < 0)
    return nearest.bits - went_outward, error != 0


def round_to(dtype: DType, value: Value, mode: str = "rn", excess: Value | None = None) -> Value:
    """Round an f32 or an f64 once, to a format that is no wider. Only f32 has modes other than to nearest."""
    if mode != "rn":
        truncated, is_inexact = _toward_zero(value.astype(DOUBLE), excess)
        goes_outward = {"rz": is_inexact.like(False), "rm": is_negative(value), "rp": ~is_negative(value)}[mode]
        return (truncated + (is_inexact & goes_outward)).view(FLOAT)
    if dtype.itemsize > 2:
        return value.astype(dtype)
    if value.dtype == DOUBLE:  # Rounding to odd leaves a sticky bit, which makes the second rounding harmless.
        truncated, is_inexact = _toward_zero(value, excess)
        value = (truncated | is_inexact).view(FLOAT)
    if dtype == HALF:
        return value.astype(HALF)
    nearest_even = (value.bits + 0x7FFF + (value.bits >> 16 & 1)) >> 16
    return where(is_nan(value), 0x7FFF, nearest_even).astype(U16).view(dtype)


def fma(a: Value, b: Value, c: Value, mode: str = "rn") -> Value:
    """a * b + c, rounded once. An f64 can only be rounded to nearest."""
    if mode == "rn" and a.width > 16:
        return a.intrinsic("fma", b, c)
    if mode == "rm":  # Only rounding down makes x - x negative.
        return -fma(-a, b, -c, "rp")
    wide_a, wide_b, wide_c = (exactly_float(x).astype(DOUBLE) for x in (a, b, c))
    total, excess = two_sum(wide_a * wide_b, wide_c)
    return round_to(a.dtype, total, mode, excess)


def power_of_two(exponent: Value) -> Value:
    """As an f64, in which it must be a normal number."""
    return (exponent.astype(I64) + 1023 << 52).view(DOUBLE)
