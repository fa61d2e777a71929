"""`kernel[grid, block](...)`: the same for Python, C++ and PTX kernels."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpusim.diagnostics import ArgumentError, InputError
from gpusim.machine.allocations import MemoryKind
from gpusim.machine.job import Job, PtxText
from gpusim.machine.lanes import Dim3, Geometry
from gpusim.machine.program import Program
from gpusim.numerics.formats import Array
from gpusim.runtime import context
from gpusim.runtime.arrays import Named, copy_bits
from gpusim.runtime.device import DEVICE, LoadedKernel
from gpusim.runtime.launch import Launch
from gpusim.runtime.outcome import Outcome
from gpusim.runtime.streams import Stream
from gpusim.runtime.tasks import host_copy


@dataclass
class Prepared:
    """A kernel, made ready for particular arguments."""

    program: Program
    ptx: PtxText
    arguments: list[bytes | Named]
    """One for each PTX parameter."""
    copies: list[tuple[Array, Array]] = field(default_factory=list)
    """(caller's array, the contiguous copy that is passed in its place)"""

    def copy_back(self, outcome: Outcome) -> None:
        if not outcome.fault:
            for original, copy in self.copies:
                copy_bits(original, copy)


class Kernel:
    """Launch it as `kernel[grid, block](*args)`, or `kernel[grid, block, stream, shared_bytes](*args)`.

    A fifth item is the shape of a cluster, in blocks.
    """

    name: str

    def _prepare(self, args: tuple[Any, ...]) -> Prepared:
        raise NotImplementedError

    def __getitem__(self, configuration: Any) -> Configured:
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 5:
            raise InputError(f"launch it as {self.name}[grid, block](...) or [grid, block, stream, shared_bytes](...)")
        grid, block, stream, shared_bytes = (*configuration, 0, 0)[:4]
        cluster = _dimensions("cluster", configuration[4]) if configuration[4:] else None
        geometry = Geometry(_dimensions("grid", grid), _dimensions("block", block), cluster)
        return Configured(self, geometry, DEVICE.streams.named(stream), _whole("shared_bytes", shared_bytes))

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        raise InputError(f"a kernel needs a launch shape: call it as {self.name}[grid, block](...)")

    def __repr__(self) -> str:
        return f"<Kernel {self.name}>"


def _whole(what: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentError(
            f"{what} takes whole numbers, not {value!r}; to round up, use (n + size - 1) // size"
        ) from None


def _dimensions(what: str, value: Any) -> Dim3:
    extents = [_whole(what, extent) for extent in (value if isinstance(value, tuple | list) else [value])]
    if not 1 <= len(extents) <= 3:
        raise InputError(f"a {what} has 1 to 3 dimensions, not {len(extents)}")
    x, y, z = (*extents, 1, 1)[:3]
    return x, y, z


def _is_on_host(argument: Any) -> bool:
    if type(argument) is not np.ndarray:
        return False
    allocation = DEVICE.heap.find(argument, None)
    return allocation is None or allocation.kind is MemoryKind.BORROWED


@dataclass(frozen=True)
class Configured:
    """A kernel with its launch shape."""

    _kernel: Kernel
    _geometry: Geometry
    _stream: Stream
    _shared_bytes: int

    def bind(self, *args: Any) -> Launch:
        """The launch as a value, without running it."""
        with DEVICE.lock:
            return Launch(self._job(self._kernel._prepare(args)))

    def __call__(self, *args: Any, **keywords: Any) -> None:
        """Run the kernel. Array arguments change in place, unless it faults."""
        if keywords:
            raise ArgumentError(f"a kernel takes its arguments by position, not by name (`{next(iter(keywords))}=`)")
        with DEVICE.lock:
            prepared = self._kernel._prepare(args)
            job = self._job(prepared)
            self._time_copies(args, to_host=False)
            # Copy back before the hazards are reported, since a warning can be raised as an error.
            DEVICE.launch(job, self._stream, prepared.copy_back)
            self._time_copies(args, to_host=True)

    def _time_copies(self, args: tuple[Any, ...], to_host: bool) -> None:
        """On a GPU, each NumPy argument is copied there before the launch and back after it, as Numba does."""
        schedule, stream = DEVICE.streams.schedule, self._stream
        for array in args if schedule.is_timing else ():
            if _is_on_host(array):
                copy = host_copy(context.current_gpu(), array.nbytes, to_host, is_pinned=False)
                stream.done_at = schedule.run(copy, stream.done_at)
                schedule.remark("a launch's time includes copying its NumPy arrays; `cuda.to_device` avoids that")

    def _job(self, prepared: Prepared) -> Job:
        kernel = LoadedKernel(self._kernel.name, prepared.program, prepared.ptx)
        return DEVICE.job(kernel, self._geometry, self._shared_bytes, prepared.arguments)
