"""Divisions and roots have quick code for ordinary operands, and call a general routine for the others."""

import numpy as np

from gpusim.machine.observer import Step
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import ExecutionUnit, Operation
from gpusim.timing.costs import BY_NEWTONS_METHOD, divides_by_register

WITH_SLOW_PATH = frozenset((*BY_NEWTONS_METHOD, Operation.REM))
_FEWEST_EXPONENTS_TO_SPARE = 24


def slow_lanes(step: Step) -> Array | None:
    """The lanes that need the general routine: for integers beyond 32 bits, and floats that are zero or extreme."""
    op, operands = step.op, step.inputs
    if divides_by_register(op) and op.form.dtype.itemsize == 8:
        is_odd = (operands[0] | operands[1]) >> 32 != 0
    elif op.effects.unit in (ExecutionUnit.FLOAT, ExecutionUnit.DOUBLE):
        is_odd = _is_extreme(operands[0]) | _is_extreme(operands[-1])
    else:
        return None
    lanes = is_odd & step.mask
    return lanes if lanes.any() else None


def _is_extreme(x: Array) -> Array:
    least = np.finfo(x.dtype).tiny * 2**_FEWEST_EXPONENTS_TO_SPARE
    return np.asarray(~((np.abs(x) >= least) & (np.abs(x) <= 1 / least)))
