"""Logic, shifts and bit fields. NumPy's shifts saturate at the operand's width, as PTX's do."""

import numpy as np

from gpusim.machine.instructions.declarations import INTEGER, integer_operation
from gpusim.machine.syntax import Form, instruction
from gpusim.numerics.formats import SIGNED, Array, bits
from gpusim.ptx.effects import Effects, ExecutionUnit, Operation

BITS = "b16 b32 b64"
LOGIC = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_SCANS_BITS = Effects(ExecutionUnit.INTEGER, Operation.SCAN_BITS)
_REVERSED_BYTES = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")
# For each mode of `prmt`, the selector that each value of its two low bits stands for.
_PERMUTE_MODES = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _amount(count: Array, a: Array) -> Array:
    return np.minimum(count, 8 * a.itemsize).astype(a.dtype)


def _low_ones(count: Array, like: Array) -> Array:
    ones = ~np.zeros((1, 1), bits(like).dtype)
    return ~(ones << _amount(count, ones))


def _length(a: Array) -> Array:
    """The position of the highest set bit, plus one."""
    for shift in (1, 2, 4, 8, 16, 32):
        a = a | a >> shift
    return np.asarray(np.bitwise_count(a), np.uint32)


def _joined(low: Array, high: Array) -> Array:
    return low.astype(np.uint64) | high.astype(np.uint64) << 32


@instruction("and/or/xor.T d, a, b", integer_operation, T=f"pred {BITS}")
def logic(form: Form, a: Array, b: Array) -> Array:
    return np.asarray(LOGIC[form.opcode](a, b))


@instruction("not.T d, a", INTEGER, T=f"pred {BITS}")
def not_(form: Form, a: Array) -> Array:
    return ~a


@instruction("cnot.T d, a", INTEGER, T=BITS)
def cnot(form: Form, a: Array) -> Array:
    return np.asarray(a == 0, a.dtype)


