"""`cp.async`: copies from global to shared memory that land only when they are waited for."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpusim.machine import addressing, faults
from gpusim.machine.in_flight import AsyncOperation
from gpusim.machine.instructions.movement import PREFETCH_SIZES
from gpusim.machine.lanes import split
from gpusim.machine.memory import Access
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Location, instruction
from gpusim.numerics.formats import UNSIGNED, Array
from gpusim.ptx.effects import Effects, ExecutionUnit, Wait

_COPY = "cp.async.CACHE.SPACE.global{.PREFETCH} [a], [b], size:u32"
_CHOICES = {"CACHE": "ca cg", "SPACE": "shared shared::cta", "PREFETCH": PREFETCH_SIZES}
_COPIES = Effects(ExecutionUnit.LOAD_STORE, loads_from="b", stores_to="a", space="shared")
_COMMITS = Effects(ExecutionUnit.LOAD_STORE, uses_hidden_state=True)
_WAITS = Effects(ExecutionUnit.LOAD_STORE, waits_for=Wait.COPIES)


@dataclass(frozen=True)
class PendingCopy:
    """A copy that was issued, and has not been waited for."""

    store: Access
    data: Array
    group: Array
    """For each lane, how many groups it had committed before this copy."""
    time: int


@instruction(f"{_COPY}, source_size?:u32", _COPIES, **_CHOICES)
def cp_async(step: Step, a: Location, b: Location, size: Array, source_size: Array | None = None) -> None:
    """Of `size` bytes, the first `source_size` are read and the rest are zero. A true predicate there means none."""
    nbytes = size.item(0)
    if nbytes not in (4, 8, 16):
        raise faults.fault(step, "misaligned", step.mask, f"copies {nbytes} bytes", "`cp.async` copies 4, 8 or 16")
    if source_size is not None and source_size.dtype == bool:
        source_size = np.where(source_size, 0, size)
    if source_size is not None:
        _check_source(step, b, nbytes, source_size)
    stores = addressing.locate(step, "store", a, nbytes)
    data = _read(step, b, nbytes, size if source_size is None else source_size)
    loads = list(step.accesses)
    for store in stores:
        store.copied_from = loads
        step.accesses.append(store)
        step.batch.copies.append(PendingCopy(store, data, step.batch.committed_groups, step.batch.run.time))


@instruction(f"{_COPY.replace('{', '.L2::cache_hint{')}, source_size?:u32, policy:b64", _COPIES, **_CHOICES)
def cp_async_with_policy(step: Step, a: Location, b: Location, size: Array, *others: Array) -> None:
    """The cache policy changes no result."""
    cp_async(step, a, b, size, *others[:-1])


def _check_source(step: Step, at: Location, nbytes: int, source_size: Array) -> None:
    """However few bytes are read, the source must be aligned for the whole copy."""
    message = f"gives `cp.async` a source size that is negative, or more than the {nbytes} bytes that it copies"
    help = f"clamp it: `max(0, min(bytes_left, {nbytes}))`"
    faults.undefined_behaviour(step, step.mask & (source_size > nbytes), message, help)
    odd = step.mask & (source_size > 0) & ((at.base + at.displacement) % nbytes != 0)
    if odd.any():
        addressing.locate(step, "load", at, 1, odd, "global")  # An address outside every array is the worse fault.
        message = f"gives `cp.async` a source that is not aligned to the {nbytes} bytes that it copies"
        raise faults.fault(step, "misaligned", odd, message, "pad the rows, or copy fewer bytes at a time")


def _read(step: Step, at: Location, nbytes: int, wanted: Array) -> Array:
    whole, short = split(step.mask, wanted >= nbytes)
    data = np.zeros((1, 1, nbytes), np.uint8)
    if whole is not None:
        loaded = addressing.load(step, at, nbytes, UNSIGNED[4], mask=whole, space="global").view(np.uint8)
        data = loaded if short is None else np.where(whole[..., None], loaded, data)
    for byte in range(nbytes):  # The end of an array is read a byte at a time, so as not to step past it.
        if short is None or (short := split(short, wanted > byte)[0]) is None:
            break
        this_byte = Location(at.base, at.displacement + byte)
        loaded = addressing.load(step, this_byte, 1, data.dtype, mask=short, position=byte, space="global")
        data = np.where(short[..., None] & (np.arange(nbytes) == byte), loaded, data)
    return data.view(np.uint32)


@instruction("cp.async.commit_group", _COMMITS)
def commit_group(step: Step) -> None:
    step.batch.committed_groups = step.batch.committed_groups + step.mask


@instruction("cp.async.wait_group n:u32", _WAITS)
def wait_group(step: Step, n: Array) -> None:
    """Land all but the newest `n` committed groups. Copies that were not committed belong to no group."""
    land_copies(step, lambda copy: step.mask & (copy.group < step.batch.committed_groups - n))


def land_copies(step: Step, lanes_of: Callable[[PendingCopy], Array], operation: AsyncOperation | None = None) -> None:
    """`operation` is the arrival at an mbarrier that they land for, if there is one."""
    batch, pending = step.batch, []
    for copy in batch.copies:
        landing, later = split(copy.store.mask, lanes_of(copy))
        if landing is not None:
            addressing.commit(step, replace(copy.store, mask=landing, operation=operation), copy.data)
        if later is not None:
            pending.append(copy if landing is None else replace(copy, store=replace(copy.store, mask=later)))
    batch.copies = pending


@instruction("cp.async.wait_all", _WAITS)
def wait_all(step: Step) -> None:
    commit_group(step)
    wait_group(step, np.zeros((1, 1), np.uint32))
