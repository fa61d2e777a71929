"""The C preprocessor, for the user's own files.

NVRTC has one, but does not show what it produces, and host code can only be told from device code after macros have
been expanded. Library headers are not read here, but left to NVRTC.

So an `#if` may ask about a macro that only a library defines. This preprocessor guesses that it is undefined, and
hands NVRTC the same condition with an `#error` on the other branch. If that error fires, `builds.py` records a
correction and preprocesses the file again.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from gpusim.diagnostics import CompileError, Place, remember_source
from gpusim.nvrtc.files import read_source
from gpusim.nvrtc.integers import evaluate
from gpusim.nvrtc.libraries import is_library
from gpusim.nvrtc.macros import Macros
from gpusim.nvrtc.tokens import Token, Tokens, closing, logical_lines, spell, text_at, tokenize

PRELUDE = Path(__file__).with_name("prelude.h")
WRONG_BRANCH = "gpusim took the wrong branch"
_MAX_INCLUDE_DEPTH = 64
_MAX_INCLUDES = 5000
_LIBRARY_SWITCH = re.compile(
    r"(__CUDA_NO_|CUDA_NO_|_?CCCL_|_?LIBCUDACXX_|_CG_|CUB_(?!STDERR$)|CUTE_|CUTLASS_|THRUST_)\w+"
)
"""CUB_STDERR is for the host, and would need <cstdio>."""
_NOT_A_SETTING = re.compile(r"_|(defined|true|false|and|or|not|WIN32|WIN64)$")
"""Names in an `#if` that are the language's or the system's."""
_IGNORED = ("line", "warning", "ident", "import", "")


@dataclass(frozen=True)
class Directive:
    """Something that NVRTC must see before the user's code: a library's header, or else lines of text."""

    place: Place
    header: str = ""
    text: str = ""


class SourceFiles:
    """Finds, reads and tokenizes the user's files.

    Each is read once, so a template that is compiled later still sees the text as it was loaded.
    """

    def __init__(self, include_dirs: tuple[str, ...], texts: dict[str, str] | None = None) -> None:
        """`texts` are those of files that need not be on the disk."""
        self._include_dirs = [Path(folder) for folder in include_dirs]
        self._lines: dict[Path, list[list[Token]]] = {}
        self._found: dict[tuple[str, Path], Path | None] = {}
        self.texts = dict(texts or {})

    def lines(self, file: Path) -> list[list[Token]]:
        if file not in self._lines:
            if (text := self.texts.get(str(file))) is None:
                text = self.texts[str(file)] = read_source(file)
            remember_source(str(file), text)
            self._lines[file] = logical_lines(text, str(file))
        return self._lines[file]

    def find(self, name: str, folder: Path) -> Path | None:
        if (name, folder) not in self._found:
            candidates = [base / name for base in (folder, *self._include_dirs)]
            try:
                self._found[name, folder] = next((file.resolve() for file in candidates if file.is_file()), None)
            except (OSError, ValueError):
                self._found[name, folder] = None
        return self._found[name, folder]


@dataclass
class _Conditional:
    """An `#if` whose `#endif` has not been reached yet."""

    place: Place
    active: bool
    """Whether the current branch is taken."""
    settled: bool
    """Whether later branches are skipped: one has been taken, or the whole `#if` lies in skipped code."""
    last_line: int = 0


@dataclass
class OpenQuestion:
    """An `#if` that asks for an unknown macro, which a skipped header may define."""

    macro: str
    header: str
    place: Place
    conditional: _Conditional

    def covers(self, file: str, first_line: int, last_line: int) -> bool:
        """Whether any of these lines lies between the `#if` and its `#endif`."""
        return file == self.place.file and self.place.line <= last_line and first_line <= self.conditional.last_line


@dataclass
class Preprocessor:
    """Reads files into `tokens`, and collects in `directives` what is left for NVRTC to do."""

    files: SourceFiles
    corrections: dict[Place, bool]
    """The conditions, by line, on which NVRTC has overruled this preprocessor."""
    macros: Macros = field(default_factory=Macros)
    tokens: list[Token] = field(default_factory=list)
    directives: list[Directive] = field(default_factory=list)
    guesses: dict[Place, bool] = field(default_factory=dict)
    """The value that was assumed for each condition that NVRTC is asked to confirm."""
    skipped_headers: dict[str, Place] = field(default_factory=dict)
    """The headers that were not found and seem to be the user's own, each with its `#include`."""
    open_questions: list[OpenQuestion] = field(default_factory=list)
    definitions: dict[str, Place] = field(default_factory=dict)
    """Where each macro was last defined."""
    _skipped_own_header: str = ""
    """The latest that was included with quotes. One in angle brackets is a library's, and holds no settings."""
    _unexpanded: list[Token] = field(default_factory=list)
    _once: set[Path] = field(default_factory=set)
    _includes: int = 0

    def read(self, file: Path, depth: int = 0) -> None:
        conditionals: list[_Conditional] = []
        for line in self.files.lines(file):
            if line[0].text != "#":
                if not conditionals or conditionals[-1].active:
                    self._unexpanded += line
            elif (word := text_at(line, 1)) in ("if", "ifdef", "ifndef", "elif", "else", "endif"):
                self._conditional(word, line, conditionals)
            elif not conditionals or conditionals[-1].active:
                self._directive(word, line, file, depth)
        if conditionals:
            raise CompileError.at(conditionals[-1].place, "this `#if` has no `#endif`", kind="syntax")
        self._flush()

    def define(self, tokens: Tokens) -> None:
        """`tokens` are those after `#define`. A macro that configures a library is passed on to NVRTC too."""
        self.macros.define(tokens)
        name = tokens[0]
        if len(tokens) == 1:  # An `#ifndef` before such a definition is a header's guard.
            self.open_questions = [question for question in self.open_questions if question.macro != name.text]
        self.definitions[name.text] = name.place
        if name.text == "NDEBUG":  # NVRTC will not see this macro, so `assert` has to be turned off here.
            self.macros.define(tokenize("assert(...) ((void)0)"))
        elif _LIBRARY_SWITCH.fullmatch(name.text) and self.macros.table[name.text].parameters is None:
            text = f"#undef {name.text}\n#define {name.text} {spell(self.macros.expand(tokens[1:]))}"
            self.directives.append(Directive(name.place, text=text))

    def _flush(self) -> None:
        """Expand the code that has been read so far. This must happen before the set of macros changes."""
        self.tokens += self.macros.expand(self._unexpanded)
        self._unexpanded = []

    def _directive(self, word: str, line: Tokens, file: Path, depth: int) -> None:
        place, rest = line[0].place.whole_line, line[2:]
        if word == "pragma":
            if text_at(rest, 0) == "once":
                self._once.add(file)
            elif text_at(rest, 0) in ("unroll", "nounroll", "pack"):
                text = f"#pragma {rest[0].text} {spell(self.macros.expand(rest[1:]))}"
                self._unexpanded.append(line[0]._replace(kind="pragma", text=text))
        elif word == "error":
            self.directives.append(Directive(place, text=f"#error {spell(rest)}"))
        elif word in ("define", "undef"):
            if not rest or rest[0].kind != "name":
                raise CompileError.at(place, f"`#{word}` needs a macro's name", kind="syntax")
            self._flush()
            if word == "define":
                self.define(rest)
            elif self.macros.table.pop(rest[0].text, None) and rest[0].text == "NDEBUG":
                self.macros.table.pop("assert", None)
        elif word == "include":
            self._flush()
            self._include(rest, place, depth)
        elif word not in _IGNORED and not word.isdigit():
            raise CompileError.at(place, f"`#{word}` is not a preprocessor directive", kind="syntax")

    def _header(self, tokens: Tokens, place: Place) -> tuple[str, Path | None]:
        """The name in `"name"` or `<name>`, and its file if it is one of the user's."""
        tokens = self.macros.expand(tokens) if tokens and tokens[0].kind == "name" else tokens
        found = re.match(r'"(.+?)"|<(.+?)>', "".join(token.text for token in tokens))
        if not found:
            raise CompileError.at(place, 'expected "a file" or <a file>', kind="syntax")
        name = (found[1] or found[2]).replace("\\", "/")
        may_shadow_library = found[1] and "/" not in name  # The user's own "mma.h" hides the library's.
        if is_library(name) and not may_shadow_library:
            return name, None
        return name, self.files.find(name, Path(place.file).parent)

    def _include(self, tokens: Tokens, place: Place, depth: int) -> None:
        name, header = self._header(tokens, place)
        self._includes += 1
        if depth > _MAX_INCLUDE_DEPTH or self._includes > _MAX_INCLUDES:
            raise CompileError.at(place, "headers include each other without end", "start each with `#pragma once`")
        if header:
            if header not in self._once:
                self.read(header, depth + 1)
        elif is_library(name):
            self.directives.append(Directive(place, header=name))
        elif not _is_standard(name):
            self.skipped_headers.setdefault(name, place)
            if tokens[0].text != "<":
                self._skipped_own_header = name

    def _conditional(self, word: str, line: Tokens, conditionals: list[_Conditional]) -> None:
        place = line[0].place.whole_line
        if word.startswith("if"):
            in_skipped_code = bool(conditionals) and not conditionals[-1].active
            conditionals.append(_Conditional(place, active=False, settled=in_skipped_code))
        elif not conditionals:
            raise CompileError.at(place, f"this `#{word}` has no `#if`", kind="syntax")
        if word == "endif":
            conditionals.pop().last_line = place.line
            return
        prefix = {"ifdef": "defined", "ifndef": "! defined"}.get(word)
        condition = [*tokenize(prefix), *line[2:3]] if prefix else line[2:]
        current = conditionals[-1]
        current.active = not current.settled and (word == "else" or self._evaluate_condition(condition, place, current))
        current.settled |= current.active

    def _evaluate_condition(self, condition: Tokens, place: Place, conditional: _Conditional) -> bool:
        expanded = self.macros.expand(self._resolve_queries(condition, place))
        guess = _with_unknown_names_as_zero(expanded)
        if (number := evaluate(guess)) is None:
            raise CompileError.at(place, "this condition is not an integer expression", kind="syntax")
        if place in self.corrections:
            return self.corrections[place]
        is_true = bool(number)
        if guess != expanded:
            self._ask_nvrtc_to_confirm(expanded, is_true, place)
            for token in expanded if self._skipped_own_header else ():
                if token.kind == "name" and not _NOT_A_SETTING.match(token.text):
                    self.open_questions.append(OpenQuestion(token.text, self._skipped_own_header, place, conditional))
        return is_true

    def _ask_nvrtc_to_confirm(self, condition: Tokens, guess: bool, place: Place) -> None:
        """Add a directive that raises an `#error` if NVRTC, which has read the libraries, disagrees."""
        # A function-like macro from a header that is not here would be a syntax error to NVRTC.
        if any(a.kind == "name" and a.text != "defined" and b.text == "(" for a, b in pairwise(condition)):
            return
        self.guesses[place] = guess
        opposite = f"!({spell(condition)})" if guess else f"({spell(condition)})"
        test = f"#if {opposite}\n#error {WRONG_BRANCH} {len(self.directives)}\n#endif"
        self.directives.append(Directive(place, text=test))

    def _resolve_queries(self, condition: Tokens, place: Place) -> list[Token]:
        """Replace `__has_include(...)`, and `defined` of a macro that is known here, by its value."""
        result: list[Token] = []
        index = 0
        while index < len(condition):
            token = condition[index]
            index += 1
            if token.text not in ("defined", "__has_include") or index == len(condition):
                result.append(token)
                continue
            end = closing(condition, index) if condition[index].text == "(" else index
            operand = condition[index + 1 : end] if end > index else [condition[index]]
            index = end + 1
            if token.text == "__has_include":
                name, header = self._header(operand, place)
                result += tokenize("1" if header or is_library(name) or name.isalpha() else "0")
            else:
                name = text_at(operand, 0)
                result += tokenize("1" if name in self.macros.table else f"defined({name})")
        return result


def _with_unknown_names_as_zero(condition: Tokens) -> list[Token]:
    """As in C, a name that is left after expansion counts as 0. A character literal becomes its code."""
    result: list[Token] = []
    index = 0
    while index < len(condition):
        token = condition[index]
        index += 1
        if token.kind == "name" and token.text not in ("true", "false", "and", "or", "not"):
            if text_at(condition, index) == "(":  # Its arguments go with it.
                index = closing(condition, index) + 1
            token = Token("number", "0")
        elif re.fullmatch("'.'", token.text):
            token = Token("number", str(ord(token.text[1])))
        result.append(token)
    return result


def _is_standard(header: str) -> bool:
    """Whether a header is the system's or a host library's, so that it is normal for it to be missing."""
    pattern = (
        r"\w+|(std\w+|strings|math|time|float|limits|string|assert|unistd|omp|ctype|errno|fcntl|getopt|inttypes|malloc|memory|pthread|windows|"
        r"cu[a-z_\d]+(Lt|Xt)?|nvToolsExt|device_\w+)\.h|(sys|torch|ATen|c10|pybind11|bits)/.*"
    )
    return bool(re.fullmatch(pattern, header))
