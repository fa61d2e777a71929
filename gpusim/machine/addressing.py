"""From addresses to accesses, with the checks that a GPU's sanitizer would make."""

import numpy as np

from gpusim.machine import faults
from gpusim.machine.lanes import ALL, both, first_lane, lane_of, reinterpret
from gpusim.machine.memory import NEAR_LIMIT, WINDOW, Access, Allocation
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Location
from gpusim.numerics.formats import Array, DType, bits

SPACES = "global shared shared::cta local const param param::entry param::func"


def space_of(step: Step) -> str:
    return step.op.form.get("SPACE", "generic").partition("::")[0]


def locate(step: Step, kind: str, space: str, at: Location, size: int, mask: Array) -> list[Access]:
    """The accesses that the lanes of `mask` make: one for each allocation that they touch, so nearly always one."""
    allocation, origin = find(step, space, at.base.item(0) + at.displacement)
    if allocation and (kind == "load" or allocation.writable):
        offset = at.base + (at.displacement - origin)
        if _all_fit(offset, size, allocation.nbytes):
            return [Access(kind, allocation, offset, size, mask)]
    return _locate_each(step, kind, space, at.base + at.displacement, size, mask)


def _all_fit(offset: Array, size: int, nbytes: int) -> bool:
    if offset.size == 1:
        return bool(0 <= offset.item() <= nbytes - size and offset.item() % size == 0)
    return bool(bits(offset).max() <= nbytes - size and np.bitwise_or.reduce(offset, axis=None) % size == 0)


def find(step: Step, space: str, address: int) -> tuple[Allocation | None, int]:
    """The allocation nearest to an address, if it is in `space`, and where it starts as seen from that space."""
    window = WINDOW if space in ("generic", "shared", "local") and 0 <= address - WINDOW < NEAR_LIMIT else 0
    allocation = step.batch.allocation_near(address - window)
    if allocation is None:
        return None, 0
    if space == "generic":
        reachable = bool(window) == (allocation.address < NEAR_LIMIT)
    else:  # A device function's parameters are in local memory.
        reachable = allocation.space == space or (space, allocation.space) == ("param", "local")
    return (allocation, window + allocation.address) if reachable else (None, 0)


def _locate_each(step: Step, kind: str, space: str, address: Array, size: int, mask: Array) -> list[Access]:
    """The slow way, for when idle lanes hold junk, lanes use different arrays, or someone is at fault."""
    accesses, left = [], mask
    while left.any():
        first = int(lane_of(address, *first_lane(left)))
        allocation, origin = find(step, space, first)
        if allocation is None:
            owner = step.batch.allocation_near(first - WINDOW if first >= WINDOW else first)
            raise faults.stray(step, kind, left & (address >> 19 == first >> 19), space, first, owner)
        offset = address - origin
        inside, aligned = (offset >= 0) & (offset <= allocation.nbytes - size), offset & (size - 1) == 0
        if not 0 <= first - origin <= allocation.nbytes - size:
            raise faults.outside(step, kind, left & ~inside, allocation, first - origin, size)
        if (first - origin) % size:
            raise faults.misaligned(step, kind, left & ~aligned, allocation, first - origin, size)
        if kind != "load" and not allocation.writable:
            raise faults.read_only(step, left & inside, allocation, first - origin)
        fine = inside & aligned
        lanes, left = both(left, fine), left & ~fine
        accesses.append(Access(kind, allocation, np.where(fine, offset, 0), size, lanes))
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


def load(step: Step, space: str, at: Location, size: int, dtype: DType, mask: Array, position: int = 0) -> Array:
    """(blocks, threads, items of `dtype`): the `size` bytes at each lane's address."""
    result = None
    for access in locate(step, "load", space, at, size, mask):
        access.values, access.position = access.read(dtype), position
        result = access.values if result is None else np.where(access.mask[..., None], access.values, result)
        step.accesses.append(access)
    return np.zeros((1, 1, size // dtype.itemsize), dtype) if result is None else result


def store(step: Step, space: str, at: Location, values: Array, mask: Array, position: int = 0) -> None:
    for access in locate(step, "store", space, at, values.shape[-1] * values.itemsize, mask):
        access.position = position
        commit(step, access, values)


def commit(step: Step, access: Access, values: Array) -> None:
    run = step.batch.run
    if run.job.program.polls:
        before = access.read(values.dtype)
        run.memory_changes += bool(((bits(before) != bits(values)) & access.mask[..., None]).any())
    access.write(values)
    access.values = values
    step.accesses.append(access)
