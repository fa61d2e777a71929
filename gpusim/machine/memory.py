"""The address map, and the bytes behind it.

Each allocation lies far from every other, so a stray address still tells which array it was meant for.

    n << 20            shared and local arrays: addresses that fit 32 bits, as on a GPU
    n << 40            global buffers, module variables and kernel parameters
    WINDOW + address   the generic address of a shared or local one
"""

from dataclasses import dataclass, field

import numpy as np

from gpusim.machine.lanes import ALL
from gpusim.numerics.formats import UNSIGNED, Array, DType

NEAR_SHIFT, FAR_SHIFT = 20, 40
NEAR_LIMIT = 1 << 31
WINDOW = 0x7F << 56
FIRST_PARAMETER, FIRST_VARIABLE = 1 << 14, 1 << 15
"""Numbers of far allocations. A launch's buffers come before both."""
RESERVED_SHARED = "%reserved_smem_offset_"
_WIDEST_ACCESS = 32


@dataclass(frozen=True)
class ArrayView:
    """An array, as the user knows it, somewhere in an allocation."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...] = ()
    """In bytes; empty for row-major."""
    offset: int = 0

    def of(self, data: Array) -> Array:
        return np.ndarray(self.shape, self.dtype, data, self.offset, self.strides or None)

    def index(self, offset: int) -> tuple[int, ...]:
        """The element that holds a byte. The outermost axis takes any excess."""
        strides = self.strides or [self.dtype.itemsize * int(np.prod(self.shape[i + 1 :])) for i in range(self.rank)]
        backwards = sum((extent - 1) * stride for extent, stride in zip(self.shape, strides) if stride < 0)
        rest, index = offset - self.offset - backwards, [0] * self.rank
        for axis in sorted(range(self.rank), key=lambda axis: -abs(strides[axis])):
            if strides[axis]:
                step, rest = divmod(rest, abs(strides[axis]))
                index[axis] = step if strides[axis] > 0 else self.shape[axis] - 1 - step
        return tuple(index)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def element(self, offset: int) -> str:
        """For example "a[4, 130]"."""
        return f"{self.name}[{', '.join(map(str, self.index(offset)))}]" if self.rank else self.name

    def holds(self, offset: int) -> bool:
        return all(0 <= at < extent for at, extent in zip(self.index(offset), self.shape))


@dataclass(eq=False)
class Allocation:
    space: str
    """global, const, param, shared or local."""
    address: int
    nbytes: int
    data: Array
    """(copies, bytes): one copy for each block in shared memory, for each thread in local, and otherwise just one."""
    views: tuple[ArrayView, ...]
    rows: Array | None = None
    """Which copy each lane sees."""
    writable: bool = True
    borrowed: bool = False
    """Whether `data` is still the caller's own. The first store copies it, so that a fault loses nothing."""
    _cells: dict[tuple[int, DType], Array] = field(default_factory=dict)

    @classmethod
    def scratch(cls, space: str, address: int, nbytes: int, view: ArrayView, rows: Array) -> "Allocation":
        padded = -(-max(nbytes, 1) // _WIDEST_ACCESS) * _WIDEST_ACCESS
        return cls(space, address, nbytes, np.zeros((rows.size, padded), np.uint8), (view,), rows)

    @property
    def name(self) -> str:
        return self.views[0].name

    @property
    def is_reserved(self) -> bool:
        """Whether this is cooperative groups' scratch space, which that library expects to start as zeros.

        It orders its accesses there with shuffles. That is NVIDIA's affair, so the hazard checks leave it alone.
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

    def own(self) -> None:
        if self.borrowed:
            self.data, self.borrowed, self._cells = self.data.copy(), False, {}


@dataclass(eq=False, slots=True)
class Access:
    """One instruction's touch of one allocation: `size` bytes for each lane of `mask`."""

    kind: str
    """load, store or atomic."""
    allocation: Allocation
    offset: Array
    """In bytes. In bounds and aligned in every lane, active or not."""
    size: int
    mask: Array
    values: Array | None = None
    """(blocks, threads, items): what was loaded or stored. For an atomic, what was there before."""
    position: int = 0
    """Where these bytes start among those that the instruction moves for a lane."""
    copied_from: "list[Access] | None" = None
    """For a `cp.async` store, its load. The store shows twice: when issued, without values, and when it lands."""

    @property
    def cell(self) -> Array:
        return self.offset >> (self.size.bit_length() - 1)

    def gather(self, cells: Array) -> Array:
        """Each lane's piece of `cells`, which is the allocation's data or something laid out like it."""
        cell, rows = self.cell, self.allocation.rows
        if rows is None or len(cells) == 1:
            return np.asarray(cells[0].take(cell, axis=0))
        if len(cell) == 1 and rows.shape[1] == 1:  # every block reads the same places of its own copy
            return np.asarray(cells.take(cell[0], axis=1))
        return np.asarray(cells.reshape(-1, cells.shape[2]).take(cell + rows * cells.shape[1], axis=0))

    def scatter(self, cells: Array, values: Array) -> None:
        """Where lanes collide, the last one wins."""
        cell, rows = self.cell, self.allocation.rows
        if rows is not None and len(cells) > 1:
            cell = cell + rows * cells.shape[1]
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
        return self.gather(self.allocation.cells(self.size, UNSIGNED[dtype.itemsize])).view(dtype)

    def write(self, values: Array) -> None:
        self.allocation.own()
        words = UNSIGNED[values.itemsize]
        self.scatter(self.allocation.cells(self.size, words), values.view(words))
