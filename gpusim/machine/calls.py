"""Calls to device functions, and returns from them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpusim.machine import faults
from gpusim.machine.frames import Frame
from gpusim.machine.lanes import reinterpret
from gpusim.machine.observer import Step
from gpusim.machine.system_calls import SYSTEM_CALLS
from gpusim.numerics.formats import Array

if TYPE_CHECKING:
    from gpusim.machine.program import Routine

MAX_CALL_DEPTH = 256


def enter(call: Step, address: int) -> None:
    """Send the lanes of `call` into the function at `address`."""
    batch, op = call.batch, call.op
    program = batch.run.job.program
    name = program.functions_at.get(address, "")
    if refusal := program.refused.get(name):
        raise refusal
    function = program.module.functions.get(name)
    counts = len(op.sources_of("argument")), len(op.sources_of("result"))
    if not function or function.is_entry or counts != (len(function.params), len(function.returns)):
        message = "calls something that is not a device function with these parameters"
        raise faults.fault(call, "out-of-bounds", call.mask, message, "check the function pointer")
    if name in program.routines:
        call.callee = _callee_frame(call, program.routines[name], address)
        batch.scheduler.resume(call.callee, 0, call.mask)
    else:
        call.system_call = name
        SYSTEM_CALLS[name](call)
        batch.scheduler.resume(call.frame, op.index + 1, call.mask)
    batch.report_control(call)


def _callee_frame(call: Step, routine: Routine, address: int) -> Frame:
    batch, caller, function = call.batch, call.frame, routine.function
    if caller.depth >= MAX_CALL_DEPTH:
        message = f"is {MAX_CALL_DEPTH} calls deep in `{function.name}`"
        raise faults.fault(call, "stack-overflow", call.mask, message, "check that the recursion ends")
    path = (*caller.path, call.op.index, address)
    passed = list(zip(function.params + function.returns, call.inputs[1:]))

    # If other lanes are still inside this very call, share their frame, so that the two groups can reconverge.
    frames_in_use = (frame for group in batch.scheduler.other_groups() for frame in group.frame.call_stack())
    callee = next((frame for frame in frames_in_use if frame.path == path), None)
    if callee is None:
        addresses = {param.name: int(value.item(0)) for param, value in passed if param.space == "param"}
        callee = batch.enter(Frame(routine, path, (caller, call.op)), addresses)
    for param, value in passed[: len(function.params)]:
        if param.space == "reg":
            _assign(callee, routine.slots[param.name], value, call.mask)
    return callee


def return_to_caller(step: Step) -> None:
    """Results in registers are copied back here. Those in memory were stored straight into the caller's parameter."""
    callee = step.frame
    assert callee.caller
    caller, call = callee.caller
    for result, source in zip(callee.routine.function.returns, call.sources_of("result")):
        if result.space == "reg":
            _assign(caller, call.sources[source].slot, callee.registers[callee.routine.slots[result.name]], step.mask)
    step.batch.scheduler.resume(caller, call.index + 1, step.mask)


def _assign(frame: Frame, slot: int, value: Array, mask: Array) -> None:
    frame.registers[slot] = np.where(mask, value, reinterpret(frame.registers[slot], value.dtype))
