"""Bulk copies of contiguous bytes, and single stores to a neighbour that signal an mbarrier. See `machine/bulk.py`."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gpusim.machine import addressing, bulk, faults
from gpusim.machine.bulk import Chunks, Combine, Copies
from gpusim.machine.in_flight import AsyncOperation
from gpusim.machine.instructions.atomic import combine
from gpusim.machine.instructions.declarations import space_named
from gpusim.machine.lanes import by_value, pack
from gpusim.machine.memory import Access
from gpusim.machine.observer import BarrierChange, BarrierEvent, Step
from gpusim.machine.syntax import Form, Location, instruction
from gpusim.machine.tensor_map import CHUNK
from gpusim.numerics.formats import FORMATS, Array
from gpusim.ptx.effects import Completion, Effects, ExecutionUnit, MemoryOrder, Operation, Proxy
from gpusim.ptx.types import DTYPES

SIGNALS = "mbarrier::complete_tx::bytes"
_UNIT = ExecutionUnit.LOAD_STORE
_COPIES = Effects(_UNIT, loads_from="source", stores_to="target", proxy=Proxy.ASYNC)
_SHARED_REDUCTIONS = {"add": "u32 s32 u64", "min max": "u32 s32", "inc dec": "u32", "and or xor": "b32"}
_GLOBAL_REDUCTIONS = _SHARED_REDUCTIONS | {
    "add": "u32 s32 u64 f16 bf16 f32 f64",
    "min max": "u32 s32 u64 s64 f16 bf16",
    "and or xor": "b32 b64",
}


def copy_effects(effects: Effects = _COPIES) -> Callable[[Form], Effects]:
    """A copy to shared memory signals an mbarrier, and one to global memory joins a group. `space` is the target's."""

    def declare(form: Form) -> Effects:
        signals = SIGNALS in form
        return replace(
            effects,
            operation=Operation(form.get("OP", "other")),
            order=MemoryOrder.RELAXED if "OP" in form else MemoryOrder.WEAK,
            space=space_named(form) if signals else "global",
            reaches_cluster=signals and form.get("SPACE") != "shared::cta",
            uses_mbarrier=signals,
            completes_by=Completion.MBARRIER if signals else Completion.BULK_GROUP,
        )

    return declare


def reduction(operation: str, type: str, space: str) -> Combine:
    """As an atomic would combine them, but f32 keeps its subnormals unless its type says `.ftz`."""
    type, _, flushes = type.partition(".")
    form, dtype = Form("red", {"OP": operation, "T": type}), DTYPES[type]
    adder = "shared" if type == "f32" and not flushes else space
    dtype = FORMATS[type].dtype if type in FORMATS else dtype
    return lambda old, new: np.asarray(combine(form, adder, old.view(dtype), new.view(dtype))).view(old.dtype)


def _reduction_named(step: Step) -> Combine | None:
    form = step.op.form
    return reduction(form["OP"], form["T"], step.op.effects.space) if "OP" in form else None


def _pairs(step: Step, target: Location, source: Location, size: Array) -> Iterator[tuple[Access, Access, int]]:
    """Groups of lanes that copy as many chunks between the same two arrays: their first store, first load and count."""
    source_space = "global" if step.op.effects.uses_mbarrier and "global" in step.op.form else "shared"
    for nbytes, lanes in by_value(size, step.mask):
        if nbytes % CHUNK or nbytes >= 2**20:
            message = f"starts a bulk copy of {nbytes:,} bytes"
            help = f"copy a multiple of {CHUNK} bytes that fits into shared memory"
            raise faults.fault(step, "bad-copy", lanes, message, help)
        for load in addressing.resolve(step, "load", source, CHUNK, lanes, source_space) if nbytes else ():
            if load.owners is not None:
                message = "starts a bulk copy from another block's shared memory"
                raise faults.fault(step, "bad-copy", load.mask, message, "let the block that has the bytes send them")
            for store in addressing.resolve(step, "store", target, CHUNK, load.mask, step.op.effects.space):
                yield store, load, nbytes // CHUNK


def _chunks(copies: Copies, first: Access, count: int) -> Chunks:
    return Chunks(first.region, copies.of_issuers(first.offset) + CHUNK * np.arange(count))


_LOAD = f"cp.async.bulk.SPACE.global.{SIGNALS}{{.L2::cache_hint}}"
_OPERANDS = "[target], [source], size:u32, [barrier]"
_BETWEEN = f"async.bulk.SPACE.shared::cta.{SIGNALS}"


