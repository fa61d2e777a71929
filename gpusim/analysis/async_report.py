"""The wording of a race in which a bulk copy, a `wgmma` or an mbarrier takes part."""

from __future__ import annotations

from typing import NamedTuple

from gpusim.ptx.effects import Completion, Effects, Proxy

_FULL = "wait for the phase of the copy's mbarrier first, with the right parity; `expect_tx` must count all its bytes"
_EMPTY = (
    "threads that read the new bytes must first wait for the copy's mbarrier; and before the copy is issued, those "
    "that read the old bytes must arrive at a barrier that its thread waits for"
)
_WAITS = {
    (Completion.MBARRIER, True): _FULL,
    (Completion.MBARRIER, False): "wait for the phase of the copy's mbarrier before its source is overwritten",
    (Completion.BULK_GROUP, True): (
        "let the thread that issued the store commit it and call `cp.async.bulk.wait_group`, without `.read`, and "
        "then synchronise with it"
    ),
    (Completion.BULK_GROUP, False): (
        "let the thread that issued the store commit it and call `cp.async.bulk.wait_group.read`, and then "
        "synchronise with it"
    ),
    (Completion.MMA_GROUP, False): (
        "let the warpgroup call `wgmma.wait_group` for that group, and only then arrive at the barrier that frees the "
        "stage; the thread that overwrites it must wait there"
    ),
}


class Wording(NamedTuple):
    message: str
    """It follows the name of the element."""
    help: str


def completion_of(effects: Effects) -> Completion | None:
    """`cp.async.mbarrier.arrive` stands for the copies that it follows."""
    return effects.completes_by or (Completion.MBARRIER if effects.uses_mbarrier else None)


def _name(effects: Effects) -> str:
    return "a `wgmma`" if effects.completes_by is Completion.MMA_GROUP else "a copy"


def unordered(first: Effects, first_writes: bool, second: Effects, second_writes: bool) -> Wording:
    """One of the two, at least, is asynchronous."""
    if completion := completion_of(first):
        done, doing = "overwritten" if second_writes else "read", "writing" if first_writes else "reading"
        return Wording(f"is {done} while {_name(first)} may still be {doing} it", _WAITS[completion, first_writes])
    done, doing = "written" if first_writes else "read", "overwrites" if second_writes else "reads"
    message = f"is {done} by one thread, with nothing to order that before {_name(second)} that {doing} it"
    if not first_writes:
        return Wording(message, _EMPTY)
    return Wording(message, "after the stores, call `fence.proxy.async` and then synchronise with the issuing thread")


def unfenced(user: Effects, proxy: Proxy, space: str) -> Wording:
    if proxy is Proxy.TENSORMAP:
        message = "is part of a tensor map that is changed, and then used with no proxy fence between"
        help = (
            "release it with `fence.proxy.tensormap::generic.release`, and acquire it with the same fence's `.acquire`"
        )
        return Wording(message, help)
    fence = "`fence.proxy.async.shared::cta`" if space == "shared" else "`fence.proxy.async.global`"
    message = f"is written by an ordinary store, and then used by {_name(user)} with no proxy fence between"
    return Wording(message, f"let each thread call {fence} after its stores, and before the barrier")


def initialisation(in_one_block: bool) -> Wording:
    message = "is an mbarrier that one thread initialises, and another may use before that"
    if in_one_block:
        return Wording(message, "synchronise the block after `mbarrier.init`")
    return Wording(
        message, "synchronise the cluster after `mbarrier.init`; a relaxed arrival needs `fence.mbarrier_init`"
    )
