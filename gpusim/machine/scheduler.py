"""Which lanes run next.

Each lane has its own program counter, as on every GPU since Volta. Lanes at the same instruction form a group, and
the group with the lowest counter runs. Compilers put a branch's arms before the place where they join, and a loop's
exit after the loop, so that rule alone makes lanes reconverge. Groups that must wait step aside: see `waiting.py`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from gpusim.diagnostics import KernelError
from gpusim.machine.barriers import Barriers
from gpusim.machine.collectives import Collectives
from gpusim.machine.frames import EVERY_REGISTER, Frame, LaneGroup, LaneGroups
from gpusim.machine.lanes import ALL, NONE, reinterpret, split, union
from gpusim.machine.observer import Step
from gpusim.machine.phase_waits import explain_deadlock
from gpusim.machine.polling import PollingLoops
from gpusim.machine.waiting import WaitCondition
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control

if TYPE_CHECKING:
    from gpusim.machine.batch import Batch
    from gpusim.machine.decode import Op

_C = TypeVar("_C", bound=WaitCondition)


class Scheduler:
    """Runs one batch. Each lane that has not exited is in one place: the current group, `ready`, or a condition."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.current = LaneGroup(batch.root, 0, batch.live)
        self.op = self.current.op
        """The instruction that the current group has reached."""
        self.ready = LaneGroups({self.current.position: self.current})
        self._conditions: list[WaitCondition] = [Collectives(self), Barriers(self), PollingLoops(self)]

    def condition(self, kind: type[_C]) -> _C:
        """This batch's wait condition of one kind."""
        for condition in self._conditions:
            if type(condition) is kind:
                return condition
        self._conditions = sorted([*self._conditions, new := kind(self)], key=lambda condition: condition.turn)
        return new

    def close(self) -> None:
        self._conditions.clear()

    def run(self) -> bool:
        """True when every lane has exited; False if those left wait for a block of another batch."""
        while self.ready or self._release():
            self._advance(self.ready.pop(min(self.ready)))
        unmet = [condition for condition in self._conditions if condition.waiting()]
        if unmet and not any(condition.waits_for_other_blocks for condition in unmet):
            raise self.deadlock()
        return not unmet

    def _release(self) -> bool:
        for condition in self._conditions:
            condition.release()
            if self.ready:
                return True
        return False

    @property
    def is_stuck(self) -> bool:
        """Whether only another batch could get this one moving."""
        return all(condition.is_stuck for condition in self._conditions)

    def deadlock(self, *notes: str) -> KernelError:
        waiting = [(g.op, g.mask, condition.describe(g)) for condition in self._conditions for g in condition.waiting()]
        polling = union([NONE, *(group.mask for group in self.condition(PollingLoops).waiting())])
        return explain_deadlock(self.batch, waiting, polling, notes)

    def waiting(self) -> list[LaneGroup]:
        groups: list[LaneGroup] = []
        for condition in self._conditions:
            groups += condition.waiting()
        return groups

    def other_groups(self) -> list[LaneGroup]:
        """All but the current one."""
        return [*self.ready.values(), *self.waiting()]

    def registers_to_keep(self, frame: Frame) -> int:
        """A bit for each register of `frame` that other groups still need."""
        keep = 0
        for other in self.other_groups():
            if other.frame is frame:
                keep |= frame.routine.live[other.pc]
            elif other.frame.path[: len(frame.path)] == frame.path:  # They are in a callee, and will come back.
                return EVERY_REGISTER
        return keep

    def resume(self, frame: Frame, pc: int, mask: Array) -> None:
        self.ready.add(LaneGroup(frame, pc, mask))

    def jump(self, frame: Frame, branch: Op, target: int, lanes: Array) -> None:
        """Resume lanes at the target of a branch that they take."""
        routine = frame.routine
        is_polling = target <= branch.index and branch.index in routine.polling_loops
        if is_polling and self.condition(PollingLoops).yields(frame, branch, target, lanes):
            return
        there = routine.ops[target]
        if there.effects.control is Control.RETURN and there.guard is None and frame.caller is None:
            # An early `return`. Leaving at once spares the lanes that stay from waiting for these.
            self._hand_over(frame, there, lanes, lanes)
        else:
            self.resume(frame, target, lanes)

    def _advance(self, group: LaneGroup) -> None:
        """Run a group as far as the next place where lanes may part or meet."""
        batch, frame = self.batch, group.frame
        if self.ready or self.waiting():
            keep = self.registers_to_keep(frame)
        else:  # These are all the lanes. Using that very mask lets everything downstream take its short cuts.
            group, keep = group.only(batch.live), 0
        self.current = group
        if not (ops := batch.run.accelerator.advance(self, group, keep)):
            return
        for op in ops:
            self.op = op
            lanes, skipping = (group.mask, None) if op.guard is None else self._guarded(group, op)
            if op.reschedules:
                if skipping is not None:
                    self.resume(frame, op.index + 1, skipping)
                self._hand_over(frame, op, group.mask, lanes)
                return
            if lanes is not None:
                batch.execute(frame, op, lanes, keep if skipping is None else keep | frame.routine.live[op.index + 1])
        self.resume(frame, op.index + 1, group.mask)

    def _guarded(self, group: LaneGroup, op: Op) -> tuple[Array | None, Array | None]:
        """The lanes that execute a guarded instruction, and those that skip it. None stands for no lanes."""
        assert op.guard is not None and op.instruction.guard
        true, false = split(group.mask, reinterpret(group.frame.registers[op.guard], ALL.dtype))
        return (false, true) if op.instruction.guard.negated else (true, false)

    def _hand_over(self, frame: Frame, op: Op, group_mask: Array, guard_passed: Array | None) -> None:
        """Run an instruction that decides where its lanes go next.

        `group_mask` has the lanes that reached it, and `guard_passed` those whose guard is true, or None if none is.
        """
        batch = self.batch
        if op.effects.control is Control.BRANCH:  # Lanes that do not take a branch execute it all the same.
            step = Step(batch, frame, op, group_mask, [] if op.guard is None else [frame.registers[op.guard]])
            step.taken = NONE if guard_passed is None else guard_passed
            op.function(step)
        elif guard_passed is None:
            return
        elif op.effects.is_collective:
            self.condition(Collectives).arrive(LaneGroup(frame, op.index, guard_passed))
        else:
            step = Step(batch, frame, op, guard_passed, batch.inputs(frame, op))
            op.function(step, *op.arguments(step.inputs))
