"""`gpusim.check`, and the collecting of findings over many launches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from gpusim.diagnostics import Finding, Place
from gpusim.machine.job import Job
from gpusim.notebook import Drawn
from gpusim.runtime import context
from gpusim.runtime.accepting import is_accepted
from gpusim.runtime.debug_run import debug_findings, merged
from gpusim.runtime.execution import run_job
from gpusim.runtime.launch import Launch, job_of
from gpusim.runtime.outcome import Outcome


class _Findings(list[Finding], Drawn):
    """A list that a notebook draws."""


def check(launch: Launch, *, hints: bool = False) -> list[Finding]:
    """Every hazard of a launch, and last its fault if it has one. Nothing is raised or warned.

    With `hints`, those come first: things that are legal or harmless here, but often a mistake.
    """
    job = job_of(launch)
    outcome = run_job(job, context.current().observers, check=True, hints=hints, on_child=lambda _: None)
    found = merged(debug_findings(job), [*outcome.hints, *outcome.findings])
    return _Findings(finding for finding in found if (hints or not finding.is_hint) and not is_accepted(finding))


def is_chosen(job: Job, kernel: str | None) -> bool:
    """`kernel` may leave out the namespaces and the template's arguments. None chooses all."""
    if kernel is None:
        return True
    whole, wanted = ("::" + name.replace(" ", "").removeprefix("::") for name in (job.name, kernel))
    stem, _, arguments = whole.partition("<")
    wanted_stem, _, wanted_arguments = wanted.partition("<")
    return stem.endswith(wanted_stem) and wanted_arguments in ("", arguments)


@dataclass
class Collector:
    """The findings of all that some host code does. One that recurs in later launches is kept once."""

    on_new: Callable[[Finding], None] = lambda _: None
    kernel: str | None = None
    """If given, other kernels' launches are left out, unless they fault."""
    ignored_kinds: frozenset[str] = frozenset()
    accepted: list[Finding] = field(default_factory=list)
    """The findings that a comment or `ignored_kinds` has let pass."""
    launches: list[str] = field(default_factory=list)
    """The name of each launch's kernel."""
    partly_checked: set[str] = field(default_factory=set)
    unchecked: dict[str, None] = field(default_factory=dict)
    """Whatever else the checks left out, as phrases."""
    launch_numbers: dict[Finding, int] = field(default_factory=dict)
    """Each finding, with how many launches there had been when it was first seen."""
    debug_work: Counter[str] = field(default_factory=Counter)
    """How much work has gone into each kernel's debug build."""
    _seen: set[tuple[str, tuple[Place, ...]]] = field(default_factory=set)
    _from_debug_build: list[Finding] = field(default_factory=list)

    def run_debug_build(self, job: Job) -> None:
        """A listener. What it finds is added with the launch, unless the launch finds the same."""
        is_wanted = context.current().check and is_chosen(job, self.kernel)
        self._from_debug_build += debug_findings(job) if is_wanted else []

    def add_launch(self, job: Job, outcome: Outcome) -> None:
        """The grids that it launched count as launches too."""
        from_debug_build, self._from_debug_build = self._from_debug_build, []
        if chosen := [grid.name for grid in (job, *outcome.descendants) if is_chosen(grid, self.kernel)]:
            self.launches.append(chosen[0])
            self.partly_checked |= outcome.partly_checked
            findings = merged(from_debug_build, outcome.findings) if from_debug_build else outcome.findings
            for finding in (*findings, *outcome.hints):
                self.add(finding)
        else:
            self.unchecked[f"kernels other than `{self.kernel}`, except for faults"] = None
        if not (settings := context.current()).check:
            self.unchecked[f"{settings.unchecked_as}, except for faults"] = None
        if outcome.fault:
            self.add(outcome.fault)
        self.launches += chosen[1:]

    def add(self, finding: Finding) -> None:
        if (key := (finding.kind, finding.places)) not in self._seen:
            self._seen.add(key)
            if is_accepted(finding, self.ignored_kinds):
                self.accepted.append(finding)
            else:
                self.launch_numbers[finding] = len(self.launches)
                self.on_new(finding)

    @property
    def findings(self) -> list[Finding]:
        """The faults and hazards."""
        return [finding for finding in self.launch_numbers if not finding.is_hint]

    @property
    def hints(self) -> list[Finding]:
        return [finding for finding in self.launch_numbers if finding.is_hint]
