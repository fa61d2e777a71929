"""Finds the races in a log of accesses to one array.

The array is cut into cells, as wide as the narrowest access. A cheap first pass marks the suspect cells: those that
one thread writes and another touches. Only accesses to those are listed one by one, and sorted by cell and by time.
Happens-before is transitive, so it is then enough to compare each access with the writes just before and after it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpusim.analysis.ordering import Clocks, ReleaseLog, pick
from gpusim.machine.decode import Op
from gpusim.machine.lanes import ALL
from gpusim.machine.memory import Region
from gpusim.numerics.formats import UNSIGNED, Array
from gpusim.ptx.effects import Operation

_NOBODY = -1
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""Odd, so that multiplying by it loses no bits. It folds several stored values into one number."""
_PAGE_SHIFT = 5
_PAGE_BYTES = 1 << _PAGE_SHIFT
"""No access is wider than a page, so none straddles two."""
_DENSE_BYTES, _DENSE_BYTES_PER_LANE = 1 << 16, 256
"""An array larger than both of these allow counts as sparsely touched."""


@dataclass(eq=False, slots=True)
class LoggedAccess:
    """One instruction's access, for all of its lanes, with what they knew at the time."""

    op: Op
    writes: bool
    atomic: bool
    offsets: tuple[Array, ...]
    """Their sum is the offset. A part for the block and a part for the thread take far less room than the sum."""
    size: int
    mask: Array
    values: Array | None
    """What it stored, if that is known."""
    time: int
    blocks: range
    clocks: Clocks

    @property
    def offset(self) -> Array:
        return self.offsets[0] if len(self.offsets) == 1 else self.offsets[0] + self.offsets[1]

    @property
    def is_compare_and_swap(self) -> bool:
        return self.op.effects.operation is Operation.CAS


class Touches(NamedTuple):
    """Accesses listed one by one. Each field has an item for each cell that each lane touched."""

    cell: Array
    entry: Array
    """An index into the log."""
    block: Array
    thread: Array

    def only(self, which: Array) -> Touches:
        return Touches(*(column[which] for column in self))


class Race(NamedTuple):
    """Pairs of accesses that nothing orders. The first of each pair happened to come first in this run."""

    first: Touches
    second: Touches


class _Writes:
    """The writes to suspect cells, sorted by cell and then by time. Here a write goes by its position in that order."""

    def __init__(self, touches: Touches, stored: Array, entry_is_atomic: Array) -> None:
        order = np.argsort(touches.cell, kind="stable")
        self.touches, stored = touches.only(order), stored[order]
        self.count, self._entry_is_atomic = len(order), entry_is_atomic
        self.is_atomic = entry_is_atomic[self.touches.entry]

        cell, position = self.touches.cell, np.arange(self.count)
        self.streak = np.cumsum(np.r_[True, (cell[1:] != cell[:-1]) | (stored[1:] != stored[:-1])])
        """Numbers each streak of writes that store the same value in one cell. Within one, order does not matter."""
        self.plain_before = np.r_[-1, np.maximum.accumulate(np.where(self.is_atomic, -1, position))]
        """For each position, and for the end, the last write before it that is not atomic; -1 if there is none."""
        backwards = np.where(self.is_atomic, self.count, position)[::-1]
        self.plain_from = np.r_[np.minimum.accumulate(backwards)[::-1], self.count]
        """Likewise the first at or after it; `count` if there is none."""

    def conflicting(self, touches: Touches, positions: Array) -> Array:
        """The indices i at which `touches[i]` and the write at `positions[i]` would race if nothing ordered them."""
        writes, there = self.touches, np.clip(positions, 0, self.count - 1)
        same_cell = (positions == there) & (writes.cell[there] == touches.cell)
        same_thread = (writes.thread[there] == touches.thread) & (writes.block[there] == touches.block)
        both_atomic = self.is_atomic[there] & self._entry_is_atomic[touches.entry]
        return np.flatnonzero(same_cell & ~same_thread & ~both_atomic)


