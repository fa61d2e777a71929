"""Python's built-in functions, on run-time values."""

import math
import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from gpusim.cuda.compiler.arrays import Array
from gpusim.cuda.compiler.builder import building
from gpusim.cuda.compiler.complex_numbers import Complex, make_complex
from gpusim.cuda.compiler.expressions import unrolled
from gpusim.cuda.compiler.host import on_host
from gpusim.cuda.compiler.loops import Counted, counted
from gpusim.cuda.compiler.operators import binary, extreme, implements, select, unary
from gpusim.cuda.compiler.system import print_
from gpusim.cuda.compiler.types import F32, S32, S64, WEAK_FLOAT, Problem, named_type, promoted
from gpusim.cuda.compiler.values import Value, compute, convert, describe, truth, type_of
from gpusim.cuda.jit import DeviceFunction

implements(print)(print_)
implements(complex)(make_complex)
implements(tuple, list)(unrolled)


@implements(type)
def _type(thing: Any) -> Any:
    if not isinstance(thing, Value):
        return np.ndarray if isinstance(thing, Array) else complex if isinstance(thing, Complex) else type(thing)
    if thing.type.weak:
        return float if thing.type.is_float else int
    return thing.type if thing.type.is_pair else thing.type.dtype.type


@implements(isinstance)
def _isinstance(thing: Any, kind: Any) -> Any:
    if isinstance(kind, tuple):
        return any(_isinstance(thing, one) for one in kind)
    if named_type(kind):
        return named_type(kind) == named_type(_type(thing))
    return isinstance(own := _type(thing), type) and on_host(issubclass, own, kind)


@implements(breakpoint)
def _breakpoint() -> None:
    building().emit("brkpt")


@implements(range)
def _range(first: Any, second: Any = None, step: Any = 1, /) -> Any:
    """Floats are cut to integers, as in Numba, whose `math.ceil` gives a float."""
    start, stop, step = map(_bound, (0, first, step) if second is None else (first, second, step))
    if isinstance(step, int) and step == 0:
        raise Problem("a range's step cannot be zero", "check the third argument")
    return (Counted if any(isinstance(x, Value) for x in (start, stop, step)) else range)(start, stop, step)


def _bound(x: Any) -> Any:
    """Always signed, so that a loop can count down past zero."""
    if type_of(x).is_float and isinstance(x, Value):
        return convert(x, S32)
    if isinstance(x, Value):
        return convert(x, S64) if promoted(x.type).name[0] == "u" else x
    return on_host(int, x)


@implements(len)
def _len(thing: Any) -> Any:
    if isinstance(thing, Value):
        raise Problem(f"{describe(thing)} has no length", "pass an array")
    if isinstance(thing, Array):
        return on_host(operator.getitem, thing.shape, 0)
    return thing.length if isinstance(thing, Counted) else on_host(len, thing)


@implements(zip)
def _zip(*things: Any, strict: bool = False) -> Any:
    counters = [counter for thing in things if (counter := counted(thing))]
    if len(counters) < len(things):
        return tuple(zip(*map(unrolled, things)))
    length = reduce(partial(extreme, "min"), (counter.length for counter in counters))
    return Counted(0, length, 1, lambda index: tuple(counter.nth(index) for counter in counters))


@implements(enumerate)
def _enumerate(thing: Any, start: Any = 0) -> Any:
    start = _bound(start)
    if counter := counted(thing):
        return _zip(Counted(start, start + counter.length, 1), counter)
    return tuple((start + index, item) for index, item in enumerate(unrolled(thing)))


@implements(reversed)
def _reversed(thing: Any) -> Any:
    counter = counted(thing)
    return Counted(counter.length - 1, -1, -1, counter.nth) if counter else unrolled(thing)[::-1]


@implements(min)
def _min(first: Any, /, *others: Any) -> Any:
    return _extreme_of("min", (first, *others) if others else first)


@implements(max)
def _max(first: Any, /, *others: Any) -> Any:
    return _extreme_of("max", (first, *others) if others else first)


def _extreme_of(opcode: str, things: Any) -> Any:
    if isinstance(things, Array):
        return building().call(_extreme_element, opcode, things)
    return on_host(reduce, partial(extreme, opcode), unrolled(things))


@DeviceFunction
def _extreme_element(opcode: str, array: Any) -> Any:
    result = array[0]
    for element in array:
        result = extreme(opcode, result, element)
    return result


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
    return building().call(math.hypot, x.real, x.imag) if isinstance(x, Complex) else unary("abs", x)


implements(bool)(truth)


@implements(int)
def _int(x: Any) -> Any:
    return convert(x, S64 if type_of(x).is_float else promoted(type_of(x)))


@implements(float)
def _float(x: Any) -> Any:
    type = type_of(x)
    return convert(x, WEAK_FLOAT if not type.is_float else F32 if type.size == 2 else type)


@implements(round)
def _round(x: Any, ndigits: Any = None) -> Any:
    """To the nearest, ties to even."""
    if not type_of(x).is_float and ndigits is None:
        return x
    if ndigits is None:
        return compute(f"cvt.rni.s64.{(x := _float(x)).type.name}", S64, x.register)
    scale = binary("pow", 10.0, _bound(ndigits))
    scaled = convert(x, WEAK_FLOAT) * scale
    rounded = compute("cvt.rni.f64.f64", WEAK_FLOAT, scaled.register) / scale
    return select(abs(scaled) < 2.0**53, convert(rounded, type_of(x)), x)
