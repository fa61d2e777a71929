"""`printf` and `assert`, which PTX calls as functions that the driver supplies."""

import re
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from gpusim.machine import addressing, faults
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


class _Thread:
    """One thread's view of memory. Printing is the one thing that is done a thread at a time."""

    def __init__(self, step: Step, row: int, thread: int) -> None:
        self.step, self.row, self.thread = step, row, thread
        self.arguments_read: list[tuple[int, int]] = []
        """The address and size of each value that the format asked for."""
        self.arguments_parsed = 0
        """What a GPU's `printf` returns."""

    @property
    def lane(self) -> Array:
        batch = self.step.batch
        return np.asarray((batch.rows == self.row) & (batch.geometry.thread_ids == self.thread))

    def memory_from(self, address: int, at_least: int = 1) -> Array:
        region, origin = addressing.find(self.step, "generic", address)
        if region is None or not region.start <= address - origin <= region.nbytes - at_least:
            raise faults.fault(
                self.step, "out-of-bounds", self.lane, "prints from outside memory", "match the arguments to the format"
            )
        copy = 0 if region.copy_of_lane is None else int(lane_of(region.copy_of_lane, self.row, self.thread))
        return region.data[copy, address - origin : region.nbytes]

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


def _argument(step: Step, index: int, size: int) -> Array:
    slot = Location(step.inputs[step.op.sources_of("argument")[index]])
    return addressing.load(step, slot, size, SIGNED[size])[..., 0]


def vprintf(step: Step) -> None:
    """vprintf(format, packed arguments), for each lane in rising order."""
    templates, arguments, printed = _argument(step, 0, 8), _argument(step, 1, 8), step.batch.run.printed
    rows, threads = np.nonzero(np.broadcast_to(step.mask, step.batch.shape))
    readers: dict[tuple[int, int], Array] = defaultdict(lambda: np.zeros(step.batch.shape, bool))
    results = np.zeros((*step.batch.shape, 1), np.int32)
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
        for argument in me.arguments_read:
            readers[argument][row, thread] = True
    for (address, size), lanes in readers.items():  # These loads let observers see which values were printed.
        addressing.load(step, Location(np.full((1, 1), address)), size, SIGNED[size], mask=lanes, space="generic")
    for index in step.op.sources_of("result"):
        addressing.store(step, Location(step.inputs[index]), results)


def assertfail(step: Step) -> None:
    """__assertfail(condition, file, line, function, size of a character)"""
    at = first_lane(step.mask)
    condition = _Thread(step, *at).string(int(lane_of(_argument(step, 0, 8), *at)))
    help = "step to this line to see the values: `gpusim step` opens at the fault"
    raise faults.fault(step, "assertion", step.mask, f"fails the assertion `{condition}`", help)


SYSTEM_CALLS: dict[str, Callable[[Step], None]] = {"vprintf": vprintf, "__assertfail": assertfail}
