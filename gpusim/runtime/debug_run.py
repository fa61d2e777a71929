"""Repeating a C++ kernel's launch in its debug build, to find the mistakes that the optimiser hides.

The optimiser picks a value for an unset local variable, and keeps small arrays in registers or side by side.
The debug build does neither. It runs on a snapshot, and only for a bounded amount of work. That is counted in
instructions and not in seconds, so that a verdict does not depend on how busy the computer is.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gpusim.analysis.undefined import UndefinedValues
from gpusim.diagnostics import Finding, InputError, Place
from gpusim.machine.address_map import SCRATCH_END
from gpusim.machine.allocations import Allocation
from gpusim.machine.batch import Batch
from gpusim.machine.job import DebugBuild, Job
from gpusim.machine.observer import Observer, Step, StopRun
from gpusim.ptx.debug_libraries import is_users
from gpusim.ptx.linker import is_numbered_constant
from gpusim.ptx.mangling import stable_symbol
from gpusim.runtime import context
from gpusim.runtime.debug_build import first_name, is_harmless, is_unset_local, reason_for
from gpusim.runtime.device import DEVICE
from gpusim.runtime.execution import note_unchecked, run_job
from gpusim.runtime.snapshot import snapshot

# Work is counted in units of about 20 microseconds: one instruction, and one more for every so many lanes or bytes.
WORK_PER_LAUNCH, WORK_PER_KERNEL, WORK_IN_ALL = 50_000, 100_000, 300_000
_WORK_TO_START, _WORK_TO_PRINT = 200, 5
_LANES_PER_UNIT, _BYTES_PER_UNIT = 2048, 32768
_SAMPLE_LANES = 4096
FOUND_IN_DEBUG_BUILD = "found in a debug build; the optimiser can hide this mistake"


def debug_findings(job: Job) -> list[Finding]:
    """Unset local variables, and overruns of local arrays. Call it before the job runs; it changes no memory."""
    if job.ptx.debug_build is None:
        return []
    collector = context.current().collector
    done = collector.debug_work if collector else Counter[str]()  # Outside a command, each launch is checked afresh.
    if done[job.name] >= WORK_PER_KERNEL or done.total() >= WORK_IN_ALL:
        _left_out(job, "in its later launches" if done[job.name] else "as other kernels used up the time")
        return []
    if sum(allocation.nbytes for allocation in job.argument_allocations) > WORK_PER_LAUNCH * _BYTES_PER_UNIT:
        _left_out(job, "whose arrays are too large to copy for its debug build")
        return []
    build = job.ptx.debug_build()
    if isinstance(build, str):
        _left_out(job, f"whose debug build cannot run: {build}")
        return []
    watcher = _Watcher(build)
    try:
        copy = debug_job(job, build)
        for allocation in (*copy.memory, *copy.argument_allocations):
            allocation.defined = None  # Unwritten global memory is the optimised run's to find.
        _run_parts(copy, watcher)
    except InputError as error:
        _left_out(job, f"whose debug build cannot run: {reason_for(error)}")
    done[job.name] += int(watcher.work)
    return list(watcher.findings.values())


def merged(debug: Sequence[Finding], optimised: Sequence[Finding]) -> list[Finding]:
    """The findings of both runs: hints, hazards, then faults. One that both made on the same line is kept once."""
    by_line = {_identity(finding): finding for finding in debug}
    known = {_identity(finding) for finding in optimised}
    # Where the optimised run could name only a register, the debug build knows the variable.
    found = [by_line.get(_identity(f), f) if f.message.startswith("`%") else f for f in optimised]
    found = [*(finding for finding in debug if _identity(finding) not in known), *found]
    return sorted(found, key=lambda finding: ("hint", "hazard", "fault").index(finding.level))


def _identity(finding: Finding) -> tuple[str, Place | None]:
    return finding.kind, finding.places[-1].whole_line if finding.labels else None


def _left_out(job: Job, which: str) -> None:
    note_unchecked(f"the local variables of `{job.name}`, {which}")


def debug_job(job: Job, build: DebugBuild) -> Job:
    """The same launch of the debug build, on a snapshot. Raises InputError if that cannot stand in for the other."""
    program = build.program
    if [param.nbytes for param in program.entry.function.params] != list(map(len, job.parameters)):
        raise InputError("its parameters differ")
    variables = {name: _variable(job, build, name) for name in program.variables}
    return snapshot(replace(job, program=program, variables=variables))


def _variable(job: Job, build: DebugBuild, name: str) -> Allocation:
    """The optimised kernel's own variable, with the value that it has now; or else one with its initial value."""
    declared = build.program.variables[name]
    for known, allocation in job.variables.items():
        if stable_symbol(known) == stable_symbol(name) and not is_numbered_constant(known):
            if allocation.nbytes != declared.nbytes:
                raise InputError(f"`{allocation.view.name}` is laid out differently")
            return allocation
    allocation = DEVICE.variable(build.program.module, name)
    if not declared.initialiser and any(known.startswith(f"{name}_$_") for known in job.variables):
        raise InputError(f"the optimiser has split `{allocation.view.name}`")
    return allocation


