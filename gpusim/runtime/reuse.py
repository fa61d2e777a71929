"""Runs repeat exactly. So a launch that repeats an earlier one, on identical bytes, can take over its outcome.

A timing loop is the usual case. What is kept is copies of memory, and bytes are compared, not hashed.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from itertools import combinations, count
from typing import NamedTuple
from weakref import WeakSet

import numpy as np

from gpusim.analysis.caching import once_per_program
from gpusim.analysis.footprint import ByteSet, Footprint, Touch
from gpusim.analysis.pointers import LOADED, allocations_from, pointer_flow
from gpusim.machine.allocations import Allocation
from gpusim.machine.global_memory import GlobalMemory
from gpusim.machine.job import Job
from gpusim.machine.memory import Region
from gpusim.machine.observer import Onlooker
from gpusim.machine.program import Program
from gpusim.numerics.formats import Array
from gpusim.runtime.context import Context
from gpusim.runtime.outcome import Outcome

MOST_BYTES = 2**30
"""For all the launches that are kept. The one that was used longest ago goes first."""
LEAST_SECONDS = 0.002
"""A quicker launch is never kept."""
_MOST_SHAPES, _MOST_REGIONS = 256, 64
_COPIED_PER_SECOND = 2e9
_FIRST_TIME_GAIN, _LATER_GAIN = 10, 2
"""How many times longer than its copies a launch must take, to be kept."""
_COMPARED_AT_ONCE = 2**20

Output = Callable[[str], object]


def _same(a: Array, b: Array) -> bool:
    """It stops at the first difference."""
    pieces = (slice(start, start + _COMPARED_AT_ONCE) for start in range(0, len(a), _COMPARED_AT_ONCE))
    return len(a) == len(b) and all(np.array_equal(a[piece], b[piece]) for piece in pieces)


def _description(region: Region) -> Hashable:
    """All but its bytes that can show in an outcome."""
    assert region.allocation
    return region.address, region.nbytes, region.views, region.writable, region.allocation.made_at


class _Kept(NamedTuple):
    """One allocation, before and after the launch."""

    address: int
    description: Hashable
    before: Array
    after: Array | None
    """None if nothing was stored to it."""
    defined: Array | None
    is_read: bool

    def matches(self, region: Region | None) -> bool:
        """An output that is never read may also hold the launch's own results already."""
        if region is None or region.allocation is None or _description(region) != self.description:
            return False
        defined, data = region.allocation.defined, region.data[0]
        if defined is None:
            is_as_defined = self.defined is None or not self.is_read
        else:
            is_as_defined = self.defined is not None and _same(defined, self.defined)
        is_done = not self.is_read and self.after is not None and _same(data, self.after)
        return is_as_defined and (is_done or _same(data, self.before))


@dataclass(eq=False)
class _Memory:
    """Of one launch. It refers to no allocation, and so keeps none alive."""

    allocations: list[_Kept]
    outcome: Outcome
    printed: list[str]
    touches: list[tuple[int, ByteSet, bool]]
    nbytes: int
    used_at: int


@dataclass(eq=False)
class _Shape:
    """The launches of a kernel that agree in all but the bytes of memory."""

    collector: object
    memory: _Memory | None = None
    misses: int = 0


@once_per_program
def _shapes(program: Program) -> dict[Hashable, _Shape]:
    return {}


_holding: WeakSet[_Shape] = WeakSet()
_clock = count()


def kept_bytes() -> int:
    return sum(shape.memory.nbytes for shape in _holding if shape.memory)


