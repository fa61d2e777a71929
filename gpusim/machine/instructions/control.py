"""Branches, calls, traps and clocks.

A function here that changes where lanes go next must hand every lane of its step back to the scheduler.
"""

import numpy as np

from gpusim.machine import calls, faults
from gpusim.machine.lanes import NONE, by_value
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Form, instruction
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control, Effects, ExecutionUnit, Operation

_UNIT = ExecutionUnit.CONTROL
_CALL = Effects(_UNIT, control=Control.CALL, space="param", loads_from="argument", stores_to="result")
"""A system call, such as `vprintf`, reads and writes its parameters within the `call` itself."""


@instruction("bra{.uni} label", Effects(_UNIT, control=Control.BRANCH))
def bra(step: Step) -> None:
    """The lanes whose guard holds, `step.taken`, go to the label."""
    [target] = step.op.branch_targets
    step.batch.report_control(step)
    if step.taken is not None and step.taken is not NONE:
        step.batch.scheduler.jump(step.frame, step.op, target, step.taken)


@instruction("brx.idx{.uni} index:u32, label", Effects(_UNIT, control=Control.SWITCH))
def brx(step: Step, index: Array) -> None:
    """Each lane goes to the label that its `index` picks from a table."""
    targets = step.op.branch_targets
    step.batch.report_control(step)
    for number, lanes in by_value(index, step.mask):
        if number >= len(targets):
            message = f"takes branch {number} of a table of {len(targets)}"
            raise faults.fault(step, "out-of-bounds", lanes, message, "check the index before `brx.idx`")
        step.batch.scheduler.jump(step.frame, step.op, targets[number], lanes)


@instruction("call.returning{.uni} d[], function, arguments[]", _CALL)
@instruction("call{.uni} function, arguments[]", _CALL)
def call(step: Step, function: Array, *parameters: Array) -> None:
    """With a function pointer, lanes may go to different functions."""
    for address, lanes in by_value(function, step.mask):
        calls.enter(Step(step.batch, step.frame, step.op, lanes, step.inputs), address)


@instruction("ret{.uni}", Effects(_UNIT, control=Control.RETURN))
def ret(step: Step) -> None:
    step.batch.report_control(step)
    if step.frame.caller:
        calls.return_to_caller(step)
    else:
        step.batch.retire(step.mask)


@instruction("exit{.uni}", Effects(_UNIT, control=Control.EXIT))
def exit_(step: Step) -> None:
    step.batch.report_control(step)
    step.batch.retire(step.mask)


@instruction("trap", Effects(_UNIT, control=Control.TRAP))
def trap(step: Step) -> None:
    raise faults.fault(step, "assertion", step.mask, "reached a `trap`", "see which condition leads here")


@instruction("brkpt", Effects(_UNIT, Operation.BREAKPOINT, uses_hidden_state=True))
def brkpt(step: Step) -> None:
    """Does nothing; whoever launches a kernel that holds one can watch for it."""


@instruction("griddepcontrol.ACTION", Effects(_UNIT), ACTION="launch_dependents wait")
def griddepcontrol(form: Form) -> None:
    """It lets a launch overlap with the one before. Here that one has always finished."""


@instruction("nanosleep.T t", Effects(_UNIT), T="u32")
def nanosleep(form: Form, t: Array) -> None:
    """Time is not modelled."""


@instruction("pmevent{.mask} number:u32", Effects(_UNIT))
def pmevent(form: Form, number: Array) -> None:
    """Only a profiler sees it."""


@instruction(
    "mov.clock.T d, clock", Effects(ExecutionUnit.INTEGER, uses_hidden_state=True), T="b32 b64 s32 s64 u32 u64"
)
def read_clock(step: Step) -> Array:
    """`mov` from a clock gives the number of instructions so far: it rises, but it is no GPU's time."""
    return np.full((1, 1), step.batch.run.time).astype(step.op.form.dtype)
