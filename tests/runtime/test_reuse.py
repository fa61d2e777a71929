"""A launch that repeats an earlier one, on identical bytes, takes over its outcome."""

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.runtime import execution, reuse
from tests.helpers import pointer_kernels


@pytest.fixture
def runs(monkeypatch):
    """The names of the kernels that really ran. Every launch counts as slow enough to keep."""
    names, run_job = [], execution.run_job
    monkeypatch.setattr(execution, "run_job", lambda job, *a, **k: names.append(job.name) or run_job(job, *a, **k))
    monkeypatch.setattr(reuse, "LEAST_SECONDS", 0)
    monkeypatch.setattr(reuse, "_COPIED_PER_SECOND", 1e18)
    return names


def scale(x, y, factor):
    if cuda.grid(1) < 32:
        y[cuda.grid(1)] = factor * x[cuda.grid(1)]


def double(x):
    x[cuda.grid(1)] *= 2


def test_a_timing_loop_runs_once(runs):
    kernel, x, y = cuda.jit(scale), cuda.to_device(np.arange(32.0)), cuda.device_array(32)
    for _ in range(5):
        kernel[1, 32](x, y, 3)
    assert (y.copy_to_host().tolist(), runs) == (list(range(0, 96, 3)), ["scale"])


def test_any_difference_makes_it_run(runs):
    kernel, x, y = cuda.jit(scale), np.arange(40.0), np.zeros(40)
    kernel[1, 32](x, y, 3)
    x[31] = 1
    kernel[1, 32](x, y, 3)
    y[39] = 7  # which the kernel neither reads nor writes
    kernel[1, 32](x, y, 3)
    kernel[1, 32](x, y, 4)
    kernel[1, 64](x, y, 4)
    for options in ({"check": False}, {"native": False}, {"gpu": "a100"}):
        with gpusim.options(**options):
            kernel[1, 32](x, y, 4)
    assert (y[31], y[39], len(runs)) == (4, 7, 8)


def test_an_array_that_is_updated_in_place_must_hold_what_it_did_before(runs):
    kernel, x = cuda.jit(double), np.ones(32)
    kernel[1, 32](x)
    x[:] = 1
    kernel[1, 32](x)
    assert (x[0], len(runs)) == (2, 1)
    kernel[1, 32](x)
    assert (x[0], len(runs)) == (4, 2)


def test_it_prints_and_warns_again(runs, capsys):
    @cuda.jit
    def kernel(out):
        out[0] = cuda.threadIdx.x
        print(cuda.threadIdx.x)

    for _ in range(3):
        with pytest.warns(gpusim.KernelWarning, match="race"):
            kernel[1, 2](np.zeros(1))
    assert (capsys.readouterr().out, len(runs)) == ("0\n1\n" * 3, 1)


def test_bytes_that_have_become_defined_make_a_difference(runs):
    kernel, x, y = cuda.jit(scale), cuda.device_array(32), np.zeros(32)
    with pytest.warns(gpusim.KernelWarning, match="undefined"):
        kernel[1, 32](x, y, 3)
    x.copy_to_device(np.zeros(32))
    kernel[1, 32](x, y, 3)
    assert len(runs) == 2


def test_an_observer_sees_every_launch(runs):
    kernel, x = cuda.jit(double), np.zeros(32)
    kernel[1, 32](x)
    with gpusim.observe(gpusim.Observer()):
        kernel[1, 32](x)
    assert len(runs) == 2


def test_the_memory_that_is_kept_is_bounded(runs, monkeypatch):
    monkeypatch.setattr(reuse, "MOST_BYTES", 2000)
    kernel, x, y = cuda.jit(scale), np.ones(32), np.zeros(32)
    for factor in (1, 2, 3, 3, 1):  # Each keeps 768 bytes, so the third displaces the first.
        kernel[1, 32](x, y, factor)
        assert 0 < reuse.kept_bytes() <= 2000
    assert len(runs) == 4


def test_a_loop_may_allocate_its_arrays_anew(runs):
    kernel, results = cuda.jit(scale), []
    for _ in range(5):
        results.append(cuda.device_array(32))
        kernel[1, 32](cuda.to_device(np.arange(32.0)), results[-1], 3)
    assert len(runs) == 1
    assert all(result.copy_to_host().tolist() == list(range(0, 96, 3)) for result in results)


def test_but_not_if_the_kernel_stores_their_addresses(runs, tmp_path):
    kernel, arrays = (
        pointer_kernels(tmp_path)["store_own_address"],
        [cuda.to_device(np.zeros(32, np.int64)) for _ in "abc"],
    )
    for array in arrays:
        kernel[1, 32](array)
    assert len({array.copy_to_host()[0] for array in arrays}) == 3
