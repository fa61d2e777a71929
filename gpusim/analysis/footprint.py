"""Which bytes of global memory a launch reads and writes. Two pieces of work can race only where theirs meet."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpusim.machine.allocations import Allocation, byte_flags, flag_words
from gpusim.machine.observer import Observer, Step
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import MemoryOrder


@dataclass(frozen=True, eq=False)
class ByteSet:
    """Some of an allocation's bytes, from `start` up to `stop`."""

    start: int
    stop: int
    members: Array | None = None
    """A flag for each byte of that range; None if it has them all."""

    @classmethod
    def flagged(cls, flags: Array, first: int) -> ByteSet | None:
        """`flags` are for the bytes from `first` on. None if no flag is set."""
        if not (count := int(np.count_nonzero(flags))):
            return None
        start = int(flags.argmax())
        if flags[start : start + count].all():
            return cls(first + start, first + start + count)
        stop = len(flags) - int(flags[::-1].argmax())
        return cls(first + start, first + stop, flags[start:stop].copy())

    def first_in_common(self, other: ByteSet) -> int | None:
        start, stop = max(self.start, other.start), min(self.stop, other.stop)
        if start >= stop:
            return None
        common = np.ones(1, bool)
        for one in (self, other):
            if one.members is not None:
                common = common & one.members[start - one.start : stop - one.start]
        return start + int(common.argmax()) if common.any() else None

    def equals(self, other: ByteSet) -> bool:
        if (self.start, self.stop) != (other.start, other.stop):
            return False
        if self.members is None or other.members is None:
            return self.members is other.members
        return np.array_equal(self.members, other.members)


class Touch(NamedTuple):
    allocation: Allocation
    bytes: ByteSet
    writes: bool


def merged_touches(touches: list[Touch]) -> list[Touch]:
    """The same bytes, with one touch for the reads of each allocation and one for its writes."""
    groups: dict[tuple[Allocation, bool], list[ByteSet]] = {}
    for allocation, span, writes in touches:
        groups.setdefault((allocation, writes), []).append(span)
    merged = []
    for (allocation, writes), spans in groups.items():
        start, stop = min(span.start for span in spans), max(span.stop for span in spans)
        members = np.zeros(stop - start, bool)
        for span in spans:
            members[span.start - start : span.stop - start] |= True if span.members is None else span.members
        merged.append(Touch(allocation, ByteSet(start, stop, members), writes))
    return merged


@dataclass
class _Marks:
    flags: Array
    start: int
    stop: int = 0


class Footprint(Observer):
    """Atomic and volatile accesses are left out: they are how concurrent kernels, and the host, are meant to talk."""

    def __init__(self) -> None:
        self._marks: dict[tuple[Allocation, bool], _Marks] = {}
        self._given: list[Touch] = []

    def replace_with(self, touches: list[Touch]) -> None:
        """For a launch that starts again, or whose accesses this did not see."""
        self._marks, self._given = {}, touches

    def on_effect(self, step: Step) -> None:
        if step.op.effects.order is not MemoryOrder.WEAK:
            return
        for access in step.accesses:
            if (allocation := access.region.allocation) is None:
                continue
            key = allocation, access.kind != "load"
            if key not in self._marks:
                self._marks[key] = _Marks(byte_flags(allocation.nbytes), allocation.nbytes)
            marks = self._marks[key]
            marks.start = min(marks.start, int(access.offset.min()))
            marks.stop = max(marks.stop, int(access.offset.max()) + access.size)
            access.scatter(flag_words(marks.flags, access.size), flag_words(np.ones(access.size, bool), access.size))

    @property
    def touches(self) -> list[Touch]:
        touches = list(self._given)
        for (allocation, writes), marks in self._marks.items():
            members = marks.flags[marks.start : marks.stop]
            touched = ByteSet(marks.start, marks.stop, None if members.all() else members.copy())
            touches.append(Touch(allocation, touched, writes))
        return touches
