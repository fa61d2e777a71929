"""IPython's magics and shell commands, for a notebook that runs without IPython."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import Any

from gpusim.diagnostics import InputError
from gpusim.runtime.execution import note_unchecked
from gpusim.standins.benchmarks import Benchmarks
from gpusim.standins.notebooks import programs, timeit
from gpusim.standins.progress import say

_ONLY_FOR_THE_PAGE = {
    *("matplotlib", "config", "load_ext", "reload_ext", "autoreload", "aimport", "xmode", "pdb", "precision"),
    *("html", "HTML", "markdown", "latex", "svg", "javascript", "js"),
}
"""Magics that change only how Jupyter shows things. They are ignored."""
_SHELL_ALIASES = {"ls", "pwd", "cat", "mkdir", "rm", "cp", "mv", "pip", "conda", "mamba", "uv"}
_INSTALL = re.compile(
    r"""(?P<before> (?: ^ | [;&|(\n] ) [ \t]* (?: (?:if|then|else|do|time|\w+=\S*) [ \t]+ )* )
    (?P<command>
        (?: sudo | apt | apt-get | dpkg
          | (?: \S*python[\d.]*\ -m\  | \S*/ )? (?: pip3? | conda | mamba | uv ) \b [^;&|\n]* \b (?:un)?install )
        \b (?: \\\n | [<>]& | [^;&|\n] )*
    )""",
    re.VERBOSE,
)
"""A command that installs software, up to the next one."""
_VARIABLE = re.compile(r"\{(\w+(?:\.\w+)*)\}|\$(\w+)")


class Magics:
    """What a translated cell calls for `%name`, `%%name`, `!command` and `x = !command`: see `translation.py`."""

    def __init__(self, names: dict[str, Any]) -> None:
        self._names, self._benchmarks = names, Benchmarks()

    def line(self, name: str, argument: str, local_names: Mapping[str, Any]) -> None:
        if name == "timeit":
            self._timeit("", timeit.split_options(argument)[1], local_names)
        elif name in ("env", "set_env") and (found := re.fullmatch(r"(\w+)(?:\s*=\s*|\s+)(.*)", argument)):
            os.environ[found[1]] = self._expanded(found[2], local_names)
        elif name == "cd":
            os.chdir(Path(self._expanded(argument, local_names).strip("'\"")).expanduser())
        elif name in _SHELL_ALIASES:
            self.shell(f"{name} {argument}", local_names)
        elif name not in _ONLY_FOR_THE_PAGE:
            raise _refusal(f"%{name}")

    def cell(self, name: str, argument: str, body: str, number: int, file: str) -> None:
        """Run a `%%name` cell. `body` has blank lines in place of the magic's own."""
        if name in ("cuda", "cu"):
            programs.run_cell(argument, body, f"cell{number}")
        elif name == "timeit":
            self._timeit(timeit.split_options(argument)[1], compile(body, file, "exec", dont_inherit=True), {})
        elif name in ("writefile", "file"):
            target = re.sub(r"^(-a|--append)\s+", "", argument)
            with (
                Path(target.strip("'\"")).expanduser().open("w" if target == argument else "a", encoding="utf-8") as out
            ):
                out.write(body.partition("\n")[2].removesuffix("\n") + "\n")
        elif name in ("bash", "sh", "shell"):
            programs.run_command(_without_installs(body), _in_shell)
        elif name not in _ONLY_FOR_THE_PAGE:
            raise _refusal(f"%%{name}")

    def shell(self, command: str, local_names: Mapping[str, Any]) -> None:
        programs.run_command(_without_installs(self._expanded(command, local_names)), _in_shell)

    def output_of(self, command: str, local_names: Mapping[str, Any]) -> list[str]:
        lines: list[str] = []
        _in_shell(_without_installs(self._expanded(command, local_names)), lines)
        return lines

    def _expanded(self, text: str, local_names: Mapping[str, Any]) -> str:
        """Python's variables are put in for `{name}` and `$name`. Any other name is left to the shell."""

        def value(found: re.Match[str]) -> str:
            try:
                return str(eval(found[1] or found[2], self._names, dict(local_names)))
            except (NameError, AttributeError, SyntaxError):
                return found[0]

        return _VARIABLE.sub(value, text)

    def _timeit(self, setup: str, code: Any, local_names: Mapping[str, Any]) -> None:
        started = time.perf_counter()
        if not timeit.show_predicted_time(self._benchmarks, setup, code, {**self._names, **local_names}):
            print(f"{1000 * (time.perf_counter() - started):,.2f} ms (one run on this CPU; it gave the GPU no work)")


def _without_installs(script: str) -> str:
    """Each becomes `true`, so that the rest is still a whole script. Empty, if there is no rest."""

    def left_out(found: re.Match[str]) -> str:
        shown = " ".join(found["command"].replace("\\\n", " ").split())
        say(f"`{shown}` is left out, since it would install software; do that yourself if the notebook needs it")
        needs_its_words = re.search(r"""<<|[()'"]""", shown)
        return f"{found['before']}true {found['command'] if needs_its_words else ''}"

    rest = _INSTALL.sub(left_out, script)
    return rest if _INSTALL.sub("", script).strip() else ""


def _in_shell(command: str, kept: list[str] | None = None) -> int:
    """Run a command, and print its output or add it to `kept`. As in a notebook, a failure stops nothing."""
    if not command:
        return 0
    note_unchecked("any kernels that the notebook's shell commands ran")
    with subprocess.Popen(
        command, shell=True, executable=shutil.which("bash"), stdin=DEVNULL, stdout=PIPE, stderr=STDOUT
    ) as process:
        for data in process.stdout or ():
            (print if kept is None else kept.append)(data.decode(errors="replace").rstrip("\r\n"))
    return process.returncode


def _refusal(magic: str) -> InputError:
    return InputError(f"`{magic}` needs IPython; leave it out, or open the notebook in Jupyter with `%load_ext gpusim`")
