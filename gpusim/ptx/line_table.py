"""From `.file` and `.loc` directives to the user's own source lines."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from gpusim.diagnostics import Place, remember_source
from gpusim.ptx.ir import Function

_NUMBERS = r"(\d{1,9})\s+(\d{1,9})\s+(\d{1,9})"
_LOC = re.compile(rf"\.loc\s+{_NUMBERS}(?:.*inlined_at\s+{_NUMBERS})?")
_FILE = re.compile(r'\.file\s+(\d{1,9})\s+"(.*?)"')
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_MAX_INLINING = 200


@dataclass(frozen=True, eq=False)
class DebugLocation:
    """What a `.loc` says: a file's number and a line; and for inlined code, the location of the call."""

    file: int
    line: int
    inlined_at: DebugLocation | None
    depth: int = 0
    """The length of the `inlined_at` chain."""


class LineTable:
    """Follows the directives while a file is parsed. `current` is the location of the next instruction."""

    def __init__(self, user_source: Callable[[str], str | None]) -> None:
        self.current: DebugLocation | None = None
        self._user_source = user_source
        self.user_files: dict[int, str] = {}
        self._latest: dict[tuple[int, ...], DebugLocation] = {}
        self._last_place: dict[Function, Place] = {}

    def read(self, directive: str) -> bool:
        """Take in one directive. False if it is malformed."""
        if found := _LOC.match(directive):
            position = tuple(map(int, found.groups()[:3]))  # file, line, column
            caller = self._call_site(tuple(map(int, found.groups()[3:]))) if found[4] else None
            depth = caller.depth + 1 if caller else 0
            self.current = DebugLocation(position[0], position[1], caller, depth)
            self._latest[position] = self.current
        elif found := _FILE.match(directive):
            name = _ESCAPE.sub(_unescape, found[2].encode()).decode(errors="replace")
            if (text := self._user_source(name)) is not None:
                self.user_files[int(found[1])] = name
                remember_source(name, text)
        return found is not None

    def _call_site(self, position: tuple[int, ...]) -> DebugLocation:
        """`inlined_at` gives only the direct caller. An earlier `.loc` of that position has the rest of the chain."""
        caller = self._latest.get(position)
        if caller is None or caller.depth > _MAX_INLINING:
            return DebugLocation(position[0], position[1], None)
        return caller

    def place(self, location: DebugLocation | None, function: Function) -> Place | None:
        """The innermost of the user's lines in the chain. If there is none, the place of the previous instruction."""
        if place := self._user_place(location):
            self._last_place[function] = place
        return self._last_place.get(function)

    def _user_place(self, location: DebugLocation | None) -> Place | None:
        if location is None:
            return None
        caller = self._user_place(location.inlined_at)
        if location.file not in self.user_files or location.line == 0:
            return caller
        return Place(self.user_files[location.file], location.line, caller=caller)


def _unescape(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else escape[1]
