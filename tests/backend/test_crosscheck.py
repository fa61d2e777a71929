"""The cross-check. A stand-in takes the GPU's place here; `tests/gpu` has what a real one gave."""

import json
import random
import zipfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import cuda_backend
import gpusim
import kernels_py
from cuda_backend import driver, twins
from cuda_backend.buffers import allocations_of
from cuda_backend.cases import cases
from gpusim import cuda
from gpusim.nvrtc import compiler
from gpusim.runtime.execution import run_job
from gpusim.runtime.launch import job_of
from tests.gpu.record import recording_of
from tests.helpers import PORTS, normal, pointer_kernels
from tests.kernels.test_ports import edited

CASES = list(cases())
X = normal(0, 64)


def pretend(monkeypatch, capability=(9, 0), model="h100", tamper=lambda buffers: None):
    def run_buffers(launch):
        with gpusim.options(gpu=model):
            written = run_job(job := job_of(launch)).written
        buffers = [written.get(allocation, allocation.data).copy() for allocation in allocations_of(job)]
        tamper(buffers)
        return buffers

    monkeypatch.setattr(driver, "device", lambda: driver.GpuInfo("Stand-in", capability, "13.0"))
    monkeypatch.setattr(driver, "run_buffers", run_buffers)


@cuda.jit
def scale(x, y, factor):
    y[cuda.grid(1)] = x[cuda.grid(1)] * factor


def launch(x=X, factor=3.0, shape=(2, 32)):
    return scale[shape].bind(x, np.zeros(64, np.float32), factor)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.kernel} {case.label}")
def test_port_twin_and_h100_are_equal(case, no_gpu, capsys):
    report = cuda_backend.crosscheck(case.kernel, recording=recording_of(case), **case.arguments)
    assert report.compared == ("port", "twin", "NVIDIA H100 80GB HBM3 (recorded)")
    assert "(recorded)" in capsys.readouterr().out


@pytest.mark.parametrize(
    "case", [case for case in CASES if case.label.endswith("special")], ids=lambda case: case.kernel
)
def test_twins_are_silent(case):
    assert gpusim.check(twins.port_and_twin(case.kernel, **case.arguments)[1]) == []


def test_every_port_has_a_twin():
    assert set(twins.TWINS) == set(PORTS) == set(kernels_py.__all__) - {"gemm_host_f16"}


@pytest.mark.parametrize(("twin", "file"), twins.checked_in().items(), ids=lambda value: getattr(value, "name", ""))
def test_checked_in_ptx_is_current(twin, file, tmp_path, monkeypatch):
    text = file.read_text(encoding="utf-8")
    assert text.startswith(twins.stamp(*twin)), "run `python -m cuda_backend.twins`"
    monkeypatch.setenv("GPUSIM_CACHE_DIR", str(tmp_path))
    if compiler.available() and "cute_gemv" not in (twins.KERNELS / f"{twin[0]}.cu").read_text(encoding="utf-8"):
        assert text == twins.compiled(*twin)


