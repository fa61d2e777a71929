"""What the assembler does to a whole function: it hoists, unrolls, and turns short branches into predication."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from gpusim.analysis.occupancy import Occupancy
from gpusim.analysis.registers import FULL_OCCUPANCY_REGISTERS, registers_in_use
from gpusim.analysis.requests import merged_into
from gpusim.machine.decode import Op
from gpusim.machine.program import Program, Routine
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control, Wait
from gpusim.timing.caches import LINE_BYTES
from gpusim.timing.constants import Constants
from gpusim.timing.costs import FREE, UNITS, Cost, cost_of, slow_path
from gpusim.timing.indirection import differing_between_lanes
from gpusim.timing.loops import Loop, loops_of
from gpusim.timing.peephole import Peephole, is_masked_load
from gpusim.timing.slow_paths import WITH_SLOW_PATH

_UNROLL = 4
"""How many trips of a loop are unrolled into one."""
_MOST_UNROLLED_PTX_INSTRUCTIONS = 250
"""The compiler unrolls a loop only as far as the result stays within this."""
_LONGEST_UNROLLED_BODY = 26
"""The assembler unrolls only loops of at most so many machine instructions."""
_LONGEST_PREDICATED_ARM = 7
"""A branch over at most so many machine instructions becomes predication."""
_MOST_ARITHMETIC_REGISTERS = 10
_LEAST_LOAD_REGISTERS, _USED_FOR_LOADS = 7, 0.3
"""In a loop, the assembler finds some registers for loads where PTX seems to leave none, and uses some free ones."""
_SCRATCH_REGISTERS, _LEAST_LOAD_REGISTERS_OUTSIDE_LOOPS = 4, 16
_RECONVERGING_INSTRUCTIONS = 2.5


@dataclass
class Assembly:
    """The model's guess at a program's machine code."""

    costs: dict[Op, Cost]
    predicated: dict[Op, Array] = field(default_factory=dict)
    """For a branch that becomes predication, what the warps that take it still pay, by unit."""
    slow_paths: dict[Op, Cost] = field(default_factory=dict)
    """For a division or a root, what the warps pay that take its slow path."""
    unrolled: dict[Op, int] = field(default_factory=dict)
    """For the branch that closes an unrolled loop, how many trips share it."""
    merged_into: dict[Op, Op] = field(default_factory=dict)
    """For an access that becomes part of a wider one, the instruction that makes the wide access."""
    load_registers: dict[Op, int] = field(default_factory=dict)
    """How many registers can be waiting for global memory at an instruction."""
    spilled_to_l2: float = 0
    """For each instruction that is issued, the cycles that spills take of the SM's port to L2."""


