"""The instructions on an `mbarrier`. The barrier itself is in `machine/mbarriers.py`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpusim.machine import faults
from gpusim.machine.in_flight import AsyncOperation
from gpusim.machine.instructions.async_copy import land_copies
from gpusim.machine.instructions.declarations import INTEGER, memory_access
from gpusim.machine.mbarriers import MAX_COUNT
from gpusim.machine.observer import BarrierChange, BarrierEvent, Step
from gpusim.machine.phase_waits import PhaseWaits, phase_is_over
from gpusim.machine.syntax import Form, Location, instruction
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control, Effects, ExecutionUnit, MemoryOrder, Wait

_ONE = np.ones((1, 1), np.int64)
_PENDING_SHIFT = 43
_OWN = {"SPACE": "shared shared::cta", "SCOPE": "cta cluster"}
_ANY = _OWN | {"SPACE": "shared shared::cta shared::cluster"}
_USES = Effects(ExecutionUnit.LOAD_STORE, uses_mbarrier=True, order=MemoryOrder.RELAXED)
_ARRIVES = memory_access(replace(_USES, order=MemoryOrder.RELEASE))
_TESTS = replace(_USES, order=MemoryOrder.ACQUIRE, waits_for=Wait.PHASE)


def _in_own_block(effects: Effects) -> Callable[[Form], Effects]:
    """Declares an instruction that cannot reach another block's mbarrier, even through a generic address."""
    return lambda form: replace(memory_access(effects)(form), reaches_cluster=False)


@instruction("mbarrier.init{.SPACE}.b64 [a], count:u32", _in_own_block(_USES), **_OWN)
def init(step: Step, a: Location, count: Array) -> None:
    """Each phase will need `count` arrivals."""
    _check_count(step, count)
    for target in step.batch.mbarriers.named(step, a, must_exist=False):
        step.batch.mbarriers.initialise(step, target, count)


@instruction("mbarrier.inval{.SPACE}.b64 [a]", _in_own_block(_USES), **_OWN)
def inval(step: Step, a: Location) -> None:
    for target in step.batch.mbarriers.named(step, a, must_exist=False):
        step.batch.mbarriers.initialise(step, target, 0 * _ONE)


def _check_count(step: Step, count: Array) -> None:
    if (lanes := step.mask & ((count < 1) | (count > MAX_COUNT))).any():
        message = "gives an mbarrier a count that is out of range"
        raise faults.fault(step, "bad-mbarrier", lanes, message, f"a count of arrivals is from 1 to {MAX_COUNT:,}")


@instruction(
    "mbarrier.ACTION{.SEM}{.SCOPE}{.SPACE}.b64 [a], nbytes:u32",
    memory_access(_USES),
    ACTION="expect_tx complete_tx",
    SEM="relaxed",
    **_ANY,
)
def count_bytes(step: Step, a: Location, nbytes: Array) -> None:
    """`expect_tx` makes the current phase wait for more bytes too. `complete_tx` says that some have come."""
    sign = 1 if step.op.form["ACTION"] == "expect_tx" else -1
    for target in step.batch.mbarriers.named(step, a):
        step.batch.mbarriers.expect(step, target, sign * nbytes.astype(np.int64))


_ARRIVAL = "mbarrier.ACTION{.SEM}{.SCOPE}{.SPACE}"
_ARRIVALS = {"ACTION": "arrive arrive_drop", "SEM": "release relaxed", "T": "b64", **_ANY}


@instruction(f"{_ARRIVAL}{{.noComplete}}.T d, [a], count?:u32", _ARRIVES, **_ARRIVALS)
def arrive(step: Step, a: Location, count: Array = _ONE) -> Array:
    """Arrive, and give a token for the phase with an H100's bits. `arrive_drop` also lowers later phases' counts."""
    _check_count(step, count)
    token = np.zeros((1, 1), np.uint64)
    for target in step.batch.mbarriers.named(step, a):
        drops = step.op.form["ACTION"] == "arrive_drop"
        phase, pending = step.batch.mbarriers.arrive(step, target, count.astype(np.int64), drops)
        bits = phase.astype(np.uint64) << 63 | (-pending & MAX_COUNT).astype(np.uint64) << _PENDING_SHIFT
        token = np.where(target.lanes, bits, token)
        if "noComplete" in step.op.form:
            completes = target.lanes & (target.of_owner(target.barrier.phase) != phase)
            message = f"completes a phase of `{target.barrier.name}` with `.noComplete`"
            faults.undefined_behaviour(step, completes, message, "leave out `.noComplete`")
    return token


@instruction(f"{_ARRIVAL}.expect_tx.T d, [a], nbytes:u32", _ARRIVES, **_ARRIVALS)
def arrive_and_expect(step: Step, a: Location, nbytes: Array) -> Array:
    for target in step.batch.mbarriers.named(step, a):
        step.batch.mbarriers.expect(step, target, nbytes.astype(np.int64))
    return arrive(step, a)


@instruction("mbarrier.pending_count.b64 d:u32, token:b64", INTEGER)
def pending_count(form: Form, token: Array) -> Array:
    """How many arrivals were pending before the one that gave this token."""
    return (-(token >> _PENDING_SHIFT).astype(np.int64) & MAX_COUNT).astype(np.uint32)


_TEST = "{.SEM}{.SCOPE}{.SPACE}.b64 d:pred, [a]"
_TEST_CHOICES = {"SEM": "acquire relaxed", **_OWN}
_TRIES = _in_own_block(replace(_TESTS, control=Control.SYNCHRONISE))


@instruction(f"mbarrier.test_wait{_TEST}, token:b64", _in_own_block(_TESTS), **_TEST_CHOICES)
@instruction(f"mbarrier.test_wait.parity{_TEST}, parity:u32", _in_own_block(_TESTS), **_TEST_CHOICES)
def test_wait(step: Step, a: Location, phase: Array) -> Array:
    """Whether a phase is over. Only its parity is compared, so it must be the current phase or the one before."""
    return phase_is_over(step)


@instruction(f"mbarrier.try_wait{_TEST}, token:b64, time?:u32", _TRIES, **_TEST_CHOICES)
@instruction(f"mbarrier.try_wait.parity{_TEST}, parity:u32, time?:u32", _TRIES, **_TEST_CHOICES)
def try_wait(step: Step, *operands: object) -> None:
    """Like `test_wait`, but it may first wait for a while."""
    step.batch.scheduler.condition(PhaseWaits).arrive(step)


@instruction(
    "cp.async.mbarrier.arrive{.noinc}{.SPACE}.b64 [a]", _in_own_block(replace(_USES, order=MemoryOrder.RELEASE)), **_OWN
)
def arrive_after_copies(step: Step, a: Location) -> None:
    """Arrive once this thread's earlier `cp.async`s have landed. Without `.noinc`, the phase needs one more for it."""
    batch, time = step.batch, step.batch.run.time
    for target in batch.mbarriers.named(step, a):
        lanes = target.lanes
        operation = AsyncOperation(step.op, time, lanes, [])
        operation.arrivals = np.broadcast_to(lanes, batch.shape).sum(axis=1, keepdims=True)

        def land(waiting: Step, blocks: Array, operation: AsyncOperation = operation, lanes: Array = lanes) -> None:
            land_copies(waiting, lambda copy: lanes & blocks & (copy.time <= time), operation)

        operation.land = land
        if "noinc" not in step.op.form:
            batch.mbarriers.add_pending(target)
        step.note(BarrierEvent(BarrierChange.ARRIVED, target.barrier, lanes, target.owners))
        batch.mbarriers.signal_later(step, target, operation)
