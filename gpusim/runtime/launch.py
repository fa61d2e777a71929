"""A launch as a value: everything needed to run it again, here or on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace

from gpusim.diagnostics import ArgumentError, InputError
from gpusim.machine.allocations import Allocation
from gpusim.machine.job import Job
from gpusim.machine.lanes import Dim3
from gpusim.numerics.formats import Array
from gpusim.runtime import context
from gpusim.runtime.arrays import copy_of
from gpusim.runtime.execution import run_as_launch
from gpusim.runtime.snapshot import snapshot


class Launch:
    """Made by `kernel[grid, block].bind(...)` or `gpusim.capture()`. It has its own copy of the inputs."""

    def __init__(self, job: Job) -> None:
        self.name = job.name
        self._job = snapshot(job)

    @property
    def grid(self) -> Dim3:
        return self._job.geometry.grid

    @property
    def block(self) -> Dim3:
        return self._job.geometry.block

    @property
    def shared_bytes(self) -> int:
        """Dynamic shared memory for each block."""
        return self._job.shared_bytes

    @property
    def ptx(self) -> str:
        """What a real GPU is given."""
        return job_of(self).ptx.text()

    @property
    def inputs(self) -> dict[str, Array]:
        """Copies of the array arguments as they were before the launch, by name."""
        return arrays_after(self._job, {})

    def run(self) -> dict[str, Array]:
        """Simulate it, and return copies of the array arguments as they are afterwards, by name."""
        return arrays_after(self._job, run_as_launch(job_of(self)).written)

    def __repr__(self) -> str:
        return f"<Launch {self.name}[{self.grid}, {self.block}]>"


def job_of(launch: Launch) -> Job:
    """On the GPU that `options` names now, or else the one that it named at the launch."""
    if not isinstance(launch, Launch):
        remedy = "get one from `kernel[grid, block].bind(...)`, or pick one from `gpusim.capture()`'s list"
        raise ArgumentError(f"expected a Launch, not {type(launch).__name__}; {remedy}")
    gpu = context.current().gpu
    return replace(_recompiled(launch._job, gpu.architecture), gpu=gpu) if gpu else launch._job


def _recompiled(job: Job, architecture: str) -> Job:
    """A C++ kernel is compiled again, unless that code would need other data than the job has a copy of."""
    if job.ptx.code_for is None or job.ptx.architecture == architecture:
        return job
    program, ptx = job.ptx.code_for(architecture)
    if program.parameter_bytes != job.program.parameter_bytes or program.variables.keys() - job.variables.keys():
        return job
    return replace(job, program=program, ptx=ptx)


def compiled_for(launch: Launch, architecture: str) -> Launch:
    """The same launch, with one architecture's code on whichever GPU it is simulated."""
    job, result = _recompiled(launch._job, architecture), copy(launch)
    result._job = replace(job, ptx=replace(job.ptx, code_for=None))
    return result


def arrays_after(job: Job, written: Mapping[Allocation, Array]) -> dict[str, Array]:
    """Copies of a job's array arguments, by name, given the new bytes of the allocations that were written."""
    return {view.name: copy_of(view.of(written.get(allocation, allocation.data))) for _, view, allocation in job.arrays}


@contextmanager
def capture() -> Iterator[list[Launch]]:
    """Collect the launches that any code makes. They still run."""
    launches: list[Launch] = []
    listeners = (*context.current().listeners, lambda job: launches.append(Launch(job)))
    with context.changed(listeners=listeners, debugger=None):
        yield launches


class LaunchFound(BaseException):
    """Ends the host code early. It is no Exception, so that the host code does not catch it."""


def first_launch(host: Callable[[], object], wanted: Callable[[Job], bool] = lambda _: True) -> Launch:
    """Run host code up to the first launch that is wanted, and return that launch without running it."""

    def listen(job: Job) -> None:
        if wanted(job):
            raise LaunchFound(Launch(job))

    try:
        with context.changed(listeners=(listen,), check=False, debugger=None):
            host()
    except LaunchFound as found:
        launch: Launch = found.args[0]
        return launch
    raise InputError("no such kernel was launched; check the kernel's name or number, and that no array is empty")
