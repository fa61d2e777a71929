"""LLVM's rewrites of floating-point arithmetic. None changes a value, but each can bring a product to a sum."""

import math

import numpy as np

from gpusim.cuda.numba_dialect.contraction.blocks import Blocks
from gpusim.cuda.numba_dialect.contraction.nodes import FLOATS, Node
from gpusim.cuda.numba_dialect.contraction.value_graph import ValueGraph

_WIDEN, _NARROW = "cvt.f64.f32", "cvt.rn.f32.f64"
_OPERATORS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
_MOST_SWEEPS = 8


def rewrite(graph: ValueGraph, blocks: Blocks) -> None:
    rewriter = _Rewriter(graph, blocks)
    for _ in range(_MOST_SWEEPS):
        # Nodes that are made on the way join the list, and so get their turn.
        if not sum(rewriter.improve(node) for node in graph.nodes if node.users):
            return


def _never_negative_zero(node: Node, type: str) -> bool:
    if (number := node.number(type)) is not None:
        return number != 0 or math.copysign(1, number) > 0
    if node.opcode == "sqrt":
        return _never_negative_zero(node.operands[0], type)
    is_from_integer = node.opcode == "cvt" and node.type[0] in "su"
    return is_from_integer or node.is_a("abs") or (node.is_a("add") and node.operands[1].bits == 0)


def _arms(node: Node) -> tuple[Node, ...]:
    """The values that a selection, or a phi node after a branch, chooses between."""
    if node.spelling == "phi" and all(edge < node.position for edge in node.edges):
        return node.operands
    return node.operands[:2] if node.opcode == "selp" else ()


