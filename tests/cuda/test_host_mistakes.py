"""Mistakes in Python host code. Warnings are errors in these tests, so a twin that runs is silent."""

import pickle
import random

import numpy as np
import pytest

import gpusim
from gpusim import cuda


@cuda.jit
def increment(x):
    if cuda.grid(1) < x.size:
        x[cuda.grid(1)] += 1


@cuda.jit
def fill(x):
    x[cuda.grid(1)] = 5


@cuda.jit
def print_unwritten():
    print(cuda.shared.array(1, np.int32)[0])


def kinds(launch):
    return [finding.kind for finding in gpusim.check(launch)]


def test_a_new_device_array_is_undefined_until_something_writes_it():
    x = cuda.device_array(32, np.float32)
    assert kinds(increment[1, 32].bind(x)) == ["undefined-value"]
    fill[1, 16](x)
    assert (kinds(increment[1, 32].bind(x[:16])), kinds(increment[1, 32].bind(x[:17]))) == ([], ["undefined-value"])
    assert kinds(increment[1, 32].bind(cuda.to_device(x))) == ["undefined-value"]
    assert kinds(increment[1, 32].bind(cuda.to_device(np.ones(4), copy=False))) == ["undefined-value"]


@pytest.mark.parametrize("seed", range(10))
def test_exactly_the_elements_that_the_host_wrote_are_defined(seed):
    choose = random.Random(seed)
    x, written = cuda.device_array((4, 5), np.int16, order=choose.choice("CF")), np.zeros((4, 5), bool)
    for _ in range(3):
        index = choose.choice([choose.randrange(4), (..., choose.randrange(5)), np.s_[::-2, 1:3], ([0, 3], [1, 4])])
        written[index] = True
        if isinstance(index, int):
            x[index].copy_to_device(np.ones(5, np.int16))
        else:
            x[index] = 1
    for row, column in np.ndindex(4, 5):
        assert (kinds(increment[1, 1].bind(x[row, column : column + 1])) == []) == written[row, column]


def test_one_field_of_a_record_can_be_written_alone():
    x = cuda.device_array(4, np.dtype([("a", np.int32), ("b", np.int32)]))
    x["a"] = 1
    assert [kinds(increment[1, 4].bind(x[name])) for name in "ab"] == [[], ["undefined-value"]]


def test_printing_an_unwritten_value_is_reported():
    assert kinds(print_unwritten[1, 1].bind()) == ["undefined-value"]


@pytest.fixture
def copying():
    """A stream that is copying into the first half of a pinned array."""
    stream, device, host = cuda.stream(), cuda.device_array(32, np.float32), cuda.pinned_array(64, np.float32)
    fill[1, 32, stream](device)
    device.copy_to_host(host[:32], stream=stream)
    yield stream, device, host
    cuda.synchronize()


@pytest.mark.parametrize("use", [np.sum, str, list, lambda h: h[3], lambda h: h.max(), lambda h: h + 1, np.copy])
def test_reading_a_pinned_array_before_its_copy_is_done(copying, use):
    with pytest.warns(gpusim.KernelWarning, match="missing-sync") as caught:
        use(copying[2])
    assert {place.file for place in caught[0].message.finding.places} == {__file__}


def wait_by_event(stream, device):
    event = cuda.event()
    event.record(stream)
    event.synchronize()


@pytest.mark.parametrize(
    "wait",
    [lambda s, d: s.synchronize(), lambda s, d: cuda.synchronize(), lambda s, d: d.copy_to_host(), wait_by_event],
)
def test_each_way_of_waiting_will_do(copying, wait):
    stream, device, host = copying
    wait(stream, device)
    assert host.sum() == 160


def test_waiting_for_another_stream_will_not(copying):
    cuda.stream().synchronize()
    with pytest.warns(gpusim.KernelWarning, match="missing-sync"):
        copying[2].sum()


def test_the_rest_of_the_array_and_its_shape_may_be_used(copying):
    host = copying[2]
    host[32:] = 1
    assert (host[40], host[32:].sum(), np.zeros_like(host).shape, len(host)) == (1, 32, (64,), 64)


def test_an_array_that_is_being_copied_from_may_be_read_but_not_written():
    stream, host = cuda.stream(), cuda.pinned_array(4)
    cuda.to_device(host, stream=stream)
    assert host.sum() == 0
    with pytest.warns(gpusim.KernelWarning, match="the host writes"):
        host += 1


def test_a_pinned_array_is_otherwise_a_numpy_array():
    host = cuda.pinned_array((2, 2), np.int32)
    host += 1
    assert repr(host) == repr(np.ones((2, 2), np.int32))
    assert {type(host @ host), type(host.copy()), type(pickle.loads(pickle.dumps(host)))} == {np.ndarray}
