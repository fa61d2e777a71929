"""Where in the user's source a call was made, and what is written there."""

from __future__ import annotations

import re
import shutil
import struct
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, takewhile
from typing import NamedTuple

from gpusim.diagnostics import Label, Place, remember_source, source_lines
from gpusim.nvrtc.files import code_only
from gpusim.programs.names import program_source
from gpusim.ptx.mangling import name_parts

_LOCATION = re.compile(r"(.*):(\d+)(?: \(discriminator \d+\))?")
_MOST_LINES_OF_A_CALL = 8
_MACRO = re.compile(r"^[ \t]*#\s*define\s+(\w+)(?:\([^()]*\))?(.*)", re.MULTILINE)
_BRANCH = re.compile(r"\b(if|else|case|goto)\b|\?")
_STATEMENT_START = r"(?:[;{}]|\belse|\bdo|\b(?:if|for|while)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|^\s*#.*)\s*"


class Frame(NamedTuple):
    function: str
    place: Place | None
    """None outside the user's own files."""


class Symboliser:
    """Asks `addr2line`, which comes with the C++ compiler, about addresses in one executable."""

    def __init__(self, executable: str) -> None:
        self._executable = executable
        self._process: subprocess.Popen[str] | None = None
        self._known: dict[int, list[Frame]] = {}
        self.stacks: dict[str, dict[bytes, None]] = defaultdict(dict)
        """For each function of the runtime, the call stacks that it has been called with, earliest first."""

    def frames(self, offset: int) -> list[Frame]:
        """That of an address, and then those that it is inlined into."""
        if offset not in self._known:
            self._known[offset] = [Frame(name, _user_place(location)) for name, location in self._ask(offset)]
        return self._known[offset]

    def _ask(self, offset: int) -> list[tuple[str, str]]:
        if self._process is None:
            if (tool := shutil.which("addr2line")) is None:
                return []
            self._process = subprocess.Popen(
                [tool, "--addresses", "--functions", "--inlines", "--exe", self._executable],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                errors="replace",
                process_group=0,  # It must outlive Ctrl-C, whose report needs it. It ends when its input does.
            )
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(f"{offset:#x}\n0\n")  # An answer has any length, so a second one marks its end.
            self._process.stdin.flush()
        except OSError:
            return []
        read = self._process.stdout.readline
        lines = [read()]
        while lines[-1] and (len(lines) == 1 or not lines[-1].startswith("0x")):
            lines.append(read())
        read(), read()
        answer = [line.rstrip("\n") for line in lines[1:-1]]
        return list(zip(answer[::2], answer[1::2]))

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()


def _user_place(location: str) -> Place | None:
    found = _LOCATION.fullmatch(location)
    if not found or found[2] == "0" or (text := program_source(found[1])) is None:
        return None
    remember_source(found[1], text)
    return Place(found[1], int(found[2]))


