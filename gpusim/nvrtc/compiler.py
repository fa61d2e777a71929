"""Calling NVRTC, NVIDIA's compiler as a library. It needs no GPU, driver or toolkit."""

from __future__ import annotations

import importlib.util
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from gpusim import cache
from gpusim.diagnostics import InputError
from gpusim.nvrtc import libraries
from gpusim.nvrtc.c_types import REPORT

PROGRAM_NAME = "gpusim.cu"
"""Always the same, because it goes into the mangled names of whatever is in an anonymous namespace."""
DEBUG = "-G"
MOST_SECONDS, MOST_DEBUG_SECONDS = 120, 30
"""A template can make the compiler run for ever."""


@dataclass(frozen=True)
class Options:
    """The compiler options that a user can give."""

    defines: tuple[str, ...] = ()
    """Each is NAME or NAME=VALUE."""
    include_dirs: tuple[str, ...] = ()
    fast_math: bool = False
    fmad: bool = True
    debug: bool = False
    other_flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Output:
    """What one run of NVRTC produced."""

    succeeded: bool
    log: str
    ptx: str
    """There is PTX even after a failure, if it was the assembler that failed."""
    lowered_names: list[str]
    """The mangled name of each kernel that was asked for, in order."""


def available() -> bool:
    """Whether CUDA C++ can be compiled here."""
    packages = libraries.installed("cuda-bindings") and libraries.installed("nvidia-cuda-nvrtc")
    return bool(packages and libraries.has_toolkit_headers() and importlib.util.find_spec("cuda"))


def require() -> None:
    if available():
        return
    if sys.platform == "darwin":
        raise InputError(
            "compiling CUDA C++ needs NVRTC, which NVIDIA does not make for macOS; .ptx files work here, "
            "so compile the file elsewhere with `nvcc -ptx -lineinfo -arch=compute_80` and load that"
        )
    raise InputError('compiling CUDA C++ needs NVRTC; install it with: pip install "gpusim[cuda]"')


def compile_to_ptx(source: str, flags: Sequence[str], expressions: Sequence[str], options: Options) -> Output:
    """`expressions` are the addresses of kernels: NVRTC instantiates them, and tells their mangled names.

    `source` holds the user's own headers in full, so a change to any of them misses the cache.
    """
    flags = [
        *flags,
        *([] if DEBUG in flags else [DEBUG if options.debug else "-lineinfo"]),
        *options.other_flags,
        "-default-device",
        "-frandom-seed=0",
    ]
    if options.fast_math:
        flags.append("--use_fast_math")
    if not options.fmad:
        flags.append("--fmad=false")
    # The user's own copy of a library is not in `source`, so its files' sizes and times go into the cache key.
    copies = libraries.user_copies(options.include_dirs)
    files = sorted(file for copy in copies for file in copy.rglob("*") if file.is_file())
    stamps = [[str(file), file.stat().st_size, file.stat().st_mtime_ns] for file in files]
    key = [source, flags, list(expressions), libraries.versions(), stamps]
    if (cached := cache.read(key)) is not None:
        return Output(**cached)
    folders = dict.fromkeys([*(str(copy.parent) for copy in copies), *libraries.include_dirs()])
    output = _run(source, [*flags, *(f"-I{folder}" for folder in folders)], expressions)
    cache.write(key, asdict(output))
    return output


def _run(source: str, flags: Sequence[str], expressions: Sequence[str]) -> Output:
    from gpusim.nvrtc import process

    seconds = MOST_DEBUG_SECONDS if DEBUG in flags else MOST_SECONDS
    answer = process.ask(PROGRAM_NAME, source, list(flags), list(expressions), seconds)
    if "error" in answer:
        raise InputError(f'NVRTC does not load ({answer["error"]}); reinstall it with: pip install "gpusim[cuda]"')
    status, log = answer["status"], answer["log"]
    if status == "NVRTC_ERROR_COMPILATION":
        return Output(False, log, answer["ptx"], [])
    if status != "NVRTC_SUCCESS":
        raise InputError(f"NVRTC failed with {status}: {log.strip()}")
    # Most of the log is the probes' reports, and only a few words of each are needed.
    entries = re.split(r"\n(?=\S)", log)
    kept = [found[0] if (found := REPORT.search(entry)) else entry for entry in entries]
    return Output(True, "\n".join(kept), answer["ptx"], answer["names"])
