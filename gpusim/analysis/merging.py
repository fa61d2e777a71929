"""The assembler's merging of neighbouring shared-memory accesses into wider ones.

PTX that loads `tile[4 * i]` to `tile[4 * i + 3]` one by one runs as a single 128-bit load. The rule is not documented;
this one was read off the machine code of ptxas 13:

- The accesses are in one basic block, unguarded and not volatile, and their elements are all of 2, 4 or 8 bytes.
  A vector of halves counts as words.
- Their addresses provably differ by constants, and the wide access is provably aligned. Where the assembler put the
  array counts, not how it was declared.
- A wide access has two or four elements, and at most 16 bytes. Three loads out of four are enough; stores must fill it.
- Loads merge across anything but a store that may be to shared memory, a barrier, a fence or an exact division.
- Stores merge only if no other access that may be to shared memory lies between them.
"""

from collections.abc import Iterator
from typing import NamedTuple

from gpusim.analysis.caching import once_per_program
from gpusim.analysis.linear import Linear, LinearValues
from gpusim.machine.decode import Op
from gpusim.machine.instruction_set import effects_of
from gpusim.machine.program import Program, Routine
from gpusim.ptx.effects import Control, MemoryOrder, Proxy, Wait
from gpusim.ptx.flow import FlowGraph
from gpusim.ptx.fusion import ends_block

_WIDEST = 16
_REGISTER_BYTES = 4


class Merge(NamedTuple):
    """What becomes of one access of a merged group."""

    first: Op
    """The one that does the work of all."""
    size: int
    shift: int
    """From the first one's own address to the wide access's."""


class _Candidate(NamedTuple):
    op: Op
    address: Linear
    element_bytes: int
    size: int


@once_per_program
def merges_of(program: Program) -> dict[Op, Merge]:
    routines = [routine for routine in program.routines.values() if not routine.function.debug]
    return {op: merge for routine in routines for op, merge in _merges_in(program, routine)}


def _may_merge(op: Op) -> bool:
    """Whether it is a plain load or store of shared memory."""
    effects = op.effects
    is_plain = effects.order is MemoryOrder.WEAK and effects.proxy is Proxy.GENERIC and not op.reschedules
    moves_registers = effects.has_result if effects.loads_from else bool(effects.stored)
    one_way = bool(effects.loads_from) != bool(effects.stores_to)
    is_wide_enough = "T" in op.form and op.form.dtype.itemsize > 1
    return (
        effects.space == "shared" and is_plain and one_way and moves_registers and is_wide_enough and op.guard is None
    )


def _merges_in(program: Program, routine: Routine) -> Iterator[tuple[Op, Merge]]:
    accesses = {op for op in routine.ops if op.effects.touches_memory and _may_merge(op)}
    if not accesses:
        return
    flow = FlowGraph(routine.function, effects_of)
    blocks = [[routine.ops[i] for start in chain for i in flow.blocks[start]] for chain in sorted(flow.block_chains())]
    candidates = _candidates(program, routine, blocks, accesses)
    for block in blocks:
        for neighbours in _neighbours(block, candidates):
            yield from _widen(neighbours, min(4 * neighbours[0].element_bytes, _WIDEST))


def _candidates(program: Program, routine: Routine, blocks: list[list[Op]], accesses: set[Op]) -> dict[Op, _Candidate]:
    own = ("", routine.function.name)
    arrays = {name: address for (owner, name), address in program.shared_addresses.items() if owner in own}
    bases = {op: op.sources[op.address_sources[0]].slot for op in accesses}
    values = LinearValues(routine, arrays, set(bases.values()))
    found, before = {}, None
    while before != values.agreed:  # What a loop assigns is seen at its start only on the next pass.
        before = dict(values.agreed)
        for block in blocks:
            values.start_block(block[0].index)
            for op in block:
                if op in accesses:
                    found[op] = _candidate(op, values[bases[op]])
                values.execute(op)
    return found


def _candidate(op: Op, base: Linear) -> _Candidate:
    displacement = next(shape.displacement for shape in op.shapes or () if shape.displacement is not None)
    elements, element_bytes = len(op.targets or op.sources_of(op.effects.stored)), op.form.dtype.itemsize
    size = elements * element_bytes
    return _Candidate(op, base.plus(Linear(displacement)), max(element_bytes, min(size, _REGISTER_BYTES)), size)


def _neighbours(block: list[Op], candidates: dict[Op, _Candidate]) -> Iterator[list[_Candidate]]:
    """The accesses of one kind and element size to the same 16 bytes, with nothing between that forbids merging."""
    loads: dict[object, list[_Candidate]] = {}
    stores: dict[object, list[_Candidate]] = {}
    for op in block:
        effects, found = op.effects, candidates.get(op)
        key = found and (found.address.terms, found.address.constant // _WIDEST, found.element_bytes)
        may_be_shared = effects.touches_memory and effects.space in ("shared", "generic")
        if _separates(op) or (may_be_shared and effects.stores_to):
            yield from loads.values()
            loads = {}
        if _separates(op) or (may_be_shared and not (effects.stores_to and key in stores)):
            yield from stores.values()
            stores = {}
        if found:
            (stores if effects.stores_to else loads).setdefault(key, []).append(found)
    yield from (*loads.values(), *stores.values())


def _separates(op: Op) -> bool:
    """Whether no access is moved past it."""
    effects = op.effects
    if effects.touches_memory:
        return effects.acquires and effects.order is not MemoryOrder.UNSTATED
    synchronises = effects.is_fence or effects.orders_warp or effects.waits_for in (Wait.BARRIER, Wait.COPIES)
    return synchronises or effects.control in (Control.CALL, Control.SYNCHRONISE) or ends_block(op.instruction, effects)


def _widen(neighbours: list[_Candidate], size: int) -> Iterator[tuple[Op, Merge]]:
    """Merge into accesses of `size` bytes where that is possible, and the rest into narrower ones."""
    if len(neighbours) < 2 or size < neighbours[0].element_bytes:
        return
    pieces: dict[int, list[_Candidate]] = {}
    for access in neighbours:
        if access.size <= size:
            pieces.setdefault(access.address.constant // size, []).append(access)
    for piece in pieces.values():
        first = piece[0]
        used = len({access.address.constant + byte for access in piece for byte in range(access.size)})
        is_worth_it = used == size if first.op.effects.stores_to else 4 * used >= 3 * size
        if len(piece) > 1 and is_worth_it and first.address.low_bits.modulus >= size:
            merge = Merge(first.op, size, -(first.address.constant % size))
            yield from ((access.op, merge) for access in piece)
        else:
            yield from _widen(piece, size // 2)
