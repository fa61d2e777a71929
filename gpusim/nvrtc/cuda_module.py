"""A CUDA C++ file as a module: its kernels by their C++ names."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from gpusim.analysis.pointers import pointer_flow
from gpusim.diagnostics import ArgumentError, CompileError, Finding, InputError
from gpusim.machine.instruction_set import effects_of
from gpusim.machine.job import PtxText
from gpusim.machine.program import Program
from gpusim.numerics.formats import Array, DType
from gpusim.nvrtc import compiler, hints, templates
from gpusim.nvrtc.builds import Build, BuildError, FileCompiler
from gpusim.nvrtc.compiler import Options
from gpusim.nvrtc.outline import KernelSource, Outline
from gpusim.nvrtc.tokens import closing_angle, in_angles, spell, tokenize
from gpusim.nvrtc.unit import KernelRequest
from gpusim.ptx.linker import link
from gpusim.ptx.mangling import without_unit_name
from gpusim.runtime.context import current_gpu
from gpusim.runtime.device import DEVICE
from gpusim.runtime.execution import note_unchecked
from gpusim.runtime.kernel import Kernel, Prepared
from gpusim.runtime.module import Module, PtxKernel, UnknownName, unknown_name

_MOST_GUESSES = 4


def _name_of(request: KernelRequest) -> str:
    return request.title if request.arguments is None else f"{request.title}<{request.arguments}>"


class CudaKernel(PtxKernel):
    """A kernel whose parameters have C types, which its arguments are checked against.

    It is compiled for one architecture. A launch on a GPU of another goes to the same kernel, compiled for that.
    """

    def __init__(self, owner: CudaModule, request: KernelRequest, architecture: str, build: Build) -> None:
        entry, names = build.entry(request), owner._linked_names[build]
        ptx = PtxText(
            lambda: build.output.ptx,
            names,
            build.hints(request),
            None if build.options.debug else lambda: build.debug_file.kernel(entry),
            build.architecture,
            self._code_for,
        )
        super().__init__(_name_of(request), owner._parsed, names[entry], ptx)
        self._owner, self._architecture = owner, architecture
        self._build, self._request, self._parameters = build, request, build.parameters(request)

    def _code_for(self, architecture: str) -> tuple[Program, PtxText]:
        with DEVICE.lock:
            kernel = self._owner._kernel(self._request, architecture)
            return kernel._program, kernel._ptx

    @property
    def _array_types(self) -> dict[str, DType | None]:
        return {p.name: None if p.type.kind in ("void", "record") else p.type.dtype for p in self._parameters}

    def _checked(self, index: int, value: Any) -> Any:
        return self._parameters[index].checked(value)

    def _prepare(self, args: tuple[Any, ...]) -> Prepared:
        if (architecture := current_gpu().architecture) != self._architecture:
            return self._owner._kernel(self._request, architecture)._prepare(args)
        prepared = super()._prepare(args)
        for header in self._build.unit.outline.preprocessor.skipped_headers:
            note_unchecked(f"the header `{header}`, which was not found")
        if unfilled := tuple(self._unfilled_variables()):
            prepared.ptx = replace(prepared.ptx, hints=(*prepared.ptx.hints, *unfilled))
        return prepared

    def _unfilled_variables(self) -> Iterator[Finding]:
        """Those that the kernel only reads, that the file's host code would fill, and that nothing has filled."""
        for symbol in self._program.variables:
            known = self._module.source_names.get(symbol)
            place = self._build.filled_by_host.get(known.name) if known else None
            if not known or not place or symbol in pointer_flow(self._program).written:
                continue
            if not DEVICE.variable_bytes(self._module, symbol).any():
                yield hints.unfilled_variable(known.name, place)


class Overloads(Kernel):
    """Kernels that share a name. As in C++, a launch takes the one that its arguments fit."""

    def __init__(self, name: str, kernels: list[Kernel]) -> None:
        self.name, self._kernels = name, kernels

    def _prepare(self, args: tuple[Any, ...]) -> Prepared:
        fitting, reasons = {}, []
        for kernel in self._kernels:
            try:
                fitting[kernel.name] = kernel._prepare(args)
            except ArgumentError as error:
                reasons.append(f"\n  {kernel.name}: {error}")
        if not fitting:
            raise ArgumentError(f"these arguments fit no overload of `{self.name}`:{''.join(reasons)}")
        if len(fitting) > 1:
            raise ArgumentError(f"these arguments fit several overloads; ask for one of {', '.join(fitting)}")
        return fitting.popitem()[1]


