"""A launch's memory as numbered buffers, which can be moved to a GPU or into a file, pointers and all."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gpusim.machine.address_map import function_address
from gpusim.machine.allocations import Allocation
from gpusim.machine.job import Job, PlacedArray
from gpusim.numerics.formats import Array
from gpusim.ptx.initialisers import initial_bytes
from gpusim.runtime.arrays import aligned_for, overlapping_groups, span_of
from gpusim.runtime.launch import arrays_after
from gpusim.runtime.snapshot import POINTER_SLACK, reachable


class Extent(NamedTuple):
    """The bytes of an allocation that make one buffer."""

    allocation: Allocation
    span: slice
    arrays: Sequence[PlacedArray]
    """The array arguments that point into it."""

    @property
    def data(self) -> Array:
        return self.allocation.data[self.span]


def allocations_of(job: Job) -> list[Allocation]:
    """One for each buffer: the array arguments' in order, then those that pointers lead to. Variables go by name."""
    only_variables = set(job.variables.values()).difference(job.argument_allocations)
    return [allocation for allocation in reachable(job, POINTER_SLACK) if allocation not in only_variables]


def changed_variables(job: Job) -> dict[str, Allocation]:
    """The module's variables that no longer have their initial value."""

    def address_of(name: str) -> int:
        return job.variables[name].address if name in job.variables else function_address(name)

    return {
        name: allocation
        for name, allocation in job.variables.items()
        if not np.array_equal(allocation.data, initial_bytes(job.program.variables[name], address_of))
    }


def whole_allocations(job: Job) -> list[Extent]:
    return [
        Extent(allocation, slice(0, allocation.nbytes), [a for a in job.arrays if a.allocation is allocation])
        for allocation in allocations_of(job)
    ]


def argument_spans(job: Job) -> list[Extent]:
    """The buffers as release 1.0.0 made them: of a device array's slice, it took only the slice."""
    arrays = [view.of(allocation.data) for _, view, allocation in job.arrays]
    extents = []
    for span, members in overlapping_groups(arrays):
        _, view, allocation = job.arrays[members[0]]
        span, base = aligned_for(span, [arrays[index] for index in members]), span_of(allocation.data).start
        within = slice(span.start - base, span.stop - base) if span else slice(view.offset, view.offset)
        extents.append(Extent(allocation, within, [job.arrays[index] for index in members]))
    return extents


def compared_arrays(job: Job, buffers: Sequence[Array]) -> dict[str, Array]:
    """The array arguments, and whatever else in the buffers the kernel could have written."""
    after = dict(zip(allocations_of(job), buffers))
    arrays = arrays_after(job, after)
    whole = {extent.allocation for extent in argument_spans(job) if len(extent.data) == extent.allocation.nbytes}
    for number, (allocation, data) in enumerate(after.items()):
        if allocation not in whole:
            dtype = allocation.view.dtype if len(data) % allocation.view.dtype.itemsize == 0 else np.dtype(np.uint8)
            arrays[f"the allocation of {allocation.view.name} (buffer {number})"] = data.view(dtype)
    return arrays


class Relocation:
    """Moves the pointers that are stored in some bytes, when their allocations move."""

    def __init__(self, addresses: Mapping[Allocation, int]) -> None:
        self._moves = [(a.address, new, a.nbytes) for a, new in addresses.items() if a.exposed]

    def forwards(self, data: Array) -> Array:
        return _moved(data, self._moves)

    def backwards(self, data: Array) -> Array:
        return _moved(data, [(new, old, nbytes) for old, new, nbytes in self._moves])


def _moved(data: Array, moves: list[tuple[int, int, int]]) -> Array:
    if not moves:
        return data
    result = data.copy()
    before, after = (x[: len(x) // 8 * 8].view(np.int64) for x in (data, result))
    # A GPU puts its allocations side by side, so one address can be inside one and close to another. Each pass
    # overwrites the one before, so they go from the weakest claim on an address to the strongest.
    nearby, up_to_one_past_the_end, inside = (POINTER_SLACK, POINTER_SLACK), (0, 1), (0, 0)
    for below, beyond in (nearby, up_to_one_past_the_end, inside):
        for old, new, nbytes in moves:
            pointers = (before >= old - below) & (before < old + nbytes + beyond)
            after[pointers] = before[pointers] + (new - old)
    return result
