"""What the stepper shows on a whole screen of its own: the help, the checks, all of memory, and so on."""

from __future__ import annotations

from gpusim.analysis.provenance import Node, Walker
from gpusim.analysis.values import Computed
from gpusim.views import arrays, lanes, pipelines, scope, screen, shuffles
from gpusim.views.cursor import Cursor
from gpusim.views.moment import Moment
from gpusim.views.screen import Panes
from gpusim.views.text import ACCENT, DIM, Lines, finding_lines, line, paragraph, rule
from gpusim.views.tree import Tree

HELP = (
    ("→ ←", "next or previous source line, into any function that it calls"),
    ("] [ u", "next or previous line, over calls; or out of this function"),
    (". ,", "next or previous PTX instruction"),
    ("n p", "next or previous shuffle, MMA, barrier, bulk copy or breakpoint"),
    ("l g", "go to a line, or to a step number"),
    ("k", "set a breakpoint and run to it: 15, or 15 if row == 3 and k > 8"),
    ("a", "watch an element or a variable, and run to its write: C[3, 4]"),
    ("r R", "run forwards or backwards to a breakpoint or a watch"),
    ("d", "delete all breakpoints and watches"),
    ("Home End", "first or last step"),
    ("Space", "play or pause"),
    ("↓ ↑", "choose the lane"),
    ("w W", "next or previous warp"),
    ("b", "choose the block"),
    ("v V", "show another variable in the lanes"),
    ("e", "show an expression in the lanes: As[ty][k] * 2"),
    ("s", "every variable in scope, and the call stack"),
    ("m t", "every array; in arrays, threads in place of values"),
    ("f", "decimal, hex or bits"),
    ("x", "show or hide this line's PTX"),
    ("Tab", "next close-up: shuffle, MMA, memory, rounding, variables"),
    ("PgDn PgUp", "scroll the close-up"),
    ("Enter", "every lane and close-up of this step, in full"),
    ("c", "what the checks found"),
    ("o", "counters for the whole launch"),
    ("y", "why the chosen lane's variable, or what it stores, has its value"),
    ("q", "quit"),
)
_ARRAY_ROWS = 70
"""Of each array, on the screen that has them all."""
_MOST_CELLS = 2000
"""In all of them together, besides a few rows of each."""


def keys(cursor: Cursor, panes: Panes, width: int) -> Lines:
    marks = line("  ").join(line((mark, style), f" {name}") for mark, style, name in lanes.STATES.values())
    return [
        *(line((f"{keys:>10}  ", ACCENT), text) for keys, text in HELP),
        line(),
        line(("     lanes  ", ACCENT), marks),
        *paragraph(arrays.LEGEND.replace("  ", ", "), width, first="     cells  "),
    ]


def checks(cursor: Cursor, panes: Panes, width: int) -> Lines:
    recording = cursor.timeline.recording
    rows = [row for finding in recording.all_findings for row in (*finding_lines(finding, width), line())]
    if not rows:
        so_far = ", as far as the trace goes" if recording.cut else ""
        text = (
            f"No faults, races, undefined values or divergent barriers were found in block {recording.block}{so_far}."
        )
        rows = [*paragraph(f"{text} `gpusim check` covers the whole grid.", width), line()]
    return [*rows, *paragraph(screen.build_note(recording), width)]


def launch_counters(cursor: Cursor, panes: Panes, width: int) -> Lines:
    recording = cursor.timeline.recording
    if recording.cut:
        text = "The trace was cut, and the launch may never end. Use `gpusim profile`, which Ctrl-C can stop."
        return paragraph(text, width)
    name = f"{cursor.name}, optimised" if recording.optimised else cursor.name
    from gpusim.runtime.profiling import profile_job
    from gpusim.views.profile import Detail, report

    return report({name: profile_job(cursor.job, exact=False)}, width, Detail(counters=True, lines=True, sms=True))


def _stored(moment: Moment, walker: Walker) -> Node | None:
    """The last element that the chosen thread writes in this step."""
    for array in reversed(moment.arrays):
        _, writes = moment.memory.touches(array, moment.events)
        if len(elements := writes.elements[writes.threads == moment.thread][-1:]):
            value = moment.memory.cells(array, moment.number, elements, moment.thread).values[0]
            offset = int(array.offsets(elements)[0])
            return walker.explain_element(array.region, offset, value, moment.number, moment.thread)
    return None


def why(cursor: Cursor, panes: Panes, width: int) -> Lines:
    moment = cursor.moment
    name, walker = screen.focus(moment, panes), Walker(moment.timeline.recording)
    has_chosen = panes.variable or name == moment.printed
    if not has_chosen and (node := _stored(moment, walker)):
        return Tree(node).lines(width)
    if not name or not moment.variables[name].assigned[moment.lane]:
        text = f"Lane {moment.lane} has no value for {name or 'any variable'} yet. Choose another with v, or step on."
        return paragraph(text, width)
    if isinstance(value := moment.variables[name].value, Computed):
        return paragraph("Only a variable or an element has a history. Choose one with v or e.", width)
    node = walker.explain_value(value, moment.thread, moment.number, moment.memory)
    return Tree(node, f"{name} in lane {moment.lane}").lines(width)


def everything(cursor: Cursor, panes: Panes, width: int) -> Lines:
    moment = cursor.moment
    rows: Lines = []
    if moment.round:
        rows += [*shuffles.down(moment, moment.round, width), line()]
    for name, draw in screen.tabs(moment, panes.by_thread).items():
        rows += [rule(name, width), *draw(width, 64), line()]
    return [*rows, rule("lanes", width), *lanes.table(moment, screen.focus(moment, panes), width)]


def variables(cursor: Cursor, panes: Panes, width: int) -> Lines:
    return scope.in_full(cursor.moment, width)


def memory(cursor: Cursor, panes: Panes, width: int) -> Lines:
    """Every array, with those that this step touches first."""
    moment = cursor.moment
    shown = list(dict.fromkeys([*moment.arrays, *moment.all_arrays]))
    height = min(max(_MOST_CELLS * 7 // (width * max(len(shown), 1)), 6), _ARRAY_ROWS)
    rows = [line((arrays.LEGEND, DIM))]
    if any(moment.events[-1].pending):
        rows += [line(), *pipelines.pending(moment)]
    for array in shown:
        rows += [line(), *arrays.picture(moment, array, width, height, panes.by_thread)]
    return rows
