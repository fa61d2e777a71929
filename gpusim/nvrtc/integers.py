"""Integer constant expressions, as in `#if` and in template arguments."""

import operator
import re
from collections.abc import Callable

from gpusim.nvrtc.tokens import Tokens, text_at

_MAX_DEPTH = 100
_INTEGER = re.compile(r"(0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|\d{1,22})[uUlL]*")


def _divide(a: int, b: int) -> int:
    """Towards zero. A zero divisor gives zero, because `b && a / b` is legal and both sides are evaluated here."""
    if b == 0:
        return 0
    magnitude = abs(a) // abs(b)
    return magnitude if (a < 0) == (b < 0) else -magnitude


# C's binary operators, from the loosest binding to the tightest.
_LEVELS: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda a, b: bool(a or b), "or": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b), "and": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda a, b: a << b % 64, ">>": lambda a, b: a >> b % 64},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda a, b: a - _divide(a, b) * b},
]
PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols}
_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": lambda a: -a - 1,
    "!": operator.not_,
    "not": operator.not_,
}


def evaluate(tokens: Tokens) -> int | None:
    """None unless the expression is made of integer literals and operators alone. Comparisons give a bool."""
    parser = _ExpressionParser(tokens)
    try:
        value = parser.conditional(0)
    except ValueError:
        return None
    return value if parser.position == len(tokens) else None


class _ExpressionParser:
    """A precedence-climbing parser that evaluates as it reads. It raises ValueError at what it cannot evaluate."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self.position = tokens, 0

    @property
    def next(self) -> str:
        return text_at(self.tokens, self.position)

    def take(self, expected: str = "") -> str:
        text = self.next
        if expected and text != expected:
            raise ValueError(text)
        self.position += 1
        return text

    def conditional(self, depth: int) -> int:
        """binary [ "?" conditional ":" conditional ]"""
        value = self.binary(0, depth)
        if self.next != "?":
            return value
        self.take()
        if_true = self.conditional(depth + 1)
        self.take(":")
        if_false = self.conditional(depth + 1)
        return if_true if value else if_false

    def binary(self, lowest: int, depth: int) -> int:
        """unary { operator unary }, for the operators of precedence `lowest` and above."""
        value = self.unary(depth)
        while (level := PRECEDENCE.get(self.next, -1)) >= lowest:
            apply = _LEVELS[level][self.take()]
            right = self.binary(level + 1, depth + 1)
            value = apply(value, right)
        return value

    def unary(self, depth: int) -> int:
        """operator unary | "(" conditional ")" | "true" | "false" | integer"""
        text = self.take().replace("'", "")
        if depth > _MAX_DEPTH:
            raise ValueError(text)
        if text in _UNARY:
            return _UNARY[text](self.unary(depth + 1))
        if text == "(":
            value = self.conditional(depth + 1)
            self.take(")")
            return value
        if text in ("true", "false"):
            return text == "true"
        if self.position > len(self.tokens) or self.tokens[self.position - 1].kind != "number":
            raise ValueError(text)
        if not (found := _INTEGER.fullmatch(text)):
            raise ValueError(text)
        is_octal = re.fullmatch(r"0\d+", found[1])
        return int(found[1], 8 if is_octal else 0)
