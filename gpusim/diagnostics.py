"""Findings and errors: data, with one plain-text rendering."""

from __future__ import annotations

import difflib
import linecache
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpusim.notebook import Drawn

_HAZARDS = (
    *("race", "missing-fence", "undefined-value", "divergent-barrier", "stale-global", "unavailable-instruction"),
    *("undefined-behaviour", "missing-wait"),
    # These are mistakes of a program's host code.
    *("failed-call", "failed-launch", "copy-overrun", "copy-direction", "count-for-bytes", "bad-free", "double-free"),
    *("copy-after-free", "stream-race", "missing-sync", "lost-output", "repeated-update", "argument-type"),
)
_HEADINGS = {"fault": "error", "hazard": "warning", "hint": "hint"}
_WIDEST_EXCERPT = 160

_sources: dict[str, list[str]] = {}


def remember_source(file: str, text: str) -> None:
    """Keep a file's text as it was compiled, so that excerpts survive later edits and odd encodings."""
    _sources[file] = text.replace("\r\n", "\n").split("\n")


def source_lines(file: str) -> list[str]:
    """The lines of a source file or notebook cell; empty if its text is not to be had."""
    return _sources.get(file) or [line.rstrip("\r\n") for line in linecache.getlines(file)]


@dataclass(frozen=True, slots=True)
class Place:
    """A span of source text. Lines and columns count from 1; column 0 stands for the whole line."""

    file: str
    line: int
    column: int = 0
    end_column: int = 0
    caller: Place | None = None
    """Where the device function that holds this place was called."""

    @property
    def text(self) -> str:
        lines = source_lines(self.file)
        return lines[self.line - 1] if 0 < self.line <= len(lines) else ""

    @property
    def whole_line(self) -> Place:
        return Place(self.file, self.line)

    @property
    def brief(self) -> str:
        return f"{Path(self.file).name}:{self.line}"

    def __str__(self) -> str:
        file = Path(self.file)
        if file.is_relative_to(Path.cwd()):
            file = file.relative_to(Path.cwd())
        return f"{file}:{self.line}" + (f":{self.column}" if self.column else "")


@dataclass(frozen=True, slots=True)
class Label:
    """A place, and what happened there."""

    place: Place
    text: str = ""


@dataclass(frozen=True)
class Finding(Drawn):
    """Something wrong with a kernel: what, where, and what to do about it."""

    kind: str
    message: str
    labels: tuple[Label, ...] = ()
    """The last one is the main one."""
    notes: tuple[str, ...] = ()
    help: str = ""
    block: int | None = None
    thread: int | None = None
    """With `block`, the thread of the main label. Both are linear indices: see `Geometry`."""
    is_hint: bool = False
    address: int | None = field(default=None, compare=False)
    """For an access that is out of bounds, where it went."""

    @property
    def places(self) -> tuple[Place, ...]:
        return tuple(label.place for label in self.labels)

    @property
    def level(self) -> str:
        """A "fault" stops a launch. A "hazard" is wrong on some GPU, some day. A "hint" is only often a mistake."""
        if self.is_hint:
            return "hint"
        return "hazard" if self.kind in _HAZARDS else "fault"

    @property
    def is_warning(self) -> bool:
        """Whether the launch could finish all the same."""
        return self.level != "fault"

    def as_dict(self) -> dict[str, Any]:
        places = [
            {"file": label.place.file, "line": label.place.line, "column": label.place.column, "label": label.text}
            for label in self.labels
        ]
        return {
            "kind": self.kind,
            "level": self.level,
            "message": self.message,
            "places": places,
            "notes": list(self.notes),
            "help": self.help,
            "block": self.block,
            "thread": self.thread,
        }

    def __str__(self) -> str:
        lines = [f"{_HEADINGS[self.level]}[{self.kind}]: {self.message}"]
        gutter = " " * max((len(str(place.line)) for place in self.places), default=1)
        notes = list(self.notes)
        if self.labels:
            main = shown = self.labels[-1].place
            lines += [f"{gutter}--> {main}", f"{gutter} |"]
            for label in self.labels:
                if label.place.file != shown.file:
                    lines.append(f"{gutter}::: {label.place}")
                shown = label.place
                lines += _excerpt(label, "^" if label is self.labels[-1] else "-", gutter)
            lines.append(f"{gutter} |")
            while main.caller:
                main = main.caller
                notes.append(f"called from {main}")
        lines += [f"{gutter} = note: {note}" for note in notes]
        if self.help:
            lines.append(f"{gutter} = help: {self.help}")
        return "\n".join(lines)


def _cells(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _excerpt(label: Label, mark: str, gutter: str) -> list[str]:
    """A line of source with its span underlined."""
    place = label.place
    text = "".join(character if character.isprintable() else " " for character in place.text).rstrip()
    if not text:
        return [f"{gutter} | line {place.line}: {label.text}"]
    start = place.column - 1 if place.column else len(text) - len(text.lstrip())
    end = place.end_column - 1 if place.end_column > place.column else len(text)
    left = max(0, start - _WIDEST_EXCERPT // 2) if len(text) > _WIDEST_EXCERPT else 0
    text, start, end = text[left : left + _WIDEST_EXCERPT], start - left, end - left
    underline = " " * _cells(text[:start]) + mark * max(1, _cells(text[start:end]))
    return [f"{place.line:>{len(gutter)}} | {text}", f"{gutter} | {underline} {label.text}".rstrip()]


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A question that offers the closest choice, or nothing."""
    close = difflib.get_close_matches(name, list(choices), 1)
    return f"did you mean `{close[0]}`?" if close else ""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ranges(numbers: Iterable[int], most: int = 6) -> str:
    """0, 1, 2, 3, 8 as "0-3, 8"."""
    runs: list[list[int]] = []
    for number in sorted(set(map(int, numbers))):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    words = [str(first) if first == last else f"{first}-{last}" for first, last in runs]
    return ", ".join(words if len(words) <= most else [*words[: most - 2], "...", words[-1]])


def numbered(noun: str, numbers: Iterable[int]) -> str:
    """For example "lane 3" or "lanes 0-15"."""
    numbers = list(numbers)
    return f"{noun}{'' if len(numbers) == 1 else 's'} {ranges(numbers)}"


class Error(Exception):
    """The base of every error that gpusim raises on purpose."""


class InputError(Error, ValueError):
    """A value, file or launch shape that cannot be used."""


class ArgumentError(InputError, TypeError):
    """An argument of the wrong type, or the wrong number of them."""


class _HasFinding(Exception):
    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding


class CompileError(_HasFinding, InputError):
    """Source that cannot be compiled, or that uses what gpusim does not model."""

    @classmethod
    def at(cls, place: Place, message: str, help: str = "", kind: str = "compile") -> CompileError:
        return cls(Finding(kind, message, (Label(place),), help=help))


class KernelError(_HasFinding, Error):
    """A fault stopped the launch. The caller's arrays are as they were."""


class KernelWarning(_HasFinding, UserWarning):
    """A hazard: the launch finished, but a real GPU may give another result."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the place that the kernel had reached."""
