"""The log of accesses to one array, kept small however long the run."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from gpusim.analysis.asynchrony import End
from gpusim.analysis.clocks import Clocks, pick
from gpusim.analysis.loaded_values import Use
from gpusim.analysis.ordering import Ordering
from gpusim.analysis.releases import EMPTY
from gpusim.analysis.vectors import NEVER
from gpusim.machine.decode import Op
from gpusim.machine.lanes import ALL
from gpusim.machine.memory import Access
from gpusim.numerics.formats import Array, bits
from gpusim.ptx.effects import Operation, Proxy

_ENTRY_BYTES = 600
_NOTHING_ACQUIRED = np.full((1, 1), EMPTY, np.int32)
_SPARSE = 16
"""An access by fewer than one lane in this many is kept as a list of those lanes."""
_LARGEST_PATTERN_BYTES = 2**15
_FIRST_REVIEW_BYTES = 2**19
_SHORTEST_REVIEWED = 64


@dataclass(eq=False, slots=True)
class LoggedAccess:
    """One instruction's access, with what its lanes knew at the time. Its arrays are over (blocks, threads)."""

    op: Op
    writes: bool
    offsets: tuple[Array, ...]
    """Their sum is the offset. A part for the block and a part for the thread take far less room than the sum."""
    size: int
    mask: Array
    values: Array | None
    """What it stored, if that is known."""
    time: int
    blocks: range
    clocks: Clocks
    acquired: Array
    """The set of releases that each lane had acquired."""
    lanes: Array | None
    """If given, the arrays have just one row, over these lanes of the batch."""
    use: Use | None
    """For a load into registers."""
    owners: Array | None = None
    issuer: Array | None = None
    proxy: Proxy = Proxy.GENERIC
    """These three are the access's own."""
    end: End | None = None
    """If it is asynchronous."""
    is_ordinary_store: bool = False
    """Whether another proxy needs a fence to see it. Compilers put none after `cp.async`, so that does not count."""

    @property
    def is_apart(self) -> bool:
        """Whether it can race even with its own thread."""
        return self.end is not None or self.proxy is not Proxy.GENERIC

    @property
    def is_strong(self) -> bool:
        """Of a bulk reduction, only the update is atomic."""
        return self.op.effects.is_strong and (self.writes or not self.is_apart)

    @property
    def offset(self) -> Array:
        return self.offsets[0] if len(self.offsets) == 1 else self.offsets[0] + self.offsets[1]

    @property
    def is_compare_and_swap(self) -> bool:
        return self.op.effects.operation is Operation.CAS

    @property
    def nbytes(self) -> int:
        arrays = (self.offsets[0], self.mask, self.values, self.lanes)
        return _ENTRY_BYTES + sum(array.nbytes for array in arrays if array is not None)

    @property
    def pattern(self) -> Hashable:
        """Equal for two entries only if the same threads touch the same bytes with the same instruction."""
        arrays = (*self.offsets, self.mask) if self.lanes is None else (*self.offsets, self.lanes)
        arrays += tuple(array for array in (self.owners, self.issuer) if array is not None)
        if any(array.nbytes > _LARGEST_PATTERN_BYTES for array in arrays):
            return self
        return self.op, self.blocks, self.size, self.writes, *[(array.shape, array.tobytes()) for array in arrays]


@dataclass
class _Latest:
    """The last time that one instruction was logged."""

    entry: LoggedAccess
    offsets: tuple[Array, ...]
    mask: Array
    logged_at: Array | None = None
    """For a strong access that repeats, the time at which each lane was last logged."""


