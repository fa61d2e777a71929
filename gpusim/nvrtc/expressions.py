"""Taking a C++ expression apart, one operation at a time."""

import re
from itertools import pairwise

from gpusim.nvrtc.integers import PRECEDENCE, evaluate
from gpusim.nvrtc.tokens import Token, Tokens, closing, spell, split, text_at, top_level

_OPCODES = {"+": "add", "-": "sub", "*": "mul", "/": "div", "%": "rem", "&": "and", "|": "or", "^": "xor"}
_OPCODES |= {"<<": "shl", ">>": "shr"}
_FUNCTION = re.compile(r"(?:__)?[fh]?(add|sub|mul|min|max|abs|fma|sqrt|rsqrt|popc|shfl|ex)(?:p?f?|_rn|(?:_\w+)?_sync)")
_CONVERSION = re.compile(
    r"float|double|int|half|unsigned|static_cast|u?int\d+_t|size_t|__\w+2(float|half|bfloat16)(_rn)?"
)


def bare(expression: Tokens) -> Tokens:
    """Without enclosing parentheses and conversions."""
    while expression and not _binary_marks(expression):
        level = list(top_level(expression))
        texts = [expression[index].text for index in level]
        if texts == ["("] or (_CONVERSION.fullmatch(texts[0]) and texts[1:] in (["("], ["<", "("])):
            expression = expression[level[-1] + 1 : -1]
        elif texts[0] == "(" and _is_cast(expression, 0):
            expression = expression[level[1] :]
        else:
            break
    return expression


def _is_cast(expression: Tokens, start: int) -> bool:
    inside = expression[start + 1 : closing(expression, start)]
    return bool(inside) and all(_CONVERSION.fullmatch(token.text) for token in inside)


def _binary_marks(expression: Tokens) -> list[int]:
    level = list(top_level(expression, angles=text_at(expression, 0).endswith("_cast")))

    def ends_operand(token: Token, index: int) -> bool:
        return (
            token.kind != "punctuator" or token.text == "[" or (token.text == "(" and not _is_cast(expression, index))
        )

    return [
        index
        for before, index in pairwise(level)
        if expression[index].text in (*PRECEDENCE, "?", ",", "=") and ends_operand(expression[before], before)
    ]


def operation(expression: Tokens) -> tuple[str, list[Tokens]]:
    """The opcode that an expression's outermost operation would have, and its operands. No opcode if unknown."""
    if marks := _binary_marks(expression):
        index = min(reversed(marks), key=lambda index: PRECEDENCE.get(expression[index].text, -1))
        return _OPCODES.get(expression[index].text, ""), [expression[:index], expression[index + 1 :]]
    if text_at(expression, 0) == "-":
        return "neg", [expression[1:]]
    if text_at(expression, 0) == "__ldg" or (
        expression and expression[0].kind == "name" and expression[-1].text == "]"
    ):
        return "ld", []
    is_call = text_at(expression, 1) == "(" and closing(expression, 1) == len(expression) - 1
    function = _FUNCTION.fullmatch(expression[0].text) if is_call else None
    return (function[1], split(expression[2:-1])) if function else ("", [])


def is_other_call(expression: Tokens) -> bool:
    return expression[-1].text == ")" and not _binary_marks(expression) and not operation(expression)[0]


def literal(expression: Tokens) -> float | None:
    if (value := evaluate(expression)) is not None:
        return value
    found = re.fullmatch(r"(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[fF]?", spell(expression))
    return float(found[1]) if found else None
