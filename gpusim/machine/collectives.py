"""Collectives, such as shuffles and MMAs: lanes wait until their partners arrive, and then all execute it as one."""

from __future__ import annotations

import numpy as np

from gpusim.gpus import WARPGROUP_SIZE
from gpusim.machine import faults
from gpusim.machine.frames import LaneGroup
from gpusim.machine.lanes import ALL, FULL_MASK, Geometry, split, to_lanes, union
from gpusim.machine.observer import Step
from gpusim.machine.waiting import GroupsWait
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Wait

_WHOLE_WARP = np.full((1, 1), FULL_MASK, np.uint32)


def member_mask(step: Step) -> Array:
    """For each lane, a bit for each lane of its warp that it executes a collective with."""
    return step.inputs[-1] if step.op.effects.waits_for is Wait.NAMED_LANES else _WHOLE_WARP


class Collectives(GroupsWait):
    def describe(self, group: LaneGroup) -> str:
        if group.op.effects.waits_for is Wait.WARPGROUP:
            return "waiting for the other warps of the warpgroup"
        return "waiting for the other lanes of the mask"

    def arrive(self, group: LaneGroup) -> None:
        """If that completes every warp there, execute it now. Otherwise others may yet come, so all stay."""
        self._groups.add(group)
        self._execute([self._groups[group.position]], all_or_none=True)

    def release(self) -> None:
        for group in self.waiting():
            self._execute([group])
        if self.scheduler.ready:
            return
        # Lanes may also meet at different instructions, if those are spelled alike.
        alike: dict[str, list[LaneGroup]] = {}
        for group in self._groups.values():
            if group.op.effects.waits_for is Wait.NAMED_LANES:
                alike.setdefault(group.op.instruction.spelling, []).append(group)
        for groups in alike.values():
            self._execute(groups)

    def _execute(self, groups: list[LaneGroup], all_or_none: bool = False) -> None:
        """Run a collective for those lanes of `groups` whose partners are all there."""
        batch, first = self.batch, groups[0]
        inputs = batch.inputs(first.frame, first.op)
        arguments = first.op.arguments(inputs)
        for other in groups[1:]:  # Each lane brings the operands that its own instruction names.
            theirs = batch.inputs(other.frame, other.op)
            inputs = [np.where(other.mask, new, old) for new, old in zip(theirs, inputs)]
            arguments = [np.where(other.mask, new, old) for new, old in zip(other.op.arguments(theirs), arguments)]
        joint = Step(batch, first.frame, first.op, union([group.mask for group in groups]), inputs)
        lanes = _lanes_with_all_partners(joint)
        if lanes is None or (all_or_none and lanes is not joint.mask):
            return
        joint.mask = lanes
        results = first.op.function(joint, *arguments)

        steps = []
        for group in groups:
            if (going := self._take_out(group, lanes)) is not None:
                step = joint if len(groups) == 1 else Step(batch, group.frame, group.op, going, inputs)
                step.source_threads, step.absent = joint.source_threads, joint.absent
                keep = self.scheduler.registers_to_keep(group.frame)
                step.outputs = batch.write(group.frame, group.op, results, going, keep)
                steps.append(step)
                self.scheduler.resume(group.frame, group.pc + 1, going)
        for step in steps:
            step.partners = tuple(steps) if len(steps) > 1 else ()
            batch.report(step, step.outputs)


def _lanes_with_all_partners(step: Step) -> Array | None:
    """The lanes of a step that can go ahead: every lane in their member mask has either arrived too, or exited."""
    batch, here, members = step.batch, step.mask, member_mask(step)
    geometry = batch.geometry
    everyone_is_here, one_mask = here is batch.live, members.size == 1

    if step.op.effects.waits_for is Wait.WARPGROUP:
        return _whole_warpgroups(step)
    needs_whole_warp = step.op.effects.waits_for is Wait.WHOLE_WARP
    if (
        needs_whole_warp
        and batch.live is not ALL
        and (short := here & (geometry.ballot(batch.live) != FULL_MASK)).any()
    ):
        raise faults.partial_warp(step, short)
    if one_mask and members.item() == FULL_MASK:
        if everyone_is_here:
            return here
    elif (unnamed := here & (members >> geometry.lane_ids & 1 == 0)).any():
        raise faults.not_in_mask(step, unnamed, members)

    present = geometry.ballot(here)
    if not one_mask and (differ := here & (members & present & ~_same_mask(geometry, members, here) != 0)).any():
        raise faults.masks_differ(step, differ, members)
    if everyone_is_here:
        return here
    still_to_come = members & geometry.ballot(batch.live) & ~present
    return split(here, still_to_come == 0)[0]


def _whole_warpgroups(step: Step) -> Array | None:
    """The lanes of a step whose warpgroups are all there."""
    batch = step.batch

    def in_whole(mask: Array) -> Array:
        width = batch.geometry.width
        padded = np.zeros((len(mask), width + -width % WARPGROUP_SIZE), bool)
        padded[:, :width] = mask
        whole = padded.reshape(len(mask), -1, WARPGROUP_SIZE).all(axis=2)
        return np.repeat(whole, WARPGROUP_SIZE, axis=1)[:, :width]

    complete, short = split(step.mask, in_whole(step.mask))
    if short is not None and (never := short & ~in_whole(batch.live)).any():
        message = f"executes `{step.op.form.opcode}`, but not all {WARPGROUP_SIZE} threads of its warpgroup are running"
        help = "a warpgroup is four warps, from a multiple of 128 threads: launch all of them, and let none leave early"
        raise faults.fault(step, "bad-mask", never, message, help)
    return complete


def _same_mask(geometry: Geometry, members: Array, here: Array) -> Array:
    """For each lane, the lanes of its warp that gave the same mask."""
    largest = to_lanes(geometry.by_warp(np.where(here, members, 0)).max(axis=2))
    return _WHOLE_WARP if ((members == largest) | ~here).all() else geometry.equal_lanes(members)
