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
"""A sector's number has its array's above this bit."""
LINE_BYTES, DRAM_PIECE_BYTES = 128, 64
_LEAST_L1_BYTES = 16 * 1024


@dataclass(frozen=True)
class Touches:
    """An item for each sector that a warp's request touches. Those of one request are adjacent, and in order."""

    row: Array
    """Which of the trace's memory steps made it."""
    warp: Array
    block: Array
    sector: Array
    time: Array
    """In steps, with those that were skipped."""
    weight: Array
    reads: Array
    writes: Array
    uses_l1: Array


@dataclass(frozen=True)
class Sharing:
    """How the sampled blocks relate to the launch, and to the caches that they share."""

    sampled: int
    blocks: int
    sms: int
    resident: int
    """Blocks on an SM at once."""
    shared_bytes: int
    """For each block. It is taken from L1."""
    duration: float
    array_bytes: Array
    stored_bytes: Array
    """For each array, by the sampled blocks."""
    is_indirect: Array
    """For each array, whether its addresses come from data. Then any block may come back to any part of it."""
    cold: bool
    """Whether L2 starts without the launch's data."""


class Reuse:
    """How long ago each touch's block last touched the same piece of memory."""

    def __init__(self, touches: Touches, piece_bytes: int, sharing: Sharing) -> None:
        self._touches, self._piece_bytes, self._sharing = touches, piece_bytes, sharing
        key = touches.sector // (piece_bytes // SECTOR_BYTES) * sharing.sampled + touches.block
        order = np.lexsort((touches.time, key))
        gap = np.diff(touches.time[order], prepend=0)
        gap[np.diff(key[order], prepend=-1) != 0] = np.inf
        self.gap, self.first_gap = np.empty((2, len(gap)))
        """Infinite if it never did, and 0 if it does in the same step. Then `first_gap` has the first one's."""
        self.gap[order] = gap
        self.first_gap[order] = gap[np.maximum.accumulate(np.where(gap > 0, np.arange(len(gap)), 0))]

    def distance(self, gaps: Array) -> Array:
        """The bytes that one block touches in such a time."""
        sharing, spans = self._sharing, np.geomspace(1, self._sharing.duration + 1, 16)
        is_new = self.gap > 0
        gap, weight = self.gap[is_new], self._touches.weight[is_new]
        pieces = np.array([np.minimum(gap, span) @ weight for span in spans]) / sharing.duration / sharing.sampled
        return np.asarray(np.interp(np.minimum(gaps, spans[-1]), spans, pieces * self._piece_bytes))


