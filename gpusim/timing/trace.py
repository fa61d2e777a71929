"""The trace of a sample: which warps executed which instructions, and with which addresses."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpusim.analysis.requests import Request, requests_of
from gpusim.machine.batch import Batch
from gpusim.machine.decode import Op
from gpusim.machine.frames import Frame
from gpusim.machine.memory import Access
from gpusim.machine.observer import Observer, Phase, Step, StopRun
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Wait
from gpusim.timing.slow_paths import WITH_SLOW_PATH, slow_lanes

MOST_STEPS, MOST_ADDRESSES = 250_000, 2**25
"""A trace stops at either limit. Counted loops are cut, so only a loop whose length depends on data gets so far."""
EVERY_ROW = slice(None)


class BarrierRelease(NamedTuple):
    """A barrier completes."""

    arriving: Array
    waiting: Array
    """Masks over the sample's warps. Those that only arrive do not wait."""
    whole_blocks: bool


@dataclass
class Trace:
    """A run of one batch. Its warps are numbered straight through, block after block."""

    ops: list[Op] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)
    lanes: list[Array] = field(default_factory=list)
    """For each step, how many lanes of each warp are active. Steps with the same lanes share one array."""
    weights: list[float] = field(default_factory=list)
    """For each step, how many it stands for, since loops were cut."""
    skipped_after: dict[int, float] = field(default_factory=dict)
    """How many steps were jumped over after these ones."""
    requests: dict[int, list[Request]] = field(default_factory=dict)
    jumping: dict[int, Array] = field(default_factory=dict)
    """For a step that branches, the warps whose lanes all take the branch."""
    slow: dict[int, Array] = field(default_factory=dict)
    """For a division or a root, the warps that take its slow path."""
    barriers: dict[int, list[BarrierRelease]] = field(default_factory=dict)
    """The barriers that complete, by the step that comes next."""
    awaited: dict[int, set[int]] = field(default_factory=dict)
    """For a step at which asynchronous copies land, the steps that issued them."""
    mbarriers: dict[int, int] = field(default_factory=dict)
    """For a step that uses an mbarrier, its address."""
    is_cut_short: bool = False


class Tracer(Observer):
    """Records a trace. Of a large batch it follows only the blocks in `rows`."""

    def __init__(self, rows: slice) -> None:
        self.trace = Trace()
        self._rows, self._addresses = rows, 0
        self._lanes: dict[bytes, Array] = {}
        self._last: tuple[Array, Array] | None = None
        self._copies: dict[int, tuple[int, list[Access]]] = {}
        """The step that issued each copy, by the `id` of its loads. Keeping those stops the id from being reused."""

    def lanes_by_warp(self, batch: Batch, mask: Array) -> Array:
        """How many lanes of each warp are in the mask."""
        if self._last is None or self._last[0] is not mask:
            counts = batch.geometry.by_warp(mask).sum(axis=2, dtype=np.uint8)
            counts = np.broadcast_to(counts, (len(batch.blocks), batch.geometry.warps))[self._rows].ravel()
            self._last = mask, self._lanes.setdefault(counts.tobytes(), counts)
        return self._last[1]

    def on_step(self, step: Step) -> None:
        trace, number = self.trace, len(self.trace.ops)
        if number == MOST_STEPS or self._addresses > MOST_ADDRESSES:
            trace.is_cut_short = True
            raise StopRun
        lanes = self.lanes_by_warp(step.batch, step.mask)
        trace.ops.append(step.op)
        trace.frames.append(step.frame)
        trace.lanes.append(lanes)
        trace.weights.append(1.0)
        if step.taken is not None:
            taking = lanes if step.taken is step.mask else self.lanes_by_warp(step.batch, step.taken)
            trace.jumping[number] = (taking == lanes) & (lanes > 0)
        if step.op.effects.operation in WITH_SLOW_PATH and (slow := slow_lanes(step)) is not None:
            trace.slow[number] = self.lanes_by_warp(step.batch, slow) > 0
        if step.accesses:
            self._note_accesses(step, number)
        if step.op.effects.uses_mbarrier and step.inputs:
            location = step.op.arguments(step.inputs)[0]
            trace.mbarriers[number] = int(location.base.max()) + location.displacement

    def _note_accesses(self, step: Step, number: int) -> None:
        for access in step.accesses:
            if access.copied_from is not None:
                issuer, _ = self._copies.setdefault(id(access.copied_from), (number, access.copied_from))
                if issuer != number:
                    self.trace.awaited.setdefault(number, set()).add(issuer)
        if step.op.effects.waits_for is not Wait.PHASE and (requests := requests_of(step)):
            kept = [r._replace(offset=self._of_rows(r.offset), mask=self._of_rows(r.mask)) for r in requests]
            self.trace.requests[number] = kept
            self._addresses += sum(max(request.offset.size, request.mask.size) for request in kept)

    def _of_rows(self, x: Array) -> Array:
        return x if len(x) == 1 or self._rows == EVERY_ROW else x[self._rows].copy()

    def on_barrier(self, phase: Phase) -> None:
        arriving = waiting = np.zeros(1, bool)
        for arrival in phase.arrivals:
            warps = self.lanes_by_warp(phase.batch, arrival.mask) > 0
            arriving, waiting = arriving | warps, waiting | (warps & arrival.waits)
        release = BarrierRelease(arriving, waiting, phase.whole_blocks)
        self.trace.barriers.setdefault(len(self.trace.ops), []).append(release)
