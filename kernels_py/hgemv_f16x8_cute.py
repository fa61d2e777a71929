"""`hgemv_f16_cute` with a 128-bit copy atom: the same lines now load eight halves a thread. The sum uses `half2`."""

from typing import Any

import numpy as np

from gpusim import cuda
from gpusim.layout import CopyAtom, Layout, make_identity_tensor, make_tensor, make_tiled_copy, recast
from kernels_py._arguments import ALL_LANES, Array, gemv
from kernels_py._cute_gemv import block_tiles, load, without_repeats

# 4 x 32 threads, a warp for each row. Each loads eight halves at a time, so a tile is 4 x 256.
COPY = make_tiled_copy(CopyAtom(np.float16, bits=128), threads=Layout.row_major((4, 32)))


@cuda.jit
def hgemv_x8_cute(a: cuda.Array, x: cuda.Array, y: cuda.Array) -> None:
    m, k = a.shape
    thread = cuda.threadIdx.y * 32 + cuda.threadIdx.x

    # Three M x K tensors. They are all cut up alike, so their elements stay matched.
    whole_a = make_tensor(a, Layout((m, k), (k, 1)))
    whole_x = make_tensor(x, Layout((m, k), (0, 1)))  # a row stride of 0: every row is x
    whole_coords = make_identity_tensor((m, k))  # no memory: each element is its own (row, column)

    def share(whole: Any) -> Any:
        """This thread's elements, with the axes (value, k_tile)."""
        tiles = block_tiles(whole, COPY.tile, cuda.blockIdx.x)
        return without_repeats(COPY.partition(tiles, thread))

    my_a = share(whole_a)
    my_x = share(whole_x)
    my_coords = share(whole_coords)
    _, k_tiles = my_a.shape

    s = np.float16(0)
    for k_tile in range(k_tiles):
        coords = my_coords[:, k_tile]  # from these, `load` knows which values lie past the matrix's edge
        a_values = load(my_a[:, k_tile], coords, (m, k), COPY.atom)
        x_values = load(my_x[:, k_tile], coords, (m, k), COPY.atom)
        a_pairs = recast(a_values, cuda.half2)  # the same eight halves, as four pairs
        x_pairs = recast(x_values, cuda.half2)
        pair_sums = cuda.half2(0, 0)  # .x sums the even columns, and .y the odd ones
        for a_pair, x_pair in zip(a_pairs, x_pairs):
            pair_sums += a_pair * x_pair  # one instruction, two fused multiply-adds
        s += pair_sums.x + pair_sums.y
    for mask in (16, 8, 4, 2, 1):  # a warp has one row, so the butterfly gives that row's sum
        s += cuda.shfl_xor_sync(ALL_LANES, s, mask)

    row, column = my_coords[0]  # of this thread's first element; only lane 0 starts at column 0
    if column == 0 and row < m:
        y[row] = s


def hgemv_f16x8_cute(a: Array, x: Array) -> Array:
    """y = A x in f16, with 128-bit CuTe copies. K is a multiple of 8."""
    return gemv(hgemv_x8_cute, a, x, k_multiple=8)
