"""From an extension's sources to a shared library. Each object file is cached, so an edit rebuilds only its own."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from gpusim.gpus import Gpu
from gpusim.nvrtc.files import read_source
from gpusim.programs import builds, compiler, in_process, nvcc_command, toolchain
from gpusim.programs.builds import Built
from gpusim.programs.compiler import BuildFailed, ProgramCompiler
from gpusim.standins.torch.extensions import headers, quick_headers

_LIBRARIES = Path(torch.__file__).with_name("lib")
_UNDEFINED = re.compile(r"undefined reference to `(?!_?Py)")
"""Python's own functions are found only when the library is loaded."""


@dataclass(frozen=True)
class Extension:
    """The arguments of `load`. As under PyTorch's own build, a shell's rules split each flag into words."""

    name: str
    sources: list[str]
    cflags: list[str]
    cuda_cflags: list[str]
    ldflags: list[str]
    include_folders: list[str]


def words_of(flags: list[str] | None) -> list[str]:
    return [word for flag in flags or () for word in shlex.split(flag)]


@dataclass
class Build:
    extension: Extension
    gpu: Gpu
    progress: Callable[[str], None]
    """It is told of each step that is not in the cache."""

    def library(self) -> tuple[Path, list[Built]]:
        """Build the library, and return it with the object files in it. Raises CompileError."""
        with compiler.scratch_folder() as scratch:
            objects = self._objects(scratch, is_quick=True)
            try:
                return self._linked(objects, scratch), objects
            except BuildFailed as failure:
                if not re.search(r"undefined reference to `(at|c10|torch)::", failure.log):
                    raise
            objects = self._objects(scratch, is_quick=False)
            return self._linked(objects, scratch), objects

    def _objects(self, scratch: Path, is_quick: bool) -> list[Built]:
        # A .cu file has two compilers at work, each with up to 2 GB.
        pool = ThreadPoolExecutor(int(os.environ.get("MAX_JOBS") or 0) or min(max((os.cpu_count() or 1) // 2, 2), 4))
        try:
            order = sorted(self.extension.sources, key=lambda source: not source.endswith(".cu"))
            started = {source: pool.submit(self._object, source, scratch, is_quick) for source in order}
            pool.submit(in_process.runtime_library).result()
            made = {source: future.result() for source, future in started.items()}
            return [made[source] for source in self.extension.sources]
        finally:
            with toolchain.all_stopped_in(scratch):
                pool.shutdown(cancel_futures=True)

    def _object(self, source: str, scratch: Path, is_quick: bool) -> Built:
        read_source(Path(source))  # It says what is wrong with a path more clearly than a compiler does.
        whole = self._flags(source, headers.edited())
        quick = quick_headers.for_source(Path(source), self.extension.include_folders) if is_quick else None
        if quick is None:
            return self._compiled(source, whole, scratch)
        if built := Built.cached(self._key(source, whole)):
            return built
        try:
            return self._compiled(source, self._flags(source, quick), scratch)
        except BuildFailed as failure:
            if not quick_headers.could_explain(failure.finding):
                raise
            where = "".join(f"{place}: " for place in failure.finding.places)
            self.progress(f"{where}{failure.finding.message}; trying again with all of PyTorch's headers")
        return self._compiled(source, whole, scratch)

    def _flags(self, source: str, generated: dict[str, str]) -> list[str]:
        from torch.utils.cpp_extension import COMMON_NVCC_FLAGS

        extension = self.extension
        flags = [f"-DTORCH_EXTENSION_NAME={extension.name}", "-DTORCH_API_INCLUDE_EXTENSION_H"]
        flags += ["-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE", *(f"-I{folder}" for folder in extension.include_folders)]
        flags += headers.include_flags(generated)
        if not source.endswith(".cu"):
            cuda = ["-isystem", str(toolchain.OUR_HEADERS), "-isystem", str(toolchain.toolkit() / "include")]
            return [*flags, *cuda, "-fPIC", "-std=c++20", *compiler.HOST_FLAGS, *extension.cflags]
        own = extension.cuda_cflags
        standard = [] if any(re.match("--?std", word) for word in own) else ["-std=c++20"]
        # The host's code in a .cu file only launches kernels. To optimise it would take longer than it ever runs.
        return [*flags, *COMMON_NVCC_FLAGS, *standard, *without_host_optimisation(own), "-Xcompiler", "-fPIC"]

    def _key(self, source: str, flags: list[str]) -> list[object]:
        return ["extension", source, flags, self.gpu.name if source.endswith(".cu") else "", compiler.tools_version()]

    def _compiled(self, source: str, flags: list[str], scratch: Path) -> Built:
        key = self._key(source, flags)
        with compiler.exclusively(name := hashlib.sha256(repr(key).encode()).hexdigest()[:16]):
            return Built.cached(key) or self._compile(source, flags, scratch / name)

    def _compile(self, source: str, flags: list[str], folder: Path) -> Built:
        self.progress(f"compiling {Path(source).name}")
        folder.mkdir(exist_ok=True)
        command = nvcc_command.parse(flags if source.endswith(".cu") else [])
        command.inputs = [source]
        nvcc_command.check_files(command)
        tools, target, started = ProgramCompiler(command, self.gpu, folder), folder / "made.o", time.time()
        if source.endswith(".cu"):
            tools.compile(source, target)
        else:
            tools.compile_on_host(source, flags, target)
        return builds.keep(self._key(source, flags), target, tools, started)

    def _linked(self, objects: list[Built], scratch: Path) -> Path:
        own = [word for word in self.extension.ldflags if not _is_stood_in_for(word)]
        libraries = [f"-L{_LIBRARIES}", "-lc10", "-ltorch_cpu", "-ltorch_python", *own]
        words = [*(built.path for built in objects), str(in_process.runtime_library()), *libraries]
        target = compiler.cache_folder() / f"{hashlib.sha256(repr(words).encode()).hexdigest()[:32]}.so"
        if not target.exists():
            self.progress("linking")
            # The library's edited copies of PyTorch's inline functions must win over those that are loaded already.
            flags = ["-shared", "-Wl,-Bsymbolic,-z,defs,--warn-unresolved-symbols"]
            draft = scratch / "library.so"
            succeeded, log = toolchain.run([toolchain.host_compiler(), *flags, *words, "-o", str(draft)], scratch)
            missing = [line for line in log.splitlines() if _UNDEFINED.search(line)]
            if missing or not succeeded:
                raise BuildFailed("\n".join(missing) if succeeded else re.sub(".*undefined reference.*\n", "", log))
            draft.replace(target)
        return target


def _is_stood_in_for(flag: str) -> bool:
    return flag in ("-lc10_cuda", "-ltorch_cuda") or (flag.startswith("-l") and nvcc_command.is_stood_in_for(flag[2:]))


def without_host_optimisation(words: list[str]) -> list[str]:
    """The flags without those that optimise host code. nvcc's own -O is one of them."""
    text = "\0".join(["", *words, ""])
    return re.sub(r"(?<!-Xptxas)(?<!--ptxas-options)(\0-Xcompiler[\0=]|\0)-O[0-3s](?=\0)", "", text).split("\0")[1:-1]
