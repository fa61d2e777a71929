"""Starting, asking and stopping the processes in which NVRTC runs (see worker.py)."""

from __future__ import annotations

import atexit
import json
import os
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpusim.diagnostics import CompileError, Finding, InputError

_SCRIPT = Path(__file__).with_name("worker.py")
_lock = threading.Lock()
_MOST_WORKERS = 3
_Settings = tuple[str, ...]
_workers: dict[int, dict[_Settings, subprocess.Popen[bytes]]] = defaultdict(dict)
"""By the id of the process that started them, since a forked child must not talk to its parent's."""


def ask(name: str, source: str, flags: list[str], expressions: list[str], seconds: float) -> dict[str, Any]:
    """What `worker.compile_source` returns. Raises CompileError if it takes over `seconds`."""
    request = [name, source, flags, expressions]
    # NVRTC remembers some flags: after one debug build, it optimises all later code differently.
    settings = tuple(flag for flag in flags if not flag.startswith(("-D", "-I")))
    with _lock:
        worker, started, answer = _worker(settings), time.monotonic(), b""
        assert worker.stdin and worker.stdout
        try:
            with suppress(OSError):  # A broken pipe means that it has ended, as does an empty answer.
                worker.stdin.write(json.dumps([seconds, list(map(str, sys.path)), request]).encode() + b"\n")
                worker.stdin.flush()
                answer = worker.stdout.readline()
        finally:
            if not (is_whole := answer.endswith(b"\n")):
                _stop(settings)
    if is_whole:
        return dict(json.loads(answer))
    if time.monotonic() - started >= seconds:
        message = f"the compiler was stopped after {seconds:g} seconds, which is the limit"
        help = "look for a template that recurses without end, or a very long loop that is unrolled"
    else:
        message = f"the compiler crashed or was killed (status {worker.returncode})"
        help = "it may have run out of memory; look for a template that recurses without end"
    raise CompileError(Finding("compile", message, help=help))


def _worker(settings: _Settings) -> subprocess.Popen[bytes]:
    """It is kept for later compilations, because loading NVRTC takes longer than compiling a small kernel."""
    workers = _workers[os.getpid()]
    if (worker := workers.get(settings)) and worker.poll() is None:
        workers[settings] = workers.pop(settings)  # The one that was used last is kept longest.
        return worker
    _stop(settings)
    if len(workers) == _MOST_WORKERS:
        _stop(next(iter(workers)))
    try:
        worker = workers[settings] = subprocess.Popen(
            [sys.executable, "-P", str(_SCRIPT)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for gpusim to handle.
        )
    except OSError as error:
        raise InputError(f"cannot start `{sys.executable}` to run NVRTC: {error.strerror}") from None
    return worker


def _stop(settings: _Settings) -> None:
    if worker := _workers[os.getpid()].pop(settings, None):
        with suppress(OSError), worker:  # Leaving the block closes its pipes, and waits for it.
            worker.kill()


@atexit.register
def _stop_all() -> None:
    for settings in list(_workers[os.getpid()]):
        _stop(settings)
