"""`pytest --gpusim`, on a suite that knows nothing of gpusim."""

import pytest

SUITE = """
import numpy as np
import pytest
from numba import cuda

@cuda.jit
def mark(x, stride):
    x[cuda.threadIdx.x * stride] = cuda.threadIdx.x

@pytest.mark.gpu
@pytest.mark.parametrize("stride", [1, 0, 2], ids=["right", "race", "overrun"])
def test_mark(stride):
    mark[1, 4](np.zeros(4), stride)
"""


@pytest.mark.slow
def test_kernels_run_and_a_hazard_fails_its_test_unless_the_project_accepts_it(pytester):
    pytester.makeconftest("from numba import cuda\nassert cuda.is_available()")
    pytester.makepyfile(SUITE)
    result = pytester.runpytest_subprocess("--gpusim", timeout=300)
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["gpusim: GPU code runs on*", "*warning[[]race[]]*", "*error[[]out-of-bounds[]]*"])

    pytester.makeini("[pytest]\nfilterwarnings = ignore::gpusim.KernelWarning")
    pytester.runpytest_subprocess("--gpusim", timeout=300).assert_outcomes(passed=2, failed=1)
