"""The translation unit that NVRTC is given: the device code that some kernels need, on the user's line numbers."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpusim.diagnostics import CompileError
from gpusim.nvrtc import libraries
from gpusim.nvrtc.bodies import declared_by, statements
from gpusim.nvrtc.c_types import PROBES, kernel_probe, variable_probe
from gpusim.nvrtc.compiler import Options
from gpusim.nvrtc.declarations import Declaration, NamespaceScope, declarators
from gpusim.nvrtc.outline import KernelSource, Outline, parameter_name
from gpusim.nvrtc.tokens import Token, Tokens, spell, tokenize

_LONGEST_GAP = 200
"""Up to this many lines are skipped with blank lines, and more with a `#line` directive."""
_WIDE_INTEGERS = ("int64_t", "uint64_t", "intptr_t", "uintptr_t")
_NOWHERE = ("", 0)
"""A position that makes the next token start with a `#line` directive."""


@dataclass(frozen=True)
class KernelRequest:
    """A kernel to compile. A template without arguments is parsed, but gives no code."""

    title: str
    """Its key in `Outline.kernels`."""
    arguments: str | None = None
    """Template arguments, such as "float, 256"."""


@dataclass(frozen=True)
class Probe:
    """A variable whose type the compiler is asked for."""

    name: str
    declaration: Declaration


class TranslationUnit:
    """Writes the text for one compilation, and remembers where each token of it came from.

    The text has three parts: library headers; the needed declarations, with probes for the types of their variables
    (see probes.h); and a probe for each kernel's parameters.
    """

    def __init__(
        self,
        outline: Outline,
        requests: Sequence[KernelRequest] | None,
        options: Options,
        without: set[Declaration],
        probe: bool,
        cast: bool = False,
    ) -> None:
        """With no requests it is the whole file: every kernel, and every variable in device memory.

        `without` are declarations to leave out. `probe` asks for the types of variables, besides parameters.
        `cast` picks each kernel by its parameters' types, which is needed if a library has a function of its name.
        """
        roots = [d for d in outline.declarations if d.kind == "variable" and requests is None]
        requests = [KernelRequest(title) for title in outline.kernels] if requests is None else requests
        self.outline, self._cast = outline, cast
        self.kernels = {r: outline.kernels[r.title] for r in requests if r.title in outline.kernels}
        self.addresses: dict[KernelRequest, str] = {}
        """For each kernel that gives code, a C++ expression for its address. Its position here numbers its probe."""
        self.probes: dict[int, Probe] = {}
        self.aliases: dict[str, str] = {}
        """The name that NVRTC knows each file by. It has no folder, so the PTX is the same wherever the file is."""
        self._usings: set[str] = set()
        self._lines: list[str] = []
        self._position = _NOWHERE
        """The user's file and line that the last line of text stands for."""
        self._previous = Token("punctuator", "")
        self._origins: dict[tuple[str, int], list[tuple[int, Token, Declaration | None]]] = defaultdict(list)
        """For each of the user's lines: the column in `text`, the token and the declaration of all that is on it."""
        roots += [declaration for kernel in self.kernels.values() for declaration in kernel.declarations]
        asked = {token.text for request in requests for token in tokenize(request.arguments or "")}
        needed = outline.needed_by(roots, asked, without)
        self.declarations = [declaration for declaration in outline.declarations if declaration in needed]
        self.names = asked.union(*(declaration.mentions for declaration in needed))

        headers = set(libraries.implied_headers(self.names - outline.own_names))
        endings = {kernel.main: self._add_address(request, kernel, headers) for request, kernel in self.kernels.items()}
        code: dict[Declaration, Tokens] = {
            d: libraries.redirect_std(d.tokens, outline.own_names, headers) for d in self.declarations
        }
        self._write_headers(sorted(headers), options)
        self._write_declarations(code, endings, probe)
        self._write_kernel_probes()

    def _write_declarations(
        self, code: dict[Declaration, Tokens], endings: dict[Declaration, str], probe: bool
    ) -> None:
        """`endings` has text to put after some of the declarations."""
        scopes: tuple[NamespaceScope, ...] = ()
        for declaration, tokens in code.items():
            scopes = self._switch_scopes(scopes, declaration.scopes)
            probes = self._variable_probes(declaration) if probe else {}
            for index, token in enumerate(tokens):
                self._write(token, declaration)
                if index in probes:
                    self._write(token._replace(kind="probe", text=probes[index]), None)
            self._lines[-1] += endings.get(declaration, "")
        self._switch_scopes(scopes, ())

    def _write_kernel_probes(self) -> None:
        """Each is put on the line of its kernel's name, so that an error in it is reported there."""
        self._lines += [f"using namespace {name};" for name in sorted(self._usings)]
        for number, (request, address) in enumerate(self.addresses.items()):
            kernel = self.kernels[request].main
            name = kernel.tokens[kernel.name_at]
            self._position = _NOWHERE
            self._write(name._replace(text=kernel_probe(number, address)), kernel)

    @property
    def text(self) -> str:
        return "\n".join(self._lines) + "\n"

    def origin(self, file: str, line: int, excerpt: str, column: int) -> tuple[Token, Declaration | None] | None:
        """The token at a column of one line of `text`, and the declaration that it is part of.

        `excerpt` is that line as the compiler quotes it. It picks one if several lines of `text` have the same number.
        """
        written = self._origins.get((file, line), [])
        matching = [entry for entry in written if excerpt.startswith(entry[1].text, entry[0])] or written
        matching.sort(key=lambda entry: entry[0])
        index = bisect_right([start for start, _, _ in matching], column) - 1
        return matching[max(index, 0)][1:] if matching else None

    def user_file(self, name: str) -> str | None:
        """The user's file that a `.file` directive names. NVRTC puts the working folder in front of its alias."""
        parts = re.split(r"[/\\]+", name)
        if libraries.is_library_path(parts):
            return None
        return next((file for file, alias in self.aliases.items() if alias == parts[-1]), None)

    def _add_address(self, request: KernelRequest, kernel: KernelSource, headers: set[str]) -> str:
        """Add a kernel to `addresses`. Returns any text that must follow its definition for that address to compile."""
        if request.arguments is not None:
            arguments = libraries.redirect_std(tokenize(request.arguments), self.outline.own_names, headers)
            self.addresses[request] = f"&{kernel.name}<{spell(arguments)} >"
            self._usings |= _launchers_usings(self.outline, kernel) & self.names
        elif kernel.title != kernel.name or (self._cast and not kernel.main.is_template):
            # A cast picks one overload. Its types are looked up where the kernel is.
            alias = f"gpusim_overload_{len(self.addresses)}"
            self.addresses[request] = f"({'::'.join([*kernel.main.namespace, alias])}*){kernel.name}"
            parameters = [libraries.redirect_std(p, self.outline.own_names, headers) for p in kernel.main.parameters]
            plain = [spell([token for token in p if token.text != "__grid_constant__"]) for p in parameters]
            return f" using {alias} = void({', '.join(plain)});"
        elif not kernel.main.is_template:
            self.addresses[request] = f"&{kernel.name}"
        return ""

    def _write_headers(self, implied: list[str], options: Options) -> None:
        """probes.h, then the preprocessor's directives in the user's order, then the headers that the code implies."""
        self._lines.append(PROBES.read_text(encoding="utf-8"))
        has_cute = libraries.installed("nvidia-cutlass") or libraries.user_copies(options.include_dirs)
        included = []
        directives = self.outline.preprocessor.directives
        conditions = [directive.text for directive in directives if directive.text.startswith("#if")]
        names = self.names.union(*(re.findall(r"\w+", condition) for condition in conditions))
        for directive in directives:
            headers = libraries.device_headers(directive.header, names) if directive.header else []
            if headers and directive.header.startswith(("cute/", "cutlass/")) and not has_cute:
                remedy = 'install them with: pip install "gpusim[cute]"'
                raise CompileError.at(directive.place, "CuTe's headers are not installed", remedy)
            included += headers
            texts = [f"#include <{header}>" for header in headers] if directive.header else [directive.text]
            for text in texts:
                if directive.place.file:
                    self._lines.append(f'#line {directive.place.line} "{self._alias(directive.place.file)}"')
                self._lines.append(text)
        includes = [f"#include <{header}>" for header in implied]
        # nvcc's `int64_t` is `long` on Linux, but under NVRTC libcu++ makes it `long long`. Code that uses such a
        # library must agree with it. Where we include it only for what the code needs of `std`, its types are renamed.
        if any(map(libraries.defines_integer_types, included)):
            self._lines += [*includes, "using gpusim_int64 = long long; using gpusim_uint64 = unsigned long long;"]
        else:
            self._lines += [*(f"#define {name} gpusim_library_{name}" for name in _WIDE_INTEGERS), *includes]
            self._lines += [f"#undef {name}" for name in _WIDE_INTEGERS]
            self._lines.append("using gpusim_int64 = ptrdiff_t; using gpusim_uint64 = size_t;")

    def _variable_probes(self, declaration: Declaration) -> dict[int, str]:
        """Text to insert, by the index of the token that it follows."""
        tokens = declaration.tokens
        names: dict[int, list[str]] = {}
        if declaration.kind in ("variable", "constant") and not any(token.text == "template" for token in tokens):
            names[len(tokens) - 1] = [tokens[index].text for index in declarators(tokens)]
        elif declaration.body_at:
            single = [p for p in declaration.parameters if all(token.text != "..." for token in p)]
            names[declaration.body_at] = [name for name in map(parameter_name, single) if name]
            for end, statement in statements(declaration):
                if all(token.text != "constexpr" for token in statement):
                    names[end] = [statement[index].text for index in declared_by(statement)]
        probes: dict[int, str] = defaultdict(str)
        is_managed = not declaration.body_at and any(token.text == "__managed__" for token in tokens)
        for index, declared in names.items():
            for name in declared:
                number = len(self.addresses) + len(self.probes)
                self.probes[number] = Probe(name, declaration)
                probes[index] += variable_probe(number, name, is_managed)
        return probes

    def _switch_scopes(
        self, current: tuple[NamespaceScope, ...], wanted: tuple[NamespaceScope, ...]
    ) -> tuple[NamespaceScope, ...]:
        """Close and open namespaces until exactly those of `wanted` are open. Returns `wanted`."""
        shared = sum(a is b for a, b in zip(current, wanted))
        self._lines.append("}" * (len(current) - shared))
        self._position = _NOWHERE
        opening: Tokens = [token for scope in wanted[shared:] for token in scope.opening]
        for token in opening:
            self._write(token, None)
        return wanted

    def _alias(self, file: str) -> str:
        if file not in self.aliases:
            name = re.sub(r"[^\w.+-]", "_", Path(file).name, flags=re.ASCII)
            self.aliases[file] = f"{len(self.aliases)}_{name}" if name in self.aliases.values() else name
        return self.aliases[file]

    def _write(self, token: Token, declaration: Declaration | None) -> None:
        """Append a token, so that the compiler finds it on the line where the user wrote it."""
        file, line = self._position
        if token.file == file and 0 <= token.line - line <= _LONGEST_GAP and token.kind != "pragma":
            self._lines += [""] * (token.line - line)
        else:
            self._lines += [f'#line {token.line} "{self._alias(token.file)}"', ""]
        # Tokens from macros get a space, or they could join with their neighbours into other tokens.
        needs_space = token.spaced or token.hide_set or self._previous.hide_set or token.kind == "probe"
        if needs_space and self._lines[-1]:
            self._lines[-1] += " "
        self._origins[token.file, token.line].append((len(self._lines[-1]), token, declaration))
        self._lines[-1] += token.text
        ends_line = token.kind == "pragma" or "\n" in token.text
        self._position = _NOWHERE if ends_line else (token.file, token.line)
        self._previous = token


def _launchers_usings(outline: Outline, kernel: KernelSource) -> set[str]:
    """The `using namespace` statements in host functions that launch a kernel. Its template arguments may need them."""
    launchers = [d for d in outline.declarations if d.kind == "host" and d.body_at and kernel.main.name in d.mentions]
    found = [statement for launcher in launchers for _, statement in statements(launcher) if len(statement) == 3]
    return {name.text for using, namespace, name in found if spell([using, namespace]) == "using namespace"} - {"std"}
