"""A Python function's syntax tree, and the names that it can see."""

from __future__ import annotations

import ast
import builtins
import inspect
import linecache
from dataclasses import dataclass
from functools import lru_cache
from tokenize import TokenError
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from gpusim.cuda.compiler.host import is_ours
from gpusim.cuda.compiler.types import Problem
from gpusim.diagnostics import Place

Definition = ast.FunctionDef | ast.Lambda
_first_seen: WeakKeyDictionary[FunctionType, tuple[str, ...]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Source:
    function: FunctionType
    tree: Definition
    lines: tuple[str, ...]

    @property
    def is_library(self) -> bool:
        return is_ours(self.function.__module__)

    def place(self, node: ast.expr | ast.stmt, caller: Place | None = None) -> Place:
        """The tree counts columns in bytes of UTF-8, and a Place in characters."""
        line = self.lines[node.lineno - 1]
        start, end = (
            node.col_offset,
            (node.end_col_offset or 0) if node.end_lineno == node.lineno else len(line.encode()),
        )
        if not line.isascii():
            start, end = (len(line.encode()[:column].decode(errors="ignore")) for column in (start, end))
        return Place(self.function.__code__.co_filename, node.lineno, start + 1, end + 1, caller)


def look_up(function: FunctionType, name: str) -> Any:
    """A name from a function's surroundings. Raises KeyError for one that is nowhere."""
    free = function.__code__.co_freevars
    if name in free and function.__closure__:
        try:
            return function.__closure__[free.index(name)].cell_contents
        except ValueError:
            raise KeyError(name) from None
    return function.__globals__[name] if name in function.__globals__ else vars(builtins)[name]


def note_source(function: FunctionType) -> tuple[str, ...]:
    """The lines of a function's file as they were when it was first seen, since the file may be edited later."""
    if function not in _first_seen:
        file = function.__code__.co_filename
        linecache.checkcache(file)
        _first_seen[function] = tuple(linecache.getlines(file, function.__globals__))
    return _first_seen[function]


def source_of(function: FunctionType) -> Source:
    code = function.__code__
    lines = note_source(function)
    if (tree := _find(code, lines)) is None:
        help = "define it in a file or a notebook cell, not with `exec` or `python -c`; if its file changed, run again"
        raise Problem(f"the source of `{function.__name__}` is not to be had", help)
    return Source(function, tree, lines)


def _lambda_of(code: CodeType, candidates: list[ast.Lambda]) -> ast.Lambda | None:
    """Of those on its line, the innermost whose body holds all of the code's instructions."""
    spans = [
        ((line, start), (last or line, end))
        for line, last, start, end in code.co_positions()
        if line and start is not None and end
    ]

    def holds_all(body: ast.expr) -> bool:
        first, last = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
        return all(first <= start and end <= last for start, end in spans)

    found = [node for node in candidates if holds_all(node.body)]
    return found[-1] if len(found) == 1 or (found and spans) else None


@lru_cache(maxsize=256)
def _find(code: CodeType, lines: tuple[str, ...]) -> Definition | None:
    first = code.co_firstlineno
    try:
        if code.co_name == "<lambda>":
            lambdas = [
                n for n in ast.walk(ast.parse("".join(lines))) if isinstance(n, ast.Lambda) and n.lineno == first
            ]
            return _lambda_of(code, lambdas)
        # Only the function is parsed, padded so that it keeps its line numbers and indentation.
        block = "".join(inspect.getblock(list(lines[first - 1 :])))
        tree = ast.parse(
            "\n" * (first - 2) + "if True:\n" + block if block[:1].isspace() else "\n" * (first - 1) + block
        )
    except (SyntaxError, RecursionError, TokenError):
        return None
    return next((n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and n.name == code.co_name), None)
