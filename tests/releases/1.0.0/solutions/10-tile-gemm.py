"""Lesson 10: C = A B, where A is 64 x K and B is STORED as 64 x K, that is, transposed. K is a multiple of 32.

There is one block of 128 threads. Budget: no bank conflicts, and at most 4 * K wavefronts of shared loads.
`tiles.copy` uses `cp.async`: it only starts a copy.
"""

import numpy as np

from gpusim import cuda
from gpusim.layout import make_tensor
from kernels_py import tiles

PLAN = tiles.Plan(64, 64, threads=128, policy="square")
STAGE = tiles.shared_layout(64, 32, stages=1, swizzle=True)


@cuda.jit
def gemm_nt(a, b, c):
    a_tile = make_tensor(cuda.shared.array(STAGE.size, np.float16), STAGE)[:, :, 0]
    b_tile = make_tensor(cuda.shared.array(STAGE.size, np.float16), STAGE)[:, :, 0]
    sums = cuda.local.array(PLAN.sums_shape, np.float32)
    tiles.clear(sums)
    for k in range(0, a.shape[1], 32):
        tiles.copy(a, 0, k, a_tile)
        tiles.copy(b, 0, k, b_tile)
        cuda.cp_async_commit()
        cuda.cp_async_wait(0)  # This thread's copies have landed,
        cuda.syncthreads()  # and now everyone's have.
        tiles.gemm(a_tile, b_tile, sums, PLAN, transpose_b=True)
        cuda.syncthreads()  # Everyone has finished with the tiles.
    tiles.store(sums, PLAN, c, 0, 0)
