"""Cutting long counted loops.

Once a loop has run some trips, its induction variables are moved to just before its end, and the last trips that did
run stand for those that were jumped over. That spoils the kernel's results, so it is done only in a run that is undone.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpusim.diagnostics import Place
from gpusim.machine.decode import Op
from gpusim.machine.frames import Frame
from gpusim.machine.observer import Step
from gpusim.machine.program import Program
from gpusim.numerics.formats import Array
from gpusim.timing.loops import Loop, loops_of
from gpusim.timing.trace import Tracer

WINDOWS = (2, 4, 8, 16, 32)
"""How many trips may stand for the others. 32 is enough for a thread to walk through a whole cache line."""
WINDOW_STEPS = 1200
"""A loop with a long body gets the first window that has this many steps."""
WORTH_SKIPPING = 1000
"""Fewer steps than this are simply run."""
_WORTH_SKIPPING_UNEVEN = 20_000
"""The same, if trips differ in length. Then some stand less well for the others."""
_WARM_UP_TRIPS = 2
_PIPELINE_WINDOW = 4
"""A producer and its consumers must skip the same trips, however long their bodies are."""
_SETTLED, _FEWEST_SETTLING_TRIPS, _MOST_SETTLING_STEPS = 0.97, 6, 80_000
"""A loop runs on while the later half of a window has less than this part of the earlier half's work."""
_UNEVEN_PARTS = 12
"""If trips differ in length, as over a triangle, the loop is sampled in this many places."""


class _Trip(NamedTuple):
    """The state as a trip ends."""

    steps: int
    work: float
    """The steps so far, with those that were skipped."""
    gap: Array
    """The difference between the two numbers that the loop's test compares."""
    registers: dict[int, Array]


