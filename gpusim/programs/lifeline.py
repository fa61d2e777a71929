"""Making sure that the processes which gpusim starts end with it, even if it is killed and cannot tidy up.

A lifeline is a pipe that nothing is ever written to. Only gpusim has its writing end. Whoever holds a reading end can
ask Linux for a signal when that closes, and asks for SIGKILL. The shim does so for each process that a program forks.
"""

import os
import select
import signal


class Lifeline:
    def __init__(self) -> None:
        self.far_end, self._near_end = os.pipe()
        """The far end is for the process to inherit."""

    def hand_over(self, process_group: int | None = None) -> None:
        """Call it once the process has started. A whole `process_group` is tied without knowing of it."""
        import fcntl  # Windows has none.

        if process_group is not None:
            fcntl.fcntl(self.far_end, fcntl.F_SETOWN, -process_group)
            fcntl.fcntl(self.far_end, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(self.far_end, fcntl.F_SETFL, os.O_ASYNC)
        os.close(self.far_end)
        self.far_end = -1

    def is_let_go_within(self, seconds: float) -> bool:
        """Wait until no process holds the far end."""
        poll = select.poll()
        poll.register(self._near_end, 0)  # That a pipe has no reader is always reported.
        return bool(poll.poll(1000 * seconds))

    def close(self) -> None:
        """This kills whatever is still tied to it."""
        os.close(self._near_end)
        if self.far_end >= 0:
            os.close(self.far_end)
