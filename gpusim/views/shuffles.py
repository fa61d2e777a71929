"""Who reads whom, as lines; and over a reduction, the butterfly so far."""

from typing import NamedTuple

import numpy as np
from rich.text import Text

from gpusim.analysis.timeline import Round
from gpusim.diagnostics import plural, ranges
from gpusim.gpus import WARP_SIZE
from gpusim.numerics.formats import Array
from gpusim.views.moment import Moment, round_values
from gpusim.views.text import ACCENT, CHANGED, CHOSEN, DIM, SECOND, STRONG, Lines, line, shown

_LABEL = 7


class Link(NamedTuple):
    low: int
    high: int
    readers: tuple[int, ...]
    """One end, or for a swap both."""


def _links(round: Round) -> list[Link]:
    readers: dict[tuple[int, int], list[int]] = {}
    for lane in np.flatnonzero(round.active).tolist():
        if (source := int(round.source[lane])) != lane:
            readers.setdefault((min(lane, source), max(lane, source)), []).append(lane)
    return [Link(*ends, tuple(lanes)) for ends, lanes in sorted(readers.items())]


def _tracks(links: list[Link]) -> list[list[Link]]:
    """Lines that do not overlap share a track."""
    tracks: list[list[Link]] = []
    for link in links:
        free = (track for track in tracks if all(link.high < other.low or other.high < link.low for other in track))
        if (track := next(free, None)) is None:
            tracks.append(track := [])
        track.append(link)
    return tracks


def lanes_in(covers: Array, lane: int) -> list[int]:
    return [other for other in range(WARP_SIZE) if covers[lane] >> other & 1]


def _covered(round: Round, lane: int) -> str:
    lanes = lanes_in(round.covers, lane)
    steps = set(np.diff(lanes).tolist())
    return (
        f"{lanes[0]}, {lanes[1]}, … {lanes[-1]}"
        if len(lanes) > 4 and len(steps) == 1 and steps != {1}
        else ranges(lanes)
    )


def title(round: Round) -> str:
    groups = round.groups
    text = f"shuffle {round.name}" + (f", round {len(round.earlier) + 1}" if round.operation else "")
    return text + (f", {len(groups)} groups of {len(groups[0])}" if 1 < len(groups) <= 8 and round.operation else "")


def _borders(round: Round) -> set[int]:
    """The lanes where a new group starts, if the groups lie side by side."""
    groups = round.groups
    contiguous = all(group[-1] - group[0] + 1 == len(group) for group in groups)
    return {group[0] for group in groups[1:]} if contiguous and len(groups) <= 8 else set()


