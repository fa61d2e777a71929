"""Analysing a program once, however often it is launched."""

from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from gpusim.machine.program import Program

_T = TypeVar("_T")


def once_per_program(analyse: Callable[[Program], _T]) -> Callable[[Program], _T]:
    """A cache that does not keep the program, and so its module's memory, alive."""
    results: WeakKeyDictionary[Program, _T] = WeakKeyDictionary()

    def cached(program: Program) -> _T:
        if program not in results:
            results[program] = analyse(program)
        return results[program]

    return cached
