"""What can be read off a kernel's text, to spare native code some work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from gpusim.analysis.caching import once_per_program
from gpusim.analysis.hints.hinter import derived_slots
from gpusim.machine.decode import Op
from gpusim.machine.instructions import async_copy, atomic, compare, convert, floating, movement
from gpusim.machine.program import Program, Routine
from gpusim.native.plan import constant_operand
from gpusim.numerics.formats import F32, F64
from gpusim.ptx.effects import Control, Operation

_WIDEST_GRANULE = 16
_NAN_IN_NAN_OUT = (floating.add, floating.sub, floating.mul, floating.fma, floating.div, floating.rcp, floating.sqrt)
_IGNORING_PAYLOADS = (compare.setp, convert.floating_to_integer, floating.approximate, floating.approximate_div)


def access_size(op: Op) -> int:
    """Of a load, a store or an atomic."""
    items = len(op.sources_of("b")) if op.function is movement.st else max(len(op.targets), 1)
    return op.form.dtype.itemsize * items


def definition_of(op: Op) -> Callable[..., object]:
    return getattr(op.function, "func", op.function)


class RoutineFacts:
    def __init__(self, program: Program, routine: Routine) -> None:
        self.is_kernel = routine is program.entry
        self.shared: dict[int, tuple[int, int | None]] = {}
        """For the slot of a shared array's symbol: the array's address, and its size unless the launch sets that."""
        for symbol, (slot, _) in routine.symbols.items():
            key = (routine.function.name if symbol.name in routine.variables else "", symbol.name)
            if variable := program.shared.get(key):
                self.shared[slot] = program.shared_addresses[key], None if variable.extern else variable.nbytes
        self.shared_array_of = self._shared_arrays(routine)
        """For the accesses that can only be meant for one shared array, that array."""
        self.parameter_of = self._parameters(program, routine) if self.is_kernel else {}
        """For the loads of the kernel's parameters, where their bytes lie among those of all."""
        self.showing_nans = _showing_nans(routine)
        self.maybe_unassigned = _maybe_unassigned(routine)

    def _shared_arrays(self, routine: Routine) -> dict[Op, tuple[int, int | None]]:
        arrays: dict[Op, set[tuple[int, int | None]]] = {}
        accesses = [op for op in routine.ops if op.effects.space == "shared" and len(op.address_sources) == 1]
        for array in set(self.shared.values()):
            symbols = {slot for slot, named in self.shared.items() if named == array}
            pointers = _computed_from(routine, symbols)
            for op in accesses:
                if op.sources[op.address_sources[0]].slot in pointers:
                    arrays.setdefault(op, set()).add(array)
        return {op: found.pop() for op, found in arrays.items() if len(found) == 1}

    def _parameters(self, program: Program, routine: Routine) -> dict[Op, int]:
        starts = {param.name: (at, param) for param, at in zip(routine.function.params, program.parameter_offsets)}
        symbols = {slot: symbol for symbol, (slot, _) in routine.symbols.items() if symbol.name in starts}
        found = {}
        for op in routine.ops:
            if op.function is movement.ld and op.effects.space == "param" and op.sources[0].slot in symbols:
                symbol, size = symbols[op.sources[0].slot], access_size(op)
                (start, param), offset = starts[symbol.name], symbol.offset + displacement(op)
                if 0 <= offset <= param.nbytes - size and offset % size == 0:
                    found[op] = start + offset
        return found


class Facts:
    def __init__(self, program: Program) -> None:
        self.routines = {routine: RoutineFacts(program, routine) for routine in program.routines.values()}
        ops = list(program.ops)
        self.syncs_warps = any(op.effects.orders_warp for op in ops)
        self.syncs_blocks = any(op.effects.control is Control.SYNCHRONISE for op in ops)
        self.scratch_granule = _granule(program, ("generic", "shared", "local", "param"))
        self.global_granule = _granule(program, ("generic", "global"))
        """The bytes that one cell stands for: no store is smaller."""
        self.loops_on_data = len(program.routines) > 1 or _loops_on_data(program.entry)
        """Whether something in memory may decide when a loop ends."""
        self.flag_stores = _flag_stores(program)
        """Global stores that all store one constant, as in `*changed = 1`. They do not race with each other."""


