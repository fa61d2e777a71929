"""Who may go on: the rules for lanes that wait at a warp collective or a block barrier."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from gpusim.gpus import WARP_SIZE
from gpusim.machine import faults
from gpusim.machine.batch import Batch, Frame
from gpusim.machine.decode import Op
from gpusim.machine.lanes import ALL, FULL_MASK, Geometry, any_along, both, compact, split, to_lanes
from gpusim.machine.observer import Step
from gpusim.numerics.formats import Array

_WHOLE_WARP = np.full((1, 1), FULL_MASK, np.uint32)


@dataclass(frozen=True, eq=False, slots=True)
class Group:
    """Lanes that are at the same instruction, reached through the same calls."""

    frame: Frame
    pc: int
    mask: Array

    @property
    def key(self) -> tuple[int, ...]:
        """Orders groups by their place in the program, a callee's code counting as if inlined."""
        return (*self.frame.path, self.pc)

    @property
    def op(self) -> Op:
        return self.frame.routine.ops[self.pc]


def union(masks: list[Array]) -> Array:
    return masks[0] if len(masks) == 1 else compact(reduce(np.logical_or, masks))


def member_mask(op: Op, inputs: list[Array]) -> Array:
    return inputs[-1] if op.roles[-1:] == ["membermask"] else _WHOLE_WARP


def gathered_lanes(step: Step, alone: bool) -> Array | None:
    """The lanes at a collective that need wait no longer: all whom they name are here too, or have exited.

    `alone` says that no other lanes are left in the batch.
    """
    batch, here, members = step.batch, step.mask, member_mask(step.op, step.inputs)
    geometry, uniform = batch.geometry, members.size == 1
    may_be_short = "aligned" in step.op.form and batch.live is not ALL
    if may_be_short and (short := here & (geometry.ballot(batch.live) != FULL_MASK)).any():
        raise faults.partial_warp(step, short)
    if uniform and members.item() == FULL_MASK:
        if alone:
            return here
    elif (unnamed := here & (members >> geometry.lane_ids & 1 == 0)).any():
        raise faults.not_in_mask(step, unnamed, members)

    present = geometry.ballot(here)
    if not uniform and (differ := here & (members & present & ~_same_mask(geometry, members, here) != 0)).any():
        raise faults.masks_differ(step, differ, members)
    return here if alone else split(here, members & geometry.ballot(batch.live) & ~present == 0)[0]


def _same_mask(geometry: Geometry, members: Array, here: Array) -> Array:
    """For each lane, the lanes of its warp that gave the same mask."""
    largest = to_lanes(geometry.by_warp(np.where(here, members, 0)).max(axis=2))
    return _WHOLE_WARP if ((members == largest) | ~here).all() else geometry.equal_lanes(members)


@dataclass(frozen=True, eq=False, slots=True)
class AtBarrier:
    group: Group
    number: int
    threads: int | None
    """How many the barrier waits for; None for the whole block."""
    time: int
    predicate: Array

    @property
    def waits(self) -> bool:
        return "arrive" not in self.group.op.form

    def only(self, mask: Array) -> AtBarrier:
        return replace(self, group=replace(self.group, mask=mask))


def completed_lanes(batch: Batch, arrivals: list[AtBarrier]) -> Array:
    """The lanes that complete the barrier that `arrivals` share. Exited lanes count as arrived."""
    geometry, here = batch.geometry, union([arrival.group.mask for arrival in arrivals])
    missing = both(batch.live, ~here)
    threads = arrivals[0].threads
    whole_block = ~any_along(missing, 1)[:, None]
    if threads is None or threads == geometry.width:
        return both(here, whole_block)
    # A count is in whole warps. If more have come than are needed, the lowest go first.
    arrived = geometry.by_warp(here).any(axis=2) & ~geometry.by_warp(missing).any(axis=2)
    rank, needed = np.cumsum(arrived, axis=1), threads // WARP_SIZE
    return both(here, to_lanes(arrived & (rank <= needed) & (rank[:, -1:] >= needed)))


def barrier_reduction(batch: Batch, arrivals: list[AtBarrier], operation: str) -> Array:
    def count(masks: list[Array]) -> Array:
        lanes = union(masks)
        return np.asarray(np.broadcast_to(lanes, (len(lanes), batch.geometry.width)).sum(axis=1, keepdims=True))

    true = count([arrival.group.mask & arrival.predicate for arrival in arrivals])
    if operation == "popc":
        return true.astype(np.uint32)
    return true > 0 if operation == "or" else np.equal(true, count([arrival.group.mask for arrival in arrivals]))
