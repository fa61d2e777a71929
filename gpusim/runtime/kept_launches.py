"""What is kept of a launch so that it can be reused: its outcome, and copies of the memory that it could reach."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gpusim.analysis.footprint import Footprint, Touch
from gpusim.analysis.loaded_values import signalling_of
from gpusim.analysis.pointers import LOADED, allocations_from, pointer_flow
from gpusim.machine.allocations import Allocation
from gpusim.machine.global_memory import GlobalMemory
from gpusim.machine.grid import blocks_per_batch
from gpusim.machine.job import Job
from gpusim.machine.memory import Region
from gpusim.numerics.formats import Array
from gpusim.runtime.outcome import Outcome

_MOST_REGIONS = 64
_COMPARED_AT_ONCE = 2**20
_ALIGNMENT = 2**16


def _labels(job: Job) -> dict[int, int]:
    """For the addresses of the arguments that could as well lie elsewhere, small numbers that stand for them.

    A loop may allocate its arrays anew each time. That changes nothing, unless the kernel stores or loads pointers.
    """
    flow, params = pointer_flow(job.program), job.program.entry.function.params
    if LOADED in flow.accessed:
        return {}
    arrays = {params[array.parameter].name for array in job.arrays}
    fixed = allocations_from(job, flow.escaping | (flow.accessed - arrays))
    addresses = sorted(allocation.address for allocation in job.argument_allocations if allocation not in fixed)
    return {address: number for number, address in enumerate(addresses)}


def parameters_of(job: Job) -> Hashable:
    labels, values = _labels(job), list[Hashable](job.parameters)
    for index, view, allocation in job.arrays:
        if (address := allocation.address) in labels:
            values[index] = labels[address], address % _ALIGNMENT, view.offset, job.parameters[index][8:]
    return tuple(values)


def _same(a: Array | None, b: Array | None) -> bool:
    """It stops at the first difference."""
    if a is None or b is None:
        return a is b
    pieces = (slice(start, start + _COMPARED_AT_ONCE) for start in range(0, len(a), _COMPARED_AT_ONCE))
    return len(a) == len(b) and all(np.array_equal(a[piece], b[piece]) for piece in pieces)


def _may_wait_for_stores(job: Job) -> bool:
    """Then the order of lanes depends on whether a store changes what was there, even in an array that nobody reads."""
    program = job.program
    return program.polls and (bool(signalling_of(program).deciding) or job.geometry.blocks > blocks_per_batch(job))


def _share_bytes(regions: list[Region]) -> bool:
    return any(np.may_share_memory(a.data, b.data) for a, b in combinations(regions, 2))


def _allocations(memory: GlobalMemory) -> dict[Allocation, Region]:
    return {region.allocation: region for region in memory.regions if region.allocation}


class _State(NamedTuple):
    data: Array
    defined: Array | None

    def is_that_of(self, allocation: Allocation) -> bool:
        return _same(allocation.defined, self.defined) and _same(allocation.data, self.data)


class _KeptAllocation(NamedTuple):
    description: Hashable
    starts: list[_State]
    """The states from which the launch does the same again."""
    end: _State | None
    """None if nothing was stored to it."""


def _description(allocation: Allocation, region: Region) -> Hashable:
    """All but its bytes that can show in an outcome."""
    return region.nbytes, region.views, region.writable, allocation.made_at


def _keep(allocation: Allocation, region: Region, is_read: bool) -> _KeptAllocation:
    defined = allocation.defined
    now = _State(region.data[0].copy(), None if defined is None else defined.copy())
    if region.undo is None:
        return _KeptAllocation(_description(allocation, region), [now], None)
    # An output that is never read may hold the launch's own results already. Its flags go once they are all set.
    starts = [] if is_read else [now, *([] if defined is None else [_State(now.data, None)])]
    starts.append(_State(region.undo.as_it_was(), region.flags_undo.as_it_was() if region.flags_undo else now.defined))
    return _KeptAllocation(_description(allocation, region), starts, now)


class KeptLaunch:
    """It refers to no allocation, and so keeps none alive."""

    def __init__(
        self,
        job: Job,
        outcome: Outcome,
        printed: list[str],
        touches: list[Touch],
    ) -> None:
        assert outcome.memory
        flow, regions = pointer_flow(job.program), _allocations(outcome.memory)
        may_read_any = LOADED in flow.accessed or _may_wait_for_stores(job)
        unread = set() if may_read_any else set(job.argument_allocations) - allocations_from(job, flow.read)
        labels = {allocation.address: allocation.address for allocation in regions} | _labels(job)
        self._allocations = {
            labels[allocation.address]: _keep(allocation, region, allocation not in unread)
            for allocation, region in regions.items()
        }
        self._touches = [(labels[allocation.address], span, writes) for allocation, span, writes in touches]
        self._outcome, self._printed = replace(outcome, written={}, memory=None), printed

    @staticmethod
    def bytes_needed(memory: GlobalMemory, printed: list[str], touches: list[Touch]) -> float:
        """At most; infinite if the launch cannot be kept."""
        if len(memory.regions) > _MOST_REGIONS or _share_bytes(memory.regions):
            return float("inf")
        copies = (
            region.nbytes * (1 + region.written) * (1 + (allocation.defined is not None))
            for allocation, region in _allocations(memory).items()
        )
        flags = (touch.bytes.members.nbytes for touch in touches if touch.bytes.members is not None)
        return sum(copies) + sum(flags) + sum(map(len, printed))

    def reuse(self, job: Job, output: Callable[[str], object], footprints: list[Footprint]) -> Outcome | None:
        """If memory is as the launch needs it, do all that the launch did."""
        memory, addresses = GlobalMemory(job), {label: address for address, label in _labels(job).items()}
        found: dict[int, Allocation] = {}
        for label, kept in self._allocations.items():
            region = memory.region_near(address := addresses.get(label, label))
            if not (region and region.allocation and region.address == address):
                return None
            allocation = found[label] = region.allocation
            if _description(allocation, region) != kept.description:
                return None
            if not any(start.is_that_of(allocation) for start in kept.starts):
                return None
        if _share_bytes(memory.regions):
            return None

        written = {}
        for label, allocation in found.items():
            if end := self._allocations[label].end:
                written[allocation] = allocation.data
                allocation.data[:] = end.data
                if allocation.defined is not None and end.defined is not None:
                    allocation.defined[:] = end.defined
        for text in self._printed:
            output(text)
        for footprint in footprints:
            footprint.replace_with([Touch(found[label], span, writes) for label, span, writes in self._touches])
        return replace(self._outcome, written=written)
