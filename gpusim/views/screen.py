"""The stepper's screen, as lines. It depends only on the cursor, the panes and the size, so going back restores it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from rich.text import Text

from gpusim.analysis.recording import MAX_EVENTS, Recording
from gpusim.analysis.stops import Breakpoint
from gpusim.analysis.timeline import landmark
from gpusim.views import accesses, arrays, fragments, lanes, pipelines, rounding, scope, shuffles, source
from gpusim.views.cursor import Cursor
from gpusim.views.moment import Moment
from gpusim.views.sentences import sentence
from gpusim.views.text import (
    ACCENT,
    BAD,
    CHOSEN,
    DIM,
    STRONG,
    Lines,
    finding_lines,
    fitted,
    line,
    paragraph,
    printable,
    rule,
    side_by_side,
)

WIDE_COLUMNS, WIDE_ROWS = 140, 40
CUT = (
    f"The trace is cut here, at its limit of {MAX_EVENTS:,} instructions or 512 MiB. Use smaller inputs to see the end."
)
_MOST_ITEMS = 16
_MOST_ARRAYS = 4
_SOURCE_ROWS = 6
"""A title and five lines, which a terminal of 24 rows always has room for."""

Tab = Callable[[int, int], Lines]
"""Draws itself, given a width and a height."""


@dataclass
class Panes:
    """What the user has chosen to see. All but `ptx` and `by_thread` lasts only until the cursor moves."""

    ptx: bool = False
    by_thread: bool = False
    """Whether arrays show who touched each cell, in place of its value."""
    tab: int = 0
    """Which close-up is on top, modulo their number."""
    close_up: str = ""
    """A word of the name of the close-up that `tab` counts from."""
    variable: int = 0
    """Which variable the lanes show, counted from the newest."""
    scroll: int = 0
    """The rows of the close-up that are scrolled out of sight."""
    breakpoints: list[Breakpoint] = field(default_factory=list)
    """Those to mark in the source."""


def tabs(moment: Moment, by_thread: bool = False) -> dict[str, Tab]:
    """The close-ups of this step, which are detailed pictures of what it did, with the most important first."""
    found: dict[str, Tab] = {}
    timeline = moment.timeline
    if fault := moment.fault:
        found["fault"] = lambda width, _: finding_lines(fault, width)
    if moment.findings:
        found["warning"] = lambda width, _: [row for each in moment.findings for row in finding_lines(each, width)]
    if round := moment.round:
        found[shuffles.title(round)] = lambda _, height: shuffles.across(moment, round, height)
    if (mma := moment.landmark("mma")) and mma.outputs:
        for name in "dab":
            found[name.upper()] = partial(
                lambda n, width, _: fragments.values(timeline, mma, n, moment.lane, width, moment.show), name
            )
    pipeline = _pipeline_tab(moment)
    if fault or any(event.barrier_uses or event.issued or event.op.effects.awaits for event in moment.events):
        found |= pipeline
    found |= _memory_tabs(moment, by_thread)
    is_inexact = any(each.error != 0 for each in moment.roundings)
    if is_inexact:
        found["rounding"] = lambda _width, _height: _roundings(moment)
    if moment.locals and (timeline.recording.is_debug or (moment.roundings and not found)):
        found["variables"] = lambda width, height: scope.brief(moment, width, height)
    if moment.roundings and not is_inexact:
        found["rounding"] = lambda _width, _height: _roundings(moment)
    return found | _cost_tab(moment) | pipeline


def _pipeline_tab(moment: Moment) -> dict[str, Tab]:
    is_needed = any(moment.events[-1].pending)
    return {"pipeline": lambda _width, _height: pipelines.pending(moment)} if is_needed else {}


def _memory_tabs(moment: Moment, by_thread: bool) -> dict[str, Tab]:
    """The arrays that the step touches. A barrier touches none, so it shows the shared arrays that it protects."""
    found: dict[str, Tab] = {}
    if swizzled := pipelines.swizzled_accesses(moment):
        found["swizzle"] = lambda _, height: pipelines.swizzle(moment, swizzled, height)
    shown = moment.arrays
    if not shown and moment.landmark("barrier"):
        shown = [array for array in moment.all_arrays if array.region.space == "shared"]
    if shown:
        found["memory"] = lambda width, height: arrays.pictures(moment, shown[-_MOST_ARRAYS:], width, height, by_thread)
    return found


def _cost_tab(moment: Moment) -> dict[str, Tab]:
    """The sectors or the banks of each access."""
    costed = [pair for pair in moment.accesses if pair[1].region.space in ("global", "shared")][:_MOST_ITEMS]
    names = dict.fromkeys("banks" if access.region.space == "shared" else "sectors" for _, access in costed)

    def draw(width: int, _height: int) -> Lines:
        return [row for pair in costed for row in accesses.picture(moment.timeline, *pair, moment.lane, width)]

    return {" and ".join(names): draw} if costed else {}


def _roundings(moment: Moment) -> Lines:
    """The latest first, with blank lines between."""
    rows: Lines = []
    for each in moment.roundings[:-_MOST_ITEMS:-1]:
        rows += [line(), *rounding.picture(each)]
    return rows[1:]


def focus(moment: Moment, panes: Panes) -> str | None:
    """The variable that the lanes show: the newest, until the user picks another or prints an expression."""
    printed = [moment.printed] if moment.printed in moment.variables else []
    names = list(dict.fromkeys([*printed, *reversed(moment.by_age)]))
    return names[panes.variable % len(names)] if names else None


def build_name(recording: Recording) -> str:
    """Which build of a C++ kernel is shown; "" for any other kernel."""
    if recording.job.program.entry.function.debug:
        return "debug build"
    return "optimised build" if recording.job.ptx.debug_build else ""


def build_note(recording: Recording) -> str:
    """A sentence on why the optimised build is shown, or on how the two builds' results differ; or ""."""
    if recording.why_not_debug:
        return (
            f"The optimised build is shown, with no variables, as the debug one cannot run: {recording.why_not_debug}."
        )
    return recording.differences and f"{recording.differences} --optimised shows that build."


