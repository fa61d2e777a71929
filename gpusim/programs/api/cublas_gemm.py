"""cuBLAS's matrix product, C = alpha * op(A) @ op(B) + beta * C, in all its forms.

op(A) is m by k, op(B) is k by n, and C is m by n. The forms differ only in how they are told the matrices' types, and
in where they find those of a batch.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gpusim.numerics.formats import Array, DType
from gpusim.programs.api.cublas import CUBLAS, Status
from gpusim.programs.api.cublas_operands import (
    D,
    H,
    Operation,
    Routine,
    Z,
    check_sizes,
    each_type,
    load,
    matrix,
    update,
)
from gpusim.programs.api.cublas_types import COMPUTE_32F, GemmTypes, check_algorithm, gemm_types
from gpusim.programs.api.library_work import LibraryWork, Operand
from gpusim.programs.calls import Int, Long, Pointer
from gpusim.programs.host_program import HostProgram
from gpusim.runtime.schedule import LIBRARY_CALL_US

_POINTER = np.dtype(np.uint64)
_MOST_LONG_PRODUCTS = 1 << 24
"""NumPy multiplies long doubles very slowly. A product of more terms than this is summed in doubles, as on a GPU."""
_INTEGER_ALIGNMENT = 4


@dataclass(frozen=True)
class _Given:
    """The arguments that describe one of the three matrices."""

    pointer: int
    leading: int
    stride: int = 0
    """From one matrix of a batch to the next, in elements."""


def _multiply(a: Array, b: Array) -> Array:
    if max(a.size * b.shape[-1], b.size * a.shape[-2]) > _MOST_LONG_PRODUCTS:
        dtype = Z if a.dtype.kind == "c" else D
        a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    return np.asarray(a @ b)


def _stacked(one: Operand, batches: int, stride: int) -> Operand:
    """All the matrices of a strided batch, as (batches, rows, columns)."""
    layout = one.layout if batches == 1 else f"{batches:,} matrices, {stride:,} elements apart, each {one.layout}"
    return replace(one, shape=(batches, *one.shape), strides=(stride, *one.strides), layout=layout)


def _listed(work: LibraryWork, one: Operand, batches: int) -> list[Operand]:
    """The matrices of a batch whose pointer leads to an array of pointers. That array is in device memory too."""
    pointers = Operand(f"{one.name}array", one.pointer, _POINTER, (batches,), (1,), layout=f"{batches:,} pointers")
    return [replace(one, name=f"{pointers.name}[{i}]", pointer=int(at)) for i, at in enumerate(work.read(pointers))]


def _gemm(
    routine: Routine, types: GemmTypes, transposes: tuple[int, int], sizes: tuple[int, int, int],
    alpha: int, a: _Given, b: _Given, beta: int, c: _Given, batches: int = 1, are_listed: bool = False,
) -> None:  # fmt: skip
    (op_a, op_b), (m, n, k) = map(Operation.given, transposes), sizes
    check_sizes(m=m, n=n, k=k, batchCount=batches)
    first_a = matrix("A", a.pointer, types.inputs, op_a.stored_shape(m, k), a.leading)
    first_b = matrix("B", b.pointer, types.inputs, op_b.stored_shape(k, n), b.leading)
    first_c = matrix("C", c.pointer, types.output, (m, n), c.leading)
    if not (m and n and batches):
        return
    if types.output.kind == "i" and any(x % _INTEGER_ALIGNMENT for x in (a.pointer, a.leading, b.pointer, b.leading)):
        cause = "a product of 8-bit integers needs `A`, `B`, `lda` and `ldb` to be multiples of 4"
        raise CUBLAS.error(Status.NOT_SUPPORTED, cause, "pad the columns")
    get_alpha, get_beta = routine.scalar("alpha", alpha, types.scalars), routine.scalar("beta", beta, types.scalars)

    def compute(work: LibraryWork) -> None:
        def matrices(first: Operand, given: _Given) -> list[Operand]:
            if are_listed:
                return _listed(work, first, batches)
            is_shared = given.stride == 0 and given is not c  # An input that every product uses is loaded once.
            return [_stacked(first, 1 if is_shared else batches, given.stride)]

        factor, old_factor = get_alpha(work), get_beta(work)
        if factor == 0 or k == 0:  # Then A and B are not read.
            for output in matrices(first_c, c):
                update(work, output, None, old_factor)
            return
        work.seconds_at_peak = 2 * m * n * k * batches / routine.peak_flops(types.inputs, types.is_reduced)
        work.host_us = LIBRARY_CALL_US
        for left, right, output in zip(matrices(first_a, a), matrices(first_b, b), matrices(first_c, c)):
            inputs = op_a.apply(load(work, left)), op_b.apply(load(work, right))
            work.locate(output, "writes")  # Before the product, which a wrong size could make huge.
            if output.pointer in (left.pointer, right.pointer):
                work.race("writes `C` over a matrix that it multiplies", "give the result an array of its own")
            update(work, output, factor * _multiply(*inputs), old_factor)

    routine.submit(compute)


@CUBLAS.calls(**each_type("cublas{}gemm_v2"), cublasHgemm=H)
def gemm(
    program: HostProgram, dtype: DType, handle: Pointer, transa: Int, transb: Int, m: Int, n: Int, k: Int,
    alpha: Pointer, a: Pointer, lda: Int, b: Pointer, ldb: Int, beta: Pointer, c: Pointer, ldc: Int,
) -> None:  # fmt: skip
    routine, types = Routine(program, handle), GemmTypes(dtype, dtype, dtype)
    _gemm(routine, types, (transa, transb), (m, n, k), alpha, _Given(a, lda), _Given(b, ldb), beta, _Given(c, ldc))


@CUBLAS.calls(**each_type("cublas{}gemmStridedBatched"), cublasHgemmStridedBatched=H)
def gemm_strided_batched(
    program: HostProgram, dtype: DType, handle: Pointer, transa: Int, transb: Int, m: Int, n: Int, k: Int,
    alpha: Pointer, a: Pointer, lda: Int, stride_a: Long, b: Pointer, ldb: Int, stride_b: Long,
    beta: Pointer, c: Pointer, ldc: Int, stride_c: Long, batches: Int,
) -> None:  # fmt: skip
    routine, types = Routine(program, handle), GemmTypes(dtype, dtype, dtype)
    left, right, output = _Given(a, lda, stride_a), _Given(b, ldb, stride_b), _Given(c, ldc, stride_c)
    _gemm(routine, types, (transa, transb), (m, n, k), alpha, left, right, beta, output, batches)


@CUBLAS.calls(**each_type("cublas{}gemmBatched"), cublasHgemmBatched=H)
def gemm_batched(
    program: HostProgram, dtype: DType, handle: Pointer, transa: Int, transb: Int, m: Int, n: Int, k: Int,
    alpha: Pointer, a: Pointer, lda: Int, b: Pointer, ldb: Int, beta: Pointer, c: Pointer, ldc: Int, batches: Int,
) -> None:  # fmt: skip
    routine, types = Routine(program, handle), GemmTypes(dtype, dtype, dtype)
    left, right, output = _Given(a, lda), _Given(b, ldb), _Given(c, ldc)
    _gemm(routine, types, (transa, transb), (m, n, k), alpha, left, right, beta, output, batches, are_listed=True)


@CUBLAS.call
def cublasGemmStridedBatchedEx(
    program: HostProgram, handle: Pointer, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Pointer,
    a: Pointer, a_type: Int, lda: Int, stride_a: Long, b: Pointer, b_type: Int, ldb: Int, stride_b: Long,
    beta: Pointer, c: Pointer, c_type: Int, ldc: Int, stride_c: Long, batches: Int, compute: Int, algorithm: Int,
) -> None:  # fmt: skip
    routine, types = Routine(program, handle), gemm_types(program, a_type, b_type, c_type, compute)
    check_algorithm(algorithm)
    left, right, output = _Given(a, lda, stride_a), _Given(b, ldb, stride_b), _Given(c, ldc, stride_c)
    _gemm(routine, types, (transa, transb), (m, n, k), alpha, left, right, beta, output, batches)


@CUBLAS.call
def cublasGemmBatchedEx(
    program: HostProgram, handle: Pointer, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Pointer,
    a: Pointer, a_type: Int, lda: Int, b: Pointer, b_type: Int, ldb: Int,
    beta: Pointer, c: Pointer, c_type: Int, ldc: Int, batches: Int, compute: Int, algorithm: Int,
) -> None:  # fmt: skip
    routine, types = Routine(program, handle), gemm_types(program, a_type, b_type, c_type, compute)
    check_algorithm(algorithm)
    left, right, output = _Given(a, lda), _Given(b, ldb), _Given(c, ldc)
    _gemm(routine, types, (transa, transb), (m, n, k), alpha, left, right, beta, output, batches, are_listed=True)


@CUBLAS.call
def cublasGemmEx(
    program: HostProgram, handle: Pointer, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Pointer,
    a: Pointer, a_type: Int, lda: Int, b: Pointer, b_type: Int, ldb: Int,
    beta: Pointer, c: Pointer, c_type: Int, ldc: Int, compute: Int, algorithm: Int,
) -> None:  # fmt: skip
    routine, types = Routine(program, handle), gemm_types(program, a_type, b_type, c_type, compute)
    check_algorithm(algorithm)
    _gemm(routine, types, (transa, transb), (m, n, k), alpha, _Given(a, lda), _Given(b, ldb), beta, _Given(c, ldc))


@CUBLAS.call
def cublasSgemmEx(
    program: HostProgram, handle: Pointer, transa: Int, transb: Int, m: Int, n: Int, k: Int, alpha: Pointer,
    a: Pointer, a_type: Int, lda: Int, b: Pointer, b_type: Int, ldb: Int,
    beta: Pointer, c: Pointer, c_type: Int, ldc: Int,
) -> None:  # fmt: skip
    routine, types = Routine(program, handle), gemm_types(program, a_type, b_type, c_type, COMPUTE_32F)
    if types.scalars.kind == "c":
        raise CUBLAS.error(Status.NOT_SUPPORTED, "this multiplies only real matrices", "call `cublasGemmEx`")
    _gemm(routine, types, (transa, transb), (m, n, k), alpha, _Given(a, lda), _Given(b, ldb), beta, _Given(c, ldc))
