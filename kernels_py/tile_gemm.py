"""A pipelined tensor-core GEMM, written a tile at a time as in TileLang. Every option gives the same bits."""

from functools import cache

import numpy as np

from gpusim import InputError, Kernel, cuda
from gpusim.layout import make_tensor
from kernels_py import tiles
from kernels_py._arguments import Array, ceil_div, checked

MAX_SUMS_PER_THREAD = 256


@cache
def _kernel(
    plan: tiles.Plan, depth: int, stages: int, transpose_a: bool, transpose_b: bool, clear_accum: bool, swizzle: bool
) -> Kernel:
    a_layout = tiles.shared_layout(*((depth, plan.m) if transpose_a else (plan.m, depth)), stages, swizzle)
    b_layout = tiles.shared_layout(*((plan.n, depth) if transpose_b else (depth, plan.n)), stages, swizzle)

    @cuda.jit
    def tile_gemm_kernel(a: cuda.Array, b: cuda.Array, c: cuda.Array, steps: int) -> None:
        stage_memory = cuda.shared.array(0, np.float16)
        a_stages, b_stages = make_tensor(stage_memory, a_layout), make_tensor(stage_memory[a_layout.size :], b_layout)
        top, left = cuda.blockIdx.y * plan.m, cuda.blockIdx.x * plan.n
        sums = cuda.local.array(plan.sums_shape, np.float32)
        if not clear_accum:
            tiles.clear(sums)

        def fetch(step: int) -> None:
            if step < steps:
                k, stage = step * depth, step % stages
                tiles.copy(a, *((k, top) if transpose_a else (top, k)), a_stages[:, :, stage])
                tiles.copy(b, *((left, k) if transpose_b else (k, left)), b_stages[:, :, stage])
            cuda.cp_async_commit()  # even if empty, so that the waits below always count the same

        for step in range(stages - 1):
            fetch(step)
        for step in range(steps):
            cuda.syncthreads()  # everyone has finished with the stage that is filled next
            fetch(step + stages - 1)
            cuda.cp_async_wait(stages - 1)  # this thread's part of the current stage has landed
            cuda.syncthreads()  # and so has everyone's
            a_tile, b_tile = a_stages[:, :, step % stages], b_stages[:, :, step % stages]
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
    (m, k), (b_rows, n) = a.T.shape if transpose_a else a.shape, b.T.shape if transpose_b else b.shape
    if k != b_rows:
        raise InputError(f"`a` has K = {k} but `b` has K = {b_rows}; check `transpose_a` and `transpose_b`")
    if len(block) != 3 or min(block) < 1 or block[2] % 16:
        raise InputError(f"block {block} must be (M, N, K), with K a multiple of 16: that is the depth of one MMA")
    if threads % 32 or not 0 < threads <= 1024:
        raise InputError(f"threads must be a multiple of 32 up to 1024, not {threads}: an MMA takes a whole warp")
    if num_stages < 0:
        raise InputError(f"num_stages cannot be {num_stages}; 0 or 1 means no pipelining")
    plan, depth, stages = tiles.Plan(block[0], block[1], threads, policy), block[2], max(num_stages, 1)
    if (sums := np.prod(plan.sums_shape)) > MAX_SUMS_PER_THREAD:
        raise InputError(
            f"each thread would keep {sums} sums, more than it has registers; use more threads or a smaller block"
        )

    c = np.zeros((m, n), np.float32)
    if c.size and k:
        a, b = (np.pad(x, ((0, 0), (0, -x.shape[1] % 8))) for x in (a, b))  # `cp.async` needs 16-byte rows
        kernel = _kernel(plan, depth, stages, transpose_a, transpose_b, clear_accum, swizzle)
        shared_bytes = 2 * stages * depth * (plan.m + plan.n)
        kernel[(ceil_div(n, plan.n), ceil_div(m, plan.m)), threads, 0, shared_bytes](a, b, c, ceil_div(k, depth))
    return c
