"""The T4, and drivers of CUDA 12. The driver here is a mock."""

import ctypes
import json
import re
import subprocess
from enum import IntEnum
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from ml_dtypes import bfloat16

import cuda_backend
import gpusim
import kernels_py
from cuda_backend import driver, timing
from gpusim import cuda
from gpusim.analysis.occupancy import block_limits
from gpusim.gpus import GPUS
from gpusim.ptx.targets import needs_of, target_name, version_name
from gpusim.ptx.types import DTYPES
from tests.backend.test_crosscheck import pretend
from tests.cuda.test_assembler import PTXAS
from tests.gpu.forms import operand_types
from tests.helpers import PORTS

needs_ptxas = pytest.mark.skipif(PTXAS is None, reason="needs NVIDIA's assembler, ptxas")
Status = IntEnum(
    "Status", "OK CUDA_ERROR_INVALID_PTX CUDA_ERROR_UNSUPPORTED_PTX_VERSION CUDA_ERROR_OUT_OF_MEMORY", start=0
)


class Names:
    def __getattr__(self, name):
        return name


class MockDriver:
    """A T4 under CUDA 12.4. Its kernels do nothing, so the tests' kernels leave their arrays as they are."""

    CUdevice_attribute = CUjit_option = CUfunction_attribute = Names()

    def __init__(self):
        self.capability, self.failures, self.loaded, self.memory = (7, 5), {}, [], []

    def __getattr__(self, name):
        return lambda *args: (self.failures.get(name, Status.OK), self.answer(name, *args))

    def answer(self, name, *args):
        match name:
            case "cuDeviceGetAttribute":
                return self.capability[args[0].endswith("MINOR")]
            case "cuModuleLoadDataEx":
                self.loaded.append(args[0].decode())
            case "cuMemAlloc":
                self.memory.append(ctypes.create_string_buffer(args[0]))
                return ctypes.addressof(self.memory[-1])
            case "cuMemcpyHtoD" | "cuMemcpyDtoH":
                ctypes.memmove(*args)
        return {"cuDeviceGetName": b"Tesla T4", "cuDriverGetVersion": 12040, "cuGetErrorString": b"refused"}.get(
            name, 0
        )


@pytest.fixture
def t4(monkeypatch):
    mock = MockDriver()
    monkeypatch.setattr(driver, "api", lambda: mock)
    for name in ("device", "_primary_context"):
        monkeypatch.setattr(driver, name, cache(getattr(driver, name).__wrapped__))
    return mock


@cuda.jit
def square(x):
    x[0] = x[0] * x[0]


def ones(dtype=np.float32, shared_bytes=0):
    return square[1, 1, 0, shared_bytes].bind(np.ones(1, dtype))


def from_nvrtc(folder):
    (folder / "k.ptx").write_text(".version 9.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 x) { ret; }")
    return gpusim.load(folder / "k.ptx")["k"][1, 1].bind(np.ones(1))


def test_a_t4_is_given_ptx_that_it_can_read(t4, tmp_path):
    for launch in (ones(), from_nvrtc(tmp_path)):
        report = cuda_backend.assert_matches_gpu(launch)
        assert (report.gpu, report.replayed) == ("Tesla T4", False)
    assert [re.findall(r"\.(?:version|target) (\S+)", ptx) for ptx in t4.loaded] == [["6.3", "sm_75"], ["8.4", "sm_75"]]


@pytest.mark.parametrize(
    ("launch", "mock", "reason"),
    [
        (lambda _: ones(bfloat16), {}, "has no `mul.*bf16`"),
        (lambda _: ones(shared_bytes=70000), {}, "the T4 allows 65,536"),
        (lambda _: ones(), {"capability": (6, 0)}, "older than the T4"),
        (lambda _: ones(), {"failures": {"cuMemAlloc": Status(3)}}, "OUT_OF_MEMORY"),
        (lambda _: ones(), {"failures": {"cuModuleLoadDataEx": Status(2)}}, "UNSUPPORTED_PTX_VERSION"),
        (from_nvrtc, {"failures": {"cuModuleLoadDataEx": Status(1)}}, "a later GPU or driver"),
    ],
)
def test_a_gpu_that_cannot_run_a_launch_says_why_and_the_recording_is_used(t4, tmp_path, launch, mock, reason):
    vars(t4).update(mock)
    launch, path = launch(tmp_path), tmp_path / "r.gpurec"
    with pytest.raises(cuda_backend.NoGpu, match=f"Tesla T4 here .* cannot run.*{reason}.*no recording"):
        cuda_backend.assert_matches_gpu(launch, recording=path)
    with pytest.MonkeyPatch.context() as patch:
        pretend(patch)
        cuda_backend.assert_matches_gpu(launch, recording=path)
    recorded = path.read_bytes()
    report = cuda_backend.assert_matches_gpu(launch, recording=path)
    assert (report.gpu, report.replayed, path.read_bytes()) == ("Stand-in", True, recorded)
    assert re.search(reason, str(report))