@dataclass
class AccessLog:
    """Entries are in the order in which they happened."""

    entries: list[LoggedAccess] = field(default_factory=list)
    nbytes: int = 0
    judged: int = 0
    """How many of the first entries have been compared with each other already."""
    _latest: dict[tuple[Op, Ordering], _Latest] = field(default_factory=dict)
    _review_at_bytes: int = 0

    def add_apart(self, op: Op, access: Access, ordering: Ordering, end: End | None) -> None:
        """Log an access that is asynchronous, or goes through another proxy."""
        offsets = (access.offset,) if access.region.is_scratch else _block_and_thread_parts(access.offset)
        values = access.values if access.kind == "store" and not access.region.is_scratch else None
        entry = self._append(op, access, ordering, offsets, access.mask, values, None, may_list=False)
        entry.issuer, entry.proxy, entry.end, entry.is_ordinary_store = access.issuer, access.proxy, end, False

    def add(self, op: Op, access: Access, ordering: Ordering) -> Use | None:
        """Log an access, but not the lanes that only repeat one with no synchronisation between."""
        offsets = (access.offset,) if access.region.is_scratch else _block_and_thread_parts(access.offset)
        values, mask = _stored_values(access), access.mask
        last = self._latest.get((op, ordering))
        is_alike = last and last.entry.clocks is ordering.now and last.entry.owners is access.owners
        if last and is_alike and _equal(last.offsets, offsets):
            if op.effects.is_strong and values is None:
                mask = _lanes_with_news(last, mask, ordering)
                if mask.any():
                    self._append(op, access, ordering, offsets, mask, values, last.entry.use)
                return last.entry.use
            if last.mask is mask and not _released_since(last.entry.time, ordering):
                if not _same_values(last.entry.values, _of_lanes(values, last.entry.lanes, ordering)):
                    last.entry.values = None
                return last.entry.use
        use = Use() if access.kind == "load" and op.targets else None
        self._latest[op, ordering] = _Latest(
            self._append(op, access, ordering, offsets, mask, values, use), offsets, mask
        )
        return use

    def _append(
        self,
        op: Op,
        access: Access,
        ordering: Ordering,
        offsets: tuple[Array, ...],
        mask: Array,
        values: Array | None,
        use: Use | None,
        may_list: bool = True,
    ) -> LoggedAccess:
        batch, signals, lanes = ordering.batch, ordering.signals, None
        # A mask that is the same in every block is small already, unless there are acquired sets to keep with it.
        if may_list and (signals or min(mask.shape) > 1) and _SPARSE * np.count_nonzero(mask) < mask.size:
            lanes = np.flatnonzero(np.broadcast_to(mask, batch.shape)).astype(np.int32)[None]
            offsets, mask = (_picked(access.offset, lanes, batch.shape[1]),), ALL
            acquired = signals.acquired[lanes] if signals else _NOTHING_ACQUIRED
        else:
            acquired = signals.snapshot() if signals else _NOTHING_ACQUIRED
        values, writes, time = _of_lanes(values, lanes, ordering), access.kind != "load", batch.run.time
        entry = LoggedAccess(
            op, writes, offsets, access.size, mask, values, time, batch.span, ordering.now, acquired, lanes, use
        )
        entry.owners, entry.is_ordinary_store = access.owners, writes and access.copied_from is None
        self.entries.append(entry)
        self.nbytes += entry.nbytes
        return entry

    def forget(self, ordering: Ordering) -> None:
        """A batch has ended."""
        self._latest = {key: last for key, last in self._latest.items() if key[1] is not ordering}

    def shorter(self) -> list[LoggedAccess] | None:
        """Now and then, if a loop has filled the log with repeats: the entries that a later access could race with.

        Whatever comes after a thread's last access to some bytes also comes after its earlier ones. But two stores of
        one value do not race, so the last store of another value is kept too.
        """
        if self.nbytes < max(self._review_at_bytes, _FIRST_REVIEW_BYTES) or len(self.entries) < _SHORTEST_REVIEWED:
            return None
        self._review_at_bytes = 2 * self.nbytes
        if any(entry.is_compare_and_swap for entry in self.entries):  # One still to come may excuse a load.
            return None
        kept: dict[Hashable, list[LoggedAccess]] = {}
        for entry in reversed(self.entries):
            later = kept.setdefault(entry.pattern, [])
            if not later or (len(later) == 1 and _may_differ(entry, later[0])):
                later.append(entry)
            elif entry.use and later[-1].use and entry.use.is_used:
                later[-1].use.is_used = True
        keep = {entry for entries in kept.values() for entry in entries}
        return [entry for entry in self.entries if entry in keep] if 2 * len(keep) < len(self.entries) else None

    def keep_only(self, entries: list[LoggedAccess]) -> None:
        """Call this once the log has been judged."""
        self.entries, self.judged, self._latest = entries, len(entries), {}
        self.nbytes = sum(entry.nbytes for entry in entries)
        self._review_at_bytes = 4 * self.nbytes


def _may_differ(entry: LoggedAccess, later: LoggedAccess) -> bool:
    """Whether an access that is harmless beside `later` could be a race beside `entry`."""
    if later.use:
        return not later.use.is_used
    return later.values is not None and not _same_values(later.values, entry.values)


def _lanes_with_news(last: _Latest, mask: Array, ordering: Ordering) -> Array:
    """Threads that spin on a word are logged once each, and again only after they have fenced or released."""
    batch, signals = ordering.batch, ordering.signals
    if last.logged_at is None:
        last.logged_at = np.where(np.broadcast_to(last.mask, batch.shape), last.entry.time, NEVER).astype(np.int32)
    news = mask & (last.logged_at <= (signals.released_at.reshape(batch.shape) if signals else NEVER))
    last.logged_at[news] = batch.run.time
    return np.asarray(news)


def _released_since(time: int, ordering: Ordering) -> bool:
    return ordering.signals is not None and bool(ordering.signals.released_at.max() >= time)


def _picked(array: Array, lanes: Array, width: int) -> Array:
    picked = pick(array, *np.divmod(lanes, width))
    return np.array(np.broadcast_to(picked, (*lanes.shape, *array.shape[2:])))


def _of_lanes(values: Array | None, lanes: Array | None, ordering: Ordering) -> Array | None:
    return values if values is None or lanes is None else _picked(values, lanes, ordering.batch.shape[1])


def _same_values(a: Array | None, b: Array | None) -> bool:
    return a is not None and b is not None and bool((bits(a) == bits(b)).all())


def _stored_values(access: Access) -> Array | None:
    """An asynchronous copy has no values when it is issued; they are those of its load, if that was one whole load."""
    if access.values is None and (loads := access.copied_from):
        is_whole = len(loads) == 1 and loads[0].mask is access.mask and loads[0].size == access.size
        return loads[0].values if is_whole else None
    return access.values if access.kind == "store" else None


def _block_and_thread_parts(offset: Array) -> tuple[Array, ...]:
    """Two small arrays whose sum is `offset`, if there are such; otherwise `offset` itself."""
    if 1 in offset.shape:
        return (offset,)
    by_block, by_thread = offset[:, :1] - offset[0, 0], offset[:1].copy()
    return (by_block, by_thread) if (by_block + by_thread == offset).all() else (offset,)


def _equal(a: tuple[Array, ...], b: tuple[Array, ...]) -> bool:
    return len(a) == len(b) and all(x.item(-1) == y.item(-1) and np.array_equal(x, y) for x, y in zip(a, b))
