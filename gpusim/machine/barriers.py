"""A block's barriers. Each waits for the whole block, or for a stated number of threads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gpusim.gpus import WARP_SIZE
from gpusim.machine import faults
from gpusim.machine.frames import LaneGroup
from gpusim.machine.lanes import ALL, any_along, both, by_value, first_lane, lane_of, split, to_lanes, union
from gpusim.machine.observer import Arrival, Phase, Step
from gpusim.machine.waiting import WaitCondition
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Wait

if TYPE_CHECKING:
    from gpusim.machine.scheduler import Scheduler

BARRIERS_PER_BLOCK = 16

Tally = Callable[[Array, Array], Array]
"""From how many threads of each block voted yes, and how many voted, to a reducing barrier's result."""


@dataclass(frozen=True, eq=False, slots=True)
class _Arrived:
    """Lanes that have arrived at a barrier which is not complete yet."""

    group: LaneGroup
    number: int
    threads: int | None
    """How many the barrier waits for; None for the whole block."""
    time: int
    vote: Array
    tally: Tally | None

    @property
    def waits(self) -> bool:
        return self.group.op.effects.waits_for is Wait.BARRIER

    def only(self, mask: Array) -> _Arrived:
        return replace(self, group=self.group.only(mask))


class Barriers(WaitCondition):
    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self._arrived: list[_Arrived] = []
        self._unaware: dict[int, Array] = {}
        """For a barrier, the lanes that arrived without waiting, and cannot know that it has since completed."""

    def waiting(self) -> list[LaneGroup]:
        return [arrived.group for arrived in self._arrived if arrived.waits]

    def describe(self, group: LaneGroup) -> str:
        return next(f"waiting at barrier {arrived.number}" for arrived in self._arrived if arrived.group is group)

    def arrive(
        self, step: Step, numbers: Array, counts: Array | None, vote: Array = ALL, tally: Tally | None = None
    ) -> None:
        for number, lanes in by_value(numbers, step.mask):
            threads = None if counts is None else int(lane_of(counts, *first_lane(lanes)))
            _check_operands(step, lanes, number, threads)
            self._check_second_arrival(step, lanes, number)
            group = LaneGroup(step.frame, step.op.index, lanes)
            arrived = _Arrived(group, number, threads, self.batch.run.time, vote, tally)
            if threads is None and lanes is self.batch.live:  # The usual case: everyone arrives at once.
                self._let_through([arrived], whole_batch=True)
                continue
            self._arrived.append(arrived)
            if not arrived.waits:
                self.scheduler.resume(step.frame, step.op.index + 1, lanes)
            if threads is not None:
                self._complete(number)

    def _check_second_arrival(self, step: Step, lanes: Array, number: int) -> None:
        earlier = [a.group.mask for a in self._arrived if a.number == number and not a.waits]
        if number in self._unaware:
            earlier.append(self._unaware[number])
        if earlier:
            message = f"comes to barrier {number} again, when its earlier `arrive` may still be counted there"
            help = "before it arrives again, make this warp wait at a second barrier, which the others arrive at"
            note = "the two arrivals can complete the barrier by themselves, and leave the other warps waiting for ever"
            faults.undefined_behaviour(step, lanes & union(earlier), message, help, note)

    def _track_who_is_unaware(self, passing: list[_Arrived]) -> None:
        """A lane learns of others' progress by waiting at a barrier, or perhaps by polling memory."""
        waiters = [arrived.group.mask for arrived in passing if arrived.waits]
        if not waiters:
            return
        self._unaware = {number: lanes & ~union(waiters) for number, lanes in self._unaware.items()}
        if len(waiters) < len(passing) and not self.batch.run.job.program.polls:
            number, in_those_blocks = passing[0].number, any_along(union(waiters), 1)[:, None]
            gone_on = union([arrived.group.mask for arrived in passing if not arrived.waits]) & in_those_blocks
            self._unaware[number] = gone_on | self._unaware.get(number, False)

    def release(self) -> None:
        for number in sorted({arrived.number for arrived in self._arrived}):
            self._complete(number)

    def _complete(self, number: int) -> None:
        """Complete a barrier in each block where enough threads have arrived, as often as they suffice for."""
        while here := [arrived for arrived in self._arrived if arrived.number == number]:
            lanes = self._completing_lanes(here)
            if not lanes.any():
                return
            self._arrived = [arrived for arrived in self._arrived if arrived.number != number]
            passing = []
            for arrived in here:
                going, staying = split(arrived.group.mask, lanes)
                if going is not None:
                    passing.append(arrived.only(going))
                if staying is not None:
                    self._arrived.append(arrived.only(staying))
            self._let_through(passing, whole_batch=here[0].threads is None and not (self.batch.live & ~lanes).any())

    def _completing_lanes(self, here: list[_Arrived]) -> Array:
        """The lanes that together complete one barrier. Lanes that have exited count as arrived."""
        geometry, present = self.batch.geometry, union([arrived.group.mask for arrived in here])
        missing = both(self.batch.live, ~present)
        threads = here[0].threads
        if threads is None or threads == geometry.width:
            return both(present, ~any_along(missing, 1)[:, None])
        # A count is in whole warps. If more have come than are needed, the lowest go first.
        complete_warps = geometry.by_warp(present).any(axis=2) & ~geometry.by_warp(missing).any(axis=2)
        rank, needed = np.cumsum(complete_warps, axis=1), threads // WARP_SIZE
        enough_came = rank[:, -1:] >= needed
        return both(present, to_lanes(complete_warps & (rank <= needed) & enough_came))

    def _let_through(self, passing: list[_Arrived], whole_batch: bool) -> None:
        batch = self.batch
        self._track_who_is_unaware(passing)
        for arrived in passing:
            frame, op, mask = arrived.group.frame, arrived.group.op, arrived.group.mask
            if arrived.tally:
                ayes = self._count([other.group.mask & other.vote for other in passing])
                voters = self._count([other.group.mask for other in passing])
                step = Step(batch, frame, op, mask, batch.inputs(frame, op))
                batch.report(step, batch.write(frame, op, arrived.tally(ayes, voters), mask))
            if arrived.waits:
                self.scheduler.resume(frame, op.index + 1, mask)
        if hooks := batch.run.hooks.on_barrier:
            arrivals = [Arrival(a.group.op, a.group.mask, a.time, a.waits) for a in passing]
            phase = Phase(batch, arrivals, whole_blocks=passing[0].threads is None, whole_batch=whole_batch)
            for hook in hooks:
                hook(phase)

    def _count(self, masks: list[Array]) -> Array:
        """(blocks, 1): the lanes of each block that are in any of the masks."""
        lanes = union(masks)
        return np.asarray(np.broadcast_to(lanes, (len(lanes), self.batch.geometry.width)).sum(axis=1, keepdims=True))


def _check_operands(step: Step, lanes: Array, number: int, threads: int | None) -> None:
    bad_count = threads is not None and (threads == 0 or threads % WARP_SIZE)
    if number >= BARRIERS_PER_BLOCK or bad_count:
        message = f"names barrier {number}" + ("" if threads is None else f" for {threads} threads")
        help = f"barriers are numbered 0 to {BARRIERS_PER_BLOCK - 1}, and count threads in whole warps"
        raise faults.fault(step, "bad-mask", lanes, message, help)