def _across(label: str, cells: list[tuple[str, str]], borders: set[int]) -> Text:
    """Two characters for each lane."""
    row = line((f"{label:<{_LABEL}}", DIM))
    for index, (character, style) in enumerate(cells):
        row.append(
            *(("┃", SECOND) if character == " " and index % 2 and (index + 1) // 2 in borders else (character, style))
        )
    return row


def _drawn(track: list[Link], lane: int) -> list[tuple[str, str]]:
    cells = [(" ", "")] * (2 * WARP_SIZE)
    for link in track:
        mine = lane in link.readers
        style = CHANGED if mine else ACCENT
        cells[2 * link.low : 2 * link.high] = [("━" if mine else "─", style)] * (2 * (link.high - link.low))
        for end, arrow in ((link.low, "◀"), (link.high, "▶")):
            cells[2 * end] = (arrow if end in link.readers else "●", style)
    return cells


def across(moment: Moment, round: Round, height: int) -> Lines:
    """Lanes left to right. Earlier rounds show the chosen lane's line; this one shows as many lines as fit."""
    lane, borders = moment.lane, _borders(round)
    numbers = "".join(f"{n:<4}" for n in range(0, WARP_SIZE, 2))
    rows = [_across("lane", [(character, DIM) for character in numbers], borders)]

    def result(of: Round) -> Text:
        values, type = round_values(of, of.received if of.after is None else of.after)
        return line(
            (
                shown(values[lane], type, moment.style.replace("bits", "hex"), 8) if of.active[lane] else "",
                STRONG if of is round else DIM,
            )
        )

    for earlier in round.earlier[-max(height - 3, 1) :]:
        mine = [link for link in _links(earlier) if lane in link.readers]
        rows.append(_across(earlier.name, [(c, DIM) for c, _ in _drawn(mine, lane)], borders) + result(earlier))
    tracks = sorted(_tracks(_links(round)), key=lambda track: all(lane not in link.readers for link in track))
    room = max(height - len(rows) - bool(round.operation), 1)
    for index, track in enumerate(tracks[:room]):
        rows.append(_across("" if index else round.name, _drawn(track, lane), borders))
        if not index:
            rows[-1] += result(round)
        elif index == room - 1 and len(tracks) > room:
            rows[-1].append(f"+{sum(map(len, tracks[room:]))} more", DIM)
    if round.operation:
        covered = lanes_in(round.covers, lane)
        marks = [cell for n in range(WARP_SIZE) for cell in (("■", CHANGED) if n in covered else ("·", DIM), (" ", ""))]
        rows.append(_across("covers", marks, borders).append(plural(len(covered), "lane"), DIM))
    return rows


def _column(round: Round, lane: int, feeding: set[int]) -> Lines:
    """One round's lines, top to bottom. Those that feed the chosen lane are heavy."""
    tracks, rows = _tracks(_links(round)), [line() for _ in range(WARP_SIZE)]
    for track in tracks:
        cells = [(" ", "")] * WARP_SIZE
        for link in track:
            heavy = bool(feeding.intersection(link.readers))
            style = CHANGED if heavy else ACCENT
            cells[link.low : link.high] = [("┃" if heavy else "│", style)] * (link.high - link.low)
            for end, arrow in ((link.low, "▲"), (link.high, "▼")):
                cells[end] = (arrow if end in link.readers else "●", style)
        for row, cell in zip(rows, cells):
            row.append(*cell)
    return [line(), *rows]


def down(moment: Moment, round: Round, width: int) -> Lines:
    """A row for each lane: its value before and after each round, as far as they fit, with every line between."""
    lane, rounds = moment.lane, [*round.earlier, round]

    def values(heading: str, of: Round, raw: Array, style: str) -> Lines:
        typed, type = round_values(of, raw)
        texts = [moment.show(value, type, 7) if on else "·" for value, on in zip(typed, of.active)]
        size = max(len(heading), *map(len, texts))
        cells = [(f"{text:>{size}}", CHOSEN if n == lane else style) for n, text in enumerate(texts)]
        return [line((f"{heading:>{size}}", STRONG)), *map(line, cells)]

    feeding, columns = {lane}, list[tuple[int, Lines]]()  # each with how soon it is dropped if room is short
    for age, each in enumerate(reversed(rounds)):
        after = each.received if each.after is None else each.after
        columns[:0] = [
            (2 * age, _column(each, lane, feeding)),
            (0 if age < 2 else 20 + age, values(each.name, each, after, CHANGED if each is round else "")),
        ]
        feeding |= {int(each.source[n]) for n in feeding}
    columns.insert(0, (0 if len(rounds) == 1 else 19, values("start", rounds[0], rounds[0].sent, "")))
    columns.insert(
        0, (0, [line(("lane", STRONG)), *(line((f"{n:>4}", CHOSEN if n == lane else DIM)) for n in range(WARP_SIZE))])
    )
    if round.operation:
        columns.append(
            (
                1,
                [
                    line(("covers", STRONG)),
                    *(line((_covered(round, n) if round.active[n] else "", DIM)) for n in range(WARP_SIZE)),
                ],
            )
        )

    def size(column: Lines) -> int:
        return max(row.cell_len for row in column)

    while sum(size(column) + 1 for _, column in columns) > width and (last := max(rank for rank, _ in columns)):
        columns = [(rank, column) for rank, column in columns if rank != last]
    rows = [line() for _ in range(WARP_SIZE + 1)]
    for _, column in columns:
        pad = size(column) + 1
        for row, cell in zip(rows, column):
            row.append_text(cell).append(" " * (pad - cell.cell_len))
    for first in sorted(_borders(round), reverse=True):
        rows.insert(first + 1, line(("━" * (rows[0].cell_len - 1), SECOND)))
    return rows
