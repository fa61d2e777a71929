"""The wording of a race, its level, and the remedy that fits it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from gpusim.analysis import async_report
from gpusim.analysis.loaded_values import Use, signalling_of
from gpusim.analysis.spare_threads import EarlyRead
from gpusim.diagnostics import Finding, Label, Place, plural
from gpusim.gpus import WARP_SIZE
from gpusim.machine.decode import Op
from gpusim.machine.job import Job
from gpusim.machine.program import Program
from gpusim.ptx.effects import MemoryOrder, MemoryScope, Proxy, Wait


class Cause(Enum):
    """Why two accesses that nothing orders are a problem."""

    UNORDERED = auto()
    """At least one is a plain access."""
    SCOPE = auto()
    """Both are atomic, but one only for its own block, and the other is in another block."""
    CLUSTER_SCOPE = auto()
    """The same for clusters."""
    PROXY = auto()
    """They are in order, but the second goes through another proxy, and no fence lies between."""
    INITIALISATION = auto()
    """The second uses an mbarrier that the first sets up."""
    VOLATILE = auto()
    """Both are volatile, so the manual allows them. But the load may give the old value or the new."""


class Side(NamedTuple):
    """One of the two accesses."""

    op: Op
    writes: bool
    block: int
    thread: int
    proxy: Proxy = Proxy.GENERIC


@dataclass
class RaceReport:
    """All the races between two lines in one array. `pair` is the example that is shown."""

    cause: Cause
    space: str
    element: str
    pair: tuple[Side, Side]
    shows_worst: bool = False
    is_cut_short: bool = False
    _elements: set[int] = field(default_factory=set)
    _unused: set[Use | EarlyRead] = field(default_factory=set)
    _matters: bool = False
    _seen_in_one_warp: bool = False
    _seen_both_ways: bool = False

    def add(self, first: Side, second: Side, elements: list[int], uses: Sequence[Use | EarlyRead | None]) -> None:
        """`uses` are those of the loads involved; None stands for an access that is not a load into registers."""
        self._elements.update(elements)
        self._matters = self._matters or any(use is None or use.is_used for use in uses)
        self._unused.update(use for use in uses if use and not self._matters)
        self._seen_in_one_warp |= _in_one_warp(first, second)
        self._seen_both_ways |= first.op.instruction.place.line != self.pair[0].op.instruction.place.line

    @property
    def is_hazard(self) -> bool:
        return self._matters and (self.cause is not Cause.VOLATILE or self._seen_in_one_warp)

    def finding(self, job: Job) -> Finding:
        self._matters = self._matters or any(use.is_used for use in self._unused)
        geometry, (first, second) = job.geometry, self.pair
        one_block = first.block == second.block
        labels = []
        verbs = ("initialises it", "uses it") if self.cause is Cause.INITIALISATION else map(_verb, self.pair)
        for side, verb in zip(self.pair, verbs):
            who = geometry.thread_name(side.thread) if one_block else geometry.who(side.block, side.thread)
            labels.append(Label(side.op.instruction.place, f"{who} {verb}"))
        if first.writes and second.writes:
            done = "written twice"
        else:
            done = " and ".join("written" if side.writes else "read" for side in self.pair)
        message = f"`{self.element}` is {done} with no {'barrier between' if one_block else 'order between the blocks'}"
        where = f"in {self.space} memory" + (f", in {geometry.block_name(second.block)}" if one_block else "")
        kind = "race" if self.is_hazard else "volatile-race" if self._matters else "unused-race"
        notes, help = (where, *self._notes()), self._remedy(job.program)
        if wording := self._async_wording():
            message, help = f"`{self.element}` {wording.message}", wording.help
            kind = "missing-fence" if self.cause is Cause.PROXY else kind
        elif self.space == "shared" and not one_block:
            help = "synchronise the cluster between them, as with `cluster.sync()`; a block's barrier is not enough"
        return Finding(kind, message, tuple(labels), notes, help, second.block, second.thread, not self.is_hazard)

    def _async_wording(self) -> async_report.Wording | None:
        first, second = self.pair
        if self.cause is Cause.PROXY:
            return async_report.unfenced(second.op.effects, second.proxy, self.space)
        if self.cause is Cause.INITIALISATION:
            return async_report.initialisation(first.block == second.block)
        if self.cause is Cause.UNORDERED and any(async_report.completion_of(side.op.effects) for side in self.pair):
            return async_report.unordered(first.op.effects, first.writes, second.op.effects, second.writes)
        return None

    def _notes(self) -> list[str]:
        notes = []
        if self.cause is Cause.SCOPE:
            notes.append("an atomic of block scope is atomic only for the threads of its own block")
        elif self.cause is Cause.CLUSTER_SCOPE:
            notes.append("an atomic of cluster scope is atomic only for the threads of its own cluster")
        elif self.cause is Cause.PROXY:
            notes.append("copies and `wgmma` reach memory by another path than ordinary stores, and may overtake them")
        elif self.cause is Cause.VOLATILE:
            in_step = ", and the lanes of a warp need not run in step" if self._seen_in_one_warp else ""
            notes.append(f"`volatile` orders nothing{in_step}: the read may give the old value or the new")
        if not self._matters:
            notes.append("the value that is read is never used, so this does no harm here")
        if len(self._elements) > 1:
            notes.append(f"{plural(len(self._elements) - 1, 'more element')} seen to race here")
        if self.is_cut_short:
            notes.append("so many threads race here that the rest were not compared; check again after the fix")
        return notes

    def _remedy(self, program: Program) -> str:
        places = [side.op.instruction.place for side in self.pair]
        first, second = _where_paths_part(*places)
        if self.cause in (Cause.SCOPE, Cause.CLUSTER_SCOPE):
            return "give both the scope of the whole GPU, as `atomicAdd` has and `atomicAdd_block` has not"
        one_block = self.pair[0].block == self.pair[1].block
        if remedy := _signal_remedy(program, first, self.space, one_block):
            return remedy
        barrier, warp, fence = (_call(name, first) for name in ("syncthreads", "syncwarp", "threadfence"))
        if not one_block:
            return f"no barrier joins blocks: use an atomic, a second launch, or {fence} before an atomic flag"
        is_atomic = [bool(side.op.effects.loads_from and side.op.effects.stores_to) for side in self.pair]
        if is_atomic[0] != is_atomic[1] and self.pair[0].op.effects.is_strong != self.pair[1].op.effects.is_strong:
            return f"use atomics for both accesses, or put {barrier} between them"
        if first.whole_line == second.whole_line and all(side.writes for side in self.pair):
            return "give each thread its own element, let just one thread write, or use an atomic"
        within = f" ({warp} will do if only lanes of one warp share it)" if _in_one_warp(*self.pair) else ""
        if first.whole_line == second.whole_line:
            split = f"read into a variable, call {barrier}, and then write"
            return f"to accumulate, use an atomic; otherwise {split}{within}"
        earlier, later = sorted((first.line, second.line))
        standing = _barrier_between(program, first, earlier, later)
        if standing and first.line == later:
            where = f"after line {later}, before the loop comes round to line {earlier}"
            return f"all threads must also call {barrier} {where}{within}"
        if standing:
            return f"the barrier on line {standing} does not join these threads: all must call {barrier} there"
        # If the later line ran first, either a branch ran out of order or a loop came round again.
        again = f"; in a loop, also after line {later}" if first.line == later or self._seen_both_ways else ""
        return f"all threads must call {barrier} between lines {earlier} and {later}{again}{within}"


def _in_one_warp(first: Side, second: Side) -> bool:
    return first.block == second.block and first.thread // WARP_SIZE == second.thread // WARP_SIZE


def _verb(side: Side) -> str:
    if side.op.effects.completes_by:
        return "issues this, which writes it" if side.writes else "issues this, which reads it"
    if not side.writes:
        return "reads"
    return "updates it atomically" if side.op.effects.is_strong and side.op.effects.loads_from else "writes"


def _call(name: str, place: Place) -> str:
    is_python = not place.file.endswith((".cu", ".cuh", ".h", ".hpp", ".cpp", ".ptx"))
    return f"`{'cuda.' if is_python else '__'}{name}()`"


def _callers(place: Place) -> list[Place]:
    """The calls that lead to a place, outermost first, and then the place itself."""
    return [*_callers(place.caller), place] if place.caller else [place]


def _where_paths_part(first: Place, second: Place) -> tuple[Place, Place]:
    """For accesses in device functions, the two lines of the one function that a barrier must come between."""
    pairs = list(zip(_callers(first), _callers(second)))
    return next((pair for pair in pairs if pair[0].whole_line != pair[1].whole_line), pairs[-1])


def _barrier_between(program: Program, near: Place, earlier: int, later: int) -> int | None:
    """The line of a barrier that stands between two lines of the file of `near`."""
    barriers = (op.instruction.place for op in program.ops if op.effects.waits_for is Wait.BARRIER)
    places = (place for barrier in barriers for place in _callers(barrier))
    return next((place.line for place in places if place.file == near.file and earlier < place.line < later), None)


def _signal_remedy(program: Program, place: Place, space: str, one_block: bool) -> str:
    """If the kernel seems to order these accesses with a lock, a flag or a counter: the part that is missing."""
    signalling, fence = signalling_of(program), _call("threadfence", place)
    signals = signalling.releases and any(op.effects.is_strong and op.effects.stores_to for op in program.ops)
    if signals and not signalling.looked_at and not one_block:
        return (
            "no thread looks at what an atomic returns, so none waits for another block: "
            "let the thread whose atomic returns the last count do this, or use a second launch"
        )
    # Within a block, only a loop that waits is a sign of a lock; and one in global memory guards no shared array.
    waits = [op.effects for op in signalling.deciding if program.polls]
    if not signalling.looked_at or (one_block and not any(space == "global" or e.space != "global" for e in waits)):
        return ""
    fences = [op.effects for op in program.ops if op.effects.is_fence]
    if not one_block and fences and all(effects.scope is MemoryScope.BLOCK for effects in fences):
        return f"a fence of block scope orders nothing for other blocks: use {fence}"
    if not one_block and not signalling.deciding and not signalling.releases:
        return ""
    remedy = f"if a lock or a flag guards this, call {fence} before the atomic or volatile store that releases it"
    if any(op.effects.order in (MemoryOrder.VOLATILE, MemoryOrder.RELAXED) for op in signalling.looked_at):
        remedy += ", and again after the load that waits for it"
    return remedy
