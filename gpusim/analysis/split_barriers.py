"""What mbarriers and a cluster's barrier order. At both, to arrive and to wait are separate instructions.

A barrier has a vector clock of its own. An arrival adds what its thread knows; the end of a phase publishes the sum;
and a wait that succeeds learns what is published. The barrier also has a column, which counts the copies that have
landed on it. So a thread knows that a copy is over only if it, or a thread that it knows, waited for that phase.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from gpusim.analysis.asynchrony import End
from gpusim.analysis.releases import EMPTY
from gpusim.analysis.vectors import NEVER, Vectors, widened
from gpusim.gpus import WARP_SIZE, WARPGROUP_SIZE
from gpusim.machine.in_flight import AsyncOperation
from gpusim.machine.lanes import NONE, any_along
from gpusim.machine.mbarriers import MBarrier
from gpusim.machine.memory import Access
from gpusim.machine.observer import BarrierChange, BarrierEvent, Step
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Completion, MemoryOrder, Operation

if TYPE_CHECKING:
    from gpusim.analysis.ordering import Ordering
    from gpusim.machine.decode import Op


@dataclass
class _Knowledge:
    """What one barrier knows, in each block."""

    clock: Array
    """(blocks, columns)"""
    acquired: Array
    """(blocks,): the set of releases through memory that came with it."""


@dataclass
class Initialisation:
    """Who set an mbarrier up, in each block. Arrays are (blocks, 1)."""

    op: Op
    thread: Array
    time: Array
    known_to: dict[int, Array]
    """By the rank of the barrier's block, the lanes that are known to come after it."""


