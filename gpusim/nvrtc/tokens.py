"""C++ text as tokens, and ways to move among brackets."""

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
      | (?P<mark>    <<< | >>> | \.\.\. | <<= | >>= | :: | -> | \+\+ | -- | << | >> | && | \|\| | \#\#
                   | [-+*/%&|^!<>=]= | . )""",
    re.VERBOSE | re.DOTALL,
)


class Token(NamedTuple):
    kind: str
    """name, number, string, mark or pragma."""
    text: str
    file: str = ""
    line: int = 0
    column: int = 0
    spaced: bool = True
    """Whether white space comes before it."""
    hidden: frozenset[str] = frozenset()
    """The macros that it came out of, which must not be expanded in it again."""

    @property
    def place(self) -> Place:
        return Place(self.file, self.line, self.column, 0 if self.hidden else self.column + len(self.text))


Tokens = Sequence[Token]


def logical_lines(text: str, file: str = "") -> list[list[Token]]:
    """The tokens of each line that has any. A backslash or a comment may carry a line on over several."""
    lines: list[list[Token]] = [[]]
    line, line_start, spaced = 1, 0, True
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
            line, line_start = line + word.count("\n"), match.start() + word.rindex("\n") + 1
    return [tokens for tokens in lines if tokens]


def tokenize(text: str) -> list[Token]:
    return [token for line in logical_lines(text) for token in line]


def spell(tokens: Tokens) -> str:
    """Tokens as text in one standard spacing, such as `const float* x` or `sum<float, 256>`."""
    text, previous = "", Token("mark", "")
    for token in tokens:
        if token.kind != "mark":
            apart = previous.kind != "mark" or (token.kind == "name" and previous.text in ("*", "&", ">"))
        else:  # Two marks must not fuse into another, as `-` and `-` would.
            apart = (
                previous.kind == "mark"
                and token.text != ">"
                and _TOKEN.fullmatch(previous.text + token.text) is not None
            )
        text += " " if text and (apart or previous.text == ",") else ""
        text, previous = text + token.text, token
    return text


def text_at(tokens: Tokens, index: int) -> str:
    return tokens[index].text if 0 <= index < len(tokens) else ""


def check_brackets(tokens: Tokens) -> None:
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
    opener, closer, depth = tokens[start].text, CLOSER[tokens[start].text], 0
    for index in range(start, len(tokens)):
        depth += (tokens[index].text == opener) - (tokens[index].text == closer)
        if depth == 0:
            return index
    return len(tokens)


def closing_angle(tokens: Tokens, start: int) -> int | None:
    """Where the template arguments that open at `start` end; None if that `<` is no more than "less than"."""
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


def outer(tokens: Tokens, start: int = 0, angles: bool = True) -> Iterator[int]:
    """The indices of the tokens that are outside all brackets. An opening bracket stands for all that it holds."""
    index = start
    while index < len(tokens):
        yield index
        if tokens[index].text in CLOSER:
            index = closing(tokens, index)
        elif angles and tokens[index].text == "<" and index and tokens[index - 1].kind == "name":
            index = index if tokens[index - 1].text == "operator" else closing_angle(tokens, index) or index
        index += 1


def split(tokens: Tokens) -> list[Tokens]:
    """The items of a comma-separated list."""
    cuts = [-1, *(index for index in outer(tokens) if tokens[index].text == ","), len(tokens)]
    return [tokens[start + 1 : end] for start, end in pairwise(cuts)] if tokens else []


def in_angles(tokens: Tokens, start: int) -> list[Tokens]:
    """The template parameters or arguments that open at `start`."""
    end = closing_angle(tokens, start)
    if end is None:
        return []
    inner_closers = [tokens[end]._replace(text=">")] * (len(tokens[end].text) - 1)  # `>>` closes two lists
    return split([*tokens[start + 1 : end], *inner_closers])


def cut(tokens: Tokens, mark: str) -> tuple[Tokens, Tokens]:
    """What comes before the first `mark` outside brackets, and what comes after it."""
    index = next((index for index in outer(tokens) if tokens[index].text == mark), len(tokens))
    return tokens[:index], tokens[index + 1 :]
