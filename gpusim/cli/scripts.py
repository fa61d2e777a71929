"""Running a user's script or notebook as Python itself would, but with gpusim's settings in all of its threads."""

import functools
import runpy
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gpusim
from gpusim.diagnostics import Error, InputError
from gpusim.runtime import context
from gpusim.runtime.execution import note_unchecked
from gpusim.runtime.launch import LaunchFound
from gpusim.standins.session import standins

_ENGINE = tuple(f"gpusim.{name}" for name in ("analysis", "machine", "native", "nvrtc", "ptx", "timing"))


def run_script(path: Path, arguments: list[str]) -> None:
    saved = sys.argv, list(sys.path)
    sys.argv, sys.path[:0] = [str(path), *arguments], [str(path.resolve().parent)]
    try:
        with standins(), _including_its_threads():
            if path.suffix.lower() == ".ipynb":
                from gpusim.standins.notebooks.files import run_notebook

                run_notebook(path.resolve())
            else:
                runpy.run_path(str(path.resolve()), run_name="__main__")
    except SystemExit as exit:
        raise InputError(f"{path.name} exited with {exit.code!r}") from None
    except (gpusim.KernelError, gpusim.CompileError, BrokenPipeError):
        raise
    except Exception as error:
        if _is_our_fault(error):
            report = "".join(traceback.format_exception(error)).rstrip()
            raise InputError(f"this is a bug in gpusim, not in {path.name}; please report it\n{report}") from None
        failure = _ScriptAssertion if isinstance(error, AssertionError) else InputError
        raise failure(f"{path.name} failed\n{_own_traceback(error)}") from None
    finally:
        sys.argv, sys.path[:] = saved


@contextmanager
def _including_its_threads() -> Iterator[None]:
    """As under Python itself, a script ends when its threads have. A kernel's error in one of them ends the script."""
    before, usual_hook = set(threading.enumerate()), threading.excepthook
    errors: list[BaseException] = []

    def hook(details: threading.ExceptHookArgs) -> None:
        if isinstance(details.exc_value, Error | LaunchFound):
            errors.append(details.exc_value)
        else:
            usual_hook(details)

    threading.excepthook = hook
    try:
        with context.shared_with_new_threads():
            try:
                yield
            except SystemExit as exit:
                if exit.code:
                    raise
            # An idle pool's workers would wait for ever. Python itself tells them to stop, at its exit.
            for thread in set(threading.enumerate()) - before:
                if not thread.daemon and not thread.name.startswith("ThreadPoolExecutor"):
                    thread.join()
    finally:
        threading.excepthook = usual_hook
        if any(name.startswith("multiprocessing.popen_") for name in sys.modules):
            note_unchecked("any launches in the processes that the script started")
    if errors:
        raise errors[0]


class _ScriptAssertion(Error, AssertionError):
    """Counts as a mismatch, not as bad input."""


def _is_our_fault(error: Exception) -> bool:
    """Whether it comes from the engine, which means to raise nothing but gpusim's own errors.

    The stand-ins and arrays are not among those packages: they pass on NumPy's errors, and imitate other libraries'.
    """
    if isinstance(error, Error | MemoryError | OSError | Warning):
        return False
    modules = [str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_tb(error.__traceback__)]
    innermost = next((name for name in reversed(modules) if not name.startswith("numpy")), "")
    return innermost.startswith(_ENGINE) or any("bug in gpusim" in note for note in getattr(error, "__notes__", ()))


def _is_package(name: str) -> bool:
    return Path(str(getattr(sys.modules.get(name), "__file__", ""))).name == "__init__.py"


def _own_traceback(error: Exception) -> str:
    """Only the user's frames."""
    packages = [Path(str(sys.modules[name].__file__)).parent for name in ("gpusim", "triton") if _is_package(name)]
    frames = [
        f
        for f in traceback.extract_tb(error.__traceback__)
        if not any(map(Path(f.filename).is_relative_to, packages))
        and not f.filename.startswith(("<frozen ", functools.__file__))
    ]
    last = [f"{type(error).__name__}: {error}"] if isinstance(error, Error) else traceback.format_exception_only(error)
    return "".join([*traceback.format_list(frames[-20:]), *last]).rstrip()
