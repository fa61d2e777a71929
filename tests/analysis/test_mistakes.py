"""Mistakes that people really make. Each kernel is wrong with `fixed=None`, and repaired with `fixed=True`."""

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from tests.helpers import ALL, kinds, ptx_kernel

MISTAKES = {}


def mistake(kind, words, grid=1, block=32, dtype=np.float32):
    def register(function):
        MISTAKES[function.__name__] = function, kind, words, grid, block, dtype

    return register


@mistake("bad-mask", "lanes 8-31")
def mask_taken_for_a_filter(x, out, fixed):
    if cuda.laneid < 8 or not fixed:
        out[cuda.laneid] = cuda.shfl_xor_sync(0xFF, x[cuda.laneid], 1)


@mistake("undefined-value", "lane 16, which is outside the mask")
def source_outside_the_mask(x, out, fixed):
    if cuda.laneid == 0 or fixed:
        out[cuda.laneid] = cuda.shfl_down_sync(ALL if fixed else 1, x[cuda.laneid], 16)


@mistake("undefined-value", "never launched", block=48)
def reduction_over_a_short_warp(x, out, fixed):
    t = cuda.threadIdx.x
    v = x[t]
    for delta in (16, 8, 4, 2, 1):
        other = cuda.shfl_down_sync(ALL, v, delta)
        v += 0 if fixed and t + delta >= 48 else other
    if cuda.laneid == 0:
        out[t // 32] = v


@mistake("undefined-value", "outside the mask")
def activemask_as_the_mask(x, out, fixed):
    v = x[cuda.laneid]
    everyone = cuda.shfl_xor_sync(ALL, v, 1)
    if cuda.laneid % 2:
        out[cuda.laneid] = everyone if fixed else cuda.shfl_xor_sync(cuda.activemask(), v, 1)


@mistake("race", "syncwarp")
def last_warp_assumed_in_lockstep(x, out, fixed):
    s, t = cuda.shared.array(64, np.float32), cuda.threadIdx.x
    s[t], s[t + 32] = x[t], 0
    cuda.syncthreads()
    for delta in (16, 8, 4, 2, 1):
        v = s[t] + s[t + delta]
        if fixed:
            cuda.syncwarp()
        s[t] = v
        if fixed:
            cuda.syncwarp()
    out[t] = s[t]


@mistake("divergent-barrier", "threads 32-63", block=64)
def barrier_in_each_arm(x, out, fixed):
    if cuda.threadIdx.x < 32 or fixed:
        cuda.syncthreads()
    else:
        cuda.syncthreads()


@mistake("race", "`s[1]` is read and written", block=64)
def scan_in_place(x, out, fixed):
    s, t = cuda.shared.array(64, np.float32), cuda.threadIdx.x
    s[t] = x[t]
    cuda.syncthreads()
    v = s[t - 1] if t else 0
    if fixed:
        cuda.syncthreads()
    if t:
        s[t] += v


@mistake("undefined-value", "`cache[7]` is read before", grid=2, block=8)
def shared_memory_assumed_zero(x, out, fixed):
    cache, i = cuda.shared.array(8, np.float32), cuda.grid(1)
    if i < 15 or fixed:
        cache[cuda.threadIdx.x] = x[i]
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        out[cuda.blockIdx.x] = sum(cache)


@mistake("undefined-value", "`total[0]` is read before", block=1)
def accumulating_into_fresh_shared_memory(x, out, fixed):
    total = cuda.shared.array(1, np.float32)
    if fixed:
        total[0] = 0
    total[0] += x[0]
    out[0] = total[0]


@mistake("undefined-value", "`counts[0]`")
def histogram_never_cleared(x, out, fixed):
    counts = cuda.shared.array(1, np.int32)
    if fixed:
        counts[0] = 0
    cuda.syncthreads()
    cuda.atomic.add(counts, 0, 1)
    cuda.syncthreads()
    out[0] = counts[0]


@mistake("undefined-value", "makes an address", dtype=np.int32)
def unwritten_local_array_as_an_index(x, out, fixed):
    table = cuda.local.array(4, np.int32)
    for i in range(4 if fixed else 3):
        table[i] = i
    out[cuda.laneid] = x[table[cuda.laneid % 4]]


@mistake("undefined-value", "not assigned")
def variable_set_on_one_path(x, out, fixed):
    if cuda.laneid < 4 or fixed:
        v = x[0]
    out[cuda.laneid] = v


@mistake("out-of-bounds", "`x[256]`, but `x` has 256 elements", block=300)
def missing_guard(x, out, fixed):
    if cuda.grid(1) < len(x) or not fixed:
        out[cuda.grid(1)] = x[cuda.grid(1)]


@mistake("out-of-bounds", "has 128 elements", dtype=np.float16)
def element_offset_after_a_cast_to_half2(x, out, fixed):
    pairs = x.view(cuda.half2)
    out[cuda.laneid] = pairs[(128 // 2 if fixed else 128) + cuda.laneid].x


@mistake("misaligned", "remainder 4", dtype=np.float16)
def vector_load_from_an_unaligned_row(x, out, fixed):
    rows = x[: 8 * (8 if fixed else 6)].reshape(8, -1)
    out[cuda.laneid] = cuda.vector_load(rows, (cuda.laneid % 8, 0), 4)[0]


@mistake("race", "`tile[", block=64)
def tile_reused_with_no_barrier(x, out, fixed):
    tile, t = cuda.shared.array(64, np.float32), cuda.threadIdx.x
    tile[t] = x[t]
    cuda.syncthreads()
    v = tile[t ^ 32]
    if fixed:
        cuda.syncthreads()
    tile[t] = v * 2


@mistake("undefined-value", "still in flight")
def barrier_taken_to_finish_a_copy(x, out, fixed):
    tile = cuda.shared.array(32, np.float32)
    cuda.cp_async(tile, cuda.laneid, x, cuda.laneid, 1)
    cuda.cp_async_commit()
    if fixed:
        cuda.cp_async_wait(0)
    cuda.syncthreads()
    out[cuda.laneid] = tile[31 - cuda.laneid]


@mistake("undefined-value", "copies not yet committed")
def waiting_before_committing(x, out, fixed):
    tile = cuda.shared.array(32, np.float32)
    cuda.cp_async(tile, cuda.laneid, x, cuda.laneid, 1)
    if fixed:
        cuda.cp_async_commit()
    cuda.cp_async_wait(0)
    out[cuda.laneid] = tile[cuda.laneid]


@mistake("race", "use an atomic", grid=2)
def sum_without_an_atomic(x, out, fixed):
    if fixed:
        cuda.atomic.add(out, 0, 1)
    else:
        out[0] += 1


@mistake("race", "no order between the blocks", grid=600, block=64)
def barrier_taken_to_join_blocks(x, out, fixed):
    if cuda.grid(1) == 0 and not fixed:
        out[0] = 0
    cuda.syncthreads()
    if cuda.blockIdx.x == 599:
        cuda.atomic.add(out, 0, 1)


@mistake("race", "threadfence", grid=2, block=2, dtype=np.int32)
def lock_without_a_fence(x, out, fixed):
    while cuda.atomic.cas(out, 0, 0, 1):
        pass
    out[1] += 1
    if fixed:
        cuda.threadfence()
    cuda.atomic.exch(out, 0, 0)


@mistake("race", "between the blocks", grid=4, dtype=np.int32)
def last_block_with_only_a_block_fence(x, out, fixed):
    last = cuda.shared.array(1, np.bool_)
    out[2 + cuda.grid(1)] = x[cuda.grid(1)]
    if fixed:
        cuda.threadfence()
    else:
        cuda.threadfence_block()
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        last[0] = cuda.atomic.add(out, 0, 1) == 3
    cuda.syncthreads()
    if last[0]:
        for block in range(4):
            cuda.atomic.add(out, 1, out[2 + 32 * block + cuda.threadIdx.x])


@mistake("race", "`s[", dtype=np.int32)
def syncwarp_that_names_too_few(x, out, fixed):
    s = cuda.shared.array(32, np.int32)
    s[cuda.laneid] = 1
    cuda.syncwarp(0xFFFF if cuda.laneid < 16 else 0xFFFF0000)
    out[cuda.laneid] = s[cuda.laneid ^ (8 if fixed else 16)]


@pytest.mark.parametrize("name", MISTAKES)
def test_the_mistake_is_found_and_its_repair_is_silent(name):
    function, kind, words, grid, block, dtype = MISTAKES[name]
    launcher, x, out = cuda.jit(function)[grid, block], np.arange(256).astype(dtype), np.zeros(512, dtype)
    findings = gpusim.check(launcher.bind(x, out, None))
    assert {finding.kind for finding in findings} == {kind}
    assert words in "".join(map(str, findings))
    assert kinds(launcher.bind(x, out, "fixed")) == []


TILE = ".shared .align 32 .b16 tile[256]; .local .align 32 .b16 mine[256]; mov.u64 %rd1, tile;"
FRAGMENT = "{%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}"


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (f"cvta.local.u64 %rd1, mine; wmma.load.a.sync.aligned.row.m16n16k16.f16 {FRAGMENT}, [%rd1];", "local memory"),
        ("ldmatrix.sync.aligned.m8n8.x1.b16 {%r1}, [%rd1];", "looks like a shared offset"),
    ],
)
def test_matrix_loads_from_the_wrong_space(wrong, words, tmp_path):
    [finding] = gpusim.check(ptx_kernel(tmp_path, TILE + wrong)[1, 32].bind(np.zeros(32)))
    assert words in finding.message


def test_ldmatrix_ignores_the_addresses_of_unused_lanes_as_on_every_modelled_gpu(tmp_path):
    body = "setp.ge.u32 %p1, %t, 8; @%p1 mov.u64 %rd1, 77777; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%rd1];"
    assert kinds(ptx_kernel(tmp_path, TILE + body)[1, 32].bind(np.zeros(32))) == []


def test_a_finding_reads_like_a_compilers():
    @cuda.jit
    def kernel(x):
        tile, tid = cuda.shared.array(64, np.float32), cuda.threadIdx.x
        tile[tid] = x[tid]
        x[tid] = tile[tid ^ 32]

    with pytest.warns(gpusim.KernelWarning) as caught:
        kernel[1, 64](x := np.arange(64, dtype=np.float32))
    finding = caught[0].message.finding
    first, second = (place.line for place in finding.places)
    assert x[0] == 32  # The launch still finished.
    assert caught[0].filename == __file__
    assert str(finding).split("\n")[3:] == [
        f"{first} |         tile[tid] = x[tid]",
        "    |         --------- thread 32 writes",
        f"{second} |         x[tid] = tile[tid ^ 32]",
        "    |                  ^^^^^^^^^^^^^^ thread 0 reads",
        "    |",
        "    = note: in shared memory, in block 0",
        "    = note: 63 more elements seen to race here",
        f"    = help: all threads must call `cuda.syncthreads()` between lines {first} and {first + 1}",
    ]
