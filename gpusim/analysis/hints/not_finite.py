"""Where an infinity or a NaN in an output arose.

Those that the kernel was given or names as constants are not marked, and one that vanishes again, as in 1 / inf, loses
its mark. So masks of -inf and saturating sigmoids are silent.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from gpusim.analysis.caching import once_per_program
from gpusim.analysis.exact import Rounding
from gpusim.analysis.hints.hinter import Hinter
from gpusim.analysis.hints.marks import UNMARKED, Marks, Origin, across_warp, first_marked
from gpusim.diagnostics import Finding, Label
from gpusim.machine.batch import Batch
from gpusim.machine.decode import Op
from gpusim.machine.instructions import matrix
from gpusim.machine.instructions.mma_operands import matrix_of
from gpusim.machine.job import Job
from gpusim.machine.lanes import NONE, first_lane, lane_of, pack, to_lanes
from gpusim.machine.memory import Access
from gpusim.machine.observer import Step
from gpusim.machine.program import Program
from gpusim.numerics.formats import FORMAT_OF, Array, DType, bits, is_nan, magnitude_bits
from gpusim.ptx.effects import Operation
from gpusim.ptx.ir import Immediate

_PARTIAL_FUNCTION = re.compile(r"\b(log(?:2|10|1p)?|pow|exp(?:2|10|m1)?|asin|acosh?|atanh|[lt]?gamma|fmod)f?\s*\(|\*\*")
_NAMES_THE_CONSTANT = re.compile("inf|nan", re.IGNORECASE)


@once_per_program
def result_types(program: Program) -> dict[Op, DType]:
    """The instructions that can make an infinity or a NaN, each with the type of the numbers that it gives."""
    types = {}
    for op in program.ops:
        if op.effects.operation is Operation.MMA:
            types[op] = matrix.element_dtype(op.form, "d")
        elif op.effects.rounds_to:
            types[op] = op.effects.rounds_to.dtype
    return {op: dtype for op, dtype in types.items() if dtype in FORMAT_OF}


@once_per_program
def special_cases(program: Program) -> dict[Op, tuple[int, DType]]:
    """Where a maths function answers with a constant, as log(0) does with -inf: that operand, and its type.

    The function is inlined, so only the source line can tell its constants from the user's own.
    """
    found = {}
    for routine in program.routines.values():
        for op in routine.ops:
            if op.effects.operation not in (Operation.MOVE, Operation.SELECT):
                continue
            for index, (operand, (slot, dtype)) in enumerate(zip(op.instruction.operands[1:], op.sources)):
                if not isinstance(operand, Immediate) or not (operand.float_bytes or dtype.kind == "f"):
                    continue
                dtype, text = np.dtype(f"f{max(dtype.itemsize, 2)}"), op.instruction.place.text
                is_special = not _all_finite(routine.initial[slot], dtype)
                if is_special and _PARTIAL_FUNCTION.search(text) and not _NAMES_THE_CONSTANT.search(text):
                    found[op] = index, dtype
    return found


def _all_finite(register: Array, dtype: DType) -> bool:
    numbers = register if register.dtype == dtype else pack([register], dtype)
    if dtype.itemsize > 2:
        return bool(np.isfinite(numbers).all())
    return bool(magnitude_bits(numbers).max() < FORMAT_OF[dtype].infinity_bits)  # NumPy is slow at halves.


def _not_finite(numbers: Array) -> Array:
    """`numbers` is (blocks, threads, items). Returns the lanes that have an infinity or a NaN."""
    return np.asarray((magnitude_bits(numbers) >= FORMAT_OF[numbers.dtype].infinity_bits).any(axis=2))


class NotFinite(Hinter):
    """Gives `not-finite`, for the first such value that is stored to global memory."""

    def __init__(self, job: Job, launch_number: int) -> None:
        super().__init__(job, launch_number)
        self._types = result_types(job.program)
        self._special_cases = dict(special_cases(job.program))
        self._marks: dict[Batch, Marks] = defaultdict(Marks)
        self._numbers: dict[Op, int] = {}
        self._origins: list[Origin] = []
        self._overflows: set[Origin] = set()
        self._hint: Finding | None = None

    @staticmethod
    def applies_to(job: Job) -> bool:
        return bool(result_types(job.program))

    def hints(self) -> Iterator[Finding]:
        if self._hint:
            yield self._hint

    def on_batch_end(self, batch: Batch) -> None:
        self._marks.pop(batch, None)

    def on_step(self, step: Step) -> None:
        dtype = self._types.get(step.op)
        if self._special_cases and any(map(_loads_not_finite, step.accesses)):
            self._special_cases.clear()  # From here on, they may only be passing on what the kernel was given.
        if (dtype is None and not self._origins and step.op not in self._special_cases) or self._hint:
            return
        marks = self._marks[step.batch]
        if step.op in self._special_cases:
            self._special_case(step, marks, *self._special_cases[step.op])
        elif dtype is not None and (not step.accesses or step.op.effects.operation is Operation.MMA):
            self._compute(step, marks, dtype)
        elif dtype is not None or marks.touch(step):
            self._move(step, marks)
        if marks.registers:
            marks.forget_dead(step)

    def _compute(self, step: Step, marks: Marks, dtype: DType) -> None:
        given = []
        for output in step.outputs:
            if _all_finite(output, dtype):
                given.append(UNMARKED)
                continue
            numbers, inherited = pack([output], dtype), marks.carried(step)
            arising = _arising(step, numbers) & step.mask & (inherited == 0)
            if arising.any():
                inherited = np.where(arising, self._number(step, numbers, arising), inherited)
            given.append(inherited * _not_finite(numbers))
        for slot, mark in zip(step.op.targets, given):
            marks.give(step, slot, mark)

    def _special_case(self, step: Step, marks: Marks, constant: int, dtype: DType) -> None:
        carried, result = marks.carried(step), step.outputs[0]
        if (chosen := (bits(result) == bits(step.inputs[constant])) & step.mask).any():
            earlier = marks.of_any(step, range(len(step.inputs)))
            carried = np.where(chosen, self._number(step, pack([result], dtype), chosen), carried)
            carried = np.where(chosen & (earlier > 0), earlier, carried)
        marks.give(step, step.op.targets[0], carried)

    def _move(self, step: Step, marks: Marks) -> None:
        for access in step.accesses:
            if access.kind != "load" and access.region.space == "global":
                self._check_store(step, access, marks.stored(step))
        carried = marks.carried(step)
        for slot, output in zip(step.op.targets, step.outputs):
            mark = carried
            if output.dtype in FORMAT_OF and not step.accesses:
                mark = carried * _not_finite(output[..., None])
            elif output.dtype == bool or step.op.effects.operation is Operation.CVT:
                mark = UNMARKED
            marks.give(step, slot, mark)

    def _number(self, step: Step, results: Array, lanes: Array) -> np.int16:
        """The mark for what arises at an instruction."""
        if step.op not in self._numbers:
            row, thread = first_lane(lanes)
            result = next(x for x in lane_of(results, row, thread) if not np.isfinite(x))
            text, is_overflow = _describe(step, [lane_of(x, row, thread)[()] for x in step.inputs], result)
            self._origins.append(Origin(step.op.instruction.place, text, step.batch.blocks[row], thread))
            self._overflows.update(self._origins[-1:] if is_overflow else ())
            self._numbers[step.op] = len(self._origins)
        return np.int16(self._numbers[step.op])

    def _check_store(self, step: Step, access: Access, stored: Array) -> None:
        if access.values is None:
            return
        dtype = access.region.views[0].dtype
        dtype = self._types.get(step.op, np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype)
        if dtype not in FORMAT_OF:
            dtype = step.inputs[-1].dtype
        if dtype not in FORMAT_OF or access.size < dtype.itemsize:
            return
        numbers = access.values.view(dtype)
        if access.kind == "atomic":
            added = pack([step.inputs[-1]], dtype)
            before, numbers = numbers, numbers + added
            if stored is UNMARKED and _all_finite(numbers, dtype):
                return
            if (arising := _not_finite(numbers) & ~_not_finite(before) & ~_not_finite(added) & access.mask).any():
                stored = np.where(arising, self._number(step, numbers, arising), stored)
        if found := first_marked(stored, access.mask & _not_finite(numbers)):
            mark, row, thread = found
            item = int(np.argmin(np.isfinite(lane_of(numbers, row, thread))))
            element = access.region.element(int(lane_of(access.offset, row, thread)) + item * dtype.itemsize)
            self._hint = self._report(self._origins[mark - 1], element, lane_of(numbers, row, thread)[item])

    def _report(self, origin: Origin, element: str, value: np.floating) -> Finding:
        message = f"`{element}` is given {'a NaN' if np.isnan(value) else 'an infinity'}, which arises on this line"
        label = Label(origin.place, origin.text)
        note = f"it first happens in {self.job.geometry.who(origin.block, origin.thread)}"
        quoted = f'"{element}"'
        remedy = "use a wider type, rescale, or guard" if origin in self._overflows else "check its operands, or guard"
        help = f"{remedy} this case; {self.command('why', quoted)} shows the steps"
        return Finding("not-finite", message, (label,), (note,), help, origin.block, origin.thread, is_hint=True)


def _loads_not_finite(access: Access) -> bool:
    dtype, values = access.region.views[0].dtype, access.values
    if access.kind != "load" or access.region.space != "global" or values is None or dtype not in FORMAT_OF:
        return False
    return access.size >= dtype.itemsize and bool((_not_finite(values.view(dtype)) & access.mask).any())


def _operands(step: Step) -> Iterator[Array]:
    """The floating-point operands, each as (blocks, threads, items)."""
    op = step.op
    if op.effects.operation is Operation.MMA:
        for name in "abc":
            numbers = matrix_of(step, step.batch.geometry, name).astype(np.float64)
            yield to_lanes(np.abs(numbers).max(axis=(0, 1)))[..., None]  # The largest is a NaN if any is.
        return
    for value in step.inputs:
        dtype = value.dtype
        if op.effects.packed and op.effects.rounds_to and dtype not in FORMAT_OF:
            dtype = op.effects.rounds_to.dtype
        if dtype in FORMAT_OF:
            yield pack([value], dtype)


def _arising(step: Step, results: Array) -> Array:
    """The lanes where a NaN comes from operands that have none, or an infinity from finite ones."""
    operands = list(_operands(step))
    had_nan = reduce(np.logical_or, (is_nan(x).any(axis=2) for x in operands), NONE)
    had_either = reduce(np.logical_or, map(_not_finite, operands), NONE)
    if step.op.effects.is_collective:
        had_nan, had_either = across_warp(step.batch, had_nan), across_warp(step.batch, had_either)
    return np.asarray((is_nan(results).any(axis=2) & ~had_nan) | (_not_finite(results) & ~had_either))


def _describe(step: Step, operands: list[Any], result: np.floating) -> tuple[str, bool]:
    """What happened, and whether that is an overflow, which a wider type might avoid."""
    effects, fmt = step.op.effects, FORMAT_OF[result.dtype]
    formula = f"`{step.op.instruction.spelling}`"
    if effects.operation in (Operation.MOVE, Operation.SELECT):
        cause = "its argument is outside the range where it has a finite value"
        return f"a maths function gives {float(result)}: {cause}", False
    if effects.operation is Operation.CVT:
        formula = "converting " + " and ".join(f"{float(x):.6g}" for x in operands)
    elif effects.is_pure and not effects.packed:
        rounding = Rounding(effects.operation, tuple(operands), result)
        formula = rounding.formula(lambda x: f"{float(x):.6g}")
        if rounding.is_at_pole and np.isinf(result):
            return f"{formula} gives {float(result)}", False
    if np.isnan(result):
        return f"{formula} gives NaN", False
    return f"{formula} gives {float(result)}; {fmt.name} ends at {fmt.largest:.5g}", True
