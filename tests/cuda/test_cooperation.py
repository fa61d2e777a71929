"""Shuffles, votes, barriers, atomics and tensor cores."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from gpusim import cuda
from gpusim.layout.fragments import mma_atoms

ALL = 0xFFFFFFFF
LANE = np.arange(32)


@pytest.mark.parametrize("dtype", [*["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"], bfloat16])
def test_shuffles_and_matches_of_every_type(apply, dtype):
    def function(v):
        shuffles = (cuda.shfl_sync(ALL, v, 5), cuda.shfl_up_sync(ALL, v, 1), cuda.shfl_down_sync(ALL, v, 2, width=8))
        return *shuffles, cuda.shfl_xor_sync(ALL, v, 3), cuda.match_any_sync(ALL, v), cuda.match_all_sync(ALL, v)[1]

    x = ((LANE % 7 - 3) * 0x100000003).astype(dtype) if np.dtype(dtype).kind in "iu" else (LANE % 7 / 2).astype(dtype)
    *shuffled, peers, same = apply(function, x, to=(dtype,) * 4 + (int, bool))
    sources = [np.full(32, 5), np.maximum(LANE - 1, 0), np.where(LANE % 8 < 6, LANE + 2, LANE), LANE ^ 3]
    assert [got.tolist() for got in shuffled] == [x[source].tolist() for source in sources]
    assert peers.tolist() == [sum(1 << int(lane) for lane in LANE[x == value]) for value in x]
    assert not same.any()


def test_votes(apply):
    def function(n):
        votes = (cuda.all_sync(ALL, n), cuda.any_sync(ALL, n), cuda.eq_sync(ALL, n >= 0), cuda.ballot_sync(ALL, n & 1))
        barriers = (cuda.syncthreads_count(n > 9), cuda.syncthreads_and(n), cuda.syncthreads_or(n))
        return *votes, *barriers, cuda.activemask(), cuda.lanemask_lt()

    assert [got[3] for got in apply(function, LANE, to=(int,) * 9)] == [0, 1, 1, 0xAAAAAAAA, 22, 0, 1, ALL, 7]


ATOMICS = {
    "add": (lambda old, v: old + v, "i4 u4 i8 u8 f2 f4 f8"),
    "sub": (lambda old, v: old - v, "i4 u8 f4"),
    "max": (max, "i4 u8 f4 f8"),
    "min": (min, "u4 i8 f4 f8"),
    "and_": (lambda old, v: old & v, "i4 u8"),
    "or_": (lambda old, v: old | v, "u4 i8"),
    "xor": (lambda old, v: old ^ v, "i4"),
    "exch": (lambda old, v: v, "i4 f8"),
    "inc": (lambda old, v: 0 if old >= v else old + 1, "u4 u8"),
    "dec": (lambda old, v: v if old == 0 or old > v else old - 1, "u4 u8"),
}


@pytest.mark.parametrize(("name", "dtype"), [(name, t) for name, (_, types) in ATOMICS.items() for t in types.split()])
def test_atomics_take_turns(name, dtype):
    @cuda.jit
    def kernel(totals, values):
        getattr(cuda.atomic, name)(totals, (cuda.threadIdx.x % 2, 0), values[cuda.threadIdx.x])

    values, expected = [41, 3, 7, 90, 41, 5, 11, 2], [200, 100]
    kernel[1, 8](totals := np.array(expected, dtype)[:, None], np.array(values, dtype))
    for lane, value in enumerate(values):
        expected[lane % 2] = ATOMICS[name][0](expected[lane % 2], value)
    assert totals[:, 0].tolist() == expected


def test_nanmax_replaces_a_nan_and_max_keeps_it():
    @cuda.jit
    def kernel(peaks, values):
        cuda.atomic.max(peaks, 0, values[cuda.threadIdx.x])
        cuda.atomic.nanmax(peaks, 1, values[cuda.threadIdx.x])

    kernel[1, 3](peaks := np.full(2, np.nan), np.array([1, np.nan, 2]))
    np.testing.assert_array_equal(peaks, [np.nan, 2])


def test_a_lock():
    @cuda.jit
    def count(lock, total):
        while cuda.atomic.compare_and_swap(lock, 0, 1):
            cuda.nanosleep(10)
        cuda.threadfence()
        total[0] += 1
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)

    count[2, 4](np.zeros(1, np.int32), total := np.zeros(1))
    assert total[0] == 8


@cuda.jit
def multiply(a, b, c, counts):
    a_part, b_part, c_part = [[x[cuda.laneid, i] for i in range(n)] for x, n in zip((a, b, c), counts())]
    c[cuda.laneid] = cuda.mma(a_part, b_part, c_part)


@pytest.mark.parametrize(
    ("atom", "inputs", "total"),
    [
        (atom, inputs, total)
        for name, inputs, total in [
            *(("f16", "f2", "f2"), ("f16", "f2", "f4"), ("bf16", bfloat16, "f4")),
            *(("tf32", "f4", "f4"), ("s8", "i1", "i4"), ("u8", "u1", "i4")),
        ]
        for atom in mma_atoms(name)
    ],
)
def test_every_mma(atom, inputs, total):
    random, lowest = np.random.default_rng(0), 0 if inputs == "u1" else -4
    a, b, c = (random.integers(lowest, 5, atom.extents(matrix)) for matrix in "abc")
    parts = [x.ravel("F")[atom.elements(m)].astype(t) for x, m, t in zip((a, b, c), "abc", (inputs, inputs, total))]
    counts = [part.shape[1] for part in parts]
    multiply[1, 32](*parts, lambda: counts)
    np.testing.assert_array_equal(parts[2], (a @ b.T + c).ravel("F")[atom.elements("c")])


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_ldmatrix(count, transpose):
    @cuda.jit
    def kernel(x, out):
        tile, lane = cuda.shared.array((32, 8), np.float16), cuda.laneid
        tile[lane] = x[lane]
        cuda.syncwarp()
        for matrix, pair in enumerate(cuda.ldmatrix(tile, (lane, 0), count, transpose)):
            out[matrix, lane] = pair.x, pair.y

    x = np.arange(256, dtype=np.float16).reshape(4, 8, 8)
    kernel[1, 32](x.reshape(32, 8), out := np.zeros((count, 32, 2)))
    np.testing.assert_array_equal(out.reshape(-1, 8, 8), (x.swapaxes(1, 2) if transpose else x)[:count])
