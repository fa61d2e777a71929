"""The first pass over a log: which cells could race at all, and who touched those.

The array is cut into cells, as wide as the narrowest access. A cell is suspect if one thread writes it and another
touches it. Most kernels have none, and then no access is ever listed lane by lane.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpusim.analysis.access_log import LoggedAccess
from gpusim.analysis.clocks import pick
from gpusim.machine.lanes import ALL
from gpusim.machine.memory import Region
from gpusim.numerics.formats import UNSIGNED, Array

_NOBODY, _APART = -1, -2
"""In place of a cell's writer. An asynchronous access is by none of the threads."""
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""Odd, so that multiplying by it loses no bits. It folds several stored values into one number."""
_PAGE_SHIFT = 5
_PAGE_BYTES = 1 << _PAGE_SHIFT
"""No access is wider than a page, so none straddles two."""
_DENSE_BYTES, _DENSE_BYTES_PER_LANE = 1 << 16, 256
"""An array larger than both of these allow counts as sparsely touched."""
_SLAB_CELLS, _MOST_SLABS = 1 << 17, 32
_SLAB_TOUCHES = 1 << 21
"""A pipeline writes few cells, but over and over."""
_LONG_LOG = 128
"""A log of more entries comes from a loop, and is worth searching for entries that touch the same cells."""


class Touches(NamedTuple):
    """Accesses listed one by one. Each field has an item for each cell that each lane touched."""

    cell: Array
    entry: Array
    """An index into the log."""
    thread: Array
    """Numbered through the grid."""
    acquired: Array

    def only(self, which: Array | slice) -> Touches:
        return Touches(*(column[which] for column in self))

    @staticmethod
    def joined(parts: list[Touches]) -> Touches:
        return Touches(*map(np.concatenate, zip(*parts)))


class _Hits(NamedTuple):
    """An entry's touches of suspect cells, and where each lies in the entry's arrays."""

    cell: Array
    thread: Array
    row: Array
    column: Array
    part: Array


class Suspects:
    """The suspect cells of one array's log."""

    def __init__(self, region: Region, log: list[LoggedAccess], width: int, fences_are_alike: bool) -> None:
        self._log, self._width = log, width
        self._pages: Array | None = None
        nbytes, lanes = region.nbytes, width * sum(len(entry.blocks) for entry in log)
        if nbytes > max(_DENSE_BYTES, _DENSE_BYTES_PER_LANE * lanes) and not region.is_scratch:
            nbytes = self._drop_untouched_pages()
        self._cell_bytes = min(entry.size for entry in log)
        self._cells = -(-nbytes // _PAGE_BYTES) * _PAGE_BYTES // self._cell_bytes

        # If every block does the same to its own shared memory, the first stands for them all.
        self._one_block = region.is_scratch and fences_are_alike and all(map(_is_same_in_all_blocks, log))
        self._copies = len(log[0].blocks) if region.is_scratch and not self._one_block else 1

        self._model = list(range(len(log)))
        """For each entry, the first in which the same threads touch the same cells."""
        if len(log) > _LONG_LOG:
            firsts: dict[Hashable, int] = {}
            self._model = [firsts.setdefault(entry.pattern, index) for index, entry in enumerate(log)]
        self._repeated = {model for index, model in enumerate(self._model) if model != index}
        self._hits: dict[int, _Hits] = {}
        models = [entry for index, entry in enumerate(self._log) if self._model[index] == index]
        self._is_suspect = self._find(models)
        if self._is_suspect is not None and any(entry.is_apart and entry.size > self._cell_bytes for entry in log):
            self._is_suspect &= self._telling_cells(models)

    def __bool__(self) -> bool:
        return self._is_suspect is not None

    def _drop_untouched_pages(self) -> int:
        """Renumber the offsets as if the array had only the pages that are touched. Returns its new size."""
        offsets = [entry.offset for entry in self._log]
        self._pages = pages = np.unique(np.concatenate([offset.ravel() for offset in offsets]) >> _PAGE_SHIFT)
        self._log = [
            replace(entry, offsets=(pages.searchsorted(offset >> _PAGE_SHIFT) << _PAGE_SHIFT | offset % _PAGE_BYTES,))
            for entry, offset in zip(self._log, offsets)
        ]
        return len(pages) * _PAGE_BYTES

    def offsets_of(self, cells: Array) -> Array:
        offset = cells % self._cells * self._cell_bytes
        if self._pages is None:
            return np.asarray(offset)
        return np.asarray(self._pages[offset >> _PAGE_SHIFT] << _PAGE_SHIFT | offset % _PAGE_BYTES)

    def _pieces(self, entry: LoggedAccess) -> tuple[Array, Array]:
        """Each lane's piece of the array, counted in the entry's own size; and each lane's number in the grid."""
        if entry.lanes is None:
            rows = np.arange(1 if self._one_block else len(entry.blocks), dtype=np.int32)[:, None]
            threads = np.arange(self._width, dtype=np.int32)
            threads = threads if entry.issuer is None else np.broadcast_to(entry.issuer, (len(rows), self._width))
            lanes = (rows + entry.blocks.start) * self._width + threads
        else:
            rows, lanes = entry.lanes // self._width, entry.lanes + entry.blocks.start * self._width
        piece = entry.offset >> (entry.size.bit_length() - 1)
        if self._copies > 1:
            owners = rows if entry.owners is None else entry.owners[rows, 0]
            piece = piece + owners * (self._cells * self._cell_bytes // entry.size)
        return piece, lanes

    def _by_piece(self, cells: Array, entry: LoggedAccess) -> Array:
        return cells.reshape(-1, entry.size // self._cell_bytes)

    def _find(self, log: list[LoggedAccess]) -> Array | None:
        """True for each cell that some thread touches besides its last writer. None if there is no such cell."""
        writer = np.full(self._copies * self._cells, _NOBODY, np.int32)
        for entry in log:
            if entry.writes:
                piece, lane, mask = np.broadcast_arrays(*self._pieces(entry), entry.mask)
                if entry.mask is not ALL:
                    piece, lane = piece[mask], lane[mask]
                self._by_piece(writer, entry)[piece] = _APART if entry.is_apart else lane[..., None]
        suspect = None
        for entry in log:
            piece, lane = self._pieces(entry)
            writers = self._by_piece(writer, entry).take(piece, axis=0)
            if writers.max() == _NOBODY:
                continue
            is_another = (writers != lane[..., None]) | entry.is_apart
            written_by_another = is_another & (writers != _NOBODY) & entry.mask[..., None]
            if written_by_another.any():
                suspect = np.zeros(len(writer), bool) if suspect is None else suspect
                row, column, part = np.nonzero(written_by_another)
                self._by_piece(suspect, entry)[pick(piece, row, column), part] = True
        return suspect

    def _telling_cells(self, log: list[LoggedAccess]) -> Array:
        """Two accesses that overlap both have the first cell of the narrower. The other cells only tell of values."""
        telling = np.zeros(self._copies * self._cells, bool)
        valued = {entry.op for entry in self._log if entry.values is not None}
        for entry in log:
            self._by_piece(telling, entry)[self._pieces(entry)[0], : None if entry.op in valued else 1] = True
        return telling

    def slabs(self) -> Iterator[list[int]]:
        """Narrow the suspects to one part of the array after another, since listing them all takes much memory.

        Yields the entries that may touch that part.
        """
        assert self._is_suspect is not None
        cells = int(np.count_nonzero(self._is_suspect))
        copied = sum(entry.size for entry in self._log if entry.writes and entry.is_apart) * self._width
        touches = min(copied * self._copies // self._cell_bytes, cells * len(self._log))
        slabs = min(_MOST_SLABS, max(-(-cells // _SLAB_CELLS), -(-touches // _SLAB_TOUCHES), 1))
        if slabs == 1:
            yield list(range(len(self._log)))
            return
        every_suspect, spans = self._is_suspect, [self._span(entry) for entry in self._log]
        size = -(-len(every_suspect) // slabs)
        for start in range(0, len(every_suspect), size):
            self._is_suspect, self._hits = np.zeros(len(every_suspect), bool), {}
            self._is_suspect[start : start + size] = every_suspect[start : start + size]
            yield [index for index, (low, high) in enumerate(spans) if low < start + size and start < high]
        self._is_suspect = every_suspect

    def _span(self, entry: LoggedAccess) -> tuple[int, int]:
        piece, cells = self._pieces(entry)[0], entry.size // self._cell_bytes
        return int(piece.min()) * cells, (int(piece.max()) + 1) * cells

    def _hits_of(self, index: int) -> _Hits:
        if (model := self._model[index]) in self._hits:
            return self._hits[model]
        assert self._is_suspect is not None
        entry = self._log[index]
        piece, lane = self._pieces(entry)
        hit = self._by_piece(self._is_suspect, entry).take(piece, axis=0) & entry.mask[..., None]
        row, column, part = np.nonzero(np.broadcast_to(hit, (*lane.shape, hit.shape[2])))
        hits = _Hits(pick(piece, row, column) * hit.shape[2] + part, lane[row, column], row, column, part)
        if model in self._repeated:
            self._hits[model] = hits
        return hits

    def loads(self, index: int) -> Touches:
        return self._touches(index, self._hits_of(index))

    def stores(self, index: int) -> tuple[Touches, Array]:
        """One entry's touches of suspect cells, and a hash of what it stored in each."""
        hits = self._hits_of(index)
        return self._touches(index, hits), np.full(len(hits.cell), self._stored_hash(self._log[index], hits))

    def _touches(self, index: int, hits: _Hits) -> Touches:
        entry, count = self._log[index], len(hits.cell)
        acquired = pick(entry.acquired, hits.row, hits.column if entry.issuer is None else hits.thread % self._width)
        return Touches(hits.cell, np.full(count, index, np.int32), hits.thread, np.full(count, acquired))

    def _stored_hash(self, entry: LoggedAccess, hits: _Hits) -> Array:
        if entry.is_compare_and_swap:  # These count as all alike, so that they form one streak.
            return ~np.zeros(1, np.uint64)
        if entry.values is None:  # An unknown value must equal no other.
            return ~(np.arange(1, len(hits.row) + 1, dtype=np.uint64) + np.uint64(entry.time << 32))
        words = np.ascontiguousarray(entry.values).view(UNSIGNED[min(self._cell_bytes, 8)]).astype(np.uint64)
        if self._cell_bytes > 8:
            words = words[..., ::2] * _HASH_MULTIPLIER + words[..., 1::2]
        if self._one_block and len(entry.blocks) > 1:  # Two stores are alike only if they are alike in every block.
            weights = np.cumprod(np.full(len(entry.blocks), _HASH_MULTIPLIER))
            words = (words * weights[:, None, None]).sum(axis=0, keepdims=True)
        return pick(words, hits.row, hits.column, hits.part)


def _is_same_in_all_blocks(entry: LoggedAccess) -> bool:
    is_one_row = entry.lanes is None and len(entry.mask) == len(entry.offsets[0]) == len(entry.acquired) == 1
    is_own = entry.owners is None and (entry.issuer is None or len(entry.issuer) == 1)
    return is_one_row and is_own and entry.clocks.same_in_all_blocks and (not entry.end or entry.end.same_in_all_blocks)
