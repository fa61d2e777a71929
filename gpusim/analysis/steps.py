"""Cutting a run's instructions into steps. A step is a source line."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile

from gpusim.analysis.recording import RecordedStep
from gpusim.machine.decode import Op
from gpusim.machine.frames import Frame
from gpusim.ptx.effects import Control, Operation, Wait

_LANDMARKS = {Operation.MMA: "mma", Operation.SHUFFLE: "shuffle", Operation.BREAKPOINT: "breakpoint"}
_JUMPS = re.compile(r"\s*(else\s+)?(break|continue|return|goto)\b")


def landmark(event: RecordedStep) -> str | None:
    """The kind of an instruction that the stepper can jump to."""
    effects = event.op.effects
    only_syncs_warp = effects.orders_warp and not effects.touches_memory
    if effects.completes_by and effects.operation is not Operation.MMA:
        return "copy"
    waits = effects.control is Control.SYNCHRONISE and effects.waits_for is not Wait.REGISTERS
    if waits or only_syncs_warp or (effects.uses_mbarrier and effects.operation is not Operation.FENCE_MBARRIER_INIT):
        return "barrier"
    return _LANDMARKS.get(effects.operation)


class StepCutter:
    """A line that loops, or has several shuffles, MMAs or barriers, is several steps."""

    def __init__(self, is_debug: bool) -> None:
        self._is_debug = is_debug
        self._lines: dict[tuple[str, int, object], int] = {}
        self._facts: dict[Op, tuple[int, bool, bool]] = {}
        """For each instruction: a number for its line, whether it is a landmark, and whether it is a mere link."""

    def _classify(self, event: RecordedStep) -> tuple[int, bool, bool]:
        place = event.op.instruction.place
        line = self._lines.setdefault((place.file, place.line, place.caller), len(self._lines))
        facts = self._facts[event.op] = line, landmark(event) is not None, _is_link(event.op, event.frame)
        return facts

    def is_link(self, event: RecordedStep) -> bool:
        """Whether an instruction only leads from one statement to the next, as a compiler's jumps and moves do."""
        return (self._facts.get(event.op) or self._classify(event))[2]

    def steps(self, events: Sequence[RecordedStep]) -> list[range]:
        starts: list[int] = []
        start, line, has_landmark = 0, -1, False
        passed: set[Op] = set()
        for position, event in enumerate(events):
            op = event.op
            its_line, is_landmark, is_link = self._facts.get(op) or self._classify(event)
            if self._is_debug:  # A loop's increment and its test are one step, and a library's loops are none.
                looped = op in passed and event.frame.routine.function.scope is not None
            else:
                looped = position > 0 and op.index <= events[position - 1].op.index
            if its_line != line or looped or (is_landmark and has_landmark):
                start, line, has_landmark, passed = position, its_line, False, set()
            if (not is_link or not starts) and starts[-1:] != [start]:
                starts.append(start)
            has_landmark |= is_landmark
            passed.add(op)
        return list(map(range, starts, [*starts[1:], len(events)]))


def _is_link(op: Op, frame: Frame) -> bool:
    """Whether it only leads from one statement to the next. A line that does nothing else joins the step before."""
    routine, place = frame.routine, op.instruction.place
    if frame.caller is None and op is routine.ops[-1]:  # The kernel's last `ret`.
        return True
    if (scope := routine.function.scope) is None or _is_jump_statement(op, frame):
        return False
    is_jump = op.effects.control is Control.BRANCH and op.guard is None
    if is_jump:  # The call of an inlined function is a jump into it.
        return routine.ops[op.branch_targets[0]].instruction.place.caller != place
    return op.effects.operation is Operation.MOVE and op.index not in scope.assigning and op.index > 0


def _is_jump_statement(op: Op, frame: Frame) -> bool:
    """Such as `break`. The code that follows its jump can seem to be on its line too, though other threads run that."""
    place = op.instruction.place
    if not _JUMPS.match(place.text):
        return False
    on_its_line = takewhile(lambda earlier: earlier.instruction.place == place, reversed(frame.routine.ops[: op.index]))
    return all(earlier.effects.control is not Control.BRANCH for earlier in on_its_line)
