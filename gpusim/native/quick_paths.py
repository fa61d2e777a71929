"""The ways through a section that touch no memory, run for eight threads at once.

In a tree reduction most threads only test their index, and go on to the next barrier. Here they do so in vectors.
The threads that meet anything harder are left as they were, and then run one at a time.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from gpusim.machine.decode import Op
from gpusim.machine.instructions import bitwise, compare, convert, integer, movement
from gpusim.native.code import BOOL, I32, I64, Value, where
from gpusim.native.facts import definition_of
from gpusim.native.forms import native_form
from gpusim.native.interface import Argument
from gpusim.native.registers import Registers
from gpusim.native.sections import Section, slots_read
from gpusim.native.threads import exact_result, widened_result
from gpusim.ptx.effects import Control

if TYPE_CHECKING:
    from gpusim.native.translation import BlockCode, Translation

LANES = 8
_MOST_INSTRUCTIONS = 120
_HAVE_VECTOR_FORMS = {
    *(integer.add, integer.sub, integer.mul, integer.mad, integer.mul_wide, integer.mad_wide, integer.extreme),
    *(bitwise.logic, bitwise.not_, bitwise.shl, bitwise.shr),
    *(compare.setp, compare.selp, convert.between_integers, movement.mov, movement.cvta),
}


class QuickPath(NamedTuple):
    steps: list[tuple[Op, bool]]
    """Each instruction, with whether its guard passes."""
    stop: int


def _is_quick(translation: Translation, op: Op) -> bool:
    is_screened = op in translation.hints.signed_guards or op is translation.faulting
    if is_screened or not translation.layout.flagged.isdisjoint({*slots_read([op]), *op.targets}):
        return False
    is_simple = definition_of(op) in _HAVE_VECTOR_FORMS or op in translation.facts.parameter_of
    return is_simple or op.effects.control is not Control.NEXT


def quick_paths(translation: Translation, section: Section) -> list[QuickPath]:
    """The paths from a section's entry to its stops that have only simple instructions, the shortest first."""
    ops, paths, budget = {op.index: op for op in section.ops}, [], _MOST_INSTRUCTIONS
    pending: list[tuple[int, list[tuple[Op, bool]]]] = [(section.entry, [])]
    for pc, steps in pending:  # The list grows on the way, so the shortest paths come first.
        if pc not in ops:
            if (budget := budget - len(steps)) >= 0:
                paths.append(QuickPath(steps, pc))
        elif len(pending) < 4 * _MOST_INSTRUCTIONS and all(op.index != pc for op, _ in steps):
            op = ops[pc]
            if _is_quick(translation, op):
                pending.append((next(translation.sections.successors(op)), [*steps, (op, True)]))
            if (
                op.guard is not None
                and op not in translation.hints.signed_guards
                and op.guard not in translation.layout.flagged
            ):
                pending.append((pc + 1, [*steps, (op, False)]))
    return paths


class _Vectors(Registers):
    """Eight threads' registers. What they write stays here, until it is known who has taken this path."""

    def __init__(self, block: BlockCode, first: Value) -> None:
        super().__init__(block, first, LANES)
        self.written: dict[int, Value] = {}

    def _get(self, slot: int) -> Value:
        return self.written[slot] if slot in self.written else self.load(slot)

    def _set(self, slot: int, value: Value) -> None:
        self.written[slot] = value


def run_paths(block: BlockCode, first: Value, here: Value, paths: list[QuickPath]) -> None:
    """Emit the paths for the eight threads from `first` on. `here` says which stand at the section's start."""
    ends = [_follow(block, first, here, path) for path in paths]
    for path, (lanes, registers) in zip(paths, ends):
        with block.code.when(lanes.as_bits() != 0):
            for slot in block.layout.live(set(registers.written), block.translation.sections.live[path.stop]):
                registers.store(slot, where(lanes, registers.written[slot], registers.load(slot)))
            block.stop_lanes(first, lanes, path.stop)


def _follow(block: BlockCode, first: Value, lanes: Value, path: QuickPath) -> tuple[Value, _Vectors]:
    registers, translation = _Vectors(block, first), block.translation
    for op, passes in path.steps:
        if op.guard is not None and op.instruction.guard:
            guard = registers.read(op.guard, BOOL)
            lanes &= guard if passes != op.instruction.guard.negated else ~guard
        if not passes or op.effects.control is not Control.NEXT:
            continue
        if op in translation.facts.parameter_of:
            at, dtype = block.argument(Argument.PARAMETERS) + translation.facts.parameter_of[op], op.form.dtype
            results = [
                (at + item * dtype.itemsize).load(dtype, True).repeated(LANES) for item in range(len(op.targets))
            ]
        else:
            inputs: list[Any] = [registers.read(*source) for source in op.sources]
            form = native_form(op)
            assert form
            results = found if isinstance(found := form(*op.arguments(inputs)), list) else [found]
            if op in translation.hints.overflowing:
                lanes &= exact_result(op, inputs) == results[0].view(I32).astype(I64)
        for slot, value in zip(op.targets, results):
            registers.write(slot, widened_result(op, value))
    return lanes, registers
