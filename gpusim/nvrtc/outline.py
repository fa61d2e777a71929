"""What a CUDA file holds, and which part of it a kernel needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gpusim.diagnostics import CompileError, InputError, Place
from gpusim.nvrtc.compiler import Options
from gpusim.nvrtc.declarations import Declaration, declarations, declarators
from gpusim.nvrtc.preprocessor import PRELUDE, Preprocessor, SourceFiles
from gpusim.nvrtc.tokens import Tokens, check_brackets, spell, tokenize


@dataclass(eq=False)
class KernelSource:
    """One kernel, or one template with its specialisations."""

    title: str
    """Its qualified name; followed by its parameters' types if it is one of several overloads."""
    declarations: list[Declaration]

    @property
    def main(self) -> Declaration:
        """The first declaration that has a body."""
        return next(declaration for declaration in self.declarations if declaration.body_at)

    @property
    def name(self) -> str:
        return self.main.qualified_name

    @property
    def place(self) -> Place:
        return self.main.tokens[self.main.name_at].place


def parameter_name(parameter: Tokens) -> str:
    return next((parameter[index].text for index in declarators(parameter)), "")


def parameter_type(parameter: Tokens) -> str:
    name = parameter_name(parameter)
    return spell([token for token in parameter if token.text not in (name, "__restrict__", "__grid_constant__")])


class Outline:
    """A preprocessed file: its declarations in order, an index of them by name, and its kernels by title."""

    def __init__(
        self, file: Path, options: Options, architecture: str, files: SourceFiles, corrections: dict[Place, bool]
    ) -> None:
        self.preprocessor = preprocessor = Preprocessor(files, corrections)
        preprocessor.read(PRELUDE)
        for macro in (*_architecture_macros(architecture), *options.defines):
            preprocessor.define(_definition(macro))
        preprocessor.read(file)
        check_brackets(preprocessor.tokens)

        found = declarations(preprocessor.tokens)
        own = [declaration for declaration in found if declaration.tokens[0].file != str(PRELUDE)]
        self.own_names = {name for declaration in own for name in declaration.names}
        # The prelude declares what host headers would. The user's own declaration of such a name replaces it.
        taken = {name for declaration in own if not declaration.namespace for name in declaration.names}
        self.declarations = [d for d in found if d.tokens[0].file != str(PRELUDE) or not d.names & taken]
        self.by_name: dict[str, list[Declaration]] = defaultdict(list)
        for declaration in self.declarations:
            for name in declaration.names:
                self.by_name[name].append(declaration)
        self.kernels = _kernels(own)

    def needed_by(
        self, roots: Iterable[Declaration], names: Iterable[str], without: set[Declaration]
    ) -> set[Declaration]:
        """The device code that `roots` and `names` reach, leaving out the declarations in `without`.

        It follows names alone, with no regard to scope or overloading, so it may find too much.
        """
        needed = {*roots, *(d for d in self.declarations if d.kind in ("using", "check"))} - without
        # Operators are used without being named, so they are always needed.
        pending = {"operator", *names, *(name for declaration in needed for name in declaration.mentions)}
        seen: set[str] = set()
        while pending:
            seen.add(name := pending.pop())
            for declaration in self.by_name.get(name, ()):
                if declaration.kind not in ("host", "kernel") and declaration not in without:
                    needed.add(declaration)
                    pending |= declaration.mentions - seen
            if name == "for":  # A loop over a range calls `begin` and `end` without naming them.
                pending |= {"begin", "end"} - seen
        return needed


def _architecture_macros(architecture: str) -> list[str]:
    number = architecture.removesuffix("a")
    specific = [f"__CUDA_ARCH_FEAT_SM{number}_ALL", f"__CUDA_ARCH_SPECIFIC__={number}0"]
    return [f"__CUDA_ARCH__={number}0", *(specific if architecture != number else ())]


def _definition(macro: str) -> Tokens:
    """The tokens of the `#define` that `-D NAME=VALUE` stands for."""
    name, equals, value = macro.partition("=")
    try:
        tokens = tokenize(f"{name} {value if equals else 1}")
    except CompileError:
        tokens = []
    if not tokens or not name.partition("(")[0].isidentifier():
        raise InputError(f"cannot define `{macro}`; write NAME or NAME=VALUE")
    return tokens


def _kernels(found: list[Declaration]) -> dict[str, KernelSource]:
    """Group the kernels' declarations by title. Templates of one name form one entry, and each overload another."""
    families: dict[str, list[Declaration]] = defaultdict(list)
    for declaration in found:
        if declaration.kind == "kernel":
            families[declaration.qualified_name].append(declaration)
    kernels: dict[str, KernelSource] = {}
    for name, family in families.items():
        templates = [d for d in family if d.template_parameters or (d.is_template and d.body_at)]
        plain = [d for d in family if d.body_at and not d.is_template]
        if any(declaration.body_at for declaration in templates):
            kernels[name] = KernelSource(name, templates)
        for declaration in plain:
            types = ", ".join(map(parameter_type, declaration.parameters))
            is_overloaded = len(plain) > 1 or bool(templates)
            title = f"{name}({types})" if is_overloaded else name
            kernels.setdefault(title, KernelSource(title, [])).declarations.append(declaration)
    return kernels
