"""Atomics. Lanes that name the same address take turns, in rising (block, thread) order."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gpusim.machine import addressing, faults
from gpusim.machine.instructions.bitwise import LOGIC
from gpusim.machine.instructions.declarations import SCOPES, memory_access, on_type
from gpusim.machine.instructions.floating import extreme
from gpusim.machine.lanes import pack, unpack
from gpusim.machine.memory import Access
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Form, Location, instruction
from gpusim.numerics import arithmetic
from gpusim.numerics.formats import FORMATS, UNSIGNED, Array, DType, bits, flush, is_nan
from gpusim.ptx.effects import Effects, ExecutionUnit, MemoryOrder, Operation
from gpusim.ptx.types import type_of

_PREFIX = "{.SEM}{.SCOPE}{.SPACE}.OP{.noftz}{.L2::cache_hint}.T"
_CHOICES = {
    "SEM": "relaxed acquire release acq_rel",
    "SCOPE": SCOPES,
    "SPACE": "global shared shared::cta shared::cluster",
}
_TYPES = {
    "add": "u32 s32 u64 f16 f16x2 bf16 bf16x2 f32 f64",
    "min max": "u32 s32 u64 s64",
    "and or xor exch": "b32 b64",
    "inc dec": "u32",
}
_ASSOCIATIVE: dict[str, np.ufunc] = {"add": np.add, "min": np.minimum, "max": np.maximum, **LOGIC}


def combine(form: Form, space: str, old: Array, b: Array, c: Array | None = None) -> Array:
    """The new value of a memory word."""
    operation, type = form["OP"], form["T"]
    if type.endswith("x2"):
        half = FORMATS[type[:-2]].dtype
        return _on_halves(operation, pack([old], half), pack([b], half)).view(np.uint32)[..., 0]
    if type in ("f16", "bf16"):
        return _on_halves(operation, old, b)
    if type == "f32" and space == "global":  # Done in the L2 cache, whose adder has no subnormals.
        return flush(arithmetic.add(flush(old), flush(b)))
    if type == "f64" and space == "global":  # That adder passes a NaN on without making it quiet.
        return np.where(is_nan(b), b, np.where(is_nan(old), old, arithmetic.add(old, b)))
    if type in FORMATS:
        return arithmetic.add(b, old)
    if c is not None:
        return np.where(old == b, c, old)
    if operation == "inc":
        return np.where(old >= b, 0, old + 1)
    if operation == "dec":
        return np.where((old == 0) | (old > b), b, old - 1)
    return b if operation == "exch" else np.asarray(_ASSOCIATIVE[operation](old, b))


def _on_halves(operation: str, old: Array, b: Array) -> Array:
    return arithmetic.add(old, b) if operation == "add" else extreme(Form(operation, {"T": type_of(b.dtype)}), old, b)


def _read_modify_write(form: Form) -> Effects:
    atomic = Effects(ExecutionUnit.LOAD_STORE, loads_from="a", stores_to="a", order=MemoryOrder.UNSTATED)
    stored = "c" if form["OP"] == "cas" else "b"
    return on_type(form, replace(memory_access(atomic)(form), operation=Operation(form["OP"]), stored=stored))


def atom(step: Step, a: Location, *operands: Array) -> Array:
    """Returns what each lane found there before its own turn. `red` is the same, with no result."""
    dtype, operands = step.op.form.dtype, operands[: 2 if step.op.form["OP"] == "cas" else 1]  # without a cache policy
    addressing.check_axes(step, "atomic")
    result = np.zeros(step.batch.shape, dtype)
    for update in addressing.locate(step, "atomic", a, dtype.itemsize):
        if update.region.space == "local":
            raise faults.stray(step, "atomic", update.mask, "global", 0, update.region)
        _take_turns(step, update, operands, result)
        update.values = result[..., None]
        step.accesses.append(update)
    return result


for _operations, _types in _TYPES.items():
    instruction(f"atom{_PREFIX} d, [a], b, policy?:b64", _read_modify_write, OP=_operations, T=_types, **_CHOICES)(atom)
    instruction(f"red{_PREFIX} [a], b, policy?:b64", _read_modify_write, OP=_operations, T=_types, **_CHOICES)(atom)
instruction(f"atom{_PREFIX} d, [a], b, c", _read_modify_write, OP="cas", T="b16 b32 b64", **_CHOICES)(atom)


def atom_vector(step: Step, a: Location, b: list[Array], policy: Array | None = None) -> list[Array]:
    """The vector must be aligned as a whole, but only each element's update is atomic."""
    dtype = step.op.form.dtype
    results = np.zeros((len(b), *step.batch.shape), dtype)
    for vector in addressing.locate(step, "atomic", a, dtype.itemsize * len(b)):
        if vector.region.space != "global":
            raise faults.stray(step, "atomic", vector.mask, "global", 0, vector.region)
        for index, (operand, result) in enumerate(zip(b, results)):
            position = index * dtype.itemsize
            update = replace(vector, offset=vector.offset + position, size=dtype.itemsize, position=position)
            _take_turns(step, update, (operand,), result)
            update.values = result[..., None]
            step.accesses.append(update)
    return list(results)


def _vector_length(form: Form) -> dict[str, int]:
    return dict.fromkeys("db", int(form["VEC"][1]))


