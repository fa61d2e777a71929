"""Whether a PTX register holds the value of a C++ expression.

The optimiser moves, merges and fuses, so the last instruction of a line need not be that line's result: in
`p = a[i] * b`, the product may have gone into a later line's `fma`, leaving only the load. A register therefore counts
only if the instructions behind it have the shape of the whole expression.
"""

from __future__ import annotations

import re
import struct
from bisect import bisect_left
from collections import defaultdict
from itertools import pairwise

from gpusim.nvrtc.integers import PRECEDENCE, evaluate
from gpusim.nvrtc.tokens import Token, Tokens, closing, outer, spell, split, text_at
from gpusim.ptx.ir import Address, Function, Immediate, Instruction, Operand, Register, Symbol

_OPCODES = {"+": "add", "-": "sub", "*": "mul", "/": "div", "%": "rem", "&": "and", "|": "or", "^": "xor"}
_OPCODES |= {"<<": "shl", ">>": "shr"}
_COMMUTATIVE = ("add", "mul", "and", "or", "xor", "min", "max")
_FOR_POWERS_OF_TWO = {"mul": "shl", "div": "shr", "rem": "and"}
_FUNCTION = re.compile(r"(?:__)?[fh]?(add|sub|mul|min|max|abs|fma|sqrt|rsqrt|popc|shfl|ex)(?:p?f?|_rn|(?:_\w+)?_sync)")
_CONVERSION = re.compile(
    r"float|double|int|half|unsigned|static_cast|u?int\d+_t|size_t|__\w+2(float|half|bfloat16)(_rn)?"
)
_SPECIAL = {"threadIdx": "%tid", "blockIdx": "%ctaid", "blockDim": "%ntid", "gridDim": "%nctaid"}
_LONGEST_COPY_CHAIN = 8

Used = set[int] | None
"""The instructions that a match is made of, by index; None if there is no match."""


class Definitions:
    """Where each register of a function is written and read."""

    def __init__(self, function: Function) -> None:
        self.body = function.body
        self.writers: dict[str, list[int]] = defaultdict(list)
        self.readers: dict[str, list[int]] = defaultdict(list)
        for index, instruction in enumerate(function.body):
            for name in instruction.writes:
                self.writers[name].append(index)
            for name in instruction.reads:
                self.readers[name].append(index)

    def source(self, operand: Operand, at: int) -> int | Operand:
        """The instruction that computed what instruction `at` reads, through copies and conversions; or a constant."""
        for _ in range(_LONGEST_COPY_CHAIN):
            writers = self.writers[operand.name] if isinstance(operand, Register) else []
            earlier = bisect_left(writers, at)
            if not earlier:
                return operand
            at = writers[earlier - 1]
            instruction = self.body[at]
            if not is_copy(instruction):
                return at
            if len(writers) > 1:  # Paths join here, so which copy came last is not known.
                return operand
            operand = Register(instruction.reads[0]) if instruction.reads else instruction.operands[-1]
        return operand


def is_copy(instruction: Instruction) -> bool:
    return instruction.opcode in ("mov", "cvt")


