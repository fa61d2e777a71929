"""A function's code as a graph of values, much as an optimising compiler sees it.

Copies vanish, and instructions that compute the same thing share one node (value numbering). A register that differs
between the paths into a block gets a phi node there. Memory counts as one more register, which every store changes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

from gpusim.machine.instruction_set import effects_of
from gpusim.ptx.flow import FlowGraph
from gpusim.ptx.ir import Address, Function, Group, Immediate, Operand, Register

_MEMORY = "memory"
_RANKS_PER_BLOCK = 1 << 16


@dataclass(eq=False)
class Node:
    spelling: str
    """Its instruction's; or "phi", "constant", "parameter" or "address"."""
    operands: tuple[Node, ...] = ()
    rank: int = 0
    """LLVM's order of operands: loads and phi nodes rank by position, and anything else one above its operands."""
    block: int = 0
    position: int = 0
    loops: frozenset[range] = frozenset()
    """Those that it is in, once what a loop never changes has been moved out."""
    constant: Operand | None = None
    is_pure: bool = False
    users: list[Node] = field(default_factory=list)

    @property
    def opcode(self) -> str:
        return self.spelling.partition(".")[0]


class ValueGraph:
    """A block goes by the index of its first instruction, and a loop by the range of its instructions."""

    def __init__(self, function: Function) -> None:
        self._flow = flow = FlowGraph(function, effects_of)
        self.node_at: dict[int, Node] = {}
        """What each instruction computes, by its index. Code that no path reaches has none."""
        self.operands_at: dict[int, tuple[Node, ...]] = {}
        self._loops = [
            range(head, indices.stop)
            for start, indices in flow.blocks.items()
            for head in flow.successors[start]
            if head <= start
        ]
        writes = Counter(name for names in flow.writes for name in names)
        self._variables = {name for name, count in writes.items() if count > 1} | {_MEMORY}
        self._order = {name: position for position, name in enumerate([_MEMORY, *function.registers])}
        self._current: dict[str, Node] = {_MEMORY: Node("parameter")}
        """What the variables hold on the path being walked."""
        self._fixed: dict[str, Node] = {}
        """What the registers that are written only once hold."""
        self._numbered: dict[Hashable, list[Node]] = {}
        self._created: list[Node] = []
        self._effects: list[Node] = []
        self._dominators: dict[int, set[int]] = {}
        self._skipped: list[range] = []
        """The instructions that each conditional jump forwards passes over."""
        self._block = self._rank = 0
        self._walk()
        live = self._find_users()
        self.nodes = [node for node in self._created if node in live]
        """Those that some effect depends on, in order."""
        for position, node in enumerate(self.nodes):
            node.position = position

    def between(self, first: Node, last: Node) -> list[Node]:
        return self.nodes[first.position + 1 : last.position]

    def is_conditional(self, block: int, after: int) -> bool:
        """Whether a path from the block `after` can go round this one."""
        return any(block in skipped and after < skipped.start for skipped in self._skipped)

    def _walk(self) -> None:
        arriving: dict[int, dict[int, dict[str, Node]]] = {0: {}}
        phis: list[tuple[int, str, Node]] = []
        for start, indices in self._flow.blocks.items():
            if start in arriving:
                phis += self._enter(start, arriving[start])
                for index in indices:
                    self._add(index)
                for successor in self._successors(start):
                    arriving.setdefault(successor, {})[start] = self._current
                    if any(indices.stop <= block < successor for block in arriving):
                        self._skipped.append(range(indices.stop, successor))
        for start, name, phi in phis:
            phi.operands = tuple(path[name] for path in arriving[start].values() if name in path)

    def _successors(self, start: int) -> list[int]:
        """A branch on a constant has only one."""
        successors, guard = self._flow.successors[start], self._flow.body[self._flow.blocks[start][-1]].guard
        if len(successors) == 2 and guard and isinstance(known := self._held(guard.name).constant, Immediate):
            return successors[:1] if bool(known.value) != guard.negated else successors[1:]
        return sorted(successors)

    def _enter(self, start: int, paths: dict[int, dict[str, Node]]) -> list[tuple[int, str, Node]]:
        """Merge the variables of the paths that come from above. Returns the new phi nodes."""
        self._block, self._rank = start, (start + 1) * _RANKS_PER_BLOCK
        above = [self._dominators[block] for block in paths]
        self._dominators[start] = {start}.union(set.intersection(*above) if above else ())
        in_loop = (index for loop in self._loops if loop.start == start for index in loop)
        changed = {name for index in in_loop for name in self._written(index)}
        self._current, phis = dict(self._current) if start == 0 else {}, []
        # In LLVM, the variable that was defined last gets the first phi node.
        for name in sorted(
            {name for path in paths.values() for name in path}, key=self._order.__getitem__, reverse=True
        ):
            first, *others = (path[name] for path in paths.values() if name in path)
            if name in changed or any(other is not first for other in others):
                first = self._placed("phi", ())
                phis.append((start, name, first))
            self._current[name] = first
        return phis

    def _written(self, index: int) -> list[str]:
        leaves_memory = self._flow.effects[index].is_pure or self._flow.body[index].opcode in ("ld", "bra")
        return self._flow.writes[index] + ([] if leaves_memory else [_MEMORY])

    def _add(self, index: int) -> None:
        flow, instruction = self._flow, self._flow.body[index]
        has_one_result = len(flow.writes[index]) == 1 and not instruction.guard
        if instruction.spelling.startswith("ld.param"):
            node = Node("parameter", rank=2 + index)
        elif has_one_result and (flow.effects[index].is_pure or instruction.opcode == "ld"):
            operands = self.operands_at[index] = tuple(map(self._node_of, instruction.operands[1:]))
            if instruction.opcode == "ld":
                operands += (self._held(_MEMORY),)
            node = operands[0] if instruction.opcode == "mov" else self._shared(instruction.spelling, operands)
        else:
            read = flow.reads[index] + (flow.writes[index] if instruction.guard else [])
            node = self._placed(instruction.spelling, tuple(map(self._held, read)))
            self._effects.append(node)
        self.node_at[index] = node
        for name in self._written(index):
            (self._current if name in self._variables else self._fixed)[name] = node

    def _held(self, name: str) -> Node:
        registers = self._current if name in self._variables else self._fixed
        if name not in registers:
            registers[name] = Node("parameter", rank=1)
        return registers[name]

    def _node_of(self, operand: Operand) -> Node:
        if isinstance(operand, Register):
            return self._held(operand.name)
        if isinstance(operand, Address):
            return self._shared("address", (self._node_of(operand.base), self._node_of(Immediate(operand.offset))))
        if isinstance(operand, Group):
            return self._shared("group", tuple(map(self._node_of, operand.items)))
        return self._numbered.setdefault(operand, [Node("constant", constant=operand)])[0]

    def _shared(self, spelling: str, operands: tuple[Node, ...]) -> Node:
        """The node that has already computed this on every path here, or else a new one."""
        commutes = spelling.startswith(("add.", "mul."))
        alike = self._numbered.setdefault((spelling, frozenset(operands) if commutes else operands), [])
        for node in alike:
            if node.block in self._dominators[self._block]:
                return node
        node = self._placed(spelling, operands)
        varying = frozenset().union(*(operand.loops for operand in operands))
        if spelling.startswith("ld"):  # It may fault, so it leaves only a loop that would surely have done it.
            innermost = min(node.loops, key=len, default=range(0))
            if sum(node.block in skipped and innermost.start < skipped.start for skipped in self._skipped) <= 1:
                node.loops -= {innermost} - varying
        else:
            self._rank -= 1
            node.rank = max((operand.rank for operand in operands), default=0) + (node.opcode != "neg")
            node.loops, node.is_pure = node.loops & varying, True
        alike.append(node)
        return node

    def _placed(self, spelling: str, operands: tuple[Node, ...]) -> Node:
        self._rank += 1
        loops = frozenset(loop for loop in self._loops if self._block in loop)
        self._created.append(Node(spelling, operands, self._rank, self._block, loops=loops))
        return self._created[-1]

    def _find_users(self) -> set[Node]:
        """Only a node that some effect depends on counts as a user. Returns those."""
        pending, live = list(self._effects), set(self._effects)
        while pending:
            user = pending.pop()
            for operand in user.operands:
                operand.users.append(user)
                if operand not in live:
                    live.add(operand)
                    pending.append(operand)
        return live
