"""The cross-check: the simulator against a GPU, or against a recording of one."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import gpusim
from cuda_backend import driver, recordings
from cuda_backend.buffers import allocations_of, compared_arrays
from cuda_backend.differences import differences
from cuda_backend.driver import GpuInfo, NoGpu
from cuda_backend.recordings import GpuOutputs
from cuda_backend.twins import port_and_twin
from gpusim import Error, Launch
from gpusim.gpus import GPUS
from gpusim.numerics.formats import Array
from gpusim.runtime.execution import run_job
from gpusim.runtime.launch import job_of

_NEAREST_MODEL = {8: "rtx4090", 9: "h100", 10: "h100", 11: "h100", 12: "rtx5080"}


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
    """Why another run might not agree, such as floating-point atomics."""
    other_code: bool = False
    """Whether the recording was made from other PTX, as after an upgrade of the compiler. Its results still agree."""

    def __str__(self) -> str:
        missing = "" if self.gpu else "; NOT checked on a GPU, as there is none and no recording"
        caveats = "".join(f"; but {text}" for text in self.caveats)
        other = "; recorded from other code, with the same results" if self.other_code else ""
        return f"{self.kernel}: {' = '.join(self.compared)} in every bit{other}{missing}{caveats}"


def _model(device: GpuInfo) -> tuple[str, bool]:
    """The model to simulate, and whether it is really of this GPU's generation."""
    exact = next((gpu.name for gpu in GPUS.values() if gpu.capability == device.capability), None)
    return exact or _NEAREST_MODEL.get(device.capability[0], "a100"), exact is not None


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
    if device and not (model := _model(device))[1]:
        causes.append(f"the {device.name} is not modelled; its nearest model, {model[0]}, was simulated")
    if not causes and not device:
        causes.append("the two do not do the same operations in the same order")
    lines += [f"likely cause: {cause}" for cause in causes or ["none is known"]]
    raise Mismatch("\n".join([f"{launch.name}: {left_name} and {right_name} differ", *lines]))


def _gpu_or_recording(launch: Launch, path: Path | None, required: bool) -> tuple[GpuInfo | None, GpuOutputs | None]:
    """The GPU here, with no outputs yet; or else the one that was recorded, with its outputs."""
    try:
        return driver.device(), None
    except NoGpu as reason:
        if path and path.exists():
            outputs = recordings.load(path, launch)
            return outputs.device, outputs
        if required:
            where = f" at {path}" if path else ""
            raise NoGpu(f"{reason}, and there is no recording{where}; record one on a GPU") from None
        return None, None


def _compare(launch: Launch, path: Path | None, port: Launch | None = None) -> Report:
    """With `port`, `launch` is its twin, and having no GPU is no error."""
    device, outputs = _gpu_or_recording(launch, path, required=not port)
    label = "twin" if port else "simulator"
    compared, replayed = [label], outputs is not None
    with gpusim.options(gpu=_model(device)[0] if device else None):
        job, simulated = job_of(launch), _simulated(launch)  # first, so that a kernel that faults never reaches the GPU
        if port:
            _require_equal(port, {"port": _simulated(port), label: simulated})
            compared.insert(0, "port")
        if device:
            if outputs is None:
                outputs = GpuOutputs(device, driver.run_buffers(launch))
                if path:
                    recordings.save(path, launch, outputs)
            compared.append(f"{device.name} (recorded)" if replayed else device.name)
            real = compared_arrays(job, outputs.buffers)
            if path and outputs.other_code and differences(simulated, real, ("", "")):
                raise recordings.stale(path, "code, and its results differ")
            _require_equal(launch, {label: simulated, compared[-1]: real}, device)
    caveats, other_code = tuple(job.program.caveats(job.gpu.name)), bool(outputs and outputs.other_code)
    return Report(launch.name, tuple(compared), device.name if device else None, replayed, caveats, other_code)


def compare_launch(launch: Launch, recording: Path | None) -> Report:
    job_of(launch)
    return _compare(launch, recording)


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

    With a GPU, its outputs are saved to `recording`; without one, they are read from there. With neither: `NoGpu`.
    """
    return _announced(compare_launch(launch, Path(recording) if recording else None))


def crosscheck(name: str, /, *args: Any, recording: str | PathLike[str] | None = None, **options: Any) -> Report:
    """Compare a `kernels_py` port, its CUDA twin simulated, and the twin on the GPU. Raises `Mismatch`.

    With neither a GPU nor a recording it compares only the first two, and says so.
    """
    return _announced(compare_port(name, args, options, Path(recording) if recording else None))
