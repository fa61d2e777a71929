"""`hgemv_f16_cute` with a 128-bit copy atom: the same lines now load eight halves a thread. The sum uses `half2`."""

import numpy as np

from gpusim import cuda
from gpusim.layout import CopyAtom, Layout, make_tiled_copy, recast
from kernels_py._arguments import ALL_LANES, Array, gemv
from kernels_py._cute_gemv import block_tiles, load

COPY = make_tiled_copy(CopyAtom(np.float16, bits=128), threads=Layout.row_major((4, 32)))


@cuda.jit
def hgemv_x8_cute(a: cuda.Array, x: cuda.Array, y: cuda.Array) -> None:
    m, k = a.shape
    thread = cuda.threadIdx.y * 32 + cuda.threadIdx.x
    a_tiles, coordinates = block_tiles(a, Layout((m, k), (k, 1)), COPY.tile, cuda.blockIdx.x)
    x_tiles, _ = block_tiles(x, Layout((m, k), (0, 1)), COPY.tile, cuda.blockIdx.x)
    my_a, my_x, mine = [COPY.partition(tiles, thread) for tiles in (a_tiles, x_tiles, coordinates)]

    s = np.float16(0)
    for tile in range(my_a.shape[3]):
        a_part = load(my_a[:, 0, 0, tile], mine[:, 0, 0, tile], (m, k), COPY.atom)
        x_part = load(my_x[:, 0, 0, tile], mine[:, 0, 0, tile], (m, k), COPY.atom)
        h = cuda.half2(0, 0)
        for a_pair, x_pair in zip(recast(a_part, cuda.half2), recast(x_part, cuda.half2)):
            h += a_pair * x_pair
        s += h.x + h.y
    for mask in (16, 8, 4, 2, 1):
        s += cuda.shfl_xor_sync(ALL_LANES, s, mask)
    row, column = mine[0, 0, 0, 0]
    if column == 0 and row < m:
        y[row] = s


def hgemv_f16x8_cute(a: Array, x: Array) -> Array:
    """y = A x in f16, with 128-bit CuTe copies. K is a multiple of 8."""
    return gemv(hgemv_x8_cute, a, x, k_multiple=8)
