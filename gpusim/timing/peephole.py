"""Where the cost of an instruction depends on its neighbours: pairs that fuse, and work that is shared or added."""

from collections import Counter, defaultdict

from gpusim.machine.decode import Op
from gpusim.machine.program import Routine
from gpusim.ptx.effects import ExecutionUnit, Operation
from gpusim.ptx.ir import Immediate
from gpusim.timing.constants import Constants
from gpusim.timing.costs import FREE, Cost, divides_by_register, instructions, reciprocal
from gpusim.timing.indirection import differing_between_lanes
from gpusim.timing.loops import Loop

_ADDITIONS, _BITWISE = (Operation.ADD, Operation.SUB), (Operation.AND, Operation.OR, Operation.XOR)
_EXTREMES, _SHIFTS = (Operation.MIN, Operation.MAX), (Operation.SHL, Operation.SHR)
_KEPT_MOVES = 0.3
"""The part of the copies between registers that the assembler cannot remove."""
_NARROW_SPACES = ("const", "local", "shared")


class Peephole:
    """Changes the costs of one function's instructions."""

    def __init__(self, costs: dict[Op, Cost], routine: Routine, gpu: Constants) -> None:
        self._costs, self._routine, self._gpu = costs, routine, gpu
        self._readers: dict[int, list[Op]] = defaultdict(list)
        self._writes = Counter(slot for op in routine.ops for slot in op.targets)
        for op in routine.ops:
            for slot, _ in op.sources:
                self._readers[slot].append(op)

    def apply(self, loops: list[Loop]) -> None:
        self._fuse_pairs()
        self._narrow_addresses()
        self._use_uniform_pipe()
        self._keep_moves()
        self._load_literals()
        self._share_reciprocals(loops)

    def _fuse_pairs(self) -> None:
        """An instruction is free if it can be fused into all that read its result. Each fuses with only one."""
        taken = set()
        for op in self._routine.ops:
            if op in taken or not _is_integer(op) or self._writes[op.targets[0]] > 1:
                continue
            readers = self._readers[op.targets[0]]
            if not readers or not all(reader not in taken and _fuses(op, reader) for reader in readers):
                continue
            if _scales(op) or (len(readers) == 1 and self._is_straight(op, readers[0])):
                taken.update(readers)
                if op.effects.operation is Operation.MUL:
                    self._costs |= dict.fromkeys(readers, self._costs[op])
                self._costs[op] = FREE

    def _narrow_addresses(self) -> None:
        """Addresses of constant, local and shared memory have 32 bits, and their array's start is a displacement."""
        for op in filter(_is_integer, self._routine.ops):
            readers = self._readers[op.targets[0]]
            is_wide_sum = op.effects.operation is Operation.ADD and op.form.dtype.itemsize == 8
            if is_wide_sum and readers and all(reader.effects.space in _NARROW_SPACES for reader in readers):
                self._costs[op] = instructions(self._gpu, either=1, latency=self._gpu.integer_latency)

    def _use_uniform_pipe(self) -> None:
        """Integer work that is the same for all lanes has a pipe of its own, so it takes only an issue slot."""
        differing = differing_between_lanes(self._routine)
        for op in filter(_is_integer, self._routine.ops):
            if op.targets[0] not in differing and self._costs[op].issue:
                self._costs[op] = self._costs[op]._replace(integer=0, multiplier=0)

    def _is_straight(self, first: Op, last: Op) -> bool:
        between = self._routine.ops[first.index : last.index]
        return bool(between) and not any(op.reschedules for op in between)

    def _keep_moves(self) -> None:
        """A move to a register that has other writers too cannot always be renamed away."""
        defaults = {slot for op in filter(is_masked_load, self._routine.ops) for slot in op.targets}
        for op in filter(_is_move, self._routine.ops):
            if self._writes[op.targets[0]] > 1 and op.form.get("T") != "pred":
                count = 1 if self._is_literal(op.sources[0].slot) or op.targets[0] in defaults else _KEPT_MOVES
                self._costs[op] = instructions(self._gpu, either=count, latency=0)

    def _load_literals(self) -> None:
        """An f64 instruction has room for a literal's high word. A literal with more takes two moves."""
        moves = filter(_is_move, self._routine.ops)
        copied = {op.targets[0]: op.sources[0].slot for op in moves if self._writes[op.targets[0]] == 1}
        for op in self._routine.ops:
            if op.effects.unit is ExecutionUnit.DOUBLE:
                count = 2 * sum(self._has_low_word(copied.get(slot, slot)) for slot, _ in op.sources)
                self._costs[op] = self._costs[op]._replace(issue=self._costs[op].issue + count)

    def _is_literal(self, slot: int) -> bool:
        return slot >= len(self._routine.function.registers)

    def _has_low_word(self, slot: int) -> bool:
        return self._is_literal(slot) and any(self._routine.initial[slot].tobytes()[:4])

    def _share_reciprocals(self, loops: list[Loop]) -> None:
        """Divisions by the same register share its reciprocal, which is hoisted out of a counted loop."""
        known = set()
        for op in filter(divides_by_register, self._routine.ops):
            divisor = op.sources[1].slot
            is_hoisted = any(loop.test and op in loop.body and loop.is_invariant(divisor) for loop in loops)
            is_shared = is_hoisted or (divisor in known and self._writes[divisor] <= 1)
            if not is_shared or op.form.dtype.itemsize == 8:  # A 64-bit division always computes its own.
                self._costs[op] = self._costs[op].then(reciprocal(self._gpu))
            known.add(divisor)


def _is_integer(op: Op) -> bool:
    return op.effects.unit is ExecutionUnit.INTEGER and op.effects.is_pure and len(op.targets) == 1


def is_masked_load(op: Op) -> bool:
    """Whether it has a guard of its own, as Triton's loads do."""
    return op.guard is not None and bool(op.effects.loads_from)


def _is_move(op: Op) -> bool:
    return op.effects.operation is Operation.MOVE and len(op.targets) == 1 and bool(op.sources)


def _scales(op: Op) -> bool:
    """Whether it turns an index into a number of bytes."""
    is_wide_product = op.effects.operation is Operation.MUL and "wide" in op.form
    return is_wide_product or (op.effects.operation is Operation.SHL and _by_literal(op))


def _by_literal(op: Op) -> bool:
    return isinstance(op.instruction.operands[-1], Immediate)


def _fuses(op: Op, reader: Op) -> bool:
    """Whether one machine instruction does both."""
    first, second = op.effects.operation, reader.effects.operation
    if not _is_integer(reader):
        return False
    if second in _ADDITIONS:  # a sum of three; or a product, a shift or a sign extension, and a sum
        is_shift = (first in _SHIFTS or op.form.opcode == "shf") and _by_literal(op)
        return is_shift or first in (*_ADDITIONS, Operation.NEG, Operation.MUL, Operation.RESIZE)
    if second in _BITWISE:  # any bitwise function of three
        return first in _BITWISE or op.form.opcode == "not"
    if second in _EXTREMES:
        return first in (Operation.ADD, second) and op.form.dtype.itemsize < 8
    return first is Operation.AND and reader.form.get("CMP") in ("eq", "ne") and _by_literal(reader)
