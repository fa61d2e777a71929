"""A recording of one block of a real run, for the stepper and for provenance to browse."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gpusim.analysis.pending import NOTHING_PENDING, BarrierUse, Pending, PendingWatcher, Transfer
from gpusim.analysis.pointers import MaybeWritten
from gpusim.analysis.undefined import UndefinedValues
from gpusim.diagnostics import Finding
from gpusim.machine.batch import Batch
from gpusim.machine.decode import Op
from gpusim.machine.frames import Frame
from gpusim.machine.job import Job
from gpusim.machine.lanes import NONE, first_lane, row_of
from gpusim.machine.memory import Access, Region
from gpusim.machine.observer import Observer, Step, StopRun
from gpusim.numerics.formats import UNSIGNED, Array
from gpusim.ptx.effects import Operation

MAX_EVENTS = 100_000
MAX_BYTES = 2**29
OUTPUTS = 128
"""A register's producer is noted as event * OUTPUTS + the number of the result."""
NO_PRODUCER = np.full((1, 1), -1, np.int32)


@dataclass(eq=False, slots=True)
class RecordedStep:
    """One instruction in the recorded block. Arrays keep a block axis, of length 1.

    An access has `owners` only if it is to another block's shared memory, and then that is the block's rank.
    """

    op: Op
    frame: Frame
    time: int
    mask: Array
    live: Array
    waiting: Array
    threads: int
    """`mask` as a number, with a bit for each thread."""
    inputs: list[Array] = field(default_factory=list)
    outputs: list[Array] = field(default_factory=list)
    producers: list[Array] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    taken: Array | None = None
    source_threads: Array | None = None
    absent: Array | None = None
    byte_permutation: Array | None = None
    garbage: Mapping[int, Array] = field(default_factory=dict)
    """For each result that is undefined in some thread: (1, threads, bytes), true where it is."""
    stores_garbage: Array | None = None
    """The same for what it stores."""
    after_atomic: Mapping[int, Array] = field(default_factory=dict)
    """For each access that is an atomic, what memory holds afterwards."""
    incoming: tuple[Access, ...] = ()
    """Stores to the block's shared memory, since the event before, that another block made or set off."""
    pending: Pending = NOTHING_PENDING
    """The block's mbarriers, and what is in flight, after it."""
    barrier_uses: tuple[BarrierUse, ...] = ()
    issued: tuple[Transfer, ...] = ()

    @property
    def own_accesses(self) -> list[Access]:
        """Whatever touches memory as this block sees it: so not its accesses to a neighbour's shared memory."""
        return [*self.incoming, *(access for access in self.accesses if access.owners is None)]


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
    region_near: Callable[[int], Region | None] = lambda _: None
    """Finds the array that an address was meant for."""
    shared_with_others: set[Region] = field(default_factory=set)
    """The arrays that it reads, and that other blocks may write."""
    optimised: Job | None = None
    """If `job` is the launch's debug build, the launch itself."""
    why_not_debug: str = ""
    """For C++ that is shown optimised, the reason."""
    differences: str = ""
    """If the debug build's results differ from the optimised one's, a sentence that says how."""

    @property
    def all_findings(self) -> list[Finding]:
        """The hazards, and then the fault if there is one."""
        return [*self.findings, self.fault] if self.fault else [*self.findings]

    @property
    def is_debug(self) -> bool:
        """Whether the kernel's own variables and scopes are known."""
        return self.job.program.entry.function.scope is not None

    @cached_property
    def is_python(self) -> bool:
        function = self.job.program.entry.function
        is_cpp = self.is_debug or self.job.ptx.debug_build is not None
        return not is_cpp and any(name in function.registers for name in function.source_names)

    @cached_property
    def _local_arrays(self) -> set[str]:
        """In a debug build, the names of the variables that are arrays."""
        scopes = filter(None, (routine.function.scope for routine in self.job.program.routines.values()))
        return {
            variable.name
            for scope in scopes
            for variable in scope.all_variables()
            if variable.type.is_array and not variable.is_static
        }

    def is_local_array(self, region: Region) -> bool:
        """A debug build keeps other variables in local memory too, and its own temporaries."""
        return not self.is_debug or (region.name in self._local_arrays and region.views[0].rank > 0)

    @cached_property
    def call_parameters(self) -> set[Region]:
        """The local memory through which functions get their arguments and give their results."""
        passing = (event for event in self.events if event.accesses and event.op.effects.space == "param")
        return {access.region for event in passing for access in event.accesses}


