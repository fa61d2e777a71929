"""Compiling some of a file's kernels, with as many tries as that takes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gpusim.diagnostics import CompileError, Finding, Place
from gpusim.nvrtc import errors
from gpusim.nvrtc.arguments import Parameter
from gpusim.nvrtc.c_types import CType, reported
from gpusim.nvrtc.compiler import Options, Output, compile_to_ptx
from gpusim.nvrtc.declarations import Declaration
from gpusim.nvrtc.outline import Outline, parameter_name, parameter_type
from gpusim.nvrtc.preprocessor import WRONG_BRANCH, SourceFiles
from gpusim.nvrtc.register_names import name_registers
from gpusim.nvrtc.source_names import Variables, name_module
from gpusim.nvrtc.unit import Request, Unit
from gpusim.ptx import ir
from gpusim.ptx.parser import parse

AMPERE, HOPPER = 80, 90
_ASSEMBLY = {"asm", "__asm__", "__asm"}
_CPP20 = {"concept", "requires", "consteval", "constinit", "bit_cast"}


class BuildError(CompileError):
    """`culprits` are the declarations that the errors are in."""

    def __init__(self, finding: Finding, culprits: frozenset[Declaration] = frozenset()) -> None:
        super().__init__(finding)
        self.culprits = culprits


@dataclass(eq=False)
class Build:
    """One successful compilation."""

    unit: Unit
    output: Output
    files: SourceFiles

    @cached_property
    def _types(self) -> dict[tuple[int, int], set[CType]]:
        return reported(self.output.log)

    @cached_property
    def module(self) -> ir.Module:
        def real_name(found: re.Match[str]) -> str:
            file = self.unit.file_called(found[2]) or ""
            return found[1] + '"' + "".join(f"\\{byte:03o}" for byte in file.encode(errors="replace")) + '"'

        text = re.sub(r'(\.file\s+\d+ )"(.*?)"', real_name, self.output.ptx)
        texts = {name.encode(errors="replace").decode(): source for name, source in self.files.texts.items()}
        module = parse(text, f"{next(iter(self.unit.aliases.values()), 'empty')}.ptx", texts.get)
        variables: Variables = {}
        for number, probe in self.unit.probes.items():
            variables.setdefault(probe.declaration, {}).setdefault(probe.name, set()).update(self._types[number, 0])
        parameters = {self.entry(request): self.parameters(request) for request in self.unit.addresses}
        name_module(module, variables, parameters, self.unit.names)
        for request in self.unit.addresses:
            entry = self.entry(request)
            scalars = {p.name for p in parameters[entry] if p.type.is_number}
            name_registers(module.functions[entry], self.unit.kernels[request].main, scalars, variables)
        return module

    def entry(self, request: Request) -> str:
        return self.output.lowered_names[list(self.unit.addresses).index(request)]

    def parameters(self, request: Request) -> list[Parameter]:
        number = list(self.unit.addresses).index(request)
        types = [next(iter(found)) for key, found in sorted(self._types.items()) if key[0] == number]
        kernel = self.unit.kernels[request]
        written = next((d for d in kernel.declarations if d.body_at and len(d.parameters) == len(types)), kernel.main)
        parameters = []
        for position, type in enumerate(types):
            tokens = written.parameters[min(position, len(written.parameters) - 1)]
            name = parameter_name(tokens) or f"arg{position}"
            if any(token.text == "..." for token in tokens):
                name += str(position - len(written.parameters) + 1)
            parameters.append(Parameter(name, parameter_type(tokens), type))
        return parameters


class Builder:
    def __init__(self, file: Path, options: Options) -> None:
        self._file, self._options = file, options
        self._files = SourceFiles(options.include_dirs)
        self._corrections: dict[int, dict[Place, bool]] = {AMPERE: {}, HOPPER: {}}
        self._outlines: dict[int, Outline] = {}

    def outline(self, architecture: int = AMPERE) -> Outline:
        if architecture not in self._outlines:
            corrections = self._corrections[architecture]
            self._outlines[architecture] = Outline(self._file, self._options, architecture, self._files, corrections)
        return self._outlines[architecture]

    def build(self, requests: Sequence[Request]) -> Build:
        """For Ampere, whose PTX runs on the most GPUs, unless the code only compiles for Hopper."""
        try:
            return self.build_for(AMPERE, requests)
        except BuildError as error:
            failure = error
        if failure.finding.message.startswith("expected"):
            raise failure
        try:
            build = self.build_for(HOPPER, requests)
        except BuildError as error:
            raise (error if "sm_90" in failure.finding.message else failure) from None
        if any(request not in build.unit.kernels for request in requests):
            raise failure
        return build

    def build_for(self, architecture: int, requests: Sequence[Request] | None) -> Build:
        """With no requests, it compiles the whole file."""
        dropped: dict[Declaration, errors.Complaint] = {}
        probe = True
        while True:
            outline = self.outline(architecture)
            unit = Unit(outline, requests, self._options, set(dropped), probe)
            output = compile_to_ptx(unit.text, _flags(unit, architecture), [*unit.addresses.values()], self._options)
            if output.succeeded:
                return Build(unit, output, self._files)
            found = errors.complaints(output, unit)
            if wrong := re.search(rf"#error directive: {WRONG_BRANCH} (\d+)", output.log):
                place = outline.preprocessor.directives[int(wrong[1])].place
                if place not in self._corrections[architecture]:
                    self._corrections[architecture][place] = not outline.preprocessor.guesses[place]
                    del self._outlines[architecture]
                    continue
            if found[0].is_in_probe and probe:
                probe = False
            elif doubtful := {c.declaration: c for c in reversed(found) if c.declaration and _may_be_unused(c)}:
                dropped |= doubtful
            else:
                # If what was left out turns out to be needed, its own error is the one to show.
                words = {word for c in found for word in re.findall(r'"(\w+)"', c.message)}
                causes = [complaint for declaration, complaint in dropped.items() if declaration.names & words]
                raise BuildError(errors.finding(causes or found, unit), _culprits(found))


def _culprits(found: list[errors.Complaint]) -> frozenset[Declaration]:
    """After a syntax error the compiler may skip good code, so what it says from then on is not held against any."""
    last = next((index for index, complaint in enumerate(found) if complaint.is_syntax), len(found))
    return frozenset(complaint.declaration for complaint in found[: last + 1] if complaint.declaration)


def _may_be_unused(complaint: errors.Complaint) -> bool:
    """Declarations are picked by name, so `const std::string name` is picked by a kernel with a local `name`."""
    declaration = complaint.declaration
    if declaration is None or "static assertion" in complaint.message or complaint.is_syntax:
        return False
    # Leaving out a specialisation would not fail: it would silently select other code.
    return declaration.kind in ("constant", "using", "check", "type") and declaration.tokens[0].text != "template"


def _flags(unit: Unit, architecture: int) -> list[str]:
    standard = "-std=c++20" if unit.names & _CPP20 else "-std=c++17"
    if unit.names & _ASSEMBLY:  # Only the assembler reads inline assembly, and only an `sm_` target runs it.
        return [standard, f"-arch=sm_{architecture}", "-Xptxas=-O0"]
    return [standard, f"-arch=compute_{architecture}"]
