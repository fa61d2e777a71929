"""Grading. The judge makes the inputs and launches the learner's kernel itself, so only a kernel can pass."""

from __future__ import annotations

import pdb
import runpy
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

import gpusim
from gpusim.numerics.formats import Array
from gpusim.views.text import decimal


class Failed(Exception):
    """The solution does not pass. Its one argument says why: a sentence, or a `Finding`."""


class _Stepped(Exception):
    """Ends the grading early, once the chosen launch has been stepped through."""


class Judge:
    """What an exercise's `grade(judge)` works with. A requirement that is not met raises `Failed`."""

    def __init__(self, file: Path, seed: int, step_at: int | None = None) -> None:
        self.file = file
        self.random = np.random.RandomState(seed)
        self._step_at = step_at
        self.launches = 0
        """The launches so far, including calls of plain functions."""
        self.met: list[str] = []
        """What has been found right so far."""
        self._names: dict[str, Any] = {}
        self._totals: dict[str, float] = {}

    def grade(self, rules: Path) -> None:
        """Run the learner's file, then the `grade` in `rules`. With `step_at`, stop to step through that launch."""
        with self._learners_code():
            self._names = runpy.run_path(str(self.file.resolve()), run_name="exercise")
        with suppress(_Stepped):
            runpy.run_path(str(rules))["grade"](self)

    def normal(self, shape: int | tuple[int, ...], dtype: Any = np.float32) -> Array:
        """A fresh input."""
        return np.asarray(self.random.standard_normal(shape), dtype)

    def blank(self, shape: int | tuple[int, ...], dtype: Any = np.float32) -> Array:
        """An output full of NaN, so that what is never written shows."""
        return np.full(shape, np.nan, dtype)

    def fail(self, reason: str) -> NoReturn:
        raise Failed(reason)

    def call(self, name: str, *args: Any) -> Any:
        """Call a plain function of the learner's."""
        function = self._defined(name)

        def debug() -> None:
            print("This is Python's own debugger: `n` runs a line, `p NAME` prints a value, and `q` quits.")
            with self._learners_code():
                pdb.Pdb(nosigint=True).runcall(function, *args)

        self._count_launch(debug)
        with self._learners_code():
            return function(*args)

    def launch(self, name: str, grid: Any, block: Any, *args: Any, shared_bytes: int = 0) -> Array:
        """Run a kernel of the learner's, which must have no findings, and return its last array."""
        kernel = self._defined(name)
        if not isinstance(kernel, gpusim.Kernel):
            self.fail(f"`{name}` must be a kernel; put @cuda.jit above it")
        with self._learners_code():
            launch = kernel[grid, block, 0, shared_bytes].bind(*args)
        self._count_launch(lambda: gpusim.step(launch))
        with self._learners_code():
            findings = gpusim.check(launch)
        if findings:
            raise Failed(findings[0])
        self.met.append(f"{name}[{grid}, {block}] has no findings")
        self._totals = gpusim.profile(launch).totals
        with gpusim.options(check=False):
            return list(launch.run().values())[-1]

    def expect(self, name: str, got: Array, wanted: Array, atol: float = 0, rtol: float = 0) -> None:
        """Fail unless `got` is close to `wanted`, and name the first wrong element."""
        wrong = np.argwhere(~np.isclose(got.astype(np.float64), wanted, rtol, atol))
        if len(wrong):
            first = tuple(wrong[0])
            found = "nan (was it ever written?)" if np.isnan(got[first]) else decimal(got[first])
            self.fail(
                f"{name}[{', '.join(map(str, first))}] is {found}, but should be "
                f"{decimal(got.dtype.type(wanted[first]))}. Wrong elements: {len(wrong):,} of {got.size:,}."
            )
        self.met.append(f"{name} is right")

    def at_most(self, counter: str, limit: float | str, hint: str) -> None:
        """A budget for one of the last launch's profile totals: a number, or the name of another total."""
        value = self._totals.get(counter, 0)
        most = self._totals[limit] if isinstance(limit, str) else limit
        self._budget(value <= most, f"{counter} is {value:,g}, and may be at most {most:,g}", hint)

    def at_least(self, counter: str, least: float, hint: str) -> None:
        value = self._totals.get(counter, 0)
        self._budget(value >= least, f"{counter} is {value:,g}, and must be at least {least:,g}", hint)

    def _count_launch(self, step_through: Callable[[], None]) -> None:
        """If this is the launch that the learner asked to step through, do that and end the grading."""
        self.launches += 1
        if self.launches == self._step_at:
            step_through()
            raise _Stepped

    def _budget(self, is_met: bool, statement: str, hint: str) -> None:
        if not is_met:
            self.fail(f"{statement}. {hint}")
        self.met.append(statement)

    def _defined(self, name: str) -> Any:
        if name not in self._names:
            self.fail(f"{self.file} does not define `{name}`; keep the name that the starting file gave it")
        return self._names[name]

    @contextmanager
    def _learners_code(self) -> Iterator[None]:
        """Whatever goes wrong in here is a failure, and is shown with the learner's own lines only."""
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
