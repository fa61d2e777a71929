"""The operands of an MMA that was executed, wherever they were. The instructions and the observers share this."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

import numpy as np

from gpusim.machine.instructions.descriptors import CHUNK_BYTES, shared_matrices
from gpusim.machine.instructions.matrix import atom_of, element_dtype, to_matrices
from gpusim.machine.lanes import ALL, Geometry, pack
from gpusim.machine.memory import Access
from gpusim.numerics.formats import UNSIGNED, Array
from gpusim.ptx.ir import Register

if TYPE_CHECKING:
    from gpusim.machine.decode import Op


class ExecutedMma(Protocol):
    """A step, live or recorded."""

    op: Op
    inputs: list[Array]
    accesses: list[Access]


def matrix_of(step: ExecutedMma, geometry: Geometry, name: str) -> Array:
    """Each warp's A, B or C as it is stored, (columns, rows, blocks, warps)."""
    op, dtype = step.op, element_dtype(step.op.form, name)
    if indices := op.sources_of(name):
        return to_matrices(geometry, atom_of(op.form), name, pack([step.inputs[i] for i in indices], dtype))
    matrix = shared_matrices(op, step.inputs, geometry)[name]
    loads = [(a, a.values) for a in step.accesses if a.position in matrix.positions and a.values is not None]
    rows = max(max(len(values), len(access.mask)) for access, values in loads)
    chunks = np.zeros((rows, geometry.width, matrix.positions.stop // CHUNK_BYTES, 2), np.uint64)
    for access, values in loads:
        np.copyto(chunks[:, :, access.position // CHUNK_BYTES], values, where=access.mask[..., None])
    return matrix.among(chunks.reshape(rows, geometry.width, -1).view(UNSIGNED[dtype.itemsize])).view(dtype)


def keeps_c(step: ExecutedMma) -> Array:
    """The lanes in which C is added. A `wgmma` can start from zero instead."""
    op = step.op
    if "scale_d" not in op.roles:
        return ALL
    given, written = step.inputs[op.roles.index("scale_d")], dict(zip(dict.fromkeys(op.roles), op.instruction.operands))
    return ~given if isinstance(written["scale_d"], Register) and written["scale_d"].negated else given


def negates(step: ExecutedMma) -> bool:
    """Whether the product is subtracted: a `wgmma` can change the sign of A, and of B."""
    scales = [step.inputs[index].item(0) for role in ("scale_a", "scale_b") for index in step.op.sources_of(role)]
    return scales.count(-1) == 1
