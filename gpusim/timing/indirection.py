"""What depends on data, or on the thread: an address, as in `table[index[i]]`, a branch, or the length of a loop."""

from collections.abc import Callable

import numpy as np

from gpusim.analysis.caching import once_per_program
from gpusim.machine.decode import Op
from gpusim.machine.program import Program, Routine
from gpusim.numerics.formats import Array
from gpusim.ptx.ir import Symbol
from gpusim.timing.loops import Loop

_WARPS_LOOKED_AT = 64


@once_per_program
def indirect_accesses(program: Program) -> set[Op]:
    """The accesses whose address is computed from loaded data, or is as good as random since its bits were reversed."""
    found = set()
    for routine in program.routines.values():
        loaded = _computed_from(routine, lambda op: _loads_data(op) or op.form.opcode == "brev")
        found |= {op for op in routine.ops if any(op.sources[index].slot in loaded for index in op.address_sources)}
    return found


def looks_random(offset: Array, active: Array) -> bool:
    """Whether the steps from lane to lane mostly differ, as with hashed addresses. The arrays are (warps, 32)."""
    steps = np.sort(np.diff(offset[:_WARPS_LOOKED_AT][active[:_WARPS_LOOKED_AT].all(axis=1)]))
    return bool(steps.size and np.mean(np.diff(steps) != 0) > 0.5)


@once_per_program
def uniform_accesses(program: Program) -> set[Op]:
    """The accesses whose address the assembler knows to be the same in all lanes of a warp."""
    found = set()
    for routine in program.routines.values():
        differing = differing_between_lanes(routine)
        found |= {op for op in routine.ops if differing.isdisjoint(op.sources[i].slot for i in op.address_sources)}
    return found


def is_alike_in_all_blocks(loop: Loop) -> bool:
    """Whether its trips are decided by the kernel's arguments and the thread's index alone."""
    varying = _computed_from(loop.routine, _differs_between_blocks)
    return loop.routine.function.is_entry and all(op.guard not in varying for op in loop.exits)


def differing_between_lanes(routine: Routine) -> set[int]:
    """The slots of registers that need not be the same in all lanes of a warp."""
    return _computed_from(routine, _differs_between_lanes)


def _differs_between_lanes(op: Op) -> bool:
    may_load_local = bool(op.effects.loads_from) and op.effects.space in ("local", "generic")
    return may_load_local or _reads_special(op, "%tid", "%lane")


def _computed_from(routine: Routine, is_origin: Callable[[Op], bool]) -> set[int]:
    """The slots of registers that hold the results of some instructions, or were computed from those."""
    slots = {slot for op in routine.ops if is_origin(op) for slot in op.targets}
    while True:
        before = len(slots)
        for op in routine.ops:
            if any(slot in slots for slot, _ in op.sources):
                slots.update(op.targets)
        if len(slots) == before:
            return slots


def _loads_data(op: Op) -> bool:
    """Atomics do not count: one usually returns the next free place in a list, which is not a random address."""
    return bool(op.effects.loads_from) and not op.effects.stores_to and op.effects.space in ("global", "generic")


def _differs_between_blocks(op: Op) -> bool:
    return _reads_special(op, "%ctaid", "%cluster") or (bool(op.effects.loads_from) and op.effects.space != "param")


def _reads_special(op: Op, *prefixes: str) -> bool:
    return any(isinstance(operand, Symbol) and operand.name.startswith(prefixes) for operand in op.instruction.operands)
