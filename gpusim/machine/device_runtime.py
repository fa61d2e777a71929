"""The calls of the CUDA runtime that a kernel may make: child launches, streams, events, copies and errors.

A launch is two calls. The first is given the kernel and the shape, and returns a buffer. The thread stores the
arguments there, and passes the buffer and a stream to the second.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from gpusim.diagnostics import InputError
from gpusim.gpus import MAX_STATIC_SHARED_BYTES
from gpusim.machine import addressing, faults, heap_calls
from gpusim.machine.address_map import WINDOW, without_window
from gpusim.machine.call_arguments import ThreadMemory, argument, give_result, of_active_lanes, to_active_lanes
from gpusim.machine.children import TAIL_STREAM, Copy, Fill, Issuer
from gpusim.machine.lanes import NONE, Geometry, by_value
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Location
from gpusim.numerics.formats import SIGNED, Array
from gpusim.ptx.ir import Variable
from gpusim.ptx.mangling import name_parts

if TYPE_CHECKING:
    from gpusim.machine.job import Job
    from gpusim.machine.program import Program

PREFIX = "__cudaCDP2"
DEVICE_CALLS: dict[str, Callable[[Step], None]] = {}
_HEADER = struct.Struct("<q3I3II12x")
"""What a launch's buffer has before the arguments: the kernel, the grid, the block and the shared bytes."""
_NON_BLOCKING, _DISABLE_TIMING = 1, 2


class Status(IntEnum):
    """The values of `cudaError_t` that these calls give."""

    Success = 0
    InvalidValue = 1
    MemoryAllocation = 2
    InvalidConfiguration = 9
    LaunchPendingCountExceeded = 69


_DESCRIPTIONS = {
    Status.Success: "no error",
    Status.InvalidValue: "invalid argument",
    Status.MemoryAllocation: "out of memory",
    Status.InvalidConfiguration: "invalid configuration argument",
    Status.LaunchPendingCountExceeded: (
        "launch failed because launch would exceed cudaLimitDevRuntimePendingLaunchCount"
    ),
}


def _call(*names: str) -> Callable[[Callable[[Step], None]], Callable[[Step], None]]:
    def register(function: Callable[[Step], None]) -> Callable[[Step], None]:
        DEVICE_CALLS.update({PREFIX + name + suffix: function for name in names for suffix in ("", "_ptsz")})
        return function

    return register


def _threads(step: Step, *arguments: Array) -> Iterator[tuple[Issuer, list[int]]]:
    """Each thread that makes the call, with its values of `arguments`."""
    batch = step.batch
    lanes = (batch.rows + batch.blocks.start, batch.geometry.thread_ids)
    for block, thread, *values in zip(*(of_active_lanes(step, x).tolist() for x in (*lanes, *arguments))):
        yield Issuer(block, thread, batch.run.time, step.op.instruction.place), values


def _give_status(step: Step, status: Array | Status = Status.Success) -> None:
    """A failure also becomes the thread's last error."""
    codes, errors = np.array(status, np.int32, ndmin=2), step.batch.run.last_errors
    if codes.any():
        errors[step.batch] = np.where(step.mask & (codes != 0), codes, errors.get(step.batch, np.int32(0)))
    give_result(step, codes)


def _store_through(step: Step, index: int, values: Array) -> None:
    """Store `values` where the pointer in argument `index` points."""
    at = Location(argument(step, index, 8))
    for access in addressing.locate(step, "store", at, values.itemsize, space="generic"):
        addressing.commit(step, access, values[..., None])


# Launches


def _kernel_at(step: Step, address: int, lanes: Array) -> Program:
    if (program := step.batch.run.job.program.family.get(address)) is None:
        help = "name the kernel in the code that launches it, or in a table that this code uses"
        raise faults.fault(step, "out-of-bounds", lanes, "launches something that is not a known kernel", help)
    return program


@_call("GetParameterBufferV2")
def get_parameter_buffer(step: Step) -> None:
    """(kernel, grid, block, shared bytes). Each thread's buffer is in its local memory."""
    kernel = argument(step, 0, 8)
    shape = [argument(step, index, 4, offset) for index in (1, 2) for offset in (0, 4, 8)]
    for address, lanes in by_value(kernel, step.mask):
        _kernel_at(step, address, lanes)
    nbytes = _HEADER.size + max(child.parameter_bytes for child in step.batch.run.job.program.family.values())
    variable = Variable("the launch's arguments", "local", "b8", (nbytes,), step.op.instruction.place)
    buffer = np.full((1, 1), step.batch.local_address(step.frame, variable))
    addressing.store(step, Location(buffer), kernel[..., None])
    for number, value in enumerate([*shape, argument(step, 3, 4)]):
        addressing.store(step, Location(buffer, 8 + 4 * number), value[..., None])
    give_result(step, buffer + WINDOW + _HEADER.size)


