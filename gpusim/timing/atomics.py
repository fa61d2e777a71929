"""Global atomics. L2 carries them out, and those at one place take turns however many SMs send them."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from gpusim.analysis import traffic
from gpusim.machine.decode import Op
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Operation
from gpusim.timing.caches import LINE_BYTES
from gpusim.timing.constants import Constants

_LINES_IN_SLICE = 8
"""Lines within one kilobyte queue at the same slice of L2."""
_COMBINED = (Operation.ADD, Operation.MIN, Operation.MAX, Operation.AND, Operation.OR, Operation.XOR)


class Atomics:
    """Finds the place with the longest queue."""

    def __init__(self, sampled: int, blocks: int, gpu: Constants) -> None:
        self._sampled, self._blocks, self._gpu = sampled, blocks, gpu
        self._turns: dict[str, list[tuple[Array, ...]]] = defaultdict(list)
        """For addresses and for slices: the place, row, block and nanoseconds of each turn."""

    def add(self, op: Op, rows: Array, address: Array, active: Array) -> None:
        """`address` and `active` are (rows * blocks * warps, 32)."""
        gpu, warps = self._gpu, len(address) // len(rows)

        def note(kind: str, places: Array, chosen: Array, nanoseconds: float) -> None:
            index, warp = np.divmod(np.nonzero(chosen)[0], warps)
            block = warp * self._sampled // warps
            self._turns[kind].append((places[chosen], rows[index], block, np.full(len(warp), nanoseconds)))

        lines, is_first = traffic.distinct(address // LINE_BYTES, active)
        note("slice", lines // _LINES_IN_SLICE, is_first, gpu.atomic_line_ns)
        if op.effects.rounds_to is None and op.effects.operation in _COMBINED:
            # If a warp's integers all go to one address, the assembler combines them first.
            is_alone = traffic.distinct(address, active)[1].sum(axis=1, keepdims=True) == 1
            active = active & ~(is_alone & (np.cumsum(active, axis=1) > 1))
        note("address", address, active, gpu.float_atomic_ns if op.effects.rounds_to else gpu.integer_atomic_ns)

    def cycles(self, weights: Array) -> Array:
        """For each row, what one block adds to the longest queue. `weights` has how many steps each stands for."""
        queues = [self._longest(turns, weights) for turns in self._turns.values()]
        longest = max(queues, key=lambda queue: queue @ weights, default=np.zeros(len(weights)))
        return np.asarray(longest * self._gpu.megahertz / 1e3)

    def _longest(self, turns: list[tuple[Array, ...]], weights: Array) -> Array:
        place, row, block, nanoseconds = map(np.concatenate, zip(*turns))
        place = np.unique(place, return_inverse=True)[1]
        # A place that most of the sampled blocks use is taken to be used by all. Others are those blocks' own.
        users = np.bincount(np.unique(place * self._sampled + block) // self._sampled)
        share = np.where(users > max(1, self._sampled / 2), 1 / self._sampled, 1 / self._blocks)
        worst = (np.bincount(place, nanoseconds * weights[row]) * share).argmax()
        return np.asarray(np.bincount(row, nanoseconds * (place == worst), len(weights)) * share[worst])
