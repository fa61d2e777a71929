"""`cp.async`: copies from global to shared memory that land only when they are waited for."""

from dataclasses import dataclass, replace

import numpy as np

from gpusim.machine import addressing, faults
from gpusim.machine.instructions.movement import PREFETCH_SIZES
from gpusim.machine.lanes import split
from gpusim.machine.memory import Access
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Location, effect
from gpusim.numerics.formats import UNSIGNED, Array

_COPY = "cp.async.CACHE.SPACE.global{.PREFETCH} [a], [b], size:u32"
_CHOICES = {"CACHE": "ca cg", "SPACE": "shared shared::cta", "PREFETCH": PREFETCH_SIZES}


@dataclass(frozen=True)
class PendingCopy:
    store: Access
    data: Array
    group: Array
    """For each lane, how many groups it had committed before this copy."""


@effect(f"{_COPY}, source_size?:u32", **_CHOICES)
def cp_async(step: Step, a: Location, b: Location, size: Array, source_size: Array | None = None) -> None:
    """Of `size` bytes, the first `source_size` are read and the rest are zero. A true predicate there means none."""
    nbytes = size.item(0)
    if nbytes not in (4, 8, 16):
        raise faults.fault(step, "misaligned", step.mask, f"copies {nbytes} bytes", "`cp.async` copies 4, 8 or 16")
    if source_size is not None and source_size.dtype == bool:
        source_size = np.where(source_size, 0, size)
    stores = addressing.locate(step, "store", "shared", a, nbytes, step.mask)
    data = _read(step, b, nbytes, size if source_size is None else source_size)
    loads = list(step.accesses)
    for store in stores:
        store.copied_from = loads
        step.accesses.append(store)
        step.batch.copies.append(PendingCopy(store, data, step.batch.committed_groups))


def _read(step: Step, at: Location, nbytes: int, wanted: Array) -> Array:
    whole, short = split(step.mask, wanted >= nbytes)
    data = np.zeros((1, 1, nbytes), np.uint8)
    if whole is not None:
        loaded = addressing.load(step, "global", at, nbytes, UNSIGNED[4], whole).view(np.uint8)
        data = loaded if short is None else np.where(whole[..., None], loaded, data)
    for byte in range(nbytes):  # The end of an array is read a byte at a time, so as not to step past it.
        if short is None or (short := split(short, wanted > byte)[0]) is None:
            break
        loaded = addressing.load(step, "global", Location(at.base, at.displacement + byte), 1, data.dtype, short, byte)
        data = np.where(short[..., None] & (np.arange(nbytes) == byte), loaded, data)
    return data.view(np.uint32)


@effect("cp.async.commit_group")
def commit_group(step: Step) -> None:
    step.batch.committed_groups = step.batch.committed_groups + step.mask


@effect("cp.async.wait_group n:u32")
def wait_group(step: Step, n: Array) -> None:
    """Land all but the newest `n` committed groups. Copies that were not committed belong to no group."""
    batch, pending = step.batch, []
    for copy in batch.copies:
        landing, later = split(copy.store.mask, step.mask & (copy.group < batch.committed_groups - n))
        if landing is not None:
            addressing.commit(step, replace(copy.store, mask=landing), copy.data)
        if later is not None:
            pending.append(copy if landing is None else replace(copy, store=replace(copy.store, mask=later)))
    batch.copies = pending


@effect("cp.async.wait_all")
def wait_all(step: Step) -> None:
    commit_group(step)
    wait_group(step, np.zeros((1, 1), np.uint32))
