import pytest

from gpusim import native
from gpusim.runtime import pace


@pytest.fixture(autouse=True)
def needs_llvmlite():
    if not native.is_available():
        pytest.skip("the native path needs the extra `fast`")


@pytest.fixture
def doubts(monkeypatch):
    """The reason for each launch that native code has given up to NumPy."""
    found, after = [], pace.NativePace.after

    def note(self, doubt):
        found.extend([] if doubt.caution else [str(doubt)])
        return after(self, doubt)

    monkeypatch.setattr(pace.NativePace, "after", note)
    return found


@pytest.fixture(params=["quick", "optimised"])
def tier(request, monkeypatch):
    monkeypatch.setattr("gpusim.native.translation._OPTIMISING_A_LINE", 1e9 if request.param == "quick" else 0)


@pytest.fixture
def never_optimised(monkeypatch):
    monkeypatch.setattr("gpusim.native.translation._OPTIMISING_A_LINE", 1e9)
