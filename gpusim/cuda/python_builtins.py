"""Python's built-in functions, on run-time values."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeVar

from gpusim.cuda.compiler.arrays import Array
from gpusim.cuda.compiler.builder import building
from gpusim.cuda.compiler.expressions import unrolled
from gpusim.cuda.compiler.loops import Counted, counted
from gpusim.cuda.compiler.operators import LIBRARY, binary, extreme, unary
from gpusim.cuda.compiler.system import print_
from gpusim.cuda.compiler.types import F32, S32, S64, WEAK_FLOAT, Problem, promoted
from gpusim.cuda.compiler.values import Value, compute, convert, describe, truth, type_of
from gpusim.cuda.jit import DeviceFunction

_F = TypeVar("_F")


def implements(*host_functions: Any) -> Callable[[_F], _F]:
    def register(implementation: _F) -> _F:
        LIBRARY.update(dict.fromkeys(host_functions, implementation))
        return implementation

    return register


implements(print)(print_)


@implements(breakpoint)
def _breakpoint() -> None:
    building().emit("brkpt")


@implements(range)
def _range(*bounds: Any) -> Any:
    """Floats are cut to integers, as in Numba, whose `math.ceil` gives a float."""
    whole = [convert(x, S32) if x.type.is_float else x for x in bounds if isinstance(x, Value)]
    if not whole:
        return range(*map(int, bounds))
    numbers = [whole.pop(0) if isinstance(x, Value) else int(x) for x in bounds]
    start, stop, step = (0, numbers[0], 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    if isinstance(step, int) and step == 0:
        raise Problem("a range's step cannot be zero", "check the third argument")
    return Counted(start, stop, step)


@implements(len)
def _len(thing: Any) -> Any:
    if isinstance(thing, Value):
        raise Problem(f"{describe(thing)} has no length", "pass an array")
    return thing.shape[0] if isinstance(thing, Array) else thing.length if isinstance(thing, Counted) else len(thing)


@implements(zip)
def _zip(*things: Any, strict: bool = False) -> Any:
    counters = [counter for thing in things if (counter := counted(thing))]
    if len(counters) < len(things):
        return tuple(zip(*map(unrolled, things)))
    length = reduce(partial(extreme, "min"), (counter.length for counter in counters))
    return Counted(0, length, 1, lambda index: tuple(counter.nth(index) for counter in counters))


@implements(enumerate)
def _enumerate(thing: Any, start: Any = 0) -> Any:
    counter = counted(thing)
    return (
        _zip(Counted(start, start + counter.length, 1), counter)
        if counter
        else tuple(enumerate(unrolled(thing), start))
    )


@implements(reversed)
def _reversed(thing: Any) -> Any:
    counter = counted(thing)
    return Counted(counter.length - 1, -1, -1, counter.nth) if counter else unrolled(thing)[::-1]


@implements(min)
def _min(*things: Any) -> Any:
    return reduce(partial(extreme, "min"), things if len(things) > 1 else unrolled(things[0]))


@implements(max)
def _max(*things: Any) -> Any:
    return reduce(partial(extreme, "max"), things if len(things) > 1 else unrolled(things[0]))


@implements(sum)
@DeviceFunction
def _sum(things: Any, start: Any = 0) -> Any:
    for thing in things:
        start += thing
    return start


@implements(any)
def _any(things: Any) -> Any:
    return reduce(partial(binary, "or_"), map(truth, unrolled(things)), False)


@implements(all)
def _all(things: Any) -> Any:
    return reduce(partial(binary, "and_"), map(truth, unrolled(things)), True)


@implements(abs)
def _abs(x: Any) -> Any:
    return unary("abs", x)


implements(bool)(truth)


@implements(int)
def _int(x: Any) -> Any:
    return convert(x, S64 if type_of(x).is_float else promoted(type_of(x)))


@implements(float)
def _float(x: Any) -> Any:
    type = type_of(x)
    return convert(x, WEAK_FLOAT if not type.is_float else F32 if type.size == 2 else type)


@implements(round)
def _round(x: Any, ndigits: int | None = None) -> Any:
    """To the nearest, ties to even."""
    if not type_of(x).is_float:
        return x
    if ndigits is None:
        return compute(f"cvt.rni.s64.{(x := _float(x)).type.name}", S64, x.register)
    scaled = convert(x, WEAK_FLOAT) * 10.0**ndigits  # type: ignore[operator]
    return convert(compute("cvt.rni.f64.f64", WEAK_FLOAT, scaled.register) / 10.0**ndigits, x.type)  # type: ignore[operator]
