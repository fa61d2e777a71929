"""`setmaxnreg`: a block's warps share the registers that it was launched with. To get more, a warp may wait."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpusim.machine.frames import LaneGroup
from gpusim.machine.lanes import to_lanes
from gpusim.machine.observer import Step
from gpusim.machine.waiting import GroupsWait
from gpusim.numerics.formats import Array

if TYPE_CHECKING:
    from gpusim.machine.scheduler import Scheduler


class RegisterPool(GroupsWait):
    def __init__(self, scheduler: Scheduler) -> None:
        from gpusim.machine.register_file import launch_registers  # It imports the table of instructions.

        super().__init__(scheduler)
        self._at_launch = launch_registers(self.batch.run.job.program)
        self._held = np.full((1, self.batch.geometry.warps), self._at_launch or 0)
        """For each warp, the registers of each of its threads."""

    def describe(self, group: LaneGroup) -> str:
        return (
            f"waiting for {self._wanted(group)} registers each, but the block has only {self._at_launch} a thread, "
            "and the other warps have not given up enough"
        )

    def ask(self, step: Step) -> None:
        self._groups.add(LaneGroup(step.frame, step.op.index, step.mask))

    def release(self) -> None:
        for group in sorted(self.waiting(), key=self._wanted):
            warps, wanted = self._warps(group.mask), self._wanted(group)
            running = self._held * self._warps(self.batch.live)
            growth = np.cumsum(np.where(warps, wanted - running, 0), axis=1)
            fits = running.sum(axis=1, keepdims=True) + growth <= (self._at_launch or np.inf) * warps.shape[1]
            if (going := self._take_out(group, to_lanes(fits))) is None:
                continue
            self._held = np.where(warps & fits, wanted, self._held)
            self.scheduler.resume(group.frame, group.pc + 1, going)

    def _wanted(self, group: LaneGroup) -> int:
        return int(self.batch.inputs(group.frame, group.op)[0].item(0))

    def _warps(self, lanes: Array) -> Array:
        return np.asarray(self.batch.geometry.by_warp(lanes).any(axis=2))
