"""A learner's file, in Python or CUDA C++. Whatever goes wrong in it becomes `Failed`."""

from __future__ import annotations

import runpy
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import gpusim
from gpusim.cli.course import CPP
from gpusim.cli.targets import resolve_one
from gpusim.diagnostics import Finding
from gpusim.machine.job import Job
from gpusim.nvrtc import compiler
from gpusim.runtime import context
from gpusim.runtime.checking import Collector


class Failed(Exception):
    """The solution does not pass. Its arguments say why: a sentence, or findings."""

    @property
    def findings(self) -> list[Finding]:
        return [reason for reason in self.args if isinstance(reason, Finding)]


def _mistakes(found: Collector) -> list[Finding]:
    """The findings, after any CUDA calls that failed. Such a call may be only a hint, but can cause the rest."""
    failed_calls = [hint for hint in found.hints if hint.kind.startswith(("failed-", "copy-"))]
    return [*failed_calls, *found.findings]


class Answer:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.is_cpp = file.suffix.lower() == CPP

    @contextmanager
    def running(self) -> Iterator[None]:
        """An error in here is a failure, and is shown with the learner's own lines only."""
        try:
            yield
        except (gpusim.CompileError, gpusim.KernelError) as error:
            raise Failed(error.finding) from None
        except BrokenPipeError:
            raise
        except (Exception, SystemExit) as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(self.file.resolve())]
            last = [str(error)] if isinstance(error, gpusim.Error) else traceback.format_exception_only(error)
            details = "".join([*traceback.format_list(frames[-10:]), *last]).rstrip()
            raise Failed(f"{self.file} stopped with an error\n{details}") from None

    @cached_property
    def _names(self) -> Any:
        if self.is_cpp:
            compiler.require()  # Its absence is no failure of the learner's.
        with self.running():
            if self.is_cpp:
                return gpusim.load(self.file)
            return runpy.run_path(str(self.file.resolve()), run_name="exercise")

    def defined(self, name: str) -> Any:
        if name not in list(self._names):
            raise Failed(f"{self.file} does not define `{name}`; keep the name that the starting file gave it")
        with self.running():
            return self._names[name]

    @contextmanager
    def launching(self, on_launch: Callable[[Job], None]) -> Iterator[None]:
        """Run the learner's host code in this block. Its launches must have no findings."""
        found = Collector()
        listeners = (on_launch, found.run_debug_build)
        checked = context.changed(collector=found, check=True, warn=False, debugger=None, listeners=listeners)
        try:
            with checked, self.running(), suppress(gpusim.KernelError):
                yield
        except Failed:
            if not _mistakes(found):  # Otherwise one of them is the likelier cause.
                raise
        if mistakes := _mistakes(found):
            raise Failed(*mistakes)

    def run_program(self, arguments: Sequence[str], on_launch: Callable[[Job], None]) -> str:
        """Run the whole file, host code included, and return what it prints."""
        if self.is_cpp:
            self._require_main()
        target = resolve_one([str(self.file.resolve()), "--", *arguments])
        # A real file, since a program in C++ is another process.
        with TemporaryFile("w+", encoding="utf-8", errors="replace") as printed:
            with redirect_stdout(printed), self.launching(on_launch):
                target.host()
            printed.seek(0)
            text = printed.read()
        if target.status:
            raise Failed(f"{self.file} ended with exit status {target.status}\n{text}".rstrip())
        return text

    def _require_main(self) -> None:
        from gpusim.programs import builds, toolchain

        # These raise if a compiler is missing, which is no failure of the learner's.
        toolchain.toolkit()
        toolchain.host_compiler()
        if not builds.defines_main(self.file):
            raise Failed(f"{self.file} does not define `main`; this exercise is a whole program")
