"""Native loads and stores. An address is used only once it is known to lie in a window, which Python has opened."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gpusim.machine.address_map import SCRATCH_END, WINDOW
from gpusim.machine.allocations import WIDEST_ACCESS
from gpusim.machine.decode import Op
from gpusim.native import cells
from gpusim.native.cells import CellLayout
from gpusim.native.code import U64, Value, where
from gpusim.native.interface import AccessKey, Argument, Failure, Settings, Window, find_window
from gpusim.numerics.formats import FORMAT_OF, UNSIGNED, DType
from gpusim.ptx.effects import MemoryScope

_ONES = 0x0101010101010101


class Screens(NamedTuple):
    """All that the code for an access depends on, besides the access."""

    settings: Settings
    scratch: CellLayout
    scratch_granule: int
    global_: CellLayout
    global_granule: int


class Touch(NamedTuple):
    """What an access does."""

    key: AccessKey
    has_narrow_scope: bool
    """Whether it is an atomic that is not atomic for every other block."""
    is_weak: bool
    is_pending: bool
    """For a `cp.async`, which leaves its target undefined until it lands."""
    floats: DType | None
    """For a store that could hold an infinity or a NaN of the kernel's own making, its type."""

    @classmethod
    def of(cls, op: Op, key: AccessKey, floats: DType | None, is_pending: bool = False) -> Touch:
        is_narrow = key.kind == "atomic" and op.effects.scope in (MemoryScope.BLOCK, MemoryScope.CLUSTER)
        return cls(key, is_narrow, not op.effects.is_strong, is_pending, floats)


def exponent_bits(dtype: DType) -> int:
    """Of the floats in a 64-bit word; 0 for any other type."""
    fmt = FORMAT_OF.get(dtype)
    return sum(fmt.infinity_bits << shift for shift in range(0, 64, fmt.width)) if fmt else 0


def _log2(size: int) -> int:
    return size.bit_length() - 1


@dataclass
class Accessor:
    """Emits one thread's accesses."""

    screens: Screens
    arguments: Value
    row: Value
    thread: Value
    fail_if: Callable[[Value, Failure], None]

    def __post_init__(self) -> None:
        self.code, self._settings = self.thread.code, self.screens.settings
        arguments, thread = self.arguments, self.thread
        block, width = (arguments.field(field, is_constant=True) for field in (Argument.FIRST_BLOCK, Argument.WIDTH))
        lane_in_batch, block = self.row * width + thread, block + self.row
        who = {"lane": thread, "warp": thread >> 5, "thread": thread, "block": block}
        who["thread_in_grid"] = block * width + thread
        who["block_period"] = arguments.field(Argument.BLOCK_PERIODS, is_constant=True).field(self.row)
        who["warp_period"] = arguments.field(Argument.WARP_PERIODS, is_constant=True).field(lane_in_batch >> 5)
        self._scratch_tag, self._global_tag = self.screens.scratch.tag(who), self.screens.global_.tag(who)

    def in_shared_array(self, touch: Touch, address: Value, array: int, nbytes: Value | int, pointers: Value) -> Value:
        """The host's address, for an array that is known beforehand. `pointers` leads to its bytes and its cells."""
        size = touch.key.size
        low, origin = array + -array % size, array - array % WIDEST_ACCESS
        count = (address.like(nbytes) - (low - array)) >> _log2(size)
        index = (address - low).bits.rotated_right(_log2(size))
        self.fail_if(index >= where(count > 0, count, 0), Failure.FAULT)
        offset = address - origin
        self._watch_scratch(touch, pointers.field(1, is_constant=True), offset)
        return pointers.field(0, is_constant=True) + offset

    def through_window(self, touch: Touch, address: Value, site: Value) -> Value:
        """The host's address, for any region."""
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

    def _each_cell(
        self, touch: Touch, first: Value, offset: Value, is_scratch: bool, visit: Callable[[Value], None]
    ) -> None:
        screens = self.screens
        layout, granule = screens[1:3] if is_scratch else screens[3:5]
        start, count = first + (offset >> _log2(granule)) * layout.dtype.itemsize, max(touch.key.size // granule, 1)
        if count == 1:
            visit(start)
            return
        with self.code.loop(0, count) as number:
            visit(start + number * layout.dtype.itemsize)

    def _update(self, layout: CellLayout, at: Value, tag: Value, kind: str, needs_defined: bool) -> None:
        def update() -> None:
            if needs_defined:
                self.fail_if(cell & cells.DEFINED == 0, Failure.UNDEFINED)
            new, may_race = layout.touched(cell, tag, kind)
            self.fail_if(may_race, Failure.RACE)
            at.store(new)

        cell = at.load(layout.dtype)
        if kind == "store":
            update()
            return
        with self.code.when(layout.has_news(cell, tag, kind)):
            update()

    def _watch_scratch(self, touch: Touch, first_cell: Value, offset: Value) -> None:
        layout, kind = self.screens.scratch, touch.key.kind
        needs_defined = self._settings.check and kind != "store"

        def visit_shared(at: Value) -> None:
            self._update(layout, at, self._scratch_tag, kind, needs_defined)
            if touch.is_pending:
                at.store(at.load(layout.dtype) & ~cells.DEFINED)

        def visit_local(at: Value) -> None:
            if needs_defined:
                self.fail_if(at.load(layout.dtype) & cells.DEFINED == 0, Failure.UNDEFINED)
            else:
                at.store(self.code.constant(cells.DEFINED, layout.dtype))

        if touch.key.space not in ("local", "param"):
            self._each_cell(touch, first_cell, offset, True, visit_shared)
        elif self._settings.check:
            self._each_cell(touch, first_cell, offset, True, visit_local)

    def _watch_global(self, touch: Touch, address: Value, site: Value) -> None:
        code, settings, (_, kind, size) = self.code, self._settings, touch.key
        with code.when(site.field(Window.IS_WATCHED) != 0):
            offset = address - site.field(Window.ORIGIN)
            with code.when((first_cell := site.field(Window.CELLS)) != 0):
                layout, racing_as = self.screens.global_, "store" if touch.has_narrow_scope else kind
                self._each_cell(
                    touch,
                    first_cell,
                    offset,
                    False,
                    lambda at: self._update(layout, at, self._global_tag, racing_as, False),
                )
            if settings.check:
                with code.when((flags := site.field(Window.DEFINED)) != 0):
                    self._with_flags(flags + offset, size, sets=kind == "store")
        if settings.marks_footprint and touch.is_weak:
            with code.when((flags := site.field(Window.FOOTPRINT)) != 0):
                self._with_flags(flags + (address - site.field(Window.ORIGIN)), size, sets=True)
        if settings.hints:
            furthest = site.field(Window.FURTHEST)
            with code.when(address > furthest.field(0)):
                furthest.set_field(0, address)

    def _with_flags(self, flags: Value, size: int, sets: bool) -> None:
        """Set a flag for each byte, or else ask that they all are set."""
        ones = self.code.constant(_ONES, UNSIGNED[min(size, 8)])
        for start in range(0, size, 8):
            if sets:
                (flags + start).store(ones)
            else:
                self.fail_if((flags + start).load(ones.dtype) != ones, Failure.UNDEFINED)

    def screen_stored(self, touch: Touch, address: Value, host: Value, site: Value) -> None:
        """After a store, look for an infinity or a NaN: an exponent of all ones, which adding 1 carries out of."""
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
