"""Signed 32-bit integers that wrap around.

PTX uses the same `add.s32` and `mul.lo.s32` for unsigned numbers, and hashes wrap on purpose. So a result that wrapped
is only marked; it is reported if it is then used as a signed quantity, or leads to an access that is out of bounds.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpusim.analysis.caching import once_per_program
from gpusim.analysis.hints.hinter import Hinter, derived_slots
from gpusim.analysis.hints.marks import UNMARKED, Marks, Origin, first_marked
from gpusim.diagnostics import Finding, Label
from gpusim.machine.batch import Batch
from gpusim.machine.decode import Op
from gpusim.machine.frames import Frame
from gpusim.machine.job import Job
from gpusim.machine.lanes import ALL, first_lane, lane_of
from gpusim.machine.observer import Step
from gpusim.machine.program import Program
from gpusim.numerics.formats import FORMAT_OF, Array
from gpusim.ptx.effects import ExecutionUnit, Operation

_LIMIT = 2**31
_INT32 = np.dtype(np.int32)
_LEAST_HASH_FACTOR = 2**16
BIT_OPERATIONS = (Operation.AND, Operation.OR, Operation.XOR, Operation.SHR, Operation.PERMUTE)
_REMEDY = "compute it in 64 bits: convert an operand first, with `(long long)` in C++ or `np.int64(...)` in Python"


class _Arithmetic(NamedTuple):
    formula: str
    exact: Callable[..., Any]
    bound: Callable[..., int]
    """From the operands' largest magnitudes to the result's."""


_ARITHMETIC = {
    "add.s32": _Arithmetic("{} + {}", lambda a, b: a + b, lambda a, b: a + b),
    "sub.s32": _Arithmetic("{} - {}", lambda a, b: a - b, lambda a, b: a + b),
    "mul.lo.s32": _Arithmetic("{} * {}", lambda a, b: a * b, lambda a, b: a * b),
    "mad.lo.s32": _Arithmetic("{} * {} + {}", lambda a, b, c: a * b + c, lambda a, b, c: a * b + c),
    "shl.b32": _Arithmetic("{} << {}", lambda a, b: a << (b & 31), lambda a, b: a << min(b, 32)),
}


@once_per_program
def watched_arithmetic(program: Program) -> dict[Op, _Arithmetic]:
    """The arithmetic on numbers, as opposed to that on bits: those of a hash, or of a float."""

    def gives_bits(op: Op) -> bool:
        is_float = op.effects.rounds_to is not None or any(dtype in FORMAT_OF for _, dtype in op.sources)
        is_xor = op.effects.operation is Operation.XOR and op.sources[0].dtype != bool
        return is_xor or (is_float and op.effects.operation is Operation.MOVE)

    watched = {}
    for routine in program.routines.values():
        bit_patterns = derived_slots(routine.ops, gives_bits)
        for op in routine.ops:
            if op.instruction.spelling in _ARITHMETIC and op.targets[0] not in bit_patterns:
                watched[op] = _ARITHMETIC[op.instruction.spelling]
    return watched


def is_hash_factor(constant: int) -> bool:
    return abs(constant) > _LEAST_HASH_FACTOR and constant % 2 == 1 and constant != _LIMIT - 1


def _magnitude(register: Array) -> int:
    numbers = register.view(_INT32)
    return abs(int(numbers.item())) if numbers.size == 1 else max(int(numbers.max()), -int(numbers.min()))


def _picks_bits(step: Step) -> bool:
    """Whoever masks or mixes a number's bits expects it to wrap. But `& 0xFFFFFFFF` does nothing to an int32."""
    operation = step.op.effects.operation
    if operation is Operation.AND and step.outputs[0].itemsize == 4:
        return not any(x.size == 1 and x.view(_INT32).item() == -1 for x in step.inputs)
    return operation in BIT_OPERATIONS


