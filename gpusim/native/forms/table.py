"""Which native form goes with which definition."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from gpusim.machine.decode import Op
from gpusim.machine.syntax import Form

_F = TypeVar("_F", bound=Callable[..., Any])


class _Entry(NamedTuple):
    function: Callable[..., Any]
    covers: Callable[[Form], bool]


_TABLE: dict[Callable[..., Any], _Entry] = {}


def native(*definitions: Callable[..., Any], only: Callable[[Form], bool] = lambda _: True) -> Callable[[_F], _F]:
    """A decorator for a function that takes what the definitions take, but for one lane. `only` limits the forms."""

    def register(function: _F) -> _F:
        _TABLE.update(dict.fromkeys(definitions, _Entry(function, only)))
        return function

    return register


def native_form(op: Op) -> Callable[..., Any] | None:
    """For a pure instruction, the function from its operands to its results. None if only NumPy can run it."""
    entry = _TABLE.get(op.function.func) if isinstance(op.function, partial) else None
    return partial(entry.function, op.form) if entry and entry.covers(op.form) else None
