"""Long text, a screen at a time."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from rich.console import Console

from gpusim.cli import output
from gpusim.views.api import has_terminal
from gpusim.views.text import Lines, plain

_OPTIONS_OF_LESS = ["-RXK", "-PsSpace for more, b to go back, q to quit"]
"""-R lets colours through, -X leaves the text on the screen afterwards, and -K ends it at Ctrl-C."""


def _pager() -> list[str]:
    """The command in PAGER, or else the system's. Empty if there is none."""
    for choice in [os.environ["PAGER"]] if "PAGER" in os.environ else ["less", "more"]:
        try:
            words = shlex.split(choice, posix=os.name != "nt")
        except ValueError:
            continue
        if words and (program := shutil.which(words[0])):
            return [program, *words[1:]]
    return []


def page(lines: Lines) -> None:
    """Through a pager, if the lines would scroll off a terminal."""
    pager = _pager() if has_terminal() and len(lines) >= shutil.get_terminal_size().lines else []
    if not pager:
        output.show(lines)
    elif Path(pager[0]).resolve().stem == "less":
        console = Console()
        with console.capture() as coloured:
            for row in lines:
                console.print(row, soft_wrap=True)
        subprocess.run([*pager, *_OPTIONS_OF_LESS], input=coloured.get(), encoding="utf-8")
    else:
        subprocess.run(pager, input=plain(lines) + "\n", text=True, errors="replace")