class _Rewriter:
    """Each rule returns whether it applied."""

    def __init__(self, graph: ValueGraph, blocks: Blocks) -> None:
        self._graph, self._blocks = graph, blocks

    def improve(self, node: Node) -> bool:
        if node.is_a("add", "mul") and node.operands[0].bits is not None:
            node.operands = node.operands[::-1]
        if node.is_a("add", "sub"):
            return self._sum(node) or self._into_arms(node)
        if node.is_a("mul", "div"):
            return self._product(node) or self._into_arms(node)
        if node.is_a("neg") and node.operands[0].is_a("neg"):
            node.give_way_to(node.operands[0].operands[0])
            return True
        if node.spelling == _NARROW:
            return self._narrowed(node)
        return bool(_arms(node)) and (self._out_of_arms(node) or self._sum_or_difference(node))

    def _made(self, like: Node, spelling: str, *operands: Node) -> Node:
        """A new node, beside `like`."""
        self._graph.nodes.append(Node(spelling, operands, like.position, like.loops, is_pure=True))
        return self._graph.nodes[-1]

    def _negated(self, node: Node, type: str) -> Node | None:
        """Its negation, if that takes no instruction."""
        if (number := node.number(type)) is not None:
            return self._graph.float_constant(-number, type)
        return node.operands[0] if node.is_a("neg") else None

    def _sum(self, node: Node) -> bool:
        (a, b), type = node.operands, node.type
        if node.opcode == "add" and str(b.number(type)) == "-0.0":
            node.give_way_to(a)
            return True
        for side in (0, 1) if node.opcode == "add" else (1,):
            if positive := self._with_positive_constant(node.operands[side]):
                node.become(f"{'sub' if node.opcode == 'add' else 'add'}.{type}", node.operands[1 - side], positive)
                return True
        if node.opcode == "add":
            if not (a.is_a("neg") or b.is_a("neg")):
                return False
            a, b = (b, a) if a.is_a("neg") else (a, b)
            node.become(f"sub.{type}", a, b.operands[0])
        elif negated := self._negated(b, type):
            node.become(f"add.{type}", a, negated)
        elif b.spelling in (_WIDEN, _NARROW) and b.has_one_use and b.operands[0].is_a("neg"):
            node.become(f"add.{type}", a, self._made(node, b.spelling, b.operands[0].operands[0]))
        elif b.is_a("sub") and b.has_one_use and _never_negative_zero(a, type):
            node.become(f"add.{type}", a, self._made(node, b.spelling, *b.operands[::-1]))
        else:
            return False
        return True

    def _with_positive_constant(self, node: Node) -> Node | None:
        """`y * 3` for `y * -3`, so that `x + y * -3` can become `x - y * 3`."""
        if node.is_a("mul", "div") and node.has_one_use:
            operands = [self._negated(x, node.type) if (x.number(node.type) or 0) < 0 else x for x in node.operands]
            if tuple(operands) != node.operands:
                return self._made(node, node.spelling, *filter(None, operands))
        return None

    def _product(self, node: Node) -> bool:
        (a, b), type = node.operands, node.type
        if b.number(type) == 1:
            node.give_way_to(a)
        elif b.number(type) == -1:
            node.become(f"neg.{type}", a)
        elif (minus_a := self._negated(a, type)) and (minus_b := self._negated(b, type)):
            node.become(node.spelling, minus_a, minus_b)
        elif node.opcode == "mul" and a is b and a.is_a("abs"):
            node.become(node.spelling, *a.operands * 2)
        elif node.opcode == "mul" and any(x.is_a("neg") and x.has_one_use for x in (a, b)):
            negative, other = (a, b) if a.is_a("neg") and a.has_one_use else (b, a)
            node.become(f"neg.{type}", self._made(node, node.spelling, negative.operands[0], other))
        else:
            return False
        return True

    def _narrowed(self, node: Node) -> bool:
        """One operation on two float32s, done in float64 and rounded back, may as well be done in float32."""
        (wide,) = node.operands
        if wide.spelling == _WIDEN:
            node.give_way_to(wide.operands[0])
            return True
        if not wide.has_one_use:
            return False
        if wide.is_a("neg", "abs"):
            node.become(f"{wide.opcode}.f32", self._made(node, _NARROW, *wide.operands))
            return True
        narrow = [each for each in map(self._as_float32, wide.operands) if each]
        if wide.is_a(*_OPERATORS) and len(narrow) == 2:
            node.become(wide.spelling.replace("f64", "f32"), *narrow)
            node.swapped = wide.swapped
            return True
        return self._into_arms(node)

    def _as_float32(self, wide: Node) -> Node | None:
        if (number := wide.number("f64")) is not None:
            narrow = self._graph.float_constant(number, "f32")
            return narrow if narrow.number("f32") == number else None
        return wide.operands[0] if wide.spelling == _WIDEN else None

    def _into_arms(self, node: Node) -> bool:
        """`(x if c else 2) + 3` becomes `x + 3 if c else 5`."""
        choice, *others = [operand for operand in node.operands if operand.bits is None] or [node]
        arms = _arms(choice)
        if others or not arms or not choice.has_one_use or sum(arm.bits is None for arm in arms) > 1:
            return False
        if choice.opcode == "selp" and set(arms) == set(choice.operands[2].operands):  # LLVM keeps a min or a max.
            return False
        results = []
        for side, arm in enumerate(arms):
            operands = [arm if operand is choice else operand for operand in node.operands]
            results.append(self._folded(node, operands) or self._made(choice, node.spelling, *operands))
            if choice.edges and arm.bits is None:
                results[-1].position = choice.edges[side]
        type = "f32" if node.spelling == _NARROW else node.type
        node.edges, node.position, node.loops = choice.edges, choice.position, choice.loops
        node.become("phi" if choice.edges else f"selp.{type}", *results, *choice.operands[len(arms) :])
        return True

    def _folded(self, node: Node, operands: list[Node]) -> Node | None:
        numbers = [number for operand in operands if (number := operand.number(node.type)) is not None]
        if len(numbers) < len(operands):
            return None
        if node.spelling == _NARROW:
            return self._graph.float_constant(numbers[0], "f32")
        with np.errstate(all="ignore"):
            result = _OPERATORS[node.opcode](*np.array(numbers, FLOATS[node.type]))
        return self._graph.float_constant(result, node.type)

    def _out_of_arms(self, choice: Node) -> bool:
        """`a + x if c else a + y` becomes `a + (x if c else y)`."""
        arms = _arms(choice)
        first = arms[0]
        if len(arms) < 2 or not all(arm.spelling == first.spelling and arm.has_one_use for arm in arms):
            return False
        if choice.edges and all(user.edges and _arms(user) for user in choice.users):  # The two joins are one.
            return False
        if first.spelling in (_WIDEN, _NARROW) or first.is_a("neg"):
            side, differing = 0, [arm.operands[0] for arm in arms]
        elif first.is_a(*_OPERATORS) and (found := _differing_operands(arms)):
            side, differing = found
        else:
            return False
        spelling = "phi" if choice.edges else f"selp.{first.type}"
        inner = self._made(choice, spelling, *differing, *choice.operands[len(arms) :])
        inner.edges, choice.edges, choice.is_pure = choice.edges, (), True
        if inner.edges:
            choice.position += 0.05
        choice.become(first.spelling, *first.operands[:side], inner, *first.operands[side + 1 :])
        return True

    def _sum_or_difference(self, choice: Node) -> bool:
        """In a selection, `a + x if c else a - y` becomes `a + (x if c else -y)`."""
        arms = _arms(choice)
        kinds = sorted(arm.opcode for arm in arms if arm.is_a("add", "sub") and arm.has_one_use)
        if len(arms) != 2 or kinds != ["add", "sub"]:
            return False
        total, difference = sorted(arms, key=lambda arm: arm.opcode)
        shared, subtracted = difference.operands
        if shared not in total.operands or not self._blocks.shared_by([choice, *arms]):
            return False
        difference.become(total.spelling, shared, self._made(difference, f"neg.{total.type}", subtracted))
        return self._out_of_arms(choice)


def _differing_operands(arms: tuple[Node, ...]) -> tuple[int, list[Node]] | None:
    """If all share an operand: the side of the first one's other operand, and the other operand of each."""
    for side in (1, 0):
        shared, differing = arms[0].operands[1 - side], []
        for arm in arms:
            if arm.operands[1 - side] is shared:
                differing.append(arm.operands[side])
            elif arm.operands[side] is shared and arm.is_a("add", "mul"):
                differing.append(arm.operands[1 - side])
        if len(differing) == len(arms) and shared.position < min(arm.position for arm in arms):
            return side, differing
    return None
