"""Starting a program, and answering it until it ends."""

from __future__ import annotations

import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import IO, NamedTuple

from gpusim.gpus import Gpu
from gpusim.programs import api  # noqa: F401 (importing it fills the table of calls)
from gpusim.programs.channel import ProgramEnded, SocketChannel
from gpusim.programs.host_program import HostProgram
from gpusim.programs.program_memory import ProgramMemory
from gpusim.runtime import context
from gpusim.runtime.device import Device

_GRACE_SECONDS = 0.2
"""Ctrl-C reaches both processes. This lets ours be handled first, so that the report says where the kernel was."""


class Invocation(NamedTuple):
    executable: str
    name: str
    """What the program finds in `argv[0]`."""
    arguments: list[str]


def connected(
    connection: socket.socket, memory_file: int, pid: int, gpu: Gpu, say: Callable[[str], None]
) -> HostProgram:
    """The program has a device of its own."""
    return HostProgram(ProgramMemory(Device(), SocketChannel(connection), memory_file, gpu.memory_bytes), pid, gpu, say)


def serve(program: HostProgram, connection: socket.socket) -> None:
    """Returns when the program has ended."""
    assert isinstance(program.channel, SocketChannel)
    try:
        with context.changed(gpu=program.gpu, warn=False, debugger=None), _stopping_if_it_dies(program, connection):
            try:
                program.channel.serve()
            except ProgramEnded:
                program.failures.finish()
                if collector := context.current().collector:
                    collector.partly_checked |= program.in_flight.partly_checked
    finally:
        program.symboliser.close()


@contextmanager
def _stopping_if_it_dies(program: HostProgram, connection: socket.socket) -> Iterator[None]:
    """A launch can take for ever, and does not look at the connection meanwhile. So a second thread watches that."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    finished = threading.Event()
    wake, waker = socket.socketpair()

    def stop(number: int, frame: FrameType | None) -> None:
        if program.is_simulating:
            raise ProgramEnded

    def watch() -> None:
        poll = select.poll()
        poll.register(connection, 0)  # A hang-up is always reported.
        poll.register(wake, select.POLLIN)
        poll.poll()
        while not finished.wait(_GRACE_SECONDS):
            os.kill(os.getpid(), signal.SIGUSR1)

    before, watcher = signal.signal(signal.SIGUSR1, stop), threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        waker.close()
        watcher.join()
        wake.close()
        signal.signal(signal.SIGUSR1, before)


def run(invocation: Invocation, gpu: Gpu, say: Callable[[str], None]) -> int:
    """Run a program with our own input and output. Returns its exit status, or minus the signal that ended it."""
    with ExitStack() as stack:
        ours, theirs = (stack.enter_context(end) for end in socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        memory_file = os.memfd_create("gpusim")
        stack.callback(os.close, memory_file)
        process = subprocess.Popen(
            [invocation.name, *invocation.arguments],
            executable=invocation.executable,
            env=os.environ | {"GPUSIM_CONNECTION": f"{theirs.fileno()} {memory_file}"},
            pass_fds=(theirs.fileno(), memory_file),
            stdout=_file_behind(sys.stdout),
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        theirs.close()
        program = connected(ours, memory_file, process.pid, gpu, say)
        serve(program, ours)
        return process.wait()


def _file_behind(stream: IO[str]) -> int | None:
    """A command may have sent standard output elsewhere, as --json does."""
    stream.flush()
    try:
        return stream.fileno()
    except (OSError, ValueError):
        return None
