"""Finding a moment in a recording: a line where a condition holds, or the write of an element or a variable."""

from __future__ import annotations

import re
from bisect import bisect_left
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpusim.analysis.expression_syntax import Expression
from gpusim.analysis.expressions import Evaluator, UnknownVariable, parse_for
from gpusim.analysis.timeline import BlockHistory
from gpusim.analysis.values import InMemory, InRegisters, Value
from gpusim.diagnostics import InputError, Place
from gpusim.gpus import WARP_SIZE

_BREAKPOINT = re.compile(r"\s*(?:(\S+):)?(\d{1,9})(?:\s+(?:if\b)?(.*))?")


class Hit(NamedTuple):
    number: int
    """Of an event."""
    thread: int


@dataclass(frozen=True)
class Breakpoint:
    """It stops after a line has run, in any thread of the block in which the condition then holds."""

    text: str
    file: str
    """A file's name without its folder, or "" for any."""
    line: int
    condition: Expression | None

    @staticmethod
    def parse(history: BlockHistory, text: str, here: Place) -> Breakpoint:
        """From `15`, `util.cuh:15` or `15 if k > 8`. A bare condition is for the line `here`."""
        if not (found := _BREAKPOINT.fullmatch(text) or _BREAKPOINT.fullmatch(f"{here.line} {text}")):
            raise InputError("write a breakpoint as `15` or `15 if row == 3 and k > 8`")
        line, condition = int(found[2]), (found[3] or "").strip()
        files = {place.file for place in history.steps_by_line if place.line == line}
        file = found[1] or (Path(here.file).name if here.file in files else "")
        if not any(file in ("", Path(each).name) for each in files):
            raise InputError(f"this block never runs line {line}{f' of {file}' if file else ''}")
        description = f"line {line}" + (f" if {condition}" if condition else "")
        return Breakpoint(description, file, line, parse_for(history.recording, condition) if condition else None)

    def is_on(self, place: Place) -> bool:
        return place.line == self.line and self.file in ("", Path(place.file).name)

    def find(self, history: BlockHistory, numbers: range, thread: int) -> Hit | None:
        """The first among `numbers`, which may run backwards. Of several threads, the nearest to `thread`."""
        steps = [step for place, steps in history.steps_by_line.items() if self.is_on(place) for step in steps]
        steps = sorted((step for step in steps if step.start in numbers), key=lambda step: step.start * numbers.step)
        unknown: list[UnknownVariable] = []
        for step in steps:
            event = history.recording.events[step.start]
            holds = np.broadcast_to(event.mask[0], history.recording.job.geometry.width)
            try:
                if self.condition:
                    reading = Evaluator(history, list(step)).value(self.condition, "").reading
                    holds = holds & reading.assigned & (reading.values != 0)
            except UnknownVariable as error:  # A Python variable may exist only on a later trip.
                unknown.append(error)
                continue
            if threads := np.flatnonzero(holds).tolist():
                same_warp = [each for each in threads if each // WARP_SIZE == thread // WARP_SIZE]
                return Hit(step.start, thread if thread in threads else (same_warp or threads)[0])
        if unknown and len(unknown) == len(steps):
            raise InputError(str(unknown[0]).replace("at this step", f"on line {self.line}"))
        return None


@dataclass(frozen=True)
class MemoryWatch:
    """It stops at each write of one element, by any thread of the block."""

    text: str
    address: int
    thread: int
    """Whose it is, if it is in local memory."""

    def find(self, history: BlockHistory, numbers: range, thread: int) -> Hit | None:
        found = history.memory.locate(self.address)
        write = history.memory.writes_to(*found, self.thread, numbers) if found else None
        return write and Hit(*write)


@dataclass(frozen=True)
class RegisterWatch:
    """It stops at each assignment to one thread's variable."""

    text: str
    thread: int
    numbers: list[int]

    def find(self, history: BlockHistory, numbers: range, thread: int) -> Hit | None:
        at = (
            bisect_left(self.numbers, numbers.start)
            if numbers.step > 0
            else bisect_left(self.numbers, numbers.start + 1) - 1
        )
        return Hit(self.numbers[at], self.thread) if 0 <= at < len(self.numbers) else None


Stop = Breakpoint | MemoryWatch | RegisterWatch


def watch(history: BlockHistory, value: Value, thread: int) -> MemoryWatch | RegisterWatch:
    """A watch on what an expression names in one thread now: `tile[i]` stays that element when `i` moves on."""
    if isinstance(value, InRegisters):
        numbers = [each.number for each in value.history if each.threads >> thread & 1 and each.number >= 0]
        return RegisterWatch(f"{value.name} of thread {thread}", thread, numbers)
    if not isinstance(value, InMemory):
        raise InputError("a watch takes a variable or an element, such as `acc` or `tile[3][4]`")
    address = int(value.addresses[thread])
    region, offset = history.memory.locate(address) or (None, 0)
    if region is None or not region.start <= offset < region.nbytes:
        raise InputError(f"in thread {thread}, `{value.name}` is out of bounds, or its index has no value")
    name = f"{value.name} of thread {thread}" if region.space == "local" else region.element(offset)
    return MemoryWatch(name, address, thread)
