"""Inputs that a reduction loads, and then loses: a tree that skips a slot, or a sum that leaves out a warp.

Each batch is taped wherever it handles loaded data. The tape is played backwards from the global stores, carrying for
each register the lanes whose value is still needed. Only kernels whose data decides no branch and no address are
judged: in those, what is lost is lost for every input.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from gpusim.analysis.caching import once_per_program
from gpusim.analysis.hints.elements import ElementSet, element_name
from gpusim.analysis.hints.hinter import Hinter, derived_slots, integer_arguments
from gpusim.diagnostics import Finding, Label, Place
from gpusim.machine.allocations import ArrayView
from gpusim.machine.batch import Batch
from gpusim.machine.decode import Op
from gpusim.machine.job import Job
from gpusim.machine.lanes import ALL, NONE, both
from gpusim.machine.memory import Access, Region
from gpusim.machine.observer import Step
from gpusim.machine.program import Program
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Operation

MOST_STEPS = 100_000
_SPARE_TAPE_BYTES = 2**25
LEAST_REDUCTION = 4
"""A reduction loads at least this many times what it stores. Other kernels drop halos, and the ends of scans."""
MOST_READS = 2
"""An input that is read more often than this, on average, is not what is being reduced."""


class Taped(NamedTuple):
    op: Op
    mask: Array
    accesses: list[Access]
    source_threads: Array | None

    @classmethod
    def of(cls, step: Step) -> "Taped":
        return cls(step.op, step.mask, [replace(a, values=None) for a in step.accesses], step.source_threads)


class _Input(NamedTuple):
    view: ArrayView
    place: Place
    loaded: ElementSet
    used: ElementSet


@once_per_program
def data_ops(program: Program) -> frozenset[Op]:
    """The instructions that handle loaded data; none if this kernel is not one to judge."""
    ops = program.entry.ops
    shares_data = program.shared or any(op.effects.operation is Operation.SHUFFLE for op in ops)
    if not shares_data or len(program.routines) > 1 or any(not _can_follow(op) for op in ops):
        return frozenset()
    data = derived_slots(ops, lambda op: bool(op.effects.loads_from) and op.effects.space != "param")
    if not any(op.effects.is_pure and sum(slot in data for slot, _ in op.sources) > 1 for op in ops):
        return frozenset()  # It combines nothing, so it picks some inputs on purpose.
    for op in ops:
        if op.guard in data or any(op.sources[index].slot in data for index in op.address_sources):
            return frozenset()
    return frozenset(op for op in ops if op.effects.stores_to or not data.isdisjoint(op.targets))


def _can_follow(op: Op) -> bool:
    """Matrix instructions, asynchronous copies and carries move data in ways that the tape does not hold."""
    effects = op.effects
    is_copy = effects.stores_to and not effects.stored
    has_carry = effects.uses_hidden_state and op.sources
    return not (is_copy or has_carry or effects.operation in (Operation.MMA, Operation.LOAD_MATRIX, Operation.TEXTURE))


class DroppedInputs(Hinter):
    """Gives `dropped-input` for elements that were loaded."""

    def __init__(self, job: Job, launch_number: int) -> None:
        super().__init__(job, launch_number)
        self._ops = data_ops(job.program)
        self._tapes: dict[Batch, list[Taped]] = defaultdict(list)
        self._most_bytes = _SPARE_TAPE_BYTES + 2 * sum(each.nbytes for each in job.argument_allocations)
        self._tape_bytes = 0
        self._inputs: dict[Region, _Input] = {}
        self._bytes_loaded: Counter[Region] = Counter()
        self._bytes_stored = 0

    @staticmethod
    def applies_to(job: Job) -> bool:
        return bool(job.arrays and data_ops(job.program))

    def on_step(self, step: Step) -> None:
        if step.op not in self._ops:
            return
        tape = self._tapes[step.batch]
        tape.append(Taped.of(step))
        for access in step.accesses:
            self._tape_bytes += access.offset.nbytes + access.mask.nbytes
            if access.region.space == "global":
                self._count(step, access)
        if len(tape) > MOST_STEPS or self._tape_bytes > self._most_bytes:
            self.give_up()

    def give_up(self) -> None:
        self.unchecked.append(f"whether every input of `{self.job.name}` reaches an output, as it runs too long")
        self._stop()

    def _count(self, step: Step, access: Access) -> None:
        nbytes = access.size * int(np.count_nonzero(access.mask)) * prod(step.batch.shape) // access.mask.size
        if access.kind != "load":
            self._bytes_stored += nbytes
            return
        self._bytes_loaded[access.region] += nbytes
        if all(count > MOST_READS * region.nbytes for region, count in self._bytes_loaded.items()):
            self._stop()

    def _stop(self) -> None:
        self._ops = frozenset()
        self._tapes.clear()
        self._inputs.clear()

    def on_batch_end(self, batch: Batch) -> None:
        tape, self._tape_bytes = self._tapes.pop(batch, []), 0
        if LEAST_REDUCTION * self._bytes_stored > self._bytes_loaded.total():
            self._stop()
            return
        needs = Needs(batch)
        for taped in reversed(tape):
            needed = needs.go_back_over(taped)
            for access in taped.accesses:
                if access.kind == "load" and (found := self._input(access.region, taped.op)):
                    found.loaded.add(access, access.mask)
                    found.used.add(access, both(access.mask, needed))

    def _input(self, region: Region, op: Op) -> _Input | None:
        if region not in self._inputs and region.space == "global" and (view := self.argument_in(region.allocation)):
            self._inputs[region] = _Input(
                view, op.instruction.place, ElementSet(region, view), ElementSet(region, view)
            )
        return self._inputs.get(region)

    def hints(self) -> Iterator[Finding]:
        for region, (view, place, loaded, used) in self._inputs.items():
            kept, total = len(used), len(loaded)
            is_reduced = self._bytes_loaded[region] <= MOST_READS * region.nbytes
            if not is_reduced or kept in (0, total) or kept in integer_arguments(self.job):
                continue
            first = np.setdiff1d(loaded.indices(), used.indices(), assume_unique=True)[0]
            message = f"{total - kept:,} of the {total:,} elements loaded from `{view.name}` reach no output"
            label = Label(place, f"`{element_name(view, first)}` is the first of them")
            help = (
                "check that the reduction takes in every slot and every warp, also where their number is odd; "
                f"{self.command('why', 'ELEMENT')} shows what an output was made from"
            )
            yield Finding("dropped-input", message, (label,), help=help, is_hint=True)
            return


class Needs:
    """What later instructions need, as the tape is played backwards."""

    def __init__(self, batch: Batch) -> None:
        self._shape = batch.shape
        self._registers: dict[int, Array] = {}
        self._memory: dict[Region, Array] = {}

    def go_back_over(self, taped: Taped) -> Array:
        """Returns the lanes that need one of the instruction's results."""
        op, mask, needed = taped.op, taped.mask, NONE
        for slot in op.targets:
            if (later := self._registers.pop(slot, None)) is not None:
                needed = both(mask, later) if needed is NONE else needed | both(mask, later)
                if mask is not ALL:
                    self._registers[slot] = later & ~mask
        wanted = needed
        if taped.accesses:
            wanted = NONE
            for access in taped.accesses:
                wanted = wanted | self._through_memory(access, needed)
        elif taped.source_threads is not None:
            wanted = np.zeros(self._shape, bool)
            row, thread = np.nonzero(np.broadcast_to(needed, self._shape))
            wanted[row, np.broadcast_to(taped.source_threads, self._shape)[row, thread]] = True
        elif not op.effects.is_pure:  # a vote, a warp's reduction, or a barrier that counts
            wanted = mask
        if wanted is not NONE:
            for slot, _ in op.sources:
                self._registers[slot] = self._registers[slot] | wanted if slot in self._registers else wanted
        return needed

    def _through_memory(self, access: Access, needed: Array) -> Array:
        """Returns the lanes whose stored value is needed."""
        region = access.region
        if region.space != "shared":  # Local memory may hold what is printed.
            return NONE if access.kind == "load" else access.mask
        if region not in self._memory:
            self._memory[region] = np.zeros(region.data.shape, np.uint8)
        words = self._memory[region].view(f"u{min(access.size, 8)}")
        cells = words.reshape(len(words), -1, max(access.size // 8, 1))
        stored = NONE if access.kind == "load" else access.gather(cells).any(axis=2) & access.mask
        if access.kind == "store":
            access.scatter(cells, np.zeros((1, 1, 1), cells.dtype))
        elif needed is not NONE:
            replace(access, mask=access.mask & needed).scatter(cells, ~np.zeros((1, 1, 1), cells.dtype))
        return stored | (access.mask & needed) if access.kind == "atomic" else stored
