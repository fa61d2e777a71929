"""Sorting the words of a command line into targets, their options and their arguments."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from gpusim.diagnostics import InputError

_VALUE = re.compile(r"(randn|rand|zeros|ones|arange):|[-+]?[\d.]+(e[-+]?\d+)?(:\w+)?$|null$|.*\.npy$", re.IGNORECASE)
_SWITCHES = ("fast_math", "use_fast_math")


@dataclass
class Request:
    targets: list[str] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)
    """`--transpose-a` is under "transpose_a"; an option without a value is "true"."""
    arguments: list[tuple[str, str]] = field(default_factory=list)
    """(name or "", value)"""
    defines: dict[str, str | None] = field(default_factory=dict)
    include_dirs: list[str] = field(default_factory=list)
    script_arguments: list[str] = field(default_factory=list)
    """What follows --, for a script or a program."""
    all_options: dict[str, list[str]] = field(default_factory=dict)
    all_defines: dict[str, list[str | None]] = field(default_factory=dict)
    """Every value that was given, in order. `options` and `defines` have only the last."""

    @property
    def fast_math(self) -> bool:
        return truth("--fast-math", self.options.get("fast_math", self.options.get("use_fast_math", "false")))

    @property
    def fmad(self) -> bool:
        return truth("--fmad", self.options.get("fmad", "true"))


def sort_words(words: list[str]) -> Request:
    request, left = Request(), list(words)
    while left:
        word = left.pop(0)
        if word == "--":
            request.script_arguments, left = left, []
        elif word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            name = name.replace("-", "_")
            is_switch = name in _SWITCHES or not left or left[0].startswith("--") or "=" in left[0]
            request.options[name] = value if equals else "true" if is_switch else left.pop(0)
            request.all_options.setdefault(name, []).append(request.options[name])
        elif word[:2] in ("-D", "-I"):
            if not (value := word[2:] or (left.pop(0) if left else "")):
                raise InputError(f"{word} needs a value, as in -DTILE=16 or -Iinclude")
            if word[1] == "I":
                request.include_dirs.append(value)
            else:
                name, equals, text = value.partition("=")
                request.defines[name] = text if equals else None
                request.all_defines.setdefault(name, []).append(request.defines[name])
        elif (named := re.fullmatch(r"(\w+)=(.*)", word, re.DOTALL)) and not Path(word).is_file():
            request.arguments.append((named[1], named[2]))
        elif _VALUE.match(word) and request.targets:
            request.arguments.append(("", word))
        elif word.startswith("-"):
            raise InputError(
                f"there is no option {word}; see --help. Put a script's own arguments after --, "
                "and give nvcc's options to `gpusim nvcc`"
            )
        else:
            request.targets.append(word)
    if not request.targets:
        raise InputError(
            "name a target: a kernel from `gpusim list`, a Python script or notebook, or a .cu or .ptx file"
        )
    return request


def truth(option: str, text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise InputError(f"{option} takes true or false, not {text!r}")
    return text.lower() in ("true", "1")