class RaceFinder:
    """Judges one array's log."""

    def __init__(self, region: Region, log: list[LoggedAccess], width: int, releases: ReleaseLog) -> None:
        self.log, self._width, self._releases = log, width, releases
        self._pages: Array | None = None
        nbytes, lanes = region.nbytes, width * sum(len(entry.blocks) for entry in log)
        if nbytes > max(_DENSE_BYTES, _DENSE_BYTES_PER_LANE * lanes) and not region.is_scratch:
            nbytes = self._drop_untouched_pages()
        self._cell_bytes = min(entry.size for entry in log)
        self._cells = -(-nbytes // _PAGE_BYTES) * _PAGE_BYTES // self._cell_bytes

        # If every block does the same to its own shared memory, the first stands for them all.
        self._one_block = region.is_scratch and all(
            len(entry.mask) == len(entry.offsets[0]) == 1 and entry.clocks.same_in_all_blocks for entry in log
        )
        self._copies = len(log[0].blocks) if region.is_scratch and not self._one_block else 1

    def _drop_untouched_pages(self) -> int:
        """Renumber the offsets as if the array had only the pages that are touched. Returns its new size."""
        offsets = [entry.offset for entry in self.log]
        self._pages = pages = np.unique(np.concatenate([offset.ravel() for offset in offsets]) >> _PAGE_SHIFT)
        self.log = [
            replace(entry, offsets=(pages.searchsorted(offset >> _PAGE_SHIFT) << _PAGE_SHIFT | offset % _PAGE_BYTES,))
            for entry, offset in zip(self.log, offsets)
        ]
        return len(pages) * _PAGE_BYTES

    def offsets_of(self, cells: Array) -> Array:
        offset = cells % self._cells * self._cell_bytes
        if self._pages is None:
            return np.asarray(offset)
        return np.asarray(self._pages[offset >> _PAGE_SHIFT] << _PAGE_SHIFT | offset % _PAGE_BYTES)

    def races(self, skip: set[Op]) -> Iterator[Race]:
        """`skip` has the loads that have been reported often enough."""
        if (suspect := self._suspect_cells()) is None:
            return
        touches, stored = zip(*(self._touches(index, suspect) for index, entry in enumerate(self.log) if entry.writes))
        all_touches = Touches(*map(np.concatenate, zip(*touches)))
        writes = _Writes(all_touches, np.concatenate(stored), np.array([entry.atomic for entry in self.log]))
        yield from self._between_writes(writes)
        keys = writes.touches.cell * len(self.log) + writes.touches.entry
        for index, entry in enumerate(self.log):
            if not entry.writes and entry.op not in skip:
                reads, _ = self._touches(index, suspect)
                next_write = np.searchsorted(keys, reads.cell * len(self.log) + index)
                yield from self._with_reads(writes, reads, next_write)

    # The first pass

    def _pieces(self, entry: LoggedAccess) -> tuple[Array, Array]:
        """Each lane's piece of the array, counted in the entry's own size; and each lane's number in the grid."""
        rows = np.arange(1 if self._one_block else len(entry.blocks))[:, None]
        piece = entry.offset >> (entry.size.bit_length() - 1)
        if self._copies > 1:
            piece = piece + rows * (self._cells * self._cell_bytes // entry.size)
        first_lane = (rows + entry.blocks.start) * self._width
        return piece, first_lane.astype(np.int32) + np.arange(self._width, dtype=np.int32)

    def _by_piece(self, cells: Array, entry: LoggedAccess) -> Array:
        return cells.reshape(-1, entry.size // self._cell_bytes)

    def _suspect_cells(self) -> Array | None:
        """True for each cell that some thread touches besides its last writer. None if there is no such cell."""
        writer = np.full(self._copies * self._cells, _NOBODY, np.int32)
        for entry in self.log:
            if entry.writes:
                piece, lane, mask = np.broadcast_arrays(*self._pieces(entry), entry.mask)
                if entry.mask is not ALL:
                    piece, lane = piece[mask], lane[mask]
                self._by_piece(writer, entry)[piece] = lane[..., None]
        suspect = None
        for entry in self.log:
            piece, lane = self._pieces(entry)
            writers = self._by_piece(writer, entry).take(piece, axis=0)
            if writers.max() == _NOBODY:
                continue
            written_by_another = (writers != lane[..., None]) & (writers != _NOBODY) & entry.mask[..., None]
            if written_by_another.any():
                suspect = np.zeros(len(writer), bool) if suspect is None else suspect
                row, thread, part = np.nonzero(written_by_another)
                self._by_piece(suspect, entry)[pick(piece, row, thread), part] = True
        return suspect

    # The second pass

    def _touches(self, index: int, suspect: Array) -> tuple[Touches, Array]:
        """One entry's touches of suspect cells, and a hash of what it stored in each."""
        entry = self.log[index]
        piece, lane = self._pieces(entry)
        hit = self._by_piece(suspect, entry).take(piece, axis=0) & entry.mask[..., None]
        row, thread, part = np.nonzero(np.broadcast_to(hit, (*lane.shape, hit.shape[2])))
        cell = pick(piece, row, thread) * hit.shape[2] + part
        touches = Touches(cell, np.full(len(cell), index), row + entry.blocks.start, thread)
        return touches, np.broadcast_to(self._stored_hash(entry, row, thread, part), cell.shape)

    def _stored_hash(self, entry: LoggedAccess, row: Array, thread: Array, part: Array) -> Array:
        if entry.is_compare_and_swap:  # These count as all alike, so that they form one streak.
            return ~np.zeros(1, np.uint64)
        if entry.values is None:  # An unknown value must equal no other.
            return ~(np.arange(1, len(row) + 1, dtype=np.uint64) + np.uint64(entry.time << 32))
        words = np.ascontiguousarray(entry.values).view(UNSIGNED[min(self._cell_bytes, 8)]).astype(np.uint64)
        if self._cell_bytes > 8:
            words = words[..., ::2] * _HASH_MULTIPLIER + words[..., 1::2]
        if self._one_block:  # Two stores are alike only if they are alike in every block.
            weights = np.cumprod(np.full(len(entry.blocks), _HASH_MULTIPLIER))
            words = (words * weights[:, None, None]).sum(axis=0, keepdims=True)
        return pick(words, row, thread, part)

    def _between_writes(self, writes: _Writes) -> Iterator[Race]:
        """Compare each write with the last plain store before it, and with one more neighbour.

        For an atomic that is the next plain store, since atomics are not ordered among themselves. For a plain store
        it is the start of the streak before, since the store may be ordered after only some of several equal ones.
        """
        streak_start = np.searchsorted(writes.streak, writes.streak)
        second_neighbour = np.where(writes.is_atomic, writes.plain_from[1:], streak_start[streak_start - 1])
        for neighbour in (writes.plain_before[:-1], second_neighbour):
            these = writes.conflicting(writes.touches, neighbour)
            these = these[writes.streak[these] != writes.streak[neighbour[these]]]
            earlier, later = np.minimum(these, neighbour[these]), np.maximum(these, neighbour[these])
            yield from self._unordered(writes.touches.only(earlier), writes.touches.only(later))

    def _with_reads(self, writes: _Writes, reads: Touches, next_write: Array) -> Iterator[Race]:
        """Compare one entry's reads with the writes on either side of them."""
        neighbours = [next_write - 1, next_write]
        if writes.is_atomic.any():  # Atomics are not ordered among themselves, so look at both ends of a row of them.
            before, after = writes.plain_before[next_write], writes.plain_from[next_write]
            neighbours += [before, before + 1, after, after - 1]
        for neighbour in neighbours:
            these = writes.conflicting(reads, neighbour)
            these = these[~self._is_excused(reads.only(these), writes.streak[neighbour[these]], writes)]
            write_came_first = neighbour[these] < next_write[these]
            late, early = these[write_came_first], these[~write_came_first]
            yield from self._unordered(writes.touches.only(neighbour[late]), reads.only(late))
            yield from self._unordered(reads.only(early), writes.touches.only(neighbour[early]))

    def _is_excused(self, reads: Touches, streak: Array, writes: _Writes) -> Array:
        """A read cannot be harmed by a streak that its own thread is part of.

        Either the thread has already stored that same value, or the read is the first guess for its compare-and-swap.
        """
        every_write_differs = writes.streak[-1] == writes.count
        if not len(reads.entry) or every_write_differs:
            return np.zeros(len(reads.entry), bool)
        touches = writes.touches
        is_compare_and_swap = np.array([entry.is_compare_and_swap for entry in self.log])[touches.entry]
        excusing = is_compare_and_swap | (touches.entry < reads.entry[0])
        lanes = (max(int(reads.block.max()), int(touches.block.max())) + 1) * self._width
        members = (writes.streak * lanes + touches.block * self._width + touches.thread)[excusing]
        return np.isin(streak * lanes + reads.block * self._width + reads.thread, members)

    def _unordered(self, first: Touches, second: Touches) -> Iterator[Race]:
        """Those pairs in which `first` does not happen before `second`."""
        if not len(first.cell):
            return
        time = np.array([entry.time for entry in self.log])[first.entry]
        same_block, ordered = first.block == second.block, np.zeros(len(time), bool)
        for pairs in groups_of_equal(second.entry):
            entry = self.log[second.entry[pairs[0]]]
            row, thread = second.block[pairs] - entry.blocks.start, second.thread[pairs]
            ordered[pairs] = same_block[pairs] & entry.clocks.knows(row, thread, first.thread[pairs], time[pairs])
            # What no barrier orders may still be ordered by a release that the second thread has acquired.
            acquired = np.broadcast_to(pick(entry.clocks.acquired, row, thread), pairs.shape)
            undecided = (acquired != 0) & ~ordered[pairs]
            for pair, releases in zip(pairs[undecided].tolist(), acquired[undecided].tolist()):
                earlier = int(first.block[pair]), int(first.thread[pair]), int(time[pair])
                ordered[pair] = self._releases.orders(releases, bool(same_block[pair]), *earlier)
        if not ordered.all():
            yield Race(first.only(~ordered), second.only(~ordered))


def groups_of_equal(keys: Array) -> list[Array]:
    """For each distinct key, the indices that have it."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
