"""A GEMM for Hopper, the way TileLang's `T.gemm` lowers there: tensor copies feed `wgmma` through a ring of stages.

The warps are specialised. One produces tiles, and two warpgroups consume them. They never meet at a `syncthreads`
again once they have started: each stage has one mbarrier that says it is full, and one that says it is empty.
"""

from typing import Any

import numpy as np

from gpusim import cuda
from kernels_py._arguments import Array, ceil_div, matrices, padded_rows

BLOCK_M, BLOCK_N, BLOCK_K = 128, 128, 64
STAGES = 3
MMA_M, MMA_K = 64, 16
WARPGROUP = 128
WARPGROUPS = BLOCK_M // MMA_M  # one for each 64 rows of the block's tile
CONSUMERS = WARPGROUPS * WARPGROUP
PRODUCER = CONSUMERS  # the first thread of the warp after them
SUMS = MMA_M * BLOCK_N // WARPGROUP  # for each consumer
SWIZZLE_BYTES = 128
PANEL = 64  # A swizzled row has 128 bytes, or 64 halves. So B's tile is kept as two panels, side by side.
PANELS = BLOCK_N // PANEL
STAGE_BYTES = 2 * (BLOCK_M * BLOCK_K + BLOCK_K * BLOCK_N)


@cuda.jit
def hopper_gemm_kernel(a: cuda.Array, b: cuda.Array, c: cuda.Array, steps: int) -> None:
    """`a` and `b` are tensor maps. A step multiplies a tile of A by one of B. The steps use the stages in turn."""
    # The swizzle repeats every 8 rows, which is 1,024 bytes, and a tile must start where it does.
    a_tiles = cuda.shared.array((STAGES, WARPGROUPS, MMA_M, BLOCK_K), np.float16, alignment=1024)
    b_tiles = cuda.shared.array((STAGES, PANELS, BLOCK_K, PANEL), np.float16, alignment=1024)
    full = cuda.shared.array(STAGES, np.uint64)
    empty = cuda.shared.array(STAGES, np.uint64)
    thread = cuda.threadIdx.x
    top = cuda.blockIdx.y * BLOCK_M  # where this block's tile of C starts
    left = cuda.blockIdx.x * BLOCK_N

    def produce() -> None:
        for step in range(steps):
            lap, stage = divmod(step, STAGES)
            # The consumers must have finished with what the stage held a lap ago. On lap 0 this does not wait.
            cuda.mbarrier.wait(empty, stage, lap - 1)
            cuda.mbarrier.arrive(full, stage, expect_bytes=STAGE_BYTES)  # so it is full once those have landed
            k = step * BLOCK_K
            cuda.tma.load(a_tiles[stage], a, (top, k), full, stage)
            for panel in tuple(range(PANELS)):
                cuda.tma.load(b_tiles[stage, panel], b, (k, left + panel * PANEL), full, stage)

    def consume() -> None:
        group = thread // WARPGROUP
        sums = cuda.local.array(SUMS, np.float32)
        for value in tuple(range(SUMS)):  # unrolled, since only constant indices keep `sums` in registers
            sums[value] = 0
        for step in range(steps):
            lap, stage = divmod(step, STAGES)
            cuda.mbarrier.wait(full, stage, lap)
            cuda.wgmma.fence()
            for k in tuple(range(0, BLOCK_K, MMA_K)):
                cuda.wgmma.mma(a_tiles[stage, group, :, k : k + MMA_K], b_tiles[stage, :, k : k + MMA_K], sums)
            cuda.wgmma.commit()
            cuda.wgmma.wait()  # until here, the tensor cores may still be reading the stage
            cuda.mbarrier.arrive(empty, stage)
        store(sums, c, top + group * MMA_M, left)

    if thread == 0:
        for stage in tuple(range(STAGES)):
            cuda.mbarrier.init(full, stage, 1)  # the producer
            cuda.mbarrier.init(empty, stage, CONSUMERS)
        cuda.tma.fence()  # the copy engine must see the new barriers too
    cuda.syncthreads()
    if thread < CONSUMERS:
        consume()
    elif thread == PRODUCER:
        produce()


@cuda.jit(device=True)
def store(sums: cuda.Array, c: cuda.Array, top: int, left: int) -> None:
    """Write a warpgroup's tile at `c[top, left]`, leaving out what lies beyond the edges of `c`."""
    # Each warp holds 16 rows. In each 8 x 8 part of those, a lane holds two neighbours in one row.
    warp = cuda.threadIdx.x % WARPGROUP // 32
    first_row = top + 16 * warp + cuda.laneid // 4
    first_column = left + 2 * (cuda.laneid % 4)
    for value in tuple(range(SUMS)):
        row = first_row + 8 * (value // 2 % 2)
        column = first_column + (8 * (value // 4) + value % 2)
        if row < c.shape[0] and column < c.shape[1]:
            c[row, column] = sums[value]


def tensor_maps(a: Array, b: Array) -> tuple[Any, Any]:
    """A copy gives zeros for what lies outside its matrix, so ragged tiles need no guards."""
    a_map = cuda.tensor_map(a, box=(BLOCK_M, BLOCK_K), swizzle=SWIZZLE_BYTES)
    b_map = cuda.tensor_map(b, box=(BLOCK_K, PANEL), swizzle=SWIZZLE_BYTES)
    return a_map, b_map


def hopper_gemm(a: Array, b: Array) -> Array:
    """C = A B on Hopper's tensor cores, f16 in and f32 out, with tensor copies, mbarriers and `wgmma`."""
    a, b = matrices(a, b, np.float16)
    (m, k), n = a.shape, b.shape[1]
    c = np.zeros((m, n), np.float32)
    if c.size and k:
        a_map, b_map = tensor_maps(padded_rows(a), padded_rows(b))
        grid = (ceil_div(n, BLOCK_N), ceil_div(m, BLOCK_M))
        hopper_gemm_kernel[grid, CONSUMERS + 32](a_map, b_map, c, ceil_div(k, BLOCK_K))
    return c
