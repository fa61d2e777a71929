"""Undefined values: unwritten memory, a pending `cp.async`, a shuffle from an absent lane, an unassigned variable.

Garbage may be loaded and computed with. It is reported only when it reaches a global store, an address, a branch or
a print. Unwritten global memory may even be stored again, as long as it is only copied: then the copy is unwritten too.
Until then each tainted register has a shadow (`shadows.py`), which says where each of its bad bytes came from.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpusim.analysis.shadows import (
    CLEAN,
    HARMFUL,
    all_loaded,
    any_byte,
    harmful,
    joined,
    sized,
    through_arithmetic,
    through_copy,
    through_load,
    through_mma,
)
from gpusim.diagnostics import Finding, Label, Place
from gpusim.gpus import WARP_SIZE
from gpusim.machine.allocations import ArrayView, flag_words
from gpusim.machine.batch import Batch
from gpusim.machine.frames import Frame
from gpusim.machine.instructions import matrix
from gpusim.machine.instructions.warp import from_threads
from gpusim.machine.lanes import ALL, first_lane, lane_of, to_lanes
from gpusim.machine.memory import Access, Region
from gpusim.machine.observer import Observer, Step
from gpusim.numerics.formats import UNSIGNED, Array
from gpusim.ptx.effects import Control, Operation

_DETAIL_BITS, _MAX_CAUSES = 40, 2**20 - 1
"""An origin is a cause's number, and a detail: a byte offset, or the two lanes of a shuffle."""
_COPYING = {Operation[name] for name in ("MOVE", "RESIZE", "SELECT", "PERMUTE")}
_DEFINED, _UNWRITTEN, _PENDING = 0, 1, 2

# For each reason: what happened, and the remedy.
_REASONS = {
    "unwritten": (
        "`{what}` is read before anything is written to it",
        "{space} memory starts with leftovers, not zeros: write every element first, those of idle threads too",
    ),
    "unwritten global": (
        "`{what}` is read before anything is written to it",
        "new device memory holds leftovers, not zeros: copy into it, set it, or let a kernel write it first",
    ),
    "pending": (
        "`{what}` is read while the `cp.async` that fills it is still in flight",
        "commit the group, wait for it, and then synchronise the block: a barrier alone does not finish a copy",
    ),
    "unlaunched": (
        "{what}, which was never launched",
        "make the block a multiple of 32 threads, or ignore what the missing lanes give",
    ),
    "unnamed": ("{what}, which is outside the mask", "name every lane that is read in the mask, and let it take part"),
    "exited": (
        "{what}, which has exited or gone past the shuffle",
        "let those lanes take part with a neutral value, or ignore what they give",
    ),
    "unassigned": ("`{what}` is used, but was not assigned on this thread's path", "give it a value first"),
}


class _Cause(NamedTuple):
    """Why a value is undefined, and where it arose."""

    reason: str
    place: Place
    what: ArrayView | str = ""
    space: str = ""
    notes: tuple[str, ...] = ()


