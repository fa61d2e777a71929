"""Whether a launch runs with NumPy or natively.

A kernel starts with NumPy, and its work is metered. Once that would have paid for compiling it, the launch starts
again natively, and so do its later ones. If native code has a doubt, the launch starts again with NumPy and the checks.
"""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from gpusim import native
from gpusim.analysis.caching import once_per_program
from gpusim.analysis.footprint import Footprint
from gpusim.diagnostics import Finding
from gpusim.gpus import TensorCore
from gpusim.machine.acceleration import Accelerator, Restart
from gpusim.machine.batch import Blocks
from gpusim.machine.decode import Op
from gpusim.machine.frames import LaneGroup
from gpusim.machine.global_memory import GlobalMemory
from gpusim.machine.grid import Run
from gpusim.machine.job import Job
from gpusim.machine.observer import Observer, Onlooker
from gpusim.machine.scheduler import Scheduler
from gpusim.native.obstacles import obstacle
from gpusim.numerics.formats import Array, Format
from gpusim.ptx.effects import Operation
from gpusim.runtime import context
from gpusim.runtime.outcome import Outcome

if TYPE_CHECKING:
    from gpusim.native.doubts import Caution
    from gpusim.native.relaunch import Relaunch

# Costs are estimated in seconds, from counts, so that the choice does not depend on how busy the computer is.
_LAUNCH, _STEP, _LANE, _PRODUCT = 5e-4, 15e-6, 0.7e-9, 3e-9
_LANE_THAT_STORES = 30e-9
"""To global memory, with the search for races."""
_COMPILING_KERNEL, _COMPILING_INSTRUCTION = 0.2, 0.2e-3
_MARGIN = 1.0
"""The estimate can be far too low. So real time counts too, once that is this much more."""
_MOST_LAUNCHES_OF_REST, _MOST_RELAUNCHES = 64, 8
SLOW_WITHOUT_EXTRA, SLOW_DESPITE_EXTRA = 3.0, 10.0
"""A kernel that has taken this many seconds with NumPy says why."""


class Request(NamedTuple):
    """What `run_job` is asked for."""

    job: Job
    observers: Sequence[Observer]
    check: bool
    hints: bool
    blocks: Blocks | None

    @property
    def is_watched(self) -> bool:
        """Whether somebody must see each instruction, or each batch just once."""
        return self.blocks is not None or not all(isinstance(each, Onlooker | Footprint) for each in self.observers)


@dataclass
class History:
    """Of one kernel's launches."""

    instructions: int
    cost: float = 0.0
    seconds: float = 0.0
    """Their estimated and their real time with NumPy."""
    lane_costs: dict[Op, float] = field(default_factory=dict)
    """Of each stretch, by its first instruction."""
    is_hot: bool = False
    doubt: str = ""
    doubts_in_a_row: int = 0
    rest: int = 0
    """How many launches to leave to NumPy before trying again."""
    native_launches: int = 0
    has_explained: bool = False
    relaunches: dict[Hashable, tuple[Relaunch, list[Finding], list[Finding]] | None] = field(default_factory=dict)
    """By its setting: a relaunch, with the hazards and hints of the code alone. None if that was seen just once."""

    @property
    def cost_of_compiling(self) -> float:
        return _COMPILING_KERNEL + _COMPILING_INSTRUCTION * self.instructions


history_of = once_per_program(lambda program: History(sum(1 for _ in program.ops)))


def _cost_of_a_lane(op: Op) -> float:
    is_global_store = op.effects.stores_to and op.effects.space in ("global", "generic")
    return _LANE_THAT_STORES if is_global_store else _LANE


