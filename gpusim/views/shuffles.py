"""Pictures of a shuffle: a line from each lane to the lane that it reads. A reduction's rounds form a butterfly.

`across` draws the lanes from left to right, and `down` from top to bottom.
"""

from typing import NamedTuple

import numpy as np
from rich.text import Text

from gpusim.analysis.timeline import Round
from gpusim.diagnostics import plural, ranges
from gpusim.gpus import WARP_SIZE
from gpusim.numerics.formats import Array
from gpusim.views.moment import Moment, round_values
from gpusim.views.text import ACCENT, CHANGED, CHOSEN, DIM, SECOND, STRONG, Lines, line, shown

_LABEL_WIDTH = 7


class Link(NamedTuple):
    """A line between two lanes."""

    low: int
    high: int
    readers: tuple[int, ...]
    """The end that reads the other; both ends, if they swap."""


def _links(round: Round) -> list[Link]:
    readers: dict[tuple[int, int], list[int]] = {}
    for lane in np.flatnonzero(round.active).tolist():
        if (source := int(round.source[lane])) != lane:
            readers.setdefault((min(lane, source), max(lane, source)), []).append(lane)
    return [Link(*ends, tuple(lanes)) for ends, lanes in sorted(readers.items())]


def _tracks(links: list[Link]) -> list[list[Link]]:
    """Pack the links into parallel tracks, so that no two in one track overlap."""
    tracks: list[list[Link]] = []
    for link in links:
        free = (track for track in tracks if all(link.high < other.low or other.high < link.low for other in track))
        if (track := next(free, None)) is None:
            tracks.append(track := [])
        track.append(link)
    return tracks


def lanes_in(covers: Array, lane: int) -> list[int]:
    """The lanes whose starting values have gone into `lane`'s value. `covers` has a bit mask of them for each lane."""
    return [other for other in range(WARP_SIZE) if covers[lane] >> other & 1]


def _covered(round: Round, lane: int) -> str:
    """Those lanes as text: "0-7", or "0, 2, … 30" if they are evenly spaced."""
    lanes = lanes_in(round.covers, lane)
    steps = set(np.diff(lanes).tolist())
    if len(lanes) > 4 and len(steps) == 1 and steps != {1}:
        return f"{lanes[0]}, {lanes[1]}, … {lanes[-1]}"
    return ranges(lanes)


def title(round: Round) -> str:
    text = f"shuffle {round.name}"
    if round.operation:  # It is part of a reduction or a scan.
        text += f", round {len(round.earlier) + 1}"
        groups = round.groups
        if 1 < len(groups) <= 8:
            text += f", {len(groups)} groups of {len(groups[0])}"
    return text


def _borders(round: Round) -> set[int]:
    """The lanes where a new group starts, if the groups lie side by side."""
    groups = round.groups
    contiguous = all(group[-1] - group[0] + 1 == len(group) for group in groups)
    return {group[0] for group in groups[1:]} if contiguous and len(groups) <= 8 else set()


def _row(label: str, cells: list[tuple[str, str]], borders: set[int]) -> Text:
    """One labelled row. `cells` has two for each lane: its own, and the gap after it, where a border may go."""
    row = line((f"{label:<{_LABEL_WIDTH}}", DIM))
    for index, (character, style) in enumerate(cells):
        lane, is_gap = divmod(index, 2)
        if is_gap and character == " " and lane + 1 in borders:
            row.append("┃", SECOND)
        else:
            row.append(character, style)
    return row


