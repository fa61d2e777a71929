"""One warp's way through a recording: its steps, its variables at each, and the reductions that it makes."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpusim.analysis.recording import RecordedStep, Recording
from gpusim.diagnostics import InputError
from gpusim.gpus import WARP_SIZE
from gpusim.machine.frames import Frame
from gpusim.machine.lanes import reinterpret
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control, Operation
from gpusim.ptx.types import DTYPES

_LANES = np.arange(WARP_SIZE)
_COMBINERS = {Operation[name] for name in ("ADD", "MIN", "MAX", "MUL", "AND", "OR", "XOR")}
_CARRIERS = (Operation.MOVE, Operation.SELECT, Operation.RESIZE)
_LANDMARKS = {Operation.MMA: "mma", Operation.SHUFFLE: "shuffle", Operation.BREAKPOINT: "breakpoint"}


def landmark(event: RecordedStep) -> str | None:
    """The kind of an instruction that the stepper can jump to."""
    effects = event.op.effects
    only_syncs_warp = effects.orders_warp and not effects.touches_memory
    return "barrier" if effects.control is Control.SYNCHRONISE or only_syncs_warp else _LANDMARKS.get(effects.operation)


class Version(NamedTuple):
    """A variable in the 32 lanes, after one assignment."""

    name: str
    position: int
    type: str
    values: Array
    assigned: Array
    written: Array
    event: int
    output: int


@dataclass(eq=False)
class Round:
    """A shuffle; and, if its result is combined with the lane's own value, one round of a reduction or a scan."""

    name: str
    active: Array
    source: Array
    sent: Array
    received: Array
    type: str
    covers: Array
    """For each lane, a bit for each lane whose starting value is now part of its own."""
    earlier: tuple[Round, ...]
    operation: str | None = None
    after: Array | None = None
    combined: Array | None = None
    """The lanes that make use of what they received."""
    next: Round | None = field(default=None, repr=False)

    @property
    def groups(self) -> list[list[int]]:
        """The sets of lanes that never hear from each other, in the whole reduction."""
        last = self
        while last.next:
            last = last.next
        group = _LANES.copy()
        for round in (*last.earlier, last):
            for lane in np.flatnonzero(round.active):
                pair = group[lane], group[round.source[lane]]
                group[group == max(pair)] = min(pair)
        return [np.flatnonzero(group == first).tolist() for first in np.unique(group[self.active])]


class _Partial(NamedTuple):
    """A register that holds part of a reduction: either a value that a shuffle just brought, or a combined one."""

    covers: Array
    round: Round
    just_arrived: bool


