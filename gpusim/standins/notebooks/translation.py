"""From a cell in IPython's syntax to plain Python, line for line."""

import ast
import re

MAGICS = "__magics__"
"""The global whose methods the translation calls."""
_MAGIC_LINE = re.compile(r"(\s*)((?:[\w.]+\s*,\s*)*[\w.]+\s*=\s*)?([%!])(.*)")
_HELP_LINE = re.compile(r"(\s*)(\?+[\w.%]+|[\w.%]+\?+)\s*")
_TRANSPARENT = ("time", "capture")
"""These only watch the code after them. The host's clock would time the simulator."""
FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


def split_cell_magic(text: str) -> tuple[str, str, str]:
    """The name of a cell's `%%magic`, or "" if it is plain; the rest of that line; and the body.

    Blank lines take the magic's place, so that the body keeps its line numbers.
    """
    while found := re.match(r"(\s*)%%(\w+)(.*)", text):
        text = "\n" * found[1].count("\n") + text[found.end() :]
        if found[2] not in _TRANSPARENT:
            return found[2], found[3].strip(), text
    return "", "", text


def to_python(text: str, file: str) -> str:
    """A line is a magic only if Python refuses it, since one in a string or in brackets may look the same."""
    lines = text.split("\n")
    first = next((line for line in lines if line.strip()), "")
    indent = first.removesuffix(first.lstrip())  # As in IPython, a whole cell may be indented.
    lines = [line.removeprefix(indent) for line in lines]
    while True:
        try:
            compile("\n".join(lines), file, "exec", FLAGS | ast.PyCF_ONLY_AST, dont_inherit=True)
        except SyntaxError as error:
            if not (error.lineno and error.lineno <= len(lines) and _translate(lines, error.lineno - 1)):
                raise
        else:
            return "\n".join(lines)


def _translate(lines: list[str], at: int) -> bool:
    """Replace the magic on line `at` by Python. Returns False if that line is not a magic."""
    if found := _HELP_LINE.fullmatch(lines[at]):
        lines[at] = f"{found[1]}pass"
        return True
    if not (found := _MAGIC_LINE.fullmatch(lines[at])):
        return False
    indent, assignment, mark, rest = found.groups("")
    following = at + 1
    while rest.endswith("\\") and following < len(lines):
        rest, lines[following], following = f"{rest[:-1]} {lines[following]}", "", following + 1
    name, _, argument = rest.strip().partition(" ")
    if mark == "!":
        code = f"{MAGICS}.{'output_of' if assignment else 'shell'}({rest.strip()!r}, locals())"
    elif name == "time":
        code = argument.strip() or "pass"
    else:
        code = f"{MAGICS}.line({name!r}, {argument.strip()!r}, locals())"
    lines[at] = indent + assignment + code
    return True
