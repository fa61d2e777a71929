"""A whole launch: the grid, cut into batches of blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpusim.diagnostics import Finding, InputError, Interrupted, Label, Place, plural
from gpusim.machine import faults
from gpusim.machine.acceleration import Accelerator, Restart
from gpusim.machine.batch import Batch, Blocks, ScatteredBlocks
from gpusim.machine.children import Children
from gpusim.machine.cooperative import WORKSPACE_REGISTERS
from gpusim.machine.global_memory import GlobalMemory
from gpusim.machine.job import Job
from gpusim.machine.lanes import first_lane
from gpusim.machine.limits import check_limits, register_hints
from gpusim.machine.observer import Observer
from gpusim.machine.system_calls import MAX_PRINTS
from gpusim.numerics.formats import Array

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


def blocks_per_batch(job: Job, scale: int = 1) -> int:
    """Depends only on the kernel and the launch's shape, so that every run of a launch is the same run."""
    program, width = job.program, job.geometry.width
    lane_bytes = 4 * program.entry.peak_registers + program.local_bytes
    block_bytes = width * lane_bytes + program.static_shared_bytes + job.shared_bytes
    blocks, cluster = min(scale * BATCH_LANES // width, BATCH_BYTES // max(block_bytes, 1)), job.geometry.cluster_blocks
    return max(cluster, blocks - blocks % cluster)


class Run:
    """One execution of a job: the state that its batches share, and the order in which they run.

    Batches run one after another. One whose blocks wait for later blocks is set aside, and tried again after each.
    """

    def __init__(
        self,
        job: Job,
        observers: Sequence[Observer] = (),
        memory: GlobalMemory | None = None,
        accelerator: Accelerator | None = None,
    ) -> None:
        """A child grid is given its parent's `memory`."""
        check_limits(job)
        self.job, self.observers, self.hooks = job, observers, Hooks(observers)
        self.memory = memory or GlobalMemory(job)
        self.memory.start(job)
        self.accelerator = accelerator or Accelerator()
        self.children = Children()
        self.last_errors: dict[Batch, Array] = {}
        """What `cudaGetLastError` would give in each lane, for the batches in which a call has failed."""
        self.time = 0
        """Counts instructions, each once for all of its lanes."""
        self.memory_changes = 0
        """Counts stores that changed something, in kernels that poll."""
        self.printed: list[str] = []
        self.broken_rules: dict[tuple[Place, str], Finding] = {}
        """The hazards that instructions have noted, by their place and remedy."""
        self.batch: Batch | None = None
        """The one that is running."""
        self.finished_blocks = 0
        shared_bytes = job.shared_bytes + job.program.static_shared_bytes
        shared_unit = 128 if job.gpu.capability >= (8, 0) else 256
        self.facts = {
            "nsmid": job.gpu.sms,
            "nwarpid": job.gpu.warps_per_sm,
            "dynamic_smem_size": job.shared_bytes,
            "total_smem_size": shared_bytes + -shared_bytes % shared_unit,
            **{name: half * job.is_cooperative for name, half in WORKSPACE_REGISTERS.items()},
        }
        """The special registers that are the same for every thread."""

    @property
    def findings(self) -> list[Finding]:
        """The hazards and hints that the machine itself has found."""
        return [*self.broken_rules.values(), *register_hints(self.job)]

    def execute(self, blocks: Blocks | None = None) -> None:
        """Run the grid, or just some of its blocks. Raises KernelError if the kernel faults."""
        geometry = self.job.geometry
        if blocks is None and geometry.blocks * geometry.width > MAX_GRID_LANES:
            raise InputError(
                f"{geometry.blocks:,} blocks of {geometry.threads} threads would take too long to simulate: "
                f"the limit is {MAX_GRID_LANES:,} threads, in whole warps; use a smaller grid"
            )
        with np.errstate(all="ignore"):
            try:
                if isinstance(blocks, ScatteredBlocks):
                    self._run_together(blocks)
                else:
                    self._run_batches(range(geometry.blocks) if blocks is None else geometry.whole_clusters(blocks))
            except KeyboardInterrupt as interrupt:
                raise _interrupted(self.batch) if self.batch else interrupt from None
            except Restart:
                raise
            except Exception:
                self._finish()
                raise
            self._finish()

    def _finish(self) -> None:
        for observer in self.observers:
            observer.on_finish()

    def _start(self, blocks: Blocks) -> Batch:
        batch = Batch(self, blocks)
        for observer in self.observers:
            observer.on_batch_start(batch)
        return batch

    def _run_together(self, blocks: ScatteredBlocks) -> None:
        batch = self._start(blocks)
        while not self._finishes(batch):
            if batch.scheduler.is_stuck:
                raise batch.scheduler.deadlock()

    def _run_batches(self, blocks: range) -> None:
        size = blocks_per_batch(self.job, self.accelerator.batch_scale)
        stalled: list[Batch] = []
        while blocks or stalled:
            if blocks and len(stalled) * size * self.job.geometry.width < MAX_OPEN_LANES:
                batch, blocks = self._start(blocks[:size]), blocks[size:]
                if not self._finishes(batch):
                    stalled.append(batch)
            elif all(batch.scheduler.is_stuck for batch in stalled):
                notes = ["the later blocks cannot start while these fill the GPU"] if blocks else []
                self.batch = stalled[0]
                raise stalled[0].scheduler.deadlock(*notes)
            stalled = [batch for batch in stalled if batch.scheduler.is_stuck or not self._finishes(batch)]

    def _finishes(self, batch: Batch) -> bool:
        """Run a batch as far as it can go."""
        self.batch = batch
        if finished := batch.scheduler.run():
            self.finished_blocks += len(batch.blocks)
            faults.note_copies_in_flight(batch)
            try:
                for observer in self.observers:
                    observer.on_batch_end(batch)
            finally:  # An observer may stop the run here.
                self.batch = None
                batch.close()
        return finished


def _interrupted(batch: Batch) -> Interrupted:
    geometry, mask = batch.geometry, batch.scheduler.current.mask
    row, _ = first_lane(mask)
    block = geometry.block_name(batch.blocks[row])
    label = Label(batch.scheduler.op.instruction.place, f"{geometry.threads_in(mask, row)} of {block} had got here")
    help = "if the kernel should have ended by now, check the condition of the loop around this line"
    printed = batch.run.printed[:MAX_PRINTS]
    notes = [f"after {plural(len(printed), 'print')}, the last being: {last.strip()[:80]}" for last in printed[-1:]]
    if finished := batch.run.finished_blocks:
        notes.append(f"{finished:,} of the {geometry.blocks:,} blocks had finished")
        help = f"if it is only slow, use smaller sizes, or `gpusim profile`, which runs only a sample; {help}"
    return Interrupted(Finding("interrupted", "stopped; no array was changed", (label,), tuple(notes), help))
