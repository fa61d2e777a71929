"""A batch of blocks: their registers, shared and local memory, and the execution of one instruction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpusim.diagnostics import InputError
from gpusim.machine.address_map import (
    ARRAYS_PER_RANK,
    FIRST_RANK,
    SCRATCH_END,
    SCRATCH_SHIFT,
    function_address,
    real_shared_address,
)
from gpusim.machine.clusters import Clusters
from gpusim.machine.decode import Op
from gpusim.machine.frames import EVERY_REGISTER, Frame
from gpusim.machine.in_flight import InFlight
from gpusim.machine.lanes import ALL, NONE, both, compact, reinterpret
from gpusim.machine.mbarriers import MBarriers
from gpusim.machine.memory import Region
from gpusim.machine.observer import Step
from gpusim.machine.program import MAX_SHARED_ARRAYS
from gpusim.machine.scheduler import Scheduler
from gpusim.machine.special import is_special, special_register
from gpusim.numerics.formats import UNSIGNED, Array
from gpusim.ptx.ir import Variable

if TYPE_CHECKING:
    from gpusim.machine.grid import Run
    from gpusim.machine.instructions.async_copy import PendingCopy

_ZERO = np.zeros((1, 1), np.uint32)
_FIRST_LOCAL_ARRAY = MAX_SHARED_ARRAYS + 2


def _array_number(address: int) -> int:
    """That of the nearest shared or local array."""
    return (address + (1 << (SCRATCH_SHIFT - 1))) >> SCRATCH_SHIFT


class ScatteredBlocks(tuple[int, ...]):
    """Blocks from all over a grid, in order, that run as one batch. The checks need consecutive ones."""

    @property
    def start(self) -> int:
        return self[0]

    @property
    def stop(self) -> int:
        return self[-1] + 1


Blocks = range | ScatteredBlocks


class Batch:
    """Some consecutive blocks of a grid, which run together so that each NumPy call serves many lanes.

    Row r of every register and mask belongs to block `blocks[r]`.
    """

    def __init__(self, run: Run, blocks: Blocks) -> None:
        self.run, self.blocks = run, blocks
        self.span = range(blocks.start, blocks.stop)
        self.geometry = geometry = run.job.geometry
        self.shape = (len(blocks), geometry.width)
        self.rows = np.arange(len(blocks))[:, None]
        self._block_numbers = self.rows + blocks.start if isinstance(blocks, range) else np.array(blocks)[:, None]
        self.launched = ALL if geometry.threads == geometry.width else geometry.thread_ids < geometry.threads
        """The lanes that are threads. The others only fill up a block's last warp."""
        self.live = self.launched
        """The lanes that have not exited."""
        self.carry: Array = _ZERO
        self.copies: list[PendingCopy] = []
        self.committed_groups: Array = np.zeros((1, 1), np.int64)
        self.in_flight, self.mbarriers = InFlight(), MBarriers(self)
        self._scratch: dict[int, Region] = {}
        """Shared and local arrays, by their number in the address map."""
        self._local_addresses: dict[tuple[int, Variable], int] = {}

        program = run.job.program
        for key, variable in program.shared.items():
            address = program.shared_addresses[key]
            nbytes = run.job.shared_bytes if variable.extern else variable.nbytes
            if address >> SCRATCH_SHIFT not in self._scratch:
                view = program.view_of(variable, nbytes)
                self._scratch[address >> SCRATCH_SHIFT] = Region.scratch("shared", address, nbytes, view, self.rows)
        self.root = self.enter(Frame(program.entry), run.memory.parameter_addresses)
        self.scheduler = Scheduler(self)

    def close(self) -> None:
        """Break the cycles through the scheduler, so that the batch's memory is freed at once."""
        self.scheduler.close()
        del self.scheduler, self.mbarriers

    @property
    def scratch_regions(self) -> list[Region]:
        return list(self._scratch.values())

    def region_near(self, address: int) -> Region | None:
        if address >= SCRATCH_END:
            return self.run.memory.region_near(address)
        return self._scratch.get(_array_number(address))

    def in_own_block(self, address: int) -> int:
        """An address, without the rank that `mapa` may have put into it."""
        number = _array_number(address)
        if address >= SCRATCH_END or number < FIRST_RANK or number in self._scratch:
            return address
        return address - (number - number % ARRAYS_PER_RANK << SCRATCH_SHIFT)

    def shared_address(self, real: int) -> int:
        """Our address for a GPU's, such as the one in a matrix descriptor. Between arrays, it is in the one below."""
        arrays = [region.address + region.start for region in self._scratch.values() if region.space == "shared"]
        below = (address for address in arrays if real_shared_address(address) <= real)
        start = max(below, key=real_shared_address, default=0)
        return start + real - real_shared_address(start)

    def enter(self, frame: Frame, parameters: dict[str, int]) -> Frame:
        """Give a new frame its special registers and the addresses of its symbols."""
        for symbol, (slot, _) in frame.routine.symbols.items():
            if is_special(symbol.name):
                blocks = self._block_numbers
                frame.registers[slot] = special_register(symbol.name, self.geometry, blocks, self.run.facts)
            else:
                address = parameters.get(symbol.name) or self._address_of(frame, symbol.name)
                frame.registers[slot] = np.full((1, 1), address + symbol.offset % 2**32, np.int64)
        return frame

    def _address_of(self, frame: Frame, name: str) -> int:
        job, own = self.run.job, frame.routine.variables.get(name)
        if (key := (frame.routine.function.name if own else "", name)) in job.program.shared:
            return job.program.shared_addresses[key]
        if own:
            return self.local_address(frame, own)
        return job.variables[name].address if name in job.variables else function_address(name)

    def local_address(self, frame: Frame, variable: Variable) -> int:
        """A function that recurses needs its local arrays once for each depth. Copies of one function share them."""
        key = (frame.depth, variable)
        if key not in self._local_addresses:
            number = _FIRST_LOCAL_ARRAY + len(self._local_addresses)
            address = self._local_addresses[key] = number << SCRATCH_SHIFT
            if address >= SCRATCH_END or (number >= FIRST_RANK and self.geometry.cluster_blocks > 1):
                count = len(self._local_addresses) // 100 * 100
                raise InputError(
                    f"over {count:,} local arrays and call parameters are in use at once; recurse less deeply"
                )
            view = self.run.job.program.view_of(variable, variable.nbytes)
            lanes = self.rows * self.geometry.width + self.geometry.thread_ids
            self._scratch[number] = Region.scratch("local", address, variable.nbytes, view, lanes)
        return self._local_addresses[key]

    def retire(self, lanes: Array) -> None:
        self.live = NONE if lanes is self.live else compact(both(self.live, ~lanes))
        if self.geometry.cluster_blocks > 1:
            self.scheduler.condition(Clusters).on_exit()

    def inputs(self, frame: Frame, op: Op) -> list[Array]:
        registers = frame.registers
        return [
            value if (value := registers[slot]).dtype is dtype else reinterpret(value, dtype)
            for slot, dtype in op.sources
        ]

    def execute(self, frame: Frame, op: Op, mask: Array, keep: int) -> None:
        """Run one instruction for the lanes of `mask`.

        It is computed for every lane, since that is cheaper than picking some out. `keep` has a bit for each register
        that the other lanes still need: only there must the result be merged with the old value.
        """
        inputs, step = self.inputs(frame, op), None
        if op.effects.is_pure:
            results = self.run.accelerator.functions.get(op, op.function)(*op.arguments(inputs))
            if self.run.hooks.on_step:
                step = Step(self, frame, op, mask, inputs)
        else:
            step = Step(self, frame, op, mask, inputs)
            results = op.function(step, *op.arguments(inputs))
        outputs = self.write(frame, op, results, mask, keep)
        if step:
            self.report(step, outputs)

    def write(self, frame: Frame, op: Op, results: Any, mask: Array, keep: int = EVERY_REGISTER) -> list[Array]:
        """Put an instruction's results into its registers, and free the registers that nobody reads again."""
        registers = frame.registers
        outputs = [results] if type(results) is np.ndarray else list(results or ())[: len(op.targets)]
        if op.widen:
            outputs = [(x if x.dtype.kind == "i" else x.view(UNSIGNED[x.itemsize])).astype(op.widen) for x in outputs]
        for slot, value in zip(op.targets, outputs):
            if keep >> slot & 1:
                value = np.where(mask, value, reinterpret(registers[slot], value.dtype))
            registers[slot] = value
        for slot in op.dead:
            if not keep >> slot & 1:
                registers[slot] = _ZERO
        self.run.time += 1
        return outputs

    def report_control(self, step: Step) -> None:
        """For an instruction that writes no register, and only sends lanes somewhere."""
        self.run.time += 1
        self.report(step, [])

    def report(self, step: Step, outputs: list[Array]) -> None:
        """Show a step to the observers."""
        step.outputs, hooks = outputs, self.run.hooks
        if not step.op.effects.is_pure:
            self.in_flight.follow(step)
            for hook in hooks.on_effect:
                hook(step)
        for hook in hooks.on_step:
            hook(step)
