"""The functions that the driver supplies to a kernel: `printf` and `assert`, and the table of them all."""

import re
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from gpusim.machine import addressing, faults, heap_calls
from gpusim.machine.call_arguments import ThreadMemory, argument, give_result
from gpusim.machine.device_runtime import DEVICE_CALLS
from gpusim.machine.lanes import first_lane, lane_of
from gpusim.machine.observer import Step
from gpusim.machine.printf import Conversion
from gpusim.machine.syntax import Location
from gpusim.numerics.formats import SIGNED, Array

MAX_PRINTS = 2**17
"""Like a GPU's buffer, ours has an end."""
MAX_FIELD_WIDTH = 4096
_CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d{0,9})(?:\.(\*|\d{0,9}))?(hh|h|ll|l|z|j|t|L)?([diouxXcspfFeEgGaA%])")
_LENGTH_BYTES = {"hh": 1, "h": 2, "l": 8, "ll": 8, "z": 8, "j": 8, "t": 8}
_UNKNOWN_LENGTHS = ("hh", "z", "j", "t")
"""C has these, but an H100 takes no argument for them."""


class _Thread(ThreadMemory):
    """One thread that prints."""

    def __init__(self, step: Step, row: int, thread: int) -> None:
        super().__init__(step, row, thread)
        self.arguments_read: list[tuple[int, int]] = []
        """The address and size of each value that the format asked for."""
        self.arguments_parsed = 0
        """What a GPU's `printf` returns."""

    def string(self, address: int) -> str:
        if not address:
            return "(null)"
        return self.memory_from(address)[: 2**16].tobytes().partition(b"\0")[0].decode(errors="replace")

    def format(self, template: str, cursor: int) -> str:
        def take(code: str) -> int | float:
            nonlocal cursor
            size = np.dtype(code).itemsize
            cursor += -cursor % size + size
            self.arguments_read.append((cursor - size, size))
            value: int | float = self.memory_from(cursor - size, size)[:size].view(code).item()
            return value

        def number(text: str) -> int:
            return max(-MAX_FIELD_WIDTH, min(int(take("i4") if text == "*" else text or 0), MAX_FIELD_WIDTH))

        def convert(match: re.Match[str]) -> str:
            flags, width, precision, length, letter = match.groups()
            if letter == "%":
                return "%"
            if precision == "*" or length in _UNKNOWN_LENGTHS:
                self._note_unknown(match[0])
            else:
                self.arguments_parsed += 2 if width == "*" else 1
            field, digits = number(width), -1 if precision is None else number(precision)
            conversion = Conversion(flags, field, None if digits < 0 else digits, letter)
            if letter in "fFeEgGaA":
                return conversion.real(take("f8"))
            if letter == "s":
                return conversion.text(self.string(int(take("u8"))))
            if letter == "p":
                address = int(take("u8"))
                return conversion.text(hex(address) if address else "(nil)")
            if letter == "c":
                return conversion.text(chr(int(take("u4")) & 0xFF))
            size = _LENGTH_BYTES.get(length, 4)
            passed = int(take(f"u{max(size, 4)}")).to_bytes(8, "little")
            return conversion.integer(int.from_bytes(passed[:size], "little", signed=letter in "di"))

        return _CONVERSION.sub(convert, template)

    def _note_unknown(self, conversion: str) -> None:
        message = f"prints with `{conversion}`, which a GPU's `printf` does not know"
        help = "use the sizes `h`, `l` and `ll` only, as in `%llu` for a `size_t`, and write a precision as a number"
        note = "a GPU can print garbage for this argument and those after it; here they are printed as in C"
        faults.undefined_behaviour(self.step, self.lane, message, help, note)


def vprintf(step: Step) -> None:
    """vprintf(format, packed arguments), for each lane in rising order."""
    templates, arguments, printed = argument(step, 0, 8), argument(step, 1, 8), step.batch.run.printed
    rows, threads = np.nonzero(np.broadcast_to(step.mask, step.batch.shape))
    readers: dict[tuple[int, int], Array] = defaultdict(lambda: np.zeros(step.batch.shape, bool))
    results = np.zeros(step.batch.shape, np.int32)
    for row, thread in zip(rows.tolist(), threads.tolist()):
        if len(printed) >= MAX_PRINTS:
            printed[MAX_PRINTS:] = [f"[output stops here, after {MAX_PRINTS:,} calls of printf]\n"]
            break
        me = _Thread(step, row, thread)
        if not (template := int(lane_of(templates, row, thread))):
            results[row, thread] = -1
            continue
        printed.append(me.format(me.string(template), int(lane_of(arguments, row, thread))))
        results[row, thread] = me.arguments_parsed
        for read in me.arguments_read:
            readers[read][row, thread] = True
    for (address, size), lanes in readers.items():  # These loads let observers see which values were printed.
        addressing.load(step, Location(np.full((1, 1), address)), size, SIGNED[size], mask=lanes, space="generic")
    give_result(step, results)


def assertfail(step: Step) -> None:
    """__assertfail(condition, file, line, function, size of a character)"""
    at = first_lane(step.mask)
    condition = _Thread(step, *at).string(int(lane_of(argument(step, 0, 8), *at)))
    help = "step to this line to see the values: `gpusim step` opens at the fault"
    raise faults.fault(step, "assertion", step.mask, f"fails the assertion `{condition}`", help)


SYSTEM_CALLS: dict[str, Callable[[Step], None]] = {
    "vprintf": vprintf,
    "__assertfail": assertfail,
    "malloc": heap_calls.malloc,
    "__cuda_syscall_aligned_malloc": heap_calls.aligned_malloc,
    "free": heap_calls.free,
    **DEVICE_CALLS,
}
