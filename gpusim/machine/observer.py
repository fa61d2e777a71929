"""What a run shows to those who watch it. Checks, counters and the stepper are all observers."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from gpusim.machine.memory import Access
from gpusim.numerics.formats import Array

if TYPE_CHECKING:
    from gpusim.machine.batch import Batch
    from gpusim.machine.decode import Op
    from gpusim.machine.frames import Frame
    from gpusim.machine.in_flight import AsyncOperation
    from gpusim.machine.mbarriers import MBarrier


class Step:
    """One instruction, as the lanes of `mask` execute it."""

    outputs: list[Array]
    """One array for each of `op.targets`."""
    taken: Array | None = None
    """For a branch, the lanes that take it."""
    callee: Frame | None = None
    """For a call, the frame that it enters."""
    system_call: str = ""
    """For a call of a function that the driver supplies, its name."""
    source_threads: Array | None = None
    """For a shuffle, the thread that each lane reads."""
    absent: Array | None = None
    """For a shuffle, the lanes whose source takes no part in it."""
    byte_permutation: Array | None = None
    """For a matrix load, (32, bytes): where each byte of a lane's results lies among all that its warp loaded.

    For `movmatrix`, likewise among the operands of its warp.
    """
    result_bytes: list[slice] | None = None
    """For a texture fetch, the bytes of each texel that each result is made from."""
    partners: tuple[Step, ...] = ()
    """The steps that make one collective with this one, if its lanes met at different instructions."""
    issued: tuple[AsyncOperation, ...] = ()
    """The asynchronous operations that it starts."""
    awaited: tuple[tuple[AsyncOperation, Array], ...] = ()
    """For a wait on groups, the operations in them, each with the lanes that waited for it."""
    barrier_events: tuple[BarrierEvent, ...] = ()
    """What it does to mbarriers and to the cluster's barrier, in order."""

    def __init__(self, batch: Batch, frame: Frame, op: Op, mask: Array, inputs: list[Array]) -> None:
        self.batch, self.frame, self.op, self.mask = batch, frame, op, mask
        self.inputs = inputs
        """One array for each of `op.sources`."""
        self.accesses: list[Access] = []

    def repeats(self, access: Access) -> bool:
        """Whether one of its accesses is the landing of an asynchronous operation, which showed in full when issued."""
        operation = access.operation
        return operation is not None and operation.op.effects.completes_by is not None and operation not in self.issued

    def note(self, event: BarrierEvent) -> None:
        self.barrier_events = (*self.barrier_events, event)


class BarrierChange(Enum):
    """What can happen at a barrier where arriving and waiting are separate instructions."""

    INITIALISED = "lanes set it up, or invalidate it"
    USED = "lanes test it, change its count of bytes, or name it in a copy"
    ARRIVED = "lanes arrive"
    LANDED = "a copy that signals it lands"
    COMPLETED = "a phase completes"
    PASSED = "lanes find that the phase they wait for is over"


class BarrierEvent(NamedTuple):
    change: BarrierChange
    barrier: MBarrier | None
    """None for the cluster's barrier."""
    lanes: Array
    """Where no lane acts, as when a phase completes, it is (blocks, 1)."""
    owners: Array
    """(blocks, 1): for each block's lanes, the row of the block that holds the barrier."""
    operation: AsyncOperation | None = None
    """The one that lands."""


class Arrival(NamedTuple):
    """Lanes that reached a barrier together."""

    op: Op
    mask: Array
    time: int
    waits: bool
    """False for `bar.arrive`."""


@dataclass(frozen=True)
class Phase:
    """One completion of a barrier, in one or more blocks."""

    batch: Batch
    arrivals: list[Arrival]
    whole_blocks: bool
    """Whether every thread left in those blocks took part, as opposed to a stated number."""
    whole_batch: bool
    """Whether that holds for every block of the batch."""


class StopRun(Exception):
    """Raised by one of gpusim's own observers, once it has seen all that it needs."""


class Observer:
    """Override the hooks that you need. The machine calls no others, and builds no events for them.

    Observers only watch: never change an array that a hook is given. Batches usually run one after another, but
    blocks that wait for later ones keep theirs open, so key any state by batch.
    """

    def on_batch_start(self, batch: Batch) -> None:
        pass

    def on_step(self, step: Step) -> None:
        """After every instruction."""

    def on_effect(self, step: Step) -> None:
        """After every instruction that touches memory or other lanes, fences included. Before `on_step`."""

    def on_barrier(self, phase: Phase) -> None:
        pass

    def on_batch_end(self, batch: Batch) -> None:
        pass

    def on_finish(self) -> None:
        """After the last batch, or after a fault."""


class Onlooker(Observer):
    """One that only follows a launch's progress, so that the native path need not make way for it.

    It may be shown a launch's batches more than once, or not at all.
    """
