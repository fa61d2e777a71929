"""The rules of the race check, one at a time. Each test has a kernel that races, and a twin that does not."""

import itertools

import numpy as np
import pytest

import gpusim
from tests.helpers import ptx_kernel

DATA, MORE_DATA, FLAG, OTHER_FLAG = (f"[%out+{4 * word}]" for word in range(4))
WRITE, READ = f"st.global.u32 {DATA}, 1;", f"ld.global.u32 %r1, {DATA};"
LOOK = "setp.eq.u32 %p2, %r2, 77; @%p2 trap;"
"""Looks at what an atomic returned."""
FENCE, SYNCWARP = "membar.gl;", "bar.warp.sync -1;"
_GRID_INDEX = "mov.u32 %r7, %ctaid.x; mov.u32 %r6, %ntid.x; mad.lo.u32 %r8, %r7, %r6, %t;"
_labels = (f"L{number}" for number in itertools.count())


def threads(first, count, *code):
    """Code that only some consecutive threads of the grid run."""
    skip = next(_labels)
    return f"sub.u32 %r6, %r8, {first}; setp.ge.u32 %p1, %r6, {count}; @%p1 bra {skip}; {' '.join(code)} {skip}:"


def thread(index, *code):
    return threads(index, 1, *code)


def warp(index, *code):
    return threads(32 * index, 32, *code)


def meet(first_warp):
    """A counted barrier that joins a warp and the next."""
    return threads(32 * first_warp, 64, f"bar.sync {first_warp + 1}, 64;")


def signal(flag=FLAG):
    return f"atom.global.add.u32 %r2, {flag}, 1;"


def wait(flag=FLAG, count=1):
    again = next(_labels)
    return f"{again}: atom.global.add.u32 %r2, {flag}, 0; setp.lt.u32 %p2, %r2, {count}; @%p2 bra {again};"


@pytest.fixture
def races(tmp_path):
    """Whether some code races. In it, %r7 is the block's index."""

    def check(*code, blocks=1, block=96, before=""):
        kernel = ptx_kernel(tmp_path, "\n".join([_GRID_INDEX, *code]), before)
        launch = kernel[blocks, block].bind(np.zeros(256, np.int32))
        found = {finding.kind for finding in gpusim.check(launch, hints=True)} - {"skipped-barrier", "unwritten-output"}
        assert found <= {"race", "unused-race"}
        return bool(found)

    return check


# Counted barriers


def test_a_counted_barrier_orders_only_the_warps_that_take_part(races):
    assert races(thread(0, WRITE), meet(1), thread(32, READ))
    assert not races(thread(0, WRITE), meet(0), thread(32, READ))


def test_a_warp_that_only_arrives_is_not_ordered_after_the_others(races):
    writer = thread(0, WRITE), warp(0, "bar.sync 1, 64;")
    assert races(*writer, warp(1, "bar.arrive 1, 64;", READ))
    assert not races(*writer, warp(1, "bar.sync 1, 64;", READ))


def test_arriving_orders_only_what_came_before_it(races):
    arrive, reader = warp(0, "bar.arrive 1, 64;"), warp(1, "bar.sync 1, 64;", READ)
    assert races(arrive, thread(0, WRITE), reader)
    assert not races(thread(0, WRITE), arrive, reader)


def test_order_passes_from_one_counted_barrier_to_the_next(races):
    assert races(thread(0, WRITE), meet(1), meet(0), thread(64, READ))
    assert not races(thread(0, WRITE), meet(0), meet(1), thread(64, READ))


# Releases and acquires


def test_a_compare_and_swap_that_fails_releases_nothing(races):
    def swap(expected):
        return f"atom.global.cas.b32 %r2, {FLAG}, {expected}, 1;"

    reader = thread(32, signal(), LOOK, READ)
    assert races(thread(0, WRITE, FENCE, swap(expected=5)), reader)
    assert not races(thread(0, WRITE, FENCE, swap(expected=0)), reader)


def test_an_atomic_load_releases_nothing(races):
    reader = thread(32, signal(), LOOK, READ)
    assert races(thread(0, WRITE, FENCE, f"ld.relaxed.gpu.global.u32 %r2, {FLAG};"), reader)
    assert not races(thread(0, WRITE, FENCE, f"st.relaxed.gpu.global.u32 {FLAG}, 1;"), reader)


