"""What the assembler does to a whole function: it hoists, unrolls, and turns short branches into predication."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from gpusim.analysis.requests import merged_into
from gpusim.machine.decode import Op
from gpusim.machine.program import Program, Routine
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control, ExecutionUnit, Operation
from gpusim.timing.caches import LINE_BYTES
from gpusim.timing.constants import Constants
from gpusim.timing.costs import FREE, UNITS, Cost, cost_of
from gpusim.timing.loops import Loop, loops_of

UNROLL = 4
_LONGEST_UNROLLED_BODY = 26
_LONGEST_PREDICATED_ARM = 7
"""In machine instructions."""
_THREE_OPERANDS = ((Operation.ADD, Operation.SUB), (Operation.AND, Operation.OR, Operation.XOR))


@dataclass
class Assembly:
    """The model's guess at a program's machine code."""

    costs: dict[Op, Cost]
    predicated: dict[Op, Array] = field(default_factory=dict)
    """For a branch that becomes predication, what the warps that take it still pay, by unit."""
    unrolled: set[Op] = field(default_factory=set)
    """The branches of unrolled loops. Only one in `UNROLL` of them is left."""
    merged_into: dict[Op, Op] = field(default_factory=dict)
    spilled_to_l2: float = 0
    """For each instruction that is issued, the cycles that spills take of the SM's port to L2."""


def assemble(program: Program, spill_bytes: tuple[int, int], gpu: Constants) -> Assembly:
    """`spill_bytes` is what the real assembler reports: its stores, and its loads."""
    assembly = Assembly({op: cost_of(op, gpu) for op in program.ops})
    if program.entry.function.debug:
        return assembly
    assembly.merged_into = merged_into(program)
    assembly.costs |= dict.fromkeys(assembly.merged_into, FREE)
    for loop in loops_of(program):
        assembly.costs |= dict.fromkeys(loop.invariant_ops, FREE)
    for routine in program.routines.values():
        _fuse_triples(assembly, routine)
        _predicate(assembly, routine)
    for loop in loops_of(program):
        if _is_unrolled(assembly, loop):
            _unroll(assembly, loop)
    if any(spill_bytes):
        _spill(assembly, spill_bytes[0] / 4, spill_bytes[1] / 4, gpu)
    return assembly


def _spill(assembly: Assembly, stores: float, loads: float, gpu: Constants) -> None:
    """The assembler does not say where it spills, so every instruction bears an equal part."""
    paying = {op: cost for op, cost in assembly.costs.items() if cost.issue}
    part = (stores + loads) / len(paying)
    assembly.costs |= {op: cost._replace(issue=cost.issue + part, l1=cost.l1 + part) for op, cost in paying.items()}
    # L1 writes through, so each store also sends a whole line to L2.
    lines = stores / sum(assembly.costs[op].issue for op in paying)
    assembly.spilled_to_l2 = lines * LINE_BYTES / gpu.sm_write_bytes_per_cycle


def _fuse_triples(assembly: Assembly, routine: Routine) -> None:
    """One machine instruction adds three integers, and one computes any bitwise function of three."""
    readers = defaultdict(list)
    for op in routine.ops:
        for slot, _ in op.sources:
            readers[slot].append(op)
    fused = set()
    for op in routine.ops:
        if op in fused or not (family := _family(op)) or len(readers[op.targets[0]]) != 1:
            continue
        [reader] = readers[op.targets[0]]
        is_straight = not any(between.reschedules for between in routine.ops[op.index : reader.index])
        if _family(reader) == family and reader not in fused and op.index < reader.index and is_straight:
            assembly.costs[op] = FREE
            fused.add(reader)


def _family(op: Op) -> tuple[Operation, ...]:
    is_integer = op.effects.unit is ExecutionUnit.INTEGER and op.effects.is_pure
    return next((family for family in _THREE_OPERANDS if is_integer and op.effects.operation in family), ())


def _predicate(assembly: Assembly, routine: Routine) -> None:
    """Backwards, so that inner branches are gone before those around them are looked at."""
    costs = assembly.costs
    for branch in reversed(routine.ops):
        if branch.effects.control is Control.BRANCH and branch.branch_targets[0] > branch.index:
            arm = [costs[op] for op in routine.ops[branch.index + 1 : branch.branch_targets[0]]]
            if not any(cost.ends_region for cost in arm) and sum(cost.issue for cost in arm) <= _LONGEST_PREDICATED_ARM:
                costs[branch] = FREE
                assembly.predicated[branch] = np.array([cost[:UNITS] for cost in (FREE, *arm)]).sum(axis=0)


def _is_unrolled(assembly: Assembly, loop: Loop) -> bool:
    """A short, straight loop that counts in constant steps is, unless it says `#pragma unroll 1`."""
    function = loop.routine.function
    if not loop.has_constant_step or any(function.labels.get(label) == loop.head for label in function.rolled_loops):
        return False
    costs = [assembly.costs[op] for op in loop.body if op is not loop.exits[0] and loop.head not in op.branch_targets]
    is_short = sum(cost.issue for cost in costs) <= _LONGEST_UNROLLED_BODY
    return is_short and not any(cost.ends_region for cost in costs)


def _unroll(assembly: Assembly, loop: Loop) -> None:
    """The counters are stepped and tested once for several trips, and an address is a base plus a constant."""
    for op in loop.body:
        if op.effects.control is Control.BRANCH and op not in assembly.predicated:
            assembly.unrolled.add(op)
        if op in assembly.unrolled or op is loop.test or loop.induction_slots.intersection(op.targets):
            cost = assembly.costs[op]
            assembly.costs[op] = cost._replace(**{name: getattr(cost, name) / UNROLL for name in Cost._fields[:-1]})
