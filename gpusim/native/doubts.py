"""Native code reports nothing itself. Where there could be something to report, the launch starts again."""

from __future__ import annotations

from typing import NamedTuple

from gpusim.machine.acceleration import Restart
from gpusim.machine.decode import Op
from gpusim.native.interface import Failure

_REASONS = {
    Failure.FAULT: "an access may fault",
    Failure.RACE: "an access may race",
    Failure.UNDEFINED: "an undefined value may be used",
    Failure.OVERFLOW: "an integer overflows",
    Failure.NOT_FINITE: "an infinity or a NaN is stored",
}


class Caution(NamedTuple):
    """What a second native attempt does differently."""

    passes_barriers: bool = True
    faulting: tuple[str, int] | None = None
    """The function and the instruction at which a lane faulted. Lanes stop there, and NumPy reports the fault."""
    in_step_from: int | None = None
    """The block from which on NumPy runs every instruction."""

    def about_barriers(self) -> Doubt:
        return Doubt("its blocks pass different barriers", caution=self._replace(passes_barriers=False))


class Doubt(Restart):
    """Its text is the reason, as a phrase. Without a `caution`, the next attempt is NumPy's."""

    def __init__(self, reason: str | Failure, op: Op | None = None, caution: Caution | None = None) -> None:
        text = _REASONS[reason] if isinstance(reason, Failure) else reason
        super().__init__(f"{text} at {op.instruction.place.brief}" if op else text)
        self.reason, self.op, self.caution = reason, op, caution
