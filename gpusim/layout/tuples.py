"""Nested tuples of integers: what shapes, strides and coordinates are made of.

An "integer" here is anything with an integer's operators: an int, a NumPy array of lanes, or a value inside a kernel.
Only ints are *static*, and only static values are ever compared, so the same code serves all three.
"""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any, TypeAlias

from gpusim.diagnostics import InputError

IntTuple: TypeAlias = Any


class LayoutError(InputError):
    """A malformed layout, or an operation that has no layout as its result."""


def is_static(x: Any) -> bool:
    """Whether `x` is known at compile time, and so is the same in every thread."""
    return isinstance(x, int)


def known_equal(a: Any, b: Any) -> bool:
    """False if either is a run-time value, even though they may turn out equal."""
    return is_static(a) and is_static(b) and a == b


def normalise(x: Any) -> IntTuple:
    """Lists become tuples, and NumPy's integers Python's."""
    if isinstance(x, tuple | list):
        return tuple(map(normalise, x))
    if isinstance(x, str | float | None):
        raise LayoutError(f"shapes and strides are integers, or tuples of them; {x!r} is neither")
    return int(x) if isinstance(x, Integral) else x


def flatten(x: IntTuple) -> tuple[Any, ...]:
    """The leaves, from left to right: (2, (3, 4)) gives (2, 3, 4)."""
    return tuple(leaf for item in x for leaf in flatten(item)) if isinstance(x, tuple) else (x,)


def nest_like(profile: IntTuple, leaves: Iterable[Any]) -> IntTuple:
    """The opposite of `flatten`: group `leaves` into tuples, nested as `profile` is."""
    source: Iterator[Any] = iter(leaves)
    return tuple(nest_like(item, source) for item in profile) if isinstance(profile, tuple) else next(source)


def congruent(a: IntTuple, b: IntTuple) -> bool:
    """Whether the two are nested alike, whatever their values."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(congruent, a, b))
    return not isinstance(a, tuple) and not isinstance(b, tuple)


def product(x: IntTuple) -> Any:
    total = 1
    for leaf in flatten(x):
        total = total * leaf
    return total


def ceil_div(a: Any, b: Any) -> Any:
    return (a + (b - 1)) // b


def compact_strides(shape: IntTuple, row_major: bool = False) -> IntTuple:
    """Strides that leave no gaps: the first mode is fastest, or with `row_major` the last."""
    order = -1 if row_major else 1
    fastest_first = flatten(shape)[::order]
    strides: list[Any] = [1]
    for extent in fastest_first[:-1]:  # each stride is the product of the extents of all faster modes
        strides.append(strides[-1] * extent)
    return nest_like(shape, strides[::order])


def split_index(index: Any, shape: tuple[Any, ...]) -> tuple[Any, ...]:
    """One coordinate for each mode, first mode fastest. The last takes what is left, so it may run past its extent."""
    coordinate = []
    for mode in shape[:-1]:
        size = product(mode)
        coordinate.append(index % size)
        index = index // size
    return (*coordinate, index)


def notation(x: IntTuple) -> str:
    """As CuTe prints it: (4,(2,2))."""
    return "(" + ",".join(map(notation, x)) + ")" if isinstance(x, tuple) else str(x)
