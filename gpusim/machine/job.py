"""A launch as plain data, and the limits that a GPU puts on it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gpusim.diagnostics import Finding
from gpusim.gpus import Gpu
from gpusim.machine.allocations import AddressTable, Allocation, ArrayView
from gpusim.machine.children import DEFAULT_PENDING_LAUNCHES
from gpusim.machine.kernel_heap import HeapAccount
from gpusim.machine.lanes import Geometry
from gpusim.machine.program import Program


class PlacedArray(NamedTuple):
    """An array that a kernel is given, as a pointer into an allocation."""

    parameter: int
    """The index of the parameter that holds the pointer."""
    view: ArrayView
    allocation: Allocation


class DebugBuild(NamedTuple):
    """A C++ kernel, compiled without optimisation."""

    program: Program
    local_names: frozenset[str]
    """Of the user's own local variables."""
    names_with_gaps: frozenset[str]
    """Those of them that have padding, a union or a bit field, so that not every byte need ever be set."""


@dataclass(frozen=True)
class PtxText:
    """A kernel's PTX, as a real GPU is given it."""

    text: Callable[[], str]
    linked_names: Mapping[str, str] = field(default_factory=dict)
    """From the names in the text to the program's, where linking has changed them."""
    hints: tuple[Finding, ...] = ()
    """What the front end has noticed, such as the compiler's warnings."""
    debug_build: Callable[[], DebugBuild | str] | None = None
    """For C++, gives the debug build, or the reason why there is none."""
    architecture: str = ""
    """For a C++ file, what it was compiled for."""
    code_for: Callable[[str], tuple[Program, PtxText]] | None = None
    """For a C++ file, compiles the kernel for another architecture."""
    as_given: Callable[[str], str] = str
    """From an instruction's spelling in the program to that in the text. Python kernels are printed for older GPUs."""
    reworded: Callable[[Finding], Finding] = lambda finding: finding
    """Puts a finding's remedy in the terms of the kernel's own language."""
    is_from_tiles: bool = False
    """Whether a tile compiler chose what each thread does; see `analysis/spare_threads.py`."""
    is_optimised: bool = True
    """False for a Python kernel, whose loops are left as they were written, so that they can be stepped."""

    def explained(self, fault: Finding) -> Finding:
        """Where the compiler warns that it cannot do something, it emits a `trap`, on whichever line is at hand."""
        for hint in self.hints if fault.message.endswith("`trap`") else ():
            if hint.kind == "compiler-warning" and hint.message.startswith("cannot "):
                message = f"{fault.message}, and the compiler warns: {hint.message}"
                return replace(fault, message=message, labels=hint.labels, help=hint.help)
        return self.reworded(fault)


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
    is_cooperative: bool = False
    heap: HeapAccount = field(default_factory=HeapAccount)
    max_pending_launches: int = DEFAULT_PENDING_LAUNCHES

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
