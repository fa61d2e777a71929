"""Where the stepper is, and the ways to move. It knows nothing of keys or screens."""

from __future__ import annotations

from gpusim.analysis.recording import RecordedStep, Recording
from gpusim.analysis.timeline import BlockHistory, Timeline, landmark
from gpusim.diagnostics import InputError
from gpusim.gpus import WARP_SIZE
from gpusim.machine.job import Job
from gpusim.machine.lanes import lane_of
from gpusim.runtime.inspection import record
from gpusim.views.moment import Moment


def _point_of_interest(recording: Recording) -> tuple[RecordedStep | None, int]:
    """An event, and a thread that takes part in it."""
    events, fault = recording.events, recording.fault
    if fault and fault.block == recording.block:
        return events[-1], fault.thread or 0
    if stop := next((event for event in events if landmark(event) == "breakpoint"), None):
        return stop, int(stop.mask.argmax())
    for finding in recording.findings:
        if finding.block == recording.block:
            thread, there = finding.thread or 0, (e for e in events if e.op.instruction.place == finding.places[-1])
            return next((event for event in there if lane_of(event.mask, 0, thread)), None), thread
    return None, 0


class Cursor:
    def __init__(self, name: str, recording: Recording, warp: int | None = None, lane: int | None = None) -> None:
        """Opens at a fault, a breakpoint or a hazard, if there is one; otherwise at the start."""
        if lane is not None and not 0 <= lane < WARP_SIZE:
            raise InputError(f"there is no lane {lane}; a warp has lanes 0 to {WARP_SIZE - 1}")
        self.name, self.style, self.span = name, "decimal", range(0)
        self._open(recording, warp, lane)

    @property
    def job(self) -> Job:
        """The launch as the user made it, whichever build is shown."""
        return self.timeline.recording.optimised or self.timeline.recording.job

    def _open(self, recording: Recording, warp: int | None, lane: int | None) -> None:
        if not recording.events:
            raise InputError(f"block {recording.block} never ran, because an earlier one faulted:\n{recording.fault}")
        self._timelines: dict[int, Timeline] = {}
        self._history = BlockHistory(recording)
        stop, thread = _point_of_interest(recording)
        self.timeline = self._timeline(recording, thread // WARP_SIZE if warp is None else warp)
        self.lane = thread % WARP_SIZE if lane is None else lane
        self.go_to_step(self.timeline.step_at(self.timeline.events.index(stop)) if stop in self.timeline.events else 0)

    def _timeline(self, recording: Recording, warp: int) -> Timeline:
        if warp not in self._timelines:
            self._timelines[warp] = Timeline(recording, warp, self._history)
        return self._timelines[warp]

    @property
    def moment(self) -> Moment:
        return Moment(self.timeline, self.span, self.lane, self.style)

    @property
    def step(self) -> int:
        return self.timeline.step_at(self.span.start)

    @property
    def at_end(self) -> bool:
        return self.span.stop >= len(self.timeline.events)

    def go_to_step(self, step: int) -> None:
        self.span = self.timeline.steps[max(0, min(step, len(self.timeline.steps) - 1))]

    def move_by_instruction(self, direction: int) -> None:
        position = self.span.stop if direction > 0 else self.span.stop - 2
        position = max(0, min(position, len(self.timeline.events) - 1))
        self.span = range(position, position + 1)

    def move_to_landmark(self, direction: int) -> bool:
        events, step = self.timeline.events, self.timeline.steps[self.step]
        ahead = range(step.stop, len(events)) if direction > 0 else range(step.start - 1, -1, -1)
        if (position := next((p for p in ahead if landmark(events[p])), None)) is not None:
            self.go_to_step(self.timeline.step_at(position))
        return position is not None

    def go_to_line(self, number: int) -> bool:
        """The next time that it runs, starting again from the top if need be. The file on show comes first."""
        timeline, file = self.timeline, self.moment.place.file
        order = [*range(self.step + 1, len(timeline.steps)), *range(self.step + 1)]
        places = ((step, timeline.events[timeline.steps[step].start].op.instruction.place) for step in order)
        if found := sorted(
            ((step, place) for step, place in places if place.line == number), key=lambda pair: pair[1].file != file
        ):
            self.go_to_step(found[0][0])
        return bool(found)

    def choose_warp(self, warp: int) -> None:
        """At the same point in the run, or the nearest after it."""
        number = self.timeline.numbers[self.span.start]
        self.timeline = timeline = self._timeline(self.timeline.recording, warp)
        self.go_to_step(
            timeline.step_at(next((p for p, n in enumerate(timeline.numbers) if n >= number), len(timeline.numbers)))
        )

    def choose_block(self, block: int) -> None:
        step, recording = self.step, record(self.job, block, debug=self.timeline.recording.optimised is not None)
        self._open(recording, None if recording.fault else self.timeline.warp, None if recording.fault else self.lane)
        if not recording.fault:
            self.go_to_step(step)
