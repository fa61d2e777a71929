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
class Location:
    file: int
    line: int
    inlined_at: Location | None
    depth: int = 0


class LineTable:
    def __init__(self, user_source: Callable[[str], str | None]) -> None:
        self.current: Location | None = None
        self._user_source = user_source
        self._user_files: dict[int, str] = {}
        self._latest: dict[tuple[int, ...], Location] = {}
        self._last_place: dict[Function, Place] = {}

    def read(self, directive: str) -> bool:
        """Take in one directive. False if it is malformed."""
        if found := _LOC.match(directive):
            key, caller = tuple(map(int, found.groups()[:3])), None
            if found[4]:  # The call site has had a `.loc` of its own, which says where that was inlined.
                site = tuple(map(int, found.groups()[3:]))
                caller = self._latest.get(site)
                if caller is None or caller.depth > _MAX_INLINING:
                    caller = Location(site[0], site[1], None)
            self.current = self._latest[key] = Location(key[0], key[1], caller, caller.depth + 1 if caller else 0)
        elif found := _FILE.match(directive):
            name = _ESCAPE.sub(_unescape, found[2].encode()).decode(errors="replace")
            if (text := self._user_source(name)) is not None:
                self._user_files[int(found[1])] = name
                remember_source(name, text)
        return found is not None

    def place(self, location: Location | None, function: Function) -> Place | None:
        """The innermost line of the user's. Code with no such line belongs to the one before it."""
        if place := self._user_place(location):
            self._last_place[function] = place
        return self._last_place.get(function)

    def _user_place(self, location: Location | None) -> Place | None:
        if location is None:
            return None
        caller = self._user_place(location.inlined_at)
        if location.file not in self._user_files or location.line == 0:
            return caller
        return Place(self._user_files[location.file], location.line, caller=caller)


def _unescape(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else escape[1]
