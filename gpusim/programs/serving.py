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
from contextlib import ExitStack, closing, contextmanager
from types import FrameType
from typing import IO, NamedTuple

from gpusim.diagnostics import Finding, InputError, Interrupted
from gpusim.gpus import Gpu
from gpusim.programs import api  # noqa: F401 (importing it fills the table of calls)
from gpusim.programs.channel import ProgramEnded, SocketChannel
from gpusim.programs.crashes import crash, is_crash
from gpusim.programs.host_program import HostProgram
from gpusim.programs.lifeline import Lifeline
from gpusim.programs.program_memory import ProgramMemory, new_memory_file
from gpusim.runtime import computer_memory, context
from gpusim.runtime.device import Device
from gpusim.runtime.execution import note_unchecked, report

_GRACE_SECONDS = 0.2
"""Ctrl-C reaches both processes. This lets ours be handled first, so that the report says where the kernel was."""
_FORKED_SECONDS = 2
"""How long the processes that a program has forked may outlive it."""
_MEMORY_CHECK_SECONDS = 0.05
_RESERVE_BYTES = 1 << 29
"""A run is stopped when the computer has less memory left than this, and than an eighth of what it had."""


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
        with context.changed(gpu=program.gpu, warn=False, debugger=None), _watching(program, connection):
            try:
                program.channel.serve()
            except ProgramEnded:
                program.failures.finish()
                if collector := context.current().collector:
                    collector.partly_checked |= program.in_flight.partly_checked
    except KeyboardInterrupt as interrupt:
        raise interrupt if interrupt.args else _interrupted_on_the_host(program) from None
    finally:
        program.symboliser.close()


def _interrupted_on_the_host(program: HostProgram) -> KeyboardInterrupt:
    labels = program.last_call.labels("this was its last call of CUDA") if program.last_call else ()
    help = "if the program should have ended by now, check its loops, and whether it waits for input"
    return Interrupted(Finding("interrupted", "stopped in the host code", labels, help=help))


@contextmanager
def _watching(program: HostProgram, connection: socket.socket) -> Iterator[None]:
    """A launch can take for ever, and does not look at the connection meanwhile. So a second thread watches that.

    It watches the computer's memory too, since a program may well fill a GPU that has more.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    finished = threading.Event()
    wake, waker = socket.socketpair()
    least_spare = min(_RESERVE_BYTES, computer_memory.spare_bytes() / 8)
    out_of_memory = threading.Event()

    def stop(number: int, frame: FrameType | None) -> None:
        if out_of_memory.is_set():
            raise InputError("this computer's memory is nearly full, so the program was stopped; use smaller arrays")
        if program.is_simulating:
            raise ProgramEnded

    def watch() -> None:
        poll = select.poll()
        poll.register(connection, 0)  # A hang-up is always reported.
        poll.register(wake, select.POLLIN)
        while not (poll.poll(1000 * _MEMORY_CHECK_SECONDS) or out_of_memory.is_set()):
            if computer_memory.spare_bytes() < least_spare:
                out_of_memory.set()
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
        memory_file = new_memory_file()
        stack.callback(os.close, memory_file)
        lifeline = stack.enter_context(closing(Lifeline()))
        process = _start(invocation, (theirs.fileno(), memory_file, lifeline.far_end))
        stack.callback(process.wait)
        stack.callback(process.kill)
        theirs.close()
        lifeline.hand_over()
        program = connected(ours, memory_file, process.pid, gpu, say)
        serve(program, ours)
        if (status := process.wait()) < 0 and not program.has_crashed:
            _note_signal(-status)
        if not lifeline.is_let_go_within(_FORKED_SECONDS):
            say(f"processes that the program forked were stopped {_FORKED_SECONDS} s after its end; `wait` for them")
        return status


def _start(invocation: Invocation, files: tuple[int, ...]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            [invocation.name, *invocation.arguments],
            executable=invocation.executable,
            env=os.environ | {"GPUSIM_CONNECTION": " ".join(map(str, files))},
            pass_fds=files,
            stdout=_file_behind(sys.stdout),
        )
    except PermissionError:
        raise InputError(
            f"this system does not let {invocation.executable} run; name another folder in GPUSIM_CACHE_DIR"
        ) from None


def _note_signal(number: int) -> None:
    """The shim has not reported it, as when a thread had no stack left to do that on."""
    if is_crash(number):
        report(crash(number))
    else:
        note_unchecked("the rest of the program, which a signal ended")


def _file_behind(stream: IO[str]) -> int | None:
    """A command may have sent standard output elsewhere, as --json does."""
    stream.flush()
    try:
        return stream.fileno()
    except (OSError, ValueError):
        return None
