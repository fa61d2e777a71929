"""From what the compilers and the linker print to findings, and hints about what CUDA 13 removed."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from gpusim.diagnostics import Finding, Label, Place, plural, remember_source
from gpusim.nvrtc.characters import with_character_named
from gpusim.nvrtc.files import code_only, user_source
from gpusim.nvrtc.hints import compiler_warning

_COMPILER_ERROR = re.compile(
    r"^(?P<file>[^\n]+?)(?:\((?P<edg_line>\d+)\)|:(?P<line>\d+):\d+): "
    r"(?:fatal |catastrophic )?error(?: #[\w-]+)?: (?P<text>.*)",
    re.MULTILINE,
)
_COMPILER_WARNING = re.compile(
    r"^(?P<file>[^\n]+?)(?:\((?P<edg_line>\d+)\)|:(?P<line>\d+):\d+): [wW]arning(?: #[\w-]+)?: (?P<text>.*)",
    re.MULTILINE,
)
_UNDEFINED = re.compile(
    r"^(?:\S*ld: )?(?:(?P<file>[^\n]+?):(?P<line>\d+):)?.*?undefined reference to `(?P<name>.*?)'", re.MULTILINE
)
_MISSING_HEADER = re.compile(r"(\S+): No such file")
_MOST_NOTES = 5

# For a header or a function that is missing: a pattern of its name, and what to say.
_REMEDIES = {
    r"curand\w*\.h": 'cuRAND\'s headers come from pip; install them with: pip install "gpusim[cuda]"',
    r"(cute|cutlass)/.*": 'CuTe\'s headers come from pip; install them with: pip install "gpusim[cute]"',
    r"helper_\w+\.h": "it is in the folder Common of NVIDIA's cuda-samples; give that folder with -I",
    r"(cublasLt|cublasXt|cufft|cusparse|cusolver|cudnn|npp|nccl|nvjpeg).*": (
        "of NVIDIA's libraries, only cuBLAS, cuRAND, Thrust and CUB are modelled"
    ),
    r"(GL|GLES\w*)/.*|cuda(Graphics|GL).*": "OpenGL is not modelled; write the picture to a file",
    r"cuda.*Mipmapped.*": "mipmaps are not modelled; use a CUDA array for each level",
    r"cu[A-Z].*": "of the driver API only tensor maps are modelled; use the runtime's call",
    r"(__)?cuda.*|cublas.*|curand.*": "docs/programs.md lists the calls that are",
}

_FIELD_ATTRIBUTES = {
    "clockRate": "ClockRate",
    "memoryClockRate": "MemoryClockRate",
    "computeMode": "ComputeMode",
    "deviceOverlap": "AsyncEngineCount",
    "kernelExecTimeoutEnabled": "KernelExecTimeout",
    "maxTexture1DLinear": "MaxTexture1DLinearWidth",
    "singleToDoublePrecisionPerfRatio": "SingleToDoublePrecisionPerfRatio",
    "cooperativeMultiDeviceLaunch": "CooperativeLaunch",
}
_REMOVED = re.compile(
    rf"(?:\.|->)\s*(?P<field>{'|'.join(_FIELD_ATTRIBUTES)})\b"
    r"|\b(?P<call>cudaThread(?:Synchronize|Exit|[GS]etLimit|[GS]etCacheConfig))\s*\("
    r"|\b(?P<warp>__(?:shfl(?:_up|_down|_xor)?|any|all|ballot))\s*\(",
    re.DOTALL,
)


def _remedy(name: str) -> str:
    return next((remedy for pattern, remedy in _REMEDIES.items() if re.fullmatch(pattern, name)), "")


def _place(file: str | None, line: str | None) -> Place | None:
    """Only in the user's own files."""
    if not file or not line or (text := user_source(file := str(Path(file).absolute()))) is None:
        return None
    remember_source(file, text)
    return Place(file, int(line))


def failure(log: str) -> Finding:
    """The first error, with the next few as notes."""
    if errors := list(_COMPILER_ERROR.finditer(log)):
        return with_character_named(_compiler_failure(errors))
    if missing := list(_UNDEFINED.finditer(log)):
        return _linker_failure(missing)
    help = ""
    if "unsupported GNU version" in log or "unsupported clang version" in log:
        help = "CUDA 13.0 needs gcc 6 to 15 or clang up to 20; install one, and name it in the variable NVCC_CCBIN"
    lines = [line.strip() for line in log.splitlines() if line.strip()] or ["nvcc failed, and did not say why"]
    return Finding("compile", lines[0], notes=tuple(lines[1 : 1 + _MOST_NOTES]), help=help)


