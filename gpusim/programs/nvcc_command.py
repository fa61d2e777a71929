"""nvcc's command line, sorted into what gpusim must change and what it passes on."""

from __future__ import annotations

import codecs
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from gpusim.diagnostics import Finding, InputError
from gpusim.gpus import Gpu
from gpusim.nvrtc.files import PROGRAM_SUFFIXES

_OLDEST_ARCHITECTURE = 75
_MAX_OPTION_FILES = 100


def _names(text: str) -> dict[str, str]:
    """From "-o/--output-file ..." to a table that gives the short name for either."""
    return {name: pair.split("/")[0] for pair in text.split() for name in pair.split("/")}


_WITH_VALUE = _names("""
    -o/--output-file -include/--pre-include -l/--library -D/--define-macro -U/--undefine-macro -I/--include-path
    -isystem/--system-include -L/--library-path -odir/--output-directory -ccbin/--compiler-bindir -x/--x -std/--std
    -O/--optimize -m/--machine -Xcompiler/--compiler-options -Xlinker/--linker-options -Xptxas/--ptxas-options
    -Xarchive/--archive-options -Xnvlink/--nvlink-options -Xfatbin -Xcudafe -t/--threads -keep-dir/--keep-dir
    -MF/--dependency-output -MT/--dependency-target-name -arch/--gpu-architecture -code/--gpu-code
    -gencode/--generate-code -maxrregcount/--maxrregcount -diag-error/--diag-error -diag-suppress/--diag-suppress
    -diag-warn/--diag-warn -optf/--options-file -rdc/--relocatable-device-code -cudart/--cudart -cudadevrt/--cudadevrt
    -default-stream/--default-stream -ftz/--ftz -fmad/--fmad -prec-div/--prec-div -prec-sqrt/--prec-sqrt -dopt/--dopt
    -Werror/--Werror -run-args/--run-args -compress-mode/--compress-mode -ftemplate-depth/--ftemplate-depth
    -arbin/--archiver-binary -ldir/--libdevice-directory -target-dir/--target-directory -e/--entries -time/--time
""")
_STICKY = "lDUILOmt"
"""Options whose value may follow with no space, as in -lcublas."""
_PHASES = {"compile": "-c --compile -dc --device-c -dw --device-w", "device link": "-dlink --device-link"} | {
    "other": "-ptx --ptx -cubin --cubin -fatbin --fatbin -cuda --cuda -E --preprocess -M --generate-dependencies -MM "
    "--generate-nonsystem-dependencies -V --version -h --help -arch-ls --list-gpu-arch -code-ls --list-gpu-code",
    "archive": "-lib --lib",
    "run": "-run --run",
}
_PHASE_OF = {flag: phase for phase, flags in _PHASES.items() for flag in flags.split()}
_WITHOUT_VALUE = ("-lineinfo", "-link", "-ltoir", "-lto", "-dlto", "-time", "-malign-double")
"""These only look like an option with a value stuck to it."""
_DROPPED = ("-cudart", "-cudadevrt", "-code", "-compress-mode", "-Xfatbin", "-dlto", "-lto", "-lineinfo")
_STOOD_IN_FOR = re.compile(r"(cudart|cudadevrt|cuda|cublas|cublasLt|curand|culibos|nvToolsExt)(_static)?")


@dataclass
class NvccCommand:
    phase: str = "link"
    """link, compile, archive, run, device link; or other, which needs nothing of gpusim's but the architecture."""
    inputs: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    """For the real nvcc."""
    output: str | None = None
    output_folder: str = "."
    all_inputs_are_cuda: bool = False
    is_relocatable: bool = False
    """Whether device code may use what another file defines."""
    architectures: list[str] = field(default_factory=list)
    """Those that are asked for, such as "80" or "90a"."""
    run_arguments: list[str] = field(default_factory=list)
    dependency_options: list[str] = field(default_factory=list)

    def is_source(self, file: str) -> bool:
        return Path(file).suffix.lower() in PROGRAM_SUFFIXES

    def is_cuda(self, file: str) -> bool:
        return Path(file).suffix.lower() == ".cu" or (self.all_inputs_are_cuda and self.is_source(file))

    def architecture(self, gpu: Gpu) -> str:
        """The newest that is asked for and that the GPU could run, as a driver would choose; or else the GPU's own."""
        possible = [name for name in self.architectures if _can_run(gpu, name)]
        return max(possible, key=lambda name: (_number(name), name), default=gpu.architecture)

    def architecture_hints(self, gpu: Gpu) -> list[Finding]:
        chosen = self.architecture(gpu)
        old = [name for name in self.architectures if _number(name) < _OLDEST_ARCHITECTURE]
        if not old and (chosen in self.architectures or not self.architectures):
            return []
        if old:
            message = f"CUDA 13 no longer compiles for sm_{old[0]}, so this was built for sm_{chosen}"
        else:
            message = (
                f"the {gpu.title} cannot run code for sm_{self.architectures[0]}, so this was built for sm_{chosen}"
            )
        return [Finding("architecture", message, help=f"say -arch=sm_{chosen}, or -arch=native", is_hint=True)]

    def with_newer_standard(self, log: str) -> NvccCommand | None:
        """The command to try next, if the build's `log` says that NVIDIA's headers no longer take its -std."""
        if "-std" not in self.options or not re.search(r"requires at least C\+\+ ?17", log):
            return None
        options = ["c++17" if before == "-std" else word for before, word in pairwise(["", *self.options])]
        return replace(self, options=options)


