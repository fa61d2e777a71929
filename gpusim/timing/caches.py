"""Where a sample's global accesses are served: in L1, in L2 or in DRAM.

Only a few blocks ran, so no cache is simulated. Instead each touch of a sector gets a chance of missing, from its
reuse distance. That is Che's approximation: a sector is still in a cache if all that was touched since would fit there.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpusim.gpus import SECTOR_BYTES
from gpusim.numerics.formats import Array
from gpusim.timing.constants import Constants

ARRAY_SHIFT = 36
"""A sector's number is its index in its array, plus the array's number shifted left by this."""
LINE_BYTES, DRAM_PIECE_BYTES = 128, 64
_KEPT_AT_RANDOM = 0.7
"""The part of L2 that serves random addresses. Each half of L2 keeps its own copy of what its SMs read."""
_ROOM_IF_WRITTEN = 1.1
"""Data that is written overflows L2 a little sooner than data that is only read."""
_MOST_WASTE_IN_WAVE = 2
"""If a launch uses all of an array, a wave brings in at most so many times the bytes that it uses."""
_LEAST_L1_BYTES = 16 * 1024


@dataclass(frozen=True)
class SectorTouches:
    """An item for each sector that a warp's request touches. Those of one request are adjacent, and in order."""

    row: Array
    """Which of the trace's memory steps made it."""
    warp: Array
    block: Array
    sector: Array
    time: Array
    """When it is made: the number of steps before it, skipped ones included."""
    weight: Array
    """How many touches it stands for, since loops were cut."""
    reads: Array
    writes: Array
    uses_l1: Array
    is_partial: Array
    """Whether its request leaves gaps in its sectors."""


@dataclass(frozen=True)
class SampleShape:
    """How the sampled blocks relate to the launch, and to the caches that they share."""

    sampled: int
    blocks: int
    """The blocks in the sample, and in the whole launch."""
    sms: int
    resident: int
    """Blocks on an SM at once."""
    shared_bytes: int
    """For each block. It is taken from L1."""
    duration: float
    """The trace's length in steps, skipped ones included."""
    array_bytes: Array
    requested_bytes: Array
    stored_bytes: Array
    """For each array, its size; the bytes that the sampled blocks ask of it; and those of them that they store."""
    is_indirect: Array
    """For each array, whether its addresses come from data. Then any block may come back to any part of it."""
    is_local: Array
    """For each array, whether it is in local memory."""
    cold: bool
    """Whether L2 starts without the launch's data."""


class Reuse:
    """How long ago each touch's block last touched the same piece of memory."""

    def __init__(self, touches: SectorTouches, piece_bytes: int, shape: SampleShape) -> None:
        self._touches, self._piece_bytes, self._shape = touches, piece_bytes, shape
        key = touches.sector // (piece_bytes // SECTOR_BYTES) * shape.sampled + touches.block
        order = np.lexsort((touches.time, key))
        gap = np.diff(touches.time[order], prepend=0)
        gap[np.diff(key[order], prepend=-1) != 0] = np.inf
        self.gap, self.first_gap = np.empty((2, len(gap)))
        """`gap` is the reuse time in steps: infinite for a first touch, and 0 if another in the same step came first.

        In `first_gap`, all the touches of a piece in one step have the gap of the first of them.
        """
        self.gap[order] = gap
        self.first_gap[order] = gap[np.maximum.accumulate(np.where(gap > 0, np.arange(len(gap)), 0))]

    def distance(self, gaps: Array) -> Array:
        """The reuse distance for each of these reuse times: the distinct bytes that one block touches meanwhile."""
        shape, spans = self._shape, np.geomspace(1, self._shape.duration + 1, 16)
        is_new = self.gap > 0
        gap, weight = self.gap[is_new], self._touches.weight[is_new]
        pieces = np.array([np.minimum(gap, span) @ weight for span in spans]) / shape.duration / shape.sampled
        return np.asarray(np.interp(np.minimum(gaps, spans[-1]), spans, pieces * self._piece_bytes))


