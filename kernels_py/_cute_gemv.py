"""What the CuTe GEMVs share: cutting a matrix into one thread's share, and loading that share into registers.

A matrix is cut in three steps, and each leaves a tensor with other axes:

    the whole matrix      (row, column)
    `block_tiles`         (row in tile, column in tile, k_tile)
    a partition           (value, repeat down, repeat across, k_tile)
    `without_repeats`     (value, k_tile)

`k_tile` counts the tiles along K, and `value` the elements that one thread takes from one tile.
"""

from typing import Any

from gpusim import cuda
from gpusim.layout import CopyAtom, Tensor, copy_if, elem_less, local_tile, make_fragment_like

EVERY_K_TILE = None  # In a coordinate, None keeps a whole axis.
REPEAT_DOWN = REPEAT_ACROSS = 0  # the first repeat, which here is the only one


@cuda.jit(device=True)
def block_tiles(whole: Tensor, tile: tuple[int, int], block: int) -> Tensor:
    """One block's row of tiles: (row in tile, column in tile, k_tile)."""
    return local_tile(whole, tile, (block, EVERY_K_TILE))


@cuda.jit(device=True)
def without_repeats(share: Tensor) -> Any:
    """From (value, repeat down, repeat across, k_tile) to (value, k_tile).

    A partition repeats its pattern of threads until the tile is covered. Our tiles are exactly one pattern large.
    """
    return share[:, REPEAT_DOWN, REPEAT_ACROSS, :]


@cuda.jit(device=True)
def load(source: Tensor, coords: Tensor, shape: tuple[int, int], atom: CopyAtom | None = None) -> Tensor:
    """Copy `source` into registers. `coords` has each element's (row, column); those outside `shape` read as 0."""
    fragment = make_fragment_like(source)  # starts as zeros, which add nothing to a sum
    copy_if([elem_less(coord, shape) for coord in coords], source, fragment, atom)
    return fragment
