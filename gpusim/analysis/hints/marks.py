"""Follows suspect values forwards, through registers, shuffles, and shared and local memory."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from gpusim.diagnostics import Place
from gpusim.machine.batch import Batch
from gpusim.machine.frames import Frame
from gpusim.machine.lanes import first_lane, lane_of, to_lanes
from gpusim.machine.memory import Access, Region
from gpusim.machine.observer import Step
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Operation

UNMARKED = np.zeros((1, 1), np.int16)


class Origin(NamedTuple):
    """The first time that an instruction made a suspect value."""

    place: Place
    text: str
    block: int
    thread: int


class Marks:
    """For one batch. A lane's mark is 0, or the number that its observer gave to the value's origin.

    Nothing is kept for a register without marks, so a run without suspect values costs nearly nothing.
    """

    def __init__(self) -> None:
        self.registers: dict[tuple[Frame, int], Array] = {}
        self.memory: dict[Region, Array] = {}

    def touch(self, step: Step) -> bool:
        """Whether a step reads or overwrites anything that has marks."""
        frame, registers = step.frame, self.registers
        if registers and any((frame, slot) in registers for slot in (*step.op.targets, *dict(step.op.sources))):
            return True
        return bool(self.memory) and any(access.region in self.memory for access in step.accesses)

    def of(self, step: Step, index: int) -> Array:
        return self.registers.get((step.frame, step.op.sources[index].slot), UNMARKED)

    def of_any(self, step: Step, indices: list[int] | range) -> Array:
        marks = [mark for index in indices if (mark := self.of(step, index)) is not UNMARKED]
        return reduce(np.maximum, marks) if marks else UNMARKED

    def stored(self, step: Step) -> Array:
        return self.of_any(step, step.op.sources_of(step.op.effects.stored))

    def carried(self, step: Step) -> Array:
        """The marks that a step's results inherit. A store leaves its own in memory."""
        if step.accesses:
            loaded = reduce(np.maximum, (self._through_memory(step, access) for access in step.accesses))
            if step.op.effects.operation is not Operation.MMA:
                return loaded
            return across_warp(step.batch, np.maximum(loaded, self.of_any(step, range(len(step.op.sources)))))
        if step.source_threads is not None:
            marks, sources = (np.broadcast_to(x, step.batch.shape) for x in (self.of(step, 0), step.source_threads))
            return np.take_along_axis(marks, sources, axis=1)
        if step.op.effects.operation is Operation.SELECT:
            return np.where(step.inputs[2], self.of(step, 0), self.of(step, 1))
        marks = self.of_any(step, range(len(step.op.sources)))
        return across_warp(step.batch, marks) if step.op.effects.is_collective else marks

    def _through_memory(self, step: Step, access: Access) -> Array:
        region, stored = access.region, self.stored(step)
        if not region.is_scratch or (region not in self.memory and stored is UNMARKED):
            return UNMARKED
        if region not in self.memory:
            self.memory[region] = np.zeros(region.data.shape, UNMARKED.dtype)
        cells = self.memory[region].reshape(len(region.data), -1, access.size)
        if access.kind == "store":
            access.scatter(cells, stored[..., None])
            return UNMARKED
        found: Array = access.gather(cells).max(axis=2) * access.mask
        if access.kind == "atomic":
            marked = Access("atomic", region, access.offset, access.size, access.mask & (stored > 0))
            marked.scatter(cells, stored[..., None])
        return found

    def give(self, step: Step, slot: int, marks: Array) -> None:
        """Set the marks of a register that a step wrote."""
        key = (step.frame, slot)
        if marks is not UNMARKED or key in self.registers:
            marks = np.where(step.mask, marks, self.registers.pop(key, UNMARKED))
            if marks.any():
                self.registers[key] = marks

    def forget_dead(self, step: Step) -> None:
        if step.mask is step.batch.live:
            for slot in step.op.dead:
                self.registers.pop((step.frame, slot), None)


def across_warp(batch: Batch, values: Array) -> Array:
    """For each lane, the largest value in its warp."""
    return values if values.shape[1] == 1 else to_lanes(batch.geometry.by_warp(values).max(axis=2))


def first_marked(marks: Array, lanes: Array) -> tuple[int, int, int] | None:
    """The mark, row and thread of the first of some lanes that has a mark."""
    if marks is UNMARKED or not (marked := (marks > 0) & lanes).any():
        return None
    row, thread = first_lane(marked)
    return int(lane_of(marks, row, thread)), row, thread