class Timeline:
    """One warp's events, in order. A *position* is an index into them; `numbers` has their indices in the block's."""

    def __init__(self, recording: Recording, warp: int) -> None:
        geometry = recording.job.geometry
        if not 0 <= warp < geometry.warps:
            raise InputError(f"there is no warp {warp}; each block has warps 0 to {geometry.warps - 1}")
        self.recording, self.warp = recording, warp
        self._launched = warp * WARP_SIZE + _LANES < geometry.threads
        self.numbers = [n for n, event in enumerate(recording.events) if self._part(event.mask).any()]
        self.events = [recording.events[number] for number in self.numbers]

    def _part(self, array: Array) -> Array:
        return np.asarray(
            array[0, self.warp * WARP_SIZE : (self.warp + 1) * WARP_SIZE] if array.shape[1] > 1 else array[0]
        )

    def lanes(self, array: Array) -> Array:
        """This warp's 32 items of a recorded array."""
        part = self._part(array)
        return part if len(part) > 1 else np.repeat(part, WARP_SIZE, axis=0)

    @cached_property
    def steps(self) -> list[range]:
        """A step is a source line. A line that loops, or has several shuffles, MMAs or barriers, is several steps."""
        starts, last, has_landmark = [], None, False
        for position, event in enumerate(self.events):
            place, is_landmark = event.op.instruction.place, landmark(event) is not None
            line = (place.file, place.line, place.caller)
            looped = position and event.op.index <= self.events[position - 1].op.index
            # The kernel's last `ret` stands on no line of its own: it belongs to whatever led to it.
            is_end = position and not event.frame.caller and event.op is event.frame.routine.ops[-1]
            if not is_end and (line != last or looped or (is_landmark and has_landmark)):
                starts.append(position)
                has_landmark = False
            last, has_landmark = None if is_end else line, has_landmark or is_landmark
        return list(map(range, starts, [*starts[1:], len(self.events)]))

    def step_at(self, position: int) -> int:
        return bisect_right(self.steps, position, key=lambda step: step.start) - 1

    def states(self, span: range) -> list[str]:
        """For each lane: active, masked (off), waiting, exited, or absent (never launched)."""
        first, last = self.events[span[0]], self.events[span[-1]]
        active = np.any([self.lanes(self.events[position].mask) for position in (span[0], span[-1])], axis=0)
        tests = [active, ~self._launched, ~self.lanes(first.live), self.lanes(last.waiting)]
        return [str(state) for state in np.select(tests, ["active", "absent", "exited", "waiting"], "masked")]

    @cached_property
    def _versions(self) -> dict[str, list[Version]]:
        """Every assignment to each variable, in order."""
        versions: dict[str, list[Version]] = {}
        shown: dict[Frame, dict[int, tuple[str, str]]] = {}
        for position, event in enumerate(self.events):
            if event.frame not in shown:
                shown[event.frame] = _variables_by_slot(event.frame)
            for output, (slot, value) in enumerate(zip(event.op.targets, event.outputs)):
                if slot in shown[event.frame] and not event.op.instruction.undefined:
                    name, type = shown[event.frame][slot]
                    history = versions.setdefault(name, [])
                    old = history[-1] if history else None
                    history.append(self._version(name, position, output, type or _type_of_result(event, value), old))
        return versions

    def _version(self, name: str, position: int, output: int, type: str, old: Version | None) -> Version:
        event = self.events[position]
        written, values = self.lanes(event.mask), reinterpret(self.lanes(event.outputs[output]), DTYPES[type])
        assigned = written
        if old and not written.all():
            with np.errstate(all="ignore"):
                values, assigned = np.where(written, values, old.values.astype(values.dtype)), written | old.assigned
        return Version(name, position, type, values, assigned, written, self.numbers[position], output)

    def variables(self, position: int) -> dict[str, Version]:
        """As they are after that position, in order of first assignment."""
        found = (
            (name, history, bisect_right(history, position, key=lambda v: v.position))
            for name, history in self._versions.items()
        )
        return {name: history[count - 1] for name, history, count in found if count}

    def last_write(self, latest: Version, lane: int) -> Version | None:
        """The assignment that gave one lane the value that it has in `latest`."""
        earlier = (version for version in reversed(self._versions[latest.name]) if version.position <= latest.position)
        return next((version for version in earlier if version.written[lane]), None)

    @cached_property
    def rounds(self) -> dict[int, Round]:
        """By position. Found by following shuffled values through moves to the instruction that combines them."""
        rounds: dict[int, Round] = {}
        partial: dict[tuple[Frame, int], _Partial] = {}
        for position, event in enumerate(self.events):
            if event.source_threads is None and not partial:
                continue
            held = [partial.get((event.frame, slot)) for slot, _ in event.op.sources]
            if event.source_threads is not None:
                round = rounds[position] = self._round(event, event.source_threads, held[0])
                result: _Partial | None = _Partial(round.covers[round.source], round, True)
            else:
                result = self._follow(event, [part for part in held if part])
            for slot in event.op.targets:
                if result:
                    partial[event.frame, slot] = result
                else:
                    partial.pop((event.frame, slot), None)
        return rounds

    def _round(self, event: RecordedStep, threads: Array, held: _Partial | None) -> Round:
        active, distances = self.lanes(event.mask), self.lanes(event.inputs[1])
        mode = event.op.form["MODE"].replace("bfly", "xor")
        name = f"{mode} {distances[active][0]}" if len(set(distances[active].tolist())) == 1 else mode
        routine = event.frame.routine
        names = (
            routine.function.source_names.get(getattr(operand, "name", ""))
            for operand in event.op.instruction.operands[:2]
        )
        type = next((known.type for known in names if known), "b32")
        source, sent, received = (self.lanes(x) for x in (threads % WARP_SIZE, event.inputs[0], event.outputs[0]))
        round = Round(name, active, source, sent, received, type, self._launched << _LANES, ())
        if held and not held.just_arrived:
            round.covers, round.earlier, round.type = held.covers, (*held.round.earlier, held.round), held.round.type
            held.round.next = round
        return round

    def _follow(self, event: RecordedStep, held: list[_Partial]) -> _Partial | None:
        """What an instruction's result holds, if its operands hold these parts of reductions."""
        effects = event.op.effects
        if not held or not event.outputs:
            return None
        if effects.operation in _CARRIERS:
            return held[0]
        arrived = next((part for part in held if part.just_arrived), None)
        if arrived is None or effects.operation not in _COMBINERS or not effects.is_pure:
            return None
        round, active = arrived.round, self.lanes(event.mask)
        result = self.lanes(event.outputs[0])
        round.operation, round.type, round.combined = effects.operation, event.op.form["T"], active
        round.after = np.where(active, result, reinterpret(round.sent, result.dtype))
        round.covers = np.where(active, round.covers | arrived.covers, round.covers)
        return _Partial(round.covers, round, False)


def _variables_by_slot(frame: Frame) -> dict[int, tuple[str, str]]:
    """(name, type). If the source names no variables, registers stand in for them, with no type."""
    slots, source_names = frame.routine.slots, frame.routine.function.source_names
    named = {slots[register]: (known.name, known.type) for register, known in source_names.items() if register in slots}
    return named or {slot: (register, "") for register, slot in slots.items()}


def _type_of_result(event: RecordedStep, value: Array) -> str:
    if value.dtype == bool:
        return "pred"
    type = event.op.form.get("T", "b32")
    return type if DTYPES[type].itemsize == value.itemsize else f"b{8 * value.itemsize}"
