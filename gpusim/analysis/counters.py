"""Counts what a launch does, for each source line."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from gpusim.analysis import traffic
from gpusim.analysis.requests import Request, requests_of
from gpusim.diagnostics import Place
from gpusim.gpus import SECTOR_BYTES, WARP_SIZE, Gpu
from gpusim.machine.batch import Batch
from gpusim.machine.instructions.matrix import atom_of
from gpusim.machine.lanes import NONE
from gpusim.machine.memory import Region
from gpusim.machine.observer import Observer, Step
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Operation

_COUNTED_SPACES = ("global", "shared", "local")


class L2Estimate:
    """A simple model, not a measurement: one first-in, first-out cache of sectors, cold at first, with no L1."""

    def __init__(self, gpu: Gpu) -> None:
        self.capacity = gpu.l2_bytes // SECTOR_BYTES
        self.misses = 0
        self._arrived: dict[Region, Array] = {}
        """For each sector, the count of misses when it came in; 0 if it never has."""

    def touch(self, region: Region, sectors: Array) -> None:
        if region not in self._arrived:
            self._arrived[region] = np.zeros(region.nbytes // SECTOR_BYTES + 1, np.int64)
        arrived = self._arrived[region]
        missing = np.unique(sectors[arrived[sectors] <= max(0, self.misses - self.capacity)])
        arrived[missing] = self.misses + 1 + np.arange(len(missing))
        self.misses += len(missing)

    @property
    def distinct_sectors(self) -> int:
        return sum(int(np.count_nonzero(arrived)) for arrived in self._arrived.values())


class Counters(Observer):
    """docs/profile.md says what each count means."""

    def __init__(self, gpu: Gpu, weights: Iterable[float] | None = None) -> None:
        """In a run of a sample, each step stands for as many as `weights` says."""
        self._weights = None if weights is None else iter(weights)
        self.lines: dict[Place, Counter[str]] = defaultdict(Counter)
        self.l2 = L2Estimate(gpu)
        self._last: tuple[Batch, Array, int, int] | None = None

    def _occupied(self, batch: Batch, mask: Array) -> tuple[int, int]:
        """The warps that have a lane in `mask`, and its lanes."""
        if not (self._last and self._last[0] is batch and self._last[1] is mask):
            warps, repeats = batch.geometry.by_warp(mask), len(batch.blocks) // len(mask)
            self._last = batch, mask, int(warps.any(axis=2).sum()) * repeats, int(warps.sum()) * repeats
        return self._last[2:]

    def on_step(self, step: Step) -> None:
        totals = self.lines[step.op.instruction.place.whole_line]
        if self._weights is None:
            self._count(step, totals)
            return
        self._count(step, counts := Counter[str]())
        weight = next(self._weights, 0)
        totals.update({name: round(count * weight) for name, count in counts.items()})

    def _count(self, step: Step, counts: Counter[str]) -> None:
        effects = step.op.effects
        warps, lanes = self._occupied(step.batch, step.mask)
        counts["instructions"] += warps
        counts["thread_instructions"] += lanes
        counts["register_bytes"] += lanes * _register_bytes(step)
        counts["float_operations"] += lanes * effects.float_operations
        if step.taken is not None and step.op.guard is not None:
            counts["branches"] += warps
            counts["divergent_branches"] += _split_warps(step, step.taken)
        if effects.operation is Operation.MMA:
            atom = atom_of(step.op.form)
            counts["mma_instructions"] += warps
            counts["mma_operations"] += warps * 2 * atom.m * atom.n * atom.k
        if step.accesses:
            self._count_requests(step, counts)

    def _count_requests(self, step: Step, counts: Counter[str]) -> None:
        """A warp's request is one, even if its lanes use different arrays."""
        lanes: dict[tuple[str, int], Array] = {}
        for request in requests_of(step):
            if request.region.space in _COUNTED_SPACES:
                name = f"{request.region.space}_{request.kind}"
                lanes[name, request.number] = lanes.get((name, request.number), NONE) | request.mask
                self._count_request(step, request, name, counts)
        for (name, _), mask in lanes.items():
            counts[f"{name}_requests"] += self._occupied(step.batch, mask)[0]

    def _count_request(self, step: Step, request: Request, name: str, counts: Counter[str]) -> None:
        batch, region = step.batch, request.region
        counts[f"{region.space}_bytes"] += self._occupied(batch, request.mask)[1] * request.size
        rows = max(len(request.offset), len(request.mask))
        repeats = len(batch.blocks) // rows  # If every block does the same, count one and multiply.
        offset, active = (
            np.broadcast_to(x, (rows, batch.shape[1])).reshape(-1, WARP_SIZE) for x in (request.offset, request.mask)
        )
        if region.space == "global":
            touched, ideal = traffic.sectors(offset, active, request.size)
            counts[f"{name}_sectors"] += len(touched) * repeats
            counts[f"{name}_sectors_ideal"] += ideal * repeats
            self.l2.touch(region, touched)
        elif region.space == "shared":
            passes, ideal = traffic.wavefronts(offset, active, request.size, request.may_pair)
            counts[f"{name}_wavefronts"] += passes * repeats
            counts[f"{name}_bank_conflicts"] += (passes - ideal) * repeats
            if step.op.effects.operation is Operation.LOAD_MATRIX:
                counts["ldmatrix_bank_conflicts"] += (passes - ideal) * repeats


def _register_bytes(step: Step) -> int:
    """What one lane reads from and writes to the register file. Constants and predicates are not kept there."""
    registers = len(step.frame.routine.slots)
    read = (value for value, source in zip(step.inputs, step.op.sources) if source.slot < registers)
    return sum(value.itemsize for value in (*read, *step.outputs) if value.dtype != bool)


def _split_warps(step: Step, taken: Array) -> int:
    """The warps in which some lanes take a branch and some do not."""
    batch = step.batch
    some_do, some_do_not = (batch.geometry.by_warp(lanes).any(axis=2) for lanes in (taken, step.mask & ~taken))
    return int(np.broadcast_to(some_do & some_do_not, (len(batch.blocks), batch.geometry.warps)).sum())
