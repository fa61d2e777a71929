"""The command line: a thin file for each command.

Exit status: 0 fine, 1 a finding or a mismatch, 2 bad usage or input.
"""

import errno
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import entry_points
from typing import Annotated, TextIO

import typer

import gpusim
from gpusim.cli import output

_COMMANDS = (
    "list",
    "run",
    "step",
    "check",
    "profile",
    "why",
    "ptx",
    "tiles",
    "nvcc",
    "mma",
    "layout",
    "ascend",
    "learn",
)
_OPEN_ENDED = {"allow_extra_args": True, "ignore_unknown_options": True}
"""A target brings options of its own, such as --m, which Typer cannot know."""
_PIPE_CLOSED = 141
_FULL = "cannot write the output: {}; make room, or send it elsewhere"
_SHORTAGES = {
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EFBIG: "cannot write the output: {}; raise `ulimit -f`",
    errno.EMFILE: "cannot open a file: {}; raise `ulimit -n`",
    errno.EAGAIN: "cannot go on: {}; end some processes, or raise `ulimit -u`",
    errno.ENOMEM: "cannot go on: {}; use smaller arrays, or raise `ulimit -v`",
}
"""What the system may run out of, and what to say then."""


def _version(wanted: bool) -> None:
    if wanted:
        print(f"gpusim {gpusim.__version__}")
        raise typer.Exit


def _app(first_word: str) -> typer.Typer:
    """Only the command that is asked for is imported."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

    @app.callback(context_settings={"help_option_names": ["-h", "--help"]})
    def root(
        version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
    ) -> None:
        """A GPU that you can step through on any laptop, and whose bits are a real GPU's.

        Start with `gpusim step hgemv_k32_f16`, `gpusim mma --n 1` or `gpusim learn`.
        """

    built_in = first_word in _COMMANDS
    commands = {name: import_module(f"gpusim.cli.{name}").command for name in ([first_word] if built_in else _COMMANDS)}
    for point in () if built_in else entry_points(group="gpusim.commands"):
        try:
            commands[point.name] = point.load()
        except ImportError as error:  # A module of the user's may hide the one that has it.
            print(f"`gpusim {point.name}` cannot be loaded: {error}", file=sys.stderr)
    for name, function in commands.items():
        app.command(name, context_settings=_OPEN_ENDED if "words" in function.__annotations__ else None)(
            output.guarded(function)
        )
    return app


def _kept_from_click(words: Sequence[str]) -> Sequence[str]:
    """Click drops a "--", and reads -Ipath as the options -I, -p, -a, -t and -h."""
    if words and words[0] == "nvcc" and words[-1] not in ("-h", "--help"):
        return ["nvcc", "--", *words[1:]]
    end = words.index("--") if "--" in words else len(words)
    ours = [part for word in words[:end] for part in ((word[:2], word[2:]) if re.match("-[DI].", word) else (word,))]
    return [*ours, *words[end : end + 1], *words[end:]]


def _open_closed_streams() -> None:
    """Python has None for a stream that it was started without, and the next file opened would take its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            nowhere = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(nowhere, True)
            setattr(sys, name, os.fdopen(nowhere, mode, encoding="utf-8"))


def _discard(stream: TextIO) -> None:
    """Otherwise Python tries again, as it ends, to write what is left."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    words = _kept_from_click(sys.argv[1:] if argv is None else argv)
    _open_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        output.make_safe(stream)
    try:
        try:
            _app(words[0] if words else "")(words, prog_name="gpusim")
        finally:
            sys.stdout.flush()
    except SystemExit as exit:
        return exit.code if isinstance(exit.code, int) else 2
    except BrokenPipeError:
        _discard(sys.stdout)
        return _PIPE_CLOSED
    except OSError as error:
        if error.errno not in _SHORTAGES:
            raise
        _discard(sys.stdout)
        try:
            print("error:", _SHORTAGES[error.errno].format(error.strerror), file=sys.stderr, flush=True)
        except OSError:
            _discard(sys.stderr)
        return output.BAD_INPUT
    return 0
