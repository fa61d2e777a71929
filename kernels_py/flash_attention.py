"""Attention that never stores its n x n scores. A warp has one query; each lane scores one key of the current tile."""

import math

import numpy as np

from gpusim import InputError, cuda
from kernels_py._arguments import ALL_LANES, LOWEST_F32, Array, ceil_div, checked
from kernels_py.softmax_online import exp

QUERIES, KEYS = 16, 32
"""For each block, and in each tile."""


@cuda.jit
def attention(q: cuda.Array, k: cuda.Array, v: cuda.Array, out: cuda.Array, scale: float) -> None:
    (n, d), lane, warp = k.shape, cuda.threadIdx.x, cuda.threadIdx.y
    weights = cuda.shared.array((QUERIES, KEYS), np.float32)
    rows = cuda.shared.array(0, np.float32).reshape(-1, d | 1)  # an odd pitch keeps a column out of one bank
    k_tile, v_tile = rows[:KEYS], rows[KEYS : 2 * KEYS]
    query, sums = rows[2 * KEYS + warp], rows[2 * KEYS + QUERIES + warp]
    row = cuda.blockIdx.x * QUERIES + warp
    for c in range(lane, d, 32):
        query[c], sums[c] = q[row, c] if row < len(q) else 0, 0

    peak, total = np.float32(LOWEST_F32), np.float32(0)
    for first in range(0, n, KEYS):
        for j in range(warp, KEYS, QUERIES):
            for c in range(lane, d, 32):
                k_tile[j, c] = k[first + j, c] if first + j < n else 0
                v_tile[j, c] = v[first + j, c] if first + j < n else 0
        cuda.syncthreads()
        score = np.float32(0)
        for c in range(d):
            score = cuda.fma(query[c], k_tile[lane, c], score)
        score = score * scale if first + lane < n else np.float32(-math.inf)
        new_peak = max(peak, score)
        for mask in (16, 8, 4, 2, 1):
            new_peak = max(new_peak, cuda.shfl_xor_sync(ALL_LANES, new_peak, mask))
        shrink, weight, peak = exp(peak - new_peak), exp(score - new_peak), new_peak
        total = cuda.fma(total, shrink, weight)
        weights[warp, lane] = weight
        cuda.syncwarp()
        for c in range(lane, d, 32):
            s = sums[c] * shrink
            for j in range(KEYS):
                s = cuda.fma(weights[warp, j], v_tile[j, c], s)
            sums[c] = s
        cuda.syncthreads()

    for mask in (16, 8, 4, 2, 1):
        total += cuda.shfl_xor_sync(ALL_LANES, total, mask)
    if row < len(q):
        for c in range(lane, d, 32):
            out[row, c] = sums[c] / total


def flash_attention(q: Array, k: Array, v: Array) -> Array:
    """softmax(Q K^T / sqrt(d)) V in f32 for one head, without storing the scores. Each is n x d."""
    q, k, v = (checked(name, x, (2,), np.float32, np.float16) for name, x in zip("qkv", (q, k, v)))
    if not q.shape == k.shape == v.shape:
        raise InputError(f"`q`, `k` and `v` must all be n x d, but are {q.shape}, {k.shape} and {v.shape}")
    (n, d), out = q.shape, np.zeros(q.shape, np.float32)
    if out.size:
        shared_bytes = 4 * 2 * (KEYS + QUERIES) * (d | 1)
        attention[ceil_div(n, QUERIES), (32, QUERIES), 0, shared_bytes](q, k, v, out, np.float32(1 / math.sqrt(d)))
    return out
