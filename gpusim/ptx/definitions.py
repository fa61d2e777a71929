"""What is known of a register that only one instruction writes, wherever it is read: as in SSA form."""

from collections import Counter

from gpusim.ptx.effects import Operation
from gpusim.ptx.flow import FlowGraph
from gpusim.ptx.ir import Address, Function, Group, Immediate, Operand, Register, Symbol, leaves

_OPERAND_MODIFIERS = (Operation.MOVE, Operation.NEG, Operation.ABS)
"""A machine instruction can apply these to an operand as it reads it."""


class Definitions:
    """The registers whose one write comes before every read, and what they hold."""

    def __init__(self, function: Function, flow: FlowGraph) -> None:
        self._once: set[str] = set()
        self._literals: set[str] = set()
        self._constants: set[str] = set()
        self._origins: dict[str, Operand] = {}
        writes = Counter(name for names in flow.writes for name in names)
        parameters = {parameter.name for parameter in function.params if function.is_entry}
        for index in (index for start in flow.reverse_postorder for index in flow.blocks[start]):
            instruction, effects, names = flow.body[index], flow.effects[index], flow.writes[index]
            if not names or any(writes[name] > 1 or flow.live[0] & flow.bit[name] for name in names):
                continue
            self._once.update(names)
            result, *sources = instruction.operands
            match sources:
                case [Address(Symbol(name))] if name in parameters or effects.space == "const":
                    self._constants.update(names)
                case _ if effects.is_pure and sources and all(map(self.is_literal, sources)):
                    self._literals.update(names)
                case [Register() as source] if effects.operation in _OPERAND_MODIFIERS and self.is_constant(source):
                    self._constants.update(names)
            if effects.operation is Operation.MOVE and not isinstance(result, Group) and self.is_fixed(sources[0]):
                self._origins[names[0]] = self.origin(sources[0])

    def is_fixed(self, operand: Operand) -> bool:
        """Whether it is a register that has one definition."""
        return isinstance(operand, Register) and operand.name in self._once

    def origin(self, operand: Operand) -> Operand:
        """What it is a copy of."""
        return self._origins.get(operand.name, operand) if isinstance(operand, Register) else operand

    def is_literal(self, operand: Operand) -> bool:
        """Whether the assembler can compute it."""
        return not isinstance(operand, Address) and all(
            isinstance(leaf, Immediate) or (isinstance(leaf, Register) and leaf.name in self._literals)
            for leaf in leaves(operand)
        )

    def is_constant(self, operand: Operand) -> bool:
        """Whether it takes no register on a GPU: a literal, a kernel's parameter, or a word of constant memory."""
        return self.is_literal(operand) or (isinstance(operand, Register) and operand.name in self._constants)
