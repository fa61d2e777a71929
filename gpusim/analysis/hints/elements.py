"""Sets of an array's elements."""

from math import prod

import numpy as np

from gpusim.machine.allocations import ArrayView
from gpusim.machine.lanes import ALL
from gpusim.machine.memory import Access, Region
from gpusim.numerics.formats import Array

_ELEMENTS_PER_LISTED = 256
"""A list serves for as long as it has at most one element in this many."""


class ElementSet:
    """A list while it is small, so that a small launch on a large array costs little; then a flag for each element."""

    def __init__(self, region: Region, view: ArrayView) -> None:
        self._view, self._itemsize = view, view.dtype.itemsize
        self._capacity = region.nbytes // self._itemsize + 1
        self._listed = [np.zeros(0, np.int64)]
        row_major = ArrayView(view.name, view.dtype, view.shape).byte_strides
        self._room_in_list = self._capacity // _ELEMENTS_PER_LISTED if view.byte_strides == row_major else 0
        self._flags: Array | None = None

    def add(self, access: Access, lanes: Array) -> None:
        offset = access.offset
        if lanes is not ALL:
            offset, lanes = np.broadcast_arrays(offset, lanes)
            offset = offset[lanes]
        first = offset.reshape(-1) // self._itemsize
        for element in range(max(access.size // self._itemsize, 1)):
            self._room_in_list -= len(first)
            if self._room_in_list >= 0:
                self._listed.append(first + element)
                continue
            if self._flags is None:
                self._flags = np.zeros(self._capacity, bool)
                self._flags[np.concatenate(self._listed)] = True
            self._flags[element:][first] = True

    def _shaped(self, flags: Array) -> Array:
        view = self._view
        strides = [stride // self._itemsize for stride in view.byte_strides]
        return np.ndarray(view.shape, bool, flags, view.offset // self._itemsize, strides)

    def __len__(self) -> int:
        return len(self.indices()) if self._flags is None else int(np.count_nonzero(self._shaped(self._flags)))

    @property
    def is_full(self) -> bool:
        return len(self) == prod(self._view.shape)

    def indices(self) -> Array:
        """Flat, row-major and in rising order."""
        if self._flags is not None:
            return np.flatnonzero(self._shaped(self._flags))
        indices = np.unique(np.concatenate(self._listed)) - self._view.offset // self._itemsize
        return np.asarray(indices[(indices >= 0) & (indices < prod(self._view.shape))])


def element_name(view: ArrayView, flat_index: int) -> str:
    return f"{view.name}[{', '.join(map(str, np.unravel_index(flat_index, view.shape)))}]"
