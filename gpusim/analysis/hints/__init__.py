"""Hints: the commonest wrong answers that break no rule. Each file looks for one, and is silent when in doubt."""

from gpusim.analysis.hints.coverage import Coverage
from gpusim.analysis.hints.dropped import DroppedInputs
from gpusim.analysis.hints.hinter import Hinter
from gpusim.analysis.hints.not_finite import NotFinite
from gpusim.analysis.hints.overflow import Overflow
from gpusim.analysis.hints.same_elements import SameElements
from gpusim.machine.job import Job


def hinters(job: Job, launch_number: int) -> list[Hinter]:
    """Those that could have something to say about this kernel."""
    kinds = (SameElements, Coverage, DroppedInputs, NotFinite, Overflow)
    return [kind(job, launch_number) for kind in kinds if kind.applies_to(job)]
