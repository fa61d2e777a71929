"""What a `for` loop can count through at run time: ranges and arrays, and `enumerate` and `zip` of those."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from gpusim.cuda.compiler.arrays import Array
from gpusim.cuda.compiler.operators import binary, extreme, select
from gpusim.cuda.compiler.types import S32, Problem, Type, common_type
from gpusim.cuda.compiler.values import Value, convert, type_of


@dataclass(frozen=True, eq=False)
class Counted:
    start: Any
    stop: Any
    step: Any
    item: Callable[[Any], Any] | None = None
    """What the loop's variable is for each count, unless this is a plain range."""

    def at(self, counter: Any) -> Any:
        return self.item(counter) if self.item else counter

    def first(self) -> Value:
        common = reduce(common_type, map(type_of, (self.start, self.stop, self.step)), S32)
        return convert(self.start, Type(common.name))

    def after(self, counter: Value) -> Value:
        return convert(binary("add", counter, self.step), counter.type)

    def holds(self, number: Any) -> Any:
        """`number in range(...)`."""
        distance = binary("sub", number, self.start)
        index, on_a_step = binary("floordiv", distance, self.step), binary("eq", binary("mod", distance, self.step), 0)
        return on_a_step & binary("ge", index, 0) & binary("lt", index, self.length)

    def goes_on(self, counter: Value) -> Any:
        if isinstance(self.step, Value):
            return select(
                binary("gt", self.step, 0), binary("lt", counter, self.stop), binary("gt", counter, self.stop)
            )
        return binary("lt" if self.step > 0 else "gt", counter, self.stop)

    @property
    def length(self) -> Any:
        return extreme("max", -((self.start - self.stop) // self.step), 0)

    def nth(self, index: Any) -> Any:
        return self.at(self.start + index * self.step)

    def __iter__(self) -> Any:
        if any(isinstance(bound, Value) for bound in (self.start, self.stop, self.step)):
            raise Problem("this cannot be unrolled: its length is known only at run time", "use a `for` statement")
        return map(self.at, range(self.start, self.stop, self.step))


def counted(thing: Any) -> Counted | None:
    """None for what is unrolled instead: tuples, and arrays that live in registers."""
    if isinstance(thing, range):
        return Counted(thing.start, thing.stop, thing.step)
    if isinstance(thing, Array) and thing.ndim and not thing.in_registers:
        return Counted(0, thing.shape[0], 1, thing.__getitem__)
    return thing if isinstance(thing, Counted) else None
