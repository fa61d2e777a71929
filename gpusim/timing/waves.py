"""From the blocks of a sample to the whole launch: SMs and the chip are shared out, wave by wave.

Waiting and working overlap, but not perfectly. So the model combines them by a *smooth maximum*, (aᵖ + bᵖ)^(1/p), which
is the larger of two times that differ much, and somewhat more than either of two that are alike.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpusim.gpus import SCHEDULERS_PER_SM
from gpusim.numerics.formats import Array
from gpusim.timing.constants import Constants
from gpusim.timing.demand import CHIP_UNITS, PIPES, SM_UNITS, Demand


# The exponents. With 1, two times would add up; the larger it is, the better they overlap. They were fitted, all at
# once, to the launches in benchmarks/timing/development.json.
class _Overlap(NamedTuple):
    units: float
    """Between the units of an SM."""
    waits: float
    """Between a warp's waits and those units."""
    l2: float
    """Between an SM and L2."""


_IN_LOCKSTEP, _STAGGERED = _Overlap(2.7, 1.8, 1.7), _Overlap(7.0, 2.4, 1.8)
"""If blocks keep in step, and if they do not."""
UNIT_OVERLAP = 4.2
"""Between a scheduler's pipes."""
_STAGE_OVERLAP = 6.0
"""Between the dispatch of blocks, their work on an SM, and the memory that serves them."""
_QUEUE_OVERLAP = 1.9
"""Between L2's reads, writes and atomics; and between an SM and DRAM, whose queues lengthen every wait as they fill."""
_COPY_ENGINE_OVERLAP = 8.0
"""Between an SM and L2, if the copy engine keeps a pipeline filled."""

_PIPE_EFFICIENCY, _PORT_EFFICIENCY = 0.95, 0.85
"""The most of its peak rate that a pipe reaches, and an SM's port to L2."""
_DRIFT = 0.55
"""How far the blocks of the first wave fall out of step, if they have many phases."""
_REFILLED = 0.65
"""When warps exit early, the part of their slots that other blocks can use."""
_SLOWEST_LAST = 0.7
"""The part of the slowest block's extra time that comes after all the others have ended."""
_COLD_START = 1.3
"""The first blocks also wait for their code and their arguments, so they take so many times as long to start."""
_FIRST_BLOCKS_PER_SM = 8
"""So many blocks for each SM are dispatched at a faster rate than the rest."""


def smooth_max(*times: Array | float, power: float = UNIT_OVERLAP) -> Array:
    return np.asarray(sum(np.asarray(time, float) ** power for time in times) ** (1 / power))


