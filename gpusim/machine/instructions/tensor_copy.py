"""Tensor copies: a box of a tensor in global memory, to or from a tile in shared memory. And changing a tensor map."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpusim.diagnostics import plural
from gpusim.machine import addressing, boxes, bulk, faults
from gpusim.machine.address_map import without_window
from gpusim.machine.bulk import Chunks, Copies
from gpusim.machine.instructions.bulk_copy import SIGNALS, copy_effects, reduction
from gpusim.machine.instructions.declarations import SCOPES, memory_access, scope_named
from gpusim.machine.lanes import by_value, first_lane, lane_of, split
from gpusim.machine.memory import Access
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Form, Location, instruction
from gpusim.machine.tensor_map import CHUNK, MAP_BYTES, MAX_RANK, TYPES, USED_BYTES, TiledMap, decode, with_field
from gpusim.numerics.formats import UNSIGNED, Array
from gpusim.ptx.effects import Effects, ExecutionUnit, Proxy, Wait

_UNIT = ExecutionUnit.LOAD_STORE
_DIMENSIONS = "1d 2d 3d 4d 5d"
_LOADS = copy_effects(Effects(_UNIT, loads_from="map", stores_to="tile", proxy=Proxy.ASYNC, tensor_map="map"))
_STORES = copy_effects(Effects(_UNIT, loads_from="tile", stores_to="map", proxy=Proxy.ASYNC, tensor_map="map"))
_REDUCIBLE = {"add": "u32 s32 u64 f16 bf16 f32 f32.ftz f64 tf32 tf32.ftz", "inc": "u32", "dec": "u32"}
_REDUCIBLE |= dict.fromkeys(("min", "max"), "u32 s32 u64 s64 f16 bf16")
_REDUCIBLE |= dict.fromkeys(("and", "or", "xor"), "u32 s32 u64")


def _coordinates(form: Form) -> dict[str, int]:
    return {"corner": int(form["DIM"][0])}


def _read_map(step: Step, at: Location, space: str) -> Array:
    """(blocks, threads, 8): the words of each lane's tensor map that mean anything."""
    starts = range(at.displacement, at.displacement + USED_BYTES, CHUNK)
    parts = [addressing.load(step, Location(at.base, start), CHUNK, UNSIGNED[8], space=space) for start in starts]
    return np.concatenate(np.broadcast_arrays(*parts), axis=2)


def _maps(step: Step, at: Location) -> Iterator[tuple[TiledMap, Array]]:
    """Each tensor map that the lanes name, with those lanes."""
    for address, lanes in by_value(at.base + at.displacement, step.mask):
        if address != without_window(address) or address % USED_BYTES:
            message = "names a tensor map that is in shared or local memory, or not aligned to 64 bytes"
            help = "declare the parameter `const __grid_constant__`, or keep the map in global or constant memory"
            raise faults.fault(step, "bad-copy", lanes, message, help)
    words = _read_map(step, at, "generic")
    for access in step.accesses:
        access.proxy = Proxy.TENSORMAP
    step.accesses = [access for access in step.accesses if access.region.space == "global"]
    left: Array | None = step.mask
    while left is not None:
        first = lane_of(words, *first_lane(left))
        alike, left = split(left, (words == first).all(axis=2))
        assert alike is not None
        yield _checked(step, decode(first.tobytes()), alike), alike


def _checked(step: Step, map: TiledMap | None, lanes: Array) -> TiledMap:
    if map is None or not map.address:
        message = "names something that is no tiled tensor map"
        raise faults.fault(
            step, "bad-copy", lanes, message, "make it with `cuTensorMapEncodeTiled`, and check the result"
        )
    if problem := next(map.problems(), None):
        cause, _, help = problem.partition("; ")
        raise faults.fault(step, "bad-copy", lanes, f"names a tensor map that is not valid: {cause}", help)
    if map.rank != (given := _coordinates(step.op.form)["corner"]):
        message = f"gives {plural(given, 'coordinate')} for a tensor of {plural(map.rank, 'dimension')}"
        raise faults.fault(step, "bad-copy", lanes, message, f"use the `.{map.rank}d` form of the copy")
    return map


