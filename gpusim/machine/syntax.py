"""The instruction table, in the PTX manual's notation.

    @instruction("mad.HALF{.sat}.T d, a, b, c:u32", HALF="lo hi", T="s32 u32")

Modifiers match in any order, except that types keep theirs. Capitals stand for a choice and braces for something
optional. An operand has type T unless it names another; `d` is the result; `x[]` is a vector, `[a]` an address,
`b?` optional, and `d|p` may have a predicate as a second result. Whatever matches no entry is refused by name.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple, TypeVar

from gpusim.numerics.formats import Array
from gpusim.ptx.types import DTYPES

_F = TypeVar("_F", bound=Callable[..., Any])


class Kind(Enum):
    PURE = "takes (form, operands...) and returns its results"
    EFFECT = "takes (step, operands...): it touches memory or asks about its lanes"
    COLLECTIVE = "an effect that first waits for the lanes in `membermask`, or without one for the whole warp"
    CONTROL = "carried out by the scheduler"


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


class OperandSpec(NamedTuple):
    name: str
    type: str
    is_address: bool
    is_vector: bool
    optional: bool


@dataclass(frozen=True)
class Syntax:
    opcode: str
    kind: Kind
    function: Callable[..., Any]
    modifiers: tuple[tuple[str, frozenset[str], bool], ...]
    """(name, choices, optional)"""
    operands: tuple[OperandSpec, ...]
    lengths: Callable[[Form], dict[str, int]] | None
    """How long each vector operand must be. Raises ValueError for a combination that does not exist."""

    def match(self, modifiers: tuple[str, ...]) -> Form | None:
        left, chosen = list(modifiers), {}
        for name, choices, optional in self.modifiers:
            if found := next((modifier for modifier in left if modifier in choices), None):
                left.remove(found)
                chosen[name] = found
            elif not optional:
                return None
        return None if left else Form(self.opcode, chosen)


TABLE: dict[str, list[Syntax]] = defaultdict(list)


def _operand(text: str) -> OperandSpec:
    name, _, type = text.partition(":")
    return OperandSpec(name.strip("[]?"), type or "T", name.startswith("["), name.endswith("[]"), name.endswith("?"))


@dataclass(frozen=True)
class _Registrar:
    kind: Kind

    def __call__(
        self, notation: str, lengths: Callable[[Form], dict[str, int]] | None = None, /, **choices: str
    ) -> Callable[[_F], _F]:
        spelling, _, operands = notation.partition(" ")
        modifiers = tuple(
            (name, frozenset(choices.get(name, name).split()), bool(brace))
            for brace, name in re.findall(r"(\{?)\.([\w:]+)", spelling)
        )
        specs = tuple(map(_operand, operands.split(", "))) if operands else ()

        def register(function: _F) -> _F:
            for opcode in re.split(r"[{.]", spelling)[0].split("/"):
                TABLE[opcode].append(Syntax(opcode, self.kind, function, modifiers, specs, lengths))
            return function

        return register


instruction = _Registrar(Kind.PURE)
effect = _Registrar(Kind.EFFECT)
collective = _Registrar(Kind.COLLECTIVE)
control = _Registrar(Kind.CONTROL)
