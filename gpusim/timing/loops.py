"""The loops of a function, and which of their registers change in a regular way."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gpusim.analysis.caching import once_per_program
from gpusim.machine.decode import Op
from gpusim.machine.program import Program, Routine
from gpusim.ptx.effects import Control, Operation

_LINEAR = (Operation.ADD, Operation.SUB, Operation.MOVE, Operation.RESIZE, Operation.MUL, Operation.MAD, Operation.SHL)
_FALLS_THROUGH = (Control.NEXT, Control.SYNCHRONISE, Control.CALL)


@dataclass(eq=False)
class Loop:
    """A natural loop: the instructions from which its head can be reached again without leaving it."""

    routine: Routine
    head: int
    body: dict[Op, None]
    """In program order."""
    has_inner_loop: bool = False

    @cached_property
    def exits(self) -> list[Op]:
        """The instructions by which a lane can leave it."""
        ops = self.routine.ops
        leaves = (op for op in self.body if op.reschedules)
        return [op for op in leaves if _may_end(op) or any(ops[i] not in self.body for i in _successors(op, ops))]

    @cached_property
    def latch(self) -> Op:
        """The last branch back to its head."""
        return next(op for op in reversed(self.body) if self.head in op.branch_targets)

    @cached_property
    def _writers(self) -> Counter[int]:
        """For each register's slot, how many of the body's instructions write it."""
        return Counter(slot for op in self.body for slot in op.targets)

    @cached_property
    def invariant_ops(self) -> set[Op]:
        """The loop-invariant instructions, which give the same result on every trip and can be hoisted."""
        changing, found = set(self._writers), set()
        for op in self.body:
            is_only_writer = op.guard is None and all(self._writers[slot] == 1 for slot in op.targets)
            if op.effects.is_pure and is_only_writer and changing.isdisjoint(slot for slot, _ in op.sources):
                found.add(op)
                changing.difference_update(op.targets)
        return found

    def is_invariant(self, slot: int) -> bool:
        return slot not in self._writers or any(slot in op.targets for op in self.invariant_ops)

    @cached_property
    def induction_slots(self) -> set[int]:
        """The induction variables: integers computed linearly from each other, and from loop invariants."""
        linear = {op.targets[0]: op for op in self.body if self._is_linear(op)}
        fixed = {slot for op in self.invariant_ops for slot in op.targets}
        while True:
            irregular = self._writers.keys() - linear.keys() - fixed
            not_linear = [slot for slot, op in linear.items() if any(source in irregular for source, _ in op.sources)]
            not_linear += [slot for slot, op in linear.items() if _compounds(op, linear)]
            if not not_linear:
                return linear.keys() - fixed
            for slot in set(not_linear):
                del linear[slot]

    def _is_linear(self, op: Op) -> bool:
        is_only_writer = len(op.targets) == 1 and self._writers[op.targets[0]] == 1 and op.guard is None
        return is_only_writer and op.effects.is_pure and op.effects.operation in _LINEAR and not op.effects.rounds_to

    @cached_property
    def test(self) -> Op | None:
        """If it is a counted loop, the comparison of two integers that alone decides when it ends."""
        if len(self.exits) != 1 or self.exits[0].effects.control is not Control.BRANCH:
            return None
        tests = [op for op in self.body if self.exits[0].guard in op.targets]
        if len(tests) != 1 or "CMP" not in tests[0].form or len(tests[0].sources) != 2:
            return None
        fixed = {slot for op in self.invariant_ops for slot in op.targets}
        changing = {slot for slot, _ in tests[0].sources if slot in self._writers} - fixed
        compares_integers = tests[0].sources[0].dtype.kind in "iu"
        return tests[0] if compares_integers and changing and changing <= self.induction_slots else None

    @property
    def has_constant_step(self) -> bool:
        """Whether its counter is computed from nothing but itself and literal numbers."""
        if self.test is None:
            return False
        writer = {slot: op for op in self.body for slot in self.induction_slots.intersection(op.targets)}
        registers = len(self.routine.function.registers)  # The slots after these hold literals.
        reached, pending = set(), [slot for slot, _ in self.test.sources if slot in writer]
        while pending:
            if (slot := pending.pop()) not in writer:
                return False
            reached.add(slot)
            pending += [source for source, _ in writer[slot].sources if source < registers and source not in reached]
        return True


def _compounds(op: Op, writers: dict[int, Op]) -> bool:
    """Whether it multiplies what its own result will be on the next trip, as a hash does."""
    if op.effects.operation not in (Operation.MUL, Operation.MAD, Operation.SHL):
        return False
    reached, pending = set(), [slot for slot, _ in op.sources[:2]]
    while pending:
        if (slot := pending.pop()) in writers and slot not in reached:
            reached.add(slot)
            pending += [source for source, _ in writers[slot].sources]
    return op.targets[0] in reached


def _may_end(op: Op) -> bool:
    return op.effects.control in (Control.RETURN, Control.EXIT)


def _successors(op: Op, ops: list[Op]) -> list[int]:
    falls_through = op.guard is not None or op.effects.control in _FALLS_THROUGH
    return op.branch_targets + [op.index + 1] * (falls_through and op.index + 1 < len(ops))


def _natural_loops(routine: Routine) -> Iterator[Loop]:
    """A branch backwards is a back edge. Its loop is all that reaches it without passing the head."""
    ops, predecessors = routine.ops, defaultdict(list)
    for op in ops:
        for index in _successors(op, ops):
            predecessors[index].append(op.index)
    for head in sorted({target for op in ops for target in op.branch_targets if target <= op.index}):
        body = set()
        for latch in (index for index in predecessors[head] if index >= head):
            reached, pending = {head}, [latch]
            while pending:
                if (index := pending.pop()) not in reached:
                    reached.add(index)
                    pending += predecessors[index]
            if head == 0 or 0 not in reached:  # Otherwise the branch only returns from code that was moved aside.
                body |= reached
        if body:
            yield Loop(routine, head, dict.fromkeys(ops[index] for index in sorted(body)))


@once_per_program
def loops_of(program: Program) -> list[Loop]:
    """An outer loop comes before those inside it."""
    loops = [loop for routine in program.routines.values() for loop in _natural_loops(routine)]
    for loop in loops:
        loop.has_inner_loop = any(other is not loop and other.routine.ops[other.head] in loop.body for other in loops)
    return sorted(loops, key=lambda loop: -len(loop.body))
