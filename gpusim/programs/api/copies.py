"""`cudaMemcpy` and `cudaMemset`, in one, two and three dimensions. `transfers.py` does the work."""

from __future__ import annotations

from gpusim.programs import transfers
from gpusim.programs.api.device import check_device
from gpusim.programs.calls import FourWords, Int, Pointer, Size, ThreeWords, call
from gpusim.programs.cuda_arrays import array_named
from gpusim.programs.failures import CudaError
from gpusim.programs.host_program import HostProgram
from gpusim.programs.queues import NodeType
from gpusim.programs.transfers import Box, Direction, End, end_at

_MEMCPY_3D_PARMS = "Q3Q4Q Q3Q4Q 3Qi"
"""For the source and then the destination: an array, a position and a cudaPitchedPtr. Then the extent and the kind."""


def copy_as_called(program: HostProgram, target: End, source: End, kind: int, stream: Pointer) -> None:
    transfers.copy(program, target, source, kind, program.stream(stream), is_async=program.site.name.endswith("Async"))


@call
def cudaMemcpyAsync(
    program: HostProgram, to: Pointer, source: Pointer, nbytes: Size, kind: Int, stream: Pointer
) -> None:
    if nbytes:
        target, origin = end_at(program, 0, to, Box(nbytes)), end_at(program, 1, source, Box(nbytes))
        copy_as_called(program, target, origin, kind, stream)
        transfers.check_count(program, target if target.allocation else origin, size_argument=2)


@call
def cudaMemcpy(program: HostProgram, to: Pointer, source: Pointer, nbytes: Size, kind: Int) -> None:
    cudaMemcpyAsync(program, to, source, nbytes, kind, 0)


@call
def cudaMemcpyPeerAsync(
    program: HostProgram, to: Pointer, to_device: Int, source: Pointer, device: Int, nbytes: Size, stream: Pointer
) -> None:
    check_device(to_device)
    check_device(device)
    cudaMemcpyAsync(program, to, source, nbytes, Direction.DeviceToDevice, stream)


@call
def cudaMemcpyPeer(
    program: HostProgram, to: Pointer, to_device: Int, source: Pointer, device: Int, nbytes: Size
) -> None:
    cudaMemcpyPeerAsync(program, to, to_device, source, device, nbytes, 0)


def check_pitch(pitch: int, width: int, error: str) -> None:
    if pitch < width:
        cause = f"rows of {width:,} bytes do not fit a pitch of {pitch:,}"
        raise CudaError(error, cause, "a pitch is the distance from one row to the next, in bytes")


@call
def cudaMemcpy2DAsync(
    program: HostProgram,
    to: Pointer,
    to_pitch: Size,
    source: Pointer,
    pitch: Size,
    width: Size,
    height: Size,
    kind: Int,
    stream: Pointer,
) -> None:
    if not (box := Box(width, height)).is_empty:
        check_pitch(min(to_pitch, pitch), width, "InvalidPitchValue" if height > 1 else "InvalidValue")
        copy_as_called(
            program, end_at(program, 0, to, box, to_pitch), end_at(program, 2, source, box, pitch), kind, stream
        )


@call
def cudaMemcpy2D(
    program: HostProgram,
    to: Pointer,
    to_pitch: Size,
    source: Pointer,
    pitch: Size,
    width: Size,
    height: Size,
    kind: Int,
) -> None:
    cudaMemcpy2DAsync(program, to, to_pitch, source, pitch, width, height, kind, 0)


def ends_in_3d(program: HostProgram, parameters: Pointer) -> tuple[End, End, int] | None:
    """The destination, the source and the kind of a cudaMemcpy3DParms; None if it copies nothing."""
    *sides, width, height, depth, kind = program.memory.get(parameters, _MEMCPY_3D_PARMS)
    target, source = sides[8:], sides[:8]
    arrays = [array_named(program, side[0]) for side in (target, source) if side[0]]
    if len(sizes := {array.texels.texel_bytes for array in arrays} or {1}) > 1:
        raise CudaError("InvalidValue", "the two arrays' elements differ in size", "copy between arrays of one format")
    [unit] = sizes  # With an array, the width and both ends' x count its elements, though the manual says otherwise.
    target[1], source[1] = unit * target[1], unit * source[1]
    if (box := Box(unit * width, height, depth)).is_empty:
        return None
    return _end_in_3d(program, target, box, kind, True), _end_in_3d(program, source, box, kind, False), kind


def _end_in_3d(program: HostProgram, side: list[int], box: Box, kind: int, is_target: bool) -> End:
    handle, x, y, z, address, pitch, _, rows = side
    if handle and address:
        raise CudaError("InvalidValue", "one end is both an array and a pointer", "zero the `cudaMemcpy3DParms` first")
    if handle:
        return array_named(program, handle).end(program, (x, y, z), box, kind, is_target)
    if address:
        check_pitch(pitch, box.width, "InvalidPitchValue")
        check_pitch(pitch, x + box.width, "InvalidValue")
        if rows < box.height and box.depth > 1:
            raise CudaError("InvalidPitchValue", f"slices of {box.height:,} rows do not fit a `ysize` of {rows:,}")
        address += x + (y + z * rows) * pitch
    return end_at(program, None, address, box, pitch, rows)


@call
def cudaMemcpy3DAsync(program: HostProgram, parameters: Pointer, stream: Pointer) -> None:
    if copy := ends_in_3d(program, parameters):
        copy_as_called(program, *copy, stream)


@call
def cudaMemcpy3D(program: HostProgram, parameters: Pointer) -> None:
    cudaMemcpy3DAsync(program, parameters, 0)


def _fill(program: HostProgram, target: End, value: int, stream: Pointer) -> None:
    """Only the value's low byte counts. Even the plain call does not wait, unless the memory is pinned."""
    queue = program.stream(stream)
    program.submit(queue, NodeType.MEMSET, transfers.fill_action(program, target, bytes([value & 0xFF])))
    is_on_device = target.allocation is not None and not program.memory.is_host_visible(target.allocation)
    if not (is_on_device or program.site.name.endswith("Async")):
        program.wait_for(queue)


@call
def cudaMemsetAsync(program: HostProgram, to: Pointer, value: Int, nbytes: Size, stream: Pointer) -> None:
    if nbytes:
        _fill(program, target := end_at(program, 0, to, Box(nbytes)), value, stream)
        transfers.check_count(program, target, size_argument=2)


@call
def cudaMemset(program: HostProgram, to: Pointer, value: Int, nbytes: Size) -> None:
    cudaMemsetAsync(program, to, value, nbytes, 0)


@call
def cudaMemset3DAsync(program: HostProgram, to: FourWords, value: Int, extent: ThreeWords, stream: Pointer) -> None:
    address, pitch, _, rows = to
    if not (box := Box(*extent)).is_empty:
        check_pitch(pitch, box.width, "InvalidValue")
        _fill(program, end_at(program, 0, address, box, pitch, rows), value, stream)


@call
def cudaMemset3D(program: HostProgram, to: FourWords, value: Int, extent: ThreeWords) -> None:
    cudaMemset3DAsync(program, to, value, extent, 0)


@call
def cudaMemset2DAsync(
    program: HostProgram, to: Pointer, pitch: Size, value: Int, width: Size, height: Size, stream: Pointer
) -> None:
    cudaMemset3DAsync(program, (to, pitch, width, height), value, (width, height, 1), stream)


@call
def cudaMemset2D(program: HostProgram, to: Pointer, pitch: Size, value: Int, width: Size, height: Size) -> None:
    cudaMemset2DAsync(program, to, pitch, value, width, height, 0)
