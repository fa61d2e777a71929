"""Calls that fail: the last-error rules, and whether the program ever asks what went wrong."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from gpusim.diagnostics import Finding
from gpusim.programs import nvidia_headers
from gpusim.programs.call_sites import CallSite
from gpusim.runtime.execution import report

SUCCESS = 0


def error_code(name: str) -> int:
    return nvidia_headers.enum("cudaError")[f"cudaError{name}"]


class CudaError(Exception):
    """A call fails, as it would on a GPU. `name` is what follows "cudaError" in its error's name."""

    def __init__(self, name: str, cause: str, help: str = "", *notes: str, kind: str = "failed-call") -> None:
        super().__init__(cause)
        self.name, self.cause, self.help, self.notes, self.kind = f"cudaError{name}", cause, help, notes, kind
        self.code = error_code(name)


class LibraryError(Exception):
    """A call of cuBLAS or cuRAND fails. These give a status of their own, and leave the runtime's last error alone."""

    def __init__(
        self, name: str, code: int, cause: str, help: str = "", *notes: str, kind: str = "failed-call"
    ) -> None:
        super().__init__(cause)
        self.name, self.code, self.cause, self.help, self.notes, self.kind = name, code, cause, help, notes, kind


def check_flags(flags: int, allowed: int) -> None:
    if flags & ~allowed:
        raise CudaError(
            "InvalidValue", f"this call has no flag {flags & ~allowed:#x}", "see its flags in NVIDIA's manual"
        )


class Failures:
    """A failure that the program asks about is only explained, as a hint. One that it never asks about is a hazard."""

    def __init__(self) -> None:
        self.sticky = SUCCESS
        """After a kernel faults, every call that needs the GPU fails with this."""
        self.fault_in_flight = SUCCESS
        """The error of a kernel that has faulted, until the host waits for it. A launch itself does not fail."""
        self._last: dict[int, int] = {}
        self._not_asked: dict[int, dict[bytes, Finding]] = defaultdict(dict)
        """For each host thread, by call stack."""

    def failed(self, thread: int, site: CallSite, error: CudaError | LibraryError) -> int:
        what = "the launch" if error.kind == "failed-launch" else f"`{site.written_name}`"
        notes = (*error.notes, f"{what} does nothing, and fails with {error.name}")
        finding = Finding(error.kind, error.cause, site.labels(), notes, error.help)
        if isinstance(error, CudaError):
            self.set_last(thread, error.code)
        if not site.ignores_result:
            report(replace(finding, is_hint=True))
        elif isinstance(error, CudaError):
            self._not_asked[thread].setdefault(site.frames, finding)
        else:
            _report_unasked(finding)
        return error.code

    def set_last(self, thread: int, code: int) -> None:
        self._last[thread] = code

    def ask(self, thread: int, clear: bool) -> int:
        for finding in self._not_asked.pop(thread, {}).values():
            report(replace(finding, is_hint=True))
        return self._last.pop(thread, SUCCESS) if clear else self._last.get(thread, SUCCESS)

    def finish(self) -> None:
        while self._not_asked:
            for finding in self._not_asked.popitem()[1].values():
                _report_unasked(finding)


def _report_unasked(finding: Finding) -> None:
    how = (
        "call `cudaGetLastError()` after each launch" if finding.kind == "failed-launch" else "check each call's result"
    )
    report(replace(finding, notes=(*finding.notes, f"the program never asks about that error; {how}")))
