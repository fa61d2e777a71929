"""The statements inside a function, and what they do to its variables."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from gpusim.nvrtc.declarations import Declaration, declarators
from gpusim.nvrtc.tokens import Token, Tokens, closing, split, text_at, tokenize, top_level

_NO_VARIABLES = {
    *("if", "else", "for", "while", "do", "switch", "case", "default", "return", "goto", "break", "continue"),
    *("typedef", "using", "namespace", "struct", "class", "union", "enum", "asm", "delete", "static_assert"),
}
_ASSIGNS = ("=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=")


@dataclass(frozen=True, eq=False)
class Assignment:
    """A statement that gives one variable a value. `v += x` is read as `v = v + (x)`."""

    target: Token
    value: Tokens
    lines: range
    declares: bool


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


def assignments(function: Declaration) -> list[Assignment]:
    """The assignments that share their lines with no other statement. PTX tells instructions apart only by line."""
    found = [statement for _, statement in statements(function)]
    result = []
    for number, whole in enumerate(found):
        statement = _without_headers(whole)
        declared = declared_by(statement) if statement else []
        at = declared[0] if declared else 0
        if len(declared) > 1 or text_at(statement, at + 1) not in _ASSIGNS or statement[at].kind != "name":
            continue
        lines = range(statement[0].line, statement[-1].line + 1)
        neighbours = [other[-1] for other in found[max(number - 1, 0) : number]]
        neighbours += [other[0] for other in found[number + 1 : number + 2]]
        if any(token.line in lines for token in neighbours):
            continue
        target = statement[at]
        operator = statement[at + 1].text
        value = statement[at + 2 :]
        if operator != "=":
            value = [target, *tokenize(f"{operator[:-1]} ("), *value, *tokenize(")")]
        result.append(Assignment(target, value, lines, bool(declared)))
    return result


def _without_headers(statement: Tokens) -> Tokens:
    """`x = 1` from `else if (c) x = 1`."""
    while text_at(statement, 0) in ("if", "else", "for", "while", "constexpr") and len(statement) > 1:
        statement = statement[closing(statement, 1) + 1 :] if statement[1].text == "(" else statement[1:]
    return statement


def changes(function: Declaration, by_reference: set[str]) -> Iterator[Token]:
    """Every mention of a name that may change its value. `by_reference` are functions that may change arguments."""
    tokens = function.tokens
    for index in range(function.body_at + 2, len(tokens)):
        token = tokens[index]
        before, after = tokens[index - 1].text, text_at(tokens, index + 1)
        if token.kind != "name" or before in (".", "->"):
            continue
        earlier = tokens[index - 2]
        is_address = before == "&" and earlier.kind == "punctuator" and earlier.text not in (")", "]")
        is_asm_result = before == "(" and earlier.text.startswith(('"=', '"+'))
        if after in (*_ASSIGNS, "++", "--") or before in ("++", "--") or is_address or is_asm_result:
            yield token
        if token.text in by_reference:
            start = next((i for i in range(index, len(tokens)) if tokens[i].text == "("), None)
            arguments = split(tokens[start + 1 : closing(tokens, start)]) if start else []
            yield from (argument[0] for argument in arguments if len(argument) == 1)
