"""A recording of one block of a real run, for the stepper and for provenance to browse."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from gpusim.analysis.pointers import MaybeWritten
from gpusim.diagnostics import Finding
from gpusim.machine.batch import Batch
from gpusim.machine.decode import Op
from gpusim.machine.frames import Frame
from gpusim.machine.job import Job
from gpusim.machine.lanes import NONE, first_lane
from gpusim.machine.memory import Access
from gpusim.machine.observer import Observer, Step, StopRun
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Operation

MAX_EVENTS = 100_000
MAX_BYTES = 2**29
OUTPUTS = 64
"""A register's producer is noted as event * OUTPUTS + the number of the result."""
NO_PRODUCER = np.full((1, 1), -1, np.int32)


@dataclass(eq=False, slots=True)
class RecordedStep:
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
    byte_permutation: Array | None = None


@dataclass
class Recording:
    """Every instruction that one block executed, with its operands and results."""

    job: Job
    block: int
    events: list[RecordedStep] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    fault: Finding | None = None
    """If it is this block's, the last event is the instruction that faulted."""
    cut: bool = False
    """Whether it reached its limit before the block ended."""
    mma_used: dict[int, Array] = field(default_factory=dict)


class Recorder(Observer):
    """Fills a recording, and stops the run when its block has ended."""

    def __init__(self, recording: Recording, alone: bool) -> None:
        self.recording = recording
        self.needs_other_blocks = False
        """Set if the block was run alone, and turned out to read what other blocks may write."""
        has_others = alone and recording.job.geometry.blocks > 1
        self._written_by_others = MaybeWritten(recording.job) if has_others else ()
        self.batch: Batch | None = None
        self.producers: dict[tuple[Frame, int], Array] = {}
        """For each register, the event and result that last wrote it, in each lane."""
        self.nbytes = 0

    def on_batch_start(self, batch: Batch) -> None:
        if self.recording.block in batch.blocks:
            self.batch, self.row = batch, batch.blocks.index(self.recording.block)

    def mine(self, array: Array) -> Array:
        """The recorded block's row."""
        return array if len(array) == 1 else array[self.row : self.row + 1].copy()

    def event(self, op: Op, frame: Frame, mask: Array) -> RecordedStep:
        assert self.batch
        waiting = NONE
        for group in self.batch.scheduler.waiting():
            waiting = waiting | self.mine(group.mask)
        return RecordedStep(op, frame, self.batch.run.time, self.mine(mask), self.mine(self.batch.live), waiting)

    def add_fault(self, fault: Finding) -> None:
        """An instruction that faults is never reported as a step, so it is added here."""
        self.recording.fault = fault
        if self.batch is None or fault.block != self.recording.block:
            return
        scheduler = self.batch.scheduler
        if fault.kind == "deadlock":
            group = scheduler.waiting()[0]
            self.recording.events.append(self.event(group.op, group.frame, group.mask))
        else:
            self.recording.events.append(self.event(scheduler.op, scheduler.current.frame, scheduler.current.mask))

    def on_step(self, step: Step) -> None:
        if step.batch is not self.batch or not self.mine(step.mask).any():
            return
        if any(a.kind != "store" and a.region in self._written_by_others for a in step.accesses):
            self.needs_other_blocks = True
            raise StopRun
        events, event = self.recording.events, self.event(step.op, step.frame, step.mask)
        event.inputs, event.outputs = list(map(self.mine, step.inputs)), list(map(self.mine, step.outputs))
        event.accesses, event.byte_permutation = list(map(self._access, step.accesses)), step.byte_permutation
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
            raise StopRun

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
            raise StopRun


class BreakpointWatcher(Observer):
    """Stops the run at the first breakpoint."""

    block: int | None = None

    def on_effect(self, step: Step) -> None:
        if step.op.effects.operation is Operation.BREAKPOINT:
            self.block = step.batch.blocks[first_lane(step.mask)[0]]
            raise StopRun
