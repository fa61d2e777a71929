"""Matrices in registers, and the instructions that move them. `mma.py` and `wgmma.py` multiply them.

A warp holds each matrix jointly, a few elements in each lane: a *fragment*.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from gpusim.gpus import WARP_SIZE
from gpusim.layout.fragments import MmaAtom, any_mma_atom, wgmma_atom, wmma_atom
from gpusim.machine import addressing, faults
from gpusim.machine.instructions.declarations import memory_access
from gpusim.machine.instructions.warp import from_threads
from gpusim.machine.lanes import Geometry, both, pack, unpack
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Form, Location, instruction
from gpusim.numerics.formats import FORMATS, UNSIGNED, Array, DType
from gpusim.ptx.effects import Effects, ExecutionUnit, Operation, Wait
from gpusim.ptx.types import DTYPES

_WORD = UNSIGNED[4]
_INPUTS = "f16 bf16 tf32 s8 u8"
_SUMS = "f16 f32 f64 s32"
_ONLY_INPUTS = {"m16n16k8": "tf32", "m8n8k4": "f64", "m8n8k32": "s4", "m8n8k128": "b1"}
"""The shapes of `wmma` that go with just one size of input."""
WMMA_SHAPES = f"m16n16k16 m32n8k16 m8n32k16 {' '.join(_ONLY_INPUTS)}"
_NARROW = {"s4": 2, "u4": 2, "b1": 8}
"""How many elements share a byte."""
_LANES = np.arange(WARP_SIZE)[:, None]
_WARP_ACCESS = Effects(ExecutionUnit.LOAD_STORE, waits_for=Wait.WHOLE_WARP, orders_warp=True)
"""A warp loads or stores a matrix as one, so that orders its lanes."""


def element_type(form: Form, matrix: str) -> str:
    """`wmma` leaves f16 inputs unsaid, and `wgmma` has no type for C but D's."""
    return form.get(matrix.upper(), form.get("D", "f16") if matrix == "c" else "f16")


def _stored_as(type: str) -> DType:
    """Elements narrower than a byte are handled by the byte."""
    return FORMATS[type].dtype if type in FORMATS else DTYPES.get(type, UNSIGNED[1])


def element_dtype(form: Form, matrix: str) -> DType:
    return _stored_as(element_type(form, matrix))


def atom_of(form: Form) -> MmaAtom:
    """What one warp computes. For `wgmma`, that is a quarter of the rows."""
    shape, inputs = form["SHAPE"], element_type(form, "a")
    if "MATRIX" in form:  # a load or store, which names only its own matrix's type
        inputs = _ONLY_INPUTS.get(shape, "f16") if form["MATRIX"] in "cd" else form["TYPE"]
    if form.opcode == "wgmma":
        return wgmma_atom(shape, inputs, 1, "SPARSE" in form)
    if form.opcode == "wmma" and inputs in _INPUTS.split():
        return wmma_atom(shape, inputs)
    return any_mma_atom(shape, inputs, "SPARSE" in form)


def register_count(atom: MmaAtom, matrix: str, type: str) -> int:
    size = _stored_as(type).itemsize
    return int(atom.elements(matrix).shape[1]) * size // max(size, 4)


def to_matrices(geometry: Geometry, atom: MmaAtom, matrix: str, values: Array) -> Array:
    """From each lane's values, (blocks, threads, values), to (columns, rows, blocks, warps)."""
    by_warp = geometry.by_warp(values).reshape(len(values), geometry.warps, -1)
    return np.moveaxis(by_warp, 2, 0)[atom.owners(matrix)]


def to_fragments(atom: MmaAtom, matrix: str, matrices: Array) -> Array:
    """The opposite of `to_matrices`."""
    blocks = matrices.shape[2]
    by_lane = matrices.reshape(-1, *matrices.shape[2:])[atom.elements(matrix)]
    return np.ascontiguousarray(by_lane.transpose(2, 3, 0, 1)).reshape(blocks, -1, by_lane.shape[1])


def permute_in_warp(geometry: Geometry, items: Array, table: Array) -> Array:
    """Move items between a warp's lanes. `table` is (32, n): which of the whole warp's items each lane gets."""
    by_warp = geometry.by_warp(items).reshape(len(items), geometry.warps, -1)
    return by_warp.take(table, axis=2).reshape(len(items), geometry.width, -1)


def _distribute(step: Step, loaded: Array, table: Array) -> list[Array]:
    """Give each lane its share of what the warp loaded, and tell observers where each byte went."""
    step.byte_permutation = (table[..., None] * loaded.itemsize + np.arange(loaded.itemsize)).reshape(WARP_SIZE, -1)
    return unpack(permute_in_warp(step.batch.geometry, loaded, table).view(UNSIGNED[max(loaded.itemsize, 4)]))


