"""What the assembler does to a whole function: it hoists, unrolls, and turns short branches into predication."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from gpusim.analysis.requests import merged_into
from gpusim.machine.decode import Op
from gpusim.machine.program import Program, Routine
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control
from gpusim.ptx.ir import Immediate
from gpusim.timing.constants import Constants
from gpusim.timing.costs import FREE, UNITS, Cost, cost_of
from gpusim.timing.loops import Loop, loops_of

UNROLL = 4
_LONGEST_UNROLLED_BODY = 26
_LONGEST_PREDICATED_ARM = 7
"""In machine instructions."""


@dataclass
class Assembly:
    """The model's guess at a program's machine code."""

    costs: dict[Op, Cost]
    predicated: dict[Op, Array] = field(default_factory=dict)
    """For a branch that becomes predication, what the warps that take it still pay, by unit."""
    unrolled: set[Op] = field(default_factory=set)
    """The branches of unrolled loops. Only one in `UNROLL` of them is left."""
    merged_into: dict[Op, Op] = field(default_factory=dict)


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
        _predicate(assembly, routine)
    for loop in loops_of(program):
        if _is_unrolled(assembly, loop):
            _unroll(assembly, loop)
    if any(spill_bytes):
        _spill(assembly, sum(spill_bytes) / 4)
    return assembly


def _spill(assembly: Assembly, accesses: float) -> None:
    """The assembler does not say where it spills, so every instruction bears an equal part."""
    paying = {op: cost for op, cost in assembly.costs.items() if cost.issue}
    part = accesses / len(paying)
    assembly.costs |= {op: cost._replace(issue=cost.issue + part, l1=cost.l1 + part) for op, cost in paying.items()}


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
    if not loop.test or any(function.labels.get(label) == loop.head for label in function.rolled_loops):
        return False
    compared = {slot for slot, _ in loop.test.sources}
    steps = [op.instruction.operands[-1] for op in loop.body if compared.intersection(op.targets)]
    costs = [assembly.costs[op] for op in loop.body if op is not loop.exits[0] and loop.head not in op.branch_targets]
    is_short = sum(cost.issue for cost in costs) <= _LONGEST_UNROLLED_BODY
    return is_short and not any(cost.ends_region for cost in costs) and all(isinstance(x, Immediate) for x in steps)


def _unroll(assembly: Assembly, loop: Loop) -> None:
    """The counters are stepped and tested once for several trips, and an address is a base plus a constant."""
    for op in loop.body:
        if op.effects.control is Control.BRANCH and op not in assembly.predicated:
            assembly.unrolled.add(op)
        if op in assembly.unrolled or op is loop.test or loop.induction_slots.intersection(op.targets):
            cost = assembly.costs[op]
            assembly.costs[op] = cost._replace(**{name: getattr(cost, name) / UNROLL for name in Cost._fields[:-1]})
