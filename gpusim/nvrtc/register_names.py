"""Naming the registers that hold the user's variables, for the stepper.

NVRTC writes a table of variables only for unoptimised code, which is not the code that a GPU would be given. So names
are worked out from the source, and a variable is left unnamed at the least doubt: a wrong value misleads.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import pairwise

from gpusim.machine.instruction_set import registers_read, registers_written
from gpusim.nvrtc.bodies import Assignment, assignments, changes
from gpusim.nvrtc.c_types import CType
from gpusim.nvrtc.declarations import Declaration
from gpusim.nvrtc.matching import Definitions, Matcher, Names, is_copy, loaded_symbol
from gpusim.nvrtc.source_names import Variables
from gpusim.ptx.ir import Function, Immediate, Instruction, SourceName
from gpusim.ptx.types import size_of

_LONGEST_EXPRESSION = 80
_MAX_LINE_INSTRUCTIONS = 5000

Results = dict[int, SourceName]
"""The variable that each of some instructions gives a value to, by the instruction's index."""


def name_registers(function: Function, kernel: Declaration, scalars: set[str], variables: Variables) -> None:
    """`function` is the PTX of `kernel`, with the device functions in `variables` inlined into it.

    `scalars` are the names of the kernel's parameters that are plain numbers.
    """
    sources = [d for d in variables if d.body_at and (d.kind != "kernel" or d.name == kernel.name)]
    by_reference = {"swap"} | {d.name for d in sources if any(t.text == "&" for p in d.parameters for t in p)}
    parameters = {known.name: symbol for symbol, known in function.source_names.items() if known.name in scalars}
    namer = _Namer(function, by_reference)
    for source in sources:
        namer.name(source, variables[source], parameters if source is kernel else {})


class _Namer:
    def __init__(self, function: Function, by_reference: set[str]) -> None:
        self.function, self.body, self.by_reference = function, function.body, by_reference
        self.definitions = Definitions(function)
        self.by_line: dict[tuple[str, int], set[int]] = defaultdict(set)
        for index, instruction in enumerate(function.body):
            self.by_line[instruction.place.file, instruction.place.line].add(index)

    def name(self, source: Declaration, types: dict[str, set[CType]], parameters: dict[str, str]) -> None:
        """Name the variables of one C++ function."""
        changed, found = list(changes(source, self.by_reference)), assignments(source)
        counts = Counter(token.text for token in changed)
        names = Names(
            {*types, *counts},
            {a.target.text: a.value for a in found if a.declares and counts[a.target.text] == 1},
            {name: symbol for name, symbol in parameters.items() if name not in counts},
        )
        results, followed = self.parameter_loads(set(parameters.values())), set()
        for assignment in found:
            own = set[int]().union(*(self.by_line[assignment.target.file, line] for line in assignment.lines))
            matched = self.results(assignment, names, own, types.get(assignment.target.text, set()))
            results |= matched
            if matched or assignment.declares or (not own and self.is_compiled_out(assignment)):
                followed.add(assignment.target)
        # A variable with one change that cannot be followed would be shown with a stale value.
        lost = {token.text for token in changed if token not in followed}
        for index, known in results.items():
            register = registers_written(self.body[index])[0]
            if known.name not in lost and self.holds_nothing_else(register, known, results):
                self.function.source_names[register] = known

    def is_compiled_out(self, assignment: Assignment) -> bool:
        """For a statement with no instructions. One that adds a load or a shuffle would have some, if it could run."""
        words = [token.text for token in assignment.value]
        calls = [word for word, following in pairwise(words) if following in ("(", "<") and word.isidentifier()]
        is_update = assignment.target.text in words
        return is_update and all("shfl" in call for call in calls) and (bool(calls) or "[" in words)

    def parameter_loads(self, symbols: set[str]) -> Results:
        loads: Results = {}
        for index, instruction in enumerate(self.body):
            if (symbol := loaded_symbol(instruction)) in symbols:
                known = self.function.source_names[symbol]
                if size_of(known.type) == size_of(self.function.registers[registers_written(instruction)[0]]):
                    loads[index] = known
        return loads

    def results(self, assignment: Assignment, names: Names, own: set[int], types: set[CType]) -> Results:
        """The instructions that give an assignment's value; none unless they account for all that is done with it."""
        if len(assignment.value) > _LONGEST_EXPRESSION or len(own) > _MAX_LINE_INSTRUCTIONS:
            return {}
        name, results, explained = assignment.target.text, dict[int, SourceName](), set[int]()
        matchers = {is_float: Matcher(self.definitions, names, own, name, is_float) for is_float in (False, True)}
        for index in sorted(own):
            instruction = self.body[index]
            if not registers_written(instruction) or any(
                modifier in ("v2", "v4") for modifier in instruction.modifiers
            ):
                continue
            fitting = [
                type.ptx_type
                for type in types
                if _fits(type, self.function.registers[registers_written(instruction)[0]])
            ]
            if len(fitting) == 1 and (used := matchers["f" in fitting[0]].result(assignment.value, index)):
                results[index], explained = SourceName(name, fitting[0]), explained | used
        is_update = any(token.text == name for token in assignment.value)
        for index in results:
            readers = self.definitions.readers[registers_written(self.body[index])[0]]
            if not assignment.declares and any(_stands_for_branch(self.body[reader]) for reader in readers):
                return {}
            for reader in own.intersection(readers):
                rounds = self.body[reader].opcode == "cvt" and "f" in "".join(self.body[reader].modifiers)
                is_next_update = is_update and (reader in explained or rounds)
                if not is_next_update and (rounds or not is_copy(self.body[reader])):
                    return {}
        return results

    def holds_nothing_else(self, register: str, known: SourceName, results: Results) -> bool:
        """Where paths join, one register may take several variables' values in turn."""
        body, writers = self.body, self.definitions.writers
        others = [body[index] for index in writers[register] if results.get(index) != known]
        if not others:
            return True
        is_computed = any(results.get(index) == known and registers_read(body[index]) for index in writers[register])
        copied = [index for other in others for name in registers_read(other) for index in writers[name]]
        return (
            is_computed
            and all(other.opcode == "mov" for other in others)
            and all(results.get(index) == known or _is_constant(body[index]) for index in copied)
        )


def _stands_for_branch(instruction: Instruction) -> bool:
    """For `if (c) v += 1`, every lane may add, and a `selp` then picks. The sum is not `v` in all of them."""
    return instruction.opcode == "selp" and "?" not in instruction.place.text


def _is_constant(instruction: Instruction) -> bool:
    return instruction.opcode == "mov" and isinstance(instruction.operands[-1], Immediate)


def _fits(type: CType, register: str) -> bool:
    if not type.is_number or type.element_bytes != size_of(register):
        return False
    if type.element_bytes == 2:  # Halves travel in plain 16-bit registers.
        return type.kind in ("f", "bf")
    return type.kind == "f" if register[0] == "f" else type.kind in ("s", "u")
