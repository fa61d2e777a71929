"""`wgmma` and the other MMAs under the checks, the counters and `why`. Their bits are tested in test_hardware.py."""

from pathlib import Path

import numpy as np
import pytest

import gpusim
import kernels_py
from gpusim.nvrtc import compiler
from gpusim.views.api import page_of
from tests.gpu.record import KERNELS
from tests.helpers import kinds, normal, ptx_kernel, same_bits

needs_nvrtc = pytest.mark.skipif(not compiler.available(), reason="needs NVRTC, from the extra `cuda`")
A, B = normal(0, (64, 192)).astype(np.float16), normal(1, (64, 192)).astype(np.float16)


def gemm(*mistakes, a=A, n=64, rows_of_b=64, threads=128):
    kernel = gpusim.load(Path(__file__).with_name("warpgroup_gemm.cu"), defines=dict.fromkeys(mistakes))["gemm"]
    return kernel[1, threads].bind(a, B, np.zeros((64, n), np.float32), n, a.shape[1], rows_of_b)


@needs_nvrtc
def test_a_pipelined_gemm_is_clean_and_has_the_bits_of_mma_sync():
    assert same_bits(gemm().run()["c"], kernels_py.tile_gemm(A, B, transpose_b=True))
    assert gpusim.check(gemm(), hints=True) == []


@pytest.mark.slow
@needs_nvrtc
@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        ("NO_LAST_WAIT", "missing-wait", "wgmma.wait_group 0"),
        ("NO_COMMIT", "missing-wait", "not committed"),
        ("NO_PROXY_FENCE", "missing-fence", "fence.proxy.async"),
        ("NO_WAIT_FOR_STAGE", "race", "may still be reading"),
        ("NO_FENCE", "undefined-behaviour", "wgmma.fence"),
        ("DESCRIPTOR_PER_WARP", "undefined-behaviour", "another descriptor for B"),
    ],
)
def test_mistakes(mistake, kind, words):
    assert any(finding.kind == kind and words in str(finding) for finding in gpusim.check(gemm(mistake)))


@pytest.mark.slow
@needs_nvrtc
def test_garbage_in_a_column_of_b_matters_only_if_that_column_is_stored():
    assert kinds(gemm(n=40, rows_of_b=40)) == []
    [finding] = gpusim.check(gemm(n=41, rows_of_b=40))
    assert finding.kind == "undefined-value"
    assert "b_tile" in finding.message


@needs_nvrtc
def test_a_warpgroup_needs_all_four_warps():
    with pytest.raises(gpusim.KernelError, match="not all 128 threads"):
        gemm(threads=96).run()


@needs_nvrtc
def test_the_counters_see_the_work_and_the_idle_columns():
    totals = gpusim.profile(gemm(n=8)).totals
    assert totals["mma_operations"] == 2 * 64 * 64 * 192
    assert totals["mma_useful_fraction"] == 1 / 8
    assert totals["shared_load_bank_conflicts"] == 0


@pytest.mark.slow
@needs_nvrtc
def test_why_follows_the_factors_through_the_swizzle():
    inputs = gpusim.why(gemm(), "c[17, 42]").inputs
    assert set(inputs) == {f"{name}[{row}, {k}]" for name, row in (("a", 17), ("b", 42)) for k in range(192)}


@pytest.mark.slow
@needs_nvrtc
def test_an_infinity_that_was_given_is_not_blamed_on_the_mma():
    a = A.copy()
    a[3, 5] = np.inf
    assert gpusim.check(gemm(a=a), hints=True) == []


@pytest.mark.slow
@needs_nvrtc
@pytest.mark.parametrize("gpu", ["a100", "rtx5080"])
def test_only_hopper_has_it(gpu):
    with gpusim.options(gpu=gpu):
        [finding] = gpusim.check(gemm())
    assert finding.kind == "unavailable-instruction"
    assert "--gpu h100" in finding.help


ISSUE = """.shared .align 128 .b8 tile[128]; .reg .f32 x<4>, y<4>; .reg .b64 d; .reg .b32 s;
    mov.u32 s, tile; add.u32 s, s, %t; st.shared.u8 [s], 0; fence.proxy.async; bar.sync 0;
    mov.u32 s, tile; bfe.u32 s, s, 4, 14; cvt.u64.u32 d, s; wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {x0, x1, x2, x3}, d, d, 0, 1, 1, 0, 0;
    wgmma.commit_group.sync.aligned;"""
SECOND = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {y0, y1, y2, y3}, d, d, 0, 1, 1, 0, 0;"
FROM_REGISTERS = "wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {y0, y1, y2, y3}, {x0, x1, x2, x3}, d, 0, 1, 1;"
COMMIT, WAIT = "wgmma.commit_group.sync.aligned;", "wgmma.wait_group.sync.aligned"


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        (f"mov.f32 y0, x0; {WAIT} 0;", []),
        ("mov.f32 y0, x0;", ["missing-wait"]),
        (f"neg.f32 y0, x0; {WAIT} 0;", ["missing-wait"]),
        (f"{SECOND} {COMMIT} {WAIT} 1; neg.f32 y0, x0; {WAIT} 0;", []),
        (f"{SECOND} {COMMIT} {WAIT} 1;", ["missing-wait"]),
        (f"{FROM_REGISTERS} {COMMIT} {WAIT} 0;", ["missing-wait"]),
        (f"{WAIT} 0; wgmma.fence.sync.aligned; {FROM_REGISTERS} {COMMIT} {WAIT} 0;", []),
    ],
)
def test_a_copy_of_an_accumulator_is_no_use_of_it_but_is_in_flight_too(tmp_path, then, expected):
    kernel = ptx_kernel(tmp_path, f"{ISSUE} {then} st.global.f32 [%at], y0;")
    assert kinds(kernel[1, 128].bind(np.zeros(128, np.float32))) == expected


