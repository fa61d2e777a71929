"""A launch as plain data, and the limits that a GPU puts on it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gpusim import gpus
from gpusim.diagnostics import InputError
from gpusim.gpus import Gpu
from gpusim.machine.allocations import AddressTable, Allocation, ArrayView
from gpusim.machine.lanes import Geometry
from gpusim.machine.program import Program


class PlacedArray(NamedTuple):
    """An array that a kernel is given, as a pointer into an allocation."""

    parameter: int
    """The index of the parameter that holds the pointer."""
    view: ArrayView
    allocation: Allocation


@dataclass(frozen=True)
class PtxText:
    """A kernel's PTX, as a real GPU is given it."""

    text: Callable[[], str]
    linked_names: Mapping[str, str] = field(default_factory=dict)
    """From the names in the text to the program's, where linking has changed them."""


@dataclass(frozen=True, eq=False)
class Job:
    """All that is needed to run one launch: a program, a shape, the parameters' bytes, and memory."""

    name: str
    program: Program
    ptx: PtxText
    geometry: Geometry
    shared_bytes: int
    """Dynamic shared memory for each block."""
    gpu: Gpu
    parameters: tuple[bytes, ...]
    arrays: tuple[PlacedArray, ...]
    stored_through: frozenset[int]
    """The array parameters that the code may store through, now or by keeping the pointer."""
    variables: Mapping[str, Allocation]
    """The module's variables that the program uses."""
    memory: AddressTable[Allocation]
    """Whatever else a pointer may lead to."""
    in_place: bool
    """True on the device's own memory. False on a snapshot of it, which a run leaves as it is."""

    @property
    def argument_allocations(self) -> list[Allocation]:
        return list(dict.fromkeys(array.allocation for array in self.arrays))

    def may_store_to(self, allocation: Allocation) -> bool:
        """A store does not say which pointer it came from, so one writable argument opens the whole allocation."""
        arrays = [array for array in self.arrays if array.allocation is allocation]
        if any(array.view.writable for array in arrays):
            return True
        # A read-only argument that is only read says nothing about the other pointers to the same memory.
        return allocation.writable and not any(array.parameter in self.stored_through for array in arrays)


def check_shape(program: Program, geometry: Geometry) -> None:
    for what, shape, limits in (("grid", geometry.grid, gpus.MAX_GRID), ("block", geometry.block, gpus.MAX_BLOCK)):
        for axis, extent, limit in zip("xyz", shape, limits):
            if not 1 <= extent <= limit:
                too_big = "use more, smaller blocks" if what == "block" else "let each block loop over more data"
                remedy = "with nothing to do, skip the launch" if extent < 1 else too_big
                raise InputError(f"{what} {shape}: {axis} must be from 1 to {limit:,} on a GPU; {remedy}")

    directives = program.entry.function.directives
    most = min(gpus.MAX_THREADS_PER_BLOCK, math.prod(directives.get("maxntid", [gpus.MAX_THREADS_PER_BLOCK])))
    if geometry.threads > most:
        why = "this kernel's launch bounds allow" if most < gpus.MAX_THREADS_PER_BLOCK else "a GPU allows"
        raise InputError(
            f"block {geometry.block} has {geometry.threads:,} threads, but {why} {most:,}; make it smaller"
        )
    if (required := directives.get("reqntid")) and (*required, 1, 1)[:3] != geometry.block:
        raise InputError(f"this kernel was compiled for block {required} (.reqntid); launch it with that")


def check_limits(job: Job) -> None:
    """Refuse what the GPU would refuse."""
    program, gpu = job.program, job.gpu
    check_shape(program, job.geometry)
    static, dynamic = program.static_shared_bytes, job.shared_bytes
    for what, used, limit, remedy in (
        ("static shared", static, gpus.MAX_STATIC_SHARED_BYTES, "use smaller tiles, or dynamic shared memory"),
        ("shared", static + dynamic, gpu.shared_bytes_per_block, "use smaller tiles or fewer stages"),
        ("local", program.local_bytes, gpus.MAX_LOCAL_BYTES, "keep large arrays in global memory"),
        ("constant", program.constant_bytes, gpus.MAX_CONSTANT_BYTES, "pass the array as an argument"),
    ):
        if used > limit:
            raise InputError(
                f"the kernel needs {used:,} bytes of {what} memory, but the {gpu.title} allows {limit:,}; {remedy}"
            )
    if dynamic < 0:
        raise InputError(f"dynamic shared memory cannot be {dynamic} bytes; give 0 or more")
