"""Calling NVRTC, NVIDIA's compiler as a library. It needs no GPU, driver or toolkit."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from gpusim import cache
from gpusim.diagnostics import InputError
from gpusim.nvrtc import libraries
from gpusim.nvrtc.c_types import REPORT

PROGRAM_NAME = "gpusim.cu"
"""Always the same, because it goes into the mangled names of whatever is in an anonymous namespace."""


@dataclass(frozen=True)
class Options:
    """The compiler options that a user can give."""

    defines: tuple[str, ...] = ()
    """Each is NAME or NAME=VALUE."""
    include_dirs: tuple[str, ...] = ()
    fast_math: bool = False
    fmad: bool = True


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
    flags = [*flags, "-lineinfo", "-default-device", "-frandom-seed=0"]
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
    try:
        from cuda.bindings import nvrtc

        _, program = nvrtc.nvrtcCreateProgram(source.encode(errors="replace"), PROGRAM_NAME.encode(), 0, [], [])
    except (ImportError, OSError, RuntimeError) as error:
        raise InputError(f'NVRTC does not load ({error}); reinstall it with: pip install "gpusim[cuda]"') from None
    try:
        for expression in expressions:
            nvrtc.nvrtcAddNameExpression(program, expression.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
        log = _text(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        ptx = _text(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        if status == nvrtc.nvrtcResult.NVRTC_ERROR_COMPILATION:
            return Output(False, log, ptx, [])
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise InputError(f"NVRTC failed with {status.name}: {log.strip()}")
        names = [nvrtc.nvrtcGetLoweredName(program, expression.encode())[1].decode() for expression in expressions]
        probe_reports = "\n".join(found[0] for found in REPORT.finditer(log))  # The rest of the log is not needed.
        return Output(True, probe_reports, ptx, names)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _text(program: Any, get_size: Any, get_text: Any) -> str:
    buffer = bytearray(get_size(program)[1] or 1)  # Given `bytes`, NVRTC would write into an object that Python shares.
    get_text(program, buffer)
    return buffer.rstrip(b"\0").decode(errors="replace")
