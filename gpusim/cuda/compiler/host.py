"""Ordinary Python, run while a kernel is compiled."""

from collections.abc import Callable
from types import TracebackType
from typing import Any

from gpusim.cuda.compiler.types import Problem
from gpusim.diagnostics import InputError


def on_host(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """A failure is the kernel's mistake, unless it happened in the compiler's own code: that stays what it is."""
    try:
        return function(*args, **keywords)
    except Exception as error:
        if isinstance(error, InputError) or _passes_through_us(error.__traceback__ and error.__traceback__.tb_next):
            raise
        help = "this part is worked out when the kernel is compiled; check its names and arguments"
        raise Problem(f"{type(error).__name__}: {error}", help) from None


def _passes_through_us(traceback: TracebackType | None) -> bool:
    while traceback and not is_ours(traceback.tb_frame.f_globals.get("__name__")):
        traceback = traceback.tb_next
    return traceback is not None


def is_ours(module: str | None) -> bool:
    """Whether a module is part of the kernel language."""
    return f"{module}.".startswith("gpusim.cuda.")
