"""How long copies, memsets and library calls take on a GPU. `launch_times.py` has the kernels."""

from gpusim.gpus import SECTOR_BYTES, Gpu
from gpusim.runtime.schedule import CALL_US, Engine, Task

# From the rows of benchmarks/timing/queues.txt that each names.
_BOTH_WAYS = 1.2  # "both ways at once": the two directions' rates together, over that of one alone.
_LIBRARY_EFFICIENCY = 0.8  # "gemm" at 4096: the part of the peak that cuBLAS reaches.
_LIBRARY_START_US = 1.5  # "memset" and "axpy" at small sizes
_F64_SLOWDOWN = {(8, 0): 1, (9, 0): 1, (7, 5): 32}
"""Against f32, by compute capability. The A100 and H100 have tensor cores for f64."""


def peak_flops(gpu: Gpu, element_bytes: int, may_use_tf32: bool) -> float:
    """For a library's product of real matrices."""
    if element_bytes == 8:
        return gpu.f32_flops / _F64_SLOWDOWN.get(gpu.capability, 64)
    on_tensor_cores = element_bytes < 4 or (may_use_tf32 and gpu.capability >= (8, 0))
    return gpu.tensor_flops * 2 / element_bytes if on_tensor_cores else gpu.f32_flops


def host_copy(gpu: Gpu, nbytes: int, to_host: bool, is_pinned: bool) -> Task:
    """The driver passes pageable memory through a pinned buffer of its own, so the host is busy meanwhile."""
    from gpusim.timing.constants import constants_of

    rates = constants_of(gpu)
    on_link = nbytes / rates.pinned_copy_gb_per_s / 1e3
    time = on_link if is_pinned else nbytes / rates.pageable_copy_gb_per_s / 1e3
    busy = {Engine.COPY_OUT if to_host else Engine.COPY_IN: time, Engine.HOST_LINK: on_link / _BOTH_WAYS}
    return Task(time, busy, blocks_host=not is_pinned)


def library_kernel(gpu: Gpu, nbytes: int, seconds_at_peak: float = 0, host_us: float = CALL_US) -> Task:
    """A kernel of NVIDIA's own, which is not simulated: it moves `nbytes` once, or computes near the peak rate.

    Memsets and copies within the device are such kernels too.
    """
    from gpusim.timing.constants import constants_of

    rates = constants_of(gpu)
    overflow = (nbytes - rates.l2_fits_bytes) / (rates.l2_overflows_bytes - rates.l2_fits_bytes)
    from_dram = min(max(overflow, 0), 1) * nbytes / rates.dram_copy_gb_per_s / 1e3
    from_l2 = nbytes / SECTOR_BYTES * rates.l2_read_sector_ps / 1e6
    busy = max(from_dram, from_l2, 1e6 * seconds_at_peak / _LIBRARY_EFFICIENCY)
    return Task(_LIBRARY_START_US + busy, {Engine.SMS: busy}, host_us)
