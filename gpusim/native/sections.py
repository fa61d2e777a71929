"""A function, cut into the sections that a thread runs in one go."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from gpusim.machine.decode import Op
from gpusim.machine.program import Routine
from gpusim.native.plan import Plan, Role
from gpusim.ptx.effects import Control

_LONGEST_COPY = 80
"""Code that two sections reach is compiled into both, up to this many instructions. Longer code is a section itself."""


def slots_read(ops: Iterable[Op]) -> set[int]:
    slots: set[int] = set()
    for op in ops:
        slots.update(source.slot for source in op.sources)
        slots.update(slot for axis in op.axes for slot in axis)
        slots.update(() if op.guard is None else (op.guard,))
    return slots


def slots_written(ops: Iterable[Op]) -> set[int]:
    return {slot for op in ops for slot in op.targets}


@dataclass
class Section:
    """All that a thread can run from one instruction on, without waiting for another thread or needing NumPy."""

    entry: int
    ops: list[Op]
    stops: set[int]

    @cached_property
    def written(self) -> set[int]:
        return slots_written(self.ops)


class Sections:
    """One function's sections. A *place* is an instruction at which a lane can stand; past the last, it has exited."""

    def __init__(self, plan: Plan, routine: Routine, faulting: Op | None) -> None:
        """Lanes may also stop before the instruction `faulting`."""
        self.routine, self.exit, self._faulting = routine, len(routine.ops), faulting
        self.faulted = self.exit + 1
        """The place of the lanes that stopped before that instruction."""
        self.live = [*routine.live, routine.live[faulting.index] if faulting else 0]
        """The registers that are live at each place."""
        self._roles = [*(plan.roles[op] for op in routine.ops), Role.NUMPY]
        self.waits = {pc: role for pc, role in enumerate(self._roles) if role in (Role.BARRIER, Role.COLLECTIVE)}
        goes_on = [op for op in routine.ops if plan.roles[op] is not Role.THREAD and op not in plan.failures]
        entries = {0, *(pc for op in goes_on for pc in self.successors(op))}
        self._entries = {pc for pc in entries if self._roles[pc] is Role.THREAD}
        self._cuts: set[int] = set()
        self.sections = self._cut()
        stops = {pc for section in self.sections.values() for pc in section.stops}
        self.places = sorted({*self.sections, *stops, *self.waits, *(pc + 1 for pc in self.waits), self.exit})
        self.numbers = {pc: number for number, pc in enumerate(self.places)}

    def successors(self, op: Op) -> Iterator[int]:
        control = op.effects.control
        if control in (Control.RETURN, Control.EXIT):
            yield self.exit
        yield from op.branch_targets
        if control in (Control.NEXT, Control.CALL, Control.SYNCHRONISE) or op.guard is not None:
            yield op.index + 1

    def _cut(self) -> dict[int, Section]:
        """Grow a section from each entry. Long code that two of them reach becomes a section of its own."""
        seen_before: set[int] = set()
        while True:
            sections = {pc: self._section(pc) for pc in sorted(self._entries | self._cuts)}
            reached, twice = set[int](), set[int]()
            for section in sections.values():
                own = {op.index for op in section.ops if op.index in self.routine.stretches}
                reached, twice = reached | own, twice | (reached & own)
            for pc in sorted(twice - seen_before):
                seen_before.add(pc)
                if len(self._section(pc).ops) > _LONGEST_COPY:
                    self._cuts.add(pc)
                    break
            else:
                return sections

    def _section(self, entry: int) -> Section:
        reached, stops, pending = set[int](), set[int](), [entry]
        while pending:
            pc = pending.pop()
            if self._roles[pc] is not Role.THREAD or (pc in self._cuts and pc != entry):
                stops.add(pc)
            elif pc not in reached:
                reached.add(pc)
                pending += self.successors(self.routine.ops[pc])
        if self._faulting and self._faulting.index in reached:
            stops.add(self.faulted)
        return Section(entry, [self.routine.ops[pc] for pc in sorted(reached)], stops)

    def reachable(self, entry: int) -> list[Op]:
        """All that native code may run before it hands lanes back."""
        places, ops = [entry], []
        for pc in places:  # The list grows on the way.
            if pc in self.sections:
                ops += self.sections[pc].ops
                places += self.sections[pc].stops.difference(places)
            elif pc in self.waits:
                ops.append(self.routine.ops[pc])
                places += {pc + 1}.difference(places)
        return ops

    def for_numpy(self, pc: int) -> list[Op]:
        """What NumPy runs in one go. It ends before the next place, where other lanes may be standing."""
        ops = [self.routine.ops[pc]]
        while not (ops[-1].reschedules or (pc := pc + 1) in self.numbers or pc in self.routine.stretches):
            ops.append(self.routine.ops[pc])
        return ops
