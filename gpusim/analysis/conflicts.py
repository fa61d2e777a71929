"""Finds the races in a log of accesses to one array.

The writes to suspect cells are sorted by cell and by time. Happens-before is transitive, so it is enough to compare
each access with the plain writes just before and after it. Atomics need not be ordered among themselves, so a plain
read is also compared with every atomic between those two.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpusim.analysis.access_log import LoggedAccess
from gpusim.analysis.asynchrony import AsyncRules
from gpusim.analysis.clocks import groups_of_equal
from gpusim.analysis.releases import EMPTY
from gpusim.analysis.touches import Suspects, Touches
from gpusim.gpus import WARP_SIZE
from gpusim.machine.decode import Op
from gpusim.numerics.formats import Array

_CHUNK = 1 << 16
"""Pairs are compared this many at a time, which bounds the memory that it takes."""
_FIRST_SEARCH = 256
_SPARE_PAIRS, _PAIRS_PER_WRITE = 1 << 21, 4
"""Beyond these, a read is compared only with the first and last atomics of a long row of them."""


class Race(NamedTuple):
    """Pairs of accesses that nothing orders. The first of each pair happened to come first in this run."""

    first: Touches
    second: Touches


class Rule(NamedTuple):
    """Which pairs of accesses a search looks at."""

    is_atomic: Callable[[LoggedAccess], bool]
    """Two accesses of which this holds need no order."""
    only_between_blocks: bool = False
    only_between_clusters: bool = False
    only_with_reads: bool = False


class _Writes:
    """The writes to suspect cells, sorted by cell and then by time. Here a write goes by its position in that order."""

    def __init__(
        self, touches: Touches, stored: Array, entry_is_atomic: Array, entry_is_swap: Array, entry_is_apart: Array
    ) -> None:
        self._entry_is_apart = entry_is_apart
        order = np.argsort(touches.cell, kind="stable")
        self.touches, stored = touches.only(order), stored[order]
        self.count, self._entry_is_swap = len(order), entry_is_swap
        self.is_atomic = entry_is_atomic[self.touches.entry]

        cell, position = self.touches.cell, np.arange(self.count, dtype=np.int32)
        self.streak = np.cumsum(np.r_[True, (cell[1:] != cell[:-1]) | (stored[1:] != stored[:-1])])
        """Numbers each streak of writes that store the same value in one cell. Within one, order does not matter."""
        self.plain_before = np.r_[-1, np.maximum.accumulate(np.where(self.is_atomic, -1, position))]
        """For each position, and for the end, the last write before it that is not atomic; -1 if there is none."""
        backwards = np.where(self.is_atomic, self.count, position)[::-1]
        self.plain_from = np.r_[np.minimum.accumulate(backwards)[::-1], self.count]
        """Likewise the first at or after it; `count` if there is none."""

    def conflicting(self, touches: Touches, positions: Array) -> Array:
        """The indices i at which the write at `positions[i]` is to the cell of `touches[i]`, by another thread."""
        writes, there = self.touches, np.clip(positions, 0, self.count - 1)
        same_cell = (positions == there) & (writes.cell[there] == touches.cell)
        return np.flatnonzero(
            same_cell & ((writes.thread[there] != touches.thread) | self._either_apart(touches, there))
        )

    def _either_apart(self, touches: Touches, positions: Array) -> Array | bool:
        is_apart = self._entry_is_apart
        return bool(is_apart.any()) and is_apart[touches.entry] | is_apart[self.touches.entry[positions]]

    @cached_property
    def _members(self) -> tuple[Array, Array]:
        """Each streak's threads, and the entry from which on each thread is excused."""
        keys, first = np.unique(self.streak << 32 | self.touches.thread, return_index=True)
        entry = self.touches.entry[first]
        return keys, np.where(self._entry_is_swap[entry], -1, entry)

    def excuses(self, reads: Touches, positions: Array) -> Array:
        """A read cannot be harmed by a streak that its own thread is part of.

        Either the thread has already stored that same value, or the read is the first guess for its compare-and-swap.
        """
        every_write_differs = self.streak[-1] == self.count
        if not len(positions) or every_write_differs:
            return np.zeros(len(positions), bool)
        (keys, since), key = self._members, self.streak[positions] << 32 | reads.thread
        at = np.minimum(keys.searchsorted(key), len(keys) - 1)
        return np.asarray(
            (keys[at] == key) & (since[at] < reads.entry) & np.logical_not(self._either_apart(reads, positions))
        )


