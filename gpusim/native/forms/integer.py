"""Integer arithmetic, logic and moves."""

import operator

import numpy as np

from gpusim.machine.address_map import WINDOW
from gpusim.machine.instructions import bitwise, compare, control, convert, integer, movement
from gpusim.machine.syntax import Form
from gpusim.native.code import BOOL, I32, U8, U32, Value, maximum, minimum, where
from gpusim.native.forms.table import native
from gpusim.numerics.formats import SIGNED, UNSIGNED, DType

LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


def widened(a: Value) -> Value:
    return a.astype(np.dtype(f"{a.dtype.kind}{2 * a.dtype.itemsize}"))


def joined(parts: list[Value]) -> Value:
    """The first part goes to the lowest bits."""
    whole = parts[0].bits.astype(UNSIGNED[len(parts) * parts[0].dtype.itemsize])
    for index, part in enumerate(parts[1:], 1):
        whole |= whole.like(part.bits) << index * part.width
    return whole


def parts_of(whole: Value, dtype: DType) -> list[Value]:
    shifts = range(0, whole.width, 8 * dtype.itemsize)
    return [(whole.bits >> shift).astype(UNSIGNED[dtype.itemsize]).view(dtype) for shift in shifts]


def _high_half(a: Value, b: Value) -> Value:
    if a.width < 64:
        return (widened(a) * widened(b) >> a.width).astype(a.dtype)
    # Long multiplication in 32-bit digits. The high digits keep their sign; the low ones have none.
    a_low, a_high, b_low, b_high = a & 0xFFFFFFFF, a >> 32, b & 0xFFFFFFFF, b >> 32
    middle = a_high * b_low + ((a_low * b_low).bits >> 32)
    return a_high * b_high + (middle >> 32) + ((a_low * b_high + (middle & 0xFFFFFFFF)) >> 32)


def _shifted_left(a: Value, count: Value) -> Value:
    return where(count < a.width, a << minimum(count, a.width - 1), 0)


def _shifted_right(a: Value, count: Value) -> Value:
    shifted = a >> minimum(count, a.width - 1)
    return shifted if a.dtype.kind == "i" else where(count < a.width, shifted, 0)


def _low_ones(count: Value, like: Value) -> Value:
    return ~_shifted_left(like.like(-1), count)


def _leading_zeros(a: Value) -> Value:
    zero_is_undefined = a.code.constant(False, BOOL)
    return a.intrinsic("ctlz", zero_is_undefined).astype(U32)


@native(integer.add)
def add(form: Form, a: Value, b: Value) -> Value:
    return a + b


@native(integer.sub)
def sub(form: Form, a: Value, b: Value) -> Value:
    return a - b


@native(integer.saturating)
def saturating(form: Form, a: Value, b: Value) -> Value:
    return a.intrinsic(f"s{form.opcode}.sat", b)


@native(integer.mul, integer.mad)
def mad(form: Form, a: Value, b: Value, c: Value | int = 0) -> Value:
    return (a * b if form["HALF"] == "lo" else _high_half(a, b)) + c


@native(integer.mul_wide, integer.mad_wide)
def mad_wide(form: Form, a: Value, b: Value, c: Value | int = 0) -> Value:
    return widened(a) * widened(b) + c


@native(integer.mad24, only=lambda form: "sat" not in form)
def mad24(form: Form, a: Value, b: Value, c: Value | int = 0) -> Value:
    product = widened(a << 8 >> 8) * widened(b << 8 >> 8)
    return (product if form["HALF"] == "lo" else product >> 16).astype(a.dtype) + c


@native(integer.div)
def div(form: Form, a: Value, b: Value) -> Value:
    """A processor traps on a division by zero, and on the lowest number divided by -1."""
    negates = (b == -1) & (a.dtype.kind == "i")
    quotient = a / where((b == 0) | negates, 1, b)
    return where(b == 0, -1, where(negates, -a, quotient))


@native(integer.rem)
def rem(form: Form, a: Value, b: Value) -> Value:
    return where(b == 0, -1, a - div(form, a, b) * b)


@native(integer.change_sign)
def change_sign(form: Form, a: Value) -> Value:
    return abs(a) if form.opcode == "abs" else -a


@native(integer.extreme)
def extreme(form: Form, a: Value, b: Value) -> Value:
    result = minimum(a, b) if form.opcode == "min" else maximum(a, b)
    return maximum(result, 0) if "relu" in form else result


@native(integer.sad)
def sad(form: Form, a: Value, b: Value, c: Value) -> Value:
    return where(a < b, b - a, a - b) + c