def split_warnings(log: str, user_files: Collection[str]) -> tuple[list[Finding], str]:
    """The compilers' warnings about these files, as hints; and the rest of the log."""
    hints, rest = [], ""
    for entry in re.split(r"(?<=\n)(?=\S)", log):
        found, place = _COMPILER_WARNING.match(entry), None
        if found and str(Path(found["file"]).resolve()) in user_files:
            place = _place(found["file"], found["edg_line"] or found["line"])
        if found and place and (hint := compiler_warning(found["text"], place)):
            hints.append(hint)
        elif not entry.startswith("Remark: "):  # It tells how to suppress warnings.
            rest += entry
    return list(dict.fromkeys(hints)), rest


def _compiler_failure(errors: list[re.Match[str]]) -> Finding:
    def line_of(error: re.Match[str]) -> str:
        return error["edg_line"] or error["line"]

    first, others = errors[0], errors[1:]
    place = _place(first["file"], line_of(first))
    notes = [] if place else [f"in {first['file']}:{line_of(first)}"]
    notes += [f"{Path(error['file']).name}:{line_of(error)}: {error['text']}" for error in others[:_MOST_NOTES]]
    if len(others) > _MOST_NOTES:
        notes.append(f"and {plural(len(others) - _MOST_NOTES, 'more error')}")
    help = ""
    if header := _MISSING_HEADER.match(first["text"]):
        help = _remedy(header[1]) or "give the folder that holds it with -I"
    elif "unsupported GNU version" in first["text"]:
        help = "CUDA 13.0 needs gcc 6 to 15 or clang up to 20; install one, and name it in the variable NVCC_CCBIN"
    elif re.search(r"\btexture\b|cudaBindTexture", first["text"]):
        help = "CUDA 12 removed texture references; use a texture object, from `cudaCreateTextureObject`"
    elif '__host__ function("cudaDeviceSynchronize")' in first["text"]:
        help = "CUDA 12 removed it from kernels; launch what must come after the children into `cudaStreamTailLaunch`"
    elif re.search(r"calling a __global__ function.*from a|separate compilation", first["text"]):
        help = "a launch from a kernel needs relocatable device code: add -rdc=true"
    elif unknown := re.match(r'identifier "(cublas\w+)" is undefined', first["text"]):
        return _not_modelled([unknown[1]], place)
    return Finding("compile", first["text"], (Label(place),) if place else (), tuple(notes), help)


def _linker_failure(missing: list[re.Match[str]]) -> Finding:
    if unmodelled := [found for found in missing if _remedy(found["name"])]:
        place = next(filter(None, (_place(found["file"], found["line"]) for found in unmodelled[:1])), None)
        return _not_modelled([re.sub("_pt(ds|sz)$", "", found["name"]) for found in unmodelled], place)
    name, place = missing[0]["name"], _place(missing[0]["file"], missing[0]["line"])
    help = "name the source file or the library that defines it too"
    return Finding("compile", f"`{name}` is used, but never defined", (Label(place),) if place else (), help=help)


def _not_modelled(names: list[str], place: Place | None) -> Finding:
    first, *others = dict.fromkeys(names)
    notes = (
        (f"nor {'is' if len(others) == 1 else 'are'} {', '.join(f'`{name}`' for name in others)}",) if others else ()
    )
    return Finding("unsupported", f"`{first}` is not modelled", (Label(place),) if place else (), notes, _remedy(first))


def removed_names(files: list[str]) -> Iterator[Finding]:
    """A hint for the first use of each. Our headers put them back, so that the program builds."""
    seen = set()
    for file in files:
        text = code_only(user_source(file) or "")
        for found in _REMOVED.finditer(text):
            if not found.lastgroup or (name := found[found.lastgroup]) in seen:
                continue
            seen.add(name)
            if found["field"]:
                help = f"ask `cudaDeviceGetAttribute` for `cudaDevAttr{_FIELD_ATTRIBUTES[name]}`"
            elif found["call"]:
                help = f"call `{name.replace('Thread', 'Device').replace('Exit', 'Reset')}`"
            else:
                help = f"call `{name}_sync`, with a mask of the lanes that take part"
            yield removed(f"`{name}`", Place(file, text.count("\n", 0, found.start()) + 1), help)


def removed(what: str, place: Place | None, help: str) -> Finding:
    message = f"{what} works here, but NVIDIA's CUDA 13 no longer has it"
    return Finding("removed", message, (Label(place),) if place else (), help=help, is_hint=True)
