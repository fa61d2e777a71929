"""Launches on a real GPU, through cuda-python's bindings of the driver."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gpusim import Error, Launch
from gpusim.machine.job import Pointer
from gpusim.numerics.formats import Array
from gpusim.runtime.launch import job_of

_LOG_BYTES = 16384
_lock = threading.RLock()


class GpuError(Error, RuntimeError):
    """The driver refused a call, or a kernel faulted on the GPU."""


class NoGpu(GpuError):
    """There is no GPU to run on."""


@dataclass(frozen=True)
class Device:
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
    status, *results = getattr(api(), name)(*args)
    if int(status):
        _, text = api().cuGetErrorString(status)
        raise GpuError(f"{name} failed: {(text or b'unknown error').decode()} ({getattr(status, 'name', status)})")
    return results[0] if results else None


def release(name: str, handle: Any) -> None:
    """After a fault every call fails, this one too, and must not hide the fault."""
    getattr(api(), name)(handle)


@cache
def device() -> Device:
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
    return Device(name, (major, minor), f"{version // 1000}.{version % 1000 // 10}")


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


def _load(stack: ExitStack, ptx: str) -> Any:
    option, log = api().CUjit_option, bytearray(_LOG_BYTES)
    options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    try:
        module = call("cuModuleLoadDataEx", ptx.encode("ascii", "replace") + b"\0", 2, options, [log, _LOG_BYTES])
    except GpuError as error:
        details = log.partition(b"\0")[0].decode(errors="replace") or "after a fault, restart the process"
        raise GpuError(f"{error}\n{details}") from None
    stack.callback(release, "cuModuleUnload", module)
    return module


def _upload(address: int, data: Array) -> None:
    if len(data):
        call("cuMemcpyHtoD", address, data.ctypes.data, len(data))


def stage(stack: ExitStack, launch: Launch, copies: int = 1) -> list[tuple[Callable[[Any], None], list[int]]]:
    """Put a launch on the GPU. For each copy of its buffers: what starts it on a stream, and their addresses."""
    job, module = job_of(launch), _load(stack, launch.ptx)
    function = call("cuModuleGetFunction", module, job.program.entry.function.name.encode())
    if job.shared_bytes:
        limit = api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call("cuFuncSetAttribute", function, limit, job.shared_bytes)
    for name, data in job.variables.items():
        _upload(int(call("cuModuleGetGlobal", module, name.encode())), data)

    def one_copy() -> tuple[Callable[[Any], None], list[int]]:
        addresses = []
        for buffer in job.buffers:
            addresses.append(int(call("cuMemAlloc", max(len(buffer.data), 1))))
            stack.callback(release, "cuMemFree", addresses[-1])
            _upload(addresses[-1], buffer.data)
        raw = [
            (addresses[a.buffer] + a.offset).to_bytes(8, "little") if isinstance(a, Pointer) else a
            for a in job.arguments
        ]
        values = [ctypes.create_string_buffer(value) for value in raw]

        def start(stream: Any) -> None:
            table = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            shape = (*job.geometry.grid, *job.geometry.block, job.shared_bytes)
            call("cuLaunchKernel", function, *shape, stream, ctypes.addressof(table) if values else 0, 0)

        return start, addresses

    return [one_copy() for _ in range(copies)]


def run_buffers(launch: Launch) -> list[Array]:
    """Each buffer's bytes after the launch."""
    with session() as stack:
        [(start, addresses)] = stage(stack, launch)
        start(0)
        try:
            call("cuCtxSynchronize")
        except GpuError as error:
            remedy = "`gpusim.check(launch)` shows where. CUDA cannot be used again until this process is restarted."
            raise GpuError(f"`{launch.name}` faulted on the GPU: {error}. {remedy}") from None
        results = [np.empty_like(buffer.data) for buffer in job_of(launch).buffers]
        for data, address in zip(results, addresses):
            if len(data):
                call("cuMemcpyDtoH", data.ctypes.data, address, len(data))
        return results


def run(launch: Launch) -> dict[str, Array]:
    """Run a launch on the GPU. Like `launch.run()`, it returns the array arguments as they are afterwards, by name."""
    job_of(launch)
    return launch._arrays(run_buffers(launch))
