"""Settings that hold inside a `with` block. Each thread has its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from gpusim.diagnostics import InputError
from gpusim.gpus import Gpu, find_gpu
from gpusim.machine.observer import Observer

if TYPE_CHECKING:
    from gpusim.runtime.launch import Launch

_O = TypeVar("_O", bound=Observer)


@dataclass(frozen=True)
class Context:
    gpu: Gpu | None = None
    check: bool = True
    listeners: tuple[Callable[[Launch], None], ...] = ()
    observers: tuple[Observer, ...] = ()


_DEFAULT = Context()
_context: ContextVar[Context] = ContextVar("gpusim", default=_DEFAULT)
current = _context.get


@contextmanager
def changed(**settings: Any) -> Iterator[None]:
    token = _context.set(replace(current(), **settings))
    try:
        yield
    finally:
        _context.reset(token)


@contextmanager
def options(*, gpu: str | None = None, check: bool | None = None) -> Iterator[None]:
    """Choose the GPU ("h100" by default), or turn off the hazard checks. Faults are always raised."""
    with changed(
        gpu=current().gpu if gpu is None else find_gpu(gpu), check=current().check if check is None else check
    ):
        yield


@contextmanager
def capture() -> Iterator[list[Launch]]:
    """Collect the launches that any code makes. They still run."""
    launches: list[Launch] = []
    with changed(listeners=(*current().listeners, launches.append)):
        yield launches


@contextmanager
def observe(observer: _O) -> Iterator[_O]:
    """Let an observer watch every launch."""
    with changed(observers=(*current().observers, observer)):
        yield observer


class _Found(BaseException):
    """Ends the host code early. It is no Exception, so that the host code does not catch it."""


def first_launch(host: Callable[[], object], wanted: Callable[[Launch], bool] = lambda _: True) -> Launch:
    """Run host code up to the first launch that is wanted, and return that launch without running it."""

    def listen(launch: Launch) -> None:
        if wanted(launch):
            raise _Found(launch)

    try:
        with changed(listeners=(listen,), check=False):
            host()
    except _Found as found:
        launch: Launch = found.args[0]
        return launch
    raise InputError("no such kernel was launched; check the kernel's name or number, and that no array is empty")
