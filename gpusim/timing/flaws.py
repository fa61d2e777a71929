"""What each flaw costs: the model is asked again, about the same launch without that flaw."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpusim.diagnostics import Place
from gpusim.gpus import WARP_SIZE
from gpusim.numerics.formats import Array
from gpusim.timing.demand import Demand
from gpusim.timing.memory import ATOMICS, DRAM, L1
from gpusim.timing.model import Model
from gpusim.timing.prediction import Flaw, Saving

_USUAL_WARPS = 8
"""In a block of the usual size."""
_REUSE_BY_TILING = 8
"""How many times fewer loads a modest tiling leaves."""
_WASTEFUL = 0.8
"""An access is a flaw if it could do with less than this part of its passes or sectors."""
_WORTH_SAYING = 0.02
"""A flaw is reported only if it costs more than this part of the launch's time."""


def savings(model: Model) -> list[Saving]:
    """What each flaw costs, the largest first."""
    now = model.microseconds()
    found = (*_flaws_of_accesses(model), *_flaws_of_lanes(model), *_flaws_of_shape(model))
    saved = [Saving(flaw, now - time, place) for flaw, time, place in found if now - time > _WORTH_SAYING * now]
    return sorted(saved, key=lambda saving: -saving.microseconds)


_Variant = tuple[Flaw, float, Place | None]
"""A flaw, the microseconds without it, and where it is."""


def _flaws_of_accesses(model: Model) -> Iterator[_Variant]:
    memory, trace = model.memory, model.sample.trace
    space = np.array(memory.spaces, str)
    kind = np.array([requests[0].kind for requests in trace.requests.values()], str)
    is_global, is_scattered = space == "global", memory.ideal_sectors < _WASTEFUL
    for flaw, wanted in ((Flaw.SCATTERED_LOADS, "load"), (Flaw.SCATTERED_STORES, "store")):
        kept = np.tile(memory.ideal_sectors[:, None], memory.demand.shape[1])
        kept[:, L1] = memory.ideal_passes
        kept[:, DRAM] = min(memory.traffic.l1 / max(memory.traffic.dram, 1), 1)
        yield from _with_less_demand(model, flaw, is_global & is_scattered & (kind == wanted), kept)
    has_conflicts = (space == "shared") & (kind != "atomic") & (memory.ideal_passes < _WASTEFUL)
    yield from _with_less_demand(model, Flaw.BANK_CONFLICTS, has_conflicts, memory.ideal_passes[:, None])

    kept = np.ones(memory.demand.shape[:2])
    kept[:, ATOMICS], kept[:, L1] = 0, memory.ideal_passes
    yield from _with_less_demand(model, Flaw.CONTENDED_ATOMICS, kind == "atomic", kept)
    yield from _with_less_demand(model, Flaw.LOCAL_MEMORY, space == "local", np.zeros((1, 1)))
    if any(model.occupancy.spill_bytes):
        without_spills = replace(model, occupancy=replace(model.occupancy, spill_bytes=(0, 0)))
        yield Flaw.LOCAL_MEMORY, without_spills.microseconds(), None
    if (needed := memory.traffic.footprint / max(memory.traffic.l1, 1)) < 1 / _REUSE_BY_TILING:
        kept = np.full((1, 1), max(needed, 1 / _REUSE_BY_TILING))
        yield from _with_less_demand(model, Flaw.REPEATED_LOADS, is_global & (kind == "load") & ~is_scattered, kept)


def _with_less_demand(model: Model, flaw: Flaw, chosen: Array, kept: Array) -> Iterator[_Variant]:
    """The time if the `chosen` accesses kept only the part `kept` of their demand, which is (accesses, units)."""
    if not chosen.any():
        return
    memory, trace = model.memory, model.sample.trace
    demand = memory.demand * np.where(chosen[:, None], kept, 1)[..., None]
    saved: Counter[Place] = Counter()
    for step, cycles in zip(memory.steps.tolist(), (memory.demand - demand).sum(axis=(1, 2)).tolist()):
        saved[trace.ops[step].instruction.place.whole_line] += cycles * trace.weights[step]
    lighter = replace(model, memory=replace(memory, demand=demand))
    yield (
        flaw,
        lighter.microseconds(replace(model.waves, demand=lighter.demand_over(model.paths))),
        max(saved, key=saved.__getitem__),
    )


def _flaws_of_lanes(model: Model) -> Iterator[_Variant]:
    """Divergence: the time if every warp's lanes were all active."""
    trace, idle = model.sample.trace, Counter[Place]()
    distinct = {id(lanes): lanes for lanes in trace.lanes}
    counts = {key: WARP_SIZE * np.count_nonzero(lanes) - int(lanes.sum()) for key, lanes in distinct.items()}
    for op, lanes, weight in zip(trace.ops, trace.lanes, trace.weights):
        idle[op.instruction.place.whole_line] += round(counts[id(lanes)] * weight * model.assembly.costs[op].issue)
    if any(idle.values()):
        packed = replace(model.waves, demand=model.demand_over(model.paths, packs_lanes=True))
        yield Flaw.IDLE_LANES, model.microseconds(packed), max(idle, key=idle.__getitem__)


def _flaws_of_shape(model: Model) -> Iterator[_Variant]:
    """The time with more blocks, with larger ones, or with more of them on an SM."""
    waves, occupancy, gpu = model.waves, model.occupancy, model.sample.job.gpu
    warps = occupancy.warps_per_block
    if occupancy.waves < 1:  # The same work is cut into more blocks. Each still waits for memory once.
        parts = math.floor(1 / occupancy.waves)
        least = np.minimum(waves.path, model.gpu.l2_latency / len(waves.path))
        finer = replace(waves, blocks=waves.blocks * parts, demand=_scaled(waves.demand, 1 / parts))
        yield Flaw.FEW_BLOCKS, model.microseconds(replace(finer, path=np.maximum(waves.path / parts, least))), None
    if warps < _USUAL_WARPS and waves.blocks >= _USUAL_WARPS * gpu.sms:
        joined = _USUAL_WARPS // warps
        resident = gpu.warps_per_sm // _USUAL_WARPS if occupancy.limiter == "block slots" else waves.resident // joined
        demand = replace(_scaled(waves.demand, joined), own_mmas=waves.demand.own_mmas)
        larger = replace(waves, blocks=waves.blocks // joined, resident=max(resident, 1), demand=demand)
        yield Flaw.SMALL_BLOCKS, model.microseconds(larger), None
    if occupancy.limiter in ("registers", "shared memory"):
        doubled = min(2 * waves.resident, gpu.warps_per_sm // warps, gpu.blocks_per_sm)
        yield Flaw.LOW_OCCUPANCY, model.microseconds(replace(waves, resident=doubled)), None


def _scaled(demand: Demand, factor: float) -> Demand:
    by_phase, one_scheduler, own_mmas = (x * factor for x in (demand.by_phase, demand.one_scheduler, demand.own_mmas))
    return replace(demand, by_phase=by_phase, one_scheduler=one_scheduler, own_mmas=own_mmas)
