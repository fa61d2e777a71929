"""How much of the tensor cores' work is used: a multiply-add is useful if its accumulator reaches a global store.

The run is taped wherever it touches what came out of an MMA. The tape is then played backwards from the global stores,
carrying for each register a mask, (blocks, threads, bytes), of the bytes that are still needed.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from gpusim.analysis.dataflow import routes
from gpusim.diagnostics import Place
from gpusim.machine.batch import Batch
from gpusim.machine.frames import Frame
from gpusim.machine.instructions import matrix
from gpusim.machine.instructions.descriptors import SharedMatrix, shared_matrices
from gpusim.machine.instructions.mma_operands import keeps_c
from gpusim.machine.lanes import any_along, to_lanes
from gpusim.machine.memory import Access, Region
from gpusim.machine.observer import Observer, Step
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Operation

_REGISTER_BYTES = 8


@dataclass
class _Tape:
    """The steps of one batch that handle an MMA's results, each with its time."""

    steps: list[tuple[int, Step]] = field(default_factory=list)
    touched: set[tuple[Frame, int] | Region] = field(default_factory=set)
    """The registers and arrays that may hold an MMA's results."""


class UsefulMma(Observer):
    """A backward liveness analysis of a real run, by the byte."""

    def __init__(self, watched_block: int | None = None) -> None:
        self.lines: dict[Place, Counter[str]] = defaultdict(Counter)
        """Multiply-adds: useful, in idle columns, and in padded rows."""
        self.used: dict[int, Array] = {}
        """For each MMA of the watched block, by its time: (warps, m, n), true where D is used."""
        self._watched = watched_block
        self._tapes: dict[Batch, _Tape] = defaultdict(_Tape)

    def on_step(self, step: Step) -> None:
        op, tape = step.op, self._tapes[step.batch]
        is_mma = op.effects.operation is Operation.MMA
        if not is_mma and not tape.touched:
            return
        targets = [(step.frame, slot) for slot in op.targets]
        arrays = [access.region for access in step.accesses if access.region.is_scratch and not is_mma]
        if is_mma or not tape.touched.isdisjoint([*((step.frame, slot) for slot, _ in op.sources), *arrays]):
            tape.touched.update(targets, arrays)
        elif tape.touched.isdisjoint(targets):
            return
        tape.steps.append((step.batch.run.time, step))

    def on_batch_end(self, batch: Batch) -> None:
        needs = _Needs(batch)
        for time, step in reversed(self._tapes.pop(batch, _Tape()).steps):
            outputs = needs.take_results(step)
            if step.op.effects.operation is Operation.MMA:
                self._count(time, step, needs.through_mma(step, outputs))
            elif step.accesses:
                needs.through_memory(step, outputs)
            elif any(needed.any() for needed in outputs):
                needs.through_registers(step, outputs)

    def _count(self, time: int, step: Step, used: Array) -> None:
        """`used` is (n, m, blocks, warps). A column is idle if no warp of the block uses it."""
        batch, atom = step.batch, matrix.atom_of(step.op.form)
        running = np.broadcast_to(batch.geometry.by_warp(step.mask).any(axis=2), used.shape[2:])
        idle = int((~any_along(used, 1, 3)[..., None] & running).sum()) * atom.m
        counts, useful = self.lines[step.op.instruction.place.whole_line], int(used.sum())
        counts["mma_useful"] += useful * atom.k
        counts["mma_idle_columns"] += idle * atom.k
        counts["mma_padded_rows"] += (int(running.sum()) * atom.m * atom.n - useful - idle) * atom.k
        if self._watched is not None and self._watched in batch.blocks:
            self.used[time] = used[:, :, batch.blocks.index(self._watched)].T


