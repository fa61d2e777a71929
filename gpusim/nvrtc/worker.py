"""The process in which NVRTC runs. It answers each line of JSON on its input with one on its output.

A compilation cannot be interrupted, and NVRTC answers Ctrl-C by ending its process. So it gets a process of its own.
This file is run as a script, and imports nothing of gpusim's, so that it starts quickly.
"""

import faulthandler
import json
import os
import sys
from typing import Any


def compile_source(name: str, source: str, flags: list[str], expressions: list[str]) -> dict[str, Any]:
    """NVRTC's status, log, PTX and mangled names; or under "error", why it does not load."""
    try:
        from cuda.bindings import nvrtc

        _, program = nvrtc.nvrtcCreateProgram(source.encode(errors="replace"), name.encode(), 0, [], [])
    except (ImportError, OSError, RuntimeError) as error:
        return {"error": str(error)}
    try:
        for expression in expressions:
            nvrtc.nvrtcAddNameExpression(program, expression.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
        compiled = expressions if status == nvrtc.nvrtcResult.NVRTC_SUCCESS else []
        return {
            "status": status.name,
            "log": _text(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog),
            "ptx": _text(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX),
            "names": [nvrtc.nvrtcGetLoweredName(program, each.encode())[1].decode() for each in compiled],
        }
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _text(program: Any, get_size: Any, get_text: Any) -> str:
    buffer = bytearray(get_size(program)[1] or 1)  # Given `bytes`, NVRTC would write into an object that Python shares.
    get_text(program, buffer)
    return buffer.rstrip(b"\0").decode(errors="replace")


def serve() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must not be taken for an answer.
    for line in sys.stdin:
        seconds, sys.path[:], request = json.loads(line)
        # This watchdog ends the process even while NVRTC is busy, and even if gpusim itself has been killed.
        faulthandler.dump_traceback_later(seconds, exit=True)
        answer = compile_source(*request)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve()