class Caches:
    """Arrays here have an item for each touch, unless they say otherwise."""

    def __init__(self, touches: Touches, sharing: Sharing, gpu: Constants) -> None:
        self._touches, self._sharing, self._gpu = touches, sharing, gpu
        self._array = touches.sector >> ARRAY_SHIFT
        self._scale = sharing.blocks / sharing.sampled
        self._sectors = Reuse(touches, SECTOR_BYTES, sharing)

    def _by_array(self, values: Array) -> Array:
        """Summed over the sample, with the trips that were skipped."""
        return np.bincount(self._array, values * self._touches.weight, len(self._sharing.array_bytes))

    @cached_property
    def waits_for_l2(self) -> Array:
        """The chance that L1 does not have the sector yet. Another warp may have asked for it already."""
        touches, sharing, gap = self._touches, self._sharing, self._sectors.first_gap
        room = max(self._gpu.l1_bytes - sharing.resident * sharing.shared_bytes, _LEAST_L1_BYTES)
        fullness = Reuse(touches, LINE_BYTES, sharing).distance(gap) * sharing.resident / room
        # Replacement is not exactly least-recently-used, so misses begin before the cache is full and grow gradually.
        missing = np.where(np.isinf(gap), 1, np.clip(1.25 * fullness - 0.75, 0, 1))
        # If an SM's blocks together ask for more than the array holds, some find what others have fetched.
        blocks_on_sm = math.ceil(sharing.blocks / sharing.sms)
        asked = self._by_array(np.isinf(self._sectors.gap) & touches.reads) * SECTOR_BYTES / sharing.sampled
        unshared = np.maximum(
            sharing.array_bytes / np.maximum(asked * blocks_on_sm, 1), 1 - room / 2 / sharing.array_bytes
        )
        return np.where(touches.uses_l1, missing * np.clip(unshared, 0, 1)[self._array], 1)

    @cached_property
    def reaches_l2(self) -> Array:
        return np.where(self._touches.uses_l1 & (self._sectors.gap == 0), 0, self.waits_for_l2)

    @cached_property
    def _distinct_bytes(self) -> Array:
        """For each array, what the whole launch touches of it."""
        new = self._by_array(np.isinf(self._sectors.gap)) * SECTOR_BYTES * self._scale
        return np.asarray(np.minimum(new, self._sharing.array_bytes))

    @property
    def working_set(self) -> float:
        return float(self._distinct_bytes.sum())

    @property
    def footprint(self) -> float:
        """The distinct bytes that are read, plus those that are written."""
        touches = self._touches
        uses = (self._by_array(touches.reads) > 0) * 1 + (self._by_array(touches.writes) > 0)
        return float(self._distinct_bytes @ uses)

    def _overflow(self, nbytes: Array | float) -> Array:
        """The share of a working set that L2 cannot keep."""
        return np.asarray(np.interp(nbytes, (self._gpu.l2_fits_bytes, self._gpu.l2_overflows_bytes), (0, 1)))

    @cached_property
    def _fetched_bytes(self) -> Array:
        """For each array, what the whole launch brings into L2."""
        sharing, pieces = self._sharing, Reuse(self._touches, DRAM_PIECE_BYTES, self._sharing)
        at_once = min(sharing.resident * sharing.sms, sharing.blocks)
        waves = sharing.blocks / at_once
        asked = self._by_array(np.isinf(pieces.gap)) * DRAM_PIECE_BYTES * self._scale
        once, in_a_wave = np.minimum(asked, sharing.array_bytes), np.minimum(asked / waves, sharing.array_bytes)
        # The launch before has left its data in L2, and so has the wave before, as far as they fit.
        fetched = once * (1 if sharing.cold else self._overflow(self.working_set))
        kept_at_random = np.minimum(self._gpu.l2_fits_bytes / 2 / once.clip(1), 1)
        lost_at_random = self._overflow(once) * (1 - kept_at_random) * sharing.is_indirect
        fetched += np.maximum(self._overflow(in_a_wave), lost_at_random) * np.maximum(in_a_wave * waves - once, 0)
        # A block may also come back to its own data too late. Blocks that share data come back to it together.
        is_again = np.isfinite(pieces.gap) & (pieces.gap > 0)
        own_share = in_a_wave.sum() / max(asked.sum() / waves, 1)
        lost = is_again * self._overflow(pieces.distance(pieces.gap) * at_once * own_share) * self.reaches_l2
        return np.asarray(fetched + self._by_array(lost) * DRAM_PIECE_BYTES * self._scale * own_share)

    def _spread(self, nbytes: Array, over: Array) -> Array:
        """Each array's bytes, shared out among some of its touches."""
        return np.asarray((nbytes / np.maximum(self._by_array(over) * self._scale, 1e-9))[self._array] * over)

    @cached_property
    def dram_reads(self) -> Array:
        """In bytes. A sector that is only partly written must be read first."""
        touches, sharing = self._touches, self._sharing
        is_read = self._by_array(touches.reads) > 0
        is_partly_written = sharing.stored_bytes * self._scale < 0.9 * np.maximum(
            self._distinct_bytes, self._fetched_bytes / 2
        )
        over = self.reaches_l2 * np.where(is_read[self._array], touches.reads, touches.writes)
        return self._spread(self._fetched_bytes * (is_read | is_partly_written), over)

    @cached_property
    def dram_writes(self) -> Array:
        return self._spread(np.minimum(self._fetched_bytes, self._written_pieces), self._touches.writes * 1.0)

    @property
    def _written_pieces(self) -> Array:
        return np.asarray(self._by_array(self._touches.writes) * DRAM_PIECE_BYTES * self._scale)

    @property
    def waits_for_dram(self) -> Array:
        """The chance, given that it waits for L2."""
        asked = self._by_array(self.reaches_l2 * self._touches.reads) * SECTOR_BYTES * self._scale
        return np.asarray(np.clip(self._fetched_bytes / np.maximum(asked, 1), 0, 1)[self._array])
