"""Each instruction is decoded once: matched to its meaning, with every operand given a slot in the register file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpusim.diagnostics import CompileError, did_you_mean
from gpusim.machine.instruction_set import definition_of
from gpusim.machine.instructions import NOT_MODELLED
from gpusim.machine.syntax import TABLE, Form, Location, OperandSpec, Syntax
from gpusim.numerics.formats import SIGNED, UNSIGNED, Array, DType
from gpusim.ptx.effects import Control, Effects, Operation
from gpusim.ptx.initialisers import constant
from gpusim.ptx.ir import Address, Function, Group, Immediate, Instruction, Operand, Register, Symbol
from gpusim.ptx.types import DTYPES, size_of

_ZERO = np.zeros((1, 1), np.uint32)
_CONVERSIONS = (Operation.RESIZE, Operation.CVT)
_NO_VALUE = ("label", "clock")
"""Operands that name something, and have no value to fetch."""


class SourceSlot(NamedTuple):
    """Where one of an instruction's inputs is, and the type that it is read as."""

    slot: int
    dtype: DType


class OperandShape(NamedTuple):
    """How an operand's inputs reach the instruction's function: as a list, as an address, negated, or as they are."""

    length: int = 0
    displacement: int | None = None
    negated: bool = False


_AS_IT_IS = OperandShape()


@dataclass(eq=False, slots=True)
class Op:
    """A decoded instruction: the function that executes it, and the slots of its operands in the register file."""

    index: int
    """Its position in its function."""
    instruction: Instruction
    form: Form
    effects: Effects
    function: Callable[..., Any]
    reschedules: bool
    """Whether its lanes may do anything else than go straight on: branch, wait or leave."""
    sources: list[SourceSlot] = field(default_factory=list)
    roles: list[str] = field(default_factory=list)
    """For each source, the name of its operand in the instruction's notation."""
    shapes: list[OperandShape] | None = None
    """None if each source is an argument of its own."""
    targets: list[int] = field(default_factory=list)
    """The slots that its results go to."""
    widen: DType | None = None
    """The type that results are extended to, if their register is wider."""
    guard: int | None = None
    branch_targets: list[int] = field(default_factory=list)
    axes: list[tuple[int, int]] = field(default_factory=list)
    """Slots of (index, extent) for each axis of a Python array."""
    dead: list[int] = field(default_factory=list)
    """Slots that are not read again."""

    def arguments(self, inputs: list[Array]) -> list[Any]:
        """The values of the sources, grouped into operands."""
        if self.shapes is None:
            return inputs
        arguments: list[Any] = []
        at = 0
        for length, displacement, negated in self.shapes:
            if length:
                arguments.append(inputs[at : at + length])
            elif displacement is not None:
                arguments.append(Location(inputs[at], displacement))
            else:
                arguments.append(~inputs[at] if negated else inputs[at])
            at += length or 1
        return arguments

    def sources_of(self, role: str) -> list[int]:
        return [index for index, name in enumerate(self.roles) if name == role]

    @property
    def address_sources(self) -> list[int]:
        effects = self.effects
        return [index for index, name in enumerate(self.roles) if name in (effects.loads_from, effects.stores_to)]


