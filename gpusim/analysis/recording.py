"""A recording of one block of a real run, for the stepper and for provenance to browse."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from gpusim.analysis.hazards import Hazards
from gpusim.analysis.pointers import maybe_written
from gpusim.analysis.useful_mma import UsefulMma
from gpusim.diagnostics import Finding, InputError, KernelError
from gpusim.machine.batch import Batch, Frame
from gpusim.machine.decode import Op
from gpusim.machine.grid import Run
from gpusim.machine.job import Job
from gpusim.machine.lanes import NONE, first_lane
from gpusim.machine.memory import Access
from gpusim.machine.observer import Observer, Step
from gpusim.numerics.formats import Array

MAX_EVENTS = 100_000
MAX_BYTES = 2**29
OUTPUTS = 64
"""A register's producer is noted as event * OUTPUTS + the number of the result."""
NO_PRODUCER = np.full((1, 1), -1, np.int32)


@dataclass(eq=False, slots=True)
class Event:
    """One instruction in the recorded block. Arrays keep a block axis, of length 1."""

    op: Op
    frame: Frame
    time: int
    mask: Array
    live: Array
    waiting: Array
    inputs: list[Array] = field(default_factory=list)
    outputs: list[Array] = field(default_factory=list)
    producers: list[Array] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    taken: Array | None = None
    source_threads: Array | None = None
    absent: Array | None = None
    dealt: Array | None = None


@dataclass
class Recording:
    job: Job
    block: int
    events: list[Event] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    fault: Finding | None = None
    """If it is this block's, the last event is the instruction that faulted."""
    cut: bool = False
    mma_used: dict[int, Array] = field(default_factory=dict)


class _Enough(Exception):
    pass


class _NeedsOtherBlocks(Exception):
    pass


class _Recorder(Observer):
    def __init__(self, recording: Recording, alone: bool) -> None:
        self.recording, self.alone = recording, alone
        self.batch: Batch | None = None
        self.producers: dict[tuple[Frame, int], Array] = {}
        self.nbytes = 0

    def on_batch_start(self, batch: Batch) -> None:
        if self.recording.block in batch.blocks:
            self.batch, self.row = batch, batch.blocks.index(self.recording.block)
            self.shared_with_others = maybe_written(batch.run) if self.alone and batch.geometry.blocks > 1 else set()

    def mine(self, array: Array) -> Array:
        return array if len(array) == 1 else array[self.row : self.row + 1].copy()

    def event(self, op: Op, frame: Frame, mask: Array) -> Event:
        assert self.batch and self.batch.run.scheduler
        waiting = NONE
        for group in self.batch.run.scheduler.waiting:
            waiting = waiting | self.mine(group.mask)
        return Event(op, frame, self.batch.run.time, self.mine(mask), self.mine(self.batch.live), waiting)

    def on_step(self, step: Step) -> None:
        if step.batch is not self.batch or not self.mine(step.mask).any():
            return
        if any(a.kind != "store" and a.allocation in self.shared_with_others for a in step.accesses):
            raise _NeedsOtherBlocks
        events, event = self.recording.events, self.event(step.op, step.frame, step.mask)
        event.inputs, event.outputs = list(map(self.mine, step.inputs)), list(map(self.mine, step.outputs))
        event.accesses, event.dealt = list(map(self._access, step.accesses)), step.dealt
        event.taken, event.source_threads, event.absent = (
            None if array is None else self.mine(array) for array in (step.taken, step.source_threads, step.absent)
        )
        event.producers = [self.producers.get((step.frame, slot), NO_PRODUCER) for slot, _ in step.op.sources]
        for partner in step.partners:  # Each lane offers the register that its own instruction names.
            offered = self.producers.get((partner.frame, partner.op.sources[0].slot), NO_PRODUCER)
            event.producers[0] = np.where(self.mine(partner.mask), offered, event.producers[0])
        for number, slot in enumerate(step.op.targets):
            code = np.full((1, 1), len(events) * OUTPUTS + number, np.int32)
            if step.mask is not step.batch.live:
                code = np.where(event.mask, code, self.producers.get((step.frame, slot), NO_PRODUCER))
            self.producers[step.frame, slot] = code
        events.append(event)
        self.nbytes += 2 * sum(array.nbytes for array in (*event.outputs, *(a.offset for a in event.accesses)))
        if len(events) >= MAX_EVENTS or self.nbytes > MAX_BYTES:
            self.recording.cut = True
            raise _Enough

    def _access(self, access: Access) -> Access:
        values, loads = access.values, access.copied_from
        return replace(
            access,
            offset=self.mine(access.offset),
            mask=self.mine(access.mask),
            values=None if values is None else self.mine(values),
            copied_from=loads and list(map(self._access, loads)),
        )

    def on_batch_end(self, batch: Batch) -> None:
        if batch is self.batch:
            raise _Enough


def record(job: Job, block: int) -> Recording:
    """Run that block alone, unless it reads what other blocks may write: then run the grid as far as that block."""
    if not 0 <= block < job.geometry.blocks:
        raise InputError(f"there is no block {block}; this grid has blocks 0 to {job.geometry.blocks - 1:,}")
    with suppress(_NeedsOtherBlocks):
        return _record(job, block, alone=True)
    return _record(job, block, alone=False)


def _record(job: Job, block: int, alone: bool) -> Recording:
    recording = Recording(job, block)
    hazards, useful, recorder = Hazards(), UsefulMma(block), _Recorder(recording, alone)
    run = Run(job, [*hazards.observers, useful, recorder])
    try:
        run.execute(range(block, block + 1) if alone else None)
    except _Enough:
        pass
    except KernelError as error:
        recording.fault = error.finding
        if error.finding.block == block and (scheduler := run.scheduler):
            group = next(iter(scheduler.waiting), None) if error.finding.kind == "deadlock" else None
            op, group = (group.op, group) if group else (scheduler.op, scheduler.current)
            recording.events.append(recorder.event(op, group.frame, group.mask))
    recording.findings, recording.mma_used = hazards.findings, useful.used
    return recording


def record_notable(job: Job) -> Recording:
    """The block that faults, if one does; otherwise block 0. Either way, with the findings of the whole grid."""
    recording = record(job, 0)
    if job.geometry.blocks == 1 or recording.cut or (recording.fault and recording.fault.block == 0):
        return recording
    findings = Hazards().run(job)
    if findings and not findings[-1].is_warning and (block := findings.pop().block):
        recording = record(job, block)
    recording.findings = findings
    return recording


class _Breakpoints(Observer):
    block: int | None = None

    def on_effect(self, step: Step) -> None:
        if step.op.form.opcode == "brkpt":
            self.block = step.batch.blocks[first_lane(step.mask)[0]]
            raise _Enough


def first_breakpoint(job: Job) -> int | None:
    """The first block to reach one."""
    watcher = _Breakpoints()
    with suppress(_Enough, KernelError):
        Run(job, [watcher]).execute()
    return watcher.block
