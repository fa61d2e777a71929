"""The memory that all the blocks of a run share: the device's allocations, and the kernel's parameters."""

from __future__ import annotations

import numpy as np

from gpusim.machine.address_map import DRIVER_TEXTS, PARAMETER_SPACING, PARAMETERS
from gpusim.machine.allocations import AddressTable, Allocation, ArrayView, MemoryKind
from gpusim.machine.cooperative import new_workspace
from gpusim.machine.job import Job
from gpusim.machine.kernel_heap import KernelHeap
from gpusim.machine.memory import Region
from gpusim.machine.undo import Journal, restore
from gpusim.numerics.formats import Array


class GlobalMemory:
    """An allocation gets a region only when the kernel first reaches it, so a launch costs what it touches."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._table: AddressTable[Region] = AddressTable()
        self._regions: dict[Allocation, Region] = {}
        self._journal: Journal = []
        # An array that is passed both as a pointer and in a tensor map goes by the pointer's name.
        arrays = sorted(job.arrays, key=lambda array: len(job.parameters[array.parameter]))
        for allocation in job.argument_allocations:
            self._open(allocation, tuple(array.view for array in arrays if array.allocation is allocation))
        if job.is_cooperative:
            self.add(new_workspace())
        self.heap = KernelHeap(job)
        self._defined_in_snapshot: dict[Allocation, Array] = {}
        self.parameter_addresses: dict[str, int] = {}
        self._parameters: list[Region] = []
        self._texts: dict[str, int] = {}

    def start(self, job: Job) -> None:
        """Put a grid's parameters in place. The grids that it launches follow it in this same memory."""
        while self._parameters:
            self._table.remove(self._parameters.pop())
        for number, (param, value) in enumerate(zip(job.program.entry.function.params, job.parameters)):
            address = self.parameter_addresses[param.name] = PARAMETERS + number * PARAMETER_SPACING
            data, view = np.frombuffer(value, np.uint8), job.program.view_of(param, len(value))
            self._parameters.append(Region("param", address, len(data), data[None], (view,), writable=False))
            self._table.add(self._parameters[-1])

    def add(self, allocation: Allocation) -> None:
        self._open(allocation, (allocation.view,))

    def constant_text(self, text: str) -> int:
        """The address of a C string that the driver gives a kernel."""
        if text not in self._texts:
            address = self._texts[text] = DRIVER_TEXTS + len(self._texts) * PARAMETER_SPACING
            data = np.frombuffer(text.encode() + b"\0", np.uint8)
            view = ArrayView("an error's text", data.dtype, data.shape)
            self.add(Allocation(address, len(data), MemoryKind.DRIVER, view, lambda: data, writable=False))
        return self._texts[text]

    def _open(self, allocation: Allocation, views: tuple[ArrayView, ...]) -> None:
        """A freed allocation has no bytes, so every access to it faults."""
        data, writable = allocation.data, self._job.may_store_to(allocation)
        region = Region(allocation.space, allocation.address, len(data), data[None], views, None, writable)
        region.allocation, region.journal = allocation, self._journal if self._job.in_place else None
        self._regions[allocation] = region
        self._table.add(region)

    def region_near(self, address: int) -> Region | None:
        if region := self._table.holding(address):
            return region
        allocation = self._job.memory.nearest(address)
        if allocation is None:
            return self._table.nearest(address)
        if allocation not in self._regions:
            self.add(allocation)
        return self._regions[allocation]

    def defined_flags(self, region: Region) -> Array | None:
        """Which of its bytes have been written. A run must leave a snapshot as it is, so it works on a copy."""
        allocation = region.allocation
        if allocation is None or allocation.defined is None:
            return None
        if self._job.in_place:
            return allocation.defined
        if allocation not in self._defined_in_snapshot:
            self._defined_in_snapshot[allocation] = allocation.defined.copy()
        return self._defined_in_snapshot[allocation]

    @property
    def regions(self) -> list[Region]:
        """Of the arguments, and of the other allocations that the kernel has reached."""
        return list(self._regions.values())

    @property
    def written(self) -> dict[Allocation, Array]:
        """The bytes of each allocation that was stored to."""
        return {allocation: region.data[0] for allocation, region in self._regions.items() if region.written}

    def undo(self) -> None:
        restore(self._journal)
        self.heap.undo()
