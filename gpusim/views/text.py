"""What the views share: styles, numbers as text, and ways to show lines."""

from __future__ import annotations

import io
import math
import sys
import textwrap
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from rich.text import Text

from gpusim.diagnostics import Finding
from gpusim.numerics.formats import FORMATS
from gpusim.runtime.saving import replacing

if TYPE_CHECKING:
    from rich.console import Console

Lines: TypeAlias = list[Text]

# Only the terminal's own colours, and only those that are readable on both light and dark backgrounds.
DIM, STRONG, CHOSEN = "dim", "bold", "reverse"
ACCENT, CHANGED, SECOND, BAD = "cyan", "bold green", "magenta", "bold red"
STYLES = ("decimal", "hex", "bits")
"""The notations that a register's value can be shown in."""


def line(*parts: str | Text | tuple[str, str]) -> Text:
    """One row, from texts and (text, style) pairs. Nothing in them is read as markup."""
    return Text.assemble(*parts, no_wrap=True)


def printable(text: str) -> str:
    """Control characters become spaces, so that a user's text cannot send escape codes to the terminal."""
    return "".join(character if character.isprintable() else " " for character in text.expandtabs(4))


def paragraph(text: str, width: int, style: str = "", first: str = "") -> Lines:
    """`first` goes before the first line, and the others are indented to match."""
    rows = textwrap.wrap(printable(text), max(width, 10), initial_indent=first, subsequent_indent=" " * len(first))
    return [line((row, style)) for row in rows]


def rule(title: str | Text, width: int) -> Text:
    """A horizontal line with a title."""
    text = line(("── ", DIM), (title, STRONG) if isinstance(title, str) else title, " ")
    return text.append("─" * max(width - text.cell_len, 0), DIM)


def fitted(text: Text, width: int) -> Text:
    """A copy of exactly `width` cells: padded, or cut short with an ellipsis."""
    text = text.copy()
    text.truncate(max(width, 0), overflow="ellipsis", pad=True)
    return text


def side_by_side(*columns: Lines, gap: str = "   ") -> Lines:
    widths = [max((row.cell_len for row in column), default=0) for column in columns]
    rows = zip_longest(*columns, fillvalue=line())
    return [line((gap, DIM)).join(fitted(cell, width) for cell, width in zip(row, widths)) for row in rows]


