"""How long each warp would take if it had the GPU to itself, waiting only for its own results and at barriers.

A scoreboard holds the cycle at which each register will be ready. A *region* is the code between two branches or
waits. The assembler orders a region as it likes, so an instruction is taken to start as soon as its operands are ready.
The warp's clock is the latest start so far, plus a cycle for each machine instruction issued since.
All the sampled warps are followed at once: each array here has an item for each.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from dataclasses import dataclass

import numpy as np

from gpusim.machine.decode import Op
from gpusim.machine.frames import Frame
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Completion, Control, Proxy, Wait
from gpusim.timing.assembly import Assembly
from gpusim.timing.constants import Constants
from gpusim.timing.costs import FREE, Cost
from gpusim.timing.memory import PORT, MemoryUse
from gpusim.timing.prediction import Limit
from gpusim.timing.trace import BarrierRelease, Trace

_LOAD_REGISTERS_OUTSIDE_LOOPS, _MOST_LOAD_REGISTERS = 32, 256
"""A load holds its registers until it ends, so the assembler starts only so many ahead of their use."""
_FALLING_THROUGH = 0.4
"""The part of a branch's latency that a warp pays if it does not jump."""
_LATENCY_SPREAD = 0.12
"""How much a miss's latency varies, as a part of it."""
_BARRIER_CYCLES_PER_WARP, _CALIBRATED_WARPS = 2, 8
"""A block with fewer warps than the one that was measured gets through a barrier sooner."""


@dataclass(frozen=True)
class Paths:
    """Each warp's critical path.

    A *phase* runs from one of a block's barriers to the next; the last MMA ends one too.
    """

    phase_starts: list[int]
    """The first step of each."""
    cycles: Array
    """(phases, warps)"""
    causes: dict[tuple[Op, Limit], float]
    """Where the cycles of all the warps went. A wait for a load counts against the load, not its user."""


def paths(trace: Trace, assembly: Assembly, memory: MemoryUse, warps_per_block: int, gpu: Constants) -> Paths:
    board = _Scoreboard(trace, assembly, memory, warps_per_block, gpu)
    last_mma = max((step for step, op in enumerate(trace.ops) if assembly.costs[op].tensor), default=None)
    for step in range(len(trace.ops)):
        board.follow(step)
        if step == last_mma:  # No result is stored before the product is complete.
            board.end_phase(step + 1)
    board.end_phase(len(trace.ops))
    return Paths(board.phase_starts[:-1], np.array(board.phases), board.causes)


