"""A whole launch: global memory, and the grid cut into batches of blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpusim.diagnostics import Finding, InputError, Interrupted, Label
from gpusim.machine.batch import Batch
from gpusim.machine.job import Job, Outcome, Pointer, check_limits
from gpusim.machine.lanes import first_lane
from gpusim.machine.memory import FAR_SHIFT, FIRST_PARAMETER, Allocation, ArrayView
from gpusim.machine.observer import Observer
from gpusim.machine.scheduler import Scheduler
from gpusim.numerics.formats import Array
from gpusim.ptx.initialisers import initial_bytes

BATCH_LANES = 32768
"""Enough to hide the cost of calling NumPy, and few enough for a register to stay in cache."""
BATCH_BYTES = 32 * 2**20
MAX_GRID_LANES = 2**31
MAX_OPEN_LANES = 2**21
"""While blocks wait for later ones, more are admitted up to this: about eight times what an H100 holds."""


# Freeing one large block teaches glibc's malloc to keep memory. Otherwise it gives each register's pages back to the
# system, only to fault them in again for the next instruction.
np.empty(BATCH_BYTES // 2, np.uint8)


class Hooks:
    """For each event, the observers' methods that do something."""

    def __init__(self, observers: Sequence[Observer]) -> None:
        def listening(name: str) -> list[Callable[..., Any]]:
            return [getattr(o, name) for o in observers if getattr(type(o), name) is not getattr(Observer, name)]

        self.on_step, self.on_effect = listening("on_step"), listening("on_effect")
        self.on_barrier = listening("on_barrier")


def blocks_per_batch(job: Job) -> int:
    """Depends only on the kernel and the launch's shape, so that every run of a launch is the same run."""
    program, width = job.program, job.geometry.width
    lane_bytes = 4 * program.entry.peak_registers + program.local_bytes
    block_bytes = width * lane_bytes + program.static_shared_bytes + job.shared_bytes
    return max(1, min(BATCH_LANES // width, BATCH_BYTES // max(block_bytes, 1)))


class Run:
    def __init__(self, job: Job, observers: Sequence[Observer] = ()) -> None:
        check_limits(job)
        self.job, self.observers, self.hooks = job, observers, Hooks(observers)
        self.time = 0
        """Counts instructions, each once for all of its lanes."""
        self.memory_changes = 0
        """Counts stores that changed something, in kernels that poll."""
        self.printed: list[str] = []
        self.far: dict[int, Allocation] = {}
        self.scheduler: Scheduler | None = None
        program, gpu = job.program, job.gpu
        self.facts = {
            "nsmid": gpu.sms,
            "nwarpid": gpu.warps_per_sm,
            "dynamic_smem_size": job.shared_bytes,
            "total_smem_size": job.shared_bytes + program.static_shared_bytes,
        }

        self.buffers = [
            self._allocate("global", number << FAR_SHIFT, buffer.data, buffer.views, buffer.writable)
            for number, buffer in enumerate(job.buffers, 1)
        ]
        self.variables = {}
        for name, variable in program.variables.items():
            data = job.variables[name] if name in job.variables else initial_bytes(variable, program.address_of)
            views, writable = (program.view_of(variable, variable.nbytes),), variable.space == "global"
            self.variables[name] = self._allocate(variable.space, program.address_of(name), data, views, writable)
        self.parameters: dict[str, int] = {}
        for number, (param, value) in enumerate(zip(program.entry.function.params, job.arguments), FIRST_PARAMETER):
            if isinstance(value, Pointer):
                value = (self.buffers[value.buffer].address + value.offset).to_bytes(8, "little")
            address = self.parameters[param.name] = number << FAR_SHIFT
            self._allocate(
                "param", address, np.frombuffer(value, np.uint8), (program.view_of(param, len(value)),), False
            )

    def _allocate(
        self, space: str, address: int, data: Array, views: tuple[ArrayView, ...], writable: bool
    ) -> Allocation:
        allocation = Allocation(space, address, len(data), data[None], views, None, writable, borrowed=True)
        self.far[address >> FAR_SHIFT] = allocation
        return allocation

    def execute(self, blocks: range | None = None) -> Outcome:
        """Run the grid, or just some of its blocks. Raises KernelError if the kernel faults."""
        geometry = self.job.geometry
        if blocks is None and geometry.blocks * geometry.width > MAX_GRID_LANES:
            raise InputError(
                f"{geometry.blocks:,} blocks of {geometry.threads} threads would take too long to simulate: "
                f"the limit is {MAX_GRID_LANES:,} threads, in whole warps; use a smaller grid"
            )
        with np.errstate(all="ignore"):
            try:
                self._run_batches(range(geometry.blocks) if blocks is None else blocks)
            except KeyboardInterrupt as interrupt:
                raise self._interrupted() if self.scheduler else interrupt from None
            except Exception:
                self._finish()
                raise
            self._finish()
        buffers = [
            before.data if after.borrowed else after.data[0] for before, after in zip(self.job.buffers, self.buffers)
        ]
        variables = {name: after.data[0] for name, after in self.variables.items() if not after.borrowed}
        return Outcome(buffers, variables)

    def _finish(self) -> None:
        for observer in self.observers:
            observer.on_finish()

    def _run_batches(self, blocks: range) -> None:
        size = blocks_per_batch(self.job)
        stalled: list[Scheduler] = []
        while blocks or stalled:
            if blocks and len(stalled) * size * self.job.geometry.width < MAX_OPEN_LANES:
                batch, blocks = Batch(self, blocks[:size]), blocks[size:]
                for observer in self.observers:
                    observer.on_batch_start(batch)
                fresh = Scheduler(batch)
                stalled += [] if self._finishes(fresh) else [fresh]
            elif all(scheduler.stuck for scheduler in stalled):
                notes = ["the later blocks cannot start while these fill the GPU"] if blocks else []
                self.scheduler = stalled[0]
                raise stalled[0].deadlock(*notes)
            stalled = [scheduler for scheduler in stalled if scheduler.stuck or not self._finishes(scheduler)]

    def _finishes(self, scheduler: Scheduler) -> bool:
        self.scheduler = scheduler
        if finished := scheduler.run():
            for observer in self.observers:
                observer.on_batch_end(scheduler.batch)
        return finished

    def _interrupted(self) -> Interrupted:
        assert self.scheduler
        geometry, mask = self.job.geometry, self.scheduler.current.mask
        row, _ = first_lane(mask)
        block = geometry.block_name(self.scheduler.batch.blocks[row])
        label = Label(self.scheduler.op.instruction.place, f"{geometry.threads_in(mask, row)} of {block} had got here")
        help = "if the kernel should have ended by now, check the condition of the loop around this line"
        return Interrupted(Finding("interrupted", "stopped; no array was changed", (label,), help=help))
