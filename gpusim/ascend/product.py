"""A vector times a matrix on the Cube unit, with or without GEMV mode."""

from dataclasses import dataclass

import numpy as np

from gpusim.ascend.cube import Copy, Cube
from gpusim.ascend.fractals import FRACTAL, SIDE
from gpusim.diagnostics import ArgumentError, InputError
from gpusim.numerics.formats import Array

# B's tile fills L0B, and one pass's sums fill L0C.
_TILE_K, _TILE_N, _PASS_N = 256, 128, 2048
_B_IN_L1 = SIDE * _TILE_K * 2
_L0C_FRACTAL_BYTES = FRACTAL * 4


@dataclass(frozen=True)
class Gemv:
    """The result, and the copies that made it. Every figure is a sum over `copies`."""

    result: Array
    copies: tuple[Copy, ...]
    mmads: int

    def fractals(self, buffer: str) -> int:
        """Moved into "L0A" or "L0B", or taken in "L0C"."""
        return sum(copy.fractals for copy in self.copies if buffer in (copy.source, copy.target))

    @property
    def bytes_moved(self) -> int:
        return sum(copy.nbytes for copy in self.copies)

    @property
    def l0c_useful_fraction(self) -> float:
        return self.result.nbytes / (self.fractals("L0C") * _L0C_FRACTAL_BYTES)


def gemv(a: Array, b: Array, gemv_mode: bool = True) -> Gemv:
    """`a`, (K,) or (1, K), times `b`, K x N: f16 in, f32 out. Without GEMV mode, `a` is padded to 16 rows."""
    a, b = np.asarray(a), np.asarray(b)
    if not a.dtype == b.dtype == np.float16:
        raise ArgumentError(f"`a` and `b` must be float16, not {a.dtype} and {b.dtype}; convert them with `astype`")
    if b.ndim != 2 or not b.size or a.shape not in ((len(b),), (1, len(b))):
        raise InputError(f"`a` must be 1 x K and `b` K x N, with K and N at least 1; they are {a.shape} and {b.shape}")
    cube, row, m, parts = Cube(), a.reshape(-1), 1 if gemv_mode else SIDE, []
    for first in range(0, b.shape[1], _PASS_N):
        columns = b[:, first : first + _PASS_N]
        for top in range(0, len(b), _TILE_K):
            piece = row[top : top + _TILE_K]
            cube.copy_in("A", piece if gemv_mode else piece[None], 0)
            cube.load_a(0, 0, m, len(piece))
            for left in range(0, columns.shape[1], _TILE_N):
                tile = columns[top : top + _TILE_K, left : left + _TILE_N]
                cube.copy_in("B", tile, _B_IN_L1)
                cube.load_b(_B_IN_L1, 0, *tile.shape)
                cube.mmad(left // SIDE * _L0C_FRACTAL_BYTES, 0, 0, m, tile.shape[1], len(piece), from_zero=top == 0)
        parts.append(cube.copy_out(0, 1, columns.shape[1]))
    return Gemv(np.concatenate(parts, axis=1).reshape(*a.shape[:-1], -1), tuple(cube.copies), cube.mmads)