@cache
def ldmatrix_table(count: int, transposed: bool) -> Array:
    """Lane l gets elements 2(l mod 4) and the next of row l div 4, in each 8 x 8 matrix."""
    matrix, half = np.divmod(np.arange(2 * count), 2)
    row, column = _LANES // 4, 2 * (_LANES % 4) + half
    return np.asarray(64 * matrix + (8 * column + row if transposed else 8 * row + column))


def _reject_local(step: Step) -> None:
    for access in step.accesses:
        if access.region.space == "local":
            message = f"gives `{step.op.form.opcode}` a pointer to `{access.region.name}`, in its own local memory"
            help = "the whole warp works on one matrix: stage the tile in shared or global memory"
            raise faults.fault(step, "out-of-bounds", access.mask, message, help)


@instruction(
    "ldmatrix.sync.aligned.m8n8.COUNT{.trans}{.SPACE}.b16 d[]:b32, [a]",
    memory_access(replace(_WARP_ACCESS, operation=Operation.LOAD_MATRIX, loads_from="a")),
    lambda form: {"d": int(form["COUNT"][1])},
    COUNT="x1 x2 x4",
    SPACE="shared shared::cta",
)
def ldmatrix(step: Step, a: Location) -> list[Array]:
    """Load 8 x 8 matrices of halves. Lanes 8i to 8i + 7 give the addresses of the rows of matrix i."""
    count = len(step.op.targets)
    giving = both(step.mask, step.batch.geometry.lane_ids < 8 * count) if count < 4 else step.mask
    rows = addressing.load(step, a, 16, UNSIGNED[2], mask=giving)
    for access in step.accesses:
        if access.region.space != "shared":
            raise faults.stray(step, "load", access.mask, "shared", 0, access.region)
    return _distribute(step, rows, ldmatrix_table(count, "trans" in step.op.form))


@instruction(
    "stmatrix.sync.aligned.m8n8.COUNT{.trans}{.SPACE}.b16 [a], b[]:b32",
    memory_access(replace(_WARP_ACCESS, stores_to="a", stored="b")),
    lambda form: {"b": int(form["COUNT"][1])},
    COUNT="x1 x2 x4",
    SPACE="shared shared::cta",
)
def stmatrix(step: Step, a: Location, b: list[Array]) -> None:
    """The opposite of `ldmatrix`. Each lane stores its own elements, in the rows whose addresses other lanes give."""
    geometry, transposed = step.batch.geometry, "trans" in step.op.form
    for rows in addressing.locate(step, "store", a, 16, both(step.mask, geometry.lane_ids < 8 * len(b))):
        if rows.region.space != "shared":
            raise faults.stray(step, "store", rows.mask, "shared", 0, rows.region)
    together = 1 if transposed else 2
    elements, table = pack(b, UNSIGNED[2 * together]), ldmatrix_table(len(b), transposed)
    for piece in range(elements.shape[-1]):
        giver, column = np.divmod(table[geometry.lane_ids, piece * together], 8)
        row = from_threads(a.base, geometry.thread_ids - geometry.lane_ids + giver)
        at = Location(row + 2 * column, a.displacement)
        addressing.store(step, at, elements[..., piece : piece + 1], position=piece * elements.itemsize)


@instruction(
    "movmatrix.sync.aligned.m8n8.trans.b16 d:b32, a:b32", Effects(ExecutionUnit.LOAD_STORE, waits_for=Wait.WHOLE_WARP)
)
def movmatrix(step: Step, a: Array) -> Array:
    """Transpose an 8 x 8 matrix of halves that is in registers."""
    return _distribute(step, pack([a], UNSIGNED[2]), ldmatrix_table(1, True))[0]


def _wmma_lengths(form: Form) -> dict[str, int]:
    if (form["TYPE"] in _SUMS.split()) != (form["MATRIX"] in "cd") and form["TYPE"] not in ("f16", "f64"):
        raise ValueError(f"matrix {form['MATRIX']} cannot be {form['TYPE']}")
    if form["TYPE"] in _NARROW and (form["LAYOUT"] == "row") != (form["MATRIX"] == "a"):
        raise ValueError(f"with {form['TYPE']} inputs, A must be .row and B must be .col")
    return dict.fromkeys("db", register_count(atom_of(form), form["MATRIX"].replace("d", "c"), form["TYPE"]))


def _by_rows(form: Form) -> bool:
    return (form["LAYOUT"] == "row") != (form["MATRIX"] == "b")  # The atom has B as N x K.


def wmma_lines(form: Form) -> tuple[int, int, int]:
    """How a matrix lies in memory: its rows or columns, the elements in each, and the bytes in an element."""
    rows, columns = atom_of(form).extents(form["MATRIX"].replace("d", "c"))
    size = _stored_as(form["TYPE"]).itemsize
    return (rows, columns, size) if _by_rows(form) else (columns, rows, size)


def wmma_stride(form: Form, stride: Array | None) -> Array:
    """From one row or column to the next, in the elements of `wmma_lines`."""
    if stride is None:
        return np.full((1, 1), wmma_lines(form)[1])
    return stride.astype(np.int64) // _NARROW.get(form["TYPE"], 1)


