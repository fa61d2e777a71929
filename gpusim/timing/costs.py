"""What the assembler makes of one PTX instruction: how many machine instructions, on which pipes, how slowly.

The expansions were read off the listings of ptxas 13 for an H100. They are the same for every kernel.
"""

from __future__ import annotations

from typing import NamedTuple

from gpusim.machine.decode import Op
from gpusim.machine.instructions.matrix import atom_of, element_type
from gpusim.ptx.effects import Control, ExecutionUnit, Operation, Wait
from gpusim.ptx.ir import Immediate, Symbol
from gpusim.timing.constants import Constants


class Cost(NamedTuple):
    """For one warp. The first seven are how long it keeps each unit busy, in cycles."""

    issue: float = 0
    f32: float = 0
    """This pipe also multiplies integers."""
    integer: float = 0
    special: float = 0
    f64: float = 0
    tensor: float = 0
    l1: float = 0
    """Only for shuffles and the like. What a memory access takes depends on its addresses: see `memory.py`."""
    latency: float = 0
    """The cycles until its result can be used."""
    ends_region: bool = False
    """Whether it is, or hides, a branch or a wait. The assembler moves no instruction across one."""


UNITS = 7
"""How many of a cost's fields are units."""
FREE = Cost()
_BY_NEWTONS_METHOD = (Operation.DIV, Operation.RCP, Operation.SQRT, Operation.RSQRT)
_M16N8K16_FLOPS = 2 * 16 * 8 * 16
_INPUT_BITS = {"tf32": 32, "e4m3": 8, "e5m2": 8, "s8": 8, "u8": 8, "s4": 8, "u4": 8, "b1": 1}


def cost_of(op: Op, gpu: Constants) -> Cost:
    return _BY_UNIT[op.effects.unit](op, gpu)


def _instructions(
    gpu: Constants, *, latency: float, f32: float = 0, integer: float = 0, special: float = 0, f64: float = 0
) -> Cost:
    """The cost of so many machine instructions on each pipe. A fraction is an average over typical code."""
    return Cost(
        f32 + integer + special + f64,
        f32 * gpu.f32_cycles,
        integer * gpu.integer_cycles,
        special * gpu.special_cycles,
        f64 * gpu.f64_cycles,
        latency=latency,
    )


def _integer_multiplies(gpu: Constants, count: float, latency: float) -> Cost:
    """Integers are multiplied on the f32 pipe, at the integer rate."""
    return Cost(issue=count, f32=count * gpu.integer_cycles, latency=latency)


def _integer(op: Op, gpu: Constants) -> Cost:
    operation, step = op.effects.operation, gpu.integer_latency
    words = 2 if op.form.dtype.itemsize == 8 else 1
    last = op.instruction.operands[-1] if op.instruction.operands else None
    by_constant = isinstance(last, Immediate)
    if operation is Operation.MOVE and isinstance(last, Symbol) and last.name.startswith(("%tid", "%ctaid")):
        return Cost(issue=1, latency=gpu.shuffle_latency)  # Reading a special register is slow.
    if operation in (Operation.MOVE, Operation.CONVERT_ADDRESS) or op.form.get("T") == "pred":
        return FREE  # Registers are renamed, and a comparison combines predicates for nothing.
    if operation is Operation.RESIZE:
        return _instructions(gpu, integer=0.3, latency=1)  # mostly part of the instruction that uses it
    if operation in (Operation.DIV, Operation.REM):
        return _division(gpu, words, by_constant)
    if (operation is Operation.MUL and "wide" in op.form) or (operation is Operation.SHL and by_constant):
        return _integer_multiplies(gpu, 0.3, 1)  # mostly merged with the addition that follows
    if operation is Operation.MAD and "wide" in op.form:
        return _integer_multiplies(gpu, 1, step + 1)
    if operation in (Operation.MUL, Operation.MAD):
        count: float = 4 if words == 2 else 2 if op.form.get("HALF") == "hi" else 1
        return _integer_multiplies(gpu, count, (step + 1) * words)
    if operation in (Operation.ADD, Operation.SUB):  # Either pipe can add.
        count = 1.3 if words == 2 else 1
        return Cost(count, 0.35 * count * gpu.integer_cycles, 0.65 * count * gpu.integer_cycles, latency=step)
    if operation is Operation.SCAN_BITS:
        return _instructions(gpu, special=words, latency=gpu.special_latency)
    if op.effects.is_collective:
        return _instructions(gpu, integer=1, latency=gpu.shuffle_latency / 2)
    return _instructions(gpu, integer=words, latency=2 * step if "CMP" in op.form else step + 1)


def _division(gpu: Constants, words: int, by_constant: bool) -> Cost:
    """There is no integer divider. It takes a reciprocal and corrects it; or multiplies, if the divisor is known."""
    if by_constant:
        return _instructions(gpu, f32=2 * words**2, integer=2 * words, latency=5 * gpu.integer_latency * words)
    # A 64-bit division first looks whether 32 bits will do, and they usually do.
    latency = 17 * gpu.integer_latency + (words - 1) * 2 * gpu.branch_latency
    return _instructions(gpu, f32=5 + words, integer=7 + 2 * words, special=0.75, latency=latency)._replace(
        ends_region=words == 2
    )


