"""Finds the races in a log of accesses to one array.

A cheap pass marks the suspects: cells that one thread writes and another touches. Only those are examined. Being
ordered is transitive, so it is enough to compare each access with the writes just before and just after it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpusim.analysis.ordering import Clocks, Releases, pick
from gpusim.machine.decode import Op
from gpusim.machine.lanes import ALL
from gpusim.machine.memory import Allocation
from gpusim.numerics.formats import UNSIGNED, Array

_NOBODY = -1
_MIXER = np.uint64(0x9E3779B97F4A7C15)
"""An odd multiplier, for folding a cell's values in several blocks into one number."""


@dataclass(eq=False, slots=True)
class Entry:
    """One access, still in its broadcast shape."""

    op: Op
    writes: bool
    atomic: bool
    offsets: tuple[Array, ...]
    """Their sum is the offset. A part for the block and a part for the thread take far less room than the sum."""
    size: int
    mask: Array
    values: Array | None
    time: int
    blocks: range
    clocks: Clocks

    @property
    def offset(self) -> Array:
        return self.offsets[0] if len(self.offsets) == 1 else self.offsets[0] + self.offsets[1]


class Touches(NamedTuple):
    """Accesses spelled out: one item for each cell that each lane touched."""

    cell: Array
    entry: Array
    block: Array
    thread: Array

    def only(self, which: Array) -> Touches:
        return Touches(*(column[which] for column in self))


class Race(NamedTuple):
    """Unordered pairs of accesses; the first of each pair happened to come first."""

    first: Touches
    second: Touches


