"""The work of one call of cuBLAS or cuRAND. NumPy does it, but it is ordered and checked as a kernel would be."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from gpusim.analysis.footprint import ByteSet, Touch
from gpusim.diagnostics import Finding, KernelError, plural
from gpusim.machine.allocations import Allocation, MemoryKind
from gpusim.numerics.formats import Array, DType
from gpusim.programs.call_sites import CallSite
from gpusim.programs.host_program import HostProgram
from gpusim.programs.queues import NodeType
from gpusim.runtime.execution import report, report_fault
from gpusim.runtime.schedule import CALL_US, Task
from gpusim.runtime.streams import Stream
from gpusim.runtime.tasks import library_kernel


class DeviceLost(Exception):
    """A kernel has faulted earlier. That has been reported, so the call only gives its status."""


def check_device_works(program: HostProgram) -> None:
    if program.failures.sticky:
        raise DeviceLost


def library_faulted(program: HostProgram, error: KernelError) -> None:
    report_fault(error.finding)
    program.kernel_faulted(error.finding)


@dataclass(frozen=True)
class Operand:
    """An array that a call is given a pointer to. It has at least one element."""

    name: str
    """Its parameter's, in NVIDIA's manual."""
    pointer: int
    dtype: DType
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    """In elements."""
    first: int = 0
    """How many elements lie between the pointer and element 0."""
    layout: str = ""
    """How the call's arguments describe it, as in "3 rows and 4 columns"."""

    @property
    def span(self) -> range:
        """The addresses from its lowest byte to its highest."""
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides)]
        lowest = self.first + sum(reach for reach in reaches if reach < 0)
        highest = self.first + sum(reach for reach in reaches if reach > 0)
        return range(self.pointer + lowest * self.dtype.itemsize, self.pointer + (highest + 1) * self.dtype.itemsize)

    @property
    def is_dense(self) -> bool:
        """Whether it has every byte of its span."""
        steps = sorted((abs(stride), extent) for extent, stride in zip(self.shape, self.strides) if extent > 1)
        return all(stride == prod(extent for _, extent in steps[:axis]) for axis, (stride, _) in enumerate(steps))

    def bytes_in(self, flat: Array, address: int) -> Array:
        """Its part of some bytes that start at `address`, or of their flags, as (*shape, bytes of an element)."""
        size = self.dtype.itemsize
        strides = (*(stride * size for stride in self.strides), 1)
        return np.ndarray((*self.shape, size), flat.dtype, flat, self.pointer + self.first * size - address, strides)

    def values_in(self, data: Array, address: int) -> Array:
        return self.bytes_in(data, address).view(self.dtype)[..., 0]