class SplitBarriers:
    """Keeps `ordering.now.vectors` up to date, for one batch."""

    def __init__(self, ordering: Ordering) -> None:
        self._ordering, self._batch = ordering, ordering.batch
        self._width, self._size = self._batch.geometry.width, self._batch.geometry.cluster_blocks
        self._rank = self._batch.rows % self._size
        self._nothing = Vectors.empty(self._width, self._size)
        self._columns: dict[object, int] = {}
        self._column_count = self._width * self._size
        self._gathered: dict[MBarrier | None, _Knowledge] = {}
        self._published: dict[MBarrier | None, _Knowledge] = {}
        self._ends: WeakKeyDictionary[AsyncOperation, tuple[End, End]] = WeakKeyDictionary()
        """Of each operation's reads, and of its writes."""
        self._landings = 0
        self._observed = self._nothing
        """What relaxed waits have seen, for the next fence to acquire."""
        self._fenced_at = self._initialisations_fenced_at = np.full((1, 1), NEVER)
        self.initialisations: dict[MBarrier, Initialisation] = {}

    @property
    def _vectors(self) -> Vectors:
        return self._ordering.now.vectors or self._nothing

    def _learn(self, lanes: Array, news: Array, which: Array) -> None:
        self._ordering.now = replace(self._ordering.now, vectors=self._vectors.joined(lanes, news, which))

    def _column(self, key: object, per_block: int = 1) -> int:
        """The first of the columns that `key` has: so many for each block of the cluster."""
        if key not in self._columns:
            self._columns[key] = self._column_count
            self._column_count += per_block * self._size
        return self._columns[key]

    def _warpgroup_columns(self) -> Array:
        """(blocks, threads): the column that counts how many groups of `wgmma`s each lane's warpgroup has finished."""
        warpgroups = -(-self._width // WARPGROUP_SIZE)
        first = self._column(Completion.MMA_GROUP, warpgroups) + (self._rank if self._size > 1 else 0) * warpgroups
        return np.asarray(first + self._batch.geometry.thread_ids // WARPGROUP_SIZE)

    def end_of(self, access: Access) -> End | None:
        return self._ends_of(access.operation)[access.kind != "load"] if access.operation else None

    def _ends_of(self, operation: AsyncOperation) -> tuple[End, End]:
        if operation not in self._ends:
            if operation.barrier:
                ends = (End(self._column(operation.barrier) + self._compact(operation.owners % self._size)),) * 2
            elif operation.op.effects.completes_by is Completion.MMA_GROUP:
                ends = (End(self._warpgroup_columns(), operation.group + 1),) * 2
            else:
                ends = End(None), End(None)
            self._ends[operation] = ends
        return self._ends[operation]

    def _compact(self, by_block: Array) -> Array:
        return by_block if self._size > 1 else by_block[:1]

    def on_effect(self, step: Step) -> None:
        effects, time = step.op.effects, self._batch.run.time
        if effects.operation is Operation.FENCE_MBARRIER_INIT or (effects.is_fence and effects.releases):
            self._initialisations_fenced_at = np.where(step.mask, time, self._initialisations_fenced_at)
        if effects.is_fence and effects.releases:
            self._fenced_at = np.where(step.mask, time, self._fenced_at)
        if effects.is_fence and effects.acquires and self._observed is not self._nothing:
            self._learn(step.mask, self._observed.table, self._observed.index)
        if effects.awaits is Completion.MMA_GROUP and step.awaited:
            self._learn_of_mmas(step)
        for operation, lanes in step.awaited if effects.awaits is Completion.BULK_GROUP else ():
            for end in self._ends_of(operation)[: 1 if effects.awaits_only_reads else 2]:
                end.reach(lanes, time)
        for event in step.barrier_events:
            self._on_event(step, event)

    def _learn_of_mmas(self, step: Step) -> None:
        """Kernels let one thread report that its warpgroup is done, so one warp's wait counts for all four."""
        done = np.maximum(self._batch.in_flight.groups_awaited(step), 0)
        columns = self._warpgroup_columns()
        keys, which = np.unique(done * self._column_count + columns, return_inverse=True)
        news = np.full((len(keys), self._column_count), NEVER, np.int32)
        news[np.arange(len(keys)), keys % self._column_count] = keys // self._column_count
        self._learn(step.mask, news, which.reshape(np.broadcast_shapes(done.shape, columns.shape)))

    def _knowledge(self, table: dict[MBarrier | None, _Knowledge], barrier: MBarrier | None) -> _Knowledge:
        blocks = self._batch.shape[0]
        if barrier not in table:
            table[barrier] = _Knowledge(np.full((blocks, 0), NEVER, np.int32), np.full(blocks, EMPTY, np.int32))
        table[barrier].clock = widened(table[barrier].clock, self._column_count)
        return table[barrier]

    def _on_event(self, step: Step, event: BarrierEvent) -> None:
        barrier, is_relaxed = event.barrier, step.op.effects.order is MemoryOrder.RELAXED
        blocks = np.broadcast_to(any_along(event.lanes, 1), self._batch.shape[0])
        match event.change:
            case BarrierChange.INITIALISED if barrier:
                self._initialise(step, barrier, event.lanes, blocks[:, None])
            case BarrierChange.ARRIVED:
                self._arrive(event, blocks, is_relaxed)
            case BarrierChange.LANDED if event.operation:
                self._landings += 1
                self._ends_of(event.operation)[0].reach(event.lanes, self._landings)
                owners, column = event.owners[blocks, 0], self._column(barrier)
                self._knowledge(self._gathered, barrier).clock[owners, column + owners % self._size] = self._landings
            case BarrierChange.COMPLETED:
                gathered, published = (self._knowledge(table, barrier) for table in (self._gathered, self._published))
                published.clock[blocks], published.acquired[blocks] = gathered.clock[blocks], gathered.acquired[blocks]
            case BarrierChange.PASSED if barrier in self._published:
                published = self._knowledge(self._published, barrier)
                if is_relaxed:
                    self._observed = self._observed.joined(event.lanes, published.clock, event.owners)
                else:
                    self._learn(event.lanes, published.clock, event.owners)
                if self._ordering.signals:
                    self._ordering.signals.take(event.lanes, published.acquired[event.owners[:, 0]])

    def _arrive(self, event: BarrierEvent, blocks: Array, is_relaxed: bool) -> None:
        """A relaxed arrival releases only what a fence before it has covered."""
        lanes, signals, init_column = event.lanes, self._ordering.signals, self._column(Initialisation)
        known = self._known_to_any(lanes, self._fenced_at if is_relaxed else np.full((1, 1), self._batch.run.time))
        fenced = np.where(lanes, self._initialisations_fenced_at, NEVER).max(axis=1)
        known[self._batch.rows[:, 0], init_column + self._rank[:, 0]] = fenced
        acquired = signals.acquired_by_block(lanes) if signals else None
        gathered = self._knowledge(self._gathered, event.barrier)
        for rank in range(self._size):  # Several blocks of a cluster may arrive at one barrier.
            rows = np.flatnonzero(blocks & (self._rank[:, 0] == rank))
            owners = event.owners[rows, 0]
            gathered.clock[owners] = np.maximum(gathered.clock[owners], known[rows])
            if signals and acquired is not None:
                gathered.acquired[owners] = signals.graph.union(gathered.acquired[owners], acquired[rows])
        self._ordering.renew()

    def _known_to_any(self, lanes: Array, until: Array) -> Array:
        """(blocks, columns): what any of these lanes has done, or knows of, up to a time."""
        geometry, now, rows = self._batch.geometry, self._ordering.now, self._batch.rows
        lanes = lanes & (until > NEVER)
        each = lanes[..., None]
        by_warp_sync = geometry.by_warp(np.where(each, now.lanes, NEVER)).max(axis=2)
        by_barrier = np.where(each, now.warps, NEVER).max(axis=1)[..., None]
        own_block = np.maximum(geometry.by_warp(np.where(lanes, until, NEVER)), np.maximum(by_warp_sync, by_barrier))
        known = widened(self._vectors.known_to_any(lanes, self._width)[:, 0], self._column_count)
        known = np.array(np.broadcast_to(known, (len(rows), self._column_count)))
        columns = self._rank * self._width + geometry.thread_ids
        own_block = np.broadcast_to(own_block, (len(rows), geometry.warps, WARP_SIZE)).reshape(len(rows), -1)
        known[rows, columns] = np.maximum(known[rows, columns], own_block)
        threads = known[:, : self._width * self._size]
        np.minimum(threads, np.where(lanes, until, NEVER).max(axis=1, keepdims=True), out=threads, casting="unsafe")
        return known

    def _initialise(self, step: Step, barrier: MBarrier, lanes: Array, blocks: Array) -> None:
        thread, time = lanes.argmax(axis=1, keepdims=True), np.full((1, 1), self._batch.run.time)
        if last := self.initialisations.get(barrier):
            thread, time = np.where(blocks, thread, last.thread), np.where(blocks, time, last.time)
        thread, time = (np.broadcast_to(x, blocks.shape) for x in (thread, time))
        self.initialisations[barrier] = Initialisation(step.op, thread, time, {})
        for known in (table[barrier] for table in (self._gathered, self._published) if barrier in table):
            known.clock[blocks[:, 0]], known.acquired[blocks[:, 0]] = NEVER, EMPTY

    def unaware_of_initialisation(self, event: BarrierEvent) -> Array:
        """The lanes that use an mbarrier, though nothing orders them after its initialisation."""
        if event.barrier is None or event.change not in (BarrierChange.ARRIVED, BarrierChange.USED):
            return NONE
        init, batch = self.initialisations[event.barrier], self._batch
        rank = NEVER if event.owners is batch.rows else int(event.owners[0, 0])
        lanes = event.lanes & ~init.known_to.get(rank, NONE)
        if not lanes.any():
            return NONE
        init.known_to[rank] = lanes | init.known_to.get(rank, NONE)
        row, thread = np.nonzero(np.broadcast_to(lanes, batch.shape))
        owner, first = event.owners[row, 0], batch.blocks.start * self._width
        time, initialiser = init.time[owner, 0], owner * self._width + init.thread[owner, 0]
        is_fine = self._ordering.viewpoint().knows(first + row * self._width + thread, first + initialiser, time)
        is_fine |= self._vectors.at(row, thread, self._column(Initialisation) + owner % self._size) >= time
        unaware = np.zeros(batch.shape, bool)
        unaware[row, thread] = ~is_fine
        return unaware