@pytest.mark.parametrize(
    ("threads", "then", "expected"),
    [(128, "", []), (256, "", ["race"]), (128, "ld.shared.u8 %r1, [tile]; st.global.u32 [%at], %r1;", ["race"])],
)
def test_a_wgmma_follows_the_stores_of_its_own_warpgroup_with_no_barrier(tmp_path, threads, then, expected):
    """On an H100, a warp that came 200,000 cycles late still had its stores seen by the other three's quarters."""
    body = ISSUE.replace("st.shared", ".reg .pred p; setp.lt.u32 p, %t, 128; @p st.shared").replace("bar.sync 0;", "")
    kernel = ptx_kernel(tmp_path, f"{body} {then} {WAIT} 0;")
    assert kinds(kernel[1, threads].bind(np.zeros(threads, np.float32))) == expected


def test_a_descriptor_that_leaves_its_array_is_a_fault(tmp_path):
    kernel = ptx_kernel(tmp_path, ISSUE.replace("cvt.u64.u32 d, s;", "cvt.u64.u32 d, s; or.b64 d, d, 0x800000000;"))
    assert kinds(kernel[1, 128].bind(np.zeros(128, np.float32))) == ["out-of-bounds"]


def test_wgmma_needs_the_specific_target(tmp_path):
    probe = KERNELS["wgmma s32.s8.s8 8 False ()"]()
    (tmp_path / "k.ptx").write_text(probe.ptx.replace("sm_90a", "sm_90"), encoding="utf-8")
    launch = gpusim.load(tmp_path / "k.ptx")["probe"][1, 128, 0, probe.shared_bytes]
    assert kinds(launch.bind(probe.inputs, np.zeros((128, 4), np.uint32))) == ["unavailable-instruction"]


@pytest.mark.parametrize(("metadata", "expected"), [("0x44444444", []), ("0x44444441", ["undefined-behaviour"])])
def test_ordered_metadata_must_be_in_order(tmp_path, metadata, expected):
    body = f"""mov.u32 %r1, 0; mov.u32 %r2, {metadata};
        mma.sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16
        {{%r3, %r4}}, {{%r1, %r1}}, {{%r1, %r1}}, {{%r1, %r1}}, %r2, 0;"""
    assert kinds(ptx_kernel(tmp_path, body)[1, 32].bind(np.zeros(32, np.int32))) == expected


@pytest.mark.parametrize(("lanes", "expected"), [(28, []), (32, ["undefined-value"])])
def test_movmatrix_moves_garbage_with_its_element(tmp_path, lanes, expected):
    """Only element (7, 7) is undefined, and it stays in lane 31."""
    body = f""".shared .b16 never[1]; .reg .b16 h; .reg .pred p; mov.b16 h, 0; setp.eq.u32 p, %t, 31;
        @p ld.shared.b16 h, [never]; mov.b32 %r1, {{0, h}}; movmatrix.sync.aligned.m8n8.trans.b16 %r1, %r1;
        setp.lt.u32 p, %t, {lanes}; @p st.global.u32 [%at], %r1;"""
    assert kinds(ptx_kernel(tmp_path, body)[1, 32].bind(np.zeros(32, np.int32))) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "macs", "tolerance"),
    [
        ("mma.m16n8k32.row.col.f32.e4m3.e5m2.f32", 16 * 8 * 32, 1e-4),
        ("mma.m16n8k64.row.col.s32.s4.u4.s32", 16 * 8 * 64, None),
        ("mma.sp.m16n8k32.row.col.f32.bf16.bf16.f32 0", 16 * 8 * 32, 1e-4),
        ("mma.m16n8k8.row.col.f64.f64.f64.f64", 16 * 8 * 8, None),
        ("wgmma f32.e4m3.e5m2 8 False (1, -1) 0", 16 * 8 * 64, 0.1),
        ("wgmma f32.f16.f16 24 True (1, 1, 1, 1)", 16 * 24 * 16, 1e-4),
    ],
)
def test_each_kind_of_mma_is_counted_explained_and_drawn(tmp_path, name, macs, tolerance):
    """If `why` paired the wrong factors, its exact sum would be far from the result."""
    probe = KERNELS[name]()
    probe.inputs = probe.inputs[:1]
    results = np.zeros((128, probe.out_words), np.float32)
    probe.launch(tmp_path)
    launch = gpusim.load(tmp_path / "probe.ptx")["probe"][1, 128, 0, probe.shared_bytes].bind(probe.inputs, results)
    assert gpusim.profile(launch).totals["mma_operations"] == 4 * 2 * macs
    explanation = gpusim.why(launch, "results[77, 3]", depth=3)
    assert "inputs[" in str(explanation)
    if tolerance:
        assert 0 < max(map(abs, explanation.errors)) < tolerance
    [atom] = page_of(gpusim.trace(launch, warp=1)._cursor)["atoms"]
    assert atom["m"] * atom["n"] * atom["k"] == macs
