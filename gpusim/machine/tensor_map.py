"""A tensor map: 128 bytes that describe a tensor in global memory, and the box of it that one copy moves.

Dimension 0 is the contiguous one. NVIDIA calls the bytes opaque; the layout here was read off an H100's driver.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from gpusim.diagnostics import InputError

MAP_BYTES, USED_BYTES = 128, 64
MAX_RANK = 5
CHUNK = 16
"""Bulk copies move pieces of this many bytes, and swizzles permute them."""

SIZES = {"u8": 1, "u16": 2, "u32": 4, "s32": 4, "u64": 8, "s64": 8, "f16": 2, "f32": 4, "f32.ftz": 4, "f64": 8}
SIZES |= {"bf16": 2, "tf32": 4, "tf32.ftz": 4}
TYPES = tuple(SIZES)
"""In the order in which `tensormap.replace` numbers them."""
SWIZZLES, INTERLEAVES = (0, 32, 64, 128), (0, 16, 32)
"""In bytes, by their numbers."""
_MAX_BOX_BYTES = 228 * 1024

# For each field: its first bit and its width. Those for each dimension follow one another.
_BITS = {
    "address": (0, 64),
    "rank": (68, 3),
    "type": (71, 4),
    "interleave": (75, 2),
    "swizzle": (77, 2),
    "fill": (79, 1),
    "rounds": (80, 1),
    "promotion": (81, 2),
    "stride": (96, 32),
    "stride's top": (224, 4),
    "extent": (256, 32),
    "step": (416, 3),
    "box": (440, 8),
    "box bytes": (512, 32),
    "pattern bytes": (576, 32),
}


def _get(bits: int, field: str, axis: int = 0) -> int:
    first, width = _BITS[field]
    return bits >> first + axis * width & (1 << width) - 1


def _put(bits: int, field: str, value: int, axis: int = 0) -> int:
    first, width = _BITS[field]
    return bits ^ (_get(bits, field, axis) ^ value % (1 << width)) << first + axis * width


def with_field(bits: int, field: str, value: int, axis: int = 0) -> int:
    """A map's bits with one field changed. Fields have the names and values that `tensormap.replace` gives them."""
    if field == "elemtype":  # tf32 is f32 that is rounded on its way.
        return _put(_put(bits, "type", value - 4 if value > 10 else value), "rounds", value > 10)
    if field == "global_stride":
        return _put(_put(bits, "stride", value >> 4, axis), "stride's top", value >> 36, axis)
    counts = {"global_dim": "extent", "box_dim": "box", "element_stride": "step"}
    if field in counts:
        return _put(bits, counts[field], value - 1, axis)
    others = {"global_address": "address", "interleave_layout": "interleave", "swizzle_mode": "swizzle"}
    return _put(bits, (others | {"fill_mode": "fill", "rank": "rank"})[field], value)


