"""Native code for one thread: its instructions, each with the screens that stand in for the checks."""

from __future__ import annotations

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any

from gpusim.machine.decode import Op
from gpusim.machine.instructions import atomic, movement
from gpusim.native.accesses import Accessor, Touch
from gpusim.native.code import BOOL, I32, I64, U64, Value, maximum, minimum
from gpusim.native.facts import access_size, displacement
from gpusim.native.forms import native_form
from gpusim.native.forms.integer import LOGIC
from gpusim.native.interface import FAILURE_BITS, AccessKey, Argument, Failure
from gpusim.native.registers import Registers, RegistersInVariables, flag_of
from gpusim.native.sections import Section, slots_read
from gpusim.ptx.effects import Control, Operation

if TYPE_CHECKING:
    from gpusim.native.translation import BlockCode

SIGNATURE_FACTOR = 0x9E3779B97F4A7C15
_ATOMICS = {"add": Value.__add__, "min": minimum, "max": maximum, **LOGIC}


class ThreadCode:
    """Emits what one thread does at `op`."""

    def __init__(self, block: BlockCode, thread: Value, period: Value, registers: Registers, op: Op) -> None:
        """`period` counts the barriers that its block has passed."""
        self.block, self.thread, self.registers, self.op = block, thread, registers, op
        self.code, self.translation, self._flagged = block.code, block.translation, block.layout.flagged
        self.accessor = Accessor(self.translation.screens, block.row, thread, period, self.fail_if)

    def fail_if(self, condition: Value, failure: Failure | Value) -> None:
        self.code.finish_if(condition, failure | self.op.index << FAILURE_BITS)

    def source(self, index: int) -> Value:
        slot, dtype = self.op.sources[index]
        if self.op.effects.operation is not Operation.MOVE:
            self.require_assigned(slot)
        value = self.registers.read(slot, dtype)
        if (self.op, index) in self.translation.hints.signed_sources:
            self.sign(value)
        return value

    def operands(self) -> list[Any]:
        inputs: list[Any] = [self.source(index) for index in range(len(self.op.sources))]
        return self.op.arguments(inputs)

    def require_assigned(self, slot: int) -> None:
        if slot in self._flagged:
            self.fail_if(self.registers.read(flag_of(slot), BOOL), Failure.UNDEFINED)

    def sign(self, value: Value) -> None:
        """Mix a value into the block's signature."""
        at = self.block.argument(Argument.SIGNATURES) + self.block.row * 8
        at.store((at.load(U64).rotated_right(29) + value.astype(U64) + 1) * SIGNATURE_FACTOR)

    def write(self, results: list[Value]) -> None:
        op, registers = self.op, self.registers
        is_move = op.effects.operation is Operation.MOVE
        copied = [registers.read(flag_of(slot), BOOL) for slot, _ in op.sources if is_move and slot in self._flagged]
        is_unassigned = reduce(or_, copied, self.code.constant(bool(op.instruction.undefined), BOOL))
        for slot, value in zip(op.targets, results):
            registers.write(slot, widened_result(op, value))
            if slot in self._flagged:
                registers.write(flag_of(slot), is_unassigned)

    def locate(self, kind: str, size: int) -> tuple[Touch, Value, Value]:
        """Check the instruction's access, and return it with its address on the device and on the host."""
        op, translation, block = self.op, self.translation, self.block
        for index_slot, extent_slot in op.axes:
            index, extent = (self.registers.read(slot, I64) for slot in (index_slot, extent_slot))
            self.fail_if(index.bits >= maximum(extent, 0), Failure.FAULT)
        address = self.source(op.address_sources[0]) + displacement(op)
        key = AccessKey(op.effects.space, kind, size)
        touch = Touch.of(op, key, translation.hints.floats.get(op), op in translation.flag_stores)
        if op not in translation.facts.shared_array_of:
            return touch, address, self.accessor.through_window(touch, address, block.site(op))
        array, nbytes = translation.facts.shared_array_of[op]
        pointers = block.shared_arrays[array]
        extent_in_bytes = block.argument(Argument.SHARED_BYTES) if nbytes is None else nbytes
        return touch, address, self.accessor.in_shared_array(touch, address, array, extent_in_bytes, pointers)


