"""`cuda.atomic`. Each function updates `array[index]` in one indivisible step, and returns the old value."""

from collections.abc import Callable
from typing import Any

from gpusim.cuda.compiler.arrays import Array
from gpusim.cuda.compiler.builder import building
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

_WORDS = ("s32", "u32", "s64", "u64")
_ANY_BITS = (*_WORDS, "f32", "f64")


def _atom(operation: str, target: Array, allowed: tuple[str, ...], *values: Any) -> Value:
    builder, type = building(), target.type
    if type.name not in allowed:
        names = ", ".join(str(Type(name)) for name in allowed)
        raise Problem(f"a GPU has no atomic `{operation}` on {type}", f"use an array of {names}")
    if target.space == "local":
        raise Problem(f"`{target.name}` is private to its thread, so it has no atomics", "use `+=`, or a shared array")
    if operation in ("and", "or", "xor", "exch", "cas"):
        suffix = type.register
    else:
        suffix = "u64" if (operation, type.name) == ("add", "s64") else "noftz." * (type.half.size == 2) + type.name
    result, sources = builder.register(type), [operand(value, type) for value in values]
    builder.emit(target.access("atom", operation, suffix), result, target.address, *sources, subscript=target.subscript)
    return Value(result, type)


def add(array: Any, index: Any, value: Any) -> Any:
    return _atom("add", element_at(array, index), (*_ANY_BITS, "f16", "bf16", "f16x2", "bf16x2"), value)


def sub(array: Any, index: Any, value: Any) -> Any:
    return add(array, index, unary("neg", convert(value, element_at(array, index).type)))


def and_(array: Any, index: Any, value: Any) -> Any:
    return _atom("and", element_at(array, index), _WORDS, value)


def or_(array: Any, index: Any, value: Any) -> Any:
    return _atom("or", element_at(array, index), _WORDS, value)


def xor(array: Any, index: Any, value: Any) -> Any:
    return _atom("xor", element_at(array, index), _WORDS, value)


def exch(array: Any, index: Any, value: Any) -> Any:
    return _atom("exch", element_at(array, index), _ANY_BITS, value)


def inc(array: Any, index: Any, value: Any) -> Any:
    """Counts up to `value`, then wraps to 0."""
    if (target := element_at(array, index)).type == U64:
        return _update(target, value, lambda old, limit: select(old >= limit, 0, old + 1))
    return _atom("inc", target, ("u32", "u64"), value)


def dec(array: Any, index: Any, value: Any) -> Any:
    """Counts down to 0, then wraps to `value`."""
    if (target := element_at(array, index)).type == U64:
        return _update(target, value, lambda old, limit: select((old == 0) | (old > limit), limit, old - 1))
    return _atom("dec", target, ("u32", "u64"), value)


def cas(array: Any, index: Any, old: Any, value: Any) -> Any:
    """Stores `value` if the element has the same bits as `old`."""
    return _atom("cas", element_at(array, index), _ANY_BITS, old, value)


def compare_and_swap(array: Any, old: Any, value: Any) -> Any:
    return cas(array, (0,) * getattr(array, "ndim", 1), old, value)


@DeviceFunction
def _retried(target: Any, value: Any, combine: Any, word: Type) -> Any:
    """Where a GPU has no instruction: read, combine, and try again if someone else came in between."""
    old = cas(target, (), 0, 0)
    while bit_cast(new := combine(old, value), word) != bit_cast(old, word):
        guess, old = old, cas(target, (), old, new)
        if bit_cast(old, word) == bit_cast(guess, word):
            break
    return old


def _update(target: Array, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    return building().call(_retried, target, convert(value, target.type), combine, Type(f"u{8 * target.itemsize}"))


def _extreme(operation: str, array: Any, index: Any, value: Any, replace_nan: bool) -> Any:
    def combine(old: Any, value: Any) -> Any:
        better = value > old if operation == "max" else value < old
        return select(better | (old != old) if replace_nan else better, value, old)

    target = element_at(array, index)
    if target.type.name in ("f32", "f64"):
        return _update(target, value, combine)
    return _atom(operation, target, _ANY_BITS, value)


def max(array: Any, index: Any, value: Any) -> Any:
    return _extreme("max", array, index, value, replace_nan=False)


def min(array: Any, index: Any, value: Any) -> Any:
    return _extreme("min", array, index, value, replace_nan=False)


def nanmax(array: Any, index: Any, value: Any) -> Any:
    return _extreme("max", array, index, value, replace_nan=True)


def nanmin(array: Any, index: Any, value: Any) -> Any:
    return _extreme("min", array, index, value, replace_nan=True)