def _tile(copies: Copies, map: TiledMap, tile: Access) -> Chunks:
    region = tile.region
    address = tile.offset + region.address
    if (odd := copies.lanes & (address % boxes.TILE_ALIGNMENT != 0)).any():
        start = region.element(int(lane_of(tile.offset, *first_lane(odd))))
        message = f"has a tensor copy's tile at `{start}`, which is not {boxes.TILE_ALIGNMENT}-byte aligned"
        help = f"declare it with `alignas({max(8 * map.swizzle, boxes.TILE_ALIGNMENT)})`"
        raise faults.fault(copies.step, "misaligned", odd, message, help)
    return Chunks(region, boxes.in_tile(map, copies.of_issuers(address)) - region.address)


def _box(copies: Copies, map: TiledMap, corner: list[Array], kind: str) -> Chunks:
    step, unit = copies.step, boxes.unit_bytes(map)
    if (odd := copies.lanes & (corner[0].astype(np.int64) * unit % CHUNK != 0)).any():
        message = f"starts a box at element {lane_of(corner[0], *first_lane(odd))} of a row"
        help = f"a box starts at a multiple of {CHUNK} bytes: make its first coordinate a multiple of {CHUNK // unit}"
        raise faults.fault(step, "misaligned", odd, message, help)
    region, origin = addressing.find(step, "global", map.address)
    if region is None:
        raise faults.stray(step, kind, copies.lanes, "global", map.address, None)
    offset, inside = boxes.in_tensor(map, np.concatenate([copies.of_issuers(index) for index in corner], axis=1))
    return Chunks(region, offset + (map.address - origin), inside)


_LOAD = f"cp.async.bulk.tensor.DIM.SPACE.global{{.tile}}.{SIGNALS}{{.L2::cache_hint}}"
_LOAD_OPERANDS = "[tile], [map], corner[]:s32, [barrier]"


@instruction(
    f"{_LOAD} {_LOAD_OPERANDS}, policy?:b64", _LOADS, _coordinates, DIM=_DIMENSIONS, SPACE="shared::cta shared::cluster"
)
@instruction(
    f"{_LOAD}.multicast::cluster {_LOAD_OPERANDS}, blocks:u16, policy?:b64",
    _LOADS,
    _coordinates,
    DIM=_DIMENSIONS,
    SPACE="shared::cluster",
)
def tensor_load(
    step: Step, tile: Location, at: Location, corner: list[Array], barrier: Location, *others: Array
) -> None:
    """What lies outside the tensor is filled with zeros or NaNs. The barrier is sent the bytes of the whole box."""
    blocks = others[0] if "multicast::cluster" in step.op.form else None
    for map, those in _maps(step, at):
        for store in addressing.resolve(step, "store", tile, CHUNK, those, "shared"):
            for lanes, barriers in bulk.barriers_for(step, store, barrier, blocks):
                copies = Copies(step, lanes, boxes.count(map))
                box = _box(copies, map, corner, "load")
                loads, words = copies.read(box)
                words = [boxes.as_loaded(map, *each) for each in zip(words, copies.over_lanes(box.nbytes))]
                copies.to_shared(_tile(copies, map, store), bulk.Payload(loads, words), barriers, swizzle=map.swizzle)


_STORE = "async.bulk.tensor.DIM.global.shared::cta{.tile}.bulk_group{.L2::cache_hint}"
_STORE_OPERANDS = "[map], corner[]:s32, [tile], policy?:b64"


@instruction(f"cp.{_STORE} {_STORE_OPERANDS}", _STORES, _coordinates, DIM=_DIMENSIONS)
@instruction(
    f"cp.reduce.{_STORE}.OP {_STORE_OPERANDS}", _STORES, _coordinates, DIM=_DIMENSIONS, OP=" ".join(_REDUCIBLE)
)
def tensor_store(step: Step, at: Location, corner: list[Array], tile: Location, policy: Array | None = None) -> None:
    """What lies outside the tensor is left out, but only in whole chunks: the padding after a row can be written."""
    if (negative := step.mask & (np.min(np.broadcast_arrays(*corner), axis=0) < 0)).any():
        message = "stores a box that starts before its tensor"
        raise faults.fault(step, "bad-copy", negative, message, "only a load may have negative coordinates")
    for map, lanes in _maps(step, at):
        combine = _reduction(step, map, lanes)
        for load in addressing.resolve(step, "load", tile, CHUNK, lanes, "shared"):
            copies = Copies(step, load.mask, boxes.count(map))
            region, offset, inside = _box(copies, map, corner, "store")
            # An allocation on a GPU is padded, so there the chunk at its end does no harm.
            written = np.where(inside, np.clip(region.nbytes - offset, inside, CHUNK), 0)
            payload = copies.read(_tile(copies, map, load))
            copies.to_global(Chunks(region, offset, written), payload, combine, map.swizzle)