class SectionCode(ThreadCode):
    """Emits one thread's run of a section."""

    def __init__(self, block: BlockCode, thread: Value, period: Value, section: Section) -> None:
        self._section, layout = section, block.layout
        slots = layout.with_flags(slots_read(section.ops) | section.written)
        self._variables = RegistersInVariables(block, thread, slots)
        super().__init__(block, thread, period, self._variables, block.routine.ops[section.entry])
        for slot in layout.live(slots, block.routine.live[section.entry]):
            self._variables.variables[slot].set(self.registers.load(slot))

    def run(self) -> None:
        code, section, layout = self.code, self._section, self.block.layout
        targets = {section.entry, *(pc for op in section.ops for pc in op.branch_targets)}
        self._labels = {op.index: code.new_label() for op in section.ops if op.index in targets}
        inside = {op.index for op in section.ops}
        self._stops = {pc: code.new_label() for pc in section.stops}
        code.jump(self._labels[section.entry])
        code.place(code.new_label())
        for self.op in section.ops:
            if self.op.index in self._labels:
                code.jump(self._labels[self.op.index])
                code.place(self._labels[self.op.index])
            self._guarded()
            following = self.op.index + 1
            if following in section.stops and following not in inside:
                self._go_to(following)
        code.jump(done := code.new_label())
        for pc, label in self._stops.items():
            code.place(label)
            for slot in layout.live(layout.with_flags(section.written), self.translation.sections.live[pc]):
                self.registers.store(slot, self._variables.variables[slot].get())
            self.block.stop(self.thread, pc)
            code.jump(done)
        code.place(done)

    def fail_if(self, condition: Value, failure: Failure | Value) -> None:
        if failure is Failure.FAULT and self.op is self.translation.faulting:
            self.code.jump_if(condition, self._stops[self.translation.sections.faulted], rarely=True)
        else:
            super().fail_if(condition, failure)

    def _go_to(self, pc: int) -> None:
        self.code.jump(self._labels.get(pc) or self._stops[pc])
        self.code.place(self.code.new_label())

    def _guarded(self) -> None:
        op = self.op
        if op.guard is None:
            self._instruction()
            return
        assert op.instruction.guard
        self.require_assigned(op.guard)
        guard = self.registers.read(op.guard, BOOL)
        if op in self.translation.hints.signed_guards:
            self.sign(guard)
        with self.code.when(~guard if op.instruction.guard.negated else guard):
            self._instruction()

    def _instruction(self) -> None:
        op = self.op
        if op.effects.control is Control.BRANCH:
            [target] = op.branch_targets
            if target <= op.index:
                self.block.spend_fuel(1, op.index, self.thread)
            self._go_to(target)
        elif op.effects.control is not Control.NEXT:
            self._go_to(self.translation.sections.exit)
        elif op.function is movement.ld:
            self._load()
        elif op.function is movement.st:
            self._store()
        elif op.function is atomic.atom:
            self._atomic()
        elif not op.effects.is_fence:
            self._compute()

    def _compute(self) -> None:
        op, form = self.op, native_form(self.op)
        assert form
        operands = self.operands()
        is_arithmetic = op.effects.rounds_to is not None and op.effects.operation is not Operation.CVT
        self.code.settles_nans = not (is_arithmetic and self.translation.facts.showing_nans.isdisjoint(op.targets))
        results = form(*operands)
        self.code.settles_nans = True
        if op in self.translation.hints.overflowing:
            self.fail_if(self._wraps(operands, results), Failure.OVERFLOW)
        self.write(results if isinstance(results, list) else [results])

    def _wraps(self, operands: list[Value], result: Value) -> Value:
        if (operation := self.op.effects.operation) in (Operation.ADD, Operation.SUB, Operation.MUL):
            return operands[0].overflows(operation, operands[1])  # The processor has a flag for these.
        return exact_result(self.op, operands) != result.view(I32)

    def _load(self) -> None:
        op, dtype = self.op, self.op.form.dtype
        is_parameter = op in self.translation.facts.parameter_of
        if is_parameter:
            host = self.block.argument(Argument.PARAMETERS) + self.translation.facts.parameter_of[op]
        else:
            *_, host = self.locate("load", access_size(op))
        self.write([(host + item * dtype.itemsize).load(dtype, is_parameter) for item in range(len(op.targets))])

    def _store(self) -> None:
        values = [self.source(index) for index in self.op.sources_of("b")]
        touch, address, host = self.locate("store", access_size(self.op))
        for item, value in enumerate(values):
            (host + item * value.dtype.itemsize).store(value)
        self.accessor.screen_stored(touch, address, host, self.block.site(self.op))

    def _atomic(self) -> None:
        [operand] = map(self.source, self.op.sources_of("b"))
        touch, address, host = self.locate("atomic", access_size(self.op))
        host.store(_ATOMICS[self.op.form["OP"]](host.load(operand.dtype), operand))
        self.accessor.screen_stored(touch, address, host, self.block.site(self.op))


def widened_result(op: Op, value: Value) -> Value:
    """A result, extended for a register that is wider than the instruction's type."""
    return (value if value.dtype.kind == "i" else value.bits).astype(op.widen) if op.widen else value


def exact_result(op: Op, operands: list[Value]) -> Value:
    """What some arithmetic on int32 gives in 64 bits, where it cannot overflow."""
    a, b, *addend = (operand.view(I32).astype(I64) for operand in operands)
    if op.effects.operation is Operation.SHL:
        return a << (b & 31)
    if op.effects.operation in (Operation.ADD, Operation.SUB):
        return a + b if op.effects.operation is Operation.ADD else a - b
    return a * b + addend[0] if addend else a * b
