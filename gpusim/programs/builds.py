"""The executables that `gpusim run` builds, kept in the cache until a source or a header changes."""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from gpusim import cache
from gpusim.diagnostics import Finding
from gpusim.gpus import Gpu
from gpusim.nvrtc.files import code_only, read_source
from gpusim.programs import build_errors, compiler, nvcc_command

_MAIN = re.compile(r"\bmain\s*\([^;{}]*\)[^;{}]*\{")
_PERMISSIVE = ["--extended-lambda", "--expt-relaxed-constexpr"]
"""Flags that only let more programs compile, so that nobody has to ask for them."""


def defines_main(file: Path) -> bool:
    return bool(_MAIN.search(code_only(read_source(file))))


@dataclass(frozen=True)
class Built:
    """An executable or an object file in the cache."""

    path: str
    digests: dict[str, str]
    """Of each of the user's files that went into it."""
    own_digest: str
    log: str
    """What the tools printed."""

    @staticmethod
    def cached(key: list[Any]) -> Built | None:
        """None unless it is up to date."""
        built = Built(**entry) if (entry := cache.read(key)) else None
        return built if built and built.is_current else None

    @property
    def warnings(self) -> str:
        """The log, less the warnings that are among the hints."""
        return build_errors.split_warnings(self.log, self.digests)[1]

    @property
    def hints(self) -> list[Finding]:
        return [
            *build_errors.removed_names(list(self.digests)),
            *build_errors.split_warnings(self.log, self.digests)[0],
        ]

    @property
    def is_current(self) -> bool:
        return all(_digest(file) == digest for file, digest in {self.path: self.own_digest, **self.digests}.items())


def _digest(file: str) -> str:
    try:
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()
    except OSError:
        return ""


def build(
    sources: list[str],
    options: list[str],
    gpu: Gpu,
    while_building: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Built:
    """`options` are nvcc's. Raises CompileError."""
    key = ["program", str(Path.cwd()), sources, options, gpu.name, compiler.own_version()]
    if cached := Built.cached(key):
        return cached

    for source in sources:
        read_source(Path(source))  # It says what is wrong with a path more clearly than nvcc does.
    openmp = ["-Xcompiler", "-fopenmp"] if compiler.uses_openmp(sources) else []
    command, started = nvcc_command.parse([*options, *_PERMISSIVE, *openmp]), time.time()
    command.inputs = sources
    nvcc_command.check_files(command)
    with while_building(), compiler.scratch_folder() as scratch:
        tools, objects = _compiled(command, gpu, scratch)
        tools.link(objects, scratch / "program")
        return keep(key, scratch / "program", tools, started)


def keep(key: list[Any], file: Path, tools: compiler.ProgramCompiler, started: float) -> Built:
    """Move what the tools have made into the cache, in place of its last version."""
    # A file that was edited during the build gets no digest, so that the next run builds again.
    digests = {source: _digest(source) if _was_settled(source, started) else "edited" for source in tools.user_files}
    path = compiler.cache_folder() / hashlib.sha256(repr([key, digests]).encode()).hexdigest()[:32]
    built = Built(str(path), digests, _digest(str(file)), tools.log)
    file.replace(path)
    if (earlier := cache.read(key)) and earlier["path"] != str(path):
        Path(earlier["path"]).unlink(missing_ok=True)
    cache.write(key, asdict(built))
    return built


def _compiled(command: nvcc_command.NvccCommand, gpu: Gpu, scratch: Path) -> tuple[compiler.ProgramCompiler, list[str]]:
    """With -rdc=true, if it turns out that a kernel launches another, or uses what another file defines."""
    tools = compiler.ProgramCompiler(command, gpu, scratch)
    try:
        objects = tools.objects()
        if not (tools.has_unresolved_names and sum(map(command.is_cuda, command.inputs)) > 1):
            return tools, objects
    except compiler.BuildFailed as failure:
        if "requires separate compilation" not in failure.log:
            raise
    tools = compiler.ProgramCompiler(replace(command, is_relocatable=True), gpu, scratch)
    return tools, tools.objects()


def _was_settled(file: str, since: float) -> bool:
    return Path(file).exists() and not since <= Path(file).stat().st_mtime <= time.time()
