"""From addresses to accesses, with the checks that a GPU's sanitizer would make."""

import numpy as np

from gpusim.machine import faults
from gpusim.machine.address_map import SCRATCH_END, SCRATCH_SHIFT, rank_of, without_window
from gpusim.machine.clusters import Clusters
from gpusim.machine.heap_bounds import check_blocks
from gpusim.machine.kernel_heap import slab_of
from gpusim.machine.lanes import ALL, both, first_lane, lane_of, reinterpret
from gpusim.machine.memory import Access, Region
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Location
from gpusim.numerics.formats import Array, DType, bits


def locate(step: Step, kind: str, at: Location, size: int, mask: Array | None = None, space: str = "") -> list[Access]:
    """The accesses that some lanes make: one for each region that they touch, so nearly always one.

    By default the lanes are the step's, and the state space is the one that its instruction declares.
    """
    effects = step.op.effects
    assert effects.loads_from if kind == "load" else effects.stores_to, "an instruction must declare its accesses"
    return resolve(step, kind, at, size, step.mask if mask is None else mask, space or effects.space)


def resolve(step: Step, kind: str, at: Location, size: int, mask: Array, space: str) -> list[Access]:
    """The same, for addresses that only say where something is: an mbarrier, or the start of a bulk copy."""
    region, origin = find(step, space, at.base.item(0) + at.displacement)
    if region and (kind == "load" or region.writable) and not slab_of(region):
        offset = at.base + (at.displacement - origin)
        if _all_fit(offset, size, region.nbytes) and (not region.start or offset.min() >= region.start):
            return [_with_owners(step, Access(kind, region, offset, size, mask), origin)]
    return _locate_each(step, kind, space, at.base + at.displacement, size, mask)


def _with_owners(step: Step, access: Access, origin: int) -> Access:
    """An address that `mapa` has made names a block of the cluster."""
    region, batch = access.region, step.batch
    if region.space != "shared" or without_window(origin) == region.address:
        return access
    rank, size, verb = int(rank_of(np.array(origin))), batch.geometry.cluster_blocks, faults.VERBS[access.kind]
    if rank >= size:
        message = f"{verb} `{region.name}` of a block that its cluster does not have"
        help = f"the cluster has ranks 0 to {size - 1}: check the rank, and the cluster's size in the launch"
        raise faults.fault(step, "out-of-bounds", access.mask, message, help)
    if (remote := access.mask & (batch.rows % size != rank)).any():
        if not step.op.effects.reaches_cluster:
            message = f"{verb} `{region.name}` of another block, with an instruction that reaches only its own"
            help = "use `.shared::cluster`, where the instruction has that; a thread waits only at its own mbarriers"
            raise faults.fault(step, "out-of-bounds", remote, message, help)
        batch.scheduler.condition(Clusters).visit(step, remote, rank, f"{verb} `{region.name}`")
        access.owners = batch.rows - batch.rows % size + rank
    return access


def _all_fit(offset: Array, size: int, nbytes: int) -> bool:
    if offset.size == 1:
        return bool(0 <= offset.item() <= nbytes - size and offset.item() % size == 0)
    return bool(bits(offset).max() <= nbytes - size and np.bitwise_or.reduce(offset, axis=None) % size == 0)


def find(step: Step, space: str, address: int) -> tuple[Region | None, int]:
    """The region nearest to an address, if it is in `space`, and where it starts as seen from that space."""
    plain = without_window(address) if space in ("generic", "shared", "local") else address
    own = step.batch.in_own_block(plain)
    region, window = step.batch.region_near(own), address - plain
    if region is None:
        return None, 0
    if space == "generic":  # It sees shared and local memory only through the window.
        reachable = bool(window) == (region.address < SCRATCH_END)
    else:  # A device function's parameters are in local memory.
        reachable = region.space == space or (space, region.space) == ("param", "local")
    return (region, address - own + region.address) if reachable else (None, 0)


def _locate_each(step: Step, kind: str, space: str, address: Array, size: int, mask: Array) -> list[Access]:
    """The slow way, for when idle lanes hold junk, lanes use different arrays, or someone is at fault."""
    accesses, left = [], mask
    while left.any():
        first = int(lane_of(address, *first_lane(left)))
        region, origin = find(step, space, first)
        if region is None:
            close_by = address >> (SCRATCH_SHIFT - 1) == first >> (SCRATCH_SHIFT - 1)
            raise faults.stray(step, kind, left & close_by, space, first, step.batch.region_near(without_window(first)))
        offset = address - origin
        check_blocks(step, kind, region, offset, size, left)
        inside, aligned = (offset >= region.start) & (offset <= region.nbytes - size), offset & (size - 1) == 0
        if not region.start <= first - origin <= region.nbytes - size:
            raise faults.outside(step, kind, left & ~inside, region, first - origin, size)
        if (first - origin) % size:
            raise faults.misaligned(step, kind, left & ~aligned, region, first - origin, size)
        if kind != "load" and not region.writable:
            raise faults.read_only(step, left & inside, region, first - origin)
        fine = inside & aligned
        lanes, left = both(left, fine), left & ~fine
        accesses.append(_with_owners(step, Access(kind, region, np.where(fine, offset, 0), size, lanes), origin))
    if len(accesses) == 1:
        accesses[0].mask = mask
    return accesses


def check_axes(step: Step, kind: str) -> None:
    """A Python kernel's index must be right on every axis, not merely land inside the array."""
    registers = step.frame.registers
    for index_slot, extent_slot in step.op.axes:
        index, extent = registers[index_slot], registers[extent_slot]
        if extent.size > 1 or (bits(index).item() if index.size == 1 else bits(index).max()) >= extent.item():
            break
    else:
        return
    wide = np.dtype(np.int64)
    axes = [
        (reinterpret(registers[index], wide), reinterpret(registers[extent], wide)) for index, extent in step.op.axes
    ]
    wrong = ~ALL
    for index, extent in axes:
        wrong = wrong | (index < 0) | (index >= extent)
    if (lanes := wrong & step.mask).any():
        raise faults.bad_index(step, kind, lanes, axes)


def load(
    step: Step, at: Location, size: int, dtype: DType, *, mask: Array | None = None, position: int = 0, space: str = ""
) -> Array:
    """(blocks, threads, items of `dtype`): the `size` bytes at each lane's address."""
    result = None
    for access in locate(step, "load", at, size, mask, space):
        access.values, access.position = access.read(dtype), position
        result = access.values if result is None else np.where(access.mask[..., None], access.values, result)
        step.accesses.append(access)
    return np.zeros((1, 1, size // dtype.itemsize), dtype) if result is None else result


def store(step: Step, at: Location, values: Array, *, position: int = 0) -> None:
    """`values` is (blocks, threads, items)."""
    for access in locate(step, "store", at, values.shape[-1] * values.itemsize):
        access.position = position
        commit(step, access, values)


def commit(step: Step, access: Access, values: Array) -> None:
    """Carry out a store. In a kernel that polls, count whether it changed anything that a loop might wait for."""
    run = step.batch.run
    if run.job.program.polls:
        before = access.read(values.dtype)
        run.memory_changes += bool(((bits(before) != bits(values)) & access.mask[..., None]).any())
    access.write(values)
    access.values = values
    step.accesses.append(access)