def test_a_reduction_acquires_nothing(races):
    writer = thread(0, WRITE, FENCE, signal())
    assert races(writer, thread(32, f"red.global.add.u32 {FLAG}, 1;", READ))
    assert not races(writer, thread(32, f"atom.global.add.u32 %r2, {FLAG}, 1;", LOOK, READ))


def test_an_atomic_whose_result_nobody_looks_at_acquires_nothing(races):
    writer = thread(0, WRITE, FENCE, signal())
    assert races(writer, thread(32, signal(), FENCE, READ))
    assert not races(writer, thread(32, signal(), LOOK, FENCE, READ))


def test_a_releasing_store_needs_no_fence(races):
    reader = thread(32, f"ld.acquire.gpu.global.u32 %r2, {FLAG};", LOOK, READ)
    assert races(thread(0, WRITE, f"st.relaxed.gpu.global.u32 {FLAG}, 1;"), reader)
    assert not races(thread(0, WRITE, f"st.release.gpu.global.u32 {FLAG}, 1;"), reader)


def test_a_fence_covers_only_what_came_before_it(races):
    assert races(thread(0, FENCE, WRITE, signal()), thread(32, wait(), READ))
    assert not races(thread(0, WRITE, FENCE, signal()), thread(32, wait(), READ))


def test_a_release_that_comes_after_the_acquire_does_not_count(races):
    start = thread(0, FENCE, signal()), thread(32, wait()), thread(0, WRITE, FENCE, signal())
    assert races(*start, thread(32, READ))
    assert not races(*start, thread(32, wait(count=2), READ))


def test_order_passes_from_one_flag_to_the_next(races):
    writer, reader = thread(0, WRITE, FENCE, signal()), thread(64, wait(OTHER_FLAG), READ)
    assert races(writer, thread(32, FENCE, signal(OTHER_FLAG), wait()), reader)
    assert not races(writer, thread(32, wait(), FENCE, signal(OTHER_FLAG)), reader)


def test_a_thread_releases_anothers_store_only_if_it_is_ordered_after_it(races):
    rest = thread(32, FENCE, signal()), thread(64, wait(), READ)
    assert races(thread(0, WRITE, FENCE), *rest)
    assert not races(thread(0, WRITE, FENCE), meet(0), *rest)


def test_a_fence_after_a_syncwarp_covers_the_other_lanes(races):
    rest = thread(0, FENCE, signal()), thread(32, wait(), READ)
    assert races(thread(1, WRITE), *rest)
    assert not races(thread(1, WRITE), SYNCWARP, *rest)


@pytest.mark.parametrize("sync", [SYNCWARP, meet(1)], ids=["syncwarp", "barrier"])
def test_threads_that_synchronise_share_all_that_each_has_acquired(races, sync):
    start = (
        thread(0, WRITE, FENCE, signal()),
        thread(1, f"st.global.u32 {MORE_DATA}, 1;", FENCE, signal(OTHER_FLAG)),
        thread(32, wait()),
    )
    reader = thread(34, READ, f"ld.global.u32 %r1, {MORE_DATA};")
    assert races(*start, sync, thread(33, wait(OTHER_FLAG)), reader)
    assert not races(*start, thread(33, wait(OTHER_FLAG)), sync, reader)


def test_a_flag_in_shared_memory_orders_nothing_between_blocks(races):
    def through(exchange):
        return ".shared .b32 flag;", thread(0, WRITE, FENCE, exchange), thread(96, exchange, LOOK, READ)

    assert races(*through("atom.shared.exch.b32 %r2, [flag], 1;"), blocks=2)
    assert not races(*through(f"atom.global.exch.b32 %r2, {FLAG}, 1;"), blocks=2)


# Warps


def test_a_shuffle_orders_no_memory(races):
    assert races(thread(0, WRITE), "shfl.sync.idx.b32 %r2, %t, 0, 31, -1;", thread(1, READ))
    assert not races(thread(0, WRITE), SYNCWARP, thread(1, READ))


