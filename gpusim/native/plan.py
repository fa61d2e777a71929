"""Which instructions native code runs, and where it hands its lanes back to the scheduler.

NumPy runs lanes in step. Native code runs one thread as far as it can go, and then the next. That changes no result
of a race-free kernel, except where the order of lanes shows: in most atomics, and in prints. Those instructions stay
with NumPy, and so does the back edge of any loop around one. So they meet the same lanes, in the same order.
"""

from __future__ import annotations

from enum import Enum

from gpusim.analysis.caching import once_per_program
from gpusim.machine.decode import Op
from gpusim.machine.instructions import atomic, movement, synchronisation
from gpusim.machine.program import Program, Routine
from gpusim.native import collectives
from gpusim.native.forms import native_form
from gpusim.numerics.formats import FORMATS
from gpusim.ptx.effects import Control, ExecutionUnit

_COMMUTING = ("add", "min", "max", "and", "or", "xor")


class Role(Enum):
    THREAD = "native code runs it, a thread at a time"
    COLLECTIVE = "native code runs it, if a whole warp has got there"
    BARRIER = "native code runs it, if a whole block has got there"
    NUMPY = "the scheduler runs it"


def constant_operand(routine: Routine, op: Op, index: int) -> int | None:
    """The bits of one of an instruction's sources, if that is a number in its text."""
    slot = op.sources[index].slot
    if slot < len(routine.slots) or any(slot == named for named, _ in routine.symbols.values()):
        return None
    return int.from_bytes(routine.initial[slot].tobytes(), "little")


class Plan:
    """The role of each instruction of one program.

    It must not refer to the program, which would then never be freed.
    """

    def __init__(self, program: Program) -> None:
        self._entry = program.entry
        ops = list(program.ops)
        self._commuting = _commuting_atomics(ops)
        self._ordered = {op for op in ops if _shows_order(op) and op not in self._commuting}
        self._add_calls(program)
        if self._ordered and program.polls:  # A loop of atomics yields now and then, which changes the order of lanes.
            self._ordered |= self._commuting
        self._counts_stores = program.polls and bool(self._ordered)
        """Whether the scheduler must know of each store, since that may end a wait."""
        self.keeps_order = bool(self._ordered)
        self.roles: dict[Op, Role] = {}
        for routine in program.routines.values():
            held = self._held_edges(routine)
            self.roles |= {op: Role.NUMPY if op in held else self._role(routine, op) for op in routine.ops}

        self.is_all_native = all(role is not Role.NUMPY or op in self.failures for op, role in self.roles.items())

    def _add_calls(self, program: Program) -> None:
        """A call shows the order of lanes if its callee does.

        A failed assertion ends the launch, so it does not count.
        """
        callees: dict[Op, str | None] = {}
        for routine in program.routines.values():
            names = {slot: symbol.name for symbol, (slot, _) in routine.symbols.items()}
            callees |= {op: names.get(op.sources[0].slot) for op in routine.ops if op.effects.control is Control.CALL}
        self.failures = {op for op, name in callees.items() if name == "__assertfail"}
        known = -1
        while known != len(self._ordered):
            known = len(self._ordered)
            harmless = {name for name, routine in program.routines.items() if self._ordered.isdisjoint(routine.ops)}
            self._ordered.update(op for op, name in callees.items() if name not in harmless and op not in self.failures)

    def _held_edges(self, routine: Routine) -> set[Op]:
        """The back edges of loops in which the order of lanes shows, and of loops that overlap those."""
        edges = [op for op in routine.ops if op.branch_targets and min(op.branch_targets) <= op.index]
        held, known = set[Op](), -1
        while known != len(held):
            known = len(held)
            fixed = [op.index for op in routine.ops if op in self._ordered or op in held]
            held.update(edge for edge in edges if any(min(edge.branch_targets) <= at <= edge.index for at in fixed))
        return held

    def _role(self, routine: Routine, op: Op) -> Role:
        effects = op.effects
        if op in self._ordered or (effects.stores_to and self._counts_stores):
            return Role.NUMPY
        if op.function is synchronisation.bar and op.guard is None and constant_operand(routine, op, 0) in range(16):
            return Role.BARRIER
        if effects.is_collective:
            return Role.COLLECTIVE if op.guard is None and collectives.has_form(op) else Role.NUMPY
        leaves = effects.control is Control.EXIT or (effects.control is Control.RETURN and routine is self._entry)
        is_access = op.function in (movement.ld, movement.st) or op in self._commuting
        is_fence = op.function is synchronisation.fence
        is_native = leaves or is_access or is_fence or effects.control is Control.BRANCH or native_form(op)
        return Role.THREAD if is_native else Role.NUMPY


plan_of = once_per_program(Plan)


def _shows_order(op: Op) -> bool:
    """Whether the order of lanes can show: in atomic and volatile accesses, `activemask`, and counted barriers."""
    effects = op.effects
    asks_who_is_active = effects.uses_hidden_state and effects.unit is ExecutionUnit.INTEGER and not op.sources
    is_counted_barrier = effects.control is Control.SYNCHRONISE and "b" in op.roles
    return effects.is_strong or asks_who_is_active or is_counted_barrier


def _commuting_atomics(ops: list[Op]) -> set[Op]:
    """The atomics whose order cannot show: all in their space do one operation on integers, and no result is used."""
    commuting: set[Op] = set()
    blocked: set[Op] = set()
    for space in ("global", "shared"):
        strong = [op for op in ops if op.effects.is_strong and op.effects.space in (space, "generic")]
        are_alike = all(map(_commutes, strong)) and len({(op.form["OP"], op.form["T"]) for op in strong}) == 1
        (commuting if are_alike else blocked).update(strong)
    return commuting - blocked


def _commutes(op: Op) -> bool:
    if op.function is not atomic.atom:
        return False
    is_integer = op.form["T"].removesuffix("x2") not in FORMATS
    return is_integer and op.form["OP"] in _COMMUTING and all(slot in op.dead for slot in op.targets)
