"""The race check: log accesses, and judge them when nothing later can matter."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from gpusim.analysis.conflicts import Entry, Judge, Race
from gpusim.analysis.ordering import Ordering, Releases
from gpusim.analysis.pointers import maybe_written
from gpusim.analysis.race_report import describe
from gpusim.diagnostics import Finding, Place, plural
from gpusim.machine.batch import Batch
from gpusim.machine.decode import Op
from gpusim.machine.lanes import ALL
from gpusim.machine.memory import Access, Allocation
from gpusim.machine.observer import Observer, Phase, Step
from gpusim.machine.waiting import member_mask
from gpusim.numerics.formats import Array, bits

MAX_LOG_BYTES = 2**29
"""Past this an array's log is judged and begun again, so a race between its two parts would be missed."""
_ENTRY_BYTES = 600
_ENOUGH_REPEATS = 64


@dataclass
class _Log:
    entries: list[Entry] = field(default_factory=list)
    latest: dict[Op, Entry] = field(default_factory=dict)
    nbytes: int = 0


class Races(Observer):
    def __init__(self) -> None:
        self.cut: set[str] = set()
        """Arrays whose log grew too long."""
        self._releases = Releases()
        self._orderings: dict[Batch, Ordering] = {}
        self._logs: dict[Batch | None, dict[Allocation, _Log]] = defaultdict(lambda: defaultdict(_Log))
        """Shared memory's logs belong to a batch; global memory's outlive it."""
        self._found: dict[tuple[str, frozenset[Place]], tuple[Finding, set[int]]] = {}
        self._repeats: Counter[Op] = Counter()
        self._settled: set[Op] = set()

    @property
    def findings(self) -> list[Finding]:
        return [
            replace(finding, notes=(*finding.notes, f"{plural(len(elements) - 1, 'more element')} seen to race here"))
            if len(elements) > 1
            else finding
            for finding, elements in self._found.values()
        ]

    def on_batch_start(self, batch: Batch) -> None:
        self._job, self._written = batch.run.job, maybe_written(batch.run)
        self._orderings[batch] = Ordering(batch, self._releases)

    def on_effect(self, step: Step) -> None:
        if not step.accesses and step.op.form.opcode not in ("membar", "fence", "bar"):
            return
        form, ordering, time = step.op.form, self._orderings[step.batch], step.batch.run.time
        if form.opcode in ("membar", "fence") or form.get("SEM") in ("release", "acq_rel"):
            ordering.fence(step.mask, form.get("SCOPE") != "cta", time)
        # Matrix loads and stores are made by the warp as one, so they order its lanes as `syncwarp` does.
        if as_one := "warp" in form or (form.opcode in ("ldmatrix", "wmma") and step.accesses):
            ordering.sync_warp(step.mask, member_mask(step.op, step.inputs), time - 1)
        atomic = form.opcode in ("atom", "red") or "SCOPE" in form
        for access in step.accesses:
            if access.allocation.space == "shared" or access.allocation in self._written:
                self._log(step, access, atomic)
                if atomic:
                    reads = access.kind != "store" and form.opcode != "red"
                    ordering.atomic(access, reads, _writing_lanes(step, access), time)
        if as_one and step.accesses:
            ordering.sync_warp(step.mask, member_mask(step.op, step.inputs), time)

    def _log(self, step: Step, access: Access, atomic: bool) -> None:
        batch, allocation = step.batch, access.allocation
        log = self._logs[batch if allocation.space == "shared" else None][allocation]
        offsets = (access.offset,) if allocation.space == "shared" else _separated(access.offset)
        clocks, values = self._orderings[batch].now, None if atomic else _stored(access)
        last = log.latest.get(step.op)
        if last and last.clocks is clocks and last.mask is access.mask and _equal(last.offsets, offsets):
            # The same access again, with no synchronisation between: it can race with nothing new.
            if last.values is not None and (values is None or (bits(last.values) != bits(values)).any()):
                last.values = None
            return
        writes = access.kind != "load"
        entry = Entry(
            step.op, writes, atomic, offsets, access.size, access.mask, values, batch.run.time, batch.blocks, clocks
        )
        log.entries.append(entry)
        log.latest[step.op] = entry
        log.nbytes += _ENTRY_BYTES + offsets[0].nbytes + (0 if values is None else values.nbytes)
        if log.nbytes > max(MAX_LOG_BYTES, 4 * allocation.nbytes):
            self.cut.add(allocation.name)
            self._judge({allocation: log})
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

    def _judge(self, logs: dict[Allocation, _Log]) -> None:
        for allocation, log in logs.items():
            if allocation.is_reserved:
                continue
            if any(entry.writes for entry in log.entries) and not all(entry.atomic for entry in log.entries):
                judge = Judge(allocation, log.entries, self._job.geometry.width, self._releases)
                for race in judge.races(self._settled):
                    self._record(allocation, judge, race)

    def _record(self, allocation: Allocation, judge: Judge, race: Race) -> None:
        """Merge repeats: one finding for each array and pair of source lines."""
        pairs = race.first.entry * len(judge.log) + race.second.entry
        offsets = race.first.cell % judge.cells * judge.cell_bytes
        order = np.argsort(pairs, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(pairs[order])) + 1):
            first, second = (judge.log[side.entry[group[0]]] for side in race)
            key = (allocation.name, frozenset(entry.op.instruction.place.whole_line for entry in (first, second)))
            if key not in self._found:
                lanes = [(int(side.block[group[0]]), int(side.thread[group[0]])) for side in race]
                element = allocation.element(int(offsets[group[0]]))
                self._found[key] = describe(self._job, allocation.space, element, (first, second), lanes), set()
            self._found[key][1].update((offsets[group[:4096]] // allocation.views[0].dtype.itemsize).tolist())
            self._repeats.update((first.op, second.op))
            self._settled.update(op for op in (first.op, second.op) if self._repeats[op] > _ENOUGH_REPEATS)


def _writing_lanes(step: Step, access: Access) -> Array:
    if step.op.form.get("OP") == "cas" and access.values is not None:
        return np.asarray(access.values[..., 0] == step.inputs[1])
    return ~ALL if access.kind == "load" else ALL


def _stored(access: Access) -> Array | None:
    if access.values is None and (loads := access.copied_from):
        return (
            loads[0].values
            if len(loads) == 1 and loads[0].mask is access.mask and loads[0].size == access.size
            else None
        )
    return access.values if access.kind == "store" else None


def _separated(offset: Array) -> tuple[Array, ...]:
    if 1 in offset.shape:
        return (offset,)
    by_block, by_thread = offset[:, :1] - offset[0, 0], offset[:1].copy()
    return (by_block, by_thread) if (by_block + by_thread == offset).all() else (offset,)


def _equal(a: tuple[Array, ...], b: tuple[Array, ...]) -> bool:
    return len(a) == len(b) and all(x.item(-1) == y.item(-1) and np.array_equal(x, y) for x, y in zip(a, b))
