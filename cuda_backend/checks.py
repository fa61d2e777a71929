"""The cross-check: the simulator against a GPU, or against a recording of one."""

from __future__ import annotations

from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import gpusim
from cuda_backend import driver, recordings
from cuda_backend.buffers import allocations_of, compared_arrays
from cuda_backend.differences import differences
from cuda_backend.driver import GpuInfo, NoGpu
from cuda_backend.older_gpus import architecture_for, nearest_model
from cuda_backend.recordings import GpuOutputs
from cuda_backend.twins import port_and_twin
from gpusim import CompileError, Error, InputError, Launch
from gpusim.machine.generations import unavailable_instructions
from gpusim.machine.limits import check_limits
from gpusim.numerics.formats import Array
from gpusim.ptx.targets import OLDEST
from gpusim.runtime.execution import run_job
from gpusim.runtime.launch import compiled_for, job_of

_ARCHITECTURE_OF_RELEASE_1 = "80"
"""Release 1.0.0 compiled C++ for this on every GPU."""


class Mismatch(Error, AssertionError):
    """Two results that should have the same bits do not."""


@dataclass(frozen=True)
class Report:
    """A cross-check that found every bit equal. One that does not raises `Mismatch` instead."""

    kernel: str
    compared: tuple[str, ...]
    gpu: str | None
    """The GPU's name; None if there was neither a GPU nor a recording."""
    replayed: bool
    """Whether the GPU's part came from a recording."""
    caveats: tuple[str, ...] = ()
    """Why another run might not agree, such as floating-point atomics; and why a GPU here was not used."""
    other_code: bool = False
    """Whether the recording was made from other PTX, as after an upgrade of the compiler. Its results still agree."""

    def __str__(self) -> str:
        missing = "" if self.gpu else "; NOT checked on a GPU, as none here can run it and there is no recording"
        caveats = "".join(f"; but {text}" for text in self.caveats)
        other = "; recorded from other code, with the same results" if self.other_code else ""
        return f"{self.kernel}: {' = '.join(self.compared)} in every bit{other}{missing}{caveats}"


def _simulated(launch: Launch) -> dict[str, Array]:
    job = job_of(launch)
    written = run_job(job).finished().written
    return compared_arrays(job, [written.get(allocation, allocation.data) for allocation in allocations_of(job)])


def _require_equal(launch: Launch, results: dict[str, dict[str, Array]], device: GpuInfo | None = None) -> None:
    (left_name, left), (right_name, right) = results.items()
    if not (lines := differences(left, right, (left_name, right_name))):
        return
    causes = [f"{finding.kind}: {finding.message} ({finding.places[-1].brief})" for finding in gpusim.check(launch)]
    causes += job_of(launch).program.caveats(job_of(launch).gpu.name)
    if device and (model := nearest_model(device.capability)).capability != device.capability:
        causes.append(f"the {device.name} is not modelled; its nearest model, {model.name}, was simulated")
    if not causes and not device:
        causes.append("the two do not do the same operations in the same order")
    lines += [f"likely cause: {cause}" for cause in causes or ["none is known"]]
    raise Mismatch("\n".join([f"{launch.name}: {left_name} and {right_name} differ", *lines]))


def _check_model(launch: Launch, device: GpuInfo) -> None:
    """Raises NoGpu if the launch asks for what this GPU lacks."""
    if device.capability < OLDEST.capability:
        raise NoGpu("it is older than the T4, the oldest GPU that is modelled")
    try:
        with _options_for(device):
            job = job_of(launch)
        check_limits(job)
        problems = unavailable_instructions(job)
    except CompileError as error:
        problems = [error.finding]
    except InputError as error:
        raise NoGpu(str(error)) from None
    if problems:
        raise NoGpu(problems[0].message + "".join(f" ({place.brief})" for place in problems[0].places[-1:]))


def _simulated_as(device: GpuInfo | None, launch: Launch, port: Launch | None) -> dict[str, Array]:
    """On the model of `device`. With `port`, `launch` is its twin, and the two must agree."""
    with _options_for(device):
        simulated = _simulated(launch)
        if port:
            _require_equal(port, {"port": _simulated(port), "twin": simulated})
    return simulated


def _options_for(device: GpuInfo | None) -> AbstractContextManager[None]:
    return gpusim.options(gpu=nearest_model(device.capability).name if device else None)


