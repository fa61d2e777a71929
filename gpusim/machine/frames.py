"""Where lanes are in a program: call frames, and groups of lanes that are at the same instruction."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpusim.machine.lanes import union
from gpusim.numerics.formats import Array

if TYPE_CHECKING:
    from gpusim.machine.decode import Op
    from gpusim.machine.program import Routine

EVERY_REGISTER = -1
"""A set of registers, as a bit mask, that has them all."""

Position = tuple[int, ...]
"""A place in a program: for each call on the way there its index and its callee's address, and then an index."""


class Frame:
    """The registers of one function, as reached through one chain of calls."""

    def __init__(self, routine: Routine, path: Position = (), caller: tuple[Frame, Op] | None = None) -> None:
        self.routine, self.path, self.caller = routine, path, caller
        self.depth: int = caller[0].depth + 1 if caller else 0
        self.registers = list(routine.initial)

    def call_stack(self) -> Iterator[Frame]:
        """This frame, then its caller's, and so on up to the kernel's."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.caller[0] if frame.caller else None


@dataclass(frozen=True, eq=False, slots=True)
class LaneGroup:
    """Lanes that are at the same instruction, reached through the same calls."""

    frame: Frame
    pc: int
    mask: Array

    @property
    def position(self) -> Position:
        """Positions sort in program order, with a callee's code counting as if it were inlined."""
        return (*self.frame.path, self.pc)

    @property
    def op(self) -> Op:
        return self.frame.routine.ops[self.pc]

    def only(self, mask: Array) -> LaneGroup:
        return LaneGroup(self.frame, self.pc, mask)


class LaneGroups(dict[Position, LaneGroup]):
    """At most one group for each position."""

    def add(self, group: LaneGroup) -> None:
        """Lanes that reach the same position become one group again: they reconverge."""
        position = group.position
        self[position] = group.only(union([self[position].mask, group.mask])) if position in self else group
