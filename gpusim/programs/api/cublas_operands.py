"""How cuBLAS's routines find their scalars, vectors and matrices, and in what precision they compute."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from gpusim.diagnostics import plural
from gpusim.numerics.formats import BF16, Array, DType
from gpusim.numerics.rounding import round_to
from gpusim.programs.api import library_work
from gpusim.programs.api.cublas import handle_at, invalid
from gpusim.programs.api.library_work import LibraryWork, Operand
from gpusim.programs.host_program import HostProgram
from gpusim.runtime.schedule import LIBRARY_CALL_US
from gpusim.runtime.tasks import peak_flops

H, S, D, C, Z = map(np.dtype, ("f2", "f4", "f8", "c8", "c16"))
"""The letters that stand for these types in the routines' names."""

_REMARK = "cuBLAS is a stand-in here: it computes in wide precision and rounds once, so its last bits are not NVIDIA's"
_COLUMN_MAJOR = "cuBLAS is column-major: a leading dimension is the distance from one column to the next"
_MATH_MODE_BITS, _TF32_MATH = 0xF, 3

Scalar = Callable[[LibraryWork], Array]
"""Gives `alpha` or `beta` when the work runs."""


def each_type(name: str) -> dict[str, DType]:
    """From "cublas{}axpy" to the routine's four names, each with its type."""
    return {name.format(letter): dtype for letter, dtype in zip("SDCZ", (S, D, C, Z))}


def widened(values: Array) -> Array:
    if values.dtype in (D, Z):
        return values.astype(np.longdouble if values.dtype == D else np.clongdouble)
    return values.astype(Z if values.dtype == C else D)


def load(work: LibraryWork, operand: Operand) -> Array:
    return widened(work.read(operand))


def rounded(values: Array, dtype: DType) -> Array:
    values = np.asarray(values)
    if dtype == BF16.dtype:  # A cast would round twice, by way of float32.
        return round_to(BF16, values, "rn")
    if dtype.kind == "i":  # Integers wrap round.
        values = values.astype(np.int64)
    return values.astype(dtype)


def store(work: LibraryWork, operand: Operand, values: Array) -> None:
    work.write(operand, rounded(values, operand.dtype))


def update(work: LibraryWork, output: Operand, term: Array | None, beta: Array) -> None:
    """output = term + beta * output. If beta is 0 the output is not read, so it may hold anything, even NaNs."""
    if term is None and beta == 1:
        return
    total = np.zeros(()) if term is None else term
    store(work, output, total if beta == 0 else total + beta * load(work, output))


class Routine:
    """One call that computes, with the settings that its handle has at that moment."""

    def __init__(self, program: HostProgram, handle: int) -> None:
        self._program, self._handle = program, handle_at(program, handle)

    def scalar(self, name: str, pointer: int, dtype: DType) -> Scalar:
        """One on the host is read now. One on the device is read in the stream's order."""
        if not pointer:
            raise invalid(f"`{name}` is a null pointer", f"give the address of a variable, as in `&{name}`")
        if self._handle.scalars_are_on_device:
            return lambda work: load(work, Operand(name, pointer, dtype))
        help = "call `cublasSetPointerMode` with CUBLAS_POINTER_MODE_DEVICE, or give a variable of the host's"
        library_work.check_on_host(self._program, name, pointer, help)
        value = widened(np.frombuffer(self._program.memory.read(pointer, dtype.itemsize), dtype).reshape(()))
        return lambda work: value

    def peak_flops(self, inputs: DType, is_reduced: bool) -> float:
        """For a matrix product. A complex multiply-add takes four real ones."""
        gpu, is_complex = self._program.gpu, inputs.kind == "c"
        size = inputs.itemsize // (2 if is_complex else 1)
        peak = peak_flops(gpu, size, is_reduced or self._handle.math_mode & _MATH_MODE_BITS == _TF32_MATH)
        return peak / 4 if is_complex else peak

    def submit(self, compute: Callable[[LibraryWork], None]) -> None:
        self._program.say_once(_REMARK)
        library_work.submit(self._program, self._program.stream(self._handle.stream), compute)

    def reduce(self, result: int, dtype: DType, reduction: Callable[[LibraryWork], Array]) -> None:
        """For a routine that gives one number. Unless the pointer mode is the device's, the host waits for it."""
        program, output = self._program, Operand("result", result, dtype)

        def compute(work: LibraryWork) -> Array:
            work.host_us = 2 * LIBRARY_CALL_US  # It takes two kernels, and a copy.
            return reduction(work)

        if self._handle.scalars_are_on_device:
            self.submit(lambda work: store(work, output, compute(work)))
            return
        stream, values = program.stream(self._handle.stream), list[Array]()
        program.forbid_during_capture(stream)
        if program.memory.allocation_at(result):  # An H100 copies the result to wherever the pointer leads.
            self.submit(lambda work: store(work, output, compute(work)))
        else:
            self.submit(lambda work: values.append(rounded(compute(work), dtype)))
        program.wait_for(stream)
        library_work.check_device_works(program)
        for value in values:
            program.memory.write(result, value.tobytes())


def vector(name: str, pointer: int, dtype: DType, n: int, increment: int) -> Operand:
    """With a negative increment it has the same elements, but starts from the far end."""
    first = (1 - n) * increment if increment < 0 else 0
    return Operand(name, pointer, dtype, (n,), (increment,), first, f"{plural(n, 'element')}, {increment:,} apart")


class Operation(IntEnum):
    """As in `cublasOperation_t`: none, the transpose, or the conjugate transpose."""

    N, T, C = range(3)

    @classmethod
    def given(cls, value: int) -> Operation:
        if value not in list(cls):
            raise invalid(f"there is no operation {value}", "give CUBLAS_OP_N, CUBLAS_OP_T or CUBLAS_OP_C")
        return cls(value)

    def stored_shape(self, rows: int, columns: int) -> tuple[int, int]:
        """That of a matrix which has this many rows and columns after the operation."""
        return (rows, columns) if self is Operation.N else (columns, rows)

    def apply(self, matrices: Array) -> Array:
        if self is Operation.N:
            return matrices
        return matrices.mT.conj() if self is Operation.C else matrices.mT


def matrix(name: str, pointer: int, dtype: DType, shape: tuple[int, int], leading: int) -> Operand:
    """Element (row, column) is at `row + column * leading`."""
    rows, columns = shape
    if leading < max(rows, 1):
        problem = f"`ld{name.lower()}` is {leading:,}, but must be at least {max(rows, 1):,}"
        raise invalid(f"{problem}: `{name}` is stored with {plural(rows, 'row')}", _COLUMN_MAJOR)
    layout = f"{plural(columns, 'column')} of {plural(rows, 'element')}, with a leading dimension of {leading:,}"
    return Operand(name, pointer, dtype, shape, (1, leading), layout=layout)


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if size < 0:
            raise invalid(f"`{name}` is {size:,}", "a size cannot be negative")
