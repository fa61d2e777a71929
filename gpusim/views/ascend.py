"""Ascend's fractal layouts, and its GEMV mode beside padding."""

import math

from gpusim.ascend import Gemv, fractal_layout
from gpusim.ascend.fractals import FRACTAL, SIDE
from gpusim.views.text import ACCENT, CHANGED, DIM, STRONG, Lines, line, paragraph, side_by_side, table

_MOST_DRAWN_FRACTALS = 16
_USES = {"NZ": "L1 and L0C", "ZZ": "A in L0A", "ZN": "B in L0B"}


def _fractal_picture(name: str) -> Lines:
    """A matrix of 2 x 2 fractals, with the offsets of the top left 2 x 2 elements of each."""
    layout = fractal_layout(name, 2 * SIDE, 2 * SIDE)
    edge = "─" * 11
    bar = ("│", DIM)
    arrow = (" → by rows " if layout(0, 1) == 1 else " ↓ by cols ", ACCENT)
    rows = [line((name, STRONG), (f": {_USES[name]}", DIM))]
    for top, border in ((0, f"┌{edge}┬{edge}┐"), (SIDE, f"├{edge}┼{edge}┤")):
        rows.append(line((border, DIM)))
        for row in (top, top + 1):
            cells = [
                line((f"{layout(row, left):>4}", STRONG if row == top else ""), f"{layout(row, left + 1):>4} … ")
                for left in (0, SIDE)
            ]
            rows.append(line(bar, cells[0], bar, cells[1], bar))
        rows.append(line(bar, arrow, bar, arrow, bar))
    return [*rows, line((f"└{edge}┴{edge}┘", DIM))]


def layouts() -> Lines:
    text = (
        "The Cube unit moves only whole 16 x 16 fractals. Here are the element "
        "offsets of a 32 x 32 matrix. A name gives "
        "the order of the fractals, then the order inside one: Z by rows, "
        "N by columns. Global memory is plain ND, row-major."
    )
    return [
        line(("Fractal layouts", STRONG)),
        *paragraph(text, 80),
        *side_by_side(*map(_fractal_picture, _USES), gap="  "),
    ]


def _filled_fractals(count: int, used_rows: int) -> Lines:
    """`count` fractals side by side, with their used rows filled in. A line of text stands for 4 of the 16 rows."""
    lines = []
    for first_row in range(0, SIDE, 4):
        if used_rows >= first_row + 4:
            mark = ("██", CHANGED)
        elif used_rows > first_row:
            mark = ("▔▔", CHANGED)
        else:
            mark = ("··", DIM)
        row = line(" ").join([line(mark)] * min(count, _MOST_DRAWN_FRACTALS))
        if count > _MOST_DRAWN_FRACTALS:
            row.append(" …")
        lines.append(row)
    return lines


def comparison(k: int, n: int, gemv: Gemv, padded: Gemv, nvidia: str) -> Lines:
    """The same product with and without GEMV mode. `nvidia` is the useful share of an MMA, as text."""
    picture: Lines = []
    if gemv.fractals("L0A") <= 8:  # More would not fit beside the padded ones.
        used_rows = math.ceil(min(k, FRACTAL) / SIDE)
        picture = side_by_side(
            [line(("A in L0A: GEMV mode", DIM)), *_filled_fractals(gemv.fractals("L0A"), used_rows)],
            [line(("padded: 1 row of each fractal is used", DIM)), *_filled_fractals(padded.fractals("L0A"), 1)],
        )
    both = (gemv, padded)
    rows = [
        ["", "GEMV mode", "padded to 16 rows"],
        ["fractals of A into L0A", *(f"{r.fractals('L0A'):,}" for r in both)],
        ["fractals of B into L0B", *(f"{r.fractals('L0B'):,}" for r in both)],
        ["fractals taken in L0C", *(f"{r.fractals('L0C'):,}" for r in both)],
        ["bytes moved for A", *(f"{sum(c.nbytes for c in r.copies if c.operand == 'A'):,}" for r in both)],
        ["bytes moved in all", *(f"{r.bytes_moved:,}" for r in both)],
        ["Mmad instructions", *(f"{r.mmads:,}" for r in both)],
        ["useful share of L0C", *(f"{r.l0c_useful_fraction:.2%}" for r in both)],
    ]
    text = (
        "GEMV mode saves the padding of A. It does not save that of the result: each 16 outputs still take a whole "
        "fractal of L0C, and fill 1 of its 16 rows. An NVIDIA MMA pads the vector "
        f"to 8 columns, and measures {nvidia} useful."
    )
    return [
        line((f"1 x {k} times {k} x {n}, from the counted copies", STRONG)),
        *picture,
        line(),
        *table(rows),
        line(),
        *paragraph(text, 80),
    ]