def _on_gpu(launch: Launch, port: Launch | None) -> tuple[Launch, dict[str, Array], GpuOutputs]:
    """The launch as compiled for the GPU here, the simulator's results and the GPU's. Raises NoGpu with the reason."""
    device = driver.device()
    try:
        for each in filter(None, (launch, port)):
            _check_model(each, device)
        launch = compiled_for(launch, architecture_for(device.capability))
        simulated = _simulated_as(device, launch, port)  # first, so that a kernel that faults never reaches the GPU
        return launch, simulated, GpuOutputs(device, driver.run_buffers(launch))
    except NoGpu as reason:
        raise NoGpu(f"the {device.name} here (CUDA {device.driver}) cannot run `{launch.name}`: {reason}") from None


def _as_recorded(path: Path, launch: Launch) -> tuple[Launch, GpuOutputs]:
    """A recording's outputs, and the launch with the code that the recording was made from, if that can be had."""
    outputs = recordings.load(path, launch)
    own = compiled_for(launch, architecture_for(outputs.device.capability))
    for architecture in (architecture_for(outputs.device.capability), _ARCHITECTURE_OF_RELEASE_1):
        with suppress(CompileError, recordings.StaleRecording):
            candidate = compiled_for(launch, architecture)
            if not (same := recordings.load(path, candidate)).other_code:
                return candidate, same
    return own, replace(outputs, other_code=True)


def _compare(launch: Launch, path: Path | None, port: Launch | None = None, save: bool = True) -> Report:
    """With `port`, `launch` is its twin, and having no GPU is no error."""
    outputs: GpuOutputs | None
    try:
        (launch, simulated, outputs), why_not = _on_gpu(launch, port), ""
    except NoGpu as reason:
        why_not = str(reason)
        try:
            launch, outputs = _as_recorded(path, launch) if path and path.exists() else (launch, None)
        except recordings.StaleRecording:
            _simulated(launch)  # a fault matters more
            raise
        simulated = _simulated_as(outputs.device if outputs else None, launch, port)
    if outputs is None and not port:
        where = f" at {path}" if path else ""
        raise NoGpu(f"{why_not}, and there is no recording{where}; record one on a GPU")
    if outputs and path and save and not why_not:
        recordings.save(path, launch, outputs)

    compared = ["port", "twin"] if port else ["simulator"]
    with _options_for(outputs.device if outputs else None):
        job = job_of(launch)
        if outputs:
            compared.append(f"{outputs.device.name} (recorded)" if why_not else outputs.device.name)
            real = compared_arrays(job, outputs.buffers)
            if path and outputs.other_code and differences(simulated, real, ("", "")):
                raise recordings.stale(path, "code, and its results differ")
            _require_equal(launch, {compared[-2]: simulated, compared[-1]: real}, outputs.device)
    caveats = job.program.caveats(job.gpu.name)
    if why_not and driver.available():
        caveats.append(why_not)
    if outputs is None:
        return Report(launch.name, tuple(compared), None, False, tuple(caveats))
    return Report(launch.name, tuple(compared), outputs.device.name, bool(why_not), tuple(caveats), outputs.other_code)


def compare_launch(launch: Launch, recording: Path | None, save: bool = True) -> Report:
    """Without `save`, the recording is only read, and only if no GPU here can run the launch."""
    job_of(launch)
    return _compare(launch, recording, save=save)


def compare_port(name: str, args: tuple[Any, ...], options: dict[str, Any], recording: Path | None) -> Report:
    port, twin = port_and_twin(name, *args, **options)
    return _compare(twin, recording, port)


def _announced(report: Report) -> Report:
    """Nobody should take a replay, or a check without a GPU, for the real thing."""
    if report.replayed or not report.gpu:
        print(report)
    return report


def assert_matches_gpu(launch: Launch, *, recording: str | PathLike[str] | None = None) -> Report:
    """Run a launch in the simulator and on the GPU, and raise `Mismatch` unless its arrays end up with the same bits.

    With a GPU that can run it, its outputs are saved to `recording`; without one, they are read from there.
    With neither it is still simulated, so a fault is raised; and then `NoGpu` is.
    """
    return _announced(compare_launch(launch, Path(recording) if recording else None))


def crosscheck(name: str, /, *args: Any, recording: str | PathLike[str] | None = None, **options: Any) -> Report:
    """Compare a `kernels_py` port, its CUDA twin simulated, and the twin on the GPU. Raises `Mismatch`.

    With neither a GPU nor a recording it compares only the first two, and says so.
    """
    return _announced(compare_port(name, args, options, Path(recording) if recording else None))
