"""Streams, and the host functions that run in them."""

from __future__ import annotations

from gpusim.programs.calls import Int, Pointer, Unsigned, also_named, call
from gpusim.programs.channel import ShimOperation
from gpusim.programs.failures import CudaError, check_flags
from gpusim.programs.host_program import HostProgram
from gpusim.programs.queues import Action, NodeType, ProgramStream
from gpusim.runtime.execution import note_unchecked
from gpusim.runtime.streams import Stream

_NON_BLOCKING = 1
_LEAST_PRIORITY, _GREATEST_PRIORITY = 0, -5


@call
def cudaStreamCreateWithPriority(program: HostProgram, result: Pointer, flags: Unsigned, priority: Int) -> None:
    check_flags(flags, _NON_BLOCKING)
    stream = ProgramStream(blocking=not flags, priority=min(max(priority, _GREATEST_PRIORITY), _LEAST_PRIORITY))
    program.has_independent_streams |= not stream.blocking
    if not stream.blocking and (earlier := program.in_flight.unwatched) and not earlier.is_finished:
        note_unchecked("races with the launches that were still running when a non-blocking stream was created")
    program.memory.put(result, "Q", program.new_handle(stream))


@call
def cudaStreamCreateWithFlags(program: HostProgram, result: Pointer, flags: Unsigned) -> None:
    cudaStreamCreateWithPriority(program, result, flags, _LEAST_PRIORITY)


@call
def cudaStreamCreate(program: HostProgram, result: Pointer) -> None:
    cudaStreamCreateWithFlags(program, result, 0)


@call
def cudaStreamDestroy(program: HostProgram, stream: Pointer) -> None:
    """It does not wait: the stream's work goes on."""
    program.named_by(stream, ProgramStream, "stream")
    program.destroy(stream)


@call
def cudaStreamGetFlags(program: HostProgram, stream: Pointer, result: Pointer) -> None:
    program.memory.put(result, "I", 0 if program.stream(stream).blocking else _NON_BLOCKING)


@call
def cudaStreamGetPriority(program: HostProgram, stream: Pointer, result: Pointer) -> None:
    queue = program.stream(stream)
    program.memory.put(result, "i", queue.priority if isinstance(queue, ProgramStream) else _LEAST_PRIORITY)


@call
def cudaDeviceGetStreamPriorityRange(program: HostProgram, least: Pointer, greatest: Pointer) -> None:
    for result, priority in ((least, _LEAST_PRIORITY), (greatest, _GREATEST_PRIORITY)):
        if result:
            program.memory.put(result, "i", priority)


@call
def cudaStreamSetAttribute(program: HostProgram, stream: Pointer, attribute: Int, value: Pointer) -> None:
    """A stream's attributes are advice for the caches and the scheduler, and change no result."""
    program.stream(stream)


@also_named("cudaStreamQuery")
@call
def cudaStreamSynchronize(program: HostProgram, stream: Pointer) -> None:
    """A query always finds the work done. The host then knows that, just as if it had waited."""
    queue = program.stream(stream)
    program.forbid_during_capture(queue)
    program.wait_for(queue)


def host_action(program: HostProgram, function: Pointer, *arguments: int) -> Action:
    """A host function can tell the rest of the program that it has run, so it counts as the host's own wait."""
    if not function:
        raise CudaError("InvalidValue", "the host function is a null pointer", "give a function")

    def action(on: Stream) -> None:
        program.wait_for(on)
        program.channel.command(ShimOperation.CALL, function, *arguments)

    return action


@call
def cudaLaunchHostFunc(program: HostProgram, stream: Pointer, function: Pointer, data: Pointer) -> None:
    program.submit(program.stream(stream), NodeType.HOST, host_action(program, function, data))


@call
def cudaStreamAddCallback(
    program: HostProgram, stream: Pointer, function: Pointer, data: Pointer, flags: Unsigned
) -> None:
    check_flags(flags, 0)
    status = program.failures.fault_in_flight
    program.submit(program.stream(stream), NodeType.HOST, host_action(program, function, stream, status, data))
