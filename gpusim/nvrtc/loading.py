"""`gpusim.load`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from gpusim.diagnostics import InputError
from gpusim.nvrtc.files import read_source, user_source
from gpusim.ptx.parser import parse
from gpusim.runtime.debug_build import DebugFile
from gpusim.runtime.module import Module

CUDA_SUFFIXES = (".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp")


def load(
    path: str | PathLike[str],
    *,
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[str | PathLike[str]] = (),
    fast_math: bool = False,
    fmad: bool = True,
    debug: bool = False,
) -> Module:
    """Load a `.ptx` file, or compile a `.cu` file. The keywords are nvcc's -D, -I, --use_fast_math, --fmad and -G."""
    file = Path(path)
    if file.suffix.lower() == ".ptx":
        if defines or include_dirs or fast_math or not fmad or debug:
            raise InputError(f"{file} is compiled already, so compiler options cannot apply; load the .cu file")
        text = read_source(file)
        parsed = parse(text, str(file), user_source)
        has_variables = parsed.user_files and any(function.debug for function in parsed.functions.values())
        debug_file = DebugFile(lambda: text, lambda _: parse(text, str(file), user_source))
        return Module(parsed, text, debug_file if has_variables else None)
    if file.suffix.lower() not in CUDA_SUFFIXES:
        raise InputError(f"cannot load {file}: expected a .cu or a .ptx file")

    from gpusim.nvrtc.compiler import Options
    from gpusim.nvrtc.cuda_module import CudaModule

    macros = tuple(name if value is None else f"{name}={value}" for name, value in (defines or {}).items())
    folders = tuple(str(Path(folder).resolve()) for folder in include_dirs)
    return CudaModule(file, Options(macros, folders, fast_math, fmad, debug))
