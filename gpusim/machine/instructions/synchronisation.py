"""Barriers and fences."""

from functools import partial

import numpy as np

from gpusim.diagnostics import CompileError
from gpusim.machine.barriers import Barriers
from gpusim.machine.instructions.declarations import SCOPES, scope_named
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Form, instruction
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control, Effects, ExecutionUnit, MemoryOrder, Wait

_ARRIVES = Effects(ExecutionUnit.CONTROL, control=Control.SYNCHRONISE)
_ARRIVES_AND_WAITS = Effects(ExecutionUnit.CONTROL, control=Control.SYNCHRONISE, waits_for=Wait.BARRIER)
_REDUCING = "bar/barrier{.cta}.red.OP{.aligned}.T d, a:u32, b?:u32, c:pred"


@instruction("bar/barrier{.cta}.sync{.aligned} a:u32, b?:u32", _ARRIVES_AND_WAITS)
@instruction("bar/barrier{.cta}.arrive{.aligned} a:u32, b:u32", _ARRIVES)
def bar(step: Step, a: Array, b: Array | None = None) -> None:
    """Arrive at barrier number `a`, which completes once `b` threads have arrived, or else the whole block."""
    step.batch.report_control(step)
    step.batch.scheduler.condition(Barriers).arrive(step, a, b)


@instruction(_REDUCING, _ARRIVES_AND_WAITS, OP="popc", T="u32")
@instruction(_REDUCING, _ARRIVES_AND_WAITS, OP="and or", T="pred")
def bar_red(step: Step, a: Array, *others: Array) -> None:
    """A barrier that is also a vote on each thread's predicate `c`. It is reported when it has its result."""
    *count, c = others
    tally = partial(_tally, step.op.form["OP"])
    step.batch.scheduler.condition(Barriers).arrive(step, a, count[0] if count else None, vote=c, tally=tally)


def _tally(operation: str, ayes: Array, voters: Array) -> Array:
    if operation == "popc":
        return ayes.astype(np.uint32)
    return ayes > 0 if operation == "or" else np.equal(ayes, voters)


@instruction(
    "bar.warp.sync membermask:b32", Effects(ExecutionUnit.CONTROL, waits_for=Wait.NAMED_LANES, orders_warp=True)
)
def syncwarp(step: Step, membermask: Array) -> None:
    """The waiting is all there is to it."""


@instruction("barrier.cluster.ACTION", Effects(ExecutionUnit.CONTROL, control=Control.TRAP), ACTION="arrive wait")
def cluster_barrier(step: Step) -> None:
    """It is refused only if it is reached: a generic `thread_group` has code for every kind of group."""
    raise CompileError.at(
        step.op.instruction.place,
        "`barrier.cluster` is not modelled",
        "use global memory between blocks",
        "unsupported",
    )


def _fence(form: Form) -> Effects:
    """`.sc` is an acquire and a release, and more that no check here can tell apart."""
    order = MemoryOrder(form.get("SEM", "sc").replace("sc", "acq_rel"))
    return Effects(ExecutionUnit.LOAD_STORE, is_fence=True, order=order, scope=scope_named(form))


@instruction("membar.SCOPE", _fence, SCOPE="cta gl sys")
@instruction("fence{.SEM}.SCOPE", _fence, SEM="sc acq_rel acquire release", SCOPE=SCOPES)
def fence(step: Step) -> None:
    """Every store here is visible at once, so a fence matters only to the race check."""
