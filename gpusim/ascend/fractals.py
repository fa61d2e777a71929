"""Ascend's matrix layouts. A *fractal* is the block that the Cube unit works on, stored in one piece.

Here it is 16 x 16 elements: 512 bytes of f16, or 1,024 of f32 in L0C.

In a name, the first letter is the order of the fractals and the second the order inside one: Z by rows, N by columns.
ND is an ordinary row-major matrix, with no fractals.
"""

from gpusim.diagnostics import InputError
from gpusim.layout.core import Layout

SIDE = 16
FRACTAL = SIDE * SIDE
NAMES = ("ND", "NZ", "ZZ", "ZN")


def fractals(extent: int) -> int:
    """How many fractals it takes to cover this many rows, or columns."""
    return (extent + SIDE - 1) // SIDE


def fractal_layout(name: str, rows: int, columns: int) -> Layout:
    """From (row, column) to an element's offset. All but ND pad the matrix to whole fractals."""
    if name not in NAMES:
        raise InputError(f"there is no layout {name!r}; choose one of {', '.join(NAMES)}")
    if name == "ND":
        return Layout.row_major((rows, columns))
    down, across = fractals(rows), fractals(columns)
    fractal_order, element_order = name[0], name[1]
    # The strides from a fractal to the next one down and across, and from an element to the next inside a fractal.
    fractal_down, fractal_across = (across * FRACTAL, FRACTAL) if fractal_order == "Z" else (FRACTAL, down * FRACTAL)
    element_down, element_across = (SIDE, 1) if element_order == "Z" else (1, SIDE)
    shape = ((SIDE, down), (SIDE, across))  # ((row in fractal, fractal row), (column in fractal, fractal column))
    return Layout(shape, ((element_down, fractal_down), (element_across, fractal_across)))
