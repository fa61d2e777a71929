"""Giving a debug build's functions their local variables back.

The compiler packs a function's arrays into one stack frame, so an overrun of one lands in the next. Here each becomes
an array of its own, with its own bounds. Registers are named after the variables that they hold.
"""

from __future__ import annotations

import re
from dataclasses import replace

from gpusim.diagnostics import Place
from gpusim.ptx.debug_assignments import AssignmentFinder
from gpusim.ptx.debug_scopes import LocalVariable, Scope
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

FRAME = "__local_depot"
_GENERIC, _LOCAL = "%SP", "%SPL"
"""The registers that hold the frame's address, as a generic address and as one in local memory."""


def restore_locals(function: Function, scope: Scope, effects_of: EffectsOf) -> None:
    variables = scope.all_variables()
    in_frame = [variable for variable in variables if variable.symbol.startswith(FRAME) and variable.type.nbytes]
    alone = [v for v in in_frame if not any(other is not v and _overlap(v, other) for other in in_frame)]
    if alone:
        _split_frame(function, alone, effects_of)
    # The parser gives a label inside braces a suffix, which DWARF knows nothing of.
    labels = {re.sub(r"(?<=\d)\$\d+$", "", name): index for name, index in function.labels.items()}
    for each in scope.walk():
        each.span = range(labels.get(each.labels[0], 0), labels.get(each.labels[1], 0))
    function.scope = scope
    _place_inlined_code(function.body, list(function.body), scope, None)
    AssignmentFinder(function, labels, effects_of).fill(scope)
    _place_arguments(function, scope, effects_of)
    _name_registers(function, variables, effects_of)


def _frame_bytes(variable: LocalVariable) -> range:
    return range(variable.offset, variable.offset + variable.type.nbytes)


def _overlap(one: LocalVariable, other: LocalVariable) -> bool:
    return one.offset in _frame_bytes(other) or other.offset in _frame_bytes(one)


def _place_inlined_code(body: list[Instruction], written: list[Instruction], scope: Scope, call: Place | None) -> None:
    """An inlined function's lines get their caller, and a library's code goes on the line that called it.

    `written` has the instructions as they were parsed. `call` is the user's call that `scope` lies in.
    """
    for child in scope.children:
        inner = replace(child.called_at, caller=call) if child.called_at else call
        for index in child.span if child.function and inner else ():
            place = replace(written[index].place, caller=inner) if child.is_users else inner
            body[index] = replace(written[index], place=place or written[index].place)
        _place_inlined_code(body, written, child, inner)


def _place_arguments(function: Function, outermost: Scope, effects_of: EffectsOf) -> None:
    """The code that hands an inlined function its arguments has no line of its own, so it seems to end the line before.

    That line may never even have run. The code goes on the line of the call.
    """
    body, starts = function.body, {function.labels[name] for name in function.labels if "BB" in name}
    for scope in (each for each in outermost.walk() if each.called_at and each.span):
        arguments = {index for variable in scope.variables for index in variable.assignments}
        index = scope.span.start - 1
        before = body[index].place
        while scope.called_at and before.line != scope.called_at.line and body[index].place == before:
            effects, address = effects_of(body[index]), body[index].operands[:1]
            is_temporary = bool(effects.stores_to) and registers_in(address) == [_GENERIC]
            is_jump_in = index == scope.span.start - 1
            if not (is_jump_in or is_temporary or effects.is_pure) or index in outermost.assigning - arguments:
                break
            call = body[scope.span.start].place
            body[index] = replace(body[index], place=(call.caller if scope.is_users else call) or before)
            if index in starts:
                break
            index -= 1


def _name_registers(function: Function, variables: list[LocalVariable], effects_of: EffectsOf) -> None:
    """DWARF does not list the register that stands for a variable with no value yet. A `mov` leads from it to one."""
    names = function.source_names
    for variable in variables:
        for register in (*(each.holder for each in variable.ranges), *variable.assignments.values()):
            if isinstance(register, str) and register in function.registers:
                type = variable.type.scalar or function.registers[register]
                names.setdefault(register, SourceName(variable.name, type))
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
    frame = next(variable for name, variable in function.variables.items() if name.startswith(FRAME))
    prologue = []
    for variable in variables:
        offset, type = variable.offset, variable.type.declared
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
    for variable in variables:
        variable.symbol, variable.offset = f"{frame.name}_{variable.offset}", 0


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
        start = next((v.offset for v in variables if offset in _frame_bytes(v)), None)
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
