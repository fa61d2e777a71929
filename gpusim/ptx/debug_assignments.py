"""Which instructions of a debug build assign to the variables that it keeps in registers.

The compiler gives each new value of a variable a new register, and DWARF says which register holds the variable in
each range of the code. But those ranges follow the order of the text, not the path that a thread takes: after an
`if` that returns, they can name a register that only the `if` wrote. So only the start of a range is trusted. It
marks an assignment, and a thread's variable has the value of the last assignment that the thread has passed.

DWARF is silent on two kinds of assignment, for which the source is consulted: that of a comparison to a `bool`, and
one whose value nothing reads.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise

from gpusim.diagnostics import Place, source_lines
from gpusim.ptx.debug_scopes import LocalVariable, Scope
from gpusim.ptx.dwarf import Holder
from gpusim.ptx.effects import Control, EffectsOf, Operation
from gpusim.ptx.flow import FlowGraph
from gpusim.ptx.ir import Function, Immediate, Register

_ASSIGNED = re.compile(r"(?<![\w.>*])(\w+)\s*(?:(?:[-+*/%|&^]|<<|>>)?=(?!=)|\+\+|--)|(?:\+\+|--)\s*(\w+)\b(?![.\[])")


@lru_cache(maxsize=4096)
def _assigned_by(line: str) -> list[str]:
    """The names to which a line of C++ assigns, in order."""
    return [before or after for before, after in _ASSIGNED.findall(line.partition("//")[0])]


class AssignmentFinder:
    def __init__(self, function: Function, labels: Mapping[str, int], effects_of: EffectsOf) -> None:
        """`labels` has the index of the instruction that follows each label."""
        self._body, self._registers, self._labels = function.body, function.registers, labels
        self._flow = FlowGraph(function, effects_of)
        self._effects = self._flow.effects
        self._writers: dict[str, list[int]] = defaultdict(list)
        for index, written in enumerate(self._flow.writes):
            for register in written:
                self._writers[register].append(index)

    def fill(self, outermost: Scope) -> None:
        """Give every variable its `assignments`."""
        for scope in outermost.walk():
            for variable in (each for each in scope.variables if not each.symbol):
                variable.assignments = self._from_ranges(variable, outermost.span.start)
                if variable.type.is_bool:
                    variable.assignments |= self._comparisons(variable, scope)
                if variable.assignments:
                    lost = self._where_lost(variable, scope)
                    self._drop_copies(variable)
                    variable.assignments = dict.fromkeys(lost) | variable.assignments

    def _from_ranges(self, variable: LocalVariable, function_start: int) -> dict[int, Holder]:
        found: dict[int, Holder] = {}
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

    def _comparisons(self, variable: LocalVariable, scope: Scope) -> dict[int, Holder]:
        """A line such as `ok = i < n` ends with a predicate, or with a `selp` that makes it 1 or 0.

        If a line assigns to several variables, and has not one such `selp` for each, the value is not known.
        """
        known = {
            self._body[index].place
            for index in variable.assignments
            if self._copied(index) is None or self._makes_one_or_zero(index)
        }
        by_line: dict[Place, list[int]] = defaultdict(list)
        for index in scope.span:
            place, effects = self._body[index].place, self._effects[index]
            is_link = effects.control is Control.BRANCH and self._body[index].guard is None
            is_link |= effects.operation is Operation.MOVE and not self._is_truth_value(index)
            if not is_link and place not in known and variable.name in _assigned_by(place.text):
                by_line[place].append(index)
        found: dict[int, Holder] = {}
        for place, indices in by_line.items():
            names = _assigned_by(place.text)
            numbers = [index for index in indices if self._makes_one_or_zero(index)]
            if len(set(names)) == 1 and self._is_truth_value(indices[-1]):
                found[indices[-1]] = self._result(indices[-1])
            elif len(numbers) == len(names):
                found |= {index: self._result(index) for index, name in zip(numbers, names) if name == variable.name}
        return found

    def _is_truth_value(self, index: int) -> bool:
        written = self._flow.writes[index]
        return len(written) == 1 and (self._registers[written[0]] == "pred" or self._makes_one_or_zero(index))

    def _makes_one_or_zero(self, index: int) -> bool:
        is_select = self._effects[index].operation is Operation.SELECT
        return is_select and self._body[index].operands[1:3] == (Immediate(1), Immediate(0))

    def _where_lost(self, variable: LocalVariable, scope: Scope) -> list[int]:
        """Where the variable may get a value that the compiler did not keep, so that the old one would be stale.

        Even a debug build leaves out `x = i + 1` if nothing reads it. But wherever the old value is still needed, no
        such assignment has run: its line may be under `#if 0`.
        """
        holders = (each for each in variable.assignments.values() if isinstance(each, str))
        registers = self._flow.mask([each for each in holders if each in self._registers])
        starts = {self._labels.get(each.start) for each in variable.ranges} | {len(self._body)}
        stops = (self._labels.get(each.stop, len(self._body)) for each in variable.ranges)
        found = [*(self._ending_at(stop) for stop in stops if stop not in starts), *self._left_out(variable, scope)]
        return [index for index in found if not self._flow.live_after(index) & registers]

    def _left_out(self, variable: LocalVariable, scope: Scope) -> Iterator[int]:
        """For each line that assigns to it with nothing to show for that: its last instruction, or else the next."""
        if variable.type.is_reference:  # That assigns to what it refers to.
            return
        known = {self._body[index].place for index in variable.assignments}
        home = self._body[min(variable.assignments)].place
        places = {index: self._body[index].place for index in scope.span}
        lines = {
            index: each.line for index, each in places.items() if (each.file, each.caller) == (home.file, home.caller)
        }
        texts = source_lines(home.file)[variable.line or scope.line : max(lines.values(), default=0)]
        for line, text in enumerate(texts, (variable.line or scope.line) + 1):
            if variable.name in _assigned_by(text) and Place(home.file, line, caller=home.caller) not in known:
                earlier = max((each for each in lines.values() if each <= line), default=0)
                for (last, its_line), (first, next_line) in pairwise(lines.items()):
                    if its_line != next_line and (its_line == earlier or its_line < line < next_line):
                        yield last if its_line == line else first

    def _result(self, index: int) -> str:
        return self._flow.writes[index][0]

    def _copied(self, index: int) -> str | None:
        """The register whose value an instruction merely passes on."""
        operands = self._body[index].operands
        is_move = self._effects[index].operation is Operation.MOVE and isinstance(operands[0], Register)
        passes_on = is_move or self._makes_one_or_zero(index)
        return operands[-1].name if passes_on and isinstance(operands[-1], Register) else None

    def _drop_copies(self, variable: LocalVariable) -> None:
        """Where paths join, a variable is copied from one of its registers to another. That changes nothing."""
        holders = {holder for holder in variable.assignments.values() if isinstance(holder, str)}
        own = {register for register in holders if len(self._writers[register]) == 1}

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
            index: holder for index, holder in variable.assignments.items() if not changes_nothing(index, holder)
        }
