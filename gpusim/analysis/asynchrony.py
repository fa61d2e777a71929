"""When asynchronous accesses, and those through another proxy, are in order with others.

An asynchronous access starts after all that its thread knew when it issued it, but it is no part of that thread. A
later access comes after it only if its own thread knows of its *end*. And a bulk copy or a `wgmma` sees an ordinary
store only if a proxy fence lies on the way from the one to the other (the PTX manual, section 8.9.5).
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpusim.analysis.clocks import Clocks, pick
from gpusim.analysis.releases import EMPTY, ReleaseGraph
from gpusim.machine.lanes import Geometry
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Effects, Proxy

if TYPE_CHECKING:
    from gpusim.analysis.access_log import LoggedAccess

_NOT_YET = 2**31 - 1


@dataclass(eq=False)
class End:
    """How a thread can know that an operation is over: a column of its clock has reached a level.

    Arrays are over the lanes that issued the operation.
    """

    column: Array | None
    """None for the issuing thread's own. The level is then the time at which that thread waited."""
    level: Array = field(default_factory=lambda: np.full((1, 1), _NOT_YET))

    def reach(self, lanes: Array, level: int) -> None:
        levels = np.minimum(self.level, np.where(lanes, level, _NOT_YET))
        self.level = levels[:1] if (levels == levels[:1]).all() else levels

    @property
    def same_in_all_blocks(self) -> bool:
        return len(self.level) == 1 and (self.column is None or len(self.column) == 1)


