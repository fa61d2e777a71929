"""Native loads and stores. An address is used only once it is known to lie in a window, which Python has opened."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cache
from typing import NamedTuple

from gpusim.machine.address_map import SCRATCH_END, WINDOW
from gpusim.machine.allocations import WIDEST_ACCESS
from gpusim.machine.decode import Op
from gpusim.native import cells
from gpusim.native.cells import CellLayout
from gpusim.native.code import U64, Code, Value, where
from gpusim.native.interface import AccessKey, Argument, Failure, Settings, Window, find_window
from gpusim.native.jit import Compiled
from gpusim.numerics.formats import FORMAT_OF, UNSIGNED, DType
from gpusim.ptx.effects import MemoryScope

_ONES = 0x0101010101010101


class Screens(NamedTuple):
    """The settings and the layout of the cells: all that the code for an access depends on, besides the access."""

    settings: Settings
    scratch: CellLayout
    scratch_granule: int
    global_: CellLayout
    global_granule: int


class Touch(NamedTuple):
    """What an access does."""

    key: AccessKey
    races_as: str
    """Its kind, for the cells of global memory."""
    is_weak: bool
    is_pending: bool
    """For a `cp.async`, which leaves its target undefined until it lands."""
    floats: DType | None
    """For a store that could hold an infinity or a NaN of the kernel's own making, its type."""

    @classmethod
    def of(cls, op: Op, key: AccessKey, floats: DType | None, is_flag: bool, is_pending: bool = False) -> Touch:
        is_narrow = key.kind == "atomic" and op.effects.scope in (MemoryScope.BLOCK, MemoryScope.CLUSTER)
        return cls(
            key,
            "store" if is_narrow else "atomic" if is_flag else key.kind,
            not op.effects.is_strong,
            is_pending,
            floats,
        )


def exponent_bits(dtype: DType) -> int:
    """Of the floats in a 64-bit word; 0 for any other type."""
    fmt = FORMAT_OF.get(dtype)
    return sum(fmt.infinity_bits << shift for shift in range(0, 64, fmt.width)) if fmt else 0


def _log2(size: int) -> int:
    return size.bit_length() - 1


FailIf = Callable[[Value, "Failure | Value"], None]


