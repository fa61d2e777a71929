"""What `gpusim profile` prints. The answer comes first, and the counters behind it only on request."""

import re
from itertools import pairwise
from typing import NamedTuple

from rich.text import Text

from gpusim.runtime.profiling import Profiled
from gpusim.views import advice, counters
from gpusim.views.roofline import roofline
from gpusim.views.text import ACCENT, DIM, STRONG, Lines, fitted, line, paragraph, printable, rule, table

_LABEL_WIDTH = 14
_TIE = "\N{UNDERTIE}"
"""While text is wrapped, it stands for a space that must not break."""
_MOST_ADVICE, _MOST_LINES, _LEAST_SHARE = 3, 4, 0.05


class Detail(NamedTuple):
    """The parts that flags add."""

    counters: bool = False
    lines: bool = False
    sms: bool = False


def ranked(profiles: dict[str, Profiled]) -> dict[str, Profiled]:
    """The fastest first."""
    return dict(sorted(profiles.items(), key=lambda item: item[1].prediction.microseconds))


def _wrapped(text: str, width: int, first: str = "") -> Lines:
    """A time stays on one line with its unit."""
    joined = re.sub(r"(?<=\d) (?=[µm]?s\b)", _TIE, text)
    return [line(row.plain.replace(_TIE, " ")) for row in paragraph(joined, width, first=first)]


def _field(label: str, texts: list[str], width: int) -> Lines:
    """Each text is a paragraph, to the right of the label."""
    rows = [row for text in texts for row in _wrapped(text, width - _LABEL_WIDTH)]
    return [line((("" if index else label).ljust(_LABEL_WIDTH), STRONG), row) for index, row in enumerate(rows)]


def _ranking(profiles: dict[str, Profiled], width: int) -> Lines:
    slowest = max(profile.prediction.microseconds for profile in profiles.values())
    rows = [["", "", "time", "speed-up"]]
    for rank, (name, profile) in enumerate(profiles.items(), 1):
        time = profile.prediction.microseconds
        rows.append([str(rank), printable(name), advice.duration(time), f"{slowest / time:,.1f}×"])
    limits = ["limited by", *(profile.prediction.limit for profile in profiles.values())]
    room = max(
        width - max(map(len, limits)) - max(row.cell_len for row in table([[r[0], "", *r[2:]] for r in rows])) - 2, 8
    )
    for row in rows:  # A name keeps its end, which has what tells it from the others.
        row[1] = row[1] if len(row[1]) <= room else f"…{row[1][1 - room :]}"
    lines = [line(row, "  ", limit) for row, limit in zip(table(rows, left=2), limits)]
    lines[0].stylize(STRONG)
    for faster, slower in pairwise(profiles.items()):
        lines += _wrapped(advice.comparison(*faster, *slower), width, first="• ")
    lines.insert(len(rows), line())
    return lines


def _time_by_line(profile: Profiled, width: int) -> Lines:
    shares = profile.prediction.lines
    costliest = [place for place in sorted(shares, key=lambda place: -shares[place]) if shares[place] >= _LEAST_SHARE]
    places = [place for place in shares if place in costliest[:_MOST_LINES]]
    one_file = len({place.file for place in shares}) == 1
    names = [f"line {place.line}" if one_file else printable(place.brief) for place in places]
    rows = []
    for index, (place, name) in enumerate(zip(places, names)):
        label = ("" if index else "Time goes to").ljust(_LABEL_WIDTH)
        figures = f"{shares[place]:>4.0%} {name:<{max(map(len, names))}}  "
        rows.append(fitted(line((label, STRONG), (figures, ACCENT), (printable(place.text.strip()), DIM)), width))
    return rows


def _answer(profile: Profiled, width: int, notes: list[str]) -> Lines:
    first, *others = advice.advice(profile, _MOST_ADVICE)
    return [
        *_field(
            "Time", [f"{advice.duration(profile.prediction.microseconds)}, predicted for a steady timing loop"], width
        ),
        *_field("Reaches", advice.rates(profile), width),
        *_field("Limited by", [advice.limits(profile)], width),
        *_field("Try first", [first], width),
        *(row for text in others for row in _field("Then", [text], width)),
        *_field("Tensor cores", [advice.mma_use(profile)], width),
        *_time_by_line(profile, width),
        *_field("Note", [" ".join(notes)], width),
    ]


def _details(profiles: dict[str, Profiled], width: int, detail: Detail) -> Lines:
    lines: Lines = []
    if detail.counters:
        measured = {name: profile.measured for name, profile in profiles.items()}
        scaled = "" if all(profile.is_exact for profile in profiles.values()) else ", scaled up from samples"
        lines += [line(), rule(f"Counters{scaled}", width), *counters.totals(measured, width)]
    for name, profile in profiles.items():
        if detail.lines:
            rows = counters.by_line(profile.measured, profile.prediction.lines, width)
            lines += [line(), _title(f"{name}: by line", width), *rows]
        if detail.sms:
            lines += [
                line(),
                _title(f"{name}: on the SMs", width),
                *counters.placement(profile.measured.occupancy, width),
            ]
    return lines


def _title(text: str, width: int) -> Text:
    return fitted(rule(printable(text), width), width)


def report(profiles: dict[str, Profiled], width: int, detail: Detail) -> Lines:
    profiles, gpu = ranked(profiles), next(iter(profiles.values())).measured.occupancy.gpu
    notes = {name: advice.notes(profile) for name, profile in profiles.items()}
    if len(profiles) == 1:
        [(name, profile)] = profiles.items()
        lines, marks = [_title(f"{name} on the {gpu.title}", width), *_answer(profile, width, notes[name])], ["●"]
    else:
        lines = [rule(f"Predicted on the {gpu.title}", width), *_ranking(profiles, width)]
        marks = [str(rank) for rank in range(1, len(profiles) + 1)]
        common = [note for note in next(iter(notes.values())) if all(note in own for own in notes.values())]
        for mark, (name, profile) in zip(marks, profiles.items()):
            own = [note for note in notes[name] if note not in common]
            lines += [line(), _title(f"{mark}. {name}", width), *_answer(profile, width, own)]
        lines += [line(), *_field("For all", [" ".join(common)], width)] if common else []
    if computing := {mark: profile for mark, profile in zip(marks, profiles.values()) if advice.operations(profile)}:
        lines += [line(), rule("Roofline", width), *roofline(computing, width)]
    return lines + _details(profiles, width, detail)
