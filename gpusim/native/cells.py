"""The native screen for races and for unwritten memory: one word, a *cell*, for each few bytes that can be written.

A cell names the last thread to touch its bytes, and when. It has a level for each kind of barrier: the lanes of a warp
between two `syncwarp`s, the threads of a block between two `syncthreads`, the blocks of a launch. At each level it
keeps whether more than one party has come in the current period, and whether they read, did atomics, or both.
A store counts as both. Several parties and both kinds make a possible race. Stores of one constant count as atomics.

The screen may doubt a kernel that is fine: it knows nothing of fences and flags, and its counters wrap around.
It never passes one that the race check would report.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpusim.native.code import BOOL, U32, U64, Value, where
from gpusim.numerics.formats import Array, DType

KINDS = {"load": 1, "atomic": 2, "store": 3}
DEFINED = 1
"""The lowest bit. In shared and local memory, it says that the bytes have been written."""
_SEVERAL, _RACE, _STATE_BITS = 4, 7, 3
"""A level's state has three bits: the two of `KINDS`, and one for several parties. With all three, it may race."""


class Level(NamedTuple):
    """A *party* is a lane, a warp or a block. A *period* is the time between two barriers, known by its number."""

    party: str
    party_bits: int
    period: str = ""
    period_bits: int = 0


class _Masks(NamedTuple):
    state_shift: int
    party: int
    period: int
    """The bits that must agree for an earlier access to be unordered at this level."""


@dataclass(frozen=True)
class CellLayout:
    """From the lowest bit: DEFINED, each level's state, and then each level's party and period, the finest first."""

    dtype: DType
    levels: tuple[Level, ...]

    @cached_property
    def _shifts(self) -> dict[str, int]:
        shifts, at = {}, 1 + _STATE_BITS * len(self.levels)
        for level in self.levels:
            shifts[level.party], shifts[level.period] = at, at + level.party_bits
            at += level.party_bits + level.period_bits
        assert at <= 8 * self.dtype.itemsize
        return shifts

    @cached_property
    def _masks(self) -> list[_Masks]:
        masks, end = [], self._shifts[self.levels[-1].period] + self.levels[-1].period_bits
        for number, level in enumerate(self.levels):
            party, period = 1 << self._shifts[level.party], 1 << self._shifts[level.period]
            masks.append(_Masks(1 + _STATE_BITS * number, period - party, (1 << end) - period))
        return masks

    def tag(self, who: Callable[[str], Value]) -> Value:
        """The parties and periods of the running thread, in their places."""
        fields = [pair for level in self.levels for pair in (level[:2], level[2:]) if pair[1]]
        first, *others = ((who(name) & (1 << bits) - 1) << self._shifts[name] for name, bits in fields)
        for other in others:
            first |= other
        return first.astype(self.dtype)

    def crowded(self, tag: Value, kind: str) -> Value:
        """A cell to which several parties have made just this kind of access. It no longer matters who came last."""
        top = self._masks[-1]
        return tag & top.period | (_SEVERAL | KINDS[kind]) << top.state_shift | DEFINED

    def are_crowded(self, cells: Array, kind: str) -> Array:
        shift = self._masks[-1].state_shift
        return np.asarray(cells & _RACE << shift == (_SEVERAL | KINDS[kind]) << shift)

    def have_been_stored_alone(self, cells: Array) -> Array:
        """Which cells have been written by just one party of the top level."""
        return np.asarray(cells >> self._masks[-1].state_shift & (_SEVERAL | KINDS["atomic"]) == KINDS["atomic"])

    def is_fresh(self, cell: Value, tag: Value) -> Value:
        """Whether nobody has come in the current period of the top level."""
        period = self._masks[-1].period
        return (cell ^ tag) & period != 0 if period else cell == 0

    def owned(self, tag: Value, kind: str) -> Value:
        """A cell after its first access."""
        return tag | sum(KINDS[kind] << masks.state_shift for masks in self._masks) | DEFINED

    def touched(self, cell: Value, tag: Value, kind: str) -> tuple[Value, Value]:
        """The cell after one more access, and whether that may race."""
        new, difference, may_race = tag | DEFINED, cell ^ tag, cell.code.constant(False, BOOL)
        for shift, party, period in self._masks:
            is_current = difference & period == 0 if period else cell != 0
            earlier = cell & _RACE << shift | where(difference & party != 0, cell.like(_SEVERAL << shift), 0)
            state = where(is_current, earlier, 0) | KINDS[kind] << shift
            new, may_race = new | state, may_race | (state == _RACE << shift)
        if kind != "store":
            new = where(state & _SEVERAL << shift != 0, self.crowded(tag, kind), new)
        return new, may_race


_IN_WARP, _IN_BLOCK = Level("lane", 5, "warp_period", 7), Level("warp", 5, "block_period", 11)
_BLOCKS = Level("block", 26)
FEW_LANES = 2**28
"""Up to this many, a thread's number in the grid fits a 32-bit cell."""


def scratch_layout(syncs_warps: bool) -> CellLayout:
    if syncs_warps:
        return CellLayout(U64, (Level("lane", 5, "warp_period", 23), Level("warp", 5, "block_period", 24)))
    return CellLayout(U32, (Level("thread", 10, "block_period", 18),))


def global_layout(syncs_warps: bool, syncs_blocks: bool, has_few_lanes: bool) -> CellLayout:
    if syncs_warps:
        return CellLayout(U64, (_IN_WARP, _IN_BLOCK, _BLOCKS))
    if syncs_blocks or not has_few_lanes:
        return CellLayout(U64, (Level("thread", 10, "block_period", 21), _BLOCKS))
    return CellLayout(U32, (Level("thread_in_grid", 28),))
