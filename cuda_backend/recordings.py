"""A GPU's outputs for one launch, kept in a file. docs/crosscheck.md describes the format.

Released versions stay readable for ever: a change to the format takes a new version number and a migration here.
"""

from __future__ import annotations

import hashlib
import json
import re
import zipfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from cuda_backend.driver import Device
from gpusim import Error, InputError, Launch
from gpusim.machine.job import Pointer
from gpusim.numerics.formats import Array
from gpusim.runtime.launch import job_of
from gpusim.runtime.saving import replacing

FORMAT, VERSION = "gpusim recording", 1
_HEADER = "recording.json"
_MAX_HEADER_BYTES = 2**20
_NOT_CODE = re.compile(r"//[^\n]*|^\s*\.(?:file|loc)\s[^\n]*|\.section\s+\.\w+\s*\{[^}]*\}", re.MULTILINE)


class StaleRecording(Error, AssertionError):
    """The recording was made for other code or other inputs, so it says nothing about these."""


@dataclass(frozen=True)
class Recording:
    device: Device
    buffers: list[Array]


def code_only(ptx: str) -> str:
    """Without comments, line information and blank lines."""
    return "\n".join(line.rstrip() for line in _NOT_CODE.sub("", ptx).splitlines() if line.strip()) + "\n"


def fingerprints(launch: Launch) -> dict[str, str]:
    """Moving a kernel, or renaming its variables, changes none of these."""
    job, numbers = job_of(launch), dict[str, int]()
    names = {name for routine in job.program.routines.values() for name in (*routine.slots, *routine.function.labels)}
    words = re.findall(r"[%$\w]+|\S", code_only(launch.ptx))
    code = " ".join(f"%{numbers.setdefault(word, len(numbers))}" if word in names else word for word in words)
    inputs = hashlib.sha256(repr([tuple(a) if isinstance(a, Pointer) else a.hex() for a in job.arguments]).encode())
    for data in (*(buffer.data for buffer in job.buffers), *(data for _, data in sorted(job.variables.items()))):
        inputs.update(len(data).to_bytes(8, "little"))
        inputs.update(data.data)
    return {
        "code": hashlib.sha256(code.encode()).hexdigest(),
        "inputs": inputs.hexdigest(),
        "launch shape": f"{launch.grid} {launch.block} {launch.shared_bytes}",
    }


def save(path: Path, launch: Launch, recording: Recording) -> None:
    before = job_of(launch).buffers
    changed = [n for n, data in enumerate(recording.buffers) if not np.array_equal(data, before[n].data)]
    header = {
        "format": FORMAT,
        "version": VERSION,
        "kernel": launch.name,
        "device": asdict(recording.device),
        "fingerprints": fingerprints(launch),
        "changed": changed,
    }
    members = {_HEADER: json.dumps(header, indent=1).encode()} | {
        f"{n}.bin": recording.buffers[n].tobytes() for n in changed
    }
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


def load(path: Path, launch: Launch) -> Recording:
    """Raises StaleRecording if it is not of this very launch, and InputError if it cannot be read."""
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


def _read(archive: zipfile.ZipFile, path: Path, launch: Launch) -> Recording:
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
    if stale := [what for what, now in fingerprints(launch).items() if header["fingerprints"][what] != now]:
        raise StaleRecording(
            f"{path} is stale: it was recorded for other {' and '.join(stale)}; record it again on a GPU"
        )
    buffers = [buffer.data for buffer in job_of(launch).buffers]
    for number in header["changed"]:
        size = len(buffers[number])
        buffers[number] = np.frombuffer(member(f"{number}.bin", size), np.uint8).reshape(size)
    device, (major, minor) = header["device"], map(int, header["device"]["capability"])
    return Recording(Device(str(device["name"]), (major, minor), str(device["driver"])), buffers)
