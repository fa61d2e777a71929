"""Compiling and linking with the real nvcc, against the shim in place of NVIDIA's runtime."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from gpusim import cache as ptx_cache
from gpusim.diagnostics import CompileError, InputError
from gpusim.gpus import Gpu
from gpusim.nvrtc.files import user_source
from gpusim.programs import build_errors, fatbin, names, toolchain
from gpusim.programs.nvcc_command import NvccCommand, check_path

_HERE = Path(__file__).parent
HOST_FLAGS = ("-g1", "-fno-optimize-sibling-calls")
"""With these, a call stack tells the user's line."""
_UNRESOLVED = re.compile(r"\.extern \.func\s+(\([^()]*\)\s*)?(?!vprintf|__assertfail|malloc|free|__cuda|cuda)\w")
_EXTERN_IGNORED = "#20044-D"
"""nvcc's warning that it takes an `extern __device__` variable for a definition."""
_ROOM_TO_BUILD = 1 << 25
"""With fewer free bytes than this, a failure that has no line is put down to the disk."""
_ABANDONED_SECONDS = 3600
_OTHER_FOLDER = "name another folder in GPUSIM_CACHE_DIR"


class BuildFailed(CompileError):
    def __init__(self, log: str) -> None:
        super().__init__(build_errors.failure(log))
        self.log = log


def cache_folder() -> Path:
    folder = ptx_cache.folder() / "programs"
    check_path(folder, f"{_OTHER_FOLDER}, in place of", also=",")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(folder, error) from None
    return folder