@dataclass
class CallSite:
    """One call that a program makes. Its line is looked up only if something needs it."""

    name: str
    frames: bytes
    symboliser: Symboliser
    kernel: str = ""
    """For a launch, the kernel's symbol. Its host-side stub has that name too, and is not where the launch is."""

    def __post_init__(self) -> None:
        self.symboliser.stacks[self.name][self.frames] = None

    @cached_property
    def _offsets(self) -> list[int]:
        """Of the frames that are in the executable."""
        return [offset for offset in struct.unpack(f"<{len(self.frames) // 8}Q", self.frames) if 0 < offset < 2**32]

    @cached_property
    def _stack(self) -> list[Frame]:
        return [frame for offset in self._offsets for frame in self.symboliser.frames(offset)]

    @property
    def _instruction(self) -> int:
        """The one in the user's code that makes the call."""
        return next(at for at in self._offsets if any(frame.place for frame in self.symboliser.frames(at)))

    @cached_property
    def written_name(self) -> str:
        """A header may turn one call into another, as `cudaMallocHost` into `cudaHostAlloc`. This is the user's."""
        inner = [frame.function for frame in takewhile(lambda frame: frame.place is None, self._stack)]
        outermost = (name_parts(inner[-1]) or inner[-1:])[-1].partition("<")[0] if inner else ""
        is_wrapper = outermost.startswith("cuda") and not outermost.startswith(f"{self.name}_pt")
        return outermost if is_wrapper else self.name

    @cached_property
    def place(self) -> Place | None:
        """The innermost of the user's lines, with the lines that led to it as its callers."""
        lines = [(function, place) for function, place in self._stack if place]
        if self.kernel and len(lines) > 1 and self._is_stub(*lines[0]):
            lines = lines[1:]
        caller = None
        for place, _ in groupby(place for _, place in reversed(lines)):  # A recursion is named once.
            caller = Place(place.file, place.line, caller=caller)
        return caller

    def _is_stub(self, function: str, place: Place) -> bool:
        """A static kernel's stub has its plain name, which its symbol holds after the name's length."""
        return function == self.kernel or f"{len(function)}{function}" in self.kernel or "__global__" in place.text

    def labels(self, text: str = "") -> tuple[Label, ...]:
        return (Label(self.place, text),) if self.place else ()

    @cached_property
    def code(self) -> str:
        """The whole file, with its comments and strings blanked out."""
        return code_only("\n".join(source_lines(self.place.file))) if self.place else ""

    @cached_property
    def _candidates(self) -> list[re.Match[str]]:
        """The name and opening bracket of each call that this could be. A long one is known by any of its lines."""
        if self.place is None:
            return []
        lines = self.code.split("\n")
        start, end = (
            len("\n".join(lines[: max(n, 0)])) for n in (self.place.line - _MOST_LINES_OF_A_CALL, self.place.line)
        )
        this_line = end - len(lines[self.place.line - 1]) if self.place.line <= len(lines) else end
        calls = list(re.compile(rf"\b{self.written_name}\s*(?:<[^;()]*>\s*)?\(").finditer(self.code, start, end))
        on_this_line = [found for found in calls if found.start() >= this_line]
        if on_this_line:
            return on_this_line
        return calls[-1:] if calls and ";" not in self.code[calls[-1].end() : this_line] else []

    @cached_property
    def _written(self) -> re.Match[str] | None:
        """Debug information gives only the line. Several calls on it first run in their order, unless it branches."""
        if len(calls := self._candidates) < 2:
            return calls[0] if calls else None
        if self.place is None or _BRANCH.search(self.place.text):
            return None
        sites = [CallSite(self.name, stack, self.symboliser) for stack in list(self.symboliser.stacks[self.name])]
        here = [site for site in sites if site.place and site.place.whole_line == self.place.whole_line]
        instructions = list(dict.fromkeys(site._instruction for site in here))
        return calls[instructions.index(self._instruction) % len(calls)]

    @cached_property
    def arguments(self) -> list[str]:
        """As they are written; none if the call is not written out there, as in a macro or a library."""
        if self._written is None:
            return []
        arguments, depth = [""], 0
        for character in self.code[self._written.end() :]:
            depth += (character in "([{") - (character in ")]}")
            if depth < 0:
                break
            if character == "," and depth == 0:
                arguments.append("")
            else:
                arguments[-1] += character
        return [" ".join(argument.split()) for argument in arguments]

    def argument(self, index: int, otherwise: str = "") -> str:
        """One argument, without its casts."""
        if index >= len(self.arguments):
            return otherwise
        text = re.sub(r"^(\([\w\s:<>]+\*+\s*\)\s*|\w+_cast<[^()]*>\s*)+", "", self.arguments[index])
        return _without_brackets(text) or otherwise

    @property
    def pointer_name(self) -> str:
        """For `cudaMalloc((void**)&d_a, ...)`, "d_a"."""
        return _without_brackets(self.argument(0).removeprefix("&").strip())

    @property
    def ignores_result(self) -> bool:
        """Whether the call is a statement of its own, or only sets a variable that nothing reads."""
        if self._candidates:
            calls = [self._written] if self._written else self._candidates
            return all(self._is_ignored_after(self.code[: call.start()]) for call in calls)
        if self.name.startswith("__") or (self.place and "<<<" in self.place.text):
            return True
        expansions = list(self._texts_before_it_in_macros())
        return bool(expansions) and all(map(self._is_ignored_after, expansions))

    def _texts_before_it_in_macros(self) -> Iterator[str]:
        """For each macro of this file that is used on the line and makes the call, the code up to the call."""
        if self.place is None:
            return
        *earlier, line = self.code.split("\n")[: self.place.line]
        bodies = dict(_MACRO.findall(self.code.replace("\\\n", " ")))
        for word in re.finditer(r"\w+", line):
            for call in re.finditer(rf"\b{self.written_name}\s*\(", bodies.get(word[0], "")):
                yield "\n".join([*earlier, line[: word.start()] + call.string[: call.start()]])

    def _is_ignored_after(self, text: str) -> bool:
        before = text[-400:]
        if re.search(rf"{_STATEMENT_START}(\(void\)\s*)?\Z", before, re.MULTILINE):
            return True
        if assigned := re.search(r"[;{}]\s*(?:\w+\s+)*(\w+)\s*=\s*\Z", before):
            return not re.search(rf"\b{assigned[1]}\b(?!\s*=[^=])(?<!_t {assigned[1]})", self.code)
        return False


def _without_brackets(text: str) -> str:
    is_one_group = re.fullmatch(r"\(([^()]|\([^()]*\))*\)", text)
    return text[1:-1].strip() if is_one_group else text