def _run_parts(job: Job, watcher: _Watcher) -> None:
    """A large grid runs in parts: its first blocks, its last, where the edge cases are, and then the rest.

    Each part starts from the same snapshot. A GPU may start with any block too, so that cannot cause a false alarm.
    """
    grid, sample = range(job.geometry.blocks), max(1, _SAMPLE_LANES // job.geometry.width)
    parts = (
        [grid]
        if len(grid) <= 2 * sample or job.program.synchronises_grid
        else [grid[:sample], grid[-sample:], grid[sample:-sample]]
    )
    nbytes = sum(allocation.nbytes for allocation in job.argument_allocations)
    work_per_block = 0.0
    for blocks in parts:
        if watcher.work + work_per_block * len(blocks) > WORK_PER_LAUNCH:
            _left_out(job, "beyond its first blocks" if blocks is parts[1] else "between its first and last blocks")
            return
        watcher.start(_WORK_TO_START + nbytes / _BYTES_PER_UNIT)
        before = watcher.work
        fault = run_job(job, [watcher.undefined, watcher], blocks=blocks).fault
        work_per_block = (watcher.work - before) / len(blocks)
        if fault and watcher.take_fault(fault):
            return
        if fault or watcher.is_spent:
            why = f"stopped with a fault ({fault.kind})" if fault else "was stopped, as it runs for too long"
            _left_out(job, f"beyond where its debug build {why}")
            return


class _Watcher(Observer):
    """Counts the work, and keeps those findings that are about the user's own local variables."""

    def __init__(self, build: DebugBuild) -> None:
        self._build, self.work = build, 0.0
        self.findings: dict[tuple[str, Place], Finding] = {}
        self._step: Step | None = None

    def start(self, work: float) -> None:
        self.undefined, self._seen, self._prints = UndefinedValues(), 0, 0
        self.work += work

    @property
    def is_spent(self) -> bool:
        return self.work > WORK_PER_LAUNCH

    def on_batch_start(self, batch: Batch) -> None:
        self._work_per_step = 1 + math.prod(batch.shape) / _LANES_PER_UNIT

    def on_step(self, step: Step) -> None:
        self._step = step
        for finding in self.undefined.findings[self._seen :]:
            self._seen += 1
            self._take_undefined(finding, step)
        prints_before, self._prints = self._prints, len(step.batch.run.printed)
        self.work += self._work_per_step + _WORK_TO_PRINT * (self._prints - prints_before)
        if self.is_spent:
            raise StopRun

    def _take_undefined(self, finding: Finding, step: Step) -> None:
        if is_unset_local(finding) and not is_harmless(finding, self._build):
            # A library may branch on garbage, as `expf` does, and the result may never be used.
            is_doubtful = not is_users(step.frame.routine.function) and not step.accesses
            self._keep(replace(finding, is_hint=finding.is_hint or is_doubtful))

    def take_fault(self, fault: Finding) -> bool:
        """Keep it if it is an overrun of one of the user's local arrays."""
        if fault.kind != "out-of-bounds" or fault.address is None or fault.address >= SCRATCH_END or not self._step:
            return False
        region = self._step.batch.region_near(fault.address)
        if not region or region.space != "local" or first_name(fault.message) not in self._build.local_names:
            return False
        self._keep(replace(fault, address=None))
        return True

    def _keep(self, finding: Finding) -> None:
        notes = (*finding.notes, FOUND_IN_DEBUG_BUILD)
        self.findings.setdefault((first_name(finding.message), finding.places[-1]), replace(finding, notes=notes))
