"""Kernel times on a real GPU: warm-up, then the median over replays of a CUDA graph."""

import json
import statistics
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from cuda_backend.buffers import allocations_of
from cuda_backend.driver import api, call, release, session, stage
from gpusim import Launch
from gpusim.numerics.formats import Array
from gpusim.runtime.launch import job_of

LAUNCHES, REPLAYS = 40, 9
_ROTATE_FROM_BYTES, _ROTATE_TO_BYTES = 16 * 2**20, 256 * 2**20


def _copies(nbytes: int) -> int:
    """Large inputs rotate over several copies, or the L2 cache would hide the cost of reading them."""
    return max(1, min(8, round(_ROTATE_TO_BYTES / nbytes))) if nbytes >= _ROTATE_FROM_BYTES else 1


def _made(stack: ExitStack, create: str, destroy: str, *args: Any) -> Any:
    handle = call(create, *args)
    stack.callback(release, destroy, handle)
    return handle


def microseconds(launch: Launch) -> float:
    with session() as stack:
        staged = stage(stack, launch, _copies(sum(allocation.nbytes for allocation in allocations_of(job_of(launch)))))
        stream = _made(stack, "cuStreamCreate", "cuStreamDestroy", 0)
        call("cuStreamBeginCapture", stream, api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        try:
            for index in range(LAUNCHES):
                staged[index % len(staged)].start(stream)
        finally:
            graph = _made(stack, "cuStreamEndCapture", "cuGraphDestroy", stream)
        executable = _made(stack, "cuGraphInstantiate", "cuGraphExecDestroy", graph, 0)
        start, end = (_made(stack, "cuEventCreate", "cuEventDestroy", 0) for _ in range(2))
        times = []
        for _ in range(1 + REPLAYS):
            call("cuEventRecord", start, stream)
            call("cuGraphLaunch", executable, stream)
            call("cuEventRecord", end, stream)
            call("cuEventSynchronize", end)
            times.append(float(call("cuEventElapsedTime", start, end)))
        return statistics.median(times[1:]) * 1000 / LAUNCHES


def matmul_microseconds(a: Array, b: Array) -> float | None:
    """The same for `torch.matmul`; None without a CUDA build of torch."""
    try:
        import torch
    except ImportError:
        return None
    if not torch.cuda.is_available():
        return None
    pairs = [(torch.from_numpy(a).cuda(), torch.from_numpy(b).cuda()) for _ in range(_copies(a.nbytes + b.nbytes))]
    result, graph = torch.matmul(*pairs[0]), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for index in range(LAUNCHES):
            torch.matmul(*pairs[index % len(pairs)], out=result)
    start, end, times = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True), []
    for _ in range(1 + REPLAYS):
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(float(start.elapsed_time(end)))
    return statistics.median(times[1:]) * 1000 / LAUNCHES


def recorded() -> dict[str, Any]:
    """What `gpusim bench --json` gave on an H100."""
    figures: dict[str, Any] = json.loads(Path(__file__).with_name("h100_timings.json").read_text(encoding="utf-8"))
    return figures
