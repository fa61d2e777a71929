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
    """For one warp. The first eight are how long it keeps each unit busy, in cycles."""

    issue: float = 0
    f32: float = 0
    multiplier: float = 0
    """The half of the f32 pipe that can also multiply integers and pairs of f16."""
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

    def then(self, other: Cost) -> Cost:
        """The cost of both, if the other needs this one's result."""
        sums = (mine + others for mine, others in zip(self[:-1], other[:-1]))
        return Cost._make((*sums, self.ends_region or other.ends_region))


UNITS = 8
"""How many of a cost's fields are units."""
FREE = Cost()
BY_NEWTONS_METHOD = (Operation.DIV, Operation.RCP, Operation.SQRT, Operation.RSQRT)
_ON_BUSY_PIPE = 0.2
"""The part of the instructions that could go to either of two pipes, and still go to the busier one."""
_M16N8K16_FLOPS = 2 * 16 * 8 * 16
_INPUT_BITS = {"tf32": 32, "e4m3": 8, "e5m2": 8, "s8": 8, "u8": 8, "s4": 8, "u4": 8, "b1": 1}


def cost_of(op: Op, gpu: Constants) -> Cost:
    return _BY_UNIT[op.effects.unit](op, gpu)


def instructions(
    gpu: Constants,
    *,
    latency: float,
    f32: float = 0,
    multiplies: float = 0,
    integer: float = 0,
    either: float = 0,
    special: float = 0,
    f64: float = 0,
    control: float = 0,
) -> Cost:
    """The cost of so many machine instructions of each kind. A fraction is an average over typical code.

    `either` the multiplier or the integer pipe can add, move or shift left, and the assembler favours the idle one.
    """
    return Cost(
        f32 + multiplies + integer + either + special + f64 + control,
        f32 * gpu.f32_cycles,
        (multiplies + _ON_BUSY_PIPE * either) * gpu.integer_cycles,
        (integer + _ON_BUSY_PIPE * either) * gpu.integer_cycles,
        special * gpu.special_cycles,
        f64 * gpu.f64_cycles,
        latency=latency,
    )


def _integer(op: Op, gpu: Constants) -> Cost:
    operation, step = op.effects.operation, gpu.integer_latency
    words = 2 if op.form.dtype.itemsize == 8 else 1
    if operation is Operation.MOVE:
        return _move(op, gpu)
    if operation is Operation.CONVERT_ADDRESS:
        return FREE
    if op.form.get("T") == "pred" and not op.effects.is_collective:  # mostly part of a comparison
        return instructions(gpu, integer=0.3, latency=0)
    if operation is Operation.RESIZE:  # Only a sign has to be extended.
        extends_sign = op.form["A"].startswith("s") and int(op.form["T"][1:]) > int(op.form["A"][1:])
        return instructions(gpu, integer=1, latency=step) if extends_sign else FREE
    if operation in (Operation.DIV, Operation.REM):
        return _division(op, gpu, words)
    if operation in (Operation.MUL, Operation.MAD):
        return _product(op, gpu, words)
    if operation in (Operation.ADD, Operation.SUB, Operation.NEG, Operation.SHL):
        is_literal_shift = operation is Operation.SHL and isinstance(op.instruction.operands[-1], Immediate)
        either = float(operation is not Operation.SHL or is_literal_shift)
        return instructions(gpu, integer=words - either, either=either, latency=step + words / 2)
    if operation is Operation.SCAN_BITS:
        return instructions(gpu, special=words, latency=gpu.special_latency)
    if op.effects.is_collective:
        return _collective(op, gpu)
    return instructions(gpu, integer=words, latency=step + 1)


def _move(op: Op, gpu: Constants) -> Cost:
    """Registers are only renamed, but a special one has to be read."""
    source = op.instruction.operands[-1]
    if not isinstance(source, Symbol) or not source.name.startswith("%"):
        return FREE
    if source.name.startswith("%n"):  # The sizes of the grid and the block are in constant memory.
        return Cost(issue=1)
    return Cost(issue=1, l1=source.name.startswith("%tid"), latency=gpu.shuffle_latency)