class RaceFinder:
    """Judges one array's log by one rule."""

    def __init__(
        self, log: list[LoggedAccess], suspects: Suspects, rule: Rule, async_rules: AsyncRules, space: str
    ) -> None:
        self._log, self._suspects, self._rule, self._async_rules, self._space = log, suspects, rule, async_rules, space
        self._graph, self._width = async_rules.graph, async_rules.geometry.width
        self._cluster_width = self._width * async_rules.geometry.cluster_blocks
        self.is_complete = True
        self.unfenced: list[Race] = []
        """Pairs that are in order, but have no proxy fence between them."""
        self._is_apart = np.array([entry.is_apart for entry in log])
        self._is_atomic = np.array([rule.is_atomic(entry) for entry in log])
        self._times = np.array([entry.time for entry in log])
        # Mostly all threads know the same. Then two numbers stand for an entry's clocks; otherwise they are -2.
        self._warp_known, self._block_known = np.array(
            [(e.clocks.lanes.item(), e.clocks.warps.item()) if e.clocks.same_in_all_threads else (-2, -2) for e in log]
        ).T

    def races(self, judged_until: int, settled: set[Op]) -> Iterator[Race]:
        """Accesses up to the time `judged_until` have been compared with each other already.

        `settled` has the instructions that have been seen to race often enough. The caller may add to it meanwhile.
        """
        self._judged_until, self._settled = judged_until, settled
        for entries in self._suspects.slabs():
            yield from self._among(entries)

    def _among(self, entries: list[int]) -> Iterator[Race]:
        log = self._log
        stores = [self._suspects.stores(index) for index in entries if log[index].writes]
        if not any(len(touches.cell) for touches, _ in stores):
            return
        touches, stored = zip(*stores)
        is_swap = np.array([entry.is_compare_and_swap for entry in log])
        writes = _Writes(
            Touches.joined(list(touches)), np.concatenate(stored), self._is_atomic, is_swap, self._is_apart
        )
        del stores, touches, stored
        if not self._rule.only_with_reads:
            yield from self._between_writes(writes)
        keys = writes.touches.cell * len(log) + writes.touches.entry
        self._spare_pairs = _SPARE_PAIRS + _PAIRS_PER_WRITE * writes.count
        for reads in self._reads(entries):
            next_write = keys.searchsorted(reads.cell * len(log) + reads.entry)
            before, after = writes.plain_before[next_write], writes.plain_from[next_write]
            yield from self._with_reads(writes, reads, before)
            yield from self._with_reads(writes, reads, after)
            if writes.is_atomic.any():
                yield from self._with_atomics(writes, reads, before + 1, after)

    def _reads(self, entries: list[int]) -> Iterator[Touches]:
        parts, count = [], 0
        for index in entries:
            if not self._log[index].writes and self._log[index].op not in self._settled:
                parts.append(self._suspects.loads(index))
                count += len(parts[-1].cell)
                if count >= _CHUNK:
                    yield Touches.joined(parts)
                    parts, count = [], 0
        if count:
            yield Touches.joined(parts)

    def _between_writes(self, writes: _Writes) -> Iterator[Race]:
        """Compare each write with the last plain store before it, and with one more neighbour.

        For an atomic that is the next plain store, since atomics are not ordered among themselves. For a plain store
        it is the start of the streak before, since the store may be ordered after only some of several equal ones.
        """
        streak_start = np.searchsorted(writes.streak, writes.streak)
        last_plain = writes.plain_before[:-1]
        other = np.where(writes.is_atomic, writes.plain_from[1:], streak_start[streak_start - 1])
        for neighbour in (last_plain, np.where(other == last_plain, -1, other)):
            these = writes.conflicting(writes.touches, neighbour)
            if not (self._rule.only_between_blocks or self._rule.only_between_clusters):
                these = these[writes.streak[these] != writes.streak[neighbour[these]]]
            for start in range(0, len(these), _CHUNK):
                one = these[start : start + _CHUNK]
                earlier, later = np.minimum(one, neighbour[one]), np.maximum(one, neighbour[one])
                first, second = writes.touches.only(earlier), writes.touches.only(later)
                for pairs in self._unordered(first, second):
                    yield Race(first.only(pairs), second.only(pairs))

    def _with_reads(self, writes: _Writes, reads: Touches, positions: Array) -> Iterator[Race]:
        """Compare each read with the write at its item of `positions`."""
        these = writes.conflicting(reads, positions)
        write_came_first = writes.touches.entry[positions[these]] < reads.entry[these]
        for some, is_after in ((these[write_came_first], True), (these[~write_came_first], False)):
            read, at = reads.only(some), positions[some]
            first, second = (writes.touches.only(at), read) if is_after else (read, writes.touches.only(at))
            for pairs in self._unordered(first, second):
                if len(pairs := pairs[~writes.excuses(read.only(pairs), at[pairs])]):
                    yield Race(first.only(pairs), second.only(pairs))

    def _with_atomics(self, writes: _Writes, reads: Touches, start: Array, stop: Array) -> Iterator[Race]:
        """Compare each plain read with the atomics on its cell, among the positions from `start` to before `stop`."""
        start = np.maximum(start, writes.touches.cell.searchsorted(reads.cell))
        stop = np.minimum(stop, writes.touches.cell.searchsorted(reads.cell, "right"))
        these = np.flatnonzero((start < stop) & ~self._is_atomic[reads.entry])
        is_one_streak = writes.streak[start[these]] == writes.streak[stop[these] - 1]
        these = these[~(is_one_streak & writes.excuses(reads.only(these), start[these]))]
        reads, start, stop = reads.only(these), start[these], stop[these]
        ends = np.cumsum(stop - start)
        if (total := int(ends[-1]) if len(ends) else 0) > self._spare_pairs:
            self.is_complete = False
            yield from self._with_reads(writes, reads, start)
            yield from self._with_reads(writes, reads, stop - 1)
            return
        self._spare_pairs -= total
        for first in range(0, total, _CHUNK):
            pair = np.arange(first, min(first + _CHUNK, total))
            read = ends.searchsorted(pair, "right")
            yield from self._with_reads(writes, reads.only(read), stop[read] - (ends[read] - pair))

    def _unordered(self, first: Touches, second: Touches) -> Iterator[Array]:
        """The indices of the pairs in which `first` does not happen before `second`."""
        width, time = self._width, self._times[first.entry]
        same_block = first.thread // width == second.thread // width
        same_warp = first.thread // WARP_SIZE == second.thread // WARP_SIZE
        fine = (self._block_known[second.entry] >= time) | (same_warp & (self._warp_known[second.entry] >= time))
        same_cluster = first.thread // self._cluster_width == second.thread // self._cluster_width
        is_exempt = (same_block & self._rule.only_between_blocks) | (same_cluster & self._rule.only_between_clusters)
        is_exempt |= self._times[second.entry] <= self._judged_until
        fine = (same_block & fine) | is_exempt
        if self._is_apart.any():
            either_apart = self._is_apart[first.entry] | self._is_apart[second.entry]
            yield from self._unordered_apart(first, second, np.flatnonzero(either_apart & ~is_exempt))
            fine |= either_apart
        irregular = np.flatnonzero(same_cluster & ~fine & (self._block_known[second.entry] == -2))
        for group in groups_of_equal(second.entry[irregular]):
            pairs = irregular[group]
            entry = self._log[second.entry[pairs[0]]]
            block, thread = np.divmod(second.thread[pairs], width)
            fine[pairs] = entry.clocks.knows(
                block - entry.blocks.start, thread, first.thread[pairs] - block * width, time[pairs]
            )
        if len(pairs := np.flatnonzero(~fine & (second.acquired == EMPTY))):
            yield pairs
        # What no barrier orders may still be ordered by a release. A search that fails is slow, so begin with few.
        left, count = np.flatnonzero(~fine & (second.acquired != EMPTY)), _FIRST_SEARCH
        while len(left) and self._graph:
            if self._settled:
                is_settled = np.array([entry.op in self._settled for entry in self._log])
                left = left[~(is_settled[first.entry[left]] & is_settled[second.entry[left]])]
            pairs, left, count = left[:count], left[count:], 8 * count
            if len(pairs := pairs[~self._graph.orders(second.acquired[pairs], first.thread[pairs], time[pairs])]):
                yield pairs

    def _unordered_apart(self, first: Touches, second: Touches, these: Array) -> Iterator[Array]:
        for group in groups_of_equal(first.entry[these].astype(np.int64) * len(self._log) + second.entry[these]):
            pairs = these[group]
            one, other = self._log[first.entry[pairs[0]]], self._log[second.entry[pairs[0]]]
            earlier, later, acquired = first.thread[pairs], second.thread[pairs], second.acquired[pairs]
            in_order, unfenced = self._async_rules.judge(one, earlier, other, later, acquired, self._space)
            if unfenced.any():
                self.unfenced.append(Race(first.only(pairs[unfenced]), second.only(pairs[unfenced])))
            if not in_order.all():
                yield pairs[~in_order]
