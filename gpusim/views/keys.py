"""What each key of the stepper does."""

from __future__ import annotations

from collections.abc import Callable

from rich.text import Text

from gpusim.analysis.expression_syntax import MOST_CHARACTERS
from gpusim.analysis.stops import Breakpoint, Stop
from gpusim.diagnostics import Error, InputError
from gpusim.gpus import WARP_SIZE
from gpusim.views import overlays, screen
from gpusim.views.cursor import Cursor
from gpusim.views.screen import Panes
from gpusim.views.text import ACCENT, BAD, DIM, STRONG, STYLES, Lines, fitted, line, printable, rule

_Overlay = Callable[[Cursor, Panes, int], Lines]
_OVERLAYS: dict[str, tuple[str, _Overlay]] = {
    "?": ("Keys", overlays.keys),
    "c": ("Checks", overlays.checks),
    "o": ("Counters", overlays.launch_counters),
    "y": ("Why", overlays.why),
    "s": ("Variables and call stack", overlays.variables),
    "m": ("Memory", overlays.memory),
    "enter": ("This step in full", overlays.everything),
}
_FOOTER = (
    ("←→", "step"),
    ("n", "shuffle/MMA"),
    ("↑↓", "lane"),
    ("y", "why"),
    ("m", "memory"),
    ("k", "break"),
    ("e", "print"),
    ("a", "watch"),
    ("s", "scope"),
    ("Space", "play"),
    ("x", "PTX"),
    ("w", "warp"),
    ("b", "block"),
    ("v", "variable"),
    ("f", "format"),
    ("c", "checks"),
    ("o", "counters"),
)
_NUMBER_PROMPTS = {"l": "Go to line", "g": "Go to step", "b": "Go to block"}
_PROMPTS = _NUMBER_PROMPTS | {"k": "Break at (15 if k > 8)", "a": "Watch", "e": "Print"}
_KEYS_UNDER_A_PAGE = ("right", "left", "]", "[", "n", "p", "r", "R", "t", "f")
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

    It is in one of three modes: taking text at a prompt, showing a full-screen page such as the help, or stepping.
    """

    def __init__(self, cursor: Cursor) -> None:
        self.cursor, self.panes = cursor, Panes()
        self.playing = self.done = False
        self.message, self._message_style = "", BAD
        self._prompt: tuple[str, str] | None = None
        """The key that opened the prompt, and what has been typed so far."""
        self._page: tuple[str, _Overlay] | None = None
        """The open page's title, and the function that draws it."""
        self._page_lines: tuple[int, Lines] | None = None
        """The width that it was last drawn at, and the result. Some pages are slow to draw."""
        self._page_top = 0

    def press(self, key: str) -> None:
        self.message, self._message_style = "", BAD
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
            self.panes = Panes(self.panes.ptx, self.panes.by_thread)  # The other choices were about the step just left.

    def choose_close_up(self, name: str) -> None:
        self.panes.close_up = name
        names = list(screen.tabs(self.cursor.moment))
        if not any(name in each.split() for each in names):
            raise InputError(f"this step has no close-up `{name}`; it has {', '.join(names) or 'none'}")

    def tick(self) -> None:
        if self.playing:
            self.press("right")
            self.playing = not self.cursor.at_end

    def _move_cursor(self, key: str) -> None:
        cursor = self.cursor
        direction = -1 if key in ("left", ",", "p", "up", "W", "[", "R") else 1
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
        elif key in ("]", "[") and not cursor.move_over(direction):
            self.message = f"There is no {'later' if direction > 0 else 'earlier'} line outside the calls."
        elif key == "u" and not cursor.move_over(1, out=True):
            self.message = "This function has no later line of a caller to go out to."
        elif key in ("r", "R"):
            self._run(direction)
        elif key in _PROMPTS:
            self._prompt = (key, "")

    def _run(self, direction: int) -> None:
        if not self.cursor.stops:
            self.message = "There is nothing to run to: k sets a breakpoint, and a sets a watch."
        elif stop := self.cursor.run(direction):
            self.stopped_at(stop)
        else:
            self.message = (
                f"No {'later' if direction > 0 else 'earlier'} step of this block meets a breakpoint or a watch."
            )

    def stopped_at(self, stop: Stop) -> None:
        what = f"stops at {stop.text}" if isinstance(stop, Breakpoint) else f"writes {stop.text}"
        self._tell(
            f"Thread {self.cursor.moment.thread} {what}.  r next  R previous"
            + "  y why" * (not isinstance(stop, Breakpoint))
        )

    def _tell(self, message: str) -> None:
        self.message, self._message_style = message, ACCENT

    def _change_view(self, key: str) -> None:
        cursor, panes = self.cursor, self.panes
        if key in _OVERLAYS:
            self._page = _OVERLAYS[key]
            self._page_lines = None
            self._page_top = 0
        elif key == "f":
            cursor.style = STYLES[(STYLES.index(cursor.style) + 1) % len(STYLES)]
        elif key == "tab":
            panes.tab += 1
            panes.scroll = 0
        elif key == "t":
            panes.by_thread = not panes.by_thread
        elif key == "d":
            cursor.stops = []
            self._tell("There are no breakpoints or watches now.")
        elif key == "x":
            panes.ptx = not panes.ptx
        elif key in ("v", "V"):
            panes.variable += 1 if key == "v" else -1
        elif key in ("pagedown", "pageup"):
            panes.scroll += _CLOSE_UP_ROWS if key == "pagedown" else -_CLOSE_UP_ROWS
        self.done = key == "q"

    def _edit_prompt(self, key: str, opened_by: str, text: str) -> None:
        """Characters and Backspace edit the text, Enter accepts it, and any other key cancels."""
        self._prompt, character = None, " " if key == "space" else key
        if opened_by in _NUMBER_PROMPTS and key in tuple("0123456789"):
            self._prompt = (opened_by, (text + key)[:12])
        elif opened_by not in _NUMBER_PROMPTS and len(character) == 1:
            self._prompt = (opened_by, (text + character)[:MOST_CHARACTERS])
        elif key == "backspace":
            self._prompt = (opened_by, text[:-1])
        elif key == "enter" and (text.strip() or opened_by in "ke"):
            self._accept(opened_by, text.strip())

    def _accept(self, opened_by: str, text: str) -> None:
        cursor = self.cursor
        if opened_by == "g":
            cursor.go_to_step(int(text) - 1)
        elif opened_by == "b":
            cursor.choose_block(int(text))
            cursor.prepare()
        elif opened_by == "l" and not cursor.go_to_line(int(text)):
            self.message = f"This warp never runs line {text}."
        elif opened_by in "ka":
            self.stopped_at(cursor.add_breakpoint(text) if opened_by == "k" else cursor.add_watch(text))
        elif opened_by == "e":
            cursor.show(text)
            self.panes.variable = 0
            self._tell("The lanes show it at every step; e and Enter ends that." if text else "")

    def _scroll_page(self, key: str) -> None:
        """A key that does not scroll closes the page. Those of memory and variables stay open while the user steps."""
        if key in _PAGE_SCROLLS:
            self._page_top += _PAGE_SCROLLS[key]
        elif self._page in (_OVERLAYS["m"], _OVERLAYS["s"]) and key in _KEYS_UNDER_A_PAGE:
            self._move_cursor(key)
            self._change_view(key)
            self._page_lines = None
        else:
            self._page = None

    # Drawing

    def lines(self, width: int, height: int) -> Lines:
        if not self._page:
            return [*screen.screen(self.cursor, self.panes, width, height - 1), fitted(self._footer(width), width)]
        title, draw = self._page
        if not self._page_lines or self._page_lines[0] != width:
            try:
                self._page_lines = width, draw(self.cursor, self.panes, width)
            except Error as error:
                self._page_lines = width, [line((row, BAD)) for row in str(error).split("\n")]
        rows = self._page_lines[1]
        room = max(height - 2, 1)  # between the title and the hints
        top = self._page_top = max(0, min(self._page_top, len(rows) - room))
        visible = (rows + [line()] * room)[top : top + room]
        keys = [("Esc", "back")]
        if self._page in (_OVERLAYS["m"], _OVERLAYS["s"]):
            title += f", after step {self.cursor.step + 1} at {printable(self.cursor.moment.place.brief)}"
            keys = [("←→", "step"), *[("t", "threads")] * (self._page == _OVERLAYS["m"]), *keys]
        if len(rows) > room:
            keys.insert(0, ("↑↓ PgDn PgUp", f"scroll ({top + 1}-{min(top + room, len(rows))} of {len(rows)})"))
        return [fitted(row, width) for row in (rule(title, width), *visible, _hints(keys))]

    def _footer(self, width: int) -> Text:
        """The prompt, or a message, or else as many key hints as fit."""
        if self._prompt:
            return line(
                (f" {_PROMPTS[self._prompt[0]]}: ", STRONG),
                printable(self._prompt[1])[-max(width - 30, 10) :],
                ("▏", ACCENT),
                ("  Enter to accept, Esc to cancel", DIM),
            )
        if self.message:
            return line((f" {printable(self.message)}", self._message_style))
        keys = [(key, "pause" if self.playing and key == "Space" else text) for key, text in _FOOTER]
        while keys and _hints([*keys, ("?", "help"), ("q", "quit")]).cell_len > width:
            keys.pop()
        return _hints([*keys, ("?", "help"), ("q", "quit")])


def _hints(keys: list[tuple[str, str]]) -> Text:
    return line(*(part for key, text in keys for part in (" ", (key, f"bold {ACCENT}"), f" {text} ")))