@instruction("lop3.T d, a, b, c, table", INTEGER, T="b32")
def lop3(form: Form, a: Array, b: Array, c: Array, table: Array) -> Array:
    """Any function of three bits: bit 4a + 2b + c of `table` is its value."""
    result = np.zeros((1, 1), np.uint32)
    for row in range(8):
        matches = (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        result = result | matches * (table >> row & 1)
    return result


@instruction("lop3.BOOL.T d|p, a, b, c, table, q:pred", INTEGER, BOOL="and or", T="b32")
def lop3_and_test(form: Form, a: Array, b: Array, c: Array, table: Array, q: Array) -> list[Array]:
    """Also says whether the result is not zero, combined with q."""
    result = lop3(form, a, b, c, table)
    return [result, LOGIC[form["BOOL"]](result != 0, q)]


@instruction("shl.T d, a, b:u32", integer_operation, T=BITS)
def shl(form: Form, a: Array, b: Array) -> Array:
    return a << _amount(b, a)


@instruction("shr.T d, a, b:u32", integer_operation, T=f"{BITS} s16 s32 s64 u16 u32 u64")
def shr(form: Form, a: Array, b: Array) -> Array:
    return a >> _amount(b, a)


@instruction("shf.SIDE.MODE.T d, a, b, c", INTEGER, SIDE="l r", MODE="wrap clamp", T="b32")
def shf(form: Form, a: Array, b: Array, c: Array) -> Array:
    """Shift the 64 bits b:a, and keep the half that they moved toward."""
    count = c & 31 if form["MODE"] == "wrap" else np.minimum(c, 32)
    return (_joined(a, b) << count >> 32 if form["SIDE"] == "l" else _joined(a, b) >> count).astype(np.uint32)


@instruction("popc.T d:u32, a", _SCANS_BITS, T="b32 b64")
def popc(form: Form, a: Array) -> Array:
    return np.asarray(np.bitwise_count(a), np.uint32)


@instruction("clz.T d:u32, a", _SCANS_BITS, T="b32 b64")
def clz(form: Form, a: Array) -> Array:
    return 8 * a.itemsize - _length(a)


@instruction("bfind{.shiftamt}.T d:u32, a", _SCANS_BITS, T="u32 u64 s32 s64")
def bfind(form: Form, a: Array) -> Array:
    """The highest bit that differs from the sign, or all ones if none does."""
    length = _length(bits(np.where(a < 0, ~a, a)))
    return np.where(length == 0, length - 1, 8 * a.itemsize - length) if "shiftamt" in form else length - 1


@instruction("fns.T d, a, base:u32, offset:s32", INTEGER, T="b32")
def fns(form: Form, a: Array, base: Array, offset: Array) -> Array:
    """The position of the |offset|-th set bit, going up or down from `base`; all ones if there is none."""
    found, wanted = np.full((1, 1), -1), np.maximum(np.abs(offset), 1)
    for distance in range(32):
        position = base.astype(np.int64) + distance * np.sign(offset)
        hit = (position >= 0) & (position < 32) & (a >> (position & 31) & 1 == 1)
        wanted = wanted - hit
        found = np.where(hit & (wanted == 0), position, found)
    return np.where(offset == -(2**31), 0, found).astype(np.uint32)  # that offset has no opposite


@instruction("brev.T d, a", _SCANS_BITS, T="b32 b64")
def brev(form: Form, a: Array) -> Array:
    return _REVERSED_BYTES.take(a[..., None].view(np.uint8)[..., ::-1]).view(a.dtype)[..., 0]


def _field(form: Form, number: Array) -> Array:
    """The manual says that only the low byte of a position or length counts; an H100 does so for 32 bits only."""
    return number & 0xFF if form.dtype.itemsize == 4 else np.minimum(number, 0xFF)


@instruction("bfe.T d, a, position:u32, length:u32", INTEGER, T="u32 u64 s32 s64")
def bfe(form: Form, a: Array, position: Array, length: Array) -> Array:
    """Extract a field; a signed one is extended by its own top bit."""
    length = _field(form, length)
    field, ones = a >> _amount(_field(form, position), a), _low_ones(length, a).view(a.dtype)
    if a.dtype.kind == "u":
        return field & ones
    negative = (length > 0) & (field >> _amount(length - 1, a) & 1 == 1)
    return np.where(negative, field | ~ones, field & ones)


@instruction("bfi.T d, a, b, position:u32, length:u32", INTEGER, T="b32 b64")
def bfi(form: Form, a: Array, b: Array, position: Array, length: Array) -> Array:
    """Insert a's low bits into b."""
    shift = _amount(_field(form, position), a)
    field = _low_ones(_field(form, length), a) << shift
    return b & ~field | (a << shift) & field


@instruction("bmsk.MODE.T d, position, length", INTEGER, MODE="wrap clamp", T="b32")
def bmsk(form: Form, position: Array, length: Array) -> Array:
    if form["MODE"] == "wrap":
        position, length = position & 31, length & 31
    return _low_ones(length, length) << _amount(position, position)


@instruction("szext.MODE.T d, a, length:u32", INTEGER, MODE="wrap clamp", T="u32 s32")
def szext(form: Form, a: Array, length: Array) -> Array:
    length = length & 31 if form["MODE"] == "wrap" else np.minimum(length, 32)
    return bfe(form, a, np.zeros_like(length), length)


def _permutation(form: Form) -> Effects:
    """With a mode, `c` is not the selector itself."""
    return Effects(ExecutionUnit.INTEGER, Operation.OTHER if "MODE" in form else Operation.PERMUTE)


@instruction("prmt.T{.MODE} d, a, b, c", _permutation, T="b32", MODE=" ".join(_PERMUTE_MODES))
def prmt(form: Form, a: Array, b: Array, c: Array) -> Array:
    """Each hex digit of `c` picks one of the 8 bytes b:a. Its top bit asks for that byte's sign instead."""
    if "MODE" in form:
        c = np.array(_PERMUTE_MODES[form["MODE"]], np.uint32)[c & 3]
    source = _joined(a, b)
    result: Array = np.zeros((1, 1), np.uint32)
    for position in range(4):
        digit = c >> 4 * position
        byte = (source >> 8 * (digit & 7)).astype(np.uint8)
        byte = np.where(digit & 8, bits(byte.view(SIGNED[1]) >> 7), byte)
        result = result | byte.astype(np.uint32) << 8 * position
    return result
