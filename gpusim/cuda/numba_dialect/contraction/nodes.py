"""The nodes of a graph of values, and the bookkeeping of who uses which."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from gpusim.numerics.formats import DType
from gpusim.ptx.ir import Immediate, Instruction

FLOATS: dict[str, DType] = {"f32": np.dtype(np.float32), "f64": np.dtype(np.float64)}


@dataclass(eq=False)
class Node:
    spelling: str
    """Its instruction's; or "phi", "constant" or "input"."""
    operands: tuple[Node, ...] = ()
    position: float = 0
    """The index of the instruction that it stands at. One that has been moved stands between two."""
    loops: frozenset[range] = frozenset()
    """Those that it is in, once what a loop never changes has been moved out."""
    swapped: bool = False
    """Of a sum: whether its right operand has the lower rank. See `ranks.py`."""
    is_pure: bool = False
    bits: int | None = None
    """A constant's."""
    edges: tuple[int, ...] = ()
    """For each operand of a phi node, the last instruction of the block that it comes from."""
    homes: list[int] = field(default_factory=list)
    """The instructions that compute it first on their paths. One that a rewrite has made has none."""
    users: list[Node] = field(default_factory=list)

    @property
    def opcode(self) -> str:
        return self.spelling.partition(".")[0]

    @property
    def type(self) -> str:
        """Of arithmetic."""
        return self.spelling.rpartition(".")[2]

    def is_a(self, *opcodes: str) -> bool:
        """Whether it is floating-point arithmetic of one of these kinds. A library's has a rounding, so it is not."""
        opcode, _, type = self.spelling.replace("div.rn", "div").partition(".")
        return opcode in opcodes and type in FLOATS

    @property
    def has_one_use(self) -> bool:
        return len(self.users) == 1

    def number(self, type: str) -> float | None:
        """Its value, if it is a constant."""
        if self.bits is None:
            return None
        size = FLOATS[type].itemsize
        return float(np.frombuffer((self.bits % 256**size).to_bytes(size, "little"), FLOATS[type])[0])

    def become(self, spelling: str, *operands: Node) -> None:
        """Compute the same value in another way."""
        before, self.spelling, self.operands = self.operands, spelling, operands
        add_uses(self)
        _drop_uses([(self, operand) for operand in before])

    def give_way_to(self, other: Node) -> None:
        """Let its users read `other`, which has the same value."""
        for user in dict.fromkeys(self.users):
            user.become(user.spelling, *(other if operand is self else operand for operand in user.operands))


def is_power(instruction: Instruction) -> bool:
    """Whether it ends a `**`, as `1 * x`. Numba has a loop there, which leaves traces though it is soon unrolled."""
    ones = {"mul.f32": Immediate(0x3F800000, 4), "mul.f64": Immediate(0x3FF0000000000000, 8)}
    return instruction.spelling in ones and instruction.operands[1] == ones[instruction.spelling]


def add_uses(*users: Node) -> None:
    """Count these as users of their operands, and so on for each operand that had none."""
    pending, roots = list(users), set(users)
    while pending:
        user = pending.pop()
        for operand in user.operands:
            if not operand.users and operand not in roots and is_removable(operand):
                pending.append(operand)
            operand.users.append(user)


def _drop_uses(uses: Iterable[tuple[Node, Node]]) -> None:
    pending = list(uses)
    while pending:
        user, operand = pending.pop()
        operand.users.remove(user)
        if not operand.users and is_removable(operand):
            pending += [(operand, each) for each in operand.operands]


def is_removable(node: Node) -> bool:
    """Whether it is dead if nothing uses it."""
    return node.is_pure or node.opcode in ("phi", "load", "result", "local")
