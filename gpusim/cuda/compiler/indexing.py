"""The arithmetic of indices, slices and strides. Any number in it may be a constant or a Value."""

from typing import Any

from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.operators import min_or_max, select
from gpusim.cuda.compiler.types import Problem, Type, promoted
from gpusim.cuda.compiler.values import Value, convert, describe, is_non_negative, is_number, type_of
from gpusim.layout.tuples import compact_strides


def as_index(number: Any) -> Any:
    """An integer constant as an `int`, or an integer Value widened to at least 32 bits."""
    if not is_number(number) or type_of(number).is_float:
        help = "divide with `//`, not `/`, or use `int(...)`" if is_number(number) else "give an integer for each axis"
        raise Problem(f"an index must be an integer, not {describe(number)}", help)
    return convert(number, promoted(number.type)) if isinstance(number, Value) else int(number)


def wrapped_index(index: Any, extent: Any) -> Any:
    """A negative index counts from the end if it is a constant, and in Numba's dialect also if it is not."""
    if isinstance(index, int):
        return index + extent if index < 0 else index
    if not current_builder().dialect.is_numba or is_non_negative(index):
        return index
    # As an unsigned number, the sum is below the extent only if it is in range. So a fault shows the index as written.
    from_the_end = index + extent
    unsigned = Type(f"u{8 * index.type.size}")
    return select(convert(from_the_end, unsigned) < convert(extent, unsigned), from_the_end, index)


def resolve_slice(part: slice, extent: Any) -> tuple[Any, Any, int]:
    """(start, length, step) of a slice of an axis. As in Python, its ends are wrapped if negative, then clamped."""
    step = 1 if part.step is None else as_index(part.step)
    if not isinstance(step, int) or step == 0:
        raise Problem("a slice's step must be a constant, and not zero", "index with `start + i * step` instead")
    forwards = step > 0
    lowest, highest = (0, extent) if forwards else (-1, extent - 1)

    def resolve_end(given: Any, default: Any) -> Any:
        if given is None:
            return default
        index = as_index(given)
        wrapped = select(index < 0, index + extent, index)
        return min_or_max("min", min_or_max("max", wrapped, lowest), highest)

    start = resolve_end(part.start, lowest if forwards else highest)
    stop = resolve_end(part.stop, highest if forwards else lowest)
    if part.start is None and step == 1:
        return 0, stop, 1
    distance = stop - start if forwards else start - stop
    length = (distance + (abs(step) - 1)) // abs(step)
    return start, min_or_max("max", length, 0), step


def row_major_strides(shape: tuple[Any, ...], type: Type) -> tuple[Any, ...]:
    """The strides of a contiguous array, in bytes."""
    return tuple(stride * type.size for stride in compact_strides(shape, row_major=True))
