"""`cuda.atomic`. Each function updates `array[index]` in one indivisible step, and returns the old value."""

from collections.abc import Callable
from typing import Any

from gpusim.cuda.compiler.arrays import KernelArray
from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.operators import select, unary
from gpusim.cuda.compiler.types import U64, Problem, Type
from gpusim.cuda.compiler.values import Value, bit_cast, convert, operand
from gpusim.cuda.jit import DeviceFunction
from gpusim.cuda.memory import element_at

__all__ = [
    "add",
    "and_",
    "cas",
    "compare_and_swap",
    "dec",
    "exch",
    "inc",
    "max",
    "min",
    "nanmax",
    "nanmin",
    "or_",
    "sub",
    "xor",
]

_INTEGERS = ("s32", "u32", "s64", "u64")
_INTEGERS_AND_FLOATS = (*_INTEGERS, "f32", "f64")


def _atom(operation: str, target: KernelArray, allowed: tuple[str, ...], *values: Any) -> Value:
    """Emit one `atom` instruction on the element `target`, whose type must be among those `allowed`."""
    builder = current_builder()
    type = target.type
    if type.name not in allowed:
        names = ", ".join(str(Type(name)) for name in allowed)
        raise Problem(f"a GPU has no atomic `{operation}` on {type}", f"use an array of {names}")
    if target.space == "local":
        raise Problem(f"`{target.name}` is private to its thread, so it has no atomics", "use `+=`, or a shared array")
    result = builder.register(type)
    sources = [operand(value, type) for value in values]
    spelling = target.access_spelling("atom", operation, _type_suffix(operation, type))
    builder.emit(spelling, result, target.address, *sources, subscript=target.subscript)
    return Value(result, type)


def _type_suffix(operation: str, type: Type) -> str:
    if operation in ("and", "or", "xor", "exch", "cas"):  # these work on untyped bits
        return type.register
    if operation == "add" and type.name == "s64":  # PTX has only the unsigned form, which gives the same bits
        return "u64"
    if type.half.size == 2:  # on 16-bit floats, PTX requires saying that subnormals are kept
        return f"noftz.{type.name}"
    return type.name


def add(array: Any, index: Any, value: Any) -> Any:
    return _atom("add", element_at(array, index), (*_INTEGERS_AND_FLOATS, "f16", "bf16", "f16x2", "bf16x2"), value)


def sub(array: Any, index: Any, value: Any) -> Any:
    return add(array, index, unary("neg", convert(value, element_at(array, index).type)))


def and_(array: Any, index: Any, value: Any) -> Any:
    return _atom("and", element_at(array, index), _INTEGERS, value)


def or_(array: Any, index: Any, value: Any) -> Any:
    return _atom("or", element_at(array, index), _INTEGERS, value)


def xor(array: Any, index: Any, value: Any) -> Any:
    return _atom("xor", element_at(array, index), _INTEGERS, value)


def exch(array: Any, index: Any, value: Any) -> Any:
    return _atom("exch", element_at(array, index), _INTEGERS_AND_FLOATS, value)


def inc(array: Any, index: Any, value: Any) -> Any:
    """Counts up to `value`, then wraps to 0."""
    target = element_at(array, index)
    if target.type == U64:
        return _emulate(target, value, lambda old, limit: select(old >= limit, 0, old + 1))
    return _atom("inc", target, ("u32", "u64"), value)


def dec(array: Any, index: Any, value: Any) -> Any:
    """Counts down to 0, then wraps to `value`."""
    target = element_at(array, index)
    if target.type == U64:
        return _emulate(target, value, lambda old, limit: select((old == 0) | (old > limit), limit, old - 1))
    return _atom("dec", target, ("u32", "u64"), value)


def cas(array: Any, index: Any, old: Any, value: Any) -> Any:
    """Stores `value` if the element has the same bits as `old`."""
    return _atom("cas", element_at(array, index), _INTEGERS_AND_FLOATS, old, value)


def compare_and_swap(array: Any, old: Any, value: Any) -> Any:
    return cas(array, (0,) * getattr(array, "ndim", 1), old, value)


@DeviceFunction
def _compare_and_swap_loop(target: Any, value: Any, combine: Any, word: Type) -> Any:
    """Read the element, combine it with `value`, and store the result unless another thread changed it meanwhile.

    Elements are compared as bits, of the type `word`, because a NaN never equals itself.
    """
    old = cas(target, (), 0, 0)  # an atomic read: it stores 0 only over a 0
    while bit_cast(new := combine(old, value), word) != bit_cast(old, word):
        expected = old
        old = cas(target, (), expected, new)
        if bit_cast(old, word) == bit_cast(expected, word):
            break
    return old


def _emulate(target: KernelArray, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """An atomic operation that a GPU has no instruction for."""
    word = Type(f"u{8 * target.itemsize}")
    return current_builder().call(_compare_and_swap_loop, target, convert(value, target.type), combine, word)


def _min_or_max(operation: str, array: Any, index: Any, value: Any, replace_nan: bool) -> Any:
    def combine(old: Any, value: Any) -> Any:
        better = value > old if operation == "max" else value < old
        if replace_nan:
            better = better | (old != old)
        return select(better, value, old)

    target = element_at(array, index)
    if target.type.name in ("f32", "f64"):
        return _emulate(target, value, combine)
    return _atom(operation, target, _INTEGERS_AND_FLOATS, value)


def max(array: Any, index: Any, value: Any) -> Any:
    return _min_or_max("max", array, index, value, replace_nan=False)


def min(array: Any, index: Any, value: Any) -> Any:
    return _min_or_max("min", array, index, value, replace_nan=False)


def nanmax(array: Any, index: Any, value: Any) -> Any:
    return _min_or_max("max", array, index, value, replace_nan=True)


def nanmin(array: Any, index: Any, value: Any) -> Any:
    return _min_or_max("min", array, index, value, replace_nan=True)
