"""When each piece of work would start and end on a GPU. This is the clock that CUDA events read.

The host takes a few microseconds to issue a piece of work. That work then waits for what its stream orders before it,
and for the engines that it needs. Times are in microseconds, and pass only while some recorded event is alive.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import Enum, auto
from typing import NamedTuple
from weakref import WeakSet

# These belong to the host and its driver. Each is from the rows of benchmarks/timing/queues.txt that it names.
CALL_US = 4.1  # "empty launches": the host issues one launch or copy in this time.
LIBRARY_CALL_US = 10  # "gemm" and "gemv" at the smallest size: cuBLAS chooses a kernel first.
_RECORD_US = 1.3  # "no work"
_GAP_US = 1.1  # "launches of 20,000 cycles": what a launch takes in a stream, beyond what it takes in a graph.
_WAKE_US = 3.6  # "the same, each waited for": from the end of the work until the host goes on.


class Engine(Enum):
    """What work in different streams competes for."""

    SMS = auto()
    COPY_IN = auto()
    COPY_OUT = auto()
    HOST_LINK = auto()


class Task(NamedTuple):
    """A launch or a copy, as a demand for time."""

    microseconds: float
    """If it has the GPU to itself."""
    busy: Mapping[Engine, float]
    """How long it would keep each engine fully busy. A kernel that fills a quarter of the GPU takes a quarter."""
    host_us: float = CALL_US
    blocks_host: bool = False


class _Bookings:
    """The spans of time in which an engine is taken, in order."""

    def __init__(self) -> None:
        self._spans: list[tuple[float, float]] = []

    def book(self, start: float, amount: float) -> float:
        """Take that much of the free time after `start`, and return when it is over."""
        spans = self._spans
        first = last = bisect_right(spans, start, key=lambda span: span[1])
        end = start + amount
        while last < len(spans) and spans[last][0] < end:
            end += spans[last][1] - max(spans[last][0], start)
            last += 1
        spans[first:last] = [(min(start, spans[first][0]) if last > first else start, end)]
        return end

    def forget_before(self, time: float) -> None:
        del self._spans[: bisect_right(self._spans, time, key=lambda span: span[1])]


class Schedule:
    """The host's time, and the engines'. Each stream and event keeps its own."""

    def __init__(self) -> None:
        self.host_time = 0.0
        self._timers: WeakSet[object] = WeakSet()
        self._engines: dict[Engine, _Bookings] = defaultdict(_Bookings)
        self._is_in_graph = False
        self._used_since_clearing: set[int] | None = None
        self._remarks: dict[str, bool] = {}
        """What a reader of the times should know, and whether they have been told."""

    @property
    def is_timing(self) -> bool:
        """Until an event is recorded, nobody can ask how long anything takes."""
        return bool(self._timers)

    def start_timer(self, event: object, gpu_title: str) -> None:
        self._timers.add(event)
        self._host_spends(_RECORD_US)
        self.remark(
            f"CUDA events give predicted times on the {gpu_title}, without the host's work; "
            "the host's own clocks time the simulator"
        )

    def drop_timer(self, event: object) -> None:
        self._timers.discard(event)

    def _host_spends(self, microseconds: float) -> None:
        self.host_time += 0 if self._is_in_graph else microseconds

    def run(self, task: Task, ready_at: float) -> float:
        """Returns when it ends."""
        self._host_spends(task.host_us)
        start = max(ready_at, self.host_time) + (0 if self._is_in_graph else _GAP_US)
        end = start + task.microseconds
        for engine, amount in task.busy.items():
            self._engines[engine].forget_before(self.host_time)
            end = max(end, self._engines[engine].book(start, amount))
        if task.blocks_host and not self._is_in_graph:
            self.host_time = end
        return end

    def host_waits_until(self, time: float) -> None:
        if time > self.host_time:
            self.host_time = time + _WAKE_US

    @contextmanager
    def in_graph(self) -> Iterator[None]:
        """One call of the host's issues all of a graph's work."""
        self._host_spends(CALL_US if self.is_timing else 0)
        outer, self._is_in_graph = self._is_in_graph, True
        try:
            yield
        finally:
            self._is_in_graph = outer

    @contextmanager
    def after_clearing_l2(self) -> Iterator[None]:
        """Outside this block, work is taken to be in a steady loop, where what fits in L2 is there already."""
        outer, self._used_since_clearing = self._used_since_clearing, set()
        try:
            yield
        finally:
            self._used_since_clearing = outer

    def finds_l2_cold(self, allocations: set[int]) -> bool:
        """Of a launch that uses the allocations at these addresses: whether no earlier one has brought any into L2."""
        if (used := self._used_since_clearing) is None:
            return False
        is_cold = used.isdisjoint(allocations)
        used |= allocations
        return is_cold

    def remark(self, text: str) -> None:
        self._remarks.setdefault(text, False)

    def new_remarks(self) -> list[str]:
        """Each is returned only once."""
        new = [text for text, is_said in self._remarks.items() if not is_said]
        self._remarks |= dict.fromkeys(new, True)
        return new
