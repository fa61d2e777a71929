"""Copying the memory that a job can reach, so that it can be run again later, any number of times."""

from dataclasses import replace

import numpy as np

from gpusim.analysis.pointers import LOADED, allocations_named_in, pointer_flow
from gpusim.machine.address_map import HEAP
from gpusim.machine.allocations import AddressTable, Allocation
from gpusim.machine.job import Job


def reachable(job: Job) -> list[Allocation]:
    """Its arguments' allocations in order, then its variables, then whatever pointers lead to.

    Memory has no types, so pointers are found as a conservative garbage collector finds them: by their looks.
    """
    found = dict.fromkeys([*job.argument_allocations, *job.variables.values()])
    pointers = {array.parameter for array in job.arrays}
    others = (value for index, value in enumerate(job.parameters) if index not in pointers and len(value) >= 8)
    unscanned = [np.frombuffer(value, np.uint8) for value in others]
    follows_pointers = LOADED in pointer_flow(job.program).accessed
    if follows_pointers and any(allocation.exposed and allocation not in found for allocation in job.memory):
        unscanned += [allocation.data for allocation in found]
    for data in unscanned:  # The list grows on the way.
        for allocation in allocations_named_in(data, job.memory):
            if allocation.exposed and allocation not in found:
                found[allocation] = None
                if follows_pointers:
                    unscanned.append(allocation.data)
    return list(found)


def snapshot(job: Job) -> Job:
    """The copies keep their addresses, so the pointers in them stay right."""
    copies = {allocation: allocation.copy() for allocation in reachable(job)}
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
    )
