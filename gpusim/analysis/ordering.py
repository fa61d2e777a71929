"""Happens-before: which accesses by other threads are guaranteed to be finished, as far as each thread knows.

Within a block that is two vector clocks, moved on by `syncwarp` and by barriers. Anything else goes through memory:
an atomic that follows a fence *releases* what came before it, and a later atomic on that word *acquires* it.
Time counts instructions, from the start of the launch.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gpusim.gpus import WARP_SIZE
from gpusim.machine.batch import Batch
from gpusim.machine.lanes import FULL_MASK, any_along, lane_of, to_lanes
from gpusim.machine.memory import Access
from gpusim.machine.observer import Phase
from gpusim.machine.waiting import union
from gpusim.numerics.formats import Array

_NEVER = np.full((1, 1, 1), -1, np.int64)


def pick(table: Array, *indices: Array | int) -> Array:
    """Index an array that may have length 1 along axes where it does not vary."""
    return np.asarray(table[tuple(index if extent > 1 else 0 for index, extent in zip(indices, table.shape))])


@dataclass(frozen=True, eq=False)
class Clocks:
    """What the threads of one batch know at one moment. Arrays are over (blocks, threads, ...)."""

    lanes: Array = field(default_factory=lambda: _NEVER)
    """For each lane of the thread's own warp, the time up to which it is finished."""
    warps: Array = field(default_factory=lambda: _NEVER)
    """The same for each warp of its block."""
    fenced: Array = field(default_factory=lambda: _NEVER)
    """The time up to which the thread's own accesses are behind a fence: for its block, and for the whole GPU."""
    acquired: Array = field(default_factory=lambda: np.zeros((1, 1), np.int64))
    """An index into `Releases.knowledge`."""

    @property
    def same_in_all_blocks(self) -> bool:
        return len(self.lanes) == len(self.warps) == 1 and not self.acquired.any()

    def covers(self, row: Array | int, thread: Array | int, other: Array | int, time: Array | int) -> Array:
        """Whether what thread `other` of the same block did at `time` is finished, for `thread`."""
        same_warp = thread // WARP_SIZE == other // WARP_SIZE
        by_warp_sync = same_warp & (pick(self.lanes, row, thread, other % WARP_SIZE) >= time)
        return np.asarray(
            (thread == other) | by_warp_sync | (pick(self.warps, row, thread, other // WARP_SIZE) >= time)
        )


class _Release(NamedTuple):
    position: int
    row: int
    thread: int
    time: int
    clocks: Clocks


@dataclass
class _Chain:
    """The releases on one word, in order."""

    by_block: dict[int, list[_Release]] = field(default_factory=lambda: defaultdict(list))
    length: int = 0
    knowledge: int = 0


Word = tuple[int, int]
"""(block or -1 for global memory, address)"""


class Releases:
    """Every release of a launch. What a thread has acquired is, for some words, a number of their first releases."""

    def __init__(self) -> None:
        self.chains: dict[Word, _Chain] = {}
        self.knowledge: list[dict[Word, int]] = [{}]

    def join(self, known: list[int]) -> int:
        distinct = set(known) - {0}
        if len(distinct) <= 1:
            return max(known)
        joined: dict[Word, int] = {}
        for index in distinct:
            joined |= {word: n for word, n in self.knowledge[index].items() if n > joined.get(word, 0)}
        self.knowledge.append(joined)
        return len(self.knowledge) - 1

    def release(self, word: Word, block: int, release: _Release, known: int) -> None:
        chain = self.chains.setdefault(word, _Chain())
        chain.by_block[block].append(release._replace(position=chain.length))
        chain.length += 1
        self.knowledge.append(self.knowledge[self.join([known, chain.knowledge])] | {word: chain.length})
        chain.knowledge = len(self.knowledge) - 1

    def covers(self, known: int, same_block: bool, block: int, thread: int, time: int) -> bool:
        """Whether what a thread did at `time` was released, and is part of `known`."""
        for word, count in self.knowledge[known].items():
            for release in reversed(self.chains[word].by_block.get(block, ())):
                if release.position < count and release.time >= time:
                    clocks, itself = release.clocks, release.thread == thread and release.time == time
                    fenced = pick(clocks.fenced, release.row, thread, 0 if same_block else 1) >= time
                    if itself or (fenced and clocks.covers(release.row, release.thread, thread, time)):
                        return True
        return False


class Ordering:
    """Keeps one batch's clocks up to date."""

    def __init__(self, batch: Batch, releases: Releases) -> None:
        self.batch, self.releases, self.now = batch, releases, Clocks()

    def sync_warp(self, mask: Array, members: Array, time: int) -> None:
        geometry, old = self.batch.geometry, self.now.lanes
        if (members == FULL_MASK).all():
            lanes = np.full((1, 1, 1), time)
        else:
            named = members[..., None] >> np.arange(WARP_SIZE) & 1 == 1
            lanes = np.where(named, time, old)
            for lane in range(WARP_SIZE if old.shape[2] > 1 else 0):  # and whatever the named lanes knew
                theirs = to_lanes(geometry.by_warp(old)[:, :, lane])
                lanes = np.maximum(lanes, np.where(named[..., lane, None], theirs, -1))
        self.now = replace(
            self.now, lanes=np.where(mask[..., None], lanes, old), acquired=self._pooled(mask, WARP_SIZE)
        )

    def barrier(self, phase: Phase) -> None:
        geometry, old = self.batch.geometry, self.now.warps
        here = union([arrival.mask for arrival in phase.arrivals])
        known = np.full((1, 1, 1), self.batch.run.time - 1)
        if not phase.whole_blocks:  # Only the warps that came, up to when they came; and whatever they knew.
            known = np.where(here[..., None], old, -1).max(axis=1, keepdims=True)
            for arrival in phase.arrivals:
                came = any_along(geometry.by_warp(arrival.mask), 2)[:, None]
                known = np.maximum(known, np.where(came, arrival.time, -1))
        waited = [arrival.mask for arrival in phase.arrivals if arrival.waits]
        if waited:
            warps = known if phase.whole_batch else np.where(union(waited)[..., None], known, old)
            self.now = replace(self.now, warps=warps, acquired=self._pooled(here, geometry.width))

    def _pooled(self, mask: Array, group: int) -> Array:
        """Lanes that synchronise share what they have acquired."""
        acquired = self.now.acquired
        if not acquired.any():
            return acquired
        groups = np.broadcast_to(np.where(mask, acquired, 0), self.batch.shape).reshape(-1, group)
        pooled = groups.max(axis=1)
        for index in np.flatnonzero(((groups != 0) & (groups != pooled[:, None])).any(axis=1)):
            pooled[index] = self.releases.join(np.unique(groups[index]).tolist())
        return np.where(mask, np.repeat(pooled, group).reshape(self.batch.shape), acquired)

    def fence(self, mask: Array, whole_gpu: bool, time: int) -> None:
        """A fence covers the thread's own accesses, and those that it knows to be finished."""
        geometry, now = self.batch.geometry, self.now
        by_barrier = np.where(mask[..., None], now.warps, -1).max(axis=1)
        by_warp_sync = geometry.by_warp(np.where(mask[..., None], now.lanes, -1)).max(axis=2)
        by_warp_sync = np.broadcast_to(by_warp_sync, (*by_warp_sync.shape[:2], WARP_SIZE)).reshape(-1, geometry.width)
        covered = np.maximum(to_lanes(by_barrier) if by_barrier.shape[1] > 1 else by_barrier, by_warp_sync)
        scopes = np.where([True, whole_gpu], np.where(mask, time, covered)[..., None], -1)
        self.now = replace(now, fenced=np.maximum(now.fenced, scopes))

    def atomic(self, access: Access, reads: bool, writes: Array, time: int) -> None:
        """`writes` has the lanes that store; a compare-and-swap that fails does not."""
        batch, releases, now = self.batch, self.releases, self.now
        if not releases.chains and now.fenced is _NEVER:
            return
        shared = access.allocation.space == "shared"
        address = np.broadcast_to(access.offset + access.allocation.address, batch.shape)
        acquired = np.broadcast_to(now.acquired, batch.shape).copy()
        releasing = np.broadcast_to(access.mask & writes & (now.fenced.max(axis=(1, 2)) >= 0)[:, None], batch.shape)
        for row, thread in np.argwhere(releasing).tolist():
            word, known = (batch.blocks[row] if shared else -1, int(address[row, thread])), int(acquired[row, thread])
            if reads and word in releases.chains:
                acquired[row, thread] = releases.join([known, releases.chains[word].knowledge])
            releases.release(word, batch.blocks[row], _Release(0, row, thread, time, now), known)

        # Lanes that only read are mostly spinning, all alike, so each distinct case is worked out once.
        reading = access.mask & ~releasing & reads
        while reading.any():
            row, thread = divmod(int(reading.argmax()), batch.shape[1])
            known, alike = int(acquired[row, thread]), reading & (address == address[row, thread])
            alike &= (batch.rows == row) | (not shared)
            if chain := releases.chains.get((batch.blocks[row] if shared else -1, int(lane_of(address, row, thread)))):
                alike &= acquired == known
                acquired[alike] = releases.join([known, chain.knowledge])
            else:
                alike |= ~np.isin(address, [word for _, word in releases.chains])
            reading &= ~alike
        self.now = replace(now, acquired=acquired)
