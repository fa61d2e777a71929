"""Each of the time model's special rules, on a launch that is far off without it. The times are an H100's."""

import numpy as np
import pytest

import gpusim
from benchmarks.timing import launches
from gpusim.nvrtc import compiler

pytestmark = pytest.mark.skipif(not compiler.available(), reason="needs NVRTC, from the extra `cuda`")
ROWS = launches.read(launches.FOLDER / "development.json")


def predicted(kernel, which):
    row = [row for row in ROWS if row["kernel"] == kernel][which]
    return gpusim.predict(launches.launch_of(row)), row["microseconds"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "which", "rule"),
    [
        ("median_of_15", 1, "a local array stays in registers"),
        ("reverse_bits", 1, "reversed bits are random addresses"),
        ("jump_pointers", 1, "random addresses overflow L2"),
        ("cross_sections", 1, "the top of a search tree stays in L2"),
        ("increment_strided", -1, "L2 sets whole lines aside"),
        ("flip_float4", 1, "neighbouring blocks share their pieces"),
        ("fft_pass", 0, "neighbouring stores leave together"),
        ("fermat_test", 1, "wide remainders take the slow path"),
        ("nearest_k", 0, "a loop runs on until its trips settle"),
        ("order_rows_insertion", 0, "a short loop whose trips grow is run in full"),
        ("scores_wmma_staged", 0, "a tile's loads are in flight together"),
        ("majority_local", 1, "scattered stores to local memory overflow L2"),
        ("attention_global", 0, "loads are answered in order"),
        ("bin_a_thread", 0, "loads cannot pass a predicated store"),
        ("spmv_coo", 1, "lanes at one address take turns"),
        ("count_runs", 1, "atomics combine only at a uniform address"),
        ("row_sums_atomic", 0, "a wave's atomics crowd at few places"),
        ("rms_norm_backward", 0, "warps in step crowd at few places"),
        ("squared_error_shared_atomic", 0, "float atomics in shared memory retry"),
        ("tone_curve_constant", 1, "the constant cache serves one address at a time"),
        ("fir_constant", 1, "warps that drift apart evict constants"),
        ("coulomb_coarsened", 1, "busier warps stay together"),
    ],
)
def test_a_rule_brings_a_launch_within_a_third(kernel, which, rule):
    prediction, on_an_h100 = predicted(kernel, which)
    assert prediction.microseconds == pytest.approx(on_an_h100, rel=0.33), rule


def test_an_overflowing_constant_cache_is_named():
    prediction, _ = predicted("fir_constant", 1)
    assert prediction.limit == "the constant cache"
    assert any("erratic" in note for note in prediction.notes)


def chain(type, step, start="threadIdx.x % 7 + 1"):
    body = f"{type} v = {start}, c = a + threadIdx.x % 2; for (int i = 0; i < n; i++) v = {step}; x[threadIdx.x] = v;"
    kernel = gpusim.load(source=f"__global__ void k(float* x, int a, int n) {{ {body} }}")["k"]
    return gpusim.predict(kernel[1, 32].bind(np.zeros(32, np.float32), 3, 2048)).microseconds


@pytest.mark.parametrize(
    ("type", "step", "on_an_h100"),
    [("unsigned", "v * v + c", 5.7), ("float", "floorf(v) * c", 25.3), ("unsigned", "~0u / (v | c)", 139.7)],
)
def test_a_chain_of_one_kind_of_instruction(type, step, on_an_h100):
    assert chain(type, step) == pytest.approx(on_an_h100, rel=0.3)


def test_dividing_zero_takes_the_slow_path():
    assert chain("float", "v / (c / 300 + 1)", "a - 3") > 2 * chain("float", "v / (c / 300 + 1)", "a")
