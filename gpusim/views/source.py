"""Source code, highlighted, around the current line; and that line's PTX."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice

from rich.syntax import Syntax

from gpusim.analysis.stops import Breakpoint
from gpusim.diagnostics import Place, source_lines
from gpusim.ptx.printer import format_instruction
from gpusim.views.moment import Moment
from gpusim.views.text import ACCENT, BAD, DIM, STRONG, Lines, line, printable

_CHUNK = 400
"""Long files are highlighted a piece at a time."""


@lru_cache(maxsize=64)
def _highlighted(file: str, text: str) -> Lines:
    if file.endswith(".ptx"):
        lexer = "text"
    elif file.endswith((".cu", ".cuh", ".h", ".hpp", ".cpp", ".cc")):
        lexer = "cuda"
    else:
        lexer = "python"
    return list(Syntax(text, lexer, theme="ansi_light").highlight(text).split("\n", allow_blank=True))


def _chunk(file: str, number: int) -> Lines:
    texts = source_lines(file)[number * _CHUNK : (number + 1) * _CHUNK]
    return _highlighted(file, "\n".join(printable(text[:300]) for text in texts))


def prepare(places: Iterable[Place]) -> None:
    """Highlight the source around these places now, so that no key has to wait for that."""
    for file, number in islice(dict.fromkeys((place.file, (place.line - 1) // _CHUNK) for place in places), 32):
        _chunk(file, number)


def excerpt(moment: Moment, height: int, breakpoints: Sequence[Breakpoint] = ()) -> Lines:
    """`height` lines of source. `▶` marks the current one, `!` those that have a finding, and `•` a breakpoint."""
    place, recording = moment.place, moment.timeline.recording
    lines = source_lines(place.file)
    if not lines:
        return [line((f"the text of {place.brief} is not to be had; press x for its PTX", DIM))]
    flagged = {at.line for finding in recording.all_findings for at in finding.places if at.file == place.file}
    top = max(0, min(place.line - 1 - height // 2, len(lines) - height))
    digits = max(len(str(len(lines))), 3)
    chunks: dict[int, Lines] = {}
    rows = []
    for index in range(top, min(top + height, len(lines))):
        chunk, row_in_chunk = divmod(index, _CHUNK)
        if chunk not in chunks:
            chunks[chunk] = _chunk(place.file, chunk)
        code = chunks[chunk][row_in_chunk].copy() if row_in_chunk < len(chunks[chunk]) else line()
        is_current = index + 1 == place.line
        code.stylize(STRONG if is_current else "")
        arrow = ("▶" if is_current else " ", ACCENT)
        number = (f"{index + 1:>{digits}}", f"{ACCENT} reverse" if is_current else DIM)
        has_breakpoint = any(each.is_on(Place(place.file, index + 1)) for each in breakpoints)
        flag = ("!" if index + 1 in flagged else "•" if has_breakpoint else " ", BAD)
        rows.append(line(arrow, number, flag, code))
    return rows


def ptx(moment: Moment, height: int) -> Lines:
    """The instructions of the whole source line, with those of this moment marked."""
    timeline = moment.timeline
    step = timeline.steps[timeline.step_at(moment.span.start)]
    top = max(step.start, min(moment.span[-1] - height // 2, step.stop - height))
    return [
        line(
            ("▶ " if position in moment.span else "  ", ACCENT),
            (format_instruction(timeline.events[position].op.instruction), "" if position in moment.span else DIM),
        )
        for position in range(top, min(top + height, step.stop))
    ]
