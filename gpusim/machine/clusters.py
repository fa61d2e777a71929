"""Clusters: blocks that run at the same time, share a barrier, and can reach each other's shared memory.

A cluster's blocks are consecutive rows of one batch. A block's shared memory exists only from when it starts until its
last thread exits, so a neighbour must know that it has started, and it must know that its neighbours have finished.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpusim.machine import faults
from gpusim.machine.frames import LaneGroup
from gpusim.machine.lanes import NONE, any_along, first_lane, split
from gpusim.machine.observer import BarrierChange, BarrierEvent, Step
from gpusim.machine.waiting import GroupsWait
from gpusim.numerics.formats import Array

if TYPE_CHECKING:
    from gpusim.machine.decode import Op
    from gpusim.machine.mbarriers import MBarrier
    from gpusim.machine.scheduler import Scheduler

_Visits = dict[tuple["Op", int, str], Array]
"""Lanes that have touched a neighbour's memory: by instruction, the neighbour's rank, and what they did in words."""


class Clusters(GroupsWait):
    """The barrier of each cluster of a batch, and the lifetime of its blocks' shared memory."""

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self._size = self.batch.geometry.cluster_blocks
        self._firsts = self.batch.rows - self.batch.rows % self._size
        self.arrived = NONE
        """The lanes that have arrived for the current phase."""
        self._may_pass = NONE
        """The lanes whose last arrival was for a phase that is complete, and that have not waited since."""
        self._have_passed = NONE
        # A visit is safe once its lanes have arrived, the phase has completed, and the neighbour has waited.
        # These three hold the visits that still lack the first, the second and the third of those.
        self._unannounced: _Visits = {}
        self._announced: _Visits = {}
        self._completed: _Visits = {}
        self._signals: dict[tuple[Op, int, MBarrier], tuple[Array, Array]] = {}
        """Lanes that have arrived at a neighbour's mbarrier, and in which phase, until the neighbour has seen that."""

    def describe(self, group: LaneGroup) -> str:
        if (group.mask & ~self.arrived).any():
            return "waiting at the cluster's barrier, without having arrived there"
        return "waiting for the rest of the cluster"

    def arrive(self, step: Step) -> None:
        """`barrier.cluster.arrive`."""
        help = "call `barrier.cluster.wait` between two arrivals"
        again = step.mask & (self.arrived | self._may_pass)
        faults.undefined_behaviour(step, again, "arrives at the cluster's barrier twice without waiting", help)
        self.arrived, self._may_pass = self.arrived | step.mask, self._may_pass & ~step.mask
        _move(self._unannounced, self._announced, step.mask)
        step.note(BarrierEvent(BarrierChange.ARRIVED, None, step.mask, self._firsts))
        self._complete(step)

    def _complete(self, step: Step) -> None:
        """End the phase in each cluster whose threads have all arrived. Those that have exited count as arrived."""
        batch = self.batch
        done = self._in_cluster(self.arrived) & ~self._in_cluster(batch.live & ~self.arrived)
        if not done.any():
            return
        if (gone := done & batch.launched & ~batch.live & ~self.arrived).any():
            step.note(BarrierEvent(BarrierChange.ARRIVED, None, gone, self._firsts))
            _move(self._unannounced, self._announced, gone)
        self._may_pass, self.arrived = self._may_pass | (self.arrived & done), self.arrived & ~done
        _move(self._announced, self._completed, done)
        step.note(BarrierEvent(BarrierChange.COMPLETED, None, done, batch.rows))

    def _in_cluster(self, lanes: Array) -> Array:
        """(blocks, 1): whether any of these lanes is in the block's cluster."""
        in_block = np.broadcast_to(any_along(lanes, 1), len(self._firsts))
        return np.repeat(in_block.reshape(-1, self._size).any(axis=1), self._size)[:, None]

    def wait(self, step: Step) -> None:
        self._groups.add(LaneGroup(step.frame, step.op.index, step.mask))

    def release(self) -> None:
        blocked = self._in_cluster(self.batch.live & ~self.arrived)
        for group in self.waiting():
            if (going := self._take_out(group, self._may_pass | (self.arrived & ~blocked))) is None:
                continue
            step = Step(self.batch, group.frame, group.op, going, [])
            self._complete(step)  # The last of the others may have exited instead of arriving.
            self._may_pass, self._have_passed = self._may_pass & ~going, self._have_passed | going
            for key, lanes in self._completed.items():
                self._completed[key] = lanes & ~self._of_rank(any_along(going, 1), key[1])
            self.on_wait(None, going)
            step.note(BarrierEvent(BarrierChange.PASSED, None, going, self._firsts))
            self.batch.report_control(step)
            self.scheduler.resume(group.frame, group.pc + 1, going)

    def _of_rank(self, by_block: Array, rank: int) -> Array:
        """(blocks, 1): for each block, the item of the block with that rank in its cluster."""
        return np.asarray(np.broadcast_to(by_block, len(self._firsts))[self._firsts + rank])

    def visit(self, step: Step, lanes: Array, rank: int, action: str) -> None:
        """Lanes are about to use the shared memory of another block, which has this rank."""
        if (late := lanes & ~self._of_rank(any_along(self.batch.live, 1), rank)).any():
            raise self._left_early(step, late, rank, action, "has exited")
        if self.batch.run.job.program.polls_memory:  # The blocks may know of each other through flags.
            return
        message = f"{action} of the block with rank {rank}, which may not have started yet"
        help = "synchronise the cluster first, as with `cluster.sync()`"
        faults.undefined_behaviour(step, lanes & ~any_along(self._have_passed, 1)[:, None], message, help)
        if step.op.effects.uses_mbarrier:
            # The neighbours may be waiting for this signal, and so come to know of all that the block did before.
            _move(self._unannounced, {}, any_along(lanes, 1)[:, None])
        else:
            key = (step.op, rank, action)
            self._unannounced[key] = lanes | self._unannounced.get(key, NONE)

    def on_arrival(self, step: Step, barrier: MBarrier, lanes: Array, owners: Array) -> None:
        """Lanes are about to arrive at the mbarrier of the block in row `owners`."""
        key, lanes = (step.op, int(owners[0, 0]), barrier), lanes & (owners != self.batch.rows)
        earlier, phase = self._signals.get(key, (NONE, NONE))
        now = np.where(any_along(lanes, 1)[:, None], barrier.phase[owners[:, 0]], phase)
        self._signals[key] = lanes | earlier, now

    def on_wait(self, barrier: MBarrier | None, lanes: Array) -> None:
        """Lanes have found a phase complete, at an mbarrier or at the cluster's barrier."""
        for key, (senders, phase) in self._signals.items():
            if barrier in (None, key[2]):
                is_over = True if barrier is None else self._of_rank(barrier.phase[:, 0], key[1]) > phase
                self._signals[key] = senders & ~(self._of_rank(any_along(lanes, 1), key[1]) & is_over), phase

    def on_exit(self) -> None:
        """Some lanes have exited. If they were the last of a block, no neighbour may still be using its memory."""
        running = any_along(self.batch.live, 1)
        for visits in (self._unannounced, self._announced, self._completed):
            for (op, rank, action), lanes in visits.items():
                if (late := lanes & ~self._of_rank(running, rank)).any():
                    step = Step(self.batch, self.batch.root, op, late, [])
                    raise self._left_early(step, late, rank, action, "may have exited by then")
        for (op, rank, barrier), (lanes, _) in self._signals.items():
            step = Step(self.batch, self.batch.root, op, lanes & ~self._of_rank(running, rank), [])
            message = f"arrives at `{barrier.name}` of the block with rank {rank}, which exits without waiting for that"
            note = "a GPU faults if that block is gone by then"
            faults.hint(step, "late-arrival", message, "wait for the last arrivals, or synchronise the cluster", note)
        for operation in self.batch.in_flight.operations:
            if operation.barrier and (late := operation.lanes & self._has_left(running, operation.owners)).any():
                step = Step(self.batch, self.batch.root, operation.op, late, [])
                rank = int(operation.owners[first_lane(late)[0], 0]) % self._size
                action = f"sends bytes to the mbarrier `{operation.barrier.name}`"
                raise self._left_early(step, late, rank, action, "exits without waiting for them")

    def _has_left(self, running: Array, owners: Array) -> Array:
        return np.asarray(~np.broadcast_to(running, len(owners))[owners] & (owners != self.batch.rows))

    def _left_early(self, step: Step, lanes: Array, rank: int, action: str, outcome: str) -> Exception:
        batch = self.batch
        owner = batch.geometry.block_name(batch.blocks[int(self._firsts[first_lane(lanes)[0], 0]) + rank])
        note = "a block's shared memory is gone once its last thread exits"
        help = "synchronise the cluster after the last such access and before any block exits, as with `cluster.sync()`"
        return faults.fault(step, "exited-block", lanes, f"{action} of {owner}, which {outcome}", help, note)


def _move(source: _Visits, target: _Visits, lanes: Array) -> None:
    for key, mask in list(source.items()):
        going, staying = split(mask, lanes)
        if going is not None:
            target[key] = going | target.get(key, NONE)
        if staying is None:
            del source[key]
        else:
            source[key] = staying
