"""The simulator of an executable that `gpusim nvcc` made. The executable starts it; it is no command of the user's."""

import socket
import sys

from gpusim.cli import output, verdict
from gpusim.cli.programs import say
from gpusim.gpus import find_gpu
from gpusim.programs.serving import connected, serve
from gpusim.runtime import context
from gpusim.runtime.checking import Collector


def main(gpu: str, connection: socket.socket, memory_file: int, pid: int) -> None:
    found = Collector(output.show_finding)
    program = connected(connection, memory_file, pid, find_gpu(gpu), say)

    def exit_status(status: int) -> int:
        for name in sorted(found.partly_checked):
            say(f"there are too many accesses to `{name}` to judge at once, so a race could be missed")
        return status or verdict.exit_status(found)

    program.exit_status = exit_status
    with output.working(), context.changed(collector=found):
        serve(program, connection)


if __name__ == "__main__":
    gpu, *numbers = sys.argv[1:]
    descriptor, memory_file, pid = map(int, numbers)
    with socket.socket(fileno=descriptor) as connection:
        # The connection stays open until an error has been shown, since the program ends as soon as it closes.
        sys.exit(output.run_guarded(lambda: main(gpu, connection, memory_file, pid)))
