"""Allocating and freeing device, managed, pinned, pitched and stream-ordered memory."""

from __future__ import annotations

from gpusim.analysis.footprint import ByteSet, Touch
from gpusim.machine.allocations import Allocation, MemoryKind
from gpusim.programs.api.device import check_device
from gpusim.programs.calls import Int, Pointer, Size, ThreeWords, Unsigned, also_named, call
from gpusim.programs.failures import CudaError, check_flags
from gpusim.programs.host_program import HostProgram
from gpusim.programs.queues import NodeType
from gpusim.runtime.streams import Stream

PITCH_ALIGNMENT = 512
_ATTACH_GLOBAL, _ATTACH_HOST = 1, 2
_HOST_ALLOC_FLAGS = 0b111
_DEFAULT_POOL = 0x706F_6F6C
_POOL_FLAGS = range(1, 4)
"""These attributes of a pool are `int`s, which start as 1. The others are 64-bit counts."""
_MADE_BY = {
    MemoryKind.DEVICE: ("cudaMalloc", "cudaFree"),
    MemoryKind.MANAGED: ("cudaMallocManaged", "cudaFree"),
    MemoryKind.PINNED: ("cudaMallocHost", "cudaFreeHost"),
}


def _allocate(program: HostProgram, result: Pointer, nbytes: int, kind: MemoryKind) -> Allocation | None:
    """Even a failure sets the pointer, to null. Zero bytes are no failure."""
    memory, site = program.memory, program.site
    memory.put(result, "Q", 0)
    if not nbytes:
        return None
    allocation = memory.allocate(nbytes, kind, site.pointer_name or kind.value, site.place)
    memory.backings[allocation].site = site
    memory.put(result, "Q", allocation.address)
    return allocation


def _to_free(program: HostProgram, pointer: Pointer, freed_by: str) -> Allocation:
    memory, name = program.memory, program.site.argument(0, "this")
    allocation = memory.allocation_at(pointer)
    if allocation and allocation.kind is MemoryKind.KERNEL_HEAP:
        cause = f"`{name}` was allocated by a kernel, so the host cannot free it"
        raise CudaError("InvalidValue", cause, "free it in a kernel", *allocation.origin, kind="bad-free")
    if allocation is None or (memory.is_live(allocation) and allocation.kind not in _MADE_BY):
        cause = f"`{name}` was not allocated by CUDA, so `{program.site.name}` cannot free it"
        raise CudaError(
            "InvalidValue", cause, "what `malloc` or `new` gave goes to `free` or `delete`", kind="bad-free"
        )
    if not memory.is_live(allocation):
        cause = f"`{allocation.view.name}` is freed twice"
        raise CudaError("InvalidValue", cause, "free each allocation once", *allocation.origin, kind="double-free")
    if pointer != allocation.address:
        cause = (
            f"`{name}` points {pointer - allocation.address:,} bytes into `{allocation.view.name}`, not to its start"
        )
        raise CudaError(
            "InvalidValue", cause, "free the pointer that was allocated", *allocation.origin, kind="bad-free"
        )
    if (right_call := _MADE_BY[allocation.kind][1]) != freed_by:
        cause = f"`{allocation.view.name}` is {allocation.kind.value}, which `{program.site.name}` cannot free"
        raise CudaError("InvalidValue", cause, f"call `{right_call}`", *allocation.origin, kind="bad-free")
    return allocation


def _free_now(program: HostProgram, pointer: Pointer, freed_by: str) -> None:
    """It first waits for the whole device, which may still be using the memory."""
    if pointer:
        program.forbid_during_capture()
        allocation = _to_free(program, pointer, freed_by)
        program.wait_for()
        program.memory.free(allocation, program.site.place)


@call
def cudaMalloc(program: HostProgram, result: Pointer, nbytes: Size) -> None:
    program.forbid_during_capture()
    _allocate(program, result, nbytes, MemoryKind.DEVICE)


@call
def cudaMallocManaged(program: HostProgram, result: Pointer, nbytes: Size, flags: Unsigned) -> None:
    program.forbid_during_capture()
    if flags not in (_ATTACH_GLOBAL, _ATTACH_HOST):
        raise CudaError("InvalidValue", f"its flags cannot be {flags}", "give `cudaMemAttachGlobal`, or leave them out")
    _allocate(program, result, nbytes, MemoryKind.MANAGED)


@call
def cudaHostAlloc(program: HostProgram, result: Pointer, nbytes: Size, flags: Unsigned) -> None:
    program.forbid_during_capture()
    check_flags(flags, _HOST_ALLOC_FLAGS)
    if allocation := _allocate(program, result, nbytes, MemoryKind.PINNED):
        program.memory.backings[allocation].flags = flags


