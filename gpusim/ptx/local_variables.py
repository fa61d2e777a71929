"""Giving a debug build's functions their local variables back.

The compiler packs a function's arrays into one stack frame, so an overrun of one lands in the next. Here each becomes
an array of its own, with its own bounds. Registers are named after the variables that they hold.
"""

from __future__ import annotations

from dataclasses import replace

from gpusim.ptx.debug_info import LocalVariable
from gpusim.ptx.effects import EffectsOf, Operation
from gpusim.ptx.ir import (
    Address,
    Function,
    Immediate,
    Instruction,
    Operand,
    Register,
    SourceName,
    Symbol,
    Variable,
    registers_in,
)

_FRAME = "__local_depot"
_GENERIC, _LOCAL = "%SP", "%SPL"
"""The registers that hold the frame's address, as a generic address and as one in local memory."""


def restore_locals(function: Function, variables: list[LocalVariable], effects_of: EffectsOf) -> None:
    _name_registers(function, variables, effects_of)
    in_frame = [variable for variable in variables if variable.frame_bytes]
    alone = [v for v in in_frame if not any(other is not v and _overlap(v, other) for other in in_frame)]
    if alone:
        _split_frame(function, alone, effects_of)


def _overlap(one: LocalVariable, other: LocalVariable) -> bool:
    return one.frame_bytes.start in other.frame_bytes or other.frame_bytes.start in one.frame_bytes


def _name_registers(function: Function, variables: list[LocalVariable], effects_of: EffectsOf) -> None:
    """DWARF does not list the register that stands for a variable with no value yet. A `mov` leads from it to one."""
    names = function.source_names
    for variable in variables:
        for register in variable.registers:
            if register in function.registers:
                names.setdefault(register, SourceName(variable.name, function.registers[register]))
    moves = [registers_in(each.operands) for each in function.body if effects_of(each).operation is Operation.MOVE]
    moves = [move for move in moves if len(move) == 2]
    while more := {source: names[target] for target, source in moves if target in names and source not in names}:
        names |= more


def _split_frame(function: Function, variables: list[LocalVariable], effects_of: EffectsOf) -> None:
    """Temporaries stay in the frame. A function that uses its frame in an unknown way is left as it is."""
    start, rest = function.body[:2], function.body[2:]
    if [registers_in(instruction.operands) for instruction in start] != [[_LOCAL], [_GENERIC, _LOCAL]]:
        return
    if not all(_only_adds_constants(instruction, effects_of) for instruction in rest):
        return
    frame = next(variable for name, variable in function.variables.items() if name.startswith(_FRAME))
    prologue = []
    for variable in variables:
        offset, type = variable.frame_bytes.start, variable.type
        name, generic, local = (
            f"{frame.name}_{offset}",
            Register(f"{_GENERIC}_{offset}"),
            Register(f"{_LOCAL}_{offset}"),
        )
        function.variables[name] = Variable(name, "local", "b8", (type.nbytes,), frame.place, frame.align)
        layout = ("u64", ()) if type.is_pointer else (type.element, type.shape)
        function.source_names[name] = SourceName(variable.name, *layout)
        function.registers |= {generic.name: "b64", local.name: "b64"}
        prologue += [replace(start[0], operands=(local, Symbol(name))), replace(start[1], operands=(generic, local))]
    function.body = [*start, *prologue, *(_rebased(instruction, variables) for instruction in rest)]
    function.labels = {name: at + len(prologue) if at >= len(start) else at for name, at in function.labels.items()}


def _is_frame(operand: Operand) -> bool:
    return isinstance(operand, Register) and operand.name in (_GENERIC, _LOCAL)


def _only_adds_constants(instruction: Instruction, effects_of: EffectsOf) -> bool:
    """Whether it uses the frame only as `[%SP+8]`, as `add d, %SP, 8`, or not at all."""
    operands = instruction.operands
    if not any(map(_is_frame, operands)):
        return True
    return effects_of(instruction).operation is Operation.ADD and isinstance(operands[-1], Immediate)


def _rebased(instruction: Instruction, variables: list[LocalVariable]) -> Instruction:
    """The instruction, counting from the start of a variable where it counted from the start of the frame."""

    def rebase(base: Register, offset: int) -> tuple[Register, int]:
        start = next((v.frame_bytes.start for v in variables if offset in v.frame_bytes), None)
        return (base, offset) if start is None else (Register(f"{base.name}_{start}"), offset - start)

    operands = list(instruction.operands)
    for index, operand in enumerate(instruction.operands):
        match operand, operands[-1]:
            case Address(Register() as base, offset), _ if _is_frame(base):
                operands[index] = Address(*rebase(base, offset))
            case Register() as base, Immediate(int(offset)) if _is_frame(base):
                operands[index], offset = rebase(base, offset)
                operands[-1] = Immediate(offset)
    return replace(instruction, operands=tuple(operands))
