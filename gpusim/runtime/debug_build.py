"""From the PTX of `nvcc -G` to a program that can stand in for the optimised kernel."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec

from gpusim.diagnostics import CompileError, Finding, InputError
from gpusim.machine.instruction_set import effects_of
from gpusim.machine.job import DebugBuild
from gpusim.machine.program import Program
from gpusim.machine.system_calls import SYSTEM_CALLS
from gpusim.ptx.debug_libraries import LibraryCopier
from gpusim.ptx.ir import PtxModule
from gpusim.ptx.linker import link_relocatable
from gpusim.ptx.mangling import stable_symbol

MOST_LINES = 60_000
"""Of a debug build's code. Reading more would take many seconds."""


def reason_for(error: InputError) -> str:
    return error.finding.message if isinstance(error, CompileError) else str(error)


def code_of(ptx: str) -> str:
    """The PTX without its debug sections, which are most of it."""
    return re.sub(r"\.section\s+\.debug_\w+\s*\{[^}]*\}", "", ptx)


class DebugFile:
    """The debug build of one file. It is compiled and read when one of its kernels is first asked for."""

    def __init__(
        self, compiled: Callable[[], str], parse: Callable[[str], PtxModule], others: Sequence[Callable[[], str]] = ()
    ) -> None:
        """`compiled` gives its PTX, or raises InputError. `others` do the same for the files that it is linked with."""
        self._compiled, self._parse, self._others = compiled, parse, others
        self._kernels: dict[str, DebugBuild | str] = {}

    def kernel(self, entry: str) -> DebugBuild | str:
        """`entry` is the kernel's name in any build of the file. If it cannot run, the result says why."""
        if entry not in self._kernels:
            try:
                self._kernels[entry] = (
                    self._contents if isinstance(self._contents, str) else _build(self._contents, entry)
                )
            except InputError as error:
                self._kernels[entry] = reason_for(error)
        return self._kernels[entry]

    @cached_property
    def _contents(self) -> LibraryCopier | str:
        """Or why they are not to be had."""
        if not find_spec("elftools"):
            return "it needs pyelftools; install it with: pip install pyelftools"
        try:
            module = self._read(self._compiled())
        except InputError as error:
            return reason_for(error)
        for compiled in self._others if _needs_linking(module) else ():
            with suppress(InputError):  # If a kernel needs that file, it is told what is not defined.
                link_relocatable(module, self._read(compiled()))
        return LibraryCopier(module, effects_of)

    def _read(self, ptx: str) -> PtxModule:
        if (code := code_of(ptx)).count("\n") > MOST_LINES:
            raise InputError("it is too large")
        describe(module := self._parse(code), ptx)
        return module


def _needs_linking(module: PtxModule) -> bool:
    functions = (name for name, function in module.functions.items() if not function.body)
    has_variables = any(variable.extern and variable.space != "shared" for variable in module.variables.values())
    return has_variables or any(name not in SYSTEM_CALLS for name in functions)


def describe(module: PtxModule, ptx: str) -> None:
    """Give the functions of a debug build their scopes and variables. `ptx` is its whole text."""
    from gpusim.ptx.debug_scopes import read_scopes
    from gpusim.ptx.debug_statics import add_statics
    from gpusim.ptx.local_variables import restore_locals

    # An instruction that has no line of the user's is placed in the PTX, as its function is.
    own = {name for name, f in module.functions.items() if any(i.place.file != f.place.file for i in f.body)}
    scopes, statics = read_scopes(ptx, own, module.user_files)
    for name, scope in scopes.items():
        function = module.functions[name]
        named = module.source_names | function.source_names
        variables = module.variables | function.variables
        shared = {
            symbol: named[symbol] for symbol in named if symbol in variables and variables[symbol].space == "shared"
        }
        restore_locals(function, scope, effects_of)
        add_statics(function, statics, shared)


def _build(copier: LibraryCopier, entry: str) -> DebugBuild:
    module = copier.module
    described = [name for name, function in module.functions.items() if function.is_entry and function.scope]
    entries = [name for name in described if stable_symbol(name) == stable_symbol(entry)]
    if len(entries) != 1:
        raise InputError("its debug information does not describe this kernel")
    copier.place_calls_from(entries[0])
    return debug_build(Program(module, entries[0]))


def debug_build(program: Program) -> DebugBuild:
    scopes = filter(None, (routine.function.scope for routine in program.routines.values()))
    declared = [variable for scope in scopes for variable in scope.all_variables() if not variable.is_static]
    names = frozenset(variable.name for variable in declared)
    return DebugBuild(program, names, frozenset(variable.name for variable in declared if variable.type.has_gaps))


def first_name(message: str) -> str:
    found = re.search(r"`([^`\[]+)", message)
    return found[1] if found else ""


def is_unset_local(finding: Finding) -> bool:
    return finding.kind == "undefined-value" and (
        "was not assigned" in finding.message or finding.help.startswith("local memory")
    )


def is_harmless(finding: Finding, build: DebugBuild) -> bool:
    """Temporaries and padding are left unset by correct code too, so only named variables without gaps count."""
    return is_unset_local(finding) and first_name(finding.message) not in build.local_names - build.names_with_gaps
