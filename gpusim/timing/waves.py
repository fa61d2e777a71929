"""From the blocks of a sample to the whole launch: SMs and the chip are shared out, wave by wave.

Waiting and working overlap, but not perfectly. So the model combines them by a *smooth maximum*, (aᵖ + bᵖ)^(1/p), which
is the larger of two times that differ much, and somewhat more than either of two that are alike.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpusim.gpus import SCHEDULERS_PER_SM
from gpusim.numerics.formats import Array
from gpusim.timing.constants import Constants
from gpusim.timing.demand import CHIP_UNITS, PIPES, SM_UNITS, Demand

# The exponents. With 1, two times would add up; the larger it is, the better they overlap. They were fitted, all at
# once, to the launches in benchmarks/timing/development.json.
UNIT_OVERLAP = 4.0
"""Between the units of an SM."""
_LOCKSTEP_OVERLAP, _STAGGERED_OVERLAP = 1.6, 3.0
"""Between a warp's waits and the work of the other warps, on its SM or in L2: in the first wave, and in later ones."""
_DRAM_OVERLAP = 2.0
"""Between an SM's time and DRAM's, whose queues lengthen every wait as they fill."""
_FULL_OVERLAP = 8.0
"""Between L2's units; and between an SM and L2, if the copy engine keeps a pipeline filled."""
_PIPE_EFFICIENCY = 0.95
"""The most of its peak rate that a pipe reaches."""
_FIRST_BLOCKS_PER_SM = 8
"""So many blocks for each SM are dispatched at a faster rate than the rest."""


def smooth_max(*times: Array | float, power: float = UNIT_OVERLAP) -> Array:
    return np.asarray(sum(np.asarray(time, float) ** power for time in times) ** (1 / power))


@dataclass(frozen=True)
class Waves:
    """A wave is as many blocks as the GPU holds at once.

    Times are in cycles, and arrays are over the sampled blocks.
    """

    path: Array
    """(phases, blocks): how long the slowest warp would take by itself."""
    demand: Demand
    blocks: int
    resident: int
    """The most that an SM holds at once."""
    sms: int
    gpu: Constants
    uses_copy_engine: bool

    @property
    def blocks_per_sm(self) -> int:
        """On the SM that gets most."""
        return math.ceil(self.blocks / self.sms)

    def _with_memory(self, on_sm: Array, chip: Array, overlap: float) -> Array:
        """An SM's time, once it shares the chip's units with the others."""
        l2_reads, l2_writes, dram, atomics = chip
        l2 = smooth_max(l2_reads, l2_writes, atomics, power=_FULL_OVERLAP)
        with_l2 = smooth_max(on_sm, l2, power=_FULL_OVERLAP if self.uses_copy_engine else overlap)
        return np.asarray(np.maximum(with_l2, smooth_max(on_sm, dram, power=_DRAM_OVERLAP)))

    def _lockstep_wave(self, on_sm: int, on_chip: int) -> Array:
        """Each block's time in a wave of its like that start together, and so all wait, and all work, at once.

        `on_sm` and `on_chip` are the numbers of blocks that share an SM, and the whole chip.
        """
        demand, power = self.demand, _LOCKSTEP_OVERLAP
        shared_out = demand.by_phase[PIPES] * on_sm / SCHEDULERS_PER_SM
        pipes = np.maximum(shared_out, demand.one_scheduler).max(axis=0) / _PIPE_EFFICIENCY
        units = smooth_max(pipes, *demand.by_phase[SM_UNITS] * on_sm)
        own = demand.one_warp.max(axis=0)  # A warp's own work is part of its path, and does not count twice.
        on_this_sm = (np.maximum(self.path, own) ** power + units**power - own**power) ** (1 / power)
        return np.asarray(self._with_memory(on_this_sm, demand.by_phase[CHIP_UNITS] * on_chip, power).sum(axis=0))

    @cached_property
    def alone(self) -> Array:
        """Each block's time with an SM to itself."""
        return self._lockstep_wave(1, 0) + self.gpu.block_start

    @cached_property
    def totals(self) -> Array:
        """(units, blocks): what each block takes of each unit."""
        totals = self.demand.by_phase.sum(axis=1)
        totals[PIPES] /= SCHEDULERS_PER_SM * _PIPE_EFFICIENCY
        return np.asarray(totals)

    def _staggered_wave(self, on_sm: int, on_chip: int) -> float:
        """The time of a wave whose blocks have drifted apart, so that some work while others wait."""
        power, busiest = _STAGGERED_OVERLAP, smooth_max(self.totals[PIPES].max(axis=0), *self.totals[SM_UNITS])
        on_this_sm = ((self.alone**power + (on_sm**power - 1) * busiest**power) ** (1 / power)).mean()
        return float(self._with_memory(on_this_sm, self.totals[CHIP_UNITS].mean(axis=1) * on_chip, power))

    @property
    def dispatch(self) -> float:
        """The cycles to hand out the blocks after the first ones, one at a time."""
        later = max(self.blocks - _FIRST_BLOCKS_PER_SM * self.sms, 0)
        return later * self.gpu.dispatch_ns * self.gpu.megahertz / 1e3

    @property
    def cycles(self) -> float:
        """Of the whole launch: a first wave in lockstep, full waves that are staggered, and a last, partial one."""
        resident = min(self.resident, self.blocks_per_sm)
        wave = min(resident * self.sms, self.blocks)
        first = self._lockstep_wave(resident, wave)
        # No block has to end before the first ones start. If blocks differ, some SMs get more than their share.
        running = float(first.mean() + self.gpu.block_start / 2 + first.std() / math.sqrt(resident))
        full_waves, rest = divmod(self.blocks - wave, wave)
        running += full_waves * self._staggered_wave(resident, wave)
        running += self._staggered_wave(math.ceil(rest / self.sms), rest) if rest else 0
        running += self.alone.max() - self.alone.mean()  # The launch ends with its slowest block.
        ramp = min(self.blocks, _FIRST_BLOCKS_PER_SM * self.sms) * self.gpu.first_dispatch_ns * self.gpu.megahertz / 1e3
        return ramp + float(smooth_max(running, self.dispatch))
