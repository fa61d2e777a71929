"""Finds a Python function's syntax tree, and looks up the names that it takes from its surroundings."""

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

from gpusim.cuda.compiler.host import is_language_module
from gpusim.cuda.compiler.types import Problem
from gpusim.diagnostics import Place

Definition = ast.FunctionDef | ast.Lambda
_first_seen: WeakKeyDictionary[FunctionType, tuple[str, ...]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class FunctionSource:
    """A function with its syntax tree and the lines of its file, which give each node a `Place`."""

    function: FunctionType
    tree: Definition
    lines: tuple[str, ...]

    @property
    def is_library(self) -> bool:
        return is_language_module(self.function.__module__)

    def place(self, node: ast.expr | ast.stmt, caller: Place | None = None) -> Place:
        """Where `node` is. One that spans several lines is cut off at the end of its first."""
        line = self.lines[node.lineno - 1]
        start = node.col_offset
        is_one_line = node.end_lineno == node.lineno
        end = (node.end_col_offset or 0) if is_one_line else len(line.encode())
        if not line.isascii():
            # The tree counts columns in bytes of UTF-8, and a Place in characters.
            start, end = (len(line.encode()[:column].decode(errors="ignore")) for column in (start, end))
        return Place(self.function.__code__.co_filename, node.lineno, start + 1, end + 1, caller)


def look_up(function: FunctionType, name: str) -> Any:
    """A name from a function's closure, its globals or the builtins. Raises KeyError if it is in none of them."""
    free = function.__code__.co_freevars
    if name in free and function.__closure__:
        try:
            return function.__closure__[free.index(name)].cell_contents
        except ValueError:  # the enclosing function has not assigned it yet
            raise KeyError(name) from None
    return function.__globals__[name] if name in function.__globals__ else vars(builtins)[name]


def remember_source(function: FunctionType) -> tuple[str, ...]:
    """The lines of a function's file as they were when it was first seen, since the file may be edited later."""
    if function not in _first_seen:
        file = function.__code__.co_filename
        linecache.checkcache(file)
        # A module's loader can find source that is in no file. Since Python 3.15, offering one that has none warns.
        has_loader = getattr(function.__globals__.get("__spec__"), "loader", None) is not None
        _first_seen[function] = tuple(linecache.getlines(file, function.__globals__ if has_loader else None))
    return _first_seen[function]


def source_of(function: FunctionType) -> FunctionSource:
    code = function.__code__
    lines = remember_source(function)
    if (tree := _find_definition(code, lines)) is None:
        help = "define it in a file or a notebook cell, not with `exec` or `python -c`; if its file changed, run again"
        if code.co_name == "<lambda>" and "@pytest_ar" in function.__globals__:
            help += ". Inside an `assert`, a lambda needs pytest 8.3.4 or later"
        raise Problem(f"the source of `{function.__name__}` is not to be had", help)
    return FunctionSource(function, tree, lines)


def _lambda_of(code: CodeType, candidates: list[ast.Lambda]) -> ast.Lambda | None:
    """Which of the lambdas on one line `code` belongs to: the innermost whose body spans all of its bytecode."""
    spans = [
        ((line, start), (last or line, end))
        for line, last, start, end in code.co_positions()
        if line and start is not None and end
    ]

    def holds_all(body: ast.expr) -> bool:
        first, last = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
        return all(first <= start and end <= last for start, end in spans)

    found = [node for node in candidates if holds_all(node.body)]
    if not found or (len(found) > 1 and not spans):  # without columns, several lambdas cannot be told apart
        return None
    return found[-1]


def _parse_function(lines: tuple[str, ...], first: int) -> ast.Module:
    """Parse only the function that starts on line `first`, padded so that it keeps its line numbers and columns."""
    block = "".join(inspect.getblock(list(lines[first - 1 :])))
    if block[:1].isspace():
        # Indented code parses only inside a statement.
        return ast.parse("\n" * (first - 2) + "if True:\n" + block)
    return ast.parse("\n" * (first - 1) + block)


@lru_cache(maxsize=256)
def _find_definition(code: CodeType, lines: tuple[str, ...]) -> Definition | None:
    first = code.co_firstlineno
    try:
        if code.co_name == "<lambda>":
            nodes = ast.walk(ast.parse("".join(lines)))
            return _lambda_of(code, [node for node in nodes if isinstance(node, ast.Lambda) and node.lineno == first])
        tree = _parse_function(lines, first)
    except (SyntaxError, RecursionError, TokenError):
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            return node
    return None
