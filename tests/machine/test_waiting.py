"""Who waits for whom, and what they find afterwards: barriers, collectives, calls, polling and asynchronous copies."""

import numpy as np
import pytest

import gpusim
from tests.helpers import kinds, ptx_kernel, run_ptx

STORE = "st.global.u32 [%at], %r1;"


def findings(folder, body, threads=32):
    return kinds(ptx_kernel(folder, body)[1, threads].bind(np.zeros(threads, np.int32)))


# Barriers


def test_a_counted_barrier_lets_through_only_as_many_as_it_counts(tmp_path):
    assert findings(tmp_path, "bar.sync 1, 64;", threads=96) == ["deadlock"]
    assert findings(tmp_path, "bar.sync 1, 64;", threads=128) == []


def test_a_counted_barrier_waits_for_every_lane_of_a_warp(tmp_path):
    body = """setp.ge.u32 %p1, %t, 64; @%p1 ret; setp.eq.u32 %p1, %t, 63; @%p1 bra LATE;
        barrier.sync 1, 64; ld.global.u32 %r1, [%out+252]; st.global.u32 [%at], %r1; ret;
        LATE: st.global.u32 [%at], 7; barrier.sync 1, 64;"""
    assert run_ptx(tmp_path, body, 96)[:64].tolist() == [7] * 64


@pytest.mark.parametrize(("count", "expected"), [("", ["divergent-barrier"]), (", 64", [])])
def test_only_a_counted_barrier_may_join_different_instructions(tmp_path, count, expected):
    body = f"setp.lt.u32 %p1, %t, 32; @%p1 bra OTHER;\nbar.sync 1{count}; ret;\nOTHER: bar.sync 1{count};"
    assert findings(tmp_path, body, threads=64) == expected


def test_a_reducing_barrier_takes_each_threads_vote_from_its_own_instruction(tmp_path):
    body = f"""setp.lt.u32 %p1, %t, 32; setp.lt.u32 %p2, %t, 3; setp.ge.u32 %p3, %t, 60; @%p1 bra FIRST;
        bar.red.popc.u32 %r1, 1, 64, %p3; {STORE} ret;
        FIRST: bar.red.popc.u32 %r1, 1, 64, %p2; {STORE}"""
    assert run_ptx(tmp_path, body, 64).tolist() == [3 + 4] * 64


def test_barriers_are_numbered_up_to_15(tmp_path):
    assert [findings(tmp_path, f"bar.sync {number};") for number in (15, 16)] == [[], ["bad-mask"]]


# Collectives


def in_two_arms(low, high):
    return f"setp.lt.u32 %p1, %t, 16; @%p1 bra LOW; {high} {STORE} ret; LOW: {low} {STORE}"


def test_lanes_that_meet_at_different_shuffles_each_bring_their_own_operand(tmp_path):
    low = "add.u32 %r2, %t, 100; shfl.sync.bfly.b32 %r1, %r2, 16, 31, -1;"
    high = "add.u32 %r3, %t, 200; shfl.sync.bfly.b32 %r1, %r3, 16, 31, -1;"
    assert run_ptx(tmp_path, in_two_arms(low, high)).tolist() == [*range(216, 232), *range(100, 116)]


@pytest.mark.parametrize(("mode", "expected"), [("bfly", []), ("idx", ["deadlock"])])
def test_lanes_meet_only_at_shuffles_of_the_same_mode(tmp_path, mode, expected):
    low, high = (f"shfl.sync.{name}.b32 %r1, %t, 16, 31, -1;" for name in ("bfly", mode))
    assert findings(tmp_path, in_two_arms(low, high)) == expected


# Calls


def test_a_callers_registers_last_while_its_callee_waits_at_a_barrier(tmp_path):
    body = f"""add.u32 %r1, %t, 100; setp.ge.u32 %p1, %t, 32; @%p1 bra OTHERS;
        call meet, (); {STORE} ret;
        OTHERS: add.u32 %r1, %t, 200; {STORE} bar.sync 1, 64;"""
    out = run_ptx(tmp_path, body, 64, ".func meet() { bar.sync 1, 64; ret; }")
    assert out.tolist() == [*range(100, 132), *range(232, 264)]


