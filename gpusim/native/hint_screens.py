"""After a native launch: could a hint have been given? Those on overflow and on NaNs were screened as it ran."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from gpusim.analysis.hints import dropped
from gpusim.analysis.hints.coverage import Coverage
from gpusim.analysis.hints.dropped import DroppedInputs, Needs, Taped
from gpusim.analysis.hints.hinter import Hinter
from gpusim.analysis.hints.same_elements import SameElements
from gpusim.diagnostics import KernelError
from gpusim.machine.allocations import Allocation
from gpusim.machine.batch import Batch
from gpusim.machine.global_memory import GlobalMemory
from gpusim.machine.grid import Run
from gpusim.machine.job import Job
from gpusim.machine.observer import Observer, Step, StopRun
from gpusim.native.accesses import Screens
from gpusim.native.doubts import Doubt
from gpusim.native.windows import Watched, Windows
from gpusim.ptx.effects import Operation

if TYPE_CHECKING:
    from gpusim.native.screen import Signatures
    from gpusim.native.translation import KernelTranslation

_MOST_SIGNATURES = 40
_CELLS_AT_ONCE = 2**16


def screen_hints(hinters: list[Hinter], kernel: KernelTranslation, windows: Windows, signatures: Signatures) -> None:
    for hinter in hinters:
        if isinstance(hinter, Coverage):
            watched = {region.allocation: each for region, each in windows.watched.items() if region.allocation}
            if not coverage_is_silent(hinter, watched):
                raise Doubt("it may not reach all of its arrays")
        elif isinstance(hinter, SameElements) and kernel.flag_stores:
            if any(all_blocks_may_store_alike(kernel.screens, each) for each in windows.watched.values()):
                raise Doubt("all of its blocks may write the same elements")
        elif isinstance(hinter, DroppedInputs):
            _screen_dropped_inputs(hinter, signatures)


def all_blocks_may_store_alike(screens: Screens, watched: Watched) -> bool:
    """Whether all blocks may have stored a constant to the same elements. Any other such store would have raced.

    A single element is a flag, and gets no hint.
    """
    if watched.cells is None or not watched.saved:
        return False
    layout, granule = screens.global_, screens.global_granule
    cells = watched.cells[watched.saved.start // granule : -(-watched.saved.stop // granule)]
    pieces = (cells[start : start + _CELLS_AT_ONCE] for start in range(0, len(cells), _CELLS_AT_ONCE))
    if any(layout.have_been_stored_alone(piece).any() for piece in pieces):
        return False
    narrowest = min(size for writes, size in watched.furthest if writes)
    return bool(np.count_nonzero(layout.are_crowded(cells, "atomic")) * granule > narrowest)


def coverage_is_silent(coverage: Coverage, watched: dict[Allocation, Watched]) -> bool:
    """Whether the accesses reach far enough into each array that the hint on coverage has nothing to say."""
    has_read = has_written = False
    for allocation, each in watched.items():
        reached = [(writes, at.item() + size - 1) for (writes, size), at in each.furthest.items() if at.item()]
        if allocation.space == "global" and reached:
            is_output, furthest = max(reached)
            has_read, has_written = has_read or not is_output, has_written or is_output
            if coverage.could_hint(allocation, furthest - allocation.address, is_output):
                return False
    return has_written or not any(coverage.nothing_written(has_read))


class _BlockTape(Observer):
    """Finds the arrays of which one block loads something that it does not need. Arrays go by their addresses."""

    def __init__(self, job: Job) -> None:
        self._ops, self._tape = dropped.data_ops(job.program), list[Taped]()
        self.loaded: Counter[int] = Counter()
        self.stored = 0
        self.sizes: dict[int, int] = {}
        self.unneeded: set[int] = set()

    def on_step(self, step: Step) -> None:
        if step.op not in self._ops:
            return
        self._tape.append(Taped.of(step))
        for access in step.accesses:
            if (region := access.region).space == "global":
                nbytes = access.size * int(np.count_nonzero(np.broadcast_to(access.mask, step.batch.shape)))
                if access.kind == "load":
                    self.loaded[region.address] += nbytes
                    self.sizes[region.address] = region.nbytes
                else:
                    self.stored += nbytes
        if len(self._tape) > dropped.MOST_STEPS:
            raise StopRun

    def on_batch_end(self, batch: Batch) -> None:
        needs = Needs(batch)
        for taped in reversed(self._tape):
            needed = needs.go_back_over(taped)
            for access in taped.accesses:
                if access.kind == "load" and access.region.space == "global" and (access.mask & ~needed).any():
                    self.unneeded.add(access.region.address)


def _screen_dropped_inputs(hinter: DroppedInputs, signatures: Signatures) -> None:
    """Run one block of each signature with NumPy, and doubt the launch if some input reaches no output.

    In such a kernel data decides no branch and no address, so one block stands for all with its signature.
    """
    job, doubt = hinter.job, Doubt("some of its inputs may reach no output")
    if len(signatures.counts) > _MOST_SIGNATURES or _data_picks_lanes(job):
        raise doubt
    loaded, stored, sizes, unneeded, is_whole = Counter[int](), 0, dict[int, int](), set[int](), True
    for signature, blocks in signatures.counts.items():
        tape, memory, block = _BlockTape(job), GlobalMemory(job), signatures.examples[signature]
        try:
            Run(job, [tape], memory).execute(range(block, block + 1))
        except StopRun:
            is_whole = False
        except KernelError:
            raise doubt from None
        finally:
            memory.undo()
        loaded.update({address: blocks * nbytes for address, nbytes in tape.loaded.items()})
        stored, sizes, unneeded = stored + blocks * tape.stored, sizes | tape.sizes, unneeded | tape.unneeded
    reduced = {address for address, nbytes in loaded.items() if nbytes <= dropped.MOST_READS * sizes[address]}
    if reduced and not is_whole:
        hinter.give_up()
    elif reduced & unneeded and dropped.LEAST_REDUCTION * stored <= loaded.total():
        raise doubt


def _data_picks_lanes(job: Job) -> bool:
    ops = dropped.data_ops(job.program)
    data = {slot for op in ops for slot in op.targets}
    shuffles = [op for op in ops if op.effects.operation is Operation.SHUFFLE]
    return any(slot in data for op in shuffles for slot, _ in op.sources[1:])
