"""The predicted time of a Python function's GPU work, for the libraries' own benchmark helpers."""

import math
from collections.abc import Callable
from contextlib import nullcontext

from gpusim.machine.job import Job
from gpusim.runtime import context
from gpusim.runtime.device import DEVICE
from gpusim.runtime.execution import note_unchecked
from gpusim.runtime.schedule import Task
from gpusim.runtime.streams import Event, Stream
from gpusim.standins.progress import say

_HEAD_START = Task(1000, {})
"""A benchmark keeps the GPU busy while the host issues the work, so that the host's speed does not count."""


class Benchmarks:
    """Times functions by one call each. A sweep reaches sizes that take hours here, so large launches are sampled."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def milliseconds(self, function: Callable[[], object], stream: Stream, in_graph: bool = False) -> float:
        """The predicted time of one call. NaN if it gives the GPU no work whose time can be predicted."""
        milliseconds = self.run(function, stream, in_graph)
        self.say_remarks()
        if milliseconds <= 0:
            self._say_once("a function that gives the GPU no work has no predicted time, and gets NaN")
        return milliseconds or math.nan

    def say_remarks(self) -> None:
        """Tell the user, once, what the predicted times leave out."""
        for remark in DEVICE.streams.schedule.new_remarks():
            self._say_once(remark)

    def run(self, function: Callable[[], object], stream: Stream, in_graph: bool = False) -> float:
        """Call the function, and return the milliseconds between events recorded before and after it."""
        streams, start, end = DEVICE.streams, Event(), Event()
        with DEVICE.lock:
            streams.schedule.start_timer(start, context.current_gpu().title)
            streams.issue(stream, _HEAD_START)
            streams.record(start, stream)
        with context.changed(skips=self._skipping()), streams.schedule.in_graph() if in_graph else nullcontext():
            function()
        with DEVICE.lock:
            streams.record(end, stream)
            streams.host_waits_for_all()
            streams.schedule.drop_timer(start)
        return start.milliseconds_until(end)

    def _skipping(self) -> Callable[[Job], bool]:
        """A test for which launches to skip: the first large one and all after it, which may need its results."""
        outer, has_skipped = context.current().skips, False

        def skips(job: Job) -> bool:
            nonlocal has_skipped
            if not has_skipped and not self._too_large(job):
                return bool(outer and outer(job))
            has_skipped = True
            self._say_once("in a benchmark, large launches are sampled and not run, so they leave no results")
            note_unchecked(f"the large launches of `{job.name}` in benchmarks")
            for allocation in job.argument_allocations:  # What it would have written must not be reported as undefined.
                allocation.defined = None
            return True

        return skips

    def _too_large(self, job: Job) -> bool:
        from gpusim.runtime.prediction import sample_job
        from gpusim.runtime.profiling import MOST_EXACT_SIZE, size_of

        return size_of(sample_job(job)) > MOST_EXACT_SIZE

    def _say_once(self, remark: str) -> None:
        if remark not in self._said:
            self._said.add(remark)
            say(remark)