class Matcher:
    """For one statement, whose instructions are `own`."""

    def __init__(self, definitions: Definitions, own: set[int], target: str) -> None:
        self._definitions, self._body, self._own, self._target = definitions, definitions.body, own, target
        self.results: set[int] = set()
        """Instructions already known to give the target a value: an unrolled loop has several."""

    def result(self, expression: Tokens, index: int) -> Used:
        """Whether an instruction gives the expression's value."""
        expression, instruction = _bare(expression), self._body[index]
        if instruction.opcode == "mov" and not instruction.reads:
            source = instruction.operands[-1]
            special = _SPECIAL.get(text_at(expression, 0), "") + spell(expression[1:])
            return {index} if source == Symbol(special) or _is_literal(expression, source) else None
        found = self._definitions.source(Register(instruction.reads[0]), index) if is_copy(instruction) else index
        return self._computes(expression, found) if isinstance(found, int) and found in self._own else None

    def _operand(self, expression: Tokens, operand: Operand, at: int) -> Used:
        expression, found = _bare(expression), self._definitions.source(operand, at)
        if not expression:
            return None
        if _literal(expression) is not None:
            return set() if not isinstance(found, int) and _is_literal(expression, found) else None
        if not isinstance(found, int) or found not in self._own:
            return set()  # It was computed elsewhere, or at compile time.
        if all(token.kind == "name" or token.text in (".", "::") for token in expression):
            instruction = self._body[found]
            address = instruction.operands[-1] if instruction.opcode == "ld" else None
            is_variable = isinstance(address, Address) and isinstance(address.base, Symbol)
            return set() if is_variable or (found in self.results and spell(expression) == self._target) else None
        return {found} if _is_other_call(expression) else self._computes(expression, found)

    def _computes(self, expression: Tokens, index: int) -> Used:
        instruction = self._body[index]
        opcode, arguments = _operation(expression)
        operands = list(instruction.operands[1:])
        if opcode == "ex":  # `expf` ends by scaling an `ex2`, and `__expf` with the `ex2` itself.
            sources = [self._definitions.source(operand, index) for operand in operands]
            scales = instruction.opcode == "mul" and any(
                isinstance(at, int) and self._body[at].opcode == "ex2" for at in sources
            )
            return {index} if scales or (instruction.opcode == "ex2" and expression[0].text == "__expf") else None
        if opcode == "add" and instruction.opcode in ("fma", "mad"):
            return self._fused(arguments, index)
        if instruction.opcode == _FOR_POWERS_OF_TWO.get(opcode) and isinstance(operands[-1], Immediate):
            bits = int(operands[-1].value)
            factor = Immediate(bits + 1 if opcode == "rem" else 1 << bits % 64)
            operands = [operands[0], factor]
        elif instruction.opcode != opcode:
            return None
        if opcode == "ld":
            return {index} if "param" not in instruction.modifiers else None
        if opcode == "shfl":
            return self._all(arguments[1:2], operands[:1], index)
        swapped = self._all(arguments[::-1], operands, index) if opcode in _COMMUTATIVE else None
        return swapped or self._all(arguments, operands, index)

    def _fused(self, terms: list[Tokens], index: int) -> Used:
        a, b, c = self._body[index].operands[1:4]
        for product, addend in (terms, terms[::-1]) if len(terms) == 2 else ():
            opcode, factors = _operation(_bare(product))
            if opcode == "mul":
                used = self._all([*factors, addend], [a, b, c], index) or self._all(
                    [*factors, addend], [b, a, c], index
                )
            else:  # A name may stand for a product from an earlier line, and `expf` ends in one.
                is_product = opcode == "ex" or (len(_bare(product)) == 1 and spell(_bare(product)) != self._target)
                used = self._all([addend], [c], index) if is_product else None
                if used and opcode != "ex" and not self._all([product, product], [a, b], index):
                    used = None
            if used:
                return used
        return None

    def _all(self, expressions: list[Tokens], operands: list[Operand], index: int) -> Used:
        used = {index}
        for expression, operand in zip(expressions, operands):
            if (part := self._operand(expression, operand, index)) is None:
                return None
            used |= part
        return used if len(expressions) == len(operands) else None


def _bare(expression: Tokens) -> Tokens:
    """Without enclosing parentheses and conversions."""
    while expression and not _binary_marks(expression):
        level = list(outer(expression))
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
    level = list(outer(expression, angles=text_at(expression, 0).endswith("_cast")))

    def ends_operand(token: Token, index: int) -> bool:
        return token.kind != "mark" or token.text == "[" or (token.text == "(" and not _is_cast(expression, index))

    return [
        index
        for before, index in pairwise(level)
        if expression[index].text in (*PRECEDENCE, "?", ",", "=") and ends_operand(expression[before], before)
    ]


def _operation(expression: Tokens) -> tuple[str, list[Tokens]]:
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


def _is_other_call(expression: Tokens) -> bool:
    return expression[-1].text == ")" and not _binary_marks(expression) and not _operation(expression)[0]


def _literal(expression: Tokens) -> float | None:
    if (value := evaluate(expression)) is not None:
        return value
    found = re.fullmatch(r"(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[fF]?", spell(expression))
    return float(found[1]) if found else None


def _is_literal(expression: Tokens, operand: Operand) -> bool:
    value = _literal(expression)
    if value is None or not isinstance(operand, Immediate):
        return False
    if not operand.float_bytes:
        return operand.value == value
    (held,) = struct.unpack(
        "<f" if operand.float_bytes == 4 else "<d", int(operand.value).to_bytes(operand.float_bytes, "little")
    )
    return bool(held == value or abs(held - value) < abs(value) * 2**-23)
