"""Loads by threads that a tile compiler has no work for.

If a tile has fewer elements than the block has threads, Triton lets the spare threads load and compute the same
elements again, and only keeps them from storing. So in an update in place, a spare thread reads what another writes.
That does no harm if its warp does nothing with the value. Nor does it within one warp, which Triton never splits.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpusim.analysis.loaded_values import Use
from gpusim.gpus import WARP_SIZE
from gpusim.machine.decode import Op
from gpusim.machine.job import Job
from gpusim.machine.observer import Step
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control


class SpareThreads:
    """Notes which warps of a block execute each access, in any block."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._masks: dict[Op, Array] = {}
        self.warps: dict[Op, set[int]] = defaultdict(set)

    def on_effect(self, step: Step) -> None:
        if step.op.effects.touches_memory and self._masks.get(step.op) is not step.mask:
            self._masks[step.op] = step.mask
            threads = np.broadcast_to(step.mask.any(axis=0), self._job.geometry.width)
            self.warps[step.op].update(np.flatnonzero(threads.reshape(-1, WARP_SIZE).any(axis=1)).tolist())

    def narrowed(self, load: Op, uses: Sequence[Use], readers: Array, writers: Array) -> Sequence[Use | EarlyRead]:
        """The uses that matter, of a load that races with later stores. Threads are numbered across the grid."""
        width = self._job.geometry.width
        if (readers // width != writers // width).any():
            return uses
        warps = readers[readers // WARP_SIZE != writers // WARP_SIZE] % width // WARP_SIZE
        return [EarlyRead(self, load, uses, set(np.unique(warps).tolist()))]

    def accesses_fed_by(self, load: Op) -> list[Op] | None:
        """The accesses whose address or value may come from a load. None if it may decide a branch, or escape."""
        ops = next(routine.ops for routine in self._job.program.routines.values() if load in routine.ops)
        fed, size = set(load.targets), 0
        while size != len(fed):
            size = len(fed)
            for op in ops:
                if any(source.slot in fed for source in op.sources):
                    fed.update(op.targets)
        readers = [op for op in ops if any(source.slot in fed for source in op.sources)]
        if any(op.guard in fed for op in ops) or any(map(_escapes, readers)):
            return None
        return [op for op in readers if op.effects.touches_memory]


def _escapes(op: Op) -> bool:
    effects = op.effects
    stays_in_warp = effects.is_pure or effects.touches_memory or effects.is_collective
    is_handed_on = effects.control is not Control.NEXT or effects.space == "param" or effects.completes_by
    return bool(is_handed_on or not stays_in_warp)


@dataclass(eq=False)
class EarlyRead:
    """What some warps loaded, which another warp of their block then overwrites."""

    threads: SpareThreads
    load: Op
    uses: Sequence[Use]
    warps: set[int]

    @cached_property
    def _accesses(self) -> list[Op] | None:
        return self.threads.accesses_fed_by(self.load)

    @property
    def is_used(self) -> bool:
        """Whether any of those warps has so far made an access that depends on the value."""
        if not self.warps or not any(use.is_used for use in self.uses):
            return False
        return self._accesses is None or any(self.warps & self.threads.warps[op] for op in self._accesses)