for _notation in (f"atom{_PREFIX}.VEC d[], [a], b[], policy?:b64", f"red{_PREFIX}.VEC [a], b[], policy?:b64"):
    for _vectors, _types in (("v2 v4", "f32"), ("v2 v4", "f16x2 bf16x2"), ("v2 v4 v8", "f16 bf16")):
        _forms = _CHOICES | {
            "SPACE": "global",
            "OP": "add" if _types == "f32" else "add min max",
            "VEC": _vectors,
            "T": _types,
        }
        instruction(_notation, _read_modify_write, _vector_length, **_forms)(atom_vector)


def _wide_effects(form: Form) -> Effects:
    return _read_modify_write(Form(form.opcode, form | {"T": "b64"}))


def _pairs(form: Form) -> dict[str, int]:
    return dict.fromkeys("dbc", 2)


_WIDE = f"atom{_PREFIX.removesuffix('.T')}.b128 d[]:b128, [a], b[]:b128"


@instruction(f"{_WIDE}, c[]:b128", _wide_effects, _pairs, OP="cas", **_CHOICES)
@instruction(f"{_WIDE}, policy?:b64", _wide_effects, _pairs, OP="exch", **_CHOICES)
def atom_wide(step: Step, a: Location, b: list[Array], *others: list[Array]) -> list[Array]:
    """On 128 bits, which no NumPy integer holds. So the lanes take their turns in a plain loop."""
    shape, compares = step.batch.shape, step.op.form["OP"] == "cas"
    first, new = (np.broadcast_to(pack(x, UNSIGNED[8]), (*shape, 2)) for x in (b, others[0] if compares else b))
    found = np.zeros((*shape, 2), np.uint64)
    for update in addressing.locate(step, "atomic", a, 16):
        region = update.region
        if region.space == "local":
            raise faults.stray(step, "atomic", update.mask, "global", 0, region)
        region.before_store(update)
        memory, cells = _flat_cells(update, UNSIGNED[8]), np.broadcast_to(_cell_numbers(update), shape)
        for lane in zip(*np.nonzero(np.broadcast_to(update.mask, shape))):
            found[lane] = word = memory[cells[lane]]
            if (not compares or word.tobytes() == first[lane].tobytes()) and word.tobytes() != new[lane].tobytes():
                word[:] = new[lane]
                step.batch.run.memory_changes += 1
        update.values = found
        step.accesses.append(update)
    return unpack(found)


def _flat_cells(access: Access, dtype: DType) -> Array:
    """Every copy of the region, as (pieces of the access's size, items of `dtype`)."""
    return access.region.cells(access.size, dtype).reshape(-1, access.size // dtype.itemsize)


def _cell_numbers(access: Access) -> Array:
    """Each lane's piece among those."""
    region = access.region
    copy = 0 if access.copy is None else access.copy
    return np.asarray(access.cell + copy * (region.data.shape[1] // access.size))


def _take_turns(step: Step, access: Access, operands: tuple[Array, ...], result: Array) -> None:
    region, form = access.region, step.op.form
    region.before_store(access)
    memory, cell = _flat_cells(access, UNSIGNED[access.size])[:, 0].view(form.dtype), _cell_numbers(access)

    # Sort the active lanes into one queue for each address.
    lanes = np.flatnonzero(np.broadcast_to(access.mask, result.shape))
    cell = np.broadcast_to(cell, result.shape).reshape(-1)[lanes]
    order = np.argsort(cell, kind="stable")
    lanes, cell = lanes[order], cell[order]
    values = [np.broadcast_to(operand, result.shape).reshape(-1)[lanes] for operand in operands]
    starts = np.flatnonzero(np.diff(cell, prepend=-1))
    lengths = np.diff(starts, append=len(cell))

    update = partial(combine, form, region.space)
    current = memory[cell[starts]]
    found = np.empty(len(lanes), form.dtype)
    if lengths.max() <= len(starts):  # Many short queues: serve them all at once, a turn at a time.
        for turn in range(lengths.max()):
            queues = np.flatnonzero(lengths > turn)
            at = starts[queues] + turn
            found[at] = current[queues]
            current[queues] = update(found[at], *(value[at] for value in values))
    else:
        for queue, (start, length) in enumerate(zip(starts, lengths)):
            history = _serve(update, form, current[queue : queue + 1], [v[start : start + length] for v in values])
            found[start : start + length], current[queue] = history[:-1], history[-1]
    step.batch.run.memory_changes += bool((bits(found) != bits(np.repeat(current, lengths))).any())
    memory[cell[starts]] = current
    result.reshape(-1)[lanes] = found


def _serve(update: Callable[..., Array], form: Form, first: Array, values: list[Array]) -> Array:
    """One long queue. Returns the word's value before each turn, and after the last.

    Guess the whole history at once; keep it up to the first turn that the guess gets wrong; and guess again from there.
    """
    history = np.concatenate([first, values[0]])
    guess = _ASSOCIATIVE.get(form["OP"])
    done, window = 0, len(history)
    while done < len(values[0]):
        rest = history[done : done + window + 1]
        operands = [value[done : done + window] for value in values]
        if guess:
            rest[1:] = operands[0]
            rest[:] = guess.accumulate(rest, dtype=rest.dtype)
        elif form["OP"] in ("inc", "dec"):
            rest[:] = rest[0] + (np.arange(len(rest)) * (1 if form["OP"] == "inc" else -1)).astype(rest.dtype)
        elif form["OP"] == "cas":
            rest[1:] = rest[0]
        truth = update(rest[:-1], *operands)
        wrong = np.flatnonzero(bits(truth) != bits(rest[1:]))
        right = wrong[0] + 1 if len(wrong) else len(truth)
        rest[right] = truth[right - 1]
        done, window = done + right, 8 * right + 256  # where guesses fail often, keep them short
    return history
