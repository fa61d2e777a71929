"""A whole CUDA program as a target: telling it from a lone kernel, building it, and running it."""

from __future__ import annotations

import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from gpusim.cli.output import Terminated
from gpusim.cli.words import Request
from gpusim.diagnostics import InputError
from gpusim.nvrtc.files import PROGRAM_SUFFIXES
from gpusim.programs import builds
from gpusim.runtime import context
from gpusim.runtime.execution import report

_KILLED = 128
"""A shell adds this to the number of the signal that ended a process."""


def say(remark: str) -> None:
    """A program's standard output is its own."""
    print(f"gpusim: {remark}", file=sys.stderr)


def split_sources(names: list[str]) -> tuple[list[str], list[str]]:
    """The source files that define `main`, and the other source files."""
    sources = [name for name in names if Path(name).suffix.lower() in PROGRAM_SUFFIXES]
    mains = [name for name in sources if Path(name).is_file() and builds.defines_main(Path(name))]
    return mains, [name for name in sources if name not in mains]


@dataclass
class ProgramRun:
    sources: list[str]
    """The one with `main` comes first."""
    request: Request
    status: int = 0
    """Once it has ended, its exit status as a shell would give it."""

    def __call__(self) -> None:
        if self.request.arguments:
            raise InputError(
                f"{self.sources[0]} is a whole program, so put its own arguments after --; "
                "or, to launch one kernel without `main`, give --grid and --block"
            )
        from gpusim.programs import serving

        gpu = context.current_gpu()
        with ending_tidily():
            executable = builds.build(self.sources, self._nvcc_options(), gpu, self._building)
            print(executable.warnings, end="", file=sys.stderr)
            for hint in executable.hints:
                report(hint)
            name = f"./{Path(self.sources[0]).stem}"
            invocation = serving.Invocation(executable.path, name, self.request.script_arguments)
            status = serving.run(invocation, gpu, say)
        if status == -signal.SIGINT:
            raise KeyboardInterrupt
        if status < 0 and status != -signal.SIGPIPE:
            cause = "; the system does that when memory runs out" if status == -signal.SIGKILL else ""
            say(f"the program was ended by a signal: {signal.strsignal(-status)}{cause}")
        self.status = status if status >= 0 else _KILLED - status

    @property
    def _macros(self) -> list[str]:
        return [name if value is None else f"{name}={value}" for name, value in self.request.defines.items()]

    def _nvcc_options(self) -> list[str]:
        request = self.request
        if risky := next((macro for macro in self._macros if re.search("[$`]", macro)), None):
            raise InputError(f"nvcc would let a shell expand -D{risky}; put that definition in a header")
        options = ["-D" + macro.replace(",", "\\,") for macro in self._macros]  # nvcc would split one at a comma.
        options += [f"-I{folder}" for folder in request.include_dirs]
        options += ["--use_fast_math"] if request.fast_math else []
        return options if request.fmad else [*options, "--fmad=false"]

    @contextmanager
    def _building(self) -> Iterator[None]:
        from rich.console import Console
        from rich.text import Text

        message = Text(f"Building {Path(self.sources[0]).name} with nvcc")
        with Console(stderr=True).status(message) if sys.stderr.isatty() else nullcontext():
            yield


@contextmanager
def ending_tidily() -> Iterator[None]:
    """Being terminated unwinds the stack, as Ctrl-C does: it says where the program was, and leaves nothing."""
    numbers = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    before = {number: signal.getsignal(number) for number in numbers}
    for number in numbers:
        if before[number] == signal.SIG_DFL:
            signal.signal(number, stop)
    try:
        yield
    except KeyboardInterrupt as interrupt:
        raise Terminated(interrupt, _KILLED + received[0]) if received else interrupt from None
    finally:
        for number in numbers:
            signal.signal(number, before[number])
