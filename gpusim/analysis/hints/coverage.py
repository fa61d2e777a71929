"""A grid that is too small, or has too few dimensions, for its arrays.

Many correct kernels leave elements alone: borders, padding, the rest of a buffer. So a hint is given only if the
elements that were reached end exactly where the threads ran out, and no argument asks for that number.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from gpusim.analysis.hints.elements import ElementSet, element_name
from gpusim.analysis.hints.hinter import Hinter, integer_arguments
from gpusim.diagnostics import Finding, Label, Place
from gpusim.machine.allocations import Allocation, ArrayView
from gpusim.machine.job import Job
from gpusim.machine.memory import Region
from gpusim.machine.observer import Step
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Control

_ELEMENTS_PER_THREAD = (1, 2, 4, 8)
_MOST_READS_OF_A_STREAM = 4
"""An input whose elements are read more often than this, on average, is a table, and need not all be read."""


@dataclass
class _Use:
    """What a launch did with one array argument."""

    view: ArrayView
    loaded: ElementSet
    stored: ElementSet
    reads_left: int
    place: Place
    """Of its first store, or failing that its first load."""
    is_output: bool = False
    is_judged: bool = True

    @property
    def reached(self) -> ElementSet:
        return self.stored if self.is_output else self.loaded


class Coverage(Hinter):
    """Gives `unwritten-output`, `missing-dimension`, and `dropped-input` for elements that were never read."""

    def __init__(self, job: Job, launch_number: int) -> None:
        super().__init__(job, launch_number)
        self._uses: dict[Region, _Use | None] = {}
        self._has_read = self._has_effect = False

    def on_effect(self, step: Step) -> None:
        self._has_effect |= step.op.effects.control is Control.CALL  # It may print, or assert.
        for access in step.accesses:
            region = access.region
            if region.space != "global":
                continue
            if region not in self._uses:
                self._uses[region] = self._new_use(region, step.op.instruction.place)
            self._has_read |= access.kind == "load"
            self._has_effect |= access.kind != "load"
            if (use := self._uses[region]) is None or not use.is_judged:
                continue
            if access.kind == "store":
                if not use.is_output:
                    use.is_output, use.place = True, step.op.instruction.place
                use.stored.add(access, access.mask)
            else:
                use.loaded.add(access, access.mask)
                use.reads_left -= 0 if use.is_output else max(access.offset.size, 32)
                use.is_judged = access.kind == "load" and use.reads_left > 0

    def _new_use(self, region: Region, place: Place) -> _Use | None:
        if (view := self.argument_in(region.allocation)) is None or prod(view.shape) < 2:
            return None
        reads = _MOST_READS_OF_A_STREAM * max(prod(view.shape), self.job.geometry.blocks * self.job.geometry.width)
        return _Use(view, ElementSet(region, view), ElementSet(region, view), reads, place)

    def hints(self) -> Iterator[Finding]:
        if not self._has_effect:
            yield from self.nothing_written(self._has_read)
            return
        uses = [(region, use) for region, use in self._uses.items() if use and use.is_judged]
        for region, use in sorted(uses, key=lambda pair: not pair[1].is_output):
            if hint := self._judge(region, use):
                yield hint
                return  # One short grid leaves every array short.

    def nothing_written(self, has_read: bool) -> Iterator[Finding]:
        """A search that finds nothing writes nothing too, but it reads, and has a store that it did not reach."""
        job = self.job
        if job.stored_through and (has_read or 0 in self._scalars):
            return
        if any(op.effects.control in (Control.CALL, Control.TRAP) for op in job.program.ops):
            return
        names = ", ".join(f"`{array.view.name}`" for array in job.arrays)
        advice = "check the conditions around its stores" if job.stored_through else "store results, as in `out[i] = y`"
        label = Label(job.program.entry.function.place, "no thread stored to global memory")
        help = f"{advice}; {self.command('step')} shows what the threads do"
        message = f"`{job.name}` wrote to none of its arrays ({names})"
        yield Finding("unwritten-output", message, (label,), help=help, is_hint=True)

    @cached_property
    def _scalars(self) -> set[int]:
        return integer_arguments(self.job)

    def _judge(self, region: Region, use: _Use) -> Finding | None:
        if use.reached.is_full or 0 in self._scalars:  # A 0 may be an offset, which later launches move on.
            return None
        reached = use.reached.indices()
        if 0 not in reached[:1] or self._reads_go_further(use, reached):
            return None
        for shape in self._possible_shapes(use.view):
            if (corner := _corner(reached, shape)) is None:
                continue
            if (counts := self._short_counts(region.allocation, use.view, use.is_output, corner, shape)) is None:
                return None
            if counts:
                return self._hint(use, reached, counts)
        return None

    def _short_counts(
        self, allocation: Allocation | None, view: ArrayView, is_output: bool, corner: list[int], shape: tuple[int, ...]
    ) -> list[int] | None:
        """The extents of a box that end where the threads ran out, if all do. None if an argument asks for the box."""
        short = {count: extent for count, extent in zip(corner, shape) if count < extent}
        has_more_rows = short.get(1) in {*self._scalars, *view.shape} and 1 not in self._scalars
        lacks_axis = has_more_rows and self._missing_axis
        if not lacks_axis and any(self._is_asked_for(count, view) for count in (*short, prod(corner))):
            return None
        # A program's allocation may be a pool, of which only an argument can tell how much is meant.
        is_pool = bool(allocation and allocation.host_name)
        if is_pool and not lacks_axis and self._scalars.isdisjoint(short.values()):
            return []
        return list(short) if all(self._threads_ran_out(count, is_output) for count in short) else []

    def could_hint(self, allocation: Allocation, furthest: int, is_output: bool) -> bool:
        """Judging by the highest offset that was reached, which in a box is its far corner."""
        view = self.argument_in(allocation)
        if view is None or prod(view.shape) < 2:
            return False
        index = view.index(furthest)
        if min(view.byte_strides) <= 0 or not all(0 <= at < extent for at, extent in zip(index, view.shape)):
            return True
        last = sum(at * prod(view.shape[axis + 1 :]) for axis, at in enumerate(index))
        if last == prod(view.shape) - 1 or 0 in self._scalars:
            return False
        corners = {
            shape: [int(at) + 1 for at in np.unravel_index(last, shape)] for shape in self._possible_shapes(view)
        }
        return any(self._short_counts(allocation, view, is_output, corner, shape) for shape, corner in corners.items())

    def _reads_go_further(self, use: _Use, reached: Array) -> bool:
        """Whether the kernel has read all that there is, and merely has fewer results, as a difference has."""
        if not np.isin(use.loaded.indices(), reached).all():
            return True
        alike = [other for other in self._uses.values() if other and other.view.shape == use.view.shape]
        return use.is_output and any(o.is_judged and not o.is_output and o.loaded.is_full for o in alike)

    def _possible_shapes(self, view: ArrayView) -> list[tuple[int, ...]]:
        """C code passes a matrix as a flat array, and its width as a number."""
        size = prod(view.shape)
        widths = sorted(width for width in self._scalars if 1 < width < size and size % width == 0)
        return [*((size // width, width) for width in widths if view.rank == 1), view.shape]

    def _sizes(self, view: ArrayView) -> set[int]:
        """The numbers that the launch was given, other than an array's own shape."""
        others = [array.view.shape for array in self.job.arrays if array.view.shape != view.shape]
        return self._scalars | {size for shape in others for size in (*shape, prod(shape))}

    def _is_asked_for(self, count: int, view: ArrayView) -> bool:
        sizes = self._sizes(view)
        products = {a * b for a in sizes for b in sizes if min(a, b) > 1}
        return count in products or any(count in (size * each, size / each) for size in sizes for each in (1, 2, 4))

    def _threads_ran_out(self, count: int, is_output: bool) -> bool:
        if count == 1:
            return is_output and bool(self._missing_axis)
        geometry = self.job.geometry
        spans = [blocks * threads for blocks, threads in zip(geometry.grid, geometry.block) if threads > 1]
        return any(count == span * each for span in spans for each in _ELEMENTS_PER_THREAD)

    @cached_property
    def _missing_axis(self) -> str:
        """An axis that the kernel asks about, and that the launch lacks. Merely numbering threads is no asking."""
        read = {symbol.name for routine in self.job.program.routines.values() for symbol in routine.symbols}
        geometry = self.job.geometry
        numbers_threads = "%tid.z" in read and "%ctaid.y" not in read
        numbers_blocks = "%nctaid.x" in read and "%nctaid.y" not in read
        for dimension, axis in ((1, "y"), (2, "z")):
            no_threads = f"%tid.{axis}" in read and geometry.block[dimension] == 1 and not numbers_threads
            no_blocks = f"%ctaid.{axis}" in read and geometry.grid[dimension] == 1 and not numbers_blocks
            if (no_threads or no_blocks) and geometry.block[dimension] * geometry.grid[dimension] == 1:
                return axis
        return ""

    def _hint(self, use: _Use, reached: Array, counts: list[int]) -> Finding:
        geometry, size = self.job.geometry, prod(use.view.shape)
        first = element_name(use.view, int(np.count_nonzero(reached == np.arange(len(reached)))))
        amount = f"{size - len(reached):,} of the {size:,} elements of `{use.view.name}`"
        kind, verb = ("unwritten-output", "written") if use.is_output else ("dropped-input", "read")
        message = f"{amount} were never {verb}, from `{first}` on"
        notes = [f"the threads ran out there: the grid is {geometry.grid}, and each block is {geometry.block}"]
        advice = "round the number of blocks up along each axis, as in (n + threads - 1) // threads"
        if 1 in counts:
            kind, notes = "missing-dimension", [message, *notes]
            message = f"the kernel uses its {self._missing_axis} index, but the launch has no such dimension"
            advice = "give the grid and the block an extent for each axis, as in (16, 16) or dim3(16, 16)"
        more = f"{self.command('tiles')} shows who wrote what" if use.is_output else f"see {self.command('step')}"
        label = Label(use.place, f"the others are {verb} here")
        return Finding(kind, message, (label,), tuple(notes), f"{advice}; {more}", is_hint=True)


def _corner(indices: Array, shape: tuple[int, ...]) -> list[int] | None:
    """If some flat indices form a box at the origin of an array, its extents."""
    extents = [int(index) + 1 for index in np.unravel_index(indices[-1], shape)]
    if prod(extents) != len(indices):
        return None
    return extents if all(along.max() < n for along, n in zip(np.unravel_index(indices, shape), extents)) else None