class LibraryWork:
    """Its reads and writes raise KernelError where the library's kernel would fault."""

    def __init__(self, program: HostProgram, site: CallSite) -> None:
        self._program, self._site = program, site
        self._used: dict[tuple[Allocation, bool], list[Operand]] = defaultdict(list)
        """By allocation, and by whether they are written."""
        self.seconds_at_peak = 0.0
        """What its arithmetic would take at the GPU's peak rate."""
        self.host_us = CALL_US

    def read(self, operand: Operand) -> Array:
        if (allocation := self.locate(operand, "reads")) is None:
            return operand.values_in(self._host_bytes(operand), operand.span.start)
        self._used[allocation, False].append(operand)
        self._check_defined(operand, allocation)
        return operand.values_in(allocation.data, allocation.address).copy()

    def write(self, operand: Operand, values: Array) -> None:
        if any(extent > 1 and stride == 0 for extent, stride in zip(operand.shape, operand.strides)):
            self.race(f"writes several results to one element of `{operand.name}`", "an output's stride must not be 0")
        if (allocation := self.locate(operand, "writes")) is None:
            data = self._host_bytes(operand)
            operand.values_in(data, operand.span.start)[...] = values
            self._program.memory.write(operand.span.start, data.tobytes())
            return
        self._used[allocation, True].append(operand)
        operand.values_in(allocation.data, allocation.address)[...] = values
        if operand.is_dense and len(operand.span) == allocation.nbytes:
            allocation.defined = None
        elif allocation.defined is not None:
            operand.bytes_in(allocation.defined, allocation.address)[...] = True

    def race(self, what: str, help: str) -> None:
        if self._program.checks:
            note = "on a GPU, the result depends on the order of the library's threads"
            report(Finding("race", f"`{self._site.name}` {what}", self._site.labels(), (note,), help))

    def _host_bytes(self, operand: Operand) -> Array:
        return np.frombuffer(self._program.memory.read(operand.span.start, len(operand.span)), np.uint8).copy()

    def locate(self, operand: Operand, verb: str) -> Allocation | None:
        """The allocation that holds all of it; None if it is in host memory that `cudaHostRegister` has pinned."""
        memory, span = self._program.memory, operand.span
        start = f"`{self._site.name}` {verb} its `{operand.name}`"
        if not operand.pointer:
            raise self._fault("out-of-bounds", f"{start} through a null pointer", "allocate it first")
        if registration := memory.registration_at(operand.pointer):
            allocation, room, name, notes = None, registration[0], "the registered memory", []
        elif allocation := memory.allocation_at(operand.pointer):
            room = range(allocation.address, allocation.address + allocation.nbytes)
            name, notes = f"`{allocation.view.name}`", allocation.origin
        else:
            help = "allocate it with `cudaMalloc`, copy the data there, and pass that pointer"
            if not operand.shape:
                help = "with CUBLAS_POINTER_MODE_DEVICE, scalars and results must be in device memory too"
            raise self._fault("host-pointer", f"{start} through a pointer to the host's memory", help)
        if allocation and not memory.is_live(allocation):
            raise self._fault("use-after-free", f"{start} in {name}, which has been freed", "free it later", *notes)
        if span.start < room.start or span.stop > room.stop:
            wanted = f"bytes {span.start - room.start:,} to {span.stop - room.start - 1:,}"
            message = f"{start} in {wanted} of {name}, which has only {plural(len(room), 'byte')}"
            layout = f"`{operand.name}` is given as {operand.layout or 'one element'}"
            layout += f"; an element has {plural(operand.dtype.itemsize, 'byte')}"
            help = "check the call's sizes, and that the allocation's size is in bytes"
            raise self._fault("out-of-bounds", message, help, layout, *notes)
        if operand.pointer % operand.dtype.itemsize:
            message = f"{start} at an address that is no multiple of {operand.dtype.itemsize}"
            raise self._fault("misaligned", message, "offset the pointer by whole elements", *notes)
        return allocation

    def _fault(self, kind: str, message: str, help: str, *notes: str) -> KernelError:
        return KernelError(Finding(kind, message, self._site.labels(), notes, help))

    def _check_defined(self, operand: Operand, allocation: Allocation) -> None:
        if allocation.defined is None or not self._program.checks:
            return
        flags = operand.bytes_in(allocation.defined, allocation.address)
        if flags.all():
            return
        unwritten = ~flags.all(axis=-1)
        index = np.unravel_index(int(unwritten.argmax()), operand.shape)
        position = (operand.pointer - allocation.address) // operand.dtype.itemsize + operand.first
        position += sum(int(at) * stride for at, stride in zip(index, operand.strides))
        count, example = plural(int(unwritten.sum()), "element"), f"{allocation.view.name}[{position}]"
        message = f"`{self._site.name}` reads {count} of its `{operand.name}` that nothing wrote, such as `{example}`"
        help = "copy the data there first; an output that is scaled by `beta` is read too, unless `beta` is 0"
        report(Finding("undefined-value", message, self._site.labels(), tuple(allocation.origin), help))

    def task(self) -> Task:
        remark = "a library call's time is that of moving its operands once, or of its arithmetic at 80% of the peak"
        self._program.device.streams.schedule.remark(remark)
        nbytes = sum(prod(each.shape) * each.dtype.itemsize for used in self._used.values() for each in used)
        return library_kernel(self._program.gpu, nbytes, self.seconds_at_peak, self.host_us)

    @property
    def touches(self) -> list[Touch]:
        return [
            Touch(allocation, _bytes_of(used, allocation), writes) for (allocation, writes), used in self._used.items()
        ]


def _bytes_of(operands: list[Operand], allocation: Allocation) -> ByteSet:
    start, stop = min(operand.span.start for operand in operands), max(operand.span.stop for operand in operands)
    members = None
    if len(operands) > 1 or not operands[0].is_dense:
        members = np.zeros(stop - start, bool)
        for operand in operands:
            operand.bytes_in(members, start)[...] = True
    return ByteSet(start - allocation.address, stop - allocation.address, members)


def submit(program: HostProgram, stream: Stream, compute: Callable[[LibraryWork], None]) -> None:
    """Like a launch, this neither waits nor fails: the program hears of a fault when it next waits."""
    check_device_works(program)
    site = program.site

    def action(on: Stream) -> None:
        if program.failures.fault_in_flight:  # A GPU runs nothing more after a fault.
            return
        work = LibraryWork(program, site)
        try:
            with np.errstate(all="ignore"):
                compute(work)
        except KernelError as error:
            library_faulted(program, error)
        else:
            program.issue(on, f"`{site.name}`", site, work.touches if program.checks else [], work.task)

    program.submit(stream, NodeType.KERNEL, action)


def check_on_host(program: HostProgram, name: str, pointer: int, help: str) -> None:
    """For a pointer that the library's host code follows. With device memory, that crashes the program."""
    allocation = program.memory.allocation_at(pointer)
    if allocation and allocation.kind is MemoryKind.DEVICE:
        message = (
            f"`{program.site.name}` uses its `{name}` on the host, but `{allocation.view.name}` is in device memory"
        )
        raise KernelError(Finding("device-pointer", message, program.site.labels(), tuple(allocation.origin), help))
