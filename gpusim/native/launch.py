"""One native attempt at a launch: the accelerator that the scheduler calls."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpusim.analysis.barriers import BarrierUse
from gpusim.analysis.caching import once_per_program
from gpusim.analysis.footprint import Footprint
from gpusim.analysis.hints.hinter import Hinter
from gpusim.analysis.pointers import LOADED, allocations_from, pointer_flow
from gpusim.diagnostics import KernelError
from gpusim.gpus import TensorCore
from gpusim.machine.acceleration import Accelerator
from gpusim.machine.allocations import Allocation
from gpusim.machine.decode import Op
from gpusim.machine.frames import LaneGroup
from gpusim.machine.global_memory import GlobalMemory
from gpusim.machine.grid import Run
from gpusim.machine.job import Job
from gpusim.machine.observer import Observer
from gpusim.machine.program import Program
from gpusim.machine.scheduler import Scheduler
from gpusim.native import tensor_sum
from gpusim.native.cells import FEW_LANES
from gpusim.native.crossing import Entry
from gpusim.native.doubts import Caution, Doubt
from gpusim.native.gateway import Gateway
from gpusim.native.hint_screens import screen_hints
from gpusim.native.interface import Failure, Settings
from gpusim.native.plan import plan_of
from gpusim.native.relaunch import Relaunch, allocations_of
from gpusim.native.screen import Screen
from gpusim.native.translation import KernelTranslation
from gpusim.numerics.formats import Array, Format

_BATCH_SCALE = 4


@once_per_program
def _translations(program: Program) -> dict[tuple[Settings, TensorCore], KernelTranslation]:
    return {}


def _signed_outputs(job: Job) -> frozenset[str]:
    """LOADED is among them if a pointer from memory may be stored through, since that could lead anywhere."""

    def is_signed(allocation: Allocation) -> bool:
        views = [array.view for array in job.arrays if array.allocation is allocation] or [allocation.view]
        return any(view.dtype.kind == "i" for view in views)

    written = pointer_flow(job.program).written
    return frozenset(name for name in written if name == LOADED or any(map(is_signed, allocations_from(job, {name}))))


def _translation_for(job: Job, check: bool, hints: bool, marks_footprint: bool, caution: Caution) -> KernelTranslation:
    has_few_lanes = job.geometry.blocks * job.geometry.width <= FEW_LANES
    signed = _signed_outputs(job) if hints else frozenset()
    settings = Settings(check, hints, marks_footprint, has_few_lanes, signed, caution.faulting)
    known, key = _translations(job.program), (settings, job.gpu.tensor_core)
    if key not in known:
        known[key] = KernelTranslation(job.program, *key)
    return known[key]


class NativeLaunch(Accelerator):
    def __init__(
        self,
        job: Job,
        observers: Sequence[Observer],
        memory: GlobalMemory,
        check: bool,
        hints: bool,
        caution: Caution | None,
        is_forced: bool,
    ) -> None:
        """It stands in for the hinters and the footprint among `observers`. `is_forced` runs all that can be run."""
        super().__init__()
        self._caution, self._is_forced, self._plan = caution or Caution(), is_forced, plan_of(job.program)
        self._hinters = [each for each in observers if isinstance(each, Hinter)]
        self._footprints = [each for each in observers if isinstance(each, Footprint)]
        self._barrier_uses = [each for each in observers if isinstance(each, BarrierUse)]
        self._kernel = _translation_for(job, check, hints, bool(self._footprints), self._caution)
        self._gateway = Gateway(job, memory, self._kernel, self._caution)
        self._screen = Screen(self._gateway)
        others = [each for each in observers if not isinstance(each, Hinter | Footprint)]
        self.run = Run(job, [self._screen, *others], memory, self)
        if self._plan.is_all_native and self._caution.faulting is None:
            self.batch_scale = _BATCH_SCALE

    def advance(self, scheduler: Scheduler, group: LaneGroup, keep: int) -> list[Op]:
        translation, in_step_from = self._kernel.routines[group.frame.routine], self._caution.in_step_from
        if in_step_from is not None and scheduler.batch.blocks.start >= in_step_from:
            return super().advance(scheduler, group, keep)
        is_at_fault = group.op is translation.faulting and self._gateway.has_faulting_lanes
        if group.pc in translation.sections.sections and not is_at_fault:
            if group.pc not in translation.entries:
                translation.entries[group.pc] = Entry.at(translation, group.pc)
            if (entry := translation.entries[group.pc]).pays or self._is_forced:
                self._gateway.cross(scheduler.batch, group, keep, entry)
                return []
        return translation.sections.for_numpy(group.pc)

    def multiply_accumulate(
        self, core: TensorCore, fmt: Format, a: Array, b: Array, c: Array, block: int | None, b_fmt: Format | None
    ) -> Array:
        return tensor_sum.multiply_accumulate(core, fmt, a, b, c, block, b_fmt)

    def execute(self, wants_relaunch: bool) -> Relaunch | None:
        """Raises Doubt, or else a fault that is just what NumPy would have raised."""
        windows = self._gateway.windows
        try:
            self._run_grid()
            self._screen_findings()
            screen_hints(self._hinters, self._kernel, windows, self._screen.signatures)
            for footprint in self._footprints:
                footprint.replace_with(windows.touches)
            return self._as_relaunch() if wants_relaunch else None
        finally:
            self._gateway.close()
            del self.run

    def _as_relaunch(self) -> Relaunch | None:
        job, call, watched = self.run.job, self._gateway.whole_call, self._gateway.windows.watched
        only_reaches_arguments = set(allocations_of(job)) >= {region.allocation for region in watched}
        if call is None or self.run.time or not only_reaches_arguments or any(each.unchecked for each in self._hinters):
            return None
        return Relaunch(job, call, watched)

    def _run_grid(self) -> None:
        try:
            self.run.execute()
        except Doubt as doubt:
            raise self._fault_doubt(doubt.op) if doubt.reason is Failure.FAULT else doubt from None
        except KernelError:
            if not self._is_exact():
                raise self._fault_doubt() from None
            self._screen_findings()
            raise

    def _screen_findings(self) -> None:
        """These name the first block in which they were seen, which depends on the order of blocks."""
        if self.run.broken_rules and self._kernel.screens.settings.check:
            raise Doubt("it breaks a rule of the PTX manual")
        if self._gateway.has_uneven_barriers and any(use.findings for use in self._barrier_uses):
            raise self._caution.about_barriers()

    def _is_exact(self) -> bool:
        """Whether lanes that run in step meet the same fault first, having printed and found the same."""
        batch, caution = self.run.batch, self._caution
        if batch is None or caution.faulting is None or self.run.job.program.polls:
            return False
        if caution.in_step_from is not None:
            return batch.blocks.start >= caution.in_step_from
        is_alone = np.count_nonzero(np.broadcast_to(batch.live, batch.shape)) == 1
        is_only_thread = len(batch.blocks) * batch.geometry.threads == 1
        others_may_show = self._plan.keeps_order or any(use.findings for use in self._barrier_uses)
        return is_only_thread or (bool(is_alone) and not others_may_show)

    def _fault_doubt(self, op: Op | None = None) -> Doubt:
        """A fault after long work should not cost all that work again with NumPy. So try twice to come closer to it."""
        batch, caution = self.run.batch, self._caution
        if batch is None or self.run.job.program.polls or caution.in_step_from is not None:
            return Doubt(Failure.FAULT, op)
        op = op or batch.scheduler.op
        if caution.faulting is None:
            function = batch.scheduler.current.frame.routine.function.name
            return Doubt(Failure.FAULT, op, caution._replace(faulting=(function, op.index)))
        start = batch.blocks.start
        return Doubt(Failure.FAULT, op, caution._replace(in_step_from=start) if start else None)
