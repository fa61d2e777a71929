"""The life of the process: registering its device code as it starts, its faults, and its exit."""

from __future__ import annotations

import signal
from collections import defaultdict
from dataclasses import replace
from enum import IntEnum

from gpusim.diagnostics import Finding, InputError, Label, Place, plural
from gpusim.machine.allocations import Allocation, MemoryKind
from gpusim.programs import fatbin
from gpusim.programs.calls import Long, Pointer, call_without_context
from gpusim.programs.crashes import crash
from gpusim.programs.cuda_arrays import CudaArray
from gpusim.programs.failures import CudaError
from gpusim.programs.host_program import HostProgram
from gpusim.programs.modules import ProgramKernel, ProgramModule
from gpusim.programs.program_memory import element_at
from gpusim.runtime.execution import note_unchecked, report

_MOST_LEAKS_SHOWN = 4
_NULL_PAGE = 1 << 16
_REFUSED = 2
"""The exit status for what is not modelled."""


class AfterFault(IntEnum):
    CRASH, RETRY, STOP = range(3)


class ForkedUse(IntEnum):
    """Whether a process that the program forked has called CUDA, and whether its parent had by then."""

    NOT_USED, USED_AFTER_PARENT, USED_FIRST = range(3)


def _embedded_ptx(program: HostProgram, wrapper: Pointer) -> str:
    try:
        _, address = program.memory.get(wrapper, "QQ")
        size = fatbin.size_of(program.memory.read(address, fatbin.HEADER.size))
        return fatbin.ptx_in(program.memory.read(address, size))
    except CudaError:
        raise InputError(fatbin.DAMAGED) from None


@call_without_context
def __cudaRegisterFatBinary(program: HostProgram, wrapper: Pointer) -> int:
    return program.new_handle(ProgramModule(_embedded_ptx(program, wrapper)))


@call_without_context
def gpusimRegisterRelocatableBinary(program: HostProgram, wrapper: Pointer) -> int:
    program.relocatable.add(_embedded_ptx(program, wrapper))
    return program.handle_of(program.relocatable)


@call_without_context
def __cudaRegisterFunction(program: HostProgram, module: Pointer, stub: Pointer, _: Pointer, symbol: Pointer) -> None:
    """It has more parameters, which nothing uses."""
    owner = program.named_by(module, ProgramModule, "module")
    program.kernels[stub] = ProgramKernel(owner, program.memory.string(symbol))


@call_without_context
def gpusimHostFault(program: HostProgram, address: Pointer, is_in_stack: Long) -> int:
    """The host has touched memory that it may not."""
    memory, site = program.memory, program.site
    allocation = memory.allocation_at(address)
    if allocation is None:
        pointer = "a null pointer" if address < _NULL_PAGE else f"address {address:#x}"
        fault = crash(signal.SIGSEGV, site.labels())
        if is_in_stack:
            help = "allocate large arrays with `malloc` or `std::vector`, and check that each recursion ends"
            _report_crash(program, replace(fault, message="the host code overflows its stack", help=help))
        else:
            _report_crash(program, replace(fault, message=f"{fault.message}, at {pointer}"))
        return AfterFault.CRASH
    offset = address - allocation.address
    if memory.is_host_visible(allocation) and program.in_flight.is_protecting(allocation, offset):
        program.in_flight.host_touches(allocation, offset, site)
        return AfterFault.RETRY
    kind, problem, help = _host_mistake(program, allocation)
    message = f"the host uses {element_at(allocation, offset)}, but `{allocation.view.name}` {problem}"
    program.host_faulted(Finding(kind, message, site.labels(), tuple(allocation.origin), help))
    return AfterFault.STOP


@call_without_context
def gpusimHostCrash(program: HostProgram, number: Long) -> None:
    _report_crash(program, crash(number, program.site.labels()))


def _report_crash(program: HostProgram, fault: Finding) -> None:
    program.has_crashed = True
    program.host_faulted(fault)


def _host_mistake(program: HostProgram, allocation: Allocation) -> tuple[str, str, str]:
    if allocation.kind is MemoryKind.KERNEL_HEAP:
        return "device-pointer", "is on the device", "let a kernel copy it to memory from `cudaMallocManaged`"
    if not program.memory.is_live(allocation) and allocation.kind is not MemoryKind.VARIABLE:
        return "use-after-free", "has been freed", "free it only after its last use"
    if program.memory.is_host_visible(allocation):
        return "out-of-bounds", f"has only {plural(allocation.nbytes, 'byte')}", "check the index, and the size"
    return "device-pointer", "is in device memory, which only kernels can use", program.help_for_device_pointer


@call_without_context
def gpusimExit(program: HostProgram, status: Long, forked_use: Long) -> int:
    """The very last thing that the program does, after its own destructors."""
    program.failures.finish()
    for _, site, text in program.unprinted[:1]:
        message = "the program ends before this kernel has, so what it prints is lost"
        note = f"it would have printed: {text.partition(chr(10))[0][:80]}"
        report(Finding("lost-output", message, site.labels(), (note,), "call `cudaDeviceSynchronize()` before the end"))
    if forked_use == ForkedUse.USED_AFTER_PARENT:
        message = "a forked process calls CUDA, which its parent had already used"
        note = "each such call does nothing, and fails with cudaErrorInitializationError"
        report(Finding("failed-call", message, notes=(note,), help="make the calls in the parent, or use a thread"))
    elif forked_use == ForkedUse.USED_FIRST:
        note_unchecked("a forked process, from its first call of CUDA on")
        return status or _REFUSED
    if status == 0 and not program.failures.fault_in_flight and program.checks:
        _report_leaks(program)
    return program.exit_status(status)


def _report_leaks(program: HostProgram) -> None:
    by_place: dict[Place | None, list[Allocation]] = defaultdict(list)
    for allocation, backing in program.memory.backings.items():
        if backing.site:
            by_place[allocation.made_at and allocation.made_at.whole_line].append(allocation)
    if not (leaked := [allocation for allocations in by_place.values() for allocation in allocations]):
        return
    places = [(place, allocations) for place, allocations in by_place.items() if place][:_MOST_LEAKS_SHOWN]
    labels = tuple(Label(place, f"{first.quoted_name or 'this'} is never freed") for place, (first, *_) in places)
    arrays = {array.allocation for array in program.all_of(CudaArray)}
    calls = {
        "`cudaFreeArray`" if each in arrays else "`cudaFreeHost`" if each.kind is MemoryKind.PINNED else "`cudaFree`"
        for each in leaked
    }
    total = plural(sum(allocation.nbytes for allocation in leaked), "byte")
    message = f"the program ends with {plural(len(leaked), 'allocation')} not freed, of {total} in all"
    report(Finding("leak", message, labels, help=f"call {' and '.join(sorted(calls, key=len))}", is_hint=True))
