"""A screen must never pass what a check or a hint would report, and should seldom doubt a correct kernel."""

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.analysis.footprint import Footprint
from gpusim.runtime import pace
from tests.analysis.test_mistakes import MISTAKES
from tests.helpers import normal, ptx_kernel
from tests.native import careless_kernels
from tests.native.both_paths import forced, same_on_both_paths

slow = pytest.mark.slow
pytestmark = pytest.mark.usefixtures("never_optimised")


@pytest.mark.parametrize("name", [pytest.param(name, marks=[slow] * (n % 8 > 0)) for n, name in enumerate(MISTAKES)])
def test_the_faulty_kernels_and_their_repairs(name):
    function, kind, _, grid, block, dtype = MISTAKES[name]
    launcher, x, out = cuda.jit(function)[grid, block], np.arange(256).astype(dtype), np.zeros(512, dtype)
    assert kind in same_on_both_paths(launcher.bind(x, out, None))
    assert kind not in same_on_both_paths(launcher.bind(x, out, "fixed"))


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[slow] * (seed >= 6)) for seed in range(30)])
def test_careless_kernels_are_doubted_just_when_there_is_a_finding(seed, doubts, tmp_path):
    assert same_on_both_paths(careless_kernels.launch(seed, tmp_path)) or not doubts


def test_a_racy_kernel_gives_the_same_bits_with_the_checks_off(doubts):
    @cuda.jit
    def shift(x):
        x[cuda.grid(1) + 1] = x[cuda.grid(1)]

    same_on_both_paths(shift[2, 32].bind(np.arange(65)), check=False, hints=False)
    assert [doubt.partition(" at ")[0] for doubt in doubts] == ["an access may race"]


@cuda.jit
def block_sums(x, sums, careless_block):
    partial, t = cuda.shared.array(64, np.float32), cuda.threadIdx.x
    partial[t] = x[cuda.grid(1)]
    cuda.syncthreads()
    half = 16 if cuda.blockIdx.x == careless_block else 32
    while half > 0:
        if t < half:
            partial[t] += partial[t + half]
        cuda.syncthreads()
        half //= 2
    if t == 0:
        sums[cuda.blockIdx.x] = partial[0]


@pytest.mark.parametrize(("careless_block", "kinds"), [(-1, []), (5, ["dropped-input"])])
def test_inputs_that_only_one_block_drops(careless_block, kinds, doubts):
    launch = block_sums[9, 64].bind(normal(0, 9 * 64), np.zeros(9, np.float32), careless_block)
    assert (same_on_both_paths(launch), len(doubts)) == (kinds, len(kinds))


@cuda.jit
def fill(x, n):
    if cuda.grid(1) < n:
        x[cuda.grid(1)] = x[cuda.grid(1)] + 1


@pytest.mark.parametrize(("blocks", "n", "kinds"), [(4, 200, []), (3, 192, []), (3, 200, ["unwritten-output"])])
def test_a_grid_that_is_too_small(blocks, n, kinds, doubts):
    assert (same_on_both_paths(fill[blocks, 64].bind(np.zeros(200), n)), len(doubts)) == (kinds, len(kinds))


def test_a_hash_may_wrap_around(doubts):
    @cuda.jit
    def kernel(out):
        state = np.uint32(cuda.grid(1))
        for _ in range(5):
            state = state * np.uint32(1664525) + np.uint32(1013904223)
        out[cuda.grid(1)] = np.float32(state >> 8)

    assert (same_on_both_paths(kernel[1, 32].bind(np.zeros(32, np.float32))), doubts) == ([], [])


def test_a_skipped_barrier_is_hinted_at_without_a_doubt(doubts):
    @cuda.jit
    def kernel(x):
        for k in range(3):
            if cuda.threadIdx.x > 9 and k == 2 - cuda.blockIdx.x:
                return
            cuda.syncthreads()
            x[cuda.grid(1)] += 1

    assert (same_on_both_paths(kernel[3, 32].bind(np.zeros(96))), doubts) == (["skipped-barrier"], [])


def test_a_doubt_leaves_unwritten_memory_unwritten():
    @cuda.jit
    def kernel(x, out):
        t = cuda.threadIdx.x
        out[t] = x[t] + 1 if t == 31 else 0
        x[t if t < 31 else 0] = t
        x[31] = t

    for path in (gpusim.options(native=False), forced()):
        with path, pytest.warns(gpusim.KernelWarning) as caught:
            kernel[1, 32](cuda.device_array(32), np.zeros(32))
        assert {warning.message.finding.kind for warning in caught} == {"race", "undefined-value"}


