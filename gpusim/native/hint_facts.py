"""Which instructions the screens for the hints must look at. Each set errs on the side of too many."""

from __future__ import annotations

from dataclasses import dataclass, field

from gpusim.analysis.hints.dropped import data_ops
from gpusim.analysis.hints.hinter import derived_slots
from gpusim.analysis.hints.not_finite import result_types, special_cases
from gpusim.analysis.hints.overflow import BIT_OPERATIONS, is_hash_factor, watched_arithmetic
from gpusim.analysis.pointers import LOADED
from gpusim.machine.decode import Op
from gpusim.machine.program import Program, Routine
from gpusim.native.code import I32
from gpusim.native.facts import varying_by_block
from gpusim.native.interface import Settings
from gpusim.native.plan import constant_operand
from gpusim.numerics.formats import DType
from gpusim.ptx.effects import Control, ExecutionUnit, Operation

_SCRATCH = ("shared", "local", "param", "generic")


@dataclass
class HintFacts:
    overflowing: set[Op] = field(default_factory=set)
    """The arithmetic that could lead to a hint if it wrapped around."""
    floats: dict[Op, DType] = field(default_factory=dict)
    """The stores that could hold an infinity or a NaN of the kernel's own making, with their types."""
    signed_guards: set[Op] = field(default_factory=set)
    signed_sources: set[tuple[Op, int]] = field(default_factory=set)
    """What can make one block move its data differently from another. These are hashed into the block's signature."""
    has_signatures: bool = False


def hint_facts(program: Program, settings: Settings) -> HintFacts:
    facts = HintFacts()
    if settings.hints:
        facts.overflowing = _telling_overflows(program, settings.signed_outputs)
        facts.floats = _stores_of_results(program)
        if data_ops(program):
            _add_signatures(facts, program.entry)
    if settings.faulting and settings.check:  # A fault's report says whether an index had overflowed.
        facts.overflowing = set(watched_arithmetic(program))
    return facts


def _reaching(program: Program, uses: dict[Routine, set[int]]) -> set[Op]:
    """The instructions whose results can reach certain registers as numbers, also through shared and local memory."""
    reaching: set[Op] = set()
    through_memory, known = False, -1
    while known != len(reaching):
        known = len(reaching)
        for routine, slots in uses.items():
            for op in reversed(routine.ops):
                effects = op.effects
                if not slots.isdisjoint(op.targets) and not _gives_no_number(routine, op):
                    reaching.add(op)
                    through_memory |= bool(effects.loads_from) and effects.space in _SCRATCH
                    slots.update(slot for slot, _ in op.sources if not effects.touches_memory)
                if through_memory and effects.stores_to and effects.space in _SCRATCH:
                    reaching.add(op)
                    slots.update(op.sources[index].slot for index in op.sources_of(effects.stored))
    return reaching


def _gives_no_number(routine: Routine, op: Op) -> bool:
    """Whether its result is a pattern of bits or a float, so that an integer's overflow does not carry on into it."""
    effects = op.effects
    if effects.operation is Operation.AND and effects.is_pure:  # With all ones, it does nothing.
        return any(constant_operand(routine, op, index) not in (None, 2**32 - 1) for index in (0, 1))
    is_float = effects.rounds_to is not None and effects.rounds_to.width > 16 and effects.is_pure
    return (effects.operation in BIT_OPERATIONS and effects.is_pure) or (is_float and op.form.dtype.kind == "f")


def _stores_through(routine: Routine, names: frozenset[str]) -> set[Op]:
    """The stores to global memory whose address may come from certain parameters and variables."""
    stores = {op for op in routine.ops if op.effects.stores_to and op.effects.space in ("global", "generic")}
    if LOADED in names:
        return stores
    symbols = {slot for symbol, (slot, _) in routine.symbols.items() if symbol.name in names}
    pointers = symbols | derived_slots(routine.ops, lambda op: any(slot in symbols for slot, _ in op.sources))
    return {op for op in stores if any(op.sources[index].slot in pointers for index in op.address_sources)}


def _telling_overflows(program: Program, signed_outputs: frozenset[str]) -> set[Op]:
    """The arithmetic whose overflow could give a hint, by the rules of `Overflow._check_use`.

    Shifts and hashes wrap on purpose, so they count only if their result is converted to a float.
    """
    converted: dict[Routine, set[int]] = {routine: set() for routine in program.routines.values()}
    used: dict[Routine, set[int]] = {routine: set() for routine in converted}
    unmeant = set()
    for routine in converted:
        signed_stores = _stores_through(routine, signed_outputs)
        types = list(routine.function.registers.values())
        for op in routine.ops:
            effects, signed = op.effects, {slot for slot, dtype in op.sources if dtype == I32}
            widens = effects.is_pure and any(slot >= len(types) or types[slot].endswith("64") for slot in op.targets)
            if effects.unit is ExecutionUnit.SPECIAL:
                converted[routine] |= signed
            elif widens or effects.operation in (Operation.DIV, Operation.REM):
                used[routine] |= signed
            if op in signed_stores:
                used[routine].update(op.sources[index].slot for index in op.sources_of(effects.stored))
            constants = [constant_operand(routine, op, index) or 0 for index in range(len(op.sources))]
            is_hash = any(is_hash_factor((constant + 2**31) % 2**32 - 2**31) for constant in constants)
            if not is_hash and effects.operation is not Operation.SHL:
                unmeant.add(op)
    return watched_arithmetic(program).keys() & (_reaching(program, converted) | (_reaching(program, used) & unmeant))


def _stores_of_results(program: Program) -> dict[Op, DType]:
    """The stores that may hold a floating-point result of the kernel's, each with its type."""
    if not (types := result_types(program)):
        return {}
    special = special_cases(program)

    def is_source(op: Op) -> bool:
        return op in types or op in special or (bool(op.effects.loads_from) and op.effects.space in _SCRATCH)

    stores = {}
    for routine in program.routines.values():
        results = derived_slots(routine.ops, is_source)
        for op in routine.ops:
            stored = [op.sources[index].slot for index in op.sources_of(op.effects.stored)]
            if op.effects.stores_to and (op in types or not results.isdisjoint(stored)):
                stores[op] = types.get(op, op.sources[-1].dtype)
    return stores


def _add_signatures(facts: HintFacts, kernel: Routine) -> None:
    """Whatever does not depend on the block's index is the same in all blocks that have branched alike so far."""
    varying = varying_by_block(kernel)
    facts.has_signatures = True
    for op in kernel.ops:
        if op.guard in varying:
            facts.signed_guards.add(op)
        steering = op.address_sources if op.effects.space not in ("global", "const", "param") else []
        if op.effects.operation is Operation.SHUFFLE or op.effects.control is Control.SWITCH:
            steering = [index for index, role in enumerate(op.roles) if role != "a"]
        facts.signed_sources.update((op, index) for index in steering if op.sources[index].slot in varying)
