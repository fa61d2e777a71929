"""Putting `__shared__` variables into the scopes that declare them, which DWARF does not do.

nvcc describes them all at the top of the file. NVRTC does not describe them at all, but its front end has their names
and layouts, and the source has their declarations.
"""

from __future__ import annotations

import math
import re
from bisect import insort
from collections.abc import Mapping
from dataclasses import replace

from gpusim.diagnostics import Place, source_lines
from gpusim.ptx.debug_scopes import LocalVariable, Scope
from gpusim.ptx.debug_types import SourceType
from gpusim.ptx.ir import Function, SourceName, Symbol, leaves
from gpusim.ptx.types import size_of

_QUALIFIERS = re.compile(r"\b(static|extern|__shared__|__device__|(__align__|alignas)\s*\(.*?\))\s*")


class _StatedType(SourceType):
    """A number, or an array of numbers, that has no DWARF entry."""

    has_gaps = is_bool = is_reference = False

    def __init__(self, spelling: str, element: str, shape: tuple[int, ...]) -> None:
        self.spelling, self.nbytes = spelling, size_of(element) * math.prod(shape)
        self.scalar, self.target, self.enumerators, self.members = "" if shape else element, None, {}, []
        self.items = (shape, _StatedType(element, element, ())) if shape else None

    @property
    def is_array(self) -> bool:
        return self.items is not None


def add_statics(function: Function, described: Mapping[str, LocalVariable], named: Mapping[str, SourceName]) -> None:
    """Add each static variable to the innermost scope that holds a use of it and starts before its declaration.

    One that is declared outside every function belongs to none. Both tables are by symbol.
    """
    assert function.scope
    for index, instruction in enumerate(function.body):
        for leaf in (leaf for operand in instruction.operands for leaf in leaves(operand)):
            if not isinstance(leaf, Symbol) or not (leaf.name in described or leaf.name in named):
                continue
            around = [scope for scope in reversed(function.scope.around(index)) if scope.is_users]
            if any(variable.symbol == leaf.name for scope in around for variable in scope.variables):
                continue
            variable = described.get(leaf.name) or _from_source(leaf.name, named[leaf.name], instruction.place)
            if variable is None:
                continue
            # In a `.ptx` file, nothing else has named it.
            if leaf.name in function.variables and leaf.name not in named:
                declared = variable.type.declared
                function.source_names[leaf.name] = SourceName(variable.name, declared.element, declared.shape)
            for scope in around:
                if _first_line(function, scope) <= variable.line:
                    insort(scope.variables, replace(variable, is_static=True), key=lambda each: each.line)
                    break


def _first_line(function: Function, scope: Scope) -> int:
    return scope.line or (function.body[scope.span.start].place.line if scope.span else 0)


def _from_source(symbol: str, known: SourceName, use: Place) -> LocalVariable | None:
    """A `__shared__` variable, from the nearest declaration above a use."""
    declarator = re.compile(rf"\b{re.escape(known.name)}\b\s*((?:\[[^\]]*\]\s*)*)[,;]")
    for line, text in reversed(list(enumerate(source_lines(use.file)[: use.line], 1))):
        for statement in re.findall(r"[^;{}]*__shared__[^;]*;", text.partition("//")[0]):
            base = re.match(r"\s*(.*?)\s*\b\w+\s*[\[,;]", re.sub(r"<.*>", "<>", _QUALIFIERS.sub("", statement)))
            if base and (found := declarator.search(statement)):
                lengths = "".join(f"[{length or ''}]" for length in known.shape[: found[1].count("[")])
                return LocalVariable(known.name, _StatedType(base[1] + lengths, known.type, known.shape), line, symbol)
    return None
