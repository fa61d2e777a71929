"""Special registers: how a thread learns who it is."""

import re

import numpy as np

from gpusim.gpus import WARP_SIZE
from gpusim.machine.lanes import Geometry, coordinate
from gpusim.numerics.formats import Array

CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")
UNPREDICTABLE = (*CLOCKS, "%smid", "%warpid")
"""A GPU's values for these depend on its timing."""
_KNOWN = re.compile(
    r"%(n?(tid|ctaid|clusterid)\.[xyz]|cluster_n?ctaid\.[xyz]|laneid|lanemask_(eq|lt|le|gt|ge)|n?(warpid|smid)|(dynamic|total)_smem_size"
    r"|is_explicit_cluster|cluster_n?ctarank|envreg[12])"
)


def is_special(name: str) -> bool:
    return _KNOWN.fullmatch(name) is not None


def special_register(name: str, geometry: Geometry, blocks: Array, machine_facts: dict[str, int]) -> Array:
    """`blocks` is (blocks, 1): their linear indices."""
    family, _, axis = name[1:].partition(".")
    value: Array | int
    if axis:
        value = _along(family, "xyz".index(axis), geometry, blocks)
    elif family.startswith("lanemask"):
        own = 1 << geometry.lane_ids
        value = {"eq": own, "lt": own - 1, "le": 2 * own - 1, "gt": -2 * own, "ge": -own}[family[-2:]]
    elif family == "laneid":
        value = geometry.lane_ids
    elif family == "warpid":
        value = geometry.thread_ids // WARP_SIZE
    elif family == "cluster_ctarank":
        value = blocks % geometry.cluster_blocks if geometry.cluster_blocks > 1 else 0
    elif family == "cluster_nctarank":
        value = geometry.cluster_blocks
    elif family == "is_explicit_cluster":
        value = geometry.cluster is not None
    elif family == "smid":
        value = blocks % machine_facts["nsmid"]
    else:
        value = machine_facts[family]
    return np.array(value, ndmin=2).astype(np.uint32)


def _along(family: str, axis: int, geometry: Geometry, blocks: Array) -> Array | int:
    """An index such as `ctaid`; or with an `n` in its name, such as `nctaid`, how many there are."""
    name = family.replace("nc", "c").replace("nt", "t")
    index, shape = {
        "tid": (geometry.thread_ids, geometry.block),
        "ctaid": (blocks, geometry.grid),
        "clusterid": (blocks // geometry.cluster_blocks, geometry.cluster_grid),
        "cluster_ctaid": (blocks % geometry.cluster_blocks, geometry.cluster_shape),
    }[name]
    if name != family:
        return shape[axis]
    if shape[axis] == 1:
        return 0
    return geometry.block_index(blocks, axis) if name == "ctaid" else coordinate(index, shape, axis)
