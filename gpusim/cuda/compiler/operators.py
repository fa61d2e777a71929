"""Lowers Python's operators on numbers to instructions.

`binary` and `unary` fold constants, and otherwise choose the result's type and emit code. They also simplify what
address arithmetic is full of: `i + 0` and `i * 1` emit nothing, and `i // 8` is a shift.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, partialmethod, reduce
from typing import Any

import numpy as np

from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.host import on_host
from gpusim.cuda.compiler.registry import LIBRARY
from gpusim.cuda.compiler.types import (
    BF16,
    BOOL,
    F16,
    F32,
    S32,
    S64,
    U32,
    U64,
    WEAK_FLOAT,
    Problem,
    Type,
    common_type,
    promoted,
)
from gpusim.cuda.compiler.values import (
    Value,
    compute,
    convert,
    halves,
    is_number,
    operand,
    pair,
    truth,
    type_of,
    typed_constant,
)
from gpusim.ptx.ir import Immediate

_CANONICAL_NAN = Immediate(0x7FFFFFFF, float_bytes=4)
_BITWISE = {"and_": "and", "or_": "or", "xor": "xor"}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_MAX_UNROLLED_POWER = 64
_MAX_UNROLLED_FLOAT_POWER = 4
"""Each multiplication rounds, so higher powers go through `math.pow`."""
_MAX_FOLDED_COUNT = 4096
"""A larger exponent, shift or repeat count could keep the host busy for hours, as `10**10**10` would."""


def _is_uint32_literal(number: Any) -> bool:
    """Whether it is a Python int that fits uint32 but not int32, as the mask 0xFFFFFFFF does."""
    return type(number) is int and 2**31 <= number < 2**32


def result_type(a: Any, b: Any, bitwise: bool = False) -> Type:
    """The type that an operator works in. As in C, a mask such as 0xFFFFFFFF is a uint32, and widens nothing."""
    left, right = type_of(a), type_of(b)
    for literal, other in ((a, right), (b, left)):
        if _is_uint32_literal(literal) and (
            other == U32 or (bitwise and not other.is_float and promoted(other).size == 4)
        ):
            return U32
    return promoted(common_type(left, right))


def merged_type(numbers: Sequence[Any]) -> Type:
    """The type of a variable that may hold any of these. A negative literal and a uint32 need 64 bits between them."""
    type = reduce(common_type, map(type_of, numbers))
    return S64 if type == U32 and any(isinstance(number, int) and number < 0 for number in numbers) else type


def _emit(opcode: str, type: Type, a: Any, b: Any) -> Value:
    return compute(f"{opcode}.{type.name}", type, operand(a, type), operand(b, type))


def binary(name: str, a: Any, b: Any) -> Any:
    """Compile a binary operator, given its name in Python's `operator` module."""
    if not isinstance(a, Value) and not isinstance(b, Value):
        has_numpy_type = isinstance(a, np.generic) or isinstance(b, np.generic)
        if not (is_number(a) and is_number(b) and has_numpy_type):
            return _fold(name, a, b)
        if not result_type(a, b).is_float and name != "truediv":
            return _fold_typed_integers(name, a, b)
        # Typed floats are left to run time, so that they round exactly as the instruction does.
    if name in _COMPARISONS:
        return _compare(name, a, b)
    return _BINARY[name](a, b)


def _fold(name: str, a: Any, b: Any) -> Any:
    """Constant folding, by Python's own rules."""
    if isinstance(b, int) and b > _MAX_FOLDED_COUNT:
        makes_huge_integer = name in ("pow", "lshift") and isinstance(a, int)
        makes_huge_sequence = name == "mul" and isinstance(a, tuple | str)
        if makes_huge_integer or makes_huge_sequence:
            raise Problem("this constant is far too large", "check the expression")
    return on_host(getattr(operator, name), a, b)


