"""What the assembler can prove about the integers in a function: which differ by a constant, and their low bits.

Each value is a linear expression, such as `1024 + 64 * tid.y`, in unknowns. What is not linear becomes a new unknown
with whatever low bits are certain: `n & -16` is `16 * u`. Overflow is ignored, since it changes no low bit.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from functools import reduce
from typing import NamedTuple

from gpusim.machine.decode import Op
from gpusim.machine.program import Routine
from gpusim.ptx.effects import Operation
from gpusim.ptx.ir import Symbol

_MOST_KNOWN = 1 << 16
"""Low bits are followed up to this modulus."""


class LowBits(NamedTuple):
    """A value is known to leave `remainder` when divided by `modulus`, a power of two."""

    modulus: int
    remainder: int

    def join(self, other: LowBits) -> LowBits:
        """What holds for a value that may be either."""
        modulus = math.gcd(self.modulus, other.modulus, self.remainder - other.remainder)
        return LowBits(modulus, self.remainder % modulus)

    @property
    def alignment(self) -> int:
        return math.gcd(self.modulus, self.remainder)


_NOTHING_KNOWN = LowBits(1, 0)


class Linear(NamedTuple):
    """`constant`, plus each unknown of `terms` times its factor."""

    constant: int
    terms: frozenset[tuple[Hashable, int]] = frozenset()

    @classmethod
    def unknown(cls, name: Hashable, low: LowBits = _NOTHING_KNOWN) -> Linear:
        return cls(low.remainder, frozenset({(name, low.modulus)}))

    def plus(self, other: Linear) -> Linear:
        factors = Counter(dict(self.terms))
        factors.update(dict(other.terms))
        return Linear(self.constant + other.constant, frozenset(term for term in factors.items() if term[1]))

    def times(self, number: int) -> Linear:
        terms = frozenset((name, factor * number) for name, factor in self.terms if number)
        return Linear(self.constant * number, terms)

    @property
    def low_bits(self) -> LowBits:
        modulus = math.gcd(_MOST_KNOWN, *(factor for _, factor in self.terms))
        return LowBits(modulus, self.constant % modulus)


def _linear_result(operation: Operation, inputs: list[Linear]) -> Linear | None:
    match operation, inputs:
        case Operation.MOVE | Operation.RESIZE | Operation.CONVERT_ADDRESS, [a]:
            return a
        case Operation.ADD, [a, b]:
            return a.plus(b)
        case Operation.SUB, [a, b]:
            return a.plus(b.times(-1))
        case Operation.MUL, [a, b] if not (a.terms and b.terms):
            return b.times(a.constant) if b.terms else a.times(b.constant)
        case Operation.SHL, [a, b] if not b.terms and 0 <= b.constant < 64:
            return a.times(1 << b.constant)
        case Operation.OR, [a, b] if not b.terms and 0 <= b.constant < a.low_bits.alignment:
            return a.plus(b)  # Setting bits that are zero is adding them.
    return None


def _low_bits_of_result(operation: Operation, inputs: list[Linear]) -> LowBits:
    zeros = [value.low_bits.alignment for value in inputs]
    match operation:
        case Operation.MUL:
            return LowBits(min(zeros[0] * zeros[1], _MOST_KNOWN), 0)
        case Operation.SHL:
            return LowBits(zeros[0], 0)
        case Operation.AND:
            return LowBits(max(zeros), 0)
        case Operation.OR | Operation.XOR | Operation.REM:
            return LowBits(min(zeros), 0)
        case Operation.SELECT:
            return inputs[0].low_bits.join(inputs[1].low_bits)
    return _NOTHING_KNOWN


class LinearValues:
    """Follows a routine's registers through its instructions, a basic block at a time.

    A register that is assigned once has one expression everywhere. Any other starts each block as a new unknown, with
    the low bits that all its assignments agree on.
    """

    def __init__(self, routine: Routine, addresses: Mapping[str, int], wanted: set[int]) -> None:
        """`addresses` gives the variables whose place is known. Only what leads to the `wanted` slots is followed."""
        self._assignments: dict[int, list[Op]] = {}
        for op in routine.ops:
            for slot in op.targets:
                self._assignments.setdefault(slot, []).append(op)
        self._followed = self._leading_to(wanted)
        self._initial = routine.initial
        self._register_count = len(routine.slots)
        self._everywhere = {slot: _symbol(symbol, addresses) for symbol, (slot, _) in routine.symbols.items()}
        self._in_block: dict[int, Linear] = {}
        self._block = 0
        self._names: dict[Hashable, int] = {}
        self.agreed: dict[int, LowBits] = {}
        """For registers that are assigned more than once. It is final when a pass over the routine leaves it alone."""

    def _leading_to(self, wanted: set[int]) -> set[Op]:
        followed, pending = set(), list(wanted)
        while pending:
            for op in self._assignments.get(pending.pop(), ()):
                if op not in followed:
                    followed.add(op)
                    pending += [source.slot for source in op.sources if _is_integer_arithmetic(op)]
        return followed

    def start_block(self, index: int) -> None:
        self._block, self._in_block = index, {}

    def __getitem__(self, slot: int) -> Linear:
        if (known := self._in_block.get(slot) or self._everywhere.get(slot)) is not None:
            return known
        if slot >= self._register_count and (value := self._initial[slot]).dtype.kind in "iu":
            return Linear(value.view(f"i{value.itemsize}").item())
        return Linear.unknown((self._block, slot), self.agreed.get(slot, _NOTHING_KNOWN))

    def execute(self, op: Op) -> None:
        if op not in self._followed:
            return
        for slot in op.targets:
            value = self._result(op) if _is_integer_arithmetic(op) else Linear.unknown((op, slot))
            if len(self._assignments[slot]) == 1 and op.guard is None:
                self._everywhere[slot] = value
                continue
            self.agreed[slot] = value.low_bits.join(self.agreed.get(slot, value.low_bits))
            self._in_block[slot] = value if op.guard is None else Linear.unknown((op, slot), self.agreed[slot])

    def _result(self, op: Op) -> Linear:
        inputs = [self[source.slot] for source in op.sources]
        operation = Operation.OTHER if "hi" in op.instruction.modifiers else op.effects.operation
        operation, addends = (Operation.MUL, inputs[2:]) if operation is Operation.MAD else (operation, [])
        inputs = inputs[: len(inputs) - len(addends)]
        if (result := _linear_result(operation, inputs)) is None:
            # The same instruction on the same inputs gives the same unknown.
            name = self._names.setdefault((op.instruction.spelling, *inputs), len(self._names))
            result = Linear.unknown(name, _low_bits_of_result(operation, inputs))
        return reduce(Linear.plus, addends, result)


def _is_integer_arithmetic(op: Op) -> bool:
    return op.effects.is_pure and op.effects.rounds_to is None and len(op.targets) == 1


def _symbol(symbol: Symbol, addresses: Mapping[str, int]) -> Linear:
    start = Linear(addresses[symbol.name]) if symbol.name in addresses else Linear.unknown(symbol.name)
    return start.plus(Linear(symbol.offset))
