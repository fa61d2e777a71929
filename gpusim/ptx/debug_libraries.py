"""Putting a debug build's library code on the user's line that calls it.

With no optimisation, even `expf` and `__shfl_down_sync` are functions of their own, whose source the user does not
have. Each line that calls one gets its own copy of it, placed on that line, as if it had been inlined. So findings
and counters name that line, and the stepper steps over the call.
"""

from __future__ import annotations

from dataclasses import replace

from gpusim.diagnostics import InputError, Place
from gpusim.ptx.effects import Control, EffectsOf
from gpusim.ptx.ir import Address, Function, Group, Instruction, Operand, PtxModule, Symbol

MOST_INSTRUCTIONS = 150_000
"""In the copies that one kernel needs. Decoding more would take many seconds."""


def is_users(function: Function) -> bool:
    return function.scope is not None and function.scope.is_users


def _merge_call_parameters(function: Function) -> None:
    """Each call declares its own `param0`, which lasts only for that call. Let one of each size serve them all.

    Otherwise the many calls of a debug build would need more local arrays than the machine has addresses for.
    """
    merged = {
        name: replace(variable, name=f"{name.partition('$')[0]}${variable.nbytes}B", place=Place("", 0), align=16)
        for name, variable in function.variables.items()
        if variable.space == "param"
    }

    def renamed(operand: Operand) -> Operand:
        match operand:
            case Symbol(name, offset) if name in merged:
                return Symbol(merged[name].name, offset)
            case Address(Symbol(name), offset) if name in merged:
                return Address(Symbol(merged[name].name), offset)
            case Group(items, "("):
                return Group(tuple(map(renamed, items)), "(")
        return operand

    if merged:
        variables = (merged.get(name, variable) for name, variable in function.variables.items())
        function.variables = {variable.name: variable for variable in variables}
        function.body = [replace(each, operands=tuple(map(renamed, each.operands))) for each in function.body]


class LibraryCopier:
    """Adds the copies to a module, for one kernel at a time."""

    def __init__(self, module: PtxModule, effects_of: EffectsOf) -> None:
        self.module, self._effects_of = module, effects_of
        self._copies: dict[tuple[str, Place], str] = {}
        self._done: set[str] = set()

    def place_calls_from(self, entry: str) -> None:
        pending, seen, copied = [entry], set(), 0
        while pending:
            function = self.module.functions[pending.pop()]
            if function.name in seen:
                continue
            seen.add(function.name)
            copied += 0 if is_users(function) else len(function.body)
            if copied > MOST_INSTRUCTIONS:
                raise InputError(f"its debug build has over {MOST_INSTRUCTIONS:,} instructions of library code")
            if function.name not in self._done:
                _merge_call_parameters(function)
                function.body = [self._redirected(instruction) for instruction in function.body]
                self._done.add(function.name)
            pending += [callee.name for callee in map(self._callee, function.body) if callee]

    def _callee(self, instruction: Instruction) -> Function | None:
        if self._effects_of(instruction).control is not Control.CALL:
            return None
        name = next((operand.name for operand in instruction.operands if isinstance(operand, Symbol)), "")
        return self.module.functions.get(name)

    def _redirected(self, call: Instruction) -> Instruction:
        callee = self._callee(call)
        if callee is None or not callee.body or is_users(callee):
            return call
        if any(variable.space == "shared" for variable in callee.variables.values()):
            return call  # Each copy would have an array of its own.
        copy = Symbol(self._copy(callee, call.place))
        return replace(call, operands=tuple(copy if each == Symbol(callee.name) else each for each in call.operands))

    def _copy(self, function: Function, place: Place) -> str:
        """The user's own code may have been inlined into it, as a lambda is. That stays on its own lines."""
        if (function.name, place) not in self._copies:
            name = self._copies[function.name, place] = f"{function.name}${len(self._copies)}"
            scopes = [scope for scope in function.scope.walk() if scope.is_users] if function.scope else []
            body = [
                instruction if any(index in scope.span for scope in scopes) else replace(instruction, place=place)
                for index, instruction in enumerate(function.body)
            ]
            self.module.functions[name] = replace(function, name=name, body=body)
        return self._copies[function.name, place]
