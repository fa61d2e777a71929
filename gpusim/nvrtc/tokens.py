"""The C++ lexer, and helpers that find matching brackets in a list of tokens."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from gpusim.diagnostics import CompileError, Place

MAX_NESTING = 200
CLOSER = {"(": ")", "[": "]", "{": "}"}
_TOKEN = re.compile(
    r"""(?P<newline> \n )
      | (?P<space>   [^\S\n]+ | \\[ \t]*\n | //(?:\\\n|[^\n])*+ | /\*.*?\*/ | \x1a )
      | (?P<unclosed>/\* )
      | (?P<string>  (?:u8|[uUL])? (?: R"(?P<fence>[^\s()\\]{0,16})\(.*?(?:\)(?P=fence)"|\Z)
                                     | "(?:\\.|[^"\\\n])*+"? | '(?:\\.|[^'\\\n]){1,12}' ) )
      | (?P<number>  \.?\d(?:[eEpP][-+]|'\w|[\w.])*+ )
      | (?P<name>    [\w$]+ )
      | (?P<punctuator> <<< | >>> | \.\.\. | <<= | >>= | :: | -> | \+\+ | -- | << | >> | && | \|\| | \#\#
                      | [-+*/%&|^!<>=]= | . )""",
    re.VERBOSE | re.DOTALL,
)


class Token(NamedTuple):
    """One C++ token, and where the user wrote it."""

    kind: str
    """name, number, string or punctuator. Later stages add pragma and probe, which hold whole pieces of code."""
    text: str
    file: str = ""
    line: int = 0
    column: int = 0
    spaced: bool = True
    """Whether white space comes before it."""
    hide_set: frozenset[str] = frozenset()
    """The macros whose expansion produced it. They are not expanded in it again, which ends recursion."""

    @property
    def place(self) -> Place:
        # A token from a macro's body does not appear on this line, so it has no last column.
        end_column = 0 if self.hide_set else self.column + len(self.text)
        return Place(self.file, self.line, self.column, end_column)


Tokens = Sequence[Token]


def logical_lines(text: str, file: str = "") -> list[list[Token]]:
    """The tokens of each line that has any. A backslash or a comment may carry a line on over several."""
    lines: list[list[Token]] = [[]]
    line = 1
    line_start = 0  # the offset in `text` at which `line` begins
    spaced = True
    for match in _TOKEN.finditer(text):
        kind, word = match.lastgroup or "", match.group()
        if kind == "newline":
            lines.append([])
        elif kind != "space":
            token = Token(kind, word.replace("\\\n", ""), file, line, match.start() - line_start + 1, spaced)
            if kind == "unclosed":
                raise CompileError.at(token.place, "this comment never ends", "close it with `*/`", "syntax")
            lines[-1].append(token)
        spaced = kind in ("newline", "space")
        if "\n" in word:
            line += word.count("\n")
            line_start = match.start() + word.rindex("\n") + 1
    return [tokens for tokens in lines if tokens]


def tokenize(text: str) -> list[Token]:
    return [token for line in logical_lines(text) for token in line]


def spell(tokens: Tokens) -> str:
    """Tokens as text in one standard spacing, such as `const float* x` or `sum<float, 256>`."""
    text = ""
    previous = Token("punctuator", "")
    for token in tokens:
        if text and _needs_space(previous, token):
            text += " "
        text += token.text
        previous = token
    return text


def _needs_space(left: Token, right: Token) -> bool:
    if left.text == ",":
        return True
    if right.kind != "punctuator":
        return left.kind != "punctuator" or (right.kind == "name" and left.text in ("*", "&", ">"))
    # Two punctuators must not join into a third, as `-` and `-` would. Templates may end in `>>`, though.
    return left.kind == "punctuator" and right.text != ">" and _TOKEN.fullmatch(left.text + right.text) is not None


def text_at(tokens: Tokens, index: int) -> str:
    """A token's text, or "" if `index` is outside the list."""
    return tokens[index].text if 0 <= index < len(tokens) else ""


def check_brackets(tokens: Tokens) -> None:
    """Raise a `CompileError` unless all brackets are balanced. Later stages rely on that."""
    opened: list[Token] = []
    for token in tokens:
        if token.text in CLOSER:
            opened.append(token)
            if len(opened) > MAX_NESTING:
                raise CompileError.at(token.place, f"brackets may nest at most {MAX_NESTING} deep", kind="syntax")
        elif token.text in CLOSER.values():
            if not opened:
                raise CompileError.at(token.place, f"this `{token.text}` closes nothing", kind="syntax")
            last = opened.pop()
            if CLOSER[last.text] != token.text:
                message = f"this `{last.text}` is not closed before the `{token.text}` on line {token.line}"
                raise CompileError.at(last.place, message, kind="syntax")
    if opened:
        raise CompileError.at(opened[-1].place, f"this `{opened[-1].text}` is never closed", kind="syntax")


def closing(tokens: Tokens, start: int) -> int:
    """Where the bracket at `start` closes; the length of `tokens` if it never does."""
    opener = tokens[start].text
    closer = CLOSER[opener]
    depth = 0
    for index in range(start, len(tokens)):
        text = tokens[index].text
        if text == opener:
            depth += 1
        elif text == closer:
            depth -= 1
        if depth == 0:
            return index
    return len(tokens)


def closing_angle(tokens: Tokens, start: int) -> int | None:
    """Where the template arguments that open at `start` end; None if that `<` is the operator "less than"."""
    depth, index = 1, start + 1
    while index < len(tokens) and depth < MAX_NESTING and (text := tokens[index].text) not in (";", ")", "]", "}"):
        if text in CLOSER:
            index = closing(tokens, index)
        elif text == "<" and tokens[index - 1].kind == "name":
            depth += 1
        elif text in (">", ">>", ">>>"):
            depth -= len(text)
            if depth <= 0:
                return index
        index += 1
    return None


def top_level(tokens: Tokens, start: int = 0, angles: bool = True) -> Iterator[int]:
    """The indices of the tokens that are outside all brackets. Of a bracketed group, only its opener is included."""
    index = start
    while index < len(tokens):
        yield index
        if tokens[index].text in CLOSER:
            index = closing(tokens, index)
        elif angles and tokens[index].text == "<" and index > 0:
            before = tokens[index - 1]
            if before.kind == "name" and before.text != "operator":  # It may open template arguments.
                index = closing_angle(tokens, index) or index
        index += 1


def split(tokens: Tokens) -> list[Tokens]:
    """The items of a comma-separated list."""
    cuts = [-1, *(index for index in top_level(tokens) if tokens[index].text == ","), len(tokens)]
    return [tokens[start + 1 : end] for start, end in pairwise(cuts)] if tokens else []


def in_angles(tokens: Tokens, start: int) -> list[Tokens]:
    """The template parameters or arguments that open at `start`."""
    end = closing_angle(tokens, start)
    if end is None:
        return []
    inner_closers = [tokens[end]._replace(text=">")] * (len(tokens[end].text) - 1)  # `>>` closes two lists
    return split([*tokens[start + 1 : end], *inner_closers])


def split_once(tokens: Tokens, separator: str) -> tuple[Tokens, Tokens]:
    """What comes before the first `separator` outside brackets, and what comes after it."""
    index = next((index for index in top_level(tokens) if tokens[index].text == separator), len(tokens))
    return tokens[:index], tokens[index + 1 :]
