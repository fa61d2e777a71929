"""The variables in scope, with their types, and the call stack."""

from __future__ import annotations

from rich.text import Text

from gpusim.analysis.variables import MOST_SCALARS, Local
from gpusim.views.moment import Moment
from gpusim.views.text import ACCENT, CHANGED, DIM, STRONG, Lines, fitted, line, paragraph, printable, side_by_side

_MOST_IN_BRIEF, _MOST_IN_FULL = 8, 32
"""Of the numbers in a struct or an array."""


def value_text(moment: Moment, local: Local, most: int = MOST_SCALARS, width: int = 24) -> str:
    """In the chosen lane: `3`, `{x=1, y=2}` or `{0, 0.5, –}`."""
    if not local.is_kept:
        return "(not kept by the compiler)"
    if not local.values:
        return "(m shows it)" if local.source_type and local.source_type.is_array else "{…}"
    texts = []
    for value in local.values[:most]:
        version, path = moment.timeline.version(value, moment.span), value.name.removeprefix(local.name)
        text = moment.text(version, moment.lane, width) if version else "–"
        texts.append(f"{path.removeprefix('.')}={text}" if "." in path else text)
    if local.values[0].name == local.name:
        return texts[0]
    return "{" + ", ".join(texts) + ", …" * (len(local.values) >= min(most + 1, MOST_SCALARS)) + "}"


def _is_changed(moment: Moment, local: Local) -> bool:
    names = {moment.variables[name].name for name in moment.changed}
    return any(value.name in names for value in local.values)


def _declaration(moment: Moment, local: Local) -> Text:
    style = CHANGED if _is_changed(moment, local) else ""
    value = value_text(moment, local, _MOST_IN_BRIEF, 10)
    return line((printable(local.declared), DIM), " ", (printable(local.name), style or STRONG), " = ", (value, style))


def brief(moment: Moment, width: int, height: int) -> Lines:
    """The innermost first, in as many columns as it takes to fit."""
    rows = [_declaration(moment, local) for local in reversed(moment.locals)]
    count = max(min(-(-len(rows) // max(height, 1)), width // 26), 1)
    length, each = -(-len(rows) // count), (width + 2) // count - 2
    columns = [[fitted(row, each) for row in rows[at : at + length]] for at in range(0, len(rows), max(length, 1))]
    return side_by_side(*columns, gap="  ")


def in_full(moment: Moment, width: int) -> Lines:
    """Each function on the stack, with its variables. Only C++ keeps those of a caller apart."""
    rows: Lines = []
    is_debug = moment.timeline.recording.is_debug
    for level, call in enumerate(moment.stack):
        where = f"{'at' if level == 0 else 'called from'} {printable(call.place.brief)}"
        rows.append(
            line((f"#{level} ", ACCENT), (f"{printable(call.function)} " * bool(call.function), STRONG), (where, DIM))
        )
        locals = moment.timeline.locals(moment.span, level) if is_debug or level == 0 else []
        for local in locals:
            text = f"{local.declared} {local.name} = {value_text(moment, local, _MOST_IN_FULL)}"
            rows += paragraph(text, width, CHANGED if level == 0 and _is_changed(moment, local) else "", "     ")
    return [
        *rows,
        line(),
        line((f"In thread {moment.thread}.  – no value yet, or one never read   ? made from an undefined value", DIM)),
    ]
