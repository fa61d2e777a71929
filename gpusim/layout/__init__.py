"""CuTe's layouts, tensors and partitions: on the host, on arrays of lanes, and inside kernels. See docs/layouts.md."""

from gpusim.layout.algebra import (
    blocked_product,
    coalesce,
    complement,
    composition,
    left_inverse,
    logical_divide,
    logical_product,
    raked_product,
    right_inverse,
    tiled_divide,
    zipped_divide,
    zipped_product,
)
from gpusim.layout.core import Layout, Swizzle, SwizzledLayout, make_layout
from gpusim.layout.fragments import MmaAtom, mma_atom
from gpusim.layout.notation import parse_layout
from gpusim.layout.tensor import (
    Tensor,
    elem_less,
    local_partition,
    local_tile,
    make_fragment_like,
    make_identity_tensor,
    make_tensor,
    recast,
)
from gpusim.layout.tiled import CopyAtom, TiledCopy, TiledMma, copy, copy_if, make_tiled_copy
from gpusim.layout.tuples import LayoutError

__all__ = [
    "CopyAtom",
    "Layout",
    "LayoutError",
    "MmaAtom",
    "Swizzle",
    "SwizzledLayout",
    "Tensor",
    "TiledCopy",
    "TiledMma",
    "blocked_product",
    "coalesce",
    "complement",
    "composition",
    "copy",
    "copy_if",
    "elem_less",
    "left_inverse",
    "local_partition",
    "local_tile",
    "logical_divide",
    "logical_product",
    "make_fragment_like",
    "make_identity_tensor",
    "make_layout",
    "make_tensor",
    "make_tiled_copy",
    "mma_atom",
    "parse_layout",
    "raked_product",
    "recast",
    "right_inverse",
    "tiled_divide",
    "zipped_divide",
    "zipped_product",
]
