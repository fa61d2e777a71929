"""CUDA arrays, the memory behind most textures and all surfaces, and the copies to and from them."""

from __future__ import annotations

from gpusim.programs import properties
from gpusim.programs.api.copies import check_pitch, copy_as_called
from gpusim.programs.calls import Int, Pointer, Size, ThreeWords, Unsigned, call
from gpusim.programs.cuda_arrays import (
    CUBEMAP,
    GATHER,
    LAYERED,
    SURFACE,
    CudaArray,
    array_named,
    new_array,
    texel_format,
)
from gpusim.programs.failures import CudaError, check_flags
from gpusim.programs.host_program import HostProgram
from gpusim.programs.transfers import Box, End, end_at


def _limits(program: HostProgram, extent: ThreeWords, flags: int) -> list[list[int]]:
    """The largest extents of this kind of array. It must be within one of them."""
    _, height, depth = extent
    if flags & CUBEMAP:
        kind = "CubemapLayered" if flags & LAYERED else "Cubemap"
    elif flags & LAYERED:
        kind = "2DLayered" if height else "1DLayered"
    else:
        kind = "3D" if depth else "2D" if height else "1D"
    fields, family = properties.fields(program.gpu), "Surface" if flags & SURFACE else "Texture"
    most = fields["maxTexture2DGather" if flags & GATHER else f"max{family}{kind}"]
    most = most if isinstance(most, list) else [most]
    if flags & CUBEMAP:
        return [[most[0], most[0], 6 * most[1] if flags & LAYERED else 6]]
    if kind == "1DLayered":
        return [[most[0], 0, most[1]]]
    return [[*most, 0, 0][:3], *([fields["maxTexture3DAlt"]] if family + kind == "Texture3D" else [])]


def _check_extent(program: HostProgram, extent: ThreeWords, flags: int) -> None:
    width, height, depth = extent
    rules = (
        (width > 0, "its width cannot be 0"),
        (depth > 0 or not flags & LAYERED, "a layered array's depth is its number of layers"),
        (height > 0 or not depth or flags & LAYERED, "without layers, an array with a depth needs a height"),
        (not flags & CUBEMAP or (width == height and depth and not depth % 6), "a cubemap has six square faces"),
        (not flags & GATHER or (height and not depth), "only a 2D array can be gathered from"),
    )
    help = "give the extents in elements, and 0 for the dimensions that it lacks"
    for holds, rule in rules:
        if not holds:
            raise CudaError("InvalidValue", f"an array cannot have the extents {extent}: {rule}", help)
    limits = _limits(program, extent, flags)
    if not any(all(size <= most for size, most in zip(extent, limit)) for limit in limits):
        raise CudaError("InvalidValue", f"such an array has extents of at most {tuple(limits[0])}, not {extent}", help)


@call
def cudaMalloc3DArray(
    program: HostProgram, result: Pointer, format: Pointer, extent: ThreeWords, flags: Unsigned
) -> None:
    program.forbid_during_capture()
    description = program.memory.get(format, "5i")
    texel_format(description)
    check_flags(flags, LAYERED | SURFACE | CUBEMAP | GATHER)
    _check_extent(program, extent, flags)
    program.memory.put(result, "Q", program.new_handle(new_array(program, description, extent, flags)))


@call
def cudaMallocArray(
    program: HostProgram, result: Pointer, format: Pointer, width: Size, height: Size, flags: Unsigned
) -> None:
    cudaMalloc3DArray(program, result, format, (width, height, 0), flags)


@call
def cudaFreeArray(program: HostProgram, handle: Pointer) -> None:
    if handle:
        program.forbid_during_capture()
        array = array_named(program, handle)
        program.wait_for()
        program.memory.free(array.allocation, program.site.place)
        program.destroy(handle)


@call
def cudaArrayGetInfo(program: HostProgram, format: Pointer, extent: Pointer, flags: Pointer, handle: Pointer) -> None:
    array = array_named(program, handle)
    for result, layout, values in (
        (format, "5i", array.format),
        (extent, "3Q", array.extent),
        (flags, "I", [array.flags]),
    ):
        if result:
            program.memory.put(result, layout, *values)


@call
def cudaGetChannelDesc(program: HostProgram, format: Pointer, handle: Pointer) -> None:
    cudaArrayGetInfo(program, format, 0, 0, handle)


def _plain_end(program: HostProgram, argument: int, address: int, box: Box, pitch: int) -> End:
    if box.height > 1:
        check_pitch(pitch, box.width, "InvalidPitchValue")
    return end_at(program, argument, address, box, pitch)


@call
def cudaMemcpy2DToArrayAsync(
    program: HostProgram,
    to: Pointer,
    x: Size,
    y: Size,
    source: Pointer,
    pitch: Size,
    width: Size,
    height: Size,
    kind: Int,
    stream: Pointer,
) -> None:
    """In the 2D calls, x and the width count bytes."""
    if not (box := Box(width, height)).is_empty:
        target = array_named(program, to).end(program, (x, y, 0), box, kind, is_target=True)
        copy_as_called(program, target, _plain_end(program, 3, source, box, pitch), kind, stream)


