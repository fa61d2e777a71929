"""A launch as a value: everything needed to run it again, here or on a GPU."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from gpusim.analysis.hazards import Hazards
from gpusim.diagnostics import ArgumentError, KernelWarning
from gpusim.machine.grid import Run
from gpusim.machine.job import Job, Outcome, Pointer
from gpusim.machine.lanes import Dim3
from gpusim.machine.memory import ArrayView
from gpusim.machine.observer import Observer
from gpusim.numerics.formats import Array
from gpusim.runtime import context
from gpusim.runtime.arrays import copy_of

_PACKAGE = Path(__file__).parents[1]


class Launch:
    """Made by `kernel[grid, block].bind(...)` or `gpusim.capture()`. It has its own copy of the inputs."""

    def __init__(self, name: str, job: Job, places: list[tuple[Pointer, ArrayView]], ptx: Callable[[], str]) -> None:
        self.name = name
        self._bound, self._places, self._ptx = job, places, ptx

    @property
    def grid(self) -> Dim3:
        return self._bound.geometry.grid

    @property
    def block(self) -> Dim3:
        return self._bound.geometry.block

    @property
    def shared_bytes(self) -> int:
        """Dynamic shared memory for each block."""
        return self._bound.shared_bytes

    @property
    def ptx(self) -> str:
        """What a real GPU is given."""
        return self._ptx()

    @property
    def inputs(self) -> dict[str, Array]:
        """Copies of the array arguments as they were before the launch, by name."""
        return self._arrays([buffer.data for buffer in self._bound.buffers])

    def run(self) -> dict[str, Array]:
        """Simulate it, and return copies of the array arguments as they are afterwards, by name."""
        return self._arrays(execute(self._job).buffers)

    def __repr__(self) -> str:
        return f"<Launch {self.name}[{self.grid}, {self.block}]>"

    @property
    def _job(self) -> Job:
        """On the GPU that `options` names now, or else the one that it named at the launch."""
        gpu = context.current().gpu
        return replace(self._bound, gpu=gpu) if gpu else self._bound

    def _arrays(self, buffers: Sequence[Array]) -> dict[str, Array]:
        return {view.name: copy_of(view.of(buffers[pointer.buffer])) for pointer, view in self._places}


def job_of(launch: Launch) -> Job:
    if not isinstance(launch, Launch):
        remedy = "get one from `kernel[grid, block].bind(...)`, or pick one from `gpusim.capture()`'s list"
        raise ArgumentError(f"expected a Launch, not {type(launch).__name__}; {remedy}")
    return launch._job


def execute(job: Job) -> Outcome:
    """Run a job as a user's launch runs: checked, printing what it prints, and warning of hazards."""
    settings, hazards = context.current(), Hazards()
    observers: list[Observer] = [*(hazards.observers if settings.check else ()), *settings.observers]
    run = Run(job, observers)
    try:
        outcome = run.execute()
    finally:
        sys.stdout.write("".join(run.printed))
    for finding in hazards.findings:
        warnings.warn(KernelWarning(finding), stacklevel=_user_level())
    return outcome


def _user_level() -> int:
    """The `stacklevel` of the first caller outside gpusim."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        frame, level = frame.f_back, level + 1
    return level
