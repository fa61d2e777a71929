"""Ascend's matrix layouts. A fractal is 16 x 16 elements here: 512 bytes of f16, or 1,024 of f32 in L0C.

In a name, the first letter is the order of the fractals and the second the order inside one: Z by rows, N by columns.
"""

from gpusim.diagnostics import InputError
from gpusim.layout.core import Layout

SIDE = 16
FRACTAL = SIDE * SIDE
NAMES = ("ND", "NZ", "ZZ", "ZN")


def fractals(extent: int) -> int:
    return -(-extent // SIDE)


def fractal_layout(name: str, rows: int, columns: int) -> Layout:
    """From (row, column) to an element's offset. All but ND pad the matrix to whole fractals."""
    if name not in NAMES:
        raise InputError(f"there is no layout {name!r}; choose one of {', '.join(NAMES)}")
    if name == "ND":
        return Layout.row_major((rows, columns))
    down, across = fractals(rows), fractals(columns)
    outer = (across * FRACTAL, FRACTAL) if name[0] == "Z" else (FRACTAL, down * FRACTAL)
    inner = (SIDE, 1) if name[1] == "Z" else (1, SIDE)
    return Layout(((SIDE, down), (SIDE, across)), ((inner[0], outer[0]), (inner[1], outer[1])))
