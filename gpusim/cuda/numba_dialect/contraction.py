"""Which products become part of an `fma` in Numba. Two compilers have a say, and neither documents its rule.

NVVM goes first. These rules were inferred from its PTX:

- Equal products are one product, and one that a loop never changes is computed before the loop.
- A product fuses if it has at most four uses, all of them additions in its own basic block.
- It moves into a branch that has all its uses, and a branch that is short enough is no block of its own.
- A negative factor turns an addition into a subtraction, which NVVM does not fuse.
- Of two products in one addition, the one of lower rank fuses: roughly, the one whose factors were loaded first.

The assembler then treats what is left as `ptx/fusion.py` says. NVVM's further rewrites, such as unrolling, are not
modelled, so a product that meets its sum across a loop or a branch may round differently.
"""

from dataclasses import replace
from typing import NamedTuple

from gpusim.cuda.compiler.optimize import CodeItem, optimize
from gpusim.cuda.numba_dialect.value_graph import Node, ValueGraph
from gpusim.ptx.ir import Function, Immediate, Instruction, Operand, Register

_PRODUCTS = ("mul.f32", "mul.f64")
_SUMS = ("add.f32", "add.f64", "sub.f32", "sub.f64")
_SUBROUTINES = ("div", "rem", "sqrt")
_MOST_USES = 4
_MOST_SPECULATED = 4
"""A branch with up to this many cheap instructions becomes a `selp`."""


class _Term(NamedTuple):
    """An operand of a sum, without the negations on the way."""

    node: Node
    negated: bool


def _term(node: Node, negated: bool = False) -> _Term:
    while node.opcode == "neg":
        node, negated = node.operands[0], not negated
    return _Term(node, negated)


def _terms(spelling: str, operands: tuple[Node, ...]) -> list[_Term]:
    left, right = operands
    return [_term(left), _term(right, spelling.startswith("sub"))]


def _is_subtracted(term: _Term) -> bool:
    """Once the signs of a product's factors have been moved out into the sum."""
    node, negative = term
    if node.spelling in _PRODUCTS and len(node.users) == 1:
        for factor, negated in map(_term, node.operands):
            negative ^= negated ^ _is_negative_constant(factor)
    return negative and node.constant is None


def _is_negative_constant(node: Node) -> bool:
    return isinstance(node.constant, Immediate) and int(node.constant.value) >> 8 * node.constant.float_bytes - 1 == 1


def _is_addition(node: Node) -> bool:
    return node.spelling in _SUMS and not any(map(_is_subtracted, _terms(node.spelling, node.operands)))


def _is_turned_round(difference: Node) -> bool:
    """NVVM rewrites `1 - (a - b)` as `1 + (b - a)`."""
    user, *others = difference.users
    return not others and difference.opcode == user.opcode == "sub" and user.operands[0].constant is not None


def _users(node: Node) -> list[Node]:
    return [user for direct in node.users for user in (_users(direct) if direct.opcode == "neg" else [direct])]


