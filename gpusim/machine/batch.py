"""A batch of blocks: their registers, shared and local memory, and the execution of one instruction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpusim.diagnostics import InputError
from gpusim.machine.decode import Op
from gpusim.machine.lanes import ALL, reinterpret
from gpusim.machine.memory import FAR_SHIFT, NEAR_LIMIT, NEAR_SHIFT, Allocation
from gpusim.machine.observer import Step
from gpusim.machine.program import MAX_SHARED_ARRAYS, Routine
from gpusim.machine.special import is_special, special_register
from gpusim.machine.syntax import Kind
from gpusim.numerics.formats import UNSIGNED, Array
from gpusim.ptx.ir import Variable

if TYPE_CHECKING:
    from gpusim.machine.grid import Run
    from gpusim.machine.instructions.async_copy import PendingCopy

EVERY_REGISTER = -1
_FREED = np.zeros((1, 1), np.uint32)


class Frame:
    """The registers of one function, as reached through one chain of calls."""

    def __init__(self, routine: Routine, path: tuple[int, ...] = (), caller: tuple[Frame, Op] | None = None) -> None:
        self.routine, self.path, self.caller = routine, path, caller
        self.depth: int = caller[0].depth + 1 if caller else 0
        self.registers = list(routine.initial)


class Batch:
    def __init__(self, run: Run, blocks: range) -> None:
        self.run, self.blocks = run, blocks
        self.geometry = geometry = run.job.geometry
        self.shape = (len(blocks), geometry.width)
        self.launched = ALL if geometry.threads == geometry.width else geometry.thread_ids < geometry.threads
        self.live = self.launched
        """Lanes that have not exited."""
        self.rows = np.arange(len(blocks))[:, None]
        self.carry: Array = _FREED
        self.copies: list[PendingCopy] = []
        self.committed_groups: Array = np.zeros((1, 1), np.int64)
        self._near: dict[int, Allocation] = {}
        self._locals: dict[tuple[Routine, int, str], int] = {}

        program = run.job.program
        for key, variable in program.shared.items():
            address = program.shared_addresses[key]
            nbytes = run.job.shared_bytes if variable.extern else variable.nbytes
            if address >> NEAR_SHIFT not in self._near:
                view = program.view_of(variable, nbytes)
                self._near[address >> NEAR_SHIFT] = Allocation.scratch("shared", address, nbytes, view, self.rows)
        self.root = self.enter(Frame(program.entry), run.parameters)

    def allocation_near(self, address: int) -> Allocation | None:
        table, shift = (self._near, NEAR_SHIFT) if address < NEAR_LIMIT else (self.run.far, FAR_SHIFT)
        return table.get((address + (1 << (shift - 1))) >> shift)

    def enter(self, frame: Frame, parameters: dict[str, int]) -> Frame:
        """Give a new frame its special registers and the addresses of its symbols."""
        run, routine = self.run, frame.routine
        program = run.job.program
        for symbol, (slot, _) in routine.symbols.items():
            name, own = symbol.name, routine.variables.get(symbol.name)
            if is_special(name):
                frame.registers[slot] = special_register(name, self.geometry, self.rows + self.blocks.start, run.facts)
                continue
            if name in parameters:
                address = parameters[name]
            elif (key := (routine.function.name if own else "", name)) in program.shared:
                address = program.shared_addresses[key]
            else:
                address = self._local(frame, own) if own else program.address_of(name)
            frame.registers[slot] = np.full((1, 1), address + symbol.offset % 2**32, np.int64)
        return frame

    def _local(self, frame: Frame, variable: Variable) -> int:
        key = (frame.routine, frame.depth, variable.name)
        if key not in self._locals:
            address = self._locals[key] = (MAX_SHARED_ARRAYS + 2 + len(self._locals)) << NEAR_SHIFT
            if address >= NEAR_LIMIT:
                raise InputError("over 1,500 local arrays and call parameters are in use at once; recurse less deeply")
            view = self.run.job.program.view_of(variable, variable.nbytes)
            lanes = self.rows * self.geometry.width + self.geometry.thread_ids
            self._near[address >> NEAR_SHIFT] = Allocation.scratch("local", address, variable.nbytes, view, lanes)
        return self._locals[key]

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
        if op.kind is Kind.PURE:
            results = op.function(*op.arguments(inputs))
            if self.run.hooks.on_step:
                step = Step(self, frame, op, mask, inputs)
        else:
            step = Step(self, frame, op, mask, inputs)
            results = op.function(step, *op.arguments(inputs))
        outputs = self.write(frame, op, results, mask, keep)
        if step:
            self.report(step, outputs)

    def write(self, frame: Frame, op: Op, results: Any, mask: Array, keep: int) -> list[Array]:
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
                registers[slot] = _FREED
        self.run.time += 1
        return outputs

    def report(self, step: Step, outputs: list[Array]) -> None:
        step.outputs, hooks = outputs, self.run.hooks
        if step.op.kind is not Kind.PURE:
            for hook in hooks.on_effect:
                hook(step)
        for hook in hooks.on_step:
            hook(step)
