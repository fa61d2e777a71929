"""Full vector clocks, for what threads learn at mbarriers and at their cluster's barrier.

A single thread can arrive at those, so a clock has a column for each thread of the cluster. Further columns count
asynchronous operations. Threads that waited at the same barriers have equal clocks, so each clock is kept only once.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpusim.gpus import WARP_SIZE
from gpusim.numerics.formats import Array

NEVER = -1


def widened(table: Array, columns: int) -> Array:
    missing = columns - table.shape[1]
    return np.pad(table, ((0, 0), (0, missing)), constant_values=NEVER) if missing > 0 else table


@dataclass(frozen=True, eq=False)
class Vectors:
    """The clocks of one batch's threads at one moment."""

    table: Array
    """(distinct clocks, columns). Columns that were added later count as NEVER."""
    index: Array
    """(blocks, threads): each thread's row of the table."""
    width: int
    cluster_blocks: int

    @classmethod
    def empty(cls, width: int, cluster_blocks: int) -> Vectors:
        table = np.full((1, width * cluster_blocks), NEVER, np.int32)
        return cls(table, np.zeros((1, 1), np.int32), width, cluster_blocks)

    def at(self, row: Array, thread: Array, column: Array) -> Array:
        """One column of some threads' clocks."""
        rows, threads = self.index.shape
        clock, last = self.index[row if rows > 1 else 0, thread if threads > 1 else 0], self.table.shape[1] - 1
        return np.where(column <= last, self.table[clock, np.minimum(column, last)], NEVER)

    def of_thread(self, row: Array, thread: Array, other: Array) -> Array:
        """The time up to which threads know others of their cluster, numbered from their own block's start."""
        return self.at(row, thread, row % self.cluster_blocks * self.width + other)

    @cached_property
    def latest(self) -> Array:
        """(blocks, threads): the latest time up to which each thread knows any other."""
        return np.asarray(self.table[:, : self.width * self.cluster_blocks].max(axis=1)[self.index])

    @cached_property
    def is_same_within_warps(self) -> bool:
        by_warp = self.index.reshape(-1, min(WARP_SIZE, self.index.shape[1]))
        return bool((by_warp == by_warp[:, :1]).all())

    def known_to_any(self, mask: Array, lanes: int) -> Array:
        """(blocks, groups, columns): for each group of so many consecutive lanes, what any of those in `mask` knows."""
        index = np.where(mask, self.index, NEVER)
        groups = np.broadcast_to(index, (len(index), self.width)).reshape(-1, lanes)
        known = np.full((len(groups), self.table.shape[1]), NEVER, np.int32)
        for clock in np.flatnonzero(np.bincount(index.ravel() + 1)[1:]):
            those = (groups == clock).any(axis=1)
            known[those] = np.maximum(known[those], self.table[clock])
        return known.reshape(len(index), self.width // lanes, -1)

    def joined(self, mask: Array, news: Array, which: Array) -> Vectors:
        """The lanes of `mask` each learn one row of `news`: the one that `which` names."""
        news, news_index = _distinct(news)
        offered = np.where(mask, news_index[which] + 1, 0)
        keys = self.index.astype(np.int64) * (len(news) + 1) + offered
        keys = keys[:1] if (keys == keys[:1]).all() else keys
        pairs, pair_of_lane = np.unique(keys, return_inverse=True)
        old, new = np.divmod(pairs, len(news) + 1)
        columns = max(news.shape[1], self.table.shape[1])
        learnt = np.where(new[:, None] > 0, widened(news, columns)[new - 1], NEVER)
        table, clock_of_pair = _distinct(np.maximum(widened(self.table, columns)[old], learnt))
        index = clock_of_pair[pair_of_lane].reshape(keys.shape)
        return Vectors(table, index[:1] if (index == index[:1]).all() else index, self.width, self.cluster_blocks)

    def shared(self, givers: Array, takers: Array, lanes: int) -> Vectors:
        """Within each group of so many consecutive lanes, the takers learn all that the givers know."""
        if len(self.table) == 1 or (lanes == WARP_SIZE and self.is_same_within_warps):
            return self
        known = self.known_to_any(givers, lanes)
        which = np.arange(known.shape[0] * known.shape[1]).reshape(known.shape[:2]).repeat(lanes, axis=1)
        return self.joined(takers, known.reshape(-1, known.shape[2]), which)


def _distinct(table: Array) -> tuple[Array, Array]:
    """The distinct rows, and for each of the given rows its place among them."""
    places: dict[bytes, int] = {}
    index = np.array([places.setdefault(row.tobytes(), len(places)) for row in table], np.int32)
    return table[np.unique(index, return_index=True)[1]], index
