"""What one warp's memory access costs: sectors of global memory, and passes through the banks of shared memory.

Arrays here are (warps, 32). The rules reproduce Nsight Compute's counts on an H100.
"""

import numpy as np

from gpusim.gpus import BANK_BYTES, BANK_COUNT, SECTOR_BYTES, WARP_SIZE
from gpusim.numerics.formats import Array

_IDLE = -1
_BYTES_PER_PASS = BANK_COUNT * BANK_BYTES


def distinct(keys: Array, active: Array) -> tuple[Array, Array]:
    """Each row's keys in order, and a mask that picks each active one once."""
    keys = np.sort(np.where(active, keys, _IDLE), axis=1)
    return keys, np.diff(keys, axis=1, prepend=_IDLE) != 0


def sectors(offset: Array, active: Array, size: int) -> tuple[Array, int]:
    """The sectors that each warp touches, in one flat array; and how few could have held the same bytes."""
    offsets, first = distinct(offset, active)
    ideal = int((-(-first.sum(axis=1) * size // SECTOR_BYTES)).sum())
    touched = offsets // SECTOR_BYTES
    return touched[np.diff(touched, axis=1, prepend=_IDLE) != 0], ideal


def group_sizes(offset: Array, active: Array, size: int, may_pair: bool) -> Array:
    """How many lanes each warp serves together: as many as 128 bytes can feed.

    In a wide load whose neighbouring lanes all ask for the same address, those share, and the groups double.
    """
    lanes = min(WARP_SIZE, _BYTES_PER_PASS // size)
    paired = np.zeros(len(offset), bool)
    for distance in (1, 2) if may_pair and lanes < WARP_SIZE else ():
        other = np.arange(WARP_SIZE) ^ distance
        paired |= (~active | ~active[:, other] | (offset == offset[:, other])).all(axis=1)
    return np.where(paired, 2 * lanes, lanes)


def _by_warp(offset: Array, active: Array, size: int, may_pair: bool) -> tuple[Array, Array]:
    unit, sizes = max(size, BANK_BYTES), group_sizes(offset, active, size, may_pair)
    slots, (passes, groups) = _BYTES_PER_PASS // unit, np.zeros((2, len(offset)), np.int64)
    for lanes in set(sizes.tolist()):
        warps = sizes == lanes
        words, first = distinct(*(x[warps].reshape(-1, lanes) for x in (offset // unit, active)))
        wanted = np.bincount(
            (np.arange(len(words))[:, None] * slots + words % slots)[first], minlength=len(words) * slots
        )
        passes[warps] = wanted.reshape(-1, slots).max(axis=1).reshape(-1, WARP_SIZE // lanes).sum(axis=1)
        groups[warps] = first.any(axis=1).reshape(-1, WARP_SIZE // lanes).sum(axis=1)
    return passes, groups


def passes(offset: Array, active: Array, size: int, may_pair: bool) -> Array:
    """Each warp's passes through the banks. Lanes that want one word share it."""
    return _by_warp(offset, active, size, may_pair)[0]


def wavefronts(offset: Array, active: Array, size: int, may_pair: bool) -> tuple[int, int]:
    """The passes of all the warps, and how many there would be with no conflicts."""
    actual, ideal = _by_warp(offset, active, size, may_pair)
    return int(actual.sum()), int(ideal.sum())
