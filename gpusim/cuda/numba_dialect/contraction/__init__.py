"""Which products become part of an `fma` in Numba. Two compilers have a say, and neither documents its rule.

NVVM fuses a product with an addition in its own basic block. So the answer turns on all that it has done to the code
before, and this package follows its main steps. They were inferred from its PTX.

    unrolling     loops with a constant number of trips
    value_graph   the code as `nodes`, with constants and `comparisons` folded, and `memory` looked through
    ranks         the order of a sum's operands
    rewrites      algebra: signs, narrowing to float32, and moving an operation into or out of a branch's arms
    blocks        dead and short branches vanish, and values sink towards their users
    choice        NVVM's choice, and then the assembler's
    emission      the chosen `fma`s are written into the code, which otherwise stays as it was
"""

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from gpusim.cuda.compiler.optimize import optimize
from gpusim.cuda.numba_dialect.contraction.blocks import Blocks
from gpusim.cuda.numba_dialect.contraction.choice import Choice
from gpusim.cuda.numba_dialect.contraction.emission import Emitter
from gpusim.cuda.numba_dialect.contraction.nodes import Node
from gpusim.cuda.numba_dialect.contraction.ranks import swapped_sums
from gpusim.cuda.numba_dialect.contraction.rewrites import rewrite
from gpusim.cuda.numba_dialect.contraction.unrolling import unrolled
from gpusim.cuda.numba_dialect.contraction.value_graph import ValueGraph
from gpusim.ptx.ir import Function


class _Plan(NamedTuple):
    function: Function
    graph: ValueGraph
    fused: dict[Node, int]

    def summary(self, origins: Iterable[int]) -> set[tuple[int, int | None]]:
        """For each instruction of the source that is a sum, the sides on which it fuses."""
        nodes = ((origin, self.graph.node_at.get(index)) for index, origin in enumerate(origins))
        return {(origin, self.fused.get(node)) for origin, node in nodes if node and node.is_a("add", "sub")}


def _plan(function: Function, graph: ValueGraph, swapped: Container[int]) -> _Plan:
    for node in graph.nodes:
        node.swapped = bool(node.homes) and node.homes[0] in swapped
    blocks = Blocks(graph)
    blocks.simplify()
    rewrite(graph, blocks)
    blocks.simplify()
    blocks.sink()
    return _Plan(function, graph, Choice(blocks).fused)


def contract(function: Function, trip_counts: Mapping[str, int]) -> None:
    """Write each chosen sum as an `fma`, and give the other products and sums a rounding, which keeps them apart.

    Loops are left unrolled only if that changes the choice.
    """
    if not any(instruction.spelling in ("mul.f32", "mul.f64") for instruction in function.body):
        return
    graph = ValueGraph(function)
    swapped = swapped_sums(graph)
    plan = _plan(function, graph, swapped)
    if found := unrolled(function, trip_counts):
        straight, origins = found
        other = _plan(straight, ValueGraph(straight), {index for index, at in enumerate(origins) if at in swapped})
        if other.summary(origins) != plan.summary(range(len(function.body))):
            plan = other
    code = Emitter(*plan).code()
    function.body, function.labels, function.registers = [], {}, plan.function.registers
    optimize(function, code)  # Most of the fused products are dead now, and most of the copies needless.
