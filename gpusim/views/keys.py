"""What each key of the stepper does."""

from __future__ import annotations

from collections.abc import Callable

from rich.text import Text

from gpusim.analysis.profile import measure
from gpusim.analysis.provenance import Piece, Walker
from gpusim.diagnostics import Error
from gpusim.gpus import WARP_SIZE
from gpusim.ptx.types import DTYPES
from gpusim.views import counters, lanes, screen, shuffles
from gpusim.views.cursor import Cursor
from gpusim.views.screen import Panes
from gpusim.views.text import ACCENT, BAD, DIM, STRONG, STYLES, Lines, finding_lines, fitted, line, paragraph, rule
from gpusim.views.tree import Tree

HELP = (
    ("→ ←", "next or previous source line"),
    (". ,", "next or previous PTX instruction"),
    ("n p", "next or previous shuffle, MMA, barrier or breakpoint"),
    ("l g", "go to a line, or to a step number"),
    ("Home End", "first or last step"),
    ("Space", "play or pause"),
    ("↓ ↑", "choose the lane"),
    ("w W", "next or previous warp"),
    ("b", "choose the block"),
    ("v V", "show another variable in the lanes"),
    ("f", "decimal, hex or bits"),
    ("x", "show or hide this line's PTX"),
    ("Tab", "next close-up: shuffle, MMA, rounding, memory"),
    ("PgDn PgUp", "scroll the close-up"),
    ("Enter", "every lane and close-up of this step, in full"),
    ("c", "what the checks found"),
    ("o", "counters for the whole launch"),
    ("y", "why the chosen lane's variable has its value"),
    ("q", "quit"),
)
_FOOTER = (
    ("←→", "step"),
    ("n", "next shuffle/MMA"),
    ("↑↓", "lane"),
    ("Space", "play"),
    ("x", "PTX"),
    ("w", "warp"),
    ("b", "block"),
    ("v", "variable"),
    ("f", "format"),
    ("y", "why"),
    ("c", "checks"),
    ("o", "counters"),
)
_PROMPTS = {"l": "line", "g": "step", "b": "block"}
_PAGE = 8


