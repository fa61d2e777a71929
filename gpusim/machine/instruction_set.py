"""Finding an instruction in the table, and asking what it declares."""

from functools import lru_cache
from typing import NamedTuple

from gpusim.machine import instructions  # noqa: F401 (importing it fills the table)
from gpusim.machine.special import CLOCKS
from gpusim.machine.syntax import TABLE, Form, Syntax
from gpusim.ptx.effects import Effects, ExecutionUnit
from gpusim.ptx.ir import Address, Group, Instruction, Symbol


class Definition(NamedTuple):
    syntax: Syntax
    form: Form
    effects: Effects


def definition_of(instruction: Instruction) -> Definition | None:
    """None for an instruction that is not modelled."""
    opcode, modifiers = instruction.opcode, instruction.modifiers
    if opcode in ("mov", "call", "wgmma"):
        modifiers = _variant(instruction) + modifiers
    elif opcode in ("ld", "ldu", "st") and modifiers[-1:] == ("b128",):  # The parser has split the register in two.
        modifiers = (*modifiers[:-1], "v2", "b64")
    return _look_up(opcode, modifiers, len(instruction.operands))


def _variant(instruction: Instruction) -> tuple[str, ...]:
    """Some instructions share a spelling and differ only in their operands. The table has that as a modifier."""
    match instruction.opcode, instruction.operands:
        case "mov", (Group(items), _) if len(items) > 1:
            return ("unpack", str(len(items)))
        case "mov", (_, Group(items)) if len(items) > 1:
            return ("pack",)
        case "mov", (_, Symbol(name)) if name in CLOCKS:
            return ("clock",)
        case "wgmma", (_, Group(), *_):
            return ("registers",)
        case "call", (Group(), *_):
            return ("returning",)
    return ()


@lru_cache(maxsize=4096)
def _look_up(opcode: str, modifiers: tuple[str, ...], operands: int) -> Definition | None:
    matches = [(syntax, form) for syntax in TABLE.get(opcode, ()) if (form := syntax.match(modifiers)) is not None]
    if not matches:
        return None
    syntax, form = next((match for match in matches if len(match[0].operands) >= operands), matches[0])
    return Definition(syntax, form, syntax.effects(form))


def effects_of(instruction: Instruction) -> Effects:
    """One that is not modelled gets a guess, so that its file can be read. The decoder refuses to run it."""
    if definition := definition_of(instruction):
        return definition.effects
    has_result = bool(instruction.operands) and not isinstance(instruction.operands[0], Address)
    return Effects(ExecutionUnit.INTEGER, has_result=has_result, uses_hidden_state=True)


def registers_read(instruction: Instruction) -> list[str]:
    return effects_of(instruction).registers_read(instruction)


def registers_written(instruction: Instruction) -> list[str]:
    return effects_of(instruction).registers_written(instruction)
