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
from gpusim.ptx.effects import Operation, Proxy
from gpusim.ptx.ir import Immediate
from gpusim.timing.atomics import Atomics
from gpusim.timing.caches import ARRAY_SHIFT, LINE_BYTES, Caches, SampleShape, SectorTouches
from gpusim.timing.constants import Constants
from gpusim.timing.indirection import indirect_accesses
from gpusim.timing.prediction import Traffic
from gpusim.timing.sampling import Sample

L1, PORT, L2_READS, L2_WRITES, DRAM, ATOMICS = MEMORY_UNITS = range(6)
"""An SM has its own L1, and its own port to L2. The others serve the whole chip."""
_LEAST_GLOBAL_PASSES = 1.25
"""The fewest cycles of L1 that a request to global memory takes."""
_PASS_LATENCY = 2
"""The cycles that each pass after the first adds to a request's latency."""
_SECTORS_IN_LINE = LINE_BYTES // SECTOR_BYTES


@dataclass
class MemoryUse:
    """A row for each step of the trace that accesses memory."""

    steps: Array
    spaces: list[str]
    latency: Array
    """(rows, warps), in cycles."""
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
        self._bytes: dict[str, float] = defaultdict(float)
        self._arrays: dict[Region, int] = {}
        self._stored: dict[int, float] = defaultdict(float)
        self._indirect_arrays: set[int] = set()
        self._touches: list[tuple[Array, ...]] = []
        self._atomics = Atomics(sample.watched, sample.job.geometry.blocks, gpu)

        for group in self._groups():
            self._add(group)
        self._latency += _PASS_LATENCY * np.maximum(self._passes - 1, 0)
        self._demand[:, L1] = self._passes.reshape(len(steps), self._blocks, self._warps).sum(axis=2)
        self._demand[:, ATOMICS] = self._atomics.cycles(self._weights)[:, None]
        if self._touches:
            self._add_caches(resident, float(clock[-1]), cold)
        scale = sample.job.geometry.blocks / self._blocks
        self.use = MemoryUse(
            steps,
            [requests[0].region.space for requests in trace.requests.values()],
            self._latency,
            self._demand,
            np.minimum(self._ideal_passes / np.maximum(self._passes.sum(axis=1), 1e-9), 1),
            np.where(self._sectors > 0, self._ideal_sectors / np.maximum(self._sectors, 1), 1),
            Traffic(*(self._bytes[level] * scale for level in Traffic._fields)),
            self._bytes["working set"],
        )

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
        if space == "const":  # The constant cache serves one address at a time. A single one is a mere operand.
            addresses = traffic.distinct(group.offset, group.active)[1].sum(axis=1)
            passes, latency = np.where(addresses > 1, 2 * addresses, 0), gpu.constant_latency
        elif space == "local" and not self._has_local_memory:
            passes, latency = 0 * lanes, gpu.integer_latency
        elif space == "shared":
            self._bytes["shared"] += nbytes
            passes, latency = ideal if is_bulk else self._shared_passes(group), gpu.shared_latency
        else:
            self._bytes["l1"] += nbytes
            passes = self._add_touches(group, nbytes) * (not is_bulk)
            latency, ideal = gpu.l1_latency, np.maximum(ideal, _LEAST_GLOBAL_PASSES * (lanes > 0))
        np.add.at(self._passes, group.rows, self._by_row(group, passes))
        np.add.at(self._ideal_passes, group.rows, self._by_row(group, np.minimum(ideal, passes)).sum(axis=1))
        self._latency[group.rows] = np.maximum(self._latency[group.rows], latency)

    def _shared_passes(self, group: _Requests) -> Array:
        """Each warp's passes through the banks of shared memory."""
        op, request = group.op, group.first
        counts_up = op.effects.operation is Operation.ADD and op.instruction.operands[-1] == Immediate(1)
        if request.kind != "atomic" or counts_up:  # The hardware counts the lanes that add 1 to the same word.
            return traffic.passes(group.offset, group.active, request.size, request.may_pair)
        # Other atomics take turns, even at one word. One on floats is a loop around a compare-and-swap.
        banks = group.offset // BANK_BYTES % WARP_SIZE + WARP_SIZE * np.arange(len(group.offset))[:, None]
        turns = np.bincount(banks[group.active], minlength=banks.size).reshape(-1, WARP_SIZE).max(axis=1)
        is_loop = op.effects.rounds_to is not None
        return np.asarray(turns * (self._gpu.shared_float_atomic_cycles if is_loop else self._gpu.shared_atomic_cycles))

    def _add_touches(self, group: _Requests, nbytes: float) -> Array:
        """Note the sectors that global or local requests touch, and return each warp's passes through L1.

        L1 has the same banks as shared memory, and must also look up each line.
        """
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
        self._touches.append((group.rows[index], warp, sectors[is_first] + (array << ARRAY_SHIFT), *flags))
        self._stored[array] += nbytes * (request.kind != "load")
        if op in indirect_accesses(self._sample.job.program):
            self._indirect_arrays.add(array)
        if request.kind == "atomic":
            self._atomics.add(op, group.rows, offset + (array << ARRAY_SHIFT) * SECTOR_BYTES, active)

        # A request is coalesced if it takes no more sectors than lanes that read one element after another would.
        touched = is_first.sum(axis=1)
        needed = np.minimum(touched, np.ceil(active.sum(axis=1) * size / SECTOR_BYTES))
        np.add.at(self._sectors, group.rows, self._by_row(group, touched).sum(axis=1))
        np.add.at(self._ideal_sectors, group.rows, self._by_row(group, needed).sum(axis=1))
        lines = (np.diff(sectors // _SECTORS_IN_LINE, axis=1, prepend=-1) != 0).sum(axis=1)
        passes = np.maximum(
            traffic.passes(offset, active, size, request.may_pair), lines / self._gpu.l1_lines_per_cycle
        )
        return np.asarray(np.maximum(passes, _LEAST_GLOBAL_PASSES * (lines > 0)) * max(request.size // size, 1))

    def _add_caches(self, resident: int, duration: float, cold: bool) -> None:
        """Add what the misses cost: time of L2 and DRAM, and latency."""
        gpu, job = self._gpu, self._sample.job
        row, warp, sector, reads, writes, uses_l1 = map(np.concatenate, zip(*self._touches))
        block, weight = warp // self._warps, self._weights[row]
        touches = SectorTouches(row, warp, block, sector, self._times[row], weight, reads, writes, uses_l1)
        threads = job.geometry.blocks * job.geometry.width
        sizes = np.array(
            [region.nbytes * (threads if region.space == "local" else 1) for region in self._arrays], float
        )
        stored = np.array([self._stored[array] for array in range(len(sizes))])
        is_indirect = np.isin(np.arange(len(sizes)), list(self._indirect_arrays))
        shared_bytes = job.program.static_shared_bytes + job.shared_bytes
        shape = SampleShape(
            self._blocks,
            job.geometry.blocks,
            job.gpu.sms,
            resident,
            shared_bytes,
            duration,
            sizes,
            stored,
            is_indirect,
            cold,
        )
        caches = Caches(touches, shape, gpu)
        self._add_l2(touches, caches)
        self._add_dram(touches, caches)
        self._bytes["footprint"] = caches.footprint * self._blocks / job.geometry.blocks
        self._bytes["working set"] = caches.working_set

        # A warp waits for its slowest sector.
        starts = np.flatnonzero(np.diff(row * self._latency.shape[1] + warp, prepend=-1))
        to_l2, to_dram = caches.waits_for_l2 * reads, caches.waits_for_dram
        extra = _chance_of_any_miss(to_l2, starts) * (gpu.l2_latency - gpu.l1_latency)
        extra += _chance_of_any_miss(to_l2 * to_dram, starts) * (gpu.dram_latency - gpu.l2_latency)
        slowest = np.zeros_like(self._latency)
        np.maximum.at(slowest, (row[starts], warp[starts]), extra.astype(np.float32))
        self._latency += slowest

    def _add_l2(self, touches: SectorTouches, caches: Caches) -> None:
        """L2 takes a request for each line that a warp touches. Reads and writes travel on separate wires."""
        gpu, request = self._gpu, touches.row * self._latency.shape[1] + touches.warp
        starts = np.flatnonzero(np.diff(touches.sector // _SECTORS_IN_LINE, prepend=-1) | np.diff(request, prepend=-1))
        lines, sectors = np.maximum.reduceat(caches.reaches_l2, starts), np.add.reduceat(caches.reaches_l2, starts)
        row, block, writes = touches.row[starts], touches.block[starts], touches.writes[starts]
        reading = np.maximum(lines * gpu.l2_read_line_ps, sectors * gpu.l2_read_sector_ps)
        writing = np.maximum(lines * gpu.l2_write_line_ps, sectors * gpu.l2_write_sector_ps)
        self._charge(L2_READS, row, block, reading * ~writes * gpu.megahertz / 1e6)
        self._charge(L2_WRITES, row, block, writing * writes * gpu.megahertz / 1e6)
        width = np.where(writes, gpu.sm_write_bytes_per_cycle, gpu.sm_read_bytes_per_cycle)
        self._charge(PORT, row, block, np.maximum(lines, sectors * SECTOR_BYTES / width))
        self._bytes["l2"] = float(sectors @ touches.weight[starts]) * SECTOR_BYTES

    def _add_dram(self, touches: SectorTouches, caches: Caches) -> None:
        """DRAM is fastest when it only reads or only writes, and slowest when each piece is in another page."""
        gpu, nbytes = self._gpu, caches.dram_reads + caches.dram_writes
        total = self._bytes["dram"] = float(nbytes @ touches.weight)
        written = float(caches.dram_writes @ touches.weight) / max(total, 1)
        rates = (gpu.dram_read_gb_per_s, gpu.dram_copy_gb_per_s, gpu.dram_copy_gb_per_s, gpu.dram_write_gb_per_s)
        is_near = np.abs(np.diff(touches.sector)) <= 256 // SECTOR_BYTES
        has_neighbour = np.append(is_near, False) | np.append(False, is_near)
        # The rate goes from that of reading, through that of copying, to that of writing, as the written share grows.
        rate = np.where(has_neighbour, np.interp(written, (0, 0.25, 0.75, 1), rates), gpu.dram_random_gb_per_s)
        self._charge(DRAM, touches.row, touches.block, nbytes / rate * gpu.megahertz / 1e3)

    def _charge(self, unit: int, row: Array, block: Array, cycles: Array) -> None:
        shape = self._demand[:, unit].shape
        self._demand[:, unit] += np.bincount(row * self._blocks + block, cycles, shape[0] * shape[1]).reshape(shape)


def _bypasses_l1(op: Op) -> bool:
    return op.effects.is_strong or op.effects.proxy is Proxy.ASYNC or op.form.get("CACHE") in ("cg", "cv")


def _chance_of_any_miss(chances: Array, starts: Array) -> Array:
    """For each request's sectors. Neighbours tend to miss together, so they count as at most two independent tries."""
    return np.asarray(
        1 - (1 - np.maximum.reduceat(chances, starts)) ** np.minimum(np.diff(starts, append=len(chances)), 2)
    )
