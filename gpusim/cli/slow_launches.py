"""A launch that takes long says how far it has got: with a progress bar on a terminal, and elsewhere in one line."""

from __future__ import annotations

import sys
import threading
import time
from typing import TYPE_CHECKING, NamedTuple

from gpusim.machine.batch import Batch
from gpusim.machine.observer import Onlooker

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE_SECONDS = 20.0
_REMEDY = "use smaller sizes, or `gpusim profile`, which runs only a sample"


class Mark(NamedTuple):
    """When a batch started, and how many blocks of the grid come before it."""

    seconds: float
    blocks: int


class Forecast:
    """How long a launch will still take, if its other blocks are like those so far."""

    def __init__(self) -> None:
        self.total = 0
        self.first = self.latest = Mark(0, 0)

    def start(self, blocks_before: int, total: int, now: float) -> None:
        mark = Mark(now, blocks_before)
        if total != self.total or blocks_before <= self.latest.blocks:  # The launch starts, or starts again.
            self.first = mark
        self.latest, self.total = mark, total

    @property
    def seconds_left(self) -> float:
        """0 until a batch has ended."""
        done = self.latest.blocks - self.first.blocks
        return (self.latest.seconds - self.first.seconds) / done * (self.total - self.latest.blocks) if done else 0


def roughly(seconds: float) -> str:
    if seconds < 100:
        return f"about {seconds:.0f} s"
    return f"about {seconds / 60:.0f} minutes" if seconds < 6000 else f"about {seconds / 3600:,.0f} hours"


class SlowLaunches(Onlooker):
    """Speaks once for each kernel: when one batch of its blocks seems to hang, or when its grid has far to go."""

    def __init__(self) -> None:
        self._running: tuple[Batch, float] | None = None
        self._watcher: threading.Thread | None = None
        self._named: set[str] = set()
        self._forecast = Forecast()

    def on_batch_start(self, batch: Batch) -> None:
        forecast, now = self._forecast, time.monotonic()
        self._running = batch, now
        forecast.start(batch.blocks.start, batch.geometry.blocks, now)
        if min(now - forecast.first.seconds, forecast.seconds_left) > PATIENCE_SECONDS:
            self._say(
                batch.run.job.name,
                f"has run {forecast.latest.blocks:,} of its {forecast.total:,} blocks, "
                f"and needs {roughly(forecast.seconds_left)} more; {_REMEDY}",
            )
        if not (self._watcher and self._watcher.is_alive()):
            self._watcher = threading.Thread(target=self._watch, daemon=True)
            self._watcher.start()

    def on_finish(self) -> None:
        self._running, self._forecast = None, Forecast()

    def _say(self, kernel: str, remark: str) -> None:
        if kernel not in self._named:
            self._named.add(kernel)
            print(f"gpusim: `{kernel}` {remark}", file=sys.stderr)

    def _watch(self) -> None:
        while running := self._running:
            batch, since = running
            if time.monotonic() - since > PATIENCE_SECONDS:
                self._say(
                    batch.run.job.name,
                    f"is still running after {PATIENCE_SECONDS:.0f} s, now at "
                    f"{batch.scheduler.op.instruction.place.brief}; if it should have ended, check the loop there",
                )
            del running, batch  # They hold the registers.
            time.sleep(PATIENCE_SECONDS / 20)


class ProgressBar(Onlooker):
    """Appears once a launch has taken a second."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._timer: threading.Timer | None = None
        self._forecast = Forecast()

    def on_batch_start(self, batch: Batch) -> None:
        self._forecast.start(batch.blocks.start, batch.geometry.blocks, time.monotonic())
        if self._timer is None:
            self._timer = threading.Timer(1, self._appear)
            self._timer.start()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=batch.blocks.start, left=self._left())

    def _left(self) -> str:
        seconds = self._forecast.seconds_left
        return f"{roughly(seconds)} left" if seconds >= 1 else ""

    def _appear(self) -> None:
        from rich import console, progress

        columns = (
            progress.TextColumn("Simulating"),
            progress.BarColumn(bar_width=16),
            progress.MofNCompleteColumn(),
            "blocks",
            progress.TimeElapsedColumn(),
            "{task.fields[left]}",
        )
        bar = progress.Progress(*columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False)
        bar.add_task("", total=self._forecast.total, completed=self._forecast.latest.blocks, left=self._left())
        bar.start()
        self._bar = bar

    def on_finish(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
        if self._bar:
            self._bar.stop()
        self._bar = self._timer = None
        self._forecast = Forecast()
