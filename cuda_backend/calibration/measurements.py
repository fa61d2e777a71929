"""From the microbenchmarks' times to the constants. Each function gives some fields of `Constants`, by name."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator

import numpy as np

from cuda_backend.calibration.bench import Bench
from cuda_backend.driver import call
from cuda_backend.graphs import made, microseconds_between_events
from gpusim.gpus import KIB, SCHEDULERS_PER_SM, SECTOR_BYTES, WARP_SIZE, WARPGROUP_SIZE

Measured = Iterator[tuple[str, float]]

_BLOCK, _LARGE_BLOCK = 256, 1024
_CHAIN = 16384
_LINE_BYTES, _VECTOR_BYTES, _PIECE_BYTES = 128, 16, 64
_LARGE_PRIME = 1_000_003
"""Steps of this many nodes visit every node of a ring, far apart."""


def _full_grid(bench: Bench) -> int:
    """As many blocks of `_BLOCK` threads as the GPU holds at once."""
    return bench.sms * (bench.threads_per_sm // _BLOCK)


def _short_launch_us(
    bench: Bench, kernel: str, grid: int = 1, block: int = WARP_SIZE, trips: int = 0, a: int = 0
) -> float:
    """One graph of such launches differs a little from the next, so this is the median of several."""
    return statistics.median(bench.microseconds(kernel, grid, block, trips, a, launches=40) for _ in range(15))


def launches(bench: Bench) -> Measured:
    yield "sms", bench.sms
    yield "megahertz", bench.megahertz
    empty, first_blocks = _short_launch_us(bench, "empty"), 8 * bench.sms
    yield "launch_us", empty
    yield "dispatch_ns", 1e3 * bench.block_us("empty", 65536, _BLOCK)
    yield "first_dispatch_ns", 1e3 * (_short_launch_us(bench, "empty", first_blocks, _BLOCK) - empty) / first_blocks
    # The store comes late, since an empty launch has time to spare for the first few hundred cycles of a kernel.
    stay, wave = 4000, _full_grid(bench)
    without, with_store = (_short_launch_us(bench, "stay", trips=stay, a=stores) for stores in (False, True))
    yield "store_drain", (with_store - without) * bench.megahertz
    yield "block_start", bench.block_us("stay", 32 * wave, _BLOCK, stay) * wave * bench.megahertz - stay


def arithmetic(bench: Bench) -> Measured:
    latency = {
        unit: bench.trip_cycles(f"{unit}_chain", 1, WARP_SIZE, _CHAIN)
        for unit in ("f32", "f16", "f64", "integer", "special", "shuffle")
    }
    yield from ((f"{unit}_latency", cycles) for unit, cycles in latency.items())
    predicate, short_loop, skipping = (
        bench.trip_cycles(kernel, 1, WARP_SIZE, _CHAIN)
        for kernel in ("predicate_chain", "f32_short_loop", "skipping_chain")
    )
    yield "predicate_latency", predicate - latency["f32"]
    # The model counts the cycles in which instructions are issued by itself, so they are left out here.
    branch = 8 * short_loop - 7 * latency["f32"] - 2
    yield "branch_latency", branch
    yield "reconvergence_latency", skipping - predicate - branch - 4
    yield "barrier_latency", bench.trip_cycles("barrier_chain", 1, _BLOCK, _CHAIN)
    warps_per_scheduler = _LARGE_BLOCK // WARP_SIZE // SCHEDULERS_PER_SM
    for unit in ("f32", "f64", "integer", "special"):
        yield f"{unit}_cycles", bench.trip_cycles(f"{unit}_chain", 1, _LARGE_BLOCK, _CHAIN) / warps_per_scheduler


def tensor_cores(bench: Bench) -> Measured:
    """The streams run on every SM for a good part of a second, so that any limit on power shows."""
    warps_per_scheduler = 2
    block = warps_per_scheduler * WARPGROUP_SIZE
    yield "mma_latency", bench.trip_cycles("mma_chain", 1, WARP_SIZE, _CHAIN)
    if bench.has("wgmma_chain"):
        busy = bench.trip_cycles("wgmma_stream", 1, block, _CHAIN) / warps_per_scheduler
        yield "wgmma_latency", bench.trip_cycles("wgmma_chain", 1, WARPGROUP_SIZE, _CHAIN) - busy
    # A warp's share of one product is 16 x N x 16 multiply-adds.
    for name, n, trips in (("mma", 8, 2**19), ("wgmma", 128, 2**16)):
        if bench.has(f"{name}_stream"):
            cycles = bench.trip_cycles(f"{name}_stream", bench.sms, block, trips) / warps_per_scheduler
            yield f"{name}_flops", 2 * 16 * n * 16 / cycles


def chase_cycles(bench: Bench, nbytes: int, node_bytes: int, step: int, hops: int, cold: bool = False) -> float:
    """The latency of a load of a whole node, around a ring of this size."""
    bench.microseconds("link_ring", _full_grid(bench), _BLOCK, nbytes // node_bytes, node_bytes, step, launches=1)
    return bench.trip_cycles("global_chase", 1, node_bytes // 8, hops, cold)


def latencies(bench: Bench) -> Measured:
    yield "shared_latency", bench.trip_cycles("shared_chase", 1, WARP_SIZE, _CHAIN)
    yield "constant_latency", bench.trip_cycles("constant_chase", 1, WARP_SIZE, _CHAIN)
    l1 = chase_cycles(bench, 4 * KIB, _LINE_BYTES, 1, _CHAIN)
    l2 = chase_cycles(bench, bench.cached_bytes, _LINE_BYTES, _LARGE_PRIME, 1024)
    yield "l1_latency", l1
    yield "l2_latency", l2
    yield "dram_latency", chase_cycles(bench, bench.buffer_bytes, _LINE_BYTES, _LARGE_PRIME, 1024, cold=True)
    if bench.has("bulk_copy_chain"):
        yield "bulk_copy_latency", bench.trip_cycles("bulk_copy_chain", 1, 1, 512, bench.cached_bytes - 1, 256)

    def mostly_misses(nbytes: int) -> bool:
        return chase_cycles(bench, nbytes, _LINE_BYTES, 1, 4096) > (l1 + l2) / 2

    yield "l1_bytes", next(filter(mostly_misses, range(8 * KIB, 512 * KIB, 8 * KIB)), 512 * KIB)


def cache_throughput(bench: Bench) -> Measured:
    # Each lane has a line and a bank of its own.
    cycles = bench.trip_cycles("read_l1", 1, _LARGE_BLOCK, 1024, 4 * KIB, _LINE_BYTES + 4)
    yield "l1_lines_per_cycle", _LARGE_BLOCK / cycles
    grid, mask = _full_grid(bench), bench.cached_bytes - 1
    for verb in ("read", "write"):
        cycles = bench.trip_cycles(f"{verb}_lines", 1, _LARGE_BLOCK, 256, mask)
        yield f"sm_{verb}_bytes_per_cycle", _LARGE_BLOCK * _VECTOR_BYTES / cycles
        yield f"l2_{verb}_line_ps", 1e6 * bench.trip_us(f"{verb}_scattered", grid, _BLOCK, 64, mask) / (grid * _BLOCK)
        sectors = grid * _BLOCK * _VECTOR_BYTES / SECTOR_BYTES
        yield f"l2_{verb}_sector_ps", 1e6 * bench.trip_us(f"{verb}_lines", grid, _BLOCK, 64, mask) / sectors
    yield "l2_atomic_line_ps", 1e6 * bench.trip_us("add_scattered", grid, _BLOCK, 64, mask) / (grid * _BLOCK)


def constant_cache(bench: Bench) -> Measured:
    sizes = [KIB << power for power in range(7)]
    chases = [bench.trip_cycles("constant_ring", 1, WARP_SIZE, 4096, size // 4 - 1) for size in sizes]
    yield "constant_cache_bytes", max(size for size, cycles in zip(sizes, chases) if cycles < 1.2 * chases[0])
    yield "constant_miss_latency", chases[-1] - chases[0]
    grid, lanes, words = _full_grid(bench), bench.threads_per_sm, sizes[-1] // 4
    hit, miss = (bench.trip_cycles("constant_scattered", grid, _BLOCK, 16, n - 1) / lanes for n in (KIB // 4, words))
    yield "constant_hit_cycles", hit
    yield "constant_miss_cycles", miss - hit
    turns = lanes // WARP_SIZE * sizes[-1] // _PIECE_BYTES
    yield "constant_drift_cycles", bench.microseconds("constant_walk", grid, _BLOCK, 1, words) * bench.megahertz / turns


def dram_throughput(bench: Bench) -> Measured:
    block_bytes, mask = _BLOCK * _VECTOR_BYTES, bench.buffer_bytes - 1
    for verb, buffers in (("read", 1), ("write", 1), ("copy", 2)):
        microseconds = bench.block_us(f"{verb}_lines", bench.buffer_bytes // block_bytes // 2, _BLOCK, 1, mask)
        yield f"dram_{verb}_gb_per_s", buffers * block_bytes / microseconds / 1e3
    # A lane that reads one word makes DRAM deliver a whole piece.
    grid = _full_grid(bench)
    microseconds = bench.trip_us("read_scattered", grid, _BLOCK, 64, mask)
    yield "dram_random_gb_per_s", grid * _BLOCK * _PIECE_BYTES / microseconds / 1e3
    microseconds = bench.trip_us("write_scattered", grid, _BLOCK, 64, mask)
    yield "dram_update_gb_per_s", grid * _BLOCK * 2 * _PIECE_BYTES / microseconds / 1e3


def l2_capacity(bench: Bench) -> Measured:
    """Launch after launch reads one footprint. The time for a byte climbs from L2's to DRAM's as that grows."""
    trips, empty = 4, _short_launch_us(bench, "empty")
    block_bytes = trips * _BLOCK * _VECTOR_BYTES
    grids = [bench.l2_bytes * step // 25 // block_bytes for step in range(5, 51)]
    times = [
        bench.microseconds("read_lines", grid, _BLOCK, trips, bench.buffer_bytes - 1, launches=40) for grid in grids
    ]
    fits, overflows = ends_of_ramp([(time - empty) / grid for time, grid in zip(times, grids)])
    yield "l2_fits_bytes", grids[fits] * block_bytes
    yield "l2_overflows_bytes", grids[overflows] * block_bytes


def ends_of_ramp(costs: list[float]) -> tuple[int, int]:
    """The last place near the lowest cost, and the first after it that is near the final cost."""
    low, high = min(costs), costs[-1]
    margin = 0.05 * (high - low)
    start = max(place for place, cost in enumerate(costs) if cost <= low + margin)
    return start, next(place for place in range(start, len(costs)) if costs[place] >= high - margin)


def atomics(bench: Bench) -> Measured:
    warps = bench.sms * _BLOCK // WARP_SIZE
    yield "float_atomic_ns", 1e3 * bench.trip_us("float_atomics", bench.sms, _BLOCK, 64, 1) / warps
    yield "integer_atomic_ns", 1e3 * bench.trip_us("integer_atomics", bench.sms, _BLOCK, 64, 1) / warps
    yield "atomic_line_ns", 1e3 * bench.trip_us("integer_atomics", bench.sms, _BLOCK, 64, WARP_SIZE, 1) / warps
    for name, kernel in (("shared_atomic", "shared_integer_atomics"), ("shared_float_atomic", "shared_float_atomics")):
        yield f"{name}_cycles", bench.trip_cycles(kernel, 1, _LARGE_BLOCK, 64, WARP_SIZE) / _LARGE_BLOCK


def host_copies(bench: Bench) -> Measured:
    nbytes = 2**26
    pinned, pageable = int(made(bench.stack, "cuMemAllocHost", "cuMemFreeHost", nbytes)), np.ones(nbytes, np.uint8)

    def microseconds(host: int) -> float:
        """One copy's time, as the mean of the two directions."""

        def work() -> None:
            call("cuMemcpyHtoDAsync", bench.buffers[0], host, nbytes, 0)
            call("cuMemcpyDtoHAsync", host, bench.buffers[0], nbytes, 0)

        return statistics.median(microseconds_between_events(work, 0, 7)) / 2

    yield "pinned_copy_gb_per_s", nbytes / microseconds(pinned) / 1e3
    yield "pageable_copy_gb_per_s", nbytes / microseconds(pageable.ctypes.data) / 1e3


# The tensor cores come last, since the clock can stay low for a while after them.
GROUPS: tuple[Callable[[Bench], Measured], ...] = (
    launches,
    arithmetic,
    latencies,
    cache_throughput,
    constant_cache,
    dram_throughput,
    l2_capacity,
    atomics,
    host_copies,
    tensor_cores,
)
