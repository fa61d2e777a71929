"""Loops that wait for another thread, as for a lock or a flag.

Left to itself, the scheduler would run a spinning lane for ever, and never the lane that holds the lock. So a lane
yields on the back edge of a loop that polls, once a trip has changed nothing. It waits there until memory changes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpusim.machine.frames import Frame, LaneGroup, LaneGroups, Position
from gpusim.machine.special import CLOCKS
from gpusim.machine.waiting import GroupsWait
from gpusim.numerics.formats import Array, bits
from gpusim.ptx.effects import Control, Wait
from gpusim.ptx.ir import Symbol

if TYPE_CHECKING:
    from gpusim.machine.decode import Op
    from gpusim.machine.scheduler import Scheduler

PATIENCE = 256
"""Trips after which a polling loop yields even though it seems to be getting somewhere."""


def polling_loops(ops: list[Op], live: list[int], calls_poll: bool) -> dict[int, list[int]]:
    """For the back edge of each polling loop, the slots that decide what its next trip does."""
    loops = {}
    for edge in ops:
        head = min(edge.branch_targets, default=edge.index + 1)
        body = ops[head : edge.index + 1]
        if any(op.effects.polls or (calls_poll and op.effects.control is Control.CALL) for op in body):
            loops[edge.index] = [slot for slot in _deciding_slots(body) if live[head] >> slot & 1]
    return loops


def _deciding_slots(body: list[Op]) -> set[int]:
    """Whatever feeds a branch or an effect. A mere count of attempts does not."""
    deciding = {op.guard for op in body if op.guard is not None}
    size = -1
    while size != len(deciding):
        size = len(deciding)
        for op in reversed(body):
            if not op.effects.is_pure or deciding.intersection(op.targets):
                deciding.update(source.slot for source in op.sources)
    return deciding


def clocks_for_backing_off(ops: list[Op]) -> set[Op]:
    """Reads of a clock that only decide how long to sleep between tests of an mbarrier, as in `cuda::barrier`."""
    loops = [range(min(edge.branch_targets), edge.index + 1) for edge in ops if edge.branch_targets]
    in_waits = {index for loop in loops if _only_waits(ops[loop.start : loop.stop]) for index in loop}
    clocks = {op for op in ops if any(isinstance(x, Symbol) and x.name in CLOCKS for x in op.instruction.operands)}
    if not (in_waits and clocks):
        return set()
    timed, size = {slot for op in clocks for slot in op.targets}, 0
    while size != len(timed):
        size = len(timed)
        for op in ops:
            if op.guard in timed or any(source.slot in timed for source in op.sources):
                places = [op.index, op.index + 1, *op.branch_targets]
                if not (op.effects.is_pure or (op.branch_targets and in_waits.issuperset(places))):
                    return set()
                timed.update(op.targets)
    return clocks


def _only_waits(body: list[Op]) -> bool:
    return any(op.effects.waits_for is Wait.PHASE for op in body) and not any(op.effects.stores_to for op in body)


class _Trip(NamedTuple):
    """The state at the end of one trip round a polling loop."""

    number: int
    memory_changes: int
    mask: Array
    registers: list[Array]

    def repeats(self, last: _Trip) -> bool:
        """Whether nothing has changed since `last`. Then no later trip changes anything either, until memory does."""
        return (
            self.memory_changes == last.memory_changes
            and bool((self.mask == last.mask).all())
            and not any(np.any((bits(a) != bits(b)) & self.mask) for a, b in zip(self.registers, last.registers))
        )


class PollingLoops(GroupsWait):
    turn = 2

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self._last_trips: dict[Position, _Trip] = {}
        self._stuck_since: dict[Position, int | None] = {}
        """For each loop that yielded, the count of memory changes then; None if it only ran out of patience."""
        self._changes_at_last_turn = self.batch.run.memory_changes
        self._has_skipped_turn = False

    def describe(self, group: LaneGroup) -> str:
        return "polling in this loop"

    def yields(self, frame: Frame, edge: Op, head: int, lanes: Array) -> bool:
        """Lanes are taking the back edge of a polling loop. If they should yield, keep them here."""
        position, changes = (*frame.path, edge.index), self.batch.run.memory_changes
        last = self._last_trips.get(position)
        registers = [frame.registers[slot] for slot in frame.routine.polling_loops[edge.index]]
        trip = self._last_trips[position] = _Trip(last.number + 1 if last else 1, changes, lanes, registers)
        is_stuck = last is not None and trip.repeats(last)
        if not is_stuck and trip.number % PATIENCE:
            return False
        self._groups.add(LaneGroup(frame, head, lanes))
        self._stuck_since[position] = changes if is_stuck else None
        return True

    def release(self) -> None:
        """Give the loops another turn if memory has changed. If it has not, skip one, to let other batches run."""
        changes = self.batch.run.memory_changes
        if changes == self._changes_at_last_turn and not self._has_skipped_turn:
            self._has_skipped_turn = True
            return
        for group in self._groups.values():
            self.scheduler.resume(group.frame, group.pc, group.mask)
        self._groups, self._stuck_since = LaneGroups(), {}
        self._changes_at_last_turn, self._has_skipped_turn = changes, False

    @property
    def waits_for_other_blocks(self) -> bool:
        """No other batch can reach an mbarrier."""
        return self.batch.run.job.program.polls_memory or not self.is_stuck

    @property
    def is_stuck(self) -> bool:
        return all(since == self.batch.run.memory_changes for since in self._stuck_since.values())
