"""Special registers: how a thread learns who it is."""

import re

import numpy as np

from gpusim.gpus import WARP_SIZE
from gpusim.machine.lanes import Geometry
from gpusim.numerics.formats import Array

CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")
UNPREDICTABLE = (*CLOCKS, "%smid", "%warpid")
"""A GPU's values for these depend on its timing."""
_KNOWN = re.compile(
    r"%(n?(tid|ctaid)\.[xyz]|laneid|lanemask_(eq|lt|le|gt|ge)|n?(warpid|smid)|(dynamic|total)_smem_size"
    r"|cluster_n?ctarank|envreg[12])"
)


def is_special(name: str) -> bool:
    return _KNOWN.fullmatch(name) is not None


def special_register(name: str, geometry: Geometry, blocks: Array, machine_facts: dict[str, int]) -> Array:
    """`blocks` is (blocks, 1): their linear indices."""
    family, _, axis = name[1:].partition(".")
    value: Array | int
    if axis:
        index, shape = (geometry.thread_ids, geometry.block) if "tid" in family else (blocks, geometry.grid)
        dimension = "xyz".index(axis)
        if family.startswith("n"):
            value = shape[dimension]
        else:
            value = index // int(np.prod(shape[:dimension])) % shape[dimension] if shape[dimension] > 1 else 0
    elif family.startswith("lanemask"):
        own = 1 << geometry.lane_ids
        value = {"eq": own, "lt": own - 1, "le": 2 * own - 1, "gt": -2 * own, "ge": -own}[family[-2:]]
    elif family == "laneid":
        value = geometry.lane_ids
    elif family == "warpid":
        value = geometry.thread_ids // WARP_SIZE
    elif family.startswith("cluster"):  # A launch without clusters has each block in a cluster of its own.
        value = int(family == "cluster_nctarank")
    elif family == "smid":
        value = blocks % machine_facts["nsmid"]
    else:
        value = machine_facts[family]
    return np.array(value, ndmin=2).astype(np.uint32)
