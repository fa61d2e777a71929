"""Naming the registers that hold the user's variables, for the stepper.

NVRTC writes a table of variables only for unoptimised code, which is not the code that a GPU would be given. So names
are worked out from the source, and a variable is left unnamed at the least doubt: a wrong value misleads.
"""

from __future__ import annotations

from collections import defaultdict

from gpusim.nvrtc.bodies import Assignment, assignments, changes
from gpusim.nvrtc.c_types import CType
from gpusim.nvrtc.declarations import Declaration
from gpusim.nvrtc.matching import Definitions, Matcher, is_copy
from gpusim.nvrtc.source_names import Variables
from gpusim.ptx.ir import Address, Function, SourceName, Symbol
from gpusim.ptx.types import size_of

_LONGEST_EXPRESSION = 80
_MAX_LINE_INSTRUCTIONS = 5000


def name_registers(function: Function, kernel: Declaration, scalars: set[str], variables: Variables) -> None:
    """`function` is the PTX of `kernel`, with the device functions in `variables` inlined into it.

    `scalars` are the names of the kernel's parameters that are plain numbers.
    """
    definitions = Definitions(function)
    by_line: dict[tuple[str, int], set[int]] = defaultdict(set)
    for index, instruction in enumerate(function.body):
        by_line[instruction.place.file, instruction.place.line].add(index)
    sources = [d for d in variables if d.body_at and (d.kind != "kernel" or d.name == kernel.name)]
    by_reference = {"swap"} | {d.name for d in sources if any(t.text == "&" for p in d.parameters for t in p)}

    for source in sources:
        results: dict[int, SourceName] = _parameter_loads(function, scalars) if source is kernel else {}
        followed = set()
        for assignment in assignments(source):
            own = set().union(*(by_line[assignment.target.file, line] for line in assignment.lines))
            found = _results(
                function, definitions, assignment, own, variables[source].get(assignment.target.text, set())
            )
            results |= found
            is_compiled_out = not own and len(assignment.value) > 3
            if found or assignment.declares or is_compiled_out:
                followed.add(assignment.target)
        # A variable with one change that cannot be followed would be shown with a stale value.
        lost = {token.text for token in changes(source, by_reference) if token not in followed}
        results = {index: known for index, known in results.items() if known.name not in lost}
        for index, known in results.items():
            register = function.body[index].writes[0]
            if _holds_nothing_else(register, known, definitions, results):
                function.source_names[register] = known


def _parameter_loads(function: Function, scalars: set[str]) -> dict[int, SourceName]:
    loads = {}
    for index, instruction in enumerate(function.body):
        address = instruction.operands[-1] if instruction.opcode == "ld" else None
        if isinstance(address, Address) and isinstance(address.base, Symbol) and "param" in instruction.modifiers:
            known = function.source_names.get(address.base.name)
            if (
                known
                and known.name in scalars
                and size_of(known.type) == size_of(function.registers[instruction.writes[0]])
            ):
                loads[index] = known
    return loads


def _results(
    function: Function, definitions: Definitions, assignment: Assignment, own: set[int], types: set[CType]
) -> dict[int, SourceName]:
    """The instructions that give an assignment's value; none unless they account for all that is done with it."""
    if len(assignment.value) > _LONGEST_EXPRESSION or len(own) > _MAX_LINE_INSTRUCTIONS:
        return {}
    name, body = assignment.target.text, function.body
    matcher, results, explained = Matcher(definitions, own, name), {}, set[int]()
    for index in sorted(own):
        instruction = body[index]
        if not instruction.writes or any(modifier in ("v2", "v4") for modifier in instruction.modifiers):
            continue
        fitting = {type.ptx_type for type in types if _fits(type, function.registers[instruction.writes[0]])}
        if len(fitting) != 1 or (assignment.has_header and "f" not in next(iter(fitting))):
            continue
        if used := matcher.result(assignment.value, index):
            matcher.results |= {index, max(used)}
            results[index], explained = SourceName(name, fitting.pop()), explained | used
    is_repeated = any(token.text == name for token in assignment.value)
    for index in results:
        for reader in own.intersection(definitions.readers[body[index].writes[0]]):
            rounds = body[reader].opcode == "cvt" and "f" in "".join(body[reader].modifiers)
            is_accounted_for = is_repeated and (reader in explained or rounds)
            if not is_accounted_for and (rounds or not is_copy(body[reader])):
                return {}
    return results


def _fits(type: CType, register: str) -> bool:
    if not type.is_number or type.element_bytes != size_of(register):
        return False
    if type.element_bytes == 2:  # Halves travel in plain 16-bit registers.
        return type.kind in ("f", "bf")
    return type.kind == "f" if register[0] == "f" else type.kind in ("s", "u")


def _holds_nothing_else(
    register: str, known: SourceName, definitions: Definitions, results: dict[int, SourceName]
) -> bool:
    """Where paths join, one register may take several variables' values in turn."""
    body, writers = definitions.body, definitions.writers[register]
    others = [body[index] for index in writers if results.get(index) != known]
    is_computed = any(results.get(index) == known and body[index].reads for index in writers)
    copied = [index for other in others for name in other.reads for index in definitions.writers[name]]
    return not others or (
        is_computed
        and all(other.opcode == "mov" for other in others)
        and all(results.get(i) == known or not body[i].reads for i in copied)
    )
