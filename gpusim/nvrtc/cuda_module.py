"""A CUDA C++ file as a module: its kernels by their C++ names."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from gpusim.diagnostics import ArgumentError, CompileError, InputError
from gpusim.machine.program import address_of
from gpusim.numerics.formats import Array, DType
from gpusim.nvrtc import compiler, templates
from gpusim.nvrtc.builds import AMPERE, Build, BuildError, FileCompiler
from gpusim.nvrtc.compiler import Options
from gpusim.nvrtc.files import read_source
from gpusim.nvrtc.outline import KernelSource
from gpusim.nvrtc.source_names import without_unit_name
from gpusim.nvrtc.tokens import closing_angle, in_angles, spell, tokenize
from gpusim.nvrtc.unit import KernelRequest
from gpusim.ptx import ir
from gpusim.ptx.initialisers import initial_bytes
from gpusim.ptx.types import DTYPES
from gpusim.runtime.kernel import Kernel, Prepared
from gpusim.runtime.module import Module, PtxKernel, UnknownName, unknown_name

_MOST_GUESSES = 4


class CudaKernel(PtxKernel):
    def __init__(self, name: str, build: Build, request: KernelRequest, variables: dict[str, Array]) -> None:
        super().__init__(name, build.module, build.entry(request), build.output.ptx, variables)
        self._parameters = build.parameters(request)

    @property
    def _array_types(self) -> dict[str, DType | None]:
        return {p.name: None if p.type.kind in ("void", "record") else p.type.dtype for p in self._parameters}

    def _checked(self, index: int, value: Any) -> Any:
        return self._parameters[index].checked(value)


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
    """Plain kernels are compiled together at once, and each instance of a template when it is asked for."""

    def __init__(self, file: Path, options: Options) -> None:
        read_source(file)  # A wrong path is the first thing to say, whether or not NVRTC is installed.
        compiler.require()
        self._builder = FileCompiler(file.absolute(), options)
        self._kernels, self._variables = {}, {}
        self._builds = [self._first_build()]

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
        known = {
            without_unit_name(mangled): (build.module, mangled, source)
            for build in self._builds
            for mangled, source in build.module.source_names.items()
            if build.module.variables[mangled].space != "shared"
        }
        keys = [
            k for k, (_, _, v) in known.items() if v.name == plain and all(f"{len(n)}{n}" in k for n in namespaces if n)
        ]
        if not keys:
            raise unknown_name("variable", name, sorted({source.name for _, _, source in known.values()}))
        if len(keys) > 1 and name not in keys:
            raise UnknownName(f"several variables are called `{name}`; give its namespace")
        module, mangled, source = known[name if name in keys else keys[0]]
        return self._storage(module, mangled).view(DTYPES[source.type] if dtype is None else dtype)

    def _storage(self, module: ir.Module, mangled: str) -> Array:
        """A variable in an anonymous namespace has another mangled name in each build, but is one variable."""
        key = without_unit_name(mangled)
        if key not in self._variables:
            self._variables[key] = initial_bytes(module.variables[mangled], partial(address_of, module))
        return self._variables.setdefault(mangled, self._variables[key])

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
                self._builds.append(build := self._builder.build([request]))
            except BuildError as error:
                notes = (*error.finding.notes, f"while compiling `{name}`")
                raise CompileError(replace(error.finding, notes=notes)) from None
        for mangled in build.module.source_names:
            if without_unit_name(mangled) != mangled and build.module.variables[mangled].space != "shared":
                self._storage(build.module, mangled)
        return CudaKernel(name, build, request, self._variables)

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
