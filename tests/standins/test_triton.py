"""Triton's kernels, compiled by Triton and run on the simulator."""

import contextvars
import sys

import pytest

import gpusim
from gpusim.gpus import GPUS
from gpusim.timing import calibrations

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language


@pytest.fixture
def standins():
    with gpusim.standins():
        yield


@triton.jit
def double(x, y, n, BLOCK: tl.constexpr = 128, MASKED: tl.constexpr = True):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets, mask=offsets < n if MASKED else None)
    tl.store(y + offsets, 2 * values, mask=offsets < n)


def ramp(n):
    return torch.arange(n, dtype=torch.float32, device="cuda")


def test_a_kernel_runs_and_is_traced_at_its_python_lines(standins):
    x, y = ramp(200), torch.empty(200, device="cuda")
    with gpusim.capture() as launches:
        double[lambda meta: (triton.cdiv(200, meta["BLOCK"]),)](x, y, 200)
    assert y.tolist() == list(range(0, 400, 2))
    assert (launches[0].name, launches[0].grid, launches[0].block) == ("double", (2, 1, 1), (128, 1, 1))
    steps = gpusim.trace(launches[0])
    assert {step.file for step in steps} == {__file__}
    assert any("tl.load" in step.source for step in steps)
    assert set(gpusim.why(launches[0], "y[131]").inputs) == {"x[131]"}


def test_a_missing_mask_names_the_tensor_and_the_index(standins):
    x, y = ramp(200), torch.zeros(200, device="cuda")
    with pytest.raises(gpusim.KernelError, match=r"x\[200\]") as caught:
        double[(2,)](x, y, 200, MASKED=False)
    finding = caught.value.finding
    assert finding.kind == "out-of-bounds" and "tl.load" in finding.places[-1].text and "mask=" in finding.help
    assert not y.any()


def test_a_cpu_tensor_is_a_fault(standins):
    with pytest.raises(gpusim.KernelError, match="`x` is a CPU tensor"):
        double[(2,)](torch.ones(200), ramp(200), 200)


def test_each_gpu_gets_its_own_code(standins):
    for gpu, target in (("a100", "sm_80"), ("h100", "sm_90a")):
        with gpusim.options(gpu=gpu), gpusim.capture() as launches:
            double[(2,)](ramp(200), ramp(200), 200)
        assert f".target {target}" in launches[0].ptx


def test_do_bench_calls_once_and_gives_the_predicted_time(standins):
    x, y = ramp(200), ramp(200)
    with gpusim.capture() as launches:
        milliseconds = triton.testing.do_bench(lambda: double[(2,)](x, y, 200))
    [launch] = launches
    assert 1 <= 1000 * milliseconds / gpusim.predict(launch).microseconds < 5  # Events add time of their own.


def test_do_bench_starts_with_a_cold_l2_and_a_graph_does_not(standins):
    x, y = ramp(2**20), ramp(2**20)
    with gpusim.options(check=False), gpusim.capture() as launches:
        cold, warm = (
            1000 * bench(lambda: double[(2**10,)](x, y, 2**20, 2**10))
            for bench in (triton.testing.do_bench, triton.testing.do_bench_cudagraph)
        )
    assert cold > gpusim.predict(launches[0], cold=True).microseconds > warm
    assert warm == pytest.approx(gpusim.predict(launches[0]).microseconds)


def test_newer_tritons_lines_and_parameter_addresses_are_put_right():
    from gpusim.standins.triton.loading import adapted

    ptx = """.loc 1 5 14
    // begin inline asm
    .loc 1 6 14
    ld.global.b32 %r1, [%rd1];
    // end inline asm
    mov.b32 %r2, k_param_0;
    cvt.u64.u32 %rd2, %r2;
    cvt.u64.u32 %rd3, %r1;"""
    assert adapted(ptx) == ptx.replace(".loc 1 6 14", "").replace("cvt.u64.u32 %rd2, %r2", "mov.b64 %rd2, k_param_0")


@triton.jit
def count_up(counter, out, BLOCK: tl.constexpr, SHARES: tl.constexpr):
    """Only one thread stores the counter, but all of them load it."""
    count = tl.load(counter)
    tl.store(counter, count + 1)
    tl.store(out + tl.arange(0, BLOCK), count if SHARES else 0.0)


@pytest.mark.parametrize(
    ("block", "shares", "kinds"), [(128, False, []), (32, True, []), (128, True, ["race"])], ids=str
)
def test_a_spare_threads_load_is_a_race_only_if_another_warp_uses_it(standins, block, shares, kinds):
    with gpusim.options(check=False), gpusim.capture() as launches:
        count_up[(1,)](ramp(1), ramp(block), block, shares)
    found = gpusim.check(launches[0], hints=True)
    assert [finding.kind for finding in found] == kinds
    assert all("tl.debug_barrier()" in finding.help and "tl.load" in finding.places[0].text for finding in found)


