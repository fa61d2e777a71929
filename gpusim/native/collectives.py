"""The native forms of collectives, for a warp whose 32 lanes all take part. NumPy runs the others."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from gpusim.gpus import WARP_SIZE
from gpusim.machine.decode import Op
from gpusim.machine.instructions import matrix, mma, synchronisation
from gpusim.machine.instructions import warp as warp_instructions
from gpusim.machine.lanes import FULL_MASK
from gpusim.native import tensor_sum
from gpusim.native.code import U16, U32, Value, where
from gpusim.native.forms.integer import joined
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Wait

if TYPE_CHECKING:
    from gpusim.native.translation import WarpCode


def shuffle(warp: WarpCode) -> None:
    code, mode = warp.code, warp.op.form["MODE"]
    values = code.buffer(4 * WARP_SIZE)
    with code.loop(0, WARP_SIZE) as lane:
        (values + lane * 4).store(warp.lane(lane).source(0))
    with code.loop(0, WARP_SIZE) as lane:
        thread = warp.lane(lane)
        b, c = lane.like(thread.source(1) & 31), lane.like(thread.source(2))
        segment = c >> 8 & 31
        edge = (lane & segment) | (c & 31 & ~segment)
        wanted = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": (lane & segment) | (b & ~segment)}[mode]
        in_range = wanted >= edge if mode == "up" else wanted <= edge
        thread.write([(values + (where(in_range, wanted, lane) & 31) * 4).load(U32), in_range])


def vote(warp: WarpCode) -> None:
    code = warp.code
    ballot = code.variable(U32, 0)
    with code.loop(0, WARP_SIZE) as lane:
        ballot.set(ballot.get() | warp.lane(lane).operands()[0].astype(U32) << lane)
    ayes = ballot.get()
    results = {"ballot": ayes, "all": ayes == FULL_MASK, "any": ayes != 0, "uni": (ayes == FULL_MASK) | (ayes == 0)}
    with code.loop(0, WARP_SIZE) as lane:
        warp.lane(lane).write([results[warp.op.form["MODE"]]])


def syncwarp(warp: WarpCode) -> None:
    warp.synchronise()


@cache
def _ldmatrix_offsets(count: int, transposed: bool) -> Array:
    return np.ascontiguousarray(2 * matrix.ldmatrix_table(count, transposed), np.int64)


def ldmatrix(warp: WarpCode) -> None:
    code, count = warp.code, len(warp.op.targets)
    rows, table = code.buffer(16 * WARP_SIZE), _ldmatrix_offsets(count, "trans" in warp.op.form)
    warp.synchronise()
    with code.loop(0, 8 * count) as lane:
        *_, host = warp.lane(lane).locate("load", 16)
        (rows + lane * 16).store(host.load(U32, count=4))
    warp.synchronise()
    with code.loop(0, WARP_SIZE) as lane:
        offsets = lane * table.strides[0] + table.ctypes.data
        halves = [(rows + offsets.field(item, is_constant=True)).load(U16) for item in range(2 * count)]
        warp.lane(lane).write([joined(halves[first : first + 2]) for first in range(0, 2 * count, 2)])


def multiply(warp: WarpCode) -> None:
    code, op = warp.code, warp.op
    lane_bytes = 4 * len(op.sources)
    fragments = code.buffer(lane_bytes * WARP_SIZE)

    def register(lane: Value, index: int) -> Value:
        return fragments + lane * lane_bytes + 4 * index

    with code.loop(0, WARP_SIZE) as lane:
        thread = warp.lane(lane)
        for index in range(len(op.sources)):
            register(lane, index).store(thread.source(index))
    code.call(tensor_sum.on_fragments(op, warp.core).address, fragments)
    with code.loop(0, WARP_SIZE) as lane:
        warp.lane(lane).write([register(lane, index).load(U32) for index in op.sources_of("c")])


_FORMS: dict[Callable[..., object], Callable[[WarpCode], None]] = {
    warp_instructions.shfl: shuffle,
    warp_instructions.vote: vote,
    synchronisation.syncwarp: syncwarp,
    matrix.ldmatrix: ldmatrix,
    mma.mma: multiply,
}


def has_form(op: Op) -> bool:
    if op.function is mma.mma:
        return tensor_sum.takes_fragments(op)
    return op.effects.space == "shared" if op.function is matrix.ldmatrix else op.function in _FORMS


def emit(warp: WarpCode) -> None:
    if warp.op.effects.waits_for is Wait.NAMED_LANES:
        with warp.code.loop(0, WARP_SIZE) as lane:
            warp.leave_to_numpy_if(warp.lane(lane).source(len(warp.op.sources) - 1) != FULL_MASK)
    _FORMS[warp.op.function](warp)
