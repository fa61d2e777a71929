"""Tile-level device functions, after TileLang: the whole block calls `copy`, `clear`, `gemm` and `store` together.

Operands are f16 tensors in shared memory, and sums are f32 in registers. `tile_gemm.py` shows them in use.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from gpusim import InputError, cuda
from gpusim.layout import Layout, Swizzle, SwizzledLayout, Tensor, mma_atom

__all__ = ["Plan", "clear", "copy", "gemm", "shared_layout", "store", "warp_partition"]

POLICIES = ("square", "full_row", "full_col")
_ATOM = mma_atom("m16n8k16")
_CHUNK = 8
"""Halves in 16 bytes: one `cp.async`, and one row of an `ldmatrix`."""


def warp_partition(m: int, n: int, warps: int, policy: str) -> tuple[int, int]:
    """How many warps share an m x n tile: (down, across)."""
    if policy not in POLICIES:
        raise InputError(f"there is no policy {policy!r}; choose one of {', '.join(POLICIES)}")
    pairs = [(down, warps // down) for down in range(1, warps + 1) if warps % down == 0]
    pairs = [(down, across) for down, across in pairs if m % (16 * down) == 0 and n % (8 * across) == 0]
    if not pairs:
        raise InputError(
            f"{warps} warps cannot share a {m} x {n} tile in whole 16 x 8 MMAs; use fewer threads or a larger tile"
        )
    if policy == "square":
        return min(pairs, key=lambda pair: abs(Fraction(pair[1], 2 * pair[0]) - 1))
    return pairs[-1] if policy == "full_row" else pairs[0]


@dataclass(frozen=True)
class Plan:
    """How a block's threads share an m x n tile of sums. Each warp owns one contiguous part."""

    m: int
    n: int
    threads: int
    policy: str = "square"

    @property
    def warps(self) -> tuple[int, int]:
        return warp_partition(self.m, self.n, self.threads // 32, self.policy)

    @property
    def sums_shape(self) -> tuple[int, int, int]:
        """Of each thread's local array: MMAs down, MMAs across, and its four values of each."""
        down, across = self.warps
        return self.m // (16 * down), self.n // (8 * across), 4


def shared_layout(rows: int, columns: int, stages: int = 1, swizzle: bool = True) -> Layout | SwizzledLayout:
    """(rows, columns, stages). The swizzle spreads a column of chunks over all the banks, for `ldmatrix`."""
    panel = next((width for width in (64, 32, 16) if swizzle and columns % width == 0), None)
    if panel is None:
        return Layout((rows, columns, stages), (columns, 1, rows * columns))
    panels = Layout((rows, (panel, columns // panel), stages), (panel, (1, rows * panel), rows * columns))
    return SwizzledLayout(Swizzle((panel // _CHUNK).bit_length() - 1, 3, 3), panels)


@cuda.jit(device=True)
def copy(source: cuda.Array, top: int, left: int, tile: Tensor) -> None:
    """Start copying from `source[top, left]` on; what lies outside becomes 0. Rows must be multiples of 8 halves."""
    rows, chunks = tile.layout[0].size, tile.layout[1].size // _CHUNK
    for index in range(cuda.threadIdx.x, rows * chunks, cuda.blockDim.x):
        i, j = index // chunks, index % chunks * _CHUNK
        inside = top + i < source.shape[0] and left + j < source.shape[1]
        cuda.cp_async(tile, (i, j), source, (top + i, left + j), _CHUNK, when=inside)


@cuda.jit(device=True)
def clear(sums: cuda.Array) -> None:
    sums[:] = 0


@cuda.jit(device=True)
def _corner(plan: Plan) -> Any:
    warp, (down, across) = cuda.threadIdx.x // 32, plan.warps
    return warp % down * (plan.m // down), warp // down * (plan.n // across)


@cuda.jit(device=True)
def gemm(
    a: Tensor,
    b: Tensor,
    sums: cuda.Array,
    plan: Plan,
    transpose_a: bool = False,
    transpose_b: bool = False,
    clear_accum: bool = False,
) -> None:
    """sums += A B. A transposed operand is stored as K x M, or N x K; `ldmatrix` turns it round at no cost."""
    if clear_accum:
        clear(sums)
    (top, left), lane = _corner(plan), cuda.laneid
    down, across = tuple(range(sums.shape[0])), tuple(range(sums.shape[1]))
    for k in range(0, a.layout[0 if transpose_a else 1].size, 16):
        if transpose_a:
            a_parts = [
                cuda.ldmatrix(a, (k + lane % 8 + lane // 16 * 8, top + (lane & 8) + 16 * i), 4, True) for i in down
            ]
        else:
            a_parts = [cuda.ldmatrix(a, (top + lane % 16 + 16 * i, k + lane // 16 * 8), 4) for i in down]
        if transpose_b:
            b_parts = [cuda.ldmatrix(b, (left + lane % 8 + 8 * j, k + (lane & 8)), 2) for j in across]
        else:
            b_parts = [cuda.ldmatrix(b, (k + lane % 16, left + 8 * j), 2, True) for j in across]
        for i in down:
            for j in across:
                sums[i, j] = cuda.mma(a_parts[i], b_parts[j], sums[i, j])


@cuda.jit(device=True)
def store(sums: cuda.Array, plan: Plan, target: cuda.Array, top: int, left: int) -> None:
    """Write the tile at `target[top, left]`, leaving out what lies beyond its edges."""
    down, across = _corner(plan)
    for value in (0, 1, 2, 3):
        index = _ATOM.c(cuda.laneid, value)
        first_row, first_column = top + down + index % 16, left + across + index // 16
        for i in tuple(range(sums.shape[0])):
            for j in tuple(range(sums.shape[1])):
                if first_row + 16 * i < target.shape[0] and first_column + 8 * j < target.shape[1]:
                    target[first_row + 16 * i, first_column + 8 * j] = sums[i, j, value]
