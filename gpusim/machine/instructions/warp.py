"""Shuffles, votes and reductions: how the lanes of a warp talk without memory."""

from functools import lru_cache

import numpy as np

from gpusim.gpus import WARP_SIZE
from gpusim.machine.instructions.bitwise import LOGIC
from gpusim.machine.lanes import ALL, FULL_MASK, Geometry, both
from gpusim.machine.observer import Step
from gpusim.machine.syntax import instruction
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Effects, ExecutionUnit, Operation, Wait

_SHUFFLE = Effects(ExecutionUnit.LOAD_STORE, Operation.SHUFFLE, waits_for=Wait.NAMED_LANES)
_WARP_WIDE = Effects(ExecutionUnit.INTEGER, waits_for=Wait.NAMED_LANES)


def from_threads(values: Array, threads: Array) -> Array:
    """For each lane, the value of the given thread of its own block."""
    if values.shape[1] == 1:
        return values
    if len(threads) == 1:
        return np.asarray(values.take(threads[0], axis=1))
    return values[np.arange(len(values))[:, None], threads]


def _sources(geometry: Geometry, mode: str, b: Array | int, c: Array | int) -> tuple[Array, Array, Array]:
    """For each lane of a shuffle: the lane that it reads, that lane's thread, and whether it was in range."""
    lane, b, segment = geometry.lane_ids, b & 31, c >> 8 & 31
    edge = (lane & segment) | (c & 31 & ~segment)
    match mode:
        case "up":
            wanted = lane - b
        case "down":
            wanted = lane + b
        case "bfly":
            wanted = lane ^ b
        case _:
            wanted = (lane & segment) | (b & ~segment)
    in_range = wanted >= edge if mode == "up" else wanted <= edge
    source = np.where(in_range, wanted, lane)
    return source, geometry.thread_ids - lane + source, in_range


_usual_sources = lru_cache(maxsize=256)(_sources)


@instruction("shfl.sync.MODE.T d|p, a, b:s32, c:s32, membermask", _SHUFFLE, MODE="up down bfly idx", T="b32")
def shfl(step: Step, a: Array, b: Array, c: Array, membermask: Array) -> tuple[Array, Array]:
    """Read `a` from another lane; past the edge of the segment, keep your own.

    `b` is a lane, a distance or a bit mask. `c` packs the segment mask, which cuts the warp into groups, and a clamp.
    """
    geometry, mode = step.batch.geometry, step.op.form["MODE"]
    if b.size == c.size == 1:
        source, step.source_threads, in_range = _usual_sources(geometry, mode, b.item(), c.item())
    else:
        source, step.source_threads, in_range = _sources(geometry, mode, b, c)
    result = from_threads(a, step.source_threads)

    if step.mask is not ALL or membermask.size > 1 or membermask.item() != FULL_MASK:
        absent = both(step.mask, (geometry.ballot(step.mask) & membermask) >> source & 1 == 0)
        if absent.any():  # The value is undefined. Zero keeps the run repeatable.
            step.absent, result = absent, np.where(absent, 0, result)
    return result, in_range


@instruction("vote.sync.MODE.T d, a:pred, membermask:b32", _WARP_WIDE, MODE="ballot", T="b32")
@instruction("vote.sync.MODE.T d, a:pred, membermask:b32", _WARP_WIDE, MODE="all any uni", T="pred")
def vote(step: Step, a: Array, membermask: Array) -> Array:
    """Which lanes hold `a`; or whether all do, any does, or they all agree."""
    ballot = step.batch.geometry.ballot
    voters, ayes = ballot(step.mask) & membermask, ballot(both(step.mask, a)) & membermask
    results: dict[str, Array] = {"ballot": ayes, "all": ayes == voters, "any": ayes != 0}
    return results.get(step.op.form["MODE"], results["all"] | ~results["any"])


@instruction("match.MODE.sync.T d|p:b32, a, membermask:b32", _WARP_WIDE, MODE="any all", T="b32 b64")
def match(step: Step, a: Array, membermask: Array) -> tuple[Array, Array]:
    """The lanes that hold the same value as this one. In mode `all`, none unless every lane does."""
    geometry = step.batch.geometry
    members = geometry.ballot(step.mask) & membermask
    equal = geometry.equal_lanes(a) & members
    return (equal if step.op.form["MODE"] == "any" else np.where(equal == members, members, 0)), equal == members


@instruction("redux.sync.OP.T d, a, membermask:b32", _WARP_WIDE, OP="add min max", T="u32 s32")
@instruction("redux.sync.OP.T d, a, membermask:b32", _WARP_WIDE, OP="and or xor", T="b32")
def redux(step: Step, a: Array, membermask: Array) -> Array:
    geometry = step.batch.geometry
    combine = {"add": np.add, "min": np.minimum, "max": np.maximum, **LOGIC}[step.op.form["OP"]]
    members, result = geometry.ballot(step.mask) & membermask, a
    for distance in range(1, WARP_SIZE):  # Each lane starts from its own value, and takes in the 31 others.
        named = members >> (geometry.lane_ids ^ distance) & 1
        result = np.where(named, combine(result, from_threads(a, geometry.thread_ids ^ distance)), result)
    return result


@instruction("elect.sync d|p:b32, membermask:b32", _WARP_WIDE)
def elect(step: Step, membermask: Array) -> tuple[Array, Array]:
    """Choose a leader, the lowest lane that takes part. Gives its number, and whether it is this lane."""
    geometry = step.batch.geometry
    members = (geometry.ballot(step.mask) & membermask).astype(np.int64)
    leader = np.frexp(members & -members)[1] - 1
    return leader.astype(np.uint32), leader == geometry.lane_ids


@instruction("activemask.T d", Effects(ExecutionUnit.INTEGER, uses_hidden_state=True), T="b32")
def activemask(step: Step) -> Array:
    """The lanes that happen to execute it together. Unlike a vote, it waits for nobody."""
    return step.batch.geometry.ballot(step.mask)
