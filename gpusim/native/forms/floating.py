"""Floating-point arithmetic, comparisons and conversions."""

import operator
from collections.abc import Callable
from functools import wraps

from gpusim.machine.instructions import compare, convert, floating
from gpusim.machine.syntax import Form
from gpusim.native.code import DOUBLE, FLOAT, U64, Value, minimum, where
from gpusim.native.forms import numbers
from gpusim.native.forms.integer import LOGIC, joined, parts_of
from gpusim.native.forms.numbers import exactly_float, flush, is_nan, is_negative, round_to, settle_nans
from gpusim.native.forms.table import native
from gpusim.numerics.formats import BF16, F64, FORMAT_OF, FORMATS, UNSIGNED

_UNSIGNED_NAMES = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


def _can_round(form: Form) -> bool:
    return form.rounding == "rn" or form["T"] == "f32"


def _rounds_to_nearest(form: Form) -> bool:
    return form.rounding == "rn"


def _clamp(form: Form, x: Value) -> Value:
    if "sat" in form:
        wide = exactly_float(x)
        return round_to(x.dtype, where(wide > 0, minimum(wide, 1), 0))
    if "relu" in form:
        return where(is_negative(x) & ~is_nan(x), 0, x)
    return x


def flush_product(result: Value, doubled: Callable[[], Value]) -> Value:
    """A result that only IEEE's coarser rounding has lifted to the smallest normal number is flushed too."""
    fmt, code = FORMAT_OF[result.dtype], result.code
    smallest_normal, flushed = 1 << (fmt.precision - 1), code.variable(result.dtype, flush(result))
    with code.when(result.bits & fmt.sign_bit - 1 == smallest_normal, rarely=True):
        was_lifted = doubled().bits & fmt.sign_bit - 1 < 2 * smallest_normal
        flushed.set(where(was_lifted, result.bits & fmt.sign_bit, result.bits).view(result.dtype))
    return flushed.get()


def _flushing(operation: Callable[..., Value], form: Form, operands: tuple[Value, ...]) -> Value:
    def twice(x: Value) -> Value:
        return round_to(x.dtype, exactly_float(x) * 2)

    a, *others = map(flush, operands)
    result = operation(form, a, *others)
    if form.opcode not in ("mul", "fma", "mad", "div"):
        return flush(result)
    return flush_product(result, lambda: operation(form, twice(a), others[0], *map(twice, others[1:])))


def _with_modifiers(operation: Callable[..., Value]) -> Callable[..., Value]:
    def on_numbers(form: Form, operands: tuple[Value, ...]) -> Value:
        flushes = "ftz" in form and form["T"] != "f64"
        return _clamp(form, _flushing(operation, form, operands) if flushes else operation(form, *operands))

    @wraps(operation)
    def run(form: Form, *operands: Value) -> Value:
        if not form["T"].endswith("x2"):
            return on_numbers(form, operands)
        halves = zip(*(parts_of(operand, FORMATS[form["T"][:-2]].dtype) for operand in operands))
        return joined([on_numbers(form, half) for half in halves])

    return run


@native(floating.add, floating.sub, only=_can_round)
@_with_modifiers
def add(form: Form, a: Value, b: Value) -> Value:
    left, right = exactly_float(a), exactly_float(b) if form.opcode == "add" else -exactly_float(b)
    total = left + right if form.rounding == "rn" else numbers.fma(left, left.like(1), right, form.rounding)
    return settle_nans(round_to(a.dtype, total), b, a)


@native(floating.mul, only=_can_round)
@_with_modifiers
def mul(form: Form, a: Value, b: Value) -> Value:
    if form.rounding == "rn":
        return settle_nans(round_to(a.dtype, exactly_float(a) * exactly_float(b)), b, a)
    return settle_nans(round_to(a.dtype, a.astype(DOUBLE) * b, form.rounding))


@native(floating.fma, only=_can_round)
@_with_modifiers
def fma(form: Form, a: Value, b: Value, c: Value) -> Value:
    return settle_nans(numbers.fma(a, b, c, form.rounding), b, c, a)


@native(floating.div, only=_rounds_to_nearest)
@_with_modifiers
def div(form: Form, a: Value, b: Value) -> Value:
    return settle_nans(a / b, a, b)


@native(floating.rcp, only=_rounds_to_nearest)
@_with_modifiers
def rcp(form: Form, a: Value) -> Value:
    return settle_nans(a.like(1) / a, a)


@native(floating.sqrt, only=_rounds_to_nearest)
@_with_modifiers
def sqrt(form: Form, a: Value) -> Value:
    return settle_nans(a.intrinsic("sqrt"), a)


@native(floating.change_sign)
@_with_modifiers
def change_sign(form: Form, a: Value) -> Value:
    sign = FORMAT_OF[a.dtype].sign_bit
    return settle_nans((a.bits ^ sign if form.opcode == "neg" else a.bits & sign - 1).view(a.dtype), a)


@native(floating.copysign)
def copysign(form: Form, a: Value, b: Value) -> Value:
    return b.intrinsic("copysign", a)


@native(floating.extreme)
@_with_modifiers
def extreme(form: Form, a: Value, b: Value) -> Value:
    left, right = exactly_float(a), exactly_float(b)
    a_is_less = (left < right) | ((left == right) & is_negative(a))
    result = where(a_is_less if form.opcode == "min" else ~a_is_less, a, b)
    if "NaN" in form:
        return settle_nans(where(is_nan(a), a, where(is_nan(b), b, result)))
    return settle_nans(where(is_nan(a), b, where(is_nan(b), a, result)), b, a)


