"""cuBLAS's copies of vectors and matrices. Each is a `cudaMemcpy2D`, whose rows are elements or columns."""

from __future__ import annotations

from gpusim.programs import transfers
from gpusim.programs.api.cublas import CUBLAS, Status, invalid
from gpusim.programs.calls import Int, Pointer
from gpusim.programs.failures import CudaError
from gpusim.programs.host_program import HostProgram
from gpusim.programs.transfers import Box, Direction, End, end_at


def _copy(program: HostProgram, to_device: bool, source: End, target: End, stream: Pointer) -> int:
    on_device = target if to_device else source
    if on_device.allocation is None and not program.memory.registration_at(on_device.address):
        cause = f"`{on_device.name}` is host memory, but this copies {'to' if to_device else 'from'} the device"
        raise CudaError(
            "InvalidValue", cause, "here the source comes first, and then the destination", kind="copy-direction"
        )
    if not program.failures.sticky:
        is_async = program.site.name.endswith("Async")
        transfers.copy(program, target, source, Direction.Default, program.stream(stream), is_async)
    return Status.MAPPING_ERROR if program.failures.sticky else Status.SUCCESS


def _check_positive(**values: int) -> None:
    for name, value in values.items():
        if value <= 0:
            raise invalid(f"`{name}` is {value}", "it must be positive")


@CUBLAS.calls(cublasSetVectorAsync=True, cublasGetVectorAsync=False)
def copy_vector_async(
    program: HostProgram,
    to_device: bool,
    n: Int,
    size: Int,
    x: Pointer,
    incx: Int,
    y: Pointer,
    incy: Int,
    stream: Pointer,
) -> int:
    if n == 0:
        return Status.SUCCESS
    _check_positive(elemSize=size, incx=incx, incy=incy)
    try:
        if n < 0:
            raise CudaError("InvalidValue", f"`n` is {n}", "a size cannot be negative")
        source, target = (
            end_at(program, 2, x, Box(size, n), incx * size),
            end_at(program, 4, y, Box(size, n), incy * size),
        )
        return _copy(program, to_device, source, target, stream)
    except CudaError as error:
        raise CUBLAS.translated(error, Status.MAPPING_ERROR) from None


@CUBLAS.calls(cublasSetVector=True, cublasGetVector=False)
def copy_vector(
    program: HostProgram, to_device: bool, n: Int, size: Int, x: Pointer, incx: Int, y: Pointer, incy: Int
) -> int:
    return copy_vector_async(program, to_device, n, size, x, incx, y, incy, 0)


@CUBLAS.calls(cublasSetMatrixAsync=True, cublasGetMatrixAsync=False)
def copy_matrix_async(
    program: HostProgram, to_device: bool, rows: Int, columns: Int, size: Int,
    a: Pointer, lda: Int, b: Pointer, ldb: Int, stream: Pointer,
) -> int:  # fmt: skip
    if rows == 0 or columns == 0:
        return Status.SUCCESS
    _check_positive(rows=rows, cols=columns, elemSize=size, lda=lda, ldb=ldb)
    try:
        if min(lda, ldb) < rows:
            cause = f"columns of {rows:,} elements do not fit a leading dimension of {min(lda, ldb):,}"
            raise CudaError("InvalidValue", cause, "a leading dimension is the distance from one column to the next")
        box = Box(rows * size, columns)
        return _copy(
            program, to_device, end_at(program, 3, a, box, lda * size), end_at(program, 5, b, box, ldb * size), stream
        )
    except CudaError as error:
        raise CUBLAS.translated(error, Status.MAPPING_ERROR) from None


@CUBLAS.calls(cublasSetMatrix=True, cublasGetMatrix=False)
def copy_matrix(
    program: HostProgram,
    to_device: bool,
    rows: Int,
    columns: Int,
    size: Int,
    a: Pointer,
    lda: Int,
    b: Pointer,
    ldb: Int,
) -> int:
    return copy_matrix_async(program, to_device, rows, columns, size, a, lda, b, ldb, 0)
