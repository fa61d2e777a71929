"""The stepper's words for barriers, fences and asynchronous work. They go by what an instruction declares."""

from __future__ import annotations

from collections.abc import Iterator

from gpusim.analysis.pending import BarrierState, Transfer
from gpusim.analysis.recording import RecordedStep
from gpusim.diagnostics import plural
from gpusim.machine.observer import BarrierChange
from gpusim.ptx.effects import Completion, Control, MemoryScope, Operation, Proxy, Wait
from gpusim.views.moment import Moment
from gpusim.views.phrases import verb
from gpusim.views.pipelines import barrier_name, needs, of_block, where

_MOST_CLAUSES = 3
_GROUPS = {Completion.BULK_GROUP: "bulk copies", Completion.MMA_GROUP: "`wgmma`s"}
_SCOPES = {MemoryScope.BLOCK: "block", MemoryScope.CLUSTER: "cluster", MemoryScope.GPU: "GPU"}
_PROXIES = {Proxy.ASYNC: "bulk copies and `wgmma`", Proxy.TENSORMAP: "copies that read a tensor map"}


def synchronisation(moment: Moment) -> str:
    """What a step does at barriers and fences, or with asynchronous work; "" if nothing."""
    clauses = list(dict.fromkeys(clause for event in moment.events for clause in _clauses(moment, event)))
    return "; ".join(clauses[:_MOST_CLAUSES]) + ", and more" * (len(clauses) > _MOST_CLAUSES)


def _clauses(moment: Moment, event: RecordedStep) -> Iterator[str]:
    effects, mask = event.op.effects, moment.timeline.lanes(event.mask)
    if effects.is_pure:
        return
    if event.issued and effects.operation is not Operation.MMA:
        yield _issue(moment, event, event.issued)
    elif any(use.barrier for use in event.barrier_uses):
        yield _mbarrier(moment, event)
    elif event.barrier_uses or effects.waits_for is Wait.CLUSTER:
        waits = effects.waits_for is Wait.CLUSTER
        yield (
            f"{verb(mask, 'wait')} until the whole cluster has arrived"
            if waits
            else f"{verb(mask, 'arrive')} at the cluster's barrier"
        )
    elif effects.waits_for is Wait.REGISTERS:
        yield f"the warp sets its registers to {int(event.inputs[0].item(0))} a thread"
    elif effects.commits:
        yield f"{verb(mask, 'close')} a group of the {_GROUPS[effects.commits]} started since the last"
    elif effects.awaits:
        newest = int(event.inputs[event.op.sources_of("n")[0]].item(0))
        which = f"all groups but the newest{f' {newest}' * (newest > 1)}" if newest else "all groups"
        until = "have read their sources" if effects.awaits_only_reads else "are done"
        yield f"{verb(mask, 'wait')} until the {_GROUPS[effects.awaits]} of {which} {until}"
    elif fence := _fence(event):
        yield f"{verb(mask, 'pass', 'passes')} a fence, {fence}"
    elif effects.control is Control.SYNCHRONISE or (effects.orders_warp and not effects.touches_memory):
        yield _barrier(moment, event)


def _fence(event: RecordedStep) -> str:
    effects = event.op.effects
    if effects.fences_proxy:
        return f"so that {_PROXIES[effects.fences_proxy]} see earlier stores"
    if effects.operation is Operation.FENCE_REGISTERS:
        return "so that `wgmma` sees earlier writes to registers"
    if effects.operation is Operation.FENCE_MBARRIER_INIT:
        return "so that the cluster can learn of new mbarriers"
    return f"which orders accesses for the whole {_SCOPES.get(effects.scope, 'system')}" if effects.is_fence else ""


def _barrier(moment: Moment, event: RecordedStep) -> str:
    effects, lanes = event.op.effects, moment.timeline.lanes
    if effects.is_collective:
        partners = "the other lanes of the mask"
    elif count := event.op.sources_of("b"):
        partners = f"{lanes(event.inputs[count[0]])[lanes(event.mask)][0]} threads in all"
    else:
        partners = "the rest of the block"
    action = "signal" if effects.waits_for is Wait.NOTHING else "wait"
    return f"{verb(lanes(event.mask), action)} at a barrier, for {partners}"


def _issue(moment: Moment, event: RecordedStep, transfers: tuple[Transfer, ...]) -> str:
    """The transfers are those of the whole block. A multicast has one for each block that it goes to."""
    transfer, mask = transfers[0], moment.timeline.lanes(event.mask)
    if not transfer.targets:
        return f"{verb(mask, 'ask')} to arrive at `{transfer.barrier}` once the `cp.async`s so far have landed"
    is_alone = event.threads.bit_count() == mask.sum()
    start = verb(mask, "start") if is_alone else f"{plural(event.threads.bit_count(), 'thread')} of the block start"
    source = f" from {where(moment, transfer.sources)}" if transfer.sources else ""
    ranks = {each.rank for each in transfers}
    blocks = f" in {len(ranks)} blocks" if len(ranks) > 1 else of_block(transfer.rank)
    how = "copying" if event.op.effects.operation is Operation.OTHER else f"reducing (`{event.op.effects.operation}`)"
    signal = f", which will signal `{transfer.barrier}`" if transfer.barrier else ""
    target = where(moment, transfer.targets)
    return f"{start} {how} {plural(transfer.nbytes, 'byte')}{source} into {target}{blocks}{signal}"


def _mbarrier(moment: Moment, event: RecordedStep) -> str:
    """Of the first barrier that this warp's lanes use."""
    lanes = moment.timeline.lanes
    acts = (BarrierChange.INITIALISED, BarrierChange.USED, BarrierChange.ARRIVED, BarrierChange.PASSED)
    uses = [use for use in event.barrier_uses if use.barrier and use.change in acts and lanes(use.lanes).any()]
    barrier = uses[0].barrier if uses else None
    if barrier is None:
        return f"{verb(lanes(event.mask), 'use')} an mbarrier"
    masks = {use.change: lanes(use.lanes) for use in uses if use.barrier == barrier}
    name = barrier_name(barrier)
    if (mask := masks.get(BarrierChange.INITIALISED)) is not None:
        return (
            f"{verb(mask, 'set')} up {name}, for {plural(barrier.expected, 'arrival')} a phase"
            if barrier.expected
            else f"{verb(mask, 'retire')} {name}"
        )
    if (mask := masks.get(BarrierChange.PASSED)) is not None:
        landed = any(
            access.kind != "load" and access.values is not None for access in (*event.accesses, *event.incoming)
        )
        passing = f"{verb(mask, 'get')} past {name}, as the awaited phase is over"
        return f"{'copies land, and ' * landed}{passing}; {_state(barrier)}"
    if (mask := masks.get(BarrierChange.ARRIVED)) is not None:
        announcing = ", announcing bytes" * (BarrierChange.USED in masks)
        return f"{verb(mask, 'arrive')} at {name}{announcing}; {_state(barrier)}"
    mask = masks[BarrierChange.USED]
    if event.op.effects.waits_for is Wait.PHASE:
        return f"{verb(mask, 'find')} that the phase of {name} is not over; {_state(barrier)}"
    return f"{verb(mask, 'change')} the bytes that {name} waits for; {_state(barrier)}"


def _state(barrier: BarrierState) -> str:
    return f"it is now in phase {barrier.phase}, and waits for {needs(barrier)}"
