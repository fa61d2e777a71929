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

from gpusim.cuda.compiler.types import Problem
from gpusim.diagnostics import Place

Definition = ast.FunctionDef | ast.Lambda


@dataclass(frozen=True, eq=False)
class Source:
    function: FunctionType
    tree: Definition
    lines: tuple[str, ...]

    @property
    def is_library(self) -> bool:
        return self.function.__module__.startswith("gpusim.cuda.") if self.function.__module__ else False

    def place(self, node: ast.expr | ast.stmt, caller: Place | None = None) -> Place:
        """The tree counts columns in bytes of UTF-8, and a Place in characters."""
        line = self.lines[node.lineno - 1]
        start, end = node.col_offset, node.end_col_offset or 0 if node.end_lineno == node.lineno else len(line.encode())
        if not line.isascii():
            start, end = (len(line.encode()[:column].decode(errors="ignore")) for column in (start, end))
        return Place(self.function.__code__.co_filename, node.lineno, start + 1, end + 1, caller)

    def look_up(self, name: str) -> Any:
        """Raises KeyError for a name that is nowhere."""
        function, free = self.function, self.function.__code__.co_freevars
        if name in free and function.__closure__:
            try:
                return function.__closure__[free.index(name)].cell_contents
            except ValueError:
                raise KeyError(name) from None
        return function.__globals__[name] if name in function.__globals__ else vars(builtins)[name]


def source_of(function: FunctionType) -> Source:
    code = function.__code__
    lines = tuple(linecache.getlines(code.co_filename, function.__globals__))
    if (tree := _find(code, lines)) is None:
        linecache.checkcache(code.co_filename)
        lines = tuple(linecache.getlines(code.co_filename, function.__globals__))
        tree = _find(code, lines)
    if tree is None:
        help = "define it in a file or a notebook cell, not with `exec` or `python -c`; if the file has changed, run it again"
        raise Problem(f"the source of `{function.__name__}` is not to be had", help)
    return Source(function, tree, lines)


@lru_cache(maxsize=256)
def _find(code: CodeType, lines: tuple[str, ...]) -> Definition | None:
    first = code.co_firstlineno
    try:
        if code.co_name == "<lambda>":
            lambdas = [
                n for n in ast.walk(ast.parse("".join(lines))) if isinstance(n, ast.Lambda) and n.lineno == first
            ]
            columns = {column for _, _, column, _ in code.co_positions()}
            return next((node for node in lambdas if node.body.col_offset in columns), lambdas[0] if lambdas else None)
        # Only the function is parsed, padded so that it keeps its line numbers and indentation.
        block = "".join(inspect.getblock(list(lines[first - 1 :])))
        tree = ast.parse(
            "\n" * (first - 2) + "if True:\n" + block if block[:1].isspace() else "\n" * (first - 1) + block
        )
    except (SyntaxError, RecursionError, TokenError):
        return None
    return next((n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and n.name == code.co_name), None)


def assigned_names(statements: list[ast.stmt]) -> list[str]:
    nodes = (node for statement in statements for node in ast.walk(statement))
    return list(dict.fromkeys(n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)))
