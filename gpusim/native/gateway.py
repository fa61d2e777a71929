"""Calling native code for a group of lanes, answering its requests, and handing the lanes back to the scheduler."""

from __future__ import annotations

import time
from weakref import WeakKeyDictionary

import numpy as np

from gpusim.machine.batch import Batch
from gpusim.machine.frames import Frame, LaneGroup
from gpusim.machine.global_memory import GlobalMemory
from gpusim.machine.job import Job
from gpusim.machine.lanes import any_along, compact
from gpusim.machine.program import Routine
from gpusim.native.crossing import Clocks, Entry, FrameState, RegisterFile
from gpusim.native.doubts import Caution, Doubt
from gpusim.native.facts import facts_of
from gpusim.native.interface import FAILURE_BITS, AccessKey, Argument, Failure, Request
from gpusim.native.plan import plan_of
from gpusim.native.relaunch import WholeCall, pack_parameters
from gpusim.native.translation import ABSENT, KernelTranslation, Translation
from gpusim.native.windows import Windows, address_of

_MOST_TICKS_OF_ONE_THREAD = 512
_MOST_BARRIERS_OF_ONE_BLOCK = 2**23
"""Past these, a thread may be waiting in vain for a store by one whose turn never comes. That would be a race."""


class Gateway:
    """For one attempt at a launch. Close it afterwards."""

    def __init__(self, job: Job, memory: GlobalMemory, kernel: KernelTranslation, caution: Caution) -> None:
        self.kernel, self._program, self._caution = kernel, job.program, caution
        self.windows = Windows(job, memory, kernel.screens, kernel.site_count + 1)
        self.clocks: dict[Batch, Clocks] = {}
        self.has_uneven_barriers = self.has_faulting_lanes = False
        self.whole_call: WholeCall | None = None
        """Set if a single call has been made, for all the blocks, and it was short."""
        self._frames: WeakKeyDictionary[Frame, FrameState] = WeakKeyDictionary()
        self._files: dict[tuple[Routine, tuple[int, int]], RegisterFile] = {}
        self._batch: Batch | None = None
        self._calls = 0

        self._parameters = np.zeros(job.program.parameter_bytes + 1, np.uint8)
        pack_parameters(job, self._parameters)
        self._totals = np.zeros(kernel.most_places, np.int64)
        self._callback = self._answer
        self.arguments = arguments = np.zeros(len(Argument), np.int64)
        self.arguments_address = address_of(arguments)
        arguments[Argument.WIDTH], arguments[Argument.THREADS] = job.geometry.width, job.geometry.threads
        arguments[Argument.SHARED_BYTES], arguments[Argument.CALLBACK] = job.shared_bytes, id(self._callback)
        arguments[Argument.PARAMETERS] = address_of(self._parameters)
        arguments[Argument.TOTALS] = address_of(self._totals)
        arguments[Argument.SITES] = address_of(self.windows.sites)
        arguments[Argument.WINDOWS] = address_of(self.windows.table)

    def close(self) -> None:
        """Without these cycles, the screens' memory is freed at once."""
        del self._callback, self._batch, self.clocks, self.windows, self.whole_call

    def state_of(self, frame: Frame) -> FrameState:
        if frame not in self._frames:
            self._frames[frame] = FrameState(self.kernel.routines[frame.routine].layout, frame)
        return self._frames[frame]

    def turn_to(self, batch: Batch) -> None:
        """Call it before any native code runs for a batch."""
        if batch is not self._batch:
            self._batch, arguments = batch, self.arguments
            arguments[Argument.ROWS], arguments[Argument.FIRST_BLOCK] = len(batch.blocks), batch.blocks.start
            arguments[Argument.BLOCK_PERIODS : Argument.SIGNATURES + 1] = self.clocks[batch].addresses
            self.windows.close_scratch()

    def cross(self, batch: Batch, group: LaneGroup, keep: int, entry: Entry) -> None:
        """Run a group natively, and resume its lanes where they stop. `keep` has the registers that others need."""
        routine, arguments, state = group.frame.routine, self.arguments, self.state_of(group.frame)
        translation, key = self.kernel.routines[routine], (routine, batch.shape)
        sections, live = translation.sections, routine.live[group.pc]
        file = self._files.get(key) or self._files.setdefault(key, RegisterFile(translation.layout, batch.shape))
        file.fill(state, entry.touched, live)
        file.fill(state, entry.written if keep else [], keep & ~live)
        file.places[...] = np.where(group.mask, np.uint16(sections.numbers[group.pc]), np.uint16(ABSENT))

        self.turn_to(batch)
        passes_barriers = group.mask is batch.live and self._caution.passes_barriers
        arguments[Argument.ENTRY], arguments[Argument.PASSES_BARRIERS] = sections.numbers[group.pc], passes_barriers
        arguments[Argument.REGISTERS], arguments[Argument.PLACES] = file.address, file.places_address
        arguments[Argument.BY_ROW], arguments[Argument.BY_THREAD] = state.tables(batch, self.windows)
        is_whole = not (self._calls or live) and len(batch.blocks) == batch.geometry.blocks
        self.whole_call = self._describe_call(translation, batch, state, file) if is_whole else None
        batch.scheduler.op = group.op
        self._call(translation, batch)

        stops = [sections.places[number] for number in self._totals.nonzero()[0].tolist()]
        for pc in stops:
            keep |= sections.live[pc]
        file.empty(state, entry.written, keep)
        if stops != [sections.exit] and passes_barriers and sections.waits:
            self._compare_barriers(batch, file, sections.numbers[sections.exit])
        self._hand_back(batch, group, translation, file, stops)

    def _describe_call(
        self, translation: Translation, batch: Batch, state: FrameState, file: RegisterFile
    ) -> WholeCall:
        changing = [(array, array.copy()) for array in (file.places, self.clocks[batch].words)]
        others = file, state.kept_tables, self.windows.sites, self.windows.table
        regions = batch.scratch_regions
        scratch = [array for region in regions for array in (region.data, self.windows.watch(region).cells)]
        cleared = [array for array in (*scratch, self._totals) if array is not None]
        return WholeCall(translation, self.arguments, self._parameters, self._totals, changing, cleared, others)

    def _call(self, translation: Translation, batch: Batch) -> None:
        self._calls += 1
        self._totals[:], self._ticking, self._ticks = 0, -1, 0
        self._periods_before = self.clocks[batch].block_periods.copy()
        function = translation.compiled()
        self._entered_at = time.perf_counter()
        failure = function.call(self.arguments_address)
        translation.seconds += time.perf_counter() - self._entered_at
        if failure:
            raise Doubt(Failure(failure % 2**FAILURE_BITS), translation.routine.ops[failure >> FAILURE_BITS])

    def _compare_barriers(self, batch: Batch, file: RegisterFile, exited: int) -> None:
        """NumPy lets blocks through their barriers together. Blocks that have passed equally many are still in step."""
        passed = (self.clocks[batch].block_periods - self._periods_before)[any_along(file.places < exited, 1)]
        if (passed != passed[:1]).any():
            self.has_uneven_barriers = True
            if plan_of(self._program).keeps_order:
                raise self._caution.about_barriers()

    def _hand_back(
        self, batch: Batch, group: LaneGroup, translation: Translation, file: RegisterFile, stops: list[int]
    ) -> None:
        sections = translation.sections
        for pc in stops:
            lanes = group.mask if len(stops) == 1 else compact(file.places == sections.numbers[pc])
            if pc == sections.exit:
                batch.retire(lanes)
            elif pc == sections.faulted and translation.faulting:
                self.has_faulting_lanes = True
                batch.scheduler.resume(group.frame, translation.faulting.index, lanes)
            else:
                batch.scheduler.resume(group.frame, pc, lanes)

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
        """`lane` has its row in the upper half. `index` is that of a back edge, or else -1."""
        scheduler, seconds = batch.scheduler, time.perf_counter() - self._entered_at
        translation = self.kernel.routines[scheduler.current.frame.routine]
        self.whole_call = None
        if not translation.is_optimised and seconds > translation.cost_of_optimising:
            translation.seconds += seconds
            raise Doubt("it is worth optimising", caution=self._caution)
        if index >= 0:
            scheduler.op = translation.routine.ops[index]  # for the report of a Ctrl-C
            self._ticking, self._ticks = lane, self._ticks + 1 if lane == self._ticking else 0

        blocks, barriers = len(batch.blocks), (self.clocks[batch].block_periods - self._periods_before)[lane >> 32]
        keeps_threads_waiting = self._ticks > _MOST_TICKS_OF_ONE_THREAD and blocks * batch.geometry.threads > 1
        keeps_blocks_waiting = barriers > _MOST_BARRIERS_OF_ONE_BLOCK and blocks > 1
        if (keeps_threads_waiting or keeps_blocks_waiting) and facts_of(self._program).loops_on_data:
            raise Doubt("a loop may never end", scheduler.op)
