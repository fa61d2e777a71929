"""What memory holds at any point of a recording, found by replaying its stores. It knows nothing of any picture."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpusim.analysis.recording import RecordedStep, Recording
from gpusim.machine.address_map import without_window
from gpusim.machine.allocations import WIDEST_ACCESS, ArrayView
from gpusim.machine.memory import Access, Region
from gpusim.numerics.formats import UNSIGNED, Array
from gpusim.ptx.effects import Control
from gpusim.ptx.linker import is_numbered_constant
from gpusim.ptx.local_variables import FRAME

_CHECKPOINT_BYTES = 2**26
"""For each array."""
_LEAST_STORES_BETWEEN_CHECKPOINTS = 64


class CellState(IntEnum):
    """An element is in the highest state that any of its bytes is in."""

    DEFINED = 0
    GARBAGE = 1
    """What was stored there was made from an undefined value."""
    IN_FLIGHT = 2
    """An asynchronous copy to it has been issued, and has not landed."""
    UNWRITTEN = 3


class Cells(NamedTuple):
    """Some bytes, or some elements. The three arrays have one shape."""

    values: Array
    states: Array
    written_at: Array
    """The number of the event that last wrote each, or -1."""

    def as_items(self, dtype: np.dtype) -> Cells:
        """Take the last axis as the bytes of one item."""
        values = np.ascontiguousarray(self.values).view(dtype)[..., 0]
        return Cells(values, self.states.max(axis=-1), self.written_at.max(axis=-1))


class ElementTouches(NamedTuple):
    """Who read, or wrote, which elements. The two arrays have an item for each touch."""

    elements: Array
    """Row-major indices."""
    threads: Array

    def by(self, thread: int) -> ElementTouches:
        """Only those that one thread makes."""
        own = self.threads == thread
        return ElementTouches(self.elements[own], self.threads[own])


class KernelArray(NamedTuple):
    """An array of the user's. A local one has a copy for each thread."""

    region: Region
    view: ArrayView

    @property
    def size(self) -> int:
        return math.prod(self.view.shape)

    def offsets(self, elements: Array) -> Array:
        """Where these elements start in the region."""
        indices = np.unravel_index(elements, self.view.shape) if self.view.rank else ()
        start = np.full(np.shape(elements), self.view.offset)
        return sum((index * stride for index, stride in zip(indices, self.view.byte_strides)), start)

    def elements(self, offsets: Array) -> Array:
        """The opposite of `offsets`; -1 for a byte that lies in none."""
        view = self.view
        indices = [np.broadcast_to(index, offsets.shape) for index in view.index(offsets)]  # type: ignore[arg-type]
        found = np.ravel_multi_index(indices, view.shape, mode="clip") if view.rank else np.zeros_like(offsets)
        start = self.offsets(found)
        return np.where((start <= offsets) & (offsets < start + view.dtype.itemsize), found, -1)


class _Store(NamedTuple):
    number: int
    access: Access
    data: Array | None
    """(1, threads, bytes), or None for a copy that is only issued."""
    garbage: Array | None


class _State(NamedTuple):
    """A region after some of its stores. Both arrays are (copies, words)."""

    words: Array
    stamps: Array
    """Of each word: 4 * (1 + the number of the event that wrote it) + its CellState."""


