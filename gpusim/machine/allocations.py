"""Global memory between launches: allocations, and the sorted table that finds one by its address."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Generic, Protocol, TypeVar

import numpy as np

from gpusim.diagnostics import Place
from gpusim.machine.address_map import REACH
from gpusim.numerics.formats import UNSIGNED, Array, DType

WIDEST_ACCESS = 32


@dataclass(frozen=True)
class ArrayView:
    """An array as the user knows it: a name, a type and a shape, laid over some bytes."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...] = ()
    """In bytes; empty for row-major."""
    offset: int = 0
    """Of its first element, in bytes."""
    writable: bool = True

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def byte_strides(self) -> tuple[int, ...]:
        row_major = (self.dtype.itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(self.rank))
        return self.strides or tuple(row_major)

    def of(self, data: Array) -> Array:
        return np.ndarray(self.shape, self.dtype, data, self.offset, self.strides or None)

    def index(self, offset: int) -> tuple[int, ...]:
        """The element that holds a byte. Past the end, it is the outermost index that grows too large."""
        strides = self.byte_strides
        # An axis with a negative stride runs backwards, so its last element has the lowest address.
        lowest = self.offset + sum((extent - 1) * stride for extent, stride in zip(self.shape, strides) if stride < 0)
        rest, index = offset - lowest, [0] * self.rank
        for axis in sorted(range(self.rank), key=lambda axis: -abs(strides[axis])):
            if strides[axis]:
                step, rest = divmod(rest, abs(strides[axis]))
                index[axis] = step if strides[axis] > 0 else self.shape[axis] - 1 - step
        return tuple(index)

    def element(self, offset: int) -> str:
        """For example "a[4, 130]"."""
        return f"{self.name}[{', '.join(map(str, self.index(offset)))}]" if self.rank else self.name

    def holds(self, offset: int) -> bool:
        return all(0 <= at < extent for at, extent in zip(self.index(offset), self.shape))


def byte_flags(nbytes: int) -> Array:
    """A flag for each byte, all false, padded to a whole number of the widest access."""
    return np.zeros(-(-nbytes // WIDEST_ACCESS) * WIDEST_ACCESS, bool)


def flag_words(flags: Array, size: int) -> Array:
    """Such flags as (1, pieces of `size` bytes, words), which an access can gather from or scatter to."""
    return flags.view(UNSIGNED[min(size, 8)]).reshape(1, -1, max(size // 8, 1))


class MemoryKind(Enum):
    DEVICE = "device memory"
    MANAGED = "managed memory"
    PINNED = "pinned host memory"
    BORROWED = "a NumPy array"
    VARIABLE = "a module's variable"
    KERNEL_HEAP = "memory that a kernel allocated"
    DRIVER = "the driver's own memory"


@dataclass(eq=False)
class Allocation:
    """A piece of global or constant memory. It keeps its address for as long as it lives."""

    address: int
    nbytes: int
    kind: MemoryKind
    view: ArrayView
    """What findings call it when a kernel reaches it through a pointer, and not as an argument."""
    contents: Callable[[], Array | None]
    """Gives its bytes, or None once it is freed. It is a function so that the table need not keep an array alive."""
    space: str = "global"
    writable: bool = True
    """Whether a kernel may store to it through a pointer that it found. An array argument has its view's own flag."""
    exposed: bool = False
    """Whether its address may be held in memory: the host has asked for it, or a kernel may have stored it."""
    defined: Array | None = None
    """A flag for each byte that something has written. None if all have been, or if that cannot be known."""
    host_name: str = ""
    """What a C++ program calls it where it allocates it."""
    temporary: str = ""
    """If it stood in for an argument during one launch, what it was, such as "copy of a non-contiguous array"."""
    made_at: Place | None = None
    freed_at: Place | None = None
    parent_offsets: range = range(0)
    """If it is a view of a larger NumPy array, where that array's bytes lie, counted from this allocation's start."""

    @property
    def data(self) -> Array:
        """Its bytes; none if it is freed."""
        data = self.contents()
        return np.zeros(0, np.uint8) if data is None else data

    @property
    def quoted_name(self) -> str:
        """The host's name for it in backticks; "" if the source shows none, so that it goes by its kind."""
        return f"`{self.host_name}`" if self.host_name not in ("", self.kind.value) else ""

    @property
    def origin(self) -> list[str]:
        """Notes for a finding: where it was made, and where it was freed."""
        name = self.quoted_name or "it"
        events = (("allocated", self.made_at), ("freed", self.freed_at))
        return [f"{name} was {verb} at {place}" for verb, place in events if place]


class _Addressed(Protocol):
    address: int
    nbytes: int


_T = TypeVar("_T", bound=_Addressed)


class AddressTable(Generic[_T]):
    """Ranges of addresses that do not overlap, kept in order for a binary search."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._items: list[_T] = []

    def __iter__(self) -> Iterator[_T]:
        return iter(self._items)

    def add(self, item: _T) -> None:
        position = bisect_right(self._starts, item.address)
        self._starts.insert(position, item.address)
        self._items.insert(position, item)

    def remove(self, item: _T) -> None:
        position = bisect_right(self._starts, item.address) - 1
        if position >= 0 and self._items[position] is item:
            del self._starts[position], self._items[position]

    def holding(self, address: int) -> _T | None:
        position = bisect_right(self._starts, address) - 1
        if position >= 0 and address - self._starts[position] < max(self._items[position].nbytes, 1):
            return self._items[position]
        return None

    def overlapping(self, start: int, stop: int) -> list[_T]:
        first, last = max(bisect_right(self._starts, start) - 1, 0), bisect_right(self._starts, stop - 1)
        return [item for item in self._items[first:last] if item.address + item.nbytes >= start]

    def nearest(self, address: int, within: int = REACH) -> _T | None:
        """The one that an address is in, or was most likely meant for."""

        def distance(item: _T) -> int:
            return max(item.address - address, address - item.address - item.nbytes, 0)

        position = bisect_right(self._starts, address)
        closest = min(self._items[max(position - 1, 0) : position + 1], key=distance, default=None)
        return closest if closest is not None and distance(closest) <= within else None