@pytest.mark.parametrize("access", ["ld.{}.u32 %r1, [%rd1]", "st.{}.u32 [%rd1], %t", "red.{}.add.u32 [%rd1], 1"])
@pytest.mark.parametrize("space", ["global", "shared", "generic"])
def test_no_address_reaches_other_memory(access, space, tmp_path):
    """The array is the middle of a larger one, whose ends must stay as they are."""
    base = "mov.u64 %rd1, s;" if space == "shared" else "mov.u64 %rd1, %out;"
    body = (
        f"{base} ld.global.s64 %rd2, [%out]; add.s64 %rd1, %rd1, %rd2; {access.format(space).replace('.generic', '')};"
    )
    kernel, whole = ptx_kernel(tmp_path, body, ".shared .align 8 .b8 s[64];"), np.zeros(24, np.int64)
    for offset in (-4, 64, 62, 2, -(2**63), 2**63 - 4, 2**32, whole.ctypes.data):
        whole[8] = offset
        with forced(), pytest.raises(gpusim.KernelError):
            kernel[1, 1](whole[8:16])
        assert np.flatnonzero(whole).tolist() == [8]


@cuda.jit
def one_too_far(x, n):
    for i in range(cuda.grid(1), n + 1, cuda.gridsize(1)):
        x[i] += 1


@pytest.mark.parametrize(("blocks", "threads", "n"), [(1, 1, 50), (1, 32, 200), (130, 256, 130 * 256 - 9)])
def test_a_late_fault_does_not_cost_the_whole_launch_again(blocks, threads, n, doubts, monkeypatch):
    launch = one_too_far[blocks, threads].bind(np.zeros(n), n + 5 if blocks > 1 else n)
    assert (same_on_both_paths(launch), doubts) == (["out-of-bounds"], [])
    monkeypatch.delattr(pace, "NumpyPace")
    with forced(), pytest.raises(gpusim.KernelError):
        launch.run()


def test_a_thread_that_waits_in_vain_for_a_later_one_is_found_to_race(monkeypatch):
    @cuda.jit
    def kernel(flag):
        if cuda.threadIdx.x == 1:
            flag[0] = 1
        while flag[0] == 0:
            pass

    monkeypatch.setattr("gpusim.native.gateway._MOST_TICKS_OF_ONE_THREAD", 2)
    assert same_on_both_paths(kernel[1, 2].bind(np.zeros(1, np.int32))) == ["race"]


@pytest.mark.parametrize(("step", "places", "kinds"), [(0, 1, []), (40, 999, []), (0, 32, ["same-elements"])])
def test_many_threads_may_store_one_constant(step, places, kinds, doubts):
    @cuda.jit
    def kernel(marks, step, places):
        marks[(cuda.blockIdx.x * step + cuda.threadIdx.x) % places + 1] = 1

    launch = kernel[3, 64].bind(np.zeros(200, np.int32), step, places)
    assert (same_on_both_paths(launch), len(doubts)) == (kinds, len(kinds))


def test_the_footprint_and_the_undo_of_scattered_accesses():
    @cuda.jit
    def kernel(x, y, places):
        for place in places:
            y[place] = x[place + 1]

    def footprint():
        with gpusim.observe(Footprint()) as seen:
            kernel[1, 1](x, y, places)
        return {
            (t.allocation.nbytes, t.writes): list(t.bytes.start + np.flatnonzero(t.bytes.members)) for t in seen.touches
        }

    x, y, places = np.ones(300_001, np.uint8), np.zeros(300_000, np.uint8), np.array([150_000, 299_999, 70_000, 3])
    with gpusim.options(native=False):
        expected = footprint()
    with forced():
        found = footprint()
        y[:] = 0
        with pytest.raises(gpusim.KernelError):
            kernel[1, 1](x, y, np.append(places, 300_000))
    assert not y.any()
    assert [found[key] for key in ((x.nbytes, False), (y.nbytes, True))] == [sorted(places + 1), sorted(places)]
    assert found == expected


@pytest.mark.parametrize(("dtype", "kinds"), [(np.uint32, []), (np.int32, ["integer-overflow"])])
def test_a_sum_that_wraps_is_doubted_only_if_it_is_stored_as_signed(dtype, kinds, doubts, tmp_path):
    body = "ld.global.u32 %r1, [%at]; add.s32 %r1, %r1, 0x7FFFFFF0; st.global.u32 [%at], %r1;"
    launch = ptx_kernel(tmp_path, body)[1, 32].bind(np.arange(32, dtype=dtype))
    assert (same_on_both_paths(launch), len(doubts)) == (kinds, len(kinds))