class _ShadowMemory:
    """The state of each byte of one shared or local array. One row serves while all copies are alike."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.state = np.zeros((1, region.data.shape[1]), np.uint8)
        self.state[:, : region.nbytes] = _DEFINED if region.is_reserved else _UNWRITTEN
        self.origins: Array | None = None
        """Where garbage that was stored here came from."""
        self._clean: bool | None = False

    @property
    def clean(self) -> bool:
        if self._clean is None:
            self._clean = self.origins is None and not self.state.any()
        return self._clean

    def store(self, access: Access, state: int, origins: Array | None, everyone: bool) -> None:
        if self._clean and state == _DEFINED and origins is None:
            return
        copies = len(self.region.data)
        alike = everyone and access.offset.size == 1  # every copy gets the same store
        shapes = (access.offset.shape, access.mask.shape)
        varies = any(rows > 1 or (threads > 1 and self.region.space == "local") for rows, threads in shapes)
        if (varies or access.owners is not None) and not alike and len(self.state) < copies:
            self.state = np.repeat(self.state, copies, axis=0)
        words = _words(self.state, access.size)
        filled = np.full((1, 1, access.size), state, np.uint8).view(words.dtype)
        (replace(access, mask=ALL) if alike else access).scatter(words, filled)
        if origins is not None and self.origins is None:
            self.origins = np.zeros((copies, self.state.shape[1]), np.int64)
        if self.origins is not None:
            access.scatter(self.origins.reshape(copies, -1, access.size), CLEAN if origins is None else origins)
        self._clean = None


def _words(state: Array, size: int) -> Array:
    """Bytes, in pieces of `size`, as the widest integers that fit."""
    return state.view(UNSIGNED[min(size, 8)]).reshape(len(state), -1, max(size // 8, 1))


def _may_hold_garbage(access: Access) -> bool:
    allocation = access.region.allocation
    return access.region.is_scratch if allocation is None else allocation.defined is not None


class UndefinedValues(Observer):
    """Taint tracking. A register or an array has a shadow only while it holds garbage, so clean code costs little."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, Place], Finding] = {}
        self._causes: dict[_Cause, int] = {}
        self._registers: dict[Batch, dict[tuple[Frame, int], Array]] = defaultdict(dict)
        self._tainted_lanes: dict[int, tuple[Array, Array]] = {}
        """For a slot, the shadow that was last seen there, and the lanes in which it is not clean."""
        self._memories: dict[Batch, dict[Region, _ShadowMemory]] = defaultdict(dict)
        self._entered: dict[Batch, set[Frame]] = defaultdict(set)

    @property
    def findings(self) -> list[Finding]:
        return list(self._found.values())

    def shadows(self, batch: Batch) -> Mapping[tuple[Frame, int], Array]:
        """Of the registers that hold garbage now, by frame and slot."""
        return self._registers[batch]

    def on_batch_end(self, batch: Batch) -> None:
        self._registers.pop(batch, None)
        self._tainted_lanes.clear()
        self._memories.pop(batch, None)
        self._entered.pop(batch, None)

    def on_step(self, step: Step) -> None:
        op, shadows = step.op, self._registers[step.batch]
        if op.index == 0 and step.frame not in self._entered[step.batch]:
            self._entered[step.batch].add(step.frame)
            for slot, (name, place) in step.frame.routine.unset.items():
                shadows[step.frame, slot] = CLEAN + self._origin(_Cause("unassigned", place, name))
        may_hold_garbage = step.accesses and any(map(_may_hold_garbage, step.accesses))
        if not (shadows or may_hold_garbage or step.absent is not None or op.instruction.undefined):
            return
        inputs = [self._shadow_for(step, source.slot) for source in op.sources]
        if op.guard is not None and (guard := shadows.get((step.frame, op.guard))) is not None:
            self._report(step, guard, "decides a branch")
        outputs = self._propagate(step, inputs)
        everyone = step.mask is step.batch.live
        for index, slot in enumerate(op.targets if outputs or shadows else ()):
            new = outputs[index] if index < len(outputs) else None
            if new is None and self._shadow_for(step, slot) is None:
                continue
            old = shadows.pop((step.frame, slot), None)
            if not everyone and (new is not None or old is not None):
                size = step.outputs[index].itemsize
                new = np.where(step.mask[..., None], sized(new, size), sized(old, size))
            if new is not None and new.any():
                shadows[step.frame, slot] = new
        for slot in op.dead if everyone and shadows else ():
            shadows.pop((step.frame, slot), None)

    def _shadow_for(self, step: Step, slot: int) -> Array | None:
        """None if only other lanes hold garbage there, as a producer's do in the registers of a consumer's sums."""
        shadow = self._registers[step.batch].get((step.frame, slot))
        if shadow is None or step.mask is step.batch.live or step.source_threads is not None:
            return shadow
        if self._tainted_lanes.get(slot, (None,))[0] is not shadow:
            self._tainted_lanes[slot] = shadow, np.asarray(shadow.any(axis=2))
        return shadow if (self._tainted_lanes[slot][1] & step.mask).any() else None

    def _propagate(self, step: Step, inputs: list[Array | None]) -> list[Array | None]:
        op = step.op
        if step.accesses:
            return self._through_memory(step, inputs)
        if op.instruction.undefined:
            return [CLEAN + self._origin(_Cause("unassigned", op.instruction.place, op.instruction.undefined))]
        if step.source_threads is not None:
            return [self._through_shuffle(step, step.source_threads, inputs)]
        if all(shadow is None for shadow in inputs):
            return []
        if step.byte_permutation is not None:
            return [matrix.permute_in_warp(step.batch.geometry, sized(inputs[0], 4), step.byte_permutation)]
        if op.effects.operation not in _COPYING:
            inputs = [None if shadow is None else harmful(shadow) for shadow in inputs]
        tainted = [any_byte(shadow) for shadow in inputs if shadow is not None]
        if op.effects.operation is Operation.MMA:
            return through_mma(step, inputs)
        if op.effects.is_pure:
            return through_arithmetic(step, inputs)
        if op.effects.control in (Control.SWITCH, Control.CALL):
            self._report(step, inputs[0], "decides a branch")
        worst = np.where(step.mask[..., None], np.max(np.broadcast_arrays(*tainted), axis=0), 0)
        # In anything else, such as a vote, one lane's garbage may spoil the results of its whole warp.
        return [to_lanes(step.batch.geometry.by_warp(worst).max(axis=2))] * len(op.targets)

    def _origin(self, cause: _Cause) -> int:
        origin = self._causes.setdefault(cause, min(len(self._causes) + 1, _MAX_CAUSES)) << _DETAIL_BITS
        return origin if cause.reason == "unwritten global" else origin | HARMFUL

    def _through_shuffle(self, step: Step, threads: Array, inputs: list[Array | None]) -> Array | None:
        geometry, shadow = step.batch.geometry, None if inputs[0] is None else from_threads(inputs[0], threads)
        self._report(step, inputs[1], "chooses a lane")
        if step.absent is None:
            return shadow
        unlaunched, unnamed, exited = (
            self._origin(_Cause(r, step.op.instruction.place)) for r in ("unlaunched", "unnamed", "exited")
        )
        named = step.inputs[-1] >> threads % WARP_SIZE & 1
        origin = np.where(threads >= geometry.threads, unlaunched, np.where(named, exited, unnamed))
        origin = (origin + geometry.thread_ids * WARP_SIZE + threads % WARP_SIZE).astype(np.int64)
        return np.where(step.absent[..., None], origin[..., None], CLEAN if shadow is None else shadow)

    def _through_memory(self, step: Step, inputs: list[Array | None]) -> list[Array | None]:
        op, memories, stored = step.op, self._memories[step.batch], None
        if any(shadow is not None for shadow in inputs):
            for index in (*op.address_sources, *op.sources_of("coordinates")):
                self._report(step, inputs[index], "makes an address")
            if data := op.sources_of(op.effects.stored):
                stored = joined([inputs[index] for index in data], step.inputs[data[0]].itemsize)
        loaded: list[tuple[Access, Array]] = []
        for access in step.accesses:
            region = access.region
            if step.repeats(access):
                continue  # It was followed when it was issued.
            part = None if stored is None else stored[..., access.position : access.position + access.size]
            if loaded and access.issuer is not None and access.copied_from:
                part = through_copy(access, loaded)
            if region.is_scratch:
                memory = memories.get(region) or memories.setdefault(region, _ShadowMemory(region))
                origins = self._through_scratch(step, access, memory, part)
            else:
                origins = self._through_global(step, access, part)
            if origins is not None:
                loaded.append((access, origins))
        if op.effects.control is Control.CALL:  # Only a system call, such as printf, touches memory itself.
            for _, origins in loaded:
                self._report(step, origins, "is printed" if step.system_call == "vprintf" else "is passed to CUDA")
        if op.effects.operation is Operation.MMA:
            return through_mma(step, inputs, all_loaded(step, loaded) if loaded else None)
        return through_load(step, loaded) if loaded and op.targets else []

    def _through_scratch(self, step: Step, access: Access, memory: _ShadowMemory, stored: Array | None) -> Array | None:
        """`stored` is the shadow of what the access stores. Returns the shadow of what it loads."""
        loaded = None if access.kind == "store" or memory.clean else self._load(step, access, memory)
        if access.kind != "load":
            if loaded is not None and step.op.effects.operation is not Operation.EXCH:  # An atomic keeps the garbage.
                stored = harmful(loaded if stored is None else np.maximum(stored, loaded))
            # To read too early what a bulk copy writes is a race, and is reported as that.
            state = _PENDING if access.values is None and access.operation is None else _DEFINED
            memory.store(access, state, stored, access.mask is step.batch.live and access.owners is None)
        return loaded

    def _through_global(self, step: Step, access: Access, stored: Array | None) -> Array | None:
        """Likewise for global memory, which keeps only a flag for each byte."""
        region, loaded = access.region, None
        defined = step.batch.run.memory.defined_flags(region)
        if defined is not None and access.kind != "store":
            is_unwritten = ~access.gather(flag_words(defined, access.size)).view(bool) & access.mask[..., None]
            if is_unwritten.any() and region.allocation:
                view, notes = region.view_at(int(access.offset.max())), tuple(region.allocation.origin)
                origin = self._origin(_Cause("unwritten global", step.op.instruction.place, view, notes=notes))
                loaded = np.where(is_unwritten, origin + access.offset[..., None] + np.arange(access.size), 0)
        if access.kind == "load":
            return loaded
        if access.kind == "atomic" and step.op.effects.operation not in (Operation.EXCH, Operation.CAS):
            self._report(step, loaded, "is the start of an atomic update of", access)
            stored = None if stored is None else harmful(stored)
        now_defined = np.ones((1, 1, access.size), bool)
        if stored is not None:
            self._report(step, np.where(stored & HARMFUL, stored, 0), "is stored to", access)
            now_defined = np.ascontiguousarray((stored == 0) | (stored & HARMFUL != 0))  # What is reported is done.
        if defined is not None:
            if undo := region.open_flags(defined):
                undo.save(access.offset, access.mask, access.size)
            words = flag_words(defined, access.size)
            access.scatter(words, now_defined.view(words.dtype))
        return loaded

    def _load(self, step: Step, access: Access, memory: _ShadowMemory) -> Array | None:
        state = access.gather(_words(memory.state, access.size))
        origins = (
            None
            if memory.origins is None
            else access.gather(memory.origins.reshape(len(memory.origins), -1, access.size))
        )
        if state.any():
            state, region = state.view(np.uint8), access.region
            causes = [
                _Cause(r, step.op.instruction.place, region.views[0], region.space) for r in ("unwritten", "pending")
            ]
            origin = (
                np.array([0, *map(self._origin, causes)])[state] + access.offset[..., None] + np.arange(access.size)
            )
            origins = np.where(state, origin.astype(np.int64), CLEAN if origins is None else origins)
        return None if origins is None else np.where(access.mask[..., None], origins, 0)

    def _report(self, step: Step, shadow: Array | None, harm: str, access: Access | None = None) -> None:
        if shadow is None or not (lanes := (access or step).mask & shadow.any(axis=2)).any():
            return
        row, thread = first_lane(lanes)
        origins = lane_of(shadow, row, thread)
        number, detail = divmod(int(origins[origins != 0][0]) & ~HARMFUL, 1 << _DETAIL_BITS)
        cause = list(self._causes)[number - 1]
        if (key := (cause.reason, cause.place.whole_line)) in self._found:
            return
        geometry, block = step.batch.geometry, step.batch.blocks[row]
        if isinstance(cause.what, ArrayView):
            what = cause.what.element(detail)
        else:
            reader, source = divmod(detail, WARP_SIZE)
            what = cause.what or f"lane {reader % WARP_SIZE} of warp {reader // WARP_SIZE} shuffles from lane {source}"
        if access:
            harm += f" `{access.region.element(int(lane_of(access.offset, row, thread)))}`"
        message, help = (text.format(what=what, space=cause.space) for text in _REASONS[cause.reason])
        labels = (
            Label(cause.place, "the value is undefined here"),
            Label(step.op.instruction.place, f"and in {geometry.thread_name(thread)} it {harm}"),
        )
        notes = [f"first seen in {geometry.block_name(block)}", *cause.notes]
        if cause.reason == "pending":
            notes.append(_copy_queue(step.batch, row, thread))
        self._found[key] = Finding("undefined-value", message, labels, tuple(notes), help, block, thread)


def _copy_queue(batch: Batch, row: int, thread: int) -> str:
    committed = int(lane_of(batch.committed_groups, row, thread))
    groups = {int(lane_of(copy.group, row, thread)) for copy in batch.copies if lane_of(copy.store.mask, row, thread)}
    queue = [f"group {group}" if group < committed else "copies not yet committed" for group in sorted(groups)]
    return f"in flight for this thread by then: {', '.join(queue) or 'nothing'}"
