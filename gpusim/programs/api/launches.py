"""Launching a kernel."""

from __future__ import annotations

import struct
from contextlib import suppress
from typing import NamedTuple

from gpusim.diagnostics import InputError
from gpusim.machine.lanes import Geometry
from gpusim.machine.limits import check_shape
from gpusim.machine.register_file import surely_fits
from gpusim.programs.api.symbols import place_variables
from gpusim.programs.calls import Dim3, Pointer, Size, also_named, call
from gpusim.programs.failures import CudaError
from gpusim.programs.host_program import HostProgram
from gpusim.programs.kernel_launch import KernelLaunch
from gpusim.programs.modules import ArgumentPlaces, ProgramKernel
from gpusim.programs.program_memory import ProgramMemory
from gpusim.programs.queues import Action, NodeType
from gpusim.runtime.cooperative import too_many_blocks
from gpusim.runtime.execution import note_unchecked

_LAUNCH_CONFIG = "3I3IQQQI"
"""The grid, the block, the shared bytes, the stream, the attributes and how many those are."""
_ATTRIBUTE_BYTES, _MOST_NEARBY_BYTES = 72, 8192
_COOPERATIVE, _CLUSTER_SHAPE, _MAY_OVERLAP = 2, 4, 6


def kernel_at(program: HostProgram, stub: Pointer) -> ProgramKernel:
    if (kernel := program.kernels.get(stub)) is None:
        error = "InvalidResourceHandle" if stub else "InvalidDeviceFunction"
        raise CudaError(error, "this is not a kernel", "give a `__global__` function")
    return kernel


def _refusal(cause: str, help: str, error: str = "InvalidValue") -> CudaError:
    return CudaError(error, cause, help, kind="failed-launch")


def _cannot_launch(kernel: ProgramKernel, problem: InputError, error: str) -> CudaError:
    cause, _, help = str(problem).partition("; ")
    return _refusal(f"`{kernel.name}` cannot be launched: {cause}", help, error)


def _with_cluster(kernel: ProgramKernel, geometry: Geometry) -> Geometry:
    code = kernel.loaded.program  # If this is refused, that is gpusim's limit, and no error of the program's.
    try:
        return kernel.clusters.applied(code, geometry)
    except InputError as error:
        raise _cannot_launch(kernel, error, "InvalidClusterSize") from None


def _check_limits(
    program: HostProgram, kernel: ProgramKernel, geometry: Geometry, shared_bytes: int, is_cooperative: bool
) -> None:
    code = kernel.loaded.program
    try:
        check_shape(code, geometry)
    except InputError as error:
        raise _cannot_launch(kernel, error, "InvalidValue") from None
    if shared_bytes > (limit := kernel.dynamic_shared_limit(code.static_shared_bytes)):
        cause = f"`{kernel.name}` is given {shared_bytes:,} bytes of dynamic shared memory, but may have {limit:,}"
        help = "opt in first, with `cudaFuncSetAttribute` and `cudaFuncAttributeMaxDynamicSharedMemorySize`"
        if shared_bytes + code.static_shared_bytes > program.gpu.shared_bytes_per_block:
            help = f"the {program.gpu.title} has {program.gpu.shared_bytes_per_block:,} for a block"
        raise _refusal(cause, help, "CooperativeLaunchTooLarge" if is_cooperative else "InvalidValue")
    if not surely_fits(code, geometry.threads) and geometry.threads > (most := kernel.max_threads(program.gpu)):
        registers = kernel.resources(program.gpu).registers
        cause = f"`{kernel.name}` needs {registers} registers a thread, so a block may have only {most} threads"
        raise _refusal(cause, "use smaller blocks, or `__launch_bounds__`", "LaunchOutOfResources")


def _check_resident(program: HostProgram, kernel: ProgramKernel, geometry: Geometry, shared_bytes: int) -> None:
    sms = program.gpu.sms
    if geometry.blocks > sms and geometry.blocks > sms * (
        per_sm := kernel.resident_blocks(program.gpu, geometry.threads, shared_bytes)
    ):
        raise _refusal(*too_many_blocks(kernel.name, geometry.blocks, per_sm, sms), "CooperativeLaunchTooLarge")