def _fold_typed_integers(name: str, a: Any, b: Any) -> Any:
    """Constants such as `np.uint8(200)` are promoted and wrap round by C's rules, as they would at run time."""
    exact = _fold(name, int(a), int(b))
    if not isinstance(exact, int) or name in _COMPARISONS:
        return exact
    if name in _BITWISE:
        return typed_constant(exact, _bitwise_type(a, b))
    return typed_constant(exact, result_type(a, b))


def _arithmetic(opcode: str, a: Any, b: Any) -> Any:
    """`add`, `sub` or `mul`."""
    type = result_type(a, b)
    if type.is_float:
        # With no rounding suffix, a product and a sum may fuse, just as they do from C++.
        return _emit(f"{opcode}.rn" if current_builder().in_library else opcode, type, a, b)
    identity = 1 if opcode == "mul" else 0
    orders = [(b, a)] if opcode == "sub" else [(a, b), (b, a)]  # `0 - x` is not `x`
    for constant, other in orders:
        if isinstance(constant, int) and constant == identity:
            return convert(other, type)
        if isinstance(constant, int) and constant == 0 and type.name == "s32":  # `x * 0`
            return 0
    return _emit("mul.lo" if opcode == "mul" else opcode, type, a, b)


def _true_divide(a: Any, b: Any) -> Value:
    type = result_type(a, b)
    type = type if type.is_float else WEAK_FLOAT
    if type.is_pair:
        low, high = map(_true_divide, halves(convert(a, type)), halves(convert(b, type)))
        return pair(low, high, type)
    if type.size == 2:  # PTX has no 16-bit division. f32 has enough extra bits that rounding twice does no harm.
        return convert(_emit("div.rn", F32, convert(a, type), convert(b, type)), type)
    return _emit("div.rn", type, a, b)


def _floor_divide(want_remainder: bool, a: Any, b: Any) -> Any:
    """Python's `//` or `%`: the quotient rounds down, and the remainder has the divisor's sign."""
    type = result_type(a, b)
    if type.is_float:
        quotient, remainder = current_builder().call(LIBRARY[divmod], convert(a, type), convert(b, type))
        return remainder if want_remainder else quotient
    if not isinstance(b, Value):
        if b == 0:
            raise Problem("division by zero", "check the divisor")
        if b > 0 and int(b).bit_count() == 1:
            return _divide_by_power_of_two(want_remainder, a, int(b), type)
    if type.is_unsigned:
        return _emit("rem" if want_remainder else "div", type, a, b)

    # PTX rounds towards zero. Its quotient is one too high if there is a remainder whose sign is not the divisor's.
    remainder = _emit("rem", type, a, b)
    if isinstance(b, Value):
        is_inexact = _compare("ne", remainder, 0)
        signs_differ = _compare("lt", _bitwise("xor", remainder, convert(b, type)), 0)
        too_high = _bitwise("and", is_inexact, signs_differ)
    else:
        too_high = _compare("lt" if b > 0 else "gt", remainder, 0)
    if want_remainder:
        return select(too_high, _emit("add", type, remainder, b), remainder)
    if isinstance(b, Value):  # Dividing by zero gives what it does in C on a GPU: all ones.
        too_high = _bitwise("and", too_high, _compare("ne", b, 0))
    return _emit("sub", type, _emit("div", type, a, b), too_high)


def _divide_by_power_of_two(want_remainder: bool, a: Any, divisor: int, type: Type) -> Any:
    """Strength reduction: a shift rounds down just as Python does, and a mask gives the remainder."""
    if not want_remainder:
        return _shift("shr", convert(a, type), divisor.bit_length() - 1)
    if divisor == 1 and type.name == "s32":
        return 0
    return _bitwise("and", convert(a, type), divisor - 1)


