"""Copies of memory that share their unchanged pages, so that many snapshots of a large array cost little."""

from __future__ import annotations

import weakref

import numpy as np

from gpusim.numerics.formats import Array

_PAGE_BYTES = 1 << 16


class FrozenBytes:
    """Some bytes as they were at one moment. `earlier` is an older copy of the same memory, to share pages with."""

    def __init__(self, data: Array, earlier: FrozenBytes | None) -> None:
        pairs = list(zip(earlier._pages, _pages_of(data))) if earlier else []
        unchanged = [np.array_equal(old, new) for old, new in pairs]
        self._pages: list[Array]
        self._joined: weakref.ref[Array] | None = None
        """The pages in one piece, for as long as something uses that."""
        if any(unchanged):
            self._pages = [old if same else new.copy() for (old, new), same in zip(pairs, unchanged)]
        else:
            whole = data.copy()
            self._pages, self._joined = _pages_of(whole), weakref.ref(whole)  # The pages keep it alive.

    def read(self) -> Array:
        """The bytes, which the caller must not change."""
        joined = self._joined() if self._joined else None
        if joined is None:
            joined = np.concatenate(self._pages)
            self._joined = weakref.ref(joined)
        return joined


def _pages_of(data: Array) -> list[Array]:
    return [data[start : start + _PAGE_BYTES] for start in range(0, max(len(data), 1), _PAGE_BYTES)]
