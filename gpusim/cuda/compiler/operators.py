"""Python's operators, on run-time values."""

import math
import operator
from collections.abc import Callable
from functools import partial, partialmethod
from typing import Any, TypeVar

import numpy as np

from gpusim.cuda.compiler.builder import building
from gpusim.cuda.compiler.host import on_host
from gpusim.cuda.compiler.types import (
    BF16,
    BOOL,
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

_BITWISE = {"and_": "and", "or_": "or", "xor": "xor"}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_MAX_UNROLLED_POWER = 64
_MAX_UNROLLED_FLOAT_POWER = 4
"""Each multiplication rounds, so higher powers go through `math.pow`."""
_F = TypeVar("_F")

LIBRARY: dict[Any, Any] = {}
"""How a kernel calls a host function: `LIBRARY[math.exp]` is a device function, or an intrinsic."""


def implements(*host_functions: Any) -> Callable[[_F], _F]:
    def register(implementation: _F) -> _F:
        LIBRARY.update(dict.fromkeys(host_functions, implementation))
        return implementation

    return register


def _is_word(number: Any) -> bool:
    """A literal that needs all 32 bits."""
    return type(number) is int and 2**31 <= number < 2**32


def result_type(a: Any, b: Any, bitwise: bool = False) -> Type:
    left, right = type_of(a), type_of(b)
    for literal, other in ((a, right), (b, left)):
        if _is_word(literal) and (other == U32 or (bitwise and promoted(other).size == 4)):
            return promoted(other)
    return promoted(common_type(left, right))


def _emit(opcode: str, type: Type, a: Any, b: Any) -> Value:
    return compute(f"{opcode}.{type.name}", type, operand(a, type), operand(b, type))


def binary(name: str, a: Any, b: Any) -> Any:
    """`name` is the operator's in Python's `operator` module."""
    if not isinstance(a, Value) and not isinstance(b, Value):
        if not (is_number(a) and is_number(b) and np.generic in (*type(a).__mro__, *type(b).__mro__)):
            return _fold(name, a, b)
        if not result_type(a, b).is_float and name != "truediv":  # typed integers follow C, not NumPy
            exact, type_ = _fold(name, int(a), int(b)), result_type(a, b, name in _BITWISE)
            if not isinstance(exact, int) or name in _COMPARISONS:
                return exact
            return typed_constant(exact, BOOL if name in _BITWISE and type_of(a) == type_of(b) == BOOL else type_)
    if name in _COMPARISONS:
        return _compare(name, a, b)
    return _BINARY[name](a, b)


def _fold(name: str, a: Any, b: Any) -> Any:
    huge = isinstance(b, int) and b > 4096
    if (huge and name in ("pow", "lshift") and isinstance(a, int)) or (
        huge and name == "mul" and isinstance(a, tuple | str)
    ):
        raise Problem("this constant is far too large", "check the expression")
    return on_host(getattr(operator, name), a, b)


def _arithmetic(opcode: str, a: Any, b: Any) -> Any:
    type = result_type(a, b)
    if type.is_float:
        # With no rounding suffix, a product and a sum may fuse, just as they do from C++.
        return _emit(f"{opcode}.rn" if building().in_library else opcode, type, a, b)
    for constant, other in ((b, a),) if opcode == "sub" else ((a, b), (b, a)):
        if isinstance(constant, int) and constant == (opcode == "mul"):
            return convert(other, type)
        if isinstance(constant, int) and constant == 0 and type.name == "s32":
            return 0
    return _emit("mul.lo" if opcode == "mul" else opcode, type, a, b)


def _true_divide(a: Any, b: Any) -> Value:
    type = result_type(a, b)
    type = type if type.is_float else WEAK_FLOAT
    if type.is_pair:
        low, high = map(_true_divide, halves(convert(a, type)), halves(convert(b, type)))
        return pair(low, high, type)
    if type.size == 2:  # There is no such instruction, but f32 has enough bits to round twice safely.
        return convert(_emit("div.rn", F32, convert(a, type), convert(b, type)), type)
    return _emit("div.rn", type, a, b)


def _floor_divide(want_remainder: bool, a: Any, b: Any) -> Any:
    """Python's: the quotient rounds down, and the remainder has the divisor's sign."""
    type = result_type(a, b)
    if type.is_float:
        return building().call(LIBRARY[divmod], convert(a, type), convert(b, type))[want_remainder]
    if not isinstance(b, Value) and b == 0:
        raise Problem("division by zero", "check the divisor")
    if not isinstance(b, Value) and b > 0 and b & (b - 1) == 0:
        if want_remainder:
            return 0 if b == 1 and type.name == "s32" else _bitwise("and", convert(a, type), int(b) - 1)
        return _shift("shr", convert(a, type), int(b).bit_length() - 1)
    if type.name[0] == "u":
        return _emit("rem" if want_remainder else "div", type, a, b)
    remainder = _emit("rem", type, a, b)
    if isinstance(b, Value):
        too_high = _bitwise(
            "and", _compare("ne", remainder, 0), _compare("lt", _bitwise("xor", remainder, convert(b, type)), 0)
        )
    else:
        too_high = _compare("lt" if b > 0 else "gt", remainder, 0)
    if want_remainder:
        return select(too_high, _emit("add", type, remainder, b), remainder)
    return _emit("sub", type, _emit("div", type, a, b), too_high)


def _power(a: Any, b: Any) -> Any:
    type, constant = result_type(a, b), not isinstance(b, Value)
    if constant and b == 0.5:
        return building().call(LIBRARY[math.sqrt], convert(a, type))
    if constant and b < 0 and not type.is_float:
        type = WEAK_FLOAT
    most = _MAX_UNROLLED_FLOAT_POWER if type.is_float else _MAX_UNROLLED_POWER
    if not (constant and -1 <= b <= most and b == int(b)):
        exponent = convert(b, type) if type_of(b).is_float or (constant and not type.is_float) else b
        return building().call(LIBRARY[math.pow if type.is_float else pow], convert(a, type), exponent)
    base = convert(a, type)
    result: Value | int = 1
    for bit in f"{abs(int(b)):b}":
        result = result if isinstance(result, int) else _arithmetic("mul", result, result)
        result = result if bit == "0" else base if isinstance(result, int) else _arithmetic("mul", result, base)
    return _true_divide(1, result) if b < 0 else convert(result, type)


def _integers_only(type: Type, what: str) -> None:
    if type.is_float:
        raise Problem(
            f"{what} needs integers, not {type}", "convert with `int(x)`, or take the bits with `x.view(np.int32)`"
        )


def _bitwise(opcode: str, a: Any, b: Any) -> Value:
    type = BOOL if type_of(a) == type_of(b) == BOOL else result_type(a, b, bitwise=True)
    _integers_only(type, "a bitwise operator")
    return compute(f"{opcode}.{type.register}", type, operand(a, type), operand(b, type))


def _shift(opcode: str, a: Any, b: Any) -> Value:
    _integers_only(result_type(a, b), "a shift")
    type = (
        U32 if _is_word(a) else result_type(a, b) if type_of(a).weak and type_of(b).size == 8 else promoted(type_of(a))
    )
    if isinstance(b, int) and b == 0:
        return convert(a, type)
    return compute(
        f"{opcode}.{type.register if opcode == 'shl' else type.name}", type, operand(a, type), operand(b, U32)
    )


def _compare(name: str, a: Any, b: Any) -> Value:
    type = result_type(a, b)
    if type.is_pair:
        raise Problem(f"cannot compare {type} values", "compare their halves, `.x` and `.y`")
    for literal in (a, b):
        if type == U64 and isinstance(literal, int) and literal < 0:
            return convert(getattr(operator, name)(*((-1, 0) if literal is a else (0, -1))), BOOL)
    if type == U32 and any(type_of(x).name == "s32" and (isinstance(x, Value) or x < 0) for x in (a, b)):
        type = S64  # unlike C, which would call -1 larger than any unsigned number
    if type == BF16:
        a, b, type = convert(a, type), convert(b, type), F32
    name = "neu" if name == "ne" and type.is_float else name
    return compute(f"setp.{name}.{type.name}", BOOL, operand(a, type), operand(b, type))


def select(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, without a branch."""
    if not isinstance(condition := truth(condition), Value):
        return a if condition else b
    type = common_type(type_of(a), type_of(b))
    if type == BOOL:
        if a is condition or a is True:
            return _bitwise("or", condition, b)
        if b is condition or b is False:
            return _bitwise("and", condition, a)
        return convert(select(condition, convert(a, S32), b), BOOL)
    return compute(f"selp.{type.moved_as}", type, operand(a, type), operand(b, type), condition.register)


def extreme(opcode: str, a: Any, b: Any) -> Any:
    """`min` or `max`."""
    if not isinstance(a, Value) and not isinstance(b, Value):
        return on_host(min if opcode == "min" else max, a, b)
    return _emit(opcode, result_type(a, b), a, b)


def unary(name: str, a: Any) -> Any:
    if not isinstance(a, Value):
        if isinstance(a, np.integer) and name != "not_":
            return typed_constant(getattr(operator, name)(int(a)), promoted(type_of(a)))
        return on_host(getattr(operator, name), a)
    if name == "not_" or (name == "invert" and a.type == BOOL):
        return compute("not.pred", BOOL, convert(a, BOOL).register)
    a = convert(a, type := promoted(a.type))
    if name == "invert":
        _integers_only(type, "`~`")
        return compute(f"not.{type.register}", type, a.register)
    if name == "pos" or (name == "abs" and type.name[0] == "u"):
        return a
    return compute(f"{name}.{type.name.replace('u', 's')}", type, a.register)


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


def _method(value: Value, name: str, reflected: bool, other: Any) -> Any:
    if not is_number(other):
        return NotImplemented
    return binary(name, other, value) if reflected else binary(name, value, other)


for _name in (*_BINARY, *_COMPARISONS):
    setattr(Value, f"__{_name.rstrip('_')}__", partialmethod(_method, _name, False))
for _name in _BINARY:
    setattr(Value, f"__r{_name.rstrip('_')}__", partialmethod(_method, _name, True))
for _name in ("neg", "pos", "abs", "invert"):
    setattr(Value, f"__{_name}__", partialmethod(lambda value, name: unary(name, value), _name))
