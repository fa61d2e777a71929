"""Compiling some of a file's kernels, and retrying after errors that are not the user's fault."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gpusim.diagnostics import CompileError, Finding, InputError, Place
from gpusim.gpus import GPUS
from gpusim.machine.instruction_set import effects_of
from gpusim.nvrtc import errors, hints
from gpusim.nvrtc.arguments import Parameter
from gpusim.nvrtc.c_types import CType, reported
from gpusim.nvrtc.compiler import DEBUG, Options, Output, compile_to_ptx
from gpusim.nvrtc.declarations import Declaration
from gpusim.nvrtc.outline import Outline, parameter_name, parameter_type
from gpusim.nvrtc.preprocessor import PRELUDE, WRONG_BRANCH, SourceFiles
from gpusim.nvrtc.source_names import Variables, name_module
from gpusim.nvrtc.unit import KernelRequest, TranslationUnit
from gpusim.ptx import ir
from gpusim.ptx.debug_libraries import LibraryCopier
from gpusim.ptx.parser import parse
from gpusim.runtime.debug_build import DebugFile, code_of, describe

HOPPER = GPUS["h100"].architecture
_ASSEMBLY = {"asm", "__asm__", "__asm"}
_CHILD_LAUNCH = re.compile(r"<<\s*<")
_INT128 = {"__int128", "__int128_t", "__uint128_t"}
_CPP20 = {"concept", "requires", "consteval", "constinit", "bit_cast"}


class BuildError(CompileError):
    """A failed compilation. `culprits` are the declarations that contain the errors."""

    def __init__(self, finding: Finding, culprits: frozenset[Declaration] = frozenset()) -> None:
        super().__init__(finding)
        self.culprits = culprits


@dataclass(eq=False)
class Build:
    """One successful compilation."""

    unit: TranslationUnit
    output: Output
    files: SourceFiles
    flags: list[str]
    options: Options
    architecture: str

    @cached_property
    def _types(self) -> dict[tuple[int, int], set[CType]]:
        """What the probes reported, by (probe number, parameter position)."""
        return reported(self.output.log)

    @cached_property
    def module(self) -> ir.PtxModule:
        """The parsed PTX, with the user's paths, variable names and types put back."""
        module = self._parse(code_of(self.output.ptx), self.output.lowered_names)
        if self.options.debug:
            describe(module, self.output.ptx)
            copier = LibraryCopier(module, effects_of)
            for entry in self.output.lowered_names:
                copier.place_calls_from(entry)
        return module

    def _parse(self, ptx: str, entries: list[str], suffix: str = "ptx") -> ir.PtxModule:
        def real_name(directive: re.Match[str]) -> str:
            file = self.unit.user_file(directive[2]) or ""
            escaped = "".join(f"\\{byte:03o}" for byte in file.encode(errors="replace"))  # safe for any path
            return f'{directive[1]}"{escaped}"'

        text = re.sub(r'(\.file\s+\d+ )"(.*?)"', real_name, ptx)
        texts = {name.encode(errors="replace").decode(): source for name, source in self.files.texts.items()}
        module = parse(text, f"{next(iter(self.unit.aliases.values()), 'empty')}.{suffix}", texts.get)
        parameters = {entry: self.parameters(request) for entry, request in zip(entries, self.unit.addresses)}
        name_module(module, self._variables, parameters, self.unit.names)
        return module

    @cached_property
    def debug_file(self) -> DebugFile:
        """The same text, compiled without optimisation."""
        # The assembler has seen any inline assembly already.
        flags = [flag.replace("-arch=sm_", "-arch=compute_") for flag in self.flags if not flag.startswith("-Xptxas")]

        def compiled() -> str:
            if self.unit.names & {"cute", "cutlass"}:
                raise InputError("CuTe takes too long to compile without optimisation")
            output = compile_to_ptx(self.unit.text, [*flags, DEBUG], [*self.unit.addresses.values()], self.options)
            if not output.succeeded:
                raise InputError(errors.logged_errors(output, self.unit)[0].message)
            return output.ptx

        return DebugFile(compiled, lambda ptx: self._parse(ptx, self.output.lowered_names, "debug.ptx"))

    def hints(self, request: KernelRequest) -> tuple[Finding, ...]:
        """The compiler's warnings about a kernel and what it uses, and then any doubt about a skipped header."""
        outline, found = self.unit.outline, []
        needed = outline.needed_by(self.unit.kernels[request].declarations, (), set())
        for warning in self._warnings:
            if warning.declaration in needed and warning.place and warning.place.file != str(PRELUDE):
                found.append(hints.compiler_warning(warning.message, warning.place))
        for message, function in errors.library_warnings(self.output):
            found.append(hints.library_warning(message, function, needed, self._local_arrays))
        found.append(hints.skipped_header(outline.preprocessor, needed))
        return tuple(dict.fromkeys(filter(None, found)))

    @cached_property
    def _local_arrays(self) -> set[str]:
        tables = [self.module.source_names, *(f.source_names for f in self.module.functions.values())]
        elsewhere = {known.name for table in tables for known in table.values()}
        declared = [pair for variables in self._variables.values() for pair in variables.items()]
        return {name for name, types in declared if any(type.extents for type in types)} - elsewhere

    @cached_property
    def _warnings(self) -> list[errors.LoggedError]:
        return errors.logged_warnings(self.output, self.unit)

    @cached_property
    def filled_by_host(self) -> dict[str, Place]:
        return hints.filled_by_host(self.unit.outline)

    @cached_property
    def _variables(self) -> Variables:
        variables: Variables = {}
        for number, probe in self.unit.probes.items():
            variables.setdefault(probe.declaration, {}).setdefault(probe.name, set()).update(self._types[number, 0])
        return variables

    def entry(self, request: KernelRequest) -> str:
        """The kernel's mangled name, which is that of its `.entry` in the PTX."""
        return self.output.lowered_names[list(self.unit.addresses).index(request)]

    def parameters(self, request: KernelRequest) -> list[Parameter]:
        """The types come from the compiler, and the names from the source."""
        number = list(self.unit.addresses).index(request)
        types = [next(iter(found)) for key, found in sorted(self._types.items()) if key[0] == number]
        kernel = self.unit.kernels[request]
        written = next((d for d in kernel.declarations if d.body_at and len(d.parameters) == len(types)), kernel.main)
        parameters = []
        for position, type in enumerate(types):
            tokens = written.parameters[min(position, len(written.parameters) - 1)]
            name = parameter_name(tokens) or f"arg{position}"
            if any(token.text == "..." for token in tokens):  # A pack `args` gives args0, args1 and so on.
                name += str(position - len(written.parameters) + 1)
            parameters.append(Parameter(name, parameter_type(tokens), type))
        return parameters


