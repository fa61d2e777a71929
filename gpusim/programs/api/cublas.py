"""cuBLAS's statuses, and its handle, which holds the settings that its routines follow."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from gpusim.programs.api.libraries import Library, put_version_part
from gpusim.programs.calls import Int, Pointer, Size
from gpusim.programs.failures import LibraryError
from gpusim.programs.host_program import HostProgram

_VERSION = (13, 1, 0)
_MATH_MODES = range(32)
_UNKNOWN_STATUS = "unrecognized status"


class Status(IntEnum):
    SUCCESS = 0
    NOT_INITIALIZED = 1
    ALLOC_FAILED = 3
    INVALID_VALUE = 7
    ARCH_MISMATCH = 8
    MAPPING_ERROR = 11
    EXECUTION_FAILED = 13
    INTERNAL_ERROR = 14
    NOT_SUPPORTED = 15
    LICENSE_ERROR = 16


_DESCRIPTIONS: dict[int, str] = {
    Status.SUCCESS: "success",
    Status.NOT_INITIALIZED: "the library was not initialized",
    Status.ALLOC_FAILED: "the resource allocation failed",
    Status.INVALID_VALUE: "an unsupported value or parameter was passed to the function",
    Status.ARCH_MISMATCH: "the function requires an architectural feature absent from the device",
    Status.MAPPING_ERROR: "an access to GPU memory space failed",
    Status.EXECUTION_FAILED: "the function failed to launch on the GPU",
    Status.INTERNAL_ERROR: "an internal operation failed",
    Status.NOT_SUPPORTED: "the requested functionality is not supported",
    Status.LICENSE_ERROR: "the license check failed",
}

CUBLAS = Library(
    "CUBLAS_STATUS_",
    bad_handle=Status.NOT_INITIALIZED,
    bad_value=Status.INVALID_VALUE,
    after_fault=Status.EXECUTION_FAILED,
    other_failure=Status.INTERNAL_ERROR,
)


@dataclass
class Handle:
    stream: Pointer = 0
    scalars_are_on_device: bool = False
    """The pointer mode: where `alpha`, `beta` and results such as a dot product are."""
    math_mode: int = 0
    allows_atomics: bool = False
    """These two let a GPU trade accuracy for speed. Here they are only remembered."""


def handle_at(program: HostProgram, handle: Pointer) -> Handle:
    return CUBLAS.named_by(program, handle, Handle, "cuBLAS handle")


def invalid(cause: str, help: str = "") -> LibraryError:
    return CUBLAS.error(Status.INVALID_VALUE, cause, help)


def _switch(mode: int, type: str) -> bool:
    if mode not in (0, 1):
        raise invalid(f"there is no mode {mode}", f"give a `{type}`")
    return bool(mode)


@CUBLAS.call
def cublasCreate_v2(program: HostProgram, result: Pointer) -> int:
    if program.failures.sticky:
        return Status.NOT_INITIALIZED
    program.memory.put(result, "Q", program.new_handle(Handle()))
    return Status.SUCCESS


@CUBLAS.call
def cublasDestroy_v2(program: HostProgram, handle: Pointer) -> None:
    """As NVIDIA's manual says, it waits for the whole device."""
    handle_at(program, handle)
    program.destroy(handle)
    program.wait_for()


@CUBLAS.call
def cublasGetVersion_v2(program: HostProgram, handle: Pointer, result: Pointer) -> None:
    major, minor, patch = _VERSION
    program.memory.put(result, "i", 10_000 * major + 100 * minor + patch)


@CUBLAS.call
def cublasGetProperty(program: HostProgram, part: Int, result: Pointer) -> None:
    put_version_part(program, _VERSION, part, result)


@CUBLAS.call
def cublasGetStatusName(program: HostProgram, status: Int) -> int:
    name = CUBLAS.prefix + Status(status).name if status in _DESCRIPTIONS else _UNKNOWN_STATUS
    return program.memory.constant_string(name.encode())


@CUBLAS.call
def cublasGetStatusString(program: HostProgram, status: Int) -> int:
    return program.memory.constant_string(_DESCRIPTIONS.get(status, _UNKNOWN_STATUS).encode())


@CUBLAS.call
def cublasSetStream_v2(program: HostProgram, handle: Pointer, stream: Pointer) -> None:
    handle_at(program, handle).stream = stream


@CUBLAS.call
def cublasGetStream_v2(program: HostProgram, handle: Pointer, result: Pointer) -> None:
    program.memory.put(result, "Q", handle_at(program, handle).stream)


@CUBLAS.call
def cublasSetPointerMode_v2(program: HostProgram, handle: Pointer, mode: Int) -> None:
    settings = handle_at(program, handle)
    settings.scalars_are_on_device = _switch(mode, "cublasPointerMode_t")


@CUBLAS.call
def cublasGetPointerMode_v2(program: HostProgram, handle: Pointer, result: Pointer) -> None:
    program.memory.put(result, "i", handle_at(program, handle).scalars_are_on_device)


@CUBLAS.call
def cublasSetMathMode(program: HostProgram, handle: Pointer, mode: Int) -> None:
    settings = handle_at(program, handle)
    if mode not in _MATH_MODES:
        raise invalid(f"there is no math mode {mode}", "give a `cublasMath_t`")
    settings.math_mode = mode


@CUBLAS.call
def cublasGetMathMode(program: HostProgram, handle: Pointer, result: Pointer) -> None:
    program.memory.put(result, "i", handle_at(program, handle).math_mode)


@CUBLAS.call
def cublasSetAtomicsMode(program: HostProgram, handle: Pointer, mode: Int) -> None:
    settings = handle_at(program, handle)
    settings.allows_atomics = _switch(mode, "cublasAtomicsMode_t")


@CUBLAS.call
def cublasGetAtomicsMode(program: HostProgram, handle: Pointer, result: Pointer) -> None:
    program.memory.put(result, "i", handle_at(program, handle).allows_atomics)


@CUBLAS.call
def cublasSetWorkspace_v2(program: HostProgram, handle: Pointer, workspace: Pointer, nbytes: Size) -> None:
    """NumPy needs none."""
    handle_at(program, handle)
