"""The metadata of a sparse MMA. Of each four elements in a row of A two are stored, and 2 bits say where each lies.

The unit is a byte for types of 8 bits or fewer. A tf32 counts as two halves, so one of each two is stored.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpusim.machine.instructions.matrix import atom_of, element_dtype
from gpusim.machine.lanes import Geometry
from gpusim.numerics.formats import Array

if TYPE_CHECKING:
    from gpusim.machine.decode import Op


def _indices(op: Op, inputs: list[Array], geometry: Geometry) -> Array:
    """(stored units, rows, blocks, warps). Rows r and r + 8 are described by some of lanes 4r to 4r + 3."""
    metadata, selector = (inputs[op.sources_of(role)[0]] for role in ("metadata", "selector"))
    size = element_dtype(op.form, "a").itemsize
    count = atom_of(op.form).extents("a")[1] * max(size // 2, 1)
    unit, (lower, group) = np.arange(count)[:, None], np.divmod(np.arange(16), 8)
    if size == 1:  # A word has 16 indices of one row.
        lane, bit = unit // 16 * 2 + lower, 2 * (unit % 16) + 0 * lower
    else:  # A word has 8 indices of each of the two rows.
        lane, bit = unit // 8 + 0 * lower, 2 * (unit % 8) + 16 * lower
    lane = 4 * group + (lane + selector.item(0) * (count // 8)) % 4
    words = np.moveaxis(geometry.by_warp(metadata), 2, 0)[lane]
    return np.asarray(words >> bit[..., None, None] & 3)


def positions(op: Op, inputs: list[Array], geometry: Geometry) -> Array:
    """(stored elements, rows, blocks, warps): the row of B that each element of A is multiplied by."""
    indices = _indices(op, inputs, geometry)
    in_row = np.arange(len(indices))[:, None, None, None] // 2 * 4 + indices
    return np.asarray(in_row[::2] // 2 if op.form["A"] == "tf32" else in_row)


def invalid_warps(op: Op, inputs: list[Array], geometry: Geometry) -> Array:
    """(blocks, warps): whether the manual leaves the meaning of the metadata undefined."""
    indices = _indices(op, inputs, geometry)
    first, second = indices[::2], indices[1::2]
    if op.form["A"] == "tf32":
        invalid = (first % 2 == 1) | (second != first + 1)
    else:
        invalid = first >= second if "ordered" in op.form["SPARSE"] else first == second
    return np.asarray(invalid.any(axis=(0, 1)))
