"""Which store a load sees, as far as a compiler can tell from their addresses."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from gpusim.cuda.numba_dialect.contraction.nodes import Node

_MOST_STEPS = 100
"""How far a load looks back."""
_MOST_TERMS = 12
_WRAP = 2**32


class Location(NamedTuple):
    """Some bytes, whose address is a sum of unknown numbers with constant coefficients, and an offset."""

    terms: frozenset[tuple[Node, int]]
    offset: int
    size: int

    def is_apart_from(self, other: Location) -> bool:
        if self.terms == other.terms:
            return self.size <= (other.offset - self.offset) % _WRAP <= _WRAP - other.size
        mine, others = ({term for term, _ in each.terms if term.spelling == "variable"} for each in (self, other))
        return bool(mine and others) and mine.isdisjoint(others)


class Addresses:
    """Works out locations. Only the lowest 32 bits count, so a change of width between 32 and 64 changes nothing."""

    def __init__(self) -> None:
        self._sum = cache(self._sum_of)
        self._product = cache(lambda factors: Node("input"))

    def location(self, base: Node, offset: int, size: int) -> Location:
        terms = dict(self._sum(base, _MOST_TERMS))
        offset += terms.pop(None, 0)
        return Location(frozenset((term, n) for term, n in terms.items() if term and n), offset % _WRAP, size)

    def _sum_of(self, node: Node, depth: int) -> dict[Node | None, int]:
        """The coefficient of each term. That of None is the constant."""
        if node.bits is not None:
            return {None: node.bits}
        opcode, *modifiers = node.spelling.split(".")
        is_wide = all(modifier in ("lo", "wide", "s32", "u32", "s64", "u64") for modifier in modifiers)
        if not (depth and is_wide and opcode in ("add", "sub", "mul", "mad", "cvt")):
            return {node: 1}
        first, *rest = (self._sum(operand, depth - 1) for operand in node.operands)
        total = Counter(self._times(first, rest.pop(0)) if opcode in ("mul", "mad") else first)
        for other in rest:
            (total.subtract if opcode == "sub" else total.update)(other)
        return {term: n % _WRAP for term, n in total.items() if n % _WRAP}

    def _times(self, a: dict[Node | None, int], b: dict[Node | None, int]) -> dict[Node | None, int]:
        for factor, other in ((a, b), (b, a)):
            if not factor.keys() - {None}:
                return {term: n * factor.get(None, 0) for term, n in other.items()}
        return {self._product((frozenset(a.items()), frozenset(b.items()))): 1}


@dataclass(eq=False)
class State:
    """What one kind of memory holds: `earlier` after a store; one of several, where paths join; or else anything."""

    earlier: tuple[State, ...] = ()
    store: Node | None = None
    location: Location | None = None
    loops: frozenset[range] = frozenset()

    def seen_at(self, location: Location) -> State:
        """The oldest state that is sure to have the same bytes there."""
        pending, passed, found = [self], {self}, []
        while pending and len(passed) < _MOST_STEPS:
            state = pending.pop()
            if state.earlier and (not state.location or state.location.is_apart_from(location)):
                pending += [each for each in state.earlier if each not in passed]
                passed.update(state.earlier)
            else:
                found.append(state)
        return found[0] if len(found) == 1 and not pending else self._back_to_join(location)

    def _back_to_join(self, location: Location) -> State:
        state = self
        for _ in range(_MOST_STEPS):
            if state.location and state.location.is_apart_from(location):
                (state,) = state.earlier
        return state
