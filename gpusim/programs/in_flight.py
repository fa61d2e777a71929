"""Work that a GPU might still be doing, because the host has not waited for it, and what could race with it.

Here work is done at once. But its footprint is kept until the host waits, and is compared with that of later work on
other streams. Where it lies in managed or pinned memory, those pages are protected, so that the host's touch is seen.
"""

from __future__ import annotations

import mmap
from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from gpusim.analysis.footprint import ByteSet, Touch
from gpusim.diagnostics import Finding
from gpusim.machine.allocations import Allocation
from gpusim.programs.call_sites import CallSite
from gpusim.programs.channel import ShimOperation
from gpusim.programs.program_memory import PAGE, ProgramMemory, element_at, whole_pages
from gpusim.runtime import context
from gpusim.runtime.execution import report
from gpusim.runtime.streams import Work

MAX_KEPT = 1024
"""Footprints in one allocation. Past this the oldest is forgotten, and the verdict says so."""
_MOST_RANGES = 64
_NO_ACCESS, _FULL_ACCESS = 0, mmap.PROT_READ | mmap.PROT_WRITE


class _Pending(NamedTuple):
    work: Work
    what: str
    site: CallSite
    touch: Touch

    @property
    def verb(self) -> str:
        return "writes" if self.touch.writes else "reads"


class InFlight:
    def __init__(self, memory: ProgramMemory) -> None:
        self._memory = memory
        self._pending: dict[Allocation, deque[_Pending]] = defaultdict(deque)
        self._read_only_pages: set[int] = set()
        """Pages that faulted once while they allowed no access, and now allow reads."""
        self.partly_checked: set[str] = set()
        self.unwatched: Work | None = None
        """The last launch whose footprint was not kept, since no stream then existed that could overlap it."""

    def add(self, work: Work, what: str, site: CallSite, touches: list[Touch]) -> None:
        """`what` names the work, as in "the copy"."""
        if not context.current().check:
            return
        for touch in touches:
            new, earlier = _Pending(work, what, site, touch), self._pending[touch.allocation]
            for old in earlier:
                if old.work.stream is not work.stream and not old.work.comes_before(work):
                    _check_streams(old, new)
            # Whatever is not ordered after an earlier, equal touch by this stream is not ordered after this one.
            if equal := next((old for old in reversed(earlier) if _is_repeated_by(old, new)), None):
                earlier.remove(equal)
            elif len(earlier) >= MAX_KEPT:
                earlier.popleft()
                self.partly_checked.add(touch.allocation.view.name)
            earlier.append(new)
        for allocation in {touch.allocation for touch in touches}:
            self._protect(allocation)

    def forget_finished(self) -> None:
        for allocation, earlier in list(self._pending.items()):
            left = deque(old for old in earlier if not old.work.is_finished)
            if len(left) < len(earlier):
                self._pending[allocation] = left
                self._protect(allocation)
            if not left:
                del self._pending[allocation]

    def forget(self, allocation: Allocation) -> None:
        self._pending.pop(allocation, None)

    def _protect(self, allocation: Allocation) -> None:
        """Forbid the host to write what is being read, and to touch what is being written."""
        if not self._memory.is_host_visible(allocation):
            return
        size = whole_pages(allocation.nbytes)
        self._set_access(allocation.address, size, _FULL_ACCESS)
        self._read_only_pages = {page for page in self._read_only_pages if not 0 <= page - allocation.address < size}
        for writes, access in ((False, mmap.PROT_READ), (True, _NO_ACCESS)):
            in_use = np.zeros(size // PAGE + 1, np.int8)
            for old in self._pending[allocation]:
                if old.touch.writes == writes:
                    in_use[old.touch.bytes.start // PAGE : whole_pages(old.touch.bytes.stop) // PAGE] = 1
            ranges = np.flatnonzero(np.diff(in_use, prepend=0)).reshape(-1, 2).tolist()
            for first, stop in ranges if len(ranges) <= _MOST_RANGES else [(ranges[0][0], ranges[-1][1])]:
                self._set_access(allocation.address + first * PAGE, (stop - first) * PAGE, access)

    def _set_access(self, address: int, size: int, access: int) -> None:
        self._memory.channel.command(ShimOperation.PROTECT, address, size, access)

    def is_protecting(self, allocation: Allocation, offset: int) -> bool:
        return allocation in self._pending and 0 <= offset < whole_pages(allocation.nbytes)

    def host_touches(self, allocation: Allocation, offset: int, site: CallSite) -> None:
        """The host has faulted on a protected page. Judge that access, and let it go ahead.

        A fault does not tell a read from a write. But if the access faults again once reads are allowed, it is a write.
        """
        page, byte = (allocation.address + offset) // PAGE * PAGE, ByteSet(offset, offset + 1)
        pending = self._pending.get(allocation, ())
        this_page = ByteSet(page - allocation.address, page - allocation.address + PAGE)
        was_unreadable = any(old.touch.writes and _overlap(old.touch.bytes, this_page) for old in pending)
        is_write = page in self._read_only_pages or not was_unreadable
        for old in reversed(pending):
            if (old.touch.writes or is_write) and old.touch.bytes.first_in_common(byte) is not None:
                report(_missing_sync(old, offset, site, "writes" if is_write else "uses"))
                self._set_access(allocation.address, whole_pages(allocation.nbytes), _FULL_ACCESS)
                return
        self._read_only_pages.add(page)
        self._set_access(page, PAGE, _FULL_ACCESS if is_write else mmap.PROT_READ)


def _overlap(one: ByteSet, other: ByteSet) -> bool:
    return one.start < other.stop and other.start < one.stop


def _is_repeated_by(old: _Pending, new: _Pending) -> bool:
    same_kind = old.work.stream is new.work.stream and old.touch.writes == new.touch.writes
    return same_kind and old.touch.bytes.equals(new.touch.bytes)


def _check_streams(old: _Pending, new: _Pending) -> None:
    if not (old.touch.writes or new.touch.writes):
        return
    if (offset := old.touch.bytes.first_in_common(new.touch.bytes)) is None:
        return
    allocation = new.touch.allocation
    message = f"{element_at(allocation, offset)} is used by two streams, with no order between them"
    labels = (*old.site.labels(f"{old.what} {old.verb} it"), *new.site.labels(f"{new.what} {new.verb} it"))
    help = "put both in one stream, or record an event after the first and give it to `cudaStreamWaitEvent`"
    report(Finding("stream-race", message, labels, tuple(allocation.origin), help))


def _missing_sync(old: _Pending, offset: int, site: CallSite, verb: str) -> Finding:
    allocation = old.touch.allocation
    message = f"the host {verb} {element_at(allocation, offset)} without waiting for {old.what}, which {old.verb} it"
    labels = (*old.site.labels("this returns at once, and may still be running"), *site.labels(f"the host {verb} it"))
    help = "call `cudaDeviceSynchronize()` first, or wait for the stream or for an event"
    return Finding("missing-sync", message, labels, tuple(allocation.origin), help)
