"""The 32 lanes of a warp, and their variables."""

from rich.text import Text

from gpusim.analysis.timeline import Version
from gpusim.gpus import WARP_SIZE
from gpusim.views.moment import Moment, round_values
from gpusim.views.text import CHANGED, CHOSEN, DIM, SECOND, STRONG, Lines, fitted, line

# For each state: its mark, its style, and its name in the legend.
STATES = {
    "active": ("●", "", "active"),
    "masked": ("○", DIM, "masked off"),
    "waiting": ("‖", SECOND, "waiting"),
    "exited": ("×", "dim strike", "exited"),
    "absent": ("·", DIM, "not launched"),
}


def legend(moment: Moment) -> Text:
    """How many lanes are in each state."""
    present = [
        (mark, style, f"{moment.states.count(state)} {name}")
        for state, (mark, style, name) in STATES.items()
        if state in moment.states
    ]
    return line("  ").join(line((mark, style), " ", (name, DIM)) for mark, style, name in present)


def _texts(moment: Moment, version: Version | None, width: int) -> list[str]:
    """A variable's value in each lane, in about `width` characters."""
    if version is None:
        return [""] * WARP_SIZE
    room = 2 * width if version.type.endswith("x2") else width
    return [moment.text(version, lane, room) for lane in range(WARP_SIZE)]


def _style(moment: Moment, version: Version | None, lane: int) -> str:
    just_written = version is not None and version.position in moment.span and version.written[lane]
    _, state_style, _ = STATES[moment.states[lane]]
    style = CHANGED if just_written else state_style
    return f"{style} {CHOSEN}" if lane == moment.lane else style


def grid(moment: Moment, name: str | None, width: int, most_rows: int) -> Lines:
    """One variable in every lane. After a shuffle, a second row has the values from before it, as far as rows allow."""
    version = moment.variables.get(name or "")
    texts = _texts(moment, version, 7 if width < 110 else 10)
    size = max(7, *map(len, texts))
    across = 8  # lanes in a row
    while across > 1 and 6 + across * (size + 2) > width:
        across //= 2
    firsts = range(0, WARP_SIZE, across)
    before = None
    if moment.round and moment.round.operation and name in moment.changed:
        values, type = round_values(moment.round, moment.round.sent)
        before = [moment.show(value, type, size) if on else "" for value, on in zip(values, moment.round.active)]

    rows, chosen_row = [], 0
    for first in firsts:
        lanes = range(first, first + across)
        if before and (moment.lane in lanes or 2 * len(firsts) <= most_rows):
            rows.append(line(("  was " + "".join(f"{before[n]:>{size}}  " for n in lanes), DIM)))
        label = f"{first}-{lanes[-1]}" if across > 1 else str(first)
        row = line((f"{label:>5} ", DIM))
        for lane in lanes:
            mark, style, _ = STATES[moment.states[lane]]
            row.append(f"{texts[lane]:>{size}}", _style(moment, version, lane)).append(mark, style or DIM).append(" ")
        if moment.lane in lanes:
            chosen_row = len(rows)
        rows.append(row)
    # If there are too many rows, show those around the chosen lane.
    top = max(0, min(chosen_row - most_rows // 2, len(rows) - most_rows))
    return rows[top : top + most_rows]


def others(moment: Moment, focus: str | None, width: int, height: int) -> Lines:
    """The chosen lane's other variables, the newest first."""
    rows = [line((f"lane {moment.lane}", STRONG))]
    for name in reversed(moment.by_age):
        version = moment.variables[name]
        if name != focus and version.assigned[moment.lane]:
            value = moment.text(version, moment.lane, 12)
            style = CHANGED if name in moment.changed else ""
            item = line("  ", (name, style), (f":{version.declared} ", DIM), (value, style))
            if rows[-1].cell_len + item.cell_len > width - 2:
                if len(rows) >= height:
                    rows[-1].append(" …", DIM)
                    break
                rows.append(line(" " * len(f"lane {moment.lane}")))
            rows[-1].append_text(item)
    return rows


def table(moment: Moment, focus: str | None, width: int) -> Lines:
    """A row for each lane, and a column for each of the newest variables that fit."""
    room = width - 7  # less the lane's number and state
    columns: dict[str, list[str]] = {}
    for name in dict.fromkeys([*filter(None, [focus]), *reversed(moment.by_age)]):
        version = moment.variables[name]
        texts = [name[-16:], version.declared[-16:], *_texts(moment, version, 10)]
        room -= max(map(len, texts)) + 2
        if room < 0 and columns:
            break
        columns[name] = texts
    rows = [line((" lane  ", STRONG)), line(" " * 7)]
    for lane, state in enumerate(moment.states):
        rows.append(line((f"{lane:>4}", CHOSEN if lane == moment.lane else DIM), " ", STATES[state][:2], " "))
    for name in (name for name in moment.variables if name in columns):
        size = max(map(len, columns[name]))
        styles = [
            CHANGED if name in moment.changed else STRONG,
            DIM,
            *(_style(moment, moment.variables[name], n) for n in range(WARP_SIZE)),
        ]
        for row, text, style in zip(rows, columns[name], styles):
            row.append("  ").append(f"{text:>{size}}", style)
    return [fitted(row, width) for row in rows]
