"""Races between a grid and those that it launches, and among those.

A child sees what the launching thread did before the launch, and what its block did before a barrier before that.
Nothing orders it with the rest of its parent. A tail launch is the exception: it comes after everything.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from gpusim.analysis.footprint import Touch
from gpusim.analysis.loaded_values import signalling_of
from gpusim.diagnostics import Finding, Label, Place
from gpusim.machine.allocations import WIDEST_ACCESS, Allocation
from gpusim.machine.batch import Batch
from gpusim.machine.children import Child
from gpusim.machine.job import Job
from gpusim.machine.observer import Observer, Phase, Step
from gpusim.numerics.formats import Array

MAX_LOGGED = 2**22
"""The most accesses by single threads that are logged. Past that, the check is not complete."""
_ENTRY = np.dtype([(name, np.int64) for name in ("offset", "size", "time", "block", "thread", "writes", "place")])
_VERBS = ("reads", "writes")


class ChildRaces(Observer):
    """Watches the parent. Afterwards, `add_child` is given each child's footprint."""

    def __init__(self, parent: Job) -> None:
        self._parent = parent
        self._found: dict[tuple[Place, Place], Finding] = {}
        self._log: dict[Allocation, list[Array]] = defaultdict(list)
        self._logged = 0
        self._places: dict[Place, int] = {}
        self._barriers: dict[int, list[int]] = defaultdict(list)
        """For each block, the times at which any of its threads synchronised."""
        self._siblings: dict[Allocation, list[tuple[Child, Touch]]] = defaultdict(list)
        signalling = signalling_of(parent.program)
        self._uses_flags = bool(signalling.releases and signalling.looked_at)
        """Then any earlier access might be ordered before a launch, through memory."""

    @property
    def findings(self) -> list[Finding]:
        return list(self._found.values())

    @property
    def is_complete(self) -> bool:
        return self._logged <= MAX_LOGGED and not self._uses_flags

    def on_effect(self, step: Step) -> None:
        batch = step.batch
        if step.op.effects.orders_warp:
            self._synchronise(batch, step.mask)
        for access in () if step.op.effects.is_strong or self._logged > MAX_LOGGED else step.accesses:
            if allocation := access.region.allocation:
                rows, threads = np.nonzero(np.broadcast_to(access.mask, batch.shape))
                entries = np.empty(len(rows), _ENTRY)
                entries["offset"] = np.broadcast_to(access.offset, batch.shape)[rows, threads]
                entries["block"], entries["thread"] = rows + batch.blocks.start, threads
                entries["size"], entries["time"], entries["writes"] = access.size, batch.run.time, access.kind != "load"
                entries["place"] = self._places.setdefault(step.op.instruction.place, len(self._places))
                self._log[allocation].append(entries)
                self._logged += len(entries)

    def on_barrier(self, phase: Phase) -> None:
        for arrival in phase.arrivals:
            self._synchronise(phase.batch, arrival.mask)

    def _synchronise(self, batch: Batch, lanes: Array) -> None:
        for row in np.flatnonzero(np.broadcast_to(lanes.any(axis=1), len(batch.blocks))).tolist():
            self._barriers[batch.blocks[row]].append(batch.run.time)

    def on_finish(self) -> None:
        for parts in self._log.values():
            entries = np.concatenate(parts)
            parts[:] = [entries[np.argsort(entries["offset"], kind="stable")]]

    def add_child(self, child: Child, touches: list[Touch]) -> None:
        """`touches` includes what the child's own descendants touch."""
        for touch in () if child.is_tail else touches:
            self._compare_with_parent(child, touch)
            self._compare_with_siblings(child, touch)
        for touch in () if child.is_tail else touches:
            self._siblings[touch.allocation].append((child, touch))

    def _compare_with_parent(self, child: Child, touch: Touch) -> None:
        if touch.allocation not in self._log:
            return
        [entries], issuer, span = self._log[touch.allocation], child.issuer, touch.bytes
        entries = entries[slice(*np.searchsorted(entries["offset"], [span.start - WIDEST_ACCESS + 1, span.stop]))]
        barrier = max((time for time in self._barriers[issuer.block] if time <= issuer.time), default=-1)
        in_block = entries["block"] == issuer.block
        is_own, is_earlier = in_block & (entries["thread"] == issuer.thread), entries["time"] <= issuer.time
        is_ordered = is_earlier & (is_own | self._uses_flags) | in_block & (entries["time"] <= barrier)
        entries = entries[~is_ordered & (entries["writes"].astype(bool) | touch.writes)]
        byte = np.maximum(entries["offset"], span.start)
        meets = byte < entries["offset"] + entries["size"]
        if span.members is not None:
            meets &= span.members[byte - span.start]
        if meets.any():
            self._report_parent(child, touch, entries[meets.argmax()], int(byte[meets.argmax()]))

    def _report_parent(self, child: Child, touch: Touch, entry: Array, byte: int) -> None:
        issuer, geometry, place = child.issuer, self._parent.geometry, list(self._places)[int(entry["place"])]
        block, thread = int(entry["block"]), int(entry["thread"])
        help = "a parent cannot wait for its child: leave that work to a kernel launched into `cudaStreamTailLaunch`"
        if block == issuer.block and thread != issuer.thread and entry["time"] <= issuer.time:
            help = "call `__syncthreads()` before the launch"
        elif block != issuer.block:
            help = "a child sees only its own block's writes; launch it into `cudaStreamTailLaunch`"
        labels = (
            Label(place, f"{geometry.who(block, thread)} {_VERBS[int(entry['writes'])]}"),
            Label(
                issuer.place, f"{geometry.who(issuer.block, issuer.thread)} launches a grid that {_VERBS[touch.writes]}"
            ),
        )
        message = (
            f"`{touch.allocation.view.element(byte)}` is used by a grid and by its child, with nothing to order them"
        )
        self._found.setdefault((place, issuer.place), Finding("race", message, labels, (), help, block, thread))

    def _compare_with_siblings(self, child: Child, touch: Touch) -> None:
        start, stop = touch.bytes.start, touch.bytes.stop
        for sibling, other in self._siblings[touch.allocation]:
            if other.bytes.stop <= start or stop <= other.bytes.start or not (touch.writes or other.writes):
                continue
            key = sibling.issuer.place, child.issuer.place
            if key in self._found or sibling.comes_before(child):
                continue
            if (byte := touch.bytes.first_in_common(other.bytes)) is not None:
                labels = tuple(
                    Label(
                        c.issuer.place,
                        f"{self._parent.geometry.who(*c.issuer[:2])} issues work that {_VERBS[t.writes]}",
                    )
                    for c, t in ((sibling, other), (child, touch))
                )
                message = (
                    f"`{touch.allocation.view.element(byte)}` is used by two child grids, with nothing to order them"
                )
                help = "give them separate data or one stream; each block has a default stream of its own"
                self._found[key] = Finding("stream-race", message, labels, help=help)
