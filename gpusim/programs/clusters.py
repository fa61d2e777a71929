"""What a program says about a kernel's clusters, and how many of those a GPU holds."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from gpusim.diagnostics import InputError
from gpusim.machine.address_map import MAX_CLUSTER_BLOCKS
from gpusim.machine.lanes import Geometry
from gpusim.machine.limits import check_cluster, with_required_cluster
from gpusim.machine.program import Program

PORTABLE_BLOCKS = 8
_MOST_BLOCKS_PER_SM = 8
_SMS_BY_GROUP = (18, 18, 16, 16, 16, 16, 16, 8, 2, 2, 2, 2)
"""A cluster lies within one group of SMs. These reproduce one H100's answers; which SMs are spare varies by chip."""


@dataclass
class ClusterSettings:
    """As set by `cudaFuncSetAttribute`."""

    shape: list[int] = field(default_factory=lambda: [0, 0, 0])
    may_be_large: int = 0
    policy: int = 0

    def most_blocks(self) -> int:
        return MAX_CLUSTER_BLOCKS if self.may_be_large else PORTABLE_BLOCKS

    def applied(self, program: Program, geometry: Geometry) -> Geometry:
        """The launch's shape, with the cluster that the kernel needs. Raises InputError if a GPU would refuse it."""
        x, y, z = self.shape
        if any(self.shape) and geometry.cluster not in (None, (x, y, z)):
            raise InputError(f"its attributes ask for clusters of {(x, y, z)}; launch it with those")
        geometry = with_required_cluster(program, replace(geometry, cluster=(x, y, z)) if any(self.shape) else geometry)
        check_cluster(program, geometry)
        if geometry.cluster_blocks > self.most_blocks():
            raise InputError(
                f"its clusters have {geometry.cluster_blocks} blocks; for more than {PORTABLE_BLOCKS}, "
                "opt in with `cudaFuncSetAttribute` and `cudaFuncAttributeNonPortableClusterSizeAllowed`"
            )
        return geometry


def resident_clusters(blocks_per_sm: int, size: int) -> int:
    per_sm = min(blocks_per_sm, _MOST_BLOCKS_PER_SM)
    return sum(sms * per_sm // size for sms in _SMS_BY_GROUP if sms >= size)
