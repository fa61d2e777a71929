"""Runs ordinary Python at compile time, and decides whether a failure there is the kernel's fault or gpusim's."""

from collections.abc import Callable
from types import TracebackType
from typing import Any

from gpusim.cuda.compiler.builder import CompileAgain
from gpusim.cuda.compiler.types import Problem
from gpusim.diagnostics import InputError


def on_host(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """Call `function` now. An exception becomes a compile error, unless it arose in gpusim's code: that is our bug."""
    try:
        return function(*args, **keywords)
    except Exception as error:
        frames_below = error.__traceback__.tb_next if error.__traceback__ else None
        if isinstance(error, InputError | CompileAgain) or _has_language_frame(frames_below):
            raise
        help = "this part is worked out when the kernel is compiled; check its names and arguments"
        raise Problem(f"{type(error).__name__}: {error}", help) from None


def _has_language_frame(traceback: TracebackType | None) -> bool:
    while traceback and not is_language_module(traceback.tb_frame.f_globals.get("__name__")):
        traceback = traceback.tb_next
    return traceback is not None


def is_language_module(module: str | None) -> bool:
    """Whether a module is part of the kernel language, that is, of `gpusim.cuda`."""
    return f"{module}.".startswith("gpusim.cuda.")
