"""The source files of a page, as highlighted tokens."""

from collections.abc import Collection

from rich.syntax import Syntax

from gpusim.diagnostics import source_lines
from gpusim.views.text import printable

WHOLE_FILE_LINES = 400
_CONTEXT_LINES = 20
_WIDEST_LINE = 300
_KINDS = {"Comment": "comment", "Keyword": "keyword", "String": "string", "Number": "number", "Function": "function"}
"""From Pygments' kinds of token to those that the page colours."""


def _kept(count: int, visited: Collection[int]) -> list[range]:
    """Runs of line numbers: a short file whole, and of a long one the lines near those that ran."""
    if count <= WHOLE_FILE_LINES:
        return [range(1, count + 1)]
    runs: list[range] = []
    for number in sorted(visited):
        start, stop = max(number - _CONTEXT_LINES, 1), min(number + _CONTEXT_LINES, count) + 1
        if runs and start <= runs[-1].stop:
            start = runs.pop().start
        runs.append(range(start, stop))
    return runs


def highlighted(file: str, visited: Collection[int]) -> dict[int, list[tuple[str, str]]]:
    """Each line's (kind, text) pairs, by its number."""
    texts = source_lines(file)
    lexer = Syntax("", Syntax.guess_lexer(file)).lexer or Syntax("", "text").default_lexer
    lines: dict[int, list[tuple[str, str]]] = {}
    for run in _kept(len(texts) - (texts[-1:] == [""]), visited):
        lines |= {number: [] for number in run}
        number = run.start
        code = "".join(printable(texts[number - 1][:_WIDEST_LINE]) + "\n" for number in run)
        for token, text in lexer.get_tokens(code):
            kind = next((_KINDS[part] for part in token if part in _KINDS), "")
            for index, piece in enumerate(text.split("\n")):
                number += index > 0
                if piece:
                    _append(lines[number], kind, piece)
    return lines


def _append(tokens: list[tuple[str, str]], kind: str, text: str) -> None:
    if tokens and tokens[-1][0] == kind:
        text = tokens.pop()[1] + text
    tokens.append((kind, text))
