"""Arrays over lanes.

Every register and mask is an array over (blocks, threads), with threads padded to whole warps. Along an axis where it
does not vary it keeps length 1, so a constant is (1, 1) and a function of threadIdx (1, threads).
Such arrays are never changed in place.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TypeVar

import numpy as np

from gpusim.diagnostics import numbered
from gpusim.gpus import WARP_SIZE
from gpusim.numerics.formats import SIGNED, UNSIGNED, Array, DType

ALL: Array = np.ones((1, 1), bool)
NONE: Array = np.zeros((1, 1), bool)
FULL_MASK = 0xFFFFFFFF

Dim3 = tuple[int, int, int]
_Number = TypeVar("_Number", int, Array)


@dataclass(frozen=True)
class Geometry:
    """A launch's shape. Blocks and threads go by linear index, x fastest; but a cluster's blocks are consecutive."""

    grid: Dim3
    block: Dim3
    cluster: Dim3 | None = None
    """In blocks. None if the launch names none, which makes each block a cluster of its own."""

    @cached_property
    def cluster_shape(self) -> Dim3:
        return self.cluster or (1, 1, 1)

    @cached_property
    def cluster_blocks(self) -> int:
        return math.prod(self.cluster_shape)

    @cached_property
    def cluster_grid(self) -> Dim3:
        """The grid, counted in clusters."""
        x, y, z = (extent // size for extent, size in zip(self.grid, self.cluster_shape))
        return x, y, z

    def block_index(self, block: _Number, axis: int) -> _Number:
        """One coordinate of `blockIdx`."""
        cluster = coordinate(block // self.cluster_blocks, self.cluster_grid, axis)
        within = coordinate(block % self.cluster_blocks, self.cluster_shape, axis)
        index: _Number = cluster * self.cluster_shape[axis] + within
        return index

    def whole_clusters(self, blocks: range) -> range:
        """These blocks, and the others of their clusters."""
        size = self.cluster_blocks
        return range(blocks.start - blocks.start % size, blocks.stop + -blocks.stop % size)

    @cached_property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @cached_property
    def threads(self) -> int:
        return math.prod(self.block)

    @cached_property
    def warps(self) -> int:
        return -(-self.threads // WARP_SIZE)

    @cached_property
    def width(self) -> int:
        """Threads, padded to whole warps."""
        return self.warps * WARP_SIZE

    @cached_property
    def thread_ids(self) -> Array:
        return np.arange(self.width)[None]

    @cached_property
    def lane_ids(self) -> Array:
        return self.thread_ids % WARP_SIZE

    def by_warp(self, x: Array) -> Array:
        """(blocks, threads, ...) as (blocks, warps, 32, ...)."""
        if x.shape[1] == 1:
            x = np.broadcast_to(x, (len(x), self.width, *x.shape[2:]))
        return x.reshape(len(x), self.warps, WARP_SIZE, *x.shape[2:])

    def ballot(self, mask: Array) -> Array:
        """For each lane, its warp's mask as one word."""
        words = np.packbits(self.by_warp(mask), axis=2, bitorder="little").view("<u4")[..., 0]
        return to_lanes(words)

    def equal_lanes(self, values: Array) -> Array:
        """For each lane, the lanes of its warp that hold the same value, as one word."""
        warps = self.by_warp(values)
        equal = np.packbits(warps[..., None] == warps[..., None, :], axis=-1, bitorder="little")
        return equal.view("<u4").reshape(len(values), -1)

    def block_name(self, block: int) -> str:
        return f"block {_written([self.block_index(block, axis) for axis in range(3)], self.grid)}"

    def thread_name(self, thread: int) -> str:
        return f"thread {_written([coordinate(thread, self.block, axis) for axis in range(3)], self.block)}"

    def who(self, block: int, thread: int) -> str:
        return f"{self.thread_name(thread)} of {self.block_name(block)}"

    def threads_in(self, mask: Array, row: int) -> str:
        """For example "threads 0-15"."""
        return numbered("thread", np.flatnonzero(np.broadcast_to(row_of(mask, row), self.width)).tolist())


def coordinate(index: _Number, shape: Dim3, axis: int) -> _Number:
    along: _Number = index // math.prod(shape[:axis]) % shape[axis]
    return along


def _written(coordinates: list[int], shape: Dim3) -> str:
    x, y, z = coordinates
    return f"({x}, {y}, {z})" if shape[2] > 1 else f"({x}, {y})" if shape[1] > 1 else str(x)


def to_lanes(per_warp: Array) -> Array:
    return np.repeat(per_warp, WARP_SIZE, axis=1)


def row_of(x: Array, row: int) -> Array:
    """One block's part of an array."""
    return np.asarray(x[row if len(x) > 1 else 0])


def lane_of(x: Array, row: int, thread: int) -> Array:
    return np.asarray(x[row if len(x) > 1 else 0, thread if x.shape[1] > 1 else 0])


def first_lane(mask: Array) -> tuple[int, int]:
    """(row, thread) of the first lane that is set."""
    return divmod(int(mask.argmax()), int(mask.shape[1]))


def any_along(mask: Array, *axes: int) -> Array:
    return np.asarray(mask.any(axis=axes))


def both(a: Array, b: Array) -> Array:
    return b if a is ALL else a if b is ALL else a & b


def compact(mask: Array) -> Array:
    """The same mask, with length 1 along the axes where it does not vary."""
    if len(mask) > 1 and (mask == mask[:1]).all():
        mask = mask[:1]
    if mask.shape[1] > 1 and (mask == mask[:, :1]).all():
        mask = mask[:, :1]
    return ALL if mask.size == 1 and mask.item() else mask


def union(masks: list[Array]) -> Array:
    return masks[0] if len(masks) == 1 else compact(reduce(np.logical_or, masks))


def split(mask: Array, condition: Array) -> tuple[Array | None, Array | None]:
    """The lanes of `mask` where `condition` holds, and the others. None stands for no lanes."""
    if condition.size == 1:
        return (mask, None) if condition.item() else (None, mask)
    yes = both(mask, condition)
    if not yes.any():
        return None, mask
    no = both(mask, ~condition)
    return (compact(yes), compact(no)) if no.any() else (mask, None)


def by_value(values: Array, mask: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct value among the lanes of `mask`, with the lanes that hold it."""
    left: Array | None = mask
    while left is not None:
        value = lane_of(values, *first_lane(left))
        lanes, left = split(left, values == value)
        assert lanes is not None
        yield int(value), lanes


def reinterpret(value: Array, dtype: DType) -> Array:
    """A register's bits as `dtype`. A wider register gives its low bits; a narrower one is sign-extended."""
    if dtype.kind == "b":
        return value.astype(bool, copy=False)
    if value.itemsize != dtype.itemsize:
        value = value.view(SIGNED[value.itemsize]).astype(UNSIGNED[dtype.itemsize])
    return value.view(dtype)


def pack(parts: list[Array], dtype: DType) -> Array:
    """The parts' bytes, side by side, as (blocks, threads, items of `dtype`)."""
    if len(parts) == 1:
        return parts[0][..., None].view(dtype)
    return np.stack(np.broadcast_arrays(*parts), axis=-1).view(dtype)


def unpack(items: Array) -> list[Array]:
    """(blocks, threads, n) as n registers."""
    return [items[..., index] for index in range(items.shape[-1])]
