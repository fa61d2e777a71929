"""Whether a PTX register holds the value of a C++ expression.

The optimiser moves, merges and fuses, so the last instruction of a line need not be that line's result: in
`p = a[i] * b`, the product may have gone into a later line's `fma`, leaving only the load. A register therefore counts
only if the instructions behind it have the shape of the whole expression.

For floats that is enough, because their operations keep their order. Integer sums are regrouped across lines, so there
each variable in the expression must be identified too.
"""

from __future__ import annotations

import struct
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass

from gpusim.machine.instruction_set import registers_read, registers_written
from gpusim.nvrtc.expressions import bare, is_other_call, literal, operation
from gpusim.nvrtc.tokens import Tokens, spell, text_at, top_level
from gpusim.ptx.ir import Address, Function, Immediate, Instruction, Operand, Register, Symbol

_COMMUTATIVE = ("add", "mul", "and", "or", "xor", "min", "max")
_FOR_POWERS_OF_TWO = {"mul": "shl", "div": "shr", "rem": "and"}
_SPECIAL = {"threadIdx": "%tid", "blockIdx": "%ctaid", "blockDim": "%ntid", "gridDim": "%nctaid"}
_LONGEST_COPY_CHAIN = 8
_DEEPEST_DEFINITION = 4
_MAX_STEPS = 60

Used = set[int] | None
"""The instructions that a match is made of, by index; None if there is no match."""


class Definitions:
    """Where each register of a function is written and read."""

    def __init__(self, function: Function) -> None:
        self.body = function.body
        self.writers: dict[str, list[int]] = defaultdict(list)
        self.readers: dict[str, list[int]] = defaultdict(list)
        for index, instruction in enumerate(function.body):
            for name in registers_written(instruction):
                self.writers[name].append(index)
            for name in registers_read(instruction):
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
            operand = (
                Register(registers_read(instruction)[0]) if registers_read(instruction) else instruction.operands[-1]
            )
        return operand


def is_copy(instruction: Instruction) -> bool:
    return instruction.opcode in ("mov", "cvt")


@dataclass(frozen=True)
class Names:
    """What the names in one function stand for."""

    variables: set[str]
    """All its parameters and locals. Any other name is taken for a constant."""
    fixed: dict[str, Tokens]
    """The value of each local that is given one only once."""
    parameters: dict[str, str]
    """The PTX name of each kernel parameter that is never changed."""

    def is_constant(self, expression: Tokens, depth: int = 0) -> bool:
        return depth < _DEEPEST_DEFINITION and all(
            self.is_constant(self.fixed[token.text], depth + 1)
            if token.text in self.fixed
            else token.text not in self.variables and token.text not in _SPECIAL
            for token in expression
        )


