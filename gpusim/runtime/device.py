"""The simulated GPU, as the host sees it. Every front end launches through a `Device`."""

from __future__ import annotations

import pkgutil
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from gpusim.analysis.pointers import pointer_flow
from gpusim.machine.address_map import function_address
from gpusim.machine.allocations import Allocation, MemoryKind
from gpusim.machine.children import DEFAULT_PENDING_LAUNCHES
from gpusim.machine.job import Job, PtxText
from gpusim.machine.kernel_heap import HeapAccount
from gpusim.machine.lanes import Geometry
from gpusim.machine.limits import check_limits, with_required_cluster
from gpusim.machine.program import Program, variable_view
from gpusim.numerics.formats import Array
from gpusim.ptx import ir
from gpusim.ptx.initialisers import initial_bytes
from gpusim.runtime import context
from gpusim.runtime.arrays import Named
from gpusim.runtime.cooperative import check_resident
from gpusim.runtime.execution import run_as_launch
from gpusim.runtime.heap import Heap
from gpusim.runtime.launch import Launch
from gpusim.runtime.outcome import Outcome
from gpusim.runtime.schedule import Task
from gpusim.runtime.streams import Stream, Streams


@dataclass(frozen=True)
class LoadedKernel:
    """A kernel that is ready to launch."""

    name: str
    program: Program
    ptx: PtxText


class Device:
    """Owns allocations, the variables of loaded modules, and streams.

    It does one thing at a time: whoever launches, or touches its memory, holds `lock`.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.heap = Heap()
        self.streams = Streams()
        self.kernel_heap = HeapAccount()
        self.max_pending_launches = DEFAULT_PENDING_LAUNCHES
        self._modules: WeakKeyDictionary[ir.PtxModule, dict[str, tuple[Allocation, Array]]] = WeakKeyDictionary()
        """Each variable's allocation, and the array that keeps it alive for as long as its module is."""

    def reset_limits(self) -> None:
        """This also frees all that kernels have allocated."""
        table = self.heap.addresses.table
        for slab in [allocation for allocation in table if allocation.kind is MemoryKind.KERNEL_HEAP]:
            table.remove(slab)
        self.kernel_heap = HeapAccount(next_address=self.kernel_heap.next_address)
        self.max_pending_launches = DEFAULT_PENDING_LAUNCHES

    def variable(self, module: ir.PtxModule, name: str, storage: Array | None = None) -> Allocation:
        """A module's global or constant variable. It is allocated at its first use: libraries declare thousands.

        That first use may give the `storage` for it.
        """
        with self.lock:
            variables = self._modules.setdefault(module, {})
            if name not in variables:
                declared = module.variables[name]
                data = np.zeros(declared.nbytes, np.uint8) if storage is None else storage
                allocation = self.heap.adopt(data, MemoryKind.VARIABLE)
                allocation.view = variable_view(declared, module.source_names.get(name), declared.nbytes)
                allocation.space, allocation.writable = declared.space, declared.space == "global"
                allocation.exposed, allocation.made_at = True, None
                variables[name] = allocation, data  # before the initialiser, which may hold this very address
                try:
                    data[:] = initial_bytes(declared, lambda symbol: self._address_of(module, symbol))
                except BaseException:
                    del variables[name]
                    raise
            return variables[name][0]

    def variable_bytes(self, module: ir.PtxModule, name: str) -> Array:
        """The same variable, for the host to read and write."""
        self.variable(module, name)
        return self._modules[module][name][1]

    def _address_of(self, module: ir.PtxModule, name: str) -> int:
        """Raises KeyError for a name that the module does not have."""
        return function_address(name) if name in module.functions else self.variable(module, name).address

    def job(
        self,
        function: LoadedKernel,
        geometry: Geometry,
        shared_bytes: int,
        arguments: Sequence[bytes | Named],
        is_cooperative: bool | None = None,
    ) -> Job:
        """A launch on this device's own memory. Each argument is a parameter's bytes, or an array to point to.

        Unless the caller says, it is cooperative if the kernel needs that.
        """
        program = function.program
        given = {index: argument for index, argument in enumerate(arguments) if isinstance(argument, Named)}
        flow, params = pointer_flow(program), program.entry.function.params
        escaping = {index for index in given if params[index].name in flow.escaping}
        written = {index for index in given if params[index].name in flow.written}
        with self.lock:
            arrays = self.heap.place_arguments(given, escaping)
            names = [name for member in (program, *program.family.values()) for name in member.variables]
            variables = {name: self.variable(program.module, name) for name in names}
        pointers = {
            index: (allocation.address + view.offset).to_bytes(8, "little") + given[index].suffix
            for index, view, allocation in arrays
        }
        job = Job(
            name=function.name,
            program=program,
            ptx=function.ptx,
            geometry=with_required_cluster(program, geometry),
            shared_bytes=shared_bytes,
            gpu=context.current_gpu(),
            parameters=tuple(value if isinstance(value, bytes) else pointers[n] for n, value in enumerate(arguments)),
            arrays=arrays,
            stored_through=frozenset(written | escaping),
            variables=variables,
            memory=self.heap.addresses.table,
            in_place=True,
            is_cooperative=program.synchronises_grid if is_cooperative is None else is_cooperative,
            heap=self.kernel_heap,
            max_pending_launches=self.max_pending_launches,
        )
        check_limits(job)
        if job.is_cooperative and is_cooperative is None:
            check_resident(job)
        return job

    def launch(self, job: Job, stream: Stream, review: Callable[[Outcome], None] | None = None) -> Outcome:
        """Run a job now. Raises KernelError if it faults, and then memory is as it was."""
        settings = context.current()
        with self.lock:
            for listener in settings.listeners:
                listener(job)
            if job.program.has_breakpoint and settings.debugger:
                pkgutil.resolve_name(settings.debugger)(Launch(job))
            self.streams.issue(stream, self._task_of(job))
            outcome = Outcome() if settings.skips and settings.skips(job) else run_as_launch(job, review)
            for allocation in outcome.written:
                # Only the checks keep track of bytes. Without them, assume that the kernel wrote everything.
                if allocation.defined is not None and (
                    not settings.check or _all(allocation.defined[: allocation.nbytes])
                ):
                    allocation.defined = None
            return outcome

    def _task_of(self, job: Job) -> Task | None:
        if not self.streams.schedule.is_timing:
            return None
        from gpusim.runtime.launch_times import launch_task  # Few programs need the time model.

        return launch_task(job, self.streams.schedule)


def _all(flags: Array) -> bool:
    """A few samples come first, so that a small store into a large array does not cost a pass over it."""
    return bool(flags[-1:].all() and flags[:: len(flags) // 64 + 1].all() and flags.all())


DEVICE = Device()
"""The one that Python code uses."""