class FileCompiler:
    """Compiles the kernels of one `.cu` file, on request. It keeps an outline of the file for each architecture."""

    def __init__(self, file: Path, text: str, options: Options) -> None:
        self._file, self._options = file, options
        self._files = SourceFiles(options.include_dirs, {str(file): text})
        self._corrections: dict[str, dict[Place, bool]] = defaultdict(dict)
        self._outlines: dict[str, Outline] = {}

    def outline(self, architecture: str) -> Outline:
        if architecture not in self._outlines:
            corrections = self._corrections[architecture]
            self._outlines[architecture] = Outline(self._file, self._options, architecture, self._files, corrections)
        return self._outlines[architecture]

    def build(self, architecture: str, requests: Sequence[KernelRequest]) -> Build:
        """Code that only compiles for Hopper is built for that, so that a launch can say what the chosen GPU lacks."""
        try:
            return self.build_for(architecture, requests)
        except BuildError as error:
            failure = error
        # A syntax error is one on any architecture.
        if architecture == HOPPER or failure.finding.message.startswith("expected"):
            raise failure
        try:
            build = self.build_for(HOPPER, requests)
        except BuildError as error:
            # If the first build only asked for Hopper, then Hopper's error is the real one.
            raise (error if "sm_90" in failure.finding.message else failure) from None
        if any(request not in build.unit.kernels for request in requests):
            raise failure
        return build

    def build_for(self, architecture: str, requests: Sequence[KernelRequest] | None) -> Build:
        """With no requests, it compiles the whole file.

        It tries again if an error comes from a wrongly guessed `#if`, from one of our probes, or from a declaration
        that the kernels may not really need.
        """
        dropped: dict[Declaration, errors.LoggedError] = {}
        probe, cast = True, False
        while True:
            unit = TranslationUnit(self.outline(architecture), requests, self._options, set(dropped), probe, cast)
            flags = _flags(unit, architecture)
            output = compile_to_ptx(unit.text, flags, [*unit.addresses.values()], self._options)
            if output.succeeded:
                return Build(unit, output, self._files, flags, self._options, architecture)
            if self._correct_wrong_branch(architecture, output.log):
                continue
            found = errors.logged_errors(output, unit)
            if not cast and any("which instance of overloaded function" in error.message for error in found):
                cast = True
            elif found[0].is_in_probe and probe:
                probe = False
            elif droppable := {e.declaration: e for e in reversed(found) if e.declaration and _may_be_unused(e)}:
                dropped |= droppable
            else:
                # If what was left out turns out to be needed, its own error is the one to show.
                quoted_names = {name for error in found for name in re.findall(r'"(\w+)"', error.message)}
                causes = [error for declaration, error in dropped.items() if declaration.names & quoted_names]
                raise BuildError(errors.finding(causes or found, unit), _culprits(found))

    def _correct_wrong_branch(self, architecture: str, log: str) -> bool:
        """If NVRTC disagrees with a guessed `#if` for the first time, reverse the guess and return True."""
        wrong = re.search(rf"#error directive: {WRONG_BRANCH} (\d+)", log)
        if not wrong:
            return False
        preprocessor = self._outlines[architecture].preprocessor
        place = preprocessor.directives[int(wrong[1])].place
        if place in self._corrections[architecture]:
            return False
        self._corrections[architecture][place] = not preprocessor.guesses[place]
        del self._outlines[architecture]
        return True


