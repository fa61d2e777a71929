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
from gpusim.numerics.formats import Array, DType
from gpusim.nvrtc import compiler, hints, templates
from gpusim.nvrtc.builds import AMPERE, Build, BuildError, FileCompiler
from gpusim.nvrtc.compiler import Options
from gpusim.nvrtc.files import read_source
from gpusim.nvrtc.outline import KernelSource
from gpusim.nvrtc.tokens import closing_angle, in_angles, spell, tokenize
from gpusim.nvrtc.unit import KernelRequest
from gpusim.ptx import ir
from gpusim.ptx.linker import link
from gpusim.ptx.mangling import without_unit_name
from gpusim.runtime.device import DEVICE
from gpusim.runtime.execution import note_unchecked
from gpusim.runtime.kernel import Kernel, Prepared
from gpusim.runtime.module import Module, PtxKernel, UnknownName, unknown_name

_MOST_GUESSES = 4


class CudaKernel(PtxKernel):
    """A kernel whose parameters have C types, which its arguments are checked against."""

    def __init__(
        self, name: str, build: Build, request: KernelRequest, module: ir.PtxModule, names: dict[str, str]
    ) -> None:
        """`module` is the file's, into which `build` was linked; `names` are the build's names there."""
        entry = build.entry(request)
        ptx = PtxText(lambda: build.output.ptx, names, build.hints(request), lambda: build.debug_file.kernel(entry))
        super().__init__(name, module, names[entry], ptx)
        self._build, self._request, self._parameters = build, request, build.parameters(request)

    def _name_registers_of(self, function: ir.Function) -> None:
        """`function` is another compiler's PTX for this same kernel."""
        self._build.name_registers_of(function, self._request)

    @property
    def _array_types(self) -> dict[str, DType | None]:
        return {p.name: None if p.type.kind in ("void", "record") else p.type.dtype for p in self._parameters}

    def _checked(self, index: int, value: Any) -> Any:
        return self._parameters[index].checked(value)

    def _prepare(self, args: tuple[Any, ...]) -> Prepared:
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

    Later builds are linked into the first, so all the kernels share their variables and function addresses.
    """

    def __init__(self, file: Path, options: Options) -> None:
        read_source(file)  # A wrong path is the first thing to say, whether or not NVRTC is installed.
        compiler.require()
        self._builder = FileCompiler(file.absolute(), options)
        self._kernels = {}
        first = self._first_build()
        self._parsed = first.module
        self._builds = {first: {name: name for name in (*first.module.functions, *first.module.variables)}}
        """For each build, the names that its functions and variables have in `_parsed`."""

    def _first_build(self) -> Build:
        """Kernels that do not compile are set aside until they are asked for, provided that some others do."""
        requests: list[KernelRequest] | None = None
        while True:
            try:
                return self._builder.build_for(AMPERE, requests)
            except BuildError as error:
                outline, culprits = self._builder.outline(), error.culprits
            requests = requests or [KernelRequest(title) for title in outline.kernels]
            needs = {r: outline.needed_by(outline.kernels[r.title].declarations, (), set()) for r in requests}
            sound = [request for request in requests if not needs[request] & culprits]
            if not sound or sound == requests:
                return self._any_build(requests, is_located=not sound)
            requests = sound

    def _any_build(self, requests: list[KernelRequest], is_located: bool) -> Build:
        try:
            return self._builder.build(requests)
        except BuildError as error:
            failure = error
        # The assembler does not always say which kernel it means.
        for request in requests if not is_located and "assembler" in failure.finding.message else ():
            try:
                return self._builder.build([request])
            except BuildError:
                continue
        raise CompileError(failure.finding)

    def __iter__(self) -> Iterator[str]:
        return iter(self._builder.outline().kernels)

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
        outline = self._builder.outline()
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
        kernels = [self._kernel(KernelRequest(kernel.title)) for kernel in plain]
        return kernels[0] if len(kernels) == 1 else Overloads(plain[0].name, kernels)

    def _kernel(self, request: KernelRequest) -> Kernel:
        name = request.title if request.arguments is None else f"{request.title}<{request.arguments}>"
        build = next((build for build in self._builds if request in build.unit.addresses), None)
        if build is None:
            try:
                build = self._builder.build([request])
            except BuildError as error:
                notes = (*error.finding.notes, f"while compiling `{name}`")
                raise CompileError(replace(error.finding, notes=notes)) from None
            self._builds[build] = link(self._parsed, build.module, without_unit_name, effects_of)
        return CudaKernel(name, build, request, self._parsed, self._builds[build])

    def _guessed(self, template: KernelSource) -> Kernel:
        failures = []
        for arguments in templates.candidates(self._builder.outline(), template)[:_MOST_GUESSES]:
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
