"""The arguments and the result of a system call. PTX passes them in `.param` variables."""

import numpy as np

from gpusim.machine import addressing, faults
from gpusim.machine.lanes import lane_of
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Location
from gpusim.numerics.formats import SIGNED, Array


def argument(step: Step, index: int, size: int, offset: int = 0) -> Array:
    """(blocks, threads): a signed integer of `size` bytes. In a struct it lies at `offset`."""
    slot = Location(step.inputs[step.op.sources_of("argument")[index]], offset)
    return addressing.load(step, slot, size, SIGNED[size])[..., 0]


def give_result(step: Step, values: Array) -> None:
    for index in step.op.sources_of("result"):
        addressing.store(step, Location(step.inputs[index]), values[..., None])


def of_active_lanes(step: Step, values: Array) -> Array:
    """One value for each lane that makes the call, in rising order."""
    shape = step.batch.shape
    return np.asarray(np.broadcast_to(values, shape)[np.broadcast_to(step.mask, shape)])


def to_active_lanes(step: Step, values: Array) -> Array:
    """The inverse of `of_active_lanes`. The other lanes get 0."""
    spread = np.zeros(step.batch.shape, values.dtype)
    spread[np.broadcast_to(step.mask, spread.shape)] = values
    return spread


class ThreadMemory:
    """One thread's view of memory, for the few things that are done a thread at a time."""

    def __init__(self, step: Step, row: int, thread: int) -> None:
        self.step, self.row, self.thread = step, row, thread

    @property
    def lane(self) -> Array:
        batch = self.step.batch
        return np.asarray((batch.rows == self.row) & (batch.geometry.thread_ids == self.thread))

    def memory_from(self, address: int, at_least: int = 1) -> Array:
        region, origin = addressing.find(self.step, "generic", address)
        if region is None or not region.start <= address - origin <= region.nbytes - at_least:
            message, help = "prints from outside memory", "match the arguments to the format"
            raise faults.fault(self.step, "out-of-bounds", self.lane, message, help)
        copy = 0 if region.copy_of_lane is None else int(lane_of(region.copy_of_lane, self.row, self.thread))
        return region.data[copy, address - origin : region.nbytes]
