"""A pipelined tensor-core GEMM, written a tile at a time as in TileLang. Every option gives the same bits."""

from functools import cache

import numpy as np

from gpusim import InputError, Kernel, cuda
from gpusim.layout import make_tensor
from kernels_py import tiles
from kernels_py._arguments import Array, ceil_div, checked, padded_rows

MAX_SUMS_PER_THREAD = 256


@cache
def _kernel(
    plan: tiles.Plan, depth: int, stages: int, transpose_a: bool, transpose_b: bool, clear_accum: bool, swizzle: bool
) -> Kernel:
    """The kernel for one choice of options. They are constants in it, as template arguments are in C++."""
    # A tile lies in shared memory the same way round as its matrix does in global memory.
    a_shape = (depth, plan.m) if transpose_a else (plan.m, depth)
    b_shape = (plan.n, depth) if transpose_b else (depth, plan.n)
    a_layout = tiles.shared_layout(*a_shape, stages, swizzle)
    b_layout = tiles.shared_layout(*b_shape, stages, swizzle)

    @cuda.jit
    def tile_gemm_kernel(a: cuda.Array, b: cuda.Array, c: cuda.Array, steps: int) -> None:
        # A step multiplies one tile of A by one of B. A stage is room for those two, and the steps use them in turn.
        stage_memory = cuda.shared.array(0, np.float16)
        a_stages = make_tensor(stage_memory, a_layout)  # (row, column, stage)
        b_stages = make_tensor(stage_memory[a_layout.size :], b_layout)  # (row, column, stage)
        top = cuda.blockIdx.y * plan.m  # where this block's tile of C starts
        left = cuda.blockIdx.x * plan.n
        sums = cuda.local.array(plan.sums_shape, np.float32)  # (MMA down, MMA across, value)
        if not clear_accum:  # otherwise the first step's `gemm` does it
            tiles.clear(sums)

        def fetch(step: int) -> None:
            """Start copying a step's tiles into its stage, as one group of copies."""
            if step < steps:
                k = step * depth
                stage = step % stages
                a_corner = (k, top) if transpose_a else (top, k)
                b_corner = (left, k) if transpose_b else (k, left)
                tiles.copy(a, *a_corner, a_stages[:, :, stage])
                tiles.copy(b, *b_corner, b_stages[:, :, stage])
            cuda.cp_async_commit()  # even an empty group, because the wait below counts on one group for each step

        ahead = stages - 1  # how many steps the copies run ahead of the arithmetic
        for step in range(ahead):
            fetch(step)
        for step in range(steps):
            cuda.syncthreads()  # everyone has finished with the previous step's stage, which is filled next
            fetch(step + ahead)
            cuda.cp_async_wait(ahead)  # only later steps are in flight: this thread's copies for this one have landed
            cuda.syncthreads()  # and so have everyone's
            stage = step % stages
            a_tile = a_stages[:, :, stage]
            b_tile = b_stages[:, :, stage]
            tiles.gemm(a_tile, b_tile, sums, plan, transpose_a, transpose_b, clear_accum and step == 0)
        tiles.store(sums, plan, c, top, left)

    return tile_gemm_kernel


def tile_gemm(
    a: Array,
    b: Array,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    policy: str = "square",
    clear_accum: bool = False,
    num_stages: int = 2,
    block: tuple[int, int, int] = (128, 128, 64),
    threads: int = 256,
    swizzle: bool = True,
) -> Array:
    """C = A B on the tensor cores, f16 in and f32 out, with `cp.async` stages.

    With `transpose_a`, `a` is stored as K x M; with `transpose_b`, `b` as N x K. `block` is a tile's (M, N, K).
    """
    a, b = checked("a", a, (2,), np.float16), checked("b", b, (2,), np.float16)
    m, k = a.T.shape if transpose_a else a.shape
    b_rows, n = b.T.shape if transpose_b else b.shape
    if k != b_rows:
        raise InputError(f"`a` has K = {k} but `b` has K = {b_rows}; check `transpose_a` and `transpose_b`")
    if len(block) != 3 or min(block) < 1 or block[2] % 16:
        raise InputError(f"block {block} must be (M, N, K), with K a multiple of 16: that is the depth of one MMA")
    if threads % 32 or not 0 < threads <= 1024:
        raise InputError(f"threads must be a multiple of 32 up to 1024, not {threads}: an MMA takes a whole warp")
    if num_stages < 0:
        raise InputError(f"num_stages cannot be {num_stages}; 0 or 1 means no pipelining")
    block_m, block_n, depth = block
    plan = tiles.Plan(block_m, block_n, threads, policy)
    stages = max(num_stages, 1)
    if (sums := np.prod(plan.sums_shape)) > MAX_SUMS_PER_THREAD:
        raise InputError(
            f"each thread would keep {sums} sums, more than it has registers; use more threads or a smaller block"
        )

    c = np.zeros((m, n), np.float32)
    if c.size and k:
        a, b = padded_rows(a), padded_rows(b)
        kernel = _kernel(plan, depth, stages, transpose_a, transpose_b, clear_accum, swizzle)
        grid = (ceil_div(n, plan.n), ceil_div(m, plan.m))
        stage_bytes = (plan.m * depth + depth * plan.n) * a.itemsize
        kernel[grid, threads, 0, stages * stage_bytes](a, b, c, ceil_div(k, depth))
    return c
