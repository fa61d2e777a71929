"""The data path of an Atlas A2's Cube unit: global memory, L1, L0A and L0B, Mmad, L0C, and out again.

L1 is a staging buffer. L0A and L0B hold the operands of Mmad, the matrix multiply-add, and L0C holds its sums.
None is a cache: a program moves all the data itself.

The sizes and rules are those of Huawei's CANN documentation. It gives no summation order, so no bits are claimed.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpusim.ascend.fractals import FRACTAL, SIDE, fractal_layout, fractals
from gpusim.diagnostics import InputError
from gpusim.gpus import KIB
from gpusim.numerics.formats import Array

MAX_MMAD_EXTENT = 4095
MAX_FRACTALS_PER_LOAD = 255
F16_BYTES, F32_BYTES = 2, 4


class Copy(NamedTuple):
    """One transfer of part of "A", "B" or "C" between two memories. "GM" is global memory."""

    operand: str
    source: str
    target: str
    nbytes: int
    fractals: int
    """0 for a copy that does not go by whole fractals."""


@dataclass
class Buffer:
    """One on-chip memory, as raw bytes. An address in it must be a multiple of `alignment`."""

    name: str
    alignment: int
    data: Array

    def region(self, address: int, count: int, dtype: Any) -> Array:
        """A writable view of `count` elements, from byte `address` on."""
        nbytes = count * np.dtype(dtype).itemsize
        if address % self.alignment:
            raise InputError(f"{self.name} address {address:,} is misaligned; use a multiple of {self.alignment} bytes")
        if not 0 <= address <= len(self.data) - nbytes:
            raise InputError(
                f"{nbytes:,} bytes at {address:,} do not fit {self.name}, "
                f"which has {len(self.data):,}; use smaller tiles"
            )
        return np.asarray(self.data[address : address + nbytes].view(dtype))

    def matrix(
        self, address: int, layout: str, rows: int, columns: int, dtype: Any = np.float16
    ) -> tuple[Array, Array]:
        """A matrix as (region, index): its element (i, j) is region[index[i, j]]. The region is whole fractals."""
        region = self.region(address, fractals(rows) * fractals(columns) * FRACTAL, dtype)
        offset_of = fractal_layout(layout, rows, columns)
        return region, offset_of(np.arange(rows)[:, None], np.arange(columns))

    def read(self, address: int, layout: str, rows: int, columns: int) -> Array:
        """A copy of an f16 matrix, as an ordinary array."""
        region, index = self.matrix(address, layout, rows, columns)
        return np.take(region, index)


class Cube:
    """The matrix unit and its four buffers. Each public method is one instruction, on f16 operands.

    A product goes through `copy_in`, `load_a` and `load_b`, `mmad`, and `copy_out`. An argument named after a buffer
    is an address in it, in bytes. `copies` lists all that has moved.
    """

    def __init__(self) -> None:
        self._l1 = Buffer("L1", alignment=32, data=np.zeros(512 * KIB, np.uint8))
        self._l0a = Buffer("L0A", alignment=512, data=np.zeros(64 * KIB, np.uint8))
        self._l0b = Buffer("L0B", alignment=512, data=np.zeros(64 * KIB, np.uint8))
        self._l0c = Buffer("L0C", alignment=1024, data=np.zeros(128 * KIB, np.uint8))
        self.copies: list[Copy] = []
        self.mmads = 0

    def copy_in(self, operand: str, matrix: Array, l1: int) -> None:
        """From global memory to L1. A matrix goes from ND to NZ; a vector stays as it is."""
        if matrix.ndim == 1:
            self._l1.region(l1, len(matrix), np.float16)[:] = matrix
        else:
            region, index = self._l1.matrix(l1, "NZ", *matrix.shape)
            region[index] = matrix
        self.copies.append(Copy(operand, "GM", "L1", matrix.size * F16_BYTES, 0))

    def _record_load(self, operand: str, target: Buffer, count: int) -> None:
        """Note a load of `count` fractals from L1, or refuse it if one instruction cannot move so many."""
        if count > MAX_FRACTALS_PER_LOAD:
            raise InputError(
                f"one load moves at most {MAX_FRACTALS_PER_LOAD} fractals into {target.name}, not {count}; split it"
            )
        self.copies.append(Copy(operand, "L1", target.name, count * FRACTAL * F16_BYTES, count))

    def _load_fractals(
        self, operand: str, l1: int, target: Buffer, address: int, layout: str, rows: int, columns: int
    ) -> None:
        """Move a matrix from NZ in L1 to `layout` in `target`. Whole fractals move, so their padding moves too."""
        padded_shape = fractals(rows) * SIDE, fractals(columns) * SIDE
        target_region, target_index = target.matrix(address, layout, *padded_shape)
        source_region, source_index = self._l1.matrix(l1, "NZ", *padded_shape)
        self._record_load(operand, target, len(target_region) // FRACTAL)
        target_region[target_index] = source_region[source_index]

    def load_a(self, l1: int, l0a: int, m: int, k: int) -> None:
        """From L1 to L0A, NZ to ZZ. With m = 1, GEMV mode, A is just K neighbours, and 256 of them fill a fractal."""
        if m > 1:
            self._load_fractals("A", l1, self._l0a, l0a, "ZZ", m, k)
            return
        count = (k + FRACTAL - 1) // FRACTAL
        self._l0a.region(l0a, count * FRACTAL, np.float16)[:] = self._l1.region(l1, count * FRACTAL, np.float16)
        self._record_load("A", self._l0a, count)

    def load_b(self, l1: int, l0b: int, k: int, n: int) -> None:
        """From L1 to L0B, NZ to ZN."""
        self._load_fractals("B", l1, self._l0b, l0b, "ZN", k, n)

    def mmad(self, l0c: int, l0a: int, l0b: int, m: int, n: int, k: int, *, from_zero: bool = True) -> None:
        """C = A B, or C += A B, in f32. Even with m = 1, C takes whole fractals, and fills only their first rows."""
        if not all(0 <= extent <= MAX_MMAD_EXTENT for extent in (m, n, k)):
            raise InputError(
                f"Mmad's m, n and k must be from 0 to {MAX_MMAD_EXTENT}, not {m}, {n} and {k}; tile the product"
            )
        if 0 in (m, n, k):
            return
        gemv_mode = m == 1
        a = self._l0a.region(l0a, k, np.float16)[None] if gemv_mode else self._l0a.read(l0a, "ZZ", m, k)
        b = self._l0b.read(l0b, "ZN", k, n)
        c, index = self._l0c.matrix(l0c, "NZ", m, n, np.float32)
        with np.errstate(all="ignore"):
            # The sums are taken in f64, because in f32 their last bits would depend on the host's BLAS.
            c[index] = a.astype(np.float64) @ b.astype(np.float64) + (0 if from_zero else c[index])
        self.mmads += 1

    def copy_out(self, l0c: int, m: int, n: int) -> Array:
        """From L0C to global memory, NZ to ND."""
        c, index = self._l0c.matrix(l0c, "NZ", m, n, np.float32)
        self.copies.append(Copy("C", "L0C", "GM", index.size * F32_BYTES, len(c) // FRACTAL))
        return np.asarray(c[index])