class Stepper:
    """The stepper's whole state. The Textual app hands it keys and draws its lines."""

    def __init__(self, cursor: Cursor) -> None:
        self.cursor, self.panes = cursor, Panes()
        self.playing = self.done = False
        self.message = ""
        self._prompt: tuple[str, str] | None = None
        self._page: tuple[str, Callable[[int], Lines]] | None = None
        self._page_lines: tuple[int, Lines] | None = None
        self._page_top = 0

    def press(self, key: str) -> None:
        self.message, before = "", (self.cursor.timeline, self.cursor.span)
        try:
            if self._prompt:
                self._type(key, *self._prompt)
            elif self._page:
                self._read(key)
            else:
                self.playing = key == "space" and not self.playing
                self._move(key)
                self._look(key)
        except Error as error:
            self.message = str(error).split("\n")[0]
        if before != (self.cursor.timeline, self.cursor.span):
            self.panes = Panes(self.panes.ptx)

    def tick(self) -> None:
        if self.playing:
            self.press("right")
            self.playing = not self.cursor.at_end

    def _move(self, key: str) -> None:
        cursor = self.cursor
        direction = -1 if key in ("left", ",", "p", "up", "W") else 1
        if key in ("right", "left"):
            cursor.go_to_step(cursor.step + direction)
        elif key in (".", ","):
            cursor.move_by_instruction(direction)
        elif key in ("n", "p") and not cursor.move_to_landmark(direction):
            self.message = f"There is no {'later' if direction > 0 else 'earlier'} shuffle, MMA or barrier."
        elif key in ("home", "end"):
            cursor.go_to_step(0 if key == "home" else len(cursor.timeline.steps))
        elif key in ("down", "up"):
            cursor.lane = (cursor.lane + direction) % WARP_SIZE
        elif key in ("w", "W"):
            cursor.choose_warp((cursor.timeline.warp + direction) % cursor.job.geometry.warps)
        elif key in _PROMPTS:
            self._prompt = (_PROMPTS[key], "")

    def _look(self, key: str) -> None:
        cursor, panes = self.cursor, self.panes
        pages = {
            "?": ("Keys", self._help),
            "c": ("Checks", self._checks),
            "o": ("Counters", self._counters),
            "y": ("Why", self._why),
            "enter": ("This step in full", self._everything),
        }
        if key in pages:
            self._page, self._page_lines, self._page_top = pages[key], None, 0
        elif key == "f":
            cursor.style = STYLES[(STYLES.index(cursor.style) + 1) % len(STYLES)]
        elif key == "tab":
            panes.tab, panes.scroll = panes.tab + 1, 0
        panes.ptx ^= key == "x"
        panes.variable += {"v": 1, "V": -1}.get(key, 0)
        panes.scroll += {"pagedown": _PAGE // 2, "pageup": -_PAGE // 2}.get(key, 0)
        self.done = key == "q"

    def _type(self, key: str, what: str, digits: str) -> None:
        self._prompt = None
        if key in tuple("0123456789") or key == "backspace":
            self._prompt = (what, digits[:-1] if key == "backspace" else (digits + key)[:12])
        elif key == "enter" and digits:
            if what == "step":
                self.cursor.go_to_step(int(digits) - 1)
            elif what == "block":
                self.cursor.choose_block(int(digits))
            elif not self.cursor.go_to_line(int(digits)):
                self.message = f"This warp never runs line {digits}."

    def _read(self, key: str) -> None:
        moves = {
            "down": 1,
            "up": -1,
            "pagedown": 2 * _PAGE,
            "space": 2 * _PAGE,
            "pageup": -2 * _PAGE,
            "home": -(10**9),
            "end": 10**9,
        }
        if key in moves:
            self._page_top += moves[key]
        else:
            self._page = None

    # Pages

    def _help(self, width: int) -> Lines:
        marks = line("  ").join(line((mark, style), f" {name}") for mark, style, name in lanes.STATES.values())
        return [
            *(line((f"{keys:>10}  ", ACCENT), text) for keys, text in HELP),
            line(),
            line(("     lanes  ", ACCENT), marks),
        ]

    def _checks(self, width: int) -> Lines:
        recording = self.cursor.timeline.recording
        findings = [*recording.findings, *filter(None, [recording.fault])]
        rows = [row for finding in findings for row in (*finding_lines(finding, width), line())]
        return rows or paragraph(
            f"No faults, races, undefined values or divergent barriers in block {recording.block}. "
            "`gpusim check` covers the whole grid.",
            width,
        )

    def _counters(self, width: int) -> Lines:
        if self.cursor.timeline.recording.cut:
            return paragraph(
                "The trace was cut, and the launch may never end. Use `gpusim profile`, which Ctrl-C can stop.", width
            )
        return counters.report({self.cursor.name: measure(self.cursor.job)}, width, None)

    def _why(self, width: int) -> Lines:
        moment = self.cursor.moment
        timeline, name = moment.timeline, screen.focus(moment, self.panes)
        if not name or not (version := timeline.last_write(moment.variables[name], moment.lane)):
            return paragraph(
                f"Lane {moment.lane} has no value for {name or 'any variable'} yet. Choose another with v, or step on.",
                width,
            )
        thread, type = timeline.warp * WARP_SIZE + moment.lane, version.type.removesuffix("x2")
        node = Walker(timeline.recording).explain_result(Piece(version.event, version.output, thread, 0, DTYPES[type]))
        return Tree(node, f"{name} in lane {moment.lane}").lines(width)

    def _everything(self, width: int) -> Lines:
        moment = self.cursor.moment
        rows = [
            row for name, draw in screen.tabs(moment).items() for row in (rule(name, width), *draw(width, 64), line())
        ]
        if moment.round:
            rows[:0] = [*shuffles.down(moment, moment.round, width), line()]
        return [*rows, rule("lanes", width), *lanes.table(moment, screen.focus(moment, self.panes), width)]

    # Drawing

    def lines(self, width: int, height: int) -> Lines:
        if not self._page:
            return [*screen.screen(self.cursor, self.panes, width, height - 1), fitted(self._footer(width), width)]
        title, draw = self._page
        if not self._page_lines or self._page_lines[0] != width:
            try:
                self._page_lines = width, draw(width)
            except Error as error:
                self._page_lines = width, [line((row, BAD)) for row in str(error).split("\n")]
        rows, room = self._page_lines[1], max(height - 2, 1)
        top = self._page_top = max(0, min(self._page_top, len(rows) - room))
        hints = _hints(
            [("↑↓ PgDn PgUp", f"scroll ({top + 1}-{min(top + room, len(rows))} of {len(rows)})")] * (len(rows) > room)
            + [("Esc", "back")]
        )
        return [fitted(row, width) for row in (rule(title, width), *(rows + [line()] * room)[top : top + room], hints)]

    def _footer(self, width: int) -> Text:
        if self._prompt:
            return line(
                (f" Go to {self._prompt[0]}: ", STRONG),
                self._prompt[1],
                ("▏", ACCENT),
                ("  Enter to go, Esc to stay", DIM),
            )
        if self.message:
            return line((f" {self.message}", BAD))
        keys = [(key, "pause" if self.playing and key == "Space" else text) for key, text in _FOOTER]
        while keys and _hints([*keys, ("?", "help"), ("q", "quit")]).cell_len > width:
            keys.pop()
        return _hints([*keys, ("?", "help"), ("q", "quit")])


def _hints(keys: list[tuple[str, str]]) -> Text:
    return line(*(part for key, text in keys for part in (" ", (key, f"bold {ACCENT}"), f" {text} ")))
