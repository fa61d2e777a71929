"""`%load_ext gpusim`: the stand-ins, `%%cuda`, `!nvcc` and `%timeit`, until `%unload_ext gpusim`."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from types import TracebackType
from typing import Any
from unittest import mock

from IPython.core.magic import needs_local_scope, no_var_expand

from gpusim.diagnostics import CompileError, KernelError
from gpusim.runtime import context
from gpusim.runtime.checking import Collector
from gpusim.standins.benchmarks import Benchmarks
from gpusim.standins.notebooks import programs, timeit
from gpusim.standins.patches import Patches
from gpusim.standins.session import standins

_patches = Patches()


def load(shell: Any) -> None:
    unload()
    _patches.enter(standins())
    magics = shell.magics_manager.magics
    _patches.set_item(magics["cell"], "cuda", _cuda)
    predicting_timeit = _timeit(shell, shell.find_line_magic("timeit"))
    for kind in ("line", "cell"):
        _patches.set_item(magics[kind], "timeit", predicting_timeit)
    _patches.set(shell, "system", _system(shell, shell.system))
    if not shell.custom_exceptions:
        _patches.on_undo(lambda: shell.set_custom_exc((), None))
        shell.set_custom_exc((KernelError, CompileError), _show_finding)


def unload() -> None:
    _patches.undo()


def _show_finding(shell: Any, kind: type, error: Exception, traceback: TracebackType, tb_offset: Any = None) -> None:
    """Show a finding without a traceback. It names the user's lines itself; a traceback would add only libraries'."""
    shell._showtraceback(kind, error, [str(error)])


def _cuda(line: str, cell: str) -> None:
    """Build the cell as a whole CUDA program, and run it on the simulator.

    %%cuda [NVCC'S OPTIONS] [-- THE PROGRAM'S ARGUMENTS]
    """
    with _shown_in_the_cell():
        programs.run_cell(line, f"\n{cell}", "cell")


@contextmanager
def _shown_in_the_cell() -> Iterator[None]:
    """Collect a program's output and then show it in the cell, followed by its findings.

    A program writes to a file descriptor, and a notebook does not show what goes there.
    """
    found = Collector()
    with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace", buffering=1) as output:
        try:
            with redirect_stdout(output), context.changed(collector=found):
                yield
        finally:
            output.seek(0)
            sys.stdout.writelines(output)
            sys.stdout.flush()
            for finding in (*found.findings, *found.hints):
                print(finding, end="\n\n", file=sys.stderr)


def _system(shell: Any, own: Callable[..., object]) -> Callable[[str], None]:
    def in_shell(command: str) -> int:
        """IPython's own `!`. Python's variables are expanded already, and must not be expanded twice."""
        with mock.patch.object(shell, "var_expand", lambda text, **_: text):
            own(command)
        return int(shell.user_ns.get("_exit_code") or 0)

    def system(command: str) -> None:
        expanded = shell.var_expand(command, depth=1)
        with _shown_in_the_cell() if programs.is_ours(expanded) else nullcontext():
            shell.user_ns["_exit_code"] = programs.run_command(expanded, in_shell)

    return system


def _timeit(shell: Any, own: Callable[..., Any]) -> Any:
    benchmarks = Benchmarks()

    def magic(line: str = "", cell: str | None = None, local_ns: dict[str, Any] | None = None) -> Any:
        options, statement = timeit.split_options(line)
        setup, code = ("", statement) if cell is None else (statement, cell)
        wants_a_result = "o" in options or "v" in options
        names = {**shell.user_ns, **(local_ns or {})}
        if wants_a_result or not timeit.show_predicted_time(benchmarks, setup, shell.transform_cell(code), names):
            return own(line, cell, local_ns)
        return None

    magic.__doc__ = own.__doc__
    return no_var_expand(needs_local_scope(magic))
