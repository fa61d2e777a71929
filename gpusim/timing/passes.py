"""How many cycles of L1, or passes, each warp's request takes. Arrays over lanes are (warps, 32)."""

import numpy as np

from gpusim.analysis import traffic
from gpusim.analysis.requests import Request
from gpusim.gpus import BANK_BYTES, BANK_COUNT, WARP_SIZE
from gpusim.machine.decode import Op
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Operation
from gpusim.ptx.ir import Immediate
from gpusim.timing.constants import Constants

LEAST_GLOBAL_PASSES = 1.1
"""The fewest cycles of L1 that a request to global memory takes."""


def shared_access(
    op: Op, request: Request, offset: Array, active: Array, warps_in_block: int, gpu: Constants
) -> tuple[Array, Array]:
    """Its passes, and its latency."""
    latency = np.full(len(offset), gpu.shared_latency)
    counts_up = op.effects.operation is Operation.ADD and op.instruction.operands[-1] == Immediate(1)
    if request.kind != "atomic" or counts_up:  # The hardware counts the lanes that add 1 to the same word.
        return traffic.passes(offset, active, request.size, request.may_pair), latency
    # Other atomics take turns, even at one word.
    turns = _fullest_bank(offset // BANK_BYTES, active, np.zeros_like(offset), 1)
    if op.effects.rounds_to is None:
        return turns * gpu.shared_atomic_cycles, latency
    # One on floats is a loop around a compare-and-swap, which also fails when another warp gets in between.
    in_warps = traffic.distinct(offset, active)[1].reshape(len(offset) // warps_in_block, -1)
    in_blocks = traffic.distinct(offset.reshape(in_warps.shape), active.reshape(in_warps.shape))[1]
    rivals = np.repeat(in_warps.sum(axis=1) / in_blocks.sum(axis=1).clip(1), warps_in_block)
    one_try = 2 * gpu.shared_latency + gpu.f32_latency + gpu.predicate_latency + gpu.branch_latency
    # The longer a warp stays in the loop, the more of its rivals are there at the same time.
    met = rivals ** np.sqrt(turns / WARP_SIZE)
    return turns * gpu.shared_float_atomic_cycles * np.minimum(met, np.sqrt(rivals)), turns * met * one_try


def global_passes(offset: Array, active: Array, size: int, gpu: Constants) -> Array:
    """L1 looks up a few lines at a time, and reads each such group through the same banks as shared memory."""
    words, is_first = traffic.distinct(offset // BANK_BYTES, active)
    line_number = np.cumsum(np.diff(words // BANK_COUNT, axis=1, prepend=-1) != 0, axis=1)
    group = (line_number - 1).clip(0) // max(round(gpu.l1_lines_per_cycle), 1)
    passes = _fullest_bank(words, is_first, group, int(group.max()) + 1)
    if size > BANK_BYTES:  # Each half or quarter of the warp is served apart.
        passes = np.maximum(passes, traffic.passes(offset, active, size, may_pair=False))
    return np.asarray(np.maximum(passes, LEAST_GLOBAL_PASSES * (passes > 0)))


def _fullest_bank(words: Array, counted: Array, group: Array, groups: int) -> Array:
    """For each warp, the most words that any bank has, summed over its groups of lanes."""
    warps = len(words)
    bank = (np.arange(warps)[:, None] * groups + group) * BANK_COUNT + words % BANK_COUNT
    counts = np.bincount(bank[counted], minlength=warps * groups * BANK_COUNT)
    return np.asarray(counts.reshape(warps, groups, BANK_COUNT).max(axis=2).sum(axis=1))
