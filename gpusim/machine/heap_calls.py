"""`malloc` and `free` in a kernel. The compiler turns `new` and `delete` into these."""

import numpy as np

from gpusim.machine import addressing, faults
from gpusim.machine.call_arguments import argument, give_result, of_active_lanes, to_active_lanes
from gpusim.machine.kernel_heap import ALIGNMENT, Slab, slab_of
from gpusim.machine.lanes import first_lane, lane_of
from gpusim.machine.memory import Access, Region
from gpusim.machine.observer import Step
from gpusim.numerics.formats import Array

_WATCHED_BYTES = 256
"""To the race check, freeing a block is writing its first bytes, up to this many."""
_MOST_ALIGNMENT = 2**20


def allocate(step: Step, sizes: Array, alignment: int = ALIGNMENT) -> Array:
    """For each lane a new block's address, or 0 if the heap has no room."""
    memory = step.batch.run.memory
    slab, addresses = memory.heap.allocate(of_active_lanes(step, sizes), alignment, step.op.instruction.place)
    if slab:
        memory.add(slab)
    return to_active_lanes(step, addresses)


def malloc(step: Step) -> None:
    give_result(step, allocate(step, argument(step, 0, 8)))


def aligned_malloc(step: Step) -> None:
    """aligned_malloc(size, alignment)"""
    sizes, alignments = argument(step, 0, 8), argument(step, 1, 8)
    is_wrong = (alignments < 1) | (alignments > _MOST_ALIGNMENT) | (alignments & (alignments - 1) != 0)
    message, help = "asks for an alignment that is no power of two, or over 1 MiB", "give one such as 256"
    faults.undefined_behaviour(step, step.mask & is_wrong, message, help)
    strictest = int(of_active_lanes(step, np.where(is_wrong, 0, alignments)).max())
    give_result(step, allocate(step, np.where(is_wrong, -1, sizes), max(strictest, ALIGNMENT)))


def free(step: Step) -> None:
    release(step, argument(step, 0, 8))


def release(step: Step, pointers: Array) -> None:
    """A null pointer is ignored. Any other must be the start of a live block."""
    pointers = np.broadcast_to(pointers, step.batch.shape)
    left = step.mask & (pointers != 0)
    while left.any():
        first = int(lane_of(pointers, *first_lane(left)))
        region, origin = addressing.find(step, "generic", first)
        if region is None or (slab := slab_of(region)) is None or not 0 <= first - origin < slab.shape[0]:
            what = (
                f"a pointer into `{region.name}`" if region and not slab_of(region) else f"address {first % 2**64:#x}"
            )
            help = "a kernel frees only what a kernel allocated; what `cudaMalloc` gave goes to the host's `cudaFree`"
            raise faults.fault(step, "invalid-free", left & (pointers == first), f"frees {what}", help)
        lanes = left & (pointers >= origin) & (pointers < origin + slab.shape[0])
        _free_in(step, region, slab, np.where(lanes, pointers - origin, 0), lanes)
        left = left & ~lanes


def _free_in(step: Step, region: Region, slab: Slab, offset: Array, lanes: Array) -> None:
    block = slab.block_near(offset)
    if (wrong := lanes & (offset != slab.starts[block])).any():
        message = f"frees `{slab.element(int(offset[first_lane(wrong)]))}`, which is not the block's start"
        help = "free the very pointer that was allocated, and match `new[]` with `delete[]`"
        raise faults.fault(step, "invalid-free", wrong, message, help)
    blocks, first_to_free = np.unique(block[lanes], return_index=True)
    is_first = np.zeros(lanes.shape, bool)
    is_first.flat[np.flatnonzero(lanes)[first_to_free]] = True
    place = step.op.instruction.place
    if (wrong := lanes & ~(is_first & slab.is_live[block])).any():
        note = f"it was freed at {slab.freed_at[block[first_lane(wrong)]] or place}"
        help = "let one thread free each block, once"
        raise faults.fault(step, "repeated-free", wrong, f"frees {slab.name} a second time", help, note)
    sizes = slab.sizes[block]
    for start in range(0, min(int(sizes[lanes].max()), _WATCHED_BYTES) if region.nbytes else 0, ALIGNMENT):
        reaching = lanes & (start < sizes)
        store = Access("store", region, np.where(reaching, offset + start, 0), ALIGNMENT, reaching)
        store.values = ~store.read(np.dtype(np.uint32))  # Unlike any that a thread has stored there.
        step.accesses.append(store)
    step.batch.run.memory.heap.free(region, blocks, place)
