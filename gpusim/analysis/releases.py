"""Every release of a launch, and the sets of them that threads have acquired.

A grid has too many threads for a vector clock. So a set of releases is a node of a graph, and goes by its number:

- A *release* stands for itself, for the earlier ones of its release sequence, and for what their threads passed on.
  A release sequence is a store to a word, and the atomics that follow it there.
- A *union* stands for its two parents.

Making a node takes constant time. The graph is searched only for accesses that would otherwise race.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpusim.analysis.clocks import Clocks, groups_of_equal
from gpusim.gpus import WARP_SIZE
from gpusim.numerics.formats import Array

EMPTY = 0
"""The set of no releases."""
_NO_THREAD = -1
_NODE = np.dtype(
    [
        ("sequence", np.int32),  # The first release of its sequence. For a union, itself.
        ("left", np.int32),  # For a release, what its thread passed on.
        ("right", np.int32),  # For a release, the last one before it in its sequence that passed something on.
        ("time", np.int32),
        ("thread", np.int32),  # Numbered through the grid.
        ("own", np.int32),  # The times up to which a fence covers its own thread, its warp and its block.
        ("warp", np.int32),
        ("block", np.int32),
        ("moment", np.int32),
    ]
)


class Moment(NamedTuple):
    """What the lanes of one releasing instruction knew of the other threads of their blocks."""

    clocks: Clocks
    first_block: int
    """Of the batch."""
    fenced: Array | None
    """From `first_thread` on, the time up to which each thread was fenced when it last synchronised."""
    first_thread: int


class ReleaseGraph:
    """All its methods work on arrays, with an item for each lane or for each question."""

    def __init__(self, width: int, cluster_blocks: int) -> None:
        self.nodes = np.zeros(1, _NODE)
        self.nodes["thread"] = self.nodes["time"] = _NO_THREAD
        self.count, self._width = 1, width
        self._cluster_width = width * cluster_blocks
        self.moments: list[Moment] = []
        self.latest: dict[tuple[object, ...], dict[int, int]] = {}
        """For each array and scope, the last release on each word."""
        self._indexes: dict[int, tuple[Array, Array, Array]] = {}

    def add(self, count: int) -> Array:
        """Make nodes, numbered from `self.count` on, and return them to be filled in."""
        if self.count + count > len(self.nodes):
            larger = np.zeros(2 * (self.count + count), _NODE)
            larger[: self.count] = self.nodes[: self.count]
            self.nodes = larger
        self.count += count
        self._indexes.clear()
        return self.nodes[self.count - count : self.count]

    def union(self, a: Array, b: Array) -> Array:
        sequence = self.nodes["sequence"]
        older, newer = np.minimum(a, b), np.maximum(a, b)
        apart = np.flatnonzero((older != EMPTY) & (sequence[older] != sequence[newer]))
        if len(apart):  # A thread that polls acquires the same set again and again.
            is_parent = (self.nodes["left"][newer[apart]] == older[apart]) | (
                self.nodes["right"][newer[apart]] == older[apart]
            )
            apart = apart[~is_parent]
        if len(apart):
            pairs, pair_of_lane = np.unique(older[apart].astype(np.int64) << 32 | newer[apart], return_inverse=True)
            first, new = self.count, self.add(len(pairs))
            new["sequence"], new["thread"] = np.arange(first, self.count), _NO_THREAD
            new["left"], new["right"] = pairs >> 32, pairs & 0xFFFFFFFF
            new["time"] = np.maximum(self.nodes["time"][new["left"]], self.nodes["time"][new["right"]])
            newer[apart] = first + pair_of_lane
        return np.asarray(newer)

    def union_of_rows(self, sets: Array) -> Array:
        newest = sets.max(axis=1)
        if ((sets == EMPTY) | (sets == newest[:, None])).all():
            return np.asarray(newest)
        while (width := sets.shape[1]) > 1:
            half = -(-width // 2)
            sets = self.union(sets[:, :half].ravel(), sets[:, -half:].ravel()).reshape(-1, half)
        return sets[:, 0]

    def orders(self, acquired: Array, thread: Array, time: Array) -> Array:
        """Whether some release in the set `acquired` comes after what `thread`, of the grid, did at `time`."""
        ordered = np.zeros(len(acquired), bool)
        question, node = np.arange(len(acquired)), acquired
        while True:
            # No part of a set is younger than the set, so one that is older than the access is of no use.
            useful = self.nodes["time"][node] >= time[question]
            question, node = question[useful], node[useful]
            if not len(question):
                return ordered
            # Most accesses are released by their own thread, or else by their warp, so try those first.
            for neighbours in dict.fromkeys((1, WARP_SIZE, self._width, self._cluster_width)):
                ask = np.flatnonzero(~ordered[question] & (self.nodes["thread"][node] != _NO_THREAD))
                if len(ask):
                    found = self._sequence_covers(node[ask], thread[question[ask]], time[question[ask]], neighbours)
                    ordered[question[ask[found]]] = True
            question, node = question[~ordered[question]], node[~ordered[question]]
            parents = np.r_[self.nodes["left"][node], self.nodes["right"][node]]
            question, node = np.divmod(np.unique(np.tile(question, 2) * self.count + parents), self.count)

    def passes_on(self, acquired: int, near: int, column: int, level: int) -> bool:
        """Whether some release of a set is by a thread of the cluster of `near`, whose clock had reached a level."""
        nodes, is_in_set, left = self.nodes[: self.count], np.zeros(self.count, bool), {acquired}
        while left := {node for node in left if node != EMPTY and not is_in_set[node]}:
            last = max(left)
            is_member = (nodes["sequence"] == nodes["sequence"][last]) & (np.arange(self.count) <= last)
            is_in_set |= is_member
            left.update(nodes["left"][is_member].tolist(), nodes["right"][is_member].tolist())
        releases = nodes[is_in_set & (nodes["thread"] // self._cluster_width == near // self._cluster_width)]
        for group in groups_of_equal(releases["moment"]):
            moment = self.moments[releases["moment"][group[0]]]
            block, thread = np.divmod(releases["thread"][group], self._width)
            vectors = moment.clocks.vectors
            if vectors and (vectors.at(block - moment.first_block, thread, np.array(column)) >= level).any():
                return True
        return False

    def _key(self, node: Array, thread: Array, neighbours: int) -> Array:
        return np.asarray(self.nodes["sequence"][node].astype(np.int64) << 32 | thread // neighbours)

    def _index(self, neighbours: int) -> tuple[Array, Array, Array]:
        """The releases, sorted by sequence and by thread, warp or block; their keys; and a key for searching them."""
        if neighbours not in self._indexes:
            releases = np.flatnonzero(self.nodes["thread"][: self.count] != _NO_THREAD)
            keys = self._key(releases, self.nodes["thread"][releases], neighbours)
            order = np.argsort(keys, kind="stable")
            releases, keys = releases[order], keys[order]
            self._indexes[neighbours] = releases, keys, keys.searchsorted(keys) * self.count + releases
        return self._indexes[neighbours]

    def _sequence_covers(self, last: Array, thread: Array, time: Array, neighbours: int) -> Array:
        """Go back from `last` through those releases of its sequence that come from the `neighbours` of `thread`."""
        releases, keys, searchable = self._index(neighbours)
        key = self._key(last, thread, neighbours)
        at = searchable.searchsorted(keys.searchsorted(key) * self.count + last, "right") - 1
        covered, left = np.zeros(len(last), bool), np.arange(len(last))
        while True:
            usable = (at >= 0) & (keys[at] == key[left]) & (self.nodes["time"][releases[at]] >= time[left])
            left, at = left[usable], at[usable]
            if not len(left):
                return covered
            covered[left] = found = self._covers(self.nodes[releases[at]], thread[left], time[left])
            left, at = left[~found], at[~found] - 1

    def _covers(self, release: Array, thread: Array, time: Array) -> Array:
        """Whether each release itself comes after an access by a thread of its cluster, with a fence between."""
        is_own = release["thread"] == thread
        covered = is_own & ((release["own"] >= time) | (release["time"] == time))
        others = np.flatnonzero(~is_own)
        for group in groups_of_equal(release["moment"][others]):
            these = others[group]
            by, other, then = release[these], thread[these], time[these]
            moment = self.moments[by["moment"][0]]
            same_warp = by["thread"] // WARP_SIZE == other // WARP_SIZE
            is_fenced = (by["block"] >= then) | (same_warp & (by["warp"] >= then))
            if moment.fenced is not None:
                is_fenced |= moment.fenced[other - moment.first_thread] >= then
            block, releaser = np.divmod(by["thread"], self._width)
            is_known = moment.clocks.knows(block - moment.first_block, releaser, other - block * self._width, then)
            covered[these] = is_fenced & is_known
        return np.asarray(covered)
