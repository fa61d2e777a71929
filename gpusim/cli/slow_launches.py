"""Away from a terminal there is no progress bar and no Ctrl-C. So a kernel that seems to hang says where it is."""

import sys
import threading
import time

from gpusim.machine.batch import Batch
from gpusim.machine.observer import Onlooker

PATIENCE_SECONDS = 20.0


class SlowLaunches(Onlooker):
    """Speaks once for each kernel, when one batch of its blocks has run for that long."""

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
