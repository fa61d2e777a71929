"""A CUDA array. A GPU lays one out as it likes; here it is rows, each padded to the widest access."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpusim.diagnostics import InputError
from gpusim.machine.allocations import Allocation, ArrayView, MemoryKind
from gpusim.machine.textures import Descriptor, Shape
from gpusim.numerics.formats import DType
from gpusim.programs.failures import CudaError
from gpusim.programs.host_program import HostProgram
from gpusim.programs.transfers import Box, Direction, End

LAYERED, SURFACE, CUBEMAP, GATHER = 1, 2, 4, 8
_ROW_ALIGNMENT = 16
_KINDS = {0: "i", 1: "u", 2: "f"}
_NO_KIND = 3

ChannelFormat = tuple[int, ...]
"""A `cudaChannelFormatDesc`: the bits of four channels, and their kind."""


def texel_format(format: ChannelFormat) -> tuple[DType, int]:
    """The type of a channel, and how many there are."""
    *widths, kind = format
    if kind > _NO_KIND:
        raise InputError(f"the texel format number {kind} is not modelled; use a signed, unsigned or float kind")
    bits, channels = widths[0], 4 - widths.count(0)
    is_even = channels in (1, 2, 4) and widths[:channels] == [bits] * channels
    if not (is_even and kind in _KINDS and bits in ((16, 32) if _KINDS[kind] == "f" else (8, 16, 32))):
        help = "a texel has 1, 2 or 4 equal channels: integers of 8, 16 or 32 bits, or floats of 16 or 32"
        raise CudaError("InvalidChannelDescriptor", f"a texel cannot have the bits {tuple(widths)} of this kind", help)
    return np.dtype(f"{_KINDS[kind]}{bits // 8}"), channels


@dataclass(frozen=True)
class CudaArray:
    allocation: Allocation
    format: ChannelFormat
    extent: tuple[int, int, int]
    """As it was asked for, with 0 for a dimension that it lacks."""
    flags: int
    texels: Descriptor

    @property
    def row_bytes(self) -> int:
        return self.texels.width * self.texels.texel_bytes

    def end(self, program: HostProgram, position: tuple[int, int, int], box: Box, kind: int, is_target: bool) -> End:
        """A part of it, as one end of a copy. x counts bytes."""
        name, texels = self.allocation.view.name, self.texels
        if kind in (Direction.HostToHost, Direction.DeviceToHost if is_target else Direction.HostToDevice):
            cause = f"the copy says `cudaMemcpy{Direction(kind).name}`, but `{name}` is on the device"
            raise CudaError("InvalidMemcpyDirection", cause, "say `cudaMemcpyDefault`", kind="copy-direction")
        wanted, whole = (box.width, box.height, box.depth), (self.row_bytes, texels.height, texels.depth)
        if any(start + size > most for start, size, most in zip(position, wanted, whole)):
            cause = f"this copies {wanted} from {position} on, but `{name}` has {whole}, with x in bytes"
            help = "with an array, `cudaMemcpy3D` counts x in elements, and the other calls in bytes"
            raise CudaError("InvalidValue", cause, help, *self.allocation.origin, kind="copy-overrun")
        address = int(texels.address_of(*map(np.asarray, position)))
        return End(program.site, None, address, box, texels.pitch, texels.pitch * texels.height, self.allocation)


def new_array(program: HostProgram, format: ChannelFormat, extent: tuple[int, int, int], flags: int) -> CudaArray:
    (dtype, channels), site = texel_format(format), program.site
    width, height, depth = (max(size, 1) for size in extent)
    texel_bytes = channels * dtype.itemsize
    pitch = width * texel_bytes + -width * texel_bytes % _ROW_ALIGNMENT
    allocation = program.memory.allocate(
        pitch * height * depth, MemoryKind.DEVICE, site.pointer_name or "a CUDA array", site.place
    )
    program.memory.backings[allocation].site = site
    axes = [
        (extent[2], pitch * height),
        (extent[1], pitch),
        (width, texel_bytes),
        (channels * (channels > 1), dtype.itemsize),
    ]
    sizes, strides = zip(*(axis for axis in axes if axis[0]))
    allocation.view = ArrayView(allocation.view.name, dtype, sizes, strides)
    if flags & CUBEMAP:
        shape = Shape.CUBES
    elif flags & LAYERED:
        shape = Shape.PLANES if extent[1] else Shape.LINES
    else:
        shape = Shape.VOLUME if extent[2] else Shape.PLANES
    texels = Descriptor(allocation.address, width, height, depth, pitch, shape, channels, dtype.str[1:].encode())
    return CudaArray(allocation, format, extent, flags, texels)


def array_named(program: HostProgram, handle: int) -> CudaArray:
    array = program.named_by(handle, CudaArray, "array")
    if not program.memory.is_live(array.allocation):
        raise CudaError("InvalidResourceHandle", "`cudaDeviceReset` has freed this array", "allocate it again")
    return array
