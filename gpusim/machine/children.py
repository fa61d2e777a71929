"""The grids that a running grid launches, and the order among them that its streams and events ask for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from gpusim.diagnostics import Place

if TYPE_CHECKING:
    from gpusim.machine.job import Job

NULL_STREAM, LEGACY_STREAM, PER_THREAD_STREAM, TAIL_STREAM, FIRE_AND_FORGET_STREAM = range(5)
DEFAULT_PENDING_LAUNCHES = 2048


class Issuer(NamedTuple):
    """The thread that makes a call, and when and where it does."""

    block: int
    thread: int
    time: int
    place: Place


class Fill(NamedTuple):
    """`cudaMemsetAsync`"""

    target: int
    value: int
    nbytes: int


class Copy(NamedTuple):
    """`cudaMemcpyAsync`"""

    target: int
    source: int
    nbytes: int


@dataclass(frozen=True, eq=False)
class Child:
    """One piece of work that a thread has put into a stream."""

    work: Job | Fill | Copy
    issuer: Issuer
    stream: Hashable
    clock: dict[Hashable, int]
    """For each stream, how many pieces of its work come before this one ends."""

    @property
    def is_tail(self) -> bool:
        """Whether it starts only when its parent, and all the parent's other children, have ended."""
        return self.stream == TAIL_STREAM

    def comes_before(self, later: Child) -> bool:
        return later.is_tail or later.clock.get(self.stream, 0) >= self.clock[self.stream]


class Children:
    """One grid's children.

    They run after it, in order of issue with tail launches last, so each stream stays in order.
    """

    def __init__(self) -> None:
        self._issued: list[Child] = []
        self._clocks: dict[Hashable, dict[Hashable, int]] = defaultdict(dict)
        """A vector clock for each stream, and for each event."""
        self.tail_launches = 0

    def __len__(self) -> int:
        return len(self._issued)

    def in_order(self) -> list[Child]:
        return sorted(self._issued, key=lambda child: child.is_tail)

    def _stream(self, handle: int, issuer: Issuer) -> Hashable:
        """Each block has a null stream of its own, and a fire-and-forget launch waits for nothing."""
        if handle in (NULL_STREAM, LEGACY_STREAM):
            return NULL_STREAM, issuer.block
        if handle == PER_THREAD_STREAM:
            return handle, issuer.block, issuer.thread
        return (handle, len(self)) if handle == FIRE_AND_FORGET_STREAM else handle

    def issue(self, work: Job | Fill | Copy, handle: int, issuer: Issuer) -> None:
        stream = self._stream(handle, issuer)
        clock = self._clocks[stream] = self._clocks[stream] | {stream: self._clocks[stream].get(stream, 0) + 1}
        self._issued.append(Child(work, issuer, stream, clock))
        self.tail_launches += stream == TAIL_STREAM

    def record(self, event: int, handle: int, issuer: Issuer) -> None:
        self._clocks[event] = self._clocks[self._stream(handle, issuer)]

    def wait(self, handle: int, event: int, issuer: Issuer) -> None:
        stream = self._stream(handle, issuer)
        own, other = self._clocks[stream], self._clocks[event]
        self._clocks[stream] = {key: max(own.get(key, 0), other.get(key, 0)) for key in own | other}
