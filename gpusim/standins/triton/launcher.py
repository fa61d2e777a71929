"""`kernel[grid](...)`, from where Triton would call the driver."""

from __future__ import annotations

import math
import sys
from typing import Any

from triton.runtime import _allocation

from gpusim.diagnostics import InputError
from gpusim.gpus import WARP_SIZE
from gpusim.machine.job import Job
from gpusim.machine.lanes import Dim3, Geometry
from gpusim.runtime.device import DEVICE
from gpusim.runtime.streams import Stream
from gpusim.standins.triton import arguments, autotuning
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
            with DEVICE.lock:
                job = self._job(function, (x, y, z), stream, values)
                autotuning.launch(job, stream_of(stream))
        if exit_hook:
            exit_hook(details)

    def _job(self, function: Function, grid: Dim3, stream: int, values: list[Any]) -> Job:
        metadata, parameters = self._metadata, function.parameters
        declared = [Argument(str(name), type, value) for (name, type), value in zip(self._signature.items(), values)]
        given = arguments.flattened(declared, metadata.tensordesc_meta)
        # After the user's parameters come the compiler's: scratch memory for the kernel, and for a profiler.
        scratch = [Argument("scratch", "*", self._scratch(grid, stream)), Argument("profile_scratch", "*", None)]
        if not 0 <= len(parameters) - len(given) <= len(scratch) or metadata.profile_scratch_size:
            raise InputError(
                f"`{metadata.name}` has parameters that gpusim cannot fill; turn off Triton's instrumentation, "
                "or install the version of Triton that the manual names"
            )
        given += scratch
        kernel = function.loaded([argument.name for argument in given])
        packed = [arguments.packed(argument, parameter.nbytes) for argument, parameter in zip(given, parameters)]
        return DEVICE.job(
            kernel, self._geometry(grid), metadata.shared, packed, metadata.launch_cooperative_grid or None
        )

    def _geometry(self, grid: Dim3) -> Geometry:
        """What Triton calls a program is a block or, with `num_ctas`, a cluster."""
        metadata = self._metadata
        cx, cy, cz = getattr(metadata, "cluster_dims", (metadata.num_ctas, 1, 1))
        x, y, z = map(int, grid)
        block = metadata.num_warps * WARP_SIZE, 1, 1
        return Geometry((x * cx, y * cy, z * cz), block, (cx, cy, cz) if metadata.num_ctas > 1 else None)

    def _scratch(self, grid: Dim3, stream: int) -> Any:
        """From the function that the program gave to `triton.set_allocator`."""
        metadata = self._metadata
        nbytes = math.prod(grid) * metadata.num_ctas * metadata.global_scratch_size
        return _allocation._allocator.get()(nbytes, metadata.global_scratch_align, stream) if nbytes else None


def stream_of(handle: int) -> Stream:
    if "torch" not in sys.modules:
        return DEVICE.streams.default
    from gpusim.standins.torch.streams import by_handle

    return by_handle(handle)
