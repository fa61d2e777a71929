"""Kernel times on a real GPU: warm-up, then the median over replays of a CUDA graph."""

import json
import statistics
from itertools import cycle
from pathlib import Path
from typing import Any

from cuda_backend.buffers import allocations_of
from cuda_backend.driver import session, stage
from cuda_backend.graphs import graph_microseconds
from gpusim import Launch
from gpusim.numerics.formats import Array
from gpusim.runtime.launch import job_of

LAUNCHES, REPLAYS = 40, 9
_ROTATE_FROM_BYTES, _ROTATE_TO_BYTES = 16 * 2**20, 256 * 2**20


def _copies(nbytes: int) -> int:
    """Large inputs rotate over several copies, or the L2 cache would hide the cost of reading them."""
    return max(1, min(8, round(_ROTATE_TO_BYTES / nbytes))) if nbytes >= _ROTATE_FROM_BYTES else 1


def microseconds(launch: Launch) -> float:
    with session() as stack:
        staged = stage(stack, launch, _copies(sum(allocation.nbytes for allocation in allocations_of(job_of(launch)))))
        turns = cycle(staged)
        return statistics.median(graph_microseconds(lambda stream: next(turns).start(stream), LAUNCHES, REPLAYS))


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
