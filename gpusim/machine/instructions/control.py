"""Branches, calls and barriers, which the scheduler carries out; and fences, traps and clocks."""

import numpy as np

from gpusim.machine import faults
from gpusim.machine.instructions.movement import SCOPES
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Form, control, effect, instruction
from gpusim.numerics.formats import Array


@control("bra{.uni} label")
@control("brx.idx{.uni} index:u32, label")
@control("call{.uni}")
@control("ret/exit{.uni}")
@control("bar/barrier{.cta}.sync{.aligned} a:u32, b?:u32")
@control("bar/barrier{.cta}.arrive{.aligned} a:u32, b:u32")
@control("bar/barrier{.cta}.red.OP{.aligned}.T d, a:u32, b?:u32, c:pred", OP="popc", T="u32")
@control("bar/barrier{.cta}.red.OP{.aligned}.T d, a:u32, b?:u32, c:pred", OP="and or", T="pred")
def scheduled() -> None:
    """These decide which lanes run next: see `scheduler.py`."""


@effect("membar.SCOPE", SCOPE="cta gl sys")
@effect("fence{.SEM}.SCOPE", SEM="sc acq_rel acquire release", SCOPE=SCOPES)
def fence(step: Step) -> None:
    """Every store here is visible at once, so a fence matters only to the race check."""


@effect("trap")
def trap(step: Step) -> None:
    raise faults.fault(step, "assertion", step.mask, "reached a `trap`", "see which condition leads here")


@effect("brkpt")
def brkpt(step: Step) -> None:
    """Does nothing; whoever launches a kernel that holds one can watch for it."""


@instruction("nanosleep.T t", T="u32")
def nanosleep(form: Form, t: Array) -> None:
    """Time is not modelled."""


def read_clock(step: Step) -> Array:
    """`mov` from a clock gives the number of instructions so far: it rises, but it is no GPU's time."""
    return np.full((1, 1), step.batch.run.time).astype(step.op.form.dtype)