class Viewpoint(NamedTuple):
    """What the threads of one batch knew at one moment. Its methods number threads through the grid."""

    clocks: Clocks
    acquired: Array
    """(blocks, threads): the set of releases that each had acquired."""
    blocks: range
    time: int
    geometry: Geometry
    graph: ReleaseGraph | None

    def place(self, thread: Array) -> tuple[Array, Array]:
        """Its row, and its number in its block."""
        block, own = np.divmod(thread, self.geometry.width)
        return block - self.blocks.start, own

    def _in_one_cluster(self, thread: Array, other: Array) -> Array:
        lanes = self.geometry.width * self.geometry.cluster_blocks
        return np.asarray(thread // lanes == other // lanes)

    def knows(self, thread: Array, other: Array, time: Array | int) -> Array:
        """Whether what `other` did at `time` happens before what `thread` does now."""
        (row, own), times = self.place(thread), np.broadcast_to(time, thread.shape)
        is_near = self._in_one_cluster(thread, other)
        known = is_near & self.clocks.knows(row, own, np.where(is_near, other - thread + own, 0), times)
        known |= (thread == other) & (times <= self.time)
        sets = np.broadcast_to(pick(self.acquired, row, own), thread.shape)
        if self.graph and len(ask := np.flatnonzero(~known & (sets != EMPTY))):
            known[ask] = self.graph.orders(sets[ask], other[ask], times[ask])
        return known

    def knows_column(self, thread: Array, issuer: Array, column: Array, level: Array) -> Array:
        """Whether `thread` knows that a column, of the clocks in the cluster of `issuer`, has reached a level."""
        (row, own), vectors = self.place(thread), self.clocks.vectors
        known = self._in_one_cluster(thread, issuer) & (vectors is not None and vectors.at(row, own, column) >= level)
        sets = np.broadcast_to(pick(self.acquired, row, own), thread.shape)
        if self.graph and len(ask := np.flatnonzero(~known & (sets != EMPTY) & (level < _NOT_YET))):
            questions, which = np.unique([x[ask] for x in (sets, issuer, column, level)], axis=1, return_inverse=True)
            known[ask] = np.array([self.graph.passes_on(*question) for question in questions.T.tolist()])[which.ravel()]
        return np.asarray(known)


class ProxyFence(NamedTuple):
    effects: Effects
    mask: Array
    viewpoint: Viewpoint

    def includes(self, thread: Array) -> Array:
        row, own = self.viewpoint.place(thread)
        in_batch = (row >= 0) & (row < len(self.viewpoint.blocks))
        return np.asarray(in_batch & pick(self.mask, row * in_batch, own))

    def knows(self, thread: Array, other: Array, time: int) -> Array:
        """Whether each thread executed this fence, and knew by then of what `other` did at `time`."""
        known = np.array(self.includes(thread))
        known[known] = self.viewpoint.knows(thread[known], other[known], time)
        return known


class AsyncRules:
    """Judges pairs of accesses of which one at least is asynchronous, or goes through another proxy."""

    def __init__(self, geometry: Geometry, graph: ReleaseGraph | None) -> None:
        self.geometry, self.graph = geometry, graph
        self._fences: list[ProxyFence] = []
        self.same_in_all_blocks = True
        """Whether the blocks of each batch have all fenced alike."""

    def add_fence(self, fence: ProxyFence) -> None:
        self._fences.append(fence)
        self.same_in_all_blocks &= len(fence.mask) == 1 and fence.viewpoint.clocks.same_in_all_blocks

    def _viewpoint(self, entry: LoggedAccess, thread: Array, acquired: Array) -> Viewpoint:
        view = Viewpoint(entry.clocks, entry.acquired, entry.blocks, entry.time, self.geometry, self.graph)
        if entry.lanes is None:
            return view
        sets = np.full((len(entry.blocks), self.geometry.width), EMPTY, np.int32)
        sets[view.place(thread)] = acquired
        return view._replace(acquired=sets)

    def judge(
        self, first: LoggedAccess, earlier: Array, second: LoggedAccess, later: Array, acquired: Array, space: str
    ) -> tuple[Array, Array]:
        """For pairs of threads: whether the two accesses are in order, and whether they only lack a proxy fence."""
        view = self._viewpoint(second, later, acquired)
        if first.end is None:
            in_order = view.knows(later, earlier, first.time)
        else:
            block, own = np.divmod(earlier, self.geometry.width)
            level = np.broadcast_to(pick(first.end.level, block - first.blocks.start, own), own.shape)
            if first.end.column is None:
                in_order = view.knows(later, earlier, level)
            else:
                column = np.broadcast_to(pick(first.end.column, block - first.blocks.start, own), own.shape)
                in_order = view.knows_column(later, earlier, column, level)
        unfenced = np.zeros(len(in_order), bool)
        if first.is_ordinary_store and second.proxy is not Proxy.GENERIC and in_order.any():
            keys, which = np.unique(earlier[in_order].astype(np.int64) << 32 | later[in_order], return_inverse=True)
            fences = list(self._fences_between(first.time, second.time, second.proxy, space))
            unfenced[in_order] = self._lack_fence(fences, keys >> 32, first.time, keys & 0xFFFFFFFF, view)[which]
        return in_order, unfenced

    def _fences_between(self, start: int, stop: int, proxy: Proxy, space: str) -> Iterator[ProxyFence]:
        """The fences for a proxy and a space between two times, the latest first."""
        first, last = (bisect_right(self._fences, time, key=lambda f: f.viewpoint.time) for time in (start, stop))
        for fence in reversed(self._fences[first:last]):
            if fence.effects.fences_proxy is proxy and fence.effects.space in ("generic", space):
                yield fence

    def _lack_fence(self, fences: list[ProxyFence], writer: Array, time: int, user: Array, view: Viewpoint) -> Array:
        """For pairs of a writer and a user, whether no proxy fence lies between them.

        Any thread on the way may fence. That is nearly always the writer, or else the user, so those are tried first.
        """
        left = np.arange(len(writer))

        def still_lacking(fence: ProxyFence, fencer: Array) -> Array:
            is_between = fence.knows(fencer, writer[left], time) & view.knows(user[left], fencer, fence.viewpoint.time)
            return np.asarray(left[~is_between])

        for fence in fences:
            left = still_lacking(fence, writer[left]) if len(left) else left
            left = still_lacking(fence, user[left]) if len(left) else left
        lanes = self.geometry.width * self.geometry.cluster_blocks
        while len(left) and (third := self._third_party(fences, writer[left[0]], time, user[left[0]], view)):
            fence, side, lane = third
            left = still_lacking(fence, (writer, user)[side][left] // lanes * lanes + lane)
        # With some fence about, only the pair for which a third thread was sought is sure to lack one.
        return np.isin(np.arange(len(writer)), left[:1] if fences else left)

    def _third_party(
        self, fences: list[ProxyFence], writer: int, time: int, user: int, view: Viewpoint
    ) -> tuple[ProxyFence, int, int] | None:
        """A fence by a third thread, between `writer` and `user`.

        Returns it, with 0 if it is in the writer's cluster or 1 if in the user's, and its thread's number there.
        """
        lanes = self.geometry.width * self.geometry.cluster_blocks
        for fence in fences:
            for side, near in enumerate((writer, user)):
                fencer = near // lanes * lanes + np.arange(lanes)
                is_between = fence.knows(fencer, np.full(lanes, writer), time)
                is_between &= view.knows(np.full(lanes, user), fencer, fence.viewpoint.time)
                if is_between.any():
                    return fence, side, int(is_between.argmax())
        return None
