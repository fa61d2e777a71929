"""`gpusim.predict` against an H100's times, and against laws that any time must keep."""

import gc
import tracemalloc
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import gpusim
from cuda_backend import timing
from cuda_backend.twins import port_and_twin
from gpusim import cuda
from gpusim.nvrtc import compiler

TIMED = Path(__file__).parents[2] / "benchmarks" / "timing"
GEMV_TIMES = [row for row in timing.recorded()["timings"] if row["kernel"].startswith("hgemv")]


@cuda.jit
def strided_copy(x, y, stride):
    i = cuda.grid(1)
    y[i] = x[i * stride]


@cuda.jit
def chain(x, trips):
    value = x[cuda.grid(1)]
    for _ in range(trips):
        value = value * value + np.float32(0.25)
    x[cuda.grid(1)] = value


@cuda.jit
def count_down(trips, out):
    i = cuda.grid(1)
    left = trips[i]
    while left > 0:
        left = left - 1 - left % 2
    out[i] = left


def copy(count, stride=1):
    return strided_copy[count // 256, 256].bind(
        np.ones(count * stride, np.float32), np.zeros(count, np.float32), stride
    )


def within_a_quarter(microseconds):
    return pytest.approx(microseconds, rel=0.25)


@pytest.mark.parametrize(
    "row",
    [pytest.param(row, marks=[pytest.mark.slow] if row["size"] != "1024 x 128" else []) for row in GEMV_TIMES],
    ids=lambda row: f"{row['kernel']}-{row['size']}",
)
def test_the_gemvs_take_what_they_take_on_an_h100(row):
    m, k = map(int, row["size"].split(" x "))
    a, x = np.ones((m, k), np.float16), np.ones(k, np.float16)
    for launch in port_and_twin(row["kernel"], a, x):
        # `gpusim bench` keeps a large matrix out of L2.
        assert gpusim.predict(launch, cold=a.nbytes > 2**24).microseconds == within_a_quarter(row["microseconds"])


@pytest.mark.slow
@pytest.mark.parametrize(("size", "on_an_h100"), [(512, 9.24), (1024, 13.34), (2048, 43.27), (4096, 283.7)])
def test_the_hopper_gemm_takes_what_it_takes_on_an_h100(size, on_an_h100):
    port, _ = port_and_twin("hopper_gemm", *np.ones((2, size, size), np.float16))
    assert gpusim.predict(port).microseconds == within_a_quarter(on_an_h100)


@pytest.mark.slow
@pytest.mark.skipif(not compiler.available(), reason="needs NVRTC, from the extra `cuda`")
@pytest.mark.parametrize("family", ["transpose 4096", "sgemm 1024"])
def test_a_ladder_is_in_the_order_of_an_h100(family, monkeypatch):
    monkeypatch.syspath_prepend(TIMED)
    launches, score = import_module("launches"), import_module("score")
    results = [
        score.Result(row["kernel"], family, row["microseconds"], gpusim.predict(launches.launch_of(row)).microseconds)
        for row in launches.read(TIMED / "development.json")
        if row["family"] == family
    ]
    assert len(results) >= 3
    assert max(result.factor for result in results) < 1.3
    assert not [line for line in score.summary(results) if "wrong" in line]


@pytest.mark.parametrize(("rows", "on_an_h100"), [(1024, 1.27), (16384, 2.12), (262144, 20.62)])
def test_the_gemv_for_short_rows_takes_what_it_takes_on_an_h100(rows, on_an_h100):
    port, _ = port_and_twin("hgemv_k16_f16", np.ones((rows, 16), np.float16), np.ones(16, np.float16))
    assert gpusim.predict(port).microseconds == within_a_quarter(on_an_h100)


def test_a_large_copy_is_limited_by_dram_and_stays_below_its_peak():
    count = 2**24
    prediction = gpusim.predict(copy(count))
    bytes_per_second = 8 * count / prediction.microseconds * 1e6
    assert prediction.limit == "DRAM bandwidth"
    assert 0.6 * 3.35e12 < bytes_per_second < 3.35e12
    assert sum(prediction.lines.values()) == pytest.approx(1)
    assert "of 65,536 blocks" in prediction.notes[0]


def test_a_wider_stride_takes_longer():
    times = [gpusim.predict(copy(2**19, stride)).microseconds for stride in (1, 4, 8)]
    assert times[0] < times[1] < times[2]


def test_data_that_fits_in_l2_is_slower_when_cold():
    launch = copy(2**21)
    assert gpusim.predict(launch, cold=True).microseconds > 1.1 * gpusim.predict(launch).microseconds


def test_a_cut_loop_is_said_and_counts_every_trip():
    short, long = (gpusim.predict(chain[1, 32].bind(np.zeros(32, np.float32), trips)) for trips in (10**5, 10**7))
    assert long.microseconds == pytest.approx(100 * short.microseconds, rel=0.02)
    assert long.limit == "instruction latency"
    assert any("ran only some trips" in note for note in long.notes)


def test_blocks_whose_work_differs_are_said_to():
    trips = np.repeat(np.random.default_rng(0).integers(1, 60, 4096, np.int32), 32)
    prediction = gpusim.predict(count_down[4096, 32].bind(trips, np.zeros_like(trips)))
    assert "Their work differs" in prediction.notes[0]


def test_predicting_leaves_memory_as_it_was():
    x = cuda.to_device(np.ones(64, np.float32))
    gpusim.predict(chain[2, 32].bind(x, 10**4))
    assert (x.copy_to_host() == 1).all()


def test_a_prediction_does_not_leave_its_arrays_to_the_garbage_collector():
    gpusim.predict(copy(256))
    gc.disable()
    tracemalloc.start()
    try:
        gpusim.predict(copy(2**22))
        assert tracemalloc.get_traced_memory()[0] < 2**22
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_fault_is_raised_and_not_timed():
    with pytest.raises(gpusim.KernelError, match="out-of-bounds"):
        gpusim.predict(strided_copy[1, 32].bind(np.ones(32, np.float32), np.ones(32, np.float32), 2))


def test_another_gpu_says_that_it_was_not_measured(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSIM_CACHE_DIR", str(tmp_path))
    with gpusim.options(gpu="t4"):
        on_a_t4 = gpusim.predict(copy(2**24))
    assert any("was not measured" in note for note in on_a_t4.notes)
    assert 8 * 2**24 / on_a_t4.microseconds * 1e6 < 320e9


def test_a_warp_that_reads_one_element_from_each_of_two_rows_is_not_called_scattered():
    @cuda.jit
    def matmul(a, b, c):
        column, row = cuda.grid(2)
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, column]
        c[row, column] = total

    profile = gpusim.profile(matmul[(32, 32), (16, 16)].bind(*np.ones((3, 512, 512), np.float32)), exact=False)
    assert "Repeated loads" in str(profile)
    assert "Scattered loads" not in str(profile)
