"""The checks that every launch gets by default."""

from collections.abc import Sequence

from gpusim.analysis.races import Races
from gpusim.analysis.undefined import UndefinedValues
from gpusim.diagnostics import Finding, KernelError, Label, Place
from gpusim.machine.grid import Run
from gpusim.machine.job import Job
from gpusim.machine.lanes import first_lane, row_of
from gpusim.machine.observer import Observer, Phase


class DivergentBarriers(Observer):
    """One phase of a block's barrier must not join threads that are at different barrier instructions."""

    def __init__(self) -> None:
        self._found: dict[frozenset[Place], Finding] = {}

    @property
    def findings(self) -> list[Finding]:
        return list(self._found.values())

    def on_barrier(self, phase: Phase) -> None:
        if not phase.whole_blocks:  # A barrier with a thread count exists to join different code.
            return
        geometry = phase.batch.geometry
        for index, one in enumerate(phase.arrivals):
            for other in phase.arrivals[index + 1 :]:
                blocks = one.mask.any(axis=1) & other.mask.any(axis=1)
                if one.op is other.op or not blocks.any():
                    continue
                row, pair = int(blocks.argmax()), sorted((one, other), key=lambda a: a.op.instruction.place.line)
                block, thread = phase.batch.blocks[row], first_lane(row_of(pair[1].mask, row)[None])[1]
                labels = tuple(
                    Label(a.op.instruction.place, f"{geometry.threads_in(a.mask, row)}: waiting here") for a in pair
                )
                message = f"the threads of {geometry.block_name(block)} meet at different barriers"
                note = "a GPU may hang here, or let them through too early"
                help = (
                    "move the barrier out of the branch, and give loops around it the same trip count in every thread"
                )
                finding = Finding("divergent-barrier", message, labels, (note,), help, block, thread)
                self._found.setdefault(frozenset(label.place for label in labels), finding)


class Hazards:
    def __init__(self) -> None:
        self.races = Races()
        self.observers = (DivergentBarriers(), self.races, UndefinedValues())

    @property
    def findings(self) -> list[Finding]:
        return [finding for observer in self.observers for finding in observer.findings]

    def run(self, job: Job, observers: Sequence[Observer] = ()) -> list[Finding]:
        """A job's hazards, and then its fault if it has one."""
        try:
            Run(job, [*self.observers, *observers]).execute()
        except KernelError as error:
            return [*self.findings, error.finding]
        return self.findings
