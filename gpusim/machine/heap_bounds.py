"""Each access to the kernels' heap must lie within one live block."""

import numpy as np

from gpusim.diagnostics import plural
from gpusim.machine import faults
from gpusim.machine.kernel_heap import SLAB_GAP, slab_of
from gpusim.machine.lanes import first_lane, lane_of
from gpusim.machine.memory import Region
from gpusim.machine.observer import Step
from gpusim.numerics.formats import Array


def check_blocks(step: Step, kind: str, region: Region, offset: Array, size: int, lanes: Array) -> None:
    """Does nothing unless `region` is a slab. Lanes that are far from it may be using another, and are left alone."""
    if (slab := slab_of(region)) is None:
        return
    is_near = (offset > -SLAB_GAP // 2) & (offset < slab.shape[0] + SLAB_GAP // 2)
    is_near = is_near | (offset == lane_of(offset, *first_lane(lanes)))
    block = slab.block_near(offset)
    within = offset - slab.starts[block]
    is_inside = (within >= 0) & (within <= slab.sizes[block] - size)
    wrong = lanes & is_near & ~(is_inside & slab.is_live[block])
    if not wrong.any():
        return
    number, byte, was_inside = (int(lane_of(np.asarray(x), *first_lane(wrong))) for x in (block, within, is_inside))
    access = f"{faults.VERBS[kind]} {plural(size, 'byte')} at byte {byte:,} of {slab.name}"
    if was_inside:
        help = "free it only when every thread is done with it; a barrier can make sure of that"
        note = f"it was freed at {slab.freed_at[number]}"
        raise faults.fault(step, "use-after-free", wrong, f"{access}, which has been freed", help, note)
    help = "guard the access; and `malloc` takes bytes, so check its argument for a missing `sizeof`"
    raise faults.fault(step, "out-of-bounds", wrong, f"{access}, which has only {slab.sizes[number]:,}", help)
