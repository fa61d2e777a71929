"""Who wrote each output, level by level: blocks, a block's warps, and a warp's lanes."""

from itertools import pairwise

import numpy as np

from gpusim.diagnostics import InputError, plural, ranges
from gpusim.gpus import WARP_SIZE
from gpusim.machine.lanes import Geometry
from gpusim.numerics.formats import Array
from gpusim.views.text import ACCENT, CHOSEN, DIM, STRONG, Lines, line, paragraph

_MOST_ROWS = 16


def _cropped(owners: Array, inside: Array) -> tuple[Array, str]:
    """The smallest box that holds all of `inside`, with -1 for the rest; and where it lies."""
    (top, left), (bottom, right) = (pick(np.argwhere(inside), axis=0) for pick in (np.min, np.max))
    return np.where(inside, owners, -1)[top : bottom + 1, left : right + 1], f"[{top}:{bottom + 1}, {left}:{right + 1}]"


def _merged(labels: Array) -> tuple[Array, str]:
    """One cell for each run of equal rows and of equal columns; and the size of the first cell."""
    rows, columns = (
        [0, *(np.flatnonzero(np.diff(labels, axis=axis).any(axis=1 - axis)) + 1), labels.shape[axis]] for axis in (0, 1)
    )
    height, width = (next(b - a for a, b in pairwise(edges)) for edges in (rows, columns))
    return labels[np.ix_(rows[:-1], columns[:-1])], f"{height} x {width}"


def _cell(label: int, chosen: int, size: int) -> tuple[str, str]:
    text = "·" if label < 0 else f"[{label}]" if label == chosen and size >= len(str(label)) + 2 else str(label)
    return f"{text:^{size}}", CHOSEN if label == chosen else ACCENT if label >= 0 else DIM


def boxes(labels: Array, chosen: int, width: int, height: int = 8) -> Lines:
    """Tiles as boxes that fill a square, if they are few; otherwise as a plain grid of numbers."""
    cells, _ = _merged(labels)
    digits = len(str(cells.max()))
    if len(cells) > height or cells.shape[1] * (digits + 1) >= width:
        across = (width - 2) // (digits + 2)
        rows = [
            line(*(_cell(n, chosen, digits + 2) for n in row[:across]), ("…" * (len(row) > across), DIM))
            for row in cells[:_MOST_ROWS].tolist()
        ]
        return rows + [line(("⋮", DIM))] * (len(cells) > _MOST_ROWS)
    size, tall = (width - 1) // cells.shape[1] - 1, max(height // len(cells) - 1, 1)
    edges = [line((a + b.join(["─" * size] * cells.shape[1]) + c, DIM)) for a, b, c in ("┌┬┐", "├┼┤", "└┴┘")]
    rows = []
    for index, row in enumerate(cells.tolist()):
        rows.append(edges[index > 0])
        for level in range(tall):
            inside = (line(_cell(n, chosen, size) if level == tall // 2 else " " * size) for n in row)
            rows.append(line(("│", DIM), line(("│", DIM)).join(inside), ("│", DIM)))
    return [*rows, edges[2]]


def _as_matrix(owners: Array) -> Array:
    return owners.reshape(-1, owners.shape[-1]) if owners.ndim else owners.reshape(1, 1)


def warp_tiles(owners: Array, geometry: Geometry, block: int, warp: int, width: int) -> tuple[Lines, str]:
    owners = _as_matrix(owners)
    if not (inside := (owners >= 0) & (owners // geometry.width == block)).any():
        raise InputError(f"block {block} writes none of this array; choose another with --at-block")
    warps, _ = _cropped(owners % geometry.width // WARP_SIZE, inside)
    return boxes(warps, warp, width), _merged(warps)[1]


def levels(name: str, owners: Array, geometry: Geometry, block: int, thread: int, width: int) -> Lines:
    owners, warp = _as_matrix(owners), thread // WARP_SIZE
    me = block * geometry.width + thread
    if not (mine := owners == me).any() or not 0 <= thread < geometry.threads:
        writers = ranges((owners[(owners >= 0) & (owners // geometry.width == block)] % geometry.width).tolist())
        raise InputError(
            f"thread {thread} of block {block} writes none of `{name}`; those that do are: {writers or 'none'}"
        )
    blocks = np.where(owners >= 0, owners // geometry.width, -1)
    warps, warp_size = warp_tiles(owners, geometry, block, warp, 41)
    lanes, where = _cropped(owners % WARP_SIZE, owners // WARP_SIZE == me // WARP_SIZE)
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
