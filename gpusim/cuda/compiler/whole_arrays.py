"""Device code that the compiler itself inlines: checks, and loops over whole arrays."""

from typing import Any

from gpusim.cuda.compiler.builder import building
from gpusim.cuda.compiler.values import is_number


def check(holds: Any, what: str) -> None:
    assert holds, what


def assign_all(target: Any, source: Any) -> None:
    """`target[:] = source`."""
    if _is_repeated(target, source):
        for i in _indices(target):
            target[i] = source
    else:
        check(len(source) == len(target), "both sides of a slice assignment have the same length")
        for i in _indices(source if _is_unrolled(source) else target):
            target[i] = source[i]


def apply_to_all(function: Any, sources: tuple[Any, ...], target: Any) -> Any:
    """`np.add(a, b, target)`."""
    for source in sources:
        check(_is_repeated(target, source) or len(source) == len(target), "a ufunc's arrays have the same length")
    for i in _indices(target):
        parts = tuple(source if _is_repeated(target, source) else source[i] for source in sources)
        if target.ndim > 1:
            apply_to_all(function, parts, target[i])
        else:
            target[i] = function(*parts)
    return target


INLINED = (check, assign_all, apply_to_all)


def _is_repeated(target: Any, source: Any) -> Any:
    return is_number(source) or getattr(source, "ndim", target.ndim) < target.ndim


def _is_unrolled(items: Any) -> bool:
    return getattr(items, "in_registers", True)


def _indices(items: Any) -> Any:
    """Constants where that keeps `items` in registers, and otherwise a loop's."""
    indices = building().call(range, building().call(len, items))
    return tuple(indices) if _is_unrolled(items) else indices
