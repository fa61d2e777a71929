"""Timing the kernels of microbenchmarks.cu."""

from __future__ import annotations

import ctypes
import statistics
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from cuda_backend.driver import GpuError, api, call, device, load_module
from cuda_backend.graphs import allocate, graph_microseconds
from cuda_backend.older_gpus import architecture_for
from gpusim.nvrtc import compiler

SOURCE = Path(__file__).with_name("microbenchmarks.cu")
_REPLAYS = 7


def compiled(architecture: str) -> str:
    compiler.require()
    flags = [f"-arch=compute_{architecture}", "-std=c++17"]
    output = compiler.compile_to_ptx(SOURCE.read_text(encoding="utf-8"), flags, [], compiler.Options())
    if not output.succeeded:
        raise GpuError(f"the microbenchmarks do not compile for sm_{architecture}:\n{output.log}")
    return output.ptx


def _attribute(name: str) -> int:
    attribute = getattr(api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call("cuDeviceGetAttribute", attribute, call("cuDeviceGet", 0)))


class Bench:
    """The microbenchmarks and their two buffers on the GPU, for as long as `stack` lasts."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.sms = _attribute("MULTIPROCESSOR_COUNT")
        self.threads_per_sm = _attribute("MAX_THREADS_PER_MULTIPROCESSOR")
        self.l2_bytes = _attribute("L2_CACHE_SIZE")
        self.buffer_bytes = max(1 << (8 * self.l2_bytes).bit_length(), 2**27)
        """A power of two that is far more than L2 holds."""
        self.cached_bytes = 1 << (self.l2_bytes // 8).bit_length()
        """A power of two that is at most a quarter of L2."""
        self.buffers = [allocate(stack, self.buffer_bytes) for _ in range(2)]
        for address in self.buffers:
            call("cuMemsetD8", address, 0, self.buffer_bytes)
        self._ptx = compiled(architecture_for(device().capability))
        self._module = load_module(stack, self._ptx)

    def has(self, kernel: str) -> bool:
        return f".entry {kernel}(" in self._ptx

    def microseconds(
        self, kernel: str, grid: int = 1, block: int = 32, trips: int = 0, a: int = 0, b: int = 0, launches: int = 4
    ) -> float:
        """The median time of one launch, in a graph of several."""
        function = call("cuModuleGetFunction", self._module, kernel.encode())
        values = [*map(ctypes.c_uint64, self.buffers), *map(ctypes.c_uint32, (trips, a, b))]
        table = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))

        def start(stream: Any) -> None:
            call("cuLaunchKernel", function, grid, 1, 1, block, 1, 1, 0, stream, ctypes.addressof(table), 0)

        return statistics.median(graph_microseconds(start, launches, _REPLAYS))

    def trip_us(self, kernel: str, grid: int, block: int, trips: int, a: int = 0, b: int = 0) -> float:
        """What one more trip adds. The cost of the launch itself cancels out."""
        short, long = (self.microseconds(kernel, grid, block, count, a, b) for count in (trips, 2 * trips))
        return (long - short) / trips

    def trip_cycles(self, kernel: str, grid: int, block: int, trips: int, a: int = 0, b: int = 0) -> float:
        return self.trip_us(kernel, grid, block, trips, a, b) * self.megahertz

    def block_us(self, kernel: str, grid: int, block: int, trips: int = 0, a: int = 0) -> float:
        """What one more block adds."""
        short, long = (self.microseconds(kernel, count, block, trips, a) for count in (grid, 2 * grid))
        return (long - short) / grid

    @cached_property
    def megahertz(self) -> float:
        cycles = 2_000_000
        self.microseconds("stay", trips=cycles, launches=40)  # An idle GPU takes a while to raise its clock.
        return cycles / self.microseconds("stay", trips=cycles, launches=40)
