"""What PyTorch's `_jit_compile` does: build an extension, and load it."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import BuiltinFunctionType, ModuleType
from typing import Any

import torch

from gpusim.diagnostics import InputError
from gpusim.nvrtc.files import user_source
from gpusim.programs import compiler, toolchain
from gpusim.runtime.context import current_gpu
from gpusim.runtime.execution import report
from gpusim.standins.progress import say
from gpusim.standins.torch import extensions
from gpusim.standins.torch.extensions import STATE
from gpusim.standins.torch.extensions.building import Build, Extension, words_of
from gpusim.standins.torch.extensions.host import TorchHost

_INLINE_SOURCES = ("main.cpp", "cuda.cu")
_modules: dict[Path, ModuleType] = {}
"""By library. A process cannot load one twice."""


def is_ours(sources: list[str], with_cuda: bool | None, is_standalone: bool, **others: Any) -> bool:
    """Whether gpusim builds this extension. It builds one without CUDA too if it can, which needs no Ninja."""
    if with_cuda or any(str(source).endswith(".cu") for source in sources):
        if is_standalone:
            raise InputError("`is_standalone` is not modelled for CUDA; build a whole program with `gpusim nvcc`")
        if sys.platform != "linux":
            raise InputError("CUDA extensions are built only on Linux; use WSL or the dev container")
        return True
    return toolchain.is_available() and not is_standalone and not any(str(each).endswith(".sycl") for each in sources)


def load(
    name: str,
    sources: list[str],
    extra_cflags: list[str] | None,
    extra_cuda_cflags: list[str] | None,
    extra_ldflags: list[str] | None,
    extra_include_paths: list[str] | None,
    build_directory: str,
    verbose: bool,
    is_python_module: bool,
    **others: Any,
) -> ModuleType | str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise InputError(f"an extension's name becomes a C++ name, so it cannot be {name!r}; use letters, digits and _")
    files, written_in = [Path(source).absolute() for source in sources], Path(build_directory).absolute()
    is_inline = all(file.parent == written_in and file.name in _INLINE_SOURCES for file in files)
    folders = [str(Path(str(folder).strip()).resolve()) for folder in extra_include_paths or ()]
    extension = Extension(
        name,
        [str(_lasting_copy(name, file) if is_inline else file) for file in files],
        words_of(extra_cflags),
        words_of(extra_cuda_cflags),
        words_of(extra_ldflags),
        [*folders, str(written_in)] if is_inline else folders,
    )
    library = _built(extension, verbose)
    STATE.host = STATE.host or TorchHost()
    if not is_python_module:
        with extensions.called():
            torch.ops.load_library(str(library))
        return str(library)
    if library not in _modules:
        _modules[library] = _imported(name, library)
    return _modules[library]


def _lasting_copy(name: str, file: Path) -> Path:
    """`load_inline` overwrites its files when a name is used again, but findings must quote what was compiled."""
    data = file.read_bytes()
    copy = compiler.cache_folder() / f"{name}-{hashlib.sha256(data).hexdigest()[:12]}" / file.name
    if not copy.is_file() or copy.read_bytes() != data:
        with compiler.scratch_folder() as scratch:
            (scratch / file.name).write_bytes(data)
            copy.parent.mkdir(exist_ok=True)
            (scratch / file.name).replace(copy)
    return copy


def _built(extension: Extension, is_verbose: bool) -> Path:
    started, steps = time.monotonic(), []

    def progress(step: str) -> None:
        steps.append(step)
        say(f"extension `{extension.name}`: {step}")

    library, objects = Build(extension, current_gpu(), progress).library()
    for built in objects:
        print(built.warnings if steps and is_verbose else "", end="", file=sys.stderr)
        for hint in built.hints:
            report(hint)
        STATE.has_backward_in_cpp |= any("AutogradContext" in (user_source(file) or "") for file in built.digests)
    if steps:
        progress(f"built in {time.monotonic() - started:.0f} s, and cached")
    return library


def _imported(name: str, library: Path) -> ModuleType:
    # pybind11 hands out the first module of each full name again, so each library gets a package of its own.
    spec = importlib.util.spec_from_file_location(f"gpusim_{library.stem}.{name}", library)
    assert spec and spec.loader
    with extensions.called():
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    _wrap_members(module, module.__name__)
    module.__name__ = name
    return module


def _wrap_members(owner: Any, package: str) -> None:
    """The functions of a module, and those of its own classes and submodules."""
    for name, member in list(vars(owner).items()):
        if isinstance(member, BuiltinFunctionType) or type(member).__name__ == "instancemethod":
            setattr(owner, name, _wrapped(getattr(owner, name)))
        elif isinstance(member, staticmethod):
            setattr(owner, name, staticmethod(_wrapped(member.__func__)))
        elif _is_part_of(package, member):
            _wrap_members(member, package)


def _is_part_of(package: str, member: object) -> bool:
    if isinstance(member, ModuleType):
        return member.__name__.startswith(package)
    is_class = isinstance(member, type) and not hasattr(member, "__members__")  # An enum has no code of the user's.
    return is_class and member.__module__.startswith(package)


def _wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with extensions.called():
            return function(*args, **kwargs)

    return call
