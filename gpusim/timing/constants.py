"""The time model's constants: each one's value on an H100, and how it was measured.

`gpusim calibrate` measures all of them, with the kernels in cuda_backend/calibration/. Most figures are the difference
between a long run and a short one, so that the launch itself cancels out. A *chain* is one warp whose every instruction
needs the result of the one before. A *chase* is a chain of loads, each of which returns the next one's address.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from gpusim.gpus import GPUS, KIB, SCHEDULERS_PER_SM, Gpu
from gpusim.timing import calibrations

MIB = KIB**2


@dataclass(frozen=True)
class Constants:
    """Times are in cycles of an SM, unless the name says otherwise. Each is the median of 3 runs on an H100 SXM5."""

    source: str = ""
    """Empty if they were measured on the modelled GPU. Otherwise it tells the user where they come from."""

    # The chip, launches and blocks
    sms: int = 132  # The driver's count.
    megahertz: float = 1980  # A warp that watches the cycle counter, timed by events.
    launch_us: float = 0.912  # An empty launch, in a graph of 40.
    dispatch_ns: float = 0.6  # Each further empty block of a large grid.
    first_dispatch_ns: float = 0.38  # Each of the first 8 empty blocks for every SM.
    store_drain: float = 42.7  # What a global store adds at the end of a launch of 4,000 cycles.
    block_start: float = 401  # From one block's end to the next one's start: waves of blocks of a known length.

    # From one instruction to the next that depends on it
    f32_latency: float = 4.05  # A chain of fused multiply-adds.
    f16_latency: float = 8.06  # The same, on pairs of f16.
    f64_latency: float = 8.03  # The same, in f64.
    integer_latency: float = 4.08  # A chain of shifts.
    special_latency: float = 17  # A chain of `ex2.approx`.
    predicate_latency: float = 14  # A chain of comparisons, each of which guards a multiply-add.
    branch_latency: float = 8.63  # What the branch adds to a loop of 8 dependent multiply-adds.
    reconvergence_latency: float = 18  # What more a branch adds, if the lanes might take it differently.
    barrier_latency: float = 28.1  # `__syncthreads` back to back, in a block of 256 threads.
    shuffle_latency: float = 24  # A chain of shuffles.
    mma_latency: float = 26.4  # A chain of `mma.m16n8k16`.
    wgmma_latency: float = 55.6  # An `m64n128k16` and the wait for it, less the time of one in a stream.

    # How long a warp's instruction holds a scheduler's pipe: 8 chains on each scheduler
    f32_cycles: float = 1.04
    f64_cycles: float = 2.01
    integer_cycles: float = 2.02
    special_cycles: float = 7.99

    # f16 FLOPs for a scheduler in a nominal cycle: all SMs on random data, so with any throttling for power
    mma_flops: float = 591  # 16 independent chains of `mma.m16n8k16` on each scheduler.
    wgmma_flops: float = 801  # Two warpgroups issuing `m64n128k16` from shared memory.

    # From a load to the use of its value
    shared_latency: float = 23  # A chase in shared memory.
    constant_latency: float = 28  # A chase in constant memory.
    l1_latency: float = 32  # A chase through 4 KiB.
    l2_latency: float = 276  # A chase that misses L1, through lines that the launch before read too.
    dram_latency: float = 689  # A chase through 512 MiB, never twice through one line.
    bulk_copy_latency: float = 313  # A bulk copy of 256 bytes from L2, from its issue to its mbarrier.

    # Caches
    l1_bytes: float = 240 * KIB  # The footprint at which half of a chase's loads miss L1.
    l1_lines_per_cycle: float = 4  # Loads that hit, with a line and a bank for each lane.
    sm_read_bytes_per_cycle: float = 122  # One SM alone reading whole lines from L2.
    sm_write_bytes_per_cycle: float = 32  # The same, writing.
    l2_fits_bytes: float = 32 * MIB  # The most that launch after launch can read at L2's speed.
    l2_overflows_bytes: float = 42 * MIB  # The least that they read at DRAM's speed.
    l2_read_line_ps: float = 7.33  # The whole chip's time for a request: every lane reads a random word.
    l2_read_sector_ps: float = 3.94  # Its time for a sector, when all SMs read whole lines.
    l2_write_line_ps: float = 15.2  # Every lane writes a random word.
    l2_write_sector_ps: float = 7.74  # All SMs write whole lines.
    l2_atomic_line_ps: float = 11.1  # Every lane adds to a random word.

    # The constant cache
    constant_cache_bytes: float = 2 * KIB  # The largest footprint at which a chase always hits.
    constant_miss_latency: float = 64.9  # What a larger footprint adds to each load of a chase.
    constant_hit_cycles: float = 1.89  # Each address, when every lane reads a random word of 1 KiB.
    constant_miss_cycles: float = 32.1  # What a miss adds to that, with 64 KiB.
    constant_drift_cycles: float = 207  # Each warp's turn at each line, when a full SM sums 64 KiB word by word.

    # DRAM: hundreds of MiB, at 16 bytes a thread
    dram_read_gb_per_s: float = 3210
    dram_write_gb_per_s: float = 3300
    dram_copy_gb_per_s: float = 3040  # Bytes read plus bytes written.
    dram_random_gb_per_s: float = 2150  # Every lane reads a random word, which counts as 64 bytes.
    dram_update_gb_per_s: float = 1780  # Every lane writes a random word: 64 bytes in, and 64 out.

    # Atomic additions
    float_atomic_ns: float = 1.76  # A turn at one global address, to which one lane of every warp adds.
    integer_atomic_ns: float = 0.734  # The same, with integers.
    atomic_line_ns: float = 2.51  # A warp's request, when all warps add to the 32 words of one line.
    shared_atomic_cycles: float = 0.998  # Each lane, when a warp's lanes all add to one shared word.
    shared_float_atomic_cycles: float = 3.42  # The same with floats, which loop on a compare-and-swap.

    # Copies to and from the host, which depend on the computer too
    pinned_copy_gb_per_s: float = 49.9  # 64 MiB of page-locked memory.
    pageable_copy_gb_per_s: float = 8.96  # 64 MiB of ordinary memory.


class _DataSheet(NamedTuple):
    """What NVIDIA publishes about a GPU, besides the figures in `Gpu`."""

    f32_lanes: int
    f64_lanes: int
    """The multiply-adds that an SM starts in a cycle."""
    l1_bytes: int
    """L1 and shared memory together."""
    pcie_generation: int


_DATA_SHEETS = {
    "h100": _DataSheet(128, 64, 256 * KIB, 5),
    "a100": _DataSheet(64, 32, 192 * KIB, 4),
    "rtx4090": _DataSheet(128, 2, 128 * KIB, 4),
    "rtx5080": _DataSheet(128, 2, 128 * KIB, 5),
    "t4": _DataSheet(64, 2, 96 * KIB, 3),
}


def _hertz(gpu: Gpu) -> float:
    """The boost clock, at which a data sheet gives its rates. A multiply-add is two FLOPs."""
    return gpu.f32_flops / (2 * gpu.sms * _DATA_SHEETS[gpu.name].f32_lanes)


def _scaled(gpu: Gpu) -> Constants:
    """An H100's constants, each times the ratio of what it depends on. Those not named here stay as they are."""
    h100, measured = GPUS["h100"], Constants()
    sheet, h100_sheet = _DATA_SHEETS[gpu.name], _DATA_SHEETS["h100"]
    clock = _hertz(gpu) / _hertz(h100)
    chip = clock * gpu.sms / h100.sms
    ratios = {
        "megahertz dram_latency": clock,
        "dispatch_ns first_dispatch_ns float_atomic_ns integer_atomic_ns atomic_line_ns": 1 / clock,
        "f32_cycles": h100_sheet.f32_lanes / sheet.f32_lanes,
        "f64_cycles": h100_sheet.f64_lanes / sheet.f64_lanes,
        "l1_bytes": sheet.l1_bytes / h100_sheet.l1_bytes,
        "l2_fits_bytes l2_overflows_bytes": gpu.l2_bytes / h100.l2_bytes,
        "l2_read_line_ps l2_read_sector_ps l2_write_line_ps l2_write_sector_ps l2_atomic_line_ps": 1 / chip,
        "dram_read_gb_per_s dram_write_gb_per_s dram_copy_gb_per_s dram_random_gb_per_s dram_update_gb_per_s": (
            gpu.dram_bytes_per_second / h100.dram_bytes_per_second
        ),
        "pinned_copy_gb_per_s": 2.0 ** (sheet.pcie_generation - h100_sheet.pcie_generation),
    }
    values = {name: getattr(measured, name) * ratio for names, ratio in ratios.items() for name in names.split()}
    # Without `wgmma`, the data sheet's rate is that of `mma`.
    values["mma_flops"] = gpu.tensor_flops / (gpu.sms * SCHEDULERS_PER_SM * _hertz(gpu))
    values["f64_latency"] = max(measured.f64_latency, values["f64_cycles"])
    values["pageable_copy_gb_per_s"] = min(measured.pageable_copy_gb_per_s, values["pinned_copy_gb_per_s"])
    source = (
        f"The {gpu.title} was not measured: its constants are an H100's, scaled by the data sheets. "
        "`gpusim calibrate` measures a real one."
    )
    return replace(measured, source=source, sms=gpu.sms, **values)


def built_in_constants(gpu: Gpu) -> Constants:
    return Constants() if gpu.name == "h100" else _scaled(gpu)


def constants_of(gpu: Gpu) -> Constants:
    """What `gpusim calibrate` saved for this GPU, if anything, and otherwise the built-in constants."""
    built_in, saved = built_in_constants(gpu), calibrations.load(gpu)
    if saved is None:
        return built_in
    known = {field.name for field in fields(Constants)}
    values: dict[str, Any] = {name: value for name, value in saved.constants.items() if name in known}
    values["sms"] = round(values.get("sms", gpu.sms))
    values["source"] = "" if saved.is_of(gpu) else f"Times are for the {saved.device} that `gpusim calibrate` measured."
    return replace(built_in, **values)