class Caches:
    """The chances of missing L1 and L2. An array has an item for each touch, unless it says otherwise."""

    def __init__(self, touches: SectorTouches, shape: SampleShape, gpu: Constants) -> None:
        self._touches, self._shape, self._gpu = touches, shape, gpu
        self._array = touches.sector >> ARRAY_SHIFT
        self._scale = shape.blocks / shape.sampled
        self._sectors, self._pieces, self._lines = (
            Reuse(touches, nbytes, shape) for nbytes in (SECTOR_BYTES, DRAM_PIECE_BYTES, LINE_BYTES)
        )

    def _by_array(self, values: Array) -> Array:
        """For each array, the sum of its touches' values, with the trips that were skipped."""
        return np.bincount(self._array, values * self._touches.weight, len(self._shape.array_bytes))

    @cached_property
    def waits_for_l2(self) -> Array:
        """The chance that L1 does not have the sector yet. Another warp may have asked for it already."""
        touches, shape, gap = self._touches, self._shape, self._sectors.first_gap
        room = max(self._gpu.l1_bytes - shape.resident * shape.shared_bytes, _LEAST_L1_BYTES)
        everything = (shape.array_bytes / np.where(shape.is_local, min(shape.sms, shape.blocks), 1)).sum()
        fullness = np.minimum(self._lines.distance(gap) * shape.resident, everything) / room
        # Local memory is written before it is read, even if that happened in a trip that was skipped.
        is_new = np.isinf(gap) & ~shape.is_local[self._array]
        # Replacement is not exactly least-recently-used, so misses begin before the cache is full and grow gradually.
        missing = np.where(is_new, 1, np.clip(1 - 0.9 / np.maximum(fullness, 0.1), 0, 1))
        # If an SM's blocks together ask for more than the array holds, some find what others have fetched.
        blocks_on_sm = math.ceil(shape.blocks / shape.sms)
        asked = self._by_array(np.isinf(self._sectors.gap) & touches.reads) * SECTOR_BYTES / shape.sampled
        unshared = np.maximum(shape.array_bytes / np.maximum(asked * blocks_on_sm, 1), 1 - room / 2 / shape.array_bytes)
        return np.where(touches.uses_l1, missing * np.clip(unshared, 0, 1)[self._array], 1)

    @cached_property
    def reaches_l2(self) -> Array:
        """The chance that it sends a request to L2. Loads of one sector in the same step share one request."""
        touches, shape = self._touches, self._shape
        # Blocks on an SM that go through the very same data keep nearly in step, and share many requests too.
        first = touches.sector[np.isinf(self._sectors.gap)]
        in_blocks, in_sample = (np.bincount(x >> ARRAY_SHIFT) for x in (first, np.unique(first)))
        is_common = (in_blocks > 0.9 * shape.sampled * in_sample)[self._array] & (shape.sampled > 1)
        sent = np.where(self._sectors.gap == 0, 0, np.where(is_common, shape.resident**-0.5, 1))
        return np.asarray(self.waits_for_l2 * np.where(touches.uses_l1, sent, 1))

    @cached_property
    def _distinct_bytes(self) -> Array:
        """For each array, what the whole launch touches of it."""
        new = self._by_array(np.isinf(self._sectors.gap)) * SECTOR_BYTES * self._scale
        return np.asarray(np.minimum(new, self._shape.array_bytes))

    @property
    def working_set(self) -> float:
        """The room that the launch needs in L2, which sets a whole line aside for any part of one."""
        lines = self._by_array(np.isinf(self._lines.gap)) * LINE_BYTES * self._scale
        room = np.where(self._shape.stored_bytes > 0, _ROOM_IF_WRITTEN, 1)
        return float(np.minimum(lines, self._shape.array_bytes) @ room)

    @property
    def footprint(self) -> float:
        """The distinct bytes that are read, plus those that are written."""
        touches = self._touches
        uses = (self._by_array(touches.reads) > 0) * 1 + (self._by_array(touches.writes) > 0)
        return float(self._distinct_bytes @ uses)

    @cached_property
    def evicted(self) -> float:
        """The share of its data that the launch does not find in L2 when it starts."""
        return 1.0 if self._shape.cold else float(self._share_evicted(self.working_set))

    def _share_evicted(self, nbytes: Array | float) -> Array:
        """The share of a working set that L2 cannot keep."""
        return np.asarray(np.interp(nbytes, (self._gpu.l2_fits_bytes, self._gpu.l2_overflows_bytes), (0, 1)))

    def _share_evicted_at_random(self, nbytes: Array) -> float:
        """The chance that L2 misses, if addresses are spread at random over so many bytes."""
        return max(1 - _KEPT_AT_RANDOM * self._gpu.l2_fits_bytes / max(float(nbytes), 1), 0)

    @cached_property
    def _fetched_bytes(self) -> Array:
        """For each array, what the whole launch brings into L2."""
        shape, pieces = self._shape, self._pieces
        at_once = min(shape.resident * shape.sms, shape.blocks)
        waves = shape.blocks / at_once
        asked = self._by_array(np.isinf(pieces.gap)) * DRAM_PIECE_BYTES * self._scale
        once, in_a_wave = np.minimum(asked, shape.array_bytes), np.minimum(asked / waves, shape.array_bytes)
        # Where the launch uses every byte of an array, the rest of a block's pieces mostly goes to its neighbours.
        used = shape.requested_bytes * self._scale
        is_dense = (used > 0.9 * shape.array_bytes) & ~shape.is_indirect
        in_a_wave = np.where(is_dense, np.minimum(in_a_wave, _MOST_WASTE_IN_WAVE * used / waves), in_a_wave)
        # The launch before has left its data in L2, and so has the wave before, as far as they fit.
        fetched = once * self.evicted
        # A later wave asks again for what an earlier one fetched. That is lost if a wave's data overflows L2,
        # and in part if the addresses are random.
        is_random = shape.is_indirect & (asked > 2 * once)
        lost_at_random = self._share_evicted_at_random(once @ is_random)
        again = self._share_evicted(in_a_wave) * (in_a_wave * waves - once).clip(0)
        fetched = np.where(is_random, np.maximum(fetched, lost_at_random * asked * self._spread_out), fetched + again)
        # A block may also come back to its own data too late. Blocks that share data come back to it together.
        is_again = np.isfinite(pieces.gap) & (pieces.gap > 0)
        own_share = in_a_wave.sum() / max(asked.sum() / waves, 1)
        lost = is_again * self._share_evicted(pieces.distance(pieces.gap) * at_once * own_share) * self.reaches_l2
        fetched += self._by_array(lost) * DRAM_PIECE_BYTES * self._scale * own_share
        return np.asarray(np.maximum(fetched, self._local_updates(in_a_wave)))

    def _local_updates(self, in_a_wave: Array) -> Array:
        """For each array, what is fetched because lanes write different words of local memory, too many for L2."""
        touches, is_local = self._touches, self._shape.is_local
        lost = self._share_evicted_at_random(in_a_wave @ is_local)
        updates = self._by_array(touches.writes & touches.is_partial) * self._scale * is_local
        return np.asarray(lost * updates * DRAM_PIECE_BYTES)

    @property
    def _spread_out(self) -> Array:
        """For each array, the part of its touches that are spread evenly. Others crowd, as at the top of a search tree.

        It counts the pieces that only one sampled block touches, against the count that uniform addresses would give.
        """
        pieces = self._touches.sector[np.isinf(self._pieces.gap)] // (DRAM_PIECE_BYTES // SECTOR_BYTES)
        pieces, users = np.unique(pieces, return_counts=True)
        array, sizes = pieces * (DRAM_PIECE_BYTES // SECTOR_BYTES) >> ARRAY_SHIFT, self._shape.array_bytes
        alone, touched = (np.bincount(array, counts, len(sizes)) for counts in (users == 1, users))
        by_chance = touched * np.exp(-touched * DRAM_PIECE_BYTES / sizes)
        return np.asarray(np.minimum((alone + 1) / (by_chance + 1), 1))

    def _share_among(self, nbytes: Array, over: Array) -> Array:
        """Each array's `nbytes`, shared among its touches in proportion to `over`."""
        return np.asarray((nbytes / np.maximum(self._by_array(over) * self._scale, 1e-9))[self._array] * over)

    @cached_property
    def dram_reads(self) -> Array:
        """In bytes. A sector that is only partly written must be read first."""
        touches, shape = self._touches, self._shape
        is_read = self._by_array(touches.reads) > 0
        is_partly_written = shape.stored_bytes * self._scale < 0.9 * np.maximum(
            self._distinct_bytes, self._fetched_bytes / 2
        )
        over = self.reaches_l2 * np.where(is_read[self._array], touches.reads, touches.writes)
        return self._share_among(self._fetched_bytes * (is_read | is_partly_written), over)

    @cached_property
    def dram_writes(self) -> Array:
        """In bytes. What stays in L2 is never written back."""
        return self._share_among(np.minimum(self._fetched_bytes, self._written_pieces), self._touches.writes * 1.0)

    @property
    def _written_pieces(self) -> Array:
        return np.asarray(self._by_array(self._touches.writes) * DRAM_PIECE_BYTES * self._scale)

    @property
    def waits_for_dram(self) -> Array:
        """The chance that it misses L2, given that it has missed L1."""
        asked = self._by_array(self.reaches_l2 * self._touches.reads) * SECTOR_BYTES * self._scale
        came_along = np.isinf(self._sectors.first_gap) & np.isfinite(self._pieces.first_gap)
        return np.asarray(np.clip(self._fetched_bytes / np.maximum(asked, 1), 0, 1)[self._array] * ~came_along)
