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
    normalise,
    notation,
    product,
    split_index,
)


@dataclass(frozen=True, init=False, repr=False)
class Layout:
    """`Layout((4, 8), (8, 1))` is CuTe's (4,8):(8,1). Without a stride it is compact, first mode fastest."""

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
        return cls(shape, compact_strides(normalise(shape), row_major=True))

    @property
    def size(self) -> Any:
        """The number of coordinates."""
        return product(self.shape)

    @property
    def cosize(self) -> Any:
        """The length of the span of offsets."""
        return 1 + sum((extent - 1) * abs(stride) for extent, stride in self.leaves)

    @property
    def rank(self) -> int:
        return len(self.shape) if isinstance(self.shape, tuple) else 1

    @property
    def leaves(self) -> list[tuple[Any, Any]]:
        """(extent, stride) of every innermost mode."""
        return list(zip(flatten(self.shape), flatten(self.stride)))

    def __iter__(self) -> Iterator[Layout]:
        """The modes."""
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
    if coordinate is None or isinstance(coordinate, slice):
        if coordinate is not None and coordinate != slice(None):
            raise LayoutError("a mode is either fixed or left whole with `:`; to take a part of it, use `local_tile`")
        free.append(Layout(shape, stride))
        return 0
    if isinstance(shape, tuple):
        if not isinstance(coordinate, tuple):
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
    """A stride that moves along an axis, not through memory. With these, a layout's offsets are coordinates."""

    steps: tuple[Any, ...]
    __array_ufunc__ = None  # makes NumPy leave `array * basis` to this class

    def __add__(self, other: Basis | int) -> Basis:
        others = other.steps if isinstance(other, Basis) else ()
        return Basis(tuple(a + b for a, b in zip_longest(self.steps, others, fillvalue=0)))

    def __mul__(self, factor: Any) -> Basis:
        return Basis(tuple(step * factor for step in self.steps))

    __radd__, __rmul__ = __add__, __mul__

    def __str__(self) -> str:
        moves = [f"{step}@{axis}" for axis, step in enumerate(self.steps) if not is_static(step) or step]
        return "+".join(moves) or "0"


@dataclass(frozen=True, repr=False)
class Swizzle:
    """XOR `bits` bits of an offset, from bit `base` up, with the bits `shift` places higher."""

    bits: int
    base: int
    shift: int

    def __post_init__(self) -> None:
        if self.bits < 0 or self.base < 0 or abs(self.shift) < self.bits or self.base + abs(self.shift) > 30:
            raise LayoutError(f"{self} needs B >= 0, M >= 0, |S| >= B and M + |S| <= 30")

    def __call__(self, offset: Any) -> Any:
        mask = ((1 << self.bits) - 1) << self.base
        return offset ^ ((offset >> self.shift) & mask if self.shift >= 0 else (offset & mask) << -self.shift)

    def __repr__(self) -> str:
        return f"Sw<{self.bits},{self.base},{self.shift}>"


@dataclass(frozen=True, repr=False)
class SwizzledLayout:
    """A layout, and then a swizzle of its offsets."""

    swizzle: Swizzle
    layout: Layout

    @property
    def shape(self) -> IntTuple:
        return self.layout.shape

    @property
    def size(self) -> Any:
        return self.layout.size

    def __call__(self, *coordinate: IntTuple) -> Any:
        return self.swizzle(self.layout(*coordinate))

    def __repr__(self) -> str:
        return f"{self.swizzle} o {self.layout}"