class Overflow(Hinter):
    """Gives `integer-overflow`, and can tell whether one caused a fault."""

    def __init__(self, job: Job, launch_number: int = 1) -> None:
        super().__init__(job, launch_number)
        self._watched = watched_arithmetic(job.program)
        self._bounds: dict[Batch, dict[tuple[Frame, int], int]] = defaultdict(dict)
        """What each register's magnitude is known not to exceed. These spare most results from being looked at."""
        self._marks: dict[Batch, Marks] = defaultdict(Marks)
        self._numbers: dict[Op, int] = {}
        self._origins: list[Origin] = []
        self._maybe_meant = np.zeros(1, bool)
        """For each mark, whether it comes from a shift or from a factor such as hashes and random generators use."""
        self._hashes: set[Op] = set()
        """The instructions that wrapped with such a factor. All their results count as wrapped, unexamined."""
        self._hint: Finding | None = None

    @staticmethod
    def applies_to(job: Job) -> bool:
        return bool(watched_arithmetic(job.program))

    def hints(self) -> Iterator[Finding]:
        if self._hint:
            yield self._hint

    def on_batch_end(self, batch: Batch) -> None:
        self._marks.pop(batch, None)
        self._bounds.pop(batch, None)

    def on_step(self, step: Step) -> None:
        wrapped, arithmetic = ALL if step.op in self._hashes else None, self._watched.get(step.op)
        if arithmetic and wrapped is None and not self._is_all_marked(step):
            wrapped = self._wrapped(step, arithmetic)
        else:
            bounds = self._bounds[step.batch]
            for slot in step.op.targets:
                bounds.pop((step.frame, slot), None)
        if wrapped is not None or (self._origins and self._marks[step.batch].touch(step)):
            self._follow(step, self._marks[step.batch], wrapped)

    def _is_all_marked(self, step: Step) -> bool:
        if not self._hashes:
            return False
        marks = self._marks[step.batch].of_any(step, range(len(step.inputs)))
        return bool(marks.all())

    def _wrapped(self, step: Step, arithmetic: _Arithmetic) -> Array | None:
        """The lanes whose result does not fit; None if there are none."""
        bounds, frame = self._bounds[step.batch], step.frame
        keys, target = [(frame, slot) for slot, _ in step.op.sources], (frame, step.op.targets[0])
        for key, value in zip(keys, step.inputs):
            if key not in bounds:
                bounds[key] = _magnitude(value)
        bound = arithmetic.bound(*[bounds[key] for key in keys])
        if bound < _LIMIT:
            if step.mask is step.batch.live:
                bounds[target] = bound
            elif target in bounds:  # The other lanes keep their values.
                bounds[target] = max(bounds[target], bound)
            return None
        for key in (*keys, target):
            bounds.pop(key, None)
        exact = arithmetic.exact(*(value.view(_INT32).astype(np.int64) for value in step.inputs))
        wrapped: Array = (exact != step.outputs[0].view(_INT32)) & step.mask
        return wrapped if wrapped.any() else None

    def _follow(self, step: Step, marks: Marks, wrapped: Array | None) -> None:
        self._hint = self._hint or self._check_use(step, marks)
        carried = marks.carried(step)
        if wrapped is not None:
            mark = self._number(step, wrapped)
            carried = np.where((carried == 0) & (ALL if step.op in self._hashes else wrapped), mark, carried)
        for slot, output in zip(step.op.targets, step.outputs):
            is_number = output.dtype.kind in "iu" and not _picks_bits(step)
            marks.give(step, slot, carried if is_number else UNMARKED)
        marks.forget_dead(step)

    def _number(self, step: Step, wrapped: Array) -> np.int16:
        """The mark for what wraps at an instruction."""
        op = step.op
        if op not in self._numbers:
            (row, thread), arithmetic = first_lane(wrapped), self._watched[op]
            *operands, result = (int(lane_of(x.view(_INT32), row, thread)) for x in (*step.inputs, *step.outputs))
            text = (
                f"{arithmetic.formula.format(*operands)} is {arithmetic.exact(*operands):,}, which wraps to {result:,}"
            )
            self._origins.append(Origin(op.instruction.place, text, step.batch.blocks[row], thread))
            self._numbers[op] = len(self._origins)
            constants = [x for x, (slot, _) in zip(operands, op.sources) if slot >= len(step.frame.routine.slots)]
            is_hash = any(map(is_hash_factor, constants))
            if is_hash:
                self._hashes.add(op)
            self._maybe_meant = np.append(self._maybe_meant, is_hash or op.effects.operation is Operation.SHL)
        return np.int16(self._numbers[op])

    def _check_use(self, step: Step, marks: Marks) -> Finding | None:
        effects = step.op.effects
        signed = [index for index, (_, dtype) in enumerate(step.op.sources) if dtype == _INT32]
        if effects.unit is ExecutionUnit.SPECIAL:
            used, use = marks.of_any(step, signed), "converted to floating point"
        else:
            if any(a.region.space == "global" and a.region.views[0].dtype.kind == "i" for a in step.accesses):
                used, use = marks.stored(step), "stored"
            elif effects.operation in (Operation.DIV, Operation.REM):
                used, use = marks.of_any(step, signed), "divided"
            elif effects.is_pure and step.outputs[0].itemsize == 8:
                used, use = marks.of_any(step, signed), "widened to 64 bits"
            else:
                return None
            used = used * ~self._maybe_meant[used]
        if not (found := first_marked(used, step.mask)):
            return None
        origin = self._origins[found[0] - 1]
        message = "a signed 32-bit integer overflows"
        note = f"the result is then {use}, at {step.op.instruction.place.brief}"
        help = f"{_REMEDY}; if it is meant to wrap, use an unsigned type; {self.command('step')} shows the values"
        label = Label(origin.place, origin.text)
        return Finding("integer-overflow", message, (label,), (note,), help, origin.block, origin.thread, is_hint=True)

    def explain(self, fault: Finding) -> Finding:
        """The fault at which the run stopped, with its cause if that is an index that wrapped."""
        batch = next((batch for batch in self._marks if fault.block in batch.blocks), None)
        if batch is None or fault.block is None or fault.thread is None:
            return fault
        op, frame, registers = batch.scheduler.op, batch.scheduler.current.frame, self._marks[batch].registers
        for slot in [*(index for index, _ in op.axes), *(op.sources[index].slot for index in op.address_sources)]:
            marks = registers.get((frame, slot), UNMARKED)
            if mark := int(lane_of(marks, batch.blocks.index(fault.block), fault.thread)):
                origin = self._origins[mark - 1]
                note = f"the index overflowed 32 bits at {origin.place.brief}: {origin.text}"
                return replace(fault, notes=(note, *fault.notes), help=_REMEDY)
        return fault
