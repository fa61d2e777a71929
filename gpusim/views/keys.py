"""What each key of the stepper does."""

from __future__ import annotations

from collections.abc import Callable

from rich.text import Text

from gpusim.analysis.provenance import Walker
from gpusim.diagnostics import Error
from gpusim.gpus import WARP_SIZE
from gpusim.runtime.inspection import measure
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
_PAGE_ROWS = 16
"""How far PgDn scrolls a full-screen page."""
_CLOSE_UP_ROWS = 4
"""How far it scrolls a close-up."""
_PAGE_SCROLLS = {
    "down": 1,
    "up": -1,
    "pagedown": _PAGE_ROWS,
    "space": _PAGE_ROWS,
    "pageup": -_PAGE_ROWS,
    "home": -(10**9),
    "end": 10**9,
}


class Stepper:
    """The stepper's whole state. The Textual app hands it keys and draws its lines.

    It is in one of three modes: taking a number at a prompt, showing a full-screen page such as the help, or stepping.
    """

    def __init__(self, cursor: Cursor) -> None:
        self.cursor, self.panes = cursor, Panes()
        self.playing = self.done = False
        self.message = ""
        self._prompt: tuple[str, str] | None = None
        """What is asked for, and the digits typed so far."""
        self._page: tuple[str, Callable[[int], Lines]] | None = None
        """The open page's title, and the function that draws it at a given width."""
        self._page_lines: tuple[int, Lines] | None = None
        """The width that it was last drawn at, and the result. Some pages are slow to draw."""
        self._page_top = 0

    def press(self, key: str) -> None:
        self.message = ""
        before = (self.cursor.timeline, self.cursor.span)
        try:
            if self._prompt:
                self._edit_prompt(key, *self._prompt)
            elif self._page:
                self._scroll_page(key)
            else:
                self.playing = key == "space" and not self.playing
                self._move_cursor(key)
                self._change_view(key)
        except Error as error:
            self.message = str(error).split("\n")[0]
        if before != (self.cursor.timeline, self.cursor.span):
            self.panes = Panes(ptx=self.panes.ptx)  # The other choices were about the step that has been left.

    def tick(self) -> None:
        if self.playing:
            self.press("right")
            self.playing = not self.cursor.at_end

    def _move_cursor(self, key: str) -> None:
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

    def _change_view(self, key: str) -> None:
        cursor, panes = self.cursor, self.panes
        pages = {
            "?": ("Keys", self._help),
            "c": ("Checks", self._checks),
            "o": ("Counters", self._counters),
            "y": ("Why", self._why),
            "enter": ("This step in full", self._everything),
        }
        if key in pages:
            self._page = pages[key]
            self._page_lines = None
            self._page_top = 0
        elif key == "f":
            cursor.style = STYLES[(STYLES.index(cursor.style) + 1) % len(STYLES)]
        elif key == "tab":
            panes.tab += 1
            panes.scroll = 0
        elif key == "x":
            panes.ptx = not panes.ptx
        elif key in ("v", "V"):
            panes.variable += 1 if key == "v" else -1
        elif key in ("pagedown", "pageup"):
            panes.scroll += _CLOSE_UP_ROWS if key == "pagedown" else -_CLOSE_UP_ROWS
        self.done = key == "q"

    def _edit_prompt(self, key: str, what: str, digits: str) -> None:
        """Digits and Backspace edit the number, Enter goes there, and any other key cancels."""
        self._prompt = None
        if key in tuple("0123456789"):
            self._prompt = (what, (digits + key)[:12])
        elif key == "backspace":
            self._prompt = (what, digits[:-1])
        elif key == "enter" and digits:
            if what == "step":
                self.cursor.go_to_step(int(digits) - 1)
            elif what == "block":
                self.cursor.choose_block(int(digits))
            elif not self.cursor.go_to_line(int(digits)):
                self.message = f"This warp never runs line {digits}."

    def _scroll_page(self, key: str) -> None:
        """A key that does not scroll closes the page."""
        if key in _PAGE_SCROLLS:
            self._page_top += _PAGE_SCROLLS[key]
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
        name = screen.focus(moment, self.panes)
        if not name or not moment.variables[name].assigned[moment.lane]:
            return paragraph(
                f"Lane {moment.lane} has no value for {name or 'any variable'} yet. Choose another with v, or step on.",
                width,
            )
        walker = Walker(moment.timeline.recording)
        node = walker.explain_value(moment.variables[name].value, moment.thread, moment.number, moment.memory)
        return Tree(node, f"{name} in lane {moment.lane}").lines(width)

    def _everything(self, width: int) -> Lines:
        moment = self.cursor.moment
        rows: Lines = []
        if moment.round:
            rows += [*shuffles.down(moment, moment.round, width), line()]
        for name, draw in screen.tabs(moment).items():
            rows += [rule(name, width), *draw(width, 64), line()]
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
        rows = self._page_lines[1]
        room = max(height - 2, 1)  # between the title and the hints
        top = self._page_top = max(0, min(self._page_top, len(rows) - room))
        visible = (rows + [line()] * room)[top : top + room]
        keys = [("Esc", "back")]
        if len(rows) > room:
            keys.insert(0, ("↑↓ PgDn PgUp", f"scroll ({top + 1}-{min(top + room, len(rows))} of {len(rows)})"))
        return [fitted(row, width) for row in (rule(title, width), *visible, _hints(keys))]

    def _footer(self, width: int) -> Text:
        """The prompt, or a message, or else as many key hints as fit."""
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