@native(floating.testp)
def testp(form: Form, a: Value) -> Value:
    finite, subnormal = numbers.is_finite(a), (a != 0) & (flush(a) == 0)
    return {
        "finite": finite,
        "infinite": ~finite & ~is_nan(a),
        "number": ~is_nan(a),
        "notanumber": is_nan(a),
        "normal": finite & ~subnormal,
        "subnormal": subnormal,
    }[form["TEST"]]


def _compare(form: Form, a: Value, b: Value) -> Value:
    name = _UNSIGNED_NAMES.get(form["CMP"], form["CMP"])
    comparison: Callable[[Value, Value], Value] = getattr(operator, name[:2], operator.eq)
    if a.dtype not in FORMAT_OF:
        return comparison(a, b)
    a, b = (exactly_float(flush(x) if "ftz" in form else x) for x in (a, b))
    unordered = is_nan(a) | is_nan(b)
    if name in ("num", "nan"):
        return unordered if name == "nan" else ~unordered
    return comparison(a, b) | unordered if name.endswith("u") else comparison(a, b)


def _is_not_packed(form: Form) -> bool:
    return not form["T"].endswith("x2")


@native(compare.setp, only=_is_not_packed)
def setp(form: Form, a: Value, b: Value, c: Value | None = None) -> list[Value]:
    results = [holds := _compare(form, a, b), ~holds]
    return [LOGIC[form["BOOL"]](result, c) for result in results] if c is not None and "BOOL" in form else results


@native(compare.set_, only=lambda form: _is_not_packed(form) and form["D"] in ("u32", "s32", "f32"))
def set_(form: Form, a: Value, b: Value, c: Value | None = None) -> Value:
    holds = setp(form, a, b, c)[0]
    return holds.astype(FLOAT) if form["D"] == "f32" else -holds.astype(UNSIGNED[4])


@native(compare.slct)
def slct(form: Form, a: Value, b: Value, c: Value) -> Value:
    return where((flush(c) if "ftz" in form and form["C"] == "f32" else c) >= 0, a, b)


def _flushed(form: Form, x: Value) -> Value:
    return flush(x) if "ftz" in form and x.dtype == FLOAT else x


def _whole(form: Form, a: Value) -> Value:
    return exactly_float(_flushed(form, a)).intrinsic(_TO_WHOLE[form["WHOLE"]])


def _widen(a: Value) -> Value:
    """To f64, keeping a NaN's sign and payload."""
    if (fmt := FORMAT_OF[a.dtype]) is F64:
        return a
    wide, word = a.code.variable(DOUBLE, exactly_float(a)), a.bits.astype(U64)
    with a.code.when(is_nan(a), rarely=True):
        payload = (word & fmt.sign_bit - 1) << (F64.precision - fmt.precision)
        wide.set((word >> (fmt.width - 1) << 63 | payload | 0x7FF8 << 48).view(DOUBLE))
    return wide.get()


def _converts_integer(form: Form) -> bool:
    """A double holds any 32-bit integer, which can then be rounded in any way."""
    return form.rounding == "rn" and form.dtype.itemsize > 2 if form["A"].endswith("64") else _can_round(form)


@native(convert.integer_to_floating, only=_converts_integer)
def integer_to_floating(form: Form, a: Value) -> Value:
    is_direct = form.rounding == "rn" and form.dtype.itemsize > 2
    return _clamp(form, a.astype(form.dtype) if is_direct else round_to(form.dtype, a.astype(DOUBLE), form.rounding))


@native(convert.floating_to_integer)
def floating_to_integer(form: Form, a: Value) -> Value:
    result = _whole(form, a).astype(form.dtype)
    return where(is_nan(a), 1 << (result.width - 1) if 64 in (a.width, result.width) else 0, result)


@native(convert.to_whole_number, only=lambda form: form["T"] == form["A"])
def to_whole_number(form: Form, a: Value) -> Value:
    return _clamp(form, settle_nans(round_to(a.dtype, _whole(form, a)), a))


def _narrow_double(form: Form, a: Value) -> Value:
    """A NaN keeps what fits of its payload."""
    target = FORMAT_OF[form.dtype]
    sign = a.bits >> 63 << (target.width - 1)
    payload = a.bits >> (F64.precision - target.precision) | 1 << (target.precision - 2) | target.infinity_bits
    result = a.code.variable(form.dtype, round_to(form.dtype, a, form.rounding))
    with a.code.when(is_nan(a), rarely=True):
        result.set((sign | payload & target.sign_bit - 1).astype(UNSIGNED[form.dtype.itemsize]).view(form.dtype))
    return result.get()


@native(convert.between_floats, only=lambda form: _can_round(form) and "satfinite" not in form)
def between_floats(form: Form, a: Value) -> Value:
    a = a if form["T"] == "f16" else _flushed(form, a)
    if form.dtype == DOUBLE:
        result = _widen(settle_nans(a) if "ftz" in form else a)
    elif a.dtype in (BF16.dtype, FLOAT) and form.dtype == FLOAT and "ftz" not in form:
        result = exactly_float(a)
    elif a.dtype == DOUBLE:
        result = _narrow_double(form, a)
    else:
        result = settle_nans(round_to(form.dtype, exactly_float(a)))
    return _clamp(form, _flushed(form, result))


@native(convert.to_half_pair, only=lambda form: form.rounding == "rn" and "satfinite" not in form)
def to_half_pair(form: Form, a: Value, b: Value) -> Value:
    return joined([_clamp(form, settle_nans(round_to(FORMATS[form["T"][:-2]].dtype, x))) for x in (b, a)])
