"""`mma` and `wmma.mma`: a warp multiplies matrices that are in its registers."""

from functools import partial

import numpy as np

from gpusim.gpus import WARP_SIZE
from gpusim.machine import faults
from gpusim.machine.instructions import sparsity
from gpusim.machine.instructions.matrix import (
    WMMA_SHAPES,
    atom_of,
    element_dtype,
    element_type,
    register_count,
    to_fragments,
)
from gpusim.machine.instructions.mma_operands import keeps_c, matrix_of, negates
from gpusim.machine.lanes import pack, to_lanes, unpack
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Form, instruction
from gpusim.numerics import arithmetic, matrix_product
from gpusim.numerics.formats import F16, FORMATS, UNSIGNED, Array, bits, settle_nans
from gpusim.ptx.effects import Effects, ExecutionUnit, Operation, Wait

_KINDS = {
    "f16": "f16 f32",
    "bf16": "f32",
    "tf32": "f32",
    "e4m3 e5m2": "f16 f32",
    "s8 u8": "s32",
    "s4 u4": "s32",
    "b1": "s32",
    "f64": "f64",
}
"""The types that A and B may have together, and those that C and D may then have."""
INPUTS, SUMS = "f16 bf16 tf32 e4m3 e5m2 s8 u8 s4 u4 b1", "f16 f32 s32"
_SHAPES = "m8n8k16 m8n8k32 m8n8k128 m16n8k4 m16n8k8 m16n8k16 m16n8k32 m16n8k64 m16n8k128 m16n8k256"
_FRAGMENTS = "d[]:b32, a[]:b32, b[]:b32, c[]:b32"
_TYPES = {"D": SUMS, "A": INPUTS, "B": INPUTS, "C": SUMS}
_DOUBLES = dict.fromkeys("DABC", "f64") | {"RND": "rn rz rm rp"}
_LAYOUTS = {"ALAYOUT": "row col", "BLAYOUT": "row col"}
_OPTIONS = "{.satfinite}{.BITS}{.popc}"


def multiplies(form: Form) -> Effects:
    return Effects(ExecutionUnit.TENSOR, Operation.MMA, rounds_to=FORMATS.get(form["D"]), waits_for=Wait.WHOLE_WARP)


def fragment_lengths(form: Form) -> dict[str, int]:
    a, b, c, d = (element_type(form, matrix) for matrix in "abcd")
    inputs, sums = next((inputs.split(), sums.split()) for inputs, sums in _KINDS.items() if a in inputs.split())
    if (c != d and form.opcode != "wmma") or not {c, d} <= {*sums} or b not in inputs:
        raise ValueError(f"with {a} inputs, B must be of that kind too, and C and D must both be {' or '.join(sums)}")
    if (a == "b1") != ("BITS" in form):
        raise ValueError("`.and.popc` and `.xor.popc` are for b1 inputs, which need one of them")
    return {name: register_count(atom_of(form), name.replace("d", "c"), element_type(form, name)) for name in "abcd"}


def mma(step: Step, *operands: Array | list[Array]) -> list[Array]:
    """D = A B + C, once for each warp that takes part."""
    form, geometry = step.op.form, step.batch.geometry
    a, b, c = (matrix_of(step, geometry, name) for name in "abc")
    if negates(step):
        a = (bits(a) ^ 1 << (8 * a.itemsize - 1)).view(a.dtype)
    if not (keeps := keeps_c(step)).all():
        c = np.where(geometry.by_warp(keeps)[..., 0], c, c.dtype.type(0))
    if c.dtype != (sums := element_dtype(form, "d")):  # `wmma` allows that. It then sums in f32.
        c = c.astype(np.float32)
    matrices = [a, b, c, _positions(step)] if "SPARSE" in form else [a, b, c]
    running = geometry.by_warp(step.mask)[..., 0]
    running = np.broadcast_to(running, np.broadcast_shapes(running.shape, *(x.shape[2:] for x in matrices)))
    a, b, d, *others = (np.broadcast_to(x, x.shape[:2] + running.shape).reshape(*x.shape[:2], -1) for x in matrices)
    if running.all():
        d = _multiply_tiles(step, a, b, d, *others)
    else:
        tiles, d = np.flatnonzero(running), d.copy()
        d[..., tiles] = _multiply_tiles(step, *(x.take(tiles, axis=2) for x in (a, b, d, *others)))
    if d.dtype != sums:
        d = settle_nans(d.astype(sums))
    fragments = to_fragments(atom_of(form), "c", d.reshape(d.shape[:2] + running.shape))
    return unpack(fragments.view(UNSIGNED[max(d.itemsize, 4)]))


def _multiply_tiles(step: Step, a: Array, b: Array, c: Array, positions: Array | None = None) -> Array:
    """C and the result are (n, m, tiles). For a sparse A, `positions` has the k of each element that is stored."""
    form, gpu = step.op.form, step.batch.run.job.gpu
    types = element_type(form, "a"), element_type(form, "b")
    product = matrix_product.Product(*types, form.opcode, "satfinite" in form, form.get("BITS", "and"), form.rounding)
    multiply = partial(matrix_product.multiply, gpu, product, summed=step.batch.run.accelerator.multiply_accumulate)
    if positions is None:
        return multiply(a, b, c.swapaxes(0, 1)).swapaxes(0, 1)
    # Each row of A meets other rows of B, so each is a tile of its own.
    chosen = np.take_along_axis(b[:, :, None], positions[:, None], axis=0).reshape(len(a), len(c), -1)
    rows = multiply(a.reshape(len(a), 1, -1), chosen, c.reshape(1, len(c), -1))
    return rows.reshape(c.shape)


