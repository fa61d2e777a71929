"""What the touches that get past L1 cost: the time of L2 and of DRAM, and longer waits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpusim.gpus import SECTOR_BYTES
from gpusim.numerics.formats import Array
from gpusim.timing.caches import ARRAY_SHIFT, LINE_BYTES, Caches, SectorTouches
from gpusim.timing.constants import Constants

_SECTORS_IN_LINE = LINE_BYTES // SECTOR_BYTES
_MOST_COMBINED_LINES, _MOST_COMBINED_STEPS = 4, 8
"""A warp's stores to the same sectors leave together, if they touch so few lines and follow so closely."""
_NEAR_SECTORS = 4
"""Sectors that lie so close are likely to be in one page of DRAM."""
_FILLING = 0.4
"""What it adds to a store that leaves gaps, if L2 does not have the rest of its sectors."""


class L2Costs(NamedTuple):
    """Each array has an item for each line that a warp's request touches."""

    first_touch: Array
    sectors: Array
    reading: Array
    writing: Array
    port: Array
    """The last three are in cycles: of the whole chip, and of the SM's own port."""


def l2_costs(touches: SectorTouches, caches: Caches, gpu: Constants) -> L2Costs:
    """L2 takes a request for each line. Reads and writes travel on separate wires."""
    starts = np.flatnonzero(np.diff(touches.sector // _SECTORS_IN_LINE, prepend=-1) | _starts_request(touches))
    sent = caches.reaches_l2 * ~_is_combined(touches, starts)
    lines, sectors = np.maximum.reduceat(sent, starts), np.add.reduceat(sent, starts)
    reads, writes = touches.reads[starts], touches.writes[starts]
    reading = np.maximum(lines * gpu.l2_read_line_ps, sectors * gpu.l2_read_sector_ps) * ~writes
    masks = lines * (touches.is_partial[starts] & ~reads)  # A store that leaves gaps says which bytes it means.
    mask_ps = (gpu.l2_write_line_ps - gpu.l2_write_sector_ps) * (1 + _FILLING * caches.evicted)
    writing = sectors * gpu.l2_write_sector_ps + masks * mask_ps
    writing = np.maximum(writing, lines * reads * gpu.l2_atomic_line_ps) * writes
    width = np.where(writes, gpu.sm_write_bytes_per_cycle, gpu.sm_read_bytes_per_cycle)
    port = np.maximum(lines, (sectors + masks) * SECTOR_BYTES / width)
    return L2Costs(starts, sectors, reading * gpu.megahertz / 1e6, writing * gpu.megahertz / 1e6, port)


def _starts_request(touches: SectorTouches) -> Array:
    return np.asarray((np.diff(touches.row, prepend=-1) != 0) | (np.diff(touches.warp, prepend=-1) != 0))


def _is_combined(touches: SectorTouches, line_starts: Array) -> Array:
    """Whether each touch is a store that leaves together with the one before it."""
    request = np.cumsum(_starts_request(touches))
    lines = np.bincount(request[line_starts])[request]
    stores = np.flatnonzero(~touches.reads & (lines <= _MOST_COMBINED_LINES))
    stores = stores[np.lexsort((touches.row[stores], touches.sector[stores], touches.warp[stores]))]
    warp, sector, row, time = (np.diff(x[stores]) for x in (touches.warp, touches.sector, touches.row, touches.time))
    combined = np.zeros(len(request), bool)
    combined[stores[1:]] = (warp == 0) & (sector == 0) & (row == 1) & (time <= _MOST_COMBINED_STEPS)
    return combined


def dram_cycles(touches: SectorTouches, caches: Caches, updated_arrays: set[int], gpu: Constants) -> Array:
    """For each touch. DRAM is fastest when it only reads or only writes, and slowest on scattered pieces.

    `updated_arrays` are those that are written at addresses which come from data.
    """
    nbytes = caches.dram_reads + caches.dram_writes
    written = float(caches.dram_writes @ touches.weight) / max(float(nbytes @ touches.weight), 1)
    # The rate goes from that of reading, through that of copying, to that of writing, as the written share grows.
    rates = (gpu.dram_read_gb_per_s, gpu.dram_copy_gb_per_s, gpu.dram_copy_gb_per_s, gpu.dram_write_gb_per_s)
    streaming = np.interp(written, (0, 0.25, 0.75, 1), rates)
    is_near = np.abs(np.diff(touches.sector)) <= _NEAR_SECTORS
    is_alone, array = ~np.append(is_near, False) & ~np.append(False, is_near), touches.sector >> ARRAY_SHIFT
    rate = np.where(is_alone, gpu.dram_random_gb_per_s, streaming)
    is_update = touches.is_partial & np.isin(array, list(updated_arrays))
    return np.asarray(nbytes / np.where(is_update, gpu.dram_update_gb_per_s, rate) * gpu.megahertz / 1e3)


def longer_waits(touches: SectorTouches, caches: Caches, gpu: Constants) -> tuple[Array, Array]:
    """Each request's first touch, and the cycles that misses add to its latency. It waits for its slowest sector."""
    starts, to_l2 = np.flatnonzero(_starts_request(touches)), caches.waits_for_l2 * touches.reads
    for_l2 = _chance_of_any_miss(to_l2, starts) * (gpu.l2_latency - gpu.l1_latency)
    for_dram = _chance_of_any_miss(to_l2 * caches.waits_for_dram, starts) * (gpu.dram_latency - gpu.l2_latency)
    return starts, for_l2 + for_dram


def _chance_of_any_miss(chances: Array, starts: Array) -> Array:
    """For each request's sectors. Neighbours tend to miss together, so they count as at most two independent tries."""
    tries = np.minimum(np.diff(starts, append=len(chances)), 2)
    return np.asarray(1 - (1 - np.maximum.reduceat(chances, starts)) ** tries)
