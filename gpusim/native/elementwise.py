"""Native forms over whole registers, for the pure instructions that cost NumPy the most.

These serve where NumPy runs the kernel, as under an observer: each is called just as its definition is.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from gpusim.machine.decode import Op
from gpusim.machine.program import Program
from gpusim.native.code import Code
from gpusim.native.forms import native_form
from gpusim.native.jit import Compiled
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Operation

_COMPILED: dict[str, Compiled] = {}
"""By the instruction's spelling."""


def _is_dear(op: Op) -> bool:
    is_dear = op.effects.approximate or op.effects.operation is Operation.FMA
    return is_dear and op.effects.is_pure and native_form(op) is not None


def _compile(op: Op) -> Compiled:
    """A loop over whole registers. It takes (count, result, operands...)."""
    code, dtype, form = Code(2 + len(op.sources)), op.form.dtype, native_form(op)
    assert form
    count, result, *operands = code.arguments
    with code.loop(0, count * dtype.itemsize, dtype.itemsize) as at:
        (result + at).store(form(*((operand + at).load(dtype) for operand in operands)))
    code.finish(0)
    return Compiled(code)


def _apply(op: Op, *operands: Array) -> Array:
    spelling, result = op.instruction.spelling, np.empty(np.broadcast(*operands).shape, op.form.dtype)
    if spelling not in _COMPILED:
        _COMPILED[spelling] = _compile(op)
    arrays = [
        np.ascontiguousarray(x if x.shape == result.shape else np.broadcast_to(x, result.shape)) for x in operands
    ]
    _COMPILED[spelling].call(result.size, *(array.ctypes.data for array in (result, *arrays)))
    return result


def dear_functions(program: Program) -> dict[Op, Callable[..., Array]]:
    """A native function for each of the program's instructions that are costly in NumPy."""
    return {op: partial(_apply, op) for op in program.ops if _is_dear(op)}