@_call("LaunchDeviceV2")
def launch_device(step: Step) -> None:
    """(buffer, stream)"""
    buffer, run, statuses = argument(step, 0, 8), step.batch.run, []
    kernels = addressing.load(step, Location(buffer, -_HEADER.size), 8, SIGNED[8], space="generic")[..., 0]
    for address, lanes in by_value(kernels, step.mask):
        _check_arguments(step, _kernel_at(step, address, lanes), buffer, lanes)
    for issuer, (start, stream) in _threads(step, buffer, argument(step, 1, 8)):
        me = ThreadMemory(step, issuer.block - step.batch.blocks.start, issuer.thread)
        job = _child_job(run.job, me.memory_from(start - _HEADER.size).tobytes())
        status, cause, help = _refusal(step, job, stream)
        if status:
            faults.note(
                step,
                "failed-launch",
                me.lane,
                f"cannot launch `{job.name}`: {cause}",
                help,
                is_hint=_checks_errors(step),
            )
        else:
            run.children.issue(job, stream, issuer)
        statuses.append(status)
    _give_status(step, to_active_lanes(step, np.array(statuses)))


def _checks_errors(step: Step) -> bool:
    """Whether the kernel ever asks what went wrong."""
    return any(name.endswith("LastError") for name in step.batch.run.job.program.system_calls)


def _check_arguments(step: Step, child: Program, buffer: Array, lanes: Array) -> None:
    """These loads let observers see the scalars that are passed. A struct may have padding, which is never set."""
    for param, offset in zip(child.entry.function.params, child.parameter_offsets):
        if param.shape:
            continue
        at, size = Location(buffer, offset), param.nbytes
        value = addressing.load(step, at, size, SIGNED[size], mask=lanes, space="generic")[..., 0]
        private = lanes & (value >> 32 == WINDOW >> 32) if size == 8 else NONE
        for word, givers in by_value(value, private) if private.any() else ():
            if region := step.batch.region_near(without_window(word)):
                message = f"passes a child grid a pointer to `{region.name}`, which is in its own {region.space} memory"
                raise faults.fault(
                    step, "private-pointer", givers, message, "put what the child needs in global memory"
                )


def _child_job(parent: Job, buffer: bytes) -> Job:
    from gpusim.machine.limits import with_required_cluster  # It needs programs, and they need this module.

    address, gx, gy, gz, bx, by, bz, shared_bytes = _HEADER.unpack_from(buffer)
    program, arguments = parent.program.family[address], buffer[_HEADER.size :]
    function = program.entry.function
    return replace(
        parent,
        name="::".join(name_parts(function.name) or [function.name]),
        program=program,
        ptx=replace(parent.ptx, hints=(), debug_build=parent.ptx.debug_build and (lambda: "a kernel launches it")),
        geometry=with_required_cluster(program, Geometry((gx, gy, gz), (bx, by, bz))),
        shared_bytes=shared_bytes,
        parameters=tuple(arguments[at:][: p.nbytes] for p, at in zip(function.params, program.parameter_offsets)),
        arrays=(),
        stored_through=frozenset(),
        is_cooperative=False,
    )


def _refusal(step: Step, job: Job, stream: int) -> tuple[Status, str, str]:
    """Why a child launch fails: the error, its cause and the remedy. The status is `Success` if it does not."""
    from gpusim.machine.limits import check_limits  # It needs programs, and they need this module.

    try:
        check_limits(job)
    except InputError as error:
        cause, _, help = str(error).partition("; ")
        return Status.InvalidConfiguration, cause, help
    if job.shared_bytes + job.program.static_shared_bytes > MAX_STATIC_SHARED_BYTES:
        return Status.InvalidConfiguration, "it would have over 48 KiB of shared memory", "use smaller tiles"
    children, limit = step.batch.run.children, job.max_pending_launches
    help = "raise `cudaLimitDevRuntimePendingLaunchCount`, or launch fewer, larger grids"
    if stream == TAIL_STREAM and children.tail_launches >= limit:
        return Status.LaunchPendingCountExceeded, f"{limit:,} launches are pending already", help
    if len(children) == limit:
        message = f"launches a grid after {limit:,} others; on a GPU that fails, if none of them has ended by then"
        faults.note(step, "failed-launch", step.mask, message, help, is_hint=_checks_errors(step))
    return Status.Success, "", ""


