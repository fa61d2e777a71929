"""What gpusim says while a program runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def showing(message: str) -> Iterator[None]:
    """A line on the terminal, which says what is taking so long."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    line = Spinner("dots", Text(message))
    # What the program prints meanwhile must stay on its standard output.
    with Live(line, console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False):
        yield


def say(remark: str) -> None:
    """Print a remark on standard error, since standard output is the program's own."""
    print(f"gpusim: {remark}", file=sys.stderr)
