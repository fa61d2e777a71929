"""The functions of `torch.cuda` that describe the GPU and its memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import torch

from gpusim.diagnostics import InputError
from gpusim.gpus import KIB, MAX_STATIC_SHARED_BYTES, MAX_THREADS_PER_BLOCK, REGISTERS_PER_SM, WARP_SIZE
from gpusim.programs.properties import product_name
from gpusim.runtime.context import current_gpu
from gpusim.standins.patches import Patches
from gpusim.standins.torch.devices import GPU, check_is_gpu
from gpusim.standins.torch.storage import USAGE, is_on_device

CUDA_VERSION = "13.0"
_OLD_TYPES = ("Float", "Double", "Half", "BFloat16", "Byte", "Char", "Short", "Int", "Long", "Bool")


@dataclass(frozen=True, repr=False)
class DeviceProperties:
    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    max_threads_per_multi_processor: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    L2_cache_size: int
    memory_bus_width: int
    max_threads_per_block: int = MAX_THREADS_PER_BLOCK
    shared_memory_per_block: int = MAX_STATIC_SHARED_BYTES
    regs_per_multiprocessor: int = REGISTERS_PER_SM
    warp_size: int = WARP_SIZE
    is_integrated: int = 0
    is_multi_gpu_board: int = 0

    def __repr__(self) -> str:
        return (
            f"_CudaDeviceProperties(name={self.name!r}, major={self.major}, minor={self.minor}, "
            f"total_memory={self.total_memory // KIB**2}MB, multi_processor_count={self.multi_processor_count}, "
            f"L2_cache_size={self.L2_cache_size // KIB**2}MB)"
        )


def _properties() -> DeviceProperties:
    gpu = current_gpu()
    return DeviceProperties(
        name=product_name(gpu),
        major=gpu.capability[0],
        minor=gpu.capability[1],
        total_memory=gpu.memory_bytes,
        multi_processor_count=gpu.sms,
        max_threads_per_multi_processor=gpu.warps_per_sm * WARP_SIZE,
        shared_memory_per_block_optin=gpu.shared_bytes_per_block,
        shared_memory_per_multiprocessor=gpu.shared_bytes_per_sm,
        L2_cache_size=gpu.l2_bytes,
        memory_bus_width=gpu.memory_bus_bits,
    )


class DeviceGuard:
    """Stands for `torch.cuda.device`. There is only one to choose."""

    idx = 0

    def __init__(self, device: Any) -> None:
        check_is_gpu(device)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass


def _of_the_gpu(answer: Callable[[], object]) -> Callable[..., Any]:
    def function(device: Any = None, **options: Any) -> Any:
        check_is_gpu(device)
        return answer()

    return function


def _reset_peak() -> None:
    USAGE.peak = USAGE.now


def _memory_stats() -> dict[str, int]:
    kinds = ("allocated_bytes", "reserved_bytes", "active_bytes")
    return {f"{kind}.all.{when}": n for kind in kinds for when, n in (("current", USAGE.now), ("peak", USAGE.peak))}


_OF_THE_GPU: dict[str, Callable[[], object]] = {
    "get_device_properties": _properties,
    "get_device_name": lambda: _properties().name,
    "get_device_capability": lambda: current_gpu().capability,
    "set_device": lambda: None,
    "mem_get_info": lambda: (current_gpu().memory_bytes - USAGE.now, current_gpu().memory_bytes),
    # No memory is cached, so what is reserved is what is allocated.
    "memory_allocated": lambda: USAGE.now,
    "memory_reserved": lambda: USAGE.now,
    "max_memory_allocated": lambda: USAGE.peak,
    "max_memory_reserved": lambda: USAGE.peak,
    "memory_stats": _memory_stats,
    "memory_summary": lambda: f"Allocated memory: {USAGE.now:,} B now, {USAGE.peak:,} B at the peak",
    "reset_peak_memory_stats": _reset_peak,
    "reset_max_memory_allocated": _reset_peak,
}
_OTHERS: dict[str, Any] = {
    "is_available": lambda: True,
    "is_initialized": lambda: True,
    "device_count": lambda: 1,
    "current_device": lambda: 0,
    "get_arch_list": lambda: ["sm_{}{}".format(*current_gpu().capability)],
    "is_bf16_supported": lambda including_emulation=True: including_emulation or current_gpu().capability >= (8, 0),
    "device": DeviceGuard,
    "_DeviceGuard": DeviceGuard,
    "device_of": lambda tensor: DeviceGuard(None),
}
_NOTHING_TO_DO = {
    torch.cuda: ("init", "empty_cache", "ipc_collect"),
    torch.cuda.nvtx: ("range_push", "range_pop", "range_start", "range_end", "mark"),
    torch.cuda.profiler: ("start", "stop"),
}
_NOT_MODELLED = ("CUDAGraph", "graph", "make_graphed_callables", "ExternalStream", "cudart")


def _refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise InputError(f"`torch.cuda.{name}` is not modelled; run the code without it")

    return refuse


class _OldTensorType(type):
    """Such as `torch.cuda.FloatTensor`."""

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        return getattr(torch, cls.__name__)(*args).to(GPU)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, getattr(torch, cls.__name__)) and is_on_device(instance)


def apply(patches: Patches) -> None:
    replacements = {name: _of_the_gpu(answer) for name, answer in _OF_THE_GPU.items()} | _OTHERS
    replacements |= {name: _refusal(name) for name in _NOT_MODELLED}
    for name in (f"{type}Tensor" for type in _OLD_TYPES):
        replacements[name] = _OldTensorType(name, (), {"__module__": "torch.cuda"})
    for name, replacement in replacements.items():
        patches.replace(torch.cuda, name, replacement)
    for module, names in _NOTHING_TO_DO.items():
        for name in names:
            patches.replace(module, name, lambda *args, **kwargs: None)
    patches.replace(torch.version, "cuda", CUDA_VERSION)
