"""A vector times a matrix on the Cube unit, with or without GEMV mode."""

from dataclasses import dataclass

import numpy as np

from gpusim.ascend.cube import F16_BYTES, F32_BYTES, Copy, Cube
from gpusim.ascend.fractals import FRACTAL, SIDE
from gpusim.diagnostics import ArgumentError, InputError
from gpusim.numerics.formats import Array

_TILE_K, _TILE_N = 256, 128  # a tile of B this large fills L0B
_PASS_N = 2048  # the sums of this many columns fill L0C
_B_IN_L1 = SIDE * _TILE_K * F16_BYTES  # B's address: after A, which starts at 0 and has at most 16 rows
_L0C_FRACTAL_BYTES = FRACTAL * F32_BYTES


@dataclass(frozen=True)
class Gemv:
    """The result, and the copies that made it. Every figure is a sum over `copies`."""

    result: Array
    copies: tuple[Copy, ...]
    mmads: int

    def fractals(self, buffer: str) -> int:
        """How many fractals were loaded into "L0A" or "L0B", or were occupied by results in "L0C"."""
        return sum(copy.fractals for copy in self.copies if buffer in (copy.source, copy.target))

    @property
    def bytes_moved(self) -> int:
        return sum(copy.nbytes for copy in self.copies)

    @property
    def l0c_useful_fraction(self) -> float:
        """How much of the occupied L0C holds results: at most 1/16, because a vector fills one row of a fractal."""
        return self.result.nbytes / (self.fractals("L0C") * _L0C_FRACTAL_BYTES)


def gemv(a: Array, b: Array, gemv_mode: bool = True) -> Gemv:
    """`a`, (K,) or (1, K), times `b`, K x N: f16 in, f32 out. Without GEMV mode, `a` is padded to 16 rows."""
    a, b = np.asarray(a), np.asarray(b)
    if not a.dtype == b.dtype == np.float16:
        raise ArgumentError(f"`a` and `b` must be float16, not {a.dtype} and {b.dtype}; convert them with `astype`")
    if b.ndim != 2 or not b.size or a.shape not in ((len(b),), (1, len(b))):
        raise InputError(f"`a` must be 1 x K and `b` K x N, with K and N at least 1; they are {a.shape} and {b.shape}")
    cube, row = Cube(), a.reshape(-1)
    passes = [_one_pass(cube, row, b[:, left : left + _PASS_N], gemv_mode) for left in range(0, b.shape[1], _PASS_N)]
    result = np.concatenate(passes, axis=1).reshape(*a.shape[:-1], -1)  # a vector if `a` is one, and otherwise 1 x N
    return Gemv(result, tuple(cube.copies), cube.mmads)


def _one_pass(cube: Cube, row: Array, b: Array, gemv_mode: bool) -> Array:
    """`row` times as many columns as L0C has room for. Their sums stay in L0C until all of K has been added."""
    m = 1 if gemv_mode else SIDE
    for top in range(0, len(b), _TILE_K):
        # A piece of A is loaded once, and serves a whole row of B's tiles.
        piece = row[top : top + _TILE_K]
        cube.copy_in("A", piece if gemv_mode else piece[None], l1=0)  # as a 1 x K matrix, it is padded to fractals
        cube.load_a(l1=0, l0a=0, m=m, k=len(piece))
        for left in range(0, b.shape[1], _TILE_N):
            tile = b[top : top + _TILE_K, left : left + _TILE_N]
            k, n = tile.shape
            cube.copy_in("B", tile, l1=_B_IN_L1)
            cube.load_b(l1=_B_IN_L1, l0b=0, k=k, n=n)
            sums_address = left // SIDE * _L0C_FRACTAL_BYTES  # a fractal for every 16 columns
            cube.mmad(l0c=sums_address, l0a=0, l0b=0, m=m, n=n, k=k, from_zero=top == 0)
    return cube.copy_out(l0c=0, m=1, n=b.shape[1])
