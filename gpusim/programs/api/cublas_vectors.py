"""cuBLAS's routines on vectors: level 1 of the BLAS. None of them fails for its sizes; with n <= 0 they are empty."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gpusim.numerics.formats import Array, DType
from gpusim.programs.api.cublas import CUBLAS
from gpusim.programs.api.cublas_operands import C, D, Routine, S, Z, each_type, load, store, vector
from gpusim.programs.api.library_work import LibraryWork
from gpusim.programs.calls import Int, Pointer
from gpusim.programs.host_program import HostProgram

_INDEX = np.dtype(np.int32)
_ZERO = np.zeros(())


@CUBLAS.calls(**each_type("cublas{}axpy_v2"))
def axpy(
    program: HostProgram,
    dtype: DType,
    handle: Pointer,
    n: Int,
    alpha: Pointer,
    x: Pointer,
    incx: Int,
    y: Pointer,
    incy: Int,
) -> None:
    """y = alpha * x + y"""
    routine = Routine(program, handle)
    if n <= 0:
        return
    get_alpha = routine.scalar("alpha", alpha, dtype)
    source, target = vector("x", x, dtype, n, incx), vector("y", y, dtype, n if incy else 1, incy)

    def compute(work: LibraryWork) -> None:
        if (factor := get_alpha(work)) != 0:
            terms = factor * load(work, source)
            # With an increment of 0, every term goes to the same element.
            store(work, target, load(work, target) + (terms if incy else terms.sum()))

    routine.submit(compute)


@CUBLAS.calls(
    **{name: (dtype, dtype) for name, dtype in each_type("cublas{}scal_v2").items()},
    cublasCsscal_v2=(S, C),
    cublasZdscal_v2=(D, Z),
)
def scal(
    program: HostProgram, dtypes: tuple[DType, DType], handle: Pointer, n: Int, alpha: Pointer, x: Pointer, incx: Int
) -> None:
    """x = alpha * x. Even if alpha is 0 it multiplies, so a NaN stays. `dtypes` are those of alpha and x."""
    routine = Routine(program, handle)
    if n > 0 and incx > 0:
        get_alpha, target = routine.scalar("alpha", alpha, dtypes[0]), vector("x", x, dtypes[1], n, incx)
        routine.submit(lambda work: store(work, target, get_alpha(work) * load(work, target)))


@CUBLAS.calls(**each_type("cublas{}copy_v2"))
def copy(
    program: HostProgram, dtype: DType, handle: Pointer, n: Int, x: Pointer, incx: Int, y: Pointer, incy: Int
) -> None:
    """y = x"""
    routine = Routine(program, handle)
    if n > 0:
        routine.submit(
            lambda work: work.write(vector("y", y, dtype, n, incy), work.read(vector("x", x, dtype, n, incx)))
        )


@CUBLAS.calls(**each_type("cublas{}swap_v2"))
def swap(
    program: HostProgram, dtype: DType, handle: Pointer, n: Int, x: Pointer, incx: Int, y: Pointer, incy: Int
) -> None:
    """x, y = y, x"""
    routine, one, other = Routine(program, handle), vector("x", x, dtype, n, incx), vector("y", y, dtype, n, incy)

    def compute(work: LibraryWork) -> None:
        old_x, old_y = work.read(one), work.read(other)
        work.write(one, old_y)
        work.write(other, old_x)

    if n > 0:
        routine.submit(compute)


@CUBLAS.calls(
    cublasSdot_v2=(S, False),
    cublasDdot_v2=(D, False),
    cublasCdotu_v2=(C, False),
    cublasZdotu_v2=(Z, False),
    cublasCdotc_v2=(C, True),
    cublasZdotc_v2=(Z, True),
)
def dot(
    program: HostProgram, variant: tuple[DType, bool], handle: Pointer, n: Int,
    x: Pointer, incx: Int, y: Pointer, incy: Int, result: Pointer,
) -> None:  # fmt: skip
    """The sum of x[i] * y[i]. `dotc` takes the conjugate of x."""
    dtype, conjugates = variant

    def compute(work: LibraryWork) -> Array:
        if n <= 0:
            return _ZERO
        left, right = load(work, vector("x", x, dtype, n, incx)), load(work, vector("y", y, dtype, n, incy))
        return np.asarray(np.sum((left.conj() if conjugates else left) * right))

    Routine(program, handle).reduce(result, dtype, compute)


def _magnitudes(x: Array) -> Array:
    """The BLAS measure a complex number by |real| + |imaginary|."""
    return np.asarray(np.abs(x.real) + np.abs(x.imag))


def _nrm2(x: Array) -> Array:
    return np.asarray(np.sqrt(np.sum(x.real**2 + x.imag**2)))


def _asum(x: Array) -> Array:
    return np.asarray(_magnitudes(x).sum())


def _iamax(x: Array) -> Array:
    """The first of the largest, counting from 1 as Fortran does."""
    return np.asarray(_magnitudes(x).argmax() + 1)


def _iamin(x: Array) -> Array:
    return np.asarray(_magnitudes(x).argmin() + 1)


_Summary = tuple[Callable[[Array], Array], DType, DType]
"""A function of one vector, the type of its elements, and that of the result."""
_NORM_TYPES = {"S": (S, S), "D": (D, D), "Sc": (C, S), "Dz": (Z, D)}
_INDEX_TYPES = {"Is": (S, _INDEX), "Id": (D, _INDEX), "Ic": (C, _INDEX), "Iz": (Z, _INDEX)}


@CUBLAS.calls(
    **{f"cublas{letters}nrm2_v2": (_nrm2, *dtypes) for letters, dtypes in _NORM_TYPES.items()},
    **{f"cublas{letters}asum_v2": (_asum, *dtypes) for letters, dtypes in _NORM_TYPES.items()},
    **{f"cublas{letters}amax_v2": (_iamax, *dtypes) for letters, dtypes in _INDEX_TYPES.items()},
    **{f"cublas{letters}amin_v2": (_iamin, *dtypes) for letters, dtypes in _INDEX_TYPES.items()},
)
def summarise(
    program: HostProgram, summary: _Summary, handle: Pointer, n: Int, x: Pointer, incx: Int, result: Pointer
) -> None:
    """The result is 0 unless both n and the increment are positive."""
    function, dtype, result_dtype = summary

    def compute(work: LibraryWork) -> Array:
        return function(load(work, vector("x", x, dtype, n, incx))) if n > 0 and incx > 0 else _ZERO

    Routine(program, handle).reduce(result, result_dtype, compute)
