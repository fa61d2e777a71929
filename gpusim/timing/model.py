"""The time model, from a sample to a prediction.

1. `assembly.py` guesses the machine code, and so what each instruction costs.
2. `memory.py` turns addresses into passes, cache misses and latencies.
3. `scoreboard.py` finds how long each warp takes by itself, and `demand.py` how busy it keeps each unit.
4. `waves.py` shares the SMs and the chip among all the blocks.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpusim.analysis.occupancy import Occupancy
from gpusim.diagnostics import Place
from gpusim.machine.decode import Op
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Proxy
from gpusim.timing.assembly import Assembly, assemble
from gpusim.timing.constants import Constants, constants_of
from gpusim.timing.demand import CHIP_UNITS, LIMITS, Demand, demand_of
from gpusim.timing.memory import MemoryUse, memory_use
from gpusim.timing.prediction import Limit
from gpusim.timing.sampling import Sample
from gpusim.timing.scoreboard import Paths, paths
from gpusim.timing.waves import UNIT_OVERLAP, Waves

_LATER_FOR_TWICE_THE_WARPS = 0.035
"""Doubling a block's warps makes its slowest load from DRAM longer by this part."""


@dataclass(frozen=True)
class Model:
    """One launch on one GPU. `flaws.py` asks what would change if some of this were different."""

    sample: Sample
    gpu: Constants
    occupancy: Occupancy
    memory: MemoryUse

    @classmethod
    def of(cls, sample: Sample, cold: bool = False) -> Model:
        job = sample.job
        gpu, occupancy = constants_of(job.gpu), Occupancy.of(job)
        resident = min(occupancy.blocks_per_sm, math.ceil(job.geometry.blocks / job.gpu.sms))
        return cls(sample, gpu, occupancy, memory_use(sample, resident, gpu, cold, occupancy.has_local_memory))

    @cached_property
    def assembly(self) -> Assembly:
        job = self.sample.job
        return assemble(job.program, job.ptx.is_optimised, self.occupancy, self.gpu)

    @cached_property
    def paths(self) -> Paths:
        return paths(self.sample.trace, self.assembly, self.memory, self.occupancy.warps_per_block, self.gpu)

    def demand_over(self, paths: Paths, packs_lanes: bool = False) -> Demand:
        return demand_of(self.sample, self.assembly, self.memory, paths.phase_starts, packs_lanes)

    @cached_property
    def demand(self) -> Demand:
        return self.demand_over(self.paths)

    @cached_property
    def waves(self) -> Waves:
        job = self.sample.job
        by_warp = self.paths.cycles.reshape(len(self.paths.cycles), self.sample.watched, -1)
        shape = job.geometry.blocks, self.occupancy.blocks_per_sm, job.gpu.sms
        uses_copy_engine = any(op.effects.proxy is Proxy.ASYNC and op.effects.uses_mbarrier for op in job.program.ops)
        repeats = np.take(self.sample.trace.weights, self.paths.phase_starts, mode="clip")
        path = by_warp.max(axis=2) + self._slowest_miss(by_warp, repeats)
        return Waves(path, self.demand, *shape, self.gpu, uses_copy_engine, repeats.sum(), self._early_exit(by_warp))

    def _slowest_miss(self, by_warp: Array, repeats: Array) -> Array:
        """DRAM's latency varies, so the more warps a phase has, the later its last one is served."""
        one_miss = np.minimum(by_warp.max(axis=2), self.gpu.dram_latency * repeats[:, None])
        uses_dram = self.demand.by_phase[LIMITS.index(Limit.DRAM)] > 1
        return np.asarray(uses_dram * one_miss * _LATER_FOR_TWICE_THE_WARPS * math.log2(by_warp.shape[2]))

    def _early_exit(self, by_warp: Array) -> float:
        """Warps that leave early make room for another block, unless it would lack shared memory or a slot."""
        life = by_warp.max(axis=2).sum(axis=0).mean() + self.gpu.block_start
        gone = (by_warp[-1].max(axis=1) - by_warp[-1].mean(axis=1)).mean()
        return float(gone / life) if self.occupancy.limiter in ("warp slots", "registers") else 0.0

    @property
    def overhead(self) -> float:
        """In microseconds: starting the launch, and waiting for its last stores to reach L2."""
        requests = (request for step in self.sample.trace.requests.values() for request in step)
        stores = any(request.kind != "load" and request.region.space == "global" for request in requests)
        return self.gpu.launch_us + stores * self.gpu.store_drain / self.gpu.megahertz

    def microseconds(self, waves: Waves | None = None) -> float:
        return self.overhead + (waves or self.waves).cycles / self.gpu.megahertz

    @cached_property
    def _busy(self) -> Array:
        """For each unit, the cycles that the whole launch takes of it."""
        busy = self.waves.totals.mean(axis=1) * self.waves.blocks_per_sm
        busy[CHIP_UNITS] *= self.waves.blocks / self.waves.blocks_per_sm
        return np.asarray(busy)

    @cached_property
    def _waits(self) -> dict[tuple[Op, Limit], float]:
        """The launch's cycles if no unit were ever busy, split by the instruction and the cause that warps wait for."""
        waves, causes = self.waves, self.paths.causes
        in_turn = waves.path.sum(axis=0)
        cycles = math.ceil(waves.blocks_per_sm / waves.resident) * in_turn.mean() + in_turn.max() - in_turn.mean()
        total = max(sum(causes.values()), 1)
        return {cause: cycles * part / total for cause, part in causes.items()}

    @property
    def limits(self) -> dict[Limit, float]:
        """The microseconds that each limit would take by itself, the longest first."""
        cycles: dict[Limit, float] = defaultdict(float, {Limit.DISPATCH: self.waves.dispatch})
        for limit, busy in zip(LIMITS, self._busy.tolist()):
            cycles[limit] = max(cycles[limit], busy)
        for (_, cause), waited in self._waits.items():
            cycles[cause] += waited
        times = {limit: time / self.gpu.megahertz for limit, time in cycles.items()} | {Limit.LAUNCH: self.overhead}
        return {limit: float(time) for limit, time in sorted(times.items(), key=lambda item: -item[1]) if time > 0}

    @property
    def lines(self) -> dict[Place, float]:
        """Each source line's share of the time.

        The units and the waits are weighted as in the smooth maximum. A line gets its own part of each.
        """
        waited, shares = max(sum(self._waits.values()), 1), defaultdict[Place, float](float)
        by_unit = np.maximum(np.sum(list(self.demand.by_op.values()), axis=0), 1e-9)
        longest = max(waited, self._busy.max())
        for op, demand in self.demand.by_op.items():
            shares[op.instruction.place.whole_line] += float(demand / by_unit @ (self._busy / longest) ** UNIT_OVERLAP)
        for (op, _), cycles in self._waits.items():
            shares[op.instruction.place.whole_line] += cycles / waited * (waited / longest) ** UNIT_OVERLAP
        total, places = sum(shares.values()), sorted(shares, key=lambda place: (place.file, place.line))
        return {place: float(shares[place] / total) for place in places if shares[place] > 0}
