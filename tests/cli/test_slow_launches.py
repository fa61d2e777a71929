"""A long launch says how far it has got, and how long it still needs."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from gpusim import cuda
from gpusim.cli import slow_launches
from gpusim.machine import grid
from gpusim.machine.observer import Observer
from gpusim.runtime.context import observe


@cuda.jit
def fill(out):
    out[cuda.grid(1)] = 1


@pytest.fixture
def launch(monkeypatch):
    """Of 100 blocks, in batches of 10."""
    monkeypatch.setattr(grid, "blocks_per_batch", lambda *_: 10)
    return lambda: fill[100, 32](np.zeros(3200, np.float32))


@pytest.mark.parametrize(
    ("seconds_a_batch", "said"),
    [(15, "`fill` has run 20 of its 100 blocks, and needs about 2 minutes more"), (3, ""), (0, "")],
)
def test_a_forecast_is_given_once_and_only_if_much_is_left(launch, monkeypatch, capsys, seconds_a_batch, said):
    clock = itertools.count(0, seconds_a_batch)
    monkeypatch.setattr(slow_launches, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(slow_launches.SlowLaunches, "_watch", lambda self: None)
    with observe(slow_launches.SlowLaunches()):
        launch()
    printed = capsys.readouterr().err
    assert said in printed and printed.count("gpusim:") == bool(said)


def test_a_launch_that_starts_again_is_timed_again():
    forecast = slow_launches.Forecast()
    for blocks_before, now in ((0, 0), (10, 50), (0, 60), (10, 61)):
        forecast.start(blocks_before, 100, now)
    assert forecast.seconds_left == pytest.approx(9)


@pytest.mark.parametrize("at_block", [0, 30])
def test_ctrl_c_says_how_many_blocks_had_finished(launch, at_block):
    class CtrlC(Observer):
        def on_effect(self, step):
            if step.batch.blocks.start == at_block:
                raise KeyboardInterrupt

    with observe(CtrlC()), pytest.raises(KeyboardInterrupt) as stopped:
        launch()
    finding = stopped.value.args[0]
    assert finding.notes == (("30 of the 100 blocks had finished",) if at_block else ())
    assert ("smaller sizes" in finding.help) == bool(at_block)
