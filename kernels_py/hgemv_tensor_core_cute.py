"""GEMV on the tensor cores. An MMA always computes 8 columns; here all 8 are the same, and 7 are thrown away."""

from typing import Any

from gpusim import cuda
from gpusim.layout import Layout, TiledMma, local_tile, make_identity_tensor, make_tensor, mma_atom
from kernels_py._arguments import Array, gemv
from kernels_py._cute_gemv import block_tiles, load, without_repeats

# Four warps, one below the other, each with a 16 x 8 x 16 MMA: together they cover 64 x 8 x 16.
MMA = TiledMma(mma_atom("m16n8k16"), warps=(4, 1, 1))
TILE_M, TILE_N, TILE_K = MMA.tile


@cuda.jit(device=True)
def multiply(a: cuda.Array, b: cuda.Array, b_layout: Layout) -> Any:
    """This thread's four elements of the product, each as (value, (row, column)). As always in CuTe, B is N x K."""
    m, k = a.shape
    n, _ = b_layout.shape
    block, thread = cuda.blockIdx, cuda.threadIdx.x

    def a_share(whole: Any) -> Any:
        tiles = block_tiles(whole, (TILE_M, TILE_K), block.x)
        return without_repeats(MMA.partition_a(tiles, thread))

    def b_share(whole: Any) -> Any:
        tiles = block_tiles(whole, (TILE_N, TILE_K), block.y)
        return without_repeats(MMA.partition_b(tiles, thread))

    # Each share has the axes (value, k_tile), with the values in the order in which the MMA wants them.
    # An identity tensor, cut up alike, gives each value's coordinates, so that `load` can stop at the edges.
    my_a = a_share(make_tensor(a, Layout((m, k), (k, 1))))
    my_b = b_share(make_tensor(b, b_layout))
    a_coords = a_share(make_identity_tensor((m, k)))
    b_coords = b_share(make_identity_tensor((n, k)))
    _, k_tiles = my_a.shape

    sums = (cuda.float16(0),) * 4  # a warp's 16 x 8 sums, spread over 32 lanes
    for k_tile in range(k_tiles):
        a_fragment = load(my_a[:, k_tile], a_coords[:, k_tile], (m, k))  # 8 halves, one load each
        b_fragment = load(my_b[:, k_tile], b_coords[:, k_tile], (n, k))  # 4 halves
        sums = cuda.mma(a_fragment, b_fragment, sums)

    # The same trick tells where in the M x N product the four sums belong.
    tile_coords = local_tile(make_identity_tensor((m, n)), (TILE_M, TILE_N), (block.x, block.y))
    c_coords = MMA.partition_c(tile_coords, thread)
    return zip(sums, c_coords)


@cuda.jit
def hgemv_tensor_core(a: cuda.Array, x: cuda.Array, y: cuda.Array) -> None:
    eight_times_x = Layout((TILE_N, len(x)), (0, 1))  # B is N x K, and a stride of 0 along N repeats x
    for value, (row, column) in multiply(a, x, eight_times_x):
        if column == 0 and row < len(y):  # the other seven columns hold the same sums
            y[row] = value


def hgemv_tensor_core_cute(a: Array, x: Array) -> Array:
    """y = A x on the tensor cores, f16 sums, using 1 of each MMA's 8 columns. Any K."""
    return gemv(hgemv_tensor_core, a, x, rows=TILE_M, block=MMA.threads)