class Pace:
    """One attempt at a job."""

    has_screens = False
    """Whether screens stand in for the checks and hints. If the attempt finishes, those have nothing to report."""

    def __init__(self, request: Request) -> None:
        self.request, self.history = request, history_of(request.job.program)

    def new_run(self, job: Job, observers: Sequence[Observer], memory: GlobalMemory) -> Run:
        raise NotImplementedError

    def execute(self, run: Run, blocks: Blocks | None) -> None:
        raise NotImplementedError

    def after(self, restart: Restart) -> Pace:
        """The next attempt."""
        raise NotImplementedError

    def shortcut(self) -> Outcome | None:
        """Run the job in a quicker way than by an attempt, if there is one."""
        return None

    def finished(self, outcome: Outcome) -> None:
        """The attempt has come to its end."""


def first_pace(request: Request) -> Pace:
    settings, job, history = context.current(), request.job, history_of(request.job.program)
    if not settings.native or request.is_watched or job.geometry.cluster_blocks > 1 or obstacle(job.program):
        return NumpyPace(request, may_restart=False)
    if history.rest and not settings.forces_native:
        history.rest -= 1
        return NumpyPace(request, may_restart=False)
    if (history.is_hot or settings.forces_native) and native.is_available():
        return NativePace(request)
    return NumpyPace(request, may_restart=True)


class NumpyPace(Pace, Accelerator):
    """Even where it cannot start again, it takes native forms for the dearest instructions once they are hot."""

    def __init__(self, request: Request, may_restart: bool) -> None:
        Pace.__init__(self, request)
        Accelerator.__init__(self)
        self._may_restart, self._settings = may_restart, context.current()
        self._cost, self._next_review, self._reviewed_at = 0.0, 0.0, time.process_time()
        self._has_looked_for_forms = self._has_native_forms = False

    def new_run(self, job: Job, observers: Sequence[Observer], memory: GlobalMemory) -> Run:
        return Run(job, observers, memory, self)

    def execute(self, run: Run, blocks: Blocks | None) -> None:
        try:
            run.execute(blocks)
        finally:
            self.history.cost += _LAUNCH + self._cost
            self.history.seconds += time.process_time() - self._reviewed_at
            self._cost = self._next_review = 0.0

    def after(self, restart: Restart) -> Pace:
        for observer in self.request.observers:
            if isinstance(observer, Footprint):
                observer.replace_with([])
        return NativePace(self.request)

    def advance(self, scheduler: Scheduler, group: LaneGroup, keep: int) -> list[Op]:
        ops = group.frame.routine.stretches[group.pc]
        if self._cost >= self._next_review:
            self._review(scheduler)
        if (lane_cost := self.history.lane_costs.get(ops[0])) is None:
            lane_cost = self.history.lane_costs[ops[0]] = sum(map(_cost_of_a_lane, ops))
        self._cost += len(ops) * _STEP + lane_cost * math.prod(scheduler.batch.shape)
        return ops

    def _review(self, scheduler: Scheduler) -> None:
        history, batch, now = self.history, scheduler.batch, time.process_time()
        history.seconds, self._reviewed_at = history.seconds + now - self._reviewed_at, now
        self._next_review = self._cost + 100 * _STEP
        if not self._settings.native:
            return
        # The batches to come will cost as much as those that have been started.
        share = batch.blocks.stop / batch.geometry.blocks if self.request.blocks is None else 1
        cost = history.cost + self._cost / share
        if self._may_restart:
            pays = cost >= history.cost_of_compiling or history.seconds >= history.cost_of_compiling + _MARGIN
            if pays and native.is_available():
                history.is_hot = True
                raise Restart
        elif not self._has_looked_for_forms and (self._settings.forces_native or cost >= 2 * _COMPILING_KERNEL):
            self._take_native_forms(batch.run.job)
        if not self.request.is_watched:
            self._explain_if_slow()

    def _take_native_forms(self, job: Job) -> None:
        kinds = (Operation.FMA, Operation.MMA)
        has_dear_ones = any(op.effects.approximate or op.effects.operation in kinds for op in job.program.ops)
        self._has_looked_for_forms, self._has_native_forms = True, has_dear_ones and native.is_available()
        if self._has_native_forms:
            from gpusim.native.elementwise import dear_functions

            self.functions = dear_functions(job.program)

    def multiply_accumulate(
        self, core: TensorCore, fmt: Format, a: Array, b: Array, c: Array, block: int | None, b_fmt: Format | None
    ) -> Array:
        self._cost += _PRODUCT * len(a) * c.size
        if not self._has_native_forms:
            return super().multiply_accumulate(core, fmt, a, b, c, block, b_fmt)
        from gpusim.native import tensor_sum

        return tensor_sum.multiply_accumulate(core, fmt, a, b, c, block, b_fmt)

    def _explain_if_slow(self) -> None:
        history, job = self.history, self.request.job
        if history.has_explained or history.seconds < SLOW_WITHOUT_EXTRA:
            return
        reason = obstacle(job.program) or history.doubt
        if not native.is_available():
            remark = "`pip install 'gpusim[fast]'` compiles such kernels to machine code, which can be far quicker"
            remark += "; the llvmlite here is too old, or this processor is" if native.is_installed() else ""
        elif reason and history.seconds >= SLOW_DESPITE_EXTRA:
            remark = f"it cannot run as machine code, since {reason}; try it on smaller inputs"
        else:
            return
        history.has_explained = True
        print(f"gpusim: `{job.name}` is slow to simulate: {remark}", file=sys.stderr)


