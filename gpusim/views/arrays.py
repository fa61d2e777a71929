"""An array as it is after a step: its values, the cells that the block read and wrote, and those still undefined."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from rich.text import Text

from gpusim.analysis.contents import CellState, ElementTouches, KernelArray
from gpusim.diagnostics import numbered, plural, ranges
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Operation
from gpusim.ptx.types import type_of
from gpusim.views.moment import Moment
from gpusim.views.text import ACCENT, BAD, CHANGED, CHOSEN, DIM, SECOND, STRONG, Lines, fitted, line, side_by_side

_READ, _WRITTEN, _BOTH = 1, 2, 3
_MARKS = {0: (" ", ""), _READ: ("r", ACCENT), _WRITTEN: ("w", CHANGED), _BOTH: ("u", CHANGED)}
_STATES = {CellState.GARBAGE: ("?", BAD), CellState.IN_FLIGHT: ("~", SECOND), CellState.UNWRITTEN: ("·", DIM)}
LEGEND = "r read  w written  u both  · never written  ? undefined value  ~ copy in flight"
_DIGITS = 5
_MOST_MAPPED = 2**14
"""A larger array gets no map."""


def _where(array: KernelArray, elements: Array) -> str:
    """Such as "tile[0-15, 3]", if the elements fill a box; otherwise how many there are."""
    view, elements = array.view, np.unique(elements)
    if not view.rank:
        return view.name
    axes = [np.unique(axis).tolist() for axis in np.unravel_index(elements, view.shape)]
    texts = [ranges(axis) for axis in axes]
    if math.prod(map(len, axes)) == len(elements) and not any("," in text for text in texts):
        return f"{view.name}[{', '.join(texts)}]"
    if view.rank == 1 and len(steps := set(np.diff(elements).tolist())) == 1:
        return f"{view.name}[{elements[0]}-{elements[-1]}, {steps.pop()} apart]"
    return f"{plural(len(elements), 'element')} of {view.name}"


class _Picture:
    """One array, drawn in its own rows. One with a single axis is wrapped, and each row has its threads below it."""

    def __init__(self, moment: Moment, array: KernelArray, by_thread: bool, is_wide: bool) -> None:
        self._is_wide = is_wide
        self._moment, self._array = moment, array
        touches = moment.memory.touches(array, moment.events)
        if array.region.space == "local":  # The other threads have their own.
            touches = (touches[0].by(moment.thread), touches[1].by(moment.thread))
        bulk = [event for event, access in moment.bulk_accesses if access.region is array.region]
        self._engine = "" if not bulk else "wgmma" if bulk[0].op.effects.operation is Operation.MMA else "a bulk copy"
        """What touches it, if threads do not."""
        self._by_thread = by_thread and not self._engine
        self._reads, self._writes = touches
        self._touched = np.concatenate([self._writes.elements, self._reads.elements])
        own = np.concatenate([self._writes.by(moment.thread).elements, self._reads.by(moment.thread).elements])
        self._own = own[:0] if self._engine else own
        """The elements that the chosen thread touches."""
        self._is_flat = array.view.rank <= 1

    def _titles(self, width: int) -> Lines:
        view, region, rows = self._array.view, self._array.region, []
        for touches, verb, mark in ((self._reads, "read", _READ), (self._writes, "written", _WRITTEN)):
            if len(touches.elements):
                threads = np.unique(touches.threads).tolist()
                row = line((_where(self._array, touches.elements), STRONG), (f" {verb}", _MARKS[mark][1]), " by ")
                who = numbered("thread", threads)
                rows.append(row.append(self._engine or (who if row.cell_len + len(who) <= width else ranges(threads))))
        rows = rows or [line((view.name, STRONG))]
        whose = f" of thread {self._moment.thread}" if region.space == "local" else ""
        about = f"  {region.space} {type_of(view.dtype)}{list(view.shape) if view.rank else ''}{whose}"
        rows[0].append(about if rows[0].cell_len + len(about) <= width else "", DIM)
        return rows

    def _marks(self, elements: Array) -> Array:
        return _READ * np.isin(elements, self._reads.elements) + _WRITTEN * np.isin(elements, self._writes.elements)

    def _map(self, width: int) -> Lines:
        """A flat array in one row, so that the whole block's pattern shows. A character may stand for several cells."""
        size, room = self._array.size, 1 << max(width - 15, 8).bit_length() - 1
        each = -(-size // room)
        elements = np.minimum(np.arange(-(-size // each) * each), size - 1).reshape(-1, each)
        marks = np.bitwise_or.reduce(self._marks(elements), axis=1)
        states = self._cells(elements)[1].max(axis=1)
        cells = [
            _MARKS[m] if m else _STATES.get(state, ("▪", DIM)) for m, state in zip(marks.tolist(), states.tolist())
        ]
        return [line((f"{'all':>{self._label_width}} ", DIM), *cells, (f" {each} each" if each > 1 else "", DIM))]

    def _cells(self, elements: Array) -> tuple[Array, Array]:
        cells = self._moment.memory.cells(self._array, self._moment.number, elements, self._moment.thread)
        return cells.values, cells.states

    @cached_property
    def _label_width(self) -> int:
        return max(len(self._label(self._array.size - 1)), 4 * self._is_flat)

    def _label(self, element: int) -> str:
        """Of the row that starts there."""
        if self._is_flat:
            return str(element)
        return ",".join(
            str(index) for index in self._array.view.index(int(self._array.offsets(np.array(element))))[:-1]
        )

    @cached_property
    def _cell_width(self) -> int:
        """Without its mark. It does not depend on the values, so that the columns stay put from step to step."""
        dtype, style = self._array.view.dtype, self._moment.style
        if style != "decimal":
            return dtype.itemsize * (2 if style == "hex" else 8)
        if dtype.names or dtype.kind == "c":
            return 2 * _DIGITS + 2
        return 4 if dtype.itemsize == 1 else _DIGITS + 2 * (self._is_flat and self._is_wide)

    @property
    def _focus(self) -> int:
        """The element to draw around: the chosen thread's first, or else the first that any thread touches."""
        return int(self._own[0] if len(self._own) else self._touched[0] if len(self._touched) else 0)

    def _chosen_rows(self, across: int, most: int) -> list[int]:
        """The rows to draw: the chosen thread's first, then the other threads', and then the nearest to those."""
        count = -(-self._array.size // across)
        first = self._focus // across
        touched = np.unique(self._touched // across)
        nearest_touched = touched[np.argsort(np.abs(touched - first), kind="stable")][:most].tolist()
        near = sorted(range(max(first - most, 0), min(first + most, count)), key=lambda row: abs(row - first))
        return list(dict.fromkeys([*(self._own // across).tolist(), *nearest_touched, *near]))[:most]

    def _threads(self, touches: ElementTouches, element: int) -> str:
        """The first thread that touches an element, and a `+` if others do too."""
        threads = sorted(set(touches.threads[touches.elements == element].tolist()))
        return f"{threads[0]}{'+' * (len(threads) > 1)}" if len(threads) else ""

    def _row(self, elements: Array, values: Array, states: Array, marks: Array) -> Text:
        size, type, own = self._cell_width, type_of(self._array.view.dtype), set(self._own.tolist())
        parts = [(f"{self._label(int(elements[0])):>{self._label_width}} ", DIM)]
        for element, value, state, mark in zip(elements.tolist(), values, states.tolist(), marks.tolist()):
            letter, style = _MARKS[mark]
            if self._by_thread and mark:
                text = self._threads(self._writes if mark & _WRITTEN else self._reads, element)
            elif state:
                text, style = _STATES[state][0], style or _STATES[state][1]
            else:
                text = "" if self._by_thread else self._moment.show(value, type, size)
            parts += [(f"{text:>{size}}{letter}", f"{style} {CHOSEN}" if element in own else style), (" ", "")]
        return line(*parts)

    def _thread_rows(self, elements: Array, marks: Array) -> Lines:
        rows = []
        for label, touches, mark in (("r by", self._reads, _READ), ("w by", self._writes, _WRITTEN)):
            if (
                (marks & mark).any()
                and self._is_flat
                and not (self._by_thread or self._engine)
                and self._array.region.space != "local"
            ):
                cells = "".join(f"{self._threads(touches, each):>{self._cell_width}}  " for each in elements.tolist())
                rows.append(line((f"{label:>{self._label_width}} {cells}", DIM)))
        return rows

    def lines(self, width: int, height: int) -> Lines:
        size, rows = self._array.size, self._titles(width)
        fit = max((width - self._label_width) // (self._cell_width + 2), 1)
        across = 1 << fit.bit_length() - 1 if self._is_flat else math.prod(self._array.view.shape[-1:])
        centre = self._focus % across
        left = max(0, min(centre - fit // 2, across - fit))
        columns = np.arange(left, min(left + fit, across))
        if not self._is_flat:
            numbers = "".join(f"{column:>{self._cell_width}}  " for column in columns.tolist())
            rows.append(line((" " * (self._label_width + 1) + numbers, DIM)))
        elif across * (height - len(rows)) < 3 * size <= 3 * _MOST_MAPPED and across < size and height > len(rows) + 1:
            rows += self._map(width)
        room = max(height - len(rows), 1)
        chosen = self._chosen_rows(across, room)
        grid = np.array(chosen)[:, None] * across + columns
        inside = np.minimum(grid, size - 1)
        drawn: dict[int, Lines] = {}
        for row, elements, *cells in zip(chosen, grid, *self._cells(inside), self._marks(inside)):
            values, states, marks = (array[elements < size] for array in cells)
            elements = elements[elements < size]
            more = [self._row(elements, values, states, marks), *self._thread_rows(elements, marks)]
            # The chosen thread's own cells must all show, so their rows leave room for each other.
            waiting = len(set((self._own // across).tolist()) - {row, *drawn})
            drawn[row] = more[: max(room - waiting, 1)]
            if (room := room - len(drawn[row])) <= 0:
                break
        return [*rows, *(text for row in sorted(drawn) for text in drawn[row])]


def picture(moment: Moment, array: KernelArray, width: int, height: int, by_thread: bool = False) -> Lines:
    """As much of it as fits, around the chosen thread's cells. `by_thread` shows who touched them, not values."""
    return _Picture(moment, array, by_thread, width >= 60).lines(width, height)


def pictures(moment: Moment, arrays: list[KernelArray], width: int, height: int, by_thread: bool = False) -> Lines:
    """Several arrays. Those with rows of their own go side by side, in pairs."""
    in_pairs = len(arrays) > 1 and any(array.view.rank > 1 for array in arrays) and width >= 60
    bands = [arrays[first : first + 1 + in_pairs] for first in range(0, len(arrays), 1 + in_pairs)]
    rows: Lines = []
    for number, band in enumerate(bands):
        each, share = (width - 3) // 2 if len(band) > 1 else width, (height - len(rows)) // (len(bands) - number)
        drawn = [
            [fitted(row, each) for row in picture(moment, array, each, max(share, 2), by_thread)] for array in band
        ]
        rows += side_by_side(*drawn, gap=" │ ")
    return rows
