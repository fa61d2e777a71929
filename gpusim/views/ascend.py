"""Ascend's fractal layouts, and its GEMV mode beside padding."""

from gpusim.ascend import Gemv, fractal_layout
from gpusim.ascend.fractals import FRACTAL, SIDE
from gpusim.views.text import ACCENT, CHANGED, DIM, STRONG, Lines, line, paragraph, side_by_side, table

_USES = {"NZ": "L1 and L0C", "ZZ": "A in L0A", "ZN": "B in L0B"}


def _fractal_picture(name: str) -> Lines:
    layout, rows = fractal_layout(name, 2 * SIDE, 2 * SIDE), [line((name, STRONG), (f": {_USES[name]}", DIM))]
    for top in (0, SIDE):
        rows.append(line((("├{0}┼{0}┤" if top else "┌{0}┬{0}┐").format("─" * 11), DIM)))
        for row in (top, top + 1):
            cells = [
                line((f"{layout(row, left):>4}", STRONG if row == top else ""), f"{layout(row, left + 1):>4} … ")
                for left in (0, SIDE)
            ]
            rows.append(line(("│", DIM), cells[0], ("│", DIM), cells[1], ("│", DIM)))
        arrow = "→ by rows" if layout(0, 1) == 1 else "↓ by cols"
        rows.append(line(*[("│", DIM), (f" {arrow} ", ACCENT)] * 2, ("│", DIM)))
    return [*rows, line(("└{0}┴{0}┘".format("─" * 11), DIM))]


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


def comparison(k: int, n: int, gemv: Gemv, padded: Gemv, nvidia: str) -> Lines:
    def fill(result: Gemv) -> Lines:
        count = result.fractals("L0A")
        rows = -(-min(k, FRACTAL) // SIDE) if result is gemv else 1
        marks = [
            line(("██", CHANGED) if rows >= 4 * (level + 1) else ("▔▔", CHANGED) if rows > 4 * level else ("··", DIM))
            for level in range(4)
        ]
        return [line(" ").join([mark] * min(count, 16)).append(" …" * (count > 16)) for mark in marks]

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
        *side_by_side(
            [line(("A in L0A: GEMV mode", DIM)), *fill(gemv)],
            [line(("padded: 1 row of each fractal is used", DIM)), *fill(padded)],
        )[: 5 if gemv.fractals("L0A") < 9 else 0],
        line(),
        *table(rows),
        line(),
        *paragraph(text, 80),
    ]
