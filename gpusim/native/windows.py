"""Python's side of native accesses: opening windows on regions, and the memory that the screens keep for each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gpusim.analysis.footprint import ByteSet, Touch
from gpusim.analysis.pointers import MaybeWritten
from gpusim.machine import addressing
from gpusim.machine.address_map import without_window
from gpusim.machine.allocations import WIDEST_ACCESS, Allocation, byte_flags
from gpusim.machine.batch import Batch
from gpusim.machine.global_memory import GlobalMemory
from gpusim.machine.job import Job
from gpusim.machine.kernel_heap import slab_of
from gpusim.machine.lanes import ALL
from gpusim.machine.memory import Region
from gpusim.machine.observer import Step
from gpusim.native.accesses import Screens, exponent_bits
from gpusim.native.doubts import Doubt
from gpusim.native.interface import AccessKey, Window
from gpusim.numerics.formats import Array

MOST_WINDOWS = 512
MOST_BYTES_OF_CELLS = 2**32
"""For one array. Only the pages that are touched take memory."""
_MOST_CLOSINGS = 200
_PAGE = 2**16


def address_of(array: Array) -> int:
    return int(array.ctypes.data)


def _grown(span: range, offset: int, nbytes: int) -> range:
    """A range of bytes that takes in an offset. It grows by doubling, so its cost follows what a launch touches."""
    if offset in span:
        return span
    page = offset - offset % _PAGE
    if not span:
        return range(page, min(page + _PAGE, nbytes))
    reach = len(span) + -len(span) % _PAGE
    return (
        range(max(page - reach, 0), span.stop) if offset < span.start else range(span.start, min(page + reach, nbytes))
    )


@dataclass
class Watched:
    """What the screens keep for one region."""

    data: Array | None
    cells: Array | None
    defined: Array | None = None
    saved: range = range(0)
    """The bytes that can be put back, and so may be stored to."""
    read: range = range(0)
    """The bytes that may be read, if reads leave marks."""
    footprint: dict[bool, Array] = field(default_factory=dict)
    """Flags for the bytes that were written, and for those that were read."""
    furthest: dict[tuple[bool, int], Array] = field(default_factory=dict)
    """The highest address, by whether it was written and by the size of the access."""

    def marks(self, granule: int) -> Iterator[Array]:
        """All that accesses through its windows can have changed here. It started as zeros."""
        yield from self.furthest.values()
        for writes, span in ((False, self.read), (True, self.saved)):
            if span and self.cells is not None:
                yield self.cells[span.start // granule : span.stop // granule + 1]
            if writes in self.footprint:
                yield self.footprint[writes][span.start : span.stop]

    def touches(self, allocation: Allocation) -> Iterator[Touch]:
        for writes, flags in self.footprint.items():
            span = self.saved if writes else self.read
            if touched := ByteSet.flagged(flags[span.start : span.stop], span.start):
                yield Touch(allocation, touched, writes)


class Windows:
    def __init__(self, job: Job, memory: GlobalMemory, screens: Screens, sites: int) -> None:
        self._memory, self._screens = memory, screens
        self._maybe_written = MaybeWritten(job)
        self.table = np.empty((MOST_WINDOWS, len(Window)), np.int64)
        self.sites = np.zeros((sites, len(Window)), np.int64)
        self._numbers: dict[tuple[int, int], int] = {}
        """Of the windows in the table, by key and origin."""
        self._scratch_numbers: list[int] = []
        self._closings = 0
        self.watched: dict[Region, Watched] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def close_scratch(self) -> None:
        """Each batch has its own shared and local memory."""
        if self._scratch_numbers:
            self.table[self._scratch_numbers, Window.COUNT] = 0
            self.sites[:, Window.COUNT] = 0
            self._scratch_numbers.clear()

    def forget(self, batch: Batch) -> None:
        for region in batch.scratch_regions:
            self.watched.pop(region, None)

    def _close_all(self) -> None:
        self._closings += 1
        if self._closings > _MOST_CLOSINGS:
            raise Doubt("it follows pointers into very many allocations")
        self.sites[:, Window.COUNT] = 0
        self._numbers.clear()
        self._scratch_numbers.clear()

    def watch(self, region: Region) -> Watched:
        if region not in self.watched:
            screens, cells = self._screens, None
            if region.is_scratch:
                cells = np.zeros(region.data.size // screens.scratch_granule, screens.scratch.dtype)
            elif region in self._maybe_written:
                count = (region.nbytes + WIDEST_ACCESS) // screens.global_granule
                if count * screens.global_.dtype.itemsize > MOST_BYTES_OF_CELLS:
                    raise Doubt(f"`{region.name}` is too large to search for races")
                cells = np.zeros(count, screens.global_.dtype)
            defined = self._memory.defined_flags(region) if screens.settings.check else None
            self.watched[region] = Watched(region.data, cells, defined)
        return self.watched[region]

    def open(self, batch: Batch, key: AccessKey, address: int) -> None:
        """Open the window that an access needs. If it would fault, there is none."""
        step = Step(batch, batch.root, batch.scheduler.op, ALL, [])
        region, origin = addressing.find(step, key.space, address)
        if region is None or without_window(origin) != region.address or slab_of(region):
            return
        span, writes = range(region.start, region.nbytes), key.kind != "load"
        is_allowed = not writes or (region.writable and (key.kind, region.space) != ("atomic", "local"))
        if address - origin not in span or not is_allowed:
            return
        watched = self.watch(region)
        if writes and region.allocation:
            span = self._open_for_stores(region, watched, address - origin)
        elif region.allocation and (watched.cells is not None or self._screens.settings.marks_footprint):
            span = watched.read = _grown(watched.read, address - origin, region.nbytes)
        if len(self._numbers) == MOST_WINDOWS:
            self._close_all()
        number = self._numbers.setdefault((key.number, origin), len(self._numbers))
        if region.is_scratch:
            self._scratch_numbers.append(number)
        self.table[number] = self._window(region, watched, key, origin, span, batch.geometry.width)

    def _open_for_stores(self, region: Region, watched: Watched, offset: int) -> range:
        if watched.cells is None:
            raise Doubt(f"it stores to `{region.name}` through a pointer in disguise")
        undo, saved, defined = region.open_for_stores(), watched.saved, watched.defined
        if region.data is not watched.data:  # A snapshot has been copied.
            watched.data = region.data
            self._close_all()
        watched.saved = _grown(saved, offset, region.nbytes)
        for log in (undo, None if defined is None else region.open_flags(defined)):
            if log and watched.saved != saved:
                log.save_range(watched.saved.start, watched.saved.stop)
        return watched.saved

    def _window(
        self, region: Region, watched: Watched, key: AccessKey, origin: int, span: range, width: int
    ) -> list[int]:
        settings, writes = self._screens.settings, key.kind != "load"
        low, copy_bytes = span.start + -span.start % key.size, region.data.shape[1]
        window = [0] * len(Window)
        window[Window.KEY], window[Window.ORIGIN] = key.number, origin
        window[Window.LOW], window[Window.COUNT] = origin + low, max(span.stop - low, 0) // key.size
        window[Window.HOST] = address_of(region.data) - origin
        if region.is_scratch:
            window[Window.THREAD_STRIDE] = copy_bytes if region.space == "local" else 0
            window[Window.ROW_STRIDE] = copy_bytes * width if region.space == "local" else copy_bytes
        for name, array in ((Window.CELLS, watched.cells), (Window.DEFINED, watched.defined)):
            if array is not None:
                window[name], window[Window.IS_WATCHED] = address_of(array), 1
        if settings.marks_footprint and region.allocation:
            if writes not in watched.footprint:
                watched.footprint[writes] = byte_flags(region.nbytes)
            window[Window.FOOTPRINT], window[Window.IS_WATCHED] = address_of(watched.footprint[writes]), 1
        if settings.hints and not region.is_scratch:
            window[Window.FURTHEST] = address_of(watched.furthest.setdefault((writes, key.size), np.zeros(1, np.int64)))
            dtype = region.views[0].dtype
            window[Window.EXPONENTS] = exponent_bits(
                np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype
            )
        return window

    @property
    def touches(self) -> list[Touch]:
        watched = [(region.allocation, each) for region, each in self.watched.items() if region.allocation]
        return [touch for allocation, each in watched for touch in each.touches(allocation)]
