"""The happens-before relation: which accesses by other threads are sure to have finished before a thread's own.

Time counts instructions from the start of the launch. "Thread A knows B up to time t" means that everything B did
up to t happens before whatever A does next. A thread gains such knowledge in four ways:

- A warp-wide sync tells each lane about the other lanes. That is a vector clock with an entry for each lane.
- A barrier tells each thread about the other warps. That is a vector clock with an entry for each warp.
- An mbarrier or a cluster's barrier can tell of single threads, and of copies: see `split_barriers.py`.
- Anything else goes through memory, by fences and flags: see `signals.py`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from gpusim.analysis.asynchrony import Viewpoint
from gpusim.analysis.clocks import Clocks
from gpusim.analysis.releases import EMPTY
from gpusim.analysis.signals import Signals
from gpusim.analysis.vectors import Vectors
from gpusim.gpus import WARP_SIZE, WARPGROUP_SIZE
from gpusim.machine.batch import Batch
from gpusim.machine.lanes import ALL, FULL_MASK, any_along, to_lanes, union
from gpusim.machine.observer import Phase
from gpusim.numerics.formats import Array


class Ordering:
    """Keeps one batch's clocks up to date. `signals` is None if the kernel cannot synchronise through memory."""

    def __init__(self, batch: Batch, signals: Signals | None) -> None:
        self.batch, self.signals = batch, signals
        geometry = batch.geometry
        in_clusters = geometry.cluster_blocks > 1
        self.now = Clocks(vectors=Vectors.empty(geometry.width, geometry.cluster_blocks) if in_clusters else None)

    def renew(self) -> None:
        """From now on an access is no mere repeat of an earlier one, though the clocks are the same."""
        self.now = replace(self.now)

    def viewpoint(self) -> Viewpoint:
        batch, signals = self.batch, self.signals
        acquired = signals.snapshot() if signals else np.full((1, 1), EMPTY)
        return Viewpoint(
            self.now, acquired, batch.span, batch.run.time, batch.geometry, signals.graph if signals else None
        )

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
        vectors = self.now.vectors and self.now.vectors.shared(mask, mask, WARP_SIZE)
        self.now = Clocks(after if mask is ALL else np.where(mask[..., None], after, before), self.now.warps, vectors)
        if self.signals:
            self.signals.share(mask, mask, WARP_SIZE)

    @contextmanager
    def with_warpgroups_joined(self, time: int) -> Iterator[None]:
        """The tensor cores start a `wgmma` only when all four warps have issued it, so it follows all that they did.

        That was measured on an H100, and CuTe's tutorial relies on it. The threads themselves learn nothing.
        """
        geometry, before = self.batch.geometry, self.now
        own = (
            geometry.thread_ids[..., None] // WARPGROUP_SIZE == np.arange(geometry.warps) * WARP_SIZE // WARPGROUP_SIZE
        )
        self.now = replace(before, warps=np.where(own, time, before.warps))
        yield
        self.now = before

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
        vectors = self.now.vectors and self.now.vectors.shared(arrived, union(waited), geometry.width)
        self.now = Clocks(self.now.lanes, warps, vectors)
        if self.signals:
            self.signals.share(arrived, union(waited), geometry.width)
