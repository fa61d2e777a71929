"""One step of one warp, seen from one lane: what every view of the stepper draws from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpusim.analysis.exact import Rounding, rounded_format
from gpusim.analysis.recording import RecordedStep
from gpusim.analysis.timeline import Round, Timeline, Version, landmark
from gpusim.diagnostics import Finding, Place
from gpusim.machine.lanes import reinterpret
from gpusim.machine.memory import Access
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Operation
from gpusim.ptx.types import DTYPES
from gpusim.views.text import shown


@dataclass(frozen=True)
class Moment:
    """`span` has the positions of the step's events in the timeline. `style` is how numbers are shown."""

    timeline: Timeline
    span: range
    lane: int = 0
    style: str = "decimal"

    @property
    def events(self) -> list[RecordedStep]:
        return self.timeline.events[self.span.start : self.span.stop]

    @property
    def place(self) -> Place:
        return self.timeline.events[self.span.start].op.instruction.place

    @cached_property
    def states(self) -> list[str]:
        return self.timeline.states(self.span)

    @cached_property
    def variables(self) -> dict[str, Version]:
        """A device function's name is left off its variables, unless that would make two alike."""
        found = self.timeline.variables(self.span[-1])
        short = [name.rpartition(".")[2] for name in found]
        return {brief if short.count(brief) == 1 else name: v for brief, (name, v) in zip(short, found.items())}

    @cached_property
    def changed(self) -> list[str]:
        """The newest last."""
        return [name for name in self.by_age if self.variables[name].position in self.span]

    @cached_property
    def by_age(self) -> list[str]:
        return sorted(self.variables, key=lambda name: (self._rank(name), self.variables[name].position))

    def _rank(self, name: str) -> int:
        """Of the bare registers that a step writes, the one to show is what it loads or shuffles."""
        version = self.variables[name]
        if version.position not in self.span:
            return 0
        event = self.timeline.events[version.position]
        arrives = event.source_threads is not None or any(event is other for other, _ in self.accesses)
        return 2 if not name.startswith("%") or (arrives and version.type != "pred") else 1

    def show(self, value: Any, type: str, width: int = 24) -> str:
        return shown(value, type, self.style, width)

    def landmark(self, kind: str) -> RecordedStep | None:
        return next((event for event in self.events if landmark(event) == kind), None)

    @cached_property
    def round(self) -> Round | None:
        shuffles = (p for p in self.span if self.timeline.events[p].source_threads is not None)
        return next((self.timeline.rounds[position] for position in shuffles), None)

    @cached_property
    def accesses(self) -> list[tuple[RecordedStep, Access]]:
        """Those that the user's code makes, and this warp takes part in."""
        return [
            (event, access)
            for event in self.events
            for access in event.accesses
            if event.op.effects.space != "param"
            if self.timeline.lanes(access.mask).any()
        ]

    @cached_property
    def roundings(self) -> list[Rounding]:
        """The chosen lane's floating-point operations."""
        return [rounding for event in self.events for rounding in self._roundings_of(event)]

    def _roundings_of(self, event: RecordedStep) -> Iterator[Rounding]:
        """One; or two, for an instruction on packed pairs."""
        effects, lanes = event.op.effects, self.timeline.lanes
        fmt = rounded_format(effects)
        if not (fmt and event.outputs and lanes(event.mask)[self.lane]):
            return
        operands = [lanes(value)[self.lane] for value in event.inputs]
        results = np.frombuffer(lanes(event.outputs[0])[self.lane].tobytes(), fmt.dtype)
        for half in range(2 if effects.packed else 1):
            if effects.operation is Operation.CVT:  # Its last operand becomes the lower half.
                mine = [operands[-1 - half]]
            else:
                mine = [np.frombuffer(value.tobytes(), fmt.dtype)[half] for value in operands]
            yield Rounding(effects.operation, tuple(mine), results[half])

    @property
    def fault(self) -> Finding | None:
        recording = self.timeline.recording
        at_end = self.timeline.numbers[self.span[-1]] == len(recording.events) - 1
        return recording.fault if at_end and recording.fault and recording.fault.block == recording.block else None

    @property
    def findings(self) -> list[Finding]:
        """The hazards that involve this line."""
        here = self.place.whole_line
        return [f for f in self.timeline.recording.findings if any(place.whole_line == here for place in f.places)]


def round_values(round: Round, raw: Array) -> tuple[Array, str]:
    """A shuffle moves 32 plain bits; this gives them their type back, if they are the whole value."""
    type = round.type if DTYPES[round.type].itemsize <= raw.itemsize else "b32"
    return reinterpret(raw, DTYPES[type]), type
