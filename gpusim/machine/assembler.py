"""Asking NVIDIA's assembler, ptxas, what a kernel takes. PTX has any number of registers, so only it can count them."""

import hashlib
import re
import sys
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gpusim.diagnostics import InputError
from gpusim.gpus import Gpu
from gpusim.machine.job import Job
from gpusim.machine.program import Program

MAX_SECONDS = 600
_FIGURES = (
    *(r"Used (\d+) registers", r"(\d+) bytes smem", r"(\d+) bytes stack frame", r"(\d+) bytes cmem\[3\]"),
    *(r"(\d+) bytes spill stores", r"(\d+) bytes spill loads"),
)


class Resources(NamedTuple):
    """What the assembler gives a kernel."""

    registers: int
    shared_bytes: int
    local_bytes: int
    constant_bytes: int
    spill_store_bytes: int
    spill_load_bytes: int
    """Spills are counted in the code, for one thread, however often a loop repeats them."""


_known: WeakKeyDictionary[Program, dict[str, Resources | None]] = WeakKeyDictionary()
"""Each program's resources, by GPU."""


def find_tool(name: str) -> Path | None:
    """One of NVIDIA's programs. Only pip's will do: a system's toolkit may be another version."""
    file_name = f"{name}.exe" if sys.platform == "win32" else name
    files = (Path(entry, "nvidia", "cu13", "bin", file_name) for entry in sys.path if entry)
    return next((file for file in files if file.is_file()), None)


def find_ptxas() -> Path | None:
    return find_tool("ptxas")


def resources(ptx: str, entry: str, gpu: Gpu, relocatable: bool = False) -> Resources:
    """Raises InputError if there is no assembler, or it refuses the kernel."""
    from gpusim import cache  # Few launches get here, so the others need not import it.

    relocatable = relocatable or "__cudaCDP" in ptx  # Child launches call a library that is linked later.
    if (ptxas := find_ptxas()) is None:
        raise InputError('NVIDIA\'s assembler is not installed; install it with: pip install "gpusim[cuda]"')
    flags = ["-v", f"-arch=sm_{gpu.architecture}", "-e", entry, *(["--compile-only"] if relocatable else [])]
    key = ["resources", hashlib.sha256(ptx.encode()).hexdigest(), flags, _FIGURES, ptxas.stat().st_size]
    if (figures := cache.read(key)) is None:
        log = _assemble(ptxas, flags, ptx, entry)
        figures = [int(found[1]) if (found := re.search(pattern, log)) else 0 for pattern in _FIGURES]
        cache.write(key, figures)
    return Resources(*figures)


def remember(program: Program, gpu: Gpu, known: Resources) -> None:
    """For a front end that has assembled the kernel itself."""
    _known.setdefault(program, {})[gpu.name] = known


def resources_of(job: Job) -> Resources | None:
    """None if there is no assembler, or it cannot build this kernel for this GPU."""
    known, name = _known.setdefault(job.program, {}), job.program.entry.function.name
    if job.gpu.name not in known:
        entry = next((in_text for in_text, linked in job.ptx.linked_names.items() if linked == name), name)
        try:
            known[job.gpu.name] = resources(job.ptx.text(), entry, job.gpu)
        except InputError:
            known[job.gpu.name] = None
    return known[job.gpu.name]


def _assemble(ptxas: Path, flags: list[str], ptx: str, entry: str) -> str:
    """Returns what the assembler printed."""
    import subprocess
    import tempfile

    try:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "module.ptx").write_text(ptx, encoding="utf-8")
            command = [str(ptxas.absolute()), *flags, "module.ptx", "-o", "module.cubin"]
            done = subprocess.run(
                command, cwd=folder, capture_output=True, errors="replace", timeout=MAX_SECONDS, check=False
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"NVIDIA's assembler could not finish `{entry}`: {error}") from None
    log = done.stdout + done.stderr
    if done.returncode:
        raise InputError(f"NVIDIA's assembler refuses `{entry}`: {log.strip()}")
    return log
