"""A layout is a function from coordinates to offsets, given by a shape and a stride."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from gpusim.layout.tuples import (
    IntTuple,
    LayoutError,
    compact_strides,
    congruent,
    flatten,
    is_static,
    known_equal,
    normalise,
    notation,
    product,
    split_index,
)
from gpusim.notebook import Drawn


@dataclass(frozen=True, init=False, repr=False)
class Layout(Drawn):
    """A function from coordinates to offsets: multiply each index by its stride, and add.

    `Layout((4, 8), (8, 1))` is CuTe's (4,8):(8,1), a row-major 4 x 8 matrix. Each axis is a *mode*, and its length is
    its *extent*. A mode may itself be a tuple of modes; the innermost ones are the *leaves*.
    Without a stride the layout is compact, first mode fastest.
    """

    shape: IntTuple
    stride: IntTuple

    def __init__(self, shape: IntTuple, stride: IntTuple = None) -> None:
        shape = normalise(shape)
        stride = compact_strides(shape) if stride is None else normalise(stride)
        if not congruent(shape, stride):
            raise LayoutError(f"shape {notation(shape)} and stride {notation(stride)} must be nested alike")
        if any(is_static(extent) and extent < 0 for extent in flatten(shape)):
            raise LayoutError(f"shape {notation(shape)} has a negative extent")
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "stride", stride)

    @classmethod
    def row_major(cls, shape: IntTuple) -> Layout:
        """The compact layout whose last mode is fastest."""
        return cls(shape, compact_strides(normalise(shape), row_major=True))

    @property
    def size(self) -> Any:
        """The number of coordinates."""
        return product(self.shape)

    @property
    def cosize(self) -> Any:
        """How much memory the layout spans, from its lowest offset to its highest, gaps included."""
        return 1 + sum((extent - 1) * abs(stride) for extent, stride in self.leaves)

    @property
    def rank(self) -> int:
        """The number of outermost modes."""
        return len(self.shape) if isinstance(self.shape, tuple) else 1

    @property
    def leaves(self) -> list[tuple[Any, Any]]:
        """(extent, stride) of every innermost mode."""
        return list(zip(flatten(self.shape), flatten(self.stride)))

    def __iter__(self) -> Iterator[Layout]:
        """The outermost modes, each as a layout of its own."""
        return map(Layout, self.shape, self.stride) if isinstance(self.shape, tuple) else iter((self,))

    def __getitem__(self, mode: int) -> Layout:
        return list(self)[mode]

    def __call__(self, *coordinate: IntTuple) -> Any:
        """The offset of a coordinate: one index, one for each mode, or nested to any depth."""
        offset, free = self.slice(coordinate[0] if len(coordinate) == 1 else coordinate)
        return free if free is not None else offset

    def slice(self, coordinate: IntTuple) -> tuple[Any, Layout | None]:
        """Fix some modes, and leave those marked `None` or `:` free. Returns the offset and the free modes."""
        free: list[Layout] = []
        offset = _offset(coordinate, self.shape, self.stride, free)
        return offset, make_layout(*free) if free else None

    def __repr__(self) -> str:
        return f"{notation(self.shape)}:{notation(self.stride)}"


def _offset(coordinate: IntTuple, shape: IntTuple, stride: IntTuple, free: list[Layout]) -> Any:
    """The sum of index * stride over the fixed modes. The modes that are left free are appended to `free`."""
    if coordinate is None or isinstance(coordinate, slice):
        if coordinate is not None and coordinate != slice(None):
            raise LayoutError("a mode is either fixed or left whole with `:`; to take a part of it, use `local_tile`")
        free.append(Layout(shape, stride))
        return 0
    if isinstance(shape, tuple):
        if not isinstance(coordinate, tuple):  # one index stands for all the modes of a tuple
            coordinate = split_index(coordinate, shape)
        if len(coordinate) == len(shape):
            return sum(_offset(*mode, free) for mode in zip(coordinate, shape, stride))
    elif not isinstance(coordinate, tuple):
        return coordinate * stride
    raise LayoutError(f"coordinate {notation(coordinate)} does not fit shape {notation(shape)}")


def make_layout(*modes: Layout) -> Layout:
    """The layout whose modes are these layouts."""
    return Layout(tuple(mode.shape for mode in modes), tuple(mode.stride for mode in modes))


@dataclass(frozen=True)
class Basis:
    """A stride that is a vector, with one step for each axis: CuTe's scaled basis elements, printed as step@axis.

    With the strides 1@0 and 1@1, index * stride adds up to the vector (i, j) instead of an offset in memory.
    That is how an identity tensor computes coordinates.
    """

    steps: tuple[Any, ...]
    __array_ufunc__ = None  # makes NumPy leave `array * basis` to this class

    def __add__(self, other: Basis | int) -> Basis:
        others = other.steps if isinstance(other, Basis) else ()  # the only int added is the 0 that starts a sum
        return Basis(tuple(a + b for a, b in zip_longest(self.steps, others, fillvalue=0)))

    def __mul__(self, factor: Any) -> Basis:
        return Basis(tuple(step * factor for step in self.steps))

    __radd__, __rmul__ = __add__, __mul__

    def __str__(self) -> str:
        moves = [f"{step}@{axis}" for axis, step in enumerate(self.steps) if not is_static(step) or step]
        return "+".join(moves) or "0"


@dataclass(frozen=True, repr=False)
class Swizzle:
    """A permutation of offsets that spreads a tile's columns over the banks of shared memory.

    It XORs `bits` bits of an offset, from bit `base` up, with the bits `shift` places higher. The bits below `base`
    are left alone, so runs of 2**base neighbours stay together. With a negative shift the two fields swap roles.
    """

    bits: int
    base: int
    shift: int

    def __post_init__(self) -> None:
        if self.bits < 0 or self.base < 0 or abs(self.shift) < self.bits or self.base + abs(self.shift) > 30:
            raise LayoutError(f"{self} needs B >= 0, M >= 0, |S| >= B and M + |S| <= 30")

    def __call__(self, offset: Any) -> Any:
        mask = ((1 << self.bits) - 1) << self.base
        if self.shift >= 0:
            return offset ^ ((offset >> self.shift) & mask)
        return offset ^ ((offset & mask) << -self.shift)

    def __repr__(self) -> str:
        return f"Sw<{self.bits},{self.base},{self.shift}>"


@dataclass(frozen=True, repr=False)
class SwizzledLayout(Drawn):
    """The composition swizzle o layout: the layout gives an offset, and the swizzle then permutes it."""

    swizzle: Swizzle
    layout: Layout
    offset: Any = 0
    """What the fixed modes of a slice contribute. It is added before the swizzle, which mixes it with the rest."""

    @property
    def shape(self) -> IntTuple:
        return self.layout.shape

    @property
    def size(self) -> Any:
        return self.layout.size

    def __call__(self, *coordinate: IntTuple) -> Any:
        """The offset of a coordinate; or, if it leaves modes free with `None`, the layout of those."""
        offset, free = self.layout.slice(coordinate[0] if len(coordinate) == 1 else coordinate)
        if free is None:
            return self.swizzle(offset if known_equal(self.offset, 0) else self.offset + offset)
        from gpusim.layout.algebra import swizzled_slice  # the algebra is built on this file

        return swizzled_slice(self, offset, free)

    def __repr__(self) -> str:
        offset = "" if known_equal(self.offset, 0) else f"{self.offset} o "
        return f"{self.swizzle} o {offset}{self.layout}"