def _power(a: Any, b: Any) -> Any:
    """`a ** b`: multiplications if `b` is a small whole constant, and otherwise a call of the library."""
    type = result_type(a, b)
    is_constant = not isinstance(b, Value)
    if is_constant and b == 0.5:
        return current_builder().call(LIBRARY[math.sqrt], convert(a, type))
    if is_constant and b < 0 and not type.is_float:  # as in Python, `2 ** -1` is a float
        type = WEAK_FLOAT
    most = _MAX_UNROLLED_FLOAT_POWER if type.is_float else _MAX_UNROLLED_POWER
    if is_constant and -1 <= b <= most and b == int(b):
        result = _square_and_multiply(convert(a, type), abs(int(b)))
        return _true_divide(1, result) if b < 0 else convert(result, type)
    # The library's `pow` sends a constant integer exponent back here, so that must become a Value first.
    needs_converting = type_of(b).is_float or (is_constant and not type.is_float)
    exponent = convert(b, type) if needs_converting else b
    return current_builder().call(LIBRARY[math.pow if type.is_float else pow], convert(a, type), exponent)


def _square_and_multiply(base: Value, exponent: int) -> Any:
    if exponent == 0:
        return 1
    result = base
    for bit in f"{exponent:b}"[1:]:  # the leading 1 is `base` itself
        result = _arithmetic("mul", result, result)
        if bit == "1":
            result = _arithmetic("mul", result, base)
    return result


def _integers_only(type: Type, what: str) -> None:
    if type.is_float:
        raise Problem(
            f"{what} needs integers, not {type}", "convert with `int(x)`, or take the bits with `x.view(np.int32)`"
        )


def _bitwise_type(a: Any, b: Any) -> Type:
    return BOOL if type_of(a) == type_of(b) == BOOL else result_type(a, b, bitwise=True)


def _bitwise(opcode: str, a: Any, b: Any) -> Value:
    type = _bitwise_type(a, b)
    _integers_only(type, "a bitwise operator")
    return compute(f"{opcode}.{type.register}", type, operand(a, type), operand(b, type))


def _shift(opcode: str, a: Any, b: Any) -> Value:
    _integers_only(result_type(a, b), "a shift")
    if _is_uint32_literal(a):
        type = U32
    elif type_of(a).weak and type_of(b).size == 8:  # `1 << n` has 64 bits if `n` has
        type = result_type(a, b)
    else:  # as in C, the count has no say in the type
        type = promoted(type_of(a))
    if isinstance(b, int) and b == 0:
        return convert(a, type)
    suffix = type.register if opcode == "shl" else type.name  # only a right shift depends on the sign
    return compute(f"{opcode}.{suffix}", type, operand(a, type), operand(b, U32))


def _compare(name: str, a: Any, b: Any) -> Value:
    """Unlike C, where -1 is larger than any unsigned number, this compares a negative number by its value."""
    type = result_type(a, b)
    if type.is_pair:
        raise Problem(f"cannot compare {type} values", "compare their halves, `.x` and `.y`")
    if type == U64:
        # No type holds both sides. But a negative literal is below every uint64, just as -1 is below 0.
        if isinstance(a, int) and a < 0:
            return convert(getattr(operator, name)(-1, 0), BOOL)
        if isinstance(b, int) and b < 0:
            return convert(getattr(operator, name)(0, -1), BOOL)
    if type == U32 and (_may_be_negative_int32(a) or _may_be_negative_int32(b)):
        type = S64
    if type == BF16:  # before sm_90 there is no `setp.bf16`
        a, b = convert(a, BF16), convert(b, BF16)
        type = F32
    if name == "ne" and type.is_float:
        name = "neu"  # the unordered test, which is true of NaN, as `!=` is
    return compute(f"setp.{name}.{type.name}", BOOL, operand(a, type), operand(b, type))


def _may_be_negative_int32(number: Any) -> bool:
    return type_of(number).name == "s32" and (isinstance(number, Value) or number < 0)