def _header(cursor: Cursor, width: int) -> Text:
    timeline, geometry = cursor.timeline, cursor.job.geometry
    step = timeline.steps[cursor.step]
    position = f"step {cursor.step + 1}/{len(timeline.steps)}"
    if timeline.recording.cut:
        position += " (cut)"
    if cursor.span != step:  # The user is stepping by instruction.
        position += f" instr {cursor.span.stop - step.start}/{len(step)}"
    recording = timeline.recording
    build = "debug ≠ optimised" if recording.differences else build_name(recording)
    counts = f" of {geometry.blocks}", f" of {geometry.warps}"
    blocks, warps = ("", "") if build and width < 90 and len("".join((build, position, *counts))) > 35 else counts
    where = f"  block {recording.block}{blocks}  warp {timeline.warp}{warps}  lane {cursor.lane}  {position} "
    where = f"  {build}{where}" if build else where
    bar = line(fitted(line((f" {printable(cursor.name)}", STRONG)), max(width - len(where), 8)), where)
    bar.stylize(CHOSEN)
    return bar


def _code(moment: Moment, panes: Panes, width: int, height: int) -> Lines:
    inner, *callers = moment.stack
    title = line(
        (printable(moment.place.brief), STRONG),
        (f" in {printable(inner.function)}" if callers and inner.function else "", ""),
        (f"  called from {' < '.join(printable(call.place.brief) for call in callers[:4])}" if callers else "", DIM),
    )
    if not panes.ptx:
        return _padded([rule(title, width), *source.excerpt(moment, height - 1, panes.breakpoints)], height)
    above = max((height - 2) // 3, 1)
    return _padded(
        [
            rule(title.append("  and its PTX", DIM), width),
            *source.excerpt(moment, above, panes.breakpoints),
            *source.ptx(moment, height - 1 - above),
        ],
        height,
    )


def _close_up(found: dict[str, Tab], panes: Panes, width: int, height: int) -> Lines:
    """The chosen tab; and below it, the others that fit whole."""
    names = list(found)
    first = next((index for index, name in enumerate(names) if panes.close_up in name.split()), 0)
    index = (first + panes.tab) % len(names)
    chosen = names[index]
    others = names[index + 1 :] + names[:index]
    body = found[chosen](width, height - 1)
    panes.scroll = max(0, min(panes.scroll, len(body) - (height - 1)))
    title = line((chosen, STRONG))
    if len(body) - panes.scroll >= height:
        title.append("   PgDn: more", DIM)
    if others:
        title.append(f"   Tab: {', '.join(others)}", DIM)
    rows = [rule(title, width), *body[panes.scroll :]]
    for name in others:
        if len(rows) + 3 >= height:
            break
        body = found[name](width, height - len(rows) - 1 if name in ("memory", "variables") else height)
        if len(rows) + len(body) < height:
            rows += [rule(name, width), *body]
    return _padded(rows, height)


def _trimmed_close_up(moment: Moment, panes: Panes, width: int, height: int, without: str = "") -> Lines:
    """Without blank rows at the end, so that the source can have them."""
    found = {name: tab for name, tab in tabs(moment, panes.by_thread).items() if name != without}
    only_exact = list(found) == ["rounding"] and all(each.error == 0 for each in moment.roundings)
    rows = _close_up(found, panes, width, height) if found and (panes.tab or panes.close_up or not only_exact) else []
    while rows and not rows[-1].plain:
        rows.pop()
    return rows


def _padded(rows: Lines, height: int) -> Lines:
    """Exactly `height` rows: cut short, or filled up with blank ones."""
    return (rows + [line()] * height)[: max(height, 0)]


def _caption(cursor: Cursor, moment: Moment, width: int) -> Lines:
    """The two lines below the panes, which say what the step did."""
    timeline = cursor.timeline
    text = sentence(moment)
    if cursor.span.start == 0 and (first := next(filter(None, map(landmark, timeline.events)), None)):
        text += f" Press → to step, or n to jump to the first {first.replace('mma', 'MMA')}."
    if cursor.at_end and timeline.recording.cut:
        text = CUT
    elif cursor.span.start == 0 and build_note(timeline.recording) and not timeline.recording.all_findings:
        text = build_note(timeline.recording)
    elif cursor.span.start == 0 and timeline.recording.all_findings and not moment.fault:
        text = "The checks found something: press c. " + text
    return _padded(paragraph(text, width - 1, BAD if moment.fault else STRONG, " "), 2)


def _lanes_title(moment: Moment, name: str | None, width: int) -> Text:
    variable = (
        line((printable(name), STRONG), (f":{printable(moment.variables[name].declared)} in each lane", DIM))
        if name
        else line(("lanes", STRONG))
    )
    return rule(line(variable, "   ", lanes.legend(moment)), width)


def _narrow(moment: Moment, panes: Panes, width: int, height: int) -> Lines:
    """Source, lanes and close-up, one above the other. The source gets the rows that the other two leave."""
    name = focus(moment, panes)
    spare = max(height - 20, 0)  # rows beyond those of a terminal of 24
    middle = [_lanes_title(moment, name, width), *lanes.grid(moment, name, width, 5 + min(spare // 2, 12))]
    if height >= 18 and not (moment.round and spare == 0):  # A shuffle's picture needs that row.
        middle += lanes.others(moment, name, width, 1 + spare // 8)
    left = height - len(middle)
    least_source = max(_SOURCE_ROWS if height >= 20 else 4, left // 3)
    close_up = _trimmed_close_up(moment, panes, width, max(left - least_source, min(left // 2, 3)))
    return [*_code(moment, panes, width, left - len(close_up)), *middle, *close_up]


def _wide(moment: Moment, panes: Panes, width: int, height: int) -> Lines:
    """Source and close-ups on the left; on the right, a row for each lane."""
    name = focus(moment, panes)
    left = max(80, width * 9 // 20)
    right = width - left - 3
    round = moment.round if not panes.variable else None
    table = shuffles.down(moment, round, right) if round else lanes.table(moment, name, right)
    title = rule(
        line(("the butterfly so far" if round and round.operation else "lanes", STRONG), "   ", lanes.legend(moment)),
        right,
    )
    is_debug = moment.timeline.recording.is_debug
    variables = scope.brief(moment, left, 5)[:7] if is_debug else lanes.others(moment, None, left, 3)
    close = _trimmed_close_up(moment, panes, left, height * 3 // 5 - 2, without="variables")
    left_column = [
        *_code(moment, panes, left, height - len(close) - len(variables) - 1),
        rule("variables", left),
        *variables,
        *close,
    ]
    return side_by_side([fitted(row, left) for row in left_column], _padded([title, *table], height), gap=" │ ")


def screen(cursor: Cursor, panes: Panes, width: int, height: int) -> Lines:
    """All but the footer."""
    moment = cursor.moment
    panes.breakpoints = [stop for stop in cursor.stops if isinstance(stop, Breakpoint)]
    arrange = _wide if width >= WIDE_COLUMNS and height + 1 >= WIDE_ROWS else _narrow
    body = _padded(arrange(moment, panes, width, height - 3), height - 3)
    return [fitted(row, width) for row in (_header(cursor, width), *body, *_caption(cursor, moment, width))]


def listing(cursor: Cursor, width: int, most: int) -> Lines:
    """The steps one after another, for where there is no terminal. A reduction ends with its whole butterfly."""
    timeline = cursor.timeline
    recording = timeline.recording
    title = f"{printable(cursor.name)}: block {recording.block}, warp {timeline.warp}, {len(timeline.steps):,} steps"
    rows = [
        line((title + (f", {build_name(recording)}" if build_name(recording) else ""), STRONG)),
        *paragraph(build_note(recording), width),
    ]
    # Of a long trace, keep the start and the last 20 steps.
    skipped = range(most - 20, len(timeline.steps) - 20) if len(timeline.steps) > most else range(0)
    for number, span in enumerate(timeline.steps):
        if skipped and number == skipped[0]:
            note = f"… steps {skipped[0] + 1:,} to {skipped[-1] + 1:,} are left out; --step N shows one"
            rows += [line(), line((note, DIM))]
        elif number not in skipped:
            rows += [line(), *entry(Moment(timeline, span, cursor.lane, cursor.style, cursor.printed), number, width)]
    for finding in recording.all_findings:
        rows += [line(), *finding_lines(finding, width)]
    if recording.cut:
        rows += paragraph(CUT, width, BAD)
    return rows


def entry(moment: Moment, number: int, width: int) -> Lines:
    """One step of a listing: its line, what it did, and the new values if they differ between lanes."""
    code = printable(moment.place.text.strip())
    rows = [
        fitted(
            line((f"step {number + 1}", ACCENT), (f"  {printable(moment.place.brief)}  ", DIM), (code, STRONG)), width
        )
    ]
    rows += paragraph(sentence(moment), width, first="  ")
    if (round := moment.round) and round.next is None:
        return [*rows, line(), *shuffles.down(moment, round, width)]
    if moment.printed in moment.variables:
        return [*rows, line((f"  {printable(moment.printed)}:", DIM)), *lanes.grid(moment, moment.printed, width, 32)]
    if moment.changed:
        version = moment.variables[moment.changed[-1]]
        if len({value.tobytes() for value in version.values}) > 1:
            rows += lanes.grid(moment, moment.changed[-1], width, 4 if moment.style == "decimal" else 32)
    return rows
