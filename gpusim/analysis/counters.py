"""Counts what a launch does, for each source line."""

from collections import Counter, defaultdict

import numpy as np

from gpusim.analysis import traffic
from gpusim.diagnostics import Place
from gpusim.gpus import SECTOR_BYTES, WARP_SIZE, Gpu
from gpusim.machine.batch import Batch
from gpusim.machine.instructions.matrix import atom_of
from gpusim.machine.lanes import ALL
from gpusim.machine.memory import Access, Allocation
from gpusim.machine.observer import Observer, Step
from gpusim.numerics.formats import Array
from gpusim.ptx.types import FLOAT_TYPES

_OPERATIONS = {"fma": 2, "mad": 2} | dict.fromkeys(
    ("add", "sub", "mul", "div", "rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos", "tanh"), 1
)


def is_mma(opcode: str, form: dict[str, str]) -> bool:
    return opcode == "mma" or (opcode == "wmma" and "mma" in form)


class L2Estimate:
    """A simple model, not a measurement: one first-in, first-out cache of sectors, cold at first, with no L1."""

    def __init__(self, gpu: Gpu) -> None:
        self.capacity = gpu.l2_bytes // SECTOR_BYTES
        self.requests = self.misses = 0
        self._arrived: dict[Allocation, Array] = {}
        """For each sector, the count of misses when it came in; 0 if it never has."""

    def touch(self, allocation: Allocation, sectors: Array, repeats: int) -> None:
        if allocation not in self._arrived:
            self._arrived[allocation] = np.zeros(allocation.nbytes // SECTOR_BYTES + 1, np.int64)
        arrived = self._arrived[allocation]
        missing = np.unique(sectors[arrived[sectors] <= max(0, self.misses - self.capacity)])
        arrived[missing] = self.misses + 1 + np.arange(len(missing))
        self.requests += len(sectors) * repeats
        self.misses += len(missing)

    @property
    def distinct_sectors(self) -> int:
        return sum(int(np.count_nonzero(arrived)) for arrived in self._arrived.values())


class Counters(Observer):
    def __init__(self, gpu: Gpu) -> None:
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
        batch, form = step.batch, step.op.form
        counts, (warps, lanes) = self.lines[step.op.instruction.place.whole_line], self._occupied(batch, step.mask)
        counts["instructions"] += warps
        counts["thread_instructions"] += lanes
        registers = len(step.frame.routine.slots)
        read = (value for value, source in zip(step.inputs, step.op.sources) if source.slot < registers)
        counts["register_bytes"] += lanes * sum(
            value.itemsize for value in (*read, *step.outputs) if value.dtype != bool
        )
        if step.taken is not None and step.op.guard is not None:
            counts["branches"] += warps
            taken, not_taken = (batch.geometry.by_warp(x).any(axis=2) for x in (step.taken, step.mask & ~step.taken))
            counts["divergent_branches"] += int(
                np.broadcast_to(taken & not_taken, (len(batch.blocks), taken.shape[1])).sum()
            )
        elif is_mma(form.opcode, form):
            atom = atom_of(form)
            counts["mma_instructions"] += warps
            counts["mma_operations"] += warps * 2 * atom.m * atom.n * atom.k
        elif form.get("T") in FLOAT_TYPES and (operations := _OPERATIONS.get(form.get("OP", form.opcode))):
            counts["float_operations"] += lanes * operations * (2 if form["T"].endswith("x2") else 1)
        requests: dict[tuple[str, int], Array] = {}
        for access in step.accesses:
            space = access.allocation.space
            if (
                space in ("global", "shared", "local")
                and form.get("SPACE") != "param"
                and "cp.async.wait" not in step.op.instruction.spelling
            ):
                name = f"{space}_{access.kind}"
                requests[name, access.position] = requests.get((name, access.position), ~ALL) | access.mask
                self._count_access(step, access, name, counts)
        for (name, _), mask in requests.items():
            counts[f"{name}_requests"] += self._occupied(batch, mask)[0]

    def _count_access(self, step: Step, access: Access, name: str, counts: Counter[str]) -> None:
        batch, allocation = step.batch, access.allocation
        counts[f"{allocation.space}_bytes"] += self._occupied(batch, access.mask)[1] * access.size
        rows = max(len(access.offset), len(access.mask))
        repeats = len(batch.blocks) // rows  # If every block does the same, count one and multiply.
        offset, active = (
            np.broadcast_to(x, (rows, batch.shape[1])).reshape(-1, WARP_SIZE) for x in (access.offset, access.mask)
        )
        if allocation.space == "global":
            touched, ideal = traffic.sectors(offset, active, access.size)
            counts[f"{name}_sectors"] += len(touched) * repeats
            counts[f"{name}_sectors_ideal"] += ideal * repeats
            self.l2.touch(allocation, touched, repeats)
        elif allocation.space == "shared":
            passes, ideal = traffic.wavefronts(offset, active, access.size, may_pair(step.op.form.opcode, access.kind))
            counts[f"{name}_wavefronts"] += passes * repeats
            counts[f"{name}_bank_conflicts"] += (passes - ideal) * repeats
            if step.op.form.opcode == "ldmatrix":
                counts["ldmatrix_bank_conflicts"] += (passes - ideal) * repeats


def may_pair(opcode: str, kind: str) -> bool:
    """Stores never pair, and `ldmatrix` always takes one 8 x 8 matrix at a time."""
    return kind == "load" and opcode != "ldmatrix"
