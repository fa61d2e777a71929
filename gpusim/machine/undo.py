"""Undoing a launch's stores, so that a fault leaves the arrays as they were."""

import numpy as np

from gpusim.numerics.formats import Array

_SMALLEST_PAGE_SHIFT = 10
_MOST_PAGES_SHIFT = 16
_SAVED_WHOLE = 1 << 16
"""Up to this many bytes, copying the whole array is quicker than working out which pages a store touches."""

Journal = list[tuple[Array, Array]]
"""(some memory, what it held), oldest first. A run has only one, since two allocations can share host memory."""


class UndoLog:
    """Saves each page of an array before the first store to it. Its cost follows what is written, not the size."""

    def __init__(self, data: Array, journal: Journal) -> None:
        self._data = data
        self._shift = max(_SMALLEST_PAGE_SHIFT, len(data).bit_length() - _MOST_PAGES_SHIFT)
        self._unsaved = np.ones((len(data) >> self._shift) + 1, bool)
        self._journal = journal
        self._is_complete = False
        self._saved: list[tuple[int, Array]] = []

    def save(self, offset: Array, mask: Array, size: int) -> None:
        """Call it before the lanes of `mask` each store `size` bytes at `offset`. No store straddles two pages."""
        if self._is_complete:
            return
        if len(self._data) <= max(_SAVED_WHOLE, 4 * offset.size * size):
            self._keep(0, len(self._data))
            self._is_complete = True
            return
        first, last = int(offset.min()) >> self._shift, int(offset.max()) >> self._shift
        pages = first + np.flatnonzero(self._unsaved[first : last + 1])
        if len(pages) > 2 + (2 * offset.size * size >> self._shift):  # The stores are scattered over that range.
            offset, mask = np.broadcast_arrays(offset, mask)
            touched = offset[mask] >> self._shift
            pages = np.unique(touched[self._unsaved[touched]])
        if len(pages):
            self._save_pages(pages)

    def save_range(self, start: int, stop: int) -> None:
        """Call it before any stores to these bytes."""
        first, last = start >> self._shift, stop - 1 >> self._shift
        if not self._is_complete and len(pages := first + np.flatnonzero(self._unsaved[first : last + 1])):
            self._save_pages(pages)

    def _save_pages(self, pages: Array) -> None:
        """Neighbouring pages are copied as one."""
        breaks = (np.flatnonzero(pages[1:] - pages[:-1] > 1) + 1).tolist()
        for first, stop in zip([0, *breaks], [*breaks, len(pages)]):
            start, end = int(pages[first]) << self._shift, int(pages[stop - 1]) + 1 << self._shift
            self._keep(start, end)
        self._unsaved[pages] = False

    def _keep(self, start: int, stop: int) -> None:
        copy = self._data[start:stop].copy()
        self._journal.append((self._data[start:stop], copy))
        self._saved.append((start, copy))

    def as_it_was(self) -> Array:
        """A copy of the array from before the first store."""
        data = self._data.copy()
        for start, copy in reversed(self._saved):
            data[start : start + len(copy)] = copy
        return data


def restore(journal: Journal) -> None:
    for target, before in reversed(journal):
        target[:] = before
