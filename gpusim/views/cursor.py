"""Where the stepper is, and the ways to move. It knows nothing of keys or screens."""

from __future__ import annotations

from gpusim.analysis.expressions import parse_for
from gpusim.analysis.recording import RecordedStep, Recording
from gpusim.analysis.stops import Breakpoint, Hit, MemoryWatch, Stop, watch
from gpusim.analysis.timeline import BlockHistory, Timeline, landmark
from gpusim.analysis.variables import call_stack
from gpusim.diagnostics import InputError, Place
from gpusim.gpus import WARP_SIZE
from gpusim.machine.job import Job
from gpusim.runtime.inspection import last_writer, record
from gpusim.views import source
from gpusim.views.moment import Moment

_EVENTS_TO_PREPARE = 300_000
"""Following shuffles through more than this, over all the warps, would delay the start by seconds."""


def _point_of_interest(recording: Recording) -> tuple[RecordedStep | None, int]:
    """Where to open: the event of a fault, a breakpoint or a hazard, and a thread that takes part in it."""
    events, fault = recording.events, recording.fault
    if fault and fault.block == recording.block:
        return events[-1], fault.thread or 0
    if stop := next((event for event in events if landmark(event) == "breakpoint"), None):
        return stop, int(stop.mask.argmax())
    for finding in recording.findings:
        if finding.block == recording.block:
            thread, place = finding.thread or 0, finding.places[-1]
            there = [e for e in events if e.threads >> thread & 1 and _is_at(e.op.instruction.place, place)]
            return next(iter(there), None), thread
    return None, 0


def _is_at(place: Place, found_at: Place) -> bool:
    """Whether two places agree but for their callers, which a finding from another build may not share."""
    return (place.file, place.line, place.column) == (found_at.file, found_at.line, found_at.column)


