"""The happens-before relation: which accesses by other threads are sure to have finished before a thread's own.

Time counts instructions from the start of the launch. "Thread A knows B up to time t" means that everything B did
up to t happens before whatever A does next. A thread gains such knowledge in three ways:

- A warp-wide sync tells each lane about the other lanes. That is a vector clock with an entry for each lane.
- A barrier tells each thread about the other warps. That is a vector clock with an entry for each warp.
- Anything else goes through memory. An atomic that follows a fence *releases* what its thread knows, and a later
  atomic on the same word *acquires* it. A grid has too many threads for a vector clock, so see `ReleaseLog`.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gpusim.gpus import WARP_SIZE
from gpusim.machine.batch import Batch
from gpusim.machine.lanes import FULL_MASK, any_along, to_lanes, union
from gpusim.machine.memory import Access
from gpusim.machine.observer import Phase
from gpusim.numerics.formats import Array

_NEVER = np.full((1, 1, 1), -1, np.int64)
_BLOCK_SCOPE, _GPU_SCOPE = 0, 1
_NOTHING_ACQUIRED = 0
_GLOBAL = -1


def pick(table: Array, *indices: Array | int) -> Array:
    """Index an array that may have length 1 along axes where it does not vary."""
    return np.asarray(table[tuple(index if extent > 1 else 0 for index, extent in zip(indices, table.shape))])


@dataclass(frozen=True, eq=False)
class Clocks:
    """What each thread of one batch knows at one moment. It never changes, so a logged access can keep it."""

    lanes: Array = field(default_factory=lambda: _NEVER)
    """(blocks, threads, 32): the time up to which the thread knows each lane of its own warp."""
    warps: Array = field(default_factory=lambda: _NEVER)
    """(blocks, threads, warps): the time up to which it knows each warp of its own block."""
    fenced: Array = field(default_factory=lambda: _NEVER)
    """(blocks, threads, 2): the time up to which a fence covers its accesses, at block scope and at GPU scope."""
    acquired: Array = field(default_factory=lambda: np.full((1, 1), _NOTHING_ACQUIRED, np.int64))
    """(blocks, threads): the releases that it has acquired, as the number of a set in the `ReleaseLog`."""

    @property
    def same_in_all_blocks(self) -> bool:
        return len(self.lanes) == len(self.warps) == 1 and not self.acquired.any()

    def knows(self, row: Array | int, thread: Array | int, other: Array | int, time: Array | int) -> Array:
        """Whether syncs and barriers put what `other` did at `time` before `thread`. Both are in the block at `row`."""
        same_warp = thread // WARP_SIZE == other // WARP_SIZE
        by_warp_sync = same_warp & (pick(self.lanes, row, thread, other % WARP_SIZE) >= time)
        by_barrier = pick(self.warps, row, thread, other // WARP_SIZE) >= time
        return np.asarray((thread == other) | by_warp_sync | by_barrier)


class Word(NamedTuple):
    """A word of memory that atomics act on."""

    block: int
    """For shared memory, whose it is; otherwise _GLOBAL."""
    address: int


class _Release(NamedTuple):
    """One thread's releasing atomic, with what that thread knew then."""

    number: int
    """Among the releases on its word."""
    row: int
    thread: int
    time: int
    clocks: Clocks


@dataclass
class _ReleaseSequence:
    """The releases on one word, in the order in which they happened."""

    by_block: dict[int, list[_Release]] = field(default_factory=lambda: defaultdict(list))
    length: int = 0
    acquirable: int = _NOTHING_ACQUIRED
    """The set that an atomic on this word now acquires: all these releases, and all that their threads had acquired."""


