"""The data path of an Atlas A2's Cube unit: global memory, L1, L0A and L0B, Mmad, L0C, and out again.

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


class Copy(NamedTuple):
    operand: str
    source: str
    target: str
    nbytes: int
    fractals: int
    """0 for a copy that does not go by whole fractals."""


@dataclass
class Buffer:
    name: str
    alignment: int
    data: Array

    def region(self, address: int, count: int, dtype: Any) -> Array:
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
        """The fractals that a matrix takes, and the index of each of its elements in them."""
        region = self.region(address, fractals(rows) * fractals(columns) * FRACTAL, dtype)
        return region, fractal_layout(layout, rows, columns)(np.arange(rows)[:, None], np.arange(columns))


class Cube:
    """Each method is one instruction, on f16 operands. Addresses are in bytes. `copies` lists all that has moved."""

    def __init__(self) -> None:
        self._l1, self._l0a, self._l0b, self._l0c = (
            Buffer(name, alignment, np.zeros(size * KIB, np.uint8))
            for name, alignment, size in (("L1", 32, 512), ("L0A", 512, 64), ("L0B", 512, 64), ("L0C", 1024, 128))
        )
        self.copies: list[Copy] = []
        self.mmads = 0

    def copy_in(self, operand: str, matrix: Array, l1: int) -> None:
        """From global memory to L1. A matrix goes from ND to NZ; a vector stays as it is."""
        if matrix.ndim == 1:
            self._l1.region(l1, len(matrix), np.float16)[:] = matrix
        else:
            region, index = self._l1.matrix(l1, "NZ", *matrix.shape)
            region[index] = matrix
        self.copies.append(Copy(operand, "GM", "L1", matrix.size * 2, 0))

    def _load(self, operand: str, target: Buffer, count: int) -> None:
        if count > MAX_FRACTALS_PER_LOAD:
            raise InputError(
                f"one load moves at most {MAX_FRACTALS_PER_LOAD} fractals into {target.name}, not {count}; split it"
            )
        self.copies.append(Copy(operand, "L1", target.name, count * FRACTAL * 2, count))

    def _load_fractals(
        self, operand: str, l1: int, target: Buffer, address: int, layout: str, rows: int, columns: int
    ) -> None:
        padded = fractals(rows) * SIDE, fractals(columns) * SIDE  # the padding moves too
        (to, to_index), (source, index) = target.matrix(address, layout, *padded), self._l1.matrix(l1, "NZ", *padded)
        self._load(operand, target, len(to) // FRACTAL)
        to[to_index] = source[index]

    def load_a(self, l1: int, l0a: int, m: int, k: int) -> None:
        """From NZ to ZZ. With m = 1, GEMV mode, A is just K neighbours, and 256 of them fill a fractal."""
        if m > 1:
            self._load_fractals("A", l1, self._l0a, l0a, "ZZ", m, k)
            return
        count = -(-k // FRACTAL)
        self._l0a.region(l0a, count * FRACTAL, np.float16)[:] = self._l1.region(l1, count * FRACTAL, np.float16)
        self._load("A", self._l0a, count)

    def load_b(self, l1: int, l0b: int, k: int, n: int) -> None:
        """From NZ to ZN."""
        self._load_fractals("B", l1, self._l0b, l0b, "ZN", k, n)

    def mmad(self, l0c: int, l0a: int, l0b: int, m: int, n: int, k: int, *, from_zero: bool = True) -> None:
        """C = A B, or C += A B, in f32. Even with m = 1, C takes whole fractals, and fills only their first rows."""
        if not all(0 <= extent <= MAX_MMAD_EXTENT for extent in (m, n, k)):
            raise InputError(
                f"Mmad's m, n and k must be from 0 to {MAX_MMAD_EXTENT}, not {m}, {n} and {k}; tile the product"
            )
        if not m * n * k:
            return
        a = self._l0a.region(l0a, k, np.float16)[None] if m == 1 else np.take(*self._l0a.matrix(l0a, "ZZ", m, k))
        b = np.take(*self._l0b.matrix(l0b, "ZN", k, n))
        c, index = self._l0c.matrix(l0c, "NZ", m, n, np.float32)
        with np.errstate(all="ignore"):  # In f32, the last bits would depend on the host's BLAS.
            c[index] = a.astype(np.float64) @ b.astype(np.float64) + (0 if from_zero else c[index])
        self.mmads += 1

    def copy_out(self, l0c: int, m: int, n: int) -> Array:
        """From L0C to global memory, NZ to ND."""
        c, index = self._l0c.matrix(l0c, "NZ", m, n, np.float32)
        self.copies.append(Copy("C", "L0C", "GM", index.size * 4, len(c) // FRACTAL))
        return np.asarray(c[index])
