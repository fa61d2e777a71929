"""cuBLAS's routines on matrices, other than their product: gemv, ger and geam."""

from __future__ import annotations

import numpy as np

from gpusim.numerics.formats import DType
from gpusim.programs.api.cublas import CUBLAS, invalid
from gpusim.programs.api.cublas_operands import (
    D,
    Operation,
    Routine,
    S,
    check_sizes,
    each_type,
    load,
    matrix,
    store,
    update,
    vector,
)
from gpusim.programs.api.library_work import LibraryWork
from gpusim.programs.calls import Int, Pointer
from gpusim.programs.host_program import HostProgram
from gpusim.runtime.schedule import LIBRARY_CALL_US


@CUBLAS.calls(**each_type("cublas{}gemv_v2"))
def gemv(
    program: HostProgram, dtype: DType, handle: Pointer, trans: Int, m: Int, n: Int,
    alpha: Pointer, a: Pointer, lda: Int, x: Pointer, incx: Int, beta: Pointer, y: Pointer, incy: Int,
) -> None:  # fmt: skip
    """y = alpha * op(A) @ x + beta * y, where A is stored as m by n.

    NVIDIA's manual has it fail for a negative size or an increment of 0, but on an H100 it does not.
    """
    routine, operation, stored = Routine(program, handle), Operation.given(trans), matrix("A", a, dtype, (m, n), lda)
    if m <= 0 or n <= 0:
        return
    rows, columns = operation.stored_shape(m, n)
    source, target = vector("x", x, dtype, columns, incx), vector("y", y, dtype, rows, incy)
    get_alpha, get_beta = routine.scalar("alpha", alpha, dtype), routine.scalar("beta", beta, dtype)

    def compute(work: LibraryWork) -> None:
        term, work.host_us = None, LIBRARY_CALL_US
        if (factor := get_alpha(work)) != 0:
            term = factor * (operation.apply(load(work, stored)) @ load(work, source))
            if y == x:
                work.race("writes `y` over its `x`", "give the result an array of its own")
        update(work, target, term, get_beta(work))

    routine.submit(compute)


@CUBLAS.calls(cublasSger_v2=S, cublasDger_v2=D)
def ger(
    program: HostProgram, dtype: DType, handle: Pointer, m: Int, n: Int,
    alpha: Pointer, x: Pointer, incx: Int, y: Pointer, incy: Int, a: Pointer, lda: Int,
) -> None:  # fmt: skip
    """A = alpha * outer(x, y) + A"""
    routine = Routine(program, handle)
    check_sizes(m=m, n=n)
    if not (incx and incy):
        raise invalid("an increment is 0", "give 1 for a vector whose elements are next to each other")
    target = matrix("A", a, dtype, (m, n), lda)
    if not (m and n):
        return
    get_alpha = routine.scalar("alpha", alpha, dtype)

    def compute(work: LibraryWork) -> None:
        if (factor := get_alpha(work)) != 0:
            column, row = load(work, vector("x", x, dtype, m, incx)), load(work, vector("y", y, dtype, n, incy))
            store(work, target, load(work, target) + factor * np.outer(column, row))

    routine.submit(compute)


@CUBLAS.calls(**each_type("cublas{}geam"))
def geam(
    program: HostProgram, dtype: DType, handle: Pointer, transa: Int, transb: Int, m: Int, n: Int,
    alpha: Pointer, a: Pointer, lda: Int, beta: Pointer, b: Pointer, ldb: Int, c: Pointer, ldc: Int,
) -> None:  # fmt: skip
    """C = alpha * op(A) + beta * op(B). A matrix whose factor is 0 is not read, so this also serves to transpose."""
    routine, operations = Routine(program, handle), (Operation.given(transa), Operation.given(transb))
    check_sizes(m=m, n=n)
    sources = (
        matrix("A", a, dtype, operations[0].stored_shape(m, n), lda),
        matrix("B", b, dtype, operations[1].stored_shape(m, n), ldb),
    )
    target = matrix("C", c, dtype, (m, n), ldc)
    if not (m and n):
        return
    for source, operation in zip(sources, operations):
        if c and source.pointer == c and (operation is not Operation.N or source.strides != target.strides):
            cause = f"`C` is also `{source.name}`, which is transposed or has another leading dimension"
            raise invalid(cause, "a matrix cannot be rearranged in place; give the result an array of its own")
    factors = routine.scalar("alpha", alpha, dtype), routine.scalar("beta", beta, dtype)

    def compute(work: LibraryWork) -> None:
        total = np.zeros(())
        for get_factor, operation, source in zip(factors, operations, sources):
            if (factor := get_factor(work)) != 0:
                total = total + factor * operation.apply(load(work, source))
        store(work, target, total)

    routine.submit(compute)
