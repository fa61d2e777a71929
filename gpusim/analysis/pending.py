"""What one block is waiting for at a point of its run: its mbarriers, and its copies and MMAs in flight.

The machine changes these in place, so a recording keeps descriptions of them.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpusim.machine.batch import Batch
from gpusim.machine.decode import Op
from gpusim.machine.in_flight import AsyncOperation
from gpusim.machine.lanes import row_of
from gpusim.machine.mbarriers import MBarrier
from gpusim.machine.memory import Access, Region
from gpusim.machine.observer import BarrierChange, Step
from gpusim.numerics.formats import Array


class BarrierState(NamedTuple):
    name: str
    region: Region
    phase: int
    expected: int
    """The arrivals that each phase needs; 0 if it is not initialised."""
    pending: int
    pending_bytes: int
    rank: int | None = None
    """If it is in another block of the cluster, that block's rank."""


class BarrierUse(NamedTuple):
    """One thing that an instruction does to an mbarrier."""

    change: BarrierChange
    barrier: BarrierState | None
    """As it is after the instruction. None for the cluster's barrier."""
    lanes: Array


class Extent(NamedTuple):
    """The first and the last byte that something touches in one array."""

    region: Region
    first: int
    last: int


class Transfer(NamedTuple):
    """An asynchronous copy or MMA, or one group's `cp.async`s to one array."""

    op: Op | None
    """None for `cp.async`."""
    nbytes: int
    """How many it writes."""
    sources: tuple[Extent, ...]
    targets: tuple[Extent, ...]
    barrier: str = ""
    """The mbarrier that it will signal."""
    rank: int | None = None
    """If it goes to another block of the cluster, that block's rank."""
    sender: int | None = None
    """If it comes from another block, that one's rank."""


class Pending(NamedTuple):
    barriers: tuple[BarrierState, ...] = ()
    transfers: tuple[Transfer, ...] = ()
    """Oldest first."""


NOTHING_PENDING = Pending()


class PendingWatcher:
    """Describes the mbarriers and transfers of the block in one row of a batch."""

    def __init__(self, batch: Batch, row: int) -> None:
        self._batch, self._row = batch, row
        self._transfers: dict[tuple[object, int], Transfer] = {}
        self._pending: Pending | None = NOTHING_PENDING
        self._copies: tuple[int, int] = 0, 0

    def follow(self, step: Step) -> None:
        """Call this at every step of the batch, since a neighbour can arrive at this block's barriers."""
        copies = id(self._batch.copies), len(self._batch.copies)
        if step.barrier_events or step.issued or step.awaited or copies != self._copies:
            self._pending, self._copies = None, copies

    @property
    def now(self) -> Pending:
        if self._pending is None:
            states = (self._state(barrier, self._row) for barrier in self._batch.mbarriers.barriers.values())
            transfers = [each for operation in self._batch.in_flight.operations for each in self.transfers(operation)]
            self._pending = Pending(
                tuple(state for state in states if state.expected), (*self._small_copies(), *transfers)
            )
        return self._pending

    def _rank(self, row: int) -> int | None:
        return None if row == self._row else row % self._batch.geometry.cluster_blocks

    def _state(self, barrier: MBarrier, row: int) -> BarrierState:
        counts = barrier.phase, barrier.expected, barrier.pending, barrier.pending_bytes
        phase, expected, pending, nbytes = (int(each[row, 0]) for each in counts)
        view = barrier.region.view_at(barrier.offset)
        # One barrier of a library's type counts as an array of its bytes or words.
        is_whole = barrier.region.nbytes - view.offset == 8
        return BarrierState(
            view.name if is_whole else barrier.name, barrier.region, phase, expected, pending, nbytes, self._rank(row)
        )

    def uses(self, step: Step) -> tuple[BarrierUse, ...]:
        """What the block's lanes do to barriers in one step."""
        found = []
        for change, barrier, lanes, owners, _ in step.barrier_events:
            if (mine := row_of(lanes, self._row)[None]).any():
                state = self._state(barrier, int(row_of(owners, self._row)[0])) if barrier else None
                found.append(BarrierUse(change, state, mine))
        return tuple(found)

    def transfers(self, operation: AsyncOperation) -> list[Transfer]:
        """The parts of an operation that this block has issued, or that will land in it."""
        size, found = self._batch.geometry.cluster_blocks, []
        first = self._row - self._row % size
        for row in range(first, first + size):
            owner = row if operation.barrier is None else int(row_of(operation.owners, row)[0])
            if self._row in (row, owner) and row_of(operation.lanes, row).any():
                if (operation, row) not in self._transfers:
                    barrier = self._state(operation.barrier, owner).name if operation.barrier else ""
                    parts = self._parts(operation.accesses, row)
                    self._transfers[operation, row] = Transfer(
                        operation.op, *parts, barrier, self._rank(owner), self._rank(row)
                    )
                found.append(self._transfers[operation, row])
        return found

    def _small_copies(self) -> list[Transfer]:
        """Those of `cp.async`, with the ones to the same array in the same group taken together."""
        groups: dict[tuple[Region, int], list[Access]] = {}
        for copy in self._batch.copies:
            if row_of(copy.store.mask, self._row).any():
                groups.setdefault((copy.store.region, int(row_of(copy.group, self._row).max())), []).append(copy.store)
        return [Transfer(None, *self._parts(stores, self._row)) for stores in groups.values()]

    def _parts(self, accesses: list[Access], row: int) -> tuple[int, tuple[Extent, ...], tuple[Extent, ...]]:
        stores = [access for access in accesses if access.kind != "load"]
        loads = [load for store in stores for load in store.copied_from or ()] or [
            a for a in accesses if a.kind == "load"
        ]
        width = self._batch.geometry.width
        nbytes = sum(store.size * np.count_nonzero(np.broadcast_to(row_of(store.mask, row), width)) for store in stores)
        return int(nbytes), extents(loads, row), extents(stores, row)


def extents(accesses: Iterable[Access], row: int = 0) -> tuple[Extent, ...]:
    found: dict[Region, Extent] = {}
    for access in accesses:
        offsets, mask = np.broadcast_arrays(row_of(access.offset, row), row_of(access.mask, row))
        if len(offsets := offsets[mask]):
            first, last = int(offsets.min()), int(offsets.max()) + access.size - 1
            known = found.get(access.region, Extent(access.region, first, last))
            found[access.region] = Extent(access.region, min(first, known.first), max(last, known.last))
    return tuple(found.values())