@dataclass(frozen=True)
class TiledMap:
    address: int
    type: str
    extents: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes, for each dimension but the first."""
    box: tuple[int, ...]
    steps: tuple[int, ...]
    """A copy takes every so many elements of the box."""
    interleave: int = 0
    """If not 0, dimension 0 counts groups of channels that are this many bytes wide."""
    swizzle: int = 0
    promotion: int = 0
    fills_with_nan: bool = False

    @property
    def rank(self) -> int:
        return len(self.extents)

    @property
    def element_bytes(self) -> int:
        return SIZES[self.type]

    @property
    def _box_bytes(self) -> int:
        """As the driver works it out."""
        return self.element_bytes * math.prod(extent // step for extent, step in zip(self.box, self.steps))

    def to_bytes(self) -> bytes:
        """Raises InputError for a map that `cuTensorMapEncodeTiled` refuses."""
        if problem := next(self.problems(), None):
            raise InputError(problem)
        bits = _put(_put(0, "promotion", self.promotion), "box bytes", self._box_bytes)
        bits = _put(bits, "pattern bytes", 8 * self.swizzle or CHUNK)
        fields: dict[str, Sequence[int]] = {
            "global_address": [self.address],
            "rank": [self.rank - 1],
            "elemtype": [TYPES.index(self.type)],
            "interleave_layout": [INTERLEAVES.index(self.interleave)],
            "swizzle_mode": [SWIZZLES.index(self.swizzle)],
            "fill_mode": [self.fills_with_nan],
            "global_dim": self.extents,
            "global_stride": self.strides,
            "box_dim": self.box,
            "element_stride": self.steps,
        }
        for field, values in fields.items():
            for axis, value in enumerate(values):
                bits = with_field(bits, field, value, axis)
        return bits.to_bytes(MAP_BYTES, "little")

    def problems(self) -> Iterator[str]:
        """Each is a cause and a remedy, with a semicolon between."""
        alignment = max(self.interleave, CHUNK)
        if not (least := 3 if self.interleave else 1) <= self.rank <= MAX_RANK:
            yield f"this tensor map has {self.rank} dimensions; give it {least} to {MAX_RANK}"
        if self.address % alignment or self.address >> 57:
            yield f"the tensor starts at {self.address:#x}; give a device address that is a multiple of {alignment}"
        for stride in self.strides:
            if stride % alignment or not 0 <= stride < 2**40:
                yield f"the tensor has a stride of {stride:,} bytes; pad it to a multiple of {alignment}, below 2^40"
        for what, values, most in (("tensor", self.extents, 2**32), ("box", self.box, 256), ("step", self.steps, 8)):
            for value in values:
                if not 1 <= value <= most:
                    yield f"the {what} is {value:,} elements along one dimension; make it from 1 to {most:,}"
        if (row := self.box[0] * self.element_bytes) % CHUNK:
            yield f"a row of the box has {row} bytes; make it a multiple of {CHUNK}"
        if self.swizzle and not self.interleave and row > self.swizzle:
            yield f"a row of the box has {row} bytes, but its swizzle spans {self.swizzle}; copy narrower boxes"
        if self.fills_with_nan and "f" not in self.type:
            yield f"a tensor of {self.type} has no NaN to fill with; fill with zeros"
        if self._box_bytes > _MAX_BOX_BYTES:
            yield f"the box has {self._box_bytes:,} bytes, which is more than shared memory; use a smaller box"


@lru_cache(maxsize=256)
def decode(data: bytes) -> TiledMap | None:
    """None if the bytes are no tiled map."""
    bits = int.from_bytes(data, "little")
    rank, type, interleave = _get(bits, "rank") + 1, _get(bits, "type"), _get(bits, "interleave")
    if rank > MAX_RANK or type > TYPES.index("bf16") or interleave >= len(INTERLEAVES) or bits >> 64 & 0xF:
        return None
    extents, box, steps = (tuple(_get(bits, f, axis) + 1 for axis in range(rank)) for f in ("extent", "box", "step"))
    strides = tuple(_get(bits, "stride", a) << 4 | _get(bits, "stride's top", a) << 36 for a in range(rank - 1))
    name = "t" + TYPES[type] if _get(bits, "rounds") and TYPES[type].startswith("f32") else TYPES[type]
    layout = INTERLEAVES[interleave], SWIZZLES[_get(bits, "swizzle")], _get(bits, "promotion")
    return TiledMap(_get(bits, "address"), name, extents, strides, box, steps, *layout, bool(_get(bits, "fill")))


_DRIVER_TYPES = ("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16", "f32.ftz", "tf32", "tf32.ftz")


def from_driver_arguments(
    type: int,
    address: int,
    extents: tuple[int, ...],
    strides: tuple[int, ...],
    box: tuple[int, ...],
    steps: tuple[int, ...],
    *options: int,
) -> TiledMap:
    """Those of `cuTensorMapEncodeTiled`. The options are its enums for interleave, swizzle, L2 promotion and fill."""
    interleave, swizzle, promotion, fill = options
    for what, value, count in (
        ("data type", type, len(_DRIVER_TYPES)),
        ("interleave", interleave, len(INTERLEAVES)),
        ("swizzle", swizzle, len(SWIZZLES)),
        ("L2 promotion", promotion, 4),
        ("fill", fill, 2),
    ):
        if not 0 <= value < count:
            raise InputError(f"Hopper has no {what} number {value}; give one of the enum's first {count} values")
    layout = INTERLEAVES[interleave], SWIZZLES[swizzle], promotion
    return TiledMap(address, _DRIVER_TYPES[type], extents, strides, box, steps, *layout, bool(fill))