def _unwritable(folder: Path, error: OSError) -> InputError:
    return InputError(f"cannot write to {folder}: {error.strerror}; {_OTHER_FOLDER}")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It is in the cache, so that a finished file can be renamed into place."""
    parent = cache_folder()
    for other in parent.glob("*.tmp"):  # A build that was killed could not remove its own.
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(other)
    try:
        scratch = tempfile.TemporaryDirectory(".tmp", dir=parent)
    except OSError as error:
        raise _unwritable(parent, error) from None
    with scratch as folder:
        yield Path(folder)


@contextmanager
def exclusively(name: str) -> Iterator[None]:
    """Of several processes that need the same thing, one builds it while the others wait."""
    import fcntl  # Windows has none, and builds nothing.

    with (cache_folder() / f"{name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@cache
def own_version() -> str:
    """Changes whenever something of gpusim's or NVIDIA's does that goes into an executable."""
    ours = sorted(file for pattern in ("shim/*", "include/**/*.*", "api/*.py", "*.py") for file in _HERE.glob(pattern))
    files = (*ours, Path(toolchain.tool("nvcc")), Path(toolchain.host_compiler()))
    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr([stamps, sys.executable]).encode()).hexdigest()


@cache
def tools_version() -> str:
    """Changes whenever something does that goes into an object file."""
    headers = [file.read_bytes() for file in sorted(toolchain.OUR_HEADERS.rglob("*.*"))]
    tools = [(file, Path(file).stat().st_mtime_ns) for file in (toolchain.tool("nvcc"), toolchain.host_compiler())]
    return hashlib.sha256(repr([headers, tools]).encode()).hexdigest()


@dataclass
class ProgramCompiler:
    """Carries out one nvcc command, a file at a time."""

    command: NvccCommand
    gpu: Gpu
    scratch: Path
    log: str = ""
    """What the tools have printed, which is their warnings."""
    user_files: list[str] = field(default_factory=list)
    """The sources so far, and the headers that they include, less the system's and NVIDIA's."""
    has_unresolved_names: bool = False
    """Whether device code has used a function or a variable that its own file does not define."""

    def nvcc(self, *words: str) -> list[str]:
        # `-arch=compute_90a` would also build for plain compute_90, where Hopper's own code does not compile.
        architecture = "-gencode=arch=compute_{0},code=compute_{0}".format(self.command.architecture(self.gpu))
        ours = [architecture, f"-I{toolchain.OUR_HEADERS}", "-Xcompiler", ",".join(HOST_FLAGS)]
        if "-ccbin" not in self.command.options:
            ours += ["-ccbin", toolchain.host_compiler()]
        return [toolchain.tool("nvcc"), *ours, *words, *self.command.options, *_cute_headers()]

    def run(self, command: list[str]) -> None:
        succeeded, log = toolchain.run(command, self.scratch)
        self.log += log
        if succeeded:
            return
        failure = BuildFailed(self.log)
        if not failure.finding.labels:  # On a full disk, the tools say all kinds of things.
            if (free := shutil.disk_usage(self.scratch).free) < _ROOM_TO_BUILD:
                raise InputError(
                    f"the build fails, and the disk of {self.scratch.parent} has only {free:,} bytes free; "
                    f"make room, or {_OTHER_FOLDER}"
                )
            if re.search("File size limit exceeded|File too large|signal 25", log):
                raise InputError("the build needs larger files than this process may write; raise `ulimit -f`")
        raise failure

    def carry_out(self) -> Path:
        """Go as far as the command's phase. Returns the last file that was made."""
        command, folder = self.command, Path(self.command.output_folder)
        if command.phase == "compile":
            if command.output and len(command.inputs) > 1:
                raise InputError("-c with -o takes one source file; compile each by itself, or leave out -o")
            for source in command.inputs:
                self.compile(source, target := folder / (command.output or f"{Path(source).stem}.o"))
        elif command.phase == "archive":
            target = folder / (command.output or "a.a")
            self.run(self.nvcc("-lib", *self.objects(), "-o", str(target)))
        elif command.phase == "device link":  # Device code is linked when the program runs.
            target = folder / (command.output or "a_dlink.o")
            self.run([toolchain.host_compiler(), "-x", "c++", "-fPIC", "-c", os.devnull, "-o", str(target)])
        else:
            self.link(self.objects(), target := folder / (command.output or "a.out"))
        return target

    def compile(self, source: str, target: Path) -> None:
        """A second, debug build runs beside the real one. It gives the user's names, and `check` runs it too."""
        command, is_cuda = self.command, self.command.is_cuda(source)
        is_debug = "-G" in command.options or "--device-debug" in command.options
        language = ["-x", "cu", f"-rdc={str(command.is_relocatable).lower()}"] if is_cuda else []
        listing, debug_ptx = self.scratch / "dependencies.d", self.scratch / "debug.ptx"
        dependencies = command.dependency_options or ["-MMD", "-MF", str(listing)]
        flags = [*language, "-no-compress", *([] if is_debug else ["-lineinfo"]), *dependencies]
        with ExitStack() as stack:
            if is_cuda:
                words = [*language, "-ptx", source, "-o", str(debug_ptx), *([] if is_debug else ["-G"])]
                unoptimised = [*self.nvcc(*words), "-Xptxas", "-O0"]  # With -G, ptxas refuses the user's -O3.
                debug_build = stack.enter_context(toolchain.started(unoptimised, self.scratch))
            self.run(self.nvcc(*flags, "-c", source, "-o", str(target)))
            self.user_files += _user_files(source, listing)
            for ptx in fatbin.all_ptx_in(target.read_bytes()) if is_cuda else ():
                self.has_unresolved_names |= bool(_UNRESOLVED.search(ptx) or _EXTERN_IGNORED in self.log)
                if names.are_wanted_for(ptx) and toolchain.finish(debug_build)[0]:
                    names.store(ptx, debug_ptx.read_text(encoding="utf-8", errors="replace"))

    def compile_on_host(self, source: str, flags: list[str], target: Path) -> None:
        """Without nvcc, so the flags are the host compiler's own."""
        listing = self.scratch / "dependencies.d"
        self.run([toolchain.host_compiler(), *flags, "-MMD", "-MF", str(listing), "-c", source, "-o", str(target)])
        self.user_files += _user_files(source, listing)

    def objects(self) -> list[str]:
        """Compile the inputs that are sources. The others stay as they are."""
        objects = []
        for number, file in enumerate(self.command.inputs):
            if self.command.is_source(file):
                self.compile(file, target := self.scratch / f"{number}-{Path(file).stem}.o")
                file = str(target)
            objects.append(file)
        return objects

    def link(self, objects: list[str], target: Path) -> None:
        # A sanitizer brings its own `malloc`, and a static or shared object cannot replace it.
        own_malloc = not re.search("-fsanitize|-static|-shared", " ".join(self.command.options))
        shim = [self._shim_object("runtime"), *([self._shim_object("heap_blocks")] if own_malloc else [])]
        no_runtime = ["-cudart", "none", "-cudadevrt", "none", "--no-device-link"]
        self.run(self.nvcc(*no_runtime, *objects, *shim, "-lpthread", "-ldl", "-o", str(target)))

    def _shim_object(self, name: str) -> str:
        """Compiled once, into the cache. It is linked in whole, so an executable does not depend on the cache."""
        target = cache_folder() / f"{name}-{self.gpu.name}-{own_version()[:24]}.o"
        if not target.exists():
            source, draft = self.scratch / f"gpusim_{name}.cpp", self.scratch / f"gpusim_{name}.o"
            source.write_text(self._shim_source(name), encoding="utf-8")
            self.run([toolchain.host_compiler(), "-std=c++17", "-fPIC", "-w", "-c", str(source), "-o", str(draft)])
            draft.replace(target)
        return str(target)

    def _shim_source(self, name: str) -> str:
        if name != "runtime":
            return (_HERE / "shim" / f"{name}.cpp").read_text(encoding="utf-8")
        settings = {"GPUSIM_PYTHON": sys.executable, "GPUSIM_GPU": self.gpu.name}
        defines = "".join(f"#define {key} {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items())
        return defines + runtime_source(name)


def runtime_source(name: str) -> str:
    """A whole stand-in for libcudart. `name` is that of the file in shim/ that forwards the calls."""
    from gpusim.programs.api import CALLS

    text = "".join((_HERE / "shim" / f"{part}.cpp").read_text(encoding="utf-8") for part in ("common", name))
    table = f"void* const gpusim_entry_points[] = {{{', '.join(f'(void*){name}' for name in CALLS)}}};\n"
    return text + "".join(call.entry_points() for call in CALLS.values()) + table


def _cute_headers() -> list[str]:
    spec = find_spec("cutlass_library")
    return ["-isystem", str(Path(spec.origin).parent / "source" / "include")] if spec and spec.origin else []


def _user_files(source: str, listing: Path) -> list[str]:
    """`listing` is a rule for make, in which a space within a name has a backslash before it."""
    files = [source]
    with suppress(OSError):
        text = listing.read_text(encoding="utf-8", errors="surrogateescape")
        rule = text.replace("\\\n", " ").partition(": ")[2]
        files += [word.replace("\\ ", " ") for word in re.findall(r"(?:\\ |\S)+", rule)]
        listing.unlink()
    paths = dict.fromkeys(Path(file).resolve() for file in files)
    not_ours = (toolchain.toolkit().resolve(), toolchain.OUR_HEADERS.resolve())
    return [str(path) for path in paths if not any(map(path.is_relative_to, not_ours))]


def uses_openmp(sources: list[str]) -> bool:
    return any(re.search(r"#\s*(include\s*<omp\.h>|pragma\s+omp\b)", user_source(file) or "") for file in sources)
