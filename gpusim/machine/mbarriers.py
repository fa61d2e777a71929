"""`mbarrier`: a barrier in shared memory that counts both arrivals and bytes.

A phase completes when no arrival and no byte is pending, and the next phase begins at once. Threads arrive without
waiting, and later test whether the phase is over. A copy that signals a barrier lands as late as it can: when a
thread tests for the phase. So a kernel that does not wait reads the old bytes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpusim.diagnostics import plural
from gpusim.machine import addressing, faults
from gpusim.machine.clusters import Clusters
from gpusim.machine.in_flight import AsyncOperation
from gpusim.machine.lanes import NONE, any_along, by_value, first_lane, split, to_lanes
from gpusim.machine.memory import Region
from gpusim.machine.observer import BarrierChange, BarrierEvent, Step
from gpusim.machine.syntax import Location
from gpusim.numerics.formats import UNSIGNED, Array

if TYPE_CHECKING:
    from gpusim.machine.batch import Batch
    from gpusim.machine.decode import Op

MAX_COUNT = 2**20 - 1
"""Of arrivals, and of bytes."""
_BYTES = 8
_SIGNATURE = 0x7FFF_F800_001F_FFFE
"""What an initialised barrier's word holds here. Its counts are kept apart; the word shows if it is overwritten."""


