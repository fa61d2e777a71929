"""The one function that runs a job, and what a user's launch adds to it."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from gpusim.analysis.accumulators import Accumulators, has_asynchronous_mma
from gpusim.analysis.barriers import BarrierUse
from gpusim.analysis.races import Races
from gpusim.analysis.undefined import UndefinedValues
from gpusim.diagnostics import Finding, KernelError, KernelWarning, Label, Place
from gpusim.machine.acceleration import Restart
from gpusim.machine.batch import Blocks
from gpusim.machine.generations import unavailable_instructions
from gpusim.machine.global_memory import GlobalMemory
from gpusim.machine.grid import Run
from gpusim.machine.job import Job
from gpusim.machine.observer import Observer, StopRun
from gpusim.runtime import children, context, cooperative
from gpusim.runtime.accepting import is_accepted
from gpusim.runtime.callers import user_place, user_stack_level
from gpusim.runtime.debug_build import debug_build, is_harmless
from gpusim.runtime.outcome import Outcome
from gpusim.runtime.pace import Pace, Request, first_pace
from gpusim.runtime.reuse import run_or_reuse

if TYPE_CHECKING:
    from gpusim.analysis.hints.hinter import Hinter


def run_job(
    job: Job,
    observers: Sequence[Observer] = (),
    *,
    check: bool = False,
    hints: bool = False,
    blocks: Blocks | None = None,
    output: Callable[[str], object] | None = None,
    on_child: Callable[[Job], None] | None = None,
) -> Outcome:
    """Every result, finding, counter and picture comes from a call of this.

    `check` adds the observers that look for hazards, and `hints` those that give hints. `blocks` runs only part of the
    grid. `output` is given what the kernel prints. The grids that it launches run only if there is an `on_child`, which
    is told of each. A run that does not finish, for whatever reason, leaves memory as it was.
    """
    # The hints judge one grid's output.
    request = Request(job, observers, check, hints and not job.program.has_children, blocks)
    pace: Pace = first_pace(request)
    outcome = pace.shortcut()
    while outcome is None:
        try:
            pace.finished(outcome := _attempt(request, pace, output, on_child))
        except Restart as restart:
            pace = pace.after(restart)
    return outcome


def _attempt(
    request: Request, pace: Pace, output: Callable[[str], object] | None, on_child: Callable[[Job], None] | None
) -> Outcome:
    job, observers, check, hints, blocks = request
    hinters = _hinters(job) if hints else []
    memory, outcome = GlobalMemory(job), Outcome()
    run_grid = partial(_run_grid, memory, outcome, pace, check, output)
    try:
        if on_child and job.program.has_children:
            _run_family(job, partial(run_grid, None), observers, on_child, outcome, check)
        else:
            run_grid(blocks, job, [*hinters, *observers])
        outcome.written, outcome.memory = memory.written, memory
        memory.heap.commit()
    except BaseException as error:
        memory.undo()
        if isinstance(error, KernelError):
            outcome.fault = error.finding
        elif not isinstance(error, StopRun):
            raise
    if outcome.hazards and job.program.entry.function.scope:
        outcome.hazards = [each for each in outcome.hazards if not is_harmless(each, debug_build(job.program))]
    outcome.hints += job.ptx.hints if check else ()
    if outcome.fault is None:
        _add_hints(outcome, hinters, pace)
    elif check and outcome.fault.kind == "out-of-bounds" and not (outcome.descendants or pace.has_screens):
        outcome.fault = _with_cause(outcome.fault, job, blocks)
    return outcome


def _run_grid(
    memory: GlobalMemory,
    outcome: Outcome,
    pace: Pace,
    check: bool,
    output: Callable[[str], object] | None,
    blocks: Blocks | None,
    job: Job,
    observers: Sequence[Observer],
    lineage: tuple[str, ...] = (),
) -> Run:
    """Its findings go to `outcome`, with `lineage` among their notes. Raises KernelError if it faults."""
    races = Races(job) if check and not pace.has_screens else None
    checks: list[BarrierUse | Races | UndefinedValues | Accumulators] = [BarrierUse()] if check else []
    if races:
        checks += [races, UndefinedValues(), *([Accumulators()] if has_asynchronous_mma(job.program) else [])]

    def report_run() -> None:
        if output and run.printed:
            output("".join(run.printed))
        if check:
            found = [finding for source in (*checks, run) for finding in source.findings]
            outcome.add(list(map(job.ptx.reworded, [*found, *unavailable_instructions(job)])), lineage)
            outcome.partly_checked |= races.partly_checked if races else set()

    run = pace.new_run(job, [*checks, *observers], memory)
    try:
        pace.execute(run, blocks)
    except Restart:
        raise
    except KernelError as error:
        report_run()
        fault = memory.heap.explained(cooperative.explained(job, job.ptx.explained(error.finding)))
        raise KernelError(replace(fault, notes=(*fault.notes, *lineage))) from None
    except BaseException:
        report_run()
        raise
    report_run()
    return run


def _run_family(
    job: Job,
    run_grid: children.RunGrid,
    observers: Sequence[Observer],
    on_child: Callable[[Job], None],
    outcome: Outcome,
    check: bool,
) -> None:
    def before_child(child: Job) -> None:
        outcome.descendants.append(child)
        on_child(child)

    family = children.Family(job, run_grid, observers, before_child, check)
    try:
        family.run()
    finally:
        outcome.add(family.findings)
        for name in family.partly_checked:
            note_unchecked(f"some races between `{name}` and the grids that it launches")


def _hinters(job: Job) -> list[Hinter]:
    from gpusim.analysis.hints import hinters

    collector = context.current().collector
    return hinters(job, launch_number=len(collector.launches) + 1 if collector else 1)


def _add_hints(outcome: Outcome, hinters: list[Hinter], pace: Pace) -> None:
    """A line that has a hazard gets no hint besides."""
    hazardous = {place.whole_line for hazard in outcome.hazards for place in hazard.places}
    for hinter in hinters:
        hints = () if pace.has_screens else hinter.hints()
        outcome.hints += [hint for hint in hints if hint.places[-1].whole_line not in hazardous]
        for what in hinter.unchecked:
            note_unchecked(what)


def _with_cause(fault: Finding, job: Job, blocks: Blocks | None) -> Finding:
    """Runs repeat exactly, so only one that faulted need pay to learn whether its index had overflowed."""
    from gpusim.analysis.hints.overflow import Overflow

    if not Overflow.applies_to(job):
        return fault
    run_job(job, [overflow := Overflow(job)], blocks=blocks)
    return overflow.explain(fault)


def run_as_launch(job: Job, review: Callable[[Outcome], None] | None = None) -> Outcome:
    """Run a job under the current settings: it prints, its hazards are warnings, and its fault is raised.

    `review` may first add to the findings what only the front end knows.
    """
    settings = context.current()
    hints, output = settings.check and settings.collector is not None, settings.output or sys.stdout.write

    def on_child(child: Job) -> None:
        for listener in settings.listeners if child.in_place else ():
            listener(child)

    def run(output: Callable[[str], object]) -> Outcome:
        return run_job(job, settings.observers, check=settings.check, hints=hints, output=output, on_child=on_child)

    outcome = run_or_reuse(job, settings, output, run)
    if review:
        review(outcome)
    if settings.on_outcome:
        settings.on_outcome(job, outcome)
    if settings.collector:
        settings.collector.add_launch(job, outcome)
    for finding in outcome.finished().hazards:
        _warn(finding)
    return outcome


def report(finding: Finding) -> None:
    """Make known a finding that was made on the host's side."""
    if collector := context.current().collector:
        collector.add(finding)
    if finding.level == "hazard":
        _warn(finding)


def report_fault(fault: Finding) -> None:
    """With nobody collecting findings, as under `gpusim profile`, a fault ends the command."""
    if context.current().collector is None:
        raise KernelError(fault)
    report(fault)


def refuse_host_tensor(name: str, place: Place | None = None) -> NoReturn:
    """A CPU tensor is handed to a kernel. On a GPU that is a crash, or an error at the launch."""
    labels, help = (Label(place or user_place()),), 'move it with `.cuda()`, or make it with `device="cuda"`'
    fault = Finding("host-pointer", f"`{name}` is a CPU tensor, which a kernel cannot reach", labels, help=help)
    report(fault)
    raise KernelError(fault)


def note_unchecked(what: str) -> None:
    """Let the verdict say that something was not checked. `what` is a phrase, such as "the header `a.h`, not found"."""
    if collector := context.current().collector:
        collector.unchecked[what] = None


def _warn(finding: Finding) -> None:
    if context.current().warn and not is_accepted(finding):
        warnings.warn(KernelWarning(finding), stacklevel=user_stack_level())
