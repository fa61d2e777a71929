"""Which instructions of a debug build assign to the variables that it keeps in registers.

The compiler gives each new value of a variable a new register, and DWARF says which register holds the variable in
each stretch of the code. But those stretches follow the order of the text, not the path that a thread takes: after an
`if` that returns, they can name a register that only the `if` wrote. So only the start of a stretch is trusted. It
marks an assignment, and a thread's variable has the value of the last assignment that the thread has passed.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise

from gpusim.diagnostics import Place, source_lines
from gpusim.ptx.debug_scopes import LocalVariable, Scope
from gpusim.ptx.dwarf import Holder
from gpusim.ptx.effects import Control, EffectsOf, Operation
from gpusim.ptx.flow import FlowGraph
from gpusim.ptx.ir import Function, Immediate, Register

_ASSIGNED = re.compile(r"(?<![\w.>])(\w+)\s*(?:(?:[-+*/%|&^]|<<|>>)?=(?!=)|\+\+|--)|(?:\+\+|--)\s*(\w+)\b(?![.\[])")


@lru_cache(maxsize=4096)
def _assigned_by(line: str) -> set[str]:
    """The names to which a line of C++ assigns."""
    return {before or after for before, after in _ASSIGNED.findall(line.partition("//")[0])}


class AssignmentFinder:
    def __init__(self, function: Function, labels: Mapping[str, int], effects_of: EffectsOf) -> None:
        """`labels` has the index of the instruction that follows each label."""
        self._body, self._labels = function.body, labels
        self._flow = FlowGraph(function, effects_of)
        self._effects = self._flow.effects
        self._writers: dict[str, list[int]] = defaultdict(list)
        for index, (instruction, effects) in enumerate(zip(self._body, self._effects)):
            for register in effects.registers_written(instruction):
                self._writers[register].append(index)

    def fill(self, outermost: Scope) -> None:
        """Give every variable its `assignments`."""
        variables = outermost.all_variables()
        for variable in variables:
            variable.assignments = self._from_ranges(variable, outermost.span.start)
        claimed = {holder for variable in variables for holder in variable.assignments.values()}
        for scope in outermost.walk():
            for variable in scope.variables:
                if variable.type.is_bool and not variable.symbol:
                    variable.assignments |= self._comparisons(variable, scope, claimed)
        for scope in outermost.walk():
            for variable in (each for each in scope.variables if each.assignments):
                dropped = self._dropped_assignments(variable, scope)
                self._drop_copies(variable)
                variable.assignments = dict.fromkeys(dropped) | variable.assignments

    def _from_ranges(self, variable: LocalVariable, function_start: int) -> dict[int, Holder]:
        found: dict[int, Holder] = {}
        starts = {self._labels.get(start) for start, _, _ in variable.ranges}
        for _, stop, _ in variable.ranges:
            if self._labels.get(stop, len(self._body)) not in (*starts, len(self._body)):
                found[self._ending_at(self._labels[stop])] = None  # It got a value that the compiler did not keep.
        for start, _, holder in variable.ranges:
            index = self._labels.get(start, function_start)
            if index == function_start and isinstance(holder, str):  # From the start: so from when it is written.
                found |= dict.fromkeys(self._writers[holder], holder)
            else:
                found[self._ending_at(index)] = holder
        return found

    def _ending_at(self, index: int) -> int:
        """The instruction before the label at `index`; or the one after it, if threads may arrive from elsewhere."""
        falls_through = index > 0 and self._effects[index - 1].control is Control.NEXT
        return index - 1 if falls_through and self._body[index - 1].guard is None else index

    def _comparisons(self, variable: LocalVariable, scope: Scope, claimed: set[Holder]) -> dict[int, Holder]:
        """DWARF leaves out an assignment such as `ok = i < n`, whose value comes from a predicate.

        That value is made by a `selp` of 1 and 0, on a line that assigns to the variable. If the line has several,
        there is no telling which it is, so the variable's value is then not known.
        """
        by_line: dict[Place, list[int]] = defaultdict(list)
        for index in scope.span:
            operands = self._body[index].operands
            is_bool = operands[1:3] == (Immediate(1), Immediate(0)) and self._body[index].modifiers == ("u16",)
            if is_bool and self._effects[index].operation is Operation.SELECT and self._result(index) not in claimed:
                by_line[self._body[index].place].append(index)
        found: dict[int, Holder] = {}
        for place, indices in by_line.items():
            if variable.name in _assigned_by(place.text):
                found[indices[-1]] = self._result(indices[0]) if len(indices) == 1 else None
        return found

    def _dropped_assignments(self, variable: LocalVariable, scope: Scope) -> list[int]:
        """Even a debug build leaves out `x = i + 1` if nothing reads that value, and DWARF does not say so.

        So that no stale value is shown, the variable has none after a line that assigns to it with no instruction to
        show for it. If its old value is still needed there, that line was never compiled, as after `#if 0`.
        """
        registers = self._flow.mask([holder for holder in variable.assignments.values() if isinstance(holder, str)])
        known = {self._body[index].place for index in variable.assignments}
        file, caller = next((place.file, place.caller) for place in known)
        lines = {index: p.line for index in scope.span if ((p := self._body[index].place).file, p.caller) == (file, caller)}
        found = []
        for line, text in enumerate(source_lines(file)[variable.line : max(lines.values(), default=0)], variable.line + 1):
            if variable.name in _assigned_by(text) and Place(file, line, caller=caller) not in known:
                earlier = max((each for each in lines.values() if each <= line), default=0)
                for (last, its_line), (first, next_line) in pairwise(lines.items()):
                    if its_line != next_line and (its_line == earlier or its_line < line < next_line):
                        found.append(last if its_line == line else first)
        return [index for index in found if not self._flow.live_after(index) & registers and not self._flow.live[index] & registers]

    def _result(self, index: int) -> str:
        return self._effects[index].registers_written(self._body[index])[0]

    def _copied(self, index: int) -> str | None:
        """The register that an instruction merely copies."""
        operands = self._body[index].operands
        is_copy = self._effects[index].operation is Operation.MOVE and isinstance(operands[0], Register)
        return operands[1].name if is_copy and isinstance(operands[1], Register) else None

    def _drop_copies(self, variable: LocalVariable) -> None:
        """Where paths join, a variable is copied from one of its registers to another. That changes nothing."""
        own = {holder for holder in variable.assignments.values() if isinstance(holder, str)}

        def only_copy(indices: list[int]) -> bool:
            """Whether they bring nothing but the variable's value, by way of any number of phi nodes' registers.

            A register that nothing writes stands for "no value yet".
            """
            pending, seen = list(indices), set(own)
            while pending:
                if (source := self._copied(pending.pop())) is None:
                    return False
                pending += [] if source in seen else self._writers[source]
                seen.add(source)
            return bool(indices)

        def changes_nothing(index: int, holder: Holder) -> bool:
            writers = self._writers[holder] if isinstance(holder, str) else []
            return only_copy([index] if index in writers else writers)

        variable.assignments = {
            at: holder for at, holder in variable.assignments.items() if not changes_nothing(at, holder)
        }
