"""The race check: log accesses with their clocks, and judge a log once no later access can race with it."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from gpusim.analysis.conflicts import LoggedAccess, Race, RaceFinder, groups_of_equal
from gpusim.analysis.ordering import Ordering, ReleaseLog
from gpusim.analysis.pointers import MaybeWritten
from gpusim.analysis.race_report import describe
from gpusim.diagnostics import Finding, Place, plural
from gpusim.machine.batch import Batch
from gpusim.machine.collectives import member_mask
from gpusim.machine.decode import Op
from gpusim.machine.job import Job
from gpusim.machine.lanes import ALL, NONE
from gpusim.machine.memory import Access, Region
from gpusim.machine.observer import Observer, Phase, Step
from gpusim.numerics.formats import Array, bits
from gpusim.ptx.effects import MemoryScope, Operation

MAX_LOG_BYTES = 2**29
"""Past this an array's log is judged and begun again, so a race between its two parts would be missed."""
_ENTRY_BYTES = 600
_ENOUGH_REPEATS = 64
_MOST_ELEMENTS_COUNTED = 4096


@dataclass
class _Log:
    entries: list[LoggedAccess] = field(default_factory=list)
    latest: dict[Op, LoggedAccess] = field(default_factory=dict)
    nbytes: int = 0


class Races(Observer):
    """Shared memory's logs are judged at each barrier of the whole batch, and global memory's when the launch ends."""

    def __init__(self, job: Job) -> None:
        self.partly_checked: set[str] = set()
        """The arrays in which a race could have been missed."""
        self._job, self._maybe_written = job, MaybeWritten(job)
        self._releases = ReleaseLog()
        self._orderings: dict[Batch, Ordering] = {}
        self._logs: dict[Batch | None, dict[Region, _Log]] = defaultdict(lambda: defaultdict(_Log))
        """Shared memory's logs belong to a batch. Global memory's outlive it, and are under None."""
        self._found: dict[tuple[str, frozenset[Place]], tuple[Finding, set[int]]] = {}
        self._repeats: Counter[Op] = Counter()
        self._reported_enough: set[Op] = set()

    @property
    def findings(self) -> list[Finding]:
        findings = []
        for finding, elements in self._found.values():
            more = [f"{plural(len(elements) - 1, 'more element')} seen to race here"] if len(elements) > 1 else []
            findings.append(replace(finding, notes=(*finding.notes, *more)))
        return findings

    def on_batch_start(self, batch: Batch) -> None:
        self._orderings[batch] = Ordering(batch, self._releases)

    def on_effect(self, step: Step) -> None:
        effects, ordering, time = step.op.effects, self._orderings[step.batch], step.batch.run.time
        if effects.is_fence or effects.releases:
            ordering.fence(step.mask, effects.scope is not MemoryScope.BLOCK, time)
        if effects.orders_warp:
            ordering.sync_warp(step.mask, member_mask(step), time - 1)
        for access in step.accesses:
            if self._can_race(access):
                self._log(step, access)
                if effects.is_strong:
                    ordering.atomic(access, effects.has_result, _storing_lanes(step, access), time)
        if effects.orders_warp and step.accesses:  # The warp's accesses are also ordered before what it does next.
            ordering.sync_warp(step.mask, member_mask(step), time)

    def _can_race(self, access: Access) -> bool:
        region = access.region
        if region.space == "shared" or region in self._maybe_written:
            return True
        if region.space == "global" and access.kind != "load":
            # The pointer was disguised too well for the analysis, so earlier reads of this array went unlogged.
            self._maybe_written.add(region)
            self.partly_checked.add(region.name)
            return True
        return False

    def _log(self, step: Step, access: Access) -> None:
        batch, region, atomic = step.batch, access.region, step.op.effects.is_strong
        log = self._logs[batch if region.is_scratch else None][region]
        offsets = (access.offset,) if region.is_scratch else _block_and_thread_parts(access.offset)
        clocks, values = self._orderings[batch].now, None if atomic else _stored_values(access)
        last = log.latest.get(step.op)
        if last and last.clocks is clocks and last.mask is access.mask and _equal(last.offsets, offsets):
            # The same access again, with no synchronisation between: it can race with nothing new.
            if last.values is not None and (values is None or (bits(last.values) != bits(values)).any()):
                last.values = None
            return
        writes = access.kind != "load"
        entry = LoggedAccess(
            step.op, writes, atomic, offsets, access.size, access.mask, values, batch.run.time, batch.blocks, clocks
        )
        log.entries.append(entry)
        log.latest[step.op] = entry
        log.nbytes += _ENTRY_BYTES + offsets[0].nbytes + (0 if values is None else values.nbytes)
        if log.nbytes > max(MAX_LOG_BYTES, 4 * region.nbytes):
            self.partly_checked.add(region.name)
            self._judge({region: log})
            log.entries, log.latest, log.nbytes = [], {}, 0

    def on_barrier(self, phase: Phase) -> None:
        self._orderings[phase.batch].barrier(phase)
        if phase.whole_batch:
            self._judge(self._logs.pop(phase.batch, {}))

    def on_batch_end(self, batch: Batch) -> None:
        self._judge(self._logs.pop(batch, {}))
        del self._orderings[batch]

    def on_finish(self) -> None:
        while self._logs:
            self._judge(self._logs.popitem()[1])

    def _judge(self, logs: dict[Region, _Log]) -> None:
        for region, log in logs.items():
            can_conflict = any(entry.writes for entry in log.entries) and not all(entry.atomic for entry in log.entries)
            if can_conflict and not region.is_reserved:
                finder = RaceFinder(region, log.entries, self._job.geometry.width, self._releases)
                for race in finder.races(self._reported_enough):
                    self._record(region, finder, race)

    def _record(self, region: Region, finder: RaceFinder, race: Race) -> None:
        """Merge repeats: one finding for each array and pair of source lines."""
        offsets = finder.offsets_of(race.first.cell)
        for pairs in groups_of_equal(race.first.entry * len(finder.log) + race.second.entry):
            first, second = (finder.log[side.entry[pairs[0]]] for side in race)
            key = (region.name, frozenset(entry.op.instruction.place.whole_line for entry in (first, second)))
            if key not in self._found:
                lanes = [(int(side.block[pairs[0]]), int(side.thread[pairs[0]])) for side in race]
                element = region.element(int(offsets[pairs[0]]))
                self._found[key] = describe(self._job, region.space, element, (first, second), lanes), set()
            elements = offsets[pairs[:_MOST_ELEMENTS_COUNTED]] // region.views[0].dtype.itemsize
            self._found[key][1].update(elements.tolist())
            self._repeats.update((first.op, second.op))
            self._reported_enough.update(op for op in (first.op, second.op) if self._repeats[op] > _ENOUGH_REPEATS)


def _storing_lanes(step: Step, access: Access) -> Array:
    """A compare-and-swap stores only where it finds the value that it expects, its operand `b`."""
    if step.op.effects.operation is Operation.CAS and access.values is not None:
        [expected] = step.op.sources_of("b")
        return np.asarray(access.values[..., 0] == step.inputs[expected])
    return NONE if access.kind == "load" else ALL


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