def _culprits(found: list[errors.LoggedError]) -> frozenset[Declaration]:
    """The declarations with errors, up to the first syntax error. After that the compiler may blame good code."""
    last = next((index for index, error in enumerate(found) if error.is_syntax), len(found))
    return frozenset(error.declaration for error in found[: last + 1] if error.declaration)


def _may_be_unused(error: errors.LoggedError) -> bool:
    """Whether the declaration with this error might be left out.

    Declarations are picked by name, so a host's `const std::string name` is picked by a kernel with a local `name`.
    """
    declaration = error.declaration
    if declaration is None or "static assertion" in error.message or error.is_syntax:
        return False
    # Leaving out a specialisation would not fail: it would silently select other code.
    return declaration.kind in ("constant", "using", "check", "type") and declaration.tokens[0].text != "template"


def _flags(unit: TranslationUnit, architecture: str) -> list[str]:
    standard = "-std=c++20" if unit.names & _CPP20 else "-std=c++17"
    flags = [standard, "-rdc=true"] if _CHILD_LAUNCH.search(unit.text) else [standard]
    if unit.names & _INT128:
        flags.append("--device-int128")
    if unit.names & _ASSEMBLY:  # Only the assembler reads inline assembly, and only an `sm_` target runs it.
        return [*flags, f"-arch=sm_{architecture}", "-Xptxas=-O0"]
    return [*flags, f"-arch=compute_{architecture}"]
