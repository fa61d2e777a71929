"""Copying the memory that a job can reach, so that it can be run again later, any number of times."""

import weakref
from dataclasses import replace

import numpy as np

from gpusim.analysis.pointers import LOADED, allocations_from, allocations_named_in, pointer_flow
from gpusim.machine.address_map import HEAP, REACH
from gpusim.machine.allocations import AddressTable, Allocation
from gpusim.machine.job import Job
from gpusim.runtime import computer_memory
from gpusim.runtime.frozen import FrozenBytes

POINTER_SLACK = 4096
"""How far outside its allocation a stored pointer may point, and still be told from ordinary data."""

_latest_copies: weakref.WeakKeyDictionary[Allocation, weakref.ref[FrozenBytes]] = weakref.WeakKeyDictionary()


def reachable(job: Job, within: int) -> list[Allocation]:
    """Its arguments' allocations in order, then its variables, then whatever pointers lead to.

    Memory has no types, so pointers are found as a conservative garbage collector finds them: by their looks. A word
    counts if it is `within` so many bytes of an allocation.
    """
    found = dict.fromkeys([*job.argument_allocations, *job.variables.values()])
    if not any(allocation.exposed and allocation not in found for allocation in job.memory):
        return list(found)
    pointers = {array.parameter for array in job.arrays}
    others = (value for index, value in enumerate(job.parameters) if index not in pointers and len(value) >= 8)
    unscanned = [*(np.frombuffer(value, np.uint8) for value in others), *(allocation.data for allocation in found)]
    for data in unscanned:  # The list grows on the way.
        for allocation in allocations_named_in(data, job.memory, within):
            if allocation.exposed and allocation not in found:
                found[allocation] = None
                unscanned.append(allocation.data)
    return list(found)


def snapshot(job: Job) -> Job:
    """The copies keep their addresses, so the pointers in them stay right."""
    # A pointer that the kernel follows may be far astray. One that it only copies matters too, to a recording.
    accessed = pointer_flow(job.program).accessed
    needed = {*reachable(job, REACH if LOADED in accessed else POINTER_SLACK), *allocations_from(job, accessed)}
    # Each byte has a flag too. Later copies share the pages of the first.
    new_bytes = sum(2 * allocation.nbytes for allocation in needed if allocation not in _latest_copies)
    computer_memory.require(new_bytes, "a copy of the launch's arrays")
    copies = {allocation: _copy(allocation) for allocation in needed}
    memory: AddressTable[Allocation] = AddressTable()
    for copy in copies.values():
        if copy.address in HEAP:
            memory.add(copy)
    return replace(
        job,
        arrays=tuple(array._replace(allocation=copies[array.allocation]) for array in job.arrays),
        variables={name: copies[allocation] for name, allocation in job.variables.items()},
        memory=memory,
        in_place=False,
        heap=replace(job.heap),
    )


def _copy(allocation: Allocation) -> Allocation:
    """One at the same address, whose bytes stay as they are now."""
    data = allocation.contents()
    if data is None:
        return replace(allocation, contents=lambda: None)
    latest = _latest_copies.get(allocation)
    frozen = FrozenBytes(data, latest() if latest else None)
    _latest_copies[allocation] = weakref.ref(frozen)
    defined = None if allocation.defined is None else allocation.defined.copy()
    return replace(allocation, contents=frozen.read, defined=defined)
