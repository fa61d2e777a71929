import numpy as np
import pytest

import gpusim
from gpusim import cuda


@cuda.jit
def rotate(x, rounds, syncs):
    grid = cuda.cg.this_grid()
    i = cuda.grid(1)
    for _ in range(rounds):
        value = x[(i + cuda.blockDim.x) % len(x)]
        grid.sync()
        x[i] = value
        if syncs == 2:
            grid.sync()


@pytest.mark.parametrize(("blocks", "threads"), [(1, 1), (3, 40), (40, 1024)])
def test_each_round_sees_the_one_before(blocks, threads):
    x = np.arange(blocks * threads, dtype=np.int32)
    launch = rotate[blocks, threads].bind(x, 2, 2)
    assert gpusim.check(launch) == []
    assert np.array_equal(launch.run()["x"], np.roll(x, -2 * threads))


def test_a_missing_sync_is_a_race():
    [race] = gpusim.check(rotate[3, 32].bind(np.zeros(96, np.int32), 2, 1))
    assert race.kind == "race"


def test_a_block_that_leaves_early_hangs_the_others():
    @cuda.jit
    def kernel():
        if cuda.blockIdx.y == 0:
            cuda.cg.this_grid().sync()

    assert gpusim.check(kernel[(2, 1), (2, 2)].bind()) == []
    [deadlock] = gpusim.check(kernel[(2, 2), (2, 2)].bind())
    assert deadlock.kind == "deadlock"
    assert "waits for every block" in deadlock.notes[-1]


def test_every_block_must_be_resident():
    x = np.zeros(1, np.int32)
    assert rotate[132 * 32, 32].bind(x, 0, 2).grid == (4224, 1, 1)
    with pytest.raises(gpusim.InputError, match="only 4,224 of `rotate` fit"):
        rotate[132 * 32 + 1, 32](x, 0, 2)
