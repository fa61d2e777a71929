import signal

import pytest

from cuda_backend import driver
from gpusim.cli import main

pytest_plugins = ["pytester"]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder. Returns its exit status, and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUSIM_CACHE_DIR", str(tmp_path / "cache"))

    def run(*words):
        status = main(words[0].split() if len(words) == 1 else [str(word) for word in words])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


@pytest.fixture
def ctrl_c_works():
    """A background job starts with SIGINT ignored, and then `_thread.interrupt_main` does nothing."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def no_gpu(monkeypatch):
    def device():
        raise driver.NoGpu("no GPU here")

    monkeypatch.setattr(driver, "device", device)
