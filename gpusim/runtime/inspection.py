"""Questions about a launch. Each is answered by running its job with the right observers."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from gpusim.analysis import recording as recording_limits
from gpusim.analysis.counters import Counters
from gpusim.analysis.outputs import Element, History, Owners
from gpusim.analysis.profile import Measured, summarise
from gpusim.analysis.provenance import Node
from gpusim.analysis.recording import BreakpointWatcher, Recorder, Recording
from gpusim.analysis.useful_mma import UsefulMma
from gpusim.diagnostics import InputError, plural
from gpusim.machine.allocations import Allocation
from gpusim.machine.job import Job
from gpusim.machine.observer import Observer, Step, StopRun
from gpusim.numerics.formats import Array
from gpusim.runtime.debug_build import reason_for
from gpusim.runtime.debug_run import FOUND_IN_DEBUG_BUILD, debug_findings, debug_job, merged
from gpusim.runtime.execution import run_job


def measure(job: Job, observers: Sequence[Observer] = ()) -> Measured:
    counters, useful = Counters(job.gpu), UsefulMma()
    run_job(job, [counters, useful, *observers]).finished()
    return summarise(job, counters, useful)


def record(job: Job, block: int, debug: bool = False) -> Recording:
    """One block's run. With `debug`, a C++ kernel is recorded in its debug build, if it has one."""
    if not 0 <= block < job.geometry.blocks:
        raise InputError(f"there is no block {block}; this grid has blocks 0 to {job.geometry.blocks - 1:,}")
    twin = _debug_twin(job) if debug else ""
    if isinstance(twin, str):
        recording = _record(job, block, check=True)
        recording.why_not_debug = twin
        return recording
    # The findings are those of `gpusim check`. A debug build copies padding and unset temporaries, which is no mistake.
    recording = _record(twin, block, check=False)
    recording.optimised = job
    alone = None if recording.shared_with_others else range(block, block + 1)
    outcome = run_job(job, [_Limit(block)], check=True, blocks=alone)
    found = merged(debug_findings(job), outcome.findings)
    known = recording.fault and recording.fault.kind
    recording.findings = [each for each in found if each.level != "hint" and each.kind != known]
    if alone and not (recording.cut or recording.fault or outcome.fault):
        recording.differences = _differences(job, outcome.written, run_job(twin, blocks=alone).written)
    return recording


def _debug_twin(job: Job) -> Job | str:
    """The same launch of the debug build. Or else why there is none: "" if the kernel needs none."""
    if job.ptx.debug_build is None or job.program.entry.function.scope:
        return ""
    build = job.ptx.debug_build()
    try:
        return build if isinstance(build, str) else debug_job(job, build)
    except InputError as error:
        return reason_for(error)


def _record(job: Job, block: int, check: bool, alone: bool = True) -> Recording:
    """Run that block alone, unless it reads what other blocks may write: then run the grid as far as that block."""
    recording = Recording(job, block)
    useful, recorder = UsefulMma(block), Recorder(recording, alone)
    outcome = run_job(job, [useful, recorder], check=check, blocks=range(block, block + 1) if alone else None)
    if recorder.needs_other_blocks:
        return _record(job, block, check, alone=False)
    if outcome.fault:
        recorder.add_fault(outcome.fault)
    recording.findings, recording.mma_used = outcome.hazards, useful.used
    return recording


class _Limit(Observer):
    """Stops a run in which a block's batch goes on for longer than a recording can: it may never end."""

    def __init__(self, block: int) -> None:
        self._block, self._steps = block, 0

    def on_step(self, step: Step) -> None:
        self._steps += self._block in step.batch.blocks
        if self._steps > recording_limits.MAX_EVENTS:
            raise StopRun


def _differences(job: Job, optimised: Mapping[Allocation, Array], debug: Mapping[Allocation, Array]) -> str:
    """A sentence on the first array in which one block's two runs leave other bits, or "" if there is none."""
    after_debug = {allocation.address: data for allocation, data in debug.items()}
    for allocation in job.argument_allocations + list(optimised) if optimised else ():
        view = next((array.view for array in job.arrays if array.allocation is allocation), allocation.view)
        ones = optimised.get(allocation, allocation.data)
        others = after_debug.get(allocation.address, allocation.data)
        if offsets := np.unique(np.flatnonzero(ones != others) // view.dtype.itemsize).tolist():
            first = view.element(offsets[0] * view.dtype.itemsize)
            where = f"{plural(len(offsets), 'element')} of `{view.name}`, such as {first}"
            return f"This block's results differ from the optimised build's in {where}."
    return ""


def record_notable(job: Job, debug: bool = False) -> Recording:
    """The block that faults, if one does; otherwise block 0. Either way, with the hazards of the whole grid."""
    recording = record(job, 0, debug)
    if job.geometry.blocks == 1 or recording.cut or (recording.fault and recording.fault.block == 0):
        return recording
    outcome = run_job(job, check=True)
    of_locals = [finding for finding in recording.findings if finding.notes[-1:] == (FOUND_IN_DEBUG_BUILD,)]
    fault = outcome.fault or next((finding for finding in of_locals if finding.level == "fault"), None)
    if fault and fault.block:
        recording = record(job, fault.block, debug)
    known = recording.fault and recording.fault.kind
    recording.findings = [finding for finding in merged(of_locals, outcome.findings) if finding.kind != known]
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