def run_or_reuse(job: Job, settings: Context, output: Output, run: Callable[[Output], Outcome]) -> Outcome:
    """`run` runs the job, and prints through its argument."""
    program, footprints = job.program, [each for each in settings.observers if isinstance(each, Footprint)]
    is_watched = not all(isinstance(each, Onlooker | Footprint) for each in settings.observers)
    has_hidden_state = job.is_cooperative or not program.system_calls <= {"vprintf", "__assertfail"}
    if is_watched or has_hidden_state or not (settings.reuses and job.in_place):
        return run(output)
    how = settings.check, settings.native, settings.forces_native, bool(footprints)
    key, shapes = (job.parameters, job.geometry, job.shared_bytes, job.gpu.name, job.name, how), _shapes(program)
    shape = shapes.get(key)
    if shape and shape.collector is not settings.collector:
        shape = None
    if shape and shape.memory and (outcome := _reuse(job, shape.memory, output, footprints)):
        shape.misses = 0
        return outcome

    printed: list[str] = []

    def print_and_keep(text: str) -> None:
        printed.append(text)
        output(text)

    start = time.perf_counter()
    outcome = run(print_and_keep)
    seconds = time.perf_counter() - start
    if shape:
        shape.memory, shape.misses = None, shape.misses + 1
    if outcome.memory is None or seconds < LEAST_SECONDS:
        return outcome
    if shape is None:
        if len(shapes) >= _MOST_SHAPES:
            del shapes[next(iter(shapes))]
        shape = shapes[key] = _Shape(settings.collector)
    if shape.misses.bit_count() <= 1:  # In a loop whose data keeps changing, try ever more rarely.
        most_bytes = seconds * _COPIED_PER_SECOND / (_LATER_GAIN if shape.misses else _FIRST_TIME_GAIN)
        _keep(shape, job, outcome, printed, footprints, min(most_bytes, MOST_BYTES))
    return outcome


def _reuse(job: Job, memory: _Memory, output: Output, footprints: list[Footprint]) -> Outcome | None:
    now = GlobalMemory(job)
    regions = {kept.address: now.region_near(kept.address) for kept in memory.allocations}
    if not all(kept.matches(regions[kept.address]) for kept in memory.allocations) or _share_bytes(now.regions):
        return None
    allocations = {address: region.allocation for address, region in regions.items() if region and region.allocation}
    written: dict[Allocation, Array] = {}
    for kept in memory.allocations:
        if kept.after is not None:
            written[allocations[kept.address]] = data = allocations[kept.address].data
            data[:] = kept.after
    for text in memory.printed:
        output(text)
    for footprint in footprints:
        footprint.replace_with([Touch(allocations[at], span, writes) for at, span, writes in memory.touches])
    memory.used_at = next(_clock)
    return replace(memory.outcome, written=written)


def _share_bytes(regions: list[Region]) -> bool:
    return any(np.may_share_memory(a.data, b.data) for a, b in combinations(regions, 2))


def _keep(
    shape: _Shape, job: Job, outcome: Outcome, printed: list[str], footprints: list[Footprint], most_bytes: float
) -> None:
    assert outcome.memory
    regions, flow = outcome.memory.regions, pointer_flow(job.program)
    touches = [(touch.allocation.address, touch.bytes, touch.writes) for each in footprints for touch in each.touches]
    nbytes = sum(map(len, printed)) + sum(span.members.nbytes for _, span, _ in touches if span.members is not None)
    for region in regions:
        assert region.allocation
        nbytes += region.nbytes * (1 + region.written + (region.allocation.defined is not None))
    if nbytes > most_bytes or len(regions) > _MOST_REGIONS or _share_bytes(regions):
        return
    may_read_any = LOADED in flow.accessed or job.program.polls
    unread = set() if may_read_any else set(job.argument_allocations) - allocations_from(job, flow.read)
    for region in regions:  # Which bytes were defined before the launch is no longer known.
        if (
            region.written
            and region.allocation not in unread
            and region.allocation
            and region.allocation.defined is not None
        ):
            return

    for other in sorted(_holding, key=lambda other: other.memory.used_at if other.memory else 0):
        if kept_bytes() + nbytes <= MOST_BYTES:
            break
        other.memory = None
        _holding.discard(other)
    allocations = [_kept(region, is_read=region.allocation not in unread) for region in regions]
    findings = replace(outcome, written={}, memory=None)
    shape.memory = _Memory(allocations, findings, printed, touches, nbytes, next(_clock))
    _holding.add(shape)


def _kept(region: Region, is_read: bool) -> _Kept:
    assert region.allocation
    data, defined = region.data[0], region.allocation.defined
    before, after = (region.undo.as_it_was(), data.copy()) if region.undo else (data.copy(), None)
    return _Kept(
        region.address, _description(region), before, after, None if defined is None else defined.copy(), is_read
    )
