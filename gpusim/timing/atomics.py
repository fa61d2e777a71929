"""Global atomics. L2 carries them out, and those at one place take turns however many SMs send them."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from gpusim.gpus import SECTOR_BYTES
from gpusim.machine.decode import Op
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Operation
from gpusim.timing.caches import LINE_BYTES
from gpusim.timing.constants import Constants

_LINES_IN_SLICE = 4
"""So many neighbouring lines queue at the same slice of L2."""
_CROWDING = 0.4
"""With 1, warps would keep exactly in step as they go through an array; with 0, they would spread out evenly."""
_IDLE = np.iinfo(np.int64).max
"""The address given to an inactive lane, so that it sorts last."""
_COMBINED = (Operation.ADD, Operation.MIN, Operation.MAX, Operation.AND, Operation.OR, Operation.XOR)


class Atomics:
    """Atomics queue at each sector, and at each slice of L2. The longest of these queues bounds the launch's time."""

    def __init__(self, sampled: int, blocks: int, in_wave: int, gpu: Constants) -> None:
        self._in_wave = min(in_wave, blocks)
        self._sampled, self._blocks, self._gpu = sampled, blocks, gpu
        self._turns: dict[str, list[tuple[Array, ...]]] = defaultdict(list)
        """For sectors, slices and the chip: the place, row, block and nanoseconds of each turn."""

    def add(self, op: Op, is_uniform: bool, rows: Array, address: Array, active: Array) -> None:
        """Queue one instruction's requests. `address` and `active` are (rows * blocks * warps, 32)."""
        gpu, is_float = self._gpu, op.effects.rounds_to is not None
        address = np.sort(np.where(active, address, _IDLE), axis=1)
        if is_uniform and not is_float and op.effects.operation in _COMBINED:
            address[:, 1:] = _IDLE  # The assembler combines a warp's integers first, if it knows that they meet.
        request, address = np.nonzero(address != _IDLE)[0], address[address != _IDLE]

        # A turn serves every address of a sector once, so lanes that share an address need more turns.
        words = _run_starts(request, address)
        lanes, request, sector = np.diff(words, append=len(address)), request[words], address[words] // SECTOR_BYTES
        sectors = _run_starts(request, sector)
        turns, request, sector = np.maximum.reduceat(lanes, sectors), request[sectors], sector[sectors]
        turn_ns = gpu.float_atomic_ns if is_float else gpu.integer_atomic_ns
        self._add_turns("sector", rows, len(active), request, sector, turns * turn_ns)

        # A slice takes a request a line at a time, and then the further turns of its sectors.
        line = sector * SECTOR_BYTES // LINE_BYTES
        lines = _run_starts(request, line)
        first_turns = np.minimum(np.diff(lines, append=len(line)) * gpu.integer_atomic_ns, gpu.atomic_line_ns)
        nanoseconds = first_turns + np.add.reduceat(turns - 1, lines) * gpu.integer_atomic_ns
        self._add_turns("slice", rows, len(active), request[lines], line[lines] // _LINES_IN_SLICE, nanoseconds)

        # Each further turn also reads and writes its line once more, in the time of the whole chip.
        again = (np.maximum.reduceat(turns, lines) - 1) * (gpu.l2_read_line_ps + gpu.l2_write_line_ps) / 1e3
        self._add_turns("chip", rows, len(active), request[lines], 0 * lines, again)

    def _add_turns(
        self, kind: str, rows: Array, requests: int, request: Array, place: Array, nanoseconds: Array
    ) -> None:
        warps = requests // len(rows)
        index, warp = np.divmod(request, warps)
        self._turns[kind].append((place, rows[index], warp * self._sampled // warps, nanoseconds))

    def cycles(self, weights: Array) -> Array:
        """For each row, what one block adds to the longest queue. `weights` has how many steps each stands for."""
        queues = [self._longest(turns, weights) for turns in self._turns.values()]
        longest = max(queues, key=lambda queue: queue @ weights, default=np.zeros(len(weights)))
        return np.asarray(longest * self._gpu.megahertz / 1e3)

    def _longest(self, turns: list[tuple[Array, ...]], weights: Array) -> Array:
        """For each row, the nanoseconds that one block adds at the busiest place."""
        place, row, block, nanoseconds = map(np.concatenate, zip(*turns))
        if (at_once := self._places_in_wave(place, block)) is not None:
            return np.asarray(np.bincount(row, nanoseconds, len(weights)) / self._sampled / at_once)
        places, place = np.unique(place, return_inverse=True)
        # A place that most of the sampled blocks use is taken to be used by all. Others are those blocks' own.
        users = np.bincount(np.unique(place * self._sampled + block) // self._sampled)
        # Warps that go through the places in step crowd at a few of them at a time.
        in_one_step = len(np.unique(row * len(places) + place)) / len(np.unique(row))
        crowding = (len(places) / in_one_step) ** _CROWDING
        share = np.where(users > max(1, self._sampled / 2), crowding / self._sampled, 1 / self._blocks)
        worst = (np.bincount(place, nanoseconds * weights[row]) * share).argmax()
        return np.asarray(np.bincount(row, nanoseconds * (place == worst), len(weights)) * share[worst])

    def _places_in_wave(self, place: Array, block: Array) -> float | None:
        """If the places advance with the blocks, as with sorted keys: how many the blocks of one wave use."""
        ranges = np.array([(place[block == b].min(), place[block == b].max()) for b in np.unique(block)]).ravel()
        if len(ranges) < 2 * max(self._sampled, 3) or (np.diff(ranges) < 0).any() or ranges[0] == ranges[-1]:
            return None
        in_launch = (ranges[-1] - ranges[0]) * self._sampled / (self._sampled - 1)
        return float(1 + in_launch * self._in_wave / self._blocks)


def _run_starts(request: Array, place: Array) -> Array:
    """Where each request's run of items for one place begins."""
    return np.flatnonzero(np.diff(request, prepend=-1) | np.diff(place, prepend=-1))
