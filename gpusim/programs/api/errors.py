"""Asking what went wrong. Each host thread has a last error, which a later success leaves in place."""

from __future__ import annotations

from gpusim.programs import nvidia_headers
from gpusim.programs.calls import Int, call_without_context
from gpusim.programs.host_program import HostProgram


@call_without_context
def cudaGetLastError(program: HostProgram) -> int:
    return program.failures.ask(program.request.thread, clear=True)


@call_without_context
def cudaPeekAtLastError(program: HostProgram) -> int:
    return program.failures.ask(program.request.thread, clear=False)


@call_without_context
def cudaGetErrorName(program: HostProgram, code: Int) -> int:
    return program.memory.constant_string(nvidia_headers.error_text("cudaGetErrorName", code))


@call_without_context
def cudaGetErrorString(program: HostProgram, code: Int) -> int:
    return program.memory.constant_string(nvidia_headers.error_text("cudaGetErrorString", code))
