"""Grading. The judge makes the inputs and launches the learner's kernel itself, so only a kernel can pass."""

from __future__ import annotations

import pdb
import runpy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

import gpusim
from gpusim.analysis.outputs import Element, History
from gpusim.analysis.recording import MAX_EVENTS
from gpusim.cli.course_answer import Answer, Failed
from gpusim.diagnostics import InputError, did_you_mean
from gpusim.machine.job import Job
from gpusim.machine.observer import Observer, Step
from gpusim.numerics.formats import Array
from gpusim.runtime.execution import run_job
from gpusim.runtime.launch import Launch, job_of
from gpusim.runtime.profiling import Profiled, profile_job
from gpusim.views.advice import advice, duration
from gpusim.views.text import decimal

_TIME = "microseconds"


class _Stopped(BaseException):
    """Ends the grading early, once the launch to step through has been judged."""


class _StepLimit(Observer):
    """Stops a launch that is longer than the stepper can record: it may never end."""

    def __init__(self) -> None:
        self._steps = 0

    def on_step(self, step: Step) -> None:
        self._steps += 1
        if self._steps > MAX_EVENTS:
            raise _Stopped


class Judge:
    """What an exercise's `grade(judge)` works with. A requirement that is not met raises `Failed`."""

    def __init__(self, file: Path, seed: int, step_at: int | None = None) -> None:
        self.file = file
        self.random = np.random.RandomState(seed)
        self.launches = 0
        """The launches so far, including calls of plain functions."""
        self.met: list[str] = []
        """What has been found right so far."""
        self.last_launch: Launch | None = None
        self.last_profile: Profiled | None = None
        self.wrong_element = ""
        """Such as "out[3]", if the last launch wrote a wrong value there."""
        self.is_too_slow = False
        """Whether it was a budget of time that failed."""
        self.program_arguments: list[str] | None = None
        """Those of the last run of the whole program, if there was one."""
        self._answer, self._step_at = Answer(file), step_at
        self._output: Array | None = None

    def grade(self, rules: Path) -> None:
        """Run the `grade` in `rules`. With `step_at`, stop after that launch; a plain function opens in a debugger."""
        with gpusim.standins(), suppress(_Stopped):
            runpy.run_path(str(rules))["grade"](self)

    # Inputs

    def normal(self, shape: int | tuple[int, ...], dtype: Any = np.float32) -> Array:
        """A fresh input."""
        return np.asarray(self.random.standard_normal(shape), dtype)

    def blank(self, shape: int | tuple[int, ...], dtype: Any = np.float32) -> Array:
        """An output full of NaN, so that what is never written shows."""
        return np.full(shape, np.nan, dtype)

    # Running the learner's code

    def call(self, name: str, *args: Any) -> Any:
        """Call a plain function of the learner's."""
        function = self._answer.defined(name)
        self._count(None)
        with self._answer.running():
            if self.launches != self._step_at:
                return function(*args)
            print("This is Python's own debugger: `n` runs a line, `p NAME` prints a value, and `q` quits.")
            pdb.Pdb(nosigint=True).runcall(function, *args)
        raise _Stopped

    def launch(
        self, name: str, grid: Any, block: Any, *args: Any, shared_bytes: int = 0, sizes: Sequence[int] = ()
    ) -> Array:
        """Run a kernel of the learner's, which must have no findings, and return its last array.

        A pointer has no shape, so a kernel in C++ gets `sizes` after the other arguments.
        """
        launch = self._bound(name, (grid, block, 0, shared_bytes), args, sizes)
        self._count(launch)
        with self._answer.running(), gpusim.observe(_StepLimit() if self._step_at else Observer()):
            findings = gpusim.check(launch)
        if findings:
            raise Failed(findings[0])
        self.met.append(f"{name}[{grid}, {block}] has no findings")
        self.last_profile = profile_job(job_of(launch), exact=True)
        with gpusim.options(check=False):
            self._output = list(launch.run().values())[-1]
        return self._output

    def predict(
        self, name: str, grid: Any, block: Any, *args: Any, shared_bytes: int = 0, sizes: Sequence[int] = ()
    ) -> None:
        """Profile a launch that may be too large to run, for the budgets that follow. It has no result."""
        launch = self._bound(name, (grid, block, 0, shared_bytes), args, sizes)
        with self._answer.running():
            self.last_profile = profile_job(job_of(launch), exact=False)

    def call_host(self, name: str, *args: Any) -> Array:
        """Call a function of the learner's that launches kernels, such as Triton's. They must have no findings.

        It must return the last array of its last launch.
        """
        function = self._answer.defined(name)
        with self._host_code(name), self._answer.launching(self._count_job):
            result = function(*args)
        with self._answer.running():
            self._output = np.asarray(result.cpu() if hasattr(result, "cpu") else result, order="C")
        return self._output

    def run_program(self, *arguments: object) -> str:
        """Run the learner's file as a whole program, which must have no findings, and return what it prints."""
        self.program_arguments = words = [*map(str, arguments)]
        with self._host_code(" ".join([self.file.name, *words])):
            return self._answer.run_program(words, self._count_job)

    @contextmanager
    def _host_code(self, label: str) -> Iterator[None]:
        before = self.launches
        yield
        if self.launches == before or self.last_launch is None:
            self.fail(f"{label} launched no kernel")
        self.met.append(f"{label} has no findings")
        self.last_profile = profile_job(job_of(self.last_launch), exact=True)

    def _count_job(self, job: Job) -> None:
        self._count(Launch(job))

    def _bound(self, name: str, shape: tuple[Any, ...], args: Sequence[Any], sizes: Sequence[int]) -> Launch:
        kernel = self._answer.defined(name)
        if not isinstance(kernel, gpusim.Kernel):
            self.fail(f"`{name}` must be a kernel; put @cuda.jit above it")
        with self._answer.running():
            return kernel[shape].bind(*args, *(sizes if self._answer.is_cpp else ()))

    def _count(self, launch: Launch | None) -> None:
        if self.launches == self._step_at:
            raise _Stopped
        self.launches += 1
        self.last_launch, self.last_profile, self._output = launch, None, None

    # Requirements

    def fail(self, reason: str) -> NoReturn:
        raise Failed(reason)

    def expect(self, name: str, got: Array, wanted: Array, atol: float = 0, rtol: float = 0) -> None:
        """Fail unless `got` is close to `wanted`. Name the first wrong element, and the thread that wrote it."""
        if got.shape != np.shape(wanted):
            self.fail(f"{name} has the shape {got.shape}, but should have {np.shape(wanted)}.")
        wrong = np.argwhere(~np.isclose(got.astype(np.float64), wanted, rtol, atol))
        if len(wrong):
            first = tuple(wrong[0])
            index = f"[{', '.join(map(str, first))}]"
            writer = self._find_writer(index) if got is self._output else ""
            found = "nan (was it ever written?)" if np.isnan(got[first]) and not writer else decimal(got[first])
            self.fail(
                f"{name}{index} is {found}, but should be {decimal(got.dtype.type(wanted[first]))}. "
                f"{writer}Wrong elements: {len(wrong):,} of {got.size:,}."
            )
        self.met.append(f"{name} is right")

    def _find_writer(self, index: str) -> str:
        """A sentence on who wrote that element of the last launch's last array."""
        assert self.last_launch
        job = job_of(self.last_launch)
        element = job.arrays[-1].view.name + index
        try:
            history = History(Element.named(job, element))
        except InputError:  # The learner's host code returned some other array.
            return ""
        run_job(job, [history])
        if history.last_block is None:
            return "No thread wrote it. "
        self.wrong_element = element
        if not history.writes:
            return ""
        last = history.writes[-1]
        verb = "wrote it" if len(history.writes) == 1 else "was the last to update it"
        return f"Thread {last.thread} of block {last.block} {verb}, at {last.op.instruction.place.brief}. "

    def at_most(self, counter: str, limit: float | str, hint: str) -> None:
        """A budget for the last launch: a number, or the name of another counter.

        A counter is one of a profile's totals, or "microseconds", the predicted time.
        """
        value, most = self._total(counter), self._total(limit) if isinstance(limit, str) else limit
        statement = f"{counter} is {value:,g}, and may be at most {most:,g}"
        if counter == _TIME and self.last_profile:
            statement = f"the predicted time is {duration(value)}, and may be at most {duration(most)}"
            self.is_too_slow = value > most
            hint = f"{hint} The profile says: {advice(self.last_profile)[0]}".strip()
        self._budget(value <= most, statement, hint)

    def at_least(self, counter: str, least: float, hint: str) -> None:
        value = self._total(counter)
        self._budget(value >= least, f"{counter} is {value:,g}, and must be at least {least:,g}", hint)

    def _total(self, counter: str) -> float:
        if not (profile := self.last_profile):
            return 0
        if counter == _TIME:
            return profile.prediction.microseconds
        totals = profile.measured.totals
        if counter not in totals:
            remedy = did_you_mean(counter, [_TIME, *totals]) or "`gpusim profile --json` lists them"
            raise InputError(f"this exercise's grade.py has a budget for `{counter}`, which is no counter; {remedy}")
        return totals[counter]

    def _budget(self, is_met: bool, statement: str, hint: str) -> None:
        if not is_met:
            self.fail(f"{statement}. {hint}")
        self.met.append(statement)