class SkippingTracer(Tracer):
    """A tracer that cuts loops. It skips only multiples of `granule` trips, so that rotating buffers stay in turn."""

    def __init__(self, program: Program, rows: slice, granule: int) -> None:
        super().__init__(rows)
        self.cut_loops: dict[Place, None] = {}
        self._granule = granule
        self._is_pipelined = any(op.effects.uses_mbarrier for op in program.ops)
        counted = [(loop, loop.test) for loop in loops_of(program) if loop.test]
        self._loop_left_by = {loop.exits[0]: (loop, test) for loop, test in counted}
        self._compared: dict[Op, list[Array]] = {test: [] for _, test in counted}
        self._trips: dict[tuple[Frame, Op, bytes], list[_Trip]] = {}
        self._skipped = 0.0

    def on_step(self, step: Step) -> None:
        super().on_step(step)
        if step.op in self._compared:
            self._compared[step.op] = step.inputs
        elif step.op in self._loop_left_by:
            self._end_trip(step, *self._loop_left_by[step.op])

    def _end_trip(self, step: Step, loop: Loop, test: Op) -> None:
        """Note a trip that the same warps all go on from. After enough of them, skip ahead."""
        assert step.taken is not None
        branch_stays = loop.routine.ops[step.op.branch_targets[0]] in loop.body
        staying = step.taken if branch_stays else step.mask & ~step.taken
        key = (step.frame, step.op, (self.trace.lanes[-1] > 0).tobytes())
        trips = self._trips.pop(key, [])
        if not self._compared[test] or (self.lanes_by_warp(step.batch, staying) > 0).tobytes() != key[2]:
            return
        a, b = self._compared[test]
        steps, registers = len(self.trace.ops), step.frame.registers
        trips.append(_Trip(steps, steps + self._skipped, a - b, {s: registers[s] for s in loop.induction_slots}))
        if not self._has_seen_enough(trips) or self._is_settling(trips):
            self._trips[key] = trips
            return
        trips = trips[-WINDOWS[-1] - _WARM_UP_TRIPS :]
        if count := self._trips_to_skip(loop, trips, staying):
            self._advance(step, trips, staying, count)
            self._reweigh(step, loop, trips, count)

    def _has_seen_enough(self, trips: list[_Trip]) -> bool:
        window = len(trips) - _WARM_UP_TRIPS
        if self._is_pipelined:
            return window == _PIPELINE_WINDOW
        if window > WINDOWS[-1]:  # It was still settling, and is looked at again whenever its trips have doubled.
            return window.bit_count() == 1
        return window in WINDOWS and (window == WINDOWS[-1] or trips[-1].steps - trips[1].steps >= WINDOW_STEPS)

    def _is_settling(self, trips: list[_Trip]) -> bool:
        """Whether trips are still getting lighter, as when a running minimum is beaten less and less often."""
        start, middle, end = (trips[i].steps for i in (_WARM_UP_TRIPS - 1, len(trips) // 2, -1))
        if self._is_pipelined or end > _MOST_SETTLING_STEPS or len(trips) < _FEWEST_SETTLING_TRIPS:
            return False
        earlier, later = (np.sum(self.trace.lanes[a:b], dtype=float) for a, b in ((start, middle), (middle, end)))
        return bool(later < _SETTLED * earlier)

    def _trips_to_skip(self, loop: Loop, trips: list[_Trip], staying: Array) -> int:
        """The loop ends when its test's two numbers meet. If they close in at a steady rate, that tells when."""
        *gaps, lanes = np.broadcast_arrays(*(trip.gap.view(f"i{trip.gap.itemsize}") for trip in trips[-3:]), staying)
        first, second, third = (gap[lanes].astype(np.int64) for gap in gaps)
        if (third - second != second - first).any() or (third == second).any():
            return 0
        count = int((third // (second - third)).min()) - 1
        lengths = np.diff([trip.work for trip in trips[1:]])
        if not self._is_pipelined:
            if count * (trips[-1].steps - trips[-2].steps) < WORTH_SKIPPING:
                return 0
            is_growing = (np.diff(lengths) > 0).all()
            if is_growing or (loop.has_inner_loop and lengths.min() < lengths.max()):
                if count * lengths.max() < _WORTH_SKIPPING_UNEVEN:
                    return 0
                count = min(count, max(count // _UNEVEN_PARTS, 4 * len(lengths)))
        return max(count - count % self._granule, 0)

    def _advance(self, step: Step, trips: list[_Trip], staying: Array, count: int) -> None:
        """Move each induction variable on by `count` times its stride."""
        for slot, now in trips[-1].registers.items():
            first, second = trips[-3].registers[slot], trips[-2].registers[slot]
            if now.dtype.kind in "iu" and first.dtype == second.dtype == now.dtype:
                stride = now - second
                if not ((stride != second - first) & staying).any():
                    moved = now + stride * np.array(count).astype(now.dtype)
                    step.frame.registers[slot] = moved if staying.all() else np.where(staying, moved, now)

    def _reweigh(self, step: Step, loop: Loop, trips: list[_Trip], count: int) -> None:
        """Let the steps of the latest trips stand for the skipped ones too. Other warps' steps stay as they are."""
        trace, start, window = self.trace, trips[_WARM_UP_TRIPS - 1], len(trips) - _WARM_UP_TRIPS
        these_warps, depth = trace.lanes[-1] > 0, len(step.frame.path)
        overlaps: dict[int, bool] = {}
        for number in range(start.steps, len(trace.ops)):
            lanes, path = trace.lanes[number], trace.frames[number].path
            if id(lanes) not in overlaps:
                overlaps[id(lanes)] = bool(lanes[these_warps].any())
            if overlaps[id(lanes)] and path[:depth] == step.frame.path:
                trace.weights[number] *= 1 + count / window
        skipped = trace.skipped_after[len(trace.ops) - 1] = (trips[-1].work - start.work) * count / window
        self._skipped += skipped
        self.cut_loops[step.op.instruction.place.whole_line] = None
