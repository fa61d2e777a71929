"""`gpusim.standins()`: each stand-in is applied when its library is imported, and undone at the end of the block."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from types import ModuleType

from gpusim.standins import table
from gpusim.standins.import_hooks import InsteadOfImport, first_on_meta_path
from gpusim.standins.patches import Patches


class _Session:
    """Patches hold for the whole process, so blocks that nest or overlap share one set."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._open_blocks = 0
        self._patches = Patches()
        self.incompatibilities: list[str] = []

    def open(self) -> None:
        with self._lock:
            self._open_blocks += 1
            if self._open_blocks == 1:
                for stand_in in table.STAND_INS:
                    _watch_for(stand_in, self._patches)

    def close(self) -> None:
        with self._lock:
            self._open_blocks -= 1
            if self._open_blocks == 0:
                self._patches.undo()
                self.incompatibilities.clear()


_SESSION = _Session()


@contextmanager
def standins() -> Iterator[None]:
    """Inside this block, GPU code written for Numba, Triton, PyTorch or CuPy runs on the simulator.

    Afterwards each library is as it was.
    """
    try:
        _SESSION.open()
        yield
    except Exception as error:
        for message in _SESSION.incompatibilities:  # The library's own error may say only that there is no GPU.
            error.add_note(message)
        raise
    finally:
        _SESSION.close()


def _watch_for(stand_in: table.StandIn, patches: Patches) -> None:
    if stand_in.replaces:
        patches.hide_package(stand_in.library)
        patches.enter(first_on_meta_path(InsteadOfImport(stand_in.library, lambda: _apply_of(stand_in)(patches))))
    else:
        patches.when_imported(stand_in.library, partial(_patch, stand_in, patches))


def _apply_of(stand_in: table.StandIn) -> Callable[[Patches], None]:
    apply: Callable[[Patches], None] = import_module(f"gpusim.standins.{stand_in.library}").apply
    return apply


def _patch(stand_in: table.StandIn, patches: Patches, library: ModuleType) -> None:
    """Apply a stand-in. An incompatible version gets only a warning, since the program may use it on the CPU alone."""
    version = getattr(library, "__version__", None)
    if version is None:  # A folder or file of the user's own has the library's name.
        return
    if stand_in.is_too_old(version):
        _warn(stand_in.misfit(version, f"it needs {stand_in.oldest} or later"))
        return
    own_patches = Patches()
    patches.on_undo(own_patches.undo)
    try:
        _apply_of(stand_in)(own_patches)
    except (AttributeError, ImportError, TypeError) as error:
        own_patches.undo()
        _warn(stand_in.misfit(version, str(error)))


def _warn(message: str) -> None:
    _SESSION.incompatibilities.append(message)
    warnings.warn(message, RuntimeWarning, stacklevel=1)
