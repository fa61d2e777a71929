"""What native code and Python both have to know: the fields of their shared records, and the ways to fail."""

from __future__ import annotations

import ctypes
from enum import IntEnum, auto
from functools import cache
from typing import NamedTuple

from gpusim.native.code import Code, Value
from gpusim.native.jit import Compiled

SPACES = ("generic", "global", "shared", "local", "const", "param")
KINDS = ("load", "store", "atomic")


class Settings(NamedTuple):
    """Code is compiled once for each choice of these."""

    check: bool
    hints: bool
    marks_footprint: bool
    has_few_lanes: bool
    signed_outputs: frozenset[str]
    """The parameters and variables that lead to signed integers which may be written. For the hint on overflow."""
    faulting: tuple[str, int] | None = None
    """A function and an instruction in it. A lane that would fault there stops, and leaves that to NumPy."""


class Fields(IntEnum):
    """Numbers the fields of a record of 64-bit integers, from 0."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return count


class Argument(Fields):
    """Native code is given the address of one such record."""

    ROWS = auto()
    WIDTH = auto()
    THREADS = auto()
    FIRST_BLOCK = auto()
    ENTRY = auto()
    PASSES_BARRIERS = auto()
    SHARED_BYTES = auto()
    # These are addresses.
    REGISTERS = auto()
    PLACES = auto()
    TOTALS = auto()
    BY_ROW = auto()
    BY_THREAD = auto()
    PARAMETERS = auto()
    BLOCK_PERIODS = auto()
    WARP_PERIODS = auto()
    SIGNATURES = auto()
    SITES = auto()
    WINDOWS = auto()
    WINDOW_COUNT = auto()
    # Native code asks Python for something by filling in these, and calling the object.
    CALLBACK = auto()
    REQUEST = auto()
    FIRST = auto()
    SECOND = auto()


class Window(Fields):
    """The addresses that one kind of access may use in one region, and where that leads in the host's memory.

    Each instruction's *site* is a copy of the window that it used last.
    """

    KEY = auto()
    LOW = auto()
    COUNT = auto()
    """Of aligned accesses that fit, from LOW on."""
    HOST = auto()
    """Add it to an address to get the host's."""
    ORIGIN = auto()
    ROW_STRIDE = auto()
    THREAD_STRIDE = auto()
    IS_WATCHED = auto()
    """Whether it has any of the next three, which are addresses or 0."""
    CELLS = auto()
    DEFINED = auto()
    FOOTPRINT = auto()
    FURTHEST = auto()
    """Where the highest address so far is kept."""
    EXPONENTS = auto()
    """The exponent bits of the floats in a 64-bit word of the array."""


WINDOW_BYTES = 8 * len(Window)


class Request(IntEnum):
    WINDOW = 0  # (key, address)
    TICK = 1  # (instruction, lane): time has passed, so let Python notice a Ctrl-C


FAILURE_BITS = 8


class Failure(IntEnum):
    """Why native code gave up. It returns this, with the instruction's index above it."""

    FAULT = 1
    RACE = 2
    UNDEFINED = 3
    OVERFLOW = 4
    NOT_FINITE = 5


class AccessKey(NamedTuple):
    space: str
    kind: str
    size: int

    @property
    def number(self) -> int:
        return self.size << 8 | KINDS.index(self.kind) << 4 | SPACES.index(self.space)

    @classmethod
    def of(cls, number: int) -> AccessKey:
        return cls(SPACES[number & 15], KINDS[number >> 4 & 15], number >> 8)


def _c_api(name: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


def _ask(arguments: Value, request: Request, first: Value, second: Value) -> None:
    """Emit a call back to Python.

    If that raises, return 1: the exception is raised when the outermost function ends.
    """
    for field, value in ((Argument.REQUEST, request), (Argument.FIRST, first), (Argument.SECOND, second)):
        arguments.set_field(field, value)
    result = arguments.code.call(_c_api("PyObject_CallNoArgs"), arguments.field(Argument.CALLBACK))
    arguments.code.finish_if(result == 0, 1)
    arguments.code.call(_c_api("Py_DecRef"), result)


@cache
def tick() -> Compiled:
    """tick(arguments, instruction, lane) gives 0 to go on."""
    code = Code(3)
    arguments, instruction, lane = code.arguments
    _ask(arguments, Request.TICK, instruction, lane)
    code.finish(0)
    return Compiled(code)


@cache
def find_window() -> Compiled:
    """find_window(arguments, site, key, address) gives 0 once the site holds a window that the access fits."""
    code = Code(4)
    arguments, site, key, address = code.arguments
    size = key >> 8
    with code.loop(0, 2) as attempt:
        with code.when(attempt == 1):
            _ask(arguments, Request.WINDOW, key, address)
        with code.loop(0, arguments.field(Argument.WINDOW_COUNT)) as number:
            window = arguments.field(Argument.WINDOWS) + number * WINDOW_BYTES
            distance = (address - window.field(Window.LOW)).bits
            fits = (distance < window.field(Window.COUNT) * size) & (distance & size - 1 == 0)
            with code.when((window.field(Window.KEY) == key) & fits):
                site.store(window.load(site.dtype, count=len(Window)))
                code.finish(0)
                code.place(code.new_label())
    code.finish(1)
    return Compiled(code)
