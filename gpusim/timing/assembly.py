"""What the assembler does to a whole function: it hoists, unrolls, and turns short branches into predication."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from gpusim.analysis.occupancy import Occupancy
from gpusim.analysis.registers import FULL_OCCUPANCY_REGISTERS, registers_in_use
from gpusim.analysis.requests import merged_into
from gpusim.machine.decode import Op
from gpusim.machine.program import Program, Routine
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control, ExecutionUnit, Operation
from gpusim.timing.caches import LINE_BYTES
from gpusim.timing.constants import Constants
from gpusim.timing.costs import FREE, UNITS, Cost, cost_of
from gpusim.timing.loops import Loop, loops_of

_UNROLL = 4
"""How many trips of a loop are unrolled into one."""
_MOST_UNROLLED_PTX_INSTRUCTIONS = 250
"""The compiler unrolls a loop only as far as the result stays within this."""
_LONGEST_UNROLLED_BODY = 26
"""The assembler unrolls only loops of at most so many machine instructions."""
_LONGEST_PREDICATED_ARM = 7
"""A branch over at most so many machine instructions becomes predication."""
_MOST_ARITHMETIC_REGISTERS, _LEAST_LOAD_REGISTERS = 10, 4
_THREE_OPERANDS = ((Operation.ADD, Operation.SUB), (Operation.AND, Operation.OR, Operation.XOR))


@dataclass
class Assembly:
    """The model's guess at a program's machine code."""

    costs: dict[Op, Cost]
    predicated: dict[Op, Array] = field(default_factory=dict)
    """For a branch that becomes predication, what the warps that take it still pay, by unit."""
    unrolled: dict[Op, int] = field(default_factory=dict)
    """For the branch that closes an unrolled loop, how many trips share it."""
    merged_into: dict[Op, Op] = field(default_factory=dict)
    """For an access that becomes part of a wider one, the instruction that makes the wide access."""
    load_registers: dict[Op, int] = field(default_factory=dict)
    """How many registers can be waiting for global memory at an instruction in a loop."""
    spilled_to_l2: float = 0
    """For each instruction that is issued, the cycles that spills take of the SM's port to L2."""


def assemble(program: Program, is_optimised: bool, occupancy: Occupancy, gpu: Constants) -> Assembly:
    """The cost of each instruction, after the assembler's optimisations. A debug build gets none of them.

    If no compiler has optimised the code, as with a Python kernel, its loops are first unrolled as NVIDIA's would.
    """
    assembly = Assembly({op: cost_of(op, gpu) for op in program.ops})
    if program.entry.function.debug:
        return assembly
    assembly.merged_into = merged_into(program)
    assembly.costs |= dict.fromkeys(assembly.merged_into, FREE)
    for loop in loops_of(program):
        assembly.costs |= dict.fromkeys(loop.invariant_ops, FREE)
    for routine in program.routines.values():
        _fuse_three_operand_ops(assembly, routine)
        _predicate(assembly, routine)
    for loop in loops_of(program):
        if not is_optimised and loop.test:
            _optimise_as_compiler(assembly, loop)
        if _may_unroll(loop) and _is_straight(assembly, loop) and _length(assembly, loop) <= _LONGEST_UNROLLED_BODY:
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
    for loop in loops_of(program):
        costs = [(op, assembly.costs[op].issue) for op in loop.body]
        loads = sum(issue for op, issue in costs if op.effects.loads_from)
        for_arithmetic = min(sum(issue for _, issue in costs) / max(loads, 1), _MOST_ARITHMETIC_REGISTERS)
        free = registers - in_use[loop.routine][loop.head] - round(for_arithmetic)
        assembly.load_registers |= dict.fromkeys(loop.body, max(free, _LEAST_LOAD_REGISTERS))


def _spill(assembly: Assembly, stores: float, loads: float, gpu: Constants) -> None:
    """Add the cost of spilled registers. The assembler does not say where, so each instruction bears an equal part."""
    paying = {op: cost for op, cost in assembly.costs.items() if cost.issue}
    part = (stores + loads) / len(paying)
    assembly.costs |= {op: cost._replace(issue=cost.issue + part, l1=cost.l1 + part) for op, cost in paying.items()}
    # L1 writes through, so each store also sends a whole line to L2.
    lines = stores / sum(assembly.costs[op].issue for op in paying)
    assembly.spilled_to_l2 = lines * LINE_BYTES / gpu.sm_write_bytes_per_cycle


def _fuse_three_operand_ops(assembly: Assembly, routine: Routine) -> None:
    """One machine instruction adds three integers, and one computes any bitwise function of three."""
    readers = defaultdict(list)
    for op in routine.ops:
        for slot, _ in op.sources:
            readers[slot].append(op)
    fused = set()
    for op in routine.ops:
        if op in fused or not (family := _three_operand_family(op)) or len(readers[op.targets[0]]) != 1:
            continue
        [reader] = readers[op.targets[0]]
        is_straight = not any(between.reschedules for between in routine.ops[op.index : reader.index])
        if _three_operand_family(reader) == family and reader not in fused and op.index < reader.index and is_straight:
            assembly.costs[op] = FREE
            fused.add(reader)


def _three_operand_family(op: Op) -> tuple[Operation, ...]:
    is_integer = op.effects.unit is ExecutionUnit.INTEGER and op.effects.is_pure
    return next((family for family in _THREE_OPERANDS if is_integer and op.effects.operation in family), ())


def _predicate(assembly: Assembly, routine: Routine) -> None:
    """Turn short forward branches into predication. Going backwards handles inner branches before outer ones."""
    costs = assembly.costs
    for branch in reversed(routine.ops):
        if branch.effects.control is Control.BRANCH and branch.branch_targets[0] > branch.index:
            arm = [costs[op] for op in routine.ops[branch.index + 1 : branch.branch_targets[0]]]
            if not any(cost.ends_region for cost in arm) and sum(cost.issue for cost in arm) <= _LONGEST_PREDICATED_ARM:
                costs[branch] = FREE
                assembly.predicated[branch] = np.array([cost[:UNITS] for cost in (FREE, *arm)]).sum(axis=0)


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
