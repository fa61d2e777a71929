"""What Triton asks of a GPU's driver. The names here are Triton's."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any, NoReturn
from weakref import WeakSet

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import ty_to_cpp
from triton.compiler.compiler import CompiledKernel

from gpusim.diagnostics import ArgumentError, InputError
from gpusim.gpus import REGISTERS_PER_SM, WARP_SIZE
from gpusim.machine.register_file import most_threads
from gpusim.machine.tensor_map import TiledMap, from_driver_arguments
from gpusim.programs.properties import clock_rates
from gpusim.runtime.context import current_gpu
from gpusim.runtime.execution import note_unchecked
from gpusim.standins.patches import Patches
from gpusim.standins.progress import say
from gpusim.standins.triton import loading
from gpusim.standins.triton.launcher import Launcher

_L2_PROMOTION_128_BYTES = 2


class _Utilities:
    def __init__(self) -> None:
        self.being_loaded: dict[bytes, Any] = {}
        """Compiled kernels, by their machine code. That is all that Triton hands over, but we need the PTX."""
        self._loaded: WeakSet[Any] = WeakSet()

    def load_binary(self, name: str, cubin: bytes, shared: int, device: int) -> tuple[int, Any, int, int, int]:
        """Returns a module, a function, its registers, its spilled registers, and the most threads that it can have."""
        function = loading.Function(self.being_loaded[cubin])
        self._loaded.add(self.being_loaded[cubin])
        return 0, function, function.registers, function.stack_bytes // 4, most_threads(function.registers)

    def unload_module(self, module: int) -> None:
        pass

    def unload_all(self) -> None:
        """Make every kernel load itself again.

        One that outlives the stand-in would give our handles to a real driver.
        """
        for kernel in list(self._loaded):
            kernel.module = kernel.function = kernel._run = None

    def set_printf_fifo_size(self, size: int) -> None:
        pass

    def get_device_properties(self, device: int | None = None) -> dict[str, int]:
        gpu = current_gpu()
        sm_khz, memory_khz = clock_rates(gpu)
        return {
            "max_shared_mem": gpu.shared_bytes_per_block,
            "max_num_regs": REGISTERS_PER_SM,
            "multiprocessor_count": gpu.sms,
            "warpSize": WARP_SIZE,
            "sm_clock_rate": sm_khz,
            "mem_clock_rate": memory_khz,
            "mem_bus_width": gpu.memory_bus_bits,
        }

    def fill_tma_descriptor(
        self, address: int, swizzle: int, size: int, type: int, box: Any, shape: Any, strides: Any, padding: int = 0
    ) -> TiledMap:
        """Triton lists the contiguous axis last, and counts strides in elements."""
        byte_strides = tuple(size * stride for stride in strides[-2::-1])
        geometry = tuple(shape[::-1]), byte_strides, tuple(box[::-1]), (1,) * len(shape)
        return from_driver_arguments(type, address, *geometry, 0, swizzle, _L2_PROMOTION_128_BYTES, padding)

    fill_tma_descriptor_tiled = fill_tma_descriptor

    def fill_tma_descriptor_im2col(self, *args: Any) -> NoReturn:
        raise ArgumentError("a tensor descriptor in im2col mode is not modelled; use a tiled one")


class SimulatedDriver:
    launcher_cls = Launcher
    map_python_to_cpp_type = staticmethod(ty_to_cpp)

    def __init__(self) -> None:
        self.utils = _Utilities()

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        major, minor = current_gpu().capability
        return GPUTarget("cuda", 10 * major + minor, WARP_SIZE)

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return current_gpu().capability

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: Any) -> None:
        self.get_device_interface().set_device(device)

    def get_current_stream(self, device: int | None = None) -> int:
        return int(self.get_device_interface().current_stream().cuda_stream) if "torch" in sys.modules else 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", 0)

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda

    def get_benchmarker(self) -> Any:
        return triton.testing.do_bench

    def get_empty_cache_for_benchmark(self) -> NoReturn:
        raise InputError(
            "this is Triton's own `do_bench`, which would simulate thousands of launches; "
            "import it inside `with gpusim.standins():`, or call it as `triton.testing.do_bench`"
        )


def apply(patches: Patches) -> None:
    driver = SimulatedDriver()

    def load(kernel: Any) -> None:
        driver.utils.being_loaded[kernel.kernel] = kernel
        try:
            own_load(kernel)
        finally:
            driver.utils.being_loaded.pop(kernel.kernel, None)

    own_load = patches.replace(CompiledKernel, "_init_handles", load)
    patches.on_undo(driver.utils.unload_all)
    for name in ("_active", "_default"):
        patches.replace(triton.runtime.driver, name, driver)


def announce_interpreter(interpreter: ModuleType, patches: Patches) -> None:
    """With TRITON_INTERPRET=1 nothing is compiled, so the simulator never sees the kernel."""
    is_said = False

    def run(executor: Any, *args: Any, **keywords: Any) -> Any:
        nonlocal is_said
        note_unchecked("the kernels that Triton's interpreter ran")
        if not is_said:
            is_said = True
            say("TRITON_INTERPRET is set, so Triton runs kernels itself, unchecked")
        return own_run(executor, *args, **keywords)

    own_run = patches.replace(interpreter.GridExecutor, "__call__", run)