class Cursor:
    def __init__(self, name: str, recording: Recording, warp: int | None = None, lane: int | None = None) -> None:
        """Opens at a fault, a breakpoint or a hazard, if there is one; otherwise at the start."""
        if lane is not None and not 0 <= lane < WARP_SIZE:
            raise InputError(f"there is no lane {lane}; a warp has lanes 0 to {WARP_SIZE - 1}")
        self.name, self.style, self.span = name, "decimal", range(0)
        self._wants_debug = bool(recording.optimised or recording.why_not_debug)
        self.printed = ""
        """An expression that the lanes show."""
        self.stops: list[Stop] = []
        """The user's breakpoints and watches."""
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

    def prepare(self) -> None:
        """Do now what would otherwise delay a key."""
        self._history.memory.prepare()
        recording, warps = self.timeline.recording, self.job.geometry.warps
        has_shuffles = any(event.source_threads is not None for event in recording.events)
        for warp in range(warps):
            timeline = self._timeline(recording, warp)
            is_affordable = warp * len(recording.events) < _EVENTS_TO_PREPARE or timeline is self.timeline
            _ = timeline.steps, timeline.rounds if has_shuffles and is_affordable else None
        source.prepare(self._history.steps_by_line)
        _ = recording.call_parameters

    def _timeline(self, recording: Recording, warp: int) -> Timeline:
        if warp not in self._timelines:
            self._timelines[warp] = Timeline(recording, warp, self._history)
        return self._timelines[warp]

    @property
    def moment(self) -> Moment:
        return Moment(self.timeline, self.span, self.lane, self.style, self.printed)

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

    def move_over(self, direction: int, out: bool = False) -> bool:
        """To the next step of this function or of its callers, past any calls. With `out`, of its callers only."""
        timeline, depths = self.timeline, dict[tuple[object, object], int]()

        def depth(step: int) -> int:
            event = timeline.events[timeline.steps[step].start]
            if (event.frame, event.op) not in depths:
                depths[event.frame, event.op] = len(call_stack(event))
            return depths[event.frame, event.op]

        deepest = depth(self.step) - out
        ahead = range(self.step + direction, len(timeline.steps) if direction > 0 else -1, direction)
        if (step := next((step for step in ahead if depth(step) <= deepest), None) if deepest else None) is not None:
            self.go_to_step(step)
        return step is not None

    def move_to_landmark(self, direction: int) -> bool:
        events, step = self.timeline.events, self.timeline.steps[self.step]
        ahead = range(step.stop, len(events)) if direction > 0 else range(step.start - 1, -1, -1)
        if (position := next((p for p in ahead if landmark(events[p])), None)) is not None:
            self.go_to_step(self.timeline.step_at(position))
        return position is not None

    def go_to_line(self, number: int) -> bool:
        """Go to the next time that a line runs, starting again from the top if need be.

        The file on show comes first.
        """
        timeline, file = self.timeline, self.moment.place.file
        order = [*range(self.step + 1, len(timeline.steps)), *range(self.step + 1)]
        places = ((step, timeline.events[timeline.steps[step].start].op.instruction.place) for step in order)
        if found := sorted(
            ((step, place) for step, place in places if place.line == number), key=lambda pair: pair[1].file != file
        ):
            self.go_to_step(found[0][0])
        return bool(found)

    def choose_warp(self, warp: int) -> None:
        """Switch to a warp, at the same point in the run or the nearest after it."""
        number = self.timeline.numbers[self.span.start]
        self.timeline = timeline = self._timeline(self.timeline.recording, warp)
        self.go_to_step(timeline.step_at(timeline.position_of(number)))

    def choose_block(self, block: int) -> None:
        self.stops = [stop for stop in self.stops if isinstance(stop, Breakpoint | MemoryWatch)]
        step, recording = self.step, record(self.job, block, debug=self._wants_debug)
        self._open(recording, None if recording.fault else self.timeline.warp, None if recording.fault else self.lane)
        if not recording.fault:
            self.go_to_step(step)

    def show(self, expression: str, is_needed_now: bool = True) -> None:
        """Have the lanes show an expression from now on; "" ends that. Raises InputError if it is not valid."""
        if expression and is_needed_now:
            self.moment.evaluate(expression)
        elif expression:
            parse_for(self.timeline.recording, expression)
        self.printed = expression

    # Breakpoints and watches

    def _go_to(self, hit: Hit) -> None:
        self.timeline = timeline = self._timeline(self.timeline.recording, hit.thread // WARP_SIZE)
        self.lane = hit.thread % WARP_SIZE
        self.go_to_step(timeline.step_at(timeline.position_of(hit.number)))

    def run(self, direction: int, stops: list[Stop] | None = None, from_the_end: bool = False) -> Stop | None:
        """Run to the nearest of `stops`, or by default of all, in whichever thread of the block meets it."""
        numbers, count = self.timeline.numbers, len(self.timeline.recording.events)
        ahead = range(numbers[self.span[-1]] + 1, count) if direction > 0 else range(numbers[self.span[0]] - 1, -1, -1)
        ahead, nearest = range(count)[::direction] if from_the_end else ahead, None
        for stop in self.stops if stops is None else stops:
            hit = stop.find(self._history, ahead, self.moment.thread)
            if hit and hit.number in ahead:
                nearest, ahead = (stop, hit), range(ahead.start, hit.number, direction)
        if nearest:
            self._go_to(nearest[1])
        return nearest[0] if nearest else None

    def add_breakpoint(self, text: str, from_the_start: bool = False) -> Stop:
        """Set a breakpoint and run to it: forwards, or failing that from the start."""
        stop = Breakpoint.parse(self._history, text, self.moment.place)
        if not ((not from_the_start and self.run(1, [stop])) or self.run(1, [stop], from_the_end=True)):
            raise InputError(f"no thread of block {self.timeline.recording.block} stops at {stop.text}")
        self.stops.append(stop)
        return stop

    def add_watch(self, text: str) -> Stop:
        """Set a watch and run to its next write, or failing that its last. If need be, that is in another block."""
        stop = watch(self._history, self.moment.evaluate(text), self.moment.thread)
        if not (self.run(1, [stop]) or self.run(-1, [stop], from_the_end=True)):
            recording = self.timeline.recording
            is_known = isinstance(stop, MemoryWatch) and not recording.cut
            block = last_writer(self.job, stop.address) if isinstance(stop, MemoryWatch) and is_known else None
            if block is None or block == recording.block:
                raise InputError(f"nothing writes {stop.text}{' before the trace is cut' * recording.cut}")
            self.choose_block(block)
            self.run(-1, [stop], from_the_end=True)
        self.stops.append(stop)
        return stop

    def go_to_last_write(self, address: int) -> None:
        """Go to the last write of the element at an address, and watch that element."""
        found, recording = self._history.memory.locate(address), self.timeline.recording
        stop = MemoryWatch(found[0].element(found[1]) if found else "it", address, 0)
        if not self.run(-1, [stop], from_the_end=True):
            cut = " before its trace is cut; use smaller inputs" if recording.cut else ""
            raise InputError(f"block {recording.block} never writes {stop.text}{cut}")
        self.stops.append(stop)