@instruction(f"{_LOAD} {_OPERANDS}, policy?:b64", copy_effects(), SPACE="shared::cta shared::cluster")
@instruction(
    f"{_LOAD}.multicast::cluster {_OPERANDS}, blocks:u16, policy?:b64", copy_effects(), SPACE="shared::cluster"
)
@instruction(f"cp.{_BETWEEN} {_OPERANDS}", copy_effects(), SPACE="shared::cluster")
def bulk_load(step: Step, target: Location, source: Location, size: Array, barrier: Location, *others: Array) -> None:
    """Copy `size` bytes into shared memory, and then take them off the barrier's pending bytes.

    A multicast does so at the same addresses in each block whose rank has a bit in `blocks`.
    """
    blocks = others[0] if "multicast::cluster" in step.op.form else None
    for store, load, count in _pairs(step, target, source, size):
        for lanes, barriers in bulk.barriers_for(step, store, barrier, blocks):
            copies = Copies(step, lanes, count)
            payload = copies.read(_chunks(copies, load, count))
            copies.to_shared(_chunks(copies, store, count), payload, barriers, _reduction_named(step))


_STORE = "async.bulk.global.shared::cta.bulk_group{.L2::cache_hint}"


@instruction(f"cp.{_STORE} [target], [source], size:u32, policy?:b64", copy_effects())
def bulk_store(step: Step, target: Location, source: Location, size: Array, policy: Array | None = None) -> None:
    """Copy `size` bytes to global memory. `cp.reduce` combines each element with the one that is there."""
    for store, load, count in _pairs(step, target, source, size):
        copies = Copies(step, store.mask, count)
        copies.to_global(
            _chunks(copies, store, count), copies.read(_chunks(copies, load, count)), _reduction_named(step)
        )


_SENDS = copy_effects(Effects(_UNIT, stores_to="target", stored="b"))
_SEND = f"{{.SCOPE}}{{.SPACE}}.{SIGNALS}"
_TO_NEIGHBOUR = {"SCOPE": "cluster", "SPACE": "shared::cluster"}


@instruction(
    f"st.async{{.weak}}{_SEND}{{.VEC}}.T [target], b[], [barrier]",
    _SENDS,
    lambda form: {"b": int(form.get("VEC", "v1")[1])},
    VEC="v2 v4",
    T="b32 b64 u32 u64 s32 s64 f32 f64",
    **_TO_NEIGHBOUR,
)
def store_async(step: Step, target: Location, b: list[Array], barrier: Location) -> None:
    """Store registers to a block of the cluster, and then take their bytes off its barrier's pending bytes."""
    values, batch = pack(b, step.op.form.dtype), step.batch
    size, reduces = values.shape[-1] * values.itemsize, _reduction_named(step)
    for store in addressing.locate(step, "atomic" if reduces else "store", target, size):
        for lanes, [one] in bulk.barriers_for(step, store, barrier, None):
            nbytes = size * np.broadcast_to(lanes, batch.shape).sum(axis=1, keepdims=True)
            operation = AsyncOperation(step.op, batch.run.time, lanes, [], nbytes)
            step.note(BarrierEvent(BarrierChange.ARRIVED, one.barrier, lanes, one.owners))  # It releases too.
            bulk.deliver(step, one, operation, [(replace(store, mask=lanes), values)], reduces)


for _operations, _types in _SHARED_REDUCTIONS.items():
    _forms = {"OP": _operations, "T": _types, **_TO_NEIGHBOUR}
    instruction(f"cp.reduce.{_BETWEEN}.OP.T {_OPERANDS}", copy_effects(), **_forms)(bulk_load)
    _notation = f"red.async.relaxed{_SEND}.OP.T [target], b[], [barrier]"
    instruction(_notation, _SENDS, lambda _: {"b": 1}, **_forms)(store_async)
for _operations, _types in _GLOBAL_REDUCTIONS.items():
    _notation = f"cp.reduce.{_STORE}.OP{{.noftz}}.T [target], [source], size:u32, policy?:b64"
    instruction(_notation, copy_effects(), OP=_operations, T=_types)(bulk_store)


def _wait(form: Form) -> Effects:
    return Effects(_UNIT, awaits=Completion.BULK_GROUP, awaits_only_reads="read" in form)


@instruction("cp.async.bulk.commit_group", Effects(_UNIT, commits=Completion.BULK_GROUP))
@instruction("cp.async.bulk.wait_group{.read} n:u32", _wait)
def group(step: Step, *n: Array) -> None:
    """Nothing is left to do: the copies were made when they were issued, and `in_flight.py` counts the groups."""


@instruction("cp.async.bulk.prefetch.L2.global{.L2::cache_hint} [a], size:u32, policy?:b64", Effects(_UNIT))
def prefetch(form: Form, *operands: object) -> None:
    """Only a hint."""
