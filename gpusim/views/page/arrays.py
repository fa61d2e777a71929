"""The data of the arrays at a step: a table of what each holds, and which threads of the block read and write it."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np

from gpusim.analysis.contents import CellState, ElementTouches, KernelArray
from gpusim.gpus import WARP_SIZE
from gpusim.numerics.formats import Array
from gpusim.views.moment import Moment
from gpusim.views.page.limits import MOST_CELLS, MOST_COLUMNS
from gpusim.views.page.schema import ArrayPicture, ArrayWindow, Index, Table
from gpusim.views.page.values import Values

_SHORT_ROW, _LONG_ROW = 16, 32
"""A vector is folded into rows: short ones, which leave room for its values, unless it is long."""
_ROWS_OF_A_LARGE_ARRAY = 32


def _row_length(array: KernelArray) -> int:
    if array.view.rank > 1:
        return array.view.shape[-1]
    return min(array.size, _SHORT_ROW if array.size <= _SHORT_ROW * _LONG_ROW else _LONG_ROW)


def _window(array: KernelArray, touched: Array) -> tuple[list[int], range]:
    """The rows and columns to draw: all if they fit, or else those around the `touched` elements, earliest first."""
    length = _row_length(array)
    first = int(touched[0]) % length // MOST_COLUMNS * MOST_COLUMNS if len(touched) else 0
    columns, count = range(first, min(first + MOST_COLUMNS, length)), math.ceil(array.size / length)
    if count * len(columns) <= MOST_CELLS and count <= MOST_COLUMNS:
        return list(range(count)), columns
    rows = list(dict.fromkeys((touched // length).tolist())) or list(range(min(count, _ROWS_OF_A_LARGE_ARRAY // 4)))
    return sorted(rows[:_ROWS_OF_A_LARGE_ARRAY]), columns


class Arrays:
    def __init__(self, values: Values) -> None:
        self._values = values
        self.windows: Table[ArrayWindow] = Table()
        self.pictures: Table[ArrayPicture] = Table()
        self.touches: Table[dict[int, Index]] = Table()
        self.groups: Table[list[int]] = Table()
        self._contents: dict[object, list[Index]] = {}
        """Warps that run together see the same contents."""

    def at(self, moment: Moment) -> list[KernelArray]:
        """The arrays that the step touches, and then the shared ones that it does not."""
        shared = (array for array in moment.all_arrays if array.region.space == "shared")
        return list(dict.fromkeys([*moment.arrays, *shared]))

    def picture(self, moment: Moment, array: KernelArray) -> Index:
        owner = moment.thread if array.region.space == "local" else None
        both = moment.memory.touches(array, moment.events if array in moment.arrays else ())
        if owner is not None:
            both = (both[0].by(owner), both[1].by(owner))
        elements, threads = (np.concatenate(pair) for pair in zip(*both))
        rows, columns = _window(array, elements[np.argsort(threads // WARP_SIZE != moment.timeline.warp, stable=True)])
        drawn = np.add.outer(np.array(rows) * _row_length(array), columns)
        view = array.view
        window = ArrayWindow(
            name=view.name,
            space=array.region.space,
            type=view.dtype.name,
            shape=view.shape,
            row_length=_row_length(array),
            rows=rows,
            columns=(columns.start, len(columns)),
            thread=owner,
        )
        index = self.windows.add(window)
        if (key := (array, index, moment.number)) not in self._contents:
            self._contents[key] = self._rows(moment, array, drawn)
        reads, writes = (self._touches(touches, drawn.ravel()) for touches in both)
        unseen = len(np.setdiff1d(elements, drawn)) if len(elements) else 0
        return self.pictures.add(
            ArrayPicture(window=index, contents=self._contents[key], reads=reads, writes=writes, unseen=unseen)
        )

    def _rows(self, moment: Moment, array: KernelArray, drawn: Array) -> list[Index]:
        values, states, _ = moment.memory.cells(array, moment.number, np.minimum(drawn, array.size - 1), moment.thread)
        states = np.where(drawn < array.size, states, CellState.UNWRITTEN)
        return [self._values.row(row, "", row_states) for row, row_states in zip(values, states)]

    def _touches(self, touches: ElementTouches, drawn: Array) -> Index | None:
        if not len(touches.elements):
            return None
        key = touches.elements.tobytes(), touches.threads.tobytes(), drawn.tobytes()
        if (known := self.touches.indices.get(key)) is not None:
            return known
        threads: dict[int, set[int]] = defaultdict(set)
        inside = np.isin(touches.elements, drawn)
        for element, thread in zip(touches.elements[inside].tolist(), touches.threads[inside].tolist()):
            threads[element].add(thread)
        return self.touches.add({element: self.groups.add(sorted(each)) for element, each in threads.items()}, key)
