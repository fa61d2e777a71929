"""Who wrote each output, level by level: blocks, a block's warps, and a warp's lanes.

`owners` has the output's shape. Each element is `block * geometry.width + thread` of its writer, or negative if none.
"""

import numpy as np
from rich.text import Text

from gpusim.diagnostics import InputError, plural, ranges
from gpusim.gpus import WARP_SIZE
from gpusim.machine.lanes import Geometry
from gpusim.numerics.formats import Array
from gpusim.views.text import ACCENT, CHOSEN, DIM, STRONG, Lines, line, paragraph

_MOST_ROWS = 16


def _cropped(owners: Array, inside: Array) -> tuple[Array, str]:
    """The bounding box of the mask `inside`, with -1 outside the mask; and that box as a slice, in text."""
    positions = np.argwhere(inside)
    top, left = positions.min(axis=0)
    bottom, right = positions.max(axis=0) + 1
    return np.where(inside, owners, -1)[top:bottom, left:right], f"[{top}:{bottom}, {left}:{right}]"


def _edges(labels: Array, axis: int) -> list[int]:
    """Where each run of equal rows (axis 0) or columns (axis 1) starts, and where the last one ends."""
    differs_from_next = np.diff(labels, axis=axis).any(axis=1 - axis)
    return [0, *(np.flatnonzero(differs_from_next) + 1).tolist(), labels.shape[axis]]


def _merged(labels: Array) -> tuple[Array, str]:
    """One cell for each run of equal rows and of equal columns; and the size of the first cell, in text."""
    rows, columns = _edges(labels, 0), _edges(labels, 1)
    return labels[np.ix_(rows[:-1], columns[:-1])], f"{rows[1]} x {columns[1]}"


def _cell(label: int, chosen: int, size: int) -> tuple[str, str]:
    """A label's text, centred in `size` characters, and its style."""
    text = "·" if label < 0 else str(label)
    if label == chosen:
        if label >= 0 and len(text) + 2 <= size:
            text = f"[{text}]"
        return f"{text:^{size}}", CHOSEN
    return f"{text:^{size}}", DIM if label < 0 else ACCENT


def _number_grid(cells: Array, chosen: int, size: int, width: int) -> Lines:
    """As many of the cells as fit, in `size` characters each."""
    across = (width - 2) // size
    rows = []
    for labels in cells[:_MOST_ROWS].tolist():
        row = line(*(_cell(label, chosen, size) for label in labels[:across]))
        if len(labels) > across:
            row.append("…", DIM)
        rows.append(row)
    if len(cells) > _MOST_ROWS:
        rows.append(line(("⋮", DIM)))
    return rows


def boxes(labels: Array, chosen: int, width: int, height: int = 8) -> Lines:
    """Tiles as boxes that fill a square, if they are few; otherwise as a plain grid of numbers."""
    cells, _ = _merged(labels)
    digits = len(str(cells.max()))
    if len(cells) > height or cells.shape[1] * (digits + 1) >= width:
        return _number_grid(cells, chosen, digits + 2, width)
    box_width = (width - 1) // cells.shape[1] - 1
    box_height = max(height // len(cells) - 1, 1)

    def border(left: str, joint: str, right: str) -> Text:
        return line((left + joint.join(["─" * box_width] * cells.shape[1]) + right, DIM))

    rows = []
    for index, row in enumerate(cells.tolist()):
        rows.append(border("├", "┼", "┤") if index else border("┌", "┬", "┐"))
        for level in range(box_height):
            inside = (line(_cell(n, chosen, box_width) if level == box_height // 2 else " " * box_width) for n in row)
            rows.append(line(("│", DIM), line(("│", DIM)).join(inside), ("│", DIM)))
    return [*rows, border("└", "┴", "┘")]


def _as_matrix(owners: Array) -> Array:
    return owners.reshape(-1, owners.shape[-1]) if owners.ndim else owners.reshape(1, 1)


def warp_tiles(owners: Array, geometry: Geometry, block: int, warp: int, width: int) -> tuple[Lines, str]:
    """A picture of one block's warps, and the size of a warp's tile in text."""
    owners = _as_matrix(owners)
    if not (inside := (owners >= 0) & (owners // geometry.width == block)).any():
        raise InputError(f"block {block} writes none of this array; choose another with --at-block")
    warps, _ = _cropped(owners % geometry.width // WARP_SIZE, inside)
    return boxes(warps, warp, width), _merged(warps)[1]


def levels(name: str, owners: Array, geometry: Geometry, block: int, thread: int, width: int) -> Lines:
    """Three pictures that zoom in on one thread: its block in the array, its warp in the block, and its lane."""
    owners = _as_matrix(owners)
    warp = thread // WARP_SIZE
    global_thread = block * geometry.width + thread
    if not (mine := owners == global_thread).any() or not 0 <= thread < geometry.threads:
        writers = ranges((owners[(owners >= 0) & (owners // geometry.width == block)] % geometry.width).tolist())
        raise InputError(
            f"thread {thread} of block {block} writes none of `{name}`; those that do are: {writers or 'none'}"
        )
    blocks = np.where(owners >= 0, owners // geometry.width, -1)
    warps, warp_size = warp_tiles(owners, geometry, block, warp, 41)
    lanes, where = _cropped(owners % WARP_SIZE, owners // WARP_SIZE == global_thread // WARP_SIZE)
    rows, columns = (ranges(axis.tolist()) for axis in np.nonzero(mine))
    return [
        line(
            ("Block tiles", STRONG),
            f": {name} is {len(owners)} x {owners.shape[1]}, and each block writes {_merged(blocks)[1]}",
        ),
        *boxes(blocks, block, 41 if blocks.max() < 64 else width, 4 if blocks.max() < 4 else 8),
        line(),
        line(("Warp tiles", STRONG), f": in block {block}, each warp writes {warp_size}"),
        *warps,
        line(),
        line(
            ("Thread tiles", STRONG),
            f": warp {warp} has {name}{where}; each cell is a lane's {_merged(lanes)[1]} piece",
        ),
        *boxes(lanes, thread % WARP_SIZE, width, 0),
        line(),
        *paragraph(
            f"Thread {thread} owns {plural(int(mine.sum()), 'output')}, in rows {rows} and columns {columns}.", width
        ),
    ]