def table(rows: Sequence[Sequence[str]], left: int = 1, header: bool = True) -> Lines:
    """The first `left` columns are aligned to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    lines: Lines = []
    for row in rows:
        cells = [cell.ljust(widths[n]) if n < left else cell.rjust(widths[n]) for n, cell in enumerate(row)]
        is_header = header and not lines
        lines.append(line(("  ".join(cells).rstrip(), STRONG if is_header else "")))
    return lines


def decimal(value: Any, width: int = 24) -> str:
    """The shortest text that gives back the same float, if that fits; otherwise as many digits as do."""
    if isinstance(value, np.bool_ | bool):
        return str(bool(value))
    if isinstance(value, np.complexfloating):
        real, imag = (decimal(part, (width - 2) // 2) for part in (value.real, value.imag))
        return f"{real}{'' if imag.startswith('-') else '+'}{imag}j"
    if isinstance(value, np.void | np.ndarray):  # a record, or an array in one
        parts: Any = value
        text = f"({','.join(decimal(part, max(width // len(parts) - 1, 4)) for part in parts)})"
        return text if len(text) <= width else f"{text[: width - 1]}…"
    if isinstance(value, int | np.integer) and len(str(value)) <= width:
        return str(value)
    number = float(value)
    if not math.isfinite(number):
        return str(number)
    best = _tidy(f"{number:.0e}")
    whole_digits = len(str(int(abs(number)))) if abs(number) < 1e7 else 1  # 2048, not 2e3
    for digits in range(1, 18):
        text = _tidy(f"{number:.{max(digits, min(whole_digits, width - 1))}g}")
        if len(text) > width:
            break
        best = text
        with np.errstate(all="ignore"):
            if not isinstance(value, int | np.integer) and type(value)(float(text)) == value:
                break
    return best


def _tidy(number: str) -> str:
    """Shorten the exponent: 1e+05 becomes 1e5."""
    return number.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def shown(value: Any, type: str, style: str = "decimal", width: int = 24) -> str:
    """A register's value. `type` is PTX's, so that pairs and plain bits can be told from integers."""
    raw = int.from_bytes(value.tobytes(), "little")
    if type == "pred":
        return decimal(value)
    if style == "bits":
        return f"{raw:0{8 * value.itemsize}b}"
    too_long_in_decimal = type in ("b32", "b64") and raw >= 2**16 and len(str(raw)) > width
    if style == "hex" or too_long_in_decimal:
        return f"{raw:0{2 * value.itemsize}x}"
    if type in ("f16x2", "bf16x2"):
        return "|".join(
            decimal(half, (width - 1) // 2) for half in np.frombuffer(value.tobytes(), FORMATS[type[:-2]].dtype)
        )
    return decimal(value, width)


def size(nbytes: float) -> str:
    """Such as "512 B" or "1.5 KiB"."""
    units = ("B", "KiB", "MiB", "GiB", "TiB")
    power = min(int(math.log(max(nbytes, 1), 1024)), len(units) - 1)
    decimals = 1 if power else 0
    return f"{nbytes / 1024**power:,.{decimals}f} {units[power]}"


def finding_lines(finding: Finding, width: int) -> Lines:
    """A finding in colour. Its message and notes are wrapped; its source lines are not, so the carets stay aligned."""
    rows = []
    for index, text in enumerate(str(finding).split("\n")):
        if text.lstrip().startswith("= "):  # a note, or the help
            indent, _, note = text.partition("= ")
            rows += paragraph(note, width, first=f"{indent}= ")
        elif index == 0:
            rows += paragraph(text, width, BAD)
        else:
            is_annotation = text.lstrip().startswith(("|", "-->", ":::"))
            rows.append(line((printable(text), ACCENT if is_annotation else "")))
    return rows


def plain(lines: Iterable[Text]) -> str:
    return "\n".join(row.plain.rstrip() for row in lines)


_PLAIN_CHARACTERS = str.maketrans(
    dict.fromkeys("┌┐└┘├┤┬┴┼╭╮╰╯", "+")
    | dict.fromkeys("█▉▊▋▌▍▎▏▓▒░", "#")
    | dict(zip("─━│‖●○▶→←↑↓≤≥−•", "--||*o>><^v<>-*"))
)


def for_standard_output(text: str) -> str:
    """A stream such as Windows' cp1252 lacks the pictures' characters. It gets plain ones in their place."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return text.translate(_PLAIN_CHARACTERS).encode(encoding, "replace").decode(encoding)
    return text


def _recorded(lines: Lines, least_width: int = 20) -> Console:
    """A Rich console that holds the lines, ready to export them as SVG or HTML."""
    from rich.console import Console

    width = max([least_width, *(row.cell_len for row in lines)])
    console = Console(
        record=True,
        width=width,
        file=io.StringIO(),
        color_system="truecolor",
        no_color=False,
        force_jupyter=False,
        legacy_windows=False,
    )
    console.print(Text("\n").join(lines), crop=False, soft_wrap=True)
    return console


def save_svg(lines: Lines, path: Path, title: str) -> None:
    columns = max([len(title) + 12, *(row.cell_len + 1 for row in lines)])  # one to spare, for a wider font
    svg = _recorded(lines, columns).export_svg(title=printable(title), unique_id="gpusim")
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)  # Some viewers would drop the spaces that align it.
    # Cut out Rich's web fonts, so that opening the picture downloads nothing.
    start, end = svg.find("@font-face"), svg.find(".gpusim-matrix")
    if 0 < start < end:
        svg = svg[:start] + svg[end:]
    with replacing(path) as file:
        file.write(svg.encode())


class Shown:
    """A result that prints itself: with `print`, with Rich, or in a notebook."""

    def _lines(self, width: int) -> Lines:
        raise NotImplementedError

    def __str__(self) -> str:
        return for_standard_output(plain(self._lines(80)))

    __repr__ = __str__

    def __rich__(self) -> Text:
        return Text("\n").join(self._lines(80))

    def _repr_html_(self) -> str:
        page = '<pre style="line-height:1.2;font-family:monospace">{code}</pre>'
        return _recorded(self._lines(100)).export_html(inline_styles=True, code_format=page)
