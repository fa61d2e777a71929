"""Stand-ins are applied when their library is imported, and leave nothing behind."""

import importlib.util
import subprocess
import sys
from types import ModuleType

import pytest

import gpusim
from gpusim.standins import table
from gpusim.standins.patches import Patches


@pytest.fixture
def write_library(tmp_path, monkeypatch):
    """Writes the library `toy`, whose stand-in replaces its `first` and `second`."""

    def apply(patches):
        for name in ("first", "second"):
            patches.replace(sys.modules["toy"], name, "patched")

    def write(text):
        (tmp_path / "toy.py").write_text(text)
        importlib.invalidate_caches()

    stand_in = ModuleType("gpusim.standins.toy")
    stand_in.apply = apply
    monkeypatch.setitem(sys.modules, stand_in.__name__, stand_in)
    monkeypatch.setattr(table, "STAND_INS", (table.StandIn("toy", "Toy", tested="2.10.1", oldest="2.9"),))
    monkeypatch.syspath_prepend(tmp_path)
    yield write
    sys.modules.pop("toy", None)


def test_a_library_is_patched_whether_it_is_imported_before_or_inside(write_library):
    write_library("__version__ = '2.10.1+cpu'; first = second = 'own'")
    finders = list(sys.meta_path)
    for _ in ("inside", "before"):
        with gpusim.standins():
            assert importlib.util.find_spec("toy")
            import toy

            with gpusim.standins():
                assert toy.first == "patched"
            assert toy.second == "patched"
        assert (toy.first, toy.second, sys.meta_path) == ("own", "own", finders)
        assert type(toy.__loader__) is type(toy.__spec__.loader) is importlib.machinery.SourceFileLoader


@pytest.mark.parametrize(
    ("text", "reason"),
    [("__version__ = '2.8'; second = 0", "needs 2.9 or later"), ("__version__ = '3.0'", "no attribute 'second'")],
)
def test_a_version_that_does_not_fit_is_named_and_left_alone(write_library, text, reason):
    write_library(f"first = 'own'; {text}")
    with gpusim.standins():
        with pytest.warns(RuntimeWarning, match=f"Toy .* does not fit .*{reason}.*pip install toy==2.10.1"):
            import toy
        assert toy.first == "own"


@pytest.mark.filterwarnings("ignore:Toy")
def test_a_script_that_then_fails_ends_with_the_version_that_fits(write_library, cli, tmp_path):
    write_library("__version__ = '2.8'")
    (tmp_path / "script.py").write_text("import toy\nassert False, 'no driver'")
    assert cli("run", "script.py")[1].endswith("`pip install toy==2.10.1`\n")


def test_a_library_that_is_not_installed_stays_missing(write_library):
    with gpusim.standins(), pytest.raises(ModuleNotFoundError, match="toy"):
        import toy  # noqa: F401


def test_undo_keeps_inherited_and_static_attributes_as_they_were():
    class Base:
        inherited = 1

    class Derived(Base):
        static = staticmethod(len)

    before, patches = dict(vars(Derived)), Patches()
    for name in ("inherited", "static", "static", "new"):
        patches.set(Derived, name, 2)
    patches.undo()
    assert vars(Derived) == before


def test_a_program_that_uses_no_library_imports_none():
    code = """
import sys, gpusim
with gpusim.standins():
    from gpusim.standins.table import STAND_INS
sys.exit(any(s.library in sys.modules or f"gpusim.standins.{s.library}" in sys.modules for s in STAND_INS))
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)
