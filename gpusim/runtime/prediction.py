"""Running a sample of a launch, for its predicted time or for scaled-up counters. Memory is left as it was."""

from collections.abc import Sequence

from gpusim.diagnostics import Finding, KernelError
from gpusim.machine.batch import Batch, ScatteredBlocks
from gpusim.machine.job import Job
from gpusim.machine.observer import Observer, StopRun
from gpusim.runtime.execution import run_job
from gpusim.runtime.launch import Launch, job_of
from gpusim.timing import sampling
from gpusim.timing.estimate import estimate
from gpusim.timing.prediction import Prediction
from gpusim.timing.sampling import Sample
from gpusim.timing.skipping import SkippingTracer

_GRANULES = (2, 8, 24, 120, 0)
"""Skipping trips can break a pipeline whose buffers take turns. Then coarser skips are tried, and at last none."""


class _Undo(Observer):
    """A run that is stopped is undone."""

    def on_batch_end(self, batch: Batch) -> None:
        raise StopRun


def predict(launch: Launch, *, cold: bool = False) -> Prediction:
    """How long a launch takes on the modelled GPU in a steady timing loop, and where that time goes.

    In such a loop, what fits in the L2 cache is already there. With `cold`, nothing is.

    Only a sample of its blocks and loop trips is run, so real sizes take a second or so. The result's `notes` say what
    that could not know. It does not check the kernel; `gpusim.check` does.
    """
    return predict_job(job_of(launch), cold)


def predict_job(job: Job, cold: bool = False) -> Prediction:
    return estimate(sample_job(job), cold)


def sample_job(job: Job) -> Sample:
    """Raises KernelError if a block faults, unless sampling is to blame."""
    sample = _try(job, sampling.first_blocks(job))
    if isinstance(sample, Sample) and (wider := sampling.wider_blocks(sample)):
        sample = _try(job, wider)
    if isinstance(sample, Sample):
        return sample
    # The block may need what another one does first. If not all could be run, only a deadlock is put down to that.
    whole = _try(job, sampling.every_block(job))
    if isinstance(whole, Sample) and (whole.scale == 1 or sample.kind == "deadlock"):
        return whole
    raise KernelError(whole if isinstance(whole, Finding) else sample)


def replay(job: Job, sample: Sample, observers: Sequence[Observer]) -> None:
    """Run the very same steps again. The observers see each one before a loop's registers are moved."""
    _run(job, sample.blocks, sample.granule, observers)


def _try(job: Job, blocks: ScatteredBlocks) -> Sample | Finding:
    for granule in _GRANULES:
        sample, fault = _run(job, blocks, granule)
        if fault is None or not sample.cut_loops:
            break
    return fault or sample


def _run(
    job: Job, blocks: ScatteredBlocks, granule: int, observers: Sequence[Observer] = ()
) -> tuple[Sample, Finding | None]:
    tracer = sampling.new_tracer(job, blocks, granule)
    outcome = run_job(job, [*observers, tracer, _Undo()], blocks=blocks)
    cut_loops = tuple(tracer.cut_loops) if isinstance(tracer, SkippingTracer) else ()
    return Sample(job, blocks, granule, tracer.trace, cut_loops), outcome.fault
