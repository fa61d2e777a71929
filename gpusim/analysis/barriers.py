"""The checks on how barriers are used."""

from gpusim.diagnostics import Finding, Label, Place
from gpusim.machine.lanes import any_along, first_lane, row_of
from gpusim.machine.observer import Arrival, Observer, Phase


class BarrierUse(Observer):
    """CUDA wants all the threads of a block to reach the same `__syncthreads()`.

    A barrier with a thread count exists to join some threads, or different code, so it is not judged.
    """

    def __init__(self) -> None:
        self._found: dict[frozenset[Place], Finding] = {}

    @property
    def findings(self) -> list[Finding]:
        return list(self._found.values())

    def on_barrier(self, phase: Phase) -> None:
        if not phase.whole_blocks:
            return
        # Triton gives warps different code and joins them with `barrier.sync`, which PTX lets them reach anywhere.
        if phase.batch.run.job.ptx.is_from_tiles and not any(one.op.effects.is_aligned for one in phase.arrivals):
            return
        for index, one in enumerate(phase.arrivals):
            for other in phase.arrivals[index + 1 :]:
                if one.op is not other.op:
                    self._check_same_barrier(phase, one, other)
            if phase.batch.live is not phase.batch.launched:
                self._check_nobody_left(phase, one)

    def _check_same_barrier(self, phase: Phase, one: Arrival, other: Arrival) -> None:
        in_both = any_along(one.mask, 1) & any_along(other.mask, 1)
        if not in_both.any():
            return
        geometry, row = phase.batch.geometry, int(in_both.argmax())
        pair = sorted((one, other), key=lambda arrival: arrival.op.instruction.place.line)
        block, thread = phase.batch.blocks[row], int(row_of(pair[1].mask, row).argmax())
        labels = tuple(Label(a.op.instruction.place, f"{geometry.threads_in(a.mask, row)}: waiting here") for a in pair)
        message = f"the threads of {geometry.block_name(block)} meet at different barriers"
        note = "a GPU may hang here, or let them through too early"
        help = "move the barrier out of the branch, and give loops around it the same trip count in every thread"
        finding = Finding("divergent-barrier", message, labels, (note,), help, block, thread)
        self._found.setdefault(frozenset(label.place for label in labels), finding)

    def _check_nobody_left(self, phase: Phase, arrival: Arrival) -> None:
        batch, place = phase.batch, arrival.op.instruction.place
        if (key := frozenset([place])) in self._found:
            return
        skipped = batch.launched & ~batch.live & any_along(arrival.mask, 1)[:, None]
        if not skipped.any():
            return
        row, geometry = first_lane(skipped)[0], batch.geometry
        block, thread = batch.blocks[row], int(row_of(arrival.mask, row).argmax())
        message = f"this barrier is skipped by {geometry.threads_in(skipped, row)} of {geometry.block_name(block)}"
        label = Label(place, f"{geometry.threads_in(arrival.mask, row)}: waiting here")
        note = "CUDA leaves this undefined; it works on today's GPUs only because threads that exit count as arrived"
        help = "let every thread reach the barrier, and put the `if` around the work on either side of it"
        self._found[key] = Finding("skipped-barrier", message, (label,), (note,), help, block, thread, is_hint=True)
