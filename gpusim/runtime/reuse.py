"""Runs repeat exactly. So a launch that repeats an earlier one, on identical bytes, can take over its outcome.

A timing loop is the usual case. This file decides which launches are worth keeping.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from weakref import WeakSet

from gpusim.analysis.caching import once_per_program
from gpusim.analysis.footprint import Footprint
from gpusim.machine.job import Job
from gpusim.machine.observer import Onlooker
from gpusim.machine.program import Program
from gpusim.runtime.context import Context
from gpusim.runtime.kept_launches import KeptLaunch, parameters_of
from gpusim.runtime.outcome import Outcome

MOST_BYTES = 2**30
"""For all the launches that are kept. The one that was used longest ago goes first."""
LEAST_SECONDS = 0.002
"""A quicker launch is never kept."""
_MOST_SERIES = 256
_COPIED_PER_SECOND = 2e9
_FIRST_TIME_GAIN, _LATER_GAIN = 10, 2
"""How many times longer than its copies a launch must take, to be kept."""

Output = Callable[[str], object]


@dataclass(eq=False)
class _Series:
    """The launches of a kernel that agree in all but the bytes of memory."""

    collector: object
    seconds: float
    misses: int = 0
    kept: KeptLaunch | None = None
    nbytes: float = 0
    used_at: float = 0.0

    @property
    def most_bytes(self) -> float:
        """That are worth copying now. In a loop whose data keeps changing, it tries ever more rarely."""
        gain = _LATER_GAIN if self.misses else _FIRST_TIME_GAIN
        return min(self.seconds * _COPIED_PER_SECOND / gain, MOST_BYTES) if self.misses.bit_count() <= 1 else 0


@once_per_program
def _series_of(program: Program) -> dict[Hashable, _Series]:
    return {}


_keeping: WeakSet[_Series] = WeakSet()


def kept_bytes() -> float:
    return sum(series.nbytes for series in _keeping)


def _forget(series: _Series) -> None:
    series.kept = None
    _keeping.discard(series)


def _can_repeat(job: Job, settings: Context) -> bool:
    is_watched = not all(isinstance(each, Onlooker | Footprint) for each in settings.observers)
    has_hidden_state = job.is_cooperative or not job.program.system_calls <= {"vprintf", "__assertfail"}
    return settings.reuses and job.in_place and not (is_watched or has_hidden_state)


def _key(job: Job, settings: Context) -> Hashable:
    has_footprint = any(isinstance(each, Footprint) for each in settings.observers)
    how = settings.check, settings.native, settings.forces_native, has_footprint
    return parameters_of(job), job.geometry, job.shared_bytes, job.gpu.name, job.name, how


def run_or_reuse(job: Job, settings: Context, output: Output, run: Callable[[Output], Outcome]) -> Outcome:
    """`run` runs the job, and prints through its argument."""
    if not _can_repeat(job, settings):
        return run(output)
    known, footprints = _series_of(job.program), [each for each in settings.observers if isinstance(each, Footprint)]
    series = known.get(_key(job, settings)) if known else None
    if series and series.collector is settings.collector:
        if series.kept and (outcome := series.kept.reuse(job, output, footprints)):
            series.misses, series.used_at = 0, time.monotonic()
            return outcome
        _forget(series)
        series.misses += 1
    else:
        series = None

    printed: list[str] = []

    def print_and_keep(text: str) -> None:
        printed.append(text)
        output(text)

    start = time.perf_counter()
    outcome = run(print_and_keep)
    seconds = time.perf_counter() - start
    if seconds < LEAST_SECONDS:
        if series:
            del known[_key(job, settings)]
    elif outcome.memory:
        if series is None:
            if len(known) >= _MOST_SERIES:
                del known[next(iter(known))]
            series = known[_key(job, settings)] = _Series(settings.collector, seconds)
        series.seconds, touches = seconds, [touch for footprint in footprints for touch in footprint.touches]
        if (nbytes := KeptLaunch.bytes_needed(outcome.memory, printed, touches)) <= series.most_bytes:
            _make_room(nbytes)
            series.kept = KeptLaunch(job, outcome, printed, touches)
            series.nbytes, series.used_at = nbytes, time.monotonic()
            _keeping.add(series)
    return outcome


def _make_room(nbytes: float) -> None:
    while kept_bytes() + nbytes > MOST_BYTES:
        _forget(min(_keeping, key=lambda series: series.used_at))