class NativePace(Pace):
    has_screens = True

    def __init__(self, request: Request, caution: Caution | None = None) -> None:
        super().__init__(request)
        self._caution = caution
        self._setting: Hashable = None
        self._relaunch: Relaunch | None = None

    def shortcut(self) -> Outcome | None:
        from gpusim.native.relaunch import allocations_of, setting_of

        (job, observers, check, hints, _), relaunches = self.request, self.history.relaunches
        if not job.in_place:
            return None
        allocations, footprints = allocations_of(job), [each for each in observers if isinstance(each, Footprint)]
        contents = [allocation.data for allocation in allocations]
        self._setting = setting_of(job, allocations, contents), check, hints, bool(footprints)
        if (known := relaunches.get(self._setting)) is None:
            return None
        relaunch, hazards, hints_found = known
        if (written := relaunch.run(job, allocations, contents)) is None:
            del relaunches[self._setting]
            return None
        for footprint in footprints:
            footprint.replace_with(relaunch.touches(allocations))
        self.history.native_launches += 1
        return Outcome(written, hazards=list(hazards), hints=list(hints_found))

    def finished(self, outcome: Outcome) -> None:
        from gpusim.native.relaunch import MOST_BYTES

        relaunches, relaunch = self.history.relaunches, self._relaunch
        if self._setting is not None and outcome.fault is None:
            is_kept = relaunch and relaunch.nbytes <= MOST_BYTES
            relaunches[self._setting] = (
                (relaunch, [*outcome.hazards], [*outcome.hints]) if relaunch and is_kept else None
            )
            if len(relaunches) > _MOST_RELAUNCHES:
                del relaunches[next(iter(relaunches))]

    def new_run(self, job: Job, observers: Sequence[Observer], memory: GlobalMemory) -> Run:
        from gpusim.native.launch import NativeLaunch

        request, is_forced = self.request, context.current().forces_native
        self._launch = NativeLaunch(job, observers, memory, request.check, request.hints, self._caution, is_forced)
        return self._launch.run

    def execute(self, run: Run, blocks: Blocks | None) -> None:
        self._relaunch = self._launch.execute(wants_relaunch=self._setting in self.history.relaunches)
        self.history.doubts_in_a_row = 0
        self.history.native_launches += 1

    def after(self, restart: Restart) -> Pace:
        from gpusim.native.doubts import Doubt

        assert isinstance(restart, Doubt)
        if restart.caution:
            return NativePace(self.request, restart.caution)
        history = self.history
        history.doubt, history.rest = str(restart), min(2**history.doubts_in_a_row - 1, _MOST_LAUNCHES_OF_REST)
        history.doubts_in_a_row += 1
        return NumpyPace(self.request, may_restart=False)