class _Needs:
    """What later instructions need, as the tape is played backwards."""

    def __init__(self, batch: Batch) -> None:
        self.geometry, self.shape = batch.geometry, batch.shape
        self.registers: dict[tuple[Frame, int], Array] = defaultdict(
            lambda: np.zeros((*self.shape, _REGISTER_BYTES), bool)
        )
        self.memory: dict[Region, Array] = {}

    def take_results(self, step: Step) -> list[Array]:
        """What is needed of each result. Before this step, those lanes' registers held something else."""
        outputs = []
        for slot, value in zip(step.op.targets, step.outputs):
            needed = self.registers[step.frame, slot]
            outputs.append(needed[..., : value.itemsize] & step.mask[..., None])
            needed &= ~step.mask[..., None]
        return outputs

    def need(self, step: Step, index: int, needed: Array, part: slice = slice(None)) -> None:
        self.registers[step.frame, step.op.sources[index].slot][..., : step.inputs[index].itemsize][..., part] |= needed

    def _need_all(self, step: Step, role: str, needed: Array) -> None:
        """`needed` has the bytes of a vector operand, side by side."""
        indices = step.op.sources_of(role)
        for index, part in zip(indices, np.split(needed, len(indices), axis=2) if indices else ()):
            self.need(step, index, part)

    def through_registers(self, step: Step, outputs: list[Array]) -> None:
        if step.source_threads is not None:
            needed, (row, thread, byte) = np.zeros_like(outputs[0]), np.nonzero(outputs[0])
            needed[row, np.broadcast_to(step.source_threads, self.shape)[row, thread], byte] = True
            self.need(step, 0, needed)
        elif step.op.effects.is_collective:
            anyone = to_lanes(any_along(self.geometry.by_warp(outputs[0]), 2, 3))
            self.need(step, 0, (anyone & step.mask)[..., None])
        else:
            for route in routes(step):
                needed = outputs[route.output][..., route.output_bytes].any(axis=2) & route.when
                self.need(step, route.input, needed[..., None], route.input_bytes)

    def through_mma(self, step: Step, outputs: list[Array]) -> Array:
        form = step.op.form
        atom, by_byte = matrix.atom_of(form), np.concatenate(outputs, axis=2)
        by_value = by_byte.reshape(*self.shape, -1, matrix.element_dtype(form, "d").itemsize)
        used = matrix.to_matrices(self.geometry, atom, "c", sums := any_along(by_value, 3))
        added = sums & keeps_c(step)[..., None]
        self._need_all(step, "c", np.repeat(added, matrix.element_dtype(form, "c").itemsize, axis=2))
        shared = shared_matrices(step.op, step.inputs, self.geometry)
        for name, needed in (("a", any_along(used, 0)), ("b", any_along(used, 1))):
            if name in shared:
                self._need_in_memory(step, shared[name], needed)
                continue
            fragments = matrix.to_fragments(atom, name, np.broadcast_to(needed, (atom.k, *needed.shape)))
            self._need_all(step, name, np.repeat(fragments, matrix.element_dtype(form, name).itemsize, axis=2))
        return used

    def _need_in_memory(self, step: Step, shared: SharedMatrix, needed: Array) -> None:
        """`needed` is (rows, blocks, warps)."""
        loaded = np.zeros((*self.shape, shared.positions.stop // shared.itemsize), bool)
        row, block, warp = np.nonzero(needed)
        threads, positions = (x[:, row, warp] for x in shared.owners)
        loaded[block, threads, positions // shared.itemsize] = True
        by_byte = np.repeat(loaded, shared.itemsize, axis=2)
        for access in step.accesses:
            if access.position in shared.positions:
                self._through_access(access, by_byte[..., access.position : access.position + access.size])

    def through_memory(self, step: Step, outputs: list[Array]) -> None:
        if step.op.effects.operation is Operation.TEXTURE:  # Nothing in this block computed its texels.
            return
        total = max(access.position + access.size for access in step.accesses)
        loaded, stored = np.zeros((2, *self.shape, total), bool)
        if step.byte_permutation is not None:
            row, warp, lane, byte = np.nonzero(self.geometry.by_warp(np.concatenate(outputs, axis=2)))
            loaded.reshape(self.shape[0], self.geometry.warps, -1)[row, warp, step.byte_permutation[lane, byte]] = True
        elif outputs:
            loaded = np.concatenate([needed[..., : total // len(outputs)] for needed in outputs], axis=2)
        for access in step.accesses:
            part = slice(access.position, access.position + access.size)
            stored[..., part] |= self._through_access(access, loaded[..., part]) & access.mask[..., None]
        self._need_all(step, step.op.effects.stored, stored)

    def _through_access(self, access: Access, loaded: Array) -> Array:
        """Returns which of the stored bytes are needed."""
        region = access.region
        if not region.is_scratch:
            return np.array(access.kind != "load")
        needed = self.memory.setdefault(region, np.zeros(region.data.shape, bool))
        cells = needed.reshape(len(needed), -1, access.size)
        before = access.gather(cells)
        if access.kind == "store":
            access.scatter(cells, np.zeros((1, 1, 1), bool))
        else:
            row, thread, byte = np.nonzero(loaded & access.mask[..., None])
            assert region.copy_of_lane is not None
            copy, offset = (np.broadcast_to(x, self.shape)[row, thread] for x in (region.copy_of_lane, access.offset))
            needed[copy, offset + byte] = True
        return before & (access.kind != "load")
