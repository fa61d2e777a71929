"""The C preprocessor, for the user's own files.

NVRTC has one, but does not show what it produces, and host code can only be told from device code after macros have
been expanded. Library headers are left to NVRTC. They may define a macro that an `#if` here asks about, so each such
`#if` is handed to NVRTC as well, which objects if it would have gone the other way.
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
_LIBRARY_SWITCH = re.compile(r"(__CUDA_NO_|CUDA_NO_|_?CCCL_|_?LIBCUDACXX_|_CG_|CUB_|CUTE_|CUTLASS_|THRUST_)\w+")
_IGNORED = ("line", "warning", "ident", "import", "")


@dataclass(frozen=True)
class Directive:
    """Something that NVRTC must see before the user's code: a library's header, or else lines of text."""

    place: Place
    header: str = ""
    text: str = ""


class SourceFiles:
    """Each file is read once, so a template that is compiled later still sees the text as it was loaded."""

    def __init__(self, include_dirs: tuple[str, ...]) -> None:
        self._include_dirs = [Path(folder) for folder in include_dirs]
        self._lines: dict[Path, list[list[Token]]] = {}
        self._found: dict[tuple[str, Path], Path | None] = {}
        self.texts: dict[str, str] = {}

    def lines(self, file: Path) -> list[list[Token]]:
        if file not in self._lines:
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
    place: Place
    active: bool
    settled: bool
    """Whether no later branch may be taken."""


@dataclass
class Preprocessor:
    files: SourceFiles
    corrections: dict[Place, bool]
    """The conditions, by line, on which NVRTC has overruled this preprocessor."""
    macros: Macros = field(default_factory=Macros)
    tokens: list[Token] = field(default_factory=list)
    directives: list[Directive] = field(default_factory=list)
    guesses: dict[Place, bool] = field(default_factory=dict)
    missing_headers: list[str] = field(default_factory=list)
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
        self.macros.define(tokens)
        name = tokens[0]
        if name.text == "NDEBUG":
            self.macros.define(tokenize("assert(...) ((void)0)"))
        elif _LIBRARY_SWITCH.fullmatch(name.text) and self.macros.table[name.text].parameters is None:
            text = f"#undef {name.text}\n#define {name.text} {spell(self.macros.expand(tokens[1:]))}"
            self.directives.append(Directive(name.place, text=text))

    def _flush(self) -> None:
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
        is_beside = found[1] and "/" not in name  # the user's own "mma.h" hides the library's
        return name, self.files.find(name, Path(place.file).parent) if is_beside or not is_library(name) else None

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
        else:
            self.missing_headers.append(name)

    def _conditional(self, word: str, line: Tokens, conditionals: list[_Conditional]) -> None:
        place = line[0].place.whole_line
        if word.startswith("if"):
            conditionals.append(_Conditional(place, False, bool(conditionals) and not conditionals[-1].active))
        elif not conditionals:
            raise CompileError.at(place, f"this `#{word}` has no `#if`", kind="syntax")
        if word == "endif":
            conditionals.pop()
            return
        before = {"ifdef": "defined", "ifndef": "! defined"}.get(word)
        condition = [*tokenize(before), *line[2:3]] if before else line[2:]
        current = conditionals[-1]
        current.active = not current.settled and (word == "else" or self._holds(condition, place))
        current.settled |= current.active

    def _holds(self, condition: Tokens, place: Place) -> bool:
        known = self.macros.expand(self._answer_questions(condition, place))
        guess: list[Token] = []
        index = 0
        while index < len(known):
            token, index = known[index], index + 1
            if token.kind == "name" and token.text not in ("true", "false", "and", "or", "not"):
                if text_at(known, index) == "(":
                    index = closing(known, index) + 1
                token = Token("number", "0")
            guess.append(Token("number", str(ord(token.text[-2]))) if re.fullmatch("'.'", token.text) else token)
        if (value := evaluate(guess)) is None:
            raise CompileError.at(place, "this condition is not an integer expression", kind="syntax")
        if guess == known or place in self.corrections:
            return self.corrections.get(place, bool(value))
        # A function-like macro from a header that is not here would be a syntax error to NVRTC.
        if all(a.text == "defined" or a.kind != "name" or b.text != "(" for a, b in pairwise(known)):
            self.guesses[place] = bool(value)
            test = f"#if {'!' * bool(value)}({spell(known)})\n#error {WRONG_BRANCH} {len(self.directives)}\n#endif"
            self.directives.append(Directive(place, text=test))
        return bool(value)

    def _answer_questions(self, condition: Tokens, place: Place) -> list[Token]:
        """Replace `__has_include(...)`, and `defined` of a macro that is known here, by its value."""
        result: list[Token] = []
        index = 0
        while index < len(condition):
            token, index = condition[index], index + 1
            if token.text not in ("defined", "__has_include") or index == len(condition):
                result.append(token)
                continue
            end = closing(condition, index) if condition[index].text == "(" else index
            operand, index = condition[index + 1 : end] if end > index else [condition[index]], end + 1
            if token.text == "__has_include":
                name, header = self._header(operand, place)
                result += tokenize("1" if header or is_library(name) or name.isalpha() else "0")
            else:
                name = text_at(operand, 0)
                result += tokenize("1" if name in self.macros.table else f"defined({name})")
        return result
