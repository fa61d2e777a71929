"""The time model's constants."""

from dataclasses import dataclass

from gpusim.gpus import Gpu


@dataclass(frozen=True)
class Constants:
    """Times are in cycles of an SM, unless the name says otherwise."""

    megahertz: float = 1980
    launch_us: float = 0.9
    dispatch_ns: float = 0.6
    first_dispatch_ns: float = 0.25
    store_drain: float = 480
    block_start: float = 150

    f32_latency: float = 4
    f16_latency: float = 6
    f64_latency: float = 8
    integer_latency: float = 4
    special_latency: float = 18
    branch_latency: float = 12
    barrier_latency: float = 25
    shuffle_latency: float = 25
    mma_latency: float = 33
    wgmma_latency: float = 64

    f32_cycles: float = 1
    f64_cycles: float = 2
    integer_cycles: float = 2
    special_cycles: float = 8
    mma_flops: float = 650
    wgmma_flops: float = 950

    shared_latency: float = 25
    constant_latency: float = 30
    l1_latency: float = 34
    l2_latency: float = 280
    dram_latency: float = 700
    bulk_copy_latency: float = 600

    l1_bytes: float = 248 * 1024
    l1_lines_per_cycle: float = 2
    sm_read_bytes_per_cycle: float = 64
    sm_write_bytes_per_cycle: float = 32
    l2_fits_bytes: float = 30 * 2**20
    l2_overflows_bytes: float = 54 * 2**20
    l2_read_line_ps: float = 7.5
    l2_read_sector_ps: float = 5.5
    l2_write_line_ps: float = 16.5
    l2_write_sector_ps: float = 11
    dram_read_gb_per_s: float = 3050
    dram_write_gb_per_s: float = 3000
    dram_copy_gb_per_s: float = 2850
    dram_random_gb_per_s: float = 2000

    float_atomic_ns: float = 1.755
    integer_atomic_ns: float = 1.0
    atomic_line_ns: float = 1.0
    shared_atomic_cycles: float = 2
    shared_float_atomic_cycles: float = 6

    copy_us: float = 2
    pinned_copy_gb_per_s: float = 50
    pageable_copy_gb_per_s: float = 12


def constants_of(gpu: Gpu) -> Constants:
    return Constants()
