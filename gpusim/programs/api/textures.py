"""Creating texture and surface objects. Each is a small allocation that holds a descriptor."""

from __future__ import annotations

import struct
from dataclasses import replace

import numpy as np

from gpusim.diagnostics import InputError
from gpusim.machine.allocations import Allocation, MemoryKind
from gpusim.machine.textures import DESCRIPTOR_BYTES, Descriptor, Shape
from gpusim.numerics.texture import AddressMode
from gpusim.programs import properties
from gpusim.programs.calls import Pointer, also_named, call
from gpusim.programs.cuda_arrays import array_named, texel_format
from gpusim.programs.failures import CudaError
from gpusim.programs.host_program import HostProgram

_ARRAY, _LINEAR, _PITCHED = 0, 2, 3
_RESOURCE_BYTES = 144
_RESOURCE = struct.Struct("iQ5i3Q")
"""A `cudaResourceDesc`: its type, an array or a pointer, a format, and a size or else a width, a height and a pitch."""
_SAMPLING = struct.Struct("3i3i16si20xii")
"""A `cudaTextureDesc`: address modes; filter, read mode and sRGB; border; normalised; what mipmaps and cubes use."""


def _texels(program: HostProgram, resource: bytes, allowed: tuple[int, ...]) -> Descriptor:
    type, pointer, *format, width, height, pitch = _RESOURCE.unpack_from(resource)
    if type not in allowed:
        help = "zero the `cudaResourceDesc`, and set its `resType`; a surface needs `cudaResourceTypeArray`"
        raise CudaError("InvalidValue", f"this object cannot have the resource type {type}", help)
    if type == _ARRAY:
        return array_named(program, pointer).texels
    (dtype, channels), limits = texel_format(tuple(format)), properties.fields(program.gpu)
    if not pointer or pointer % limits["textureAlignment"]:
        cause = f"a texture's memory must start at a multiple of {limits['textureAlignment']} bytes, and not at null"
        raise CudaError("InvalidValue", cause, "give the start of an allocation")
    code = dtype.str[1:].encode()
    if type == _LINEAR:
        return Descriptor(pointer, width // (channels * dtype.itemsize), 1, 1, 0, Shape.LINEAR, channels, code)
    if pitch % limits["texturePitchAlignment"]:
        cause = f"a texture's pitch must be a multiple of {limits['texturePitchAlignment']} bytes, not {pitch:,}"
        raise CudaError("InvalidValue", cause, "allocate it with `cudaMallocPitch`")
    if any(size > most for size, most in zip((width, height, pitch), limits["maxTexture2DLinear"])):
        cause = f"a texture's width, height and pitch are at most {tuple(limits['maxTexture2DLinear'])}"
        raise CudaError("InvalidValue", cause, "give the width in texels, and the pitch in bytes")
    return Descriptor(pointer, width, height, 1, pitch, Shape.PLANES, channels, code)


def _with_sampling(texels: Descriptor, sampling: bytes) -> Descriptor:
    *modes, is_filtered, is_scaled, is_srgb, border, is_normalised, _, is_seamless = _SAMPLING.unpack(sampling)
    if not (set(modes) <= set(AddressMode) and {is_filtered, is_scaled} <= {0, 1}):
        raise CudaError("InvalidValue", "one of the texture's modes does not exist", "zero the `cudaTextureDesc` first")
    can_scale = texels.dtype.kind != "f" and texels.dtype.itemsize < 4
    if is_filtered and not (texels.dtype.kind == "f" or (is_scaled and can_scale)):
        help = "use `cudaFilterModePoint`; or for 8 and 16 bits, `cudaReadModeNormalizedFloat`"
        raise CudaError("InvalidFilterSetting", "a texture that gives integers cannot be filtered", help)
    if is_scaled and texels.dtype.itemsize == 4:
        cause = "only integers of 8 and 16 bits can be read as normalised floats"
        raise CudaError("InvalidNormSetting", cause, "use `cudaReadModeElementType`")
    if (is_srgb and texels.dtype == np.uint8 and is_scaled) or (
        is_seamless and is_filtered and texels.shape == Shape.CUBES
    ):
        raise InputError("sRGB textures and seamless cubemaps are not modelled; set `sRGB` and `seamlessCubemap` to 0")
    return replace(
        texels,
        address_modes=bytes(modes),
        border=border,
        is_filtered=bool(is_filtered),
        has_scaled_reads=bool(is_scaled and can_scale),
        has_normalised_coordinates=bool(is_normalised),
    )


def _create(program: HostProgram, result: Pointer, descriptor: Descriptor, given: bytes) -> None:
    name = program.site.pointer_name or ("a surface object" if descriptor.is_surface else "a texture object")
    allocation = program.memory.allocate(DESCRIPTOR_BYTES, MemoryKind.DRIVER, name, program.site.place)
    allocation.data[:], allocation.writable = np.frombuffer(bytes(descriptor), np.uint8), False
    program.texture_objects[allocation] = given
    program.memory.put(result, "Q", allocation.address)


def _named(program: HostProgram, handle: Pointer) -> Allocation:
    allocation = program.memory.allocation_at(handle)
    if allocation is None or allocation.address != handle or allocation not in program.texture_objects:
        raise CudaError("InvalidValue", "this is no texture or surface object", "create it first")
    return allocation


@call
def cudaCreateTextureObject(
    program: HostProgram, result: Pointer, resource: Pointer, sampling: Pointer, view: Pointer
) -> None:
    if view:
        raise InputError(f"resource views are not modelled, and {program.site.place} gives one; pass a null pointer")
    where, how = program.memory.read(resource, _RESOURCE_BYTES), program.memory.read(sampling, _SAMPLING.size)
    _create(program, result, _with_sampling(_texels(program, where, (_ARRAY, _LINEAR, _PITCHED)), how), where + how)


@call
def cudaCreateSurfaceObject(program: HostProgram, result: Pointer, resource: Pointer) -> None:
    """An H100 does not ask for `cudaArraySurfaceLoadStore`."""
    where = program.memory.read(resource, _RESOURCE_BYTES)
    _create(program, result, replace(_texels(program, where, (_ARRAY,)), is_surface=True), where)


@also_named("cudaDestroySurfaceObject")
@call
def cudaDestroyTextureObject(program: HostProgram, handle: Pointer) -> None:
    """Destroying none, or one a second time, is no error."""
    if handle and program.memory.is_live(allocation := _named(program, handle)):
        program.memory.free(allocation, program.site.place)


@also_named("cudaGetSurfaceObjectResourceDesc")
@call
def cudaGetTextureObjectResourceDesc(program: HostProgram, result: Pointer, handle: Pointer) -> None:
    program.memory.write(result, program.texture_objects[_named(program, handle)][:_RESOURCE_BYTES])


@call
def cudaGetTextureObjectTextureDesc(program: HostProgram, result: Pointer, handle: Pointer) -> None:
    program.memory.write(result, program.texture_objects[_named(program, handle)][_RESOURCE_BYTES:])