def select(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, without a branch."""
    condition = truth(condition)
    if not isinstance(condition, Value):
        return a if condition else b
    type = common_type(type_of(a), type_of(b))
    if type == BOOL:  # `selp` cannot choose between predicates
        if a is condition or a is True:
            return _bitwise("or", condition, b)
        if b is condition or b is False:
            return _bitwise("and", condition, a)
        return convert(select(condition, convert(a, S32), b), BOOL)
    return compute(f"selp.{type.moved_as}", type, operand(a, type), operand(b, type), condition.register)


def fused_multiply_add(a: Any, b: Any, c: Any) -> Any:
    type = common_type(result_type(a, b), type_of(c))
    opcode = "fma.rn" if type.is_float else "mad.lo"
    return compute(f"{opcode}.{type.name}", type, operand(a, type), operand(b, type), operand(c, type))


def min_or_max(opcode: str, a: Any, b: Any) -> Any:
    """The smaller or the larger of two numbers, as `opcode` says."""
    if not isinstance(a, Value) and not isinstance(b, Value):
        return on_host(min if opcode == "min" else max, a, b)
    type = result_type(a, b)
    if type == F16:  # before sm_80 there is no `min.f16`
        return convert(min_or_max(opcode, *(convert(convert(x, F16), F32) for x in (a, b))), F16)
    if type == F32 and opcode.endswith(".NaN"):  # nor `.NaN`, which gives NaN if either operand is one
        operands = operand(a, F32), operand(b, F32)
        ordinary = compute(f"{opcode.removesuffix('.NaN')}.f32", F32, *operands)
        either_is_nan = compute("setp.nan.f32", BOOL, *operands)
        return compute("selp.f32", F32, _CANONICAL_NAN, ordinary.register, either_is_nan.register)
    return _emit(opcode, type, a, b)


def unary(name: str, a: Any) -> Any:
    """Compile a unary operator, given its name in Python's `operator` module."""
    if name == "not_":
        a = truth(a)
    if not isinstance(a, Value):
        if isinstance(a, np.integer):
            return typed_constant(getattr(operator, name)(int(a)), promoted(type_of(a)))
        return on_host(getattr(operator, name), a)
    if name == "not_" or (name == "invert" and a.type == BOOL):
        return compute("not.pred", BOOL, convert(a, BOOL).register)
    type = promoted(a.type)
    a = convert(a, type)
    if name == "invert":
        _integers_only(type, "`~`")
        return compute(f"not.{type.register}", type, a.register)
    if name == "pos" or (name == "abs" and type.is_unsigned):
        return a
    signed = type.name.replace("u", "s")  # PTX has `neg` only for signed types; the bits are the same
    return compute(f"{name}.{signed}", type, a.register)


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    **{name: partial(_arithmetic, name) for name in ("add", "sub", "mul")},
    **{name: partial(_bitwise, opcode) for name, opcode in _BITWISE.items()},
    "truediv": _true_divide,
    "floordiv": partial(_floor_divide, False),
    "mod": partial(_floor_divide, True),
    "pow": _power,
    "lshift": partial(_shift, "shl"),
    "rshift": partial(_shift, "shr"),
}


def _operator_method(value: Value, name: str, reflected: bool, other: Any) -> Any:
    if not is_number(other):
        return NotImplemented
    return binary(name, other, value) if reflected else binary(name, value, other)


# Give `Value` its `__add__`, `__radd__`, `__neg__` and the rest. They cannot be in `values.py`, which this imports.
for _name in (*_BINARY, *_COMPARISONS):
    setattr(Value, f"__{_name.rstrip('_')}__", partialmethod(_operator_method, _name, False))
for _name in _BINARY:
    setattr(Value, f"__r{_name.rstrip('_')}__", partialmethod(_operator_method, _name, True))
for _name in ("neg", "pos", "abs", "invert"):
    setattr(Value, f"__{_name}__", partialmethod(lambda value, name: unary(name, value), _name))
