"""Where a kernel's pointers can go, judged from its code alone: a flow-insensitive points-to analysis.

The race check uses it to skip arrays that are only read. The device uses it to know whose addresses may be in memory.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gpusim.analysis.caching import once_per_program
from gpusim.machine.address_map import HEAP, REACH
from gpusim.machine.allocations import AddressTable, Allocation, MemoryKind
from gpusim.machine.decode import Op
from gpusim.machine.job import Job
from gpusim.machine.memory import Region
from gpusim.machine.program import Program
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control, Operation

LOADED = "*"
"""The origin of a value that was loaded from memory. It could be any address that was ever stored."""
_WORDS_AT_ONCE = 1 << 20


@dataclass
class PointerFlow:
    """Sets of origins. A value's origins are the parameters and variables that it was computed from, or LOADED."""

    accessed: set[str] = field(default_factory=set)
    """Of the addresses of all loads and stores."""
    read: set[str] = field(default_factory=set)
    """Of the addresses of loads and atomics."""
    written: set[str] = field(default_factory=set)
    """Of the addresses of stores."""
    escaping: set[str] = field(default_factory=set)
    """Of the values that are stored, or passed to a function."""


@once_per_program
def pointer_flow(program: Program) -> PointerFlow:
    """Spread origins through the kernel's registers until nothing changes. Device functions are not looked into."""
    entry, flow = program.entry, PointerFlow()
    parameters = {param.name for param in entry.function.params}
    origins = {slot: {symbol.name} for symbol, (slot, _) in entry.symbols.items()}
    changed = True
    while changed:
        changed = False
        for op in entry.ops:
            if op.effects.is_pure:
                result = set().union(*[origins[slot] for slot, _ in op.sources if slot in origins])
            else:
                result = _through(op, [origins.get(slot, set()) for slot, _ in op.sources], parameters, flow)
            for slot in op.targets:
                if not result <= origins.setdefault(slot, set()):
                    origins[slot] |= result
                    changed = True
    if len(program.routines) > 1:  # A device function gets its pointers through memory, and may do anything with them.
        flow.written.add(LOADED)
        flow.accessed.add(LOADED)
    return flow


def _through(op: Op, inputs: list[set[str]], parameters: set[str], flow: PointerFlow) -> set[str]:
    """Note what an instruction does with its inputs, and return the origins of its results."""
    effects = op.effects
    if effects.control is Control.CALL:
        flow.escaping.update(*inputs)
        flow.accessed.add(LOADED)
        return {LOADED}
    if not effects.touches_memory:
        return set().union(*inputs)
    address = set().union(*(inputs[index] for index in op.address_sources))
    flow.accessed |= address
    if effects.operation is Operation.SURFACE and effects.stores_to:  # Its operand leads only to the descriptor.
        flow.written.add(LOADED)
    if effects.tensor_map:  # The map may lie in memory, and so may the address of its tensor.
        flow.accessed.add(LOADED)
        flow.written.update([LOADED] if effects.stores_to == effects.tensor_map else [])
    if effects.space != "param":
        flow.read.update(*(inputs[index] for index in op.sources_of(effects.loads_from)))
    flow.written.update(*(inputs[index] for index in op.sources_of(effects.stores_to)))
    flow.escaping.update(*(inputs[index] for index in op.sources_of(effects.stored)))
    if effects.space == "param" and address & parameters:
        return address
    return {LOADED}


def allocations_named_in(data: Array, table: AddressTable[Allocation], within: int = REACH) -> Iterator[Allocation]:
    """Those that the aligned 64-bit words of `data` point into, taking anything that looks like a pointer for one."""
    words = data[: len(data) // 8 * 8].view(np.int64)
    for start in range(0, len(words), _WORDS_AT_ONCE):
        part = words[start : start + _WORDS_AT_ONCE]
        addresses = np.unique(part[(part >= HEAP.start) & (part < HEAP.stop)])
        while len(addresses):
            allocation = table.nearest(int(addresses[0]), within)
            if allocation:
                yield allocation
            done = max(allocation.address + allocation.nbytes if allocation else 0, int(addresses[0]))
            addresses = addresses[np.searchsorted(addresses, done, side="right") :]


def allocations_from(job: Job, origins: set[str]) -> set[Allocation]:
    """What the parameters and variables among `origins` point to. A struct may hold any number of pointers."""
    found = {allocation for name, allocation in job.variables.items() if name in origins}
    arrays = {array.parameter: array.allocation for array in job.arrays}
    for index, (param, value) in enumerate(zip(job.program.entry.function.params, job.parameters)):
        if param.name not in origins:
            continue
        if index in arrays:
            found.add(arrays[index])
        elif len(value) >= 8:
            found.update(allocations_named_in(np.frombuffer(value, np.uint8), job.memory))
    return found


class MaybeWritten:
    """The global memory that some store of a job might reach. Ask it with `region in maybe_written`."""

    def __init__(self, job: Job) -> None:
        flow = pointer_flow(job.program)
        self._directly = allocations_from(job, flow.written)
        self._through_loaded_pointers = LOADED in flow.written
        if self._through_loaded_pointers:
            self._directly |= allocations_from(job, flow.escaping)

    def __contains__(self, region: Region) -> bool:
        allocation = region.allocation
        if allocation is None or not region.writable:
            return False
        if allocation.kind in (MemoryKind.KERNEL_HEAP, MemoryKind.DRIVER):  # No argument need lead to these.
            return True
        return allocation in self._directly or (self._through_loaded_pointers and allocation.exposed)

    def add(self, region: Region) -> None:
        assert region.allocation
        self._directly.add(region.allocation)
