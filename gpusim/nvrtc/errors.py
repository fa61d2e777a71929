"""From the compiler's log to findings on the user's own lines."""

from __future__ import annotations

import linecache
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from gpusim.diagnostics import Finding, Label, Place
from gpusim.nvrtc.characters import with_character_named
from gpusim.nvrtc.compiler import Output
from gpusim.nvrtc.declarations import Declaration
from gpusim.nvrtc.unit import TranslationUnit

_HEADING = re.compile(
    r"^(?:(.*?)\((\d+)\): |At end of source: )?((?:catastrophic |internal )?error|warning|remark)[^:\n]*: (.*)",
    re.I | re.M,
)
_ASSEMBLER = re.compile(r"^ptxas (?:.*?line (\d+); )?(?:error|fatal) *: (.*)", re.M)
_BACK_END = re.compile(r"^warning: (.+?)\((\d+)\): Warning: (.*)", re.M)
_EXCERPT = re.compile(r"^  (.*)\n  ( *)\^", re.M)
_INSTANTIATED = re.compile(r"at line (\d+)(?: of (.+))?$", re.M)
_LOCATION = re.compile(r"\.loc\s+(\d+) (\d+)(?:.*inlined_at (\d+) (\d+))?")
_FILE = re.compile(r'\.file\s+(\d+) "(.*?)"')
_USUAL_FOLDERS = ("", "include", "inc", "src", "utils", "common", "Common")
_MOST_NOTES = 4
_LONGEST_MESSAGE = 600
_REMEDIES = {
    r"\b(torch|at|c10)::": "PyTorch's C++ types are not available; give the kernel plain pointers and sizes",
    r"\btexture ?<": "CUDA 12 removed texture references; use a texture object, in a whole program",
    r"\bcurand": "cuRAND is not available; draw the numbers with NumPy and pass them in",
}


@dataclass(frozen=True)
class LoggedError:
    """One error in the log."""

    message: str
    place: Place | None
    declaration: Declaration | None = None
    is_in_probe: bool = False
    """Whether it is in code that gpusim added to ask for a variable's type."""

    @property
    def is_syntax(self) -> bool:
        return self.message.startswith("expected")


def logged_errors(output: Output, unit: TranslationUnit) -> list[LoggedError]:
    """The errors of a failed compilation, from the C++ front end and from the assembler. There is at least one."""
    log, found = output.log, []
    headings = list(_HEADING.finditer(log))
    for heading, following in zip(headings, [*headings[1:], None]):
        if "error" in heading[3].lower():
            end = following.start() if following else len(log)
            found.append(_from_front_end(heading, log[heading.end() : end], unit))
    for line, message in _ASSEMBLER.findall(log):
        if not found or "aborted" not in message:
            place = _source_of(output.ptx, int(line), unit) if line else None
            origin = unit.origin(place.file, place.line, "", 0) if place else None
            found.append(LoggedError(f"the assembler refuses this: {message}", place, origin[1] if origin else None))
    return found or [LoggedError(log.strip() or "the compiler failed and gave no reason", None)]


def logged_warnings(output: Output, unit: TranslationUnit) -> list[LoggedError]:
    """The C++ front end's warnings about the user's own declarations."""
    log, found = output.log, []
    headings = list(_HEADING.finditer(log))
    for heading, following in zip(headings, [*headings[1:], None]):
        if heading[3].lower() == "warning" and heading[1] in unit.aliases.values():
            found.append(_from_front_end(heading, log[heading.end() : following and following.start()], unit))
    return [warning for warning in found if warning.declaration and not warning.is_in_probe]


def library_warnings(output: Output) -> list[tuple[str, str]]:
    """The code generator's warnings, each with the name of the library function in which it arose.

    It tells only the line in that function's header, and not who called it.
    """
    found = []
    for file, line, message in dict.fromkeys(_BACK_END.findall(output.log)):
        above = "".join(linecache.getlines(file)[: int(line)])
        found.append((message, "".join(re.findall(r"(\w+)\([^(){};]*\)\s*\{", above)[-1:])))
    return found


