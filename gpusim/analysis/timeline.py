"""One warp's way through a recording: its steps, its variables at each, and the reductions that it makes."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpusim.analysis.contents import Memory
from gpusim.analysis.recording import RecordedStep, Recording
from gpusim.analysis.steps import StepCutter, landmark
from gpusim.analysis.values import Value
from gpusim.analysis.variables import Local, Variables
from gpusim.diagnostics import InputError, Place
from gpusim.gpus import WARP_SIZE
from gpusim.machine.frames import Frame
from gpusim.machine.lanes import FULL_MASK, reinterpret
from gpusim.machine.memory import Region
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Operation
from gpusim.ptx.ir import Operand, Register

__all__ = ["BlockHistory", "Round", "Timeline", "Version", "landmark"]

_Places = list[tuple[Frame | Region, int]]
_LANES = np.arange(WARP_SIZE)
_COMBINERS = {Operation[name] for name in ("ADD", "MIN", "MAX", "MUL", "AND", "OR", "XOR")}
_CARRIERS = (Operation.MOVE, Operation.SELECT, Operation.RESIZE)
_FLOATS = ("f16", "bf16", "f32", "f16x2", "bf16x2")


@dataclass(eq=False)
class Version:
    """A variable in the 32 lanes, as it is after some step."""

    value: Value
    warp: int
    position: int
    """Of the latest assignment in this warp; -1 for a constant."""
    since: int
    """The number of the first event that counts as having just written it."""

    @property
    def name(self) -> str:
        return self.value.name

    @property
    def type(self) -> str:
        """PTX's name for it."""
        return self.value.type

    @property
    def declared(self) -> str:
        """Its type as the source has it."""
        return self.value.source_type.spelling if self.value.source_type else self.type

    def _lanes(self, array: Array) -> Array:
        return array[self.warp * WARP_SIZE : (self.warp + 1) * WARP_SIZE]

    @property
    def values(self) -> Array:
        return self._lanes(self.value.reading.values)

    @property
    def assigned(self) -> Array:
        return self._lanes(self.value.reading.assigned)

    @property
    def garbage(self) -> Array:
        """The lanes whose value was made from an undefined one."""
        return self._lanes(self.value.reading.garbage)

    @cached_property
    def written(self) -> Array:
        """The lanes that the step assigned to; or if there are none, those of the latest assignment."""
        return self.assigned & (self._lanes(self.value.reading.written_at) >= self.since)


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
    combined_at: int = -1
    """The position at which they do."""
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


class BlockHistory:
    """What all the warps of a recording share."""

    def __init__(self, recording: Recording) -> None:
        self.recording, self.memory = recording, Memory(recording)
        self.variables = Variables(recording, self.memory)
        self.cutter = StepCutter(recording.is_debug)

    @cached_property
    def steps(self) -> list[range]:
        """Of the block as a whole, in the numbers of its events."""
        return self.cutter.steps(self.recording.events)

    @cached_property
    def steps_by_line(self) -> dict[Place, list[range]]:
        found: dict[Place, list[range]] = {}
        for step in self.steps:
            found.setdefault(self.recording.events[step.start].op.instruction.place, []).append(step)
        return found