def test_ptx_that_is_refused_though_the_gpu_is_new_enough_is_an_error(t4):
    t4.failures["cuModuleLoadDataEx"] = Status.CUDA_ERROR_INVALID_PTX
    with pytest.raises(cuda_backend.GpuError) as caught:
        cuda_backend.assert_matches_gpu(ones())
    assert not isinstance(caught.value, cuda_backend.NoGpu)


def test_gpu_check_falls_back_on_its_recording(t4, pytester):
    pytester.makepyfile(
        "from tests.backend.test_older_gpus import bfloat16, ones\n"
        "def test_it(gpu_check):\n    assert not gpu_check(ones()).replayed and gpu_check(ones(bfloat16)).gpu"
    )
    pytester.runpytest().assert_outcomes(skipped=1)
    with pytest.MonkeyPatch.context() as patch:
        pretend(patch)
        pytester.runpytest("--gpu-record").assert_outcomes(passed=1)
    result = pytester.runpytest()
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["gpusim: the Tesla T4 here*has no*", "gpusim: 1 checked against*"])


def test_bench_times_what_the_gpu_can_run(t4, cli, monkeypatch):
    def microseconds(launch):
        if "mma" in launch.ptx:
            raise cuda_backend.NoGpu("it needs a later GPU")
        return 1.5

    monkeypatch.setattr(timing, "microseconds", microseconds)
    monkeypatch.setattr(timing, "matmul_microseconds", lambda a, b: None)
    status, printed = cli("bench hgemv_k32_f16 hgemv_tensor_core_cute")
    assert (status, "1.50" in printed, "cannot run hgemv_tensor_core_cute" in printed) == (0, True, True)


def test_the_t4_model_names_what_it_lacks():
    with gpusim.options(gpu="t4"):
        kernels_py.hgemv_k32_f16(**PORTS["hgemv_k32_f16"].inputs(m=4))
        with pytest.warns(gpusim.KernelWarning, match=r"(?s)T4 \(sm_75\) has no `mma.*m16n8k16.*--gpu a100"):
            kernels_py.hgemv_batched_mma(**PORTS["hgemv_batched_mma"].inputs(**PORTS["hgemv_batched_mma"].step_sizes))


@cuda.jit
def extremes(a, b, out):
    i = cuda.grid(1)
    out[0, i], out[1, i] = min(a[i], b[i]), max(a[i], b[i])
    out[2, i], out[3, i] = np.minimum(a[i], b[i]), np.maximum(a[i], b[i])


def extremes_launch(dtype):
    edges = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, np.finfo(dtype).smallest_subnormal], dtype)
    return extremes[1, 64].bind(edges.repeat(8), np.tile(edges, 8), np.zeros((4, 64), dtype))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_minima_and_maxima_run_on_a_t4(dtype):
    with gpusim.options(gpu="t4"):
        a, b, out = extremes_launch(dtype).run().values()
    np.testing.assert_array_equal(out, [f(a, b) for f in (np.fmin, np.fmax, np.minimum, np.maximum)])


def test_a_t4_reserves_no_shared_memory():
    assert [block_limits(GPUS["t4"], 1, 32, size)["shared memory"] for size in (32768, 32769, 65536)] == [2, 1, 1]


def assemble(ptx, folder):
    (folder / "k.ptx").write_text(ptx)
    command = [PTXAS, "-O0", f"-arch={ptx.split()[3]}", "k.ptx", "-o", "k.cubin"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr


@needs_ptxas
def test_many_arguments_take_a_later_version(tmp_path):
    @cuda.jit
    def last(x, numbers):
        x[0] = numbers[-1]

    ptx = last[1, 1].bind(np.zeros(1), tuple(map(np.float64, range(600)))).ptx
    assert (ptx.split()[1], assemble(ptx, tmp_path)) == ("8.1", "")


@needs_ptxas
def test_what_each_instruction_needs_is_what_the_assembler_asks_for(tmp_path):
    """Given the oldest header, it names the target and the version that each line lacks."""
    spellings = list(json.loads(Path(__file__).parents[1].joinpath("gpu", "digests.json").read_text())["forms"])
    lines = [
        ".version 6.3 .target sm_75 .address_size 64 "
        ".entry k() { .reg .pred p; .reg .b16 r2; .reg .b32 r4; .reg .b64 r8;"
    ]
    for spelling in spellings:
        operands = ["p" if t == "pred" else f"r{max(2, DTYPES[t].itemsize)}" for t in operand_types(spelling)]
        operands[-1] = "1" if spelling.startswith("lop3") else operands[-1]
        lines.append(f"{spelling} {', '.join(operands)};")
    errors = assemble("\n".join([*lines, "}"]), tmp_path)
    asked = {spelling: SimpleNamespace(target="sm_75", version="6.3") for spelling in spellings}
    for line, target, version in re.findall(r"line (\d+).*?(?:(sm_\d+)|version (\d\.\d))", errors):
        least = asked[spellings[int(line) - 2]]
        least.target, least.version = max(least.target, target), max(least.version, version)
    for spelling, least in asked.items():
        needs = needs_of(spelling)
        # The assembler names sm_90 for fp8, which sm_89 has too from PTX 8.1 on.
        assert target_name(needs.capability).replace("sm_89", "sm_90") == least.target, spelling
        assert version_name(needs.version) >= least.version, spelling
