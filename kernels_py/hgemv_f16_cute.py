"""`hgemv_k32_f16` with no index arithmetic: layouts say which thread loads what."""

import numpy as np

from gpusim import cuda
from gpusim.layout import CopyAtom, Layout, make_tiled_copy
from kernels_py._arguments import ALL_LANES, Array, gemv
from kernels_py._cute_gemv import block_tiles, load

COPY = make_tiled_copy(CopyAtom(np.float16, bits=16), threads=Layout.row_major((4, 32)))


@cuda.jit
def hgemv_cute(a: cuda.Array, x: cuda.Array, y: cuda.Array) -> None:
    m, k = a.shape
    thread = cuda.threadIdx.y * 32 + cuda.threadIdx.x
    a_tiles, coordinates = block_tiles(a, Layout((m, k), (k, 1)), COPY.tile, cuda.blockIdx.x)
    x_tiles, _ = block_tiles(x, Layout((m, k), (0, 1)), COPY.tile, cuda.blockIdx.x)  # every row is x
    my_a, my_x, mine = [COPY.partition(tiles, thread) for tiles in (a_tiles, x_tiles, coordinates)]

    s = np.float16(0)
    for tile in range(my_a.shape[3]):
        a_part = load(my_a[:, 0, 0, tile], mine[:, 0, 0, tile], (m, k), COPY.atom)
        x_part = load(my_x[:, 0, 0, tile], mine[:, 0, 0, tile], (m, k), COPY.atom)
        for a_value, x_value in zip(a_part, x_part):
            s += a_value * x_value
    for mask in (16, 8, 4, 2, 1):
        s += cuda.shfl_xor_sync(ALL_LANES, s, mask)
    row, column = mine[0, 0, 0, 0]
    if column == 0 and row < m:
        y[row] = s


def hgemv_f16_cute(a: Array, x: Array) -> Array:
    """y = A x in f16, indexed by CuTe layouts. Any K."""
    return gemv(hgemv_cute, a, x)
