"""Divergence, independent lanes, barriers and calls."""

import _thread
import threading

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.machine import grid
from tests.helpers import ALL, run_ptx


@cuda.jit
def count_under_lock(lock, total, order):
    while cuda.atomic.cas(lock, 0, 0, 1) != 0:
        pass
    order[total[0]] = cuda.grid(1)
    total[0] += 1
    cuda.threadfence()
    cuda.atomic.exch(lock, 0, 0)


def test_a_spin_lock_inside_a_warp_lets_every_lane_through():
    lock, total, order = np.zeros(1, np.int32), np.zeros(1, np.int32), np.zeros(96, np.int32)
    count_under_lock[2, 48](lock, total, order)
    assert (lock[0], total[0], sorted(order)) == (0, 96, list(range(96)))


def test_lanes_with_different_trip_counts_meet_again_at_a_shuffle():
    @cuda.jit
    def kernel(out):
        s = 0
        for i in range(cuda.laneid):
            s += i
        out[cuda.laneid] = cuda.shfl_xor_sync(ALL, s, 31)

    kernel[1, 32](out := np.zeros(32, np.int32))
    assert out.tolist() == [sum(range(31 - lane)) for lane in range(32)]


def test_half_a_warp_may_leave_before_a_shuffle():
    @cuda.jit
    def kernel(out):
        if cuda.laneid >= 16:
            return
        v = cuda.laneid
        for mask in (8, 4, 2, 1):
            v += cuda.shfl_xor_sync(ALL, v, mask)
        out[cuda.laneid] = v

    kernel[1, 32](out := np.zeros(32, np.int32))
    assert out.tolist() == [120] * 16 + [0] * 16


def test_lanes_reconverge_after_a_branch_but_activemask_does_not_gather_them():
    @cuda.jit
    def kernel(out):
        if cuda.laneid % 2:
            out[0] = cuda.activemask()
        out[1] = cuda.activemask()

    kernel[1, 32](out := np.zeros(2, np.uint32))
    assert out.tolist() == [0xAAAAAAAA, ALL]


def test_three_dimensions_and_partial_warps():
    @cuda.jit
    def kernel(out):
        x, y, z = cuda.grid(3)
        out[z, y, x] = cuda.laneid

    kernel[(2, 3, 2), (5, 3, 3)](out := np.zeros((6, 9, 10), np.int32))
    assert np.array_equal(out, np.tile(np.arange(45).reshape(3, 3, 5) % 32, (2, 3, 2)))


def test_a_block_may_wait_for_one_in_a_later_batch(monkeypatch):
    @cuda.jit
    def kernel(flags, out):
        block = cuda.blockIdx.x
        tries = 0
        while block + 1 < len(out) and cuda.atomic.add(flags, block + 1, 0) == 0:
            tries += 1
        out[block] = 1 + (out[block + 1] if block + 1 < len(out) else 0)
        cuda.threadfence()
        cuda.atomic.exch(flags, block, 1)

    monkeypatch.setattr(grid, "BATCH_LANES", 64)
    kernel[7, 1](np.zeros(7, np.int32), out := np.zeros(7, np.int32))
    assert out.tolist() == [7, 6, 5, 4, 3, 2, 1]


def test_a_long_loop_of_atomics_that_change_nothing_is_no_deadlock():
    @cuda.jit
    def kernel(word, out):
        for _ in range(700):
            out[1] = cuda.atomic.add(word, 0, 0)
        out[0] = 1

    kernel[1, 1](np.zeros(1, np.int32), out := np.zeros(2, np.int32))
    assert out[0] == 1


@pytest.mark.parametrize("bins", [1, 3, 500])
def test_atomics_take_turns_in_rising_order(bins):
    @cuda.jit
    def kernel(x, where, sums, seen):
        i = cuda.grid(1)
        seen[i] = cuda.atomic.add(sums, where[i], x[i])

    r = np.random.RandomState(bins)
    x, where = r.standard_normal(1024).astype(np.float32), r.randint(0, bins, 1024)
    sums, seen, expected, expected_seen = (np.zeros(n, np.float32) for n in (bins, 1024, bins, 1024))
    for i in range(1024):
        expected_seen[i] = expected[where[i]]
        expected[where[i]] += x[i]
    kernel[8, 128](x, where, sums, seen)
    assert sums.tobytes() + seen.tobytes() == expected.tobytes() + expected_seen.tobytes()


def test_counting_atomics_wrap(tmp_path):
    out = run_ptx(tmp_path, "atom.global.inc.u32 %r1, [%out+128], 4; st.global.u32 [%at], %r1;", words=33)
    assert out.tolist() == [n % 5 for n in range(33)]


def test_named_barriers_pass_data_from_producer_to_consumer(tmp_path):
    body = """.shared .b32 tile[32]; and.b32 %r1, %t, 31; mov.u32 %r2, tile; mad.lo.u32 %r2, %r1, 4, %r2;
        setp.ge.u32 %p1, %t, 64; @%p1 ret; setp.ge.u32 %p1, %t, 32; @%p1 bra PRODUCE;
        bar.sync 1, 64; ld.shared.u32 %r3, [%r2]; st.global.u32 [%at], %r3; ret;
        PRODUCE: st.shared.u32 [%r2], %t; bar.arrive 1, 64;"""
    assert run_ptx(tmp_path, body, 96)[:32].tolist() == list(range(32, 64))


