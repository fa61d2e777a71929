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
_MMA_M, _MMA_N, _MMA_K = _ATOM.m, _ATOM.n, _ATOM.k
_SUMS_PER_MMA = 4
"""In each lane: an MMA's 16 x 8 sums are spread over the warp."""
_CHUNK = 8
"""Halves in 16 bytes: one `cp.async`, and one row of an `ldmatrix`."""


def warp_partition(m: int, n: int, warps: int, policy: str) -> tuple[int, int]:
    """How many warps share an m x n tile: (down, across)."""
    if policy not in POLICIES:
        raise InputError(f"there is no policy {policy!r}; choose one of {', '.join(POLICIES)}")
    # Every way to arrange the warps that gives each a whole number of MMAs, from one row of warps to one column.
    grids = [(down, warps // down) for down in range(1, warps + 1) if warps % down == 0]
    grids = [(down, across) for down, across in grids if m % (_MMA_M * down) == 0 and n % (_MMA_N * across) == 0]
    if not grids:
        raise InputError(
            f"{warps} warps cannot share a {m} x {n} tile in whole 16 x 8 MMAs; use fewer threads or a larger tile"
        )
    if policy == "full_row":
        return grids[-1]  # the most warps down, so that each has rows as long as can be
    if policy == "full_col":
        return grids[0]
    return min(grids, key=_distortion)


def _distortion(grid: tuple[int, int]) -> Fraction:
    """What `square` minimises. It is 0 if a warp's MMAs down and across are in the ratio m : n of the whole tile."""
    down, across = grid
    return abs(Fraction(across * _MMA_N, down * _MMA_M) - 1)


@dataclass(frozen=True)
class Plan:
    """How a block's threads share an m x n tile of sums. Each warp owns one contiguous part."""

    m: int
    n: int
    threads: int
    policy: str = "square"

    @property
    def warps(self) -> tuple[int, int]:
        """The grid of warps: (down, across)."""
        return warp_partition(self.m, self.n, self.threads // 32, self.policy)

    @property
    def sums_shape(self) -> tuple[int, int, int]:
        """Of each thread's local array: MMAs down, MMAs across, and its four values of each."""
        down, across = self.warps
        return self.m // (_MMA_M * down), self.n // (_MMA_N * across), _SUMS_PER_MMA


def shared_layout(rows: int, columns: int, stages: int = 1, swizzle: bool = True) -> Layout | SwizzledLayout:
    """The layout of a pipeline's tiles in shared memory, with the axes (row, column, stage).

    `ldmatrix` reads one chunk from each of 8 rows. Stored plainly, those tend to lie in the same banks; the swizzle
    reorders the chunks within each row so that they do not.
    """
    stage_stride = rows * columns
    panel_widths = [width for width in (64, 32, 16) if columns % width == 0]
    if not swizzle or not panel_widths:
        return Layout((rows, columns, stages), (columns, 1, stage_stride))

    # The swizzle suits rows of at most 64 halves, which span the 32 banks once. So a wider tile is stored as
    # panels, one after another, and its column axis splits into (column in panel, panel).
    width = panel_widths[0]
    panels = Layout((rows, (width, columns // width), stages), (width, (1, rows * width), stage_stride))
    # An offset's bits 0 to 2 pick a half in a chunk, and stay. The next pick a chunk in a row. They are XORed with
    # the bits from 6 up, which count how often the offset has gone round the banks.
    chunk_bits = (width // _CHUNK).bit_length() - 1
    return SwizzledLayout(Swizzle(bits=chunk_bits, base=3, shift=3), panels)


@cuda.jit(device=True)
def copy(source: cuda.Array, top: int, left: int, tile: Tensor) -> None:
    """Start copying from `source[top, left]` on; what lies outside becomes 0. Rows must be multiples of 8 halves."""
    rows, columns = tile.layout[0].size, tile.layout[1].size
    chunks_per_row = columns // _CHUNK
    # Neighbouring threads take neighbouring chunks, so the reads of global memory are coalesced.
    for chunk in range(cuda.threadIdx.x, rows * chunks_per_row, cuda.blockDim.x):
        row = chunk // chunks_per_row
        column = chunk % chunks_per_row * _CHUNK
        inside = top + row < source.shape[0] and left + column < source.shape[1]
        cuda.cp_async(tile, (row, column), source, (top + row, left + column), _CHUNK, when=inside)


@cuda.jit(device=True)
def clear(sums: cuda.Array) -> None:
    """Set this thread's sums to 0."""
    sums[:] = 0


@cuda.jit(device=True)
def _warp_corner(plan: Plan) -> Any:
    """The (row, column) of the tile at which this warp's part starts. Warps are numbered down the columns."""
    warp = cuda.threadIdx.x // 32
    warps_down, warps_across = plan.warps
    warp_top = warp % warps_down * (plan.m // warps_down)
    warp_left = warp // warps_down * (plan.n // warps_across)
    return warp_top, warp_left


@cuda.jit(device=True)
def _load_a(a: Tensor, warp_top: int, k: int, lane: int, mmas_down: int, transposed: bool) -> Any:
    """This lane's fragments of A at depth `k`: one for each MMA down the warp's part.

    `ldmatrix` loads 8 x 8 matrices. Lanes 0-7 point to the rows of the first, lanes 8-15 to those of the second, and
    so on. An MMA wants A's four in this order of (m, k): (0, 0), (8, 0), (0, 8), (8, 8).
    """
    mmas = tuple(range(mmas_down))  # a tuple, so that the loops are unrolled
    if transposed:  # the tile's axes are (k, m)
        row = k + lane % 8 + lane // 16 * 8
        column = warp_top + (lane & 8)
        return [cuda.ldmatrix(a, (row, column + _MMA_M * i), count=4, transpose=True) for i in mmas]
    row = warp_top + lane % 16  # the tile's axes are (m, k)
    column = k + lane // 16 * 8
    return [cuda.ldmatrix(a, (row + _MMA_M * i, column), count=4) for i in mmas]


@cuda.jit(device=True)
def _load_b(b: Tensor, warp_left: int, k: int, lane: int, mmas_across: int, transposed: bool) -> Any:
    """This lane's fragments of B at depth `k`: one for each MMA across the warp's part.

    Each is two 8 x 8 matrices, at k and k + 8. An MMA wants a lane's pairs of halves to be neighbours along K, so here
    it is the plain K x N tile that `ldmatrix` has to transpose.
    """
    mmas = tuple(range(mmas_across))
    if transposed:  # the tile's axes are (n, k)
        row = warp_left + lane % 8
        column = k + (lane & 8)
        return [cuda.ldmatrix(b, (row + _MMA_N * j, column), count=2) for j in mmas]
    row = k + lane % 16  # the tile's axes are (k, n)
    return [cuda.ldmatrix(b, (row, warp_left + _MMA_N * j), count=2, transpose=True) for j in mmas]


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
    warp_top, warp_left = _warp_corner(plan)
    lane = cuda.laneid
    mmas_down, mmas_across, _ = sums.shape
    k_axis = 0 if transpose_a else 1
    for k in range(0, a.layout[k_axis].size, _MMA_K):
        # A fragment is loaded once, and then serves a whole row or column of the warp's MMAs.
        a_fragments = _load_a(a, warp_top, k, lane, mmas_down, transpose_a)
        b_fragments = _load_b(b, warp_left, k, lane, mmas_across, transpose_b)
        # These loops are unrolled. With constant indices, `sums` can stay in registers.
        for i in tuple(range(mmas_down)):
            for j in tuple(range(mmas_across)):
                sums[i, j] = cuda.mma(a_fragments[i], b_fragments[j], sums[i, j])


@cuda.jit(device=True)
def store(sums: cuda.Array, plan: Plan, target: cuda.Array, top: int, left: int) -> None:
    """Write the tile at `target[top, left]`, leaving out what lies beyond its edges."""
    warp_top, warp_left = _warp_corner(plan)
    mmas_down, mmas_across, _ = sums.shape
    for value in tuple(range(_SUMS_PER_MMA)):
        # The MMA's layout says where in its 16 x 8 result this lane's value lies, as a column-major index.
        index = _ATOM.c(cuda.laneid, value)
        first_row = top + warp_top + index % _MMA_M
        first_column = left + warp_left + index // _MMA_M
        # It lies at that same place in each of the warp's MMAs.
        for i in tuple(range(mmas_down)):
            row = first_row + _MMA_M * i
            for j in tuple(range(mmas_across)):
                column = first_column + _MMA_N * j
                if row < target.shape[0] and column < target.shape[1]:
                    target[row, column] = sums[i, j, value]
