"""From a sample's addresses to what each access costs: its latency, and the time that it takes of each memory unit."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpusim.analysis import traffic
from gpusim.analysis.requests import Request
from gpusim.gpus import BANK_BYTES, SECTOR_BYTES, WARP_SIZE
from gpusim.machine.decode import Op
from gpusim.machine.memory import Region
from gpusim.numerics.formats import Array
from gpusim.ptx.effects import Proxy
from gpusim.timing.atomics import Atomics
from gpusim.timing.caches import ARRAY_SHIFT, LINE_BYTES, Caches, SampleShape, SectorTouches
from gpusim.timing.constant_cache import ConstantCache, ConstantLoads
from gpusim.timing.constants import Constants
from gpusim.timing.indirection import indirect_accesses, looks_random, uniform_accesses
from gpusim.timing.misses import dram_cycles, l2_costs, longer_waits
from gpusim.timing.passes import LEAST_GLOBAL_PASSES, global_passes, shared_access
from gpusim.timing.prediction import Traffic
from gpusim.timing.sampling import Sample

L1, CONSTANT, PORT, L2_READS, L2_WRITES, DRAM, ATOMICS = MEMORY_UNITS = range(7)
"""An SM has its own L1, constant cache and port to L2. The others serve the whole chip."""
_PASS_LATENCY = 2
"""The cycles that each pass after the first adds to a request's latency."""


@dataclass
class MemoryUse:
    """A row for each step of the trace that accesses memory."""

    steps: Array
    spaces: list[str]
    latency: Array
    """(rows, warps), in cycles."""
    passes: Array
    """(rows, warps), through L1."""
    demand: Array
    """(rows, units, blocks), in cycles."""
    ideal_passes: Array
    """What part of its passes through L1 it would need, with the best addresses."""
    ideal_sectors: Array
    """What part of its sectors it would need, if it were coalesced."""
    traffic: Traffic
    working_set: float
    """The distinct bytes that the launch touches."""


class _Requests(NamedTuple):
    """One instruction's requests of one kind to one region. Arrays over lanes are (requests * blocks * warps, 32)."""

    op: Op
    first: Request
    rows: Array
    offset: Array
    active: Array


def memory_use(sample: Sample, resident: int, gpu: Constants, cold: bool, has_local_memory: bool) -> MemoryUse:
    return _MemoryCosts(sample, resident, gpu, cold, has_local_memory).use


