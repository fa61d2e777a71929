"""The copy engine, which NVIDIA calls the TMA. One thread starts a copy of many bytes, and goes on.

An access has an item for each lane, so a copy's chunks are spread over the lanes of its block, one each, in as many
rounds as that takes. `Access.issuer` says whose copy each lane's chunk belongs to.

A copy reads its source when it is issued. It writes global memory then too, but shared memory only when it lands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpusim.machine import faults
from gpusim.machine.address_map import in_block_of_rank
from gpusim.machine.in_flight import AsyncOperation
from gpusim.machine.lanes import by_value, compact
from gpusim.machine.mbarriers import Target
from gpusim.machine.memory import Access, Region
from gpusim.machine.observer import Step
from gpusim.machine.syntax import Location
from gpusim.machine.tensor_map import CHUNK
from gpusim.numerics.formats import UNSIGNED, Array

Combine = Callable[[Array, Array], Array]
"""For a reduction: from the words in memory and those that arrive, to the new words."""


class Chunks(NamedTuple):
    """One side of some copies. Arrays are (copies, chunks)."""

    region: Region
    offset: Array
    nbytes: Array | int = CHUNK
    """How many of each chunk's bytes are used, from its first."""


class Copies:
    """The copies that some lanes issue with one instruction, each of the same number of chunks."""

    def __init__(self, step: Step, lanes: Array, chunks: int) -> None:
        self.step, self.lanes, self._chunks = step, lanes, chunks
        blocks, self._width = step.batch.shape
        self._row, self._thread = np.nonzero(np.broadcast_to(lanes, (blocks, self._width)))
        per_block = np.bincount(self._row, minlength=blocks)
        self.nbytes = per_block[:, None] * chunks * CHUNK
        self._turn = np.arange(len(self._row)) - (np.cumsum(per_block) - per_block)[self._row]
        self._most = int(per_block.max())

    def of_issuers(self, values: Array) -> Array:
        """(copies, 1): each issuer's item of an array over lanes."""
        return np.asarray(np.broadcast_to(values, self.step.batch.shape)[self._row, self._thread, None], np.int64)

    def over_lanes(self, values: Array | int) -> Array:
        """(copies, chunks) as (rounds, blocks, threads). If all blocks' are alike, one stands for them all."""
        values = np.broadcast_to(values, (len(self._row), self._chunks))
        blocks, slots = len(self.nbytes), self._most * self._chunks
        spread = np.zeros((blocks, slots + -slots % self._width), values.dtype)
        spread[:, :slots].reshape(blocks, self._most, self._chunks)[self._row, self._turn] = values
        spread = spread[:1] if (spread == spread[:1]).all() else spread
        return spread.reshape(len(spread), -1, self._width).swapaxes(0, 1)

    def accesses(self, kind: str, chunks: Chunks) -> list[list[Access]]:
        """For each round, its accesses. Chunks that are only partly used are taken in smaller pieces."""
        self._check_bounds(kind, chunks)
        region, accesses = chunks.region, []
        offsets, used = self.over_lanes(chunks.offset * (np.asarray(chunks.nbytes) > 0)), self.over_lanes(chunks.nbytes)
        for offset, nbytes, issuer in zip(offsets, used, self.over_lanes(self._thread[:, None].astype(np.int16))):
            pieces = [(CHUNK, 0, nbytes == CHUNK)]
            if (is_partial := (nbytes > 0) & (nbytes < CHUNK)).any():
                size = int(np.gcd.reduce(np.append(nbytes[is_partial], CHUNK)))
                pieces += [(size, at, is_partial & (nbytes > at)) for at in range(0, CHUNK, size)]
            accesses.append(
                [
                    Access(kind, region, (offset + at) * mask, size, compact(mask), position=at, issuer=issuer)
                    for size, at, mask in pieces
                    if mask.any()
                ]
            )
        return accesses

    def _check_bounds(self, kind: str, chunks: Chunks) -> None:
        region, offset, nbytes = chunks
        is_outside = (np.asarray(nbytes) > 0) & ((offset < region.start) | (offset + nbytes > region.nbytes))
        if is_outside.any():
            copy, chunk = np.argwhere(is_outside)[0]
            raise faults.outside(self.step, kind, self._lanes_of(copy), region, int(offset[copy, chunk]), CHUNK)
        if kind != "load" and not region.writable:
            raise faults.read_only(self.step, self.lanes, region, max(int(offset.min()), 0))

    def _lanes_of(self, copy: int) -> Array:
        batch = self.step.batch
        return np.asarray((batch.rows == self._row[copy]) & (batch.geometry.thread_ids == self._thread[copy]))

    def read(self, source: Chunks) -> Payload:
        loads, words = self.accesses("load", source), []
        for pieces in loads:
            data = np.zeros((1, 1, CHUNK), np.uint8)
            for load in pieces:
                load.values = load.read(UNSIGNED[min(load.size, 4)])
                piece = (load.values * load.mask[..., None]).view(np.uint8)
                if load.size < CHUNK:
                    piece = data | np.pad(piece, ((0, 0), (0, 0), (load.position, CHUNK - load.position - load.size)))
                data = piece
                self.step.accesses.append(load)
            words.append(data.view(np.uint32))
        return Payload(loads, words)

    def stores(self, target: Chunks, payload: Payload, combine: Combine | None) -> list[tuple[Access, Array]]:
        """Each store, with what it will store."""
        stores = []
        for pieces, loads, words in zip(self.accesses("atomic" if combine else "store", target), *payload):
            for store in pieces:
                store.copied_from = loads
                part = words.view(np.uint8)[..., store.position : store.position + store.size]
                stores.append((store, np.ascontiguousarray(part).view(UNSIGNED[min(store.size, 4)])))
        return stores

    def to_global(self, target: Chunks, payload: Payload, combine: Combine | None = None, swizzle: int = 0) -> None:
        stores = self.stores(target, payload, combine)
        for store, values in stores:
            write(self.step, store, values, combine)
        accesses = [*payload.accesses, *(store for store, _ in stores)]
        self.step.batch.in_flight.issue(self.step, self._operation(accesses, swizzle))

    def to_shared(
        self, target: Chunks, payload: Payload, barriers: list[Target], combine: Combine | None = None, swizzle: int = 0
    ) -> None:
        """Send the payload to the same place in the block of each of `barriers`."""
        stores, loads = self.stores(target, payload, combine), payload.accesses
        for barrier in barriers:
            deliver(self.step, barrier, self._operation(loads, swizzle), stores, combine)
            loads = []

    def _operation(self, accesses: list[Access], swizzle: int) -> AsyncOperation:
        return AsyncOperation(self.step.op, self.step.batch.run.time, self.lanes, accesses, self.nbytes, swizzle)


