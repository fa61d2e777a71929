"""The kernels that stay with NumPy altogether. This file does not need llvmlite."""

from gpusim.analysis.caching import once_per_program
from gpusim.machine.program import Program
from gpusim.ptx.effects import Wait

MOST_INSTRUCTIONS = 20_000


@once_per_program
def obstacle(program: Program) -> str:
    """Why no part of a kernel can run natively, as a phrase; empty if it can."""
    for op in program.ops:
        effects = op.effects
        is_split = effects.uses_mbarrier or effects.completes_by or effects.waits_for is Wait.CLUSTER
        if is_split or effects.fences_proxy or effects.waits_for in (Wait.WARPGROUP, Wait.REGISTERS):
            return f"it uses `{op.instruction.spelling}`"
        if "clock" in op.form:
            return "it reads the clock, which counts the instructions that NumPy runs"
    if calls := sorted(program.system_calls - {"vprintf", "__assertfail"}):
        return f"it calls `{calls[0]}`"
    if sum(len(routine.ops) for routine in program.routines.values()) > MOST_INSTRUCTIONS:
        return f"it has over {MOST_INSTRUCTIONS:,} instructions"
    return "it synchronises its grid" if program.synchronises_grid else ""
