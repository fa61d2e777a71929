"""Which blocks stand for a grid, and what a run of them can tell about the whole."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpusim.diagnostics import Place, plural
from gpusim.machine.batch import ScatteredBlocks
from gpusim.machine.decode import Op
from gpusim.machine.job import Job
from gpusim.numerics.formats import Array
from gpusim.timing.indirection import is_alike_in_all_blocks
from gpusim.timing.loops import Loop, loops_of
from gpusim.timing.skipping import SkippingTracer
from gpusim.timing.trace import EVERY_ROW, Trace, Tracer

MOST_LANES = 2**19
"""More than any GPU holds at once, and so more than can wait for each other."""
_FIRST_LANES, _FEWEST_BLOCKS, _MOST_FIRST_BLOCKS = 2048, 3, 16
"""The first sample has about so many lanes, within these bounds on its blocks."""
_MOST_BLOCKS, _MOST_WATCHED_LANES = 256, 2**15
_LANE_STEPS, _LANE_REQUESTS = 2e8, 4e6
"""The most that a second, wider sample may cost: its lanes times its steps, and its lanes times its requests."""
_UNEVEN = 0.05
"""Blocks are uneven if the standard deviation of their work is more than this part of its mean."""
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def watched_rows(job: Job, blocks: ScatteredBlocks) -> slice:
    """Which of the blocks that run are traced: all, unless there are very many."""
    stride = len(blocks) * job.geometry.width // _MOST_WATCHED_LANES
    return slice(0, None, stride | 1) if stride > 1 else EVERY_ROW


def new_tracer(job: Job, blocks: ScatteredBlocks, granule: int) -> Tracer:
    """Loops skip only multiples of `granule` trips. With 0, they run in full."""
    rows = watched_rows(job, blocks)
    return SkippingTracer(job.program, rows, granule) if granule else Tracer(rows)


@dataclass(frozen=True)
class Sample:
    """A run of some blocks, with long loops cut."""

    job: Job
    blocks: ScatteredBlocks
    granule: int
    trace: Trace
    cut_loops: tuple[Place, ...]

    @property
    def scale(self) -> float:
        """How many blocks each sampled one stands for."""
        return self.job.geometry.blocks / len(self.blocks)

    @property
    def watched(self) -> int:
        """How many blocks the trace has."""
        return len(self.blocks[watched_rows(self.job, self.blocks)])

    @cached_property
    def weights(self) -> Array:
        """For each step, how many steps of the whole launch it stands for."""
        return np.asarray(np.array(self.trace.weights) * self.scale)

    @property
    def is_exact(self) -> bool:
        return self.scale == 1 and not self.cut_loops and not self.trace.is_cut_short

    @cached_property
    def work(self) -> Array:
        """The instructions that each sampled block's warps execute."""
        steps: dict[int, float] = {}
        for lanes, weight in zip(self.trace.lanes, self.trace.weights):
            steps[id(lanes)] = steps.get(id(lanes), 0) + weight
        masks = {id(lanes): lanes for lanes in self.trace.lanes}
        by_warp = np.sum([(masks[key] > 0) * count for key, count in steps.items()], axis=0)
        return np.asarray(by_warp.reshape(self.watched, -1).sum(axis=1))

    @property
    def warp_instructions(self) -> float:
        """Of the whole launch."""
        return float(self.work.mean()) * self.job.geometry.blocks

    @property
    def is_uneven(self) -> bool:
        return bool(self.work.std() > _UNEVEN * self.work.mean())

    @property
    def notes(self) -> tuple[str, ...]:
        """What was scaled up, and what that cannot know."""
        notes, total = [], self.job.geometry.blocks
        if self.scale > 1:
            caveat = (
                "Their work differs, so this is a rougher estimate"
                if self.is_uneven
                else "A rare block with much more work would be missed"
            )
            notes.append(f"Scaled up from {len(self.blocks):,} of {plural(total, 'block')}. {caveat}.")
        if self.scale > 1 and shares_work(self.job):
            notes.append(
                "Its blocks poll global memory. If they wait for each other, or share a queue, that is missed."
            )
        if self.cut_loops:
            where = ", ".join(place.brief for place in self.cut_loops)
            loops = "The loop" if len(self.cut_loops) == 1 else "The loops"
            notes.append(f"{loops} at {where} ran only some trips, which stand for the others.")
        if self.trace.is_cut_short:
            where = self.trace.ops[-1].instruction.place.brief
            notes.append(
                f"The run was stopped at {where}, after {len(self.trace.ops):,} steps. The true figures are higher."
            )
        return tuple(notes)


def shares_work(job: Job) -> bool:
    """Whether a loop polls global memory, as a block does that waits for others or takes work from a queue."""
    polls = (op.effects for loop in loops_of(job.program) for op in loop.body if op.effects.polls and _is_used(op))
    return any(effects.space in ("global", "generic") for effects in polls)


def _is_used(op: Op) -> bool:
    return op.targets[0] not in op.dead


def every_block(job: Job) -> ScatteredBlocks:
    """All the grid's blocks, or the first ones if there are too many."""
    cluster = job.geometry.cluster_blocks
    return ScatteredBlocks(range(min(job.geometry.blocks, MOST_LANES // job.geometry.width // cluster * cluster)))


def first_blocks(job: Job) -> ScatteredBlocks:
    """The first sample. Blocks that may wait for each other must all run."""
    if (job.is_cooperative or shares_work(job)) and job.geometry.blocks * job.geometry.width <= MOST_LANES:
        return every_block(job)
    return spread(job, min(max(_FIRST_LANES // job.geometry.width, _FEWEST_BLOCKS), _MOST_FIRST_BLOCKS))


def wider_blocks(sample: Sample) -> ScatteredBlocks | None:
    """More blocks, if those of the first sample differ, or could well have."""
    job, trace = sample.job, sample.trace
    depends_on_data = any(map(_may_vary, loops_of(job.program)))
    if sample.scale == 1 or trace.is_cut_short or not (sample.is_uneven or depends_on_data):
        return None
    lanes = min(_LANE_STEPS / len(trace.ops), _LANE_REQUESTS / max(len(trace.requests), 1), _MOST_WATCHED_LANES)
    count = min(int(lanes) // job.geometry.width, _MOST_BLOCKS if sample.is_uneven else 4 * len(sample.blocks))
    return spread(job, count) if count > 1.5 * len(sample.blocks) else None


def _may_vary(loop: Loop) -> bool:
    """Whether data may decide the number of its trips, so that some block could take far longer."""
    waits = any(op.effects.uses_mbarrier for op in loop.body)
    return not (loop.test or waits or is_alike_in_all_blocks(loop))


def spread(job: Job, count: int) -> ScatteredBlocks:
    """A stratified sample: one block, or one cluster, from each of `count` equal parts of the grid.

    The place within a part moves on by the golden ratio each time, so that no column or diagonal is favoured.
    """
    geometry, cluster = job.geometry, job.geometry.cluster_blocks
    total, row = geometry.blocks // cluster, geometry.grid[0] if cluster == 1 else 1
    count = min(max(count // cluster, 1), total)
    parts = np.arange(count)
    along = (0.4 + parts * _GOLDEN_RATIO) % 1
    if 1 < row < total and count < total / 4:
        chosen = ((parts + 0.5) / count * (total // row)).astype(int) * row + (along * row).astype(int)
    else:
        starts = np.arange(count + 1) * total // count
        chosen = starts[:-1] + (along * np.diff(starts)).astype(int)
    return ScatteredBlocks((np.unique(chosen)[:, None] * cluster + np.arange(cluster)).ravel().tolist())
