"""Where the bytes of a tensor copy's box lie: in the tensor, and in the tile in shared memory.

A box is listed in chunks of 16 bytes, dimension 0 fastest. These rules reproduce an H100's recordings.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from gpusim.machine.tensor_map import CHUNK, TiledMap
from gpusim.numerics.formats import Array

TILE_ALIGNMENT = 128
_NAN = 0x7FF7
"""Every floating-point type is filled with this, over and over."""
_TF32_NAN = 0x7FFFE000


def swizzled(address: Array, span: int) -> Array:
    """Which chunk of its line a chunk goes to depends on the line: bits 7 and up of the address flip bits 4 and up.

    It is the address that counts, so a tile that starts within a pattern of `8 * span` bytes continues that pattern.
    """
    return address ^ (address >> 3 & span - CHUNK) if span else address


@lru_cache(maxsize=64)
def _chunks(box: tuple[int, ...], steps: tuple[int, ...], unit: int, interleave: int) -> Array:
    """(dimensions, chunks): each chunk's place in the box. Along dimension 0 it is in bytes."""
    others = [np.arange(0, extent, step) for extent, step in zip(box[1:], steps[1:])]
    if interleave:  # A copy then takes one group of channels, which is the last dimension but one.
        row = (np.arange(0, box[0], steps[0])[:, None] * unit + np.arange(0, unit, CHUNK)).ravel()
        others[-2] = others[-2][:1]
    else:  # The step along dimension 0 is ignored.
        row = np.arange(0, box[0] * unit, CHUNK)
    return np.array(np.meshgrid(*reversed(others), row, indexing="ij")).reshape(len(box), -1)[::-1]


def unit_bytes(map: TiledMap) -> int:
    """What dimension 0 counts."""
    return map.interleave or map.element_bytes


def count(map: TiledMap) -> int:
    """The chunks of one box."""
    return len(_chunks(map.box, map.steps, unit_bytes(map), map.interleave)[0])


def in_tensor(map: TiledMap, corners: Array) -> tuple[Array, Array]:
    """For boxes at `corners`, (copies, dimensions): each chunk's offset, and its bytes within the tensor."""
    unit = unit_bytes(map)
    along_row, *others = _chunks(map.box, map.steps, unit, map.interleave)
    offset = corners[:, :1] * unit + along_row
    inside = np.clip(map.extents[0] * unit - offset, 0, CHUNK) * (offset >= 0)
    for axis, (within, extent, stride) in enumerate(zip(others, map.extents[1:], map.strides), 1):
        index = corners[:, axis, None] + within
        offset, inside = offset + index * stride, inside * ((index >= 0) & (index < extent))
    return offset, inside


def in_tile(map: TiledMap, start: Array) -> Array:
    """For tiles at `start`, (copies, 1): each chunk's address. A swizzled row takes up its whole span."""
    along_row = _chunks(map.box, map.steps, unit_bytes(map), map.interleave)[0]
    number = np.arange(len(along_row))
    if map.swizzle and not map.interleave:
        return swizzled(start + number // (along_row.max() // CHUNK + 1) * map.swizzle + along_row, map.swizzle)
    return swizzled(start + number * CHUNK, map.swizzle)


def as_loaded(map: TiledMap, chunks: Array, inside: Array) -> Array:
    """What a load puts into the tile. `chunks` is (..., 4 words), and is zero where it is outside the tensor."""
    if map.type.startswith("tf32"):
        rounded = chunks + 0xFFF + (chunks >> 13 & 1) & 0xFFFFE000
        chunks = np.where(chunks & 0x7FFFFFFF > 0x7F800000, np.uint32(_TF32_NAN), rounded)
    if map.fills_with_nan:
        is_outside = np.arange(0, CHUNK, 2) >= inside[..., None]
        chunks = np.where(is_outside, np.uint16(_NAN), chunks.view(np.uint16)).view(np.uint32)
    return chunks
