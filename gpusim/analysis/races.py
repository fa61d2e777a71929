"""The race check: log accesses with their clocks, and judge a log once no later access can race with it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpusim.analysis.access_log import AccessLog, LoggedAccess
from gpusim.analysis.asynchrony import AsyncRules, ProxyFence
from gpusim.analysis.clocks import groups_of_equal
from gpusim.analysis.conflicts import Race, RaceFinder, Rule
from gpusim.analysis.loaded_values import UnusedLoads, signalling_of
from gpusim.analysis.ordering import Ordering
from gpusim.analysis.pointers import MaybeWritten
from gpusim.analysis.race_report import Cause, RaceReport, Side
from gpusim.analysis.releases import ReleaseGraph
from gpusim.analysis.signals import Signals
from gpusim.analysis.spare_threads import SpareThreads
from gpusim.analysis.split_barriers import SplitBarriers
from gpusim.analysis.touches import Suspects
from gpusim.diagnostics import Finding, Place
from gpusim.gpus import WARP_SIZE
from gpusim.machine.batch import Batch
from gpusim.machine.collectives import member_mask
from gpusim.machine.decode import Op
from gpusim.machine.job import Job
from gpusim.machine.lanes import ALL, NONE, first_lane
from gpusim.machine.memory import Access, Region
from gpusim.machine.observer import Observer, Phase, Step
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import MemoryOrder, MemoryScope, Operation, Proxy, Wait

MAX_LOG_BYTES = 2**29
"""Past this an array's log is judged and begun again, so a race between its two parts would be missed."""
_ENOUGH_PAIRS = 4096
"""An instruction that has raced this often in an array is followed no further there, and its finding says so."""
_EARLY_JUDGEMENT = 8
"""Global memory is also judged each time that this many times more blocks have run, to stop early in a racy grid."""

_RULES = {
    Cause.UNORDERED: Rule(lambda entry: entry.is_strong),
    Cause.SCOPE: Rule(lambda entry: entry.op.effects.scope is not MemoryScope.BLOCK, only_between_blocks=True),
    Cause.CLUSTER_SCOPE: Rule(
        lambda entry: entry.op.effects.scope is not MemoryScope.CLUSTER, only_between_clusters=True
    ),
    Cause.VOLATILE: Rule(lambda _: False, only_with_reads=True),
}