def _from_front_end(heading: re.Match[str], details: str, unit: TranslationUnit) -> LoggedError:
    """`heading` matches `file(line): error: message`. `details` is the text below it, with the excerpt and caret."""
    files = {alias: file for file, alias in unit.aliases.items()}
    name = heading[1] or ""
    line = int(heading[2] or 0)
    message = heading[4]
    excerpt = _EXCERPT.search(details)
    in_probes = "gpusim_probe::Variable" in details
    if name not in files:  # It is in a library, so report it at the user's line that instantiated the template.
        callers = [(file or name, int(at)) for at, file in _INSTANTIATED.findall(details)]
        if name.endswith(("h", "hpp")):
            message += f" (in {Path(name).name}, line {line})"
        name, line = next((caller for caller in callers if caller[0] in files), ("", 0))
        excerpt = None
    if heading[0].startswith("At end") and unit.declarations:
        return LoggedError(message, unit.declarations[-1].tokens[-1].place, unit.declarations[-1])
    if not name:
        return LoggedError(message, None)
    quoted_line = excerpt[1] if excerpt else ""
    caret_column = len(excerpt[2]) if excerpt else 0
    origin = unit.origin(files[name], line, quoted_line, caret_column)
    if origin is None:
        return LoggedError(message, Place(files[name], line))
    token, declaration = origin
    place = token.place if excerpt and "gpusim_probe" not in token.text else token.place.whole_line
    return LoggedError(message, place, declaration, token.kind == "probe" or (in_probes and not excerpt))


def _source_of(ptx: str, line: int, unit: TranslationUnit) -> Place | None:
    """The user's line that a line of PTX came from."""
    files = {number: unit.user_file(name) for number, name in _FILE.findall(ptx)}
    for found in reversed(_LOCATION.findall("\n".join(ptx.split("\n")[:line]))):
        for number, at in (found[:2], found[2:]):
            if (file := files.get(number)) and int(at):
                return Place(file, int(at))
    return None


def finding(found: list[LoggedError], unit: TranslationUnit) -> Finding:
    """The first error in full, and the next few in brief."""
    # If its first parameter has an unknown type, a kernel is parsed as a variable, and the compiler first objects
    # that `__global__` "does not apply here". The unknown type is the error to show.
    if "does not apply here" in found[0].message:
        found = [error for error in found if "is undefined" in error.message][:1] or found
    # The first error is always shown, but later ones only if they are in the user's own code.
    relevant = [found[0], *(error for error in found[1:] if not error.is_in_probe)]
    first, *others = (replace(error, message=error.message[:_LONGEST_MESSAGE]) for error in relevant)
    briefs = [f"{error.place.brief}: {error.message}" for error in others if error.place]
    notes = list(dict.fromkeys(briefs))[:_MOST_NOTES]
    labels = (Label(first.place),) if first.place else ()
    return with_character_named(Finding("compile", first.message, labels, tuple(notes), _remedy(first, unit)))


def _remedy(error: LoggedError, unit: TranslationUnit) -> str:
    """Advice for the commonest errors: a feature that is not modelled, a host-only name, or a missing header."""
    line = error.place.text if error.place else ""
    for pattern, remedy in _REMEDIES.items():
        if re.search(pattern, line):
            return remedy
    if not (undefined := re.match(r'identifier "(\w+)" is undefined', error.message)):
        return ""
    for declaration in unit.outline.by_name.get(undefined[1], ()):
        if declaration.kind == "host":
            remedy = "mark it `__device__`" if declaration.parameters_at else "pass it as an argument"
            return f"`{undefined[1]}` exists only on the host ({declaration.tokens[0].place.brief}); {remedy}"
    missing = list(unit.outline.preprocessor.skipped_headers)
    for name in missing:
        if folder := _nearby_folder(name, Path(error.place.file if error.place else "")):
            return f"`{name}` was not found, but there is one in {folder}; give that folder with -I"
    if missing:
        return f"if it comes from a header that was not found ({', '.join(missing[:6])}), give that folder with -I"
    return ""


def _nearby_folder(header: str, source: Path) -> Path | None:
    """Look where projects usually keep headers. It is only a suggestion, as the file may just share the name."""
    folders = [parent / name for parent in list(source.parents)[:5] for name in _USUAL_FOLDERS]
    return next((folder for folder in folders if os.path.isfile(folder / header)), None)  # noqa: PTH113 (it never raises)
