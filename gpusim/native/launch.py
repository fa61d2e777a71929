"""One native attempt at a launch: the accelerator that the scheduler calls."""

from __future__ import annotations

import time
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from gpusim.analysis.barriers import BarrierUse
from gpusim.analysis.caching import once_per_program
from gpusim.analysis.footprint import Footprint
from gpusim.analysis.hints.hinter import Hinter
from gpusim.analysis.pointers import LOADED, allocations_from, pointer_flow
from gpusim.diagnostics import KernelError
from gpusim.gpus import TensorCore
from gpusim.machine.acceleration import Accelerator
from gpusim.machine.batch import Batch
from gpusim.machine.decode import Op
from gpusim.machine.frames import Frame, LaneGroup
from gpusim.machine.global_memory import GlobalMemory
from gpusim.machine.grid import Run
from gpusim.machine.job import Job
from gpusim.machine.lanes import any_along, compact
from gpusim.machine.memory import Region
from gpusim.machine.observer import Observer
from gpusim.machine.program import Program, Routine
from gpusim.machine.scheduler import Scheduler
from gpusim.native import tensor_sum
from gpusim.native.cells import FEW_LANES
from gpusim.native.crossing import Entry, FrameState, RegisterFile
from gpusim.native.doubts import Caution, Doubt
from gpusim.native.hint_screens import screen_hints
from gpusim.native.interface import FAILURE_BITS, AccessKey, Argument, Failure, Request, Settings
from gpusim.native.plan import plan_of
from gpusim.native.relaunch import Crossing, Relaunch, allocations_of, pack_parameters
from gpusim.native.screen import Screen
from gpusim.native.translation import ABSENT, KernelTranslation, Translation
from gpusim.native.windows import Watched, Windows, address_of
from gpusim.numerics.formats import Array, Format

_BATCH_SCALE, _NO_TICK = 4, -1
_MOST_TICKS_OF_ONE_THREAD = 512
_MOST_BARRIERS_OF_ONE_BLOCK = 2**23
"""Past these, a thread may be waiting in vain for a store by one whose turn never comes. That would be a race."""


@once_per_program
def _translations(program: Program) -> dict[tuple[Settings, TensorCore], KernelTranslation]:
    return {}