def assemble(program: Program, is_optimised: bool, occupancy: Occupancy, gpu: Constants) -> Assembly:
    """The cost of each instruction, after the assembler's optimisations. A debug build gets none of them.

    If no compiler has optimised the code, as with a Python kernel, its loops are first unrolled as NVIDIA's would.
    """
    assembly = Assembly({op: cost_of(op, gpu) for op in program.ops})
    assembly.slow_paths = {op: slow_path(op, gpu) for op in program.ops if op.effects.operation in WITH_SLOW_PATH}
    if program.entry.function.debug:
        return assembly
    assembly.merged_into = merged_into(program)
    for routine in program.routines.values():
        Peephole(assembly.costs, routine, gpu).apply(loops_of(program))
    assembly.costs |= dict.fromkeys(assembly.merged_into, FREE)
    for loop in loops_of(program):
        assembly.costs |= dict.fromkeys(loop.invariant_ops, FREE)
    for routine in program.routines.values():
        _predicate(assembly, routine)
        _reconverge(assembly, routine, loops_of(program), gpu)
    for loop in loops_of(program):
        if not is_optimised and loop.test:
            _optimise_as_compiler(assembly, loop)
        if _may_unroll(loop) and _is_straight(assembly, loop) and _length(assembly, loop) <= _LONGEST_UNROLLED_BODY:
            if not (is_optimised and any(map(is_masked_load, loop.body))):  # Each of those works out its own address.
                _amortise_counters(assembly, loop)
            _unroll(assembly, loop, _UNROLL)
    if is_optimised and not occupancy.is_estimate:
        _budget_load_registers(assembly, program, max(occupancy.registers, FULL_OCCUPANCY_REGISTERS))
    else:
        assembly.load_registers = {op: FULL_OCCUPANCY_REGISTERS // 2 for loop in loops_of(program) for op in loop.body}
    stored, loaded = occupancy.spill_bytes
    if stored or loaded:
        _spill(assembly, stored / 4, loaded / 4, gpu)
    return assembly


def _budget_load_registers(assembly: Assembly, program: Program, registers: int) -> None:
    """A loop's loads get the registers that are neither live at its head nor needed for its arithmetic."""
    in_use = {routine: registers_in_use(routine) for routine in program.routines.values()}
    for routine, live in in_use.items():
        for op in routine.ops:
            free = registers - live[op.index] - _SCRATCH_REGISTERS
            assembly.load_registers[op] = max(free, _LEAST_LOAD_REGISTERS_OUTSIDE_LOOPS)
    for loop in loops_of(program):
        costs = [(op, assembly.costs[op].issue) for op in loop.body]
        loads = sum(issue for op, issue in costs if op.effects.loads_from)
        for_arithmetic = min(sum(issue for _, issue in costs) / max(loads, 1), _MOST_ARITHMETIC_REGISTERS)
        free = registers - in_use[loop.routine][loop.head] - round(for_arithmetic)
        if not loop.has_inner_loop and any(op.effects.waits_for is Wait.BARRIER for op in loop.body):
            free = max(free, 0)  # While a tile is loaded, the registers for working on it are idle.
        for_loads = round(_LEAST_LOAD_REGISTERS + _USED_FOR_LOADS * max(free, -_LEAST_LOAD_REGISTERS))
        assembly.load_registers |= dict.fromkeys(loop.body, for_loads)


def _spill(assembly: Assembly, stores: float, loads: float, gpu: Constants) -> None:
    """Add the cost of spilled registers. The assembler does not say where, so each instruction bears an equal part."""
    paying = {op: cost for op, cost in assembly.costs.items() if cost.issue}
    part = (stores + loads) / len(paying)
    assembly.costs |= {op: cost._replace(issue=cost.issue + part, l1=cost.l1 + part) for op, cost in paying.items()}
    # L1 writes through, so each store also sends a whole line to L2.
    lines = stores / sum(assembly.costs[op].issue for op in paying)
    assembly.spilled_to_l2 = lines * LINE_BYTES / gpu.sm_write_bytes_per_cycle


def _predicate(assembly: Assembly, routine: Routine) -> None:
    """Turn short forward branches into predication. Going backwards handles inner branches before outer ones."""
    costs = assembly.costs
    for branch in reversed(routine.ops):
        if branch.effects.control is Control.BRANCH and branch.branch_targets[0] > branch.index:
            arm = [_predicated_off(op, costs[op]) for op in routine.ops[branch.index + 1 : branch.branch_targets[0]]]
            if not any(cost.ends_region for cost in arm) and sum(cost.issue for cost in arm) <= _LONGEST_PREDICATED_ARM:
                costs[branch] = FREE
                assembly.predicated[branch] = np.array([cost[:UNITS] for cost in (FREE, *arm)]).sum(axis=0)


def _predicated_off(op: Op, cost: Cost) -> Cost:
    """An access to shared memory takes its turn in L1 even if no lane is active."""
    return cost._replace(l1=1) if op.effects.space == "shared" and cost.issue else cost


def _reconverge(assembly: Assembly, routine: Routine, loops: list[Loop], gpu: Constants) -> None:
    """More instructions make the lanes meet again, after a branch that they might take differently."""
    differing, loop_ends = differing_between_lanes(routine), {op for loop in loops for op in loop.exits}
    meeting = Cost(issue=_RECONVERGING_INSTRUCTIONS, latency=gpu.reconvergence_latency)
    for op in routine.ops:
        if op.effects.control is Control.BRANCH and op.guard in differing and op not in assembly.predicated:
            target = op.branch_targets[0]
            if op not in loop_ends and op.index < target < len(routine.ops) - 1:
                assembly.costs[op] = assembly.costs[op].then(meeting)


def _optimise_as_compiler(assembly: Assembly, loop: Loop) -> None:
    """Strength reduction and unrolling. The compiler unrolls no loop that has a collective."""
    _amortise_counters(assembly, loop)
    if _is_straight(assembly, loop) and not any(op.effects.is_collective for op in loop.body):
        fitting = [
            times for times in (_UNROLL, _UNROLL // 2) if times * len(loop.body) <= _MOST_UNROLLED_PTX_INSTRUCTIONS
        ]
        if fitting:
            _unroll(assembly, loop, fitting[0])


def _may_unroll(loop: Loop) -> bool:
    """The assembler unrolls only a loop that counts in constant steps, and does not say `#pragma unroll 1`."""
    function = loop.routine.function
    return loop.has_constant_step and not any(function.labels.get(name) == loop.head for name in function.rolled_loops)


def _body_costs(assembly: Assembly, loop: Loop) -> list[Cost]:
    return [assembly.costs[op] for op in loop.body if op not in (loop.exits[0], loop.latch)]


def _is_straight(assembly: Assembly, loop: Loop) -> bool:
    """Whether the body is straight-line code, with no branch or wait but the loop's own."""
    return not any(cost.ends_region for cost in _body_costs(assembly, loop))


def _length(assembly: Assembly, loop: Loop) -> float:
    """The body's machine instructions, as unrolled so far."""
    return sum(cost.issue for cost in _body_costs(assembly, loop)) * assembly.unrolled.get(loop.latch, 1)


def _unroll(assembly: Assembly, loop: Loop, times: int) -> None:
    assembly.unrolled[loop.latch] = times * assembly.unrolled.get(loop.latch, 1)
    if loop.exits[0] is not loop.latch:  # A test at the top of the loop moves to its end.
        assembly.costs[loop.exits[0]] = FREE


def _amortise_counters(assembly: Assembly, loop: Loop) -> None:
    """In an unrolled loop, counters are stepped and tested once for several trips, so each trip pays a part."""
    for op in loop.body:
        if op in (loop.latch, loop.test) or loop.induction_slots.intersection(op.targets):
            cost = assembly.costs[op]
            assembly.costs[op] = cost._replace(**{name: getattr(cost, name) / _UNROLL for name in Cost._fields[:-1]})