class Judge:
    def __init__(self, allocation: Allocation, log: list[Entry], width: int, releases: Releases) -> None:
        self.log, self.width, self.releases = log, width, releases
        self.cell_bytes = min(entry.size for entry in log)
        self.cells = -(-allocation.nbytes // 16) * 16 // self.cell_bytes
        self.shared = allocation.space == "shared"
        # If every block does the same to its own shared memory, the first stands for them all.
        self.one_block = self.shared and all(
            len(entry.mask) == len(entry.offsets[0]) == 1 and entry.clocks.same_in_all_blocks for entry in log
        )
        self.copies = len(log[0].blocks) if self.shared and not self.one_block else 1

    def _lanes(self, entry: Entry) -> tuple[Array, Array]:
        """Each lane's piece of the array, counted in the entry's own size; and each lane's number in the grid."""
        rows = np.arange(1 if self.one_block else len(entry.blocks))[:, None]
        piece = entry.offset >> (entry.size.bit_length() - 1)
        if self.copies > 1:
            piece = piece + rows * (self.cells * self.cell_bytes // entry.size)
        who = (rows + entry.blocks.start) * self.width
        return piece, who.astype(np.int32) + np.arange(self.width, dtype=np.int32)

    def _by_piece(self, cells: Array, entry: Entry) -> Array:
        return cells.reshape(-1, entry.size // self.cell_bytes)

    def suspects(self) -> Array | None:
        writer = np.full(self.copies * self.cells, _NOBODY, np.int32)
        for entry in self.log:
            if entry.writes:
                piece, who, mask = np.broadcast_arrays(*self._lanes(entry), entry.mask)
                piece, who = (piece, who) if entry.mask is ALL else (piece[mask], who[mask])
                self._by_piece(writer, entry)[piece] = who[..., None]
        suspect = None
        for entry in self.log:
            piece, who = self._lanes(entry)
            found = self._by_piece(writer, entry).take(piece, axis=0)
            if (
                found.max() != _NOBODY
                and (other := (found != who[..., None]) & (found != _NOBODY) & entry.mask[..., None]).any()
            ):
                suspect = np.zeros(len(writer), bool) if suspect is None else suspect
                row, thread, part = np.nonzero(other)
                self._by_piece(suspect, entry)[pick(piece, row, thread), part] = True
        return suspect

    def _touches(self, index: int, suspect: Array) -> tuple[Touches, Array]:
        """One entry's touches of suspect cells, and a signature of what it stored in each."""
        entry = self.log[index]
        piece, who = self._lanes(entry)
        hit = self._by_piece(suspect, entry).take(piece, axis=0) & entry.mask[..., None]
        row, thread, part = np.nonzero(np.broadcast_to(hit, (*who.shape, hit.shape[2])))
        cell = pick(piece, row, thread) * hit.shape[2] + part
        touches = Touches(cell, np.full(len(cell), index), row + entry.blocks.start, thread)
        return touches, np.broadcast_to(self._signature(entry, row, thread, part), cell.shape)

    def _signature(self, entry: Entry, row: Array, thread: Array, part: Array) -> Array:
        if entry.values is None:  # Compare-and-swaps are all alike; any other unknown value is like no other.
            unique = np.arange(len(row), dtype=np.uint64) + np.uint64(entry.time << 32)
            return ~(np.zeros(1, np.uint64) if entry.op.form.get("OP") == "cas" else unique + np.uint64(1))
        words = np.ascontiguousarray(entry.values).view(UNSIGNED[min(self.cell_bytes, 8)]).astype(np.uint64)
        if self.cell_bytes > 8:
            words = words[..., ::2] * _MIXER + words[..., 1::2]
        if self.one_block:
            weights = np.cumprod(np.full(len(entry.blocks), _MIXER))
            words = (words * weights[:, None, None]).sum(axis=0, keepdims=True)
        return pick(words, row, thread, part)

    def races(self, skip: set[Op]) -> Iterator[Race]:
        """`skip` has the loads that need no more looking at."""
        if (suspect := self.suspects()) is None:
            return
        parts = [self._touches(index, suspect) for index, entry in enumerate(self.log) if entry.writes]
        writes = Touches(*map(np.concatenate, zip(*(touches for touches, _ in parts))))
        order = np.argsort(writes.cell, kind="stable")
        writes, stored = writes.only(order), np.concatenate([signature for _, signature in parts])[order]
        atomic = np.array([entry.atomic for entry in self.log])

        # A run is a stretch of writes that store the same value in one cell. Within it, order does not matter.
        run = np.cumsum(np.r_[True, (writes.cell[1:] != writes.cell[:-1]) | (stored[1:] != stored[:-1])])
        count, at = len(run), np.arange(len(run))
        plain_before = np.r_[-1, np.maximum.accumulate(np.where(atomic[writes.entry], -1, at))]
        plain_after = np.r_[np.minimum.accumulate(np.where(atomic[writes.entry], count, at)[::-1])[::-1], count]

        def candidates(touches: Touches, other: Array) -> Array:
            there = np.clip(other, 0, count - 1)
            same_cell = (other == there) & (writes.cell[there] == touches.cell)
            same_thread = (writes.thread[there] == touches.thread) & (writes.block[there] == touches.block)
            return np.flatnonzero(same_cell & ~same_thread & ~(atomic[writes.entry[there]] & atomic[touches.entry]))

        # The last two also catch a store that is ordered after only one of several equal ones.
        run_start = np.searchsorted(run, run)
        for other in (plain_before[:-1], np.where(atomic[writes.entry], plain_after[1:], run_start[run_start - 1])):
            pairs = candidates(writes, other)
            pairs = pairs[run[pairs] != run[other[pairs]]]
            yield from self._unordered(
                writes.only(np.minimum(pairs, other[pairs])), writes.only(np.maximum(pairs, other[pairs]))
            )

        keys = writes.cell * len(self.log) + writes.entry
        for index, entry in enumerate(self.log):
            if entry.writes or entry.op in skip:
                continue
            reads, _ = self._touches(index, suspect)
            after = np.searchsorted(keys, reads.cell * len(self.log) + index)
            neighbours = [after - 1, after]
            if atomic.any():  # Atomics are not ordered among themselves, so look at both ends of a stretch of them.
                neighbours += [plain_before[after], plain_before[after] + 1, plain_after[after], plain_after[after] - 1]
            for other in neighbours:
                pairs = candidates(reads, other)
                pairs = pairs[~self._joins_run(reads.only(pairs), run[other[pairs]], writes, run)]
                earlier = other[pairs] < after[pairs]
                yield from self._unordered(writes.only(other[pairs[earlier]]), reads.only(pairs[earlier]))
                yield from self._unordered(reads.only(pairs[~earlier]), writes.only(other[pairs[~earlier]]))

    def _joins_run(self, reads: Touches, read_run: Array, writes: Touches, run: Array) -> Array:
        """A reader is safe from a run if it has stored that value itself, or only guesses for its own `cas`."""
        excusing = np.array([entry.op.form.get("OP") == "cas" for entry in self.log])[writes.entry]
        excusing |= writes.entry < (reads.entry[0] if len(reads.entry) else 0)
        if not len(reads.entry) or run[-1] == len(run):
            return np.zeros(len(reads.entry), bool)
        lanes = self.log[-1].blocks.stop * self.width + int(writes.block.max()) * self.width
        members = (run * lanes + writes.block * self.width + writes.thread)[excusing]
        return np.isin(read_run * lanes + reads.block * self.width + reads.thread, members)

    def _unordered(self, first: Touches, second: Touches) -> Iterator[Race]:
        if not len(first.cell):
            return
        time = np.array([entry.time for entry in self.log])[first.entry]
        same_block, ordered = first.block == second.block, np.zeros(len(time), bool)
        order = np.argsort(second.entry, kind="stable")
        for pairs in np.split(order, np.flatnonzero(np.diff(second.entry[order])) + 1):
            entry = self.log[second.entry[pairs[0]]]
            row, thread = second.block[pairs] - entry.blocks.start, second.thread[pairs]
            ordered[pairs] = same_block[pairs] & entry.clocks.covers(row, thread, first.thread[pairs], time[pairs])
            known = np.broadcast_to(pick(entry.clocks.acquired, row, thread), pairs.shape)
            doubtful = (known != 0) & ~ordered[pairs]
            for pair, knows in zip(pairs[doubtful].tolist(), known[doubtful].tolist()):
                earlier = int(first.block[pair]), int(first.thread[pair]), int(time[pair])
                ordered[pair] = self.releases.covers(knows, bool(same_block[pair]), *earlier)
        if not ordered.all():
            yield Race(first.only(~ordered), second.only(~ordered))
