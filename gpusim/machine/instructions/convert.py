"""`cvt`: between integers and floats of every size."""

import numpy as np

from gpusim.machine.instructions.declarations import INTEGER, on_type
from gpusim.machine.instructions.floating import ROUNDINGS, clamp
from gpusim.machine.lanes import pack, unpack
from gpusim.machine.syntax import Form, instruction
from gpusim.numerics.formats import (
    BF16,
    F16,
    F32,
    F64,
    FORMAT_OF,
    FORMATS,
    TF32,
    Array,
    Format,
    bits,
    flush,
    is_nan,
    magnitude_bits,
    settle_nans,
)
from gpusim.numerics.rounding import integer_to_float, round_to
from gpusim.ptx.effects import Effects, ExecutionUnit, Operation

INTEGERS = "s8 s16 s32 s64 u8 u16 u32 u64"
FLOATS = "f16 bf16 f32 f64"
_TO_WHOLE = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
_CONVERSION = Effects(ExecutionUnit.SPECIAL, Operation.CVT)


def _resizing(form: Form) -> Effects:
    return Effects(ExecutionUnit.INTEGER, Operation.CVT if "sat" in form else Operation.RESIZE)


def _rounding(form: Form) -> Effects:
    """Only a conversion with a rounding suffix can be inexact. One from a packed pair is not followed by halves."""
    return on_type(form, _CONVERSION) if "RND" in form and not form["A"].endswith("x2") else _CONVERSION


def _flushed(form: Form, x: Array) -> Array:
    """In a conversion, `.ftz` concerns only f32; and an H100 ignores it on the way to f16."""
    return flush(x) if "ftz" in form and x.dtype == F32.dtype else x


@instruction("cvt{.sat}.T.A d, a:A", _resizing, T=INTEGERS, A=INTEGERS)
def between_integers(form: Form, a: Array) -> Array:
    if "sat" in form:
        source, target = np.iinfo(a.dtype), np.iinfo(form.dtype)
        a = np.clip(a, max(source.min, target.min), min(source.max, target.max))
    return a.astype(form.dtype)


@instruction("cvt.RND{.ftz}{.sat}.T.A d, a:A", _rounding, RND=ROUNDINGS, T=FLOATS, A=INTEGERS)
def integer_to_floating(form: Form, a: Array) -> Array:
    return clamp(form, integer_to_float(FORMAT_OF[form.dtype], a, form.rounding))


@instruction("cvt.WHOLE{.ftz}{.sat}.T.A d, a:A", _CONVERSION, WHOLE=" ".join(_TO_WHOLE), T=INTEGERS, A=FLOATS)
def floating_to_integer(form: Form, a: Array) -> Array:
    """Always saturates. NaN gives 0, or just the top bit where either type has 64 bits."""
    whole, limits = _TO_WHOLE[form["WHOLE"]](_flushed(form, a).astype(np.float64)), np.iinfo(form.dtype)
    too_large = whole >= float(limits.max + 1)
    result = np.where(too_large | np.isnan(whole), 0, np.maximum(whole, limits.min)).astype(form.dtype)
    result = np.where(too_large, form.dtype.type(limits.max), result)
    top_bit = 1 << (limits.bits - 1) if 8 in (a.itemsize, result.itemsize) else 0
    return np.where(np.isnan(whole), top_bit, bits(result)).view(form.dtype)


@instruction("cvt.WHOLE{.ftz}{.sat}.T.A d, a:A", _CONVERSION, WHOLE=" ".join(_TO_WHOLE), T=FLOATS, A=FLOATS)
def to_whole_number(form: Form, a: Array) -> Array:
    whole = _TO_WHOLE[form["WHOLE"]](_flushed(form, a).astype(np.float64))
    return clamp(form, settle_nans(whole.astype(form.dtype), _widen(a)))


def _widen(a: Array) -> Array:
    """To f64, keeping a NaN's sign and payload."""
    fmt, wide = FORMAT_OF[a.dtype], a.astype(np.float64)
    if fmt is F64 or not (nan := is_nan(a)).any():
        return wide
    sign = bits(a).astype(np.uint64) >> (fmt.width - 1) << 63
    payload = magnitude_bits(a).astype(np.uint64) << (F64.precision - fmt.precision)
    return np.where(nan, sign | payload | 0x7FF8 << 48, bits(wide)).view(np.float64)


def _narrow(form: Form, fmt: Format, a: Array) -> Array:
    if "satfinite" in form:
        a = np.clip(a, a.dtype.type(-fmt.largest), a.dtype.type(fmt.largest))
    if form.rounding == "rn" and (fmt in (F16, F32) or (fmt is BF16 and a.itemsize < 8)):
        return a.astype(fmt.dtype)
    return round_to(fmt, a.astype(np.float64), form.rounding)


