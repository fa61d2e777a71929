"""Hints are silent unless asked for, and fail a command only with --strict."""

import json

import numpy as np
import pytest

import gpusim
from gpusim import cuda

SCRIPT = """
import numpy as np
from gpusim import cuda

@cuda.jit
def kernel(x, n):
    if cuda.threadIdx.x < n:
        cuda.syncthreads()
        x[cuda.threadIdx.x] = 1

kernel[1, 64](np.zeros(64), 40)
"""


@cuda.jit
def barrier_for_some(x, n):
    if cuda.grid(1) < n:
        cuda.syncthreads()
        x[cuda.grid(1)] = 1


def test_a_barrier_that_some_threads_skip_is_a_hint():
    barrier_for_some[2, 64](x := np.zeros(128), 100)  # no warning
    launch = barrier_for_some[2, 64].bind(x, 100)
    [hint] = gpusim.check(launch, hints=True)
    assert (gpusim.check(launch), hint.level, hint.is_warning) == ([], "hint", True)
    assert str(hint).startswith("hint[skipped-barrier]: this barrier is skipped by threads 36-63 of block 1")


@pytest.mark.parametrize(("block", "n"), [(64, 128), (64, 64), (50, 100)])
def test_whole_blocks_may_skip_it_and_so_may_lanes_that_were_never_launched(block, n):
    assert gpusim.check(barrier_for_some[2, block].bind(np.zeros(128), n), hints=True) == []


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_hint_fails_only_with_strict(command, cli, tmp_path):
    (tmp_path / "skips.py").write_text(SCRIPT)
    status, printed = cli(f"{command} skips.py")
    assert (status, "hint[skipped-barrier]" in printed, "1 hint" in printed) == (0, True, True)
    assert cli(f"{command} skips.py --strict")[0] == 1
    data = json.loads(cli(f"{command} skips.py --json")[1])
    assert (data["findings"], [hint["level"] for hint in data["hints"]]) == ([], ["hint"])
