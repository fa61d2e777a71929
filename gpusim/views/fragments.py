"""MMA pictures: who owns each element, and the values in a real run."""

from __future__ import annotations

from collections.abc import Callable
from itertools import groupby

import numpy as np

from gpusim.analysis.recording import RecordedStep
from gpusim.analysis.timeline import Timeline
from gpusim.diagnostics import numbered, plural
from gpusim.gpus import WARP_SIZE
from gpusim.layout.fragments import MmaAtom
from gpusim.machine.instructions import matrix
from gpusim.machine.instructions.mma_operands import matrix_of
from gpusim.machine.lanes import pack
from gpusim.numerics.formats import FORMATS, Array
from gpusim.ptx.types import size_of
from gpusim.views.text import (
    ACCENT,
    CHOSEN,
    DIM,
    SECOND,
    STRONG,
    Lines,
    line,
    paragraph,
)

_REPEAT = 8
"""The columns after which the lanes of a wide accumulator repeat."""


def _upright(name: str, by_column: Array) -> Array:
    """As a textbook writes it: A is M x K, B is K x N, and C and D are M x N."""
    return by_column if name == "b" else by_column.T


def owners(atom: MmaAtom, name: str) -> tuple[Array, Array]:
    """For each element, its lane, and which of that lane's values it is."""
    name = name.replace("d", "c")
    lanes, values = np.divmod(_upright(name, atom.owners(name)), atom.elements(name).shape[1])
    return lanes, values


def is_in_memory(atom: MmaAtom, name: str) -> bool:
    """Whether every thread sees the whole matrix, as `wgmma` sees its B in shared memory."""
    return bool(getattr(atom, name)[0].cosize == 1)


def element_bytes(type: str) -> int:
    return FORMATS[type].dtype.itemsize if type in FORMATS else size_of(type)


def instruction_name(atom: MmaAtom) -> str:
    return f"{'wgmma' if is_in_memory(atom, 'b') else 'mma.sync'} {atom.name}"


def _ownership(atom: MmaAtom, name: str, per_register: int, picked: Array | None) -> Lines:
    lanes, values = owners(atom, name)
    (height, width), label = lanes.shape, name.upper().replace("C", "C and D")
    if is_in_memory(atom, name):
        return [line((f"{label}: {height} x {width}", STRONG), ("   in shared memory, and in no register", DIM))]
    packing = f"{per_register} elements to a register" if per_register > 1 else "1 element to a register"
    rows = [
        line(
            (f"{label}: {height} x {width}", STRONG),
            (f"   {plural(int(values.max()) + 1, 'element')} in each lane, {packing}", DIM),
        )
    ]
    columns, digits = range(width), len(str(atom.threads - 1))
    if name == "c" and width > _REPEAT:
        first = 0 if picked is None else int(picked.any(axis=0).argmax()) // _REPEAT * _REPEAT
        columns = range(first, first + _REPEAT)
        rows.append(line((f"Every {_REPEAT} columns have the same lanes as these, in other registers.", DIM)))
    for row in range(height):
        registers = list(zip(lanes[row], values[row] // per_register))
        cells = [list(run) for _, run in groupby(columns, registers.__getitem__)]
        if not row:
            headings = (f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in cells)
            rows.append(line(("     " + "".join(f"{heading:^{6 + digits}}" for heading in headings), DIM)))
        text = line((f"{row:>3}  ", DIM))
        for run in cells:
            lane, register = lanes[row, run[0]], values[row, run[0]] // per_register
            cell = f"T{lane:<{digits}} {name}{register}"
            if picked is None:
                text.append(f" {cell} ", (ACCENT, SECOND)[register % 2])
            else:
                text.append(*((f"[{cell}]", CHOSEN) if picked[row, run].any() else ("   ·".ljust(6 + digits), DIM)))
        rows.append(text)
    return rows


def ownership(atom: MmaAtom, inputs: str, sums: str, lane: int | None, element: tuple[int, int] | None) -> Lines:
    """Everyone's elements; or one lane's; or those that feed one output."""
    picked: dict[str, Array] = {}
    team = "warp" if atom.threads == WARP_SIZE else "warpgroup"
    text = (
        f"No lane has a whole matrix: the {team}'s {atom.threads} lanes hold them jointly. "
        "`T5 a1` is register 1 of A in lane 5."
    )
    if lane is not None:
        picked = {name: owners(atom, name)[0] == lane for name in "abc"}
        elsewhere = "" if is_in_memory(atom, "b") else ", which other lanes hold"
        text = f"Lane {lane} holds only these. Its results need a whole row of A and column of B{elsewhere}."
    elif element is not None:
        row, column = element
        picked = {name: np.zeros(owners(atom, name)[0].shape, bool) for name in "abc"}
        picked["a"][row], picked["b"][:, column], picked["c"][row, column] = True, True, True
        a, b, c = (numbered("lane", set(owners(atom, name)[0][picked[name]].tolist())) for name in "abc")
        b = "shared memory" if is_in_memory(atom, "b") else b
        text = f"D[{row}, {column}] is row {row} of A, from {a}, times column {column} of B, from {b}. It lands in {c}."
    title = f"{instruction_name(atom)}: D = A B + C, by one {team} in one instruction"
    rows = [line((title, STRONG)), *paragraph(text, 80)]
    for name in "abc":
        rows += [line(), *_ownership(atom, name, 4 // element_bytes(sums if name == "c" else inputs), picked.get(name))]
    return rows


def values_of(timeline: Timeline, event: RecordedStep, name: str) -> Array:
    form = event.op.form
    if name != "d":
        return _upright(name, matrix_of(event, timeline.recording.job.geometry, name)[:, :, 0, timeline.warp])
    by_lane = timeline.lanes(pack(event.outputs, matrix.element_dtype(form, name)))
    return np.asarray(by_lane[owners(matrix.atom_of(form), name)])


def values(
    timeline: Timeline, event: RecordedStep, name: str, lane: int, width: int, show: Callable[..., str]
) -> Lines:
    """One matrix of an MMA that ran. An element's lane is the sum of the numbers after its row and its column."""
    lanes, numbers = owners(matrix.atom_of(event.op.form), name)[0], values_of(timeline, event, name)
    used = timeline.recording.mma_used.get(event.time) if name == "d" else None
    texts = [[show(value, "f32", 6) for value in row] for row in numbers]
    size = max(len(text) for row in texts for text in row) + 2
    across = 1 << max((width - 8) // size, 1).bit_length() - 1
    note = "; (…) never reaches memory" if used is not None and not used[timeline.warp].all() else ""
    rows = [
        line(
            (f"{name.upper()}, {len(texts)} x {len(texts[0])}", STRONG),
            (f"   owner = the row's lane + the column's offset{note}", DIM),
        )
    ]
    for first in range(0, len(texts[0]), across):
        columns = range(first, min(first + across, len(texts[0])))
        rows.append(line((" " * 7 + "".join(f"{f'{c} +{lanes[0, c] - lanes[0, 0]} ':>{size}}" for c in columns), DIM)))
        for row, cells in enumerate(texts):
            text = line((f"{row:>2} T{lanes[row, 0]:<3}", DIM))
            for column in columns:
                wasted = used is not None and not used[timeline.warp, row, column]
                cell = f"({cells[column]})" if wasted else f"{cells[column]} "
                text.append(" " * (size - len(cell))).append(
                    cell, (DIM if wasted else "") + f" {CHOSEN}" * bool(lanes[row, column] == lane)
                )
            rows.append(text)
    return rows