def _busiest_pipe(pipes: Array) -> Array:
    """The f32 pipe keeps up with the issue slot, or holds it up. So of those two, only the slower counts."""
    issue, f32, *others = pipes
    return smooth_max(np.maximum(issue, f32), *others) / _PIPE_EFFICIENCY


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
    phases: float
    """How many a block goes through, skipped ones included."""
    early_exit: float
    """The part of a block's running time that is left when its average warp exits."""

    @property
    def blocks_per_sm(self) -> int:
        """On the SM that gets most."""
        return math.ceil(self.blocks / self.sms)

    def _with_memory(self, on_sm: Array, port: Array, chip: Array, overlap: _Overlap) -> Array:
        """An SM's time, once it shares the chip's units with the others."""
        l2_reads, l2_writes, dram, atomics = chip
        l2 = np.maximum(smooth_max(l2_reads, l2_writes, power=_QUEUE_OVERLAP), port / _PORT_EFFICIENCY)
        l2 = smooth_max(l2, atomics, power=_QUEUE_OVERLAP)
        with_l2 = smooth_max(on_sm, l2, power=_COPY_ENGINE_OVERLAP if self.uses_copy_engine else overlap.l2)
        return np.asarray(np.maximum(with_l2, smooth_max(on_sm, dram, power=_QUEUE_OVERLAP)))

    def _lockstep_wave(self, on_sm: int, on_chip: int) -> Array:
        """Each block's time in a wave of its like that start together, and so all wait, and all work, at once.

        `on_sm` and `on_chip` are the numbers of blocks that share an SM, and the whole chip.
        """
        demand, power = self.demand, _IN_LOCKSTEP.waits
        pipes = _busiest_pipe(np.maximum(demand.by_phase[PIPES] * on_sm / SCHEDULERS_PER_SM, demand.one_scheduler))
        l1, constant, port = demand.by_phase[SM_UNITS] * on_sm
        units = smooth_max(pipes, l1, constant, power=_IN_LOCKSTEP.units)
        own = demand.own_mmas  # They are part of the warp's path, and do not count twice.
        on_this_sm = (np.maximum(self.path, own) ** power + np.maximum(units**power - own**power, 0)) ** (1 / power)
        chip = demand.by_phase[CHIP_UNITS] * on_chip
        return np.asarray(self._with_memory(on_this_sm, port, chip, _IN_LOCKSTEP).sum(axis=0))

    @cached_property
    def alone(self) -> Array:
        """Each block's time with an SM to itself."""
        return self._lockstep_wave(1, 0)

    @cached_property
    def totals(self) -> Array:
        """(units, blocks): what each block takes of each unit."""
        totals = self.demand.by_phase.sum(axis=1)
        totals[PIPES] /= SCHEDULERS_PER_SM
        return np.asarray(totals)

    def _staggered_wave(self, alone: Array, on_sm: int, on_chip: int) -> float:
        """The time of a wave whose blocks have drifted apart, so that some work while others wait."""
        power, (l1, constant, port) = _STAGGERED.waits, self.totals[SM_UNITS]
        busiest = smooth_max(_busiest_pipe(self.totals[PIPES]), l1, constant, power=_STAGGERED.units)
        on_this_sm = (np.maximum(alone, busiest) ** power + (on_sm**power - 1) * busiest**power) ** (1 / power)
        chip = self.totals[CHIP_UNITS].mean(axis=1) * on_chip
        # The SM's work and the memory's queues each add to a block's time alone, but hardly to each other.
        with_memory, power = self._with_memory(alone.mean(), port.mean() * on_sm, chip, _STAGGERED), _STAGE_OVERLAP
        return float((on_this_sm.mean() ** power + with_memory**power - alone.mean() ** power) ** (1 / power))

    def _first_wave(self, on_sm: int, on_chip: int) -> float:
        """Its blocks start together, and drift apart from phase to phase. If they differ, some SMs get more work."""
        lockstep, drift = self._lockstep_wave(on_sm, on_chip), _DRIFT * (1 - 1 / self.phases) * (on_sm > 1)
        mean = (1 - drift) * lockstep.mean() + drift * self._staggered_wave(self.alone, on_sm, on_chip)
        return float(mean + lockstep.std() / math.sqrt(on_sm))

    def _later_wave(self, on_sm: int, on_chip: int) -> float:
        alone = (self.alone + self.gpu.block_start) * (1 - _REFILLED * self.early_exit)
        return self._staggered_wave(alone, on_sm, on_chip)

    @property
    def dispatch(self) -> float:
        """The cycles to hand out the blocks, one at a time."""
        first, gpu = min(self.blocks, _FIRST_BLOCKS_PER_SM * self.sms), self.gpu
        return (first * gpu.first_dispatch_ns + (self.blocks - first) * gpu.dispatch_ns) * gpu.megahertz / 1e3

    @property
    def cycles(self) -> float:
        """Of the whole launch: a first wave, full later ones, and a last, partial one."""
        resident = min(self.resident, self.blocks_per_sm)
        wave = min(resident * self.sms, self.blocks)
        running = self._first_wave(resident, wave)
        running += min(_COLD_START * self.gpu.block_start, 2 * running)  # An empty kernel has next to no code.
        full_waves, rest = divmod(self.blocks - wave, wave)
        running += full_waves * self._later_wave(resident, wave)
        running += self._later_wave(math.ceil(rest / self.sms), rest) if rest else 0
        running += _SLOWEST_LAST * (self.alone.max() - self.alone.mean())
        return float(smooth_max(running, self.dispatch, power=_STAGE_OVERLAP))
