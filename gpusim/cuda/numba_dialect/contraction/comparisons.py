"""Comparisons of integers whose outcome a compiler can see, such as that of a `uint8` with -1."""

import operator

import numpy as np

from gpusim.cuda.numba_dialect.contraction.nodes import Node
from gpusim.ptx.types import DTYPES

_ORDERS = ("lt", "le", "gt", "ge")


def outcome(spelling: str, a: Node, b: Node) -> bool | None:
    """Of a `setp`, if it is always the same."""
    _, test, type, *more = spelling.split(".")
    if more or type[0] not in "su" or test not in (*_ORDERS, "eq", "ne"):
        return None
    compare = getattr(operator, test)
    if a is b:
        return bool(compare(0, 0))
    (low_a, high_a), (low_b, high_b) = _bounds(a, type), _bounds(b, type)
    outcomes = {compare(low_a, high_b), compare(high_a, low_b)}
    are_apart = high_a < low_b or high_b < low_a
    return outcomes.pop() if len(outcomes) == 1 and (test in _ORDERS or are_apart) else None


def _bounds(node: Node, type: str) -> tuple[int, int]:
    """The least and the most that it can be, read as this type."""
    limits = np.iinfo(DTYPES[type])
    low, high = limits.min, limits.max
    if node.bits is not None:
        low = high = node.bits
    elif node.opcode == "load" and node.type[0] in "su":
        low, high = np.iinfo(DTYPES[node.type]).min, np.iinfo(DTYPES[node.type]).max
    elif node.spelling in ("cvt.s64.s32", "cvt.s64.u32", "cvt.u64.u32", "cvt.u64.s32"):
        low, high = _bounds(node.operands[0], node.type)
    return (low, high) if limits.min <= low <= high <= limits.max else (limits.min, limits.max)