@dataclass(eq=False)
class MBarrier:
    """The barrier at one place of shared memory. Each array is (blocks, 1), and is replaced when it changes."""

    region: Region
    offset: int
    phase: Array
    """How many phases have completed."""
    expected: Array
    """The arrivals that each phase needs; 0 in a block that has not initialised it."""
    pending: Array
    """The arrivals that this phase still needs."""
    pending_bytes: Array
    """The manual's tx-count. It is negative if more bytes have come than were announced."""

    @property
    def name(self) -> str:
        return self.region.element(self.offset)

    @property
    def words(self) -> Array:
        return self.region.cells(_BYTES, UNSIGNED[_BYTES])[:, self.offset // _BYTES]

    def status(self, row: int) -> str:
        """What it waits for, in one block."""
        phase, pending, nbytes = (int(x[row, 0]) for x in (self.phase, self.pending, self.pending_bytes))
        needs = [f"{pending} of {plural(int(self.expected[row, 0]), 'arrival')}"] if pending else []
        needs += [plural(nbytes, "byte")] if nbytes > 0 else []
        parts = [f"still waits for {' and '.join(needs)}"] if needs else []
        parts += [f"has been sent {plural(-nbytes, 'byte')} more than it was told to expect"] if nbytes < 0 else []
        return f"`{self.name}` is in phase {phase} (parity {phase % 2}), and {', and '.join(parts) or 'is not in use'}"


class Target(NamedTuple):
    """Lanes that name the same barrier."""

    barrier: MBarrier
    lanes: Array
    owners: Array
    """(blocks, 1): for each block's lanes, the row of the block that holds the barrier."""

    def of_owner(self, values: Array) -> Array:
        return np.asarray(values[self.owners[:, 0]])


class MBarriers:
    """The mbarriers of one batch."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.barriers: dict[tuple[Region, int], MBarrier] = {}
        self.failed_tests: dict[tuple[Op, MBarrier], Array] = {}
        """The lanes whose last test found the phase incomplete."""

    def named(self, step: Step, at: Location, lanes: Array | None = None, must_exist: bool = True) -> Iterator[Target]:
        """Each barrier that an address operand names, with the lanes that name it."""
        space = "generic" if step.op.effects.space == "generic" else "shared"
        for base, those in by_value(at.base, step.mask if lanes is None else lanes):
            one = Location(np.full((1, 1), base), at.displacement)
            [access] = addressing.resolve(step, "atomic", one, _BYTES, those, space)
            if access.region.space != "shared":
                message = f"takes `{access.region.name}` for an mbarrier, but that is in {access.region.space} memory"
                raise faults.fault(step, "bad-mbarrier", those, message, "declare the barrier `__shared__`")
            key = (access.region, int(access.offset.max()))
            if key not in self.barriers:
                self.barriers[key] = MBarrier(*key, *[np.zeros_like(self._batch.rows)] * 4)
            target = Target(self.barriers[key], those, self._batch.rows if access.owners is None else access.owners)
            if must_exist:
                check_exists(step, target)
            yield target

    def initialise(self, step: Step, target: Target, count: Array) -> None:
        """A count of 0 invalidates it."""
        barrier, rows = target.barrier, self._count(target) > 0
        new = np.where(target.lanes, count, 0).max(axis=1, keepdims=True).astype(np.int64)
        barrier.expected, barrier.pending = np.where(rows, new, barrier.expected), np.where(rows, new, barrier.pending)
        barrier.phase, barrier.pending_bytes = barrier.phase * ~rows, barrier.pending_bytes * ~rows
        barrier.words[rows] = _SIGNATURE
        self._changed(step, BarrierChange.INITIALISED, target)

    def expect(self, step: Step, target: Target, nbytes: Array) -> None:
        """`nbytes` is negative for bytes that have come."""
        barrier = target.barrier
        barrier.pending_bytes = barrier.pending_bytes + self._count(target, nbytes)
        if (too_many := target.lanes & target.of_owner(abs(barrier.pending_bytes) > MAX_COUNT)).any():
            message = f"makes `{barrier.name}` count more than {MAX_COUNT:,} bytes"
            raise faults.fault(step, "bad-mbarrier", too_many, message, "let just one thread announce a copy's bytes")
        self._changed(step, BarrierChange.USED, target)

    def arrive(self, step: Step, target: Target, count: Array, drops: bool = False) -> tuple[Array, Array]:
        """Warps arrive in turn, a whole warp at once.

        Returns the phase and the pending arrivals that each lane finds.
        """
        barrier, geometry = target.barrier, self._batch.geometry
        phase, pending, left = np.zeros_like(barrier.phase), np.zeros_like(barrier.phase), target.lanes
        while True:
            here = target._replace(lanes=left)
            self.land(step, barrier, self._count(here, count) > barrier.pending)
            by_warp = geometry.by_warp(np.where(left, count, 0)).sum(axis=2, dtype=np.int64)
            after = target.of_owner(barrier.pending) - self._running_total(target, by_warp)
            going, staying = split(left, to_lanes(after >= 0))
            if going is None:
                raise self._too_many_arrivals(step, here)
            phase = np.where(going, target.of_owner(barrier.phase), phase)
            pending = np.where(going, to_lanes(after + by_warp), pending)
            if target.owners is not self._batch.rows:
                self._batch.scheduler.condition(Clusters).on_arrival(step, barrier, going, target.owners)
            arrivals = self._count(target._replace(lanes=going), count)
            barrier.pending, barrier.expected = barrier.pending - arrivals, barrier.expected - arrivals * drops
            self._changed(step, BarrierChange.ARRIVED, target._replace(lanes=going))
            if staying is None:
                return phase, pending
            left = staying

    def _running_total(self, target: Target, by_warp: Array) -> Array:
        """(blocks, warps): what each warp and those before it bring to its barrier."""
        if target.owners is self._batch.rows:
            return np.asarray(by_warp.cumsum(axis=1))
        by_warp = np.broadcast_to(by_warp, (len(target.owners), by_warp.shape[1]))
        by_cluster = by_warp.reshape(-1, self._batch.geometry.cluster_blocks * by_warp.shape[1])
        return np.asarray(by_cluster.cumsum(axis=1).reshape(by_warp.shape))

    def _too_many_arrivals(self, step: Step, target: Target) -> Exception:
        status = target.barrier.status(int(target.owners[first_lane(target.lanes)[0], 0]))
        message = f"arrives at `{target.barrier.name}`, but its phase does not need so many arrivals"
        help = "give `init` the number of threads that arrive, and wait for a phase before arriving for the next"
        return faults.fault(step, "bad-mbarrier", target.lanes, message, help, status)

    def signal_later(self, step: Step, target: Target, operation: AsyncOperation) -> None:
        """Issue an operation that signals a barrier when it lands."""
        operation.barrier, operation.owners = target.barrier, target.owners
        self._batch.in_flight.issue(step, operation)
        self._changed(step, BarrierChange.USED, target)

    def add_pending(self, target: Target) -> None:
        target.barrier.pending = target.barrier.pending + self._count(target)

    def would_pass(self, target: Target, parity: Array) -> Array:
        """What a test would give, once the copies in flight have landed."""
        barrier = target.barrier
        pending, nbytes, completes = barrier.pending, barrier.pending_bytes, np.zeros(barrier.phase.shape, bool)
        for operation in self._signalling(barrier):
            part = Target(barrier, any_along(operation.lanes, 1)[:, None], operation.owners)
            pending = pending - self._sum(part, operation.arrivals)
            nbytes = nbytes - self._sum(part, operation.nbytes)
            completes |= (pending == 0) & (nbytes == 0)
        return np.asarray(completes | (barrier.phase % 2 != parity))

    def test(self, step: Step, target: Target, parity: Array) -> Array:
        """Whether the phase with this parity is over: that is, whether the current phase has the other parity."""
        barrier = target.barrier
        self.land(step, barrier, any_along(target.lanes & (barrier.phase % 2 == parity), 1)[:, None])
        is_over = np.asarray(barrier.phase % 2 != parity)
        passing, failing = split(target.lanes, is_over)
        for key, lanes in list(self.failed_tests.items()):
            if (others := split(lanes, target.lanes)[1]) is None:
                del self.failed_tests[key]
            else:
                self.failed_tests[key] = others
        if failing is not None:
            self.failed_tests[step.op, barrier] = failing | self.failed_tests.get((step.op, barrier), NONE)
        step.note(BarrierEvent(BarrierChange.USED, barrier, target.lanes, target.owners))
        if passing is not None:
            step.note(BarrierEvent(BarrierChange.PASSED, barrier, passing, target.owners))
            if self._batch.geometry.cluster_blocks > 1:
                self._batch.scheduler.condition(Clusters).on_wait(barrier, passing)
        return is_over

    def land(self, step: Step, barrier: MBarrier, owners: Array) -> None:
        """In the blocks of a (blocks, 1) mask, land copies until the phase completes, oldest first."""
        phase = barrier.phase
        for operation in self._signalling(barrier) if owners.any() else ():
            is_wanted = (owners & (barrier.phase == phase))[operation.owners[:, 0]]
            part = Target(barrier, is_wanted & any_along(operation.lanes, 1)[:, None], operation.owners)
            if not part.lanes.any():
                continue
            assert operation.land
            operation.land(step, part.lanes)
            barrier.pending = barrier.pending - self._sum(part, operation.arrivals)
            barrier.pending_bytes = barrier.pending_bytes - self._sum(part, operation.nbytes)
            if (barrier.pending < 0).any():
                raise self._too_many_arrivals(Step(step.batch, step.frame, operation.op, operation.lanes, []), part)
            self._changed(step, BarrierChange.LANDED, part, operation)
            self._batch.in_flight.end(operation, part.lanes)

    def _signalling(self, barrier: MBarrier) -> list[AsyncOperation]:
        return [operation for operation in self._batch.in_flight.operations if operation.barrier is barrier]

    def _changed(self, step: Step, change: BarrierChange, target: Target, by: AsyncOperation | None = None) -> None:
        barrier = target.barrier
        self._batch.run.memory_changes += 1
        step.note(BarrierEvent(change, barrier, target.lanes, target.owners, by))
        completes = (barrier.pending == 0) & (barrier.pending_bytes == 0) & (self._count(target) > 0)
        if change is not BarrierChange.INITIALISED and completes.any():
            barrier.phase = barrier.phase + completes
            barrier.pending = np.where(completes, barrier.expected, barrier.pending)
            step.note(BarrierEvent(BarrierChange.COMPLETED, barrier, completes, self._batch.rows))

    def _count(self, target: Target, amounts: Array | int = 1) -> Array:
        """(blocks, 1): the sum of what the lanes bring to each block's barrier."""
        by_lane = np.where(target.lanes, amounts, 0).astype(np.int64)
        by_block = by_lane.sum(axis=1, keepdims=True) * (self._batch.shape[1] // by_lane.shape[1])
        return self._sum(target._replace(lanes=by_block != 0), by_block)

    def _sum(self, target: Target, by_block: Array) -> Array:
        """(blocks, 1): what the blocks bring, added up at the block that holds their barrier."""
        rows = self._batch.rows
        by_block = np.broadcast_to(by_block * target.lanes, rows.shape)
        if target.owners is rows:
            return by_block
        return np.bincount(target.owners[:, 0], by_block[:, 0], len(rows)).astype(np.int64)[:, None]


def check_exists(step: Step, target: Target) -> None:
    barrier = target.barrier
    is_intact = barrier.words == _SIGNATURE
    is_live = (barrier.expected > 0) | (barrier.phase > 0) | (barrier.pending > 0)
    if (lanes := target.lanes & ~target.of_owner(is_intact & is_live)).any():
        if (lanes & target.of_owner(is_live)).any():
            problem, help = "which a store or a copy has overwritten", "check the offsets of the tiles beside it"
        else:
            problem = "which is not initialised"
            help = "let one thread call `mbarrier.init`, and then synchronise the block, or the cluster"
        raise faults.fault(step, "bad-mbarrier", lanes, f"uses the mbarrier `{barrier.name}`, {problem}", help)