def _each_cell(size: int, first: Value, offset: Value, layout: CellLayout, granule: int) -> Iterator[Value]:
    """The address of each cell of an access. The caller's loop body is emitted once."""
    start, count = first + (offset >> _log2(granule)) * layout.dtype.itemsize, max(size // granule, 1)
    if count == 1:
        yield start
        return
    with first.code.loop(0, count) as number:
        yield start + number * layout.dtype.itemsize


def _touch_cell(layout: CellLayout, at: Value, tag: Value, kind: str, needs_defined: bool, fail_if: FailIf) -> None:
    """Update a cell for one access, and fail if that may race or read undefined bytes."""
    cell = at.load(layout.dtype)
    with nullcontext() if kind == "store" else at.code.when(cell != layout.crowded(tag, kind), rarely=True):
        if needs_defined:
            fail_if(cell & cells.DEFINED == 0, Failure.UNDEFINED)
        new = at.code.variable(layout.dtype, layout.owned(tag, kind))
        is_shared = ~layout.is_fresh(cell, tag)
        if kind == "store":  # as after the load in `x[i] += y`
            is_shared &= cell != layout.owned(tag, "load")
        with at.code.when(is_shared):
            touched, may_race = layout.touched(cell, tag, kind)
            fail_if(may_race, Failure.RACE)
            new.set(touched)
        at.store(new.get())


@cache
def _global_screen(layout: CellLayout, granule: int, size: int, kind: str, races_as: str, is_weak: bool) -> Compiled:
    """The screen for a global access. It takes (site, address, tag), and gives a Failure or 0.

    It is a function of its own, which keeps kernels' code small.
    """
    code = Code(3)
    site, address, tag = code.arguments
    offset, ones = address - site.field(Window.ORIGIN), code.constant(_ONES, UNSIGNED[min(size, 8)])
    with code.when((first := site.field(Window.CELLS)) != 0):
        for at in _each_cell(size, first, offset, layout, granule):
            _touch_cell(layout, at, tag.astype(layout.dtype), races_as, False, code.finish_if)
    with code.when((flags := site.field(Window.DEFINED)) != 0):
        for start in range(0, size, 8):
            if kind == "store":
                (flags + offset + start).store(ones)
            else:
                code.finish_if((flags + offset + start).load(ones.dtype) != ones, Failure.UNDEFINED)
    if is_weak:
        with code.when((flags := site.field(Window.FOOTPRINT)) != 0):
            for start in range(0, size, 8):
                (flags + offset + start).store(ones)
    code.finish(0)
    return Compiled(code)


class Accessor:
    """Emits one thread's accesses."""

    def __init__(self, screens: Screens, row: Value, thread: Value, period: Value, fail_if: FailIf) -> None:
        """`period` counts the barriers that its block has passed."""
        self.screens, self.row, self.thread, self._period, self.fail_if = screens, row, thread, period, fail_if
        self.code, self._settings, self.arguments = thread.code, screens.settings, thread.code.arguments[0]

    def _tag(self, layout: CellLayout) -> Value:
        """Who this thread is and which barriers it has passed, packed as a cell holds that."""

        def argument(field: Argument) -> Value:
            return self.arguments.field(field, is_constant=True)

        def block() -> Value:
            return argument(Argument.FIRST_BLOCK) + self.row

        def warp_in_batch() -> Value:
            return self.row * argument(Argument.WIDTH) + self.thread >> 5

        fields: dict[str, Callable[[], Value]] = {
            "lane": lambda: self.thread,
            "thread": lambda: self.thread,
            "warp": lambda: self.thread >> 5,
            "block": block,
            "thread_in_grid": lambda: block() * argument(Argument.WIDTH) + self.thread,
            "block_period": lambda: self._period,
            "warp_period": lambda: argument(Argument.WARP_PERIODS).field(warp_in_batch()),
        }
        return layout.tag(lambda name: fields[name]())

    def in_shared_array(
        self, touch: Touch, address: Value, array: int, nbytes: Value | int, pointers: list[Value]
    ) -> Value:
        """Check an access to a shared array that is known at compile time, and give the host's address for it.

        `pointers` are to the array's bytes and to its cells.
        """
        size = touch.key.size
        low, origin = array + -array % size, array - array % WIDEST_ACCESS
        count = (address.like(nbytes) - (low - array)) >> _log2(size)
        index = (address - low).bits.rotated_right(_log2(size))
        self.fail_if(index >= where(count > 0, count, 0), Failure.FAULT)
        offset = address - origin
        self._watch_scratch(touch, pointers[1], offset)
        return pointers[0] + offset

    def through_window(self, touch: Touch, address: Value, site: Value) -> Value:
        """Check an access to any region, and give the host's address for it."""
        code, key = self.code, touch.key
        # Rotating moves the bits that must be 0 to the top, so one comparison checks the bounds and the alignment.
        index = (address - site.field(Window.LOW)).bits.rotated_right(_log2(key.size))
        with code.when(index >= site.field(Window.COUNT), rarely=True):
            missing = code.call(find_window().address, self.arguments, site, key.number, address)
            self.fail_if(missing != 0, Failure.FAULT)
        host = code.variable(address.dtype, address + site.field(Window.HOST))

        def in_scratch() -> None:
            copy = self.row * site.field(Window.ROW_STRIDE) + self.thread * site.field(Window.THREAD_STRIDE)
            host.set(host.get() + copy)
            self._watch_scratch(touch, site.field(Window.CELLS), address - site.field(Window.ORIGIN) + copy)

        if key.space in ("global", "const"):
            self._watch_global(touch, address, site)
        elif key.space in ("shared", "local"):
            in_scratch()
        else:
            with code.when(is_scratch := site.field(Window.ROW_STRIDE) != 0):
                in_scratch()
            if key.space == "generic":
                with code.when(~is_scratch):
                    self._watch_global(touch, address, site)
        return host.get()

    def _watch_scratch(self, touch: Touch, first_cell: Value, offset: Value) -> None:
        layout, (space, kind, size) = self.screens.scratch, touch.key
        needs_defined, is_own = self._settings.check and kind != "store", space in ("local", "param")
        if is_own and not self._settings.check:
            return
        tag = None if is_own else self._tag(layout)
        for at in _each_cell(size, first_cell, offset, layout, self.screens.scratch_granule):
            if tag is not None:
                _touch_cell(layout, at, tag, kind, needs_defined, self.fail_if)
            elif needs_defined:
                self.fail_if(at.load(layout.dtype) & cells.DEFINED == 0, Failure.UNDEFINED)
            else:
                at.store(self.code.constant(cells.DEFINED, layout.dtype))
            if touch.is_pending:
                at.store(at.load(layout.dtype) & ~cells.DEFINED)

    def _watch_global(self, touch: Touch, address: Value, site: Value) -> None:
        code, screens, (_, kind, size) = self.code, self.screens, touch.key
        screen = _global_screen(screens.global_, screens.global_granule, size, kind, touch.races_as, touch.is_weak)
        with code.when(site.field(Window.IS_WATCHED) != 0, rarely=True) if kind == "load" else nullcontext():
            failure = code.call(screen.address, site, address, self._tag(screens.global_))
            self.fail_if(failure != 0, failure)
        if self._settings.hints:
            furthest = site.field(Window.FURTHEST)
            with code.when(address > furthest.field(0)):
                furthest.set_field(0, address)

    def screen_stored(self, touch: Touch, address: Value, host: Value, site: Value) -> None:
        """After a store, fail if it holds an infinity or a NaN.

        Those have an exponent of all ones, so adding 1 to it carries into the sign bit.
        """
        (space, _, size), code = touch.key, self.code
        if touch.floats is None or size == 1 or space not in ("global", "generic"):
            return
        with code.when((address - WINDOW).bits >= SCRATCH_END):
            own, of_array = exponent_bits(touch.floats), site.field(Window.EXPONENTS).bits
            is_atomic = touch.key.kind == "atomic"
            exponents = of_array.like(own) if own and is_atomic else where(of_array != 0, of_array, own)
            lowest, signs = exponents & ~(exponents << 1), exponents << 1 & ~exponents
            for start in range(0, size, 8):
                word = (host + start).load(UNSIGNED[min(size, 8)]).astype(U64)
                self.fail_if((word & exponents) + lowest & signs != 0, Failure.NOT_FINITE)