def test_programs_that_update_the_same_element_race(standins):
    with pytest.warns(gpusim.KernelWarning, match=r"`counter\[0\]` is .* no order between the blocks"):
        count_up[(2,)](ramp(1), ramp(128), 128, False)


@pytest.mark.slow
def test_specialised_warps_meet_at_different_barriers_with_no_finding(standins):
    @triton.jit
    def product(a, b, c, m, n, k, TILE: tl.constexpr):
        left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [TILE, 64])
        right = tl.make_tensor_descriptor(b, [n, k], [k, 1], [TILE, 64])
        out = tl.make_tensor_descriptor(c, [m, n], [n, 1], [TILE, TILE])
        for tile in tl.range(tl.program_id(0), (m // TILE) * (n // TILE), 2, warp_specialize=True):
            row, column = tile // (n // TILE) * TILE, tile % (n // TILE) * TILE
            total = tl.zeros((TILE, TILE), tl.float32)
            for start in range(0, k, 64):
                total = tl.dot(left.load([row, start]), right.load([column, start]).T, total)
            out.store([row, column], total.to(tl.float16))

    def launch():
        triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
        product[(2,)](a, a, c, 256, 256, 128, 128, num_stages=2)

    a, c = (ramp(256 * 128) % 3).half().view(256, 128), torch.empty(256, 256, device="cuda").half()
    with gpusim.capture() as launches:
        contextvars.copy_context().run(launch)  # The allocator is kept in the context.
    assert launches[0].block == (384, 1, 1) and torch.equal(c, a @ a.T)


def tuned(kernel, *blocks, **options):
    return triton.autotune([triton.Config({"BLOCK": block}) for block in blocks], ["n"], **options)(kernel)


def blocks_for(n):
    return lambda meta: (triton.cdiv(n, meta["BLOCK"]),)


def test_autotune_runs_only_the_quickest_and_remembers_the_times(standins, monkeypatch, tmp_path):
    monkeypatch.setenv("GPUSIM_CACHE_DIR", str(tmp_path))
    x, y = ramp(2**16), ramp(2**16)
    for _ in ("predicted", "remembered"):
        kernel = tuned(double, 1, 128)  # A block for each element is far slower.
        with gpusim.capture() as launches:
            kernel[blocks_for(2**16)](x, y, 2**16)
        assert [launch.grid for launch in launches] == [(512, 1, 1)] and torch.equal(y, 2 * x)
        monkeypatch.setattr("gpusim.runtime.prediction.predict_job", None)


def test_autotune_predicts_again_once_the_gpu_is_calibrated(standins, monkeypatch, tmp_path):
    monkeypatch.setenv("GPUSIM_CACHE_DIR", str(tmp_path))
    x, y, milliseconds = ramp(200), ramp(200), []
    for launch_us in (1000, 2000):
        calibrations.save(GPUS["h100"], calibrations.Calibration("H100", {"launch_us": launch_us}))
        kernel = tuned(double, 1, 128)
        kernel[blocks_for(200)](x, y, 200)
        milliseconds.append(kernel.configs_timings[kernel.best_config][0])
    assert milliseconds == pytest.approx([1, 2], abs=0.01)


def test_tuning_an_update_in_place_is_a_hazard_unless_the_value_is_restored(standins):
    x = ramp(200)
    with pytest.warns(gpusim.KernelWarning, match=r"repeated-update.*(?s:.*)restore_value=\['x'"):
        tuned(double, 1, 128)[blocks_for(200)](x, x, 200)
    tuned(double, 1, 128, restore_value=["x"])[blocks_for(200)](x, x, 200)
    assert torch.equal(x, 4 * ramp(200))


def test_pytorchs_half_layer_norm_is_as_exact_a_reference_as_on_a_gpu(standins):
    x, bias = torch.ones(3000, 8, device="cuda").half(), torch.zeros(8, device="cuda").half().requires_grad_()
    result = torch.nn.functional.layer_norm(x, (8,), torch.ones_like(bias), bias)
    result.backward(torch.full_like(x, 0.1))
    assert result.is_cuda and result.dtype == torch.half and bias.grad.tolist() == [300] * 8


def attributes_of_triton():
    modules = [module for name, module in sys.modules.items() if name.partition(".")[0] == "triton"]
    owners = [*modules, triton.runtime.driver, double]
    owners += [value for module in modules for value in vars(module).values() if issubclass(type(value), type)]
    return {(id(owner), name): value for owner in owners for name, value in vars(owner).items() if name[:3] != "__w"}


def test_afterwards_triton_is_as_it_was():
    def launch():
        with gpusim.standins():
            double[(2,)](ramp(200), ramp(200), 200)
            return attributes_of_triton()

    launch()  # What it imports must be in both lists.
    before, inside, after = attributes_of_triton(), launch(), attributes_of_triton()
    assert inside.keys() != before.keys()
    assert [key for key in before.keys() | after.keys() if before.get(key, ()) is not after.get(key, ())] == []
    assert not double.device_caches
