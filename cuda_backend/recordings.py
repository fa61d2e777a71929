"""A GPU's outputs for one launch, kept in a file. docs/crosscheck.md describes the format.

Released versions stay readable for ever: a change to the format takes a new version number and a migration here.
"""

from __future__ import annotations

import json
import zipfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from cuda_backend import fingerprints
from cuda_backend.buffers import allocations_of
from cuda_backend.driver import GpuInfo
from gpusim import Error, InputError, Launch
from gpusim.numerics.formats import Array
from gpusim.runtime.launch import job_of
from gpusim.runtime.saving import replacing

FORMAT, VERSION = "gpusim recording", 1
_HEADER = "recording.json"
_MAX_HEADER_BYTES = 2**20


class StaleRecording(Error, AssertionError):
    """The recording is of other inputs, or of other code with other results, so it says nothing about this launch."""


def stale(path: Path, *differences: str) -> StaleRecording:
    return StaleRecording(
        f"{path} is stale: it was recorded for other {' and '.join(differences)}; record it again on a GPU"
    )


@dataclass(frozen=True)
class GpuOutputs:
    """What a GPU left in each of a launch's buffers."""

    device: GpuInfo
    buffers: list[Array]
    other_code: bool = False
    """Whether it ran other PTX than the launch has now, on the same inputs."""


def save(path: Path, launch: Launch, outputs: GpuOutputs) -> None:
    job = job_of(launch)
    before, relocation = allocations_of(job), fingerprints.to_fixed_addresses(job)
    changed = [n for n, data in enumerate(outputs.buffers) if not np.array_equal(data, before[n].data)]
    header = {
        "format": FORMAT,
        "version": VERSION,
        "kernel": launch.name,
        "device": asdict(outputs.device),
        "fingerprints": {
            "code": fingerprints.of_code(job),
            "inputs": fingerprints.of_inputs(job),
            "launch shape": fingerprints.of_shape(job),
        },
        "changed": changed,
    }
    members = {_HEADER: json.dumps(header, indent=1).encode()}
    members |= {f"{n}.bin": relocation.forwards(outputs.buffers[n]).tobytes() for n in changed}
    if path.exists() and not _is_recording(path):
        raise InputError(
            f"{path} exists and is not a recording, so it was left alone; choose another name, or delete it"
        )
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():  # A fixed date: recording the same outputs again gives the same file.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def _is_recording(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return _HEADER in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def load(path: Path, launch: Launch) -> GpuOutputs:
    """Raises StaleRecording if it is of other inputs or another shape, and InputError if it cannot be read."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, path, launch)
    except Error:
        raise
    except (
        OSError,
        EOFError,
        ValueError,
        LookupError,
        TypeError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(
            f"{path} is damaged, or is not a recording ({error}); restore it, or record it again on a GPU"
        ) from None


def _read(archive: zipfile.ZipFile, path: Path, launch: Launch) -> GpuOutputs:
    def member(name: str, most: int) -> bytes:
        with archive.open(name) as file:
            return file.read(most + 1)

    header = json.loads(member(_HEADER, _MAX_HEADER_BYTES))
    if header["format"] != FORMAT:
        raise ValueError("another format")
    if header["version"] != VERSION:
        raise InputError(
            f"{path} has format version {header['version']}, which this gpusim cannot read; upgrade gpusim"
        )

    job, recorded = job_of(launch), header["fingerprints"]
    extents = fingerprints.buffers_of_inputs(job, recorded["inputs"])
    differs = {
        "code": not fingerprints.is_same_code(job, recorded["code"]),
        "inputs": extents is None,
        "launch shape": recorded["launch shape"] != fingerprints.of_shape(job),
    }
    if extents is None or differs["launch shape"]:
        raise stale(path, *(what for what in differs if differs[what]))

    buffers = {allocation: allocation.data.copy() for allocation in allocations_of(job)}
    relocation = fingerprints.to_fixed_addresses(job)
    for number in header["changed"]:
        target = buffers[extents[number].allocation][extents[number].span]
        data = np.frombuffer(member(f"{number}.bin", len(target)), np.uint8).reshape(len(target))
        target[:] = relocation.backwards(data)
    device, (major, minor) = header["device"], map(int, header["device"]["capability"])
    gpu = GpuInfo(str(device["name"]), (major, minor), str(device["driver"]))
    return GpuOutputs(gpu, list(buffers.values()), other_code=differs["code"])
