"""Reading source files, whatever their encoding and line endings."""

import codecs
import re
from pathlib import Path

from gpusim.diagnostics import InputError

MAX_FILE_BYTES = 64 * 2**20
PROGRAM_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx", ".c")
"""Of the files that nvcc compiles."""
_SOURCE_SUFFIXES = (*PROGRAM_SUFFIXES, ".cuh", ".h", ".hpp", ".py")
_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_LIBRARY = re.compile(
    r"[/\\](?:(?:site|dist)-packages[/\\](?:nvidia|cutlass_library|triton|torch)|cuda[-\d.]*|CUDA|usr[/\\]include"
    r"|gpusim[/\\]standins)[/\\](?:.*[/\\])?"
)


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 with its mark, GBK or Latin-1; with any line ending."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if is_utf16 else ("utf-8-sig", "gbk"):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        # Latin-1 text often decodes as GBK without an error. They are told apart by their non-ASCII bytes:
        # Chinese characters come in runs, whereas accented letters stand next to ASCII ones.
        is_accented = re.search(rb"[A-Za-z][\x80-\xff]|[\x80-\xff][A-Za-z]", data)
        if encoding != "gbk" or re.search(rb"[\x80-\xff]{4}", data) or not is_accented:
            break
    else:
        text = data.decode("latin-1")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def code_only(text: str) -> str:
    """C++ with its comments and strings blanked out. Every other character stays where it was."""
    return _NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)


def read_source(file: Path) -> str:
    try:
        if not file.is_file():
            raise InputError(f"there is no file {file}; check the path")
        if file.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{file} is over {MAX_FILE_BYTES >> 20} MiB; split it, or compile only the kernel you need"
            )
        return decode(file.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None


def user_source(name: str) -> str | None:
    """The text of a source file that PTX names, if it is here and is no library's."""
    if _LIBRARY.search(name) and not name.endswith(".cu"):
        return None
    if Path(name).suffix not in _SOURCE_SUFFIXES:
        return None
    try:
        return read_source(Path(name))
    except (InputError, ValueError):
        return None
