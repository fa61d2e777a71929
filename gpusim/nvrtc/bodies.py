"""The statements inside a function, and the variables that they declare."""

from __future__ import annotations

from collections.abc import Iterator

from gpusim.nvrtc.declarations import Declaration, declarators
from gpusim.nvrtc.tokens import Tokens, closing, top_level

_NO_VARIABLES = {
    *("if", "else", "for", "while", "do", "switch", "case", "default", "return", "goto", "break", "continue"),
    *("typedef", "using", "namespace", "struct", "class", "union", "enum", "asm", "delete", "static_assert"),
}


def statements(function: Declaration) -> Iterator[tuple[int, Tokens]]:
    """Each run of tokens that ends with a semicolon, without it, and the index of that semicolon.

    What is in parentheses belongs to the statement around it, and so do the braces of an initialiser.
    """
    tokens = function.tokens
    start = index = function.body_at
    has_equals = False
    while index < len(tokens):
        token = tokens[index]
        has_equals |= token.text == "="
        if token.text in ("(", "[") or (token.text == "{" and has_equals):
            index = closing(tokens, index)
        elif token.text in (";", "{", "}") or token.kind == "pragma":
            if token.text == ";" and index > start:
                yield index, tokens[start:index]
            start = index + 1
            has_equals = False
        index += 1


def declared_by(statement: Tokens) -> list[int]:
    """The indices of the variables that a statement declares."""
    if statement[0].kind != "name" or any(statement[index].text in _NO_VARIABLES for index in top_level(statement)):
        return []
    return declarators(statement)
