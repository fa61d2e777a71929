"""GEMV on the tensor cores. An MMA always computes 8 columns; here all 8 are the same, and 7 are thrown away."""

from typing import Any

from gpusim import cuda
from gpusim.layout import Layout, TiledMma, local_tile, make_identity_tensor, mma_atom
from kernels_py._arguments import Array, gemv
from kernels_py._cute_gemv import block_tiles, load

MMA = TiledMma(mma_atom("m16n8k16"), warps=(4, 1, 1))
TILE_M, TILE_N, TILE_K = MMA.tile


@cuda.jit(device=True)
def multiply(a: cuda.Array, b: cuda.Array, b_layout: Layout) -> Any:
    """This thread's four elements of A B, and their (row, column)s. As always in CuTe, B is N x K."""
    (m, k), thread, block = a.shape, cuda.threadIdx.x, cuda.blockIdx
    a_tiles = block_tiles(a, Layout((m, k), (k, 1)), (TILE_M, TILE_K), block.x)
    b_tiles = block_tiles(b, b_layout, (TILE_N, TILE_K), block.y)
    my_a, a_places = [MMA.partition_a(tiles, thread) for tiles in a_tiles]
    my_b, b_places = [MMA.partition_b(tiles, thread) for tiles in b_tiles]

    c = (cuda.float16(0),) * 4
    for tile in range(my_a.shape[3]):
        a_fragment = load(my_a[:, 0, 0, tile], a_places[:, 0, 0, tile], (m, k))
        b_fragment = load(my_b[:, 0, 0, tile], b_places[:, 0, 0, tile], b_layout.shape)
        c = cuda.mma(a_fragment, b_fragment, c)
    c_tile = local_tile(make_identity_tensor((m, b_layout.shape[0])), (TILE_M, TILE_N), (block.x, block.y))
    return zip(c, MMA.partition_c(c_tile, thread))


@cuda.jit
def hgemv_tensor_core(a: cuda.Array, x: cuda.Array, y: cuda.Array) -> None:
    eight_times_x = Layout((TILE_N, len(x)), (0, 1))
    for value, (row, column) in multiply(a, x, eight_times_x):
        if column == 0 and row < len(y):
            y[row] = value


def hgemv_tensor_core_cute(a: Array, x: Array) -> Array:
    """y = A x on the tensor cores, f16 sums, using 1 of each MMA's 8 columns. Any K."""
    return gemv(hgemv_tensor_core, a, x, rows=TILE_M, block=MMA.threads)