class Matcher:
    """For one statement, whose instructions are `own`."""

    def __init__(self, definitions: Definitions, names: Names, own: set[int], target: str, is_float: bool) -> None:
        self._definitions, self._body, self._names = definitions, definitions.body, names
        self._own, self._target, self._is_float = own, target, is_float
        self._results: set[int] = set()
        """Instructions already known to give the target a value: an unrolled loop has several."""
        self._steps = 0

    def result(self, expression: Tokens, index: int) -> Used:
        """Whether an instruction gives the expression's value. Ask in the order of the instructions."""
        expression, instruction, self._steps = bare(expression), self._body[index], 0
        if instruction.opcode == "mov" and not registers_read(instruction):
            source = instruction.operands[-1]
            return {index} if source == _special(expression) or _is_literal(expression, source) else None
        found = (
            self._definitions.source(Register(registers_read(instruction)[0]), index) if is_copy(instruction) else index
        )
        if not isinstance(found, int) or found not in self._own:
            return None
        if not self._is_float and self._target in (token.text for token in expression):
            used = self._shuffle_step(expression, found)
        else:
            used = self._computes(expression, found)
        self._results |= {found} if used else set()
        return used

    def _shuffle_step(self, expression: Tokens, index: int) -> Used:
        """`v = v + shfl(v)` is the one update of an integer that shows which register `v` was in."""
        opcode, terms = operation(expression)
        terms = sorted(map(bare, terms), key=len)
        if self._body[index].opcode != opcode or opcode not in _COMMUTATIVE or len(terms) != 2:
            return None
        inner, arguments = operation(terms[1])
        if inner != "shfl" or [spell(term) for term in (terms[0], *arguments[1:2])] != [self._target] * 2:
            return None
        a, b = (self._definitions.source(operand, index) for operand in self._body[index].operands[1:3])
        for value, at in ((a, b), (b, a)):
            is_shuffle = isinstance(at, int) and at in self._own and self._body[at].opcode == "shfl"
            if isinstance(at, int) and is_shuffle and self._definitions.source(self._body[at].operands[1], at) == value:
                return {index, at}
        return None

    def _operand(self, expression: Tokens, operand: Operand, at: int) -> Used:
        expression, found = bare(expression), self._definitions.source(operand, at)
        self._steps += 1
        if not expression or self._steps > _MAX_STEPS:
            return None
        if literal(expression) is not None:
            return set() if not isinstance(found, int) and _is_literal(expression, found) else None
        if isinstance(found, Immediate) and self._names.is_constant(expression):
            return set()
        if all(token.kind == "name" or token.text in (".", "::") for token in expression):
            return self._float_variable(expression, found) if self._is_float else self._integer(expression, operand, at)
        if not isinstance(found, int):
            return None
        is_load = self._body[found].opcode == "ld"  # An earlier line may have loaded the same element.
        if self._is_float and not is_load and (found not in self._own or found in self._results):
            return None
        return {found} if self._is_float and is_other_call(expression) else self._computes(expression, found)

    def _float_variable(self, name: Tokens, found: int | Operand) -> Used:
        """Anything will do that this statement did not compute on the way to its result."""
        if not isinstance(found, int) or found not in self._own or loaded_symbol(self._body[found]):
            return set()
        return set() if found in self._results and spell(name) == self._target else None

    def _integer(self, name: Tokens, operand: Operand, at: int) -> Used:
        found = self._definitions.source(operand, at)
        if spell(name) in self._names.fixed:
            return self._operand(self._names.fixed[spell(name)], operand, at)
        if isinstance(found, int):
            return set() if loaded_symbol(self._body[found]) == self._names.parameters.get(spell(name), "?") else None
        return set() if found == _special(name) else None

    def _computes(self, expression: Tokens, index: int) -> Used:
        instruction = self._body[index]
        opcode, arguments = operation(expression)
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
            is_gather = sum(token.text == "[" for token in expression) > sum(
                expression[i].text == "[" for i in top_level(expression)
            )
            return None if "param" in instruction.modifiers or (is_gather and not self._is_float) else {index}
        if opcode == "shfl":
            return self._all(arguments[1:2], operands[:1], index)
        swapped = self._all(arguments[::-1], operands, index) if opcode in _COMMUTATIVE else None
        return swapped or self._all(arguments, operands, index)

    def _fused(self, terms: list[Tokens], index: int) -> Used:
        a, b, c = self._body[index].operands[1:4]
        for product, addend in (terms, terms[::-1]) if len(terms) == 2 else ():
            opcode, factors = operation(bare(product))
            if opcode == "mul":
                used = self._all([*factors, addend], [a, b, c], index) or self._all(
                    [*factors, addend], [b, a, c], index
                )
            else:  # A name may stand for a product from an earlier line, and `expf` ends in one.
                is_name = self._is_float and len(bare(product)) == 1 and spell(bare(product)) != self._target
                is_product = opcode == "ex" or (is_name and literal(product) is None)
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


def _special(name: Tokens) -> Symbol:
    """`%tid.x` for `threadIdx.x`."""
    return Symbol(_SPECIAL.get(text_at(name, 0), "?") + spell(name[1:]))


def loaded_symbol(instruction: Instruction) -> str:
    """The parameter or variable that an instruction loads, if it loads one."""
    address = instruction.operands[-1] if instruction.opcode == "ld" else None
    return address.base.name if isinstance(address, Address) and isinstance(address.base, Symbol) else ""


def _is_literal(expression: Tokens, operand: Operand) -> bool:
    value = literal(expression)
    if value is None or not isinstance(operand, Immediate):
        return False
    if not operand.float_bytes:
        return operand.value == value
    (held,) = struct.unpack(
        "<f" if operand.float_bytes == 4 else "<d", int(operand.value).to_bytes(operand.float_bytes, "little")
    )
    return bool(held == value or abs(held - value) < abs(value) * 2**-23)