class Timeline:
    """One warp's events, in order. A *position* is an index into them; `numbers` has their indices in the block's."""

    def __init__(self, recording: Recording, warp: int, history: BlockHistory | None = None) -> None:
        geometry = recording.job.geometry
        if not 0 <= warp < geometry.warps:
            raise InputError(f"there is no warp {warp}; each block has warps 0 to {geometry.warps - 1}")
        self.recording, self.warp, self.history = recording, warp, history or BlockHistory(recording)
        self._launched = warp * WARP_SIZE + _LANES < geometry.threads
        lanes = FULL_MASK << warp * WARP_SIZE
        self.numbers = [number for number, event in enumerate(recording.events) if event.threads & lanes]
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
        is_in_all = len(self.events) == len(self.recording.events)
        return self.history.steps if is_in_all else self.history.cutter.steps(self.events)

    def position_of(self, number: int) -> int:
        """The position of an event of the block; or, if this warp took no part in it, that of its next event."""
        return min(bisect_left(self.numbers, number), len(self.numbers) - 1)

    def step_at(self, position: int) -> int:
        return bisect_right(self.steps, position, key=lambda step: step.start) - 1

    def states(self, span: range) -> list[str]:
        """For each lane: active, masked (off), waiting, exited, or absent (never launched)."""
        first = self.events[span[0]]
        working = (self.events[p] for p in reversed(span) if not self.history.cutter.is_link(self.events[p]))
        last = next(working, first)
        active = self.lanes(first.mask) | self.lanes(last.mask)
        tests = [active, ~self._launched, ~self.lanes(first.live), self.lanes(last.waiting)]
        return [str(state) for state in np.select(tests, ["active", "absent", "exited", "waiting"], "masked")]

    def locals(self, span: range, level: int = 0) -> list[Local]:
        """The variables in scope, as they are after these positions. `level` picks a function on the call stack."""
        return self.history.variables.in_scope(self.numbers[span.start : span.stop], level)

    def version(self, value: Value, span: range) -> Version | None:
        """This warp's part of a value. None if no lane has one."""
        if (number := value.last_written(self.warp)) is None:
            return None
        position = -1 if number < 0 else bisect_left(self.numbers, number)
        if position not in range(len(self.numbers)) or self.numbers[position] != number:  # Another warp wrote it.
            position = -1
        return Version(value, self.warp, position, min(number, self.numbers[span.start]))

    @cached_property
    def rounds(self) -> dict[int, Round]:
        """By position. Found by following shuffled values through moves to the instruction that combines them."""
        rounds: dict[int, Round] = {}
        partial: dict[tuple[Frame | Region, int], _Partial] = {}
        for position, event in enumerate(self.events):
            if event.source_threads is None and not partial:
                continue
            sources, targets = self._sources_and_targets(event)
            held = [partial.get(source) for source in sources]
            if event.source_threads is not None:
                round = rounds[position] = self._round(event, event.source_threads, held[0])
                result: _Partial | None = _Partial(round.covers[round.source], round, True)
            else:
                result = self._follow(position, [part for part in held if part])
            for target in targets:
                if result:
                    partial[target] = result
                else:
                    partial.pop(target, None)
        return rounds

    def _sources_and_targets(self, event: RecordedStep) -> tuple[_Places, _Places]:
        """The registers, and the places in local memory, that an instruction reads and writes."""
        sources: _Places = [(event.frame, slot) for slot, _ in event.op.sources]
        targets: _Places = [(event.frame, slot) for slot in event.op.targets]
        if not _moves_own_memory(event):
            return sources, targets
        access = event.accesses[0]
        offset = int(self._part(access.offset)[self._part(access.mask).argmax() if access.offset.size > 1 else 0])
        pieces: _Places = [(access.region, offset + byte) for byte in range(0, access.size, 2)]
        return (pieces, targets) if access.kind == "load" else (sources, pieces)

    def _round(self, event: RecordedStep, threads: Array, held: _Partial | None) -> Round:
        active, distances = self.lanes(event.mask), self.lanes(event.inputs[1])
        mode = event.op.form["MODE"].replace("bfly", "xor")
        name = f"{mode} {distances[active][0]}" if len(set(distances[active].tolist())) == 1 else mode
        type = _named_type(event, event.op.instruction.operands[:2]) or "b32"
        source, sent, received = (self.lanes(x) for x in (threads % WARP_SIZE, event.inputs[0], event.outputs[0]))
        round = Round(name, active, source, sent, received, type, self._launched << _LANES, ())
        if held and not held.just_arrived:
            round.covers, round.earlier, round.type = held.covers, (*held.round.earlier, held.round), held.round.type
            held.round.next = round
        return round

    def _follow(self, position: int, held: list[_Partial]) -> _Partial | None:
        """What an instruction's result holds, if its operands hold these parts of reductions."""
        event = self.events[position]
        effects = event.op.effects
        if not held:
            return None
        if effects.operation in _CARRIERS or _moves_own_memory(event):
            if held[0].just_arrived and held[0].round.type == "b32":  # Where it goes tells what kind of number it is.
                type = event.op.form.get("T", "")
                named = _named_type(event, event.op.instruction.operands[:1])
                held[0].round.type = named or (type if type in _FLOATS else "b32")
            return held[0]
        arrived = next((part for part in held if part.just_arrived), None)
        if arrived is None or effects.operation not in _COMBINERS or not effects.is_pure:
            return None
        round, active = arrived.round, self.lanes(event.mask)
        result = self.lanes(event.outputs[0])
        own = reinterpret(round.sent, result.dtype)
        if not any(self.lanes(value)[active].tobytes() == own[active].tobytes() for value in event.inputs):
            return None  # It is combined with something other than what the lane itself sent.
        round.operation, round.type, round.combined = effects.operation, event.op.form["T"], active
        round.after, round.combined_at = np.where(active, result, own), position
        round.covers = np.where(active, round.covers | arrived.covers, round.covers)
        return _Partial(round.covers, round, False)


def _moves_own_memory(event: RecordedStep) -> bool:
    """A debug build moves its variables and arguments through local memory."""
    return len(event.accesses) == 1 and event.accesses[0].region.space == "local"


def _named_type(event: RecordedStep, operands: tuple[Operand, ...]) -> str:
    """The type of the first of these that is a variable's register."""
    names = event.frame.routine.function.source_names
    return next((names[each.name].type for each in operands if isinstance(each, Register) and each.name in names), "")