class Payload(NamedTuple):
    """What some copies have read. Each list has an item for each round."""

    loads: list[list[Access]]
    words: list[Array]

    @property
    def accesses(self) -> list[Access]:
        return [load for pieces in self.loads for load in pieces]


def deliver(
    step: Step, barrier: Target, operation: AsyncOperation, stores: list[tuple[Access, Array]], combine: Combine | None
) -> None:
    """Issue stores to the shared memory of the block that holds `barrier`. They show now, and again when they land."""
    owners = None if barrier.owners is step.batch.rows else barrier.owners
    stores = [(replace(store, owners=owners), values) for store, values in stores]

    def land(waiting: Step, blocks: Array) -> None:
        for store, values in stores:
            if (mask := store.mask & blocks).any():
                write(waiting, replace(store, mask=compact(mask)), values, combine)

    operation.accesses, operation.land = [*operation.accesses, *(store for store, _ in stores)], land
    step.accesses += [store for store, _ in stores]
    step.batch.mbarriers.signal_later(step, barrier, operation)


def write(step: Step, store: Access, values: Array, combine: Combine | None) -> None:
    """Store or reduce. Reductions to the same place take turns, in the order of their lanes."""
    step.batch.run.memory_changes += 1
    if combine is None:
        store.write(values)
        store.values = values
    else:
        store.values = store.read(values.dtype)
        place = store.offset + (0 if store.copy is None else store.copy * store.region.data.shape[1])
        left, place = (np.array(np.broadcast_to(x, step.batch.shape)) for x in (store.mask, place))
        while len(lanes := np.flatnonzero(left)):
            turn = replace(store, mask=np.zeros_like(left))
            turn.mask.flat[lanes[np.unique(place.flat[lanes], return_index=True)[1]]] = True
            old, new = (np.ascontiguousarray(x) for x in np.broadcast_arrays(turn.read(values.dtype), values))
            turn.write(combine(old, new))
            left &= ~turn.mask
    step.accesses.append(store)


def barriers_for(step: Step, tile: Access, at: Location, blocks: Array | None) -> Iterator[tuple[Array, list[Target]]]:
    """The lanes that name each mbarrier, and that barrier in each block that the copy goes to.

    `blocks` is a multicast's mask of ranks.
    """
    barriers, size = step.batch.mbarriers, step.batch.geometry.cluster_blocks
    if blocks is None:
        for target in barriers.named(step, at, tile.mask):
            if (apart := target.lanes & (target.owners != tile.copy)).any():
                message = "sends bytes to one block, but names the mbarrier of another"
                raise faults.fault(step, "bad-copy", apart, message, "map both addresses to the same rank")
            yield target.lanes, [target]
        return
    address = at.base + at.displacement
    for bits, those in by_value(blocks, tile.mask):
        if bits >> size or not bits:
            message = f"multicasts with mask {bits:#b}, but the cluster has ranks 0 to {size - 1}"
            raise faults.fault(step, "bad-copy", those, message, "set a bit for each block of the cluster that gets it")
        ranks = [np.full((1, 1), rank) for rank in range(size) if bits >> rank & 1]
        for _, lanes in by_value(in_block_of_rank(address, ranks[0]), those):
            at_each = (Location(in_block_of_rank(address, rank)) for rank in ranks)
            yield lanes, [target for one in at_each for target in barriers.named(step, one, lanes)]
