"""Timing work on a real GPU with a CUDA graph, which leaves the host's own delays out."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from cuda_backend.driver import api, call, release


def made(stack: ExitStack, create: str, destroy: str, *args: Any) -> Any:
    """A new object of the driver's, which lasts as long as the stack."""
    handle = call(create, *args)
    stack.callback(release, destroy, handle)
    return handle


def allocate(stack: ExitStack, nbytes: int) -> int:
    return int(made(stack, "cuMemAlloc", "cuMemFree", nbytes))


def microseconds_between_events(work: Callable[[], object], stream: Any, repeats: int) -> list[float]:
    """How long each of `repeats` calls keeps the stream busy, after one more that warms up."""
    with ExitStack() as stack:
        start, end = (made(stack, "cuEventCreate", "cuEventDestroy", 0) for _ in range(2))
        times = []
        for _ in range(1 + repeats):
            call("cuEventRecord", start, stream)
            work()
            call("cuEventRecord", end, stream)
            call("cuEventSynchronize", end)
            times.append(float(call("cuEventElapsedTime", start, end)) * 1000)
        return times[1:]


def graph_microseconds(start: Callable[[Any], None], launches: int, replays: int) -> list[float]:
    """The time of one launch, in each replay of a graph of them. `start` puts a launch on a stream."""
    with ExitStack() as stack:
        stream = made(stack, "cuStreamCreate", "cuStreamDestroy", 0)
        call("cuStreamBeginCapture", stream, api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        try:
            for _ in range(launches):
                start(stream)
        finally:
            graph = made(stack, "cuStreamEndCapture", "cuGraphDestroy", stream)
        executable = made(stack, "cuGraphInstantiate", "cuGraphExecDestroy", graph, 0)
        times = microseconds_between_events(lambda: call("cuGraphLaunch", executable, stream), stream, replays)
        return [time / launches for time in times]
