"""One launch by a program: giving its pointers the user's names and types, running it, and explaining its findings."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gpusim.analysis.footprint import Footprint
from gpusim.diagnostics import Finding, KernelError, Label
from gpusim.machine.allocations import Allocation, ArrayView, MemoryKind
from gpusim.machine.job import Job
from gpusim.machine.lanes import Geometry
from gpusim.programs.call_sites import CallSite
from gpusim.programs.host_program import HostProgram
from gpusim.programs.modules import ProgramKernel
from gpusim.ptx.debug_info import DeclaredName, DeclaredType
from gpusim.ptx.types import DTYPES
from gpusim.runtime import context
from gpusim.runtime.arrays import Named
from gpusim.runtime.outcome import Outcome
from gpusim.runtime.streams import Stream

_POINTER_BYTES = 8
_MOST_RECENT_JOBS = 16


def _word(value: bytes, offset: int = 0) -> int:
    return int.from_bytes(value[offset : offset + _POINTER_BYTES], "little")


def _view(name: str, type: DeclaredType | None, nbytes: int) -> ArrayView:
    """As many whole objects of the type pointed to as fit. Where none does, or there is no type, bytes."""
    dtype, shape = (DTYPES[type.element], type.shape) if type and 0 not in type.shape else (DTYPES["b8"], ())
    count = nbytes // (dtype.itemsize * math.prod(shape))
    return ArrayView(name, dtype, (count, *shape)) if count else ArrayView(name, DTYPES["b8"], (nbytes,))


@dataclass
class KernelLaunch:
    program: HostProgram
    site: CallSite
    kernel: ProgramKernel
    geometry: Geometry
    shared_bytes: int
    values: list[bytes]
    """Each parameter's bytes."""
    is_cooperative: bool

    def run(self, stream: Stream) -> None:
        program, memory = self.program, self.program.memory
        if program.failures.fault_in_flight:  # A GPU runs nothing more after a fault.
            return
        values, registered = self._with_registered_memory()
        for span, copy in registered:
            memory.copy_from_host(copy, 0, span.start, len(span))
        job = self._job(values)

        settings, printed = context.current(), list[str]()
        footprint = Footprint() if settings.check and self._could_overlap(stream) else None
        observers = (*settings.observers, footprint) if footprint else settings.observers
        # A library's own kernels use tricks that no check could tell from mistakes, and users cannot change them.
        check = settings.check and not self.kernel.is_librarys
        unchecked_as = "the kernels inside Thrust and CUB" if settings.check else settings.unchecked_as
        changes = context.changed(observers=observers, check=check, unchecked_as=unchecked_as, output=printed.append)
        try:
            with program.simulating(), changes:
                written = program.device.launch(job, stream, self._review).written
        except KernelError as error:
            if settings.collector is None:
                raise
            program.kernel_faulted(error.finding)
        else:
            for span, copy in registered:
                if copy in written:
                    memory.copy_to_host(span.start, copy, 0, len(span))
            if footprint:
                program.in_flight.add(stream.latest, f"`{self.kernel.name}`", self.site, footprint.touches)
            elif settings.check:
                program.in_flight.unwatched = stream.latest
        program.unprinted += [(stream.latest, self.site, text) for text in printed]

    def _job(self, values: list[bytes]) -> Job:
        """A loop's launches mostly differ only in their numbers. Then their pointers are looked up just once."""
        device, known = self.program.device, self.kernel.recent_jobs
        pointers = [value for value, may_point in zip(values, self.kernel.may_point) if may_point]
        key = self.geometry, self.shared_bytes, self.is_cooperative, device.heap.addresses.changes, *pointers
        job, views = known.get(key) or (None, self._allocation_views())
        for allocation, view in views:
            allocation.view = view
        if job is None:
            arguments = [self._argument(index, value) for index, value in enumerate(values)]
            job = device.job(self.kernel.loaded, self.geometry, self.shared_bytes, arguments, self.is_cooperative)
            if len(known) >= _MOST_RECENT_JOBS:
                known.clear()
            known[key] = job, views
        limits = device.kernel_heap, device.max_pending_launches
        if job.parameters == tuple(values) and job.heap is limits[0] and job.max_pending_launches == limits[1]:
            return job
        return replace(job, parameters=tuple(values), heap=limits[0], max_pending_launches=limits[1])

    def _could_overlap(self, stream: Stream) -> bool:
        """The default stream overlaps only with an independent stream, or with the host's use of managed memory."""
        program = self.program
        is_default = stream is program.device.streams.default
        return not is_default or program.has_independent_streams or program.memory.has_host_visible

    def _with_registered_memory(self) -> tuple[list[bytes], list[tuple[range, Allocation]]]:
        """Pointers into registered host memory are turned to its copy on the device."""
        values, used = list(self.values), {}
        for index, value in enumerate(values) if self.program.memory.registered else ():
            if len(value) == _POINTER_BYTES and (found := self.program.memory.registration_at(_word(value))):
                span, used[span] = found
                values[index] = (used[span].address + _word(value) - span.start).to_bytes(_POINTER_BYTES, "little")
        return values, list(used.items())

    def _pointers(self) -> Iterator[tuple[DeclaredName, int]]:
        """Each pointer among the arguments, those in structs too, with its value."""
        for declared, value in zip(self.kernel.parameters, self.values):
            if declared and declared.type.is_pointer:
                yield declared, _word(value)
            for offset, member in declared.type.pointer_members if declared else ():
                # One of PyTorch's accessors is indexed as an array is, so it goes by its own name.
                name = f"{declared and declared.name}.{member.name}".removesuffix(".data_")
                yield DeclaredName(name, member.type), _word(value, offset)

    def _allocation_views(self) -> list[tuple[Allocation, ArrayView]]:
        """`cudaMalloc` knows no type. An allocation takes that of the latest pointer through which a kernel got it."""
        memory, views = self.program.memory, []
        for declared, address in self._pointers():
            allocation = memory.allocation_at(address)
            if allocation and allocation.kind is not MemoryKind.VARIABLE and memory.is_live(allocation):
                name = allocation.host_name or declared.name
                views.append((allocation, _view(name, declared.type, allocation.nbytes)))
        return views

    def _argument(self, index: int, value: bytes) -> bytes | Named:
        """A pointer becomes an array with the parameter's name, which runs to the end of the allocation."""
        declared, memory = self.kernel.parameters[index], self.program.memory
        is_pointer = declared.type.is_pointer if declared else len(value) == _POINTER_BYTES
        allocation = memory.allocation_at(_word(value)) if is_pointer else None
        if allocation is None or not memory.is_live(allocation) or allocation.space != "global":
            return value
        offset = _word(value) - allocation.address
        if not 0 <= offset < allocation.nbytes:
            return value
        name = declared.name if declared and declared.name else allocation.view.name
        view = _view(name, declared.type if declared else None, allocation.nbytes - offset)
        return Named(name, replace(view, offset=offset).of(memory.bytes_of(allocation)))

    def _review(self, outcome: Outcome) -> None:
        outcome.hazards = [self._with_launch(finding) for finding in outcome.hazards]
        if outcome.fault:
            outcome.fault = self._with_launch(self._explained(outcome.fault))

    def _with_launch(self, finding: Finding) -> Finding:
        place = self.site.place
        if place is None:
            return finding
        if self.kernel.is_librarys and all(label.place.file.endswith(".ptx") for label in finding.labels):
            return replace(finding, labels=(Label(place, f"in `{self.kernel.name}`, which this launches"),))
        grid, block = (_dim3(shape) for shape in (self.geometry.grid, self.geometry.block))
        launch = f"launched at {place}, as {self.kernel.name}<<<{grid}, {block}>>>"
        return replace(finding, notes=(*finding.notes, launch, *self.program.caller_notes()))

    def _explained(self, fault: Finding) -> Finding:
        """The machine knows only that an address is bad. The host's side often shows why."""
        memory = self.program.memory
        if fault.kind == "deadlock" and (memory.has_host_visible or memory.registered):
            note = "here a kernel runs to its end when it is launched, so it cannot wait for the host"
            return replace(fault, notes=(*fault.notes, note))
        if fault.address is None:
            return fault
        allocation = self.program.device.heap.addresses.table.nearest(fault.address)
        if allocation is None:
            return self._as_host_pointer(fault, fault.address)
        made = backing.site if (backing := self.program.memory.backings.get(allocation)) else None
        size = made.argument(1, "sizeof") if made else "sizeof"
        is_a_count = any(len(value) in (4, 8) and _word(value) == allocation.nbytes for value in self.values)
        if "sizeof" not in size and is_a_count and allocation.view.dtype.itemsize > 1:
            return replace(
                fault, help=f"the allocation's size is in bytes, but `{size}` looks like a count: add a `sizeof`"
            )
        return fault

    def _as_host_pointer(self, fault: Finding, address: int) -> Finding:
        mapping = next((span for span in _mappings(self.program.pid) if address in span), None)
        if mapping is None:
            return fault
        pointers = [(pointer, f"`{declared.name}`") for declared, pointer in self._pointers()]
        pointers += [
            (_word(value), f"parameter {number}")
            for number, (declared, value) in enumerate(zip(self.kernel.parameters, self.values), 1)
            if declared is None and len(value) == _POINTER_BYTES
        ]
        given = [pair for pair in pointers if pair[0] in mapping]
        below = [pair for pair in given if pair[0] <= address]
        who = re.match(r".*? (reads|writes|updates)", fault.message)
        start = who[0] if who else "a thread uses"
        if given:
            pointer, name = max(below or given)
            what, help = self.program.host_memory_at(pointer)
            message = f"{start} through {name}, which points to {what}"
        else:
            message = f"{start} through a pointer that it found in memory, and that points to the host's memory"
            help = "a struct's pointers are copied as they are: allocate what they point to on the device too"
        return replace(fault, kind="host-pointer", message=message, help=help)


def _dim3(shape: tuple[int, int, int]) -> str:
    x, y, z = shape
    return str(x) if y == z == 1 else f"({x}, {y})" if z == 1 else str(shape)


def _mappings(pid: int) -> list[range]:
    """The addresses that a process has memory at."""
    try:
        lines = Path(f"/proc/{pid}/maps").read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return []
    return [range(*(int(end, 16) for end in line.split()[0].split("-"))) for line in lines]
