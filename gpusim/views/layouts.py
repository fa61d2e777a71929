"""Layouts as tables."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpusim.diagnostics import InputError, plural
from gpusim.layout.core import Layout, SwizzledLayout, make_layout
from gpusim.views.text import ACCENT, CHOSEN, DIM, SECOND, STRONG, Lines, line, paragraph

MAX_SIDE = 64
MAX_PARTITION = 2**20


def grid(rows: int, columns: list[int], cell: Callable[[int, int], tuple[str, str]], width: int) -> Lines:
    """A table with numbered rows and columns. Columns that do not fit continue below."""
    cells = [[cell(row, column) for column in columns] for row in range(rows)]
    size = max(len(str(columns[-1])), *(len(text) for row in cells for text, _ in row)) + 1
    if 5 + size * len(columns) <= width:
        across = len(columns)
    else:
        fitting = max((width - 5) // size, 1)
        across = 1 << (fitting.bit_length() - 1)  # a power of two, so that the breaks fall between tiles
    lines: Lines = []
    for first in range(0, len(columns), across):
        part = slice(first, first + across)
        lines += [line(), line(("     " + "".join(f"{column:>{size}}" for column in columns[part]), DIM))]
        lines.append(line(("    ┌" + "─" * size * len(columns[part]), DIM)))
        lines += [
            line((f"{n:>3} │", DIM), *((f"{text:>{size}}", style) for text, style in row[part]))
            for n, row in enumerate(cells)
        ]
    return lines


def _matrix(layout: Layout | SwizzledLayout) -> tuple[int, int, Callable[[int, int], int]]:
    """A layout's rows, its columns, and the offset of a (row, column). The first of several modes runs down."""
    plain = layout.layout if isinstance(layout, SwizzledLayout) else layout
    rows = plain[0].size if plain.rank > 1 else 1
    column_modes = list(plain)[1:] if plain.rank > 1 else list(plain)
    columns = make_layout(*column_modes).size
    return rows, columns, lambda row, column: int(layout(row + rows * column))


class Offsets(NamedTuple):
    """The part of a layout that is drawn."""

    cells: list[list[int]]
    unswizzled: list[list[int]] | None
    columns: range
    """Those that are drawn."""
    facts: str
    text: str
    limit: str
    """A sentence on what is not drawn, after a space; or nothing."""


def _limit(is_cut: bool) -> str:
    return f" Only the first {MAX_SIDE} rows and columns are drawn." * is_cut


def offsets_of(layout: Layout | SwizzledLayout) -> Offsets:
    rows, columns, offset = _matrix(layout)
    text, facts = "Each cell is the offset of that (row, column).", f"{rows} x {columns}"
    step = 1  # between the columns that are drawn
    if isinstance(layout, SwizzledLayout):
        run = 1 << layout.swizzle.base
        if columns % run == 0 and columns > 16 and all(offset(0, n) == n for n in range(min(run, MAX_SIDE))):
            step = run
            text += f" Runs of {run} neighbours move together, so only the first of each is shown."
    else:
        facts += f", size {layout.size}, cosize {layout.cosize}"
    drawn = range(0, min(columns, MAX_SIDE * step), step)

    def table(cell: Callable[[int, int], int]) -> list[list[int]]:
        return [[cell(row, column) for column in drawn] for row in range(min(rows, MAX_SIDE))]

    unswizzled = table(_matrix(layout.layout)[2]) if isinstance(layout, SwizzledLayout) else None
    return Offsets(table(offset), unswizzled, drawn, facts, text, _limit(rows > MAX_SIDE or columns > MAX_SIDE * step))


def offsets(layout: Layout | SwizzledLayout, width: int) -> Lines:
    """A table of the offset at each coordinate."""
    found = offsets_of(layout)

    def cell(row: int, column: int) -> tuple[str, str]:
        index = found.columns.index(column)
        value = found.cells[row][index]
        if found.unswizzled:
            return (f"{value} ", "") if value == found.unswizzled[row][index] else (f"{value}*", ACCENT)
        return str(value), ""

    mark = " A * marks those that the swizzle moved." if found.unswizzled else ""
    return [
        line((str(layout), STRONG), (f"   {found.facts}", DIM)),
        *paragraph(found.text + mark + found.limit, width),
        *grid(len(found.cells), list(found.columns), cell, width),
    ]


class Partition(NamedTuple):
    """The part of a tile that is drawn."""

    holders: list[list[list[tuple[int, int]]]]
    """By row and column, each (thread, value) that holds the element."""
    threads: int
    values: int
    text: str


def partition_of(layout: Layout | SwizzledLayout, rows: int, columns: int, thread: int | None) -> Partition:
    """`layout` maps (thread, value) to a column-major index in a tile. `thread` is only checked."""
    threads, values, _ = _matrix(layout)
    if max(layout.size, rows * columns) > MAX_PARTITION or min(rows, columns) < 1:
        raise InputError(f"a partition may have from 1 to {MAX_PARTITION:,} elements; draw one tile of it")
    index = np.asarray(layout(np.arange(layout.size)))
    if not 0 <= index.min() <= index.max() < rows * columns:
        raise InputError(
            f"the layout reaches indices {index.min()} to {index.max()}, "
            f"outside a {rows} x {columns} tile; check --tile"
        )
    if thread is not None and not 0 <= thread < threads:
        raise InputError(f"there is no thread {thread}; the layout has threads 0 to {threads - 1}")
    holders: list[list[list[tuple[int, int]]]] = [
        [[] for _ in range(min(columns, MAX_SIDE))] for _ in range(min(rows, MAX_SIDE))
    ]
    for position, element in enumerate(index.tolist()):
        column, row = divmod(element, rows)
        if max(row, column) < MAX_SIDE:
            holders[row][column].append((position % threads, position // threads))
    text = (
        f"{plural(threads, 'thread')} with {plural(values, 'value')} each, over a {rows} "
        f"x {columns} tile. `T3V1` is value 1 of thread 3."
    )
    return Partition(holders, threads, values, text + _limit(max(rows, columns) > MAX_SIDE))


def partition(layout: Layout | SwizzledLayout, rows: int, columns: int, thread: int | None, width: int) -> Lines:
    """A table of who holds each element: the first, if several do."""
    found = partition_of(layout, rows, columns, thread)

    def cell(row: int, column: int) -> tuple[str, str]:
        for owner, value in found.holders[row][column]:
            if thread in (None, owner):
                alternating = SECOND if owner % 2 else ACCENT
                return f"T{owner}V{value}", alternating if thread is None else CHOSEN
        return "·", DIM

    return [
        line((str(layout), STRONG)),
        *paragraph(found.text, width),
        *grid(len(found.holders), list(range(len(found.holders[0]))), cell, width),
    ]