OLD_STANDARD = Finding(
    "removed",
    "CUDA 13's Thrust, CUB and libcu++ no longer compile before C++17, so this was built as C++17",
    help="say -std=c++17",
    is_hint=True,
)


def _number(architecture: str) -> int:
    return int(architecture.rstrip("af"))


def _can_run(gpu: Gpu, architecture: str) -> bool:
    """Code for a plain architecture runs on later GPUs too. With a suffix, it runs only on its own."""
    number, own = _number(architecture), _number(gpu.architecture)
    return _OLDEST_ARCHITECTURE <= number <= own if architecture.isdigit() else number == own


def parse(words: list[str]) -> NvccCommand:
    command, left, option_files = NvccCommand(), list(words), 0
    while left:
        word = left.pop(0)
        if not word.startswith("-"):
            command.inputs.append(word)
            continue
        name, value = _option(word, left)
        if name == "-optf":
            if (option_files := option_files + 1) > _MAX_OPTION_FILES:
                raise InputError(f"over {_MAX_OPTION_FILES} files of options name each other; break the cycle")
            left[:0] = _read_options(value or "")
        else:
            _take(command, name, value)
    return command


def check_path(path: Path, remedy: str = "rename or move", also: str = "") -> None:
    """nvcc gives paths to a shell, which would expand or run parts of some. `also` has more characters to refuse."""
    if special := re.search(rf'[$`"\\{also}]', str(path)):
        raise InputError(f"nvcc cannot take a path with {special[0]} in it; {remedy} {path}")
    if re.search("[\udc80-\udcff\n]", str(path)):
        raise InputError(f"nvcc cannot take a path that is not one line of UTF-8; {remedy} {path}")


def check_files(command: NvccCommand) -> None:
    folders = [folder for name, folder in pairwise(command.options) if name in ("-I", "-L", "-isystem")]
    for path in (Path(name).resolve() for name in (*command.inputs, *folders, command.output or ".")):
        check_path(path)
    for source in (Path(name) for name in command.inputs if command.is_source(name)):
        if command.is_cuda(str(source)):  # Its name goes into a list that nvcc splits at commas.
            check_path(Path(source.name), also=",")
        with suppress(OSError), source.open("rb") as file:
            if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                raise InputError(f"{source} is in UTF-16, which nvcc cannot read; save it as UTF-8")


def is_stood_in_for(library: str) -> bool:
    """`library` is what follows -l."""
    return bool(_STOOD_IN_FOR.fullmatch(library))


def _option(word: str, left: list[str]) -> tuple[str, str | None]:
    """An option's short name and its value, which may be the next word."""
    name, equals, value = word.partition("=")
    if name in _WITH_VALUE and (equals or word not in _WITHOUT_VALUE):
        if not equals and not left:
            raise InputError(f"{word} needs a value; see `gpusim nvcc --help`")
        return _WITH_VALUE[name], value if equals else left.pop(0)
    is_long_name = word in _PHASE_OF or word in _WITHOUT_VALUE
    if len(word) > 2 and word[1] in _STICKY and not is_long_name:
        return word[:2], word[2:]
    return word, None


def _read_options(files: str) -> list[str]:
    try:
        return [word for file in files.split(",") for word in shlex.split(Path(file).read_text(encoding="utf-8"))]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the options in {files} ({error}); check the path") from None


def _take(command: NvccCommand, name: str, value: str | None) -> None:
    if name in _DROPPED or name == "--generate-line-info":
        return
    if value is None:
        if name in ("-MD", "-MMD", "-MP"):
            command.dependency_options.append(name)
        elif name not in _PHASE_OF or _PHASE_OF[name] == "other":
            command.options.append(name)
        command.is_relocatable |= name in ("-dc", "--device-c")
        command.phase = _PHASE_OF.get(name, command.phase)
    elif name == "-o":
        command.output = value
    elif name == "-rdc":
        command.is_relocatable = value == "true"
    elif name == "-odir":
        command.output_folder = value
    elif name == "-run-args":
        command.run_arguments += value.split(",")
    elif name in ("-MF", "-MT"):
        command.dependency_options += [name, value]
    elif name in ("-arch", "-gencode"):
        command.architectures += re.findall(r"(?:sm|compute)_(\d{2,3}[af]?)", value)[:1]
    elif name == "-x" and value == "cu":
        command.all_inputs_are_cuda = True
    elif name == "-l":
        command.options += [f"-l{library}" for library in value.split(",") if not is_stood_in_for(library)]
    elif name in ("-I", "-isystem") and Path(value, "cuda_runtime_api.h").is_file():
        return  # A system's toolkit may be another version than the one that builds this.
    else:
        command.options += [name, value]
