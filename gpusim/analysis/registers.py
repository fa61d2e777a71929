"""A guess at how many registers the assembler will give a kernel, for where it is not installed.

It starts from the most values that are live at once in the PTX. docs/profile.md says how close that comes.
"""

from gpusim.analysis.caching import once_per_program
from gpusim.machine.decode import Op
from gpusim.machine.program import Program, Routine
from gpusim.ptx.effects import Operation

_ASSEMBLERS_OWN = 2
"""Such as the stack pointer."""
_SCRATCH = 2
FULL_OCCUPANCY_REGISTERS = 32
"""The most that each thread can have at full occupancy. The assembler uses up to so many to load ahead."""


@once_per_program
def wanted_registers(program: Program) -> int:
    """The registers that each thread would get if there were no limit."""
    return max(map(_wanted_by, program.routines.values()))


def registers_in_use(routine: Routine) -> list[int]:
    """How many registers are live before each instruction."""
    absent = {slot for op in routine.ops for slot in _never_in_registers(op)}
    return [words + _ASSEMBLERS_OWN for words in routine.words_live(sum(1 << slot for slot in absent))]


def _wanted_by(routine: Routine) -> int:
    needed = max(registers_in_use(routine))
    loads = max(sum(len(op.targets) for op in stretch if _loads_data(op)) for stretch in routine.stretches.values())
    return max(needed, min(needed + _SCRATCH + loads, FULL_OCCUPANCY_REGISTERS))


def _loads_data(op: Op) -> bool:
    return bool(op.effects.loads_from) and op.effects.space != "param"


def _never_in_registers(op: Op) -> list[int]:
    """Parameters stay in constant memory. `wmma` names each f16 element twice, but a GPU holds it once."""
    if op.effects.space == "param" or op.effects.operation is Operation.CONVERT_ADDRESS:
        return op.targets
    is_doubled = op.form.get("MATRIX", "") in ("a", "b") and op.form["TYPE"] == "f16"
    return op.targets[len(op.targets) // 2 :] if is_doubled else []