class _MemoryCosts:
    """Adds up the costs of each instruction's requests, then those of the caches. The result is `use`."""

    def __init__(self, sample: Sample, resident: int, gpu: Constants, cold: bool, has_local_memory: bool) -> None:
        self._has_local_memory = has_local_memory
        self._sample, self._gpu, trace = sample, gpu, sample.trace
        self._blocks, self._warps = sample.watched, sample.job.geometry.warps
        steps = np.array(list(trace.requests), int)
        skipped = np.zeros(len(trace.ops) + 1)
        skipped[[step + 1 for step in trace.skipped_after]] = list(trace.skipped_after.values())
        clock = np.cumsum(skipped + 1)
        self._times, self._weights = clock[steps], np.array(trace.weights)[steps]
        self._passes, self._latency = np.zeros((2, len(steps), self._blocks * self._warps), np.float32)
        self._demand = np.zeros((len(steps), len(MEMORY_UNITS), self._blocks))
        self._ideal_passes, self._sectors, self._ideal_sectors = np.zeros((3, len(steps)))
        self._fetches = np.ones(len(steps))
        """For each row, how many times it fetches each of its sectors."""
        self._bytes: dict[str, float] = defaultdict(float)
        self._arrays: dict[Region, int] = {}
        self._requested: dict[int, float] = defaultdict(float)
        self._stored: dict[int, float] = defaultdict(float)
        self._indirect_arrays: set[int] = set()
        self._updated_arrays: set[int] = set()
        self._touches: list[tuple[Array, ...]] = []
        self._atomics = Atomics(sample.watched, sample.job.geometry.blocks, resident * sample.job.gpu.sms, gpu)

        self._add_hits(resident)
        self._latency += _PASS_LATENCY * np.maximum(self._passes - 1, 0)
        self._demand[:, L1] = self._passes.reshape(len(steps), self._blocks, self._warps).sum(axis=2)
        self._demand[:, ATOMICS] = self._atomics.cycles(self._weights)[:, None]
        if self._touches:
            self._add_misses(self._shape(resident, float(clock[-1]), cold))
        scale = sample.job.geometry.blocks / self._blocks
        self.use = MemoryUse(
            steps,
            [requests[0].region.space for requests in trace.requests.values()],
            self._latency,
            self._passes,
            self._demand,
            np.minimum(self._ideal_passes / np.maximum(self._passes.sum(axis=1), 1e-9), 1),
            np.where(self._sectors > 0, self._ideal_sectors / np.maximum(self._sectors, 1), 1),
            Traffic(*(self._bytes[level] * scale for level in Traffic._fields)),
            self._bytes["working set"],
        )

    def _add_hits(self, resident: int) -> None:
        constants = defaultdict(list)
        for group in self._groups():
            if group.first.region.space == "const":
                constants[group.first.region].append(group)
            else:
                self._add(group)
        for groups in constants.values():
            self._add_constants(groups, resident)

    def _groups(self) -> list[_Requests]:
        """The requests grouped by instruction, so that NumPy is called once for each instruction and not each step."""
        trace, alike = self._sample.trace, defaultdict(list)
        for row, (step, made) in enumerate(trace.requests.items()):
            for request in made:
                alike[trace.ops[step], request.region, request.kind, request.size].append((row, request))
        groups = []
        for (op, region, _, _), items in alike.items():
            rows, requests = zip(*items)
            # Where all blocks use their shared memory in the same way, one stands for them all.
            is_same = region.space == "shared" and all(len(r.offset) == len(r.mask) == 1 for r in requests)
            shape = (len(rows), 1 if is_same else self._blocks, self._warps * WARP_SIZE)
            offset, active = np.empty(shape, np.int64), np.empty(shape, bool)
            for index, request in enumerate(requests):
                offset[index], active[index] = request.offset, request.mask
            by_warp = (x.reshape(-1, WARP_SIZE) for x in (offset, active))
            groups.append(_Requests(op, requests[0], np.array(rows), *by_warp))
        return groups

    def _by_row(self, group: _Requests, by_warp: Array) -> Array:
        """One value for each warp of a group, as (requests, blocks * warps)."""
        shape = (len(group.rows), self._blocks, self._warps)
        return np.broadcast_to(by_warp.reshape(shape[0], -1, shape[2]), shape).reshape(shape[0], -1)

    def _add(self, group: _Requests) -> None:
        """Add the passes and the latency that the requests have if they hit."""
        gpu, space, size = self._gpu, group.first.region.space, group.first.size
        is_bulk, lanes = group.op.effects.proxy is Proxy.ASYNC, group.active.sum(axis=1)
        nbytes = float(self._by_row(group, lanes).sum(axis=1) @ self._weights[group.rows]) * size
        ideal = np.ceil(lanes * max(size, BANK_BYTES) / LINE_BYTES)
        latency: Array | float
        if space == "local" and not self._has_local_memory:
            passes, latency = 0 * lanes, gpu.integer_latency
        elif space == "shared":
            self._bytes["shared"] += nbytes
            passes, latency = (ideal, gpu.shared_latency) if is_bulk else self._shared(group)
        else:
            self._bytes["l1"] += nbytes
            passes = self._add_touches(group, nbytes) * (not _copies(group.op))
            latency, ideal = gpu.l1_latency, np.maximum(ideal, LEAST_GLOBAL_PASSES * (lanes > 0))
        np.add.at(self._passes, group.rows, self._by_row(group, passes))
        np.add.at(self._ideal_passes, group.rows, self._by_row(group, np.minimum(ideal, passes)).sum(axis=1))
        by_row = self._by_row(group, np.broadcast_to(latency, lanes.shape))
        self._latency[group.rows] = np.maximum(self._latency[group.rows], by_row)

    def _shared(self, group: _Requests) -> tuple[Array, Array]:
        """Each warp's passes, and its latency."""
        if _copies(group.op) and 2 * group.first.size == SECTOR_BYTES:
            # A sector is fetched twice if its halves are copied to different sectors of shared memory.
            sector = group.offset // SECTOR_BYTES
            self._fetches[group.rows] = 1 + np.mean((sector[:, ::2] != sector[:, 1::2]) & group.active[:, ::2])
        return shared_access(group.op, group.first, group.offset, group.active, self._warps, self._gpu)

    def _add_constants(self, groups: list[_Requests], resident: int) -> None:
        """The loads from one constant array."""
        loads = [ConstantLoads(group.op, group.rows, group.offset, group.active) for group in groups]
        trace = self._sample.trace
        arithmetic = np.cumsum([op.effects.rounds_to is not None for op in trace.ops])[list(trace.requests)]
        cache = ConstantCache(loads, arithmetic, resident * self._warps, self._gpu)
        for group, load in zip(groups, loads):
            cycles, latency = (self._by_row(group, by_warp) for by_warp in cache.cost(load))
            self._demand[group.rows, CONSTANT] += cycles.reshape(-1, self._blocks, self._warps).sum(axis=2)
            self._latency[group.rows] = latency

    def _add_touches(self, group: _Requests, nbytes: float) -> Array:
        """Note the sectors that global or local requests touch, and return each warp's passes through L1."""
        op, request, offset, active = group.op, group.first, group.offset, group.active
        array, warps = self._arrays.setdefault(request.region, len(self._arrays)), self._blocks * self._warps
        if is_local := request.region.space == "local":  # A warp's copies are interleaved, a word at a time.
            word = np.arange(len(offset))[:, None] % warps * (request.region.nbytes // 4 + 1) + offset // BANK_BYTES
            offset = word * LINE_BYTES + np.arange(WARP_SIZE) * BANK_BYTES
        size = BANK_BYTES if is_local else request.size
        sectors, is_first = traffic.distinct(offset // SECTOR_BYTES, active)
        index, warp = np.divmod(np.nonzero(is_first)[0], warps)
        uses_l1 = request.kind == "load" and not _bypasses_l1(op)
        flags = (np.full(len(warp), flag) for flag in (request.kind != "store", request.kind != "load", uses_l1))
        touched = is_first.sum(axis=1)
        is_partial = np.repeat(active.sum(axis=1) * size < touched * SECTOR_BYTES, touched)
        self._touches.append((group.rows[index], warp, sectors[is_first] + (array << ARRAY_SHIFT), *flags, is_partial))
        self._requested[array] += nbytes
        self._stored[array] += nbytes * (request.kind != "load")
        if op in indirect_accesses(self._sample.job.program) or looks_random(offset, active):
            self._indirect_arrays.add(array)
            if request.kind != "load":
                self._updated_arrays.add(array)
        if request.kind == "atomic":
            address = offset + (array << ARRAY_SHIFT) * SECTOR_BYTES
            self._atomics.add(op, op in uniform_accesses(self._sample.job.program), group.rows, address, active)

        # A request is coalesced if it takes no more sectors than lanes that read one element after another would.
        needed = np.minimum(touched, np.ceil(active.sum(axis=1) * size / SECTOR_BYTES))
        np.add.at(self._sectors, group.rows, self._by_row(group, touched).sum(axis=1))
        np.add.at(self._ideal_sectors, group.rows, self._by_row(group, needed).sum(axis=1))
        return global_passes(offset, active, size, self._gpu) * max(request.size // size, 1)

    def _shape(self, resident: int, duration: float, cold: bool) -> SampleShape:
        job = self._sample.job
        # Local memory belongs to a place on an SM, so later blocks use that of earlier ones.
        threads = min(job.geometry.blocks, resident * job.gpu.sms) * job.geometry.width
        sizes = [region.nbytes * (threads if region.space == "local" else 1) for region in self._arrays]
        return SampleShape(
            sampled=self._blocks,
            blocks=job.geometry.blocks,
            sms=job.gpu.sms,
            resident=resident,
            shared_bytes=job.program.static_shared_bytes + job.shared_bytes,
            duration=duration,
            array_bytes=np.array(sizes, float),
            requested_bytes=np.array([self._requested[array] for array in range(len(sizes))]),
            stored_bytes=np.array([self._stored[array] for array in range(len(sizes))]),
            is_indirect=np.isin(np.arange(len(sizes)), list(self._indirect_arrays)),
            is_local=np.array([region.space == "local" for region in self._arrays]),
            cold=cold,
        )

    def _add_misses(self, shape: SampleShape) -> None:
        gpu, (row, warp, sector, *flags) = self._gpu, map(np.concatenate, zip(*self._touches))
        block, weight = warp // self._warps, self._weights[row]
        touches = SectorTouches(row, warp, block, sector, self._times[row], weight, *flags)
        caches = Caches(touches, shape, gpu)
        l2 = l2_costs(touches, caches, gpu)
        fetches = self._fetches[row[l2.first_touch]]
        for unit, cycles in ((L2_READS, l2.reading), (L2_WRITES, l2.writing), (PORT, l2.port)):
            self._charge(unit, row[l2.first_touch], block[l2.first_touch], cycles * fetches)
        self._charge(DRAM, row, block, dram_cycles(touches, caches, self._updated_arrays, gpu))

        starts, waits = longer_waits(touches, caches, gpu)
        slowest = np.zeros_like(self._latency)
        np.maximum.at(slowest, (row[starts], warp[starts]), waits.astype(np.float32))
        self._latency += slowest

        self._bytes["l2"] = float(l2.sectors * fetches @ weight[l2.first_touch]) * SECTOR_BYTES
        self._bytes["dram"] = float((caches.dram_reads + caches.dram_writes) @ weight)
        self._bytes["footprint"] = caches.footprint * shape.sampled / shape.blocks
        self._bytes["working set"] = caches.working_set

    def _charge(self, unit: int, row: Array, block: Array, cycles: Array) -> None:
        shape = self._demand[:, unit].shape
        self._demand[:, unit] += np.bincount(row * self._blocks + block, cycles, shape[0] * shape[1]).reshape(shape)


def _copies(op: Op) -> bool:
    """Whether its bytes go between global and shared memory, and so through the banks only once."""
    return bool(op.effects.loads_from and op.effects.stores_to and op.effects.loads_from != op.effects.stores_to)


def _bypasses_l1(op: Op) -> bool:
    return op.effects.is_strong or op.effects.proxy is Proxy.ASYNC or op.form.get("CACHE") in ("cg", "cv")
