"""Atomics. Lanes that name the same address take turns, in rising (block, thread) order."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gpusim.machine import addressing, faults
from gpusim.machine.instructions.bitwise import LOGIC
from gpusim.machine.instructions.declarations import SCOPES, memory_access, on_type
from gpusim.machine.lanes import pack
from gpusim.machine.memory import Access
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Form, Location, instruction
from gpusim.numerics import arithmetic
from gpusim.numerics.formats import FORMATS, UNSIGNED, Array, bits, flush, is_nan
from gpusim.ptx.effects import Effects, ExecutionUnit, MemoryOrder, Operation

_PREFIX = "{.SEM}{.SCOPE}{.SPACE}.OP{.noftz}.T"
_CHOICES = {"SEM": "relaxed acquire release acq_rel", "SCOPE": SCOPES, "SPACE": "global shared shared::cta"}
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
        return arithmetic.add(pack([old], half), pack([b], half)).view(np.uint32)[..., 0]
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


def _read_modify_write(form: Form) -> Effects:
    atomic = Effects(ExecutionUnit.LOAD_STORE, loads_from="a", stores_to="a", order=MemoryOrder.UNSTATED)
    stored = "c" if form["OP"] == "cas" else "b"
    return on_type(form, replace(memory_access(atomic)(form), operation=Operation(form["OP"]), stored=stored))


def atom(step: Step, a: Location, *operands: Array) -> Array:
    """Returns what each lane found there before its own turn. `red` is the same, with no result."""
    dtype = step.op.form.dtype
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
    instruction(f"atom{_PREFIX} d, [a], b", _read_modify_write, OP=_operations, T=_types, **_CHOICES)(atom)
    instruction(f"red{_PREFIX} [a], b", _read_modify_write, OP=_operations, T=_types, **_CHOICES)(atom)
instruction(f"atom{_PREFIX} d, [a], b, c", _read_modify_write, OP="cas", T="b16 b32 b64", **_CHOICES)(atom)


def atom_vector(step: Step, a: Location, b: list[Array]) -> list[Array]:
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


for _notation in (f"atom{_PREFIX}.VEC d[], [a], b[]", f"red{_PREFIX}.VEC [a], b[]"):
    for _vectors, _types in (("v2 v4", "f32 f16x2 bf16x2"), ("v2 v4 v8", "f16 bf16")):
        _forms = _CHOICES | {"SPACE": "global", "OP": "add", "VEC": _vectors, "T": _types}
        instruction(_notation, _read_modify_write, _vector_length, **_forms)(atom_vector)


def _take_turns(step: Step, access: Access, operands: tuple[Array, ...], result: Array) -> None:
    region, form = access.region, step.op.form
    region.before_store(access)
    cells = region.cells(access.size, UNSIGNED[access.size])
    memory = cells.reshape(-1).view(form.dtype)
    cell = access.cell if region.copy_of_lane is None else access.cell + region.copy_of_lane * cells.shape[1]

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