class _Replay:
    """The stores to one region, with checkpoints so that any point is quick to reach.

    It keeps only the sectors that the block stores to, since a global array may be vast.
    """

    def __init__(self, region: Region, stores: list[_Store], threads: int) -> None:
        self._region, self._stores = region, stores
        self._numbers = [store.number for store in stores]
        self._word = math.gcd(8, *(store.access.size for store in stores))
        self._copies = threads if region.space == "local" else 1
        if region.is_scratch:
            self._sectors = np.arange(region.data.shape[1] // WIDEST_ACCESS)
        else:
            touched = [_active(store.access)[0] // WIDEST_ACCESS for store in stores]
            self._sectors = np.unique(np.concatenate([np.zeros(0, np.int64), *touched]))
        offsets = (self._sectors[:, None] * WIDEST_ACCESS + np.arange(WIDEST_ACCESS)).ravel()
        data, states, _ = self._initial(offsets)
        rows = data.view(UNSIGNED[self._word]), states.reshape(-1, self._word).max(axis=1).astype(np.int32)
        start = _State(*(np.tile(row, (self._copies, 1)) for row in rows))
        nbytes = start.words.nbytes + start.stamps.nbytes
        self._interval = max(_LEAST_STORES_BETWEEN_CHECKPOINTS, len(stores) * nbytes // _CHECKPOINT_BYTES)
        self._checkpoints = [start]
        self._latest = 0, start

    def _initial(self, offsets: Array) -> Cells:
        """These bytes as they were before the launch."""
        region, never = self._region, np.full(offsets.shape, -1)
        if region.is_scratch or not region.nbytes:
            return Cells(np.zeros(offsets.shape, np.uint8), np.full(offsets.shape, CellState.UNWRITTEN), never)
        allocation = region.allocation
        data = (region.data[0] if allocation is None else allocation.data).take(offsets, mode="clip")
        defined = True if allocation is None or allocation.defined is None else allocation.defined[offsets]
        return Cells(data, np.where(np.broadcast_to(defined, offsets.shape), 0, CellState.UNWRITTEN), never)

    def _kept_at(self, offsets: Array) -> Array:
        """Where bytes of the kept sectors lie in a state."""
        if self._region.is_scratch:
            return offsets
        sectors = np.searchsorted(self._sectors, offsets // WIDEST_ACCESS)
        return np.asarray(sectors * WIDEST_ACCESS + offsets % WIDEST_ACCESS)

    def _replayed(self, state: _State, stores: list[_Store]) -> _State:
        words, stamps = state.words.copy(), state.stamps.copy()
        for number, access, data, garbage in stores:
            offsets, threads = _active(access, self._copies, *(x.shape[1] for x in (data, garbage) if x is not None))
            columns = (self._kept_at(offsets) // self._word)[:, None] + np.arange(access.size // self._word)
            at = threads[:, None] % self._copies, columns
            stamp: Array | int = 4 * (number + 1) + (CellState.IN_FLIGHT if data is None else 0)
            if garbage is not None:
                stamp = stamp + garbage[0, threads % garbage.shape[1]].reshape(*columns.shape, -1).any(axis=2)
            if data is not None:
                words[at] = data[0, threads % data.shape[1]].view(words.dtype)
            stamps[at] = stamp
        return _State(words, stamps)

    def state_after(self, number: int) -> _State:
        """The region after event `number`, replayed from the nearest checkpoint or from the last answer."""
        count, interval = bisect_right(self._numbers, number), self._interval
        while (done := interval * (len(self._checkpoints) - 1)) + interval <= count:
            self._checkpoints.append(self._replayed(self._checkpoints[-1], self._stores[done : done + interval]))
        done, state = count - count % interval, self._checkpoints[count // interval]
        if done <= self._latest[0] <= count:
            done, state = self._latest
        self._latest = count, state if done == count else self._replayed(state, self._stores[done:count])
        return self._latest[1]

    def read(self, number: int, offsets: Array, threads: Array | int) -> Cells:
        """The bytes at `offsets`, as each of `threads` would find them after an event."""
        before = self._initial(offsets)
        if not self._stores or not len(self._sectors):
            return before
        state, copies = self.state_after(number), threads % self._copies
        at = np.minimum(self._kept_at(offsets), len(self._sectors) * WIDEST_ACCESS - 1)
        is_kept = self._sectors[at // WIDEST_ACCESS] == offsets // WIDEST_ACCESS
        stamps = state.stamps[copies, at // self._word]
        after = state.words.view(np.uint8)[copies, at], stamps % 4, stamps // 4 - 1
        return Cells(*(np.where(is_kept, new, old) for new, old in zip(after, before)))


def _active(access: Access, *widths: int) -> tuple[Array, Array]:
    """The offset and the number of each thread that takes part. Arrays that do not vary stand for one thread."""
    offset, mask = access.offset[0], access.mask[0]
    width = max(len(offset), len(mask), *widths)
    threads = np.flatnonzero(mask) if len(mask) == width else np.arange(width if mask.any() else 0)
    return offset[threads % len(offset)], threads


def _is_compilers(region: Region) -> bool:
    """A constant that the compiler has made, such as a string. No name in C++ has a `$`."""
    return region.allocation is not None and ("$" in region.name or is_numbered_constant(region.name))


def _authors(access: Access, lanes: Array) -> Array:
    """The thread behind each lane's access. A bulk copy is spread over all lanes, but one thread started it."""
    return lanes if access.issuer is None else access.issuer[0, lanes].astype(np.int64)


def _bytes(values: Array) -> Array:
    return np.ascontiguousarray(values).view(np.uint8)


class Memory:
    """All the memory that a recorded block can see.

    In global memory, other blocks' stores show only once this block has read what they stored.
    """

    def __init__(self, recording: Recording) -> None:
        self._recording, self._width = recording, recording.job.geometry.width
        self._replays: dict[Region, _Replay] = {}
        self._stores: dict[Region, list[_Store]] = defaultdict(list)
        self._touched: dict[Region, None] = {}
        for number, event in enumerate(recording.events):
            for index, access in enumerate((*event.incoming, *event.accesses), -len(event.incoming)):
                self._touched[access.region] = None
                if access.owners is None and (access.kind != "load" or access.region in recording.shared_with_others):
                    values = event.after_atomic.get(index, access.values)
                    data = None if values is None else _bytes(values)
                    self._stores[access.region].append(_Store(number, access, data, _garbage_in(event, access)))

    def _replay(self, region: Region) -> _Replay:
        if region not in self._replays:
            self._replays[region] = _Replay(region, self._stores[region], self._width)
        return self._replays[region]

    def prepare(self) -> None:
        """Make the checkpoints now, so that no later question has to wait for them."""
        for region in filter(self.is_variable, self._touched):
            self._replay(region).state_after(len(self._recording.events))

    def is_variable(self, region: Region) -> bool:
        """Whether the user declared it. The rest holds arguments on their way, and a debug build's temporaries."""
        is_unnamed = self._recording.is_debug and (region.name.startswith(FRAME) or _is_compilers(region))
        return region.space != "param" and region not in self._recording.call_parameters and not is_unnamed

    def shows(self, event: RecordedStep, access: Access) -> bool:
        """Whether an access is to an array, as the user sees it. A debug build keeps mere variables in memory too."""
        region = access.region
        if self._recording.is_debug and _is_compilers(region):
            return False
        if region.space == "local" and self._recording.is_debug:
            return self._recording.is_local_array(region)
        return event.op.effects.space != "param" and event.op.effects.control is not Control.CALL

    def arrays(self) -> list[KernelArray]:
        """The kernel's shared arrays, then its array arguments, and then any others that the block touches."""
        return self._arrays

    @cached_property
    def _arrays(self) -> list[KernelArray]:
        recording, job = self._recording, self._recording.job
        addresses = [*job.program.shared_addresses.values(), *(array.allocation.address for array in job.arrays)]
        regions = dict.fromkeys([*filter(None, map(recording.region_near, addresses)), *self._touched])
        return [
            KernelArray(region, view)
            for region in regions
            if self.is_variable(region) and not region.is_reserved
            if region.space != "local" or recording.is_local_array(region)
            for view in region.views
            if math.prod(view.shape)
        ]

    def cells(self, array: KernelArray, number: int, elements: Array | None = None, thread: int = 0) -> Cells:
        """An array's elements after event `number`: these ones, by row-major index, or else all in its shape.

        For a local array, `thread` says whose.
        """
        elements = np.arange(array.size).reshape(array.view.shape) if elements is None else elements
        offsets = array.offsets(elements)[..., None] + np.arange(array.view.dtype.itemsize)
        return self._replay(array.region).read(number, offsets, thread).as_items(array.view.dtype)

    def touches(self, array: KernelArray, events: Iterable[RecordedStep]) -> tuple[ElementTouches, ElementTouches]:
        """The reads and the writes that these events make, in the whole block. An atomic is both."""
        reads: list[Array] = [np.zeros((2, 0), np.int64)]
        writes = list(reads)
        itemsize = array.view.dtype.itemsize
        for access in (access for event in events for access in event.accesses if access.region is array.region):
            if access.owners is not None:
                continue
            offsets, threads = _active(access, self._width)
            threads = _authors(access, threads)
            elements = array.elements(offsets[:, None] + np.arange(0, access.size, itemsize))
            pairs = np.stack(np.broadcast_arrays(elements, threads[:, None]))[:, elements >= 0]
            if access.kind != "store":
                reads.append(pairs)
            if access.kind != "load":
                writes.append(pairs)
        return ElementTouches(*np.concatenate(reads, axis=1)), ElementTouches(*np.concatenate(writes, axis=1))

    def locate(self, address: int) -> tuple[Region, int] | None:
        """The region that a pointer was meant for, and its offset there, which may be out of bounds."""
        region = self._recording.region_near(without_window(address)) if 0 < address < 2**63 else None
        return (region, without_window(address) - region.address) if region else None

    def read(self, number: int, addresses: Array, nbytes: int) -> Cells:
        """The bytes at each thread's address after an event, as (threads, bytes). Out of bounds is unwritten."""
        shape = (self._width, nbytes)
        cells = Cells(np.zeros(shape, np.uint8), np.full(shape, CellState.UNWRITTEN), np.full(shape, -1))
        left = addresses > 0
        while left.any():
            first = int(left.argmax())
            if found := self.locate(int(addresses[first])):
                region, offsets = found[0], addresses - addresses[first] + found[1]
                threads = np.flatnonzero(left & (region.start <= offsets) & (offsets <= region.nbytes - nbytes))
                new = self._replay(region).read(number, offsets[threads, None] + np.arange(nbytes), threads[:, None])
                for whole, part in zip(cells, new):
                    whole[threads] = part
                left[threads] = False
            left[first] = False
        return cells

    def writes_to(self, region: Region, offset: int, thread: int, numbers: range) -> tuple[int, int] | None:
        """The first event among `numbers`, which may run backwards, that writes a byte; and a thread that does."""
        stores = self._stores[region]
        for number, access, data, _ in stores if numbers.step > 0 else reversed(stores):
            if number in numbers and access.kind != "load" and data is not None:
                offsets, threads = _active(access, self._width)
                writers = threads[(offsets <= offset) & (offset < offsets + access.size)]
                if len(writers := writers[writers == thread] if region.space == "local" else writers):
                    return number, int(_authors(access, writers)[-1])
        return None


def _garbage_in(event: RecordedStep, access: Access) -> Array | None:
    """Which of the bytes that an access stores are undefined."""
    if event.stores_garbage is None or access.kind == "load":
        return None
    part = event.stores_garbage[..., access.position : access.position + access.size]
    return part if part.shape[2] == access.size else None
