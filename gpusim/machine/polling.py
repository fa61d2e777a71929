"""Loops that wait for another thread.

Left to itself, the scheduler would run a spinning lane for ever, and never the lane that holds the lock. So a lane
yields on the back edge of a loop that polls, once a trip has changed nothing.
"""

from typing import NamedTuple

import numpy as np

from gpusim.machine.decode import Op
from gpusim.machine.syntax import Kind
from gpusim.numerics.formats import Array, bits

PATIENCE = 256
"""Trips after which a polling loop yields even though it seems to be getting somewhere."""


def is_poll(op: Op) -> bool:
    form = op.form
    return form.opcode == "atom" or (form.opcode == "ld" and form.get("SEM") in ("volatile", "relaxed", "acquire"))


def polling_loops(
    ops: list[Op], targets: dict[int, list[int]], live: list[int], calls_poll: bool
) -> dict[int, list[int]]:
    """For the back edge of each polling loop, the slots that decide what its next trip does."""
    loops = {}
    for end, heads in targets.items():
        head = min(heads, default=end + 1)
        body = ops[head : end + 1]
        if any(is_poll(op) or (calls_poll and op.form.opcode == "call") for op in body):
            loops[end] = [slot for slot in _deciding_slots(body) if live[head] >> slot & 1]
    return loops


def _deciding_slots(body: list[Op]) -> set[int]:
    """Whatever feeds a branch or an effect. A mere count of attempts does not."""
    deciding = {op.guard for op in body if op.guard is not None}
    size = -1
    while size != len(deciding):
        size = len(deciding)
        for op in reversed(body):
            if op.kind is not Kind.PURE or deciding.intersection(op.targets):
                deciding.update(source.slot for source in op.sources)
    return deciding


class Trip(NamedTuple):
    """The state at the end of one trip round a polling loop."""

    number: int
    memory_changes: int
    mask: Array
    registers: list[Array]

    def repeats(self, last: "Trip") -> bool:
        """If so, every later trip will too, until someone else changes memory."""
        return (
            self.memory_changes == last.memory_changes
            and bool((self.mask == last.mask).all())
            and not any(np.any((bits(a) != bits(b)) & self.mask) for a, b in zip(self.registers, last.registers))
        )
