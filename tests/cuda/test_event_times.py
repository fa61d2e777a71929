"""Events measure predicted GPU time."""

import gc

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.runtime import launch_times
from gpusim.runtime.device import DEVICE
from gpusim.runtime.schedule import Engine, Schedule, Task


@cuda.jit
def spin(out, trips, addend):
    value = out[cuda.grid(1)]
    for _ in range(trips):
        value = value * value + addend
    out[cuda.grid(1)] = value


@cuda.jit
def gather(x, index, out):
    out[cuda.grid(1)] = x[index[cuda.grid(1)]]


@pytest.fixture(autouse=True)
def new_schedule(monkeypatch):
    cuda.synchronize()
    monkeypatch.setattr(DEVICE, "streams", type(DEVICE.streams)())
    with gpusim.options(check=False):
        yield


@pytest.fixture
def predictions(monkeypatch):
    made, predict_job = [], launch_times.predict_job
    monkeypatch.setattr(launch_times, "predict_job", lambda job, cold: made.append(job.name) or predict_job(job, cold))
    return made


def microseconds(work):
    start, end = cuda.event(), cuda.event()
    cuda.synchronize()
    start.record()
    work()
    end.record()
    end.synchronize()
    return 1000 * start.elapsed_time(end)


def zeros(count=32):
    return cuda.to_device(np.zeros(count, np.float32))


def test_a_timing_loop_measures_the_prediction_and_says_so_once(capsys):
    out = zeros()
    predicted = gpusim.predict(spin[1, 32].bind(out, 2000, 0)).microseconds
    for _ in range(2):
        measured = microseconds(lambda: [spin[1, 32](out, 2000, 0) for _ in range(2)])
        assert 2 * predicted < measured < 2 * predicted + 8
    assert capsys.readouterr().err.count("predicted times on the H100 SXM5, without the host's work") == 1


def test_a_launch_is_predicted_only_after_an_event_and_only_if_its_time_may_be_new(predictions):
    out = zeros()
    gc.collect()
    spin[1, 32](out, 7, 0)
    assert predictions == []
    microseconds(lambda: [spin[1, 32](zeros(), 7, addend) for addend in range(5)])
    assert len(predictions) == 1
    microseconds(lambda: spin[1, 32](out, 9, 0))
    assert len(predictions) == 2


def test_new_indices_in_the_same_array_get_a_new_time():
    count = 2**19
    x, index, out = zeros(count), cuda.to_device(np.arange(count, dtype=np.int32)), zeros(count)
    in_order = microseconds(lambda: gather[count // 256, 256](x, index, out))
    index.copy_to_device(np.random.default_rng(0).permutation(count).astype(np.int32))
    assert microseconds(lambda: gather[count // 256, 256](x, index, out)) > 1.15 * in_order


@pytest.mark.slow
def test_small_kernels_in_different_streams_overlap():
    arrays, streams = [zeros() for _ in range(3)], [cuda.stream() for _ in range(3)]
    apart = microseconds(lambda: [spin[1, 32, stream](out, 5000, 0) for stream, out in zip(streams, arrays)])
    assert apart < 0.7 * microseconds(lambda: [spin[1, 32](out, 5000, 0) for out in arrays])


def test_copies_take_about_what_they_do_on_an_h100():
    """4 MiB, in benchmarks/timing/queues.txt."""
    device, other = zeros(2**20), zeros(2**20)
    pageable, pinned = np.zeros(2**20, np.float32), cuda.pinned_array(2**20, np.float32)
    assert microseconds(lambda: device.copy_to_device(pinned)) == pytest.approx(103, rel=0.25)
    assert microseconds(lambda: device.copy_to_host(pageable)) == pytest.approx(482, rel=0.35)
    assert microseconds(lambda: device.copy_to_device(other)) == pytest.approx(7.6, rel=0.25)
    with cuda.pinned(pageable):
        assert microseconds(lambda: device.copy_to_host(pageable)) == pytest.approx(89, rel=0.25)


def test_a_numpy_argument_is_copied_both_ways(capsys):
    on_host = np.zeros(2**20, np.float32)
    one_copy = microseconds(lambda: cuda.to_device(on_host))
    assert microseconds(lambda: spin[1, 32](on_host, 1, 0)) == pytest.approx(2 * one_copy, rel=0.05)
    assert "includes copying its NumPy arrays" in capsys.readouterr().err


def test_a_fault_between_events_is_still_the_launchs_own():
    with pytest.raises(gpusim.KernelError, match="out"):
        microseconds(lambda: spin[1, 64](zeros(), 1, 0))


@pytest.mark.parametrize(("share", "rounds"), [(1 / 1056, 1), (1 / 8, 1), (1 / 2, 2), (1, 4)])
def test_four_kernels_share_the_sms_as_on_an_h100(share, rounds):
    """The rows "4 streams" of benchmarks/timing/queues.txt took 120, 119, 213 and 412 µs."""
    schedule = Schedule()
    end = max(schedule.run(Task(101.7, {Engine.SMS: 101 * share}), 0) for _ in range(4))
    assert end == pytest.approx({1: 120, 2: 213, 4: 412}[rounds], rel=0.05)


def test_work_that_is_ready_does_not_wait_for_earlier_work_that_is_not():
    schedule, task = Schedule(), Task(100, {Engine.SMS: 100}, host_us=0)
    late, early, squeezed = schedule.run(task, 150), schedule.run(task, 0), schedule.run(task, 0)
    assert [late, early, squeezed] == pytest.approx([250, 100, 300], abs=2)
