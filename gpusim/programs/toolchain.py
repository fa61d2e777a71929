"""NVIDIA's compiler from pip, and the system's C++ compiler that it needs."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from gpusim.diagnostics import InputError
from gpusim.machine.assembler import find_tool
from gpusim.programs.lifeline import Lifeline

OUR_HEADERS = Path(__file__).with_name("include")
INSTALL = 'install it with: pip install "gpusim[cuda]"'
MAX_SECONDS = 600
"""For one run of a compiler."""
_ELSEWHERE = {
    "darwin": "NVIDIA makes no nvcc for macOS; use the dev container",
    "win32": "on Windows, use WSL",
}
_running: dict[subprocess.Popen[str], Path] = {}
"""Each with its scratch folder."""
_stopped: set[Path] = set()


@cache
def _find_toolkit() -> Path | None:
    nvcc = find_tool("nvcc")
    return nvcc.parents[1] if nvcc else None


def is_available() -> bool:
    try:
        toolkit(), host_compiler()
    except InputError:
        return False
    return True


def toolkit() -> Path:
    if sys.platform != "linux":
        remedy = _ELSEWHERE.get(sys.platform, "use a Linux container")
        raise InputError(
            f"whole CUDA programs run only on Linux: {remedy}, as docs/programs.md describes. "
            "To run one kernel of the file, give --grid, --block and its arguments"
        )
    if (folder := _find_toolkit()) is None or not (folder / "nvvm" / "bin" / "cicc").is_file():
        raise InputError(f"building a CUDA program needs NVIDIA's nvcc, from pip; {INSTALL}")
    return folder


def tool(name: str) -> str:
    return str(toolkit() / "bin" / name)


def host_compiler() -> str:
    chosen = os.environ.get("NVCC_CCBIN")
    if found := next(filter(None, map(shutil.which, filter(None, (chosen, "g++", "clang++")))), None):
        return found
    raise InputError(
        "nvcc needs a C++ compiler for a program's host code, and there is none on the PATH; install one with "
        "`sudo apt install g++` (Debian, Ubuntu), `sudo dnf install gcc-c++` (Fedora) or `sudo pacman -S gcc` (Arch)"
    )


@contextmanager
def started(command: Sequence[str], scratch: Path) -> Iterator[subprocess.Popen[str]]:
    """Start a compiler. However the block ends, its processes are gone, and its temporary files are in `scratch`."""
    environment = os.environ | {"TMPDIR": str(scratch), "LC_ALL": "C"}
    with (
        closing(Lifeline()) as lifeline,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            errors="replace",
            process_group=0,
            pass_fds=[lifeline.far_end],
        ) as process,
    ):
        try:
            lifeline.hand_over(process.pid)
            _running[process] = scratch
            if any(map(scratch.is_relative_to, list(_stopped))):
                raise InputError("the build has been stopped")
            yield process
        finally:
            _running.pop(process, None)
            _kill(process)


@contextmanager
def all_stopped_in(scratch: Path) -> Iterator[None]:
    """End the compilers that any thread has started in or below this folder. In the block, no more can start."""
    _stopped.add(scratch)
    try:
        for process, folder in list(_running.items()):
            if folder.is_relative_to(scratch):
                _kill(process)
        yield
    finally:
        _stopped.remove(scratch)


def _kill(process: subprocess.Popen[str]) -> None:
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def finish(process: subprocess.Popen[str]) -> tuple[bool, str]:
    """Whether it succeeded, and all that it printed."""
    try:
        log, _ = process.communicate(timeout=MAX_SECONDS)
    except subprocess.TimeoutExpired:
        raise InputError(
            f"the compiler has not finished in {MAX_SECONDS // 60} minutes; simplify the program"
        ) from None
    return process.returncode == 0, log


def run(command: Sequence[str], scratch: Path) -> tuple[bool, str]:
    with started(command, scratch) as process:
        outcome = finish(process)
    if process.returncode == -signal.SIGKILL:
        raise InputError("the compiler was killed, perhaps for want of memory; close other programs, and try again")
    return outcome