def test_what_ldmatrix_reads_may_be_overwritten_by_any_lane_of_its_warp(races):
    def overwritten_after(load):
        rows = ".shared .align 16 .b8 tile[512]; mov.u32 %r3, tile; mad.lo.u32 %r3, %t, 16, %r3;"
        return rows, load, thread(9, "st.shared.u32 [tile], 1;")

    assert races(*overwritten_after("ld.shared.u32 %r1, [%r3];"), block=32)
    assert not races(*overwritten_after("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%r3];"), block=32)


def test_a_syncwarp_in_one_block_does_not_stand_for_the_others(races):
    def synchronising(blocks):
        return f""".shared .b32 s[33]; mov.u32 %r3, s; mad.lo.u32 %r3, %t, 4, %r3; st.shared.u32 [%r3], %t;
            setp.lt.u32 %p1, %r7, {blocks}; @%p1 {SYNCWARP} ld.shared.u32 %r1, [%r3+4];"""

    assert races(synchronising(blocks=1), blocks=2, block=32)
    assert not races(synchronising(blocks=2), blocks=2, block=32)


# Which accesses conflict


def twice(*code):
    """%r5 counts the trips."""
    return f"mov.u32 %r5, 0; AGAIN: {' '.join(code)} add.u32 %r5, %r5, 1; setp.lt.u32 %p3, %r5, 2; @%p3 bra AGAIN;"


def test_a_loops_second_trip_can_race_with_its_first(races):
    trip = "st.global.u32 [%at], %r5; bar.sync 0; ld.global.u32 %r1, [%at+4];"
    assert races(twice(trip))
    assert not races(twice(trip, "bar.sync 0;"))


def test_stores_that_agree_on_each_trip_race_if_the_trips_differ(races):
    assert races(twice(f"st.global.u32 {DATA}, %r5;"))
    assert not races(twice(f"st.global.u32 {DATA}, 7;"))


def test_stores_that_agree_in_the_first_block_may_differ_in_another(races):
    store = ".shared .b32 s; st.shared.u32 [s], %r1;"
    assert races("mul.lo.u32 %r1, %r7, %t;", store, blocks=2)
    assert not races("mul.lo.u32 %r1, %r7, 5;", store, blocks=2)


@pytest.mark.parametrize("word", range(4))
def test_vector_stores_agree_only_if_every_word_does(races, word):
    def store(value):
        words = ", ".join(value if index == word else "%r1" for index in range(4))
        return f"mov.u32 %r1, 7; st.global.v4.u32 {DATA}, {{{words}}};"

    assert races(store("%t"))
    assert not races(store("%r7"))


def test_storing_the_same_value_excuses_only_a_later_read(races):
    assert races(thread(0, WRITE), thread(32, READ, WRITE))
    assert not races(thread(0, WRITE), thread(32, WRITE, READ))


@pytest.mark.parametrize("access", [READ, WRITE], ids=["read", "write"])
def test_a_plain_access_must_come_after_every_atomic_and_not_just_the_last(races, access):
    atomics = thread(0, signal(DATA)), thread(32, signal(DATA))
    assert races(*atomics, meet(1), thread(64, access))
    assert not races(*atomics, "bar.sync 0;", thread(64, access))


def test_a_plain_read_must_come_after_the_atomics_in_the_middle_too(races):
    atomics = thread(32, signal(DATA)), thread(0, signal(DATA)), thread(33, signal(DATA))
    assert races(*atomics, meet(1), thread(64, READ))
    assert not races(*atomics, "bar.sync 0;", thread(64, READ))


# Which arrays may be written


def test_a_read_races_with_a_later_store_in_a_device_function(races):
    clear = ".func clear(.reg .b64 p) { st.global.u32 [p], 0; ret; }"
    assert races("ld.global.u32 %r1, [%at+4]; call clear, (%at);", before=clear)
    assert not races("ld.global.u32 %r1, [%at]; call clear, (%at);", before=clear)


def test_a_pointer_may_be_computed_further_down_than_its_store(races):
    clear = "bra POINT; CLEAR: st.global.u32 [%rd1], 0; ret; POINT: mov.u64 %rd1, %at; bra CLEAR;"
    assert races("ld.global.u32 %r1, [%at+4];", clear)
    assert not races("ld.global.u32 %r1, [%at];", clear)
