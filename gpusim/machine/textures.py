"""Texture and surface objects. A handle is the address of a descriptor, which says where the texels are."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from enum import IntEnum

import numpy as np

from gpusim.machine import faults
from gpusim.machine.allocations import MemoryKind
from gpusim.machine.lanes import by_value
from gpusim.machine.observer import Step
from gpusim.numerics.formats import Array, DType
from gpusim.numerics.texture import AddressMode

_LAYOUT = struct.Struct("<5Q2B2s3s16s4?")
DESCRIPTOR_BYTES = _LAYOUT.size


class Shape(IntEnum):
    """How texels are laid out. A 1D array is a plane of one row, and layers and faces count as depth."""

    LINEAR, PLANES, LINES, VOLUME, CUBES = range(5)


@dataclass(frozen=True)
class Descriptor:
    address: int
    width: int
    height: int
    depth: int
    pitch: int
    """From one row to the next, in bytes."""
    shape: int
    channels: int
    type: bytes
    """Of a channel, such as `f4`."""
    address_modes: bytes = bytes(3)
    border: bytes = bytes(16)
    is_surface: bool = False
    is_filtered: bool = False
    has_scaled_reads: bool = False
    has_normalised_coordinates: bool = False

    def __bytes__(self) -> bytes:
        return _LAYOUT.pack(*astuple(self))

    @property
    def dtype(self) -> DType:
        return np.dtype(self.type.decode())

    @property
    def texel_bytes(self) -> int:
        return self.channels * self.dtype.itemsize

    @property
    def extents(self) -> tuple[int, int, int]:
        return self.width, self.height, self.depth

    def mode(self, axis: int) -> AddressMode:
        """Only normalised coordinates can wrap or mirror."""
        mode = AddressMode(self.address_modes[axis])
        return mode if self.has_normalised_coordinates or mode is AddressMode.BORDER else AddressMode.CLAMP

    def address_of(self, byte: Array, y: Array, z: Array) -> Array:
        return np.asarray(self.address + byte + (y + z * self.height) * self.pitch)


def descriptors(step: Step, handles: Array, is_surface: bool) -> Iterator[tuple[Descriptor, Array]]:
    """Each object that the step's lanes use, with those lanes."""
    noun = "surface" if is_surface else "texture"
    for handle, lanes in by_value(handles, step.mask):
        region = step.batch.region_near(handle)
        allocation = region.allocation if region and region.address == handle else None
        if not (region and allocation and allocation.kind is MemoryKind.DRIVER):
            help = f"pass what `cudaCreate{noun.title()}Object` gave, and check that the call succeeded"
            raise faults.fault(step, "out-of-bounds", lanes, f"uses {handle % 2**64:#x} as a {noun} object", help)
        if not region.nbytes:
            message, help = f"uses `{region.name}`, which has been destroyed", "destroy it after its last use"
            raise faults.fault(step, "use-after-free", lanes, message, help, *allocation.origin)
        descriptor = Descriptor(*_LAYOUT.unpack(region.data.tobytes()))
        if descriptor.is_surface != is_surface:
            message, help = (
                f"uses `{region.name}` as a {noun} object, but it is none",
                "create one of each for the array",
            )
            raise faults.fault(step, "out-of-bounds", lanes, message, help, *allocation.origin)
        yield descriptor, lanes
