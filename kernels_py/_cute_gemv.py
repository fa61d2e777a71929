"""What the CuTe GEMVs share: a block's tiles of A and x, and a predicated load into registers."""

from typing import Any

from gpusim import cuda
from gpusim.layout import Layout, copy_if, elem_less, local_tile, make_fragment_like, make_identity_tensor, make_tensor


@cuda.jit(device=True)
def block_tiles(array: cuda.Array, layout: Layout, tile: tuple[int, int], block: int) -> Any:
    """One row of tiles, (rows, columns, k), and the same of an identity tensor, which says where each element is."""
    tiles = local_tile(make_tensor(array, layout), tile, (block, None))
    return tiles, local_tile(make_identity_tensor(layout.shape), tile, (block, None))


@cuda.jit(device=True)
def load(source: Any, coordinates: Any, shape: tuple[int, int], atom: Any = None) -> Any:
    """A thread's share of a tile, in registers. What lies outside `shape` reads as 0."""
    fragment = make_fragment_like(source)
    copy_if([elem_less(coordinate, shape) for coordinate in coordinates], source, fragment, atom)
    return fragment
