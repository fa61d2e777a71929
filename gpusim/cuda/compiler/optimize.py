"""Clean-up passes over the finished code, so that the PTX reads like the source.

Lowering leaves a copy for every assignment and phi node, and a jump at the end of every block. These passes remove the
needless ones. Registers named after the user's variables are kept even if nothing reads them: the stepper shows them.
"""

from collections import Counter
from dataclasses import replace
from typing import Any

from gpusim.machine.instruction_set import effects_of, registers_read, registers_written
from gpusim.ptx.ir import Address, Function, Group, Instruction, Operand, Register, Subscript, Symbol

CodeItem = Instruction | str
"""An instruction or a label."""
_PURE = {
    *("mov", "add", "sub", "mul", "mad", "fma", "div", "rem", "neg", "abs", "min", "max", "cvt", "cvta"),
    *("and", "or", "xor", "not", "shl", "shr", "setp", "selp"),
}
"""Instructions whose only effect is their result. Loads are not among them: they are counted, and can fault."""


def optimize(function: Function, code: list[CodeItem]) -> None:
    """Run the passes over `code`, and make the result the body of `function`."""
    user_registers = {*function.source_names, *(result.name for result in function.returns)}
    code = _remove_needless_jumps(code)
    code = _eliminate_dead_code(code, user_registers)
    code = _coalesce_registers(code, user_registers)
    code = _propagate_copies(code, user_registers)
    code = _eliminate_dead_code(code, user_registers)  # the copies that propagation left unread

    for item in code:
        if isinstance(item, str):
            function.labels[item] = len(function.body)
        else:
            function.body.append(item)
    used = {
        name for instruction in function.body for name in registers_read(instruction) + registers_written(instruction)
    }
    used |= {parameter.name for parameter in function.params + function.returns}
    function.registers = {name: type for name, type in function.registers.items() if name in used}


def _remove_needless_jumps(code: list[CodeItem]) -> list[CodeItem]:
    """Remove jumps to the next instruction, and then the labels that nothing jumps to."""
    kept: list[CodeItem] = []
    next_labels: set[Operand] = set()  # those between this item and the next instruction
    for item in reversed(code):
        if isinstance(item, str):
            next_labels.add(Symbol(item))
        elif item.opcode == "bra" and item.guard is None and item.operands[0] in next_labels:
            continue
        else:
            next_labels = set()
        kept.append(item)
    targets = {item.operands[0] for item in kept if isinstance(item, Instruction) and item.opcode == "bra"}
    return [item for item in reversed(kept) if isinstance(item, Instruction) or Symbol(item) in targets]


def _eliminate_dead_code(code: list[CodeItem], user_registers: set[str]) -> list[CodeItem]:
    """Mark and sweep: keep the instructions that have an effect, and every one that they depend on."""
    writers: dict[str, list[Instruction]] = {}
    worklist: list[Instruction] = []
    for item in code:
        if isinstance(item, Instruction):
            writes = registers_written(item)
            for name in writes:
                writers.setdefault(name, []).append(item)
            is_pure = item.opcode in _PURE or item.spelling.startswith("ld.param")
            sets_user_variable = not user_registers.isdisjoint(writes) and not item.undefined
            if sets_user_variable or not is_pure:
                worklist.append(item)
    live = set(worklist)
    while worklist:
        for name in registers_read(worklist.pop()):
            newly_live = [writer for writer in writers.pop(name, ()) if writer not in live]
            live.update(newly_live)
            worklist += newly_live
    return [item for item in code if isinstance(item, str) or item in live]


def _coalesce_registers(code: list[CodeItem], user_registers: set[str]) -> list[CodeItem]:
    """`add t, a, b; mov x, t` becomes `add x, a, b`, if `t` is a temporary that appears nowhere else."""
    instructions = [item for item in code if isinstance(item, Instruction)]
    mentions = Counter(
        name for instruction in instructions for name in registers_read(instruction) + registers_written(instruction)
    )
    kept: list[CodeItem] = []
    for item in code:
        copy = _as_copy(item)
        previous = kept[-1] if kept else None
        if copy and isinstance(previous, Instruction):
            target, source = copy
            computes_source = (
                effects_of(previous).has_result and previous.guard is None and previous.operands[0] == source
            )
            if computes_source and mentions[source.name] == 2 and source.name not in user_registers:
                kept[-1] = replace(previous, operands=(target, *previous.operands[1:]))
                continue
        kept.append(item)
    return kept


def _propagate_copies(code: list[CodeItem], user_registers: set[str]) -> list[CodeItem]:
    """After `mov t, x`, read `x` in place of the temporary `t`, until either is written or a label is reached."""
    kept: list[CodeItem] = []
    source_of: dict[str, str] = {}
    copies_of: dict[str, list[str]] = {}
    for item in code:
        if isinstance(item, str):
            source_of.clear()  # other paths join here, and they may not have made the copies
            kept.append(item)
            continue
        if any(name in source_of for name in registers_read(item)):
            item = _rename_reads(item, source_of)
        for name in registers_written(item):
            for stale in (name, *copies_of.pop(name, ())):
                source_of.pop(stale, None)
        if copy := _as_copy(item):
            target, source = copy
            if target.name not in user_registers and target != source:
                source_of[target.name] = source.name
                copies_of.setdefault(source.name, []).append(target.name)
        kept.append(item)
    return kept


def _as_copy(item: CodeItem) -> tuple[Register, Register] | None:
    """(target, source), if this is an unguarded move from one register to another."""
    if isinstance(item, Instruction) and item.opcode == "mov" and item.guard is None:
        target, source = item.operands
        if isinstance(target, Register) and isinstance(source, Register):
            return target, source
    return None


def _rename_reads(instruction: Instruction, new_names: dict[str, str]) -> Instruction:
    first_read = 1 if effects_of(instruction).has_result else 0
    results, sources = instruction.operands[:first_read], instruction.operands[first_read:]
    return replace(
        instruction,
        operands=results + _renamed(sources, new_names),
        guard=_renamed(instruction.guard, new_names),
        subscript=_renamed(instruction.subscript, new_names),
    )


def _renamed(part: Any, new_names: dict[str, str]) -> Any:
    """A part of an instruction, with the registers in it renamed."""
    match part:
        case Register(name, negated):
            return Register(new_names.get(name, name), negated)
        case Group(items, style):
            return Group(_renamed(items, new_names), style)
        case Address(base, offset):
            return Address(_renamed(base, new_names), offset)
        case Subscript(array, indices, extents):
            return Subscript(array, _renamed(indices, new_names), _renamed(extents, new_names))
        case tuple():
            return tuple(_renamed(item, new_names) for item in part)
    return part
