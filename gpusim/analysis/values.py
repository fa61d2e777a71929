"""One number of the user's, such as `acc` or `v.x`, in every thread of a block at one point of a recording."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpusim.analysis.contents import Cells, CellState
from gpusim.analysis.recording import OUTPUTS, Recording
from gpusim.gpus import WARP_SIZE
from gpusim.machine.lanes import FULL_MASK, reinterpret
from gpusim.numerics.formats import UNSIGNED, Array
from gpusim.ptx.debug_types import SourceType
from gpusim.ptx.types import DTYPES


class Reading(NamedTuple):
    """Each array has an item for each thread."""

    values: Array
    assigned: Array
    """Whether it has a value at all."""
    garbage: Array
    """Whether that value was made from an undefined one."""
    written_at: Array
    """The number of the event that gave it that value, or -1."""


class Assigned(NamedTuple):
    """One assignment to a variable, or one write to a register."""

    number: int
    threads: int
    """A bit for each thread that makes it."""
    type: str
    source: tuple[int, int] | Assigned | int | None
    """The value: an event's result, by their numbers; a register's latest write; a constant's bits; or not known."""
    earlier: Assigned | None = None
    """For a register, the write before this one."""


@dataclass(eq=False)
class Value:
    """Its values are worked out only if they are asked for."""

    name: str
    type: str
    """PTX's name for it."""
    source_type: SourceType | None

    @cached_property
    def reading(self) -> Reading:
        raise NotImplementedError

    def last_written(self, warp: int) -> int | None:
        """The latest event that wrote it in a warp: -1 if none did, and None if no lane has a value."""
        lanes = slice(warp * WARP_SIZE, (warp + 1) * WARP_SIZE)
        assigned = self.reading.assigned[lanes]
        return int(self.reading.written_at[lanes][assigned].max()) if assigned.any() else None


@dataclass(eq=False)
class InRegisters(Value):
    recording: Recording
    history: list[Assigned]
    count: int
    """How many of those assignments have been made."""
    lifetime_start: Array | None = None
    """For each thread, the event at which it entered the variable's scope. Earlier assignments do not count."""

    def _latest_first(self) -> Iterator[Assigned]:
        first = -1 if self.lifetime_start is None else int(self.lifetime_start.min())
        for index in range(self.count - 1, -1, -1):
            if self.history[index].number < first:
                return
            yield self.history[index]

    def last_written(self, warp: int) -> int | None:
        if self.source_type:
            return super().last_written(warp)
        lanes = FULL_MASK << warp * WARP_SIZE  # Bare registers are many, so they are not read just for this.
        return next((each.number for each in self._latest_first() if each.threads & lanes), None)

    def _sources(self) -> Iterator[tuple[int, int, tuple[int, int] | int | None]]:
        """The assignments that some threads' values come from: their event, those threads, and the value."""
        left = (1 << self.recording.job.geometry.threads) - 1
        for each in self._latest_first():
            threads, source = each.threads & left, each.source
            left &= ~threads
            while threads and isinstance(source, Assigned):
                if threads & source.threads:
                    assert not isinstance(source.source, Assigned)
                    yield each.number, threads & source.threads, source.source
                threads, source = threads & ~source.threads, source.earlier
            if threads and not isinstance(source, Assigned):
                yield each.number, threads, source
            if not left:
                return

    @cached_property
    def _read(self) -> tuple[Reading, Array]:
        width, dtype = self.recording.job.geometry.width, DTYPES[self.type]
        reading = Reading(np.zeros(width, dtype), np.zeros(width, bool), np.zeros(width, bool), np.full(width, -1))
        producers = np.full(width, -1)
        for number, threads, source in self._sources():
            mask = np.unpackbits(np.frombuffer(threads.to_bytes(width // 8, "little"), np.uint8), bitorder="little") > 0
            if isinstance(source, tuple):
                event, output = self.recording.events[source[0]], source[1]
                values = event.outputs[output][0]
                producers[mask] = source[0] * OUTPUTS + output
                if (garbage := event.garbage.get(output)) is not None:
                    np.copyto(reading.garbage, garbage[0, :, : dtype.itemsize].any(axis=1), where=mask)
            elif source is not None:
                values = np.array([source % 2 ** (8 * dtype.itemsize)], UNSIGNED[dtype.itemsize])
            else:
                continue
            np.copyto(reading.values, self._typed(values, number), where=mask)
            reading.assigned[mask], reading.written_at[mask] = True, number
        if self.lifetime_start is not None:
            reading.assigned[reading.written_at < self.lifetime_start] = False
        return reading, producers

    def _typed(self, values: Array, number: int) -> Array:
        """A Python variable may have had another type in the threads that have not reached its latest assignment."""
        then = next(each.type for each in self._latest_first() if each.number == number)
        with np.errstate(all="ignore"):
            return reinterpret(values.view(np.uint8) if values.dtype == bool else values, DTYPES[then]).astype(
                DTYPES[self.type]
            )

    @cached_property
    def reading(self) -> Reading:
        return self._read[0]

    def producer(self, thread: int) -> tuple[int, int] | None:
        """The event, and which of its results, that one thread's value is. None for a constant."""
        code = int(self._read[1][thread])
        return None if code < 0 else divmod(code, OUTPUTS)


@dataclass(eq=False)
class InMemory(Value):
    addresses: Array
    cells: Callable[[], Cells]
    """Reads its bytes, as (threads, bytes)."""
    lifetime_start: Array | None = None
    bits: range | None = None
    """For a bit field, its bits."""

    @cached_property
    def reading(self) -> Reading:
        values, states, written_at = self.cells().as_items(DTYPES[self.type])
        assigned, garbage = states <= CellState.GARBAGE, states == CellState.GARBAGE
        if self.lifetime_start is not None:
            assigned &= written_at >= self.lifetime_start
        if self.bits:  # Its word is read to be written, so the other fields' garbage says nothing about it.
            spare = 8 * values.itemsize - len(self.bits)
            values, garbage = values << (spare - self.bits.start) >> spare, np.zeros_like(garbage)
        return Reading(values, assigned, garbage, written_at)


@dataclass(eq=False)
class Computed(Value):
    """The value of an expression."""

    result: Reading

    @cached_property
    def reading(self) -> Reading:
        return self.result
