"""Which lanes run next.

Each lane has its own program counter, as on every GPU since Volta. Lanes at the same instruction form a group, and
the group with the lowest counter runs. Compilers put a branch's arms before the place where they join, and a loop's
exit after the loop, so that rule alone makes lanes reconverge. Groups that must wait step aside.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpusim.diagnostics import KernelError
from gpusim.gpus import WARP_SIZE
from gpusim.machine import faults
from gpusim.machine.batch import EVERY_REGISTER, Batch, Frame
from gpusim.machine.decode import Op
from gpusim.machine.instructions import SYSTEM_CALLS
from gpusim.machine.lanes import ALL, NONE, both, compact, first_lane, lane_of, reinterpret, split
from gpusim.machine.observer import Arrival, Phase, Step
from gpusim.machine.polling import PATIENCE, Trip
from gpusim.machine.syntax import Kind
from gpusim.machine.waiting import AtBarrier, Group, barrier_reduction, completed_lanes, gathered_lanes, union
from gpusim.numerics.formats import Array

MAX_CALL_DEPTH = 256
BARRIERS = 16

Groups = dict[tuple[int, ...], Group]


def _join(groups: Groups, group: Group) -> None:
    """Lanes that reach the same instruction become one group again."""
    key = group.key
    groups[key] = replace(group, mask=union([groups[key].mask, group.mask])) if key in groups else group


def _by_value(values: Array, mask: Array | None) -> Iterator[tuple[int, Array]]:
    """Each distinct value, with the lanes that hold it."""
    while mask is not None:
        value = lane_of(values, *first_lane(mask))
        lanes, mask = split(mask, values == value)
        assert lanes is not None
        yield int(value), lanes


class Scheduler:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.current = Group(batch.root, 0, batch.live)
        self.op = self.current.op
        self.ready: Groups = {self.current.key: self.current}
        self.at_collective: Groups = {}
        self.at_barrier: list[AtBarrier] = []
        self.polling: Groups = {}
        self.stuck_since: dict[tuple[int, ...], int] = {}
        self.trips: dict[tuple[int, ...], Trip] = {}

    def run(self) -> bool:
        """True when every lane has exited; False if those left are polling memory that does not change."""
        run = self.batch.run
        while True:
            changes = run.memory_changes
            for group in self.polling.values():
                _join(self.ready, group)
            self.polling, self.stuck_since = {}, {}
            while self.ready or self._release():
                self._advance(self.ready.pop(min(self.ready)))
            if not self.polling:
                if self.at_collective or any(arrival.waits for arrival in self.at_barrier):
                    raise self.deadlock()
                return True
            if changes == run.memory_changes:
                return False

    @property
    def stuck(self) -> bool:
        """Whether only a store by another batch could get this one moving."""
        return all(since == self.batch.run.memory_changes for since in self.stuck_since.values())

    def deadlock(self, *notes: str) -> KernelError:
        waiting = [(g.op, g.mask, "polling in this loop") for g in self.polling.values()]
        waiting += [(g.op, g.mask, "waiting for the other lanes of the mask") for g in self.at_collective.values()]
        waiting += [(a.group.op, a.group.mask, f"waiting at barrier {a.number}") for a in self.at_barrier if a.waits]
        return faults.deadlock(self.batch, waiting, *notes)

    @property
    def waiting(self) -> list[Group]:
        at_barrier = (arrival.group for arrival in self.at_barrier if arrival.waits)
        return [*self.at_collective.values(), *self.polling.values(), *at_barrier]

    def _others(self) -> list[Group]:
        if not (self.ready or self.at_collective or self.at_barrier or self.polling):
            return []
        return [*self.ready.values(), *self.waiting]

    def _keep(self, frame: Frame, others: list[Group]) -> int:
        """The registers of `frame` that other groups still need."""
        keep = 0
        for other in others:
            if other.frame is frame:
                keep |= frame.routine.live[other.pc]
            elif other.frame.path[: len(frame.path)] == frame.path:
                return EVERY_REGISTER
        return keep

    def _go(self, frame: Frame, pc: int, mask: Array | None) -> None:
        if mask is not None:
            _join(self.ready, Group(frame, pc, mask))

    def _advance(self, group: Group) -> None:
        """Run a group as far as the next place where lanes may part or meet."""
        batch, frame, others = self.batch, group.frame, self._others()
        group = group if others else Group(frame, group.pc, batch.live)
        self.current, keep = group, self._keep(frame, others)
        for op in frame.routine.runs[group.pc]:
            self.op = op
            lanes: Array | None = group.mask
            idle = None
            if op.guard is not None:
                lanes, idle = split(group.mask, reinterpret(frame.registers[op.guard], ALL.dtype))
                if op.instruction.guard and op.instruction.guard.negated:
                    lanes, idle = idle, lanes
            if op.kind is Kind.CONTROL or op.kind is Kind.COLLECTIVE:
                self._go(frame, op.index + 1, idle)
                self._control(group, op, lanes, alone=not others and idle is None)
                return
            if lanes is not None:
                batch.execute(frame, op, lanes, keep if idle is None else keep | frame.routine.live[op.index + 1])
        self._go(frame, op.index + 1, group.mask)

    def _control(self, group: Group, op: Op, lanes: Array | None, alone: bool) -> None:
        batch, frame, opcode = self.batch, group.frame, op.form.opcode
        if opcode == "bra":
            step = Step(batch, frame, op, group.mask, [frame.registers[op.guard]] if op.guard is not None else [])
            step.taken = NONE if lanes is None else lanes
            self._report(step)
            if lanes is not None:
                self._jump(frame, op, frame.routine.targets[op.index][0], lanes)
        elif lanes is None:
            return
        elif op.kind is Kind.COLLECTIVE:
            _join(self.at_collective, Group(frame, op.index, lanes))
            self._meet([self.at_collective[(*frame.path, op.index)]], alone, all_or_none=True)
        else:
            step = Step(batch, frame, op, lanes, batch.inputs(frame, op))
            if opcode in ("bar", "barrier"):
                self._arrive(step, alone)
            elif opcode == "call":
                self._call(step)
            else:
                self._report(step)
                self._switch(step) if opcode == "brx" else self._leave(step)

    def _report(self, step: Step) -> None:
        self.batch.run.time += 1
        self.batch.report(step, [])

    # Branches and calls

    def _jump(self, frame: Frame, op: Op, target: int, lanes: Array) -> None:
        routine, run = frame.routine, self.batch.run
        if target <= op.index and (slots := routine.polls.get(op.index)) is not None:
            last = self.trips.get(key := (*frame.path, op.index))
            registers = [frame.registers[slot] for slot in slots]
            trip = self.trips[key] = Trip(last.number + 1 if last else 1, run.memory_changes, lanes, registers)
            if (stuck := last is not None and trip.repeats(last)) or trip.number % PATIENCE == 0:
                _join(self.polling, Group(frame, target, lanes))
                self.stuck_since[key] = run.memory_changes if stuck else -1
                return
        there = routine.ops[target]
        if there.form.opcode == "ret" and there.guard is None and frame.caller is None:
            # An early `return`. Leaving at once spares the lanes that stay from waiting for these.
            self._control(Group(frame, target, lanes), there, lanes, alone=False)
        else:
            self._go(frame, target, lanes)

    def _switch(self, step: Step) -> None:
        targets = step.frame.routine.targets[step.op.index]
        for index, lanes in _by_value(step.inputs[0], step.mask):
            if index >= len(targets):
                message = f"takes branch {index} of a table of {len(targets)}"
                raise faults.fault(step, "out-of-bounds", lanes, message, "check the index before `brx.idx`")
            self._jump(step.frame, step.op, targets[index], lanes)

    def _call(self, step: Step) -> None:
        batch, frame, op = self.batch, step.frame, step.op
        program = batch.run.job.program
        for address, lanes in _by_value(step.inputs[0], step.mask):
            call = Step(batch, frame, op, lanes, step.inputs)
            name = program.functions_at.get(address, "")
            function = program.module.functions.get(name)
            counts = len(op.sources_of("argument")), len(op.sources_of("result"))
            if not function or function.is_entry or counts != (len(function.params), len(function.returns)):
                message = "calls something that is not a device function with these parameters"
                raise faults.fault(call, "out-of-bounds", lanes, message, "check the function pointer")
            if name in program.routines:
                call.callee = self._enter(call, name, address)
                self._go(call.callee, 0, lanes)
            else:
                SYSTEM_CALLS[name](call)
                self._go(frame, op.index + 1, lanes)
            self._report(call)

    def _enter(self, call: Step, name: str, address: int) -> Frame:
        batch, frame, op = self.batch, call.frame, call.op
        if frame.depth >= MAX_CALL_DEPTH:
            message = f"is {MAX_CALL_DEPTH} calls deep in `{name}`"
            raise faults.fault(call, "stack-overflow", call.mask, message, "check that the recursion ends")
        routine, path = batch.run.job.program.routines[name], (*frame.path, op.index, address)
        passed = list(zip(routine.function.params + routine.function.returns, call.inputs[1:]))
        callee = next((f for other in self._others() for f in _callers(other.frame) if f.path == path), None)
        if callee is None:
            addresses = {param.name: int(value.item(0)) for param, value in passed if param.space == "param"}
            callee = batch.enter(Frame(routine, path, (frame, op)), addresses)
        for param, value in passed[: len(routine.function.params)]:
            if param.space == "reg":
                _merge(callee, routine.slots[param.name], value, call.mask)
        return callee

    def _leave(self, step: Step) -> None:
        batch, frame = self.batch, step.frame
        if step.op.form.opcode == "exit" or frame.caller is None:
            batch.live = NONE if step.mask is batch.live else compact(both(batch.live, ~step.mask))
            return
        caller, call = frame.caller
        for result, source in zip(frame.routine.function.returns, call.sources_of("result")):
            if result.space == "reg":
                _merge(caller, call.sources[source].slot, frame.registers[frame.routine.slots[result.name]], step.mask)
        self._go(caller, call.index + 1, step.mask)

    # Waiting

    def _release(self) -> bool:
        """With nothing ready, let go whoever has no more to wait for."""
        for group in list(self.at_collective.values()):
            self._meet([group])
        if not self.ready:
            # Lanes may also meet at different instructions, if those are spelled alike.
            alike: dict[str, list[Group]] = {}
            for group in self.at_collective.values():
                if "aligned" not in group.op.form:
                    alike.setdefault(group.op.instruction.spelling, []).append(group)
            for groups in alike.values():
                self._meet(groups)
        if not self.ready:
            for number in sorted({arrival.number for arrival in self.at_barrier}):
                self._complete(number)
        return bool(self.ready)

    def _meet(self, groups: list[Group], alone: bool = False, all_or_none: bool = False) -> None:
        """Run a collective for those lanes of `groups` whose partners are all there."""
        batch, first = self.batch, groups[0]
        inputs = batch.inputs(first.frame, first.op)
        arguments = first.op.arguments(inputs)
        for other in groups[1:]:
            theirs = batch.inputs(other.frame, other.op)
            inputs = [np.where(other.mask, new, old) for new, old in zip(theirs, inputs)]
            arguments = [np.where(other.mask, new, old) for new, old in zip(other.op.arguments(theirs), arguments)]
        joint = Step(batch, first.frame, first.op, union([group.mask for group in groups]), inputs)
        lanes = gathered_lanes(joint, alone)
        if lanes is None or (all_or_none and lanes is not joint.mask):
            return
        joint.mask = lanes
        results, steps = first.op.function(joint, *arguments), []
        for group in groups:
            going, staying = (group.mask, None) if lanes is group.mask else split(group.mask, lanes)
            del self.at_collective[group.key]
            if staying is not None:
                self.at_collective[group.key] = replace(group, mask=staying)
            if going is not None:
                step = joint if len(groups) == 1 else Step(batch, group.frame, group.op, going, inputs)
                step.source_threads, step.absent = joint.source_threads, joint.absent
                step.outputs = batch.write(
                    group.frame, group.op, results, going, self._keep(group.frame, self._others())
                )
                steps.append(step)
                self._go(group.frame, group.pc + 1, going)
        for step in steps:
            step.partners = tuple(steps) if len(steps) > 1 else ()
            batch.report(step, step.outputs)

    def _arrive(self, step: Step, alone: bool) -> None:
        op = step.op
        operands = dict(zip(op.roles, op.arguments(step.inputs)))
        if "red" not in op.form:  # A reduction is reported when it has its result.
            self._report(step)
        for number, lanes in _by_value(operands["a"], step.mask):
            threads = int(lane_of(operands["b"], *first_lane(lanes))) if "b" in operands else None
            if number >= BARRIERS or (threads is not None and (threads == 0 or threads % WARP_SIZE)):
                message = f"names barrier {number}" + ("" if threads is None else f" for {threads} threads")
                help = f"barriers are numbered 0 to {BARRIERS - 1}, and count threads in whole warps"
                raise faults.fault(step, "bad-mask", lanes, message, help)
            group = Group(step.frame, op.index, lanes)
            arrival = AtBarrier(group, number, threads, self.batch.run.time, operands.get("c", ALL))
            self.at_barrier.append(arrival)
            if not arrival.waits:
                self._go(step.frame, op.index + 1, lanes)
            if alone and lanes is step.mask and threads is None:
                self.at_barrier.remove(arrival)
                self._pass([arrival], whole_batch=True)
            elif threads is not None:
                self._complete(number)

    def _complete(self, number: int) -> None:
        while arrivals := [arrival for arrival in self.at_barrier if arrival.number == number]:
            lanes = completed_lanes(self.batch, arrivals)
            if not lanes.any():
                return
            self.at_barrier = [arrival for arrival in self.at_barrier if arrival.number != number]
            passing = []
            for arrival in arrivals:
                going, staying = split(arrival.group.mask, lanes)
                passing += [] if going is None else [arrival.only(going)]
                self.at_barrier += [] if staying is None else [arrival.only(staying)]
            self._pass(passing, whole_batch=arrivals[0].threads is None and not (self.batch.live & ~lanes).any())

    def _pass(self, arrivals: list[AtBarrier], whole_batch: bool) -> None:
        batch = self.batch
        for arrival in arrivals:
            frame, op, mask = arrival.group.frame, arrival.group.op, arrival.group.mask
            if "red" in op.form:
                step = Step(batch, frame, op, mask, batch.inputs(frame, op))
                result = barrier_reduction(batch, arrivals, op.form["OP"])
                batch.report(step, batch.write(frame, op, result, mask, EVERY_REGISTER))
            if arrival.waits:
                self._go(frame, op.index + 1, mask)
        if hooks := batch.run.hooks.on_barrier:
            seen = [Arrival(a.group.op, a.group.mask, a.time, a.waits) for a in arrivals]
            phase = Phase(batch, seen, arrivals[0].threads is None, whole_batch)
            for hook in hooks:
                hook(phase)


def _callers(frame: Frame | None) -> Iterator[Frame]:
    while frame:
        yield frame
        frame = frame.caller[0] if frame.caller else None


def _merge(frame: Frame, slot: int, value: Array, mask: Array) -> None:
    frame.registers[slot] = np.where(mask, value, reinterpret(frame.registers[slot], value.dtype))
