"""Memory as a running kernel sees it: regions, and the accesses that instructions make to them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from gpusim.machine.allocations import WIDEST_ACCESS, Allocation, ArrayView
from gpusim.machine.lanes import ALL
from gpusim.machine.undo import Journal, UndoLog
from gpusim.numerics.formats import UNSIGNED, Array, DType
from gpusim.ptx.effects import Proxy

if TYPE_CHECKING:
    from gpusim.machine.in_flight import AsyncOperation

RESERVED_SHARED = "%reserved_smem_offset_"


@dataclass(eq=False)
class Region:
    """What one run can address: one of the device's allocations, a parameter, or a shared or local array."""

    space: str
    """global, const, param, shared or local."""
    address: int
    nbytes: int
    data: Array
    """(copies, bytes): one copy for each block in shared memory, for each thread in local, and otherwise just one."""
    views: tuple[ArrayView, ...]
    """The arrays in it. There are several if a kernel's arguments overlap, or are slices of one allocation."""
    copy_of_lane: Array | None = None
    """For shared and local memory, which copy each lane sees."""
    writable: bool = True
    allocation: Allocation | None = None
    journal: Journal | None = None
    """With one, stores go to the allocation itself. Without, the first one makes a copy, so a launch can repeat."""
    written: bool = False
    undo: UndoLog | None = None
    flags_undo: UndoLog | None = None
    """For the allocation's flags that say which bytes are defined."""
    start: int = 0
    """Where the array starts. The bytes before it only give a shared array the misalignment that it has on a GPU."""
    _cells: dict[tuple[int, DType], Array] = field(default_factory=dict)

    @classmethod
    def scratch(cls, space: str, address: int, nbytes: int, view: ArrayView, copy_of_lane: Array) -> Region:
        """A shared or local array."""
        start = address % WIDEST_ACCESS
        end = start + nbytes
        data = np.zeros((copy_of_lane.size, -(-max(end, 1) // WIDEST_ACCESS) * WIDEST_ACCESS), np.uint8)
        views = (replace(view, offset=start) if start else view,)
        return cls(space, address - start, end, data, views, copy_of_lane, start=start)

    @property
    def name(self) -> str:
        return self.views[0].name

    @property
    def is_scratch(self) -> bool:
        """Whether it is shared or local memory, which lasts only as long as its block or thread."""
        return self.copy_of_lane is not None

    @property
    def is_reserved(self) -> bool:
        """Whether this is cooperative groups' scratch space, which that library expects to start as zeros.

        The library orders its accesses there with shuffles. Users cannot change that, so the checks leave it alone.
        """
        return self.name.startswith(RESERVED_SHARED)

    def view_at(self, offset: int) -> ArrayView:
        return next((view for view in self.views if view.holds(offset)), self.views[0])

    def element(self, offset: int) -> str:
        return self.view_at(offset).element(offset)

    def cells(self, size: int, dtype: DType) -> Array:
        """The data as (copies, aligned pieces of `size` bytes, items of `dtype`)."""
        if (cells := self._cells.get((size, dtype))) is None:
            count = self.data.shape[1] // size
            cells = self.data[:, : count * size].view(dtype).reshape(len(self.data), count, size // dtype.itemsize)
            self._cells[size, dtype] = cells
        return cells

    def before_store(self, access: Access) -> None:
        if undo := self.open_for_stores():
            undo.save(access.offset, access.mask, access.size)

    def open_for_stores(self) -> UndoLog | None:
        """Keep what an allocation holds now: in a copy, or else in the log that this returns."""
        if self.allocation is None:
            return None
        if self.journal is not None:
            self.undo = self.undo or UndoLog(self.data[0], self.journal)
        elif not self.written:
            self.data, self._cells = self.data.copy(), {}
        self.written = True
        return self.undo

    def open_flags(self, flags: Array) -> UndoLog | None:
        """Likewise for the allocation's `defined` flags, if a run is to change them in place."""
        if self.journal is not None:
            self.flags_undo = self.flags_undo or UndoLog(flags, self.journal)
        return self.flags_undo


@dataclass(eq=False, slots=True)
class Access:
    """One instruction's touch of one region: `size` bytes for each lane of `mask`."""

    kind: str
    """load, store or atomic."""
    region: Region
    offset: Array
    """In bytes. In bounds and aligned in every lane, active or not."""
    size: int
    mask: Array
    values: Array | None = None
    """(blocks, threads, items): what was loaded or stored. For an atomic, what was there before."""
    position: int = 0
    """Where these bytes start among those that the instruction moves for a lane."""
    copied_from: list[Access] | None = None
    """For a copy's store, its loads. In shared memory it shows twice: when issued, without values, and on landing."""
    owners: Array | None = None
    """(blocks, 1): the row of the block whose shared memory each block's lanes touch, if that is not their own."""
    operation: AsyncOperation | None = None
    """The asynchronous operation that it is part of."""
    proxy: Proxy = Proxy.GENERIC
    issuer: Array | None = None
    """For a bulk copy, whose chunks are spread over the lanes: the thread whose copy each lane's chunk is from."""

    @property
    def copy(self) -> Array | None:
        """For shared and local memory, which copy of the region each lane touches."""
        return self.region.copy_of_lane if self.owners is None else self.owners

    @property
    def allocation(self) -> Region:
        """The name of `region` in the public interface."""
        return self.region

    @property
    def cell(self) -> Array:
        """The offset, counted in pieces of `size` bytes."""
        return self.offset >> (self.size.bit_length() - 1)

    def gather(self, cells: Array) -> Array:
        """Each lane's piece of `cells`, which is the region's data or something laid out like it."""
        cell, copy = self.cell, self.copy
        if copy is None or len(cells) == 1:
            return np.asarray(cells[0].take(cell, axis=0))
        if len(cell) == 1 and copy.shape[1] == 1 and self.owners is None:  # Every block reads the same places.
            return np.asarray(cells.take(cell[0], axis=1))
        return np.asarray(cells.reshape(-1, cells.shape[2]).take(cell + copy * cells.shape[1], axis=0))

    def scatter(self, cells: Array, values: Array) -> None:
        """The opposite of `gather`. Where lanes collide, the last one wins."""
        cell, copy = self.cell, self.copy
        if copy is not None and len(cells) > 1:
            cell = cell + copy * cells.shape[1]
        shape = np.broadcast_shapes(cell.shape, self.mask.shape, values.shape[:2])
        cell, values = np.broadcast_to(cell, shape), np.broadcast_to(values, (*shape, cells.shape[2]))
        if self.mask is not ALL:
            active = np.broadcast_to(self.mask, shape)
            cell, values = cell[active], values[active]
        if cells.shape[2] == 1:
            cells.reshape(-1)[cell] = values[..., 0]
        else:
            cells.reshape(-1, cells.shape[2])[cell] = values

    def read(self, dtype: DType) -> Array:
        return self.gather(self.region.cells(self.size, UNSIGNED[dtype.itemsize])).view(dtype)

    def write(self, values: Array) -> None:
        self.region.before_store(self)
        words = UNSIGNED[values.itemsize]
        self.scatter(self.region.cells(self.size, words), values.view(words))
