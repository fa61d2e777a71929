"""Launches on a real GPU, through cuda-python's bindings of the driver."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from cuda_backend.buffers import Relocation, allocations_of, changed_variables
from cuda_backend.older_gpus import architecture_for, with_older_header
from gpusim import Error, InputError, Launch
from gpusim.machine.allocations import Allocation, MemoryKind
from gpusim.machine.job import Job
from gpusim.numerics.formats import Array
from gpusim.runtime.launch import arrays_after, compiled_for, job_of

_LOG_BYTES = 16384
_NOT_THE_KERNELS_FAULT = (
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
    "CUDA_ERROR_NO_BINARY_FOR_GPU",
    "CUDA_ERROR_JIT_COMPILER_NOT_FOUND",
    "CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER",
    "CUDA_ERROR_DEVICE_UNAVAILABLE",
    "CUDA_ERROR_OUT_OF_MEMORY",
)
_lock = threading.RLock()


class GpuError(Error, RuntimeError):
    """The driver refused a call, or a kernel faulted on the GPU."""


class NoGpu(GpuError):
    """There is no GPU to run on, or the one here cannot run this launch."""


@dataclass(frozen=True)
class GpuInfo:
    """Which real GPU this is."""

    name: str
    capability: tuple[int, int]
    driver: str


def api() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        raise NoGpu('cuda-python is not installed; on Linux or Windows, run: pip install "gpusim[cuda]"') from None
    return driver


def call(name: str, *args: Any) -> Any:
    """Every driver call goes through here, so none is left unchecked."""
    function = getattr(api(), name)
    try:
        status, *results = function(*args)
    except RuntimeError as error:  # the bindings found no driver, or one too old to have this function
        raise NoGpu(str(error)) from None
    if int(status):
        _, text = api().cuGetErrorString(status)
        code = getattr(status, "name", status)
        kind = NoGpu if code in _NOT_THE_KERNELS_FAULT else GpuError
        raise kind(f"{name} failed: {(text or b'unknown error').decode()} ({code})")
    return results[0] if results else None


def release(name: str, handle: Any) -> None:
    """After a fault every call fails, this one too, and must not hide the fault."""
    getattr(api(), name)(handle)


@cache
def device() -> GpuInfo:
    """The first visible GPU. Raises NoGpu, with the reason."""
    attribute = api().CUdevice_attribute
    try:
        call("cuInit", 0)
        handle = call("cuDeviceGet", 0)
    except (RuntimeError, OSError) as error:
        raise NoGpu(f"no NVIDIA GPU or driver was found ({str(error).splitlines()[0][:120]})") from None
    major, minor = (
        call("cuDeviceGetAttribute", getattr(attribute, f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}"), handle)
        for part in ("MAJOR", "MINOR")
    )
    name, version = call("cuDeviceGetName", 128, handle).partition(b"\0")[0].decode(), call("cuDriverGetVersion")
    return GpuInfo(name, (major, minor), f"{version // 1000}.{version % 1000 // 10}")


def available() -> bool:
    """Whether there is a GPU to run on."""
    try:
        device()
    except NoGpu:
        return False
    return True


@cache
def _primary_context() -> Any:
    device()
    return call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", 0))


@contextmanager
def session() -> Iterator[ExitStack]:
    """Makes the GPU current, and gives a stack that frees whatever is put on it, on every path."""
    with _lock, ExitStack() as stack:
        call("cuCtxPushCurrent", _primary_context())
        stack.callback(api().cuCtxPopCurrent)
        yield stack


def load_module(stack: ExitStack, ptx: str) -> Any:
    option, log = api().CUjit_option, bytearray(_LOG_BYTES)
    options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    fitted = with_older_header(ptx, device().capability, device().driver)
    try:
        module = call("cuModuleLoadDataEx", fitted.encode("ascii", "replace") + b"\0", 2, options, [log, _LOG_BYTES])
    except NoGpu:
        raise
    except GpuError as error:
        details = log.partition(b"\0")[0].decode(errors="replace") or "after a fault, restart the process"
        if fitted != ptx and "CUDA_ERROR_INVALID_PTX" in str(error):
            raise NoGpu(f"it needs a later GPU or driver ({details.splitlines()[0]})") from None
        raise GpuError(f"{error}\n{details}") from None
    stack.callback(release, "cuModuleUnload", module)
    return module


def _upload(address: int, data: Array) -> None:
    if len(data):
        call("cuMemcpyHtoD", address, data.ctypes.data, len(data))


class Staged(NamedTuple):
    """A launch whose memory is on the GPU."""

    start: Callable[[Any], None]
    """Starts it on a stream."""
    addresses: dict[Allocation, int]


def stage(stack: ExitStack, launch: Launch, copies: int = 1) -> list[Staged]:
    """Put a launch on the GPU, once for each copy of its buffers."""
    launch = compiled_for(launch, architecture_for(device().capability))
    job = job_of(launch)
    _refuse_what_cannot_move(job)
    module = load_module(stack, launch.ptx)
    own_names = {linked: own for own, linked in job.ptx.linked_names.items()}
    entry = job.program.entry.function.name
    function = call("cuModuleGetFunction", module, own_names.get(entry, entry).encode())
    if job.shared_bytes:
        limit = api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call("cuFuncSetAttribute", function, limit, job.shared_bytes)

    changed, variables = changed_variables(job), {}
    for name, allocation in job.variables.items():
        status, address, _ = api().cuModuleGetGlobal(module, own_names.get(name, name).encode())
        if not int(status):  # The assembler drops the variables that it finds it does not need.
            variables[allocation] = int(address)
    uploads = [*allocations_of(job), *(allocation for allocation in changed.values() if allocation in variables)]
    _refuse_function_pointers(job, uploads)
    return [_stage_copy(stack, job, function, variables, uploads) for _ in range(copies)]


def _refuse_what_cannot_move(job: Job) -> None:
    if job.program.has_children:
        raise InputError(f"`{job.name}` launches grids, which needs NVIDIA's linker; build it with nvcc -rdc=true")
    for allocation in allocations_of(job):
        if allocation.kind in (MemoryKind.KERNEL_HEAP, MemoryKind.DRIVER):
            raise InputError(
                f"`{job.name}` can reach {allocation.view.name}, which cannot be moved to a GPU; "
                "build the whole program with nvcc"
            )


def _refuse_function_pointers(job: Job, uploads: list[Allocation]) -> None:
    """The driver does not say where a device function lies, so a pointer to one cannot be moved there."""
    for allocation in uploads if job.program.calls_through_pointers else ():
        words = allocation.data[: allocation.nbytes // 8 * 8].view(np.int64)
        if np.isin(words, list(job.program.functions_at)).any():
            raise InputError(
                f"`{allocation.view.name}` holds a function's address from an earlier launch, which means nothing "
                "to a GPU; take the address in the kernel that calls it"
            )


def _stage_copy(
    stack: ExitStack, job: Job, function: Any, variables: dict[Allocation, int], uploads: list[Allocation]
) -> Staged:
    addresses = dict(variables)
    for allocation in uploads:
        if allocation not in addresses:
            addresses[allocation] = int(call("cuMemAlloc", max(allocation.nbytes, 1)))
            stack.callback(release, "cuMemFree", addresses[allocation])
    relocation = Relocation(addresses)
    for allocation in uploads:
        _upload(addresses[allocation], relocation.forwards(allocation.data))

    parameters = [relocation.forwards(np.frombuffer(value, np.uint8)).tobytes() for value in job.parameters]
    for index, view, allocation in job.arrays:
        parameters[index] = (addresses[allocation] + view.offset).to_bytes(8, "little") + job.parameters[index][8:]
    values = [ctypes.create_string_buffer(value) for value in parameters]

    def start(stream: Any) -> None:
        table = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = (*job.geometry.grid, *job.geometry.block, job.shared_bytes)
        arguments = ctypes.addressof(table) if values else 0
        if job.geometry.cluster:
            call("cuLaunchKernelEx", _with_cluster(job, function, stream), function, arguments, 0)
        elif job.is_cooperative:
            call("cuLaunchCooperativeKernel", function, *shape, stream, arguments)
        else:
            call("cuLaunchKernel", function, *shape, stream, arguments, 0)

    return Staged(start, addresses)


def _with_cluster(job: Job, function: Any, stream: Any) -> Any:
    from cuda.bindings import driver

    large = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
    call("cuFuncSetAttribute", function, large, 1)
    config, shape, cooperative = driver.CUlaunchConfig(), driver.CUlaunchAttribute(), driver.CUlaunchAttribute()
    config.gridDimX, config.gridDimY, config.gridDimZ = job.geometry.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = job.geometry.block
    shape.id, size = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, shape.value.clusterDim
    size.x, size.y, size.z = job.geometry.cluster_shape
    cooperative.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
    cooperative.value.cooperative = job.is_cooperative
    config.sharedMemBytes, config.hStream = job.shared_bytes, stream
    config.attrs, config.numAttrs = [shape, cooperative], 2
    return config


def run_buffers(launch: Launch) -> list[Array]:
    """Each buffer's bytes after the launch. Pointers in them are given the simulator's addresses."""
    with session() as stack:
        [(start, addresses)] = stage(stack, launch)
        start(0)
        try:
            call("cuCtxSynchronize")
        except GpuError as error:
            remedy = "`gpusim.check(launch)` shows where. CUDA cannot be used again until this process is restarted."
            raise GpuError(f"`{launch.name}` faulted on the GPU: {error}. {remedy}") from None
        results = []
        for allocation in allocations_of(job_of(launch)):
            data = np.empty_like(allocation.data)
            if len(data):
                call("cuMemcpyDtoH", data.ctypes.data, addresses[allocation], len(data))
            results.append(Relocation(addresses).backwards(data))
        return results


def run(launch: Launch) -> dict[str, Array]:
    """Run a launch on the GPU. Like `launch.run()`, it returns the array arguments as they are afterwards, by name."""
    job = job_of(launch)
    return arrays_after(job, dict(zip(allocations_of(job), run_buffers(launch))))