class Decoder:
    """Decodes one function. Registers take the first slots; constants and symbols take those after."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.slots = {name: slot for slot, name in enumerate(function.registers)}
        self.initial: list[Array] = [_ZERO] * len(self.slots)
        self.symbols: dict[Symbol, tuple[int, Instruction]] = {}
        """Slots that are filled when the function is entered, each with its first use."""
        self._constants: dict[tuple[DType, bytes], int] = {}
        self._discard = self._new_slot(_ZERO)

    def _new_slot(self, value: Array) -> int:
        self.initial.append(value)
        return len(self.initial) - 1

    def decode(self, index: int, instruction: Instruction) -> Op:
        if (definition := definition_of(instruction)) is None:
            raise _unsupported(instruction)
        syntax, form, effects = definition
        if any(type(operand) is Register and (operand.part or operand.minus) for operand in instruction.operands):
            form = _with_parts(instruction, form)
        function = partial(syntax.function, form) if effects.is_pure else syntax.function
        reschedules = effects.control is not Control.NEXT or effects.is_collective
        op = Op(index, instruction, form, effects, function, reschedules)
        if effects.control is Control.CALL:
            self._call(op)
        else:
            self._operands(op, syntax)
        if instruction.guard:
            op.guard = self.slots[instruction.guard.name]
        if subscript := instruction.subscript:
            pairs = zip(subscript.indices, subscript.extents)
            op.axes = [(self._slot(op, at, SIGNED[8]), self._slot(op, extent, SIGNED[8])) for at, extent in pairs]
        return op

    def _operands(self, op: Op, syntax: Syntax) -> None:
        operands = [part for operand in op.instruction.operands for part in _parts(operand)]
        needed = sum(not spec.optional for spec in syntax.operands)
        if not needed <= len(operands) <= len(syntax.operands):
            names = ", ".join(spec.name for spec in syntax.operands) or "no operands"
            raise _malformed(op, f"has {len(operands)} operands, but takes {names}")
        try:
            lengths = syntax.lengths(op.form) if syntax.lengths else {}
        except ValueError as error:
            raise _unsupported(op.instruction, str(error)) from None

        optional_given = [spec for spec in syntax.operands if spec.optional][: len(operands) - needed]
        specs = [spec for spec in syntax.operands if not spec.optional or spec in optional_given]
        shapes = []
        for spec, operand in zip(specs, operands):
            if op.effects.has_result and spec is specs[0]:
                self._results(op, spec, operand, lengths)
                if op.effects.accumulates:
                    shapes.append(self._source(op, spec._replace(name="c"), operand, lengths))
            elif spec.name not in _NO_VALUE:
                shapes.append(self._source(op, spec, operand, lengths))
        if any(shape != _AS_IT_IS for shape in shapes):
            op.shapes = shapes

    def _dtype(self, op: Op, spec: OperandSpec, parts: int = 1) -> DType:
        if spec.type == "wide":
            return np.dtype(f"{op.form.dtype.kind}{2 * op.form.dtype.itemsize}")
        if spec.type == "b128":  # The parser has split each such register in two.
            if parts not in (2, 4):
                raise _malformed(op, f"needs a .b128 register, or its parts in braces, as operand {spec.name}")
            return UNSIGNED[16 // parts]
        dtype = DTYPES[op.form.get(spec.type, spec.type)]
        if op.effects.operation is not Operation.MOVE or parts == 1:
            return dtype
        if parts not in (2, 4) or dtype.itemsize < parts:
            raise _malformed(op, f"cannot be split into {parts} parts")
        return UNSIGNED[dtype.itemsize // parts]

    def _items(self, op: Op, spec: OperandSpec, operand: Operand, lengths: dict[str, int]) -> tuple[Operand, ...]:
        items = operand.items if isinstance(operand, Group) and operand.style == "{" else (operand,)
        length = lengths.get(spec.name, max(len(items), 1)) if spec.is_vector else 1
        if len(items) != length:
            raise _malformed(op, f"needs {length} in operand {spec.name}, but has {len(items)}")
        return items

    def _results(self, op: Op, spec: OperandSpec, operand: Operand, lengths: dict[str, int]) -> None:
        if isinstance(operand, Group) and operand.style == "|" and "|" in spec.name:
            typed = list(zip(operand.items, (self._dtype(op, spec), DTYPES["pred"])))
        else:
            items = self._items(op, spec, operand, lengths)
            typed = [(item, self._dtype(op, spec, len(items))) for item in items]
        for item, dtype in typed:
            if isinstance(item, Symbol) and item.name == "_":
                op.targets.append(self._discard)
            elif isinstance(item, Register):
                op.targets.append(self._slot(op, item, dtype, any_size=False))
                if (size := size_of(self.function.registers[item.name])) > dtype.itemsize:
                    op.widen = (SIGNED if dtype.kind == "i" else UNSIGNED)[size]
            else:
                raise _malformed(op, "needs a declared register for its result")

    def _source(self, op: Op, spec: OperandSpec, operand: Operand, lengths: dict[str, int]) -> OperandShape:
        if spec.is_address:
            if not isinstance(operand, Address):
                raise _malformed(op, f"needs an address in brackets as operand {spec.name}")
            if abs(operand.offset) >= 2**32:
                raise _malformed(op, "has an offset beyond 32 bits")
            self._add_source(op, spec.name, operand.base, SIGNED[8], any_size=True)
            return OperandShape(displacement=operand.offset)
        items = self._items(op, spec, operand, lengths)
        for item in items:
            dtype = self._dtype(op, spec, len(items))
            if spec.name == "source_size" and isinstance(item, Register):  # `cp.async` takes a predicate there too
                dtype = DTYPES["pred"] if self.function.registers[item.name] == "pred" else dtype
            self._add_source(op, spec.name, item, dtype)
        return OperandShape(
            len(items) if spec.is_vector else 0, negated=isinstance(operand, Register) and operand.negated
        )

    def _add_source(self, op: Op, role: str, operand: Operand, dtype: DType, any_size: bool = False) -> None:
        op.sources.append(SourceSlot(self._slot(op, operand, dtype, any_size), dtype))
        op.roles.append(role)

    def _slot(self, op: Op, operand: Operand, dtype: DType, any_size: bool = True) -> int:
        match operand:
            case Register(name):
                type = self.function.registers[name]
                size = size_of(type)
                may_be_wider = size > dtype.itemsize and (
                    op.effects.operation in _CONVERSIONS or op.effects.touches_memory
                )
                fits = size == dtype.itemsize or may_be_wider
                if (type == "pred") != (dtype.kind == "b") or not (fits or any_size):
                    raise _malformed(op, f"cannot use `{name}`, which is a .{type} register")
                return self.slots[name]
            case Immediate():
                value = constant(operand, dtype)
                if (key := (dtype, value.tobytes())) not in self._constants:
                    self._constants[key] = self._new_slot(value)
                return self._constants[key]
            case Symbol():
                if operand not in self.symbols:
                    self.symbols[operand] = (self._new_slot(_ZERO), op.instruction)
                return self.symbols[operand][0]
        raise _malformed(op, "needs a register, a number or a name here")

    def _call(self, op: Op) -> None:
        """call (results), function, (arguments). Parameters in memory are passed by address, results included."""
        operands = list(op.instruction.operands)
        results = operands.pop(0) if operands and isinstance(operands[0], Group) else Group(())
        if not operands:
            raise _malformed(op, "names no function")
        arguments = operands[1] if operands[1:] and isinstance(operands[1], Group) else Group(())
        self._add_source(op, "function", operands[0], SIGNED[8], any_size=True)
        for role, group in (("argument", arguments), ("result", results)):
            for item in group.items if isinstance(group, Group) else ():
                type = self.function.registers[item.name] if isinstance(item, Register) else "s64"
                self._add_source(op, role, item, DTYPES[type])


def _parts(operand: Operand) -> tuple[Operand, ...]:
    """`[a, {x, y}]` counts as two operands, `[a]` and `{x, y}`."""
    if not isinstance(operand, Group) or operand.style != "[":
        return (operand,)
    base, *others = operand.items
    assert isinstance(base, Register | Symbol | Immediate)
    return Address(base), *others


def _with_parts(instruction: Instruction, form: Form) -> Form:
    """A video instruction's operands have modifiers of their own. `-%r.b2` as operand a gives "a": "b2", and "-a"."""
    chosen = dict(form)
    for name, operand in zip("dabc", instruction.operands):
        if isinstance(operand, Register):
            chosen |= ({name: operand.part} if operand.part else {}) | ({f"-{name}": ""} if operand.minus else {})
    return Form(form.opcode, chosen)


def _malformed(op: Op, problem: str) -> CompileError:
    instruction = op.instruction
    help = "see this instruction in the PTX manual"
    return CompileError.at(instruction.place, f"`{instruction.spelling}` {problem}", help, "syntax")


def _unsupported(instruction: Instruction, reason: str = "") -> CompileError:
    known_remedy = next((text for key, text in NOT_MODELLED.items() if key in instruction.spelling), "")
    misspelling = "" if instruction.opcode in TABLE else did_you_mean(instruction.opcode, TABLE)
    last_resort = "docs/exactness.md lists what is; the kernel can still run on a real GPU"
    remedy = reason or known_remedy or misspelling or last_resort
    return CompileError.at(instruction.place, f"`{instruction.spelling}` is not modelled", remedy, "unsupported")
