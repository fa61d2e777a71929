"""The Textual app: it passes keys to the stepper, and shows the stepper's lines."""

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.strip import Strip
from textual.widget import Widget

from gpusim.views.keys import Stepper

_PLAY_SECONDS = 0.7


class Display(Widget, can_focus=True):
    """The app's only widget. It fills the screen with the stepper's lines, which it keeps until something changes."""

    def __init__(self, stepper: Stepper) -> None:
        super().__init__()
        self.stepper = stepper
        self._lines: list[Text] = []

    def render_line(self, y: int) -> Strip:
        if not self._lines:
            self._lines = self.stepper.lines(max(self.size.width, 20), max(self.size.height, 8))
        row = self._lines[y] if y < len(self._lines) else Text()
        return (
            Strip(row.render(self.app.console))
            .apply_style(self.rich_style)
            .crop_extend(0, self.size.width, self.rich_style)
        )

    def _redraw(self) -> None:
        self._lines = []
        self.refresh()

    def on_resize(self) -> None:
        self._redraw()

    def on_mount(self) -> None:
        self.focus()
        self.set_interval(_PLAY_SECONDS, self._tick)

    def _tick(self) -> None:
        if self.stepper.playing:
            self.stepper.tick()
            self._redraw()

    def on_key(self, event: events.Key) -> None:
        event.stop()
        event.prevent_default()
        # The stepper takes a printable key as its character ("?"), and any other by its name ("left", "space").
        if event.is_printable and event.character and event.key != "space":
            self.stepper.press(event.character)
        else:
            self.stepper.press(event.key)
        if self.stepper.done or event.key == "ctrl+c":
            self.app.exit()
        self._redraw()


class StepperApp(App[None]):
    """The stepper in a terminal. It uses the terminal's own colours, so it suits light and dark themes."""

    ENABLE_COMMAND_PALETTE = False
    CSS = "Screen, Display { background: ansi_default; color: ansi_default; overflow: hidden; }"

    def __init__(self, stepper: Stepper) -> None:
        super().__init__(ansi_color=True)
        self.stepper = stepper

    def compose(self) -> ComposeResult:
        yield Display(self.stepper)
