"""Each fault names its line, thread, array and index, and leaves the arrays alone."""

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from tests.helpers import ALL, ptx_kernel


def fault_of(launcher, *args):
    before = [np.copy(arg) for arg in args]
    with pytest.raises(gpusim.KernelError) as caught, gpusim.options(check=False):
        launcher(*args)
    assert all(map(np.array_equal, args, before))
    assert gpusim.check(launcher.bind(*args))[-1] == caught.value.finding
    return caught.value.finding


def test_each_axis_is_checked_although_the_address_is_inside_the_array():
    @cuda.jit
    def kernel(a):
        a[0, 0] = 1
        a[4, cuda.threadIdx.x + 127] = 2

    finding = fault_of(kernel[1, 4], np.zeros((8, 130)))
    assert (finding.kind, finding.block, finding.thread) == ("out-of-bounds", 0, 3)
    assert finding.message == "thread 3 of block 0 writes `a[4, 130]`, but `a` has shape (8, 130)"
    assert finding.places[0].text.strip() == "a[4, cuda.threadIdx.x + 127] = 2"


def test_a_computed_negative_index_is_out_of_bounds():
    @cuda.jit
    def kernel(a):
        a[0] = a[cuda.threadIdx.x - 1]

    assert "`a[-1]`" in fault_of(kernel[1, 1], np.zeros(3)).message


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("st.global.u32 [%at+4], 1;", "out-of-bounds", "thread 31 of block 0 writes `out[32]`"),
        ("ld.global.u32 %r1, [%at+-4];", "out-of-bounds", "thread 0 of block 0 reads `out[-1]`"),
        (".shared .b32 a[4]; .shared .b32 b[4]; st.shared.u32 [a+16], 1;", "out-of-bounds", "`a[4]`"),
        (".local .b32 a[4]; ld.local.u32 %r1, [a+16];", "out-of-bounds", "`a[4]`"),
        ("ld.global.u32 %r1, [0];", "out-of-bounds", "null pointer"),
        ("ld.shared.u32 %r1, [%at];", "out-of-bounds", "in global memory"),
        ("ld.global.v2.u32 {%r1, %r2}, [%at];", "misaligned", "`out[1]`, which is not 8-byte aligned"),
        ("shfl.sync.idx.b32 %r1, %t, 0, 31, 0xff;", "bad-mask", "thread 8 of block 0"),
        ("setp.lt.u32 %p1, %t, 8; selp.b32 %r2, 0xff, -1, %p1; bar.warp.sync %r2;", "bad-mask", "another mask"),
        ("setp.lt.u32 %p1, %t, 8; @%p1 bar.sync 1; @!%p1 bar.sync 2;", "deadlock", "never happen"),
        ("bar.sync 1, 64;", "deadlock", "never happen"),
        (
            "SPIN: ld.volatile.global.u32 %r1, [%out]; setp.eq.u32 %p1, %r1, 0; @%p1 bra SPIN;",
            "deadlock",
            "never happen",
        ),
        ("setp.eq.u32 %p1, %t, 9; @%p1 trap;", "assertion", "thread 9"),
        ("call forever;", "stack-overflow", "256 calls deep"),
    ],
)
def test_ptx_faults(body, kind, words, tmp_path):
    kernel = ptx_kernel(tmp_path, body, ".func forever() { call forever; ret; }")
    finding = fault_of(kernel[1, 32], np.zeros(32, np.int32))
    assert finding.kind == kind
    assert words in finding.message


def test_a_deadlock_lists_who_waits_where():
    @cuda.jit
    def kernel(out):
        if cuda.laneid < 16:
            out[0] = cuda.shfl_sync(ALL, 1, 0)
        cuda.syncthreads()

    finding = fault_of(kernel[1, 32], np.zeros(1))
    assert [label.text for label in finding.labels] == [
        "threads 0-15: waiting for the other lanes of the mask",
        "threads 16-31: waiting at barrier 0",
    ]


def test_a_lock_that_is_never_released_is_a_deadlock():
    @cuda.jit
    def kernel(lock):
        while cuda.atomic.cas(lock, 0, 0, 1) != 0:
            pass

    assert fault_of(kernel[2, 32], np.zeros(1, np.int32)).kind == "deadlock"


def test_a_failed_assertion_gives_its_text():
    @cuda.jit
    def kernel(x):
        assert x[cuda.grid(1)] < 40

    finding = fault_of(kernel[2, 32], np.arange(64))
    assert (finding.kind, finding.block, finding.thread) == ("assertion", 1, 8)
    assert "x[cuda.grid(1)] < 40" in finding.message


def test_an_mma_needs_its_whole_warp():
    @cuda.jit
    def kernel(out):
        one = np.float16(1)
        out[0] = cuda.mma((one,) * 8, (one,) * 4, (one,) * 4)[0]

    assert fault_of(kernel[1, 48], np.zeros(1)).kind == "bad-mask"


@pytest.mark.parametrize(
    ("configuration", "gpu", "words"),
    [
        ((0, 32), "h100", "skip the launch"),
        ((2**31, 32), "h100", "2,147,483,647"),
        (((1, 65536), 32), "h100", "65,535"),
        ((1, (1, 1, 65)), "h100", "z must be"),
        ((1, (64, 32)), "h100", "2,048 threads"),
        ((1, 32, 0, 228 * 1024), "h100", "232,448"),
        ((1, 32, 0, 100 * 1024), "rtx4090", "101,376"),
        ((2**30, 1024), "h100", "too long to simulate"),
        ((1.5, 32), "h100", "whole numbers"),
        (32, "h100", "grid, block"),
    ],
)
def test_launches_beyond_the_gpus_limits_are_refused(configuration, gpu, words, tmp_path):
    with pytest.raises(gpusim.InputError, match=words), gpusim.options(gpu=gpu):
        ptx_kernel(tmp_path, "")[configuration](np.zeros(1))


def test_static_shared_memory_ends_at_48_kib(tmp_path):
    with pytest.raises(gpusim.InputError, match="49,152"):
        ptx_kernel(tmp_path, ".shared .b8 big[49153]; st.shared.u8 [big], 1;")[1, 1](np.zeros(1))
