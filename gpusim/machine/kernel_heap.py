"""The heap that kernels allocate from, with `malloc` and `new`.

The threads that call `malloc` together get their blocks in one new allocation, a *slab*, so that they can still use
them with one NumPy call. Unused bytes surround each block, and no address is given out twice. So an overrun or a
dangling pointer lands on bytes that belong to no live block.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from gpusim.diagnostics import Finding, InputError, Place
from gpusim.machine.address_map import KERNEL_HEAP
from gpusim.machine.allocations import Allocation, ArrayView, MemoryKind, byte_flags
from gpusim.numerics.formats import Array

if TYPE_CHECKING:
    from gpusim.machine.job import Job
    from gpusim.machine.memory import Region

DEFAULT_BYTES = 8 * 2**20
ALIGNMENT = 16
SLAB_GAP = 2**20
_MARGINS = (32, 4096)
"""The unused bytes on each side of a block are as many as it has, within these bounds."""
_MOST_DEAD_SLABS = 4096


@dataclass
class HeapAccount:
    """What a device remembers of its heap, besides the slabs."""

    limit: int = DEFAULT_BYTES
    is_fixed: bool = False
    """Whether a kernel that may allocate has been launched. From then on, the limit cannot change."""
    used: int = 0
    next_address: int = KERNEL_HEAP.start
    dead: deque[Allocation] = field(default_factory=deque)
    """The latest slabs whose blocks have all been freed. They stay in the device's table, to explain a late use."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Slab(ArrayView):
    """The blocks in a slab. It never changes: freeing a block replaces it."""

    starts: Array
    sizes: Array
    is_live: Array
    freed_at: Array
    """For each block, a `Place` or None."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def block_near(self, offset: Array) -> Array:
        """The number of the block that each byte is in, or was most likely meant for."""
        return np.maximum(np.searchsorted(self.starts - _margins(self.sizes), offset, side="right") - 1, 0)

    def element(self, offset: int) -> str:
        return f"byte {offset - self.starts[self.block_near(np.asarray(offset))]:,} of {self.name}"


def _margins(sizes: Array) -> Array:
    return np.asarray(np.clip(_rounded_up(sizes, ALIGNMENT), *_MARGINS))


def _rounded_up(sizes: Array, unit: int) -> Array:
    return np.asarray(sizes + -sizes % unit)


def _charged(sizes: Array) -> Array:
    """What blocks take from the heap. An H100 has a header before each, and hands out multiples of 80 bytes."""
    return _rounded_up(sizes + 16, 80)


def slab_of(region: Region | None) -> Slab | None:
    return view if region and isinstance(view := region.views[0], Slab) else None


class KernelHeap:
    """One run's use of the heap. On the device's own memory it changes that, and can undo the changes."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._account = job.heap if job.in_place else replace(job.heap)
        self._account.is_fixed |= "malloc" in " ".join(job.program.system_calls).lower()
        self._before = job.heap.used, job.heap.next_address
        self._made: list[Allocation] = []
        self._freed_in: dict[Allocation, ArrayView] = {}
        """The slabs in which this run has freed blocks, as they were before."""
        self._refusal = ""
        """Why `malloc` last gave a null pointer."""

    def allocate(self, sizes: Array, alignment: int, place: Place) -> tuple[Allocation | None, Array]:
        """A slab, and the address of a block for each size; or 0, for those that do not fit."""
        addresses, account = np.zeros(len(sizes), np.int64), self._account
        granted = self._grant(sizes, place)
        if not granted.any():
            return None, addresses
        sizes, margins = sizes[granted], _margins(sizes[granted])
        spans = _rounded_up(sizes + margins, alignment) + _rounded_up(margins, alignment)
        starts, nbytes = np.cumsum(spans) - spans + _rounded_up(margins, alignment), int(spans.sum())
        address = account.next_address + -account.next_address % alignment
        account.next_address = address + nbytes + -nbytes % SLAB_GAP + SLAB_GAP
        if account.next_address not in KERNEL_HEAP:
            raise InputError(
                "kernels have called `malloc` too often for the simulator's addresses; allocate less often"
            )
        addresses[granted] = address + starts
        return self._new_slab(address, nbytes, starts, sizes, place), addresses

    def _grant(self, sizes: Array, place: Place) -> Array:
        """Which of the requests fit in the heap. Threads are served in rising order."""
        account = self._account
        room = account.limit * 11 // 12  # The largest block that an H100 gives is about this much of its heap.
        granted = (sizes >= 0) & (sizes <= room)
        charges = np.where(granted, _charged(sizes), 0)
        if account.used + charges.sum() <= room:
            account.used += int(charges.sum())
        else:
            for index, charge in enumerate(charges.tolist()):
                granted[index] &= account.used + charge <= room
                account.used += charge if granted[index] else 0
        if len(refused := sizes[~granted]):
            self._refusal = (
                f"the allocation at {place} gave a null pointer: {int(refused[0]) % 2**64:,} bytes were asked for, "
                f"and the heap of {account.limit:,} had room for {max(room - account.used, 0):,}"
            )
        return np.asarray(granted)

    def _new_slab(self, address: int, nbytes: int, starts: Array, sizes: Array, place: Place) -> Allocation:
        data, name = np.zeros(nbytes, np.uint8), f"a block from {place.brief}"
        is_live, freed_at = np.ones(len(sizes), bool), np.full(len(sizes), None)
        view = Slab(name, data.dtype, data.shape, starts=starts, sizes=sizes, is_live=is_live, freed_at=freed_at)
        slab = Allocation(address, nbytes, MemoryKind.KERNEL_HEAP, view, lambda: data, exposed=True, made_at=place)
        slab.defined = byte_flags(nbytes)
        if self._job.in_place:
            self._job.memory.add(slab)
            self._made.append(slab)
        return slab

    def free(self, region: Region, blocks: Array, place: Place) -> None:
        slab, allocation = slab_of(region), region.allocation
        assert slab and allocation
        is_live, freed_at = slab.is_live.copy(), slab.freed_at.copy()
        is_live[blocks], freed_at[blocks] = False, place
        region.views = (replace(slab, is_live=is_live, freed_at=freed_at),)
        self._account.used -= int(_charged(slab.sizes[blocks]).sum())
        if self._job.in_place:
            self._freed_in.setdefault(allocation, slab)
            allocation.view = region.views[0]

    def explained(self, fault: Finding) -> Finding:
        """A null-pointer fault, with a note on why `malloc` gave that pointer."""
        if not (self._refusal and "null pointer" in fault.message):
            return fault
        help = (
            "check what `malloc` and `new` give; a program can raise `cudaLimitMallocHeapSize` before its first launch"
        )
        return replace(fault, notes=(*fault.notes, self._refusal), help=help)

    def undo(self) -> None:
        self._account.used, self._account.next_address = self._before
        for allocation, view in self._freed_in.items():
            allocation.view = view
        for slab in self._made:
            self._job.memory.remove(slab)

    def commit(self) -> None:
        """The run has ended well, so the bytes of a slab with no live block are never needed again."""
        dead = self._account.dead
        for allocation in self._freed_in:
            if isinstance(allocation.view, Slab) and not allocation.view.is_live.any():
                allocation.contents, allocation.defined = lambda: None, None
                dead.append(allocation)
            if len(dead) > _MOST_DEAD_SLABS:
                self._job.memory.remove(dead.popleft())
