"""Whole CUDA programs in a notebook: a `%%cuda` cell; or `!nvcc`, and then `!./a.out`."""

from __future__ import annotations

import hashlib
import mmap
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from gpusim import cache
from gpusim.diagnostics import InputError
from gpusim.runtime import context
from gpusim.runtime.execution import note_unchecked, report
from gpusim.standins.progress import say, showing

_NEEDS_A_SHELL = re.compile(r"[|&;<>()$`*?~]|^(cd|export|source|set|for|while|if)\b|^\w+=")
_MARK = b"GPUSIM_CONNECTION"
"""Only an executable from `gpusim nvcc` names this variable."""
_REPEATING = ("-t", "--timeit", "-p", "--profile")
"""Options of nvcc4jupyter's `%%cuda`, whose notebooks run here too."""


def run_cell(line: str, body: str, name: str) -> None:
    """Build and run a `%%cuda` cell. `line` has nvcc's options, and after `--` the program's arguments."""
    from gpusim.programs import builds

    options, arguments = _options_and_arguments(line)
    source = cache.folder() / "cells" / hashlib.sha256(body.encode(errors="replace")).hexdigest()[:8] / f"{name}.cu"
    try:
        source.parent.mkdir(parents=True, exist_ok=True)
        if not source.is_file() or source.read_bytes() != body.encode(errors="replace"):
            source.write_bytes(body.encode(errors="replace"))
    except OSError as error:
        raise InputError(f"cannot write {source}: {error.strerror}; set GPUSIM_CACHE_DIR to another folder") from None
    executable = builds.build([str(source)], [*options, "-I."], context.current_gpu(), lambda: showing("Building"))
    print(executable.warnings, end="", file=sys.stderr)
    for hint in executable.hints:
        report(hint)
    _serve(executable.path, [f"./{name}", *arguments])


def _options_and_arguments(line: str) -> tuple[list[str], list[str]]:
    options: list[str] = []
    try:
        words = iter(shlex.split(line))
        for word in words:
            option, _, value = word.partition("=")
            if word == "--":
                break
            if option in ("-c", "--compiler-args"):
                options += shlex.split(value or next(words, ""))
            elif word in _REPEATING:
                say(f"`%%cuda {word}` runs the program just once here; `gpusim profile` gives its kernels' times")
            else:
                options.append(word)
    except ValueError as error:
        raise InputError(f"cannot read the options of `%%cuda` ({error}); match each quote") from None
    return options, list(words)


def _serve(executable: str, words: list[str]) -> int:
    from gpusim.programs import serving

    status = serving.run(serving.Invocation(executable, words[0], words[1:]), context.current_gpu(), say)
    if status == -signal.SIGINT:
        raise KeyboardInterrupt
    if status:
        say(f"{words[0]} exited with {status}" if status > 0 else f"{words[0]} was ended: {signal.strsignal(-status)}")
    return status


def run_command(command: str, shell: Callable[[str], int]) -> int:
    """Run `nvcc` as `gpusim nvcc`, and what that built on this process's GPU. `shell` gets any other command."""
    if not is_ours(command):
        return shell(command)
    for words in _simple_steps(command):
        if words[0] == "nvcc":
            status = _nvcc(words[1:])
        else:
            status = _serve(words[0], words) if _is_simulated(words[0]) else shell(shlex.join(words))
        if status:
            return status
    return 0


def is_ours(command: str) -> bool:
    return any(words[0] == "nvcc" or _is_simulated(words[0]) for words in _simple_steps(command))


def _simple_steps(command: str) -> list[list[str]]:
    """The words of each command, between newlines or `&&`. Empty, if only a shell could understand them."""
    try:
        steps = [words for part in re.split(r"&&|\n", command) if (words := shlex.split(part, comments=True))]
    except ValueError:
        return []
    is_simple = not any(_NEEDS_A_SHELL.search(" ".join(words)) for words in steps)
    return steps if is_simple else []


def _is_simulated(program: str) -> bool:
    """Whether it is the path of an executable that `gpusim nvcc` built."""
    try:
        with Path(program).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return "/" in program and data[:4] == b"\x7fELF" and data.find(_MARK) >= 0
    except (OSError, ValueError):
        return False


def _nvcc(words: list[str]) -> int:
    command = [sys.executable, "-m", "gpusim", "nvcc", "--gpu", context.current_gpu().name, *words]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    print(done.stdout, end="")
    print(done.stderr, end="", file=sys.stderr)
    if done.returncode or {"-run", "--run"} & set(words):
        note_unchecked(f"what `nvcc {shlex.join(words)}` {'could not build' if done.returncode else 'ran'}")
    return done.returncode