@call
def cudaMallocHost(program: HostProgram, result: Pointer, nbytes: Size) -> None:
    cudaHostAlloc(program, result, nbytes, 0)


def _pitch(width: int, rows: int) -> int:
    return -(-width // PITCH_ALIGNMENT) * PITCH_ALIGNMENT if rows else 0


@call
def cudaMallocPitch(program: HostProgram, result: Pointer, pitch: Pointer, width: Size, height: Size) -> None:
    program.memory.put(pitch, "Q", _pitch(width, height) % 2**64)
    cudaMalloc(program, result, _pitch(width, height) * height)


@call
def cudaMalloc3D(program: HostProgram, result: Pointer, extent: ThreeWords) -> None:
    """`result` is a cudaPitchedPtr: the pointer, the pitch, the width and the height."""
    width, height, depth = extent
    pitch = _pitch(width, height * depth)
    cudaMalloc(program, result, pitch * height * depth)
    program.memory.put(result + 8, "3Q", pitch, width, height)


@call
def cudaFree(program: HostProgram, pointer: Pointer) -> None:
    _free_now(program, pointer, "cudaFree")


@call
def cudaFreeHost(program: HostProgram, pointer: Pointer) -> None:
    _free_now(program, pointer, "cudaFreeHost")


@call
def cudaMemGetInfo(program: HostProgram, free: Pointer, total: Pointer) -> None:
    memory = program.memory
    for result, nbytes in ((free, memory.capacity - memory.used), (total, memory.capacity)):
        if result:
            memory.put(result, "Q", nbytes)


# Stream-ordered memory. There is one pool, and it keeps nothing.


@call
def cudaMallocAsync(program: HostProgram, result: Pointer, nbytes: Size, stream: Pointer) -> None:
    """The memory exists only from this point in the stream on, so to other streams this counts as a write."""
    queue, site = program.stream(stream), program.site
    allocation = _allocate(program, result, nbytes, MemoryKind.DEVICE)
    if allocation and not program.capture_of(queue):
        program.issue(queue, "the allocation", site, [Touch(allocation, ByteSet(0, nbytes), writes=True)])


@call
def cudaMallocFromPoolAsync(
    program: HostProgram, result: Pointer, nbytes: Size, pool: Pointer, stream: Pointer
) -> None:
    _check_pool(pool)
    cudaMallocAsync(program, result, nbytes, stream)


@call
def cudaFreeAsync(program: HostProgram, pointer: Pointer, stream: Pointer) -> None:
    if not pointer:
        return
    queue, site = program.stream(stream), program.site
    allocation = _to_free(program, pointer, "cudaFree")

    def free(on: Stream) -> None:
        program.issue(on, "the free", site, [Touch(allocation, ByteSet(0, allocation.nbytes), writes=True)])

    if program.capture_of(queue):  # A graph's memory has the same address at each launch, so it stays allocated.
        program.memory.backings[allocation].site = None
        program.submit(queue, NodeType.FREE, free)
    else:
        free(queue)
        program.in_flight.forget(allocation)
        program.memory.free(allocation, site.place)


def _check_pool(pool: Pointer) -> None:
    if pool != _DEFAULT_POOL:
        raise CudaError("InvalidValue", "this is no memory pool", "get it from `cudaDeviceGetDefaultMemPool`")


@also_named("cudaDeviceGetMemPool")
@call
def cudaDeviceGetDefaultMemPool(program: HostProgram, result: Pointer, device: Int) -> None:
    check_device(device)
    program.memory.put(result, "Q", _DEFAULT_POOL)


@call
def cudaMemPoolSetAttribute(program: HostProgram, pool: Pointer, attribute: Int, value: Pointer) -> None:
    _check_pool(pool)
    program.settings.pool_attributes[attribute] = program.memory.read(value, 4 if attribute in _POOL_FLAGS else 8)


@call
def cudaMemPoolGetAttribute(program: HostProgram, pool: Pointer, attribute: Int, result: Pointer) -> None:
    _check_pool(pool)
    default = (1).to_bytes(4, "little") if attribute in _POOL_FLAGS else bytes(8)
    program.memory.write(result, program.settings.pool_attributes.get(attribute, default))


@call
def cudaMemPoolTrimTo(program: HostProgram, pool: Pointer, nbytes: Size) -> None:
    _check_pool(pool)


@call
def cudaMemPoolDestroy(program: HostProgram, pool: Pointer) -> None:
    _check_pool(pool)
    raise CudaError("InvalidValue", "a device's default pool cannot be destroyed", "leave this call out")
