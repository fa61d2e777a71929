"""Choosing the device, asking about it, and waiting for it. There is one, and it is number 0."""

from __future__ import annotations

from gpusim.machine.children import DEFAULT_PENDING_LAUNCHES
from gpusim.machine.kernel_heap import DEFAULT_BYTES
from gpusim.programs import nvidia_headers, properties
from gpusim.programs.calls import Int, Pointer, Size, Unsigned, also_named, call, call_without_context
from gpusim.programs.failures import CudaError, check_flags, error_code
from gpusim.programs.host_program import DeviceSettings, HostProgram

VERSION = 13000
_MAP_HOST, _SCHEDULES, _DEVICE_FLAGS = 8, 0b111, 0xFF
_STACK_SIZE, _HEAP_SIZE, _SYNC_DEPTH, _PENDING_LAUNCHES = 0, 2, 3, 4
_DEFAULT_LIMITS = {
    _STACK_SIZE: 1024,
    1: 8650752,
    _HEAP_SIZE: DEFAULT_BYTES,
    _PENDING_LAUNCHES: DEFAULT_PENDING_LAUNCHES,
    5: 64,
    6: 9830400,
}
"""By `cudaLimit`, as on an H100. A program may set them all, but runs into only the heap's and the launches'."""
_SMALLEST_HEAP, _HEAP_UNIT = 4 * 2**20, 2**16
_MOST_STACK_BYTES = 512 * 1024
_CACHE_CONFIGS = range(4)
_FOUR_BYTE_BANKS = 1


def check_device(number: int) -> None:
    if number != 0:
        raise CudaError("InvalidDevice", f"there is no device {number}", "one GPU is simulated, and it is device 0")


@call_without_context
def cudaGetDeviceCount(program: HostProgram, result: Pointer) -> None:
    program.memory.put(result, "i", 1)


@call_without_context
def cudaGetDevice(program: HostProgram, result: Pointer) -> None:
    program.memory.put(result, "i", 0)


@call_without_context
def cudaSetDevice(program: HostProgram, number: Int) -> None:
    check_device(number)


@call_without_context
def cudaChooseDevice(program: HostProgram, result: Pointer, wanted: Pointer) -> None:
    program.memory.put(result, "i", 0)


@also_named("cudaDriverGetVersion")
@call_without_context
def cudaRuntimeGetVersion(program: HostProgram, result: Pointer) -> None:
    program.memory.put(result, "i", VERSION)


@call_without_context
def cudaGetDeviceProperties(program: HostProgram, result: Pointer, number: Int) -> None:
    check_device(number)
    program.memory.write(result, nvidia_headers.packed("cudaDeviceProp", properties.fields(program.gpu)))


@call_without_context
def cudaDeviceGetAttribute(program: HostProgram, result: Pointer, attribute: Int, number: Int) -> None:
    check_device(number)
    if (value := properties.attributes(program.gpu).get(attribute)) is None:
        raise CudaError("InvalidValue", f"there is no attribute {attribute}", "give a `cudaDeviceAttr`")
    program.memory.put(result, "i", value)


@call
def cudaDeviceCanAccessPeer(program: HostProgram, result: Pointer, number: Int, peer: Int) -> None:
    check_device(number)
    check_device(peer)
    program.memory.put(result, "i", 0)


@also_named("cudaDeviceDisablePeerAccess")
@call
def cudaDeviceEnablePeerAccess(program: HostProgram, peer: Int) -> None:
    check_device(peer)
    raise CudaError(
        "PeerAccessUnsupported", "a device is not its own peer", "one GPU is simulated, so there is no peer"
    )


@call
def cudaSetDeviceFlags(program: HostProgram, flags: Unsigned) -> None:
    check_flags(flags, _DEVICE_FLAGS)
    if (flags & _SCHEDULES).bit_count() > 1:
        raise CudaError("InvalidValue", "the flags name several ways to wait", "give one `cudaDeviceSchedule` flag")
    program.settings.flags = flags


@call
def cudaGetDeviceFlags(program: HostProgram, result: Pointer) -> None:
    program.memory.put(result, "I", program.settings.flags | _MAP_HOST)


def _check_limit(limit: int) -> None:
    if limit not in _DEFAULT_LIMITS:
        error = "UnsupportedLimit" if limit == _SYNC_DEPTH else "InvalidValue"
        raise CudaError(error, f"this GPU has no limit number {limit}", "give another `cudaLimit`")


@call
def cudaDeviceGetLimit(program: HostProgram, result: Pointer, limit: Int) -> None:
    _check_limit(limit)
    program.memory.put(result, "Q", program.settings.limits.get(limit, _DEFAULT_LIMITS[limit]))


@call
def cudaDeviceSetLimit(program: HostProgram, limit: Int, value: Size) -> None:
    _check_limit(limit)
    if limit == _STACK_SIZE and value > _MOST_STACK_BYTES:
        raise CudaError("InvalidValue", f"a thread's stack cannot have {value:,} bytes", "ask for at most 512 KiB")
    if limit == _STACK_SIZE:
        value += -value % 16
    elif limit == _HEAP_SIZE:
        value = _resize_heap(program, value)
    elif limit == _PENDING_LAUNCHES:
        program.device.max_pending_launches = value
    program.settings.limits[limit] = value


def _resize_heap(program: HostProgram, nbytes: int) -> int:
    heap = program.device.kernel_heap
    if heap.is_fixed:
        cause = "the heap's size is fixed once a kernel that uses `malloc` or `new` has been launched"
        raise CudaError("InvalidValue", cause, "set it before the first launch")
    heap.limit = min(max(nbytes + -nbytes % _HEAP_UNIT, _SMALLEST_HEAP), program.gpu.memory_bytes)
    return heap.limit


@call
def cudaDeviceGetCacheConfig(program: HostProgram, result: Pointer) -> None:
    program.memory.put(result, "i", program.settings.cache_config)


@call
def cudaDeviceSetCacheConfig(program: HostProgram, configuration: Int) -> None:
    if configuration not in _CACHE_CONFIGS:
        raise CudaError("InvalidValue", f"there is no cache configuration {configuration}", "give a `cudaFuncCache`")
    program.settings.cache_config = configuration


@call
def cudaDeviceGetSharedMemConfig(program: HostProgram, result: Pointer) -> None:
    program.memory.put(result, "i", _FOUR_BYTE_BANKS)


@also_named("cudaCtxResetPersistingL2Cache")
@call
def cudaDeviceSetSharedMemConfig(program: HostProgram) -> None:
    """Banks have had a fixed width since Maxwell, and what a cache keeps changes no result."""


@call
def cudaDeviceSynchronize(program: HostProgram) -> None:
    program.forbid_during_capture(always=True)
    program.wait_for()


@call_without_context
def cudaDeviceReset(program: HostProgram) -> None:
    """It frees everything, and gives variables their initial values. It does not cure a fault."""
    program.wait_for()
    memory = program.memory
    variables = dict(program.variables.values())
    for allocation in [allocation for allocation in memory.backings if allocation not in variables]:
        memory.free(allocation, program.site.place)
    for allocation, initial in variables.items():
        allocation.data[:] = initial
    memory.registered.clear()
    program.settings = DeviceSettings()
    program.device.reset_limits()
    if program.failures.sticky:
        program.failures.sticky = error_code("DevicesUnavailable")
