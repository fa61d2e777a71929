"""Signs of life from a slow launch: a progress bar on a terminal, and elsewhere a line that says where it is."""

from __future__ import annotations

import sys
import threading
import time
from typing import TYPE_CHECKING

from gpusim.machine.batch import Batch
from gpusim.machine.observer import Onlooker

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE_SECONDS = 20.0


class ProgressBar(Onlooker):
    """Appears once a launch has taken a second."""

    def __init__(self) -> None:
        self.bar: Progress | None = None
        self.timer: threading.Timer | None = None

    def on_batch_start(self, batch: Batch) -> None:
        self.done, self.total = batch.blocks.start, batch.geometry.blocks
        if self.timer is None:
            self.timer = threading.Timer(1, self._appear)
            self.timer.start()
        if self.bar:
            self.bar.update(self.bar.task_ids[0], completed=self.done)

    def _appear(self) -> None:
        from rich import console, progress

        columns = (
            progress.TextColumn("Simulating"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            "blocks",
            progress.TimeElapsedColumn(),
        )
        bar = progress.Progress(*columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False)
        bar.add_task("", total=self.total, completed=self.done)
        bar.start()
        self.bar = bar

    def on_finish(self) -> None:
        if self.timer:
            self.timer.cancel()
            self.timer.join()
        if self.bar:
            self.bar.stop()
        self.bar = self.timer = None


class SlowLaunches(Onlooker):
    """Says where a kernel is, once, if one batch of its blocks has run for `PATIENCE_SECONDS`: it may be hanging."""

    def __init__(self) -> None:
        self._running: tuple[Batch, float] | None = None
        self._watcher: threading.Thread | None = None
        self._named: set[str] = set()

    def on_batch_start(self, batch: Batch) -> None:
        self._running = batch, time.monotonic()
        if not (self._watcher and self._watcher.is_alive()):
            self._watcher = threading.Thread(target=self._watch, daemon=True)
            self._watcher.start()

    def on_finish(self) -> None:
        self._running = None

    def _watch(self) -> None:
        while running := self._running:
            batch, since = running
            if time.monotonic() - since > PATIENCE_SECONDS and (name := batch.run.job.name) not in self._named:
                self._named.add(name)
                print(
                    f"gpusim: `{name}` is still running after {PATIENCE_SECONDS:.0f} s, now at "
                    f"{batch.scheduler.op.instruction.place.brief}; if it should have ended, check the loop there",
                    file=sys.stderr,
                )
            del running, batch  # They hold the registers.
            time.sleep(PATIENCE_SECONDS / 20)