class _Scoreboard:
    def __init__(self, trace: Trace, assembly: Assembly, memory: MemoryUse, warps: int, gpu: Constants) -> None:
        self._trace, self._assembly, self._memory, self._warps, self._gpu = trace, assembly, memory, warps, gpu
        self._row_of = {step: row for row, step in enumerate(memory.steps.tolist())}
        zeros = np.zeros(len(trace.lanes[0]))
        self._clock = self._region_start = self._counted_to = self._tensor_free = zeros
        self._lanes, self._active, self._weight = trace.lanes[0], self._mask(trace.lanes[0]), 1.0
        self._phase, self._total = zeros, 0.0
        self.phase_starts, self.phases = [0], list[Array]()
        self.causes: dict[tuple[Op, Limit], float] = defaultdict(float)

        self._ready: dict[Frame, dict[int, Array]] = defaultdict(dict)
        self._loaded_by: dict[int, Op] = {}
        """For the registers that a load from global memory has filled, and that nobody has read since."""
        self._stores: dict[str, dict[tuple[int, ...], Array]] = defaultdict(dict)
        """When this region's last store starts, by its space and the register that holds its address."""
        self._loads: deque[Array] = deque(maxlen=_MOST_LOAD_REGISTERS)
        """When each register that a recent load from global memory took is free again."""
        self._last_load = zeros, zeros
        """When the latest load from global memory starts, and when it ends."""
        self._pipes = [zeros] * 3
        """When each of the slow pipes will have taken all the instructions so far."""
        self._done: dict[Op | int, Array] = {}
        """When the last execution of a merged load ends, by its op; and each asynchronous copy, by its step."""
        self._mma_groups: deque[Array] = deque([zeros], maxlen=8)
        self._signalled: dict[int, Array] = {}
        """When each block last arrived at an mbarrier, by its address."""
        self._trips: dict[Op, int] = defaultdict(int)

    @staticmethod
    def _mask(lanes: Array) -> Array | None:
        return None if lanes.all() else lanes > 0

    def _where_active(self, new: Array, old: Array) -> Array:
        return new if self._active is None else np.where(self._active, new, old)

    def _latest_in_block(self, times: Array) -> Array:
        return np.repeat(times.reshape(-1, self._warps).max(axis=1), self._warps)

    def follow(self, step: int) -> None:
        """Move the clocks and the registers' ready times past one step of the trace."""
        trace = self._trace
        op, lanes, weight = trace.ops[step], trace.lanes[step], trace.weights[step]
        for barrier in trace.barriers.get(step, ()):
            self._pass_barrier(barrier, step)
        if weight != self._weight:
            self._add_to_phase()
            self._weight = weight
        if lanes is not self._lanes:
            self._lanes, self._active = lanes, self._mask(lanes)
        if op in self._assembly.unrolled:
            self._trips[op] += 1
            if self._trips[op] % self._assembly.unrolled[op]:
                return  # Unrolling has removed this trip's branch.
        cost, ready = self._assembly.costs[op], self._ready[trace.frames[step]]
        start, awaited_load = self._operands_ready(op, ready)
        if op in self._assembly.predicated:
            self._predicate(op, trace.frames[step], start)
        if step in self._row_of:
            start, done = self._access(step, op, start)
        elif op in self._assembly.merged_into:
            done = self._done.get(self._assembly.merged_into[op], start)
        elif cost.ends_region:
            start = self._wait(step, op, np.maximum(start, self._clock))
            done = start + cost.latency
            if step in trace.slow:
                done = done + trace.slow[step] * self._assembly.slow_paths[op].latency
        else:
            done = start if cost is FREE else start + cost.latency
        if cost.tensor:
            done = self._queue_mma(op, cost, start)
        for slot in op.targets:
            ready[slot] = self._where_active(done, ready.get(slot, self._region_start))
            if awaited_load and not cost.issue:
                self._loaded_by[slot] = awaited_load
        if cost.issue:
            self._issue(step, op, cost, start, done, awaited_load)

    def _operands_ready(self, op: Op, ready: dict[int, Array]) -> tuple[Array, Op | None]:
        """When its last operand is ready, and the load from global memory that it is the first to wait for, if any."""
        start, load = self._region_start, None
        for slot, _ in op.sources:
            if slot in ready:
                start = np.maximum(start, ready[slot])
                load = self._loaded_by.pop(slot, load)
        if op.guard in ready:  # A guard is needed earlier in the pipeline than an operand.
            start = np.maximum(start, ready[op.guard] + self._gpu.predicate_latency - self._gpu.integer_latency - 1)
        return start, load

    def _predicate(self, branch: Op, frame: Frame, known: Array) -> None:
        """An arm's results wait for its guard, taken or not. So do the loads that cannot pass one of its stores."""
        ready = self._ready[frame]
        for op in frame.routine.ops[branch.index + 1 : branch.branch_targets[0]]:
            if op.effects.stores_to:
                self._stores[op.effects.space][()] = self._where_active(known, self._region_start)
            for slot in ready.keys() & op.targets:
                ready[slot] = self._where_active(np.maximum(ready[slot], known), ready[slot])

    def _access(self, step: int, op: Op, start: Array) -> tuple[Array, Array]:
        """When a memory access starts, and when its result is ready."""
        effects, row = op.effects, self._row_of[step]
        space, latency = self._memory.spaces[row], self._memory.latency[row]
        if effects.proxy is Proxy.ASYNC:  # Its bytes are the whole block's, and not the issuing warp's.
            latency = self._latest_in_block(latency) + self._gpu.bulk_copy_latency - self._gpu.l2_latency
        if effects.loads_from and effects.stores_to and not effects.is_strong:  # an asynchronous copy
            start = np.maximum(start, self._clock)
            if effects.proxy is not Proxy.ASYNC:  # The block's warps queue to send theirs, before they can go on.
                start = start + np.repeat(self._memory.demand[row, PORT], self._warps)
            self._done[step] = self._where_active(start + latency, 0 * start)
            return start, start
        # An earlier store might be to the same address, unless both are one register plus a constant.
        base = tuple(op.sources[index].slot for index in op.address_sources)
        if "nc" not in op.form:
            for other_base, stored in self._stores[space].items():
                start = start if other_base == base else np.maximum(start, stored)
        if effects.stores_to:
            self._stores[space][base] = self._where_active(start, self._stores[space].get(base, self._region_start))
        done = start + latency
        if space == "global" and set(op.targets).difference(op.dead):
            start, done = self._load(step, op, start)
        self._done[op] = done
        return start, done

    def _load(self, step: int, op: Op, start: Array) -> tuple[Array, Array]:
        """A load from global memory must wait until earlier ones have left it enough registers."""
        row = self._row_of[step]
        words = sum({request.number: math.ceil(request.size / 4) for request in self._trace.requests[step]}.values())
        registers = self._assembly.load_registers.get(op, _LOAD_REGISTERS_OUTSIDE_LOOPS)
        for_others = max(round(registers / words) - 1, 0) * words
        if len(self._loads) > for_others:
            start = np.maximum(start, self._loads[-1 - for_others])
        done = self._in_order(start, start + self._memory.latency[row], self._memory.passes[row])
        self._loads += [self._where_active(done, 0 * start)] * words
        self._loaded_by |= dict.fromkeys(op.targets, op)
        return start, done

    def _in_order(self, start: Array, done: Array, passes: Array) -> Array:
        """L1 answers a warp's loads in order, so even a hit waits for a miss that started before it.

        Misses vary, so the last of several ends later than one alone is expected to.
        """
        last_start, last_done = self._last_load
        is_later = (start >= last_start) & (self._lanes > 0)
        spread = np.maximum(done - start - self._gpu.l2_latency / 2, 1) * _LATENCY_SPREAD
        done = np.where(is_later, np.logaddexp(done / spread, (last_done + passes) / spread) * spread, done)
        self._last_load = np.where(is_later, start, last_start), np.where(is_later, done, last_done)
        return done

    def _queue_mma(self, op: Op, cost: Cost, start: Array) -> Array:
        """A warp's MMAs go through its tensor core one after another."""
        is_asynchronous = op.effects.completes_by is not None
        begins = np.maximum(self._clock if is_asynchronous else start, self._tensor_free)
        self._tensor_free = self._where_active(begins + cost.tensor, self._tensor_free)
        return start if is_asynchronous else begins + cost.latency

    def _wait(self, step: int, op: Op, start: Array) -> Array:
        """When the asynchronous work that this step waits for is over: copies, an mbarrier's phase, or MMAs."""
        effects, trace = op.effects, self._trace
        for copy in trace.awaited.get(step, ()):
            done = self._done.get(copy, start)
            start = np.maximum(start, self._latest_in_block(done) if effects.uses_mbarrier else done)
        if effects.waits_for is Wait.PHASE:
            start = np.maximum(start, self._signalled.get(trace.mbarriers.get(step, 0), start))
        if effects.commits is Completion.MMA_GROUP:
            self._mma_groups.append(self._tensor_free)
        if effects.awaits is Completion.MMA_GROUP:
            newer = int(trace.frames[step].routine.initial[op.sources[0].slot].item(0))
            if newer < len(self._mma_groups):
                start = np.maximum(start, self._mma_groups[-1 - newer] + self._gpu.wgmma_latency)
        return start

    def _issue(self, step: int, op: Op, cost: Cost, start: Array, done: Array, awaited_load: Op | None) -> None:
        """Advance the clock. The next region cannot start until an instruction that ends this one is done."""
        clock = np.maximum(self._clock, start) + cost.issue
        for pipe, cycles in enumerate((cost.integer, cost.special, cost.f64)):
            if cycles > cost.issue:
                self._pipes[pipe] = self._where_active(np.maximum(self._pipes[pipe], start) + cycles, self._pipes[pipe])
        if cost.ends_region:
            clock = np.maximum(clock, np.max(self._pipes, axis=0) - self._gpu.branch_latency)
            clock = np.maximum(clock, done) + self._branching(step, op)
        self._clock = self._where_active(clock, self._clock)
        if cost.ends_region:
            self._region_start = self._where_active(self._clock, self._region_start)
            self._stores.clear()
        if step in self._trace.mbarriers and op.effects.waits_for is not Wait.PHASE:
            address, arrival = self._trace.mbarriers[step], self._latest_in_block(self._where_active(clock, 0 * clock))
            self._signalled[address] = np.maximum(self._signalled.get(address, 0), arrival)
        waits_for_memory = awaited_load is not None or step in self._trace.awaited
        self._attribute_cycles(awaited_load or op, Limit.MEMORY_LATENCY if waits_for_memory else Limit.DEPENDENCIES)

    def _branching(self, step: int, op: Op) -> Array | float:
        """The cycles that it takes to go on after a branch. Warps that fall through have their next instruction."""
        if op.effects.control in (Control.NEXT, Control.SYNCHRONISE):
            return 0
        return self._gpu.branch_latency * np.where(self._trace.jumping.get(step, True), 1, _FALLING_THROUGH)

    def _attribute_cycles(self, op: Op, cause: Limit) -> None:
        """The cycles since the last call are put down to this instruction and cause."""
        total = float(np.add.reduce(self._clock))
        self.causes[op, cause] += (total - self._total) * self._weight
        self._total = total

    def _pass_barrier(self, barrier: BarrierRelease, step: int) -> None:
        """The warps that wait at a barrier leave it together, after the last has arrived."""
        if barrier.whole_blocks:
            self.end_phase(step)
        last = self._latest_in_block(self._clock * barrier.arriving)
        self._clock = np.where(barrier.waiting, last, self._clock)
        if barrier.whole_blocks:  # The phase lasted as long as its slowest warp, so that wait is counted.
            self._counted_to, self._total = self._clock, float(self._clock.sum())
        sooner = _BARRIER_CYCLES_PER_WARP * max(_CALIBRATED_WARPS - self._warps, 0)
        self._clock = self._clock + barrier.waiting * (self._gpu.barrier_latency - sooner)
        self._region_start = np.where(barrier.waiting, self._clock, self._region_start)
        self._attribute_cycles(self._trace.ops[step - 1], Limit.BARRIERS)

    def _add_to_phase(self) -> None:
        """Add the cycles since the last call to the phase, times their weight, so that skipped trips count too."""
        self._phase = self._phase + self._weight * (self._clock - self._counted_to)
        self._counted_to = self._clock

    def end_phase(self, next_step: int) -> None:
        self._add_to_phase()
        self.phases.append(self._phase)
        self.phase_starts.append(next_step)
        self._phase = 0 * self._phase
