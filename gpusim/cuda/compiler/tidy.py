"""Removes the clutter that a one-pass compiler leaves, so that the PTX reads like the source."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from gpusim.ptx.ir import Address, Function, Group, Immediate, Instruction, Operand, Register, Subscript, Symbol

Item = Instruction | str
_REMOVABLE = {
    *("mov", "add", "sub", "mul", "mad", "fma", "div", "rem", "neg", "abs", "min", "max", "cvt", "cvta"),
    *("and", "or", "xor", "not", "shl", "shr", "setp", "selp"),
}


def tidy(function: Function, code: list[Item]) -> None:
    """Give `function` its body. Variables keep their registers even if nothing reads them: the stepper does."""
    named = set(function.source_names)
    code = _without_dead(_forwarded(_coalesced(_without_dead(_straightened(code), named), named), named), named)
    for item in code:
        if isinstance(item, str):
            function.labels[item] = len(function.body)
        else:
            function.body.append(item)
    used = {name for instruction in function.body for name in instruction.reads + instruction.writes}
    function.registers = {name: type for name, type in function.registers.items() if name in used}


def _straightened(code: list[Item]) -> list[Item]:
    """No jumps to the next instruction, and no labels that nothing jumps to."""
    kept: list[Item] = []
    ahead: set[Operand] = set()
    for item in reversed(code):
        if isinstance(item, str):
            ahead.add(Symbol(item))
        elif item.opcode == "bra" and item.guard is None and item.operands[0] in ahead:
            continue
        else:
            ahead = set()
        kept.append(item)
    targets = {item.operands[0] for item in kept if isinstance(item, Instruction) and item.opcode == "bra"}
    return [item for item in reversed(kept) if isinstance(item, Instruction) or Symbol(item) in targets]


def _without_dead(code: list[Item], named: set[str]) -> list[Item]:
    writers: dict[str, list[Instruction]] = {}
    needed: list[Instruction] = []
    for item in code:
        if isinstance(item, Instruction):
            writes = item.writes
            for name in writes:
                writers.setdefault(name, []).append(item)
            removable = item.opcode in _REMOVABLE or item.spelling.startswith("ld.param")
            if not removable or (named.intersection(writes) and not item.undefined):
                needed.append(item)
    kept = set(needed)
    while needed:
        for name in needed.pop().reads:
            fresh = [writer for writer in writers.pop(name, ()) if writer not in kept]
            kept.update(fresh)
            needed += fresh
    return [item for item in code if isinstance(item, str) or item in kept]


def _copy(item: Item) -> tuple[Register, Register] | None:
    if isinstance(item, Instruction) and item.opcode == "mov" and item.guard is None:
        target, source = item.operands
        if isinstance(target, Register) and isinstance(source, Register):
            return target, source
    return None


def _renamed(operand: Operand, rename: Callable[[str], str]) -> Operand:
    match operand:
        case Register(name, negated):
            return Register(rename(name), negated)
        case Group(items, style):
            return Group(tuple(_renamed(item, rename) for item in items), style)
        case Address(Register(name), offset):
            return Address(Register(rename(name)), offset)
    return operand


def _coalesced(code: list[Item], named: set[str]) -> list[Item]:
    """`op t; mov x, t` becomes `op x`, if nothing else wants `t`."""
    instructions = [item for item in code if isinstance(item, Instruction)]
    mentions = Counter(name for instruction in instructions for name in instruction.reads + instruction.writes)
    kept: list[Item] = []
    for item in code:
        last = kept[-1] if kept else ""
        if (
            (copy := _copy(item))
            and isinstance(last, Instruction)
            and (last.has_result and last.guard is None and last.operands[0] == copy[1])
            and (mentions[copy[1].name] == 2 and copy[1].name not in named)
        ):
            kept[-1] = replace(last, operands=(copy[0], *last.operands[1:]))
            continue
        kept.append(item)
    return kept


def _forwarded(code: list[Item], named: set[str]) -> list[Item]:
    """Within a straight run, read a copy's source in place of the copy."""
    kept: list[Item] = []
    copies: dict[str, str] = {}
    copied_to: dict[str, list[str]] = {}

    def original(name: str) -> str:
        return copies.get(name, name)

    for item in code:
        if isinstance(item, str):
            copies.clear()
        else:
            if any(name in copies for name in item.reads):
                item = _reading(item, original)
            for name in item.writes:
                for stale in (name, *copied_to.pop(name, ())):
                    copies.pop(stale, None)
            if (copy := _copy(item)) and copy[0].name not in named and copy[0] != copy[1]:
                copies[copy[0].name] = copy[1].name
                copied_to.setdefault(copy[1].name, []).append(copy[0].name)
        kept.append(item)
    return kept


def _reading(instruction: Instruction, rename: Callable[[str], str]) -> Instruction:
    def axes(operands: tuple[Register | Immediate, ...]) -> tuple[Register | Immediate, ...]:
        return tuple(Register(rename(x.name)) if isinstance(x, Register) else x for x in operands)

    first, guard, subscript = int(instruction.has_result), instruction.guard, instruction.subscript
    return replace(
        instruction,
        operands=(*instruction.operands[:first], *(_renamed(x, rename) for x in instruction.operands[first:])),
        guard=guard and Register(rename(guard.name), guard.negated),
        subscript=subscript and Subscript(subscript.array, axes(subscript.indices), axes(subscript.extents)),
    )
