"""Starting, asking and stopping the process in which NVRTC runs (see worker.py)."""

from __future__ import annotations

import atexit
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpusim.diagnostics import CompileError, Finding, InputError

_SCRIPT = Path(__file__).with_name("worker.py")
_lock = threading.Lock()
_workers: dict[int, subprocess.Popen[bytes]] = {}
"""By the id of the process that started it, since a forked child must not talk to its parent's."""


def ask(request: list[Any], seconds: float) -> dict[str, Any]:
    """`request` has the arguments of `worker.compile_source`. Raises CompileError if that takes over `seconds`."""
    with _lock:
        worker, started, answer = _worker(), time.monotonic(), b""
        assert worker.stdin and worker.stdout
        try:
            with suppress(OSError):  # A broken pipe means that it has ended, as does an empty answer.
                worker.stdin.write(json.dumps([seconds, list(map(str, sys.path)), request]).encode() + b"\n")
                worker.stdin.flush()
                answer = worker.stdout.readline()
        finally:
            if not (is_whole := answer.endswith(b"\n")):
                _stop()
    if is_whole:
        return dict(json.loads(answer))
    if time.monotonic() - started >= seconds:
        message = f"the compiler was stopped after {seconds:g} seconds, which is the limit"
        help = "look for a template that recurses without end, or a very long loop that is unrolled"
    else:
        message = f"the compiler crashed or was killed (status {worker.returncode})"
        help = "it may have run out of memory; look for a template that recurses without end"
    raise CompileError(Finding("compile", message, help=help))


def _worker() -> subprocess.Popen[bytes]:
    """It is kept for later compilations, because loading NVRTC takes longer than compiling a small kernel."""
    if (worker := _workers.get(os.getpid())) and worker.poll() is None:
        return worker
    _stop()
    try:
        worker = _workers[os.getpid()] = subprocess.Popen(
            [sys.executable, "-P", str(_SCRIPT)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for gpusim to handle.
        )
    except OSError as error:
        raise InputError(f"cannot start `{sys.executable}` to run NVRTC: {error.strerror}") from None
    return worker


@atexit.register
def _stop() -> None:
    if worker := _workers.pop(os.getpid(), None):
        with suppress(OSError), worker:  # Leaving the block closes its pipes, and waits for it.
            worker.kill()
