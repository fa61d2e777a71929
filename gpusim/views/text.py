"""What the views share: styles, numbers as text, and ways to show lines."""

from __future__ import annotations

import io
import math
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

# The terminal's own colours, and of those the ones that show on light and dark alike.
DIM, STRONG, CHOSEN = "dim", "bold", "reverse"
ACCENT, CHANGED, SECOND, BAD = "cyan", "bold green", "magenta", "bold red"
STYLES = ("decimal", "hex", "bits")


def line(*parts: str | Text | tuple[str, str]) -> Text:
    return Text.assemble(*parts, no_wrap=True)


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text.expandtabs(4))


def paragraph(text: str, width: int, style: str = "", first: str = "") -> Lines:
    """`first` goes before the first line, and the others are indented to match."""
    rows = textwrap.wrap(printable(text), max(width, 10), initial_indent=first, subsequent_indent=" " * len(first))
    return [line((row, style)) for row in rows]


def rule(title: str | Text, width: int) -> Text:
    text = line(("── ", DIM), (title, STRONG) if isinstance(title, str) else title, " ")
    return text.append("─" * max(width - text.cell_len, 0), DIM)


def fitted(text: Text, width: int) -> Text:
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
    texts = [
        "  ".join(c.ljust(w) if n < left else c.rjust(w) for n, (c, w) in enumerate(zip(row, widths))) for row in rows
    ]
    return [line((text.rstrip(), STRONG if header and n == 0 else "")) for n, text in enumerate(texts)]


def decimal(value: Any, width: int = 24) -> str:
    """The shortest text that gives back the same float, if that fits; otherwise as many digits as do."""
    if isinstance(value, np.bool_ | bool):
        return str(bool(value))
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
    return number.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def shown(value: Any, type: str, style: str = "decimal", width: int = 24) -> str:
    """A register's value. `type` is PTX's, so that pairs and plain bits can be told from integers."""
    raw = int.from_bytes(value.tobytes(), "little")
    if type == "pred":
        return decimal(value)
    if style == "bits":
        return f"{raw:0{8 * value.itemsize}b}"
    if style == "hex" or (type in ("b32", "b64") and raw >= 2**16 and len(str(raw)) > width):
        return f"{raw:0{2 * value.itemsize}x}"
    if type in ("f16x2", "bf16x2"):
        return "|".join(
            decimal(half, (width - 1) // 2) for half in np.frombuffer(value.tobytes(), FORMATS[type[:-2]].dtype)
        )
    return decimal(value, width)


def size(nbytes: float) -> str:
    unit = min(int(math.log(max(nbytes, 1), 1024)), 4)
    return f"{nbytes / 1024**unit:,.{1 if unit else 0}f} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[unit]}"


def finding_lines(finding: Finding, width: int) -> Lines:
    rows = []
    for index, text in enumerate(str(finding).split("\n")):
        head, equals, rest = text.partition("= ") if text.lstrip().startswith("= ") else ("", "", text)
        if index == 0 or equals:
            rows += paragraph(rest, width, "" if equals else BAD, head + equals)
        else:
            rows.append(line((printable(text), ACCENT if text.lstrip().startswith(("|", "-->", ":::")) else "")))
    return rows


def plain(lines: Iterable[Text]) -> str:
    return "\n".join(row.plain.rstrip() for row in lines)


def _recorded(lines: Lines, least_width: int = 20) -> Console:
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
    start, end = svg.find("@font-face"), svg.find(".gpusim-matrix")  # Without these, the picture loads nothing.
    with replacing(path) as file:
        file.write((svg[:start] + svg[end:] if 0 < start < end else svg).encode())


class Shown:
    """A result that prints itself: with `print`, with Rich, or in a notebook."""

    def _lines(self, width: int) -> Lines:
        raise NotImplementedError

    def __str__(self) -> str:
        return plain(self._lines(80))

    __repr__ = __str__

    def __rich__(self) -> Text:
        return Text("\n").join(self._lines(80))

    def _repr_html_(self) -> str:
        page = '<pre style="line-height:1.2;font-family:monospace">{code}</pre>'
        return _recorded(self._lines(100)).export_html(inline_styles=True, code_format=page)