def _may_store_signed(job: Job) -> bool:
    flow = pointer_flow(job.program)
    if LOADED in flow.written:
        return True
    written = allocations_from(job, flow.written)
    views = [array.view for array in job.arrays if array.allocation in written]
    views += [allocation.view for allocation in written.difference(job.argument_allocations)]
    return any(view.dtype.kind == "i" for view in views)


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
        has_few_lanes = job.geometry.blocks * job.geometry.width <= FEW_LANES
        may_store_signed = hints and _may_store_signed(job)
        settings = Settings(
            check, hints, bool(self._footprints), has_few_lanes, may_store_signed, self._caution.faulting
        )
        known, key = _translations(job.program), (settings, job.gpu.tensor_core)
        self.kernel = known.get(key) or known.setdefault(key, KernelTranslation(job.program, *key))

        self.screen = Screen(self)
        others = [each for each in observers if not isinstance(each, Hinter | Footprint)]
        self.run = Run(job, [self.screen, *others], memory, self)
        self.windows = Windows(self.run, self.kernel.screens, self.kernel.site_count + 1)
        self._frames: WeakKeyDictionary[Frame, FrameState] = WeakKeyDictionary()
        self._files: dict[tuple[Routine, tuple[int, int]], RegisterFile] = {}
        self._batch: Batch | None = None
        self._has_uneven_barriers = False

        self._crossings = 0
        self._first_crossing: Crossing | None = None
        self._watched_in_first_crossing: dict[Region, Watched] = {}
        self.relaunch: Relaunch | None = None
        """Set by `execute`, if there can be one."""
        if self._plan.is_all_native and self._caution.faulting is None:
            self.batch_scale = _BATCH_SCALE

        self._parameters = np.zeros(job.program.parameter_bytes + 1, np.uint8)
        pack_parameters(job, self._parameters)
        self._totals = np.zeros(self.kernel.most_places, np.int64)
        self._callback = self._answer
        self.arguments = arguments = np.zeros(len(Argument), np.int64)
        self.arguments_address = address_of(arguments)
        arguments[Argument.WIDTH], arguments[Argument.THREADS] = job.geometry.width, job.geometry.threads
        arguments[Argument.SHARED_BYTES], arguments[Argument.CALLBACK] = job.shared_bytes, id(self._callback)
        arguments[Argument.PARAMETERS] = address_of(self._parameters)
        arguments[Argument.TOTALS] = address_of(self._totals)
        arguments[Argument.SITES], arguments[Argument.WINDOWS] = map(
            address_of, (self.windows.sites, self.windows.table)
        )

    def execute(self, keeps_relaunch: bool) -> None:
        """Raises Doubt, or else a fault that is just what NumPy would have raised."""
        try:
            self._run_grid()
            self._screen_findings()
            if self._hinters:
                screen_hints(self._hinters, self.kernel, self.windows, self.screen.signatures)
            for footprint in self._footprints:
                footprint.replace_with(self.windows.touches)
            if keeps_relaunch:
                self.relaunch = self._as_relaunch()
        finally:  # Without these cycles, the screens' memory is freed at once.
            del self._callback, self.screen, self.windows, self.run, self._batch

    def _as_relaunch(self) -> Relaunch | None:
        job, watched = self.run.job, self._watched_in_first_crossing | self.windows.watched
        known = set(allocations_of(job))
        are_known = all(region.is_scratch or region.allocation in known for region in watched)
        is_noted = any(hinter.unchecked for hinter in self._hinters)
        if self._crossings != 1 or self.run.time or not (self._first_crossing and are_known) or is_noted:
            return None
        return Relaunch(job, self._first_crossing, watched, self.kernel.hints.has_signatures)

    def _run_grid(self) -> None:
        try:
            self.run.execute()
        except KernelError as error:
            if not self._is_exact(error):
                raise self._fault_doubt() from None
            self._screen_findings()
            raise

    def _screen_findings(self) -> None:
        """These name the first block in which they were seen, which depends on the order of blocks."""
        if self.run.broken_rules and self.kernel.screens.settings.check:
            raise Doubt("it breaks a rule of the PTX manual")
        if self._has_uneven_barriers and any(use.findings for use in self._barrier_uses):
            raise self._barrier_doubt()

    def _barrier_doubt(self) -> Doubt:
        return Doubt("its blocks pass different barriers", caution=self._caution._replace(passes_barriers=False))

    def _is_exact(self, error: KernelError) -> bool:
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

    def multiply_accumulate(
        self, core: TensorCore, fmt: Format, a: Array, b: Array, c: Array, block: int | None, b_fmt: Format | None
    ) -> Array:
        return tensor_sum.multiply_accumulate(core, fmt, a, b, c, block, b_fmt)

    def state_of(self, frame: Frame) -> FrameState:
        if frame not in self._frames:
            self._frames[frame] = FrameState(self.kernel.routines[frame.routine].layout, frame)
        return self._frames[frame]

    def turn_to(self, batch: Batch) -> None:
        """Call it before any native code runs for a batch."""
        if batch is not self._batch:
            self._batch, arguments = batch, self.arguments
            arguments[Argument.ROWS], arguments[Argument.FIRST_BLOCK] = len(batch.blocks), batch.blocks.start
            arguments[Argument.BLOCK_PERIODS : Argument.SIGNATURES + 1] = self.screen.clocks[batch].addresses
            self.windows.close_scratch()

    def advance(self, scheduler: Scheduler, group: LaneGroup, keep: int) -> list[Op]:
        translation, in_step_from = self.kernel.routines[group.frame.routine], self._caution.in_step_from
        if in_step_from is not None and scheduler.batch.blocks.start >= in_step_from:
            return super().advance(scheduler, group, keep)
        is_at_fault = group.op is translation.faulting and self.screen.has_faulting_lanes
        if group.pc in translation.sections.sections and not is_at_fault:
            if group.pc not in translation.entries:
                translation.entries[group.pc] = Entry.at(translation, group.pc)
            if (entry := translation.entries[group.pc]).pays or self._is_forced:
                self._cross(scheduler, group, keep, translation, entry)
                return []
        return translation.sections.for_numpy(group.pc)

    def _cross(self, scheduler: Scheduler, group: LaneGroup, keep: int, translation: Translation, entry: Entry) -> None:
        batch, frame, arguments, sections = scheduler.batch, group.frame, self.arguments, translation.sections
        self.turn_to(batch)
        state, key = self.state_of(frame), (frame.routine, batch.shape)
        file = self._files.get(key) or self._files.setdefault(key, RegisterFile(translation.layout, batch.shape))
        file.fill(state, entry.touched, frame.routine.live[group.pc])
        if keep:
            file.fill(state, entry.written, keep & ~frame.routine.live[group.pc])
        file.places[...] = np.where(group.mask, np.uint16(sections.numbers[group.pc]), np.uint16(ABSENT))
        passes_barriers = group.mask is batch.live and self._caution.passes_barriers
        arguments[Argument.ENTRY], arguments[Argument.PASSES_BARRIERS] = sections.numbers[group.pc], passes_barriers
        arguments[Argument.REGISTERS], arguments[Argument.PLACES] = file.address, file.places_address
        arguments[Argument.BY_ROW], arguments[Argument.BY_THREAD] = state.tables(batch, self.windows)
        self._periods_before = self.screen.clocks[batch].block_periods.copy()
        self._ticking, self._ticks, self._totals[:] = _NO_TICK, 0, 0

        scheduler.op = group.op
        self._crossings += 1
        is_whole = self._crossings == 1 and len(batch.blocks) == batch.geometry.blocks and not frame.routine.live[0]
        first_values = [(each, each.copy()) for each in (file.places, self.screen.clocks[batch].words) if is_whole]
        function = translation.compiled()
        self._entered_at = time.perf_counter()
        failure = function.call(self.arguments_address)
        translation.seconds += time.perf_counter() - self._entered_at
        if failure:
            raise self.doubt(failure, frame.routine)

        if is_whole and self._ticking == _NO_TICK:
            others = file, state.kept_tables, self.windows.sites, self.windows.table
            self._first_crossing = Crossing(
                translation, arguments, self._parameters, self._totals, [*first_values], others
            )
            self._watched_in_first_crossing = dict(self.windows.watched)

        stops = [sections.places[number] for number in self._totals.nonzero()[0].tolist()]
        for pc in stops:
            keep |= sections.live[pc]
        file.empty(state, entry.written, keep)
        if stops != [sections.exit] and passes_barriers and sections.waits:
            self._compare_barriers(batch, any_along(file.places < sections.numbers[sections.exit], 1))
        for pc in stops:
            lanes = group.mask if len(stops) == 1 else compact(file.places == sections.numbers[pc])
            if pc == sections.exit:
                batch.retire(lanes)
            elif pc == sections.faulted and translation.faulting:
                self.screen.has_faulting_lanes = True
                scheduler.resume(frame, translation.faulting.index, lanes)
            else:
                scheduler.resume(frame, pc, lanes)

    def doubt(self, failure: int, routine: Routine) -> Doubt:
        reason, op = Failure(failure % 2**FAILURE_BITS), routine.ops[failure >> FAILURE_BITS]
        return self._fault_doubt(op) if reason is Failure.FAULT else Doubt(reason, op)

    def _compare_barriers(self, batch: Batch, rows_left: Array) -> None:
        """NumPy lets blocks through their barriers together. Blocks that have passed equally many are still in step."""
        passed = (self.screen.clocks[batch].block_periods - self._periods_before)[rows_left]
        if (passed != passed[:1]).any():
            self._has_uneven_barriers = True
            if self._plan.keeps_order:
                raise self._barrier_doubt()

    def _answer(self) -> None:
        """Native code calls this."""
        request, first, second = self.arguments[Argument.REQUEST : Argument.SECOND + 1].tolist()
        assert self._batch
        if request == Request.WINDOW:
            self.windows.open(self._batch, AccessKey.of(first), second)
            self.arguments[Argument.WINDOW_COUNT] = len(self.windows)
        else:
            self._tick(self._batch, first, second)

    def _tick(self, batch: Batch, index: int, lane: int) -> None:
        scheduler, row = batch.scheduler, lane >> 32
        translation, seconds = (
            self.kernel.routines[scheduler.current.frame.routine],
            time.perf_counter() - self._entered_at,
        )
        if not translation.is_optimised and seconds > translation.cost_of_optimising:
            translation.seconds += seconds
            raise Doubt("it is worth optimising", caution=self._caution)
        if index >= 0:
            scheduler.op = scheduler.current.frame.routine.ops[index]  # for the report of a Ctrl-C
            self._ticking, self._ticks = lane, self._ticks + 1 if lane == self._ticking else 0
        barriers = self.screen.clocks[batch].block_periods[row] - self._periods_before[row]
        keeps_threads_waiting = (
            self._ticks > _MOST_TICKS_OF_ONE_THREAD and len(batch.blocks) * batch.geometry.threads > 1
        )
        if keeps_threads_waiting or (barriers > _MOST_BARRIERS_OF_ONE_BLOCK and len(batch.blocks) > 1):
            raise Doubt("a loop may never end", scheduler.op)