facts_of = once_per_program(Facts)


def displacement(op: Op) -> int:
    return next(shape.displacement for shape in op.shapes or () if shape.displacement is not None)


def _computed_from(routine: Routine, slots: set[int]) -> set[int]:
    def is_source(op: Op) -> bool:
        return op.effects.is_pure and any(slot in slots for slot, _ in op.sources)

    return slots | derived_slots(routine.ops, is_source)


def varying_by_block(routine: Routine) -> set[int]:
    """The slots whose values may depend on which block a thread is in, other than through branches and memory."""
    families = ("%ctaid", "%clusterid", "%smid")
    indices = {slot for symbol, (slot, _) in routine.symbols.items() if symbol.name.startswith(families)}
    return _computed_from(routine, indices)


def _loops_on_data(kernel: Routine) -> bool:
    data = derived_slots(kernel.ops, lambda op: bool(op.effects.loads_from) and op.effects.space != "param")
    loops = [range(target, edge.index + 1) for edge in kernel.ops for target in edge.branch_targets]
    return any(kernel.ops[index].guard in data for loop in loops for index in loop)


def _flag_stores(program: Program) -> set[Op]:
    """The cells count them as atomics, so there must be no real ones. If constants differ, the last is taken."""
    if any(op.effects.is_strong and op.effects.space != "shared" for op in program.ops):
        return set()
    constants: dict[Op, tuple[int, int]] = {}
    for routine in program.routines.values():
        writers = Counter(slot for op in routine.ops for slot in op.targets)
        moves = {op.targets[0]: op for op in routine.ops if definition_of(op) is movement.mov and op.guard is None}
        for op in routine.ops:
            if op.function is movement.st and op.effects.space == "global" and len(op.sources_of("b")) == 1:
                slot = op.sources[1].slot
                is_moved = slot in moves and writers[slot] == 1 and slot not in routine.unset
                value = constant_operand(routine, moves[slot], 0) if is_moved else constant_operand(routine, op, 1)
                constants |= {} if value is None else {op: (value, access_size(op))}
    return {op for op, constant in constants.items() if constant == [*constants.values()][-1]}


def _granule(program: Program, spaces: Iterable[str]) -> int:
    sizes = [_WIDEST_GRANULE]
    for routine in program.routines.values():
        for op in routine.ops:
            if not op.effects.stores_to or op.effects.space not in spaces:
                continue
            if op.function in (movement.st, atomic.atom):
                sizes.append(access_size(op))
            elif op.function in (async_copy.cp_async, async_copy.cp_async_with_policy):
                sizes.append(constant_operand(routine, op, op.roles.index("size")) or 4)
            else:
                sizes.append(4 if op.effects.control is Control.CALL else 2)
    return min(size for size in sizes if size.bit_count() == 1)


def _showing_nans(routine: Routine) -> set[int]:
    """The registers in which the bits of a NaN could make a difference.

    A GPU's NaN is not the processor's. But a value that only goes on into more arithmetic need not be given it yet.
    """
    showing = {routine.slots[result.name] for result in routine.function.returns if result.name in routine.slots}
    known = -1
    while known != len(showing):
        known = len(showing)
        for op in reversed(routine.ops):
            definition, shows = definition_of(op), not showing.isdisjoint(op.targets)
            for slot, dtype in op.sources:
                if definition is movement.mov or (dtype == F64.dtype and definition in _NAN_IN_NAN_OUT):
                    is_blind = not shows
                else:
                    is_blind = dtype in (F32.dtype, F64.dtype) and definition in _NAN_IN_NAN_OUT + _IGNORING_PAYLOADS
                if not is_blind:
                    showing.add(slot)
    return showing


def _maybe_unassigned(routine: Routine) -> set[int]:
    """The registers that may hold an unassigned variable, or a copy of one."""
    slots = {*routine.unset, *(op.targets[0] for op in routine.ops if op.instruction.undefined)}
    moves = [op for op in routine.ops if op.effects.operation is Operation.MOVE]
    known = -1
    while known != len(slots):
        known = len(slots)
        slots.update(*(op.targets for op in moves if any(slot in slots for slot, _ in op.sources)))
    return slots