def _positions(step: Step) -> Array:
    invalid = sparsity.invalid_warps(step.op, step.inputs, step.batch.geometry)
    message = "gives a sparse MMA metadata that names no valid pair of elements"
    help = "each 4 bits hold two different indices, the lower first if ordered; for tf32, only 0x4 or 0xE"
    faults.undefined_behaviour(step, step.mask & to_lanes(invalid), message, help)
    return sparsity.positions(step.op, step.inputs, step.batch.geometry)


_MMA, _WMMA = "mma.sync.aligned.SHAPE.row.col", "wmma.mma.sync.aligned.ALAYOUT.BLAYOUT.SHAPE"
_WIDE_FRAGMENTS = _FRAGMENTS.replace("b32", "b64")
_FORMS: dict[str, dict[str, str]] = {
    f"{_MMA}{_OPTIONS}.D.A.B.C {_FRAGMENTS}": _TYPES | {"SHAPE": _SHAPES},
    f"{_MMA}.SPARSE{{.satfinite}}.D.A.B.C {_FRAGMENTS}, metadata:b32, selector:u32": _TYPES | {"SHAPE": _SHAPES},
    f"{_MMA}{{.RND}}.D.A.B.C {_WIDE_FRAGMENTS}": _DOUBLES | {"SHAPE": f"m8n8k4 {_SHAPES}"},
    f"{_WMMA}{{.satfinite}}.D.C {_FRAGMENTS}": _TYPES | {"SHAPE": WMMA_SHAPES},
    f"{_WMMA}{_OPTIONS}.D.A.B.C {_FRAGMENTS}": _TYPES | {"SHAPE": WMMA_SHAPES},
    f"{_WMMA}{{.RND}}.D.A.B.C {_WIDE_FRAGMENTS}": _DOUBLES | {"SHAPE": "m8n8k4"},
}


for _notation, _choices in _FORMS.items():
    _choices |= _LAYOUTS | {"BITS": "and xor", "SPARSE": "sp sp::ordered_metadata"}
    instruction(_notation, multiplies, fragment_lengths, **_choices)(mma)


def _quad_pair_lengths(form: Form) -> dict[str, int]:
    if (form["D"], form["C"]) == ("f16", "f32"):
        raise ValueError("if C is f32, D must be too")
    return {"a": 2, "b": 2} | {name: 4 if form[name.upper()] == "f16" else 8 for name in "cd"}


def _quad_pair_sums(type: str, lanes: Array) -> tuple[Array, Array]:
    """The row and the column, each (1, threads, 8), of each lane's values of C or D."""
    lane, value = lanes[..., None], np.arange(8)
    if type == "f16":
        return lane % 4 + lane // 16 * 4 + 0 * value, value + 0 * lane
    return (lane & 1) + (value & 2) + lane // 16 * 4, (lane & 2) + (value & 5)


@instruction(
    f"mma.sync.aligned.m8n8k4.ALAYOUT.BLAYOUT.D.A.B.C {_FRAGMENTS}",
    Effects(ExecutionUnit.FLOAT, approximate=True, waits_for=Wait.WHOLE_WARP),
    _quad_pair_lengths,
    D="f16 f32",
    A="f16",
    B="f16",
    C="f16 f32",
    **_LAYOUTS,
)
def quad_pair_mma(step: Step, a: list[Array], b: list[Array], c: list[Array]) -> list[Array]:
    """Volta's MMA: four products at once, each by a *quad pair*, lanes 4i to 4i + 3 and the four 16 higher.

    An H100's tensor cores lack it, so the assembler makes it of shuffles and f32 multiply-adds.
    """
    form, geometry = step.op.form, step.batch.geometry
    first = (geometry.thread_ids - geometry.thread_ids % WARP_SIZE + (geometry.lane_ids & 12))[..., None]

    def fetch(registers: list[Array], type: str, member: Array, value: Array) -> Array:
        """`member` numbers the eight lanes."""
        values = pack(registers, FORMATS[type].dtype)
        values = np.broadcast_to(values, (len(values), geometry.width, values.shape[2]))
        return np.asarray(values[:, (first + member % 4 + member // 4 * 16)[0], value[0]].astype(np.float32))

    def factor(registers: list[Array], along_k: bool, line: Array, k: int) -> Array:
        return fetch(registers, "f16", *((line, k + 0 * line) if along_k else (line // 4 * 4 + k, line % 4)))

    row, column = _quad_pair_sums(form["D"], geometry.lane_ids)
    total = np.zeros((1, 1, 1), np.float32)
    for k in range(4):
        left, right = factor(a, form["ALAYOUT"] == "row", row, k), factor(b, form["BLAYOUT"] == "col", column, k)
        total = left * right if k == 0 and form["D"] == "f16" else arithmetic.fma(left, right, total)
    own = pack(c, FORMATS[form["C"]].dtype).astype(np.float32)
    d = arithmetic.add(total, own if form["C"] == form["D"] else fetch(c, "f16", row, column))
    return unpack(np.ascontiguousarray(settle_nans(d.astype(F16.dtype)) if form["D"] == "f16" else d).view(np.uint32))
