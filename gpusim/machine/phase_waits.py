"""`mbarrier.try_wait`: lanes are suspended until the phase is over, or until they time out and are told that it is not.

They time out only when nothing else can run. The loop around the instruction then counts as any other that polls.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gpusim.diagnostics import KernelError
from gpusim.machine import faults
from gpusim.machine.frames import LaneGroup
from gpusim.machine.lanes import NONE, row_of, split, union
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Location
from gpusim.machine.waiting import GroupsWait
from gpusim.numerics.formats import Array

if TYPE_CHECKING:
    from gpusim.machine.batch import Batch
    from gpusim.machine.decode import Op


def _operands(step: Step) -> tuple[Location, Array]:
    """The barrier, and the parity of the phase to wait for. A token from `mbarrier.arrive` has it in its top bit."""
    at, phase, *_ = step.op.arguments(step.inputs)
    return at, (phase >> 63 if phase.itemsize == 8 else phase & 1).astype(np.int64)


def phase_is_over(step: Step) -> Array:
    """Test the barrier that each lane of the step names."""
    (at, parity), barriers, result = _operands(step), step.batch.mbarriers, NONE
    for target in barriers.named(step, at):
        result = result | (target.lanes & barriers.test(step, target, parity))
    return np.ones((1, 1), bool) if (result | ~step.mask).all() else result


class PhaseWaits(GroupsWait):
    turn = 1

    def describe(self, group: LaneGroup) -> str:
        return "waiting for an mbarrier's phase"

    def arrive(self, step: Step) -> None:
        """Go on at once only if all the lanes can.

        Otherwise all stay for now, which keeps a batch's blocks together.
        """
        group = LaneGroup(step.frame, step.op.index, step.mask)
        self._groups.add(group)
        if self._would_pass(group := self._groups[group.position]) is group.mask:
            self._test(group, group.mask)

    def release(self) -> None:
        """Release whole groups if any can pass, or else single lanes. If none can, all time out."""
        ready = [(group, lanes) for group in self.waiting() if (lanes := self._would_pass(group)) is not None]
        whole = [(group, lanes) for group, lanes in ready if lanes is group.mask]
        for group, lanes in whole or ready or [(group, group.mask) for group in self.waiting()]:
            self._test(group, lanes)

    def _step(self, group: LaneGroup, lanes: Array) -> Step:
        return Step(self.batch, group.frame, group.op, lanes, self.batch.inputs(group.frame, group.op))

    def _would_pass(self, group: LaneGroup) -> Array | None:
        step, barriers, ready = self._step(group, group.mask), self.batch.mbarriers, NONE
        at, parity = _operands(step)
        for target in barriers.named(step, at):
            ready = ready | (target.lanes & barriers.would_pass(target, parity))
        return split(group.mask, ready)[0]

    def _test(self, group: LaneGroup, lanes: Array) -> None:
        self._take_out(group, lanes)
        step = self._step(group, lanes)
        result, keep = phase_is_over(step), self.scheduler.registers_to_keep(group.frame)
        self.batch.report(step, self.batch.write(group.frame, group.op, result, lanes, keep))
        self.scheduler.resume(group.frame, group.pc + 1, lanes)


def explain_deadlock(
    batch: Batch, waiting: list[tuple[Op, Array, str]], polling: Array, notes: tuple[str, ...]
) -> KernelError:
    """For lanes that poll an mbarrier, say which phase they wait for, and what that phase waits for."""
    tests = [(op, barrier, lanes & polling) for (op, barrier), lanes in batch.mbarriers.failed_tests.items()]
    testing = union([NONE, *(lanes for _, _, lanes in tests)])
    waiting = [(op, mask & ~testing, doing) for op, mask, doing in waiting]
    waiting += [(op, lanes, f"waiting at `{barrier.name}`") for op, barrier, lanes in tests]
    finding = faults.deadlock(batch, [group for group in waiting if group[1].any()], *notes).finding
    assert finding.block is not None
    row, size = batch.blocks.index(finding.block), batch.geometry.cluster_blocks
    statuses = [
        barrier.status(other) + (f", in {batch.geometry.block_name(batch.blocks[other])}" if size > 1 else "")
        for other in range(row - row % size, row - row % size + size)
        for _, barrier, lanes in tests
        if row_of(lanes, other).any()
    ]
    if not statuses:
        return KernelError(finding)
    help = (
        "`expect_tx` must announce exactly the bytes that are copied, and `init` the number of arrivals; "
        "a wait names the parity of the phase that it waits for: 0 the first time, then 1, then 0"
    )
    return KernelError(replace(finding, notes=(*dict.fromkeys(statuses), *finding.notes), help=help))