class Recorder(Observer):
    """Fills a recording, and stops the run when its block has ended."""

    def __init__(self, recording: Recording, alone: bool) -> None:
        self.recording = recording
        self.needs_other_blocks = False
        """Set if the block was run alone, and turned out to read what other blocks may write."""
        self._alone = alone
        has_others = recording.job.geometry.blocks > 1
        self._written_by_others = MaybeWritten(recording.job) if has_others else ()
        self.batch: Batch | None = None
        self.producers: dict[tuple[Frame, int], Array] = {}
        """For each register, the event and result that last wrote it, in each lane."""
        self.nbytes = 0
        self._undefined = UndefinedValues()
        self._latest_mask: tuple[Array, int] = NONE, 0
        self._incoming: list[Access] = []

    def on_batch_start(self, batch: Batch) -> None:
        if self.recording.block in batch.blocks:
            self.batch, self.row = batch, batch.blocks.index(self.recording.block)
            self.recording.region_near = batch.region_near
            self._watcher = PendingWatcher(batch, self.row)

    def mine(self, array: Array) -> Array:
        """The recorded block's row."""
        return _row(array, self.row)

    def event(self, op: Op, frame: Frame, mask: Array) -> RecordedStep:
        assert self.batch
        waiting = NONE
        for group in self.batch.scheduler.waiting():
            waiting = waiting | self.mine(group.mask)
        time, live = self.batch.run.time, self.mine(self.batch.live)
        event = RecordedStep(op, frame, time, self.mine(mask), live, waiting, self._threads(mask))
        event.pending, event.incoming, self._incoming = self._watcher.now, tuple(self._incoming), []
        return event

    def _threads(self, mask: Array) -> int:
        """Those of the recorded block. One mask usually serves many instructions in a row."""
        if mask is not self._latest_mask[0]:
            row = np.broadcast_to(self.mine(mask), (1, self.recording.job.geometry.width))
            self._latest_mask = mask, int.from_bytes(np.packbits(row, bitorder="little").tobytes(), "little")
        return self._latest_mask[1]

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
        if step.batch is not self.batch:
            return
        stored = step.op.sources_of(step.op.effects.stored) if step.accesses else []
        stores_garbage = [self._garbage(step, step.op.sources[at].slot, step.inputs[at]) for at in stored]
        self._undefined.on_step(step)
        self._watcher.follow(step)
        self._note_incoming(step)
        if not self._threads(step.mask):
            return
        for region in (a.region for a in step.accesses if a.kind != "store" and a.region in self._written_by_others):
            self.recording.shared_with_others.add(region)
            if self._alone:
                self.needs_other_blocks = True
                raise StopRun
        events, event = self.recording.events, self._described(step)
        if self._undefined.shadows(step.batch):
            results = (self._garbage(step, slot, value) for slot, value in zip(step.op.targets, step.outputs))
            event.garbage = {number: garbage for number, garbage in enumerate(results) if garbage is not None}
        if any(garbage is not None for garbage in stores_garbage):
            clean = np.zeros((1, 1, step.inputs[stored[0]].itemsize), bool)
            parts = np.broadcast_arrays(*(clean if garbage is None else garbage for garbage in stores_garbage))
            event.stores_garbage = np.concatenate(parts, axis=2)
        self._note_producers(step, event)
        events.append(event)
        self.nbytes += 2 * sum(array.nbytes for array in (*event.outputs, *(a.offset for a in event.accesses)))
        if len(events) >= MAX_EVENTS or self.nbytes > MAX_BYTES:
            self.recording.cut = True
            raise StopRun

    def _described(self, step: Step) -> RecordedStep:
        """What the recorded block does in a step."""
        event = self.event(step.op, step.frame, step.mask)
        event.inputs, event.outputs = list(map(self.mine, step.inputs)), list(map(self.mine, step.outputs))
        event.accesses, event.byte_permutation = (
            [self._access(each, self.row) for each in step.accesses],
            step.byte_permutation,
        )
        if step.barrier_events or step.issued:
            event.barrier_uses = self._watcher.uses(step)
            event.issued = tuple(
                each for it in step.issued for each in self._watcher.transfers(it) if each.sender is None
            )
        event.taken, event.source_threads, event.absent = (
            None if array is None else self.mine(array) for array in (step.taken, step.source_threads, step.absent)
        )
        if atomics := [(number, access) for number, access in enumerate(step.accesses) if access.kind == "atomic"]:
            event.after_atomic = {number: self.mine(access.read(UNSIGNED[1])) for number, access in atomics}
        return event

    def _garbage(self, step: Step, slot: int, value: Array) -> Array | None:
        """Which bytes of a register are undefined."""
        shadow = self._undefined.shadows(step.batch).get((step.frame, slot))
        if shadow is None:
            return None
        bad = self.mine(shadow)[..., : value.itemsize] != 0
        bad = bad if bad.shape[2] == value.itemsize else bad.any(axis=2, keepdims=True)
        return np.broadcast_to(bad, (*bad.shape[:2], value.itemsize))

    def _note_producers(self, step: Step, event: RecordedStep) -> None:
        event.producers = [self.producers.get((step.frame, slot), NO_PRODUCER) for slot, _ in step.op.sources]
        for partner in step.partners:  # Each lane offers the register that its own instruction names.
            offered = self.producers.get((partner.frame, partner.op.sources[0].slot), NO_PRODUCER)
            event.producers[0] = np.where(self.mine(partner.mask), offered, event.producers[0])
        for number, slot in enumerate(step.op.targets):
            code = np.full((1, 1), len(self.recording.events) * OUTPUTS + number, np.int32)
            if step.mask is not step.batch.live:
                code = np.where(event.mask, code, self.producers.get((step.frame, slot), NO_PRODUCER))
            self.producers[step.frame, slot] = code

    def _note_incoming(self, step: Step) -> None:
        """Keep the stores that other blocks of the cluster make to this one's shared memory, for its next event."""
        size, takes_part = step.batch.geometry.cluster_blocks, self._threads(step.mask)
        first = self.row - self.row % size
        for access in (each for each in step.accesses if each.kind != "load") if size > 1 else ():
            for row in range(first, first + size) if access.region.space == "shared" else ():
                owner = row if access.owners is None else int(row_of(access.owners, row)[0])
                if owner == self.row and not (row == self.row and takes_part) and row_of(access.mask, row).any():
                    after = (
                        access.read(UNSIGNED[1])
                        if access.kind == "atomic" and access.values is not None
                        else access.values
                    )
                    self._incoming.append(self._access(replace(access, kind="store", values=after), row))

    def _access(self, access: Access, row: int) -> Access:
        """As the lanes of one block make it."""
        values, loads, issuer = access.values, access.copied_from, access.issuer
        owner = self.row if access.owners is None else int(row_of(access.owners, row)[0])
        return replace(
            access,
            offset=_row(access.offset, row),
            mask=_row(access.mask, row),
            values=None if values is None else _row(values, row),
            copied_from=loads and [self._access(load, row) for load in loads],
            owners=None if owner == self.row else np.full((1, 1), owner % self.recording.job.geometry.cluster_blocks),
            issuer=None if issuer is None else _row(issuer, row),
        )

    def on_batch_end(self, batch: Batch) -> None:
        if batch is self.batch:
            raise StopRun


def _row(array: Array, row: int) -> Array:
    return array if len(array) == 1 else array[row : row + 1].copy()


class BreakpointWatcher(Observer):
    """Stops the run at the first breakpoint."""

    block: int | None = None

    def on_effect(self, step: Step) -> None:
        if step.op.effects.operation is Operation.BREAKPOINT:
            self.block = step.batch.blocks[first_lane(step.mask)[0]]
            raise StopRun
