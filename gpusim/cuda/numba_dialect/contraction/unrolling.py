"""NVVM unrolls a loop whose number of trips is a constant."""

from collections.abc import Mapping
from dataclasses import replace

from gpusim.cuda.compiler.optimize import CodeItem
from gpusim.ptx.ir import Function, Instruction, Symbol

_MOST_INSTRUCTIONS = 1500
"""A loop that would grow beyond this stays as it is."""


def unrolled(function: Function, trip_counts: Mapping[str, int]) -> tuple[Function, list[int]] | None:
    """A copy without those loops, and for each of its instructions the original's index. None if there are none."""
    origins = {instruction: index for index, instruction in enumerate(function.body)}
    code = _listing(function)
    heads = [item for item in code if isinstance(item, str) and item in trip_counts]
    length = len(code)
    for head in reversed(heads):  # inner loops first
        start = code.index(head)
        end = max(index for index, item in enumerate(code) if _jumps_to(item) == head)
        loop = code[start + 1 : end]
        if len(loop) * trip_counts[head] > _MOST_INSTRUCTIONS:
            continue
        test = next(index for index, item in enumerate(loop) if _jumps_to(item))
        trip, done = loop[:test] + loop[test + 1 :], loop[test]
        assert isinstance(done, Instruction)
        trips = [_copy(trip, f"_{start}_{number}", origins) for number in range(trip_counts[head])]
        leave = replace(done, guard=None)
        origins[leave] = origins[done]
        last = [*_copy(loop[:test], "", origins), leave]
        code[start : end + 1] = [item for each in (*trips, last) for item in each]
    if len(code) == length:
        return None
    result = replace(function, body=[], labels={}, registers=dict(function.registers))
    for item in code:
        if isinstance(item, str):
            result.labels[item] = len(result.body)
        else:
            result.body.append(item)
    return result, [origins[instruction] for instruction in result.body]


def _listing(function: Function) -> list[CodeItem]:
    code: list[CodeItem] = list(function.body)
    for name, index in sorted(function.labels.items(), key=lambda label: label[1])[::-1]:
        code.insert(index, name)
    return code


def _jumps_to(item: CodeItem) -> str | None:
    match item:
        case Instruction(opcode="bra", operands=[Symbol(label)]):
            return label
    return None


def _copy(code: list[CodeItem], suffix: str, origins: dict[Instruction, int]) -> list[CodeItem]:
    """With new names for its own labels."""
    own = {item for item in code if isinstance(item, str)}
    copied: list[CodeItem] = []
    for item in code:
        if isinstance(item, str):
            copied.append(item + suffix)
        else:
            target = _jumps_to(item)
            new = replace(item, operands=(Symbol(f"{target}{suffix}"),)) if target in own else replace(item)
            origins[new] = origins[item]
            copied.append(new)
    return copied