class ReleaseLog:
    """Every release of a launch, and the sets of them that threads have acquired.

    To acquire a release is to acquire the earlier ones on its word too. So a set is just a count for each word.
    Sets go by number, so that an array can say which set each lane has.
    """

    def __init__(self) -> None:
        self.sequences: dict[Word, _ReleaseSequence] = {}
        self._sets: list[dict[Word, int]] = [{}]

    def union(self, sets: list[int]) -> int:
        distinct = set(sets) - {_NOTHING_ACQUIRED}
        if len(distinct) <= 1:
            return max(sets)
        counts: dict[Word, int] = {}
        for number in distinct:
            counts |= {word: count for word, count in self._sets[number].items() if count > counts.get(word, 0)}
        return self._new_set(counts)

    def _new_set(self, counts: dict[Word, int]) -> int:
        self._sets.append(counts)
        return len(self._sets) - 1

    def acquire(self, word: Word, acquired: int) -> int:
        """The set that a thread has after an atomic on `word`, if it had `acquired` before."""
        sequence = self.sequences.get(word)
        return self.union([acquired, sequence.acquirable]) if sequence else acquired

    def release(self, word: Word, block: int, row: int, thread: int, time: int, clocks: Clocks, acquired: int) -> None:
        sequence = self.sequences.setdefault(word, _ReleaseSequence())
        sequence.by_block[block].append(_Release(sequence.length, row, thread, time, clocks))
        sequence.length += 1
        passed_on = self._sets[self.union([acquired, sequence.acquirable])]
        sequence.acquirable = self._new_set(passed_on | {word: sequence.length})

    def orders(self, acquired: int, same_block: bool, block: int, thread: int, time: int) -> bool:
        """Whether some release in the set `acquired` comes after what `thread` of `block` did at `time`."""
        scope = _BLOCK_SCOPE if same_block else _GPU_SCOPE
        for word, count in self._sets[acquired].items():
            for release in reversed(self.sequences[word].by_block.get(block, ())):
                if release.number >= count or release.time < time:
                    continue
                is_that_access = release.thread == thread and release.time == time
                is_fenced = pick(release.clocks.fenced, release.row, thread, scope) >= time
                if is_that_access or (is_fenced and release.clocks.knows(release.row, release.thread, thread, time)):
                    return True
        return False


