"""Events. Their times are those of `runtime/schedule.py`."""

from __future__ import annotations

from gpusim.programs.calls import Pointer, Unsigned, also_named, call
from gpusim.programs.failures import CudaError, check_flags
from gpusim.programs.host_program import HostProgram
from gpusim.programs.queues import NodeType, ProgramEvent
from gpusim.runtime.streams import Stream

_DISABLE_TIMING, _INTERPROCESS, _EVENT_FLAGS = 2, 4, 0b111
_EXTERNAL = 1


def _event(program: HostProgram, handle: Pointer) -> ProgramEvent:
    return program.named_by(handle, ProgramEvent, "event")


@call
def cudaEventCreateWithFlags(program: HostProgram, result: Pointer, flags: Unsigned) -> None:
    check_flags(flags, _EVENT_FLAGS)
    if flags & _INTERPROCESS and not flags & _DISABLE_TIMING:
        raise CudaError("InvalidValue", "an interprocess event cannot be timed", "add `cudaEventDisableTiming`")
    program.memory.put(result, "Q", program.new_handle(ProgramEvent(is_timed=not flags & _DISABLE_TIMING)))


@call
def cudaEventCreate(program: HostProgram, result: Pointer) -> None:
    cudaEventCreateWithFlags(program, result, 0)


@call
def cudaEventDestroy(program: HostProgram, event: Pointer) -> None:
    program.device.streams.schedule.drop_timer(_event(program, event))
    program.destroy(event)


@call
def cudaEventRecordWithFlags(program: HostProgram, event: Pointer, stream: Pointer, flags: Unsigned) -> None:
    check_flags(flags, _EXTERNAL)
    point, queue = _event(program, event), program.stream(stream)

    def record(on: Stream) -> None:
        if point.is_timed:
            program.device.streams.schedule.start_timer(point, program.gpu.title)
        program.device.streams.record(point, on)
        point.captured = None

    # In a capture, an event only joins streams, unless it is external: then the graph records it when it runs.
    if (capture := program.capture_of(queue)) and not flags & _EXTERNAL:
        point.captured = capture, capture.last_nodes[queue]
    else:
        program.submit(queue, NodeType.EVENT_RECORD, record)


@call
def cudaEventRecord(program: HostProgram, event: Pointer, stream: Pointer) -> None:
    cudaEventRecordWithFlags(program, event, stream, 0)


@call
def cudaStreamWaitEvent(program: HostProgram, stream: Pointer, event: Pointer, flags: Unsigned) -> None:
    """A stream that waits for a captured event joins that capture."""
    check_flags(flags, _EXTERNAL)
    point, queue = _event(program, event), program.stream(stream)
    if point.captured and point.captured[0] in program.captures:
        capture, nodes = point.captured
        capture.last_nodes[queue] = list(dict.fromkeys([*capture.last_nodes.get(queue, ()), *nodes]))
    else:
        program.device.streams.stream_waits(queue, point)


@also_named("cudaEventQuery")
@call
def cudaEventSynchronize(program: HostProgram, event: Pointer) -> None:
    point = _event(program, event)
    if point.captured and point.captured[0] in program.captures:
        cause = "this event was recorded in a capture, so it has not happened"
        raise point.captured[0].spoil(CudaError("CapturedEvent", cause, "wait for it with `cudaStreamWaitEvent`"))
    program.wait_for(point)


@call
def cudaEventElapsedTime(program: HostProgram, result: Pointer, start: Pointer, end: Pointer) -> None:
    first, last = _event(program, start), _event(program, end)
    if not (first.is_timed and last.is_timed):
        raise CudaError("InvalidResourceHandle", "one of the events has timing disabled", "use `cudaEventCreate`")
    if not (first.is_recorded and last.is_recorded):
        raise CudaError(
            "InvalidResourceHandle", "one of the events was never recorded", "call `cudaEventRecord` on both"
        )
    program.memory.put(result, "f", first.milliseconds_until(last))
    for remark in program.device.streams.schedule.new_remarks():
        program.say_once(remark)
