"""LLVM orders the operands of a sum by rank, and that decides which of two products fuses.

A load, a call or a phi node ranks by its position, and anything else one above its operands. So the product whose
factors were loaded first tends to fuse. Ranks are given early, before repeated loads are merged or loops unrolled.
"""

from collections import defaultdict

from gpusim.cuda.numba_dialect.contraction.nodes import Node, is_power
from gpusim.cuda.numba_dialect.contraction.value_graph import ValueGraph
from gpusim.ptx.ir import Operand

_RANKS_PER_BLOCK = 1 << 16
_HIDDEN_BLOCKS = 1 << 8
"""For the blocks that Numba's code has where ours is straight."""
_CALLS = ("abs", "sqrt", "min", "max")
"""Numba calls a function for these, on floats."""


def swapped_sums(graph: ValueGraph) -> set[int]:
    """The indices of the instructions whose second operand has a lower rank than the first."""
    ranks: dict[tuple[Operand, Node], int] = defaultdict(int)
    phis = defaultdict(list)
    for node, (index, register) in graph.incoming.items():
        phis[index].append((register, node))
    swapped = set()
    for start, indices in graph.flow.blocks.items():
        latest = (start + 1) * _RANKS_PER_BLOCK
        for index in filter(graph.node_at.__contains__, indices):
            instruction, node = graph.flow.body[index], graph.node_at[index]
            for phi in phis[index]:
                ranks[phi] = latest = latest + 1
            if node.spelling == "parameter" and instruction.opcode == "ld":
                rank = 2 + index
            elif is_power(instruction):
                rank = latest = latest + _HIDDEN_BLOCKS
            elif index not in graph.operands_at or (instruction.opcode in _CALLS and node.type[0] == "f"):
                rank = latest = latest + 1
            else:
                given = [ranks[operand] for operand in zip(instruction.operands[1:], graph.operands_at[index])]
                rank = max(given) + (instruction.opcode not in ("mov", "neg") and node.bits is None)
                if len(given) == 2 and given[1] < given[0]:
                    swapped.add(index)
            if instruction.opcode in ("add", "fma") and "rn" in instruction.modifiers:  # A library's, amid branches.
                latest += _HIDDEN_BLOCKS
            if graph.flow.writes[index]:
                ranks[instruction.operands[0], node] = rank
    return swapped
