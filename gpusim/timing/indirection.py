"""Which accesses take their address from data, as `table[index[i]]` does."""

from gpusim.analysis.caching import once_per_program
from gpusim.machine.decode import Op
from gpusim.machine.program import Program, Routine


@once_per_program
def indirect_accesses(program: Program) -> set[Op]:
    found = set()
    for routine in program.routines.values():
        loaded = _computed_from_data(routine)
        found |= {op for op in routine.ops if any(op.sources[index].slot in loaded for index in op.address_sources)}
    return found


def _computed_from_data(routine: Routine) -> set[int]:
    """The slots of registers that hold what was loaded from global memory, or were computed from that."""
    slots = {slot for op in routine.ops if _loads_data(op) for slot in op.targets}
    while True:
        before = len(slots)
        for op in routine.ops:
            if any(slot in slots for slot, _ in op.sources):
                slots.update(op.targets)
        if len(slots) == before:
            return slots


def _loads_data(op: Op) -> bool:
    """What an atomic returns is usually the next place in a list, which is no random one."""
    return bool(op.effects.loads_from) and not op.effects.stores_to and op.effects.space in ("global", "generic")
