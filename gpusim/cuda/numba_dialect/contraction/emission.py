"""Writes the chosen `fma`s into a function. The rest of its code stays, so that it still reads as the source."""

from collections import defaultdict
from dataclasses import replace

from gpusim.cuda.compiler.optimize import CodeItem
from gpusim.cuda.numba_dialect.contraction.choice import terms
from gpusim.cuda.numba_dialect.contraction.nodes import FLOATS, Node, is_power
from gpusim.cuda.numba_dialect.contraction.value_graph import ValueGraph
from gpusim.ptx.ir import Function, Immediate, Instruction, Operand, Register

_OPEN = {f"{opcode}.{type}" for opcode in ("add", "sub", "mul") for type in FLOATS}


def _closed(instruction: Instruction) -> Instruction:
    """With a rounding, it does not fuse any further."""
    if is_power(instruction):
        return replace(instruction, opcode="mov", operands=instruction.operands[::2])
    is_open = instruction.spelling in _OPEN
    return replace(instruction, modifiers=("rn", *instruction.modifiers)) if is_open else instruction


class Emitter:
    def __init__(self, function: Function, graph: ValueGraph, fused: dict[Node, int]) -> None:
        self._function, self._graph, self._fused = function, graph, fused
        self._first: dict[int, list[Instruction]] = defaultdict(list)
        """What comes before an instruction's labels."""
        self._ahead: dict[int, list[Instruction]] = defaultdict(list)
        self._start: dict[int, list[Instruction]] = defaultdict(list)
        self._before: dict[int, list[Instruction]] = defaultdict(list)
        self._instead: dict[int, list[Instruction]] = {}
        self._after: dict[int, list[Instruction]] = defaultdict(list)
        self._kept: dict[Node, Register] = {}

    def code(self) -> list[CodeItem]:
        function, graph = self._function, self._graph
        for index, operands in graph.operands_at.items():
            node, instruction = graph.node_at[index], function.body[index]
            if node not in operands and self._is_affected(node):
                self._instead[index] = []
                self._compute(node, instruction.operands[0], index, self._instead[index])
        for node, (index, register) in list(graph.incoming.items()):
            if self._is_affected(node):
                kept = self._keep(node)
                self._emit(self._start[index], index, f"mov.{function.registers[kept.name]}", register, kept)
        labels = defaultdict(list)
        for name, index in function.labels.items():
            labels[index].append(name)
        code: list[CodeItem] = []
        for index, instruction in enumerate(function.body):
            middle = [*self._before[index], *self._instead.get(index, [_closed(instruction)]), *self._after[index]]
            code += [*self._first[index], *labels[index], *self._ahead[index], *self._start[index], *middle]
        return code

    def _is_new(self, node: Node) -> bool:
        return not node.homes and node not in self._graph.incoming and node.is_pure

    def _is_affected(self, node: Node) -> bool:
        """Whether it is an `fma`, or made of one that the code has no instruction for."""
        return node in self._fused or any(self._is_new(x) and self._is_affected(x) for x in node.operands)

    def _register(self, type: str) -> Register:
        name = f"%factor{len(self._function.registers)}"
        self._function.registers[name] = type.replace("f", "b")
        return Register(name)

    def _emit(self, code: list[Instruction], index: int, spelling: str, *operands: Operand) -> None:
        opcode, *modifiers = spelling.split(".")
        code.append(_closed(Instruction(opcode, tuple(modifiers), operands, self._function.body[index].place)))

    def _compute(self, node: Node, result: Operand, index: int, code: list[Instruction]) -> None:
        """Add to `code`, which is at the instruction `index`, what puts this node's value into `result`."""
        assert isinstance(result, Register)
        if node.spelling == "phi":
            type = f"f{self._function.registers[result.name][1:]}"
            merged = self._register(type)
            for operand, edge in zip(node.operands, node.edges):
                at_end = (self._before if self._function.body[edge].opcode == "bra" else self._after)[edge]
                self._emit(at_end, edge, f"mov.{type}", merged, self._value(operand, type, edge, at_end))
            self._emit(code, index, f"mov.{type}", result, merged)
        elif node in self._fused:
            side, type = self._fused[node], node.type
            product, negated = terms(node)[side]
            a, b = (self._factor(product, factor, index, code) for factor in product.operands)
            c = self._value(node.operands[1 - side], type, index, code)
            a, c = (
                self._copy(x, "neg", type, index, code) if minus else x
                for x, minus in ((a, negated), (c, node.opcode == "sub" and side == 0))
            )
            self._emit(code, index, f"fma.rn.{type}", result, a, b, c)
        else:
            operands = [self._value(operand, node.type, index, code) for operand in node.operands]
            self._emit(code, index, node.spelling, result, *operands)

    def _copy(self, source: Operand, opcode: str, type: str, index: int, code: list[Instruction]) -> Register:
        result = self._register(type)
        self._emit(code, index, f"{opcode}.{type}", result, source)
        return result

    def _read_by(self, node: Node, index: int) -> Operand | None:
        """The operand in which that instruction reads the node, if it does."""
        operands = self._graph.operands_at.get(index, ())
        return self._function.body[index].operands[1 + operands.index(node)] if node in operands else None

    def _factor(self, product: Node, factor: Node, index: int, code: list[Instruction]) -> Operand:
        """A variable may be overwritten between the product and the sum, so the product copies it."""
        read = self._read_by(factor, product.homes[0]) if len(product.homes) == 1 else None
        if isinstance(read, Register) and read.name in self._graph.variables:
            return self._copy(read, "mov", product.type, product.homes[0], self._before[product.homes[0]])
        return self._value(factor, product.type, index, code)

    def _value(self, node: Node, type: str, index: int, code: list[Instruction]) -> Operand:
        """An operand that has the node's value at the end of `code`."""
        if node.bits is not None:
            return Immediate(node.bits % 256 ** FLOATS[type].itemsize, FLOATS[type].itemsize)
        if code is self._instead.get(index) and (read := self._read_by(node, index)):
            return read
        if self._is_new(node):
            result = self._register(type)
            self._compute(node, result, index, code)
            return result
        return self._keep(node)

    def _keep(self, node: Node) -> Register:
        """A register that holds it for as long as it is needed."""
        if node in self._kept:
            return self._kept[node]
        if node in self._graph.incoming:
            index, register = self._graph.incoming[node]
            if self._is_affected(node):
                self._kept[node] = self._register(self._function.registers[register.name])
                self._compute(node, self._kept[node], index, self._start[index])
                return self._kept[node]
            places = [(index, register, self._first if node.spelling == "result" else self._ahead)]
        else:
            places = [(home, Register(self._graph.flow.writes[home][0]), self._after) for home in node.homes]
        kept = places[0][1]
        if len(places) > 1 or kept.name in self._graph.variables:
            type = self._function.registers[kept.name]
            kept = self._register(type)
            for index, register, where in places:
                self._emit(where[index], index, f"mov.{type}", kept, register)
        self._kept[node] = kept
        return kept
