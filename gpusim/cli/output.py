"""What every command shares: common options, printing, and turning errors into exit statuses."""

from __future__ import annotations

import io
import json
import math
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import numpy as np
import typer

from gpusim.cli.slow_launches import ProgressBar, SlowLaunches
from gpusim.diagnostics import CompileError, Error, Finding, KernelError
from gpusim.runtime.context import observe
from gpusim.views.text import Lines, finding_lines, plain, save_svg

if TYPE_CHECKING:
    from gpusim.views.page.schema import Page

FINDING, BAD_INPUT, INTERRUPTED = 1, 2, 130


def _output_file(noun: str, suffix: str) -> Callable[[Path | None], Path | None]:
    """Refuses to overwrite a file of another kind. In `profile --svg a.py b.py`, the picture's name was forgotten."""

    def checked(path: Path | None) -> Path | None:
        if path and path.is_file() and path.stat().st_size and path.suffix.lower() != f".{suffix}":
            with path.open("rb") as file:
                if f"<{suffix}".encode() not in file.read(256):
                    raise typer.BadParameter(
                        f"{path} is no {noun}, and would be overwritten; give a name such as out.{suffix}"
                    )
        return path

    return checked


Words = Annotated[
    list[str],
    typer.Argument(
        metavar="TARGET [ITS OPTIONS]",
        help="A kernel from `gpusim list`, with sizes (--m 8 --k 64), --seed, or arrays (a=a.npy); "
        "a Python script or notebook; "
        "a CUDA program's source files, with its arguments after --; or one kernel of a .cu or .ptx file, with "
        "--kernel, --grid, --block, --shared and its arguments (x=randn:32 out=zeros:1 n=32). "
        "CUDA C++ takes -D, -I, --fast-math and --fmad=false.",
    ),
]
Gpu = Annotated[str, typer.Option(help="h100, a100, rtx4090, rtx5080 or t4 (the last two read, not measured).")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Svg = Annotated[
    Path | None, typer.Option(help="Save the picture to this file.", callback=_output_file("picture", "svg"))
]
Html = Annotated[
    Path | None, typer.Option(help="Save an interactive page to this file.", callback=_output_file("page", "html"))
]
WhichLaunch = Annotated[
    int, typer.Option("--launch", min=1, help="Which launch of a script or a program; --kernel NAME narrows them.")
]


def make_safe(stream: TextIO) -> None:
    """A pipe on Windows would otherwise choke on the pictures' characters."""
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")


def width() -> int:
    return max(shutil.get_terminal_size().columns, 40) if sys.stdout.isatty() else 80


def show(lines: Lines, svg: Path | None = None, title: str = "gpusim", file: TextIO | None = None) -> None:
    file = file or sys.stdout
    if file.isatty():
        from rich.console import Console

        console = Console(file=file)
        for row in lines:
            console.print(row, soft_wrap=True)
    else:
        print(plain(lines), file=file)
    if svg:
        save_svg(lines, svg, title)
        print(f"Saved {svg}", file=sys.stderr)


def save_page(page: Page, path: Path) -> None:
    from gpusim.views.page.document import save

    save(page, path)
    print(f"Saved {path}", file=sys.stderr)
    for cut in page["cuts"] if page["kind"] == "step" else ():
        print(f"note: {cut}", file=sys.stderr)


def show_finding(finding: Finding, file: TextIO | None = None) -> None:
    """Wrapped only on a terminal, so that a log can be searched."""
    file = file or sys.stderr
    if file.isatty():
        show(finding_lines(finding, width()), file=file)
    else:
        print(finding, file=file)
    print(file=file)


def show_json(data: Any) -> None:
    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(strict, value))
        if isinstance(value, np.generic):
            value = value.item()
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(data), indent=2))


@contextmanager
def working(as_json: bool = False) -> Iterator[None]:
    """While kernels run: a progress bar on a terminal; and with --json, whatever they print goes to stderr."""
    watcher = ProgressBar() if sys.stderr.isatty() else SlowLaunches()
    try:
        with (
            observe(watcher),
            redirect_stdout(sys.stderr if as_json else sys.stdout),
        ):
            yield
    finally:
        watcher.on_finish()


class Terminated(KeyboardInterrupt):
    """Another signal has been taken as Ctrl-C. Only the exit status differs."""

    def __init__(self, interrupt: KeyboardInterrupt, status: int) -> None:
        super().__init__(*interrupt.args)
        self.status = status


class WithReport(Exception):
    """An error has ended a command with --json, and `report` has what it had found by then."""

    def __init__(self, error: BaseException, report: dict[str, Any]) -> None:
        self.error, self.report = error, report


def guarded(command: Callable[..., int | None]) -> Callable[..., None]:
    """A user's mistake ends in a message and an exit status, never in gpusim's own traceback."""

    @wraps(command)
    def run(**options: Any) -> None:
        raise typer.Exit(run_guarded(lambda: command(**options), bool(options.get("as_json"))))

    return run


def run_guarded(action: Callable[[], int | None], as_json: bool = False) -> int:
    """Returns the exit status."""
    report: dict[str, Any] = {}

    def act() -> int | None:
        try:
            return action()
        except WithReport as ended:
            report.update(ended.report)
            raise ended.error from None

    status, problem = _attempt(act)
    if as_json and isinstance(problem, Finding):
        show_json(
            report
            if report and status == FINDING
            else {**report, "findings": [*report.get("findings", ()), problem.as_dict()]}
        )
    elif as_json and problem:
        show_json({**report, "error": problem})
    elif isinstance(problem, Finding):
        show_finding(problem)
    elif problem:
        print(problem, file=sys.stderr)
    return status


def _attempt(action: Callable[[], int | None]) -> tuple[int, Finding | str | None]:
    try:
        return action() or 0, None
    except (KernelError, CompileError) as error:
        return FINDING if isinstance(error, KernelError) else BAD_INPUT, error.finding
    except Error as error:
        return FINDING if isinstance(error, AssertionError) else BAD_INPUT, f"error: {error}"
    except MemoryError:
        return BAD_INPUT, "error: there is not enough memory for arrays of this size; use smaller ones"
    except KeyboardInterrupt as interrupt:
        status = interrupt.status if isinstance(interrupt, Terminated) else INTERRUPTED
        return status, interrupt.args[0] if interrupt.args else "Interrupted."
