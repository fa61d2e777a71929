import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpusim.cli import main
from gpusim.programs import toolchain

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def needs_nvcc():
    if not toolchain.is_available():
        pytest.skip("whole programs need the extra `cuda` and a C++ compiler")


@pytest.fixture(scope="session")
def build_cache(tmp_path_factory):
    """One for all tests, so that a program whose cases are chosen by an argument is built once."""
    return tmp_path_factory.mktemp("builds")


@pytest.fixture
def environment(build_cache):
    return os.environ | {"GPUSIM_CACHE_DIR": str(build_cache), "PYTHONPATH": str(ROOT)}


@pytest.fixture
def in_process(build_cache, monkeypatch, capfd):
    """Like `command`, but without starting Python again, for the many cases of one program."""
    monkeypatch.setenv("GPUSIM_CACHE_DIR", str(build_cache))
    monkeypatch.chdir(ROOT)

    def run(*words):
        status = main([str(word) for word in words])
        return subprocess.CompletedProcess(words, status, *capfd.readouterr())

    return run


@pytest.fixture
def command(environment):
    """Runs gpusim in a process of its own."""

    def run(*words, cwd=ROOT, input="", **variables):
        return subprocess.run(
            [sys.executable, "-m", "gpusim", *map(str, words)],
            cwd=cwd,
            env=environment | variables,
            input=input,
            capture_output=True,
            text=True,
            check=False,
        )

    return run
