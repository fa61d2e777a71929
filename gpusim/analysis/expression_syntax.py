"""Parsing what a user types at the stepper, such as `As[ty][k]` or `row == 3 and k > 8`.

C's spellings and Python's are both understood. Only the place of the bitwise operators depends on the language.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpusim.diagnostics import InputError

MOST_CHARACTERS = 200
COMPARISONS = ("==", "!=", "<", ">", "<=", ">=")
_TOKEN = re.compile(
    r"\s*(?:(?P<number>0[xX][0-9a-fA-F]+[uUlL]*|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?[fFuUlL]*)"
    r"|(?P<name>%[A-Za-z][\w$]*(?<=\d)|[^\W\d][\w$]*)|(?P<symbol>->|&&|\|\||<<|>>|//|[=!<>]=|\S))"
)
_SYNONYMS = {"&&": "and", "||": "or"}
# Binary operators, from the loosest binding to the tightest.
_LOGIC, _BITWISE = [("or",), ("and",)], [("|",), ("^",), ("&",)]
_ARITHMETIC = [("<<", ">>"), ("+", "-"), ("*", "/", "//", "%")]
_C_LEVELS = [*_LOGIC, *_BITWISE, COMPARISONS[:2], COMPARISONS[2:], *_ARITHMETIC]
_PYTHON_LEVELS = [*_LOGIC, COMPARISONS, *_BITWISE, *_ARITHMETIC]


class Expression(NamedTuple):
    """A node of the syntax tree."""

    kind: str
    """number, name, member, index, unary or binary."""
    text: str
    """The number, the name or the operator."""
    operands: tuple[Expression, ...] = ()

    def names(self) -> Iterator[str]:
        if self.kind == "name":
            yield self.text
        for operand in self.operands:
            yield from operand.names()


def parse_expression(text: str, is_python: bool, has_registers: bool = False) -> Expression:
    """With `has_registers`, `%r1` is a name, and not a remainder."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"an expression may have at most {MOST_CHARACTERS} characters")
    tokens = _TOKEN.finditer(text if has_registers else text.replace("%", "% "))
    parser = _Parser([(found.lastgroup or "", found[found.lastgroup or 0]) for found in tokens], is_python)
    expression = parser.binary(0)
    parser.expect("")
    return expression


class _Parser:
    """Precedence climbing."""

    def __init__(self, tokens: list[tuple[str, str]], is_python: bool) -> None:
        self._tokens = [("end", ""), *((kind, _SYNONYMS.get(text, text)) for kind, text in reversed(tokens))]
        levels = _PYTHON_LEVELS if is_python else _C_LEVELS
        self._levels = {symbol: level for level, symbols in enumerate(levels) for symbol in symbols}

    @property
    def _next(self) -> str:
        return self._tokens[-1][1]

    def _accept(self, *texts: str) -> str:
        return self._tokens.pop()[1] if self._next in texts else ""

    def _unexpected(self, wanted: str) -> InputError:
        if self._next == "=":
            return InputError("`=` would assign; to compare, write `==`")
        return InputError(f"expected {wanted}, but found {f'`{self._next}`' if self._next else 'the end'}")

    def expect(self, text: str) -> None:
        if self._next != text:
            raise self._unexpected(f"`{text}`" if text else "an operator")
        self._tokens.pop()

    def binary(self, lowest: int) -> Expression:
        left, compared_at = self._unary(), -1
        while (level := self._levels.get(self._next, -1)) >= lowest:
            if level == compared_at:  # C and Python read this in different ways.
                raise InputError("comparisons cannot be chained; write `0 < k and k < 4`")
            symbol = self._tokens.pop()[1]
            left = Expression("binary", symbol, (left, self.binary(level + 1)))
            compared_at = level if symbol in COMPARISONS else -1
        return left

    def _unary(self) -> Expression:
        if self._accept("not"):
            return Expression("unary", "!", (self.binary(len(_LOGIC)),))
        if symbol := self._accept("!", "-", "~", "*"):
            return Expression("unary", symbol, (self._unary(),))
        return self._postfix(self._primary())

    def _primary(self) -> Expression:
        if self._accept("("):
            inner = self.binary(0)
            self.expect(")")
            return inner
        if self._tokens[-1][0] not in ("number", "name"):
            raise self._unexpected("a name or a number")
        return Expression(*self._tokens.pop())

    def _postfix(self, left: Expression) -> Expression:
        while symbol := self._accept(".", "->", "[", "("):
            if symbol == "(":
                raise InputError("an expression here cannot call a function")
            if symbol == "[":
                indices = [self.binary(0)]
                while self._accept(","):
                    indices.append(self.binary(0))
                self.expect("]")
                left = Expression("index", "[]", (left, *indices))
            elif self._tokens[-1][0] == "name":
                owner = Expression("unary", "*", (left,)) if symbol == "->" else left
                left = Expression("member", self._tokens.pop()[1], (owner,))
            else:
                raise self._unexpected("a member's name")
        return left