def _product(op: Op, gpu: Constants, words: int) -> Cost:
    """A product with a high half takes the pipe twice as long."""
    step, has_high_half = gpu.integer_latency, "wide" in op.form or op.form.get("HALF") == "hi"
    if words == 1:
        cost = instructions(gpu, multiplies=1 + has_high_half, latency=step * (1 + has_high_half / 2) + 0.5)
        return cost._replace(issue=1)
    if has_high_half:
        return instructions(gpu, multiplies=8, either=3, latency=8 * step)._replace(issue=8)
    return instructions(gpu, multiplies=4, either=0.5, latency=4 * step)._replace(issue=4)


def _collective(op: Op, gpu: Constants) -> Cost:
    if op.form.opcode == "match":  # It takes a round for each distinct value. This is for eight.
        return Cost(issue=1, l1=16, latency=4 * gpu.shuffle_latency)
    if op.form.opcode == "redux":
        return Cost(issue=2, l1=2, latency=2 * gpu.shuffle_latency)
    return instructions(gpu, integer=1, latency=gpu.predicate_latency)


def divides_by_register(op: Op) -> bool:
    is_division = op.effects.unit is ExecutionUnit.INTEGER and op.effects.operation in (Operation.DIV, Operation.REM)
    return is_division and not isinstance(op.instruction.operands[-1], Immediate)


def reciprocal(gpu: Constants) -> Cost:
    """Of an integer divisor. It goes through floating point, and then takes a step of Newton's method."""
    latency = 3 * gpu.special_latency + 4 * gpu.integer_latency
    return instructions(gpu, special=3, multiplies=2, either=3, latency=latency)


def _division(op: Op, gpu: Constants, words: int) -> Cost:
    """There is no integer divider. It multiplies by the divisor's reciprocal, and corrects the result."""
    step, signed = gpu.integer_latency, op.form["T"].startswith("s")
    if not divides_by_register(op):
        return instructions(gpu, multiplies=2 * words**2, integer=2 * words, latency=5 * step * words)
    latency = 2 * gpu.predicate_latency + (7 + 2 * signed) * step
    cost = instructions(gpu, multiplies=2, integer=3 + 3 * signed, either=3 + signed, latency=latency)
    # A 64-bit division first looks whether 32 bits will do.
    return cost.then(_test_for_slow_path(gpu)).then(instructions(gpu, either=3, latency=0)) if words == 2 else cost


def _test_for_slow_path(gpu: Constants) -> Cost:
    """A comparison and a branch, after which the lanes meet again."""
    return instructions(gpu, integer=1, control=3, latency=gpu.reconvergence_latency)._replace(ends_region=True)


def slow_path(op: Op, gpu: Constants) -> Cost:
    """What a call of the general routine adds. `slow_paths.py` says which operands need it."""
    call = 2 * (gpu.branch_latency + gpu.predicate_latency)
    if op.effects.unit is ExecutionUnit.INTEGER:
        return instructions(gpu, multiplies=24, integer=30, either=12, latency=call + 45 * gpu.integer_latency)
    if op.effects.operation is Operation.DIV:
        return instructions(gpu, integer=18, either=8, control=10, latency=4 * call + 10 * gpu.integer_latency)
    return instructions(gpu, integer=3, either=3, control=4, latency=2 * call)


def _float(op: Op, gpu: Constants) -> Cost:
    operation, is_half = op.effects.operation, "16" in op.form.get("T", "")
    if operation in BY_NEWTONS_METHOD:  # an approximation, and Newton steps
        steps = 5 if operation is Operation.DIV else 4
        if isinstance(op.instruction.operands[-1], Immediate):  # A literal's reciprocal is known.
            return instructions(gpu, f32=3, special=1, latency=3 * gpu.f32_latency).then(_test_for_slow_path(gpu))
        latency = gpu.special_latency + steps * gpu.f32_latency
        cost = instructions(gpu, f32=steps, special=1 + (operation is Operation.DIV), latency=latency)
        return cost.then(_test_for_slow_path(gpu))
    if op.effects.rounds_to and is_half:  # Half of these run at the rate of an integer multiplication.
        return instructions(gpu, f32=0.25, multiplies=0.75, latency=gpu.f16_latency)
    if op.effects.rounds_to:
        return instructions(gpu, f32=1, latency=gpu.f32_latency)
    if len(op.sources) == 1:
        return FREE  # `neg` and `abs` become modifiers of the next instruction's operand.
    return instructions(gpu, integer=1, latency=gpu.integer_latency + 1)


