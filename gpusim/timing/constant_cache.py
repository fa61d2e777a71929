"""Constant memory has a small cache of its own, which serves one address at a time."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np

from gpusim.analysis import traffic
from gpusim.machine.decode import Op
from gpusim.numerics.formats import Array
from gpusim.timing.constants import Constants

_LINE_BYTES, _PAIR_BYTES = 64, 8
_LINES_IN_FETCH = 4
"""The second cache fetches so many lines from L2 at once."""
_RECENT_LINES = 8
_EVICTED = 0.75
"""The part of a typical loop's reads that suffer when warps drift apart. The others take another instruction."""
_FEWEST_DRIFTING_WARPS, _MOST_DRIFTING_ARITHMETIC = 32, 64
"""So many warps on an SM drift apart as they walk through an array, if they do so little arithmetic on each line."""


class ConstantLoads(NamedTuple):
    """One instruction's requests. Arrays over lanes are (requests * blocks * warps, 32)."""

    op: Op
    rows: Array
    offset: Array
    active: Array


class ConstantCache:
    """What the loads from one array cost. `arithmetic` counts the floating-point steps before each row."""

    def __init__(self, loads: list[ConstantLoads], arithmetic: Array, warps_on_sm: int, gpu: Constants) -> None:
        self._gpu = gpu
        used = [load.offset[load.active] for load in loads]
        span = max(x.max(initial=0) for x in used) - min(x.min(initial=2**31) for x in used)
        self._second_of_pair = _seconds_of_pairs(loads)
        self._new_lines = _new_lines(loads) if span > gpu.constant_cache_bytes else np.zeros(0, int)
        pace = np.median(np.diff(arithmetic[self._new_lines])) if len(self._new_lines) > 1 else np.inf
        self._drifts = warps_on_sm >= _FEWEST_DRIFTING_WARPS and pace < _MOST_DRIFTING_ARITHMETIC

    def cost(self, load: ConstantLoads) -> tuple[Array, Array]:
        """For each warp's request, the cycles that it takes of the cache, and its latency."""
        gpu, addresses = self._gpu, traffic.distinct(load.offset, load.active)[1].sum(axis=1)
        if not _is_walk(load):
            addresses = addresses * (load.op not in self._second_of_pair)
            missing = max(1 - gpu.constant_cache_bytes / max(_spans(load).mean(), 1), 0)
            cycles = addresses * (gpu.constant_hit_cycles + missing * gpu.constant_miss_cycles)
            return cycles, gpu.constant_latency + missing * gpu.constant_miss_latency + cycles
        # Warps that stay together share each miss, and all wait for it. Once apart, they evict each other's lines.
        is_new = np.repeat(np.isin(load.rows, self._new_lines), len(addresses) // len(load.rows)) & (addresses > 0)
        miss = gpu.constant_miss_latency + (gpu.l2_latency - gpu.constant_miss_latency) / _LINES_IN_FETCH
        is_indexed = load.op not in self._second_of_pair and len(np.unique(load.offset[load.active])) > 1
        cycles = (
            addresses * is_indexed * gpu.constant_hit_cycles
            + is_new * self._drifts * _EVICTED * gpu.constant_drift_cycles
        )
        return cycles, gpu.constant_latency + is_new * miss


def _is_walk(load: ConstantLoads) -> bool:
    """Whether all threads read the same address at the same step."""
    return not _spans(load).any()


def _spans(load: ConstantLoads) -> Array:
    """For each step, the distance between the lowest and the highest address of all the threads."""
    offset, active = (x.reshape(len(load.rows), -1) for x in (load.offset, load.active))
    highest = offset.max(axis=1, where=active, initial=0)
    return np.asarray(highest - np.where(active, offset, highest[:, None]).min(axis=1))


def _new_lines(loads: list[ConstantLoads]) -> Array:
    """The rows at which a walk comes to another line."""
    visits = sorted(
        (row, int(np.where(active, offset, 0).max()) // _LINE_BYTES)
        for load in filter(_is_walk, loads)
        for row, offset, active in zip(load.rows.tolist(), *(np.split(x, len(load.rows)) for x in load[2:]))
    )
    recent, rows = deque[int](maxlen=_RECENT_LINES), []
    for row, line in visits:
        if line not in recent:
            recent.append(line)
            rows.append(row)
    return np.array(rows, int)


def _seconds_of_pairs(loads: list[ConstantLoads]) -> set[Op]:
    """The assembler reads two neighbouring words with one instruction."""
    firsts: dict[tuple[int, bytes], Op] = {}
    for load in loads:
        pairs = np.where(load.active, load.offset // _PAIR_BYTES, -1)
        firsts.setdefault((load.op.sources[0].slot, pairs.tobytes()), load.op)
    return {load.op for load in loads}.difference(firsts.values())