class Ordering:
    """Keeps one batch's clocks up to date, with a method for each kind of synchronisation."""

    def __init__(self, batch: Batch, releases: ReleaseLog) -> None:
        self.batch, self.releases = batch, releases
        self.now = Clocks()

    def sync_warp(self, mask: Array, members: Array, time: int) -> None:
        """Each lane of `mask` now knows the lanes in its member mask, and whatever those knew."""
        geometry, before = self.batch.geometry, self.now.lanes
        if (members == FULL_MASK).all():
            after = np.full((1, 1, 1), time)
        else:
            is_member = members[..., None] >> np.arange(WARP_SIZE) & 1 == 1
            after = np.where(is_member, time, before)
            if before.shape[2] > 1:  # Otherwise each lane knew all the others alike, and has nothing to pass on.
                for lane in range(WARP_SIZE):
                    known_to_that_lane = to_lanes(geometry.by_warp(before)[:, :, lane])
                    after = np.maximum(after, np.where(is_member[..., lane, None], known_to_that_lane, -1))
        lanes = np.where(mask[..., None], after, before)
        self.now = replace(self.now, lanes=lanes, acquired=self._share_acquired(mask, WARP_SIZE))

    def barrier(self, phase: Phase) -> None:
        """Those that waited now know everyone that arrived. A thread that only arrives learns nothing."""
        waited = [arrival.mask for arrival in phase.arrivals if arrival.waits]
        if not waited:
            return
        geometry, before = self.batch.geometry, self.now.warps
        arrived = union([arrival.mask for arrival in phase.arrivals])
        if phase.whole_blocks:
            learnt = np.full((1, 1, 1), self.batch.run.time - 1)
        else:  # A counted barrier tells only of the warps that came, up to when they came, and of what they knew.
            learnt = np.where(arrived[..., None], before, -1).max(axis=1, keepdims=True)
            for arrival in phase.arrivals:
                warps_that_came = any_along(geometry.by_warp(arrival.mask), 2)[:, None]
                learnt = np.maximum(learnt, np.where(warps_that_came, arrival.time, -1))
        warps = learnt if phase.whole_batch else np.where(union(waited)[..., None], learnt, before)
        self.now = replace(self.now, warps=warps, acquired=self._share_acquired(arrived, geometry.width))

    def _share_acquired(self, mask: Array, width: int) -> Array:
        """Lanes that synchronise, within each run of `width` lanes, all get the union of what they have acquired."""
        acquired = self.now.acquired
        if not acquired.any():
            return acquired
        offered = np.broadcast_to(np.where(mask, acquired, _NOTHING_ACQUIRED), self.batch.shape).reshape(-1, width)
        shared = offered.max(axis=1)  # right wherever only one set is offered
        several_sets = ((offered != _NOTHING_ACQUIRED) & (offered != shared[:, None])).any(axis=1)
        for index in np.flatnonzero(several_sets):
            shared[index] = self.releases.union(np.unique(offered[index]).tolist())
        return np.where(mask, np.repeat(shared, width).reshape(self.batch.shape), acquired)

    def fence(self, mask: Array, whole_gpu: bool, time: int) -> None:
        """A fence is cumulative: it covers its own thread's accesses, and those of others that the thread knows."""
        geometry, now = self.batch.geometry, self.now
        # For each thread, the latest time up to which any thread that fences knows it.
        by_barrier = np.where(mask[..., None], now.warps, -1).max(axis=1)
        if by_barrier.shape[1] > 1:
            by_barrier = to_lanes(by_barrier)
        by_warp_sync = geometry.by_warp(np.where(mask[..., None], now.lanes, -1)).max(axis=2)
        by_warp_sync = np.broadcast_to(by_warp_sync, (*by_warp_sync.shape[:2], WARP_SIZE)).reshape(-1, geometry.width)
        covered = np.where(mask, time, np.maximum(by_barrier, by_warp_sync))
        in_each_scope = np.where([True, whole_gpu], covered[..., None], -1)
        self.now = replace(now, fenced=np.maximum(now.fenced, in_each_scope))

    def atomic(self, access: Access, acquires: bool, stores: Array, time: int) -> None:
        """`stores` has the lanes that store. A compare-and-swap that fails does not, so it releases nothing."""
        batch, releases, now = self.batch, self.releases, self.now
        if not releases.sequences and now.fenced is _NEVER:  # With no fence so far, atomics order nothing.
            return
        address = np.broadcast_to(access.offset + access.region.address, batch.shape)
        acquired = np.broadcast_to(now.acquired, batch.shape).copy()
        block_has_fenced = (now.fenced.max(axis=(1, 2)) >= 0)[:, None]
        releasing = np.broadcast_to(access.mask & stores & block_has_fenced, batch.shape)
        for row, thread in np.argwhere(releasing).tolist():
            word, before = self._word(access, row, int(address[row, thread])), int(acquired[row, thread])
            if acquires:
                acquired[row, thread] = releases.acquire(word, before)
            releases.release(word, batch.blocks[row], row, thread, time, now, before)
        if acquires:
            self._acquire(access, address, access.mask & ~releasing, acquired)
        self.now = replace(now, acquired=acquired)

    def _acquire(self, access: Access, address: Array, lanes: Array, acquired: Array) -> None:
        """Update `acquired` in place. These lanes are mostly spinning alike, so each distinct case is done once."""
        batch, releases = self.batch, self.releases
        lanes = lanes & np.isin(address, [word.address for word in releases.sequences])
        while lanes.any():
            row, thread = divmod(int(lanes.argmax()), batch.shape[1])
            word, before = self._word(access, row, int(address[row, thread])), int(acquired[row, thread])
            alike = lanes & (address == word.address) & (acquired == before)
            if word.block != _GLOBAL:
                alike &= batch.rows == row
            acquired[alike] = releases.acquire(word, before)
            lanes &= ~alike

    def _word(self, access: Access, row: int, address: int) -> Word:
        return Word(self.batch.blocks[row] if access.region.space == "shared" else _GLOBAL, address)
