"""What a program is told about its GPU.

`h100.json` has what an H100 answers. For another GPU, the figures that `gpus.py` models replace the H100's.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

from gpusim.gpus import WARP_SIZE, Gpu
from gpusim.programs import nvidia_headers

_CLOCK_RATE, _MEMORY_CLOCK_RATE = "13", "36"
"""Their numbers in `cudaDeviceAttr`. Triton asks for them, and needs none of NVIDIA's headers."""

# The fields of cudaDeviceProp that depend on the GPU, or that CUDA 13 removed, are set from an attribute.
_ATTRIBUTE_OF = {
    "major": "ComputeCapabilityMajor",
    "minor": "ComputeCapabilityMinor",
    "multiProcessorCount": "MultiProcessorCount",
    "maxThreadsPerMultiProcessor": "MaxThreadsPerMultiProcessor",
    "maxBlocksPerMultiProcessor": "MaxBlocksPerMultiprocessor",
    "sharedMemPerMultiprocessor": "MaxSharedMemoryPerMultiprocessor",
    "sharedMemPerBlockOptin": "MaxSharedMemoryPerBlockOptin",
    "reservedSharedMemPerBlock": "ReservedSharedMemoryPerBlock",
    "l2CacheSize": "L2CacheSize",
    "memoryBusWidth": "GlobalMemoryBusWidth",
    "clusterLaunch": "ClusterLaunch",
    "clockRate": "ClockRate",
    "memoryClockRate": "MemoryClockRate",
    "computeMode": "ComputeMode",
    "deviceOverlap": "GpuOverlap",
    "kernelExecTimeoutEnabled": "KernelExecTimeout",
    "maxTexture1DLinear": "MaxTexture1DLinearWidth",
    "singleToDoublePrecisionPerfRatio": "SingleToDoublePrecisionPerfRatio",
    "cooperativeMultiDeviceLaunch": "CooperativeLaunch",
}


@cache
def _h100() -> dict[str, Any]:
    recorded: dict[str, Any] = json.loads(Path(__file__).with_name("h100.json").read_text(encoding="utf-8"))
    return recorded


def _number(attribute: str) -> int:
    return nvidia_headers.enum("cudaDeviceAttr")[f"cudaDevAttr{attribute}"]


def clock_rates(gpu: Gpu) -> tuple[int, int]:
    """Of the SMs and of the memory, in kHz."""
    if gpu.name == "h100":
        return _h100()["attributes"][_CLOCK_RATE], _h100()["attributes"][_MEMORY_CLOCK_RATE]
    # They follow from the peak rates. A multiply-add is two operations, and the memory moves data twice a tick.
    f32_lanes = 64 if gpu.capability <= (8, 0) else 128
    sm_hz = gpu.f32_flops / (2 * f32_lanes * gpu.sms)
    return round(sm_hz / 1000), round(gpu.dram_bytes_per_second * 8 / (2 * gpu.memory_bus_bits) / 1000)


@cache
def attributes(gpu: Gpu) -> dict[int, int]:
    """By `cudaDeviceAttr`."""
    recorded = {int(number): value for number, value in _h100()["attributes"].items()}
    if gpu.name == "h100":
        return recorded
    modelled = {
        "ComputeCapabilityMajor": gpu.capability[0],
        "ComputeCapabilityMinor": gpu.capability[1],
        "MultiProcessorCount": gpu.sms,
        "MaxThreadsPerMultiProcessor": gpu.warps_per_sm * WARP_SIZE,
        "MaxBlocksPerMultiprocessor": gpu.blocks_per_sm,
        "MaxSharedMemoryPerMultiprocessor": gpu.shared_bytes_per_sm,
        "MaxSharedMemoryPerBlockOptin": gpu.shared_bytes_per_block,
        "ReservedSharedMemoryPerBlock": gpu.reserved_shared_bytes,
        "L2CacheSize": gpu.l2_bytes,
        "ClusterLaunch": int(gpu.capability >= (9, 0)),
        "GlobalMemoryBusWidth": gpu.memory_bus_bits,
        "ClockRate": clock_rates(gpu)[0],
        "MemoryClockRate": clock_rates(gpu)[1],
    }
    return recorded | {_number(name): value for name, value in modelled.items()}


def product_name(gpu: Gpu) -> str:
    return str(_h100()["name"]) if gpu.name == "h100" else f"NVIDIA {gpu.title}"


def fields(gpu: Gpu) -> dict[str, Any]:
    """Those of cudaDeviceProp."""
    from_attributes = {field: attributes(gpu)[_number(attribute)] for field, attribute in _ATTRIBUTE_OF.items()}
    name = product_name(gpu)
    return {**_h100()["fields"], **from_attributes, "name": name.encode(), "totalGlobalMem": gpu.memory_bytes}
