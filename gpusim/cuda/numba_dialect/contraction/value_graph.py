"""A function's code as a graph of values, much as an optimising compiler sees it.

Copies vanish, constants are folded, and instructions that compute the same thing share one node (value numbering).
A register that differs between the paths into a block gets a phi node there. A load of what was just stored is the
stored value. What a loop never changes moves out of it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from gpusim.cuda.numba_dialect.contraction.comparisons import outcome
from gpusim.cuda.numba_dialect.contraction.memory import Addresses, Location, State
from gpusim.cuda.numba_dialect.contraction.nodes import FLOATS, Node, is_power
from gpusim.machine.decode import Decoder
from gpusim.machine.instruction_set import effects_of
from gpusim.ptx.flow import FlowGraph
from gpusim.ptx.ir import Address, Function, Group, Immediate, Instruction, Operand, Register
from gpusim.ptx.types import size_of

_SPACES = ("global", "shared", "local", "const")


class ValueGraph:
    """A block goes by the index of its first instruction, and a loop by the range of its instructions."""

    def __init__(self, function: Function) -> None:
        self.flow = flow = FlowGraph(function, effects_of)
        self.nodes: list[Node] = []
        self.effects: list[Node] = []
        """The nodes that do more than give a value, but for branches and stores that nothing can see."""
        self.branches: list[Node] = []
        """Those that can go either way."""
        self.powers: list[int] = []
        """The instructions that end a `**`."""
        self.node_at: dict[int, Node] = {}
        """What each instruction computes, by its index. Code that no path reaches has none."""
        self.operands_at: dict[int, tuple[Node, ...]] = {}
        self.incoming: dict[Node, tuple[int, Register]] = {}
        """Each phi node and input: the block that starts with it, and the register that it is in."""
        self.loops = [
            range(head, indices.stop)
            for start, indices in flow.blocks.items()
            for head in flow.successors[start]
            if head <= start
        ]
        writes = Counter(name for names in flow.writes for name in names)
        self.variables = {name for name, count in writes.items() if count > 1}
        self._function, self._decoder, self._addresses = function, Decoder(function), Addresses()
        self._order = {name: position for position, name in enumerate(function.registers)}
        self._current: dict[str, Node] = {}
        """What the variables hold on the path being walked."""
        self._memory = {space: State() for space in _SPACES}
        self._fixed: dict[str, Node] = {}
        """What the registers that are written only once hold."""
        self._numbered: dict[Hashable, list[Node]] = {}
        self._unread: dict[tuple[str, Location], Node] = {}
        """The stores of this block that no load may have seen yet."""
        self._dominators: dict[int, set[int]] = {}
        self._block_of: dict[int, int] = {}
        self._skipped: list[range] = []
        """The instructions that each conditional jump forwards passes over."""
        self._block, self._is_arm = 0, False
        self._loops_here: frozenset[range] = frozenset()
        self._walk()

    def constant(self, bits: int) -> Node:
        return self._numbered.setdefault(bits, [Node("constant", bits=bits)])[0]

    def float_constant(self, number: float, type: str) -> Node:
        with np.errstate(over="ignore"):
            return self.constant(int.from_bytes(np.array(number, FLOATS[type]).tobytes(), "little"))

    def _walk(self) -> None:
        arriving: dict[int, dict[int, tuple[dict[str, Node], dict[str, State]]]] = {0: {}}
        for start, indices in self.flow.blocks.items():
            if start in arriving:
                self._enter(start, arriving[start])
                for index in indices:
                    self._block_of[index] = start
                    self._add(index)
                successors = self._successors(start)
                if len(successors) == 2:
                    self.branches.append(self.node_at[indices[-1]])
                    self._skipped.append(range(indices.stop, successors[1]))
                for successor in successors:
                    arriving.setdefault(successor, {})[indices[-1]] = self._current, self._memory
        for phi, (start, register) in self.incoming.items():
            if phi.spelling == "phi":
                paths = arriving[start].items()
                phi.operands = tuple(path[register.name] for _, (path, _) in paths if register.name in path)
                phi.edges = tuple(edge for edge, (path, _) in paths if register.name in path)

    def _successors(self, start: int) -> list[int]:
        """A branch on a constant has only one."""
        successors, guard = self.flow.successors[start], self.flow.body[self.flow.blocks[start][-1]].guard
        if len(successors) == 2 and guard and (known := self._held(guard.name).bits) is not None:
            return successors[:1] if bool(known) != guard.negated else successors[1:]
        return sorted(set(successors))

    def _enter(self, start: int, paths: dict[int, tuple[dict[str, Node], dict[str, State]]]) -> None:
        """Merge the variables and the memory of the paths that come from above."""
        self._block, self._is_arm = start, len(paths) == 1
        self._loops_here = frozenset(loop for loop in self.loops if start in loop)
        above = [self._dominators[self._block_of[edge]] for edge in paths]
        self._dominators[start] = {start}.union(set.intersection(*above) if above else ())
        in_loop = [index for loop in self.loops if loop.start == start for index in loop]
        changed = {name for index in in_loop for name in self.flow.writes[index]}
        variables = [path for path, _ in paths.values()]
        self._current = {}
        # In LLVM, the variable that was defined last gets the first phi node.
        for name in sorted(set().union(*variables), key=self._order.__getitem__, reverse=True):
            first, *others = (path[name] for path in variables if name in path)
            if name in changed or any(other is not first for other in others):
                first = self._placed("phi", (), start - 0.5)
                self.incoming[first] = start, Register(name)
            self._current[name] = first
        if len(paths) != 1 or in_loop or (self.branches and self.branches[-1].position in paths):
            self._unread.clear()
        spoilt = {space for index in in_loop for space in self._changed_spaces(index)}
        self._memory = {}
        for space in _SPACES:
            states = tuple(dict.fromkeys(memory[space] for _, memory in paths.values()))
            joined = State(() if space in spoilt else states, loops=self._loops_here)
            self._memory[space] = states[0] if len(states) == 1 and space not in spoilt else joined

    def _changed_spaces(self, index: int) -> tuple[str, ...]:
        effects, opcode = self.flow.effects[index], self.flow.body[index].opcode
        if effects.is_pure or opcode in ("bra", "ret") or (opcode == "ld" and not effects.is_strong):
            return ()
        if opcode == "st" and effects.space in _SPACES:
            return (effects.space,)
        may_be_local = opcode == "call" or (effects.touches_memory and effects.space not in ("global", "shared"))
        return ("global", "shared", "local") if may_be_local else ("global", "shared")

    def _add(self, index: int) -> None:
        flow = self.flow
        instruction, effects, writes = flow.body[index], flow.effects[index], flow.writes[index]
        is_simple = not instruction.guard and not any(isinstance(x, Group) for x in instruction.operands)
        is_plain_access = is_simple and effects.space in _SPACES and not effects.is_strong
        if instruction.spelling.startswith("ld.param") and is_simple:
            node = Node("parameter", homes=[index])
        elif effects.is_pure and is_simple:
            node = self._computed(index, instruction)
        elif instruction.opcode == "ld" and is_plain_access:
            node = self._loaded(index, instruction, effects.space)
        elif instruction.opcode == "st" and is_plain_access:
            node = self._stored(index, instruction, effects.space)
        else:
            read = flow.reads[index] + (writes if instruction.guard else [])
            node = self._placed(f"effect.{instruction.opcode}", tuple(map(self._held, read)), index)
            if instruction.opcode != "bra":
                self.effects.append(node)
                self._unread.clear()
            self._memory = self._memory | {space: State(loops=node.loops) for space in self._changed_spaces(index)}
            # Each result is a value of its own.
            for name in writes:
                result = self._placed("result", (node,), index)
                self.incoming[result] = index + 1, Register(name)
                self._hold(name, result)
            writes = []
        self.node_at[index] = node
        for name in writes:
            self._hold(name, node)

    def _hold(self, name: str, node: Node) -> None:
        (self._current if name in self.variables else self._fixed)[name] = node

    def _held(self, name: str) -> Node:
        registers = self._current if name in self.variables else self._fixed
        if name not in registers:
            registers[name] = Node("input", loops=self._loops_here)
            self.incoming[registers[name]] = self._block, Register(name)
        return registers[name]

    def _node_of(self, operand: Operand) -> Node:
        if isinstance(operand, Register):
            held = self._held(operand.name)
            return Node("not.pred", (held,), loops=held.loops, is_pure=True) if operand.negated else held
        if isinstance(operand, Immediate) and isinstance(operand.value, int):
            return self.constant(operand.value)
        is_variable = getattr(operand, "name", None) in self._function.variables
        return self._numbered.setdefault(operand, [Node("variable" if is_variable else "input")])[0]

    def _computed(self, index: int, instruction: Instruction) -> Node:
        operands = self.operands_at[index] = tuple(map(self._node_of, instruction.operands[1:]))
        if instruction.opcode == "mov" and operands[0].spelling != "input":
            return operands[0]
        if is_power(instruction):
            self.powers.append(index)
            return operands[1]
        if instruction.opcode == "selp" and operands[2].bits is not None:
            return operands[0 if operands[2].bits else 1]
        decisive = {"and.pred": 0, "or.pred": 1}.get(instruction.spelling)
        if decisive is not None and any(operand.bits == decisive for operand in operands):
            return self.constant(decisive)
        if all(operand.bits is not None for operand in operands):
            return self._folded(index, operands)
        spelling = instruction.spelling
        if instruction.opcode == "setp" and (known := outcome(spelling, *operands[:2])) is not None:
            return self.constant(int(known))
        key = spelling, frozenset(operands) if instruction.opcode in ("add", "mul") else operands
        if node := self._available(key, operands, index):
            return node
        node = self._placed(spelling, operands, index, key)
        node.is_pure = True
        self._hoist(node, node.loops.difference(*(operand.loops for operand in operands)))
        return node

    def _folded(self, index: int, operands: tuple[Node, ...]) -> Node:
        """The machine computes it."""
        op = self._decoder.decode(index, self.flow.body[index])
        inputs = []
        for node, (_, dtype) in zip(operands, op.sources):
            assert node.bits is not None
            data = (node.bits % 256**dtype.itemsize).to_bytes(dtype.itemsize, "little")
            inputs.append(np.frombuffer(data, dtype).reshape(1, 1))
        with np.errstate(all="ignore"):
            outputs: Any = op.function(*op.arguments(inputs))
        result = outputs if isinstance(outputs, np.ndarray) else outputs[0]
        return self.constant(int.from_bytes(result.tobytes(), "little", signed=result.dtype.kind == "i"))

    def _location(self, address: Operand, instruction: Instruction) -> tuple[Node, Location]:
        assert isinstance(address, Address)
        base = self._node_of(address.base)
        return base, self._addresses.location(base, address.offset, size_of(instruction.modifiers[-1]))

    def _loaded(self, index: int, load: Instruction, space: str) -> Node:
        base, location = self._location(load.operands[1], load)
        state, type = self._memory[space].seen_at(location), load.modifiers[-1]
        if state.store and state.location == location and state.store.type == type and type in FLOATS:
            return state.store.operands[1]
        key = load.spelling, location, state
        if node := self._available(key, (), index):
            return node
        self._unread = {
            at: store for at, store in self._unread.items() if at[0] != space or at[1].is_apart_from(location)
        }
        node = self._placed(f"load.{type}", (base,), index, key)
        if space == "local":
            node.operands += (self._local_stores(),)
        # It may fault, so it leaves only a loop that would surely have done it.
        innermost = min(node.loops, key=len, default=range(0))
        if sum(index in skipped and innermost.start < skipped.start for skipped in self._skipped) <= 1:
            self._hoist(node, node.loops & {innermost} - base.loops - state.loops)
        return node

    def _local_stores(self) -> Node:
        """One node that uses them all. They are dead, unless some load of local memory is left."""
        return self._numbered.setdefault("local", [Node("stores", is_pure=True)])[0]

    def _stored(self, index: int, store: Instruction, space: str) -> Node:
        base, location = self._location(store.operands[0], store)
        spelling = f"{'local' if space == 'local' else 'st'}.{store.modifiers[-1]}"
        node = self._placed(spelling, (base, self._node_of(store.operands[1])), index)
        if overwritten := self._unread.get((space, location)):
            overwritten.operands = (base, self.constant(0))
        self._unread[space, location] = node
        self._memory = self._memory | {space: State((self._memory[space],), node, location, node.loops)}
        if space == "local":
            self._local_stores().operands += (node,)
        else:
            self.effects.append(node)
        return node

    def _available(self, key: Hashable, operands: tuple[Node, ...], index: int) -> Node | None:
        """The node that has this value already. One in an arm of the last `if` moves up, to serve both paths."""
        dominators = self._dominators[self._block]
        for node in self._numbered.get(key, ()):
            if any(self._block_of[home] in dominators for home in node.homes):
                return node
            fork = max(self._dominators[self._block_of[node.homes[0]]] - {self._block_of[node.homes[0]]})
            branch = self.flow.blocks[fork][-1]
            is_beside = fork == max(dominators - {self._block}) and node.loops == self._loops_here
            if self._is_arm and not (self._leads(node.position, branch) and self._leads(index, self._block - 1)):
                continue
            if is_beside and all(operand.position < branch for operand in operands):
                node.position = branch - 0.5
                node.homes.append(index)
                return node
        return None

    def _leads(self, position: float, start: int) -> bool:
        """Whether only the computing of addresses comes before it in its block."""
        earlier = (self.node_at.get(index) for index in range(start + 1, int(position)))
        return not any(node and node.position > start and (node.type in FLOATS or not node.is_pure) for node in earlier)

    def _hoist(self, node: Node, loops: frozenset[range]) -> None:
        """Move it to just after the first test of the outermost of these."""
        if loops:
            node.loops -= loops
            node.position = self.flow.blocks[min(loop.start for loop in loops)].stop - 0.25

    def _placed(self, spelling: str, operands: tuple[Node, ...], position: float, key: Hashable = None) -> Node:
        node = Node(spelling, operands, position, self._loops_here)
        self.nodes.append(node)
        if key:
            node.homes.append(int(position))
            self._numbered.setdefault(key, []).append(node)
        return node