def _values_of(memory: ProgramMemory, kernel: ProgramKernel, arguments: Pointer) -> list[bytes]:
    """Each read is a round trip to the program. In a loop the values stay where they were, so one read gets all."""
    if (last := kernel.last_arguments) and last.address == arguments:
        with suppress(CudaError):
            stack = memory.read(last.span.start, len(last.span))
            if stack.startswith(last.pointers, arguments - last.span.start):
                return [stack[place] for place in last.places]
    sizes = [param.nbytes for param in kernel.function.params]
    pointers = memory.read(arguments, 8 * len(sizes))
    spans = [range(at, at + size) for at, size in zip(struct.unpack(f"{len(sizes)}Q", pointers), sizes)]
    values = [memory.read(span.start, len(span)) for span in spans]
    spans_read = [range(arguments, arguments + len(pointers)), *spans]
    start, stop = min(span.start for span in spans_read), max(span.stop for span in spans_read)
    if spans and stop - start <= _MOST_NEARBY_BYTES:
        places = [slice(span.start - start, span.stop - start) for span in spans]
        kernel.last_arguments = ArgumentPlaces(arguments, pointers, range(start, stop), places)
    return values


def launch_action(
    program: HostProgram,
    stub: Pointer,
    shape: Geometry,
    arguments: Pointer,
    shared_bytes: int,
    is_cooperative: bool = False,
) -> Action:
    """`arguments` is an array of pointers to the arguments. Their values are taken now."""
    kernel, memory = kernel_at(program, stub), program.memory
    program.site.kernel = kernel.symbol
    clusters = kernel.clusters
    key = shape, shared_bytes, kernel.max_dynamic_shared_bytes, clusters.may_be_large, *clusters.shape
    if key != kernel.allowed[0]:
        geometry = _with_cluster(kernel, shape)
        _check_limits(program, kernel, geometry, shared_bytes, is_cooperative)
        kernel.allowed = key, geometry
    geometry = kernel.allowed[1]
    if is_cooperative:
        _check_resident(program, kernel, geometry, shared_bytes)
    place_variables(program, kernel.module)
    values = _values_of(memory, kernel, arguments)
    return KernelLaunch(program, program.site, kernel, geometry, shared_bytes, values, is_cooperative).run


class Configuration(NamedTuple):
    geometry: Geometry
    shared_bytes: int
    stream: Pointer
    is_cooperative: bool = False


def configuration_at(program: HostProgram, address: Pointer) -> Configuration:
    """A `cudaLaunchConfig_t`. Its other attributes change no result."""
    gx, gy, gz, bx, by, bz, shared, stream, attributes, count = program.memory.get(address, _LAUNCH_CONFIG)
    is_cooperative, cluster = False, None
    for number in range(count):
        attribute, _, x, y, z = program.memory.get(attributes + number * _ATTRIBUTE_BYTES, "ii3I")
        if attribute == _COOPERATIVE:
            is_cooperative = x != 0
        elif attribute == _CLUSTER_SHAPE and (x or y or z):
            cluster = (x, y, z)
        elif attribute == _MAY_OVERLAP and x:
            note_unchecked("whether a launch that may overlap the one before waits for it in time")
    return Configuration(Geometry((gx, gy, gz), (bx, by, bz), cluster), shared, stream, is_cooperative)


def _launch(program: HostProgram, kernel: Pointer, arguments: Pointer, configuration: Configuration) -> None:
    geometry, shared, stream, is_cooperative = configuration
    queue = program.stream(stream)
    capture = program.capture_of(queue)
    try:
        action = launch_action(program, kernel, geometry, arguments, shared, is_cooperative)
    except CudaError as error:
        raise (capture.spoil(error) if capture else error) from None
    program.submit(queue, NodeType.KERNEL, action)


@also_named("__cudaLaunchKernel")
@call
def cudaLaunchKernel(
    program: HostProgram, kernel: Pointer, grid: Dim3, block: Dim3, arguments: Pointer, shared: Size, stream: Pointer
) -> None:
    _launch(program, kernel, arguments, Configuration(Geometry(grid, block), shared, stream))


@call
def cudaLaunchCooperativeKernel(
    program: HostProgram, kernel: Pointer, grid: Dim3, block: Dim3, arguments: Pointer, shared: Size, stream: Pointer
) -> None:
    _launch(program, kernel, arguments, Configuration(Geometry(grid, block), shared, stream, is_cooperative=True))


@call
def cudaLaunchKernelExC(program: HostProgram, configuration: Pointer, kernel: Pointer, arguments: Pointer) -> None:
    _launch(program, kernel, arguments, configuration_at(program, configuration))
