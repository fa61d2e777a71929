"""How long a sample keeps each unit busy."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gpusim.gpus import SCHEDULERS_PER_SM, WARP_SIZE
from gpusim.machine.decode import Op
from gpusim.numerics.formats import Array
from gpusim.timing import memory as memory_units
from gpusim.timing.assembly import Assembly
from gpusim.timing.costs import UNITS
from gpusim.timing.memory import MemoryUse
from gpusim.timing.prediction import Limit
from gpusim.timing.sampling import Sample

LIMITS = (
    *(Limit.ISSUE, Limit.FLOAT, Limit.INTEGER, Limit.INTEGER, Limit.SPECIAL, Limit.DOUBLE, Limit.TENSOR),
    *(Limit.L1, Limit.CONSTANT, Limit.L2),
    *(Limit.L2, Limit.L2, Limit.DRAM, Limit.ATOMICS),
)
"""The limit that each unit is reported as: first a scheduler's pipes, then an SM's units, then the chip's."""
PIPES, SM_UNITS, CHIP_UNITS = slice(0, 7), slice(7, 10), slice(10, 14)
_FIRST_MEMORY_UNIT = SM_UNITS.start + memory_units.L1
_ISSUE, _TENSOR, _PORT = PIPES.start, LIMITS.index(Limit.TENSOR), SM_UNITS.start + memory_units.PORT


@dataclass(frozen=True)
class Demand:
    """The cycles for which each unit is busy. A phase is the time between two barriers: see `scoreboard.py`."""

    by_phase: Array
    """(units, phases, blocks). For pipes, it is the sum over the four schedulers."""
    one_scheduler: Array
    """(pipes, phases, blocks): that of the busiest scheduler, when the block is alone on an SM."""
    own_mmas: Array
    """(phases, blocks): the most that one warp takes of its tensor core."""
    by_op: dict[Op, Array]
    """(units,), summed over the sample."""


def demand_of(
    sample: Sample, assembly: Assembly, memory: MemoryUse, phase_starts: list[int], packs_lanes: bool = False
) -> Demand:
    """Add up the costs of the trace's steps. With `packs_lanes`, threads are regrouped so that no lane is idle."""
    trace, blocks, warps = sample.trace, sample.watched, sample.job.geometry.warps
    numbers = {op: number for number, op in enumerate(assembly.costs)}
    table = np.array([cost[:UNITS] for cost in assembly.costs.values()], float)
    op, weight = np.array([numbers[op] for op in trace.ops]), np.array(trace.weights)
    phase = np.searchsorted(phase_starts, np.arange(len(op)), side="right") - 1
    costs, lanes, steps = table[op], list(trace.lanes), list(range(len(op)))
    # Warps that take a predicated branch still issue the instructions that it jumps over.
    if jumps := [step for step in trace.jumping if trace.ops[step] in assembly.predicated and not packs_lanes]:
        costs = np.vstack([costs, [assembly.predicated[trace.ops[step]] for step in jumps]])
        lanes, steps = lanes + [trace.jumping[step] for step in jumps], steps + jumps
    if slow := list(trace.slow):
        costs = np.vstack([costs, [assembly.slow_paths[trace.ops[step]][:UNITS] for step in slow]])
        lanes, steps = lanes + [trace.slow[step] * WARP_SIZE for step in slow], steps + slow
    costs *= weight[steps, None]

    masks = {id(mask): mask for mask in lanes}
    mask_numbers = {key: number for number, key in enumerate(masks)}
    mask = np.array([mask_numbers[id(mask)] for mask in lanes])
    active = np.array(list(masks.values()))
    active = active / WARP_SIZE if packs_lanes else active > 0
    by_warp = _sum_by_warp(costs, phase[steps], len(phase_starts), mask, active)
    by_warp = by_warp.reshape(UNITS, -1, blocks, warps)

    by_phase, by_op = np.zeros((len(LIMITS), len(phase_starts), blocks)), np.zeros((len(numbers), len(LIMITS)))
    by_phase[:UNITS] = by_warp.sum(axis=3)
    np.add.at(by_op[:, :UNITS], op[steps], costs * active.sum(axis=1)[mask, None])
    # The memory units' time comes from the addresses, and from spills.
    weighted = memory.demand * weight[memory.steps, None, None]
    np.add.at(by_phase[_FIRST_MEMORY_UNIT:].swapaxes(0, 1), phase[memory.steps], weighted)
    np.add.at(by_op[:, _FIRST_MEMORY_UNIT:], op[memory.steps], weighted.sum(axis=2))
    by_phase[_PORT] += by_phase[_ISSUE] * assembly.spilled_to_l2
    by_op[:, _PORT] += by_op[:, _ISSUE] * assembly.spilled_to_l2

    schedulers = [by_warp[PIPES, ..., first::SCHEDULERS_PER_SM].sum(axis=3) for first in range(SCHEDULERS_PER_SM)]
    return Demand(by_phase, np.max(schedulers, axis=0), by_warp[_TENSOR].max(axis=2), dict(zip(numbers, by_op)))


def _sum_by_warp(costs: Array, phase: Array, phases: int, mask: Array, active: Array) -> Array:
    """(units, phases, warps), from each step's costs, its phase, and its row of `active`, which is (masks, warps)."""
    # Steps with the same phase and the same mask are added up first, and only then spread over the warps.
    masks, warps = active.shape
    kinds, kind = np.unique(phase * masks + mask, return_inverse=True)
    by_kind = np.array([np.bincount(kind, column) for column in costs.T])
    bounds = np.searchsorted(kinds // masks, np.arange(phases + 1))
    by_warp = np.zeros((UNITS, phases, warps))
    for number, (start, stop) in enumerate(pairwise(bounds)):
        by_warp[:, number] = by_kind[:, start:stop] @ active[kinds[start:stop] % masks]
    return by_warp
