"""Operations on whole arrays, and run-time checks, written in the kernel language itself.

The functions in `INLINED` are never run by Python: the compiler inlines them like any device function, so their loops
and asserts become the kernel's. The private helpers are intrinsics, which run at compile time.
"""

from typing import Any

from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.complex_numbers import Complex
from gpusim.cuda.compiler.values import is_number


def check(holds: Any, what: str) -> None:
    """An assertion whose message is `what`."""
    assert holds, what


def assign_all(target: Any, source: Any) -> None:
    """`target[:] = source`."""
    if _is_broadcast(target, source):
        for i in _indices(target):
            target[i] = source
    else:
        check(len(source) == len(target), "both sides of a slice assignment have the same length")
        for i in _indices(source if _is_unrolled(source) else target):
            target[i] = source[i]


def apply_to_all(function: Any, sources: tuple[Any, ...], target: Any) -> Any:
    """`np.add(a, b, target)`."""
    for source in sources:
        check(_is_broadcast(target, source) or len(source) == len(target), "a ufunc's arrays have the same length")
    for i in _indices(target):
        parts = tuple(source if _is_broadcast(target, source) else source[i] for source in sources)
        if target.ndim > 1:
            apply_to_all(function, parts, target[i])
        else:
            target[i] = function(*parts)
    return target


INLINED = (check, assign_all, apply_to_all)


def _is_broadcast(target: Any, source: Any) -> Any:
    """Whether all of `source` goes to each row of `target`, as it has fewer axes."""
    return is_number(source) or isinstance(source, Complex) or getattr(source, "ndim", target.ndim) < target.ndim


def _is_unrolled(items: Any) -> bool:
    """True of tuples, and of arrays in registers."""
    return getattr(items, "in_registers", True)


def _indices(items: Any) -> Any:
    """What to loop over: a tuple if `items` must be unrolled, and otherwise a range."""
    indices = current_builder().call(range, current_builder().call(len, items))
    return tuple(indices) if _is_unrolled(items) else indices
