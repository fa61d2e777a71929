"""The screens, for the instructions that NumPy runs during a native launch. They share native code's cells."""

from __future__ import annotations

from collections import Counter
from functools import cache

import numpy as np

from gpusim.analysis.hints.overflow import watched_arithmetic
from gpusim.machine.batch import Batch
from gpusim.machine.collectives import member_mask
from gpusim.machine.lanes import ALL, FULL_MASK, NONE, any_along, both, union
from gpusim.machine.memory import Access
from gpusim.machine.observer import Observer, Phase, Step
from gpusim.native.accesses import Accessor, Screens, Touch
from gpusim.native.code import I32, U8, Code, Value
from gpusim.native.crossing import Clocks
from gpusim.native.doubts import Doubt
from gpusim.native.gateway import Gateway
from gpusim.native.interface import WINDOW_BYTES, AccessKey, Argument, Failure, Window
from gpusim.native.jit import Compiled
from gpusim.native.registers import flag_of
from gpusim.native.threads import SIGNATURE_FACTOR
from gpusim.native.windows import address_of
from gpusim.numerics.formats import bits
from gpusim.ptx.effects import Operation


class Signatures:
    """Blocks with one signature move their data alike."""

    def __init__(self) -> None:
        self.counts: Counter[int] = Counter()
        self.examples: dict[int, int] = {}


@cache
def _screen_accesses(screens: Screens, touch: Touch) -> Compiled:
    """(arguments, addresses, mask, site), where the two arrays are over all of a batch's lanes."""
    code = Code(4)
    arguments, addresses, mask, site = code.arguments
    width = arguments.field(Argument.WIDTH, is_constant=True)

    def fail_if(condition: Value, failure: Failure | Value) -> None:
        code.finish_if(condition, failure)

    with code.loop(0, arguments.field(Argument.ROWS)) as row, code.loop(0, width) as thread:
        lane = row * width + thread
        with code.when((mask + lane).load(U8) != 0):
            period, address = arguments.field(Argument.BLOCK_PERIODS).field(row), addresses.field(lane)
            accessor = Accessor(screens, row, thread, period, fail_if)
            accessor.screen_stored(touch, address, accessor.through_window(touch, address, site), site)
    code.finish(0)
    return Compiled(code)


class Screen(Observer):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._screens, self._hints = gateway, gateway.kernel.screens, gateway.kernel.hints
        self._clocks = gateway.clocks
        self.signatures = Signatures()

    def on_batch_start(self, batch: Batch) -> None:
        self._clocks[batch] = Clocks(batch)

    def on_batch_end(self, batch: Batch) -> None:
        signatures = self._clocks.pop(batch).signatures
        self._gateway.windows.forget(batch)
        if self._hints.has_signatures:
            self.signatures.counts.update(values := signatures.tolist())
            self.signatures.examples.update(zip(values, batch.blocks))

    def on_barrier(self, phase: Phase) -> None:
        if phase.whole_blocks:
            arrived = union([arrival.mask for arrival in phase.arrivals])
            self._clocks[phase.batch].block_periods += any_along(arrived, 1)

    def on_effect(self, step: Step) -> None:
        if step.absent is not None and self._screens.settings.check:
            raise Doubt(Failure.UNDEFINED, step.op)
        if step.op.effects.orders_warp:
            self._synchronise_warps(step)
        for access in step.accesses:
            if access.region.space != "param":
                self._screen(step, access)
        if step.op.effects.orders_warp and step.accesses:
            self._synchronise_warps(step)

    def _synchronise_warps(self, step: Step) -> None:
        """Only where a whole warp takes part."""
        batch, by_warp = step.batch, step.batch.geometry.by_warp
        present = step.mask & (member_mask(step) == FULL_MASK)
        self._clocks[batch].warp_periods += by_warp(present).any(axis=2) & ~by_warp(batch.live & ~present).any(axis=2)

    def _screen(self, step: Step, access: Access) -> None:
        gateway, region, screens, shape = self._gateway, access.region, self._screens, step.batch.shape
        writes, granule = (
            access.kind != "load",
            screens.scratch_granule if region.is_scratch else screens.global_granule,
        )
        if writes and access.size < granule:
            raise Doubt("it stores fewer bytes than were foreseen", step.op)
        floats = self._hints.floats.get(step.op) if writes else None
        key = AccessKey(region.space, access.kind, access.size)
        touch = Touch.of(
            step.op, key, floats, step.op in gateway.kernel.flag_stores, is_pending=writes and access.values is None
        )
        addresses, mask = np.empty(shape, np.int64), np.empty(shape, bool)
        addresses[...], mask[...] = access.offset + region.address, access.mask
        gateway.turn_to(step.batch)
        gateway.windows.sites[-1, Window.COUNT] = 0
        site = int(gateway.arguments[Argument.SITES]) + WINDOW_BYTES * gateway.kernel.site_count
        function = _screen_accesses(screens, touch)
        if failure := function.call(gateway.arguments_address, address_of(addresses), address_of(mask), site):
            raise Doubt(Failure(failure), step.op)

    def on_step(self, step: Step) -> None:
        if self._gateway.kernel.routines[step.frame.routine].layout.flagged:
            self._follow_flags(step)
        if step.op in self._hints.overflowing:
            arithmetic = watched_arithmetic(step.batch.run.job.program)[step.op]
            exact = arithmetic.exact(*(value.view(I32).astype(np.int64) for value in step.inputs))
            if both(step.mask, exact != step.outputs[0].view(I32)).any():
                raise Doubt(Failure.OVERFLOW, step.op)
        if self._hints.has_signatures:
            self._sign(step)

    def _follow_flags(self, step: Step) -> None:
        """An unassigned variable may be copied, and nothing else."""
        op, flags = step.op, self._gateway.state_of(step.frame).flags
        guard = flags.get(flag_of(op.guard), NONE) if op.guard is not None else NONE
        given = union([NONE, *(flags[flag_of(slot)] for slot, _ in op.sources if flag_of(slot) in flags)])
        is_move = op.effects.operation is Operation.MOVE
        if both(step.mask, guard if is_move else guard | given).any():
            raise Doubt(Failure.UNDEFINED, op)
        for flag in flags.keys() & map(flag_of, op.targets):
            flags[flag] = np.where(step.mask, ALL if op.instruction.undefined else given, flags[flag])

    def _sign(self, step: Step) -> None:
        op, batch = step.op, step.batch
        values = [bits(value) for index, value in enumerate(step.inputs) if (op, index) in self._hints.signed_sources]
        if op in self._hints.signed_guards:
            values.append(step.mask if step.taken is None else step.taken)
        signatures, factor = self._clocks[batch].signatures, np.uint64(SIGNATURE_FACTOR)
        for value in values:
            mixed = (value.astype(np.uint64) + (batch.geometry.thread_ids + op.index << 32).astype(np.uint64)) * factor
            signatures += (((mixed ^ mixed >> 29) * factor) * step.mask).sum(axis=1)
            signatures[:] = (signatures ^ signatures >> 29) * factor