def _track_cells(track: list[Link], lane: int) -> list[tuple[str, str]]:
    """A track as (character, style) pairs for `_row`. The link that `lane` reads through is heavy."""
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
    lane = moment.lane
    borders = _borders(round)
    numbers = "".join(f"{n:<4}" for n in range(0, WARP_SIZE, 2))
    rows = [_row("lane", [(character, DIM) for character in numbers], borders)]

    def result(of: Round) -> Text:
        values, type = round_values(of, of.received if of.after is None else of.after)
        notation = moment.style.replace("bits", "hex")  # There is no room for bits.
        text = shown(values[lane], type, notation, 8) if of.active[lane] else ""
        return line((text, STRONG if of is round else DIM))

    for earlier in round.earlier[-max(height - 3, 1) :]:
        mine = [link for link in _links(earlier) if lane in link.readers]
        rows.append(_row(earlier.name, [(c, DIM) for c, _ in _track_cells(mine, lane)], borders) + result(earlier))
    # The chosen lane's track comes first.
    tracks = sorted(_tracks(_links(round)), key=lambda track: all(lane not in link.readers for link in track))
    covers_rows = 1 if round.operation else 0
    room = max(height - len(rows) - covers_rows, 1)
    for index, track in enumerate(tracks[:room]):
        rows.append(_row("" if index else round.name, _track_cells(track, lane), borders))
        if not index:
            rows[-1] += result(round)
        elif index == room - 1 and len(tracks) > room:
            rows[-1].append(f"+{sum(map(len, tracks[room:]))} more", DIM)
    if round.operation:
        covered = lanes_in(round.covers, lane)
        marks: list[tuple[str, str]] = []
        for other in range(WARP_SIZE):
            marks += [("■", CHANGED) if other in covered else ("·", DIM), (" ", "")]
        rows.append(_row("covers", marks, borders).append(plural(len(covered), "lane"), DIM))
    return rows


def _links_column(round: Round, feeding: set[int]) -> Lines:
    """One round's links, top to bottom. `feeding` are the lanes that lead to the chosen one; their links are heavy."""
    rows = [line() for _ in range(WARP_SIZE)]
    for track in _tracks(_links(round)):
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


def _butterfly_columns(moment: Moment, round: Round) -> list[tuple[int, Lines]]:
    """The columns of `down` from left to right, each with a rank. If they do not fit, the highest rank goes first.

    Old values go first, then the starting values, then old links, then "covers". Rank 0 always stays.
    """
    lane = moment.lane
    rounds = [*round.earlier, round]

    def values(heading: str, of: Round, raw: Array, style: str) -> Lines:
        typed, type = round_values(of, raw)
        texts = [moment.show(value, type, 7) if on else "·" for value, on in zip(typed, of.active)]
        size = max(len(heading), *map(len, texts))
        cells = [(f"{text:>{size}}", CHOSEN if n == lane else style) for n, text in enumerate(texts)]
        return [line((f"{heading:>{size}}", STRONG)), *map(line, cells)]

    # Go backwards in time, so that the lanes that feed the chosen one can be followed from round to round.
    feeding = {lane}
    history: list[tuple[int, Lines]] = []
    for age, each in enumerate(reversed(rounds)):
        after = each.received if each.after is None else each.after
        links = (2 * age, _links_column(each, feeding))
        results = (0 if age < 2 else 20 + age, values(each.name, each, after, CHANGED if each is round else ""))
        history = [links, results, *history]
        feeding |= {int(each.source[n]) for n in feeding}

    numbers = [line((f"{n:>4}", CHOSEN if n == lane else DIM)) for n in range(WARP_SIZE)]
    start = (0 if len(rounds) == 1 else 19, values("start", rounds[0], rounds[0].sent, ""))
    columns = [(0, [line(("lane", STRONG)), *numbers]), start, *history]
    if round.operation:
        covers = [line((_covered(round, n) if round.active[n] else "", DIM)) for n in range(WARP_SIZE)]
        columns.append((1, [line(("covers", STRONG)), *covers]))
    return columns


def down(moment: Moment, round: Round, width: int) -> Lines:
    """A row for each lane: its value before and after each round, with the links between, as far as they fit."""

    def size(column: Lines) -> int:
        return max(row.cell_len for row in column)

    columns = _butterfly_columns(moment, round)
    while sum(size(column) + 1 for _, column in columns) > width:
        highest = max(rank for rank, _ in columns)
        if highest == 0:
            break
        columns = [(rank, column) for rank, column in columns if rank != highest]
    rows = [line() for _ in range(WARP_SIZE + 1)]
    for _, column in columns:
        pad = size(column) + 1
        for row, cell in zip(rows, column):
            row.append_text(cell).append(" " * (pad - cell.cell_len))
    for first in sorted(_borders(round), reverse=True):
        rows.insert(first + 1, line(("━" * (rows[0].cell_len - 1), SECOND)))
    return rows
