"""The part of the driver API that tensor copies need. A program links it with -lcuda, or looks it up while it runs."""

from __future__ import annotations

import re

from gpusim.diagnostics import InputError
from gpusim.machine.tensor_map import MAP_BYTES, MAX_RANK, decode, from_driver_arguments, with_field
from gpusim.programs import toolchain
from gpusim.programs.calls import CALLS, Int, Long, Pointer, Unsigned, call_without_context
from gpusim.programs.channel import ShimOperation
from gpusim.programs.failures import LibraryError
from gpusim.programs.host_program import HostProgram

_RESULTS = {
    0: ("CUDA_SUCCESS", "no error"),
    1: ("CUDA_ERROR_INVALID_VALUE", "invalid argument"),
    801: ("CUDA_ERROR_NOT_SUPPORTED", "operation not supported"),
}
"""Those that these calls give."""
_FOUND, _NOT_FOUND, _TOO_NEW = range(3)
_TENSOR_MAPS_SINCE, _NEWEST = 12000, 13000


def _failure(problem: str, code: int = 1) -> LibraryError:
    cause, _, help = problem.partition("; ")
    return LibraryError(_RESULTS[code][0], code, cause, help)


def _check_call(program: HostProgram, *pointers: Pointer) -> None:
    if program.gpu.capability < (9, 0):
        raise _failure(f"the {program.gpu.title} has no tensor maps; choose the H100: `--gpu h100`", 801)
    if not all(pointers):
        raise _failure("this call is given a null pointer; give it the tensor map's address, and every array")


@call_without_context
def cuTensorMapEncodeTiled(
    program: HostProgram,
    result: Pointer,
    type: Int,
    rank: Unsigned,
    address: Pointer,
    extents: Pointer,
    strides: Pointer,
    box: Pointer,
    steps: Pointer,
    interleave: Int,
    swizzle: Int,
    promotion: Int,
    fill: Int,
) -> None:
    _check_call(program, result, extents, box, steps, strides or rank == 1)
    if not 1 <= rank <= MAX_RANK:
        raise _failure(f"this tensor map has {rank} dimensions; give it 1 to {MAX_RANK}")
    get = program.memory.get
    shape = get(extents, f"{rank}Q"), get(strides, f"{rank - 1}Q") if rank > 1 else (), get(box, f"{rank}I")
    try:
        map = from_driver_arguments(type, address, *shape, get(steps, f"{rank}I"), interleave, swizzle, promotion, fill)
        program.memory.write(result, map.to_bytes())
    except InputError as error:
        raise _failure(str(error)) from None


@call_without_context
def cuTensorMapReplaceAddress(program: HostProgram, at: Pointer, address: Pointer) -> None:
    _check_call(program, at)
    bits = int.from_bytes(program.memory.read(at, MAP_BYTES), "little")
    changed = with_field(bits, "global_address", address).to_bytes(MAP_BYTES, "little")
    map = decode(changed)
    if problem := next(map.problems(), None) if map else "this is no tensor map; make it with `cuTensorMapEncodeTiled`":
        raise _failure(problem)
    program.memory.write(at, changed)


@call_without_context
def cuTensorMapEncodeIm2col(program: HostProgram) -> None:
    """Libraries look it up, or link it, whether or not they use it."""
    raise InputError(f"im2col tensor maps are not modelled, and {program.site.place} makes one; use a tiled map")


@call_without_context
def cuInit(program: HostProgram, flags: Unsigned) -> None:
    if flags:
        raise _failure("`cuInit` has no flags; give 0")


@call_without_context
def cuDriverGetVersion(program: HostProgram, result: Pointer) -> None:
    program.memory.put(result, "i", _NEWEST)


def _put_text(program: HostProgram, code: int, result: Pointer, which: int) -> int:
    text = program.memory.constant_string(_RESULTS[code][which].encode()) if code in _RESULTS else 0
    program.memory.put(result, "Q", text)
    return int(not text)


@call_without_context
def cuGetErrorName(program: HostProgram, code: Int, result: Pointer) -> int:
    return _put_text(program, code, result, 0)


@call_without_context
def cuGetErrorString(program: HostProgram, code: Int, result: Pointer) -> int:
    return _put_text(program, code, result, 1)


@call_without_context
def cudaGetDriverEntryPointByVersion(
    program: HostProgram, symbol: Pointer, result: Pointer, version: Unsigned, flags: Long, status: Pointer
) -> None:
    """Not to find a function is no error."""
    name, address, outcome = program.memory.string(symbol), 0, _NOT_FOUND
    if name.startswith("cuTensorMap") and name in CALLS and version < _TENSOR_MAPS_SINCE:
        outcome = _TOO_NEW
    elif re.match("cu[A-Z]", name) and name in CALLS:
        address, outcome = program.memory.channel.command(ShimOperation.ENTRY_POINT, list(CALLS).index(name)), _FOUND
    elif f"CUDAAPI {name}(" in (toolchain.toolkit() / "include" / "cuda.h").read_text("utf-8", "replace"):
        raise InputError(f"`{name}` is not modelled, and {program.site.place} looks it up; use the runtime's call")
    program.memory.put(result, "Q", address)
    if status:
        program.memory.put(status, "i", outcome)


@call_without_context
def cudaGetDriverEntryPoint(
    program: HostProgram, symbol: Pointer, result: Pointer, flags: Long, status: Pointer
) -> None:
    cudaGetDriverEntryPointByVersion(program, symbol, result, _NEWEST, flags, status)