def _reduction(step: Step, map: TiledMap, lanes: Array) -> bulk.Combine | None:
    if (operation := step.op.form.get("OP")) is None:
        return None
    if map.type not in (types := _REDUCIBLE[operation].split()):
        message = f"reduces a tensor of {map.type} with `.{operation}`"
        raise faults.fault(step, "bad-copy", lanes, message, f"`.{operation}` works on {', '.join(types)}")
    return reduction(operation, map.type.replace("tf32", "f32"), "global")


@instruction(
    "cp.async.bulk.prefetch.tensor.DIM.L2.global{.tile}{.L2::cache_hint} [map], corner[]:s32, policy?:b64",
    Effects(_UNIT),
    _coordinates,
    DIM=_DIMENSIONS,
)
@instruction("prefetch{.SPACE}.tensormap [map]", Effects(_UNIT), SPACE="const param")
def prefetch(form: Form, *operands: object) -> None:
    """Only a hint."""


_REPLACE = "tensormap.replace.tile.FIELD{.SPACE}.b1024.T [a]"
_CHANGES = memory_access(Effects(_UNIT, loads_from="a", stores_to="a", stored="value"))
_MAP_SPACES = "global shared shared::cta"
_LARGEST = {"rank": MAX_RANK - 1, "elemtype": len(TYPES) - 1, "interleave_layout": 2, "swizzle_mode": 3, "fill_mode": 1}


@instruction(f"{_REPLACE}, value", _CHANGES, FIELD="global_address", T="b64", SPACE=_MAP_SPACES)
@instruction(f"{_REPLACE}, value", _CHANGES, FIELD=" ".join(_LARGEST), T="b32", SPACE=_MAP_SPACES)
@instruction(f"{_REPLACE}, axis:u32, value", _CHANGES, FIELD="global_stride", T="b64", SPACE=_MAP_SPACES)
@instruction(
    f"{_REPLACE}, axis:u32, value", _CHANGES, FIELD="box_dim global_dim element_stride", T="b32", SPACE=_MAP_SPACES
)
def replace_field(step: Step, a: Location, *operands: Array) -> None:
    """`tensormap.replace`. Only the words that hold the field are touched."""
    field, value = step.op.form["FIELD"], operands[-1]
    axis = operands[0].item(0) if operands[1:] else 0
    if axis >= MAX_RANK - (field == "global_stride") or (step.mask & (value > _LARGEST.get(field, np.inf))).any():
        message = f"gives a tensor map's `{field}` a value or a dimension that Hopper does not have"
        raise faults.fault(step, "bad-copy", step.mask, message, "see `tensormap.replace` in the PTX manual")
    for number, lanes in by_value(value, step.mask):
        ones = (1 << 8 * USED_BYTES) - 1
        new, kept = (_words(with_field(bits, field, number, axis)) for bits in (0, ones))
        for word in np.flatnonzero(new | ~kept).tolist():
            for store in addressing.locate(step, "store", Location(a.base, a.displacement + 4 * word), 4, lanes):
                addressing.commit(step, store, store.read(UNSIGNED[4]) & kept[word] | new[word])


def _words(bits: int) -> Array:
    return np.frombuffer(bits.to_bytes(USED_BYTES, "little"), np.uint32)


def _copy_and_release(form: Form) -> Effects:
    copies = Effects(_UNIT, loads_from="source", stores_to="target", space="global", scope=scope_named(form))
    return replace(copies, waits_for=Wait.WHOLE_WARP, orders_warp=True)


@instruction(
    "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.SCOPE.sync.aligned "
    "[target], [source], size:u32",
    _copy_and_release,
    SCOPE=SCOPES,
)
def copy_map(step: Step, target: Location, source: Location, size: Array) -> None:
    """A warp copies a tensor map from shared to global memory, a word for each lane."""
    own = step.batch.geometry.lane_ids * (MAP_BYTES // 32)
    words = addressing.load(step, source._replace(base=source.base + own), 4, UNSIGNED[4], space="shared")
    addressing.store(step, target._replace(base=target.base + own), words)
