"""The pytest plugin: what it fails, and what it leaves alone."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
KERNELS = """
import numpy as np, pytest, cuda_backend, gpusim
from gpusim import cuda

@cuda.jit
def store(x, stride):
    x[cuda.grid(1) * stride] = cuda.grid(1)

right, racing, faulting = (store[1, 4].bind(np.zeros(4), stride) for stride in (1, 0, 2))
"""


@pytest.mark.parametrize("marker", ["", "@pytest.mark.gpu"])
def test_gpu_check_simulates_before_it_skips(pytester, no_gpu, marker):
    bodies = {
        "race": "gpu_check(racing)",
        "fault": "gpu_check(faulting)",
        "later_race": "gpu_check(right); gpu_check(racing)",
        "later_fault": "gpu_check(right); gpu_check(faulting)",
        "own_mistake": "assert False",
        "right": "assert 'H100' in gpu_check(right).gpu",
        "unchecked": "with gpusim.options(check=False): gpu_check(racing)",
    }
    tests = [f"{marker}\ndef test_{name}(gpu_check):\n    {body}\n" for name, body in bodies.items()]
    pytester.makepyfile(KERNELS + "".join(tests))
    result = pytester.runpytest()
    result.assert_outcomes(failed=5, skipped=2)
    assert "[race]" in result.stdout.str() and "[out-of-bounds]" in result.stdout.str()


def test_the_marker_skips_only_tests_that_use_gpusim(pytester, no_gpu):
    marked = "import pytest\n@pytest.mark.gpu\ndef test_it({}):\n    {}\n"
    pytester.makepyfile(
        kernels=KERNELS,
        test_theirs=marked.format("", "assert False"),
        test_kernel="from kernels import store\n" + marked.format("", "assert False"),
        test_inner_import=marked.format("", "import gpusim; assert False"),
        test_direct=KERNELS + marked.format("gpu_check", "cuda_backend.run(right)"),
    )
    result = pytester.runpytest()
    result.assert_outcomes(failed=1, skipped=3)
    assert "FAILED test_theirs.py" in result.stdout.str()


def test_a_project_may_have_a_cuda_backend_of_its_own(tmp_path):
    plugin = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["entry-points"]["pytest11"]
    (tmp_path / "cuda_backend.py").write_text("MINE = True")
    (tmp_path / "test_it.py").write_text(
        "import sys, pytest, cuda_backend\n"
        "@pytest.mark.gpu\n"
        "def test_mine(): assert cuda_backend.MINE and 'gpusim' not in sys.modules\n"
        "def test_check(gpu_check): pass\n"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", plugin["gpusim"]]
    printed = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    assert "1 passed, 1 error" in printed and "hides gpusim's" in printed