def _wmma_pieces(step: Step, at: Location, stride: Array | None) -> tuple[list[Location], int, Array]:
    """Where each lane's values lie in memory, in pieces of up to a word.

    Returns the pieces, their size, and for each value its index among the values of those pieces.
    """
    form, geometry = step.op.form, step.batch.geometry
    matrix, size, atom = form["MATRIX"].replace("d", "c"), _stored_as(form["TYPE"]).itemsize, atom_of(form)
    rows, _ = atom.extents(matrix)
    _, first, index = np.unique(atom.elements(matrix)[0], return_index=True, return_inverse=True)
    column, row = np.divmod(atom.elements(matrix)[:, np.sort(first)], rows)
    line, along = (row, column) if _by_rows(form) else (column, row)
    stride = wmma_stride(form, stride)
    if (odd := step.mask & ((at.base + at.displacement | stride * size) % 16 != 0)).any():
        message = "gives `wmma` a pointer or a row stride that is not a multiple of 16 bytes"
        raise faults.fault(step, "misaligned", odd, message, "align the tile, and pad its rows to 16 bytes")
    _check_wmma_rules(step, at, stride, register_count(atom, matrix, form["TYPE"]))
    together = 4 // size if size < 4 and along[0, 1] == along[0, 0] + 1 else 1
    lane = geometry.lane_ids
    pieces = [
        Location(at.base + (line[lane, value] * stride + along[lane, value]) * size, at.displacement)
        for value in range(0, len(first), together)
    ]
    return pieces, together * size, first[index]


def _check_wmma_rules(step: Step, at: Location, stride: Array, registers: int) -> None:
    """The manual's rules that an H100 does not enforce."""
    geometry = step.batch.geometry
    first = geometry.thread_ids - geometry.lane_ids
    differs = (at.base != from_threads(at.base, first)) | (stride != from_threads(stride, first))
    message = "gives `wmma` another pointer or row stride than lane 0 of its warp does"
    help = "pass the tile's first element in all 32 lanes: compute it from the warp's number, not the thread's"
    faults.undefined_behaviour(step, step.mask & differs, message, help)
    if registers >= 8:  # The pointer must be aligned to the size of a lane's fragment.
        message = "gives `wmma` a pointer that is a multiple of 16 bytes, but not of 32"
        help = "start every tile at a multiple of 32 bytes"
        note = "an H100 tolerates this, but CUDA does not promise to"
        faults.undefined_behaviour(step, step.mask & ((at.base + at.displacement) % 32 != 0), message, help, note)


_WMMA_ACCESS = {"LAYOUT": "row col", "SHAPE": WMMA_SHAPES, "SPACE": "global shared shared::cta"}
_WMMA_LOAD, _WMMA_STORE = (f"wmma.{kind}.MATRIX.sync.aligned.LAYOUT.SHAPE{{.SPACE}}.TYPE" for kind in ("load", "store"))
_LOADS = memory_access(replace(_WARP_ACCESS, loads_from="a"))
_STORES = memory_access(replace(_WARP_ACCESS, stores_to="a", stored="b"))


@instruction(
    f"{_WMMA_LOAD} d[]:b64, [a], stride?:u32", _LOADS, _wmma_lengths, MATRIX="a b c", TYPE="f64", **_WMMA_ACCESS
)
@instruction(
    f"{_WMMA_LOAD} d[]:b32, [a], stride?:u32",
    _LOADS,
    _wmma_lengths,
    MATRIX="a b c",
    TYPE=f"{_INPUTS} f32 s32 s4 u4 b1",
    **_WMMA_ACCESS,
)
def wmma_load(step: Step, a: Location, stride: Array | None = None) -> list[Array]:
    pieces, size, values = _wmma_pieces(step, a, stride)
    item = UNSIGNED[_stored_as(step.op.form["TYPE"]).itemsize]
    loaded = [addressing.load(step, at, size, item, position=n * size) for n, at in enumerate(pieces)]
    _reject_local(step)
    joined = np.concatenate(np.broadcast_arrays(*loaded), axis=-1)
    return _distribute(step, joined, _LANES * joined.shape[-1] + values)


@instruction(f"{_WMMA_STORE} [a], b[]:b64, stride?:u32", _STORES, _wmma_lengths, MATRIX="d", TYPE="f64", **_WMMA_ACCESS)
@instruction(
    f"{_WMMA_STORE} [a], b[]:b32, stride?:u32", _STORES, _wmma_lengths, MATRIX="d", TYPE="f16 f32 s32", **_WMMA_ACCESS
)
def wmma_store(step: Step, a: Location, b: list[Array], stride: Array | None = None) -> None:
    pieces, size, _ = _wmma_pieces(step, a, stride)
    values = pack(b, UNSIGNED[size])
    for n, at in enumerate(pieces):
        addressing.store(step, at, values[..., n : n + 1], position=n * size)
    _reject_local(step)
