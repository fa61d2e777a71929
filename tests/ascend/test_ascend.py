import numpy as np
import pytest

import gpusim
from gpusim.ascend import Cube, fractal_layout, gemv
from tests.helpers import normal


@pytest.mark.parametrize(("name", "order"), [("ZZ", (0, 2, 1, 3)), ("NZ", (2, 0, 1, 3)), ("ZN", (0, 2, 3, 1))])
def test_layouts_are_a_reshape_and_a_transpose(name, order):
    matrix = np.arange(32 * 48).reshape(32, 48)
    stored = matrix.reshape(2, 16, 3, 16).transpose(order).ravel()
    assert np.array_equal(stored[fractal_layout(name, 32, 48)(*np.indices(matrix.shape))], matrix)


@pytest.mark.parametrize("mode", [True, False])
@pytest.mark.parametrize(("k", "n"), [(256, 32), (1, 1), (300, 50), (4096, 256), (20, 2100)])
def test_results_agree_with_numpy(k, n, mode):
    a, b = normal(0, (1, k), np.float16), normal(1, (k, n), np.float16)
    result = gemv(a, b, mode).result
    assert (result.shape, result.dtype) == ((1, n), np.float32)
    assert np.abs(result - a.astype(np.float64) @ b).max() < 1e-3


def test_the_documented_figures_come_from_the_copies():
    a, b = np.ones(256, np.float16), np.ones((256, 50), np.float16)
    assert [gemv(a, b[:, :32], mode).fractals("L0A") for mode in (True, False)] == [1, 16]
    assert (gemv(a, b).fractals("L0C"), gemv(a, b).l0c_useful_fraction) == (4, 200 / 4096)


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda cube: cube.copy_in("A", np.ones(4, np.float16), 16), "L1 address 16 is misaligned"),
        (lambda cube: cube.load_a(0, 256, 1, 16), "L0A address 256 is misaligned"),
        (lambda cube: cube.load_b(0, 0, 256, 256), "do not fit L0B"),
        (lambda cube: cube.copy_in("B", np.ones((4096, 256), np.float16), 0), "do not fit L1"),
        (lambda cube: cube.mmad(512, 0, 0, 1, 16, 16), "L0C address 512"),
        (lambda cube: cube.mmad(0, 0, 0, 1, 256, 4096), "4095"),
    ],
)
def test_misuse_is_refused_by_name(action, words):
    with pytest.raises(gpusim.InputError, match=words):
        action(Cube())