@pytest.mark.skipif(not compiler.available(), reason="needs NVRTC, from the extra `cuda`")
def test_a_debug_build_does_not_change_what_is_compiled_after_it(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSIM_CACHE_DIR", str(tmp_path))
    kernel = gpusim.load(source="__global__ void k(float* x) { x[0] = x[1] + 1; }")["k"]
    gpusim.trace(kernel[1, 1].bind(np.ones(2, np.float32)))
    assert twins.compiled("hopper_gemm", ()) == (twins.KERNELS / "hopper_gemm.ptx").read_text(encoding="utf-8")


def test_a_changed_summation_order_fails_the_cross_check(no_gpu, tmp_path, monkeypatch):
    arrays = PORTS["hgemv_k32_f16"].inputs(m=32)
    assert cuda_backend.crosscheck("hgemv_k32_f16", **arrays).gpu is None
    changed = edited(kernels_py.hgemv_k32_f16, tmp_path, "(16, 8, 4, 2, 1)", "(1, 2, 4, 8, 16)")
    monkeypatch.setattr(kernels_py, "hgemv_k32_f16", changed["hgemv_k32_f16"])
    with pytest.raises(cuda_backend.Mismatch, match=r"(?s)port and twin differ.*of 32 elements.*same order"):
        cuda_backend.crosscheck("hgemv_k32_f16", **arrays)


def test_a_mismatch_gives_count_values_bits_and_ulps(monkeypatch):
    def tamper(buffers):
        buffers[1].view(np.uint32)[[5, 9]] += 2

    pretend(monkeypatch, tamper=tamper)
    with pytest.raises(AssertionError) as caught:
        cuda_backend.assert_matches_gpu(launch(np.ones(64, np.float32)))
    assert str(caught.value).split("\n")[1:3] == [
        "`y`: 2 of 64 elements differ, by at most 2 ulps",
        "  y[5]: simulator 3.0 (0x40400000)  Stand-in 3.0000005 (0x40400002)  2 ulps",
    ]


def atomics(x):
    cuda.atomic.add(x, 0, 1)


def racy(x):
    x[0] = cuda.threadIdx.x


@pytest.mark.parametrize(
    ("function", "capability", "cause"),
    [(atomics, (9, 0), "floating-point atomics"), (racy, (9, 0), "race"), (racy, (10, 0), "not modelled")],
)
def test_a_mismatch_names_its_likely_cause(function, capability, cause, monkeypatch):
    pretend(monkeypatch, capability, tamper=lambda buffers: buffers[0].fill(1))
    with pytest.raises(cuda_backend.Mismatch, match=f"likely cause: .*{cause}"):
        cuda_backend.assert_matches_gpu(cuda.jit(function)[1, 32].bind(np.zeros(1, np.float32)))


def test_the_simulator_takes_the_model_of_the_gpu(monkeypatch):
    pretend(monkeypatch, (8, 9), "rtx4090")
    assert (
        cuda_backend.crosscheck("hgemv_tensor_core_cute", **PORTS["hgemv_tensor_core_cute"].inputs(m=64)).gpu
        == "Stand-in"
    )


@pytest.fixture
def recorded(tmp_path, no_gpu):
    with pytest.MonkeyPatch.context() as patch:
        pretend(patch)
        assert not cuda_backend.assert_matches_gpu(launch(), recording=tmp_path / "new" / "r.gpurec").replayed
    return tmp_path / "new" / "r.gpurec"


def test_a_recording_replays_even_if_the_kernel_moved_and_its_variables_were_renamed(recorded):
    def scale(x, y, factor):
        y[cuda.grid(1)] = x[cuda.grid(1)] * factor

    moved = cuda.jit(scale)[2, 32].bind(X, np.zeros(64, np.float32), 3.0)
    assert cuda_backend.assert_matches_gpu(moved, recording=recorded).replayed
    assert [file.name for file in recorded.parent.iterdir()] == ["r.gpurec"]


@pytest.mark.parametrize(
    ("change", "what"),
    [
        ({"x": X + 1}, "inputs"),
        ({"factor": 2.0}, "inputs"),
        ({"shape": (1, 64)}, "launch shape"),
        ({"factor": 3}, "code"),
    ],
)
def test_a_recording_of_something_else_is_stale(recorded, change, what):
    with pytest.raises(cuda_backend.StaleRecording, match=f"other {what}"):
        cuda_backend.assert_matches_gpu(launch(**change), recording=recorded)


def test_other_code_with_the_same_results_passes_and_says_so(recorded, capsys):
    def scale(x, y, factor):
        i = cuda.blockIdx.x * 32 + cuda.laneid
        y[i] = factor * x[i]

    report = cuda_backend.assert_matches_gpu(
        cuda.jit(scale)[2, 32].bind(X, np.zeros(64, np.float32), 3.0), recording=recorded
    )
    assert (report.replayed, report.other_code) == (True, True)
    assert "recorded from other code, with the same results" in capsys.readouterr().out


def test_other_code_with_other_results_is_stale(recorded):
    def scale(x, y, factor):
        y[cuda.grid(1)] = x[cuda.grid(1)] + factor

    with pytest.raises(cuda_backend.StaleRecording, match="other code, and its results differ"):
        cuda_backend.assert_matches_gpu(
            cuda.jit(scale)[2, 32].bind(X, np.zeros(64, np.float32), 3.0), recording=recorded
        )


@cuda.jit
def copy(target, source):
    target[cuda.grid(1)] = source[cuda.grid(1)]


def pointer_launches(folder):
    """Their arrays are new each time, and so are the addresses in them."""
    kernels, rows = pointer_kernels(folder), [cuda.to_device(np.full(4, n, np.int32)) for n in range(3)]
    table = np.array([row.device_ctypes_pointer.value for row in rows], np.uint64)
    kernels["keep"][1, 1](rows[1][1:])
    yield kernels["fill_kept"][1, 3].bind(None)
    yield kernels["fill_rows"][3, 4].bind(table)
    yield kernels["fill_member"][1, 2].bind(np.array((7, table[2] + 8), "i8,u8")[()])
    yield kernels["store_own_address"][1, 4].bind(cuda.to_device(np.zeros(6, np.uint64))[2:])
    yield kernels["keep"][1, 1].bind(np.zeros(4, np.int32))  # These two never follow the pointers that they are given.
    yield copy[1, 3].bind(np.zeros_like(table), table)
    kernels["keep"][1, 1](whole := np.zeros(8, np.int32))
    yield copy[1, 4].bind(whole[:4], np.ones(4, np.int32))


def test_recordings_do_not_depend_on_where_arrays_lie(no_gpu, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        pretend(patch)
        for n, pointing in enumerate(pointer_launches(tmp_path)):
            cuda_backend.assert_matches_gpu(pointing, recording=tmp_path / f"{n}.gpurec")
    for n, pointing in enumerate(pointer_launches(tmp_path)):
        assert cuda_backend.assert_matches_gpu(pointing, recording=tmp_path / f"{n}.gpurec").replayed


def test_integers_that_resemble_pointers_bring_nothing_into_a_recording():
    other = cuda.to_device(np.zeros(4, np.int32))
    pair = np.array([1, other.device_ctypes_pointer.value >> 32], np.int32)
    assert len(allocations_of(job_of(copy[1, 2].bind(np.zeros_like(pair), pair)))) == 2


def test_what_a_kernel_writes_through_a_pointer_is_compared_too(monkeypatch, tmp_path):
    pretend(monkeypatch, tamper=lambda buffers: buffers[-1].fill(9))
    with pytest.raises(cuda_backend.Mismatch, match="the allocation of p .*4 of 4 elements differ"):
        cuda_backend.assert_matches_gpu(next(pointer_launches(tmp_path)))


def test_with_neither_gpu_nor_recording_nothing_passes(no_gpu, tmp_path):
    with pytest.raises(cuda_backend.NoGpu, match="no recording"):
        cuda_backend.assert_matches_gpu(launch(), recording=tmp_path / "none.gpurec")


def test_a_later_format_asks_for_an_upgrade(recorded):
    with zipfile.ZipFile(recorded, "w") as archive:
        archive.writestr("recording.json", json.dumps({"format": "gpusim recording", "version": 2}))
    with pytest.raises(gpusim.InputError, match="upgrade"):
        cuda_backend.assert_matches_gpu(launch(), recording=recorded)


def test_a_damaged_recording_is_refused_or_still_right(recorded):
    whole, r, outcomes = recorded.read_bytes(), random.Random(0), set()
    for _ in range(300):
        data = bytearray(whole[: r.choice([len(whole), len(whole), r.randrange(1, len(whole))])])
        data[r.randrange(len(data))] ^= 1 << r.randrange(8)
        recorded.write_bytes(data)
        try:
            outcomes.add(cuda_backend.assert_matches_gpu(launch(), recording=recorded).replayed)
        except gpusim.InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_another_file_is_never_overwritten(monkeypatch, tmp_path):
    pretend(monkeypatch)
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(gpusim.InputError, match="left alone"):
        cuda_backend.assert_matches_gpu(launch(), recording=tmp_path / "thesis.txt")
    assert (tmp_path / "thesis.txt").read_text() == "mine"


def test_memory_is_freed_when_a_driver_call_fails(monkeypatch):
    held = []

    def call(name, *args):
        if name == "cuMemAlloc":
            held.append(len(held) + 1)
            return held[-1]
        if name == "cuMemcpyHtoD" and len(held) == 2:
            raise cuda_backend.GpuError(name)
        return 0

    monkeypatch.setattr(driver, "load_module", lambda stack, ptx: 0)
    monkeypatch.setattr(driver, "device", lambda: driver.GpuInfo("Stand-in", (9, 0), "13.0"))
    monkeypatch.setattr(driver, "call", call)
    monkeypatch.setattr(driver, "release", lambda name, handle: held.remove(handle))
    with pytest.raises(cuda_backend.GpuError), ExitStack() as stack:
        driver.stage(stack, launch())
    assert held == []


USERS_TEST = """
import numpy as np, pytest
from gpusim import cuda

@cuda.jit
def fill(x):
    x[cuda.grid(1)] = VALUE

def test_fixture(gpu_check):
    gpu_check(fill[1, 4].bind(np.zeros(4)))

@pytest.mark.gpu
def test_marker():
    pass
"""


def test_the_pytest_plugin_skips_records_replays_and_notices_staleness(pytester, no_gpu):
    pytester.makepyfile(test_mine=USERS_TEST.replace("VALUE", "1"))
    result = pytester.runpytest("-rs")
    result.assert_outcomes(skipped=2)
    assert "no GPU here" in result.stdout.str()
    assert pytester.runpytest("--gpu-record").ret == pytest.ExitCode.USAGE_ERROR
    with pytest.MonkeyPatch.context() as patch:
        pretend(patch)
        pytester.runpytest("--gpu-record").assert_outcomes(passed=2)
    result = pytester.runpytest()
    result.assert_outcomes(passed=1, skipped=1)
    assert "1 checked against recordings of Stand-in" in result.stdout.str()
    pytester.makepyfile(test_mine=USERS_TEST.replace("VALUE", "cuda.gridDim.x"))
    assert "1 of those were recorded from other code" in pytester.runpytest().stdout.str()
    pytester.makepyfile(test_mine=USERS_TEST.replace("VALUE", "2 + 0"))
    pytester.runpytest().assert_outcomes(failed=1, skipped=1)


def test_the_commands_say_when_no_gpu_took_part(no_gpu, cli):
    status, printed = cli("crosscheck hgemv_k16_f16")
    assert (status, "6 NOT checked on a GPU" in printed) == (0, True)
    status, printed = cli("crosscheck", "hgemv_k16_f16", "--recordings", Path(recording_of(CASES[0])).parent)
    assert (status, printed.count("(recorded)")) == (0, 6)
    assert cli("bench")[1].startswith("RECORDED on an NVIDIA H100")


@pytest.mark.gpu
def test_on_a_real_gpu():
    assert np.array_equal(cuda_backend.run(launch())["y"], X * np.float32(3))
    assert cuda_backend.assert_matches_gpu(launch()).gpu


@pytest.mark.gpu
def test_pointers_on_a_real_gpu(tmp_path):
    assert all(cuda_backend.assert_matches_gpu(pointing).gpu for pointing in pointer_launches(tmp_path))
