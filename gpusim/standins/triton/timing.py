"""`triton.testing.do_bench`. A predicted time is the same every time, so one call of the function is enough."""

from collections.abc import Callable, Sequence
from typing import Any

import triton
from triton import testing

from gpusim.runtime.device import DEVICE
from gpusim.standins.benchmarks import Benchmarks
from gpusim.standins.patches import Patches
from gpusim.standins.triton.launcher import stream_of


def apply(patches: Patches) -> None:
    benchmarks = Benchmarks()

    def do_bench_cudagraph(
        fn: Callable[[], object],
        rep: int = 20,
        grad_to_none: Sequence[Any] | None = None,
        quantiles: Sequence[float] | None = None,
        return_mode: str = "mean",
    ) -> Any:
        return measure(fn, grad_to_none, quantiles, return_mode, in_graph=True)

    def do_bench(
        fn: Callable[[], object],
        warmup: int = 25,
        rep: int = 100,
        grad_to_none: Sequence[Any] | None = None,
        quantiles: Sequence[float] | None = None,
        return_mode: str = "mean",
    ) -> Any:
        with DEVICE.streams.schedule.after_clearing_l2():
            return measure(fn, grad_to_none, quantiles, return_mode, in_graph=False)

    def measure(fn: Callable[[], object], leaves: Any, quantiles: Any, return_mode: str, in_graph: bool) -> Any:
        assert return_mode in ("min", "max", "mean", "median", "all")
        for tensor in leaves or ():
            tensor.grad = None
        stream = stream_of(triton.runtime.driver.active.get_current_stream())
        return summarise([benchmarks.milliseconds(fn, stream, in_graph)], quantiles, return_mode)

    summarise = testing._summarize_statistics
    patches.replace(testing, "do_bench", do_bench)
    patches.replace(testing, "do_bench_cudagraph", do_bench_cudagraph)
