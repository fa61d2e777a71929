"""When the native path is taken, and what a user sees of it."""

import _thread
import gc
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import gpusim
from gpusim import cuda, native
from gpusim.runtime import context, pace
from gpusim.runtime.launch import job_of
from tests.helpers import normal, same_bits
from tests.native.both_paths import forced, native_launches


def add_all(x, y):
    for i in range(x.size):
        y[i] += x[i]


def test_one_thread_adds_a_million_numbers():
    kernel, x, y = cuda.jit(add_all), normal(0, 2**20), normal(1, 2**20)
    expected = x + y
    kernel[1, 1](x, y)
    assert same_bits(y, expected)
    assert native_launches(kernel[1, 1].bind(x, y)) == 1


def test_a_lesson_does_not_load_llvm():
    code = "import sys, gpusim.cli; gpusim.cli.main(['run', 'hgemv_k32_f16']); assert 'llvmlite' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_the_option_and_an_observer_each_turn_it_off():
    launch = cuda.jit(add_all)[1, 1].bind(np.ones(3), np.ones(3))
    for other in (gpusim.options(native=False), gpusim.observe(gpusim.Observer())):
        with forced(), other:
            launch.run()
    assert native_launches(launch) == 0


@pytest.mark.parametrize(("is_installed", "words"), [(False, "gpusim[fast]"), (True, "an access may race at")])
def test_a_slow_kernel_says_once_what_would_help(is_installed, words, monkeypatch, capsys):
    monkeypatch.setattr(native, "is_installed", lambda: is_installed)
    monkeypatch.setattr(native, "is_available", lambda: is_installed)
    monkeypatch.setattr(pace, "SLOW_WITHOUT_EXTRA", 0)
    monkeypatch.setattr(pace, "SLOW_DESPITE_EXTRA", 0)
    launch = cuda.jit(add_all)[1, 2].bind(np.ones(40), np.ones(40))
    with forced(), gpusim.options(check=False):
        launch.run()
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("gpusim: `add_all` is slow to simulate") and words in line


def test_a_kernel_that_keeps_raising_doubts_is_tried_ever_more_rarely(doubts):
    launch = cuda.jit(add_all)[1, 2].bind(np.ones(1), np.ones(1))
    pace.history_of(job_of(launch).program).is_hot = True
    for _ in range(20):
        gpusim.check(launch)
    assert len(doubts) == 5


def test_ctrl_c_stops_an_endless_loop(ctrl_c_works, never_optimised):
    @cuda.jit
    def kernel(x):
        while x[0] >= 0:
            x[1] += 1

    x = np.array([-1, 0], np.int32)
    with forced():
        kernel[1, 1](x)
        x[0] = 0
        threading.Timer(0.1, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt, match=r"(?s)test_pace.py.*of block 0 had got here"):
            kernel[1, 1](x)
    assert x.tolist() == [0, 0]


def step(before, after, n, weight):
    i = cuda.grid(1)
    if 0 < i < n:
        after[i] = before[i] + weight * before[int(before[0]) + i - 1]


@pytest.fixture
def relaunched(monkeypatch, never_optimised):
    """A kernel and its arrays, once the short way is in use; and a list that grows with each launch that is not."""
    kernel, a, b, attempts = cuda.jit(step), np.arange(100.0), np.zeros(100), []
    new_run = pace.NativePace.new_run
    with forced():
        for _ in range(2):
            kernel[2, 64](a, b, 100, 1.0)
        monkeypatch.setattr(pace.NativePace, "new_run", lambda *args: attempts.append(1) or new_run(*args))
        yield kernel[2, 64], a, b, attempts


def test_a_relaunch_takes_new_data_and_new_numbers(relaunched):
    launcher, a, b, attempts = relaunched
    for weight in (2.0, 3.0):
        a[1:] += 1
        launcher(a, b, 100, weight)
        assert same_bits(b[1:], a[1:] + weight * a[:-1])
    assert attempts == []


def test_a_relaunch_that_faults_leaves_memory_as_it_was(relaunched):
    launcher, a, b, _ = relaunched
    a[0], before = 2, b.copy()
    with pytest.raises(gpusim.KernelError, match=r"before\[100\]"):
        launcher(a, b, 100, 5.0)
    assert same_bits(b, before)


def test_a_relaunch_notices_a_failed_assertion_and_keeps_no_array_alive(never_optimised):
    @cuda.jit
    def kernel(x):
        if x[0] == 4:
            cuda.syncthreads()
        x[1 + cuda.threadIdx.x] += 1
        assert x[0] < 3

    x = np.zeros(33)
    with forced():
        for x[0] in (0, 1, 2):
            kernel[1, 32](x)
        x[0] = 3
        with pytest.raises(gpusim.KernelError, match="assertion"):
            kernel[1, 32](x)
    assert x.tolist() == [3] * 33
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


def test_the_environment_can_turn_it_off(monkeypatch):
    monkeypatch.setenv("GPUSIM_NATIVE", "0")
    code = f"import {context.__name__} as context; assert not context.current().native"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_what_numpy_stored_before_the_switch_does_not_count_as_written(monkeypatch):
    @cuda.jit
    def kernel(total):
        for _ in range(100):
            total[0] += 1

    monkeypatch.setattr(pace.History, "cost_of_compiling", 0.002)
    total = cuda.device_array(1)
    with pytest.warns(gpusim.KernelWarning, match="read before anything is written"):
        kernel[1, 1](total)
    assert pace.history_of(job_of(kernel[1, 1].bind(total)).program).is_hot
