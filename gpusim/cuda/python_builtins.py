"""Python's built-in functions, for arguments that are known only at run time.

Each is entered in `LIBRARY` by `implements`. A call whose arguments are all constants uses Python's own instead.
"""

import math
import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from gpusim.cuda.compiler.arrays import KernelArray
from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.complex_numbers import Complex, make_complex
from gpusim.cuda.compiler.host import on_host
from gpusim.cuda.compiler.iteration import RuntimeRange, as_runtime_range, unrolled
from gpusim.cuda.compiler.operators import binary, min_or_max, select, unary
from gpusim.cuda.compiler.registry import implements
from gpusim.cuda.compiler.system_calls import print_
from gpusim.cuda.compiler.types import F32, F64, S32, S64, WEAK_FLOAT, Problem, named_type, promoted
from gpusim.cuda.compiler.values import Value, compute, convert, describe, truth, type_of
from gpusim.cuda.jit import DeviceFunction

implements(print)(print_)
implements(complex)(make_complex)
implements(tuple, list)(unrolled)


@implements(type)
def _type(thing: Any) -> Any:
    """The class that `thing` would have in ordinary Python."""
    if isinstance(thing, KernelArray):
        return np.ndarray
    if isinstance(thing, Complex):
        return complex
    if not isinstance(thing, Value):
        return type(thing)
    if thing.type.weak:
        return float if thing.type.is_float else int
    return thing.type if thing.type.is_pair else thing.type.dtype.type


@implements(isinstance)
def _isinstance(thing: Any, kind: Any) -> Any:
    if isinstance(kind, tuple):
        return any(_isinstance(thing, one) for one in kind)
    if named_type(kind):
        return named_type(kind) == named_type(_type(thing))
    own = _type(thing)
    return isinstance(own, type) and on_host(issubclass, own, kind)


@implements(breakpoint)
def _breakpoint() -> None:
    current_builder().emit("brkpt")


@implements(range)
def _range(first: Any, second: Any = None, step: Any = 1, /) -> Any:
    """Floats are truncated to integers, as in Numba, whose `math.ceil` gives a float."""
    bounds = (0, first, step) if second is None else (first, second, step)
    start, stop, step = map(_range_bound, bounds)
    if isinstance(step, int) and step == 0:
        raise Problem("a range's step cannot be zero", "check the third argument")
    if any(isinstance(bound, Value) for bound in (start, stop, step)):
        return RuntimeRange(start, stop, step)
    return range(start, stop, step)


def _range_bound(x: Any) -> Any:
    """`x` as a signed integer, so that a loop can count down past zero."""
    type = type_of(x)
    if not isinstance(x, Value):
        return on_host(int, x)
    if type.is_float:
        return convert(x, S32)
    return convert(x, S64) if promoted(type).is_unsigned else x


@implements(len)
def _len(thing: Any) -> Any:
    if isinstance(thing, Value):
        raise Problem(f"{describe(thing)} has no length", "pass an array")
    if isinstance(thing, KernelArray):
        return on_host(operator.getitem, thing.shape, 0)
    return thing.length if isinstance(thing, RuntimeRange) else on_host(len, thing)


@implements(zip)
def _zip(*things: Any, strict: bool = False) -> Any:
    """A run-time loop if all of `things` allow one. Otherwise they are all unrolled."""
    ranges = [items for items in map(as_runtime_range, things) if items]
    if len(ranges) < len(things):
        return tuple(zip(*map(unrolled, things)))
    length = reduce(partial(min_or_max, "min"), (items.length for items in ranges))
    return RuntimeRange(0, length, 1, lambda index: tuple(items.nth(index) for items in ranges))


@implements(enumerate)
def _enumerate(thing: Any, start: Any = 0) -> Any:
    start = _range_bound(start)
    if items := as_runtime_range(thing):
        return _zip(RuntimeRange(start, start + items.length, 1), items)
    return tuple((start + index, item) for index, item in enumerate(unrolled(thing)))


@implements(reversed)
def _reversed(thing: Any) -> Any:
    if items := as_runtime_range(thing):
        return RuntimeRange(items.length - 1, -1, -1, items.nth)
    return unrolled(thing)[::-1]


@implements(min)
def _min(first: Any, /, *others: Any) -> Any:
    return _min_or_max_of("min", (first, *others) if others else first)


@implements(max)
def _max(first: Any, /, *others: Any) -> Any:
    return _min_or_max_of("max", (first, *others) if others else first)


def _min_or_max_of(opcode: str, things: Any) -> Any:
    if isinstance(things, KernelArray):
        return current_builder().call(_min_or_max_of_array, opcode, things)
    return on_host(reduce, partial(min_or_max, opcode), unrolled(things))


@DeviceFunction
def _min_or_max_of_array(opcode: str, array: Any) -> Any:
    result = array[0]
    for element in array:
        result = min_or_max(opcode, result, element)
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
    return current_builder().call(math.hypot, x.real, x.imag) if isinstance(x, Complex) else unary("abs", x)


implements(bool)(truth)


@implements(int)
def _int(x: Any) -> Any:
    return convert(x, S64 if type_of(x).is_float else promoted(type_of(x)))


@implements(float)
def _float(x: Any) -> Any:
    """A Python float, as a literal is. But a 16-bit float becomes a float32, as by C's `__half2float`."""
    type = type_of(x)
    if type.is_float and type.size == 2:
        return convert(x, F32)
    return x if type == F64 else convert(x, WEAK_FLOAT)


@implements(round)
def _round(x: Any, ndigits: Any = None) -> Any:
    """To the nearest, ties to even."""
    if not type_of(x).is_float and ndigits is None:
        return x
    if ndigits is None:
        x = convert(x, F32) if x.type.size == 2 else x
        return compute(f"cvt.rni.s64.{x.type.name}", S64, x.register)
    scale = binary("pow", 10.0, _range_bound(ndigits))
    scaled = convert(x, WEAK_FLOAT) * scale
    rounded = compute("cvt.rni.f64.f64", WEAK_FLOAT, scaled.register) / scale
    # From 2**53 on a float64 has no fraction left to round, and scaling may have overflowed.
    return select(abs(scaled) < 2.0**53, convert(rounded, type_of(x)), x)