@call
def cudaMemcpy2DToArray(
    program: HostProgram,
    to: Pointer,
    x: Size,
    y: Size,
    source: Pointer,
    pitch: Size,
    width: Size,
    height: Size,
    kind: Int,
) -> None:
    cudaMemcpy2DToArrayAsync(program, to, x, y, source, pitch, width, height, kind, 0)


@call
def cudaMemcpy2DFromArrayAsync(
    program: HostProgram,
    to: Pointer,
    pitch: Size,
    source: Pointer,
    x: Size,
    y: Size,
    width: Size,
    height: Size,
    kind: Int,
    stream: Pointer,
) -> None:
    if not (box := Box(width, height)).is_empty:
        origin = array_named(program, source).end(program, (x, y, 0), box, kind, is_target=False)
        copy_as_called(program, _plain_end(program, 0, to, box, pitch), origin, kind, stream)


@call
def cudaMemcpy2DFromArray(
    program: HostProgram,
    to: Pointer,
    pitch: Size,
    source: Pointer,
    x: Size,
    y: Size,
    width: Size,
    height: Size,
    kind: Int,
) -> None:
    cudaMemcpy2DFromArrayAsync(program, to, pitch, source, x, y, width, height, kind, 0)


@call
def cudaMemcpy2DArrayToArray(
    program: HostProgram,
    to: Pointer,
    to_x: Size,
    to_y: Size,
    source: Pointer,
    x: Size,
    y: Size,
    width: Size,
    height: Size,
    kind: Int,
) -> None:
    if not (box := Box(width, height)).is_empty:
        target = array_named(program, to).end(program, (to_x, to_y, 0), box, kind, is_target=True)
        copy_as_called(
            program, target, array_named(program, source).end(program, (x, y, 0), box, kind, is_target=False), kind, 0
        )


# The older calls give only a count of bytes, which runs on from the end of one row to the start of the next.

_Run = tuple[CudaArray, int, int] | int
"""An array with a position in it, or an address."""


def _copy_run(program: HostProgram, to: _Run, source: _Run, nbytes: int, kind: int, stream: Pointer) -> None:
    """It goes in pieces that are rectangles at both ends."""
    done = 0
    while done < nbytes:
        rows = [
            (run[0].row_bytes, (run[1] + done) % run[0].row_bytes) for run in (to, source) if isinstance(run, tuple)
        ]
        width = min(nbytes - done, *(length - x for length, x in rows))
        box = Box(width, (nbytes - done) // width if all(length == width for length, _ in rows) else 1)
        target = _end_of_run(program, to, done, box, kind, is_target=True)
        copy_as_called(program, target, _end_of_run(program, source, done, box, kind, is_target=False), kind, stream)
        done += box.width * box.height


def _end_of_run(program: HostProgram, run: _Run, done: int, box: Box, kind: int, is_target: bool) -> End:
    if isinstance(run, int):
        return end_at(program, 0 if is_target else 3, run and run + done, box)
    array, x, y = run
    rows, x = divmod(x + done, array.row_bytes)
    return array.end(program, (x, y + rows, 0), box, kind, is_target)


@call
def cudaMemcpyToArrayAsync(
    program: HostProgram, to: Pointer, x: Size, y: Size, source: Pointer, nbytes: Size, kind: Int, stream: Pointer
) -> None:
    _copy_run(program, (array_named(program, to), x, y), source, nbytes, kind, stream)


@call
def cudaMemcpyToArray(
    program: HostProgram, to: Pointer, x: Size, y: Size, source: Pointer, nbytes: Size, kind: Int
) -> None:
    cudaMemcpyToArrayAsync(program, to, x, y, source, nbytes, kind, 0)


@call
def cudaMemcpyFromArrayAsync(
    program: HostProgram, to: Pointer, source: Pointer, x: Size, y: Size, nbytes: Size, kind: Int, stream: Pointer
) -> None:
    _copy_run(program, to, (array_named(program, source), x, y), nbytes, kind, stream)


@call
def cudaMemcpyFromArray(
    program: HostProgram, to: Pointer, source: Pointer, x: Size, y: Size, nbytes: Size, kind: Int
) -> None:
    cudaMemcpyFromArrayAsync(program, to, source, x, y, nbytes, kind, 0)


@call
def cudaMemcpyArrayToArray(
    program: HostProgram,
    to: Pointer,
    to_x: Size,
    to_y: Size,
    source: Pointer,
    x: Size,
    y: Size,
    nbytes: Size,
    kind: Int,
) -> None:
    _copy_run(program, (array_named(program, to), to_x, to_y), (array_named(program, source), x, y), nbytes, kind, 0)
