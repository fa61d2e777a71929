"""Barriers and fences."""

from dataclasses import replace
from functools import partial

import numpy as np

from gpusim.machine import faults
from gpusim.machine.barriers import Barriers
from gpusim.machine.instructions.declarations import SCOPES, scope_named, space_named
from gpusim.machine.observer import Step
from gpusim.machine.register_pool import RegisterPool
from gpusim.machine.syntax import Form, instruction
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control, Effects, ExecutionUnit, MemoryOrder, Operation, Proxy, Wait

_MEMORY = ExecutionUnit.LOAD_STORE
_RESTRICTIONS = "sync_restrict::shared::cta sync_restrict::shared::cluster"
_REDUCING = "bar/barrier{.cta}.red.OP{.aligned}.T d, a:u32, b?:u32, c:pred"


def _arrives(form: Form) -> Effects:
    """`bar` is short for `barrier.aligned`."""
    is_aligned = form.opcode == "bar" or "aligned" in form
    return Effects(ExecutionUnit.CONTROL, control=Control.SYNCHRONISE, is_aligned=is_aligned)


def _arrives_and_waits(form: Form) -> Effects:
    return replace(_arrives(form), waits_for=Wait.BARRIER)


@instruction("bar/barrier{.cta}.sync{.aligned} a:u32, b?:u32", _arrives_and_waits)
@instruction("bar/barrier{.cta}.arrive{.aligned} a:u32, b:u32", _arrives)
def bar(step: Step, a: Array, b: Array | None = None) -> None:
    """Arrive at barrier number `a`, which completes once `b` threads have arrived, or else the whole block."""
    step.batch.report_control(step)
    step.batch.scheduler.condition(Barriers).arrive(step, a, b)


@instruction(_REDUCING, _arrives_and_waits, OP="popc", T="u32")
@instruction(_REDUCING, _arrives_and_waits, OP="and or", T="pred")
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


def _fence(form: Form) -> Effects:
    """`.sc` is an acquire and a release, and more that no check here can tell apart."""
    order = MemoryOrder(form.get("SEM", "sc").replace("sc", "acq_rel"))
    return Effects(_MEMORY, is_fence=True, order=order, scope=scope_named(form))


@instruction("membar.SCOPE", _fence, SCOPE="cta gl sys")
@instruction("fence{.SEM}.SCOPE", _fence, SEM="sc acq_rel acquire release", SCOPE=SCOPES)
def fence(step: Step) -> None:
    """Every store here is visible at once, so a fence matters only to the race check."""


@instruction("fence.SEM.ONLY.SCOPE", _fence, SEM="acquire release", ONLY=_RESTRICTIONS, SCOPE="cluster")
def restricted_fence(step: Step) -> None:
    """It is for shared memory only. The race check takes it for a whole fence."""


def _proxy_fence(form: Form) -> Effects:
    return Effects(_MEMORY, fences_proxy=Proxy.ASYNC, space="shared" if "ONLY" in form else space_named(form))


@instruction("fence/membar.proxy.async{.SPACE}", _proxy_fence, SPACE="global shared::cta shared::cluster")
@instruction("fence.proxy.async::generic.SEM.ONLY.cluster", _proxy_fence, SEM="acquire release", ONLY=_RESTRICTIONS)
@instruction(
    "fence.proxy.tensormap::generic.acquire.SCOPE [a], size:u32",
    Effects(_MEMORY, fences_proxy=Proxy.TENSORMAP),
    SCOPE=SCOPES,
)
def proxy_fence(step: Step, *operands: object) -> None:
    """Bulk copies and `wgmma` reach memory by a path of their own, and so does the read of a tensor map.

    Only this makes sure that they see what ordinary stores have written. Here they always do, so it too matters only
    to the race check.
    """


@instruction("fence.proxy.tensormap::generic.release.SCOPE", Effects(_MEMORY), SCOPE=SCOPES)
@instruction("fence/membar.proxy.alias", Effects(_MEMORY))
def unchecked_fence(form: Form) -> None:
    """These do nothing. No memory here has two addresses, and the race check needs only a tensor map's acquire."""


@instruction("fence.mbarrier_init.release.cluster", Effects(_MEMORY, Operation.FENCE_MBARRIER_INIT, uses_mbarrier=True))
def fence_initialisation(step: Step) -> None:
    """With it, even a relaxed arrival at the cluster's barrier tells the others of this thread's new mbarriers."""


@instruction(
    "setmaxnreg.ACTION.sync.aligned.u32 count:u32",
    Effects(ExecutionUnit.CONTROL, control=Control.SYNCHRONISE, waits_for=Wait.REGISTERS),
    ACTION="inc dec",
)
def setmaxnreg(step: Step, count: Array) -> None:
    """A warp gives registers back to its block, or takes more. It changes no result."""
    if count.size > 1 or count.item() not in range(24, 257, 8):
        message = "gives `setmaxnreg` a count that it does not take"
        raise faults.fault(step, "bad-operand", step.mask, message, "give a constant multiple of 8, from 24 to 256")
    step.batch.report_control(step)
    step.batch.scheduler.condition(RegisterPool).ask(step)
