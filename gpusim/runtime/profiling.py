"""A launch's counters with its predicted time: from a run of all of it, or scaled up from a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from gpusim.analysis.counters import Counters
from gpusim.analysis.profile import Measured, summarise
from gpusim.analysis.useful_mma import UsefulMma
from gpusim.machine.job import Job
from gpusim.machine.observer import Observer
from gpusim.runtime.inspection import measure
from gpusim.runtime.prediction import replay, sample_job
from gpusim.timing.estimate import estimate
from gpusim.timing.prediction import Prediction, Saving
from gpusim.timing.sampling import Sample

MOST_EXACT_SIZE = 2_000_000
"""A launch up to this `size_of` is counted in full. That takes a second or two."""
_LEAST_SAVING = 0.05
_FEWEST_WARPS = 100
"""An instruction takes the simulator as long for one warp as for about this many."""


def size_of(sample: Sample) -> float:
    """The work of simulating the whole launch, in warp instructions."""
    if sample.trace.is_cut_short:
        return float("inf")
    return max(sample.warp_instructions, _FEWEST_WARPS * float(sample.weights.sum()) / sample.scale)


@dataclass
class Profiled:
    measured: Measured
    is_exact: bool
    """Whether the counters are those of a run of the whole launch. The time always comes from a sample."""
    _job: Job
    _sample: Sample | None

    @cached_property
    def sample(self) -> Sample:
        return self._sample or sample_job(self._job)

    @cached_property
    def prediction(self) -> Prediction:
        return estimate(self.sample)

    @property
    def savings(self) -> list[Saving]:
        """The largest first. Those that the model's own error would swamp are left out."""
        least = _LEAST_SAVING * self.prediction.microseconds
        return [saving for saving in self.prediction._savings() if saving.microseconds >= least]


def profile_job(job: Job, exact: bool, observers: Sequence[Observer] = (), sample: Sample | None = None) -> Profiled:
    """Unless it is to be `exact`, a large launch is only sampled. The job must not be in place."""
    if not exact:
        sample = sample or sample_job(job)
        if not sample.is_exact and size_of(sample) > MOST_EXACT_SIZE:
            return _scaled_up(job, sample)
    return Profiled(measure(job, observers), True, job, sample)


def _scaled_up(job: Job, sample: Sample) -> Profiled:
    counters, useful, prediction = Counters(job.gpu, sample.weights.tolist()), UsefulMma(), estimate(sample)
    replay(job, sample, [counters, useful])
    footprint, dram = prediction._traffic.footprint, prediction._traffic.dram
    profiled = Profiled(
        summarise(job, counters, useful, (round(footprint), round(max(footprint, dram)))), False, job, sample
    )
    profiled.prediction = prediction
    return profiled
