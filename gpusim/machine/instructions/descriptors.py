"""Matrix descriptors: how `wgmma` finds a matrix in shared memory.

A matrix is made of *core matrices*, each 8 lines of 16 bytes. If it is K-major, a line runs along k. If it is
MN-major, a line runs along the rows, and the lines are numbered by k. A line's 16 bytes are called a chunk here.

The tensor cores read the chunks, not the threads. But each is shown to observers as one lane's load, so that each
byte is counted and checked once for the warpgroup.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from gpusim.gpus import WARP_SIZE, WARPGROUP_SIZE
from gpusim.machine.instructions.matrix import atom_of, element_dtype
from gpusim.machine.lanes import Geometry
from gpusim.numerics.formats import Array

if TYPE_CHECKING:
    from gpusim.machine.decode import Op

CHUNK_BYTES = 16
_SWIZZLE_BYTES = np.array([CHUNK_BYTES, 128, 64, 32])
"""How long a line is, by the descriptor's top two bits. The first is no swizzle."""
_WARPS = WARPGROUP_SIZE // WARP_SIZE


@dataclass(frozen=True)
class SharedMatrix:
    """A or B of a `wgmma`. Thread t of the warpgroup stands for chunks t, t + 128 and so on."""

    name: str
    rows: int
    depth: int
    itemsize: int
    is_k_major: bool
    first_position: int
    """Where its first chunk lies among the bytes that the instruction loads for a lane."""
    geometry: Geometry

    @property
    def chunks(self) -> int:
        return self.rows * self.depth * self.itemsize // CHUNK_BYTES

    @property
    def positions(self) -> range:
        """Where each of a lane's chunks lies among the bytes that are loaded for it."""
        count = -(-self.chunks // WARPGROUP_SIZE)
        return range(self.first_position, self.first_position + count * CHUNK_BYTES, CHUNK_BYTES)

    @cached_property
    def owners(self) -> tuple[Array, Array]:
        """For each element of each warp's share, as (depth, rows, warps): a thread, and a position among its bytes."""
        warp, k = np.arange(self.geometry.warps), np.arange(self.depth)[:, None, None]
        share = self.rows // _WARPS if self.name == "a" else self.rows
        row = (np.arange(share)[:, None] + warp * share) % self.rows
        line, along, lines = (row, k, self.rows) if self.is_k_major else (k, row, self.depth)
        piece, byte = np.divmod(along * self.itemsize, CHUNK_BYTES)
        turn, thread = np.divmod(piece * lines + line, WARPGROUP_SIZE)
        thread = (thread + warp // _WARPS * WARPGROUP_SIZE) % self.geometry.width  # Wrap a last, partial warpgroup.
        return thread, self.first_position + turn * CHUNK_BYTES + byte

    def among(self, loaded: Array) -> Array:
        """(depth, rows, blocks, warps), from what the instruction loaded: (blocks, threads, items of this size)."""
        threads, positions = self.owners
        flat = threads * loaded.shape[2] + positions // self.itemsize
        return np.asarray(np.moveaxis(loaded.reshape(len(loaded), -1).take(flat, axis=1), 0, 2))

    def addresses(self, descriptor: Array, chunk: Array) -> Array:
        """The real shared address of some chunks."""
        start, leading, stride = ((descriptor >> shift & 0x3FFF) * CHUNK_BYTES for shift in (0, 16, 32))
        base_offset, line_bytes = descriptor >> 49 & 7, _SWIZZLE_BYTES[descriptor >> 62 & 3]
        if not self.is_k_major:  # Without a swizzle, the two strides change places.
            is_plain = line_bytes == CHUNK_BYTES
            leading, stride = np.where(is_plain, stride, leading), np.where(is_plain, leading, stride)
        piece, line = np.divmod(chunk, self.rows if self.is_k_major else self.depth)
        panel, byte = np.divmod(piece * CHUNK_BYTES, line_bytes)
        address = start + panel * leading + line // 8 * stride + line % 8 * line_bytes + byte
        # The swizzle permutes the chunks of each 128 bytes, by the address's next bits. So a column is in all banks.
        return np.asarray(address ^ ((address >> 7) - base_offset) * CHUNK_BYTES % line_bytes)


_matrix = lru_cache(maxsize=256)(SharedMatrix)


def shared_matrices(op: Op, inputs: list[Array], geometry: Geometry) -> dict[str, SharedMatrix]:
    """Those of an MMA's A and B that it reads from shared memory."""
    found, position, atom = {}, 0, atom_of(op.form)
    for name in "ab":
        if f"{name}_descriptor" in op.roles:
            rows, depth = atom.extents(name)
            is_k_major = not any(inputs[index].item(0) for index in op.sources_of(f"transpose_{name}"))
            rows, itemsize = rows * _WARPS if name == "a" else rows, element_dtype(op.form, name).itemsize
            found[name] = _matrix(name, rows, depth, itemsize, is_k_major, position, geometry)
            position = found[name].positions.stop
    return found