# Streams, events and copies


def _create(step: Step, is_allowed: Array) -> None:
    """Make a stream or an event. Its handle is a number that no other call in this run has given."""
    batch = step.batch
    lanes = batch.rows * batch.geometry.width + batch.geometry.thread_ids
    _store_through(step, 0, (batch.run.time + 1 << 24) + lanes)
    _give_status(step, np.where(is_allowed, Status.Success, Status.InvalidValue))


@_call("StreamCreateWithFlags")
def stream_create(step: Step) -> None:
    _create(step, argument(step, 1, 4) & ~_NON_BLOCKING == 0)


@_call("EventCreateWithFlags")
def event_create(step: Step) -> None:
    _create(step, argument(step, 1, 4) == _DISABLE_TIMING)


@_call("StreamDestroy", "EventDestroy")
def destroy(step: Step) -> None:
    """Work that was issued still runs."""
    _give_status(step)


@_call("EventRecord", "EventRecordWithFlags")
def event_record(step: Step) -> None:
    for issuer, (event, stream) in _threads(step, argument(step, 0, 8), argument(step, 1, 8)):
        step.batch.run.children.record(event, stream, issuer)
    _give_status(step)


@_call("StreamWaitEvent")
def stream_wait_event(step: Step) -> None:
    for issuer, (stream, event) in _threads(step, argument(step, 0, 8), argument(step, 1, 8)):
        step.batch.run.children.wait(stream, event, issuer)
    _give_status(step)


@_call("MemcpyAsync")
def memcpy_async(step: Step) -> None:
    """(target, source, bytes, kind, stream)"""
    for issuer, (*copy, stream) in _threads(step, *(argument(step, index, 8) for index in (0, 1, 2, 4))):
        step.batch.run.children.issue(Copy(*copy), stream, issuer)
    _give_status(step)


@_call("MemsetAsync")
def memset_async(step: Step) -> None:
    """(target, value, bytes, stream)"""
    arguments = [argument(step, index, size) for index, size in enumerate((8, 4, 8, 8))]
    message = (
        "calls `cudaMemsetAsync` with a value; on an H100 with CUDA 13.0 a kernel's call writes zeros all the same"
    )
    lanes = step.mask & (arguments[1] & 0xFF != 0)
    faults.note(step, "undefined-behaviour", lanes, message, "launch a kernel that fills it", is_hint=True)
    for issuer, (*fill, stream) in _threads(step, *arguments):
        step.batch.run.children.issue(Fill(*fill), stream, issuer)
    _give_status(step)


# Memory, the device, and errors


@_call("Malloc")
def device_malloc(step: Step) -> None:
    """In a kernel, `cudaMalloc` and `cudaFree` use the heap that `malloc` does."""
    _store_through(step, 0, pointers := heap_calls.allocate(step, argument(step, 1, 8)))
    _give_status(step, np.where(pointers, Status.Success, Status.MemoryAllocation))


@_call("Free")
def device_free(step: Step) -> None:
    heap_calls.release(step, argument(step, 0, 8))
    _give_status(step)


@_call("GetDevice")
def get_device(step: Step) -> None:
    _store_through(step, 0, np.zeros((1, 1), np.int32))
    _give_status(step)


@_call("GetDeviceCount")
def get_device_count(step: Step) -> None:
    _store_through(step, 0, np.ones((1, 1), np.int32))
    _give_status(step)


@_call("PeekAtLastError")
def peek_at_last_error(step: Step) -> None:
    give_result(step, step.batch.run.last_errors.get(step.batch, np.zeros((1, 1), np.int32)))


@_call("GetLastError")
def get_last_error(step: Step) -> None:
    peek_at_last_error(step)
    if step.batch in (errors := step.batch.run.last_errors):
        errors[step.batch] = np.where(step.mask, np.int32(0), errors[step.batch])


def _give_text(step: Step, text_of: Callable[[Status], str]) -> None:
    memory, pointers = step.batch.run.memory, np.zeros((1, 1), np.int64)
    for code, lanes in by_value(argument(step, 0, 4), step.mask):
        if code not in list(Status):
            raise InputError(f"in a kernel, the text of error {code} is not modelled; print its number")
        pointers = np.where(lanes, memory.constant_text(text_of(Status(code))), pointers)
    give_result(step, pointers)


@_call("GetErrorName")
def get_error_name(step: Step) -> None:
    _give_text(step, lambda status: f"cudaError{status.name}" if status else "cudaSuccess")


@_call("GetErrorString")
def get_error_string(step: Step) -> None:
    _give_text(step, _DESCRIPTIONS.__getitem__)
