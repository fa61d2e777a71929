"""Questions about a launch. Each is answered by running its job with the right observers."""

from collections.abc import Sequence
from functools import partial

from gpusim.analysis.counters import Counters
from gpusim.analysis.outputs import Element, History, Owners
from gpusim.analysis.profile import Measured, summarise
from gpusim.analysis.provenance import Node
from gpusim.analysis.recording import BreakpointWatcher, Recorder, Recording
from gpusim.analysis.useful_mma import UsefulMma
from gpusim.diagnostics import InputError
from gpusim.machine.job import Job
from gpusim.machine.observer import Observer
from gpusim.runtime.execution import run_job


def measure(job: Job, observers: Sequence[Observer] = ()) -> Measured:
    counters, useful = Counters(job.gpu), UsefulMma()
    run_job(job, [counters, useful, *observers]).finished()
    return summarise(job, counters, useful)


def record(job: Job, block: int) -> Recording:
    """Run that block alone, unless it reads what other blocks may write: then run the grid as far as that block."""
    if not 0 <= block < job.geometry.blocks:
        raise InputError(f"there is no block {block}; this grid has blocks 0 to {job.geometry.blocks - 1:,}")
    recorder = _record(job, block, alone=True)
    if recorder.needs_other_blocks:
        recorder = _record(job, block, alone=False)
    return recorder.recording


def _record(job: Job, block: int, alone: bool) -> Recorder:
    recording = Recording(job, block)
    useful, recorder = UsefulMma(block), Recorder(recording, alone)
    outcome = run_job(job, [useful, recorder], check=True, blocks=range(block, block + 1) if alone else None)
    if outcome.fault:
        recorder.add_fault(outcome.fault)
    recording.findings, recording.mma_used = outcome.hazards, useful.used
    return recorder


def record_notable(job: Job) -> Recording:
    """The block that faults, if one does; otherwise block 0. Either way, with the hazards of the whole grid."""
    recording = record(job, 0)
    if job.geometry.blocks == 1 or recording.cut or (recording.fault and recording.fault.block == 0):
        return recording
    outcome = run_job(job, check=True)
    if outcome.fault and outcome.fault.block:
        recording = record(job, outcome.fault.block)
    recording.findings = outcome.hazards
    return recording


def first_breakpoint(job: Job) -> int | None:
    """The first block to reach one."""
    run_job(job, [watcher := BreakpointWatcher()])
    return watcher.block


def explain(job: Job, text: str) -> Node:
    """The tree behind one element of an array argument, such as "y[3]", as it is after the launch."""
    element = Element.named(job, text)
    written = run_job(job, [history := History(element)]).finished().written
    value = element.value_in(written.get(element.allocation, element.allocation.data))
    return history.tree(value, partial(record, job))


def find_owners(job: Job, observers: Sequence[Observer] = ()) -> Owners:
    run_job(job, [owners := Owners(job), *observers]).finished()
    return owners
