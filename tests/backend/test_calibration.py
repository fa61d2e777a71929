"""`gpusim calibrate`, and the constants of each GPU. The GPU here is a mock."""

import json
import subprocess
from contextlib import ExitStack, nullcontext
from dataclasses import fields

import pytest

from cuda_backend import driver
from cuda_backend.calibration import bench, measurements
from gpusim import InputError
from gpusim.gpus import GPUS
from gpusim.nvrtc import compiler
from gpusim.timing import calibrations
from gpusim.timing.constants import Constants, constants_of
from tests.cuda.test_assembler import PTXAS

NAMES = {field.name for field in fields(Constants)} - {"source"}
HOPPER_ONLY = {"wgmma_latency", "wgmma_flops", "bulk_copy_latency"}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSIM_CACHE_DIR", str(tmp_path / "cache"))


def mock_gpu(monkeypatch, name, capability, sms):
    """It runs at 1,000 MHz. A launch takes 1 µs, a block 2 ns, and a trip 5 cycles (of `stay`, one)."""

    class MockBench(bench.Bench):
        def __init__(self, stack):
            self.stack, self.sms, self.threads_per_sm, self.buffers = stack, sms, 1536, [0, 0]
            self.l2_bytes, self.buffer_bytes, self.cached_bytes = 2**22, 2**27, 2**20

        def has(self, kernel):
            return capability == (9, 0) or not kernel.startswith(("wgmma", "bulk"))

        def microseconds(self, kernel, grid=1, block=32, trips=0, a=0, b=0, launches=4):
            assert kernel in bench.SOURCE.read_text(encoding="utf-8")
            return 1 + grid * 0.002 + trips * (0.001 if kernel == "stay" else 0.005)

    monkeypatch.setattr(bench, "Bench", MockBench)
    monkeypatch.setattr(driver, "device", lambda: driver.GpuInfo(name, capability, "13.0"))
    monkeypatch.setattr(driver, "session", lambda: nullcontext(ExitStack()))
    monkeypatch.setattr(measurements, "made", lambda *args: 0)
    monkeypatch.setattr(measurements, "microseconds_between_events", lambda *args: [1000.0])


def test_every_constant_is_measured_and_then_used(cli, monkeypatch):
    mock_gpu(monkeypatch, "NVIDIA H100 80GB HBM3", (9, 0), 132)
    status, printed = cli("calibrate --json")
    assert (status, json.loads(printed)["constants"].keys()) == (0, NAMES)
    found = constants_of(GPUS["h100"])
    assert (found.megahertz, found.f32_latency, found.dispatch_ns) == pytest.approx((1000, 5, 2), rel=1e-3)
    assert found.source == ""


def test_another_card_of_a_generation_stands_for_its_model_and_says_so(cli, monkeypatch):
    mock_gpu(monkeypatch, "NVIDIA GeForce RTX 3060", (8, 6), 28)
    status, printed = cli("calibrate")
    assert status == 0
    assert {row.split()[0] for row in printed.splitlines() if "lacks it" in row} == HOPPER_ONLY
    assert "--gpu rtx4090" in printed
    found = constants_of(GPUS["rtx4090"])
    assert found.sms == 28
    assert "RTX 3060" in found.source
    assert constants_of(GPUS["h100"]) == Constants()


def test_without_a_gpu_it_says_that_predictions_need_none(cli, no_gpu):
    status, printed = cli("calibrate")
    assert status == 2
    assert "predictions work without it" in printed


@pytest.mark.parametrize(
    "text",
    ["", "[]", '{"device": "x"}', '{"device": "x", "constants": 3}']
    + [f'{{"device": "x", "constants": {{"megahertz": {value}}}}}' for value in ("0", "NaN", '"fast"')],
)
def test_a_damaged_calibration_is_refused(text):
    path = calibrations.path_for(GPUS["h100"])
    path.parent.mkdir(parents=True)
    path.write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match="delete it"):
        constants_of(GPUS["h100"])


@pytest.mark.parametrize(
    ("name", "megahertz", "f64_teraflops"),
    [("a100", 1410, 9.7), ("rtx4090", 2520, 1.29), ("rtx5080", 2617, 0.88), ("t4", 1590, 0.254)],
)
def test_scaled_constants_give_the_published_clock_and_f64_rate(name, megahertz, f64_teraflops):
    found = constants_of(GPUS[name])
    assert found.megahertz == pytest.approx(megahertz, rel=0.01)
    flops = found.sms * 4 * 64 / found.f64_cycles * found.megahertz * 1e6
    assert flops == pytest.approx(f64_teraflops * 1e12, rel=0.02)
    assert "scaled by the data sheets" in found.source


def test_the_ramp_runs_from_the_last_hit_to_the_first_miss():
    assert measurements.ends_of_ramp([1.2, 1.0, 1.01, 1.3, 1.7, 1.98, 2.1, 2.0]) == (2, 5)


@pytest.mark.skipif(PTXAS is None or not compiler.available(), reason="needs NVRTC and ptxas")
@pytest.mark.parametrize(
    "name", ["h100", *(pytest.param(name, marks=pytest.mark.slow) for name in GPUS if name != "h100")]
)
def test_the_microbenchmarks_assemble_without_spills(name, tmp_path):
    ptx = bench.compiled(GPUS[name].architecture)
    assert ("wgmma_stream" in ptx) == (name == "h100")
    (tmp_path / "a.ptx").write_text(ptx, encoding="utf-8")
    flags = [f"-arch=sm_{GPUS[name].architecture}", "--warn-on-spills", "--warning-as-error"]
    done = subprocess.run([PTXAS, *flags, "a.ptx"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
