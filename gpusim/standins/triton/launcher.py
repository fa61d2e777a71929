"""`kernel[grid](...)`, from where Triton would call the driver."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from triton.runtime import _allocation

from gpusim.diagnostics import InputError
from gpusim.gpus import WARP_SIZE
from gpusim.machine.job import Job
from gpusim.machine.lanes import Dim3, Geometry
from gpusim.runtime.device import DEVICE
from gpusim.runtime.streams import Stream
from gpusim.standins.triton import arguments
from gpusim.standins.triton.arguments import Argument
from gpusim.standins.triton.loading import Function


class Launcher:
    """Triton makes one for each compiled kernel."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._signature, self._metadata = dict(source.signature), metadata

    def __call__(self, x: int, y: int, z: int, stream: int, function: Function, packed: Any, *rest: Any) -> None:
        details, enter_hook, exit_hook, *values = rest
        if enter_hook:
            enter_hook(details)
        if x * y * z > 0:
            declared = [
                Argument(str(name), type, value) for (name, type), value in zip(self._signature.items(), values)
            ]
            with DEVICE.lock:
                on_call.get(Call.launch)(Call(function, self._metadata, (x, y, z), stream, declared))
        if exit_hook:
            exit_hook(details)


class Call:
    """One launch, which has not run yet. It keeps its tensors alive."""

    def __init__(self, function: Function, metadata: Any, grid: Dim3, stream: int, declared: list[Argument]) -> None:
        self.function, self._metadata, self._grid, self._stream = function, metadata, grid, stream
        self.arguments = arguments.flattened(declared, metadata.tensordesc_meta)
        # After the user's parameters come the compiler's: scratch memory for the kernel, and for a profiler.
        self._scratch = [Argument("scratch", "*", self._new_scratch()), Argument("profile_scratch", "*", None)]

    def launch(self) -> None:
        DEVICE.launch(self.job, stream_of(self._stream))

    @cached_property
    def job(self) -> Job:
        metadata, parameters = self._metadata, self.function.parameters
        if not 0 <= len(parameters) - len(self.arguments) <= len(self._scratch) or metadata.profile_scratch_size:
            raise InputError(
                f"`{metadata.name}` has parameters that gpusim cannot fill; turn off Triton's instrumentation, "
                "or install the version of Triton that the manual names"
            )
        given = [*self.arguments, *self._scratch]
        kernel = self.function.loaded([argument.name for argument in given])
        packed = [arguments.packed(argument, parameter.nbytes) for argument, parameter in zip(given, parameters)]
        return DEVICE.job(kernel, self.geometry, metadata.shared, packed, metadata.launch_cooperative_grid or None)

    @property
    def geometry(self) -> Geometry:
        """What Triton calls a program is a block or, with `num_ctas`, a cluster."""
        metadata = self._metadata
        cx, cy, cz = getattr(metadata, "cluster_dims", (metadata.num_ctas, 1, 1))
        x, y, z = map(int, self._grid)
        block = metadata.num_warps * WARP_SIZE, 1, 1
        return Geometry((x * cx, y * cy, z * cz), block, (cx, cy, cz) if metadata.num_ctas > 1 else None)

    def _new_scratch(self) -> Any:
        """From the function that the program gave to `triton.set_allocator`."""
        metadata = self._metadata
        nbytes = math.prod(self._grid) * metadata.num_ctas * metadata.global_scratch_size
        return _allocation._allocator.get()(nbytes, metadata.global_scratch_align, self._stream) if nbytes else None


on_call: ContextVar[Callable[[Call], object]] = ContextVar("gpusim.triton.on_call")
"""What is done with a call in place of launching it, while `autotune` tries a configuration."""


def stream_of(handle: int) -> Stream:
    if "torch" not in sys.modules:
        return DEVICE.streams.default
    from gpusim.standins.torch.streams import by_handle

    return by_handle(handle)