@native(integer.dot_product, only=lambda form: "HALF" not in form)
def dot_product(form: Form, a: Value, b: Value, c: Value) -> Value:
    for left, right in zip(*(parts_of(x, np.dtype(f"{x.dtype.kind}1")) for x in (a, b))):
        c += left.astype(I32) * right.astype(I32)
    return c


@native(bitwise.logic)
def logic(form: Form, a: Value, b: Value) -> Value:
    result: Value = LOGIC[form.opcode](a, b)
    return result


@native(bitwise.not_)
def not_(form: Form, a: Value) -> Value:
    return ~a


@native(bitwise.cnot)
def cnot(form: Form, a: Value) -> Value:
    return (a == 0).astype(a.dtype)


@native(bitwise.lop3)
def lop3(form: Form, a: Value, b: Value, c: Value, table: Value) -> Value:
    result = a.like(0)
    for row in range(8):
        matches = (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        result |= matches * (table >> row & 1)
    return result


@native(bitwise.shl)
def shl(form: Form, a: Value, b: Value) -> Value:
    return _shifted_left(a, b)


@native(bitwise.shr)
def shr(form: Form, a: Value, b: Value) -> Value:
    return _shifted_right(a, b)


@native(bitwise.shf)
def shf(form: Form, a: Value, b: Value, c: Value) -> Value:
    count = c & 31 if form["MODE"] == "wrap" else minimum(c, 32)
    return (joined([a, b]) << count >> 32 if form["SIDE"] == "l" else joined([a, b]) >> count).astype(U32)


@native(bitwise.popc)
def popc(form: Form, a: Value) -> Value:
    return a.intrinsic("ctpop").astype(U32)


@native(bitwise.clz)
def clz(form: Form, a: Value) -> Value:
    return _leading_zeros(a)


@native(bitwise.bfind)
def bfind(form: Form, a: Value) -> Value:
    zeros = _leading_zeros(where(a < 0, ~a, a))
    return where(zeros == a.width, -1, zeros if "shiftamt" in form else a.width - 1 - zeros)


@native(bitwise.brev)
def brev(form: Form, a: Value) -> Value:
    return a.intrinsic("bitreverse")


def _field(form: Form, number: Value) -> Value:
    return number & 0xFF if form.dtype.itemsize == 4 else minimum(number, 0xFF)


@native(bitwise.bfe)
def bfe(form: Form, a: Value, position: Value, length: Value) -> Value:
    length = _field(form, length)
    field, ones = _shifted_right(a, _field(form, position)), _low_ones(length, a)
    if a.dtype.kind == "u":
        return field & ones
    negative = (length > 0) & (_shifted_right(field, length - 1) & 1 == 1)
    return where(negative, field | ~ones, field & ones)


@native(bitwise.bfi)
def bfi(form: Form, a: Value, b: Value, position: Value, length: Value) -> Value:
    position = _field(form, position)
    field = _shifted_left(_low_ones(_field(form, length), a), position)
    return b & ~field | _shifted_left(a, position) & field


@native(bitwise.prmt, only=lambda form: "MODE" not in form)
def prmt(form: Form, a: Value, b: Value, c: Value) -> Value:
    source, picked = joined([a, b]), []
    for position in range(4):
        digit = c >> 4 * position
        byte = (source >> (digit & 7) * 8).astype(U8)
        picked.append(where(digit & 8 != 0, (byte.view(SIGNED[1]) >> 7).bits, byte))
    return joined(picked)


@native(convert.between_integers)
def between_integers(form: Form, a: Value) -> Value:
    if "sat" in form:
        source, target = np.iinfo(a.dtype), np.iinfo(form.dtype)
        a = minimum(maximum(a, max(source.min, target.min)), min(source.max, target.max))
    return a.astype(form.dtype)


@native(compare.selp)
def selp(form: Form, a: Value, b: Value, c: Value) -> Value:
    return where(c, a, b)


@native(movement.mov)
def mov(form: Form, a: Value) -> Value:
    return a


@native(movement.mov_pack)
def mov_pack(form: Form, a: list[Value]) -> Value:
    return joined(a)


@native(movement.mov_unpack)
def mov_unpack(form: Form, a: Value) -> list[Value]:
    return parts_of(a, UNSIGNED[a.dtype.itemsize // int(form["PARTS"])])


@native(movement.cvta)
def cvta(form: Form, a: Value) -> Value:
    if not form["SPACE"].startswith(("shared", "local")):
        return a
    return a - WINDOW if "to" in form else a + WINDOW


@native(movement.prefetch, control.nanosleep, control.pmevent, control.griddepcontrol)
def nothing(form: Form, *operands: object) -> list[Value]:
    return []