def _float(op: Op, gpu: Constants) -> Cost:
    operation, is_half = op.effects.operation, "16" in op.form.get("T", "")
    if operation in _BY_NEWTONS_METHOD:  # a reciprocal, Newton steps, and a branch to a slow path for odd arguments
        special = 2 if operation is Operation.DIV else 1
        latency = gpu.special_latency + 8 * gpu.f32_latency
        return _instructions(gpu, f32=7, integer=1, special=special, latency=latency)._replace(ends_region=True)
    if op.effects.rounds_to and is_half:  # Half of these run at the rate of an integer multiplication.
        return Cost(issue=1, f32=(gpu.f32_cycles + gpu.integer_cycles) / 2, latency=gpu.f16_latency)
    if op.effects.rounds_to:
        return _instructions(gpu, f32=1, latency=gpu.f32_latency)
    if len(op.sources) == 1:
        return FREE  # `neg` and `abs` become modifiers of the next instruction's operand.
    return _instructions(gpu, integer=1, latency=gpu.integer_latency + 1)


def _double(op: Op, gpu: Constants) -> Cost:
    if op.effects.operation in _BY_NEWTONS_METHOD:
        latency = gpu.special_latency + 11 * gpu.f64_latency
        return _instructions(gpu, f32=3, integer=3, special=1, f64=8, latency=latency)._replace(ends_region=True)
    return FREE if len(op.sources) == 1 else _instructions(gpu, f64=1, latency=gpu.f64_latency)


def _special(op: Op, gpu: Constants) -> Cost:
    operation, latency = op.effects.operation, gpu.special_latency
    if operation is Operation.CVT:
        return _conversion(op, gpu)
    if operation in (Operation.SIN, Operation.COS):  # The argument is first turned into revolutions.
        return _instructions(gpu, f32=1, special=1, latency=latency + gpu.f32_latency)
    if "ftz" in op.form or operation is Operation.TANH:
        return _instructions(gpu, f32=operation is Operation.DIV, special=1, latency=latency)
    return _instructions(
        gpu, f32=2, integer=1, special=1, latency=latency + 3 * gpu.f32_latency
    )  # Subnormals are scaled.


def _conversion(op: Op, gpu: Constants) -> Cost:
    to, source = op.form.get("T", ""), op.form.get("A", "")
    if "64" in to + source or op.form.get("RND", "").endswith("i") or source in ("s8", "u8", "s16", "u16"):
        return _instructions(gpu, special=1, latency=gpu.special_latency)
    if source == "f16":
        return _integer_multiplies(gpu, 1, gpu.f16_latency)
    return _instructions(gpu, integer=1, latency=gpu.integer_latency + 1)


def _tensor(op: Op, gpu: Constants) -> Cost:
    if op.effects.operation is not Operation.MMA:
        return Cost(issue=1, ends_region=True)
    atom, inputs = atom_of(op.form), element_type(op.form, "a")
    flops = 2 * atom.m * atom.n * atom.k / (2 if "SPARSE" in op.form else 1)
    if inputs == "f64":  # Where there are f64 tensor cores, they are twice as fast as the f64 pipe.
        return Cost(issue=1, tensor=flops / 128 * gpu.f64_cycles, latency=gpu.mma_latency)
    flops *= _INPUT_BITS.get(inputs, 16) / 16
    if op.effects.completes_by:
        return Cost(issue=1, tensor=flops / gpu.wgmma_flops, latency=gpu.wgmma_latency)
    # A larger shape is made of several m16n8k16, and a smaller one is over sooner.
    pieces = flops / _M16N8K16_FLOPS
    latency = gpu.mma_latency + (pieces - 1) * _M16N8K16_FLOPS / gpu.mma_flops
    return Cost(issue=max(pieces, 1), tensor=flops / gpu.mma_flops, latency=latency)


def _load_store(op: Op, gpu: Constants) -> Cost:
    effects = op.effects
    if effects.space == "param":
        return FREE  # Parameters are in constant memory, which instructions read directly.
    if effects.is_fence:
        reaches_l2 = effects.scope.name != "BLOCK"
        return Cost(issue=2, latency=2 * gpu.l2_latency if reaches_l2 else gpu.shared_latency, ends_region=True)
    if effects.waits_for in (Wait.COPIES, Wait.PHASE) or effects.awaits:
        return Cost(issue=1, latency=gpu.shared_latency * effects.uses_mbarrier, ends_region=True)
    if not effects.touches_memory and effects.is_collective:
        return Cost(issue=1, l1=1, latency=gpu.shuffle_latency)
    return Cost(issue=1)


def _control(op: Op, gpu: Constants) -> Cost:
    if op.effects.control is Control.NEXT and not op.effects.is_collective:
        return FREE
    return Cost(issue=1, ends_region=True)


_BY_UNIT = {
    ExecutionUnit.INTEGER: _integer,
    ExecutionUnit.FLOAT: _float,
    ExecutionUnit.DOUBLE: _double,
    ExecutionUnit.SPECIAL: _special,
    ExecutionUnit.TENSOR: _tensor,
    ExecutionUnit.LOAD_STORE: _load_store,
    ExecutionUnit.CONTROL: _control,
}