FIBONACCI = """.func (.param .b32 result) fib(.param .b32 n) { .reg .b32 %a, %b, %n; .reg .pred %p; .local .b32 kept;
    ld.param.u32 %n, [n]; setp.lt.u32 %p, %n, 2; @%p bra DONE; sub.u32 %a, %n, 1;
    { .param .b32 x; .param .b32 y; st.param.b32 [x], %a; call (y), fib, (x); ld.param.b32 %a, [y]; }
    st.local.u32 [kept], %a; sub.u32 %b, %n, 2;
    { .param .b32 x; .param .b32 y; st.param.b32 [x], %b; call (y), fib, (x); ld.param.b32 %b, [y]; }
    ld.local.u32 %a, [kept]; add.u32 %n, %a, %b;
    DONE: st.param.b32 [result], %n; ret; }"""


def test_recursion_to_a_different_depth_in_each_lane(tmp_path):
    body = """{ .param .b32 x; .param .b32 y; st.param.b32 [x], %t; call.uni (y), fib, (x); ld.param.b32 %r1, [y]; }
        st.global.u32 [%at], %r1;"""
    assert run_ptx(tmp_path, body, 10, FIBONACCI).tolist() == [0, 1, 1, 2, 3, 5, 8, 13, 21, 34]


def test_indirect_calls_and_branch_tables(tmp_path):
    functions = """.func (.reg .b32 r) twice(.reg .b32 x) { add.u32 r, x, x; ret; }
        .func (.reg .b32 r) square(.reg .b32 x) { mul.lo.u32 r, x, x; ret; }
        .global .u64 table[2] = {twice, square};"""
    body = """and.b32 %r1, %t, 1; mov.u64 %rd1, table; mad.wide.u32 %rd1, %r1, 8, %rd1; ld.global.u64 %rd2, [%rd1];
        proto: .callprototype (.reg .b32 _) _ (.reg .b32 _);
        call (%r2), %rd2, (%t), proto; rem.u32 %r3, %t, 3;
        cases: .branchtargets A, B, C; brx.idx %r3, cases;
        A: add.u32 %r2, %r2, 100; B: add.u32 %r2, %r2, 1000; C: st.global.u32 [%at], %r2;"""
    expected = [(t * t if t % 2 else 2 * t) + (1100, 1000, 0)[t % 3] for t in range(8)]
    assert run_ptx(tmp_path, body, 8, functions).tolist() == expected


def test_one_generic_load_may_reach_three_spaces(tmp_path):
    body = """.shared .b32 s; .local .b32 l; st.shared.u32 [s], 5; st.local.u32 [l], 6;
        cvta.shared.u64 %rd1, s; cvta.local.u64 %rd2, l; cvta.const.u64 %rd3, c;
        setp.eq.u32 %p1, %t, 1; selp.b64 %rd1, %rd2, %rd1, %p1; setp.eq.u32 %p1, %t, 2; selp.b64 %rd1, %rd3, %rd1, %p1;
        ld.u32 %r1, [%rd1]; isspacep.shared %p2, %rd1; @%p2 neg.s32 %r1, %r1; st.u32 [%at], %r1;"""
    assert run_ptx(tmp_path, body, 3, ".const .u32 c = 7;").tolist() == [-5, 6, 7]


def test_cp_async_lands_only_when_its_group_is_waited_for():
    @cuda.jit
    def kernel(x, out):
        tile = cuda.shared.array(2, np.int32)
        tile[:] = -1
        for i in (0, 1):
            cuda.cp_async(tile, i, x, i, 1)
            cuda.cp_async_commit()
        for row, pending in enumerate((2, 1, 0)):
            cuda.cp_async_wait(pending)
            out[row] = tile[0], tile[1]

    with gpusim.options(check=False):
        kernel[1, 1](np.array([5, 6], np.int32), out := np.zeros((3, 2), np.int32))
    assert out.tolist() == [[-1, -1], [5, -1], [5, 6]]


def test_ctrl_c_stops_an_endless_kernel_and_says_where(ctrl_c_works):
    @cuda.jit
    def kernel(x):
        while x[0] >= 0:
            x[1] += 1

    class Interrupter(gpusim.Observer):
        def on_batch_start(self, batch):
            threading.Timer(0.05, _thread.interrupt_main).start()

    x = np.zeros(2, np.int32)
    with (
        pytest.raises(KeyboardInterrupt, match=r"(?s)test_scheduling.py.*of block 0 had got here"),
        gpusim.observe(Interrupter()),
    ):
        kernel[1, 1](x)
    assert x.tolist() == [0, 0]


def test_an_observer_sees_each_instruction_with_its_lanes():
    class Stores(gpusim.Observer):
        def __init__(self):
            self.lanes = []

        def on_effect(self, step):
            if step.op.instruction.opcode == "st":
                self.lanes.append(int(np.broadcast_to(step.mask, step.batch.shape).sum()))

    @cuda.jit
    def kernel(out):
        if cuda.threadIdx.x < 5:
            out[cuda.grid(1)] = 1

    with gpusim.observe(Stores()) as stores:
        kernel[3, 32](np.zeros(96))
    assert stores.lanes == [15]
