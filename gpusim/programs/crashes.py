"""The signals with which host code crashes, and what each usually means."""

import signal

from gpusim.diagnostics import Finding, Label

_POINTERS = "this is a mistake in the host code; check its pointers and the sizes of its arrays"
_CRASHES = {
    "SIGSEGV": ("crashes with a segmentation fault", _POINTERS),
    "SIGBUS": ("crashes with a bus error", _POINTERS),
    "SIGFPE": ("crashes with an arithmetic error", "check for an integer that is divided by zero"),
    "SIGILL": ("crashes at an illegal instruction", "check that each function with a result reaches a `return`"),
    "SIGABRT": ("aborts", "a failed `assert`, an uncaught exception or a corrupted heap says so just before this"),
}


def is_crash(number: int) -> bool:
    return any(getattr(signal, name) == number for name in _CRASHES)


def crash(number: int, labels: tuple[Label, ...] = ()) -> Finding:
    what, help = _CRASHES[signal.Signals(number).name]
    return Finding("crash", f"the program {what}", labels, help=help)
