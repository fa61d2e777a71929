"""Integer arithmetic. It wraps around, as NumPy's does."""

import numpy as np

from gpusim.machine.instructions.declarations import INTEGER, integer_operation
from gpusim.machine.lanes import pack
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Form, instruction
from gpusim.numerics.formats import Array, bits
from gpusim.ptx.effects import Effects, ExecutionUnit
from gpusim.ptx.types import DTYPES

INTEGERS = "s16 s32 s64 u16 u32 u64"
WORDS = "s32 s64 u32 u64"
_WITH_CARRY = Effects(ExecutionUnit.INTEGER, uses_hidden_state=True)


def _widened(a: Array) -> Array:
    return a.astype(f"{a.dtype.kind}{2 * a.itemsize}")


def _saturated(wide: Array) -> Array:
    return np.clip(wide, -(2**31), 2**31 - 1).astype(np.int32)


def _high_half(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        return np.asarray((_widened(a) * _widened(b) >> 8 * a.itemsize).astype(a.dtype))
    # Long multiplication in 32-bit digits. The high digits keep their sign; the low ones have none.
    a_low, a_high, b_low, b_high = a & 0xFFFFFFFF, a >> 32, b & 0xFFFFFFFF, b >> 32
    middle = a_high * b_low + (bits(a_low * b_low) >> 32).view(a.dtype)
    high: Array = a_high * b_high + (middle >> 32) + ((a_low * b_high + (middle & 0xFFFFFFFF)) >> 32)
    return high


def _product(form: Form, a: Array, b: Array) -> Array:
    return a * b if form["HALF"] == "lo" else _high_half(a, b)


@instruction("add.T d, a, b", integer_operation, T=INTEGERS)
def add(form: Form, a: Array, b: Array) -> Array:
    return a + b


@instruction("sub.T d, a, b", integer_operation, T=INTEGERS)
def sub(form: Form, a: Array, b: Array) -> Array:
    return a - b


@instruction("add/sub.sat.T d, a, b", integer_operation, T="s32")
def saturating(form: Form, a: Array, b: Array) -> Array:
    return _saturated(_widened(a) + b if form.opcode == "add" else _widened(a) - b)


@instruction("mul.HALF.T d, a, b", integer_operation, HALF="lo hi", T=INTEGERS)
def mul(form: Form, a: Array, b: Array) -> Array:
    return _product(form, a, b)


@instruction("mad.HALF.T d, a, b, c", integer_operation, HALF="lo hi", T=INTEGERS)
def mad(form: Form, a: Array, b: Array, c: Array) -> Array:
    return _product(form, a, b) + c


@instruction("mad.HALF.sat.T d, a, b, c", INTEGER, HALF="hi", T="s32")
def mad_saturating(form: Form, a: Array, b: Array, c: Array) -> Array:
    return _saturated(_widened(_high_half(a, b)) + c)


@instruction("mul.wide.T d:wide, a, b", integer_operation, T="s16 s32 u16 u32")
def mul_wide(form: Form, a: Array, b: Array) -> Array:
    return _widened(a) * _widened(b)


@instruction("mad.wide.T d:wide, a, b, c:wide", integer_operation, T="s16 s32 u16 u32")
def mad_wide(form: Form, a: Array, b: Array, c: Array) -> Array:
    return np.asarray(_widened(a) * _widened(b) + c)


@instruction("mul24.HALF.T d, a, b", INTEGER, HALF="lo hi", T="s32 u32")
@instruction("mad24.HALF.sat.T d, a, b, c", INTEGER, HALF="hi", T="s32")
@instruction("mad24.HALF.T d, a, b, c", INTEGER, HALF="lo hi", T="s32 u32")
def mad24(form: Form, a: Array, b: Array, c: Array | int = 0) -> Array:
    """The low or the high 32 bits of a 48-bit product."""
    product = _widened(a << 8 >> 8) * _widened(b << 8 >> 8)
    half = (product if form["HALF"] == "lo" else product >> 16).astype(a.dtype)
    return _saturated(_widened(half) + c) if "sat" in form else np.asarray(half + c)


@instruction("div.T d, a, b", integer_operation, T=INTEGERS)
def div(form: Form, a: Array, b: Array) -> Array:
    """Rounds toward zero. PTX leaves division by zero open; an H100 gives all ones."""
    quotient = (a - np.fmod(a, b)) // b if a.dtype.kind == "i" and a.min() | b.min() < 0 else a // b
    return quotient if b.all() else np.where(b == 0, ~b, quotient)


@instruction("rem.T d, a, b", integer_operation, T=INTEGERS)
def rem(form: Form, a: Array, b: Array) -> Array:
    """Has the sign of `a`."""
    return np.where(b == 0, ~b, a - div(form, a, b) * b)


@instruction("abs/neg.T d, a", integer_operation, T="s16 s32 s64")
def change_sign(form: Form, a: Array) -> Array:
    return np.abs(a) if form.opcode == "abs" else -a


@instruction("min/max{.relu}.T d, a, b", integer_operation, T=INTEGERS)
def extreme(form: Form, a: Array, b: Array) -> Array:
    result = np.minimum(a, b) if form.opcode == "min" else np.maximum(a, b)
    return np.maximum(result, 0) if "relu" in form else result


@instruction("add/min/max{.relu}.T d, a, b", INTEGER, T="s16x2 u16x2")
def on_pairs(form: Form, a: Array, b: Array) -> Array:
    """Hopper's instructions for dynamic programming work on the two halves of a word."""
    left, right = (pack([x], DTYPES[form["T"][:3]]) for x in (a, b))
    return (left + right if form.opcode == "add" else extreme(form, left, right)).view(np.uint32)[..., 0]


@instruction("sad.T d, a, b, c", INTEGER, T=INTEGERS)
def sad(form: Form, a: Array, b: Array, c: Array) -> Array:
    return np.where(a < b, b - a, a - b) + c


@instruction("dp4a.A.B d:u32, a:A, b:B, c:u32", INTEGER, A="u32 s32", B="u32 s32")
@instruction("dp2a.HALF.A.B d:u32, a:A, b:B, c:u32", INTEGER, HALF="lo hi", A="u32 s32", B="u32 s32")
def dot_product(form: Form, a: Array, b: Array, c: Array) -> Array:
    """Four bytes times four bytes, or two halves times two of b's bytes."""
    left = pack([a], np.dtype(f"{a.dtype.kind}{2 if 'HALF' in form else 1}"))
    right = pack([b], np.dtype(f"{b.dtype.kind}1"))
    right = right[..., {"lo": slice(2), "hi": slice(2, 4), "": slice(4)}[form.get("HALF", "")]]
    return np.asarray((left.astype(np.int32) * right).sum(axis=-1).astype(np.uint32) + c)


def _with_carry(step: Step, a: Array, b: Array, subtract: bool) -> Array:
    """The carry flag is a hidden register: `addc`, `subc` and `madc` read it, and `.cc` writes it.

    a - b is computed as a + ~b + 1, so after a subtraction the flag says that nothing was borrowed. The manual has it
    the other way round, which shows only when `addc` follows `sub.cc`, as it does in CUDA's 128-bit division.
    """
    form, batch, a, b = step.op.form, step.batch, bits(a), bits(b)
    carry = batch.carry.astype(a.dtype) if form.opcode.endswith("c") else a.dtype.type(subtract)
    partial = a + (~b if subtract else b)
    total = partial + carry
    if "cc" in form:
        batch.carry = np.where(step.mask, (partial < a) | (total < partial), batch.carry)
    return np.asarray(total)


@instruction("add/sub.cc.T d, a, b", _WITH_CARRY, T=WORDS)
@instruction("addc/subc{.cc}.T d, a, b", _WITH_CARRY, T=WORDS)
def add_with_carry(step: Step, a: Array, b: Array) -> Array:
    return _with_carry(step, a, b, step.op.form.opcode.startswith("sub"))


@instruction("mad.HALF.cc.T d, a, b, c", _WITH_CARRY, HALF="lo hi", T=WORDS)
@instruction("madc.HALF{.cc}.T d, a, b, c", _WITH_CARRY, HALF="lo hi", T=WORDS)
def mad_with_carry(step: Step, a: Array, b: Array, c: Array) -> Array:
    return _with_carry(step, _product(step.op.form, a, b), c, subtract=False)