@instruction("cvt{.RND}{.ftz}{.sat}{.relu}{.satfinite}.T.A d, a:A", _rounding, RND=ROUNDINGS, T=FLOATS, A=FLOATS)
def between_floats(form: Form, a: Array) -> Array:
    """NaNs keep what fits of their payload to and from f64, and from bf16 to f32, which is only a shift."""
    source, target, a = FORMAT_OF[a.dtype], FORMAT_OF[form.dtype], a if form["T"] == "f16" else _flushed(form, a)
    if target is F64:
        result = _widen(settle_nans(a) if "ftz" in form else a)
    elif source in (BF16, F32) and target is F32 and "ftz" not in form:
        result = (bits(a).astype(np.uint32) << 32 - source.width).view(np.float32)
    elif source is F64:
        sign = bits(a) >> 63 << (target.width - 1)
        payload = bits(a) >> (F64.precision - target.precision) | 1 << (target.precision - 2) | target.infinity_bits
        nan = (sign | payload & (target.sign_bit - 1)).astype(f"u{target.dtype.itemsize}").view(target.dtype)
        result = np.where(is_nan(a), nan, _narrow(form, target, a))
    else:
        result = settle_nans(_narrow(form, target, a))
    return clamp(form, _flushed(form, result))


@instruction("cvt.RND{.relu}{.satfinite}.T.A d, a:A, b:A", _rounding, RND="rn rz", T="f16x2 bf16x2", A="f32")
def to_half_pair(form: Form, a: Array, b: Array) -> Array:
    """`a` goes to the upper half."""
    halves = [clamp(form, settle_nans(_narrow(form, FORMATS[form["T"][:-2]], x))) for x in (b, a)]
    return pack(halves, form.dtype)[..., 0]


@instruction("cvt.RND{.satfinite}.T.A d, a:A", _rounding, RND="rna", T="tf32", A="f32")
def to_tf32_away(form: Form, a: Array) -> Array:
    """To nearest, ties away from zero. A NaN merely loses its low bits."""
    result = np.where(is_nan(a), bits(a) & 0xFFFFE000, bits(round_to(TF32, a.astype(np.float64), "rna")))
    if "satfinite" in form:  # It steps down from an exponent of all ones, even in a NaN.
        return np.where(np.isfinite(result.view(np.float32)), result, result - 0x2000)
    return result


@instruction("cvt.RND{.relu}.T.A d, a:A", _rounding, RND="rn rz", T="tf32", A="f32")
def to_tf32(form: Form, a: Array) -> Array:
    return bits(clamp(form, settle_nans(round_to(TF32, a.astype(np.float64), form.rounding)))) & 0xFFFFE000


@instruction("cvt.pack.sat.PART.s32 d:b32, a:s32, b:s32", INTEGER, PART="s16 u16")
@instruction("cvt.pack.sat.PART.s32.b32 d:b32, a:s32, b:s32, c:b32", INTEGER, PART="s8 u8 s4 u4 s2 u2")
def to_packed_integers(form: Form, a: Array, b: Array, c: Array | None = None) -> Array:
    """b goes to the lowest bits, and a above it. c is shifted up to make room for them."""
    width = int(form["PART"][1:])
    lowest, mask = -(1 << width - 1) if form["PART"][0] == "s" else 0, (1 << width) - 1
    upper, lower = (bits(np.clip(x, lowest, lowest + mask)) & mask for x in (a, b))
    pair: Array = upper << width | lower
    return pair if c is None else c << 2 * width | pair


@instruction("cvt.RND.satfinite{.relu}.T.A d, a:A, b:A", _rounding, RND="rn", T="e4m3x2 e5m2x2", A="f32")
@instruction("cvt.RND.satfinite{.relu}.T.A d, a:A", _rounding, RND="rn", T="e4m3x2 e5m2x2", A="f16x2")
def to_fp8_pair(form: Form, a: Array, b: Array | None = None) -> Array:
    fmt = FORMATS[form["T"][:-2]]
    sources = unpack(pack([a], F16.dtype)) if b is None else [b, a]
    items = [np.where(is_nan(x), np.uint8(0x7F), bits(_narrow(form, fmt, clamp(form, x)))) for x in sources]
    return pack(items, form.dtype)[..., 0]


@instruction("cvt.RND{.relu}.T.A d, a:A", _rounding, RND="rn", T="f16x2", A="e4m3x2 e5m2x2")
def from_fp8_pair(form: Form, a: Array) -> Array:
    halves = pack([a], FORMATS[form["A"][:-2]].dtype).astype(np.float16)
    return clamp(form, settle_nans(halves)).view(np.uint32)[..., 0]