class Races(Observer):
    """Shared memory's logs are judged at each barrier of the whole batch, and global memory's when the launch ends."""

    def __init__(self, job: Job) -> None:
        self.partly_checked: set[str] = set()
        """The arrays in which a race could have been missed."""
        self._job, self._maybe_written = job, MaybeWritten(job)
        self._signalling = signalling = signalling_of(job.program)
        geometry, has_flags = job.geometry, signalling.releases and signalling.looked_at
        self._graph = ReleaseGraph(geometry.width, geometry.cluster_blocks) if has_flags else None
        self._async_rules = AsyncRules(geometry, self._graph)
        self._barriers_settle = not signalling.has_async_accesses and geometry.cluster_blocks == 1
        """Whether nothing before a block's barrier can race, in shared memory, with anything after it."""
        self._split_barriers: dict[Batch, SplitBarriers] = {}
        self._orderings: dict[Batch, Ordering] = {}
        self._unused: dict[Batch, UnusedLoads] = {}
        self._logs: dict[Batch | None, dict[Region, AccessLog]] = defaultdict(lambda: defaultdict(AccessLog))
        """Shared memory's logs belong to a batch. Global memory's outlive it, and are under None."""
        self._reports: dict[tuple[str, Cause, frozenset[Place]], RaceReport] = {}
        self._pairs: Counter[tuple[int, Op]] = Counter()
        self._settled: dict[int, set[Op]] = defaultdict(set)
        """By the address of an array, the instructions that have raced often enough there."""
        self._next_judgement = 1
        self._spare_threads = SpareThreads(job) if job.ptx.is_from_tiles else None

    @property
    def findings(self) -> list[Finding]:
        """A tile compiler's harmless races are left out, since the user can do nothing about them."""
        found = [report.finding(self._job) for report in self._reports.values()]
        return [finding for finding in found if not (self._spare_threads and finding.kind == "unused-race")]

    def on_batch_start(self, batch: Batch) -> None:
        signals = Signals(batch, self._graph, self._signalling.scopes) if self._graph else None
        self._orderings[batch], self._unused[batch] = Ordering(batch, signals), UnusedLoads()
        if self._signalling.has_split_barriers:
            self._split_barriers[batch] = SplitBarriers(self._orderings[batch])

    def on_step(self, step: Step) -> None:
        unused = self._unused[step.batch]
        if unused.held or unused.just_loaded:
            unused.on_step(step)

    def on_effect(self, step: Step) -> None:
        effects, ordering, time = step.op.effects, self._orderings[step.batch], step.batch.run.time
        signals = ordering.signals
        if self._spare_threads:
            self._spare_threads.on_effect(step)
        if effects.is_fence and signals:
            signals.fence(effects, step.mask, ordering.now, time)
        if effects.orders_warp:
            ordering.sync_warp(step.mask, member_mask(step), time - 1)
        if effects.fences_proxy:
            self._async_rules.add_fence(ProxyFence(effects, step.mask, ordering.viewpoint()))
        if effects.waits_for is Wait.WARPGROUP and step.accesses:
            with ordering.with_warpgroups_joined(time - 1):
                self._log_accesses(step, ordering)
        else:
            self._log_accesses(step, ordering)
        if effects.orders_warp and step.accesses:  # The warp's accesses are also ordered before what it does next.
            ordering.sync_warp(step.mask, member_mask(step), time)
        if barriers := self._split_barriers.get(step.batch):
            self._check_initialisations(step, barriers)
            barriers.on_effect(step)
        if effects.fences_proxy or step.issued:
            ordering.renew()

    def _log_accesses(self, step: Step, ordering: Ordering) -> None:
        effects, signals = step.op.effects, ordering.signals
        for access in step.accesses:
            if self._can_race(access) and not step.repeats(access):
                if effects.is_strong and signals and not effects.completes_by:
                    observes = step.op in self._signalling.looked_at
                    signals.access(effects, access, _storing_lanes(step, access), observes, ordering.now)
                self._log(step, access, ordering)

    def _check_initialisations(self, step: Step, barriers: SplitBarriers) -> None:
        blocks = step.batch.blocks
        for event in step.barrier_events:
            if event.barrier and (lanes := barriers.unaware_of_initialisation(event)).any():
                (row, thread), init = first_lane(lanes), barriers.initialisations[event.barrier]
                owner = int(event.owners[row, 0])
                pair = (
                    Side(init.op, True, blocks[owner], int(init.thread[owner, 0])),
                    Side(step.op, False, blocks[row], thread),
                )
                key = (
                    event.barrier.region.name,
                    Cause.INITIALISATION,
                    frozenset([init.op.instruction.place.whole_line]),
                )
                report = self._reports.setdefault(key, RaceReport(key[1], "shared", event.barrier.name, pair))
                report.add(*pair, [event.barrier.offset], [None])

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

    def _log(self, step: Step, access: Access, ordering: Ordering) -> None:
        region = access.region
        if self._settled and step.op in self._settled[region.address]:
            return
        log = self._logs[step.batch if region.is_scratch else None][region]
        if access.operation or access.proxy is not Proxy.GENERIC:
            op = access.operation.op if access.operation else step.op
            log.add_apart(op, access, ordering, self._split_barriers[step.batch].end_of(access))
        elif (use := log.add(step.op, access, ordering)) and not use.is_used:
            self._unused[step.batch].just_loaded.append(use)
        if log.nbytes > max(MAX_LOG_BYTES, 4 * region.nbytes):
            self.partly_checked.add(region.name)
            self._judge({region: log})
            log.keep_only([])
        elif entries := log.shorter():
            self._judge({region: log})
            log.keep_only(entries)

    def on_barrier(self, phase: Phase) -> None:
        self._orderings[phase.batch].barrier(phase)
        if phase.whole_batch and self._barriers_settle:
            self._judge(self._logs.pop(phase.batch, {}))

    def on_batch_end(self, batch: Batch) -> None:
        self._judge(self._logs.pop(batch, {}))
        ordering, logs, done = self._orderings.pop(batch), self._logs[None], batch.blocks.stop
        del self._unused[batch]
        self._split_barriers.pop(batch, None)
        for log in logs.values():
            log.forget(ordering)
        if not self._orderings and self._next_judgement <= done <= self._job.geometry.blocks // _EARLY_JUDGEMENT:
            self._next_judgement = _EARLY_JUDGEMENT * done
            self._judge(logs)
            for log in logs.values():
                log.keep_only(log.entries)

    def on_finish(self) -> None:
        for unused in self._unused.values():  # A fault cut these batches short.
            unused.assume_used()
        while self._logs:
            self._judge(self._logs.popitem()[1])

    def _judge(self, logs: dict[Region, AccessLog]) -> None:
        width = self._job.geometry.width
        for region, log in logs.items():
            if region.is_reserved or log.judged == len(log.entries):
                continue
            # The last instruction that was judged may have made more accesses since.
            judged_until = log.entries[log.judged - 1].time - 1 if log.judged else -1
            for cause, entries in self._searches(region, log.entries):
                rule = _RULES[cause]
                if not any(entry.writes for entry in entries) or all(map(rule.is_atomic, entries)):
                    continue
                if suspects := Suspects(region, entries, width, self._async_rules.same_in_all_blocks):
                    finder = RaceFinder(entries, suspects, rule, self._async_rules, region.space)
                    for race in finder.races(judged_until, self._settled[region.address]):
                        self._record(region, cause, entries, suspects, race)
                    for race in finder.unfenced:
                        self._record(region, Cause.PROXY, entries, suspects, race)
                    if not finder.is_complete:
                        self.partly_checked.add(region.name)

    def _searches(self, region: Region, log: list[LoggedAccess]) -> Iterator[tuple[Cause, list[LoggedAccess]]]:
        """The ways in which accesses can race, each with the entries that it concerns."""
        yield Cause.UNORDERED, log
        strong = [entry for entry in log if entry.is_strong]
        if not region.is_scratch or self._job.geometry.cluster_blocks > 1:
            yield Cause.SCOPE, strong
        if not region.is_scratch:
            yield Cause.CLUSTER_SCOPE, strong
        # A volatile load that decides a branch is a flag. Any other takes data that it hopes are there by now.
        volatile = [entry for entry in strong if entry.op.effects.order is MemoryOrder.VOLATILE]
        data = [entry for entry in volatile if entry.op not in self._signalling.deciding]
        if not all(entry.writes for entry in data):
            yield Cause.VOLATILE, data

    def _record(self, region: Region, cause: Cause, log: list[LoggedAccess], suspects: Suspects, race: Race) -> None:
        """Merge repeats: one report for each array and pair of source lines."""
        numbers: dict[Op, int] = {}
        op_of_entry = np.array([numbers.setdefault(entry.op, len(numbers)) for entry in log])
        # The example should be the worst pair, so that its remedy cures them all.
        if cause is Cause.VOLATILE:
            is_worst = race.first.thread // WARP_SIZE == race.second.thread // WARP_SIZE
        else:
            is_worst = race.first.thread // self._job.geometry.width != race.second.thread // self._job.geometry.width
        for pairs in groups_of_equal(op_of_entry[race.first.entry] * len(numbers) + op_of_entry[race.second.entry]):
            one = pairs[is_worst[pairs].argmax()]
            first, second = (self._side(log[side.entry[one]], int(side.thread[one])) for side in race)
            key = (region.name, cause, _lines(first, second))
            element = region.element(int(suspects.offsets_of(race.first.cell[one])))
            report = self._reports.setdefault(key, RaceReport(cause, region.space, element, (first, second)))
            if is_worst[one] and not report.shows_worst:
                report.element, report.pair, report.shows_worst = element, (first, second), True
            elements = suspects.offsets_of(race.first.cell[pairs[:_ENOUGH_PAIRS]]) // region.views[0].dtype.itemsize
            reads = np.unique((race.second if first.writes else race.first).entry[pairs]).tolist()
            uses: Sequence[Any] = [log[index].use for index in reads]
            if self._spare_threads and region.space == "global" and not first.writes and all(uses):
                threads = race.first.thread[pairs], race.second.thread[pairs]
                uses = self._spare_threads.narrowed(first.op, uses, *threads)
            report.add(first, second, elements.tolist(), uses)
            if report.is_hazard and cause is not Cause.PROXY:
                for op in {first.op, second.op}:
                    self._pairs[region.address, op] += len(pairs)
                    if self._pairs[region.address, op] > _ENOUGH_PAIRS:
                        self._settled[region.address].add(op)
                        report.is_cut_short = True

    def _side(self, entry: LoggedAccess, thread: int) -> Side:
        return Side(entry.op, entry.writes, *divmod(thread, self._job.geometry.width), entry.proxy)


def _lines(first: Side, second: Side) -> frozenset[Place]:
    """A whole tile meets an asynchronous access, so there it does not matter which line touches which part."""
    sides = [side for side in (first, second) if side.op.effects.completes_by] or [first, second]
    return frozenset(side.op.instruction.place.whole_line for side in sides)


def _storing_lanes(step: Step, access: Access) -> Array:
    """A compare-and-swap stores only where it finds the value that it expects, its operand `b`."""
    if step.op.effects.operation is Operation.CAS and access.values is not None:
        [expected] = step.op.sources_of("b")
        return np.asarray(access.values[..., 0] == step.inputs[expected])
    return NONE if access.kind == "load" else ALL