def test_lanes_that_make_one_call_at_different_times_meet_inside_it(tmp_path):
    swap = ".func (.reg .b32 r) swap(.reg .b32 x) { shfl.sync.bfly.b32 r, x, 16, 31, -1; ret; }"
    body = f"""add.u32 %r2, %t, 100; setp.ge.u32 %p1, %t, 16; @%p1 bra LATE;
        CALL: call (%r1), swap, (%r2); {STORE} ret;
        LATE: add.u32 %r3, %t, 200; mov.u32 %r2, %r3; bra CALL;"""
    assert run_ptx(tmp_path, body, 32, swap).tolist() == [*range(216, 232), *range(100, 116)]


def test_a_warp_that_enters_a_call_in_two_parts_is_whole_for_an_aligned_instruction(tmp_path):
    load = """.shared .align 16 .b8 tile[16];
        .func load() { .reg .b32 %x; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%x}, [tile]; ret; }"""
    body = """setp.ge.u32 %p1, %t, 16; @%p1 bra LATE;
        CALL: call load, (); st.global.u32 [%at], 1; ret; LATE: bra CALL;"""
    assert run_ptx(tmp_path, body, 32, load).tolist() == [1] * 32


def test_a_result_goes_only_to_the_lanes_that_made_the_call(tmp_path):
    twice = ".func (.reg .b32 r) twice(.reg .b32 x) { add.u32 r, x, x; ret; }"
    body = f"mov.u32 %r1, 99; setp.lt.u32 %p1, %t, 2; @%p1 call (%r1), twice, (%t); {STORE}"
    assert run_ptx(tmp_path, body, 4, twice).tolist() == [0, 2, 99, 99]


# Polling

PEEK = ".func (.reg .b32 r) peek(.reg .b64 p) { ld.relaxed.gpu.global.u32 r, [p]; ret; }"


@pytest.mark.timeout(20)
@pytest.mark.parametrize(
    "look",
    ["ld.volatile.global.u32 %r1, [%out];", "ld.acquire.gpu.global.u32 %r1, [%out];", "call (%r1), peek, (%out);"],
)
def test_a_loop_that_polls_yields_to_the_thread_that_it_waits_for(tmp_path, look):
    def body(flag):
        return f"""setp.eq.u32 %p1, %t, 0; @%p1 bra SET;
            POLL: {look} setp.eq.u32 %p2, %r1, 0; @%p2 bra POLL; {STORE} ret;
            SET: st.volatile.global.u32 [%out], {flag};"""

    with gpusim.options(check=False):
        assert run_ptx(tmp_path, body(flag=7), 2, PEEK).tolist() == [7, 7]
        with pytest.raises(gpusim.KernelError, match="deadlock"):
            run_ptx(tmp_path, body(flag=0), 2, PEEK)


@pytest.mark.timeout(20)
def test_a_loop_that_polls_yields_even_if_it_changes_memory_on_every_trip(tmp_path):
    body = """setp.eq.u32 %p1, %t, 0; @%p1 bra SET;
        POLL: red.global.add.u32 [%at], 1; atom.global.add.u32 %r1, [%out], 0; setp.eq.u32 %p2, %r1, 0; @%p2 bra POLL;
        st.global.u32 [%at], %r1; ret;
        SET: atom.global.exch.b32 %r1, [%out], 7;"""
    assert run_ptx(tmp_path, body, 2).tolist() == [7, 7]


# Asynchronous copies

COPY = """.shared .b32 tile[2]; mov.u32 %r2, tile; mad.lo.u32 %r2, %t, 4, %r2; setp.eq.u32 %p1, %t, 0;
    cp.async.ca.shared.global [%r2], [%at], 4;"""
USE = f"ld.shared.u32 %r1, [%r2]; {STORE}"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("cp.async.commit_group; cp.async.wait_group 0;", []),
        ("@%p1 cp.async.commit_group; cp.async.wait_group 0;", ["undefined-value"]),
        ("cp.async.commit_group; @%p1 cp.async.wait_group 0;", ["undefined-value"]),
    ],
)
def test_each_thread_commits_and_waits_for_its_own_copies(tmp_path, code, expected):
    assert findings(tmp_path, f"{COPY} {code} {USE}", threads=2) == expected


@pytest.mark.parametrize(("wait", "expected"), [("wait_all", []), ("wait_group 0", ["undefined-value"])])
def test_only_wait_all_lands_a_copy_that_was_never_committed(tmp_path, wait, expected):
    assert findings(tmp_path, f"{COPY} cp.async.{wait}; {USE}", threads=2) == expected
