"""Vector clocks: what barriers and warp-wide syncs have told each thread about the others of its block."""

from dataclasses import dataclass, field

import numpy as np

from gpusim.analysis.vectors import NEVER, Vectors
from gpusim.gpus import WARP_SIZE
from gpusim.numerics.formats import Array

_NOTHING_KNOWN = np.full((1, 1, 1), NEVER, np.int64)


def pick(table: Array, *indices: Array | int) -> Array:
    """Index an array that may have length 1 along axes where it does not vary."""
    return np.asarray(table[tuple(index if extent > 1 else 0 for index, extent in zip(indices, table.shape))])


def groups_of_equal(keys: Array) -> list[Array]:
    """For each distinct key, the indices that have it."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


@dataclass(frozen=True, eq=False)
class Clocks:
    """What each thread of one batch knows at one moment. It never changes, so a logged access can keep it."""

    lanes: Array = field(default_factory=lambda: _NOTHING_KNOWN)
    """(blocks, threads, 32): the time up to which the thread knows each lane of its own warp."""
    warps: Array = field(default_factory=lambda: _NOTHING_KNOWN)
    """(blocks, threads, warps): the time up to which it knows each warp of its own block."""
    vectors: Vectors | None = None
    """What it has learnt at mbarriers and at its cluster's barrier. None if no thread has learnt anything there."""

    @property
    def same_in_all_blocks(self) -> bool:
        return len(self.lanes) == len(self.warps) == 1 and (self.vectors is None or len(self.vectors.index) == 1)

    @property
    def same_in_all_threads(self) -> bool:
        return self.lanes.size == self.warps.size == 1 and self.vectors is None

    def knows(self, row: Array, thread: Array, other: Array, time: Array) -> Array:
        """Whether syncs and barriers put what `other` did at `time` before `thread`, of the block at `row`.

        Both are numbered from that block's first thread, so `other` is out of range if it is elsewhere in the cluster.
        """
        if self.vectors is None:
            return self._knows_in_block(row, thread, other, time)
        in_block = (other >= 0) & (other < self.vectors.width)
        known = in_block & self._knows_in_block(row, thread, other * in_block, time)
        return np.asarray(known | (self.vectors.of_thread(row, thread, other) >= time))

    def _knows_in_block(self, row: Array, thread: Array, other: Array, time: Array) -> Array:
        same_warp = thread // WARP_SIZE == other // WARP_SIZE
        by_warp_sync = same_warp & (pick(self.lanes, row, thread, other % WARP_SIZE) >= time)
        by_barrier = pick(self.warps, row, thread, other // WARP_SIZE) >= time
        return np.asarray(by_warp_sync | by_barrier)
