"""What comes of running a job."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gpusim.diagnostics import Finding, KernelError
from gpusim.machine.allocations import Allocation
from gpusim.machine.global_memory import GlobalMemory
from gpusim.machine.job import Job
from gpusim.numerics.formats import Array


@dataclass
class Outcome:
    written: dict[Allocation, Array] = field(default_factory=dict)
    """The bytes of each allocation that was stored to. None was, if there is a fault."""
    fault: Finding | None = None
    hazards: list[Finding] = field(default_factory=list)
    hints: list[Finding] = field(default_factory=list)
    partly_checked: set[str] = field(default_factory=set)
    """The arrays in which a race could have been missed."""
    descendants: list[Job] = field(default_factory=list)
    """The grids that it launched, those that they launched, and so on."""
    memory: GlobalMemory | None = None
    """As the run left it, if that finished."""

    def add(self, findings: Sequence[Finding], notes: tuple[str, ...] = ()) -> None:
        """What an earlier grid has found at the same places is not repeated."""
        known = {(finding.kind, finding.places) for finding in (*self.hints, *self.hazards)}
        for finding in findings:
            if (finding.kind, finding.places) not in known:
                (self.hints if finding.is_hint else self.hazards).append(
                    replace(finding, notes=(*finding.notes, *notes))
                )

    @property
    def findings(self) -> list[Finding]:
        """The hazards, and then the fault."""
        return [*self.hazards, self.fault] if self.fault else self.hazards

    def finished(self) -> Outcome:
        """Itself, unless there was a fault: that is raised."""
        if self.fault:
            raise KernelError(self.fault)
        return self