class CudaModule(Module):
    """Plain kernels are compiled together at once, and each instance of a template when it is asked for.

    That is done again for each GPU that they are launched on. Later builds are linked into the first, so all the
    kernels share their variables and function addresses.
    """

    def __init__(self, file: Path, text: str, options: Options) -> None:
        compiler.require()
        self._builder = FileCompiler(file.absolute(), text, options)
        self._kernels = {}
        self._architecture = current_gpu().architecture
        first = self._first_build(self._architecture)
        self._parsed = first.module
        self._builds = {self._architecture: [first]}
        self._compiled: dict[tuple[KernelRequest, str], CudaKernel] = {}
        self._linked_names = {first: {name: name for name in (*first.module.functions, *first.module.variables)}}
        """For each build, the names that its functions and variables have in `_parsed`."""

    def _first_build(self, architecture: str) -> Build:
        """Kernels that do not compile are set aside until they are asked for, provided that some others do."""
        requests: list[KernelRequest] | None = None
        while True:
            try:
                return self._builder.build_for(architecture, requests)
            except BuildError as error:
                outline, culprits = self._builder.outline(architecture), error.culprits
            requests = requests or [KernelRequest(title) for title in outline.kernels]
            needs = {r: outline.needed_by(outline.kernels[r.title].declarations, (), set()) for r in requests}
            sound = [request for request in requests if not needs[request] & culprits]
            if not sound or sound == requests:
                return self._any_build(architecture, requests, is_located=not sound)
            requests = sound

    def _any_build(self, architecture: str, requests: list[KernelRequest], is_located: bool) -> Build:
        try:
            return self._builder.build(architecture, requests)
        except BuildError as error:
            failure = error
        # The assembler does not always say which kernel it means.
        for request in requests if not is_located and "assembler" in failure.finding.message else ():
            try:
                return self._builder.build(architecture, [request])
            except BuildError:
                continue
        raise CompileError(failure.finding)

    @property
    def _outline(self) -> Outline:
        return self._builder.outline(self._architecture)

    def __iter__(self) -> Iterator[str]:
        return iter(self._outline.kernels)

    def variable(self, name: str, dtype: DTypeLike | None = None) -> Array:
        *namespaces, plain = name.split("::")
        module = self._parsed
        known = {m: source.name for m, source in module.source_names.items() if module.variables[m].space != "shared"}
        # A mangled name spells each namespace as its length and then its letters.
        parts = [f"{len(namespace)}{namespace}" for namespace in namespaces if namespace]
        found = [m for m in known if known[m] == plain and all(part in without_unit_name(m) for part in parts)]
        if not found:
            raise unknown_name("variable", name, sorted(set(known.values())))
        if len(found) > 1 and name not in found:
            raise UnknownName(f"several variables are called `{name}`; give its namespace")
        return self._variable_array(name if name in found else found[0], dtype)

    def _find(self, name: str) -> Kernel:
        outline = self._outline
        tokens = tokenize(str(name).strip().removeprefix("::").replace("/*", "/ *"))
        end = next((index for index, token in enumerate(tokens) if token.text in ("<", "(")), len(tokens))
        stem, mark = spell(tokens[:end]), spell(tokens[end : end + 1])
        found = [k for k in outline.kernels.values() if k.name == stem]
        found = found or [k for k in outline.kernels.values() if k.name.endswith(f"::{stem}")]
        if mark == "(":
            found = [k for k in found if k.title == k.name or k.title == k.name + spell(tokens[end:])]
        if not found or (mark == "<" and closing_angle(tokens, end) != len(tokens) - 1):
            raise unknown_name("kernel", name, list(self))
        if len(names := dict.fromkeys(kernel.name for kernel in found)) > 1:
            raise UnknownName(f"`{stem}` could be {' or '.join(names)}; give its namespace")
        plain = [kernel for kernel in found if not kernel.main.is_template]
        if mark == "<" or not plain:
            template = next((kernel for kernel in found if kernel.main.is_template), None)
            if template is None:
                raise UnknownName(f"`{stem}` is not a template; ask for it without `<...>`")
            expanded = outline.preprocessor.macros.expand(tokens[end:])
            arguments = templates.normalised(outline, in_angles(expanded, 0)) if mark == "<" else ""
            return self._kernel(KernelRequest(template.title, arguments)) if arguments else self._guessed(template)
        kernels: list[Kernel] = [self._kernel(KernelRequest(kernel.title)) for kernel in plain]
        return kernels[0] if len(kernels) == 1 else Overloads(plain[0].name, kernels)

    def _kernel(self, request: KernelRequest, architecture: str = "") -> CudaKernel:
        key = request, architecture or self._architecture
        if key not in self._compiled:
            try:
                self._compiled[key] = CudaKernel(self, *key, self._build_with(*key))
            except BuildError as error:
                notes = (*error.finding.notes, f"while compiling `{_name_of(request)}`")
                raise CompileError(replace(error.finding, notes=notes)) from None
        return self._compiled[key]

    def _build_with(self, request: KernelRequest, architecture: str) -> Build:
        if request.title not in self._builder.outline(architecture).kernels:
            architecture = self._architecture  # An `#if` hides it from that GPU. The launch will say so.
        if architecture not in self._builds:
            self._builds[architecture] = [self._linked(self._first_build(architecture))]
        builds = self._builds[architecture]
        if not any(request in build.unit.addresses for build in builds):
            builds.append(self._linked(self._builder.build(architecture, [request])))
        return next(build for build in builds if request in build.unit.addresses)

    def _linked(self, build: Build) -> Build:
        self._linked_names[build] = link(self._parsed, build.module, without_unit_name, effects_of)
        return build

    def _guessed(self, template: KernelSource) -> Kernel:
        failures = []
        for arguments in templates.candidates(self._outline, template)[:_MOST_GUESSES]:
            try:
                return self._kernel(KernelRequest(template.title, arguments))
            except CompileError as error:
                # A launch may take its arguments from something that only the running host program knows.
                unknown = re.match(r'identifier "(\w+)" is undefined', error.finding.message)
                if not unknown or unknown[1] not in re.findall(r"\w+", arguments):
                    failures.append(error.finding)
        parameters = ", ".join(spell(parameter) for parameter in template.declarations[0].template_parameters)
        remedy = f"ask for `{template.name}<...>`, with arguments for <{parameters}>"
        if failures:
            raise CompileError(replace(failures[0], help=failures[0].help or remedy))
        raise InputError(
            f"`{template.name}` is a template with no defaults and no launch with constant arguments; {remedy}"
        )