def _double(op: Op, gpu: Constants) -> Cost:
    if op.effects.operation in BY_NEWTONS_METHOD:
        return _double_by_newtons_method(op, gpu)
    if op.effects.operation in (Operation.MIN, Operation.MAX):  # a comparison, and a choice for each word
        return instructions(gpu, f64=1, integer=3, either=4, latency=gpu.predicate_latency + 3 * gpu.integer_latency)
    return FREE if len(op.sources) == 1 else instructions(gpu, f64=1, latency=gpu.f64_latency)


def _double_by_newtons_method(op: Op, gpu: Constants) -> Cost:
    steps = 8 if op.effects.operation in (Operation.DIV, Operation.SQRT) else 5
    latency = gpu.special_latency + steps * gpu.f64_latency
    cost = instructions(gpu, special=1, f64=steps, integer=1, either=steps / 2, latency=latency)
    return cost.then(_test_for_slow_path(gpu))


def _special(op: Op, gpu: Constants) -> Cost:
    operation, latency = op.effects.operation, gpu.special_latency
    if operation is Operation.CVT or op.form.opcode == "cvt":
        return _conversion(op, gpu)
    if operation in (Operation.SIN, Operation.COS):  # The argument is first turned into revolutions.
        return instructions(gpu, f32=1, special=1, latency=latency + gpu.f32_latency)
    if "ftz" in op.form or operation is Operation.TANH:
        return instructions(gpu, f32=operation is Operation.DIV, special=1, latency=latency)
    if op.form.get("T") == "f64":
        return _double_by_newtons_method(op, gpu)
    latency += gpu.predicate_latency + 2 * gpu.f32_latency  # Subnormals are scaled.
    return instructions(gpu, f32=2, integer=1, special=1, latency=latency)


def _conversion(op: Op, gpu: Constants) -> Cost:
    to, source = op.form.get("T", ""), op.form.get("A", "")
    if "64" in to + source or "WHOLE" in op.form or to == "bf16" or source in ("s8", "s16"):
        return instructions(gpu, special=1, latency=gpu.special_latency)
    if source == "f16":
        return instructions(gpu, multiplies=1, latency=gpu.integer_latency + 1)
    return instructions(gpu, integer=1 + (source in ("u8", "u16")), latency=gpu.integer_latency + 1)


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
        return Cost(issue=1)
    if effects.space == "const":
        return Cost(issue=0.5)  # Most are read in pairs.
    if effects.is_fence:
        reaches_l2 = effects.scope.name != "BLOCK"
        return Cost(issue=2, latency=3 * gpu.l2_latency if reaches_l2 else gpu.shared_latency, ends_region=True)
    if effects.waits_for in (Wait.COPIES, Wait.PHASE) or effects.awaits:
        return Cost(issue=1, latency=gpu.shared_latency * effects.uses_mbarrier, ends_region=True)
    if effects.space == "shared" and effects.rounds_to:  # a loop around a compare-and-swap
        return Cost(issue=12, ends_region=True)
    if not effects.touches_memory and effects.is_collective:
        return Cost(issue=1, l1=1, latency=gpu.shuffle_latency)
    return Cost(issue=1.2 if effects.space == "global" else 1)  # Now and then a pointer is loaded again.


def _control(op: Op, gpu: Constants) -> Cost:
    if op.effects.control is Control.NEXT and not op.effects.is_collective:
        return FREE
    # A barrier passes through the same pipe as shared memory.
    return Cost(issue=1, l1=0.5 * (op.effects.waits_for is Wait.BARRIER), ends_region=True)


_BY_UNIT = {
    ExecutionUnit.INTEGER: _integer,
    ExecutionUnit.FLOAT: _float,
    ExecutionUnit.DOUBLE: _double,
    ExecutionUnit.SPECIAL: _special,
    ExecutionUnit.TENSOR: _tensor,
    ExecutionUnit.LOAD_STORE: _load_store,
    ExecutionUnit.CONTROL: _control,
}