class _Choice:
    """Decides `fused`: for each sum that becomes an `fma`, its product."""

    def __init__(self, graph: ValueGraph) -> None:
        self._graph = graph
        self.fused: dict[Node, Node] = {}
        sums = [node for node in graph.nodes if node.spelling in _SUMS]
        for total in filter(_is_addition, sums):
            self._choose_as_nvvm(total)
        self._by_nvvm = dict(self.fused)
        for total in sums:
            if total not in self._by_nvvm:
                self._choose_as_assembler(total)

    def _choose_as_nvvm(self, total: Node) -> None:
        products = [node for node, _ in _terms(total.spelling, total.operands) if node.spelling in _PRODUCTS]
        for product in sorted(products, key=lambda node: node.rank):
            users = [user for user in _users(product) if self.fused.get(user) is not product]
            all_add = all(_is_addition(user) and user not in self.fused for user in users)
            if all_add and len(users) <= _MOST_USES and self._share_a_block(product, users):
                self.fused[total] = product
                return

    def _choose_as_assembler(self, total: Node) -> None:
        costs = {}
        for term in _terms(total.spelling, total.operands):
            if (product := term.node).spelling in _PRODUCTS:
                users = [user for user in _users(product) if self._by_nvvm.get(user) is not product]
                all_sum = all(user.spelling in _SUMS and user not in self._by_nvvm for user in users)
                if all_sum and len(set(users)) == len(users) and self._share_a_block(product, users):
                    between = self._graph.between(product, max(users, key=lambda user: user.position))
                    if not any(node.opcode in _SUBROUTINES and not _is_by_constant(node) for node in between):
                        costs[product] = len(users), _is_subtracted(term) != _is_turned_round(total)
        if costs:
            self.fused[total] = min(costs, key=costs.__getitem__)

    def _share_a_block(self, product: Node, users: list[Node]) -> bool:
        graph = self._graph
        if any(user.loops != product.loops for user in users):
            return False
        blocks = {user.block for user in users}
        if len(blocks) == 1 and product.block not in blocks and graph.is_conditional(min(blocks), product.block):
            return True
        last = max(users, key=lambda user: user.position)
        skippable = [node for node in graph.between(product, last) if graph.is_conditional(node.block, product.block)]
        work = [node for node in skippable if node.opcode not in ("bra", "phi", "setp")]
        return len(work) <= _MOST_SPECULATED and all(
            node.is_pure and node.opcode not in _SUBROUTINES and node.loops == product.loops for node in work
        )


def _is_by_constant(division: Node) -> bool:
    """Dividing an integer by a constant takes no subroutine."""
    return division.operands[-1].constant is not None and not division.spelling.endswith(("f32", "f64"))


def contract(function: Function) -> None:
    """Write each chosen sum as an `fma`, and give the other products and sums a rounding, which keeps them apart."""
    if not any(instruction.spelling in _PRODUCTS for instruction in function.body):
        return
    graph = ValueGraph(function)
    fused = _Choice(graph).fused
    factors: dict[Node, list[Register]] = {product: [] for product in fused.values()}
    labels: dict[int, list[str]] = {}
    for name, index in function.labels.items():
        labels.setdefault(index, []).append(name)
    code: list[CodeItem] = []
    for index, instruction in enumerate(function.body):
        code += labels.get(index, ())
        node, spelling = graph.node_at.get(index), instruction.spelling
        if spelling in _PRODUCTS + _SUMS:
            instruction = replace(instruction, modifiers=("rn", *instruction.modifiers))
        if spelling in _PRODUCTS and node in factors and not factors[node]:
            # The factors' own registers may be overwritten before the sum.
            factors[node] = [_copied(function, code, instruction, "mov", x) for x in instruction.operands[1:]]
        elif spelling in _SUMS and node in fused:
            terms = _terms(spelling, graph.operands_at[index])
            side = [term.node for term in terms].index(fused[node])
            (a, b), c = factors[fused[node]], instruction.operands[2 - side]
            if terms[side].negated:
                a = _copied(function, code, instruction, "neg", a)
            if instruction.opcode == "sub" and side == 0:
                c = _copied(function, code, instruction, "neg", c)
            instruction = replace(instruction, opcode="fma", operands=(instruction.operands[0], a, b, c))
        code.append(instruction)
    function.body, function.labels = [], {}
    optimize(function, code)  # Most of the fused products are dead now, and most of the copies needless.


def _copied(function: Function, code: list[CodeItem], like: Instruction, opcode: str, source: Operand) -> Register:
    """A new register, which a further instruction fills from `source`."""
    result, type = Register(f"%factor{len(function.registers)}"), like.modifiers[-1]
    function.registers[result.name] = type.replace("f", "b")
    code.append(Instruction(opcode, (type,), (result, source), like.place))
    return result
