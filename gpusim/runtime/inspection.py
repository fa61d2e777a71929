"""Questions about a launch. Each is answered by running its job with the right observers."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from gpusim.analysis.contents import KernelArray, Memory
from gpusim.analysis.counters import Counters
from gpusim.analysis.outputs import Element, History, Owners, array_name, named_arrays, offset_in, shared_names
from gpusim.analysis.profile import Measured, summarise
from gpusim.analysis.provenance import Node, Walker
from gpusim.analysis.recording import MAX_EVENTS, BreakpointWatcher, Recorder, Recording
from gpusim.analysis.useful_mma import UsefulMma
from gpusim.diagnostics import InputError, KernelError, plural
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
    alone = None if recording.shared_with_others else _cluster_of(job, block)
    outcome = run_job(job, [_Limit(block)], check=True, blocks=alone)
    found = merged(debug_findings(job), outcome.findings)
    known = recording.fault and recording.fault.kind
    recording.findings = [each for each in found if each.level != "hint" and each.kind != known]
    if not (recording.cut or recording.fault or outcome.fault):
        cluster = _cluster_of(job, block)
        results = [run_job(each, [_Limit(block)], blocks=cluster).written for each in (job, twin)]
        whose = "cluster" if len(cluster) > 1 else "block"
        if where := all(results) and _differences(job, *results):
            start = "This" if alone else "Run on its own, this"
            recording.differences = f"{start} {whose}'s results differ from the optimised build's in {where}."
    return recording


def _cluster_of(job: Job, block: int) -> range:
    """The blocks that must run with one."""
    size = job.geometry.cluster_blocks
    return range(block - block % size, block - block % size + size)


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
    outcome = run_job(job, [useful, recorder], check=check, blocks=_cluster_of(job, block) if alone else None)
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
        if self._steps > MAX_EVENTS:
            raise StopRun


def _differences(job: Job, optimised: Mapping[Allocation, Array], debug: Mapping[Allocation, Array]) -> str:
    """The elements of the first array in which two runs leave other bits, or "" if there is none."""
    after_debug = {allocation.address: data for allocation, data in debug.items()}
    for allocation in job.argument_allocations + list(optimised):
        view = next((array.view for array in job.arrays if array.allocation is allocation), allocation.view)
        ones = optimised.get(allocation, allocation.data)
        others = after_debug.get(allocation.address, allocation.data)
        if offsets := np.unique(np.flatnonzero(ones != others) // view.dtype.itemsize).tolist():
            first = view.element(offsets[0] * view.dtype.itemsize)
            return f"{plural(len(offsets), 'element')} of `{view.name}`, such as {first}"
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


def _is_shared(job: Job, element: str) -> bool:
    name = array_name(element)
    return name in shared_names(job) and all(array.view.name != name for array in named_arrays(job))


def _shared_element(memory: Memory, text: str) -> tuple[KernelArray, int]:
    """The array, and the element's offset."""
    name = array_name(text)
    array = next((each for each in memory.arrays() if each.region.space == "shared" and each.view.name == name), None)
    if array is None:
        raise InputError(f"`{name}` has no elements; give dynamic shared memory its size with --shared")
    return array, offset_in(array.view, text)


def _explain_shared(job: Job, text: str, block: int) -> Node:
    recording = record(job, block)
    if recording.fault:
        raise KernelError(recording.fault)
    if recording.cut:
        raise InputError(f"block {block} runs over {MAX_EVENTS:,} instructions, too many to trace; use a smaller size")
    memory, end = Memory(recording), len(recording.events) - 1
    array, offset = _shared_element(memory, text)
    value = memory.cells(array, end, array.elements(np.array([offset]))).values[0]
    return Walker(recording).explain_element(array.region, offset, value, end)


def last_writer(job: Job, address: int) -> int | None:
    """The block that writes a byte of global memory last. If the launch faults, the last before that."""
    for allocation in (*job.argument_allocations, *job.variables.values(), *job.memory):
        if 0 <= address - allocation.address < allocation.nbytes:
            run_job(job, [history := History(Element(allocation, allocation.view, address - allocation.address))])
            return history.last_block
    return None


def record_writer(job: Job, text: str, block: int | None, debug: bool) -> tuple[Recording, int]:
    """The block that last writes an element such as "c[2, 5]", unless `block` names one; and the element's address."""
    if _is_shared(job, text):
        recording = record(job, block or 0, debug)
        array, offset = _shared_element(Memory(recording), text)
        return recording, array.region.address + offset
    element = Element.named(job, text)
    address = element.allocation.address + element.offset
    if (block := last_writer(job, address) if block is None else block) is None:
        raise InputError(f"the launch never writes {element.name}; leave the element out to step from the start")
    return record(job, block, debug), address


def explain(job: Job, text: str, block: int = 0) -> Node:
    """The tree behind an element such as "y[3]", as it is after the launch. `block` says whose, for a shared array."""
    if _is_shared(job, text):
        return _explain_shared(job, text, block)
    element = Element.named(job, text)
    written = run_job(job, [history := History(element)]).finished().written
    value = element.value_in(written.get(element.allocation, element.allocation.data))
    return history.tree(value, partial(record, job))


def find_owners(job: Job, observers: Sequence[Observer] = ()) -> Owners:
    run_job(job, [owners := Owners(job), *observers]).finished()
    return owners
