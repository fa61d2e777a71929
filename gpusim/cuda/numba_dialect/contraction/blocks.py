"""Which basic block each value is in, once dead branches are gone, short ones are selections, and values have sunk."""

from bisect import bisect
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from gpusim.cuda.numba_dialect.contraction.nodes import Node, add_uses, is_removable
from gpusim.cuda.numba_dialect.contraction.value_graph import ValueGraph

SUBROUTINES = ("div", "rem", "sqrt")
_MOST_SPECULATED = 4
"""A branch over up to this many cheap instructions becomes a `selp`."""


class _Branch(NamedTuple):
    node: Node
    target: int
    join: int
    """Where its paths meet again."""
    loop: range | None
    """The loop that it may leave."""

    def controls(self, node: Node) -> bool:
        if self.loop and self.loop in node.loops:
            return True
        return self.node.position < node.position < self.join and not (node.is_pure and self.loop)


def _is_last_only(node: Node) -> bool:
    """Whether it is in a loop that does nothing with it. Then it and its operands are computed after the loop."""
    pending, seen = list(node.users), set(node.users)
    while pending:
        users = set(pending.pop().users)
        if any(user.loops >= node.loops for user in users - seen) or node in users:
            return False
        pending += [user for user in users - seen if user.spelling == "phi"]
        seen |= users
    is_on_every_trip = all(user.spelling == "phi" and user.position < node.position for user in node.users)
    return bool(node.loops) and is_on_every_trip


class Blocks:
    def __init__(self, graph: ValueGraph) -> None:
        self._graph = graph
        self._branches: list[_Branch] = []
        self._bounds: list[float] = []
        self._find_live()

    @property
    def live(self) -> list[Node]:
        """The nodes that some effect depends on, in the order of the code."""
        found = {*self._graph.effects, *(branch.node for branch in self._branches)}
        return [node for node in self._graph.nodes if node.users or node in found]

    def of(self, node: Node) -> Hashable:
        return bisect(self._bounds, node.position), node.loops

    def shared_by(self, nodes: Iterable[Node]) -> bool:
        return len(set(map(self.of, nodes))) == 1

    def _find_live(self) -> None:
        """A branch is live if it decides whether something live happens, or which value a live phi node gets."""
        add_uses(*self._graph.effects)
        undecided = [self._branch(node) for node in self._graph.branches]
        while True:
            live = self.live
            needed = [branch for branch in undecided if any(map(branch.controls, live))]
            if not needed:
                break
            add_uses(*(branch.node for branch in needed))
            self._branches = sorted(self._branches + needed, key=lambda branch: branch.node.position)
            undecided = [branch for branch in undecided if branch not in needed]
        self._note_bounds()

    def _branch(self, node: Node) -> _Branch:
        flow, index = self._graph.flow, int(node.position)
        target = join = flow.targets[index][0]
        loop = None
        while index + 1 < join:
            index += 1
            if index in self._graph.node_at:
                if flow.body[index].opcode == "ret":
                    join = len(flow.body)
                for further in flow.targets[index]:
                    join = max(join, further)
                    if further <= node.position:
                        loop = range(further, index + 1)
        return _Branch(node, target, join, loop)

    def _note_bounds(self) -> None:
        self._bounds = sorted(
            {at for node, target, join, _ in self._branches for at in (node.position + 0.1, target - 0.6, join - 0.6)}
        )

    def simplify(self) -> None:
        """Move values into the arms that need them, and make selections of the branches that are still short."""
        live = sorted(self.live, key=lambda node: node.position)
        for node in reversed(live):
            if is_removable(node) and node.spelling != "phi":
                self._sink_into_arm(node, live)
        for branch in reversed(self._branches.copy()):
            if self._is_short(branch, live):
                self._branches.remove(branch)
        self._note_bounds()

    def sink(self) -> None:
        """Move products to their sums where NVVM would; and past a `**`, what needs only one register."""
        for node in reversed(self.live):
            if node.opcode in SUBROUTINES and sum(operand.bits is None for operand in node.operands) == 1:
                first = min(user.position for user in node.users)
                passed = [at + 0.01 for at in self._graph.powers if node.position < at < first]
                node.position = max(passed) if passed and self.shared_by([node, *node.users]) else node.position
            if node.is_a("mul") and (self._sinks_far(node) or all(map(_is_last_only, node.users))):
                user = min(node.users, key=lambda user: user.position)
                node.position, node.loops = user.position - 0.01, user.loops

    def _between(self, first: float, last: float) -> list[_Branch]:
        return [branch for branch in self._branches if first < branch.node.position < last]

    def _can_sink(self, node: Node) -> bool:
        """Whether all its users are in one later block, which runs no more often."""
        users = node.users
        is_later = self.of(users[0]) != self.of(node) and users[0].loops == node.loops
        return is_later and self.shared_by(users) and all(user.spelling != "phi" for user in users)

    def _sink_into_arm(self, node: Node, live: list[Node]) -> None:
        """A value that only one arm of the next branch needs is computed there."""
        if not node.users or not self._can_sink(node):
            return
        first = min(user.position for user in node.users)
        between = self._between(node.position, first)
        if not between or first > between[0].join - 0.6:
            return
        branch, *others = between
        if any(other.join > first or first < branch.target - 0.6 for other in others):
            return
        passed = (other for other in live if node.position < other.position < branch.node.position)
        if node.is_pure or all(map(is_removable, passed)):
            node.position = first - 0.01

    def _is_short(self, branch: _Branch, live: list[Node]) -> bool:
        if branch.loop or self._between(branch.node.position, branch.join):
            return False
        work = [node for node in live if branch.controls(node) and node.opcode not in ("phi", "setp")]
        work = [node for node in work if node.spelling != "effect.bra"]
        in_first_arm = sum(node.position < branch.target for node in work)
        return max(in_first_arm, len(work) - in_first_arm) <= _MOST_SPECULATED and all(
            node.is_pure and node.opcode not in SUBROUTINES for node in work
        )

    def _sinks_far(self, product: Node) -> bool:
        """It does if that keeps no more registers busy."""
        if not self._can_sink(product):
            return False
        first = min(user.position for user in product.users)
        factors = {factor for factor in product.operands if factor.spelling not in ("constant", "parameter")}
        factors -= {each for each in factors if each.is_pure and each.has_one_use and {*each.operands} <= factors}
        freed = [factor for factor in factors if all(user.position < first for user in factor.users)]
        return len(freed) <= 1
