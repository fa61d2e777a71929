"""Attention that never stores its n x n scores.

A warp has one query. The block brings the keys and values into shared memory a tile at a time, and each lane scores one
key of the tile. As in `softmax_online`, the sums are kept relative to the largest score so far.
"""

import math

import numpy as np

from gpusim import InputError, cuda
from kernels_py._arguments import LOWEST_F32, Array, ceil_div, checked
from kernels_py.softmax_online import exp, warp_max, warp_sum

QUERIES = 16  # in a block: one for each warp
KEYS = 32  # in a tile: one for each lane


@cuda.jit
def attention(q: cuda.Array, k: cuda.Array, v: cuda.Array, out: cuda.Array, scale: float) -> None:
    n, d = k.shape
    lane, warp = cuda.threadIdx.x, cuda.threadIdx.y
    row = cuda.blockIdx.x * QUERIES + warp  # A warp past the last row stays, to load tiles and to meet the barriers.

    weights = cuda.shared.array((QUERIES, KEYS), np.float32)
    pitch = d | 1  # odd, so that the 32 keys of one column lie in 32 different banks
    rows = cuda.shared.array(0, np.float32).reshape(-1, pitch)  # dynamic, because d is known only at the launch
    k_tile = rows[:KEYS]  # (key, column)
    v_tile = rows[KEYS : 2 * KEYS]  # (key, column)
    query = rows[2 * KEYS + warp]  # (column): this warp's row of Q
    sums = rows[2 * KEYS + QUERIES + warp]  # (column): this warp's weighted sum of the rows of V
    for column in range(lane, d, 32):
        query[column] = q[row, column] if row < len(q) else 0
        sums[column] = 0

    row_max = np.float32(LOWEST_F32)  # the largest score so far; not -inf, because -inf - -inf would be NaN
    total = np.float32(0)  # the sum of this lane's weights
    for first_key in range(0, n, KEYS):
        # 1. The whole block loads a tile, which all of its queries will use.
        for key in range(warp, KEYS, QUERIES):
            for column in range(lane, d, 32):
                k_tile[key, column] = k[first_key + key, column] if first_key + key < n else 0
                v_tile[key, column] = v[first_key + key, column] if first_key + key < n else 0
        cuda.syncthreads()  # the tiles are whole

        # 2. Each lane scores one key. A key past the end scores -inf, which makes its weight 0.
        score = np.float32(0)
        for column in range(d):
            score = cuda.fma(query[column], k_tile[lane, column], score)
        score = score * scale if first_key + lane < n else np.float32(-math.inf)

        # 3. Scores become weights. Subtracting the maximum keeps `exp` from overflowing.
        new_max = warp_max(max(row_max, score))
        # The sums so far are relative to the old maximum. Multiplied by this, they are relative to the new one.
        rescale = exp(row_max - new_max)
        weight = exp(score - new_max)
        row_max = new_max
        total = cuda.fma(total, rescale, weight)

        # 4. The weighted values join the sums. A lane now has a column instead of a key, so it needs every weight.
        weights[warp, lane] = weight
        cuda.syncwarp()
        for column in range(lane, d, 32):
            s = sums[column] * rescale
            for key in range(KEYS):
                s = cuda.fma(weights[warp, key], v_tile[key, column], s)
            sums[column] = s
        cuda.syncthreads()  # everyone has finished with the tiles

    # Softmax's division comes last, because only now is the total known.
    total = warp_sum(total)
    if row < len(q):
        for column in range(lane, d, 32):
            out[row, column] = sums[column] / total


def flash_attention(q: Array, k: Array, v: Array) -> Array:
    """softmax(Q K^T / sqrt(d)) V in f32 for one head, without storing the scores. Each is n x d."""
    q, k, v = (checked(name, x, (2,), np.float32, np.float16) for name, x in zip("qkv", (q, k, v)))
    if not q.shape == k.shape == v.shape:
        raise InputError(f"`q`, `k` and `v` must all be n x d, but are {q.shape}, {k.shape} and {v.shape}")
    n, d = q.shape
    out = np.zeros((n, d), np.float32)
    if out.size:
        shared_rows = 2 * KEYS + 2 * QUERIES  # the two tiles, and each warp's query and sums
        shared_bytes = shared_rows * (d | 1) * out.itemsize
        scale = np.float32(1 / math.sqrt(d))
        attention[ceil_div(n, QUERIES), (32, QUERIES), 0, shared_bytes](q, k, v, out, scale)
    return out
