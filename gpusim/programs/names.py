"""The user's names and C types for a program's kernels and variables.

Optimised PTX has neither. They are read from a debug build when a file is compiled, and kept in the cache under the
digest of its optimised PTX. Without them, as on another machine, findings count bytes.
"""

import hashlib
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from gpusim import cache as disk
from gpusim.diagnostics import InputError
from gpusim.nvrtc.files import user_source
from gpusim.programs.toolchain import INSTALL, OUR_HEADERS
from gpusim.ptx.debug_info import DebugNames, DeclaredName, read_names
from gpusim.ptx.ir import PtxModule, SourceName
from gpusim.ptx.mangling import name_parts, without_static_prefix
from gpusim.runtime.debug_build import MOST_LINES, code_of

_LIBRARIES = ("cub", "thrust", "cuda")
_ENTRY = re.compile(r"\.entry\s+([\w$]+)")


@cache
def program_source(file: str) -> str | None:
    """The text of one of the user's own files, or None for any other."""
    is_ours = Path(file).is_relative_to(OUR_HEADERS) or Path(file).name.startswith(("tmpxft_", "gpusim_runtime"))
    return None if is_ours else user_source(file)


def is_librarys(symbol: str) -> bool:
    """Whether a kernel is one of CUB's or Thrust's own."""
    parts = name_parts(symbol)
    return len(parts) > 1 and parts[0] in _LIBRARIES


def with_template_arguments(name: str, symbol: str) -> str:
    """Debug information calls a trait's result `type`, so all the instances of a dispatch macro would share a name."""
    if not re.fullmatch(r"[\w:]+<([\w ]+, )*type(, [\w ]+)*>", name) or not (tool := shutil.which("c++filt")):
        return name
    run = subprocess.run(
        [tool, "--no-params", without_static_prefix(symbol)], capture_output=True, text=True, check=False
    )
    _, bracket, arguments = run.stdout.strip().partition("<")
    return name.partition("<")[0] + bracket + arguments if bracket else name


def are_wanted_for(ptx: str) -> bool:
    """The debug build of a file that only calls Thrust would take long, and would name nothing of the user's."""
    entries = _ENTRY.findall(ptx)
    return not entries or not all(map(is_librarys, entries))


def _key(ptx: str, what: str = "names") -> list[str]:
    return [what, hashlib.sha256(ptx.encode()).hexdigest()]


def store(ptx: str, debug_ptx: str) -> None:
    try:
        disk.write(_key(ptx), read_names(debug_ptx).as_json())
    except ImportError:
        raise InputError(f"reading a program's names needs pyelftools; {INSTALL}") from None
    disk.write(_key(ptx, "debug build"), debug_ptx if code_of(debug_ptx).count("\n") <= MOST_LINES else "")


def debug_build_of(ptx: str) -> str:
    """The debug build that was made beside this PTX. Raises InputError if it was not kept."""
    stored = disk.read(_key(ptx, "debug build"))
    if not stored:
        raise InputError("it is not in the cache; build the program again" if stored is None else "it is too large")
    return str(stored)


def load(files: list[str]) -> DebugNames:
    """`files` has the PTX of each."""
    known = DebugNames({}, {})
    for stored in filter(None, (disk.read(_key(ptx)) for ptx in files)):
        more = DebugNames.from_json(stored)
        known = DebugNames(known.kernels | more.kernels, known.variables | more.variables)
    return known


def apply(known: DebugNames, module: PtxModule) -> None:
    """Give the module's variables and parameters their source names."""
    for symbol in module.variables:
        if declared := known.variable(symbol):
            module.source_names[symbol] = _source_name(declared)
    for function in module.functions.values():
        for symbol, variable in function.variables.items():
            if variable.space == "shared" and (declared := known.variable(symbol)):
                function.source_names[symbol] = _source_name(declared)
        kernel = known.kernel(function.name) if function.is_entry else None
        for param, declared in zip(function.params, kernel.parameters if kernel else ()):
            if declared.name:
                function.source_names[param.name] = _source_name(declared)


def _source_name(declared: DeclaredName) -> SourceName:
    type = declared.type
    return SourceName(declared.name, "u64") if type.is_pointer else SourceName(declared.name, type.element, type.shape)
