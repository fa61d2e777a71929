"""Source code, highlighted, around the current line; and that line's PTX."""

from functools import lru_cache

from rich.syntax import Syntax

from gpusim.diagnostics import source_lines
from gpusim.ptx.printer import format_instruction
from gpusim.views.moment import Moment
from gpusim.views.text import ACCENT, BAD, DIM, STRONG, Lines, line, printable

_CHUNK = 400
"""Long files are highlighted a piece at a time."""


@lru_cache(maxsize=16)
def _highlighted(file: str, text: str) -> Lines:
    lexer = (
        "text"
        if file.endswith(".ptx")
        else "cuda"
        if file.endswith((".cu", ".cuh", ".h", ".hpp", ".cpp", ".cc"))
        else "python"
    )
    return list(Syntax(text, lexer, theme="ansi_light").highlight(text).split("\n", allow_blank=True))


def excerpt(moment: Moment, height: int) -> Lines:
    place, recording = moment.place, moment.timeline.recording
    lines = source_lines(place.file)
    if not lines:
        return [line((f"the text of {place.brief} is not to be had; press x for its PTX", DIM))]
    flagged = {
        p.line
        for f in (*recording.findings, *filter(None, [recording.fault]))
        for p in f.places
        if p.file == place.file
    }
    top = max(0, min(place.line - 1 - height // 2, len(lines) - height))
    chunks, rows = dict[int, Lines](), []
    for index in range(top, min(top + height, len(lines))):
        chunk, current = index // _CHUNK, index + 1 == place.line
        if chunk not in chunks:
            chunks[chunk] = _highlighted(
                place.file, "\n".join(printable(t[:300]) for t in lines[chunk * _CHUNK : (chunk + 1) * _CHUNK])
            )
        code = chunks[chunk][index % _CHUNK].copy() if index % _CHUNK < len(chunks[chunk]) else line()
        code.stylize(STRONG if current else "")
        number = (f"{index + 1:>{max(len(str(len(lines))), 3)}}", f"{ACCENT} reverse" if current else DIM)
        rows.append(line(("▶" if current else " ", ACCENT), number, ("!" if index + 1 in flagged else " ", BAD), code))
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
