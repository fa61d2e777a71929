import pytest

from gpusim.cli import main


@pytest.fixture(scope="session")
def course_cache(tmp_path_factory):
    """One for all tests, so that the stand-in for CUDA's runtime is built once."""
    return tmp_path_factory.mktemp("builds")


@pytest.fixture
def learn(tmp_path, course_cache, monkeypatch, capfd):
    """Runs the command in an empty folder, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUSIM_CACHE_DIR", str(course_cache))

    def run(*words):
        status = main(["learn", *map(str, words)])
        return status, "".join(capfd.readouterr())

    return run
