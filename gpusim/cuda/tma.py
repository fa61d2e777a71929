"""`cuda.tma`: Hopper's tensor copies. One thread starts the copy of a whole box, and goes on.

The box is described by a `cuda.tensor_map`. Its `corner` is the index of its first element in the map's array.
"""

import math
from typing import Any

from gpusim.cuda.compiler.arrays import KernelArray
from gpusim.cuda.compiler.builder import current_builder
from gpusim.cuda.compiler.indexing import as_index
from gpusim.cuda.compiler.parameters import KernelTensorMap
from gpusim.cuda.compiler.types import S32, Problem
from gpusim.cuda.compiler.values import constant_integer, convert, describe
from gpusim.cuda.mbarrier import barrier_at
from gpusim.ptx.ir import Group, Immediate

__all__ = ["commit", "fence", "load", "store", "wait"]


def _box(map: Any, corner: Any, tile: Any) -> Group:
    """The operand `[map, {coordinates}]`. PTX lists the contiguous axis first."""
    if not isinstance(map, KernelTensorMap):
        raise Problem(f"expected a tensor map, not {describe(map)}", "pass the kernel `cuda.tensor_map(array, box)`")
    if not (isinstance(tile, KernelArray) and tile.space == "shared" and tile.contiguous):
        raise Problem("a tensor copy's tile is a contiguous shared array", "make it with `cuda.shared.array`")
    if tile.type != map.type or (isinstance(tile.size, int) and tile.size != math.prod(map.box)):
        message = f"the map's box is {map.box} of {map.type}, but this tile is {tile.shape} of {tile.type}"
        raise Problem(message, "give them the same size and dtype")
    indices = corner if isinstance(corner, tuple) else (corner,)
    if len(indices) != len(map.box):
        raise Problem(f"the map's array is {len(map.box)}-dimensional", "give the corner one integer for each axis")
    coordinates = tuple(convert(as_index(index), S32).register for index in reversed(indices))
    return Group((map.address.register, Group(coordinates)), "[")


def load(tile: Any, map: Any, corner: Any, barriers: Any, index: Any) -> None:
    """Start to copy a box into `tile`; zeros where it lies outside the array. Its bytes count towards an mbarrier."""
    box, barrier = _box(map, corner, tile), barrier_at(barriers, index)
    spelling = f"cp.async.bulk.tensor.{len(map.box)}d.shared::cluster.global.mbarrier::complete_tx::bytes"
    current_builder().emit(spelling, tile.address, box, barrier.address)


def store(map: Any, corner: Any, tile: Any) -> None:
    """Start to copy `tile` into a box, leaving out what lies outside the array."""
    box = _box(map, corner, tile)
    current_builder().emit(f"cp.async.bulk.tensor.{len(map.box)}d.global.shared::cta.bulk_group", box, tile.address)


def commit() -> None:
    """Close the group of stores that this thread has started since the last call."""
    current_builder().emit("cp.async.bulk.commit_group")


def wait(pending: int = 0) -> None:
    """Wait until at most `pending` of this thread's groups of stores are still in flight."""
    current_builder().emit("cp.async.bulk.wait_group", Immediate(max(constant_integer(pending, "`pending`"), 0)))


def fence() -> None:
    """Let tensor copies and `wgmma` see this thread's ordinary stores so far. Follow it with a barrier."""
    current_builder().emit("fence.proxy.async")
