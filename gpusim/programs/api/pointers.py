"""Questions and advice about memory that is allocated already, and the pinning of the host's own."""

from __future__ import annotations

from gpusim.machine.allocations import Allocation, MemoryKind
from gpusim.programs import build_errors, nvidia_headers
from gpusim.programs.api.device import check_device
from gpusim.programs.calls import Int, Pointer, Size, TwoInts, Unsigned, call
from gpusim.programs.failures import CudaError, check_flags
from gpusim.programs.host_program import HostProgram
from gpusim.runtime.execution import report

_UNREGISTERED, _HOST, _DEVICE, _MANAGED = range(4)
_INVALID_DEVICE, _CPU_DEVICE = -2, -1
_MAPPED, _REGISTER_FLAGS = 2, 0b1111
_AT_DEVICE, _AT_HOST = 1, 2
_ATTACH_SINGLE = 4
_ADVICE = range(1, 7)
_ADVICE_WITHOUT_PLACE = (1, 2, 4)


def _holder(program: HostProgram, pointer: Pointer) -> Allocation | None:
    """The live allocation that has this very byte."""
    allocation = program.memory.allocation_at(pointer)
    is_inside = (
        allocation and program.memory.is_live(allocation) and 0 <= pointer - allocation.address < allocation.nbytes
    )
    return allocation if is_inside else None


@call
def cudaPointerGetAttributes(program: HostProgram, result: Pointer, pointer: Pointer) -> None:
    if allocation := _holder(program, pointer):
        visible = _HOST if allocation.kind is MemoryKind.PINNED else _MANAGED
        type = visible if program.memory.is_host_visible(allocation) else _DEVICE
    else:
        type = _HOST if program.memory.registration_at(pointer) else _UNREGISTERED
    attributes = {
        "type": type,
        "device": _INVALID_DEVICE if type == _UNREGISTERED else 0,
        "devicePointer": None if type == _UNREGISTERED else pointer,
        "hostPointer": None if type == _DEVICE else pointer,
    }
    program.memory.write(result, nvidia_headers.packed("cudaPointerAttributes", attributes))


# Pinned memory


def _pinned(program: HostProgram, pointer: Pointer) -> Allocation:
    registration = program.memory.registration_at(pointer)
    allocation = registration[1] if registration else _holder(program, pointer)
    if allocation is None or allocation.kind is not MemoryKind.PINNED:
        raise CudaError("InvalidValue", "this is not pinned host memory", "allocate it with `cudaHostAlloc`")
    return allocation


@call
def cudaHostGetFlags(program: HostProgram, result: Pointer, pointer: Pointer) -> None:
    """With unified addressing, all pinned memory is mapped."""
    program.memory.put(result, "I", program.memory.backings[_pinned(program, pointer)].flags | _MAPPED)


@call
def cudaHostGetDevicePointer(program: HostProgram, result: Pointer, pointer: Pointer, flags: Unsigned) -> None:
    check_flags(flags, 0)
    _pinned(program, pointer)
    program.memory.put(result, "Q", pointer)


@call
def cudaHostRegister(program: HostProgram, pointer: Pointer, nbytes: Size, flags: Unsigned) -> None:
    """The memory stays where it is. A kernel that is given a pointer into it works on a copy, which is copied back."""
    memory, site, span = program.memory, program.site, range(pointer, pointer + nbytes)
    check_flags(flags, _REGISTER_FLAGS)
    if not pointer or not nbytes or memory.allocation_at(pointer):
        raise CudaError("InvalidValue", "it needs some bytes of the host's own memory", "give what `malloc` gave")
    if any(span.start < other.stop and other.start < span.stop for other in memory.registered):
        raise CudaError("HostMemoryAlreadyRegistered", "some of this memory is registered already", "register it once")
    memory.registered[span] = memory.allocate(nbytes, MemoryKind.PINNED, site.argument(0, "host memory"), site.place)


@call
def cudaHostUnregister(program: HostProgram, pointer: Pointer) -> None:
    memory = program.memory
    registration = memory.registration_at(pointer)
    if registration is None and not _holder(program, pointer):
        raise CudaError("HostMemoryNotRegistered", "this memory is not registered", "call `cudaHostRegister` first")
    if registration is None or registration[0].start != pointer:
        raise CudaError("InvalidValue", "this is not where some registered memory starts", "give that very pointer")
    program.wait_for()
    memory.free(memory.registered.pop(registration[0]), program.site.place)


# Managed memory. Where its pages are changes no result, so these only check their arguments.


def _managed(program: HostProgram, pointer: Pointer, nbytes: int) -> Allocation:
    allocation = _holder(program, pointer)
    if not allocation or allocation.kind is MemoryKind.PINNED or not program.memory.is_host_visible(allocation):
        raise CudaError("InvalidValue", "this is not managed memory", "allocate it with `cudaMallocManaged`")
    if not 0 < nbytes <= allocation.address + allocation.nbytes - pointer:
        cause = f"it names {nbytes:,} bytes, but `{allocation.view.name}` has {allocation.nbytes:,}"
        raise CudaError("InvalidValue", cause, "give a size within the allocation", *allocation.origin)
    return allocation


@call
def cudaMemPrefetchAsync(
    program: HostProgram, pointer: Pointer, nbytes: Size, location: TwoInts, flags: Unsigned, stream: Pointer
) -> None:
    check_flags(flags, 0)
    if location[0] == _AT_DEVICE:
        check_device(location[1])
    _managed(program, pointer, nbytes)
    program.stream(stream)


@call
def cudaMemAdvise(program: HostProgram, pointer: Pointer, nbytes: Size, advice: Int, location: TwoInts) -> None:
    _managed(program, pointer, nbytes)
    if advice not in _ADVICE:
        raise CudaError("InvalidValue", f"there is no advice {advice}", "give a `cudaMemoryAdvise`")
    if advice not in _ADVICE_WITHOUT_PLACE and location[0] == _AT_DEVICE and location[1] != 0:
        raise CudaError("InvalidValue", f"there is no device {location[1]}", "one GPU is simulated, and it is device 0")


def _old_location(program: HostProgram, name: str, device: int) -> TwoInts:
    program.site.name = name
    help = "give a `cudaMemLocation`, such as `{cudaMemLocationTypeDevice, 0}`"
    report(build_errors.removed(f"`{name}` with a device's number", program.site.place, help))
    return (_AT_HOST, 0) if device == _CPU_DEVICE else (_AT_DEVICE, device)


@call
def gpusimMemPrefetchToDevice(
    program: HostProgram, pointer: Pointer, nbytes: Size, device: Int, stream: Pointer
) -> None:
    cudaMemPrefetchAsync(program, pointer, nbytes, _old_location(program, "cudaMemPrefetchAsync", device), 0, stream)


@call
def gpusimMemAdviseForDevice(program: HostProgram, pointer: Pointer, nbytes: Size, advice: Int, device: Int) -> None:
    cudaMemAdvise(program, pointer, nbytes, advice, _old_location(program, "cudaMemAdvise", device))


@call
def cudaStreamAttachMemAsync(
    program: HostProgram, stream: Pointer, pointer: Pointer, nbytes: Size, flags: Unsigned
) -> None:
    allocation = _managed(program, pointer, nbytes or 1)
    if nbytes not in (0, allocation.nbytes):
        raise CudaError("InvalidValue", "only a whole allocation can be attached", "give its size, or 0")
    if program.stream(stream) is program.device.streams.default and flags == _ATTACH_SINGLE:
        raise CudaError("InvalidValue", "memory cannot be attached to the default stream alone", "create a stream")
