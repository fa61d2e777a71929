"""Running a `.ipynb` file from top to bottom, as Jupyter's "Run All" would. IPython need not be installed."""

from __future__ import annotations

import ast
import inspect
import json
import linecache
import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from gpusim.diagnostics import InputError
from gpusim.nvrtc.files import read_source
from gpusim.standins.notebooks.magics import Magics
from gpusim.standins.notebooks.translation import FLAGS, MAGICS, split_cell_magic, to_python
from gpusim.standins.patches import Patches
from gpusim.standins.progress import say


class Cell(NamedTuple):
    number: int
    """From 1. Cells of text count too."""
    text: str
    may_fail: bool


def run_notebook(path: Path) -> None:
    cells = _code_cells(path)
    with _as_main_module(path) as names:
        for cell in cells:
            try:
                _run(cell, f"{path}:cell {cell.number}", names)
            except Exception as error:
                if not cell.may_fail:
                    raise
                say(f"cell {cell.number} failed, as its tag allows: {type(error).__name__}: {error}")


def _code_cells(path: Path) -> list[Cell]:
    text = read_source(path)
    try:
        notebook = json.loads(text)
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python").lower()
        cells = [
            Cell(number, "".join(cell["source"]).replace("\r\n", "\n"), "raises-exception" in _tags(cell))
            for number, cell in enumerate(notebook["cells"], 1)
            if cell["cell_type"] == "code" and "skip-execution" not in _tags(cell)
        ]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError("this is not a notebook in Jupyter's format 4; open it in Jupyter, and save it") from None
    if not language.startswith("python"):
        raise InputError(f"this notebook is in {language}, and only Python's run here")
    return cells


def _tags(cell: dict[str, Any]) -> list[str]:
    return list(cell.get("metadata", {}).get("tags", ()))


@contextmanager
def _as_main_module(path: Path) -> Iterator[dict[str, Any]]:
    """Yields the notebook's globals. As in Jupyter, it runs in its own folder, and a plot opens no window."""
    patches, module = Patches(), ModuleType("__main__")
    vars(module).update({"display": _display, MAGICS: Magics(vars(module))})
    try:
        patches.add_modules({"__main__": module})
        patches.set_item(os.environ, "MPLBACKEND", "agg")
        with chdir(path.parent):
            yield vars(module)
    finally:
        patches.undo()


def _display(*values: object, **options: object) -> None:
    for value in values:
        print(repr(value))


def _run(cell: Cell, file: str, names: dict[str, Any]) -> None:
    magic, argument, body = split_cell_magic(cell.text)
    code = body if magic else to_python(body, file)
    # Tracebacks, findings and kernels' compilers all read source from here. An entry without a time never expires.
    linecache.cache[file] = len(code), None, [f"{line}\n" for line in code.split("\n")], file
    if magic:
        names[MAGICS].cell(magic, argument, body, cell.number, file)
        return
    tree: Any = compile(code, file, "exec", FLAGS | ast.PyCF_ONLY_AST, dont_inherit=True)
    has_result = tree.body and isinstance(tree.body[-1], ast.Expr) and not code.rstrip().endswith(";")
    last = ast.Expression(tree.body.pop().value) if has_result else None
    _evaluate(compile(tree, file, "exec", FLAGS, dont_inherit=True), names)
    if last and (result := _evaluate(compile(last, file, "eval", FLAGS, dont_inherit=True), names)) is not None:
        names["_"] = result
        _display(result)
    sys.stdout.flush()


def _evaluate(code: CodeType, names: dict[str, Any]) -> Any:
    """A cell may use `await` outside any function."""
    if not code.co_flags & inspect.CO_COROUTINE:
        return eval(code, names)
    import asyncio

    return asyncio.run(eval(code, names))
