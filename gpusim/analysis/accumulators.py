"""Using the result of a `wgmma` before waiting for it.

Its registers are *in flight* from its issue until a wait for its group. Another `wgmma` may go on accumulating in them.
Compilers also copy them, since to a compiler they are ordinary variables. The assembler removes those copies, so a copy
is no mistake: it is just in flight too. Any other use is a hazard.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpusim.analysis.caching import once_per_program
from gpusim.diagnostics import Finding, Label, Place, plural
from gpusim.machine.batch import Batch
from gpusim.machine.decode import Op
from gpusim.machine.frames import Frame
from gpusim.machine.lanes import NONE, first_lane, lane_of
from gpusim.machine.observer import Observer, Step
from gpusim.machine.program import Program
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Completion, Operation

_NO_GROUP = np.full((1, 1), -1)


@once_per_program
def has_asynchronous_mma(program: Program) -> bool:
    """A debug build keeps accumulators in memory, and says nothing about when the real one uses them."""
    return not program.entry.function.debug and any(op.effects.accumulates for op in program.ops)


class _Result(NamedTuple):
    """What a register holds."""

    mma: Op
    group: Array
    """For each lane, how many groups it had committed before the MMA; -1 if it holds something else."""


@dataclass
class _State:
    """That of one batch. The arrays are over its lanes."""

    committed: Array = field(default_factory=lambda: _NO_GROUP + 1)
    awaited: Array = field(default_factory=lambda: _NO_GROUP + 1)
    """How many groups are known to be complete."""
    fenced: Array = field(default_factory=lambda: NONE)
    registers: dict[tuple[Frame, int], _Result] = field(default_factory=dict)


class Accumulators(Observer):
    """Gives `missing-wait`, and `undefined-behaviour` for a first `wgmma` that no fence comes before."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, Place], Finding] = {}
        self._states: dict[Batch, _State] = defaultdict(_State)

    @property
    def findings(self) -> list[Finding]:
        return list(self._found.values())

    def on_batch_end(self, batch: Batch) -> None:
        self._states.pop(batch, None)

    def on_step(self, step: Step) -> None:
        effects, state = step.op.effects, self._states[step.batch]
        if effects.operation is Operation.FENCE_REGISTERS:
            state.fenced = state.fenced | step.mask
        elif effects.commits is Completion.MMA_GROUP:
            state.committed = state.committed + step.mask
        elif effects.awaits is Completion.MMA_GROUP:
            _wait(step, state)
        elif effects.accumulates:
            self._check_fence(step, state)
            self._check_uses(step, state, step.op.sources_of("a"))
            _write(step, state, _Result(step.op, state.committed))
        elif state.registers:
            _write(step, state, self._result_of(step, state))

    def _result_of(self, step: Step, state: _State) -> _Result | None:
        """What an ordinary instruction's results hold. A store to local memory is a compiler's copy too."""
        op = step.op
        if op.effects.operation in (Operation.MOVE, Operation.SELECT):
            held = (state.registers.get((step.frame, slot)) for slot, _ in op.sources)
            return next(filter(None, held), None)
        if not (step.accesses and all(access.region.space == "local" for access in step.accesses)):
            self._check_uses(step, state, list(range(len(op.sources))))
        return None

    def _check_uses(self, step: Step, state: _State, indices: list[int]) -> None:
        for index in indices:
            result = state.registers.get((step.frame, step.op.sources[index].slot))
            if result is None or (key := ("missing-wait", result.mma.instruction.place)) in self._found:
                continue
            if (early := step.mask & (result.group >= state.awaited)).any():
                row, thread = first_lane(early)
                newer = int(lane_of(state.committed - result.group, row, thread)) - 1
                self._found[key] = _early_use(step, result.mma, newer, step.batch.blocks[row], thread)

    def _check_fence(self, step: Step, state: _State) -> None:
        if (lanes := step.mask & ~state.fenced).any():
            row, thread = first_lane(lanes)
            message = "a warpgroup issues its first `wgmma` with no `wgmma.fence` before it"
            help = "put `wgmma.fence.sync.aligned` between setting the accumulators and each run of `wgmma`s"
            label, block = Label(step.op.instruction.place), step.batch.blocks[row]
            finding = Finding("undefined-behaviour", message, (label,), (), help, block, thread)
            self._found.setdefault((finding.kind, step.frame.routine.function.place), finding)


def _wait(step: Step, state: _State) -> None:
    """`wgmma.wait_group`: forget the registers whose groups are now complete in every lane."""
    state.awaited = np.where(step.mask, np.maximum(state.awaited, state.committed - step.inputs[0]), state.awaited)
    groups = {id(result.group): result.group for result in state.registers.values()}  # Many registers share one array.
    in_flight = {key for key, group in groups.items() if (group >= state.awaited).any()}
    state.registers = {key: result for key, result in state.registers.items() if id(result.group) in in_flight}


def _write(step: Step, state: _State, new: _Result | None) -> None:
    """Note what an instruction's target registers now hold. The lanes that take no part keep what they had."""
    merged: dict[int, tuple[_Result | None, _Result]] = {}
    for slot in step.op.targets:
        old = state.registers.pop((step.frame, slot), None)
        if (either := new or old) is None:
            continue
        if id(old) not in merged:
            group = np.where(step.mask, new.group if new else _NO_GROUP, old.group if old else _NO_GROUP)
            merged[id(old)] = old, _Result(either.mma, group)
        state.registers[step.frame, slot] = merged[id(old)][1]


def _early_use(step: Step, mma: Op, newer_groups: int, block: int, thread: int) -> Finding:
    geometry = step.batch.geometry
    labels = (
        Label(mma.instruction.place, "this only starts the work"),
        Label(step.op.instruction.place, f"{geometry.thread_name(thread)} uses its result"),
    )
    note = "it was not committed to a group, and a wait covers only committed groups"
    help = "call `wgmma.commit_group` after it, and `wgmma.wait_group 0` before this use"
    if newer_groups >= 0:
        note = f"it was committed, with {plural(newer_groups, 'group')} after it, but no wait has covered its group"
        help = f"call `wgmma.wait_group {newer_groups}` before this use"
    message = "an accumulator is used while the `wgmma` that writes it is still in flight"
    return Finding(
        "missing-wait", message, labels, (note, f"first seen in {geometry.block_name(block)}"), help, block, thread
    )
