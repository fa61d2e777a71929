"""The instruction table, in the PTX manual's notation.

    @instruction("mad.HALF{.sat}.T d, a, b, c:u32", INTEGER, HALF="lo hi", T="s32 u32")

Modifiers match in any order, except that types keep theirs. Capitals stand for a choice and braces for something
optional. An operand has type T unless it names another; `d` is the result; `x[]` is a vector, `[a]` an address,
`b?` optional, and `d|p` may have a predicate as a second result. Whatever matches no entry is refused by name.

After the notation come the instruction's `Effects`, or a function that works them out from its modifiers.
A pure instruction's function takes (form, operands...). Any other's takes (step, operands...).
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Effects
from gpusim.ptx.types import DTYPES

_F = TypeVar("_F", bound=Callable[..., Any])


class Form(dict[str, str]):
    """One spelling's modifiers: `form["T"]` is "f32", and `"ftz" in form` says whether that was given."""

    def __init__(self, opcode: str, chosen: dict[str, str]) -> None:
        super().__init__(chosen)
        self.opcode = opcode
        self.dtype = DTYPES[chosen.get("T", "b32")]
        self.rounding = chosen.get("RND", "rn")


class Location(NamedTuple):
    """The value of an address operand."""

    base: Array
    displacement: int = 0


class ModifierSpec(NamedTuple):
    name: str
    choices: frozenset[str]
    optional: bool


class OperandSpec(NamedTuple):
    name: str
    type: str
    is_address: bool
    is_vector: bool
    optional: bool


@dataclass(frozen=True)
class Syntax:
    """One entry of the table: a way to write an instruction, what it declares, and the function that executes it."""

    opcode: str
    modifiers: tuple[ModifierSpec, ...]
    operands: tuple[OperandSpec, ...]
    declared: Effects | Callable[[Form], Effects]
    lengths: Callable[[Form], dict[str, int]] | None
    """How long each vector operand must be. Raises ValueError for a combination that does not exist."""
    function: Callable[..., Any]

    def match(self, modifiers: tuple[str, ...]) -> Form | None:
        left, chosen = list(modifiers), {}
        for name, choices, optional in self.modifiers:
            if found := next((modifier for modifier in left if modifier in choices), None):
                left.remove(found)
                chosen[name] = found
            elif not optional:
                return None
        return None if left else Form(self.opcode, chosen)

    def effects(self, form: Form) -> Effects:
        declared = self.declared if isinstance(self.declared, Effects) else self.declared(form)
        has_result = bool(self.operands) and self.operands[0].name in ("d", "d|p")
        return replace(declared, has_result=has_result)


TABLE: dict[str, list[Syntax]] = defaultdict(list)


def _operand(text: str) -> OperandSpec:
    name, _, type = text.partition(":")
    return OperandSpec(name.strip("[]?"), type or "T", name.startswith("["), name.endswith("[]"), name.endswith("?"))


def instruction(
    notation: str,
    effects: Effects | Callable[[Form], Effects],
    lengths: Callable[[Form], dict[str, int]] | None = None,
    /,
    **choices: str,
) -> Callable[[_F], _F]:
    """A decorator that puts a function into the table."""
    spelling, _, operands = notation.partition(" ")
    opcodes = re.split(r"[{.]", spelling)[0].split("/")
    modifiers = tuple(
        ModifierSpec(name, frozenset(choices.get(name, name).split()), optional=bool(brace))
        for brace, name in re.findall(r"(\{?)\.([\w:]+)", spelling)
    )
    specs = tuple(map(_operand, operands.split(", "))) if operands else ()

    def register(function: _F) -> _F:
        for opcode in opcodes:
            TABLE[opcode].append(Syntax(opcode, modifiers, specs, effects, lengths, function))
        return function

    return register
