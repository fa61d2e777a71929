"""`gpusim.load`."""

import hashlib
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from gpusim.diagnostics import ArgumentError, InputError
from gpusim.nvrtc.files import MAX_FILE_BYTES, code_only, decode, read_source, user_source
from gpusim.ptx.parser import parse
from gpusim.runtime.debug_build import DebugFile
from gpusim.runtime.module import Module

CUDA_SUFFIXES = (".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp")


def load(
    path: str | PathLike[str] | None = None,
    *,
    source: str | None = None,
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[str | PathLike[str]] = (),
    fast_math: bool = False,
    fmad: bool = True,
    debug: bool = False,
) -> Module:
    """Load a `.ptx` file, or compile a `.cu` file; or do either with the text that is given as `source`.

    The other keywords are nvcc's -D, -I, --use_fast_math, --fmad and -G.
    """
    if path is not None and source is None:
        file, text = _from_disk(path)
    elif path is None and source is not None:
        file, text = as_file(source)
    else:
        raise ArgumentError("give `load` either a file's path or `source=`, and not both")
    if file.suffix.lower() == ".ptx":
        if defines or include_dirs or fast_math or not fmad or debug:
            raise InputError(f"{file} is compiled already, so compiler options cannot apply; load the .cu file")
        parsed = parse(text, str(file), user_source)
        has_variables = parsed.user_files and any(function.debug for function in parsed.functions.values())
        debug_file = DebugFile(lambda: text, lambda _: parse(text, str(file), user_source))
        return Module(parsed, text, debug_file if has_variables else None)

    from gpusim.nvrtc.compiler import Options
    from gpusim.nvrtc.cuda_module import CudaModule

    macros = tuple(name if value is None else f"{name}={value}" for name, value in (defines or {}).items())
    folders = tuple(str(Path(folder).resolve()) for folder in include_dirs)
    return CudaModule(file, text, Options(macros, folders, fast_math, fmad, debug))


def _from_disk(path: str | PathLike[str]) -> tuple[Path, str]:
    if "__global__" in str(path) or "\n" in str(path):
        raise ArgumentError("this looks like code, and not like a path; pass it as `source=`")
    file = Path(path)
    if file.suffix.lower() not in (".ptx", *CUDA_SUFFIXES):
        raise InputError(f"cannot load {file}: expected a .cu or a .ptx file")
    return file, read_source(file)


def as_file(source: str) -> tuple[Path, str]:
    """A name for findings to show, and the text. Each text has its own name, as if it lay in the current folder."""
    if not isinstance(source, str):
        raise ArgumentError(f"`source` takes a string, not a {type(source).__name__}; give a path without `source=`")
    data = source.encode(errors="replace")
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"`source` is over {MAX_FILE_BYTES >> 20} MiB; give only the kernel that you need")
    text = decode(data)
    suffix = ".ptx" if code_only(text).lstrip().startswith(".version") else ".cu"
    return Path(f"<source-{hashlib.sha256(data).hexdigest()[:8]}>{suffix}"), text
