"""Settings that hold inside a `with` block. Each thread has its own."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from gpusim.gpus import GPUS, Gpu, find_gpu
from gpusim.machine.job import Job
from gpusim.machine.observer import Observer

if TYPE_CHECKING:
    from gpusim.runtime.checking import Collector
    from gpusim.runtime.outcome import Outcome

_O = TypeVar("_O", bound=Observer)


class Context(NamedTuple):
    """How launches are run, and who hears of them."""

    gpu: Gpu | None = None
    check: bool = True
    unchecked_as: str = "the launches that ran with the checks off"
    """What a verdict calls the launches that are made while `check` is false."""
    native: bool = os.environ.get("GPUSIM_NATIVE") != "0"
    forces_native: bool = os.environ.get("GPUSIM_NATIVE") == "always"
    """Compile even where that does not pay, as tests do."""
    reuses: bool = True
    """Whether a launch that repeats an earlier one may take over its outcome."""
    warn: bool = True
    """Whether a hazard becomes a `KernelWarning`."""
    observers: tuple[Observer, ...] = ()
    listeners: tuple[Callable[[Job], None], ...] = ()
    """Called before each launch. To keep the job, make a `Launch` of it there and then."""
    skips: Callable[[Job], bool] | None = None
    """Says, after the listeners, that a launch is not to run. `gpusim profile` skips a script's large ones."""
    on_outcome: Callable[[Job, Outcome], None] | None = None
    """Called after each launch."""
    collector: Collector | None = None
    output: Callable[[str], object] | None = None
    """Where kernels print; by default, to standard output."""
    debugger: str | None = "gpusim.views.api:stop_at_breakpoint"
    """What a kernel's `breakpoint()` calls. As with Python's own PYTHONBREAKPOINT, it is imported only then."""


_context: ContextVar[Context] = ContextVar("gpusim")
_defaults = [Context()]
"""The last of these holds for a thread that has changed nothing."""


def current() -> Context:
    return _context.get(_defaults[-1])


@contextmanager
def shared_with_new_threads() -> Iterator[None]:
    """A command's settings must hold whichever of a script's threads makes a launch."""
    _defaults.append(current())
    try:
        yield
    finally:
        _defaults.pop()


def current_gpu() -> Gpu:
    return current().gpu or GPUS["h100"]


@contextmanager
def changed(**settings: Any) -> Iterator[None]:
    token = _context.set(current()._replace(**settings))
    try:
        yield
    finally:
        _context.reset(token)


@contextmanager
def options(*, gpu: str | None = None, check: bool | None = None, native: bool | None = None) -> Iterator[None]:
    """Choose the GPU ("h100" by default), or turn off the hazard checks or the native path. Faults are still raised."""
    given = {"gpu": None if gpu is None else find_gpu(gpu), "check": check, "native": native}
    with changed(**{name: value for name, value in given.items() if value is not None}):
        yield


@contextmanager
def observe(observer: _O) -> Iterator[_O]:
    """Let an observer watch every launch."""
    with changed(observers=(*current().observers, observer)):
        yield observer
